/* engine/source/parquet/schema.h: a file's schema as a tree of structs, lists, maps and leaves,
 * with the many ways of spelling a list or a map reduced to one. */
#pragma once

#include "engine/source/parquet/spec.h"
#include "engine/source/parquet/thrift.h"
#include "engine/vector/type.h"

enum node_kind { NODE_LEAF, NODE_STRUCT, NODE_LIST, NODE_MAP };

/* How a writer counted the days of old dates and timestamps. */
enum stored_calendar {
    CALENDAR_GREGORIAN,
    CALENDAR_JULIAN,
    CALENDAR_JULIAN_IN_ZONE, /* By the clocks of a zone other than UTC. */
    CALENDAR_UNKNOWN,
};

/* By which order a writer chose a leaf's bounds. The last is one that we don't know, or a fault. */
enum bound_order { BOUNDS_UNSTATED, BOUNDS_OF_TYPE, BOUNDS_UNUSABLE };

/* How a leaf's values are stored. An annotation that doesn't suit the physical type is dropped. */
struct stored_type {
    uint8_t physical; /* enum physical */
    uint8_t logical;  /* enum logical */
    uint8_t unit;     /* enum time_unit */
    uint8_t bits;     /* LOGICAL_INTEGER */
    uint8_t calendar; /* enum stored_calendar */
    bool is_unsigned, is_utc;
    int32_t precision, scale;
    uint32_t width; /* The bytes of one value, with 1 for a boolean and 0 for a varying length. */
};

/* A leaf's column holds a repetition and a definition level for each entry. An entry starts a value
 * of a node above it when repetition <= slot_repetition and definition >= slot_definition, and
 * that value isn't NULL when definition >= definition. */
struct parquet_node {
    const char *name;
    int32_t field_id; /* Or FIELD_ID_NONE. */
    enum node_kind kind;
    uint8_t definition, slot_definition, slot_repetition;
    bool ambiguous;         /* A sibling has the same name but for letter case. */
    uint8_t order;          /* A leaf's enum bound_order. */
    bool miscounts_nulls;   /* A leaf's statistics can't be believed on them. */
    bool overcounts_nulls;  /* Or only where they count none. */
    bool has_renamed_child; /* A mapping binds its children otherwise than their names would. */
    int child_count;        /* NODE_LIST: the element. NODE_MAP: the key and the value. */
    int first_leaf, leaf_count;
    struct parquet_node *children;
    struct stored_type stored;
};

struct parquet_schema {
    struct parquet_node root;
    struct parquet_node **leaves; /* root.leaf_count of them, in the order of their chunks. */
    bool is_hive;
};

/* Reads the footer's list of schema elements. */
enum status parquet_schema_parse(struct thrift *in, enum thrift_type type, struct arena *arena,
                                 struct arena *scratch, struct parquet_schema *schema,
                                 struct error *err);

/* The SQL type that holds all of a node's values. */
const struct type *parquet_node_type(struct arena *arena, const struct parquet_node *node);
const struct type *parquet_leaf_type(const struct stored_type *stored);

/* A struct's child by name, or NULL. The search starts at *next, which is left after the match,
 * so names that are asked for in order are found at once. */
const struct parquet_node *parquet_node_find(const struct parquet_node *node, const char *name,
                                             int *next);

/* Fails if the node's name doesn't tell it from a sibling. */
enum status parquet_node_check_name(const struct parquet_node *node, struct error *err);
