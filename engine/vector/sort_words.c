/* engine/vector/sort_words.c: a sort's columns as words that have the same order. */
#include "engine/vector/sort_words.h"

#include "base/buffer.h"
#include "engine/vector/order.h"
#include "engine/vector/prefetch.h"
#include "engine/vector/value.h"
#include "engine/vector/weight.h"

#define PREFETCH_ROWS 32
/* The last row may agree on much less than the others, and then what they shared was read in vain.
 */
#define MOST_SHARED_BYTES KIB

/* The next seven bytes, padded with zeros, and then how many are left: at most 8, for "more". */
static ALWAYS_INLINE uint64_t string_word(const struct string *string, size_t offset)
{
    if (offset >= string->length)
        return 0;
    size_t left = string->length - offset;
    uint64_t bytes;
    if (string->length <= STRING_INLINE_BYTES)
        bytes = (((uint128_t)string->tail << 64 | string->head) >> (32 + 8 * offset));
    else if (left >= 8)
        bytes = load_u64(string->pointer + offset);
    else
        bytes = load_u64(string->pointer + string->length - 8) >> (8 * (8 - left));
    return (__builtin_bswap64(bytes) & ~(uint64_t)0xff) | MIN(left, 8);
}

static uint64_t shared_bytes(const struct string *a, const struct string *b, size_t offset,
                             size_t most)
{
    const char *left = string_data(a), *right = string_data(b);
    size_t end = MIN(MIN(a->length, b->length), offset + most), at = offset;
    while (at + 8 <= end && load_u64(left + at) == load_u64(right + at))
        at += 8;
    while (at < end && left[at] == right[at])
        at++;
    return at - offset;
}

static ALWAYS_INLINE uint64_t value_word(const void *values, enum layout layout, size_t row,
                                         size_t offset)
{
    switch (layout) {
    case LAYOUT_BOOL:
        return ((const uint8_t *)values)[row];
    case LAYOUT_I32:
    case LAYOUT_I64:
    case LAYOUT_F64:
        return (uint64_t)order_rank(values, layout, row) ^ ORDER_SIGN_BIT;
    case LAYOUT_I128: {
        /* Shifted so that all values which fit in 64 bits have the same high half. */
        uint128_t shifted = ((const uint128_t *)values)[row] + ORDER_SIGN_BIT;
        return offset ? (uint64_t)shifted : (uint64_t)(shifted >> 64) ^ ORDER_SIGN_BIT;
    }
    default:
        return string_word((const struct string *)values + row, offset);
    }
}

static ALWAYS_INLINE void prefetch_value(const void *values, enum layout layout, size_t row)
{
    __builtin_prefetch((const char *)values + row * layout_bytes(layout));
}

void sort_words_prefetch(const struct vector *values, const uint64_t *entries, uint64_t row_mask,
                         size_t count)
{
    enum layout layout = values->type->layout;
    for (size_t i = 0; i < count; i++)
        prefetch_value(values->values, layout, entries[i] & row_mask);
    for (size_t i = 0; layout == LAYOUT_STRING && i < count; i++)
        string_prefetch((const struct string *)values->values + (entries[i] & row_mask));
}

struct load {
    const uint64_t *entries;
    uint64_t row_mask, flip;
    size_t count, offset;
    uint64_t *words;
    bool is_scattered;
};

static ALWAYS_INLINE struct word_range load_values(struct load load, const void *values,
                                                   const uint8_t *nulls, enum layout layout)
{
    struct word_range range = {UINT64_MAX, .has_more = layout == LAYOUT_I128 && load.offset == 0};
    for (size_t i = 0; i < load.count; i++) {
        size_t row = load.entries[i] & load.row_mask;
        if (load.is_scattered && i + 2 * PREFETCH_ROWS < load.count)
            prefetch_value(values, layout, load.entries[i + 2 * PREFETCH_ROWS] & load.row_mask);
        if (load.is_scattered && layout == LAYOUT_STRING && i + PREFETCH_ROWS < load.count)
            string_prefetch_at((const struct string *)values +
                                   (load.entries[i + PREFETCH_ROWS] & load.row_mask),
                               load.offset);
        if (nulls && nulls[row]) {
            load.words[i] = 0;
            continue;
        }
        uint64_t word = value_word(values, layout, row, load.offset);
        if (layout == LAYOUT_STRING)
            range.has_more |= (word & 0xff) > WORD_STRING_BYTES;
        load.words[i] = word ^= load.flip;
        range.low = MIN(range.low, word);
        range.high = MAX(range.high, word);
        range.ones |= word;
        range.zeros |= ~word;
    }
    return range;
}

