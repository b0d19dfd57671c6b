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

static enum status sort_range(struct range range, struct error *err);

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

/* ---- Short ranges ---- */

static void insertion_sort(const struct range *range)
{
    const struct sorter *sorter = range->sorter;
    uint64_t *entries = range->entries, mask = sorter->row_mask;
    int column = range->next.column;
    for (size_t i = 1; i < range->count; i++) {
        uint64_t entry = entries[i];
        size_t at = i;
        for (; at > 0; at--) {
            uint64_t before = entries[at - 1];
            if ((before ^ entry) > mask
                    ? before < entry
                    : sort_words_compare(sorter->columns + column, sorter->column_count - column,
                                         before & mask, entry & mask) <= 0)
                break;
            entries[at] = before;
        }
        entries[at] = entry;
    }
}

/* ---- Ranges that fit the cache ---- */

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

/* For a range that is in order but for its key_bits and what follows them. */
static enum status sort_ties(const struct range *range, struct error *err)
{
    const uint64_t *entries = range->entries, mask = range->sorter->row_mask;
    int shift = range->sorter->row_bits + range->key_bits;
    bool reads_rows = range->key_bits == 0;
    for (size_t begin = 0, end, fetched = PREFETCH_ROWS; begin < range->count; begin = end) {
        for (end = begin + 1; end < range->count && !((entries[begin] ^ entries[end]) >> shift);)
            end++;
        if (end - begin == 1)
            continue;
        /* Where ties are common, the next rows will be compared soon. */
        bool follows_tie = begin < fetched;
        size_t horizon = MIN(end + 2 * PREFETCH_ROWS, range->count);
        for (size_t i = MAX(fetched, end + PREFETCH_ROWS); reads_rows && follows_tie && i < horizon;
             i++)
            sort_words_prefetch(&range->sorter->columns[range->next.column].values,
                                entries[i] & mask, entries[i - PREFETCH_ROWS] & mask);
        fetched = horizon;
        TRY(sort_range(part_of(range, begin, end), err));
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
    struct range part = part_of(tasks->range, tasks->starts[task], tasks->starts[task + 1]);
    return sort_ties(&part, err);
}

static NO_INLINE enum status share_ties(const struct range *range, struct error *err)
{
    struct tie_tasks tasks = {range};
    int shift = range->sorter->row_bits + range->key_bits;
    size_t count = 0;
    for (size_t end = 0; end < range->count; tasks.starts[++count] = (uint32_t)end) {
        end = MIN(end + SHORT_TASK_ROWS, range->count);
        while (end < range->count && !((range->entries[end - 1] ^ range->entries[end]) >> shift))
            end++;
    }
    /* Within a task, the ties among one run of ties could not be shared in turn. */
    return count == 1 ? sort_ties(range, err)
                      : work_run(range->sorter->work, count, sort_some_ties, &tasks, err);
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

static void copy_back_chunk(struct pass *pass, struct range chunk, size_t number)
{
    (void)pass, (void)number;
    memcpy(chunk.entries, chunk.spare, chunk.count * sizeof *chunk.entries);
}

struct split {
    struct range range; /* With the key bits that are left. */
    uint32_t starts[(1 << SPLIT_BITS) + 1];
};

static enum status split_by_top_digit(struct split *split, struct pass *pass, struct error *err)
{
    size_t chunk_count = DIVIDE_UP(split->range.count, CHUNK_ROWS), used_digits = 0;
    TRY(run_pass(pass, count_chunk, err));
    for (uint32_t digit = 0, start = 0; digit < 1 << SPLIT_BITS; digit++) {
        for (size_t chunk = 0; chunk < chunk_count; chunk++) {
            uint32_t count = pass->places[chunk][digit];
            pass->places[chunk][digit] = start;
            start += count;
        }
        split->starts[digit + 1] = start;
        used_digits += start > split->starts[digit];
    }
    if (pass->rows)
        return run_pass(pass, scatter_rows_chunk, err);
    if (used_digits == 1)
        return STATUS_OK;
    TRY(run_pass(pass, scatter_chunk, err));
    return run_pass(pass, copy_back_chunk, err);
}

enum { DIGITS_PER_TASK = 4 };

/* Sorts the parts of some digits: those that are long, or the others. */
static enum status sort_parts(const struct split *split, size_t first, size_t end, bool long_ones,
                              struct error *err)
{
    for (size_t digit = first; digit < end; digit++) {
        struct range part = part_of(&split->range, split->starts[digit], split->starts[digit + 1]);
        if ((part.count > CHUNK_ROWS) == long_ones)
            TRY(sort_range(part, err));
    }
    return STATUS_OK;
}

static enum status sort_short_parts(void *state, size_t task, int lane, struct error *err)
{
    const struct split *split = state;
    (void)lane;
    work_yield(split->range.sorter->work);
    return sort_parts(split, task * DIGITS_PER_TASK, (task + 1) * DIGITS_PER_TASK, false, err);
}

/* If one split sorts the range, `rows` may be given, and gets the result in place of the entries.
 */
static NO_INLINE enum status sort_long_range(const struct range *range, uint32_t *rows,
                                             struct error *err)
{
    struct work *work = range->sorter->work;
    struct split split = {*range};
    struct pass pass = {range, .taken_bits = MIN(range->key_bits, SPLIT_BITS), .rows = rows};
    split.range.key_bits -= pass.taken_bits;
    pass.shift = range->sorter->row_bits + split.range.key_bits;
    pass.places =
        memory_alloc(&work->memory, DIVIDE_UP(range->count, CHUNK_ROWS) * sizeof *pass.places, err);
    if (!pass.places)
        return STATUS_OUT_OF_MEMORY;
    enum status status = split_by_top_digit(&split, &pass, err);
    memory_free(pass.places);
    if (status != STATUS_OK || is_sorted(&split.range))
        return status;
    size_t digit_count = (size_t)1 << pass.taken_bits;
    TRY(work_run(work, DIVIDE_UP(digit_count, DIGITS_PER_TASK), sort_short_parts, &split, err));
    return sort_parts(&split, 0, digit_count, true, err);
}

static enum status sort_range(struct range range, struct error *err)
{
    if (is_sorted(&range))
        return STATUS_OK;
    if (range.count <= INSERTION_MAX_ROWS) {
        insertion_sort(&range);
        return STATUS_OK;
    }
    if (range.count >= BATCH_ROWS)
        TRY(work_check(range.sorter->work, err));
    if (range.key_bits == 0)
        TRY(make_keys(&range, err));
    if (range.key_bits == 0)
        return STATUS_OK;
    if (range.count > CHUNK_ROWS)
        return sort_long_range(&range, NULL, err);
    range.key_bits -= sort_top_digits(range);
    if (is_sorted(&range))
        return STATUS_OK;
    return range.count > 2 * SHORT_TASK_ROWS ? share_ties(&range, err) : sort_ties(&range, err);
}

/* ---- The whole sort ---- */

static void widen_chunk(struct pass *pass, struct range chunk, size_t number)
{
    const uint32_t *rows = pass->rows + number * CHUNK_ROWS;
    for (size_t i = 0; i < chunk.count; i++)
        chunk.entries[i] = rows[i];
}

static void narrow_chunk(struct pass *pass, struct range chunk, size_t number)
{
    uint32_t *rows = pass->rows + number * CHUNK_ROWS, mask = chunk.sorter->row_mask;
    for (size_t i = 0; i < chunk.count; i++)
        rows[i] = chunk.entries[i] & mask;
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
    if (count > CHUNK_ROWS) {
        TRY(make_keys(&range, err));
        if (range.key_bits <= SPLIT_BITS && range.next.column == sorter.column_count)
            return sort_long_range(&range, rows, err);
    }
    TRY(sort_range(range, err));
    return run_pass(&pass, narrow_chunk, err);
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
