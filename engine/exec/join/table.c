/* engine/exec/join/table.c: builds a join's table and looks keys up in it. */
#include "base/cpu.h"
#include "engine/exec/join/table_internal.h"

/* A bitmap may have this many bits for each row, where it is about as large as a hash table, or
 * as many as fit in a core's cache. */
#define BITMAP_BITS_PER_ROW 256
#define CACHED_BITMAP_BITS ((uint64_t)1 << 23)
#define MAX_BITMAP_BITS ((uint64_t)1 << 31)
/* Arrays are indexed by word if at least one word in this many exists, or if there are few. */
#define MAX_WORDS_PER_GROUP 4
#define FEW_WORDS 4096
/* Each task that lists rows reads the groups of all rows, so more of them gain little. */
#define MAX_LISTING_TASKS 16
#define MIN_LISTING_TASK_ROWS 16384

struct construction {
    struct exec *exec;
    struct join_table *table;
    uint32_t *groups; /* Of each build row, or 0. */
    atomic_uint_fast64_t row_count;
    atomic_bool has_repeats;
    size_t task_count;
};

static const struct vector *own_keys(const struct join_table *table, struct arena *scratch,
                                     const struct vector *all_keys)
{
    struct int_list chosen = table->request.keys;
    struct vector *keys = RAW_ARRAY(scratch, struct vector, chosen.count);
    for (int i = 0; i < chosen.count; i++)
        keys[i] = all_keys[chosen.items[i]];
    return keys;
}

KERNEL(void, test_words,
       (const struct join_table *table, const uint64_t *words, size_t count,
        uint8_t *restrict present),
       (table, words, count, present))
{
    const uint64_t *bits = table->bits;
    bool is_full = table->key_count == table->word_count - 1;
    for (size_t i = 0; i < count; i++)
        present[i] = is_full ? words[i] != 0 : bits[words[i] >> 6] >> (words[i] & 63) & 1;
}

/* The groups of words that are in the bitmap. */
KERNEL(void, dense_groups,
       (const struct join_table *table, const uint64_t *words, const uint32_t *rows, uint32_t count,
        uint32_t *restrict groups),
       (table, words, rows, count, groups))
{
    const uint64_t *bits = table->bits;
    const uint32_t *ranks = table->ranks;
    for (size_t i = 0; !ranks && i < count; i++)
        groups[i] = words[rows == all_rows ? i : rows[i]];
    for (uint32_t i = 0; ranks && i < count; i++) {
        uint64_t word = words[rows[i]], block = bits[word >> 6];
        groups[i] = ranks[word >> 6] + __builtin_popcountll(block << (63 - (word & 63)));
    }
}

struct matches join_table_find(const struct join_table *table, struct arena *scratch,
                               const struct vector *keys, uint32_t count, const uint8_t *excluded,
                               struct lookup_memo *memo)
{
    keys = own_keys(table, scratch, keys);
    uint32_t *rows = RAW_ARRAY(scratch, uint32_t, count + 16);
    uint32_t *groups = RAW_ARRAY(scratch, uint32_t, count), found;
    if (table->bits) {
        const uint64_t *words = words_make(table, scratch, keys, count, excluded);
        uint8_t *present = arena_alloc(scratch, count);
        test_words(table, words, count, present);
        found = rows_from_mask(present, count, rows);
        if (!table->request.keys_only)
            dense_groups(table, words, found == count ? all_rows : rows, found, groups);
    } else {
        found = slots_find(table, scratch, keys, count, excluded, memo, rows, groups);
    }
    if (table->request.keys_only)
        return (struct matches){found, rows};
    const uint32_t *group_rows = table->group_rows, *group_ends = table->group_ends;
    uint32_t *ends = group_ends ? RAW_ARRAY(scratch, uint32_t, found) : NULL;
    for (uint32_t i = 0; i < found; i++) {
        uint32_t group = groups[i];
        if (group_ends) {
            groups[i] = group_ends[group - 1];
            ends[i] = group_ends[group];
        } else {
            groups[i] = group_rows ? group_rows[group] : group - 1;
        }
    }
    return (struct matches){found, rows, groups, ends, table->members};
}

static const struct vector *build_keys(const struct join_table *table, struct arena *scratch,
                                       uint32_t first)
{
    return own_keys(table, scratch, side_keys_from(table->request.side, scratch, first));
}

static const uint8_t *build_excluded(const struct join_table *table, uint32_t first)
{
    return table->request.excluded ? table->request.excluded + first : NULL;
}

