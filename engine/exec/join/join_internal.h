/* engine/exec/join/join_internal.h: the parts of a join.
 *
 *     side.c          keeps an input as whole columns
 *     table.c         finds the build rows with a key, by bitmap and array or by slots.c
 *     merge.c         finds them in a sorted side
 *     range.c         narrows those by the inequalities in the condition
 *     search.c        decides which keys are looked up and which are compared pair by pair
 *     pairs.c         turns what was found into pairs of rows, and checks them
 *     probe.c         gives each join type its meaning
 *     filter.c        makes run-time filters from a side's keys, with membership.c
 *     divide.c        joins inputs that do not fit in memory, a part at a time
 *     sliced.c        does that where the keys do not divide them
 *     alternatives.c  and where the condition is an OR
 *     kept.c          keeps a table through the rounds of a recursive query
 *     join.c          runs these in order */
#pragma once

#include "engine/exec/execution_internal.h"
#include "engine/exec/join/join.h"
#include "engine/vector/zone.h"

/* How one input of the join is used. */
struct join_input {
    const struct plan *plan;
    bool is_left;
    struct expr_list keys;
    /* By column: whether it is read above the join, and whether it is read there or in the
     * condition. */
    bool *emitted, *used;
};

/* An input, in memory. */
struct side {
    const struct join_input *input;
    uint32_t row_count;
    struct vector *keys; /* Flat. */
    struct zone *zones;  /* By key. Only no_nulls and, for integer layouts, the bounds are set. */
    /* By column; those that aren't used have no entries. Output columns are codes into these. */
    struct dictionary *columns;
    struct builder **column_builders, **key_builders;
};

/* Runs the input. The side lasts as long as the arena. */
enum status side_collect(struct exec *exec, struct arena *arena, const struct join_input *input,
                         struct side **side, struct error *err);
/* Gives each column a last entry, number row_count, that is NULL. */
enum status side_add_null_row(struct side *side, struct error *err);
/* Some rows of a used column, with no copy. is_constant says that all of them are row 0. */
static inline struct vector side_column(const struct side *side, int column, const uint32_t *rows,
                                        bool is_constant)
{
    if (!is_constant)
        return vector_coded(&side->columns[column], rows);
    struct vector constant = side->columns[column].entries;
    constant.form = VECTOR_CONSTANT;
    return constant;
}
/* Some rows, with only the used columns set. */
struct batch side_batch(const struct side *side, struct arena *arena, uint32_t first,
                        uint32_t count);
/* The keys from that row on. */
struct vector *side_keys_from(const struct side *side, struct arena *arena, uint32_t first);

/* Calls `visit` on the side's rows, at most a batch at a time, on all lanes if there are many.
 * row_cost is the work for a row, in pairs, by which tasks are kept short. */
typedef enum status side_visit_fn(void *state, struct lane *lane, uint32_t first, uint32_t count,
                                  struct error *err);
enum status side_visit(struct exec *exec, const struct side *side, size_t row_cost,
                       side_visit_fn *visit, void *state, struct error *err);

/* Like side_visit, for a function that only sets bits. Threads get copies of the zeroed words,
 * which are merged at the end, since sharing them would cost more than the work itself. */
typedef void side_mark_fn(void *state, struct arena *scratch, uint32_t first, uint32_t count,
                          uint64_t *words);
enum status side_set_bits(struct exec *exec, const struct side *side, side_mark_fn *mark,
                          void *state, uint64_t *words, size_t word_count, struct error *err);

/* The probe rows of a batch that found build rows, ascending. Number i found the positions from
 * starts[i] up to ends[i], or only starts[i] when there is no ends. With ends, a row may repeat, so
 * there may be more than BATCH_ROWS. */
struct matches {
    uint32_t count;
    const uint32_t *rows, *starts, *ends;
    const uint32_t *members; /* The build row at each position, or NULL if that is the position. */
};

/* A set of integers. Bit 1 stands for min, and bit 0 is never set. */
struct key_bitmap {
    int64_t min;
    uint32_t span, set_count;
    const uint32_t *bits;
};

