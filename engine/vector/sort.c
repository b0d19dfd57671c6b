/* engine/vector/sort.c: a stable, parallel radix sort of row numbers.
 *
 * An entry is | key bits | row number | in one word. The key bits are the next words of the rows'
 * columns (see sort_words.h), each cut down to the range that it really spans in the rows at hand.
 * Rows that tie on them are given new key bits from where those left off, and so on. */
#include "engine/vector/sort.h"

#include <pthread.h>

#include "base/cpu.h"
#include "engine/vector/sort_words.h"

#define INSERTION_MAX_ROWS 16
/* A range with more rows than this is split by its top digit, in tasks of this many rows. */
#define CHUNK_ROWS (64 * KIB)
/* A shorter range loads its keys and settles its ties in tasks of this many, if that makes a few.
 */
#define SHORT_TASK_ROWS (4 * KIB)
/* A part of a split is one task if each lane could take this many of its size. */
#define PARTS_PER_LANE 4
#define FETCHED_TIE_ROWS 64
#define FETCHED_TIE_COLUMNS 2
#define DIGIT_BITS 11
#define SPLIT_BITS 10
/* With this many more key bits than it takes to count the rows, ties are rare. */
#define SPARE_KEY_BITS 16
/* Dropping the bits that never vary has to save this many. */
#define SQUEEZE_MIN_BITS 4

struct sorter {
    struct work *work;
    const struct sort_column *columns;
    int column_count;
    int row_bits;
    uint64_t row_mask;
};

/* Rows that tie on everything before their key bits. */
struct range {
    const struct sorter *sorter;
    uint64_t *entries, *spare;
    size_t count;
    int key_bits;           /* The low bits of the key that are still to be sorted on. */
    struct word_place next; /* The word after the key. */
};

static enum status sort_short_range(struct range range, struct error *err);

static bool is_sorted(const struct range *range)
{
    return range->count < 2 ||
           (range->key_bits == 0 && range->next.column == range->sorter->column_count);
}

static struct range part_of(const struct range *range, size_t begin, size_t end)
{
    struct range part = *range;
    part.entries += begin;
    part.spare += begin;
    part.count = end - begin;
    return part;
}

/* ---- Passes over a range, in chunks ---- */

struct pass;
typedef void chunk_fn(struct pass *pass, struct range chunk, size_t number);

struct pass {
    const struct range *range;
    chunk_fn *run;
    size_t chunk_rows;
    /* Loading and packing. */
    struct word_place place;
    pthread_mutex_t mutex; /* Guards `found`. */
    struct word_range found;
    uint64_t varying; /* If set, these bits are the word; otherwise its distance from `low` is. */
    int dropped_bits, taken_bits;
    /* Splitting: by chunk, the rows of each digit, and then where they go. */
    uint32_t (*places)[1 << SPLIT_BITS];
    int shift;
    uint32_t *rows;
};

static enum status run_chunk(void *state, size_t task, int lane, struct error *err)
{
    struct pass *pass = state;
    (void)lane, (void)err;
    size_t begin = task * pass->chunk_rows;
    pass->run(pass, part_of(pass->range, begin, MIN(begin + pass->chunk_rows, pass->range->count)),
              task);
    work_yield(pass->range->sorter->work);
    return STATUS_OK;
}

static enum status run_in_chunks(struct pass *pass, chunk_fn *run, size_t chunk_rows,
                                 struct error *err)
{
    const struct range *range = pass->range;
    pass->run = run;
    pass->chunk_rows = chunk_rows;
    if (range->count > chunk_rows)
        return work_run(range->sorter->work, DIVIDE_UP(range->count, chunk_rows), run_chunk, pass,
                        err);
    run(pass, *range, 0);
    return STATUS_OK;
}

static enum status run_pass(struct pass *pass, chunk_fn *run, struct error *err)
{
    return run_in_chunks(pass, run, CHUNK_ROWS, err);
}

/* ---- Making keys ---- */

static void load_chunk(struct pass *pass, struct range chunk, size_t number)
{
    const struct sorter *sorter = chunk.sorter;
    (void)number;
    struct word_range found = sort_words_load(
        &sorter->columns[pass->place.column], pass->place, chunk.entries, sorter->row_mask,
        pass->range->entries[0] & sorter->row_mask, chunk.count, chunk.spare);
    bool is_shared = pass->range->count > pass->chunk_rows;
    if (is_shared)
        pthread_mutex_lock(&pass->mutex);
    struct word_range *all = &pass->found;
    *all = (struct word_range){MIN(all->low, found.low), MAX(all->high, found.high),
                               all->ones | found.ones, all->zeros | found.zeros,
                               all->has_more || found.has_more};
    if (is_shared)
        pthread_mutex_unlock(&pass->mutex);
}