static void set_bits(void *state, struct arena *scratch, uint32_t first, uint32_t count,
                     uint64_t *bits)
{
    struct construction *construction = state;
    const struct join_table *table = construction->table;
    const uint64_t *words = words_make(table, scratch, build_keys(table, scratch, first), count,
                                       build_excluded(table, first));
    uint32_t valid_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        bits[words[i] >> 6] |= (uint64_t)1 << (words[i] & 63);
        valid_count += words[i] != 0;
    }
    bits[0] &= ~(uint64_t)1;
    construction->row_count += valid_count;
}

/* Returns how many bits are set. ranks may be NULL. */
KERNEL(uint32_t, count_bits, (const uint64_t *bits, size_t block_count, uint32_t *ranks),
       (bits, block_count, ranks))
{
    uint32_t count = 0;
    for (size_t i = 0; i < block_count; i++) {
        if (ranks)
            ranks[i] = count;
        count += __builtin_popcountll(bits[i]);
    }
    return count;
}

static enum status assign_groups(void *state, struct lane *lane, uint32_t first, uint32_t count,
                                 __attribute__((unused)) struct error *err)
{
    const struct construction *construction = state;
    const struct join_table *table = construction->table;
    const uint64_t *words =
        words_make(table, lane->scratch, build_keys(table, lane->scratch, first), count,
                   build_excluded(table, first));
    uint32_t *groups = construction->groups ? construction->groups + first
                                            : RAW_ARRAY(lane->scratch, uint32_t, count);
    dense_groups(table, words, all_rows, count, groups);
    for (uint32_t i = 0; table->group_rows && i < count; i++) {
        if (groups[i])
            table->group_rows[groups[i]] = first + i;
    }
    return STATUS_OK;
}

static enum status insert_rows(void *state, struct lane *lane, uint32_t first, uint32_t count,
                               __attribute__((unused)) struct error *err)
{
    struct construction *construction = state;
    const struct join_table *table = construction->table;
    uint32_t *groups = construction->groups + first;
    slots_insert(table, lane->scratch, build_keys(table, lane->scratch, first), first, count,
                 build_excluded(table, first), groups);
    uint32_t repeats = 0;
    for (uint32_t i = 0; i < count; i++)
        repeats |= (groups[i] != 0) & (groups[i] != first + i + 1);
    if (repeats)
        construction->has_repeats = true;
    return STATUS_OK;
}

/* Counts the rows of the groups from low up to high or, with `placing`, lists them. Adds the rows
 * of lower groups to *below. */
static enum status sweep_groups(const struct construction *construction, uint32_t low,
                                uint32_t high, bool placing, uint32_t *below, struct error *err)
{
    const uint32_t *groups = construction->groups;
    uint32_t *ends = construction->table->group_ends, *members = construction->table->members;
    size_t row_count = construction->table->request.side->row_count;
    uint8_t owned[BATCH_ROWS + READ_SLACK_BYTES];
    uint32_t rows[BATCH_ROWS + READ_SLACK_BYTES], lower = 0;
    for (size_t first = 0; first < row_count; first += BATCH_ROWS, groups += BATCH_ROWS) {
        if (first % MIN_LISTING_TASK_ROWS == 0)
            TRY(exec_pause(construction->exec, err));
        size_t count = MIN(BATCH_ROWS, row_count - first);
        for (size_t i = 0; i < count; i++) {
            owned[i] = groups[i] - low < high - low;
            lower += groups[i] - 1 < low - 1;
        }
        count = rows_from_mask(owned, count, rows);
        for (uint32_t i = 0; !placing && i < count; i++)
            ends[groups[rows[i]]]++;
        for (uint32_t i = 0; placing && i < count; i++)
            members[ends[groups[rows[i]]]++] = first + rows[i];
    }
    *below += lower;
    return STATUS_OK;
}

/* A counting sort, of which each task does a range of groups. */
static enum status list_members(void *state, size_t task, __attribute__((unused)) struct lane *lane,
                                struct error *err)
{
    const struct construction *construction = state;
    struct join_table *table = construction->table;
    uint32_t low = 1 + table->group_count * task / construction->task_count;
    uint32_t high = 1 + table->group_count * (task + 1) / construction->task_count;
    uint32_t start = 0;
    uint64_t squared_sizes = 0;
    TRY(sweep_groups(construction, low, high, false, &start, err));
    for (uint32_t group = low; group < high; group++) {
        uint32_t count = table->group_ends[group];
        table->group_ends[group] = start;
        start += count;
        squared_sizes += (uint64_t)count * count;
    }
    table->squared_sizes += squared_sizes;
    return sweep_groups(construction, low, high, true, &start, err);
}

/* Of which only the items that are written get read. */
static enum status alloc_numbers(struct arena *arena, uint32_t **array, size_t count,
                                 struct error *err)
{
    *array = arena_try_alloc(arena, count + 1, sizeof **array, err);
    return *array ? STATUS_OK : err->code;
}

