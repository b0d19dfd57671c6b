/* engine/exec/join/slots.c: the hash table, for words too sparse for a bitmap. It probes linearly,
 * a batch of rows at a time. */
#include "base/cpu.h"
#include "engine/exec/join/table_internal.h"
#include "engine/vector/key.h"
#include "engine/vector/prefetch.h"

/* A larger table is prefetched, that many rows ahead. */
#define CACHED_SLOTS 32768
#define PREFETCH_ROWS 48
/* Tags end most misses with one load from a far smaller array. One thread makes them, so only for
 * a table of moderate size, and a batch uses them only if its first rows mostly miss. */
#define MAX_TAGGED_SLOT_BITS 22
#define MIN_LOOKUPS_PER_TAGGED_ROW 2
#define SAMPLED_ROWS 64

enum status slots_create(struct join_table *table, struct arena *arena, struct error *err)
{
    /* Under half full, and emptier while that costs no cache, since walks then end sooner. */
    table->slot_bits = bit_width(table->request.side->row_count) + 1;
    for (int i = 0; i < 2 && (uint64_t)1 << table->slot_bits <= CACHED_SLOTS; i++)
        table->slot_bits++;
    return join_alloc_zeroed(arena, &table->slots, (size_t)1 << table->slot_bits, sizeof(uint64_t),
                             err);
}

enum status slots_finish(struct exec *exec, struct join_table *table, struct arena *arena,
                         struct error *err)
{
    if (table->slot_bits > MAX_TAGGED_SLOT_BITS ||
        table->request.lookup_count <
            (double)table->request.side->row_count * MIN_LOOKUPS_PER_TAGGED_ROW)
        return STATUS_OK;
    size_t slot_count = (size_t)1 << table->slot_bits;
    TRY(join_alloc_zeroed(arena, &table->tags, slot_count, 1, err));
    uint8_t *restrict tags = table->tags;
    for (size_t first = 0; first < slot_count; first += CACHED_SLOTS) {
        for (size_t i = first; i < MIN(first + CACHED_SLOTS, slot_count); i++) {
            uint64_t hash = hash_u64(table->slots[i] >> table->group_bits);
            tags[table->slots[i] ? hash >> (64 - table->slot_bits) : i] |= (table->slots[i] != 0)
                                                                           << (hash & 7);
        }
        TRY(exec_pause(exec, err));
    }
    return STATUS_OK;
}

/* Rows on their way through the slots. */
struct walk {
    const uint64_t *words;
    uint64_t *places; /* With PREFETCH_ROWS more, which are 0. */
    const uint32_t *pending;
    uint32_t pending_count;
    uint32_t *groups;
};

/* Looks at one slot for each row, and tells which must go on to the next. No branch and no address
 * depends on a slot, so the cache misses of many rows overlap. Without `pending` it is all rows. */
static ALWAYS_INLINE void walk_one_slot(const struct join_table *table, const struct walk *walk,
                                        const uint32_t *pending, size_t count, bool prefetches,
                                        uint8_t *restrict goes_on)
{
    const uint64_t *slots = table->slots, *words = walk->words, *places = walk->places;
    uint32_t *groups = walk->groups;
    int group_bits = table->group_bits;
    for (size_t i = 0; i < count; i++) {
        if (prefetches)
            __builtin_prefetch(&slots[places[i + PREFETCH_ROWS]]);
        size_t row = pending ? pending[i] : i;
        uint64_t slot = slots[places[row]], group = slot ^ words[row] << group_bits;
        uint64_t differs = group >> group_bits != 0;
        groups[row] = group & (differs - 1);
        goes_on[i] = differs & (slot != 0) & (words[row] != 0);
    }
}

static ALWAYS_INLINE uint64_t next_place(const struct join_table *table, uint64_t place)
{
    return (place + 1) & (((uint64_t)1 << table->slot_bits) - 1);
}

/* Moves each pending row to a slot that has its word or is empty, and sets its group. */
KERNEL(void, walk_slots, (const struct join_table *table, const struct walk *walk), (table, walk))
{
    uint8_t goes_on[BATCH_ROWS + READ_SLACK_BYTES];
    uint32_t picked[BATCH_ROWS + READ_SLACK_BYTES], left[BATCH_ROWS];
    const uint32_t *pending = walk->pending;
    size_t count = walk->pending_count;
    if (pending != all_rows)
        walk_one_slot(table, walk, pending, count, false, goes_on);
    else if ((uint64_t)1 << table->slot_bits > CACHED_SLOTS)
        walk_one_slot(table, walk, NULL, count, true, goes_on);
    else
        walk_one_slot(table, walk, NULL, count, false, goes_on);
    for (; (count = rows_from_mask(goes_on, count, picked)); pending = left) {
        for (size_t i = 0; i < count; i++) {
            uint32_t row = left[i] = pending[picked[i]];
            walk->places[row] = next_place(table, walk->places[row]);
        }
        walk_one_slot(table, walk, left, count, false, goes_on);
    }
}

