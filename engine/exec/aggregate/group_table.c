/* engine/exec/aggregate/group_table.c: a hash table of groups. */
#include "engine/exec/aggregate/group_table.h"

#include "base/current_work.h"

#define MAX_GROUPS ((size_t)1 << 30)
#define PREFETCH_ROWS 16
/* Growing moves every row, so up to this size a table grows fourfold. */
#define LONG_STRIDE_MAX_BYTES (8 * MIB)

/* Gives slots to the groups that lack one. They are known to differ from all others. */
static void index_groups(struct group_table *table)
{
    uint32_t *slots = table->slots, mask = table->slot_mask;
    const char *rows = table->rows;
    size_t count = table->count, bytes = table->row_bytes;
    for (size_t group = table->indexed_count; group < count; group++) {
        size_t ahead = MIN(group + PREFETCH_ROWS, count - 1);
        __builtin_prefetch(&slots[key_row_hash(rows + ahead * bytes) & mask], 1);
        uint32_t hash = key_row_hash(rows + group * bytes), at = hash & mask;
        while (slots[at])
            at = (at + 1) & mask;
        slots[at] = (hash & ~mask) | (uint32_t)(group + 1);
    }
    table->indexed_count = count;
}

enum status group_table_reserve(struct group_table *table, size_t extra, bool is_indexed,
                                struct error *err)
{
    size_t wanted = table->count + extra;
    if (wanted > MAX_GROUPS)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL,
                         "one partition of an aggregate has more than %zu groups", MAX_GROUPS);
    size_t bytes = wanted * table->row_bytes, old_bytes = memory_size(table->rows);
    if (is_indexed && bytes > old_bytes && old_bytes <= LONG_STRIDE_MAX_BYTES)
        bytes = MAX(bytes, 4 * old_bytes);
    TRY(memory_grow(table->account, &table->rows, table->count * table->row_bytes, bytes, err));
    if (!is_indexed)
        return STATUS_OK;
    /* A mispredicted second probe costs more than the room does, until the cache is outgrown. */
    if (!table->slots || wanted * (wanted < 64 * KIB ? 4 : 2) > (size_t)table->slot_mask + 1) {
        size_t slot_count = MIN(power_of_two_above(wanted * 4), 2 * MAX_GROUPS);
        uint32_t *slots = memory_alloc_zeroed(table->account, slot_count * sizeof *slots, err);
        if (!slots)
            return STATUS_OUT_OF_MEMORY;
        memory_free(table->slots);
        table->slots = slots;
        table->slot_mask = slot_count - 1;
        table->indexed_count = 0;
    }
    index_groups(table);
    return STATUS_OK;
}

void group_table_clear(struct group_table *table)
{
    if (table->indexed_count)
        memset(table->slots, 0, ((size_t)table->slot_mask + 1) * sizeof *table->slots);
    table->count = table->indexed_count = 0;
}

void group_table_release(struct group_table *table)
{
    memory_free(table->rows);
    memory_free(table->slots);
    *table = (struct group_table){table->shape, table->row_bytes, table->account};
}

enum probing { PROBE_FINDS, PROBE_MERGES, PROBE_MERGES_KNOWN };

/* What one call looks up: key rows, or when `merged` is set, whole rows. */
struct probe {
    const char *rows;
    size_t stride, count;
    uint32_t *groups;
    uint32_t *merged; /* The rows whose group was there already; `groups` then lists only those. */
};

static ALWAYS_INLINE bool keys_equal(const struct key_shape *shape, size_t key_bytes, const char *a,
                                     const char *b)
{
    uint64_t difference = 0;
    for (size_t at = 0; at < key_bytes; at += 8) {
        difference |= load_u64(a + at) ^ load_u64(b + at);
        __asm__("" : "+r"(difference)); /* Too short a loop for vector code. */
    }
    return LIKELY(!difference) || (key_shape_points(shape) && key_rows_equal(shape, a, b));
}