struct table_request {
    const struct side *side;
    struct join_keys join_keys;
    struct int_list keys;    /* Which of them to look up. With none, every row matches. */
    const uint8_t *excluded; /* Or NULL: 1 for each build row to leave out. */
    bool keys_only;          /* Matches need no starts and ends. */
    double lookup_count;     /* An estimate. */
};

struct join_table;

/* What a lane remembers of its lookups of dictionaries' entries. Start from {.arena = ...}. */
struct lookup_memo {
    struct arena *arena;
    uint64_t *dictionary_ids, rows_seen; /* An id for each key. */
    bool is_filled;
    uint32_t *groups;
    size_t capacity;
};

enum status join_table_create(struct exec *exec, struct arena *arena,
                              const struct table_request *request, const struct join_table **table,
                              struct error *err);
/* keys has all of the join's keys, in any form. excluded and memo may be NULL. */
struct matches join_table_find(const struct join_table *table, struct arena *scratch,
                               const struct vector *keys, uint32_t count, const uint8_t *excluded,
                               struct lookup_memo *memo);
/* How many rows share a key, on average over the rows; 1 if the table lists none. */
size_t join_table_fan_out(const struct join_table *table);
/* Whether a table of only that key would have a bitmap, and the bitmap of such a table. */
bool join_table_suits_bitmap(const struct exec *exec, const struct side *side, int key);
struct key_bitmap join_table_bitmap(const struct join_table *table);

/* The build rows of the key that a merge is at. Start from {0}. */
struct merge_cursor {
    uint32_t start, end;
};
/* Whether some key of a sorted side has many rows. It may miss one of less than twice `length`. */
bool merge_has_long_run(const struct side *side, uint32_t length);
/* Both the side and the stream of batches are sorted by the keys. */
struct matches merge_find(const struct side *side, struct join_keys join_keys,
                          struct merge_cursor *cursor, struct arena *scratch,
                          const struct vector *keys, uint32_t count);

/* One way to find a probe row's build rows. */
struct search {
    const struct join_table *table;   /* NULL in a merge. */
    struct int_list checked_keys;     /* Compared for each pair, since they weren't looked up. */
    const struct range_search *range; /* Or NULL. It narrows the table's matches. */
    /* If it stands for one of the join's alternatives: that one's keys and, if they gave the range,
     * its bounds, made NULL where they fail. */
    struct int_list own_keys;
    const struct expr *own_bounds;
    /* It finds the possible matches of IN. Of the first keys of that kind, a bit for each that it
     * ignores, and for each that is NULL in its build rows. */
    bool finds_possible;
    unsigned ignored_keys, null_keys;
    /* If only build rows are marked: by position, how many rows from it are known marked. */
    uint32_t *marked_counts;
};
struct searches LIST_OF(struct search);

struct built_join {
    const struct join *join;
    struct side *build;
    const struct join_input *probe;
    const struct side *stored_probe; /* The probe input, if that was collected too. */
    struct join_keys keys;           /* As join_all_keys gives them. */
    /* The first finds the sure matches. If the join goes by its alternatives, each has one. */
    struct searches searches;
    bool goes_by_alternatives;
    size_t fan_out; /* The pairs that a probe row is likely to need. */
    struct int_list unknown_keys;
    /* If the join keeps build rows: a byte for each, set by a sure or by a possible match. */
    uint8_t *matched, *possible;
};

/* A probe row that needs this many pairs takes long. */
#define HEAVY_FAN_OUT 256
/* From this many pairs on, sorting the build rows for a range search pays. */
#define MIN_NARROWED_FAN_OUT 32

/* Builds that input of the join at exec->node, and makes no filters from it. */
enum status join_build_input(struct exec *exec, struct arena *arena, bool left,
                             struct built_join *built, struct error *err);
/* The join as it is built for all rounds of the recursion that it is in, or NULL. */
enum status join_find_kept(struct exec *exec, const struct built_join **built, struct error *err);

/* The join's keys, then those of each alternative. */
struct join_keys join_all_keys(struct arena *arena, const struct join *join);
/* Fills in the searches and the marks. */
enum status searches_create(struct exec *exec, struct arena *arena, struct built_join *built,
                            struct error *err);
