/* engine/expr/sets.h: sets of columns and of expressions, which keep work on wide plans linear. */
#pragma once

#include "base/map.h"
#include "engine/expr/expr.h"

struct column_set {
    uint64_t *words;
    int first_word, word_count;
};

struct column_set column_set_of(struct arena *arena, struct column_list columns);
/* An empty set to which any column that exists now can be added. */
struct column_set column_set_empty(struct planning *planning);
void column_set_add(struct column_set set, const struct column *column);
/* The column must be in the set. */
void column_set_remove(struct column_set set, const struct column *column);
bool column_set_has(struct column_set set, const struct column *column);

static inline bool expr_is_column_of(const struct expr *expr, struct column_set set)
{
    return expr->kind == EXPR_COLUMN && column_set_has(set, expr->column);
}

/* The first of each, in their order. */
struct column_list columns_distinct(struct arena *arena, struct column_list columns);
/* Those of `sought`, which are distinct, that `columns` lacks. It stops once it has met them all.
 */
struct column_list columns_missing(struct arena *arena, struct column_list sought,
                                   struct column_list columns);
/* The columns that any of them reads, as expr_columns finds them. */
struct column_list exprs_columns(struct arena *arena, struct expr_list exprs);

/* A map whose keys are expressions, compared by structure. Start from {.arena = ...}. */
void *expr_map_get(const struct map *map, const struct expr *key);
void expr_map_put(struct map *map, const struct expr *key, const void *value);

/* Where a repeat only costs time, it is looked for among just the last items of a list. This gives
 * the first of those. */
static inline int first_recent(int count)
{
    return MAX(count - 128, 0);
}

static inline bool exprs_are_volatile(struct expr_list exprs)
{
    for (int i = 0; i < exprs.count; i++)
        if (exprs.items[i]->flags & FUNCTION_VOLATILE)
            return true;
    return false;
}