/* The row in the key's first slot, or any row if that is empty. */
static ALWAYS_INLINE const char *likely_row(const uint32_t *slots, uint32_t mask, const char *rows,
                                            size_t row_bytes, const char *key)
{
    uint32_t slot = slots[key_row_hash(key) & mask] & mask;
    return rows + (slot - !!slot) * row_bytes;
}

/* Returns the number of rows merged. */
static ALWAYS_INLINE size_t probe_rows(struct group_table *table, struct probe probe,
                                       size_t key_bytes, enum probing probing)
{
    bool is_merge = probing != PROBE_FINDS;
    const struct key_shape *shape = table->shape;
    uint32_t *slots = table->slots, mask = table->slot_mask;
    char *rows = table->rows;
    size_t bytes = table->row_bytes, count = table->count, merged_count = 0;
    bool is_large = count * bytes + (size_t)mask * sizeof *slots > PREFETCH_MIN_BYTES;
    /* A slot is asked for first, its row when that has come, and then the row's long strings. */
    size_t prefetch_end = is_large ? probe.count - MIN(probe.count, 2 * PREFETCH_ROWS) : 0;
    bool fetches_strings = key_shape_points(shape) && count;
    for (size_t i = 0; is_large && i < MIN(probe.count, 2 * PREFETCH_ROWS); i++)
        __builtin_prefetch(&slots[key_row_hash(probe.rows + i * probe.stride) & mask]);
    for (size_t i = 0; i < probe.count; i++) {
        const char *key = probe.rows + i * probe.stride;
        if (i < prefetch_end) {
            const size_t ahead = PREFETCH_ROWS * probe.stride;
            __builtin_prefetch(&slots[key_row_hash(key + 2 * ahead) & mask]);
            const char *row = likely_row(slots, mask, rows, bytes, key + ahead);
            prefetch_to_own(row);
            prefetch_to_own(row + bytes - 1);
            if (fetches_strings) {
                const char *soon = key + PREFETCH_ROWS / 2 * probe.stride;
                key_row_prefetch(shape, likely_row(slots, mask, rows, bytes, soon));
                key_row_prefetch(shape, soon);
            }
        }
        uint32_t hash = key_row_hash(key), at = hash & mask, slot;
        while ((slot = slots[at]) &&
               ((slot ^ hash) > mask ||
                !keys_equal(shape, key_bytes, key, rows + ((slot & mask) - 1) * bytes)))
            at = (at + 1) & mask;
        if (!slot && probing == PROBE_MERGES_KNOWN)
            continue;
        if (!slot) {
            copy_words(rows + count * bytes, key, is_merge ? bytes : key_bytes);
            slots[at] = slot = (hash & ~mask) | (uint32_t)++count;
            if (is_merge)
                continue;
            for (size_t word = key_bytes; word < bytes; word += 8) {
                memset(rows + (count - 1) * bytes + word, 0, 8);
                __asm__("" : "+r"(word));
            }
        }
        if (is_merge)
            probe.merged[merged_count] = i;
        probe.groups[is_merge ? merged_count++ : i] = (slot & mask) - 1;
    }
    if (probing != PROBE_MERGES_KNOWN)
        table->count = table->indexed_count = count;
    return merged_count;
}

static ALWAYS_INLINE size_t probe_by_width(struct group_table *table, struct probe probe,
                                           enum probing probing)
{
    switch (table->shape->bytes) {
    case 16:
        return probe_rows(table, probe, 16, probing);
    case 24:
        return probe_rows(table, probe, 24, probing);
    case 32:
        return probe_rows(table, probe, 32, probing);
    default:
        return probe_rows(table, probe, table->shape->bytes, probing);
    }
}