static enum status load_words(struct pass *pass, struct error *err)
{
    size_t count = pass->range->count;
    bool is_middling = count >= 4 * SHORT_TASK_ROWS && count <= CHUNK_ROWS;
    return run_in_chunks(pass, load_chunk, is_middling ? SHORT_TASK_ROWS : CHUNK_ROWS, err);
}

/* Keeps only the bits of the mask, moved together. Text, in particular, has many that never vary.
 */
static ALWAYS_INLINE void squeeze_words(uint64_t *words, size_t count, uint64_t mask)
{
    enum { STEP = 256 };
    for (; count; words += MIN(count, STEP), count -= MIN(count, STEP)) {
        uint64_t squeezed[STEP];
        size_t step = MIN(count, STEP);
        memset(squeezed, 0, step * sizeof *words);
        for (uint64_t left = mask, field; left; left ^= field) {
            field = left & ~(left + (left & -left));
            int gaps = __builtin_ctzll(field) - __builtin_popcountll(mask ^ left);
            for (size_t i = 0; i < step; i++)
                squeezed[i] |= (words[i] & field) >> gaps;
        }
        memcpy(words, squeezed, step * sizeof *words);
    }
}

KERNEL(void, pack_chunk, (struct pass * pass, struct range chunk, size_t number),
       (pass, chunk, number))
{
    (void)number;
    if (pass->varying)
        squeeze_words(chunk.spare, chunk.count, pass->varying);
    uint64_t low = pass->varying ? 0 : pass->found.low, row_mask = chunk.sorter->row_mask;
    uint64_t key_mask = chunk.key_bits ? ~row_mask : 0;
    int row_bits = chunk.sorter->row_bits, dropped = pass->dropped_bits, taken = pass->taken_bits;
    for (size_t i = 0; i < chunk.count; i++) {
        uint64_t entry = chunk.entries[i], word = chunk.spare[i];
        uint64_t bits = word ? (word - low) >> dropped : 0;
        chunk.entries[i] = (entry & key_mask) << taken | bits << row_bits | (entry & row_mask);
    }
}

static struct word_place column_start(const struct sorter *sorter, int column)
{
    bool has_nulls = column < sorter->column_count && sorter->columns[column].values.nulls;
    return (struct word_place){column, has_nulls ? WORD_NULLS : WORD_VALUE};
}

/* Moves on from a word that was used up. */
static enum status advance(struct range *range, bool has_more, bool were_equal, struct error *err)
{
    struct word_place *next = &range->next;
    if (next->kind == WORD_NULLS) {
        next->kind = WORD_VALUE;
        return STATUS_OK;
    }
    if (!has_more) {
        *next = column_start(range->sorter, next->column + 1);
        return STATUS_OK;
    }
    next->offset += WORD_STRING_BYTES;
    if (were_equal && range->sorter->columns[next->column].values.type->layout == LAYOUT_STRING) {
        struct pass pass = {range, .place = {next->column, WORD_SHARED_BYTES, next->offset},
                            .mutex = PTHREAD_MUTEX_INITIALIZER, .found = {UINT64_MAX}};
        TRY(load_words(&pass, err));
        next->offset += pass.found.low;
    }
    return STATUS_OK;
}

static enum status make_keys(struct range *range, struct error *err)
{
    const struct sorter *sorter = range->sorter;
    int room = 64 - sorter->row_bits;
    int enough = MIN(room, bit_width(range->count) + SPARE_KEY_BITS);
    while (range->next.column < sorter->column_count && range->key_bits < enough) {
        struct pass pass = {range, .place = range->next, .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .found = {UINT64_MAX}};
        TRY(load_words(&pass, err));
        int width =
            pass.found.low < pass.found.high ? bit_width(pass.found.high - pass.found.low) : 0;
        uint64_t varying = pass.found.ones & pass.found.zeros;
        if (__builtin_popcountll(varying) + SQUEEZE_MIN_BITS <= width) {
            pass.varying = varying;
            width = __builtin_popcountll(varying);
        }
        pass.taken_bits = MIN(width, room - range->key_bits);
        pass.dropped_bits = width - pass.taken_bits;
        if (width)
            TRY(run_pass(&pass, pack_chunk, err));
        range->key_bits += pass.taken_bits;
        /* Ties on part of a word load it again, and then find a narrower range. */
        if (pass.dropped_bits)
            break;
        TRY(advance(range, pass.found.has_more, width == 0, err));
    }
    return STATUS_OK;
}

