/* engine/source/text/convert.h: turning pieces of text into typed vectors. No value is rounded to
 * fit an exact type, and text that comes out is valid UTF-8. */
#pragma once

#include "base/bytes16.h"
#include "engine/function/parse.h"

/* The value of date_format and timestamp_format that stands for ISO 8601. */
#define TIME_FORMAT_ISO "iso"

/* A spelling of dates or times. Zeroed, it is ISO 8601. */
struct time_format {
    const char *text;
    const struct time_pattern *pattern;
    /* Set if the pattern takes a day and a month, in either order, and then a four-digit year. */
    char separator;
    bool day_first;
};

enum status time_format_compile(struct arena *arena, const char *text, struct time_format *format,
                                struct error *err);
bool time_format_parse(const struct time_format *format, const char *data, size_t length,
                       struct written_time *out);

/* How the values of one column, or of one part of a nested column, are written. */
struct text_column {
    const char *name;
    const struct type *type;
    struct time_format time_format;
    const struct time_zone *time_zone; /* Of a TIMESTAMP that names none. */
    bool zone_is_given;                /* By the dataset, so all of its times are instants. */
    char decimal_mark;
    const char *thousands_mark; /* Or NULL. */
    bool allow_leading_zeros, allow_plus_signs, allow_rounding;
    struct name_list null_values;
};

/* One value's text. READ_SLACK_BYTES can be read past it. */
struct text_cell {
    const char *data; /* NULL, with length 0, for a value that is absent. */
    uint32_t length;
    /* The row of the unit that it lies in, plus CELL_QUOTED if it was in quotes. In a STRING
     * column, quoted text never means NULL. */
    uint32_t origin;
};
#define CELL_QUOTED ((uint32_t)1 << 31)

/* The values that didn't fit their columns. Start from {0}. */
struct text_faults {
    size_t count;
    struct text_cell first; /* Of the lowest row. */
    const struct text_column *column;
    uint8_t *rejected; /* Optional: set to 1 for each row with a fault. */
};

void text_fault_add(struct text_faults *faults, const struct text_column *column,
                    struct text_cell cell);

bool text_type_is_readable(const struct type *type);

static inline bool text_type_is_time(const struct type *type)
{
    return type->id >= TYPE_DATE && type->id <= TYPE_TIMESTAMP_NTZ;
}

/* Makes a vector that borrows the cells' text. Values that don't fit become NULL and are added to
 * faults. known_utf8 says that the cells need no check for that. */
void text_convert(const struct text_column *column, const struct text_cell *cells, size_t count,
                  bool known_utf8, struct arena *scratch, struct text_faults *faults,
                  struct vector *out);

static ALWAYS_INLINE bool text_is_digit(char byte)
{
    return (uint8_t)(byte - '0') <= 9;
}

static ALWAYS_INLINE struct text_cell text_cell_trim(struct text_cell cell)
{
    for (; cell.length && (*cell.data == ' ' || *cell.data == '\t'); cell.length--)
        cell.data++;
    while (cell.length && (cell.data[cell.length - 1] == ' ' || cell.data[cell.length - 1] == '\t'))
        cell.length--;
    return cell;
}

/* For taking escapes out: copies text up to the next a or b, or to the end, and moves both places
 * on. It reads and writes up to sixteen bytes more. */
static ALWAYS_INLINE void text_copy_until(const char **at, const char *end, char a, char b,
                                          char **copy)
{
    for (size_t step = sizeof(bytes16); step == sizeof(bytes16); *at += step, *copy += step) {
        bytes16 bytes = bytes16_load(*at);
        memcpy(*copy, &bytes, sizeof bytes);
        uint32_t found = bytes16_mask((bytes == (uint8_t)a) | (bytes == (uint8_t)b));
        step = MIN((size_t)__builtin_ctz(found | 1 << sizeof bytes), (size_t)(end - *at));
    }
}

/* Whether it is empty or one of the column's spellings of NULL. */
bool text_cell_is_null(const struct text_column *column, struct text_cell cell);

/* Whether it is one of the words, in any letter case. */
bool text_cell_is_among(struct text_cell cell, const char *const *words, size_t count);

/* Reads one to eight digits, with no branch. */
static ALWAYS_INLINE bool text_parse_digits(const char *data, uint32_t length, uint32_t *out)
{
    uint64_t word = (load_u64(data) ^ 0x3030303030303030) << (-8 * length & 63);
    bool digits = !((word | (word + 0x7676767676767676)) & 0x8080808080808080);
    word = (word * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
    word = (word * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
    *out = (word * (10000ULL << 32 | 1)) >> 32;
    return digits & (length - 1 < 8);
}

/* The most bytes in a number that has a decimal comma or thousands marks. */
#define TEXT_MAX_NUMBER_BYTES 128

/* Rewrites a number in `room` with a decimal point and without thousands marks, which may be NULL.
 * Returns false if a mark is out of place. */
bool text_respell_number(struct text_cell *cell, char decimal_mark, const char *thousands_mark,
                         char room[TEXT_MAX_NUMBER_BYTES]);
/* Whether a number starts as 007 does, and so may be a code whose zeros matter. */
bool text_has_leading_zero(struct text_cell cell);
/* Whether it is a plus sign and so many digits that it is taken for a telephone number. */
bool text_is_telephone(struct text_cell cell);
/* Whether a numeric column refuses it as a code whose plus sign may matter, such as +44. */
bool text_has_refused_plus(const struct text_column *column, struct text_cell cell);
/* This many digits tell any two doubles apart. */
#define TEXT_DOUBLE_DIGITS 17
/* Of a number with no exponent. */
uint32_t text_count_significant_digits(struct text_cell cell, char decimal_mark);
/* Whether `number`, the nearest double, differs from an integer, or from a fraction of more than
 * TEXT_DOUBLE_DIGITS. A number with an exponent was written as floating point, and never does. */
bool text_is_rounded(struct text_cell cell, double number);
/* Whether a time's fraction of a second has more than zeros after its sixth digit. */
bool text_has_nanoseconds(struct text_cell cell);