static enum status find_some(struct group_table *table, struct arena *scratch, struct arena *arena,
                             const struct vector *keys, const uint32_t *rows, size_t count,
                             bool is_looked_up, uint32_t *groups, struct error *err)
{
    const struct key_shape *shape = table->shape;
    TRY(group_table_reserve(table, count, is_looked_up, err));
    size_t first_new = table->count;
    char *new_rows = table->rows + first_new * table->row_bytes;
    if (is_looked_up) {
        char *key_rows = arena_alloc(scratch, count * shape->bytes);
        key_rows_encode(scratch, shape, keys, rows, count, key_rows, shape->bytes);
        probe_by_width(table, (struct probe){key_rows, shape->bytes, count, groups}, PROBE_FINDS);
    } else {
        key_rows_encode(scratch, shape, keys, rows, count, new_rows, table->row_bytes);
        for (size_t i = 0; i < count; i++)
            groups[i] = first_new + i;
        table->count += count;
    }
    return key_rows_own(arena, shape, new_rows, table->row_bytes, table->count - first_new, err);
}

static enum status find_in_steps(struct group_table *table, struct arena *scratch,
                                 struct arena *arena, const struct vector *keys,
                                 const uint32_t *rows, size_t count, bool is_looked_up,
                                 uint32_t *groups, struct error *err)
{
    size_t step;
    TRY(key_rows_choose_step(table->shape, keys, rows, count, &step, err));
    if (step >= count)
        return find_some(table, scratch, arena, keys, rows, count, is_looked_up, groups, err);
    for (size_t first = 0; first < count; first += step) {
        struct arena_mark mark = arena_mark(scratch);
        TRY(work_check_current(err));
        TRY(find_some(table, scratch, arena, keys, (rows ? rows : all_rows) + first,
                      MIN(count - first, step), is_looked_up, groups + first, err));
        arena_rewind(scratch, mark);
    }
    return STATUS_OK;
}

enum status group_table_find(struct group_table *table, struct arena *scratch, struct arena *arena,
                             const struct vector *keys, const uint32_t *rows, size_t count,
                             uint32_t *groups, struct error *err)
{
    return find_in_steps(table, scratch, arena, keys, rows, count, true, groups, err);
}

enum status group_table_append(struct group_table *table, struct arena *scratch,
                               struct arena *arena, const struct vector *keys, const uint32_t *rows,
                               size_t count, uint32_t *groups, struct error *err)
{
    return find_in_steps(table, scratch, arena, keys, rows, count, false, groups, err);
}

/* Returns how many rows had a group, and lists them in `merged`. */
static ALWAYS_INLINE size_t merge_rows(struct group_table *table, const struct calls *calls,
                                       const char *rows, size_t count, struct arena *arena,
                                       enum probing probing, uint32_t *merged)
{
    uint32_t groups[BATCH_ROWS];
    struct aggregate_merge merge = {
        .into = group_table_states(table, 0),
        .from = {(char *)rows + table->shape->bytes, table->row_bytes},
        .into_groups = groups,
        .from_groups = merged,
        .count = probe_by_width(
            table, (struct probe){rows, table->row_bytes, count, groups, merged}, probing),
        .arena = arena};
    if (calls && merge.count)
        calls_merge(calls, &merge);
    return merge.count;
}

enum status group_table_merge(struct group_table *table, const struct calls *calls,
                              const char *rows, size_t count, struct arena *arena,
                              struct error *err)
{
    uint32_t merged[BATCH_ROWS];
    TRY(group_table_reserve(table, count, true, err));
    merge_rows(table, calls, rows, count, arena, PROBE_MERGES, merged);
    return STATUS_OK;
}

void group_table_merge_known(struct group_table *table, const struct calls *calls, const char *rows,
                             size_t count, struct arena *arena, uint8_t *is_new)
{
    uint32_t merged[BATCH_ROWS];
    size_t merged_count = merge_rows(table, calls, rows, count, arena, PROBE_MERGES_KNOWN, merged);
    memset(is_new, 1, count);
    for (size_t i = 0; i < merged_count; i++)
        is_new[merged[i]] = 0;
}