KERNEL(uint64_t, differing_bits, (const uint64_t *entries, size_t count, uint64_t model),
       (entries, count, model))
{
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= entries[i] ^ model;
    return bits;
}

static void survey_chunk(struct pass *pass, struct range chunk, size_t number)
{
    (void)number;
    __atomic_fetch_or(&pass->varying,
                      differing_bits(chunk.entries, chunk.count, pass->range->entries[0]),
                      __ATOMIC_RELAXED);
}

/* ---- Ranges that fit the cache, by their keys alone ---- */

static void insert_by_keys(uint64_t *entries, size_t count, uint64_t row_mask)
{
    for (size_t i = 1; i < count; i++) {
        uint64_t entry = entries[i];
        size_t at = i;
        for (; at > 0 && entries[at - 1] > (entry | row_mask); at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

static void counts_to_starts(uint32_t *counts, size_t digit_count)
{
    for (uint32_t digit = 0, start = 0; digit < digit_count; digit++) {
        uint32_t count = counts[digit];
        counts[digit] = start;
        start += count;
    }
}

static ALWAYS_INLINE void scatter(const uint64_t *from, size_t count, int shift, uint32_t mask,
                                  uint32_t *starts, uint64_t *to)
{
    for (size_t i = 0; i < count; i++)
        to[starts[from[i] >> shift & mask]++] = from[i];
}

/* Sorts on the top two digits of the key, the lower first, and returns the bits that they had. */
KERNEL(int, sort_top_digits, (struct range range), (range))
{
    uint32_t starts[2][1 << DIGIT_BITS];
    int most_bits = MIN(DIGIT_BITS, bit_width(range.count));
    int bits = MIN(range.key_bits, 2 * most_bits);
    int low_bits = bits > most_bits ? bits / 2 : 0;
    int low_shift = range.sorter->row_bits + range.key_bits - bits,
        high_shift = low_shift + low_bits;
    uint32_t low_mask = (1U << low_bits) - 1, high_mask = (1U << (bits - low_bits)) - 1;
    memset(starts[0], 0, (low_mask + 1) * sizeof(uint32_t));
    memset(starts[1], 0, (high_mask + 1) * sizeof(uint32_t));
    for (size_t i = 0; i < range.count; i++) {
        if (low_bits)
            starts[0][range.entries[i] >> low_shift & low_mask]++;
        starts[1][range.entries[i] >> high_shift & high_mask]++;
    }
    counts_to_starts(starts[0], low_mask + 1);
    counts_to_starts(starts[1], high_mask + 1);
    if (low_bits)
        scatter(range.entries, range.count, low_shift, low_mask, starts[0], range.spare);
    else
        memcpy(range.spare, range.entries, range.count * sizeof *range.entries);
    scatter(range.spare, range.count, high_shift, high_mask, starts[1], range.entries);
    return bits;
}

/* Orders a range by the top of its key, and leaves key_bits at those that remain. */
static void sort_by_top_of_key(struct range *range)
{
    const struct sorter *sorter = range->sorter;
    if (range->count <= INSERTION_MAX_ROWS) {
        insert_by_keys(range->entries, range->count, sorter->row_mask);
        range->key_bits = 0;
        return;
    }
    uint64_t varying = differing_bits(range->entries, range->count, range->entries[0]);
    range->key_bits = bit_width(varying >> sorter->row_bits);
    if (range->key_bits)
        range->key_bits -= sort_top_digits(*range);
}

/* Where the entries stop tying with that at `begin` on all but their key_bits. */
static size_t end_of_ties(const struct range *range, size_t begin)
{
    int shift = range->sorter->row_bits + range->key_bits;
    size_t end = begin + 1;
    while (end < range->count && !((range->entries[begin] ^ range->entries[end]) >> shift))
        end++;
    return end;
}

/* For a range that is in order but for its key_bits. */
static void finish_keys(const struct range *range)
{
    for (size_t begin = 0, end; range->key_bits && begin < range->count; begin = end) {
        end = end_of_ties(range, begin);
        if (end - begin == 1)
            continue;
        struct range part = part_of(range, begin, end);
        sort_by_top_of_key(&part);
        finish_keys(&part);
    }
}

/* ---- Rows whose keys tie ---- */

static void insert_by_rows(const struct range *range)
{
    const struct sorter *sorter = range->sorter;
    const struct sort_column *columns = sorter->columns + range->next.column;
    int column_count = sorter->column_count - range->next.column;
    uint64_t *entries = range->entries, mask = sorter->row_mask;
    for (size_t i = 1; i < range->count; i++) {
        uint64_t entry = entries[i];
        size_t at = i;
        for (; at > 0 &&
               sort_words_compare(columns, column_count, entries[at - 1] & mask, entry & mask) > 0;
             at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

/* Short runs of ties, which wait until there are enough to fetch their rows together. Fetched one
 * by one, as they are compared, the rows of a large sort would take most of its time. */
struct short_ties {
    uint64_t entries[FETCHED_TIE_ROWS + INSERTION_MAX_ROWS];
    uint32_t begins[FETCHED_TIE_ROWS / 2], ends[FETCHED_TIE_ROWS / 2];
    size_t entry_count, count;
};

static void sort_short_ties(const struct range *range, struct short_ties *ties)
{
    const struct sorter *sorter = range->sorter;
    int end = MIN(range->next.column + FETCHED_TIE_COLUMNS, sorter->column_count);
    for (int column = range->next.column; column < end; column++)
        sort_words_prefetch(&sorter->columns[column].values, ties->entries, sorter->row_mask,
                            ties->entry_count);
    for (size_t i = 0; i < ties->count; i++) {
        struct range part = part_of(range, ties->begins[i], ties->ends[i]);
        insert_by_rows(&part);
    }
    ties->entry_count = ties->count = 0;
}

static NO_INLINE void sort_all_short_ties(const struct range *range, bool *has_long_ties)
{
    struct short_ties ties;
    ties.entry_count = ties.count = 0;
    for (size_t begin = 0, end; begin < range->count; begin = end) {
        end = end_of_ties(range, begin);
        if (end - begin == 1)
            continue;
        if (end - begin > INSERTION_MAX_ROWS) {
            *has_long_ties = true;
            continue;
        }
        ties.begins[ties.count] = begin;
        ties.ends[ties.count++] = end;
        for (size_t i = begin; i < end; i++)
            ties.entries[ties.entry_count++] = range->entries[i];
        if (ties.entry_count >= FETCHED_TIE_ROWS)
            sort_short_ties(range, &ties);
    }
    sort_short_ties(range, &ties);
}

/* For a range that is in order but for its key_bits and what follows them. */
static enum status sort_ties(struct range range, struct error *err)
{
    finish_keys(&range);
    range.key_bits = 0;
    bool has_long_ties = false;
    if (!is_sorted(&range))
        sort_all_short_ties(&range, &has_long_ties);
    for (size_t begin = 0, end; has_long_ties && begin < range.count; begin = end) {
        end = end_of_ties(&range, begin);
        if (end - begin > INSERTION_MAX_ROWS)
            TRY(sort_short_range(part_of(&range, begin, end), err));
    }
    return STATUS_OK;
}

struct tie_tasks {
    const struct range *range;
    uint32_t starts[CHUNK_ROWS / SHORT_TASK_ROWS + 1];
};

static enum status sort_some_ties(void *state, size_t task, int lane, struct error *err)
{
    const struct tie_tasks *tasks = state;
    (void)lane;
    return sort_ties(part_of(tasks->range, tasks->starts[task], tasks->starts[task + 1]), err);
}

static NO_INLINE enum status share_ties(const struct range *range, struct error *err)
{
    struct tie_tasks tasks = {range};
    size_t count = 0;
    for (size_t end = 0; end < range->count; tasks.starts[++count] = (uint32_t)end)
        end = end_of_ties(range, MIN(end + SHORT_TASK_ROWS, range->count) - 1);
    /* Within a task, the ties among one run of ties could not be shared in turn. */
    return count == 1 ? sort_ties(*range, err)
                      : work_run(range->sorter->work, count, sort_some_ties, &tasks, err);
}

/* Sorts at most CHUNK_ROWS entries in place. */
static enum status sort_short_range(struct range range, struct error *err)
{
    if (is_sorted(&range))
        return STATUS_OK;
    if (range.count >= BATCH_ROWS)
        TRY(work_check(range.sorter->work, err));
    if (range.key_bits == 0 && range.count > INSERTION_MAX_ROWS)
        TRY(make_keys(&range, err));
    sort_by_top_of_key(&range);
    if (is_sorted(&range))
        return STATUS_OK;
    return range.count > 2 * SHORT_TASK_ROWS ? share_ties(&range, err) : sort_ties(range, err);
}

/* ---- Long ranges ---- */

KERNEL(void, count_chunk, (struct pass * pass, struct range chunk, size_t number),
       (pass, chunk, number))
{
    /* Two tallies, so that equal neighbours don't wait for each other. */
    uint32_t tallies[2][1 << SPLIT_BITS] = {0}, mask = (1U << pass->taken_bits) - 1;
    int shift = pass->shift;
    for (size_t i = 0; i < chunk.count; i++)
        tallies[i & 1][chunk.entries[i] >> shift & mask]++;
    for (size_t digit = 0; digit < 1 << SPLIT_BITS; digit++)
        pass->places[number][digit] = tallies[0][digit] + tallies[1][digit];
}

KERNEL(void, scatter_chunk, (struct pass * pass, struct range chunk, size_t number),
       (pass, chunk, number))
{
    scatter(chunk.entries, chunk.count, pass->shift, (1U << pass->taken_bits) - 1,
            pass->places[number], pass->range->spare);
}

KERNEL(void, scatter_rows_chunk, (struct pass * pass, struct range chunk, size_t number),
       (pass, chunk, number))
{
    uint32_t *places = pass->places[number], *rows = pass->rows;
    uint32_t mask = (1U << pass->taken_bits) - 1, row_mask = chunk.sorter->row_mask;
    int shift = pass->shift;
    for (size_t i = 0; i < chunk.count; i++)
        rows[places[chunk.entries[i] >> shift & mask]++] = chunk.entries[i] & row_mask;
}

static void narrow_chunk(struct pass *pass, struct range chunk, size_t number)
{
    uint32_t *rows = pass->rows + number * CHUNK_ROWS, mask = chunk.sorter->row_mask;
    for (size_t i = 0; i < chunk.count; i++)
        rows[i] = chunk.entries[i] & mask;
}

/* A range in parts, by the top digit of its keys. */
struct split {
    struct range range; /* With the key bits that are left. */
    uint32_t *rows;
    uint32_t starts[(1 << SPLIT_BITS) + 1];
    size_t most_task_rows;                       /* All lanes sort a longer part together. */
    uint16_t task_digits[(1 << SPLIT_BITS) + 1]; /* Where each task begins. */
};

/* Moves the entries to the spare room. If that sorts them, their rows are written instead. */
static enum status split_by_top_digit(struct split *split, struct pass *pass, struct error *err)
{
    size_t chunk_count = DIVIDE_UP(split->range.count, CHUNK_ROWS);
    TRY(run_pass(pass, count_chunk, err));
    for (uint32_t digit = 0, start = 0; digit < 1 << SPLIT_BITS; digit++) {
        for (size_t chunk = 0; chunk < chunk_count; chunk++) {
            uint32_t count = pass->places[chunk][digit];
            pass->places[chunk][digit] = start;
            start += count;
        }
        split->starts[digit + 1] = start;
    }
    return run_pass(pass, is_sorted(&split->range) ? scatter_rows_chunk : scatter_chunk, err);
}

static enum status sort_to_rows(struct range range, uint32_t *rows, struct error *err);

/* Sorts the parts of some digits: those that are too long for a task, or the others. */
static enum status sort_parts(const struct split *split, size_t first, size_t end, bool long_ones,
                              struct error *err)
{
    for (size_t digit = first; digit < end; digit++) {
        struct range part = part_of(&split->range, split->starts[digit], split->starts[digit + 1]);
        if (part.count && (part.count > split->most_task_rows) == long_ones)
            TRY(sort_to_rows(part, split->rows + split->starts[digit], err));
    }
    return STATUS_OK;
}

static enum status sort_parts_of_task(void *state, size_t task, int lane, struct error *err)
{
    const struct split *split = state;
    (void)lane;
    work_yield(split->range.sorter->work);
    return sort_parts(split, split->task_digits[task], split->task_digits[task + 1], false, err);
}

static enum status sort_all_parts(struct split *split, struct error *err)
{
    struct work *work = split->range.sorter->work;
    size_t task_count = 0;
    split->most_task_rows =
        MAX(CHUNK_ROWS, split->range.count / (PARTS_PER_LANE * (size_t)work_lane_count(work)));
    for (size_t digit = 1; digit <= 1 << SPLIT_BITS; digit++) {
        size_t rows = split->starts[digit] - split->starts[split->task_digits[task_count]];
        if (rows >= SHORT_TASK_ROWS || digit == 1 << SPLIT_BITS)
            split->task_digits[++task_count] = digit;
    }
    TRY(work_run(work, task_count, sort_parts_of_task, split, err));
    return sort_parts(split, 0, 1 << SPLIT_BITS, true, err);
}

static NO_INLINE enum status sort_long_range(const struct range *range, uint32_t *rows,
                                             struct error *err)
{
    struct split split = {*range, rows};
    struct pass pass = {range, .taken_bits = MIN(range->key_bits, SPLIT_BITS), .rows = rows};
    split.range.key_bits -= pass.taken_bits;
    split.range.entries = range->spare;
    split.range.spare = range->entries;
    pass.shift = range->sorter->row_bits + split.range.key_bits;
    pass.places = memory_alloc(&range->sorter->work->memory,
                               DIVIDE_UP(range->count, CHUNK_ROWS) * sizeof *pass.places, err);
    if (!pass.places)
        return STATUS_OUT_OF_MEMORY;
    enum status status = split_by_top_digit(&split, &pass, err);
    memory_free(pass.places);
    return status != STATUS_OK || is_sorted(&split.range) ? status : sort_all_parts(&split, err);
}

/* Leaves key_bits at the highest on which some entries differ, with new keys if there is none. */
static enum status find_key_bits(struct range *range, struct error *err)
{
    if (range->key_bits) {
        struct pass pass = {range};
        TRY(run_pass(&pass, survey_chunk, err));
        range->key_bits = bit_width(pass.varying >> range->sorter->row_bits);
    }
    return range->key_bits ? STATUS_OK : make_keys(range, err);
}

/* Writes the rows of a range in their order. */
static enum status sort_to_rows(struct range range, uint32_t *rows, struct error *err)
{
    if (range.count <= CHUNK_ROWS) {
        TRY(sort_short_range(range, err));
    } else {
        TRY(find_key_bits(&range, err));
        if (range.key_bits)
            return sort_long_range(&range, rows, err);
    }
    return run_pass(&(struct pass){&range, .rows = rows}, narrow_chunk, err);
}

/* ---- The whole sort ---- */

static void widen_chunk(struct pass *pass, struct range chunk, size_t number)
{
    const uint32_t *rows = pass->rows + number * CHUNK_ROWS;
    for (size_t i = 0; i < chunk.count; i++)
        chunk.entries[i] = rows[i];
}

static enum status sort_in_arena(struct work *work, struct arena *arena,
                                 const struct sort_column *columns, int column_count,
                                 uint32_t *rows, size_t count, struct error *err)
{
    uint32_t last_row = 0;
    for (size_t i = 0; i < count; i++)
        last_row = MAX(last_row, rows[i]);
    struct sort_column *varying = RAW_ARRAY(arena, struct sort_column, column_count);
    struct sorter sorter = {work, varying, 0, bit_width(last_row | 1)};
    sorter.row_mask = ((uint64_t)1 << sorter.row_bits) - 1;
    for (int i = 0; i < column_count; i++) {
        if (columns[i].values.form == VECTOR_CONSTANT)
            continue;
        struct sort_column *column = &varying[sorter.column_count++];
        *column = columns[i];
        if (type_is_nested(column->values.type) && count > INSERTION_MAX_ROWS)
            TRY(sort_words_unnest(work, arena, column, rows, count, (size_t)last_row + 1, err));
    }
    uint64_t *entries = arena_try_alloc(arena, count, 2 * sizeof *entries, err);
    if (!entries)
        return STATUS_OUT_OF_MEMORY;
    struct range range = {&sorter, entries, entries + count, count, 0, column_start(&sorter, 0)};
    struct pass pass = {&range, .rows = rows};
    TRY(run_pass(&pass, widen_chunk, err));
    return sort_to_rows(range, rows, err);
}

enum status sort_rows(struct work *work, const struct sort_column *columns, int column_count,
                      uint32_t *rows, size_t count, struct error *err)
{
    if (count < 2 || column_count == 0)
        return STATUS_OK;
    struct arena *arena = arena_create(&work->memory);
    enum status status = sort_in_arena(work, arena, columns, column_count, rows, count, err);
    arena_destroy(arena);
    return status;
}