struct word_range sort_words_load(const struct sort_column *column, struct word_place place,
                                  const uint64_t *entries, uint64_t row_mask, size_t model,
                                  size_t count, uint64_t *words)
{
    const void *values = column->values.values;
    const uint8_t *nulls = column->values.nulls;
    struct load load = {entries, row_mask,     -(uint64_t)column->descending,
                        count,   place.offset, words};
    if (place.kind == WORD_NULLS) {
        load.flip = column->nulls_first;
        return load_values(load, nulls, NULL, LAYOUT_BOOL);
    }
    load.is_scattered = count > 1 && ((entries[count / 2] - entries[0]) & row_mask) != count / 2;
    if (load.is_scattered)
        sort_words_prefetch(&column->values, entries, row_mask, MIN(count, PREFETCH_ROWS));
    if (place.kind == WORD_SHARED_BYTES) {
        const struct string *strings = values;
        struct word_range range = {MOST_SHARED_BYTES};
        for (size_t i = 0; i < count && range.low; i++) {
            size_t row = entries[i] & row_mask;
            if (!nulls || !nulls[row])
                range.low = shared_bytes(&strings[row], &strings[model], place.offset, range.low);
        }
        return range;
    }
    switch (column->values.type->layout) {
    case LAYOUT_BOOL:
        return load_values(load, values, nulls, LAYOUT_BOOL);
    case LAYOUT_I32:
        return load_values(load, values, nulls, LAYOUT_I32);
    case LAYOUT_I64:
        return load_values(load, values, nulls, LAYOUT_I64);
    case LAYOUT_F64:
        return load_values(load, values, nulls, LAYOUT_F64);
    case LAYOUT_I128:
        return load_values(load, values, nulls, LAYOUT_I128);
    default:
        return load_values(load, values, nulls, LAYOUT_STRING);
    }
}

int sort_words_compare(const struct sort_column *columns, int column_count, size_t a, size_t b)
{
    for (const struct sort_column *column = columns; column < columns + column_count; column++) {
        const struct vector *vector = &column->values;
        enum layout layout = vector->type->layout;
        int order;
        if (vector->nulls && (vector->nulls[a] | vector->nulls[b])) {
            if (vector->nulls[a] == vector->nulls[b])
                continue;
            return vector->nulls[a] == column->nulls_first ? -1 : 1;
        }
        if (layout == LAYOUT_STRING) {
            const struct string *strings = vector->values;
            order = string_compare(&strings[a], &strings[b]);
        } else if (layout == LAYOUT_I128 || type_is_nested(vector->type)) {
            order = vector_compare_rows(vector, a, vector, b);
        } else {
            uint64_t left = value_word(vector->values, layout, a, 0);
            uint64_t right = value_word(vector->values, layout, b, 0);
            order = ORDER_OF(left, right);
        }
        if (order)
            return column->descending ? -order : order;
    }
    return 0;
}

static void append_word(struct buffer *out, uint64_t word)
{
    word = __builtin_bswap64(word);
    buffer_append(out, &word, sizeof word);
}

/* No value's bytes begin with another's, so they can follow each other. A list's end, 0, comes
 * before a NULL, 1, which comes before a value, 2. */
static void append_ordered(struct buffer *out, const struct vector *vector, size_t row)
{
    enum layout layout = vector->type->layout;
    bool is_null = vector->nulls && vector->nulls[row];
    buffer_append_char(out, is_null ? 1 : 2);
    if (is_null)
        return;
    if (layout == LAYOUT_STRUCT) {
        for (int field = 0; field < vector->type->field_count; field++)
            append_ordered(out, &vector->children[field], row);
    } else if (layout == LAYOUT_LIST) {
        struct span span = ((const struct span *)vector->values)[row];
        for (size_t i = 0; i < span.length; i++)
            for (int field = 0; field < vector->type->field_count; field++)
                append_ordered(out, &vector->children[field], span.offset + i);
        buffer_append_char(out, 0);
    } else {
        size_t offset = 0;
        uint64_t word;
        do {
            append_word(out, word = value_word(vector->values, layout, row, offset));
            offset += WORD_STRING_BYTES;
        } while (layout == LAYOUT_STRING ? (word & 0xff) > WORD_STRING_BYTES
                                         : layout == LAYOUT_I128 && offset == WORD_STRING_BYTES);
    }
}

enum status sort_words_unnest(struct work *work, struct arena *arena, struct sort_column *column,
                              const uint32_t *rows, size_t count, size_t row_limit,
                              struct error *err)
{
    struct string *strings = arena_try_alloc(arena, row_limit, sizeof *strings, err);
    if (!strings)
        return STATUS_OUT_OF_MEMORY;
    struct buffer bytes = {.account = arena->account};
    enum status status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        bytes.length = 0;
        append_ordered(&bytes, &column->values, rows[i]);
        status = i % BATCH_ROWS ? STATUS_OK : work_check(work, err);
        if (status == STATUS_OK && (status = weight_check_value(bytes.length, err)) == STATUS_OK)
            strings[rows[i]] = string_copy(arena, bytes.data, bytes.length);
    }
    if (status == STATUS_OK)
        status = buffer_status(&bytes, err);
    buffer_free(&bytes);
    column->values = vector_flat(type_of(TYPE_BINARY), strings, column->values.nulls);
    return status;
}