/* The same, but a row that meets an empty slot takes it, and starts the group first_row + row. */
static void claim_slots(const struct join_table *table, const struct walk *walk, uint32_t first_row)
{
    for (uint32_t i = 0; i < walk->pending_count; i++) {
        uint32_t row = walk->pending[i];
        prefetch_to_own(&table->slots[walk->places[row + PREFETCH_ROWS]]);
        walk->groups[row] = 0;
        if (!walk->words[row])
            continue;
        uint64_t tag = walk->words[row] << table->group_bits, place = walk->places[row], slot;
        for (;; place = next_place(table, place)) {
            slot = SHARED_LOAD(table->slots[place]);
            uint64_t own = tag | (first_row + row + 1);
            if (!slot && __atomic_compare_exchange_n(&table->slots[place], &slot, own, false,
                                                     __ATOMIC_RELAXED, __ATOMIC_RELAXED))
                slot = own;
            if ((slot ^ tag) >> table->group_bits == 0)
                break;
        }
        walk->groups[row] = slot ^ tag;
        walk->places[row] = place;
    }
}

/* Leaves pending only the rows whose hash led to a group of other keys. */
static void compare_keys(const struct join_table *table, struct arena *scratch,
                         const struct vector *keys, int64_t first_row, struct walk *walk)
{
    uint32_t count = 0, *rows = RAW_ARRAY(scratch, uint32_t, walk->pending_count);
    uint32_t *build_rows = RAW_ARRAY(scratch, uint32_t, walk->pending_count);
    for (uint32_t i = 0; i < walk->pending_count; i++) {
        uint32_t row = walk->pending[i], group = walk->groups[row];
        rows[count] = row;
        build_rows[count] = group - 1;
        count += (group != 0) & ((first_row < 0) | (group != first_row + row + 1));
    }
    uint8_t *equal = memset(arena_alloc(scratch, count), 1, count);
    for (int i = 0; count && i < table->request.keys.count; i++)
        keys_match(&keys[i], rows, &table->request.side->keys[table->request.keys.items[i]],
                   build_rows, count, equal);
    walk->pending = rows;
    walk->pending_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (UNLIKELY(!equal[i])) {
            walk->places[rows[i]] = next_place(table, walk->places[rows[i]]);
            rows[walk->pending_count++] = rows[i];
        }
    }
}

KERNEL(void, place_words,
       (const uint64_t *words, size_t count, int shift, uint64_t *restrict places),
       (words, count, shift, places))
{
    for (size_t i = 0; i < count; i++)
        places[i] = hash_u64(words[i]) >> shift;
    memset(places + count, 0, PREFETCH_ROWS * sizeof *places);
}

KERNEL(void, test_tags,
       (const struct join_table *table, const uint64_t *words, size_t count,
        uint8_t *restrict passes),
       (table, words, count, passes))
{
    const uint8_t *tags = table->tags;
    for (size_t i = 0, shift = 64 - table->slot_bits; i < count; i++) {
        uint64_t hash = hash_u64(words[i]);
        passes[i] = tags[hash >> shift] >> (hash & 7) & 1;
    }
}

/* If that pays, starts the walk with only the rows that the tags let pass. */
static bool start_by_tags(const struct join_table *table, struct arena *scratch, struct walk *walk)
{
    size_t count = walk->pending_count, sampled = MIN(count, SAMPLED_ROWS);
    uint8_t *passes = arena_alloc(scratch, count);
    uint32_t *rows = RAW_ARRAY(scratch, uint32_t, count + 16);
    test_tags(table, walk->words, sampled, passes);
    if (2 * rows_from_mask(passes, sampled, rows) > sampled)
        return false;
    test_tags(table, walk->words + sampled, count - sampled, passes + sampled);
    memset(walk->groups, 0, count * sizeof *walk->groups);
    walk->pending = rows;
    walk->pending_count = rows_from_mask(passes, count, rows);
    for (uint32_t i = 0; i < walk->pending_count; i++) {
        walk->places[rows[i]] = hash_u64(walk->words[rows[i]]) >> (64 - table->slot_bits);
        __builtin_prefetch(&table->slots[walk->places[rows[i]]]);
    }
    return true;
}