/* For a search of possible matches: 1 for each probe row that it doesn't apply to, or that is
 * settled (settled may be NULL). Returns NULL if that is every row. */
const uint8_t *search_excluded_rows(const struct built_join *built, const struct search *search,
                                    struct arena *scratch, const struct vector *keys,
                                    uint32_t count, const uint8_t *settled);

/* Gives the search a range, if *fan_out is large and the condition, which may be NULL, suits one.
 * That reorders the members of its table, and may lower *fan_out. */
enum status range_search_create(struct exec *exec, struct arena *arena, const struct side *build,
                                const struct expr *condition, struct search *owner, size_t *fan_out,
                                struct error *err);
/* What one lane needs to use it. */
struct range_probe *range_probe_create(struct arena *arena, const struct range_search *search,
                                       const struct join_input *input);
/* For matches from that table. Those that are left include every pair that passes the condition. */
enum status range_narrow(const struct range_search *search, const struct range_probe *probe,
                         struct batch batch, struct arena *scratch, struct matches *matches,
                         struct error *err);

/* What one lane keeps for a search. */
struct search_lane {
    struct lookup_memo memo;
    struct range_probe *range;
    struct evaluator *own_bounds; /* Or NULL. It reads what the condition does. */
};

/* One probe batch on its way through the join. */
struct probe {
    struct exec *exec;
    const struct built_join *built;
    struct lane *lane;
    const struct batch *batch;
    const struct vector *keys;
    /* Or NULL. It reads those columns of the probe input, then those of the build input. */
    struct evaluator *condition;
    struct int_list probe_positions, build_positions;
    struct search_lane *searches;
};

struct pairs {
    uint32_t count;
    const uint32_t *probe_rows, *build_rows;
};

/* How far a walk through matches has come. Start from {0}. */
struct pair_cursor {
    uint32_t match, taken, step_count;
};

/* The next pairs, at most a batch, ordered by probe row. Call it while cursor->match is below
 * matches->count. It pauses now and then. */
enum status pairs_next(const struct probe *probe, const struct matches *matches,
                       struct pair_cursor *cursor, struct pairs *pairs, struct error *err);
/* Keeps the pairs that pass the search's checked keys and the condition. A join that yields pairs
 * keeps each only for the first alternative that finds it. */
enum status pairs_check(const struct probe *probe, const struct search *search, struct pairs *pairs,
                        struct error *err);
/* Sets the byte of each probe row, or each build row, that is in a pair that passes. */
enum status pairs_mark_probe_rows(const struct probe *probe, const struct search *search,
                                  const struct matches *matches, uint8_t *marks, struct error *err);
enum status pairs_mark_build_rows(const struct probe *probe, const struct search *search,
                                  const struct matches *matches, uint8_t *marks, struct error *err);

/* The error of a SINGLE join. */
enum status join_refuse_second_match(struct error *err);
/* Runs the probe input, with exec's hints, and pushes the join's rows. */
enum status join_probe(struct exec *exec, struct arena *arena, const struct built_join *built,
                       struct consumer *out, struct error *err);

/* Tests that pass every operand that is in the set. Only a Bloom filter passes some others too. */
const struct expr *membership_in_bitmap(struct planning *planning, const struct expr *operand,
                                        struct key_bitmap bitmap);
enum status membership_in_bloom(struct exec *exec, struct planning *planning,
                                const struct expr *operand, const struct side *side, int key,
                                const struct expr **test, struct error *err);

/* Sets *hints to exec's hints and the filters that the side's keys put on the other input. table,
 * if not NULL, is one of all keys. */
enum status join_push_filters(struct exec *exec, struct arena *arena, const struct side *side,
                              const struct join_table *table, const struct join_input *other,
                              const struct hint **hints, struct error *err);

/* For bytes and counters that several lanes set. */
#define SHARED_LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define SHARED_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)

/* Makes *array, given by its address, count zeroed items in the arena, within the budget. */
enum status join_alloc_zeroed(struct arena *arena, void *array, size_t count, size_t item_bytes,
                              struct error *err);
