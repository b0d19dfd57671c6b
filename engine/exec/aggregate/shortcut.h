/* engine/exec/aggregate/shortcut.h: an array from small keys straight to their groups.
 *
 * Each key becomes a digit: an integer less the least one seen, or a dictionary code. Keys that
 * share their codes make one digit, and codes that stand for equal values can be given one number.
 * The digits together are a place in an array that remembers what the hash table said, so the array
 * can be dropped at any time, as it is when a value falls outside its range or a dictionary
 * changes. */
#pragma once

#include "engine/vector/vector.h"

struct shortcut;

/* It goes when the arena does. */
struct shortcut *shortcut_create(struct arena *arena, int key_count);

struct shortcut_lookup {
    const uint32_t *places; /* By row. */
    /* The rows whose group isn't known, and the first of those for each key. */
    const uint32_t *unknown, *misses;
    size_t unknown_count, miss_count;
    /* How many different groups it knew, or SIZE_MAX if a key may have several places. When those
     * are all the table's, each miss is a new group. */
    size_t known_count;
};

/* Writes the groups that it knows. Returns false, having written none, if the keys don't suit. */
bool shortcut_find(struct shortcut *shortcut, struct arena *scratch, const struct vector *keys,
                   size_t count, uint32_t *groups, struct shortcut_lookup *lookup);
/* Must follow if there are misses. Remembers the group of each, and completes `groups`. */
void shortcut_learn(struct shortcut *shortcut, const struct shortcut_lookup *lookup,
                    const uint32_t *miss_groups, uint32_t *groups);
/* For when the groups' numbers change. */
void shortcut_forget(struct shortcut *shortcut);
