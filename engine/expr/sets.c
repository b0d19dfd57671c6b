/* engine/expr/sets.c: columns as bits by id, and expressions by their hashes. */
#include "engine/expr/sets.h"

#include <limits.h>

struct column_set column_set_of(struct arena *arena, struct column_list columns)
{
    int low = INT_MAX, high = 0;
    if (columns.count <= 0)
        return (struct column_set){0};
    for (int i = 0; i < columns.count; i++) {
        low = MIN(low, columns.items[i]->id / 64);
        high = MAX(high, columns.items[i]->id / 64);
    }
    struct column_set set = {NEW_ARRAY(arena, uint64_t, high - low + 1), low, high - low + 1};
    for (int i = 0; i < columns.count; i++)
        column_set_add(set, columns.items[i]);
    return set;
}

struct column_set column_set_empty(struct planning *planning)
{
    int count = planning->next_id / 64 + 1;
    return (struct column_set){NEW_ARRAY(planning->arena, uint64_t, count), 0, count};
}

void column_set_add(struct column_set set, const struct column *column)
{
    set.words[column->id / 64 - set.first_word] |= 1ULL << column->id % 64;
}

bool column_set_has(struct column_set set, const struct column *column)
{
    int word = column->id / 64 - set.first_word;
    return word >= 0 && word < set.word_count && set.words[word] >> column->id % 64 & 1;
}

void column_set_remove(struct column_set set, const struct column *column)
{
    set.words[column->id / 64 - set.first_word] &= ~(1ULL << column->id % 64);
}

struct column_list columns_distinct(struct arena *arena, struct column_list columns)
{
    if (columns.count < 2)
        return columns;
    struct column_set unseen = column_set_of(arena, columns);
    struct column_list distinct = {0};
    for (int i = 0; i < columns.count; i++) {
        if (!column_set_has(unseen, columns.items[i]))
            continue;
        column_set_remove(unseen, columns.items[i]);
        LIST_PUSH(arena, &distinct, columns.items[i]);
    }
    return distinct;
}

struct column_list columns_missing(struct arena *arena, struct column_list sought,
                                   struct column_list columns)
{
    struct column_set unseen = column_set_of(arena, sought);
    for (int i = 0, left = sought.count; left && i < columns.count; i++) {
        if (column_set_has(unseen, columns.items[i])) {
            column_set_remove(unseen, columns.items[i]);
            left--;
        }
    }
    struct column_list missing = {0};
    for (int i = 0; i < sought.count; i++)
        if (column_set_has(unseen, sought.items[i]))
            LIST_PUSH(arena, &missing, sought.items[i]);
    return missing;
}

static void append_reads(struct arena *arena, const struct expr *expr, struct column_list *reads)
{
    if (expr->kind == EXPR_COLUMN) {
        LIST_PUSH(arena, reads, expr->column);
    } else if (expr->kind == EXPR_LAMBDA) {
        struct column_list captures = {0};
        expr_columns(arena, expr, &captures);
        for (int i = 0; i < captures.count; i++)
            LIST_PUSH(arena, reads, captures.items[i]);
    } else {
        for (int i = 0; i < expr->arg_count && expr->flags & EXPR_HAS_COLUMN; i++)
            append_reads(arena, expr->args[i], reads);
    }
}

struct column_list exprs_columns(struct arena *arena, struct expr_list exprs)
{
    struct column_list reads = {0};
    for (int i = 0; i < exprs.count; i++)
        append_reads(arena, exprs.items[i], &reads);
    return columns_distinct(arena, reads);
}

struct expr_entry {
    const struct expr *key;
    const void *value;
    const struct expr_entry *next; /* With the same hash. */
};

void *expr_map_get(const struct map *map, const struct expr *key)
{
    const struct expr_entry *entry = map_get(map, &key->hash, sizeof key->hash);
    while (entry && !expr_equal(entry->key, key))
        entry = entry->next;
    return entry ? (void *)entry->value : NULL;
}

void expr_map_put(struct map *map, const struct expr *key, const void *value)
{
    void **slot = map_slot(map, &key->hash, sizeof key->hash);
    struct expr_entry entry = {key, value, *slot};
    *slot = arena_copy(map->arena, &entry, sizeof entry);
}
