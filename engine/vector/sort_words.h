/* engine/vector/sort_words.h: a sort's columns as a series of 64-bit words, whose order as
 * unsigned numbers, one after the other, is the order of the rows. */
#pragma once

#include "engine/vector/sort.h"

enum word_kind {
    WORD_NULLS, /* Tells NULLs from values. */
    WORD_VALUE, /* At `offset`: the high or the low half of a decimal, or seven bytes of a string.
                 */
    WORD_SHARED_BYTES, /* Not in the series: bytes from `offset` that all share, up to a limit. */
};

struct word_place {
    int column;
    enum word_kind kind;
    size_t offset;
};

/* Of the words that were loaded. low > high if there were none. */
struct word_range {
    uint64_t low, high;
    uint64_t ones, zeros; /* The bits that are 1 in some word, and 0 in some word. */
    bool has_more;        /* The column has another word for some of these rows. */
};

/* Loads the word of each row, which is entries[i] & row_mask. A NULL's value is 0 and is left out
 * of the range. WORD_SHARED_BYTES compares with the row `model`. The column is not nested. */
struct word_range sort_words_load(const struct sort_column *column, struct word_place place,
                                  const uint64_t *entries, uint64_t row_mask, size_t model,
                                  size_t count, uint64_t *words);

/* Asks for the values of a few rows ahead of their use, and for the bytes of long strings. */
void sort_words_prefetch(const struct vector *values, const uint64_t *entries, uint64_t row_mask,
                         size_t count);

/* Compares two rows as their words would. */
int sort_words_compare(const struct sort_column *columns, int column_count, size_t a, size_t b);

/* Replaces a nested column with strings that have the same order, in the arena. */
enum status sort_words_unnest(struct work *work, struct arena *arena, struct sort_column *column,
                              const uint32_t *rows, size_t count, size_t row_limit,
                              struct error *err);

#define WORD_STRING_BYTES 7