/* Gives each row's group, or 0. Unless first_row is -1 they are build rows, and are inserted. */
static void hash_groups(const struct join_table *table, struct arena *scratch,
                        const struct vector *keys, uint32_t count, const uint8_t *excluded,
                        int64_t first_row, uint32_t *groups)
{
    struct walk walk = {words_make(table, scratch, keys, count, excluded),
                        RAW_ARRAY(scratch, uint64_t, count + PREFETCH_ROWS), all_rows, count,
                        groups};
    if (!table->tags || !start_by_tags(table, scratch, &walk))
        place_words(walk.words, count, 64 - table->slot_bits, walk.places);
    while (walk.pending_count) {
        if (first_row < 0)
            walk_slots(table, &walk);
        else
            claim_slots(table, &walk, first_row);
        if (table->is_packed)
            break;
        compare_keys(table, scratch, keys, first_row, &walk);
    }
}

void slots_insert(const struct join_table *table, struct arena *scratch, const struct vector *keys,
                  uint32_t first, uint32_t count, const uint8_t *excluded, uint32_t *groups)
{
    hash_groups(table, scratch, keys, count, excluded, first, groups);
}

/* Whether the keys are entries of dictionaries under one array of codes, as the columns of a lower
 * join's build side are. Starts the memo afresh if they aren't the dictionaries that it knows. */
static bool follow_dictionaries(const struct vector *keys, int key_count, struct lookup_memo *memo)
{
    if (!memo->dictionary_ids)
        memo->dictionary_ids = NEW_ARRAY(memo->arena, uint64_t, key_count);
    for (int i = 0; i < key_count; i++) {
        if (keys[i].form != VECTOR_DICTIONARY || keys[i].codes != keys->codes ||
            keys[i].dictionary->count != keys->dictionary->count)
            return false;
        if (!keys[i].dictionary->id || memo->dictionary_ids[i] != keys[i].dictionary->id) {
            memo->dictionary_ids[i] = keys[i].dictionary->id;
            memo->rows_seen = 0;
            memo->is_filled = false;
        }
    }
    return true;
}

/* The groups of all entries, once more rows than there are entries have used them. Or NULL. */
static const uint32_t *entry_groups(const struct join_table *table, struct arena *scratch,
                                    const struct vector *keys, uint32_t row_count,
                                    struct lookup_memo *memo)
{
    int key_count = table->request.keys.count;
    if (!follow_dictionaries(keys, key_count, memo))
        return NULL;
    size_t entry_count = keys->dictionary->count;
    memo->rows_seen += row_count;
    if (memo->is_filled || memo->rows_seen <= entry_count)
        return memo->is_filled ? memo->groups : NULL;
    if (memo->capacity < entry_count) {
        memo->capacity = power_of_two_above(entry_count);
        memo->groups = RAW_ARRAY(memo->arena, uint32_t, memo->capacity);
    }
    struct vector *entries = RAW_ARRAY(scratch, struct vector, key_count);
    for (size_t first = 0; first < entry_count; first += BATCH_ROWS) {
        struct arena_mark mark = arena_mark(scratch);
        for (int i = 0; i < key_count; i++)
            entries[i] = vector_slice(scratch, &keys[i].dictionary->entries, first);
        hash_groups(table, scratch, entries, MIN(entry_count - first, BATCH_ROWS), NULL, -1,
                    memo->groups + first);
        arena_rewind(scratch, mark);
    }
    memo->is_filled = true;
    return memo->groups;
}

uint32_t slots_find(const struct join_table *table, struct arena *scratch,
                    const struct vector *keys, uint32_t count, const uint8_t *excluded,
                    struct lookup_memo *memo, uint32_t *rows, uint32_t *groups)
{
    const uint32_t *by_entry = NULL;
    if (memo && !excluded)
        by_entry = entry_groups(table, scratch, keys, count, memo);
    for (uint32_t i = 0; by_entry && i < count; i++)
        groups[i] = by_entry[keys->codes[i]];
    if (!by_entry)
        hash_groups(table, scratch, keys, count, excluded, -1, groups);
    uint8_t *restrict present = arena_alloc(scratch, count);
    for (size_t i = 0; i < count; i++)
        present[i] = groups[i] != 0;
    size_t found = rows_from_mask(present, count, rows);
    for (size_t i = 0; found < count && i < found; i++)
        groups[i] = groups[rows[i]];
    return found;
}
