/* engine/vector/type.h: SQL types, and the few layouts that hold their values in memory. */
#pragma once

#include "base/arena.h"

enum type_id {
    TYPE_NULL, /* The type of a bare NULL, which Spark calls VOID. */
    TYPE_BOOLEAN,
    TYPE_TINYINT,
    TYPE_SMALLINT,
    TYPE_INT,
    TYPE_BIGINT,
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_DECIMAL,
    TYPE_STRING,
    TYPE_BINARY,
    TYPE_DATE,           /* Days since 1970. */
    TYPE_TIMESTAMP,      /* Microseconds since 1970 in UTC. */
    TYPE_TIMESTAMP_NTZ,  /* Microseconds since 1970 on a wall clock. */
    TYPE_MONTH_INTERVAL, /* INTERVAL YEAR TO MONTH, in months. */
    TYPE_TIME_INTERVAL,  /* INTERVAL DAY TO SECOND, in microseconds. */
    TYPE_ARRAY,
    TYPE_MAP,
    TYPE_STRUCT,
};

/* Narrow types share a wider layout, so that there are few kernels. */
enum layout {
    LAYOUT_BOOL,   /* uint8_t, 0 or 1: BOOLEAN, NULL */
    LAYOUT_I32,    /* TINYINT, SMALLINT, INT, DATE, MONTH_INTERVAL */
    LAYOUT_I64,    /* BIGINT, timestamps, TIME_INTERVAL, unscaled DECIMAL of up to 18 digits */
    LAYOUT_I128,   /* Unscaled DECIMAL of 19 to 38 digits */
    LAYOUT_F64,    /* DOUBLE, and FLOAT, whose values are all exact as a C float */
    LAYOUT_STRING, /* struct string: STRING (valid UTF-8), BINARY */
    LAYOUT_LIST,   /* struct span: ARRAY, MAP */
    LAYOUT_STRUCT, /* No values of its own. */
};

enum interval_unit { UNIT_YEAR, UNIT_MONTH, UNIT_DAY, UNIT_HOUR, UNIT_MINUTE, UNIT_SECOND };
extern const char *const interval_unit_names[UNIT_SECOND + 1];

#define DECIMAL_MAX_PRECISION 38
#define DECIMAL_MAX_I64_PRECISION 18
#define TYPE_MAX_DEPTH 100

struct field {
    const char *name;
    const struct type *type;
};

/* A table's or a result's columns. */
struct schema LIST_OF(struct field);

/* Immutable. Types without fields are static; the others live in the arena that made them. */
struct type {
    enum type_id id;
    enum layout layout;
    uint8_t precision, scale;      /* DECIMAL */
    uint8_t first_unit, last_unit; /* Intervals: enum interval_unit. */
    int field_count;               /* ARRAY: the element. MAP: key and value. STRUCT: its fields. */
    const struct field *fields;
};

/* Any type that has no parameters. Intervals get their whole range of units. */
const struct type *type_of(enum type_id id);
/* 1 <= precision <= 38 and 0 <= scale <= precision. */
const struct type *type_decimal(int precision, int scale);
/* Both units are of one family, YEAR to MONTH or DAY to SECOND, and first <= last. */
const struct type *type_interval(enum interval_unit first, enum interval_unit last);
const struct type *type_array(struct arena *arena, const struct type *element);
const struct type *type_map(struct arena *arena, const struct type *key, const struct type *value);
/* Copies the array of fields, but not what they point to. */
const struct type *type_struct(struct arena *arena, const struct field *fields, int field_count);
/* A deep copy, for a type that must outlive its arena. */
const struct type *type_copy(struct arena *arena, const struct type *type);

/* Field names are compared without letter case. */
bool type_equal(const struct type *a, const struct type *b);
/* Whether the type, or any within it, matches. */
bool type_has(const struct type *type, bool (*matches)(const struct type *type));
/* The same with letter case, so that one can stand for the other where it is printed. */
bool types_identical(const struct type *a, const struct type *b);
/* Spark's name, such as DECIMAL(15,2) or STRUCT<a: INT>. sql_parse_type reads it back. */
const char *type_name(struct arena *arena, const struct type *type);
/* The position of the field with that name, ignoring letter case, or -1. */
int fields_find(const struct field *fields, int field_count, const char *name);

static inline bool type_is_integer(const struct type *type)
{
    return type->id >= TYPE_TINYINT && type->id <= TYPE_BIGINT;
}

static inline bool type_is_numeric(const struct type *type)
{
    return type->id >= TYPE_TINYINT && type->id <= TYPE_DECIMAL;
}

static inline bool type_is_floating(const struct type *type)
{
    return type->layout == LAYOUT_F64;
}

static inline bool type_is_nested(const struct type *type)
{
    return type->id >= TYPE_ARRAY;
}

/* Whether its values are integers of 32 or 64 bits, as those of dates and short decimals are. */
static inline bool type_is_word(const struct type *type)
{
    return type->layout == LAYOUT_I32 || type->layout == LAYOUT_I64;
}

/* Whether a vector's `values` are all there is to it, with no bytes or children elsewhere. */
static inline bool type_has_fixed_width(const struct type *type)
{
    return type->layout < LAYOUT_STRING;
}

/* Whether values that are equal as keys are alike to every function. -0.0 and 0.0 aren't. */
static inline bool type_equal_means_same(const struct type *type)
{
    return type->layout != LAYOUT_F64 && !type_is_nested(type);
}

/* The size of one entry of a flat vector's values. */
static inline size_t layout_bytes(enum layout layout)
{
    static const uint8_t bytes[] = {1, 4, 8, 16, 8, 16, 8, 0};
    return bytes[layout];
}

/* 10 to the power of 0 to 38. */
extern const int128_t powers_of_ten[DECIMAL_MAX_PRECISION + 1];
