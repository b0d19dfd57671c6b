/* engine/plan/plan.h: query plans, as immutable trees in an arena.
 *
 * One kind of node serves every stage. The analyzer makes the logical ones; physical planning
 * fills in the fields marked "physical" and adds TOP_N and EXCHANGE. To change a node, copy the
 * struct, edit the copy and pass it to plan_create.
 *
 * Each column id is defined by exactly one node of a statement's plan, and passes upward
 * unchanged. Every reference to a table, view or CTE therefore gets columns of its own. */
#pragma once

#include <limits.h>

#include "engine/expr/expr.h"
#include "engine/source/source.h"

enum plan_kind {
    PLAN_SCAN,
    PLAN_VALUES, /* Also the empty relation, and the one row under a SELECT with no FROM. */
    PLAN_RANGE,
    PLAN_FILTER,
    PLAN_PROJECT,
    PLAN_JOIN,
    PLAN_AGGREGATE, /* DISTINCT is an aggregate with no calls. */
    PLAN_EXPAND,    /* Several output rows for each input row, for grouping sets. */
    PLAN_WINDOW,
    PLAN_GENERATE,
    PLAN_SORT,
    PLAN_LIMIT,
    PLAN_TOP_N,
    PLAN_UNION, /* UNION ALL. The analyzer builds the other set operations from these nodes. */
    PLAN_SHARED,
    PLAN_RECURSIVE,
    PLAN_RECURSIVE_INPUT,
    PLAN_EXCHANGE,
};

/* A column and what it is computed from. To pass a column on, assign it to itself. */
struct assignment {
    const struct column *column;
    const struct expr *expr;
};
struct assignments LIST_OF(struct assignment);
struct plan_list LIST_OF(const struct plan *);
struct expr_rows LIST_OF(struct expr_list);

enum join_type {
    JOIN_INNER, /* With no keys and no condition, a cross join. */
    JOIN_LEFT,
    JOIN_RIGHT,
    JOIN_FULL,
    JOIN_SEMI, /* The left rows that have a match. */
    JOIN_ANTI, /* The left rows that have none. */
    JOIN_MARK, /* Every left row, and a BOOLEAN column that says whether it has a match. */
    /* A left join that fails with STATUS_TOO_MANY_ROWS when a left row has two matches. */
    JOIN_SINGLE,
};

enum key_nulls {
    NULLS_DIFFER, /* = */
    NULLS_EQUAL,  /* <=> */
    /* The operands of IN, in ANTI and MARK joins only. A pair of rows that passes the other keys
     * and the condition, and for which these keys' comparison is NULL, is a possible match. With
     * one and no sure match, the mark is NULL and an anti join drops the row. */
    NULLS_UNKNOWN,
};

/* Both sides have one type. Keys are computed for every row of their input. */
struct join_key {
    const struct expr *left, *right;
    enum key_nulls nulls;
};
struct join_keys LIST_OF(struct join_key);

/* How the pairs of one branch of an OR are found. */
struct join_alternative {
    struct join_keys keys;     /* They can't fail. There may be none. */
    const struct expr *bounds; /* Or NULL: an AND of inequalities between the inputs. */
};
struct join_alternatives LIST_OF(struct join_alternative);

enum join_method { METHOD_UNPLANNED, METHOD_HASH, METHOD_MERGE, METHOD_NESTED_LOOP };

enum join_strategy {
    STRATEGY_UNPLANNED,
    STRATEGY_BROADCAST, /* All threads probe one table. */
    STRATEGY_SHUFFLE,   /* One input or both are EXCHANGE nodes. */
    STRATEGY_BUCKETED,  /* Both inputs are already partitioned alike. */
};

enum join_hint { HINT_NONE, HINT_BROADCAST, HINT_SHUFFLE_HASH, HINT_MERGE, HINT_NESTED_LOOP };

struct join {
    enum join_type type;
    /* The analyzer puts the whole ON clause in condition; the optimizer moves equalities out. */
    struct join_keys keys;
    const struct expr *condition; /* Or NULL. Computed only for pairs whose keys match. */
    const struct column *mark;
    bool lateral;            /* The right input reads left columns. The optimizer removes this. */
    enum join_hint hints[2]; /* Given for the left and the right input. */
    /* Physical. Any type of join can build either side. A merge join's inputs are sorted by the
     * keys, ascending with NULLs first, and it stands in a partitioned region. */
    enum join_method method;
    enum join_strategy strategy;
    bool build_left;
    /* Physical, in a hash join. If there are any, a pair that passes the condition passes the
     * keys and the bounds of one of them. The rows then don't keep the probe side's order. */
    struct join_alternatives alternatives;
};

/* A sub-plan that runs once, for all the SHARED nodes that point to it. It reads no outer column.
 */
struct shared_plan {
    const char *name;
    const struct plan *plan;
};

#define MATCH(kind) (1U << (kind))
#define MATCH_ANY (~0U)

/* What the optimizer has learned of a node. It is all that changes, and a new node has none.
 * They hold no pointers, since a plan may outlive the arena in which it is optimized. */
struct plan_notes {
    double rows;            /* The estimate, or 0. */
    uint32_t settled_rules; /* A bit for each rule that leaves it and all below it as they are. */
};

