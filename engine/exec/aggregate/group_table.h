/* engine/exec/aggregate/group_table.h: a hash table of groups. Each is a row of its keys and then
 * its states, and groups are numbered in the order in which they were added. */
#pragma once

#include "engine/exec/aggregate/calls.h"
#include "engine/exec/aggregate/key_rows.h"

/* Below this size the rows and slots are near enough without being asked for. */
#define PREFETCH_MIN_BYTES (256 * KIB)

/* Start from the first three fields. */
struct group_table {
    const struct key_shape *shape;
    size_t row_bytes;
    struct memory *account;
    char *rows;
    size_t count;
    /* Open addressing. A slot is 0, or has the group plus 1 in the bits of slot_mask and the rest
     * of the hash above them. Only the first indexed_count groups have a slot. */
    uint32_t *slots;
    uint32_t slot_mask;
    size_t indexed_count;
};

/* Makes room for that many more groups; with is_indexed, for finding them too. */
enum status group_table_reserve(struct group_table *table, size_t extra, bool is_indexed,
                                struct error *err);
/* Removes every group and keeps the memory. */
void group_table_clear(struct group_table *table);
void group_table_release(struct group_table *table);

/* Gives the group of each listed row of a batch of keys, or of the first ones when rows is NULL.
 * New groups get states of zeros, and what their keys point to is copied to the arena, which is
 * not scratch. */
enum status group_table_find(struct group_table *table, struct arena *scratch, struct arena *arena,
                             const struct vector *keys, const uint32_t *rows, size_t count,
                             uint32_t *groups, struct error *err);
/* The same with no lookup: each row makes a new group. */
enum status group_table_append(struct group_table *table, struct arena *scratch,
                               struct arena *arena, const struct vector *keys, const uint32_t *rows,
                               size_t count, uint32_t *groups, struct error *err);
/* Adds another table's rows, up to a batch of them, merging the states of equal keys. */
enum status group_table_merge(struct group_table *table, const struct calls *calls,
                              const char *rows, size_t count, struct arena *arena,
                              struct error *err);

/* Like group_table_merge, but adds no group: it writes 1 for each row that would need one, and 0
 * for the others. Without calls it merges nothing. All groups must have slots. Threads may do this
 * at once, for rows whose keys differ. */
void group_table_merge_known(struct group_table *table, const struct calls *calls, const char *rows,
                             size_t count, struct arena *arena, uint8_t *is_new);

static inline struct states group_table_states(const struct group_table *table, size_t first)
{
    return (struct states){table->rows + first * table->row_bytes + table->shape->bytes,
                           table->row_bytes};
}

/* Rows are short, so a loop beats a call. */
static ALWAYS_INLINE void copy_words(char *to, const char *from, size_t bytes)
{
    size_t at = 0;
    for (; at + 16 <= bytes; at += 16) {
        memcpy(to + at, from + at, 16);
        __asm__("" : "+r"(at));
    }
    if (at < bytes)
        memcpy(to + at, from + at, 8);
}