static enum status list_rows_by_group(struct construction *construction, struct arena *arena,
                                      struct error *err)
{
    struct join_table *table = construction->table;
    struct exec *exec = construction->exec;
    size_t row_count = table->request.side->row_count;
    TRY(join_alloc_zeroed(arena, &table->group_ends, table->group_count, sizeof(uint32_t), err));
    TRY(alloc_numbers(arena, &table->members, row_count, err));
    size_t lane_count = exec->partition_lane ? 1 : MIN(exec->lane_count, MAX_LISTING_TASKS);
    construction->task_count = MIN(lane_count, DIVIDE_UP(row_count, MIN_LISTING_TASK_ROWS));
    return exec_tasks(exec, construction->task_count, list_members, construction, err);
}

static enum status alloc_groups(struct construction *construction, struct error *err)
{
    size_t bytes = (construction->table->request.side->row_count + (size_t)1) * sizeof(uint32_t);
    construction->groups = memory_alloc(&construction->exec->work->memory, bytes, err);
    return construction->groups ? STATUS_OK : err->code;
}

static bool is_sparse(const struct join_table *table, uint64_t key_count)
{
    return table->word_count > MAX(key_count * MAX_WORDS_PER_GROUP, FEW_WORDS);
}

static enum status build_dense(struct construction *construction, struct arena *arena,
                               struct error *err)
{
    struct join_table *table = construction->table;
    const struct side *side = table->request.side;
    size_t block_count = DIVIDE_UP(table->word_count, 64);
    TRY(join_alloc_zeroed(arena, &table->bits, block_count, sizeof(uint64_t), err));
    TRY(side_set_bits(construction->exec, side, set_bits, construction, table->bits, block_count,
                      err));
    /* There are no more keys than rows, so one pass mostly settles the count and the ranks. */
    bool wants_ranks = !table->request.keys_only && is_sparse(table, construction->row_count);
    if (!wants_ranks)
        table->key_count = count_bits(table->bits, block_count, NULL);
    if (table->request.keys_only)
        return STATUS_OK;
    table->group_count = table->word_count - 1;
    if (wants_ranks || is_sparse(table, table->key_count)) {
        TRY(alloc_numbers(arena, &table->ranks, block_count, err));
        table->group_count = table->key_count = count_bits(table->bits, block_count, table->ranks);
    }
    construction->has_repeats = table->key_count < construction->row_count;
    if (construction->has_repeats)
        TRY(alloc_groups(construction, err));
    else
        TRY(alloc_numbers(arena, &table->group_rows, table->group_count, err));
    return side_visit(construction->exec, side, 1, assign_groups, construction, err);
}

static enum status build_slots(struct construction *construction, struct arena *arena,
                               struct error *err)
{
    struct join_table *table = construction->table;
    const struct side *side = table->request.side;
    table->group_count = side->row_count;
    TRY(slots_create(table, arena, err));
    TRY(alloc_groups(construction, err));
    TRY(side_visit(construction->exec, side, 1, insert_rows, construction, err));
    return slots_finish(construction->exec, table, arena, err);
}

static bool suits_bitmap(const struct exec *exec, const struct side *side, uint128_t word_count)
{
    uint64_t cached_bits = CACHED_BITMAP_BITS;
    if (exec->partition_lane)
        cached_bits /= exec->node->partition_count;
    uint64_t most_bits = MAX((uint64_t)side->row_count * BITMAP_BITS_PER_ROW, cached_bits);
    return word_count <= MIN(most_bits, MAX_BITMAP_BITS);
}

bool join_table_suits_bitmap(const struct exec *exec, const struct side *side, int key)
{
    const struct zone *zone = &side->zones[key];
    return zone->has_bounds && suits_bitmap(exec, side, zone_span(zone) + 1);
}

size_t join_table_fan_out(const struct join_table *table)
{
    return table->members ? MAX(table->squared_sizes / table->request.side->row_count, 1) : 1;
}

struct key_bitmap join_table_bitmap(const struct join_table *table)
{
    return (struct key_bitmap){table->digits->min, table->digits->span, table->key_count,
                               (const uint32_t *)table->bits};
}

enum status join_table_create(struct exec *exec, struct arena *arena,
                              const struct table_request *request, const struct join_table **table,
                              struct error *err)
{
    struct join_table *made = NEW(arena, struct join_table);
    made->request = *request;
    *table = made;
    words_choose(made, arena);
    struct construction construction = {exec, made};
    enum status status = made->is_packed && suits_bitmap(exec, request->side, made->word_count)
                             ? build_dense(&construction, arena, err)
                             : build_slots(&construction, arena, err);
    if (status == STATUS_OK && construction.has_repeats && !request->keys_only)
        status = list_rows_by_group(&construction, arena, err);
    memory_free(construction.groups);
    return status;
}