struct plan {
    enum plan_kind kind;
    struct plan_list inputs;
    /* The columns, in order. The maker sets it where the kind's comment says "own output", and
     * plan_create derives it for the rest. */
    struct column_list output;
    /* Physical. If not 0, this node runs that many times, each on one thread and for one
     * partition. Adjacent nodes with the same count form a region, whose leaves are scans of
     * bucketed tables and EXCHANGE nodes. An input with count 0 is either an EXCHANGE's or the
     * build side of a broadcast join, and runs once beforehand. Above its top node a region is an
     * ordinary parallel stream, in the order of its partitions. */
    uint32_t partition_count;
    double estimated_rows; /* Physical. */
    int height; /* Derived: the most nodes on a way down from here, also through shared plans. */
    unsigned kinds; /* Derived: the MATCH of it and of each node below, but not in shared plans. */
    struct plan_notes notes;
    union {
        struct { /* Output: the first output_count columns. See struct scan_request. */
            const struct table *table;
            struct column_list columns;
            struct int_list positions;
            int output_count;
            struct expr_list filters;
            struct scan_ends ends; /* Physical. */
        } scan;
        /* VALUES and EXPAND, own output: a list of expressions for each row. */
        struct expr_rows rows;
        struct { /* Own output: one BIGINT, from start up to but without end. */
            int64_t start, end, step;
        } range;
        const struct expr *condition;   /* FILTER */
        struct assignments projections; /* PROJECT */
        /* Output: the left columns, then the right ones or the mark, as the type has them. */
        struct join join;
        struct { /* Output: keys, then calls. With no keys there is always one row. */
            struct assignments keys, calls;
            /* Physical: rows with equal keys are adjacent, and the node is in a region. */
            bool streaming;
        } aggregate;
        struct { /* Output: the input's columns, then the calls. */
            struct expr_list partition_by;
            struct sort_keys order_by;
            struct assignments calls;
            bool presorted; /* Physical: the input is in that order, and in a region. */
        } window;
        /* A row for each element of an ARRAY or MAP. Output: the input's columns, then `columns`:
         * the INT position from 0 if wanted, then the element, or the key and the value. */
        struct {
            const struct expr *collection;
            struct column_list columns;
            bool with_position;
            bool outer; /* An empty or NULL collection gives one row of NULLs. */
        } generate;
        struct { /* SORT has only keys, LIMIT only counts, and TOP_N both. */
            struct sort_keys keys;
            int64_t limit, offset; /* limit is -1 for none. */
        } order;
        /* UNION has its own output, and its inputs' columns match it by position and type. */
        struct { /* Own output: column i is the shared plan's column positions[i]. No inputs. */
            const struct shared_plan *source;
            struct int_list positions;
        } shared;
        /* RECURSIVE, own output: the rows of inputs[0], then those of inputs[1] run again and
         * again, until it gives none. There each RECURSIVE_INPUT with the same id (own output, by
         * position) reads the rows of the round before. */
        struct {
            int id;
            int max_rounds;
        } recursive;
        /* Moves each row to partition keys_spark_bucket(keys, partition_count), so that it lines
         * up with an index's buckets. With no keys the count is 1. */
        struct expr_list exchange_keys;
    };
};

/* Copies the template into the arena and derives what is marked so. Lists are shared, not
 * copied. */
const struct plan *plan_create(struct arena *arena, const struct plan *template);
/* The template, over one input. */
const struct plan *plan_over(struct arena *arena, const struct plan *input, struct plan template);
/* The same node over as many other inputs. */
const struct plan *plan_with_inputs(struct arena *arena, const struct plan *plan,
                                    const struct plan *const *inputs);

/* Gives input itself when the condition is NULL or TRUE. */
const struct plan *plan_filter(struct arena *arena, const struct plan *input,
                               const struct expr *condition);
const struct plan *plan_project(struct arena *arena, const struct plan *input,
                                struct assignments projections);
const struct plan *plan_join(struct arena *arena, const struct plan *left, const struct plan *right,
                             struct join join);
/* Assigns each column to itself. */
struct assignments assignments_identity(struct arena *arena, struct column_list columns);

/* Calls rewrite on each of the node's own expressions (on the roots, not on each subexpression),
 * and replaces *plan if any changed. */
enum status plan_rewrite_exprs(struct arena *arena, const struct plan **plan,
                               expr_rewrite_fn *rewrite, void *state, struct error *err);
/* Appends the node's own expressions. */
void plan_exprs(struct arena *arena, const struct plan *plan, struct expr_list *exprs);

/* The scan of a SCAN node, with no hints and no partition. */
struct scan_request plan_scan_request(const struct plan *plan);

/* No column of a table has this position, and neither has one of the SOURCE_ ones. */
#define NOT_SCANNED INT_MIN
/* The position in its table of a column that a SCAN node reads, or NOT_SCANNED. It may be NULL. */
int scan_position_of(const struct plan *scan, const struct column *column);
/* The table's name for the column, if the node reads it, and otherwise its own. */
const char *scan_name_of(const struct plan *scan, const struct column *column);
/* The node's column for that position in its table, or NULL. */
const struct column *scan_column_at(const struct plan *scan, int position);
