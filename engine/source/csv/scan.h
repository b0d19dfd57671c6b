/* engine/source/csv/scan.h: finding where fields end, 64 bytes at a time.
 *
 * A quote opens a field only as its first byte. Any run of CR and LF outside quotes ends a row, so
 * every kind of line ending works and blank lines vanish. */
#pragma once

#include "engine/source/text/text.h"

struct csv_dialect {
    char delimiter;
    char quote;   /* Or 0 for none. */
    char escape;  /* Or 0 if quotes are only doubled. */
    bool trim;    /* Spaces around a field, and outside its quotes, are not part of it. */
    char comment; /* Or 0. Lines that start with it are passed over before any scan. */
};

/* Whether any run of spaces divides two fields, as in columns that are lined up for the eye. Spaces
 * at the end of a line still mark an empty field, which is none of the row's. */
static ALWAYS_INLINE bool csv_is_aligned(const struct csv_dialect *dialect)
{
    return dialect->trim && dialect->delimiter == ' ';
}

/* The place of each delimiter, and of the first byte of each row's ending. */
struct csv_marks {
    uint32_t *items; /* A block of base/memory.h. */
    size_t count;
    struct memory *account;
    bool has_escapes; /* Set when quoted text might need unescaping. */
};

enum csv_outcome {
    CSV_STOPPED, /* Every wanted row is marked. */
    CSV_CUT_OFF, /* The text ran out. */
    CSV_CUT_OFF_IN_QUOTES,
    CSV_TEXT_AFTER_QUOTE, /* At `at`, a field goes on after its closing quote. */
};

struct csv_scan {
    enum csv_outcome outcome;
    size_t at;        /* After CSV_STOPPED, a byte of the last row's ending. */
    size_t row_count; /* How many of the marks end a row. */
};

/* Appends the marks of the rows from `start`, where one begins, that begin before `stop`. */
enum status csv_scan(const struct csv_dialect *dialect, const struct text_chunk *chunk,
                     size_t start, size_t stop, struct csv_marks *marks, struct csv_scan *scan,
                     struct error *err);

static ALWAYS_INLINE bool csv_is_newline(char byte)
{
    return (byte == '\n') | (byte == '\r');
}

static ALWAYS_INLINE size_t csv_skip_newlines(const char *data, size_t at)
{
    while (csv_is_newline(data[at]))
        at++;
    return at;
}

static ALWAYS_INLINE bool csv_starts_comment(const struct csv_dialect *dialect, char byte)
{
    return dialect->comment && byte == dialect->comment;
}

/* Where the line that holds that place ends, or the chunk's length. */
static inline size_t csv_find_newline(const struct text_chunk *chunk, size_t at)
{
    while (at < chunk->length && !csv_is_newline(chunk->data[at]))
        at++;
    return at;
}

/* The value of the field from start to end, with its escapes still in it. */
static ALWAYS_INLINE struct text_cell csv_cell(const struct csv_dialect *dialect, const char *data,
                                               uint32_t start, uint32_t end)
{
    if (dialect->trim) {
        while (start < end && data[start] == ' ')
            start++;
        while (start < end && data[end - 1] == ' ')
            end--;
    }
    /* A column is mostly quoted or mostly not, so a branch beats waiting for the byte. */
    if (__builtin_expect_with_probability(data[start] == dialect->quote && dialect->quote, 0,
                                          0.999))
        return (struct text_cell){data + start + 1, end - start - 2, CELL_QUOTED};
    return (struct text_cell){data + start, end - start};
}

/* Points a quoted cell at a copy without its escapes, if it has any. */
void csv_unescape(const struct csv_dialect *dialect, struct arena *arena, struct text_cell *cell);
