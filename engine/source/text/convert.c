/* engine/source/text/convert.c: a quick loop for each type's usual spelling, and one careful
 * routine for every other. */
#include "engine/source/text/convert.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "base/cpu.h"
#include "base/text.h"
#include "engine/function/calendar.h"

#if HAVE_X86
#include <immintrin.h>
#endif

#define TELEPHONE_DIGITS 8
/* No double has more significant digits when written out in full. */
#define DOUBLE_MOST_DIGITS 767

enum status time_format_compile(struct arena *arena, const char *text, struct time_format *format,
                                struct error *err)
{
    *format = (struct time_format){0};
    if (!text || strcasecmp(text, TIME_FORMAT_ISO) == 0)
        return STATUS_OK;
    format->text = arena_strdup(arena, text);
    if (time_pattern_compile(arena, text, &format->pattern, err) != STATUS_OK)
        return err ? (err->code = STATUS_INVALID_OPTION) : STATUS_INVALID_OPTION;
    for (const char *mark = "/-."; *mark; mark++) {
        for (int day_first = 0; day_first < 2; day_first++) {
            char date[] = {"Md"[day_first], *mark, "dM"[day_first], *mark, 'y', 'y', 'y', 'y', 0};
            if (strcmp(text, date) == 0) {
                format->separator = *mark;
                format->day_first = day_first;
            }
        }
    }
    return STATUS_OK;
}

/* Takes one or two digits and a separator. */
static ALWAYS_INLINE bool take_date_part(const char **at, char separator, int32_t *out)
{
    const char *text = *at;
    bool two = text_is_digit(text[1]);
    *out = two ? (text[0] - '0') * 10 + text[1] - '0' : text[0] - '0';
    *at += 2 + two;
    return text_is_digit(text[0]) & (text[1 + two] == separator);
}

static ALWAYS_INLINE bool take_date(struct civil_date date, struct written_time *out)
{
    if (!civil_is_valid(date))
        return false;
    *out = (struct written_time){.local_us = days_from_civil(date) * MICROS_PER_DAY};
    return true;
}

/* Exactly 2024-01-31, as one number. */
static ALWAYS_INLINE bool parse_plain_date(const char *data, size_t length,
                                           struct written_time *out)
{
    uint32_t number;
    if (length != 10 || data[4] != '-' || data[7] != '-')
        return false;
    uint64_t digits = load_u32(data) | (uint64_t)(uint16_t)load_u32(data + 5) << 32 |
                      (uint64_t)(load_u32(data + 6) >> 16) << 48;
    return text_parse_digits((const char *)&digits, 8, &number) &&
           take_date((struct civil_date){number / 10000, number / 100 % 100, number % 100}, out);
}

static bool parse_numeric_date(const struct time_format *format, const char *data, size_t length,
                               struct written_time *out)
{
    const char *at = data;
    int32_t first, second;
    uint32_t year;
    if (length < 8 || !take_date_part(&at, format->separator, &first) ||
        !take_date_part(&at, format->separator, &second) || at + 4 != data + length ||
        !text_parse_digits(at, 4, &year))
        return false;
    struct civil_date date = {year, format->day_first ? second : first,
                              format->day_first ? first : second};
    return take_date(date, out);
}

bool time_format_parse(const struct time_format *format, const char *data, size_t length,
                       struct written_time *out)
{
    if (format->separator)
        return parse_numeric_date(format, data, length, out);
    if (format->pattern)
        return time_pattern_parse(format->pattern, data, length, out);
    /* A cast would take 2024 or 2024-02 as a date. Here the day must be there. */
    return parse_plain_date(data, length, out) ||
           (length >= 8 && data[4] == '-' && parse_iso_time(data, length, out));
}

void text_fault_add(struct text_faults *faults, const struct text_column *column,
                    struct text_cell cell)
{
    uint32_t row = cell.origin & ~CELL_QUOTED;
    if (!faults->count++ || row < (faults->first.origin & ~CELL_QUOTED)) {
        faults->first = cell;
        faults->column = column;
    }
    if (faults->rejected)
        faults->rejected[row] = 1;
}

bool text_type_is_readable(const struct type *type)
{
    return type->id >= TYPE_BOOLEAN && type->id <= TYPE_TIMESTAMP_NTZ;
}

bool text_cell_is_null(const struct text_column *column, struct text_cell cell)
{
    for (int i = 0; cell.length && i < column->null_values.count; i++) {
        const char *word = column->null_values.items[i];
        if (*word == *cell.data && strlen(word) == cell.length &&
            memcmp(word, cell.data, cell.length) == 0)
            return true;
    }
    return !cell.length;
}

bool text_cell_is_among(struct text_cell cell, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strlen(words[i]) == cell.length && strncasecmp(words[i], cell.data, cell.length) == 0)
            return true;
    return false;
}

bool text_respell_number(struct text_cell *cell, char decimal_mark, const char *thousands_mark,
                         char room[TEXT_MAX_NUMBER_BYTES])
{
    const char *at = cell->data, *end = at + cell->length;
    size_t mark_bytes = thousands_mark ? strlen(thousands_mark) : 0, length = 0;
    if (!cell->length || cell->length > TEXT_MAX_NUMBER_BYTES)
        return false;
    if (*at == '-' || *at == '+')
        room[length++] = *at++;
    for (bool grouped = false;; grouped = true) {
        const char *group = at;
        while (at < end && text_is_digit(*at))
            room[length++] = *at++;
        bool marked = mark_bytes && (size_t)(end - at) >= mark_bytes &&
                      memcmp(at, thousands_mark, mark_bytes) == 0;
        if (grouped ? at - group != 3 : marked && (at == group || at - group > 3 || *group == '0'))
            return false;
        if (!marked)
            break;
        at += mark_bytes;
    }
    for (; at < end; at++) {
        if (*at == '.' && decimal_mark != '.')
            return false;
        room[length++] = *at == decimal_mark ? '.' : *at;
    }
    cell->data = room;
    cell->length = length;
    return true;
}

bool text_has_leading_zero(struct text_cell cell)
{
    uint32_t sign = cell.length && (*cell.data == '-' || *cell.data == '+');
    return cell.length >= sign + 2 && cell.data[sign] == '0' && text_is_digit(cell.data[sign + 1]);
}

/* 0 unless it is a plus sign and nothing but digits. */
static uint32_t digits_after_plus(struct text_cell cell)
{
    if (!cell.length || *cell.data != '+')
        return 0;
    for (uint32_t i = 1; i < cell.length; i++)
        if (!text_is_digit(cell.data[i]))
            return 0;
    return cell.length - 1;
}

bool text_is_telephone(struct text_cell cell)
{
    return digits_after_plus(cell) >= TELEPHONE_DIGITS;
}

bool text_has_refused_plus(const struct text_column *column, struct text_cell cell)
{
    const struct type *type = column->type;
    bool has_fractions = type->layout == LAYOUT_F64 || (type->id == TYPE_DECIMAL && type->scale);
    return !column->allow_plus_signs &&
           (has_fractions ? text_is_telephone(cell) : digits_after_plus(cell) > 0);
}

bool text_has_nanoseconds(struct text_cell cell)
{
    uint32_t digits;
    if (cell.length <= strlen("1/1/24 0:00:00.000000"))
        return false;
    const char *at = memrchr(cell.data, '.', cell.length - 7), *end = cell.data + cell.length;
    if (!at || !text_parse_digits(at + 1, 6, &digits))
        return false;
    for (at += 7; at < end && *at == '0';)
        at++;
    return at < end && text_is_digit(*at);
}

static int64_t integer_maximum(const struct type *type)
{
    static const int64_t maxima[] = {INT8_MAX, INT16_MAX, INT32_MAX, INT64_MAX};
    return maxima[type->id - TYPE_TINYINT];
}

static ALWAYS_INLINE void store_integer(enum layout layout, void *values, size_t i, int128_t value)
{
    if (layout == LAYOUT_I32)
        ((int32_t *)values)[i] = value;
    else if (layout == LAYOUT_I64)
        ((int64_t *)values)[i] = value;
    else
        ((int128_t *)values)[i] = value;
}

/* From the first digit that isn't 0 to the last. */
static struct text_cell significant_part(struct text_cell cell)
{
    const char *at = cell.data, *end = at + cell.length;
    while (at < end && (*at < '1' || *at > '9'))
        at++;
    while (at < end && (end[-1] < '1' || end[-1] > '9'))
        end--;
    return (struct text_cell){at, end - at};
}

uint32_t text_count_significant_digits(struct text_cell cell, char decimal_mark)
{
    struct text_cell digits = significant_part(cell);
    return digits.length - (memchr(digits.data, decimal_mark, digits.length) != NULL);
}

/* A double that was printed with more digits than it needs gives them all back. */
static bool gives_digits_back(double number, struct text_cell digits, uint32_t count)
{
    if (count > DOUBLE_MOST_DIGITS)
        return false;
    char printed[DOUBLE_MOST_DIGITS + sizeof ".e-308"];
    snprintf(printed, sizeof printed, "%.*e", (int)count - 1, fabs(number));
    const char *next = printed;
    for (uint32_t i = 0; i < digits.length; i++) {
        next += *next == '.';
        if (digits.data[i] != '.' && digits.data[i] != *next++)
            return false;
    }
    return true;
}

static bool is_rounded_fraction(struct text_cell cell, double number)
{
    uint32_t count = text_count_significant_digits(cell, '.');
    return count > TEXT_DOUBLE_DIGITS && !gives_digits_back(number, significant_part(cell), count);
}

static bool is_rounded_integer(struct text_cell cell, double number)
{
    int128_t integer;
    bool exact;
    if (parse_decimal(cell.data, cell.length, DECIMAL_MAX_PRECISION, 0, &integer, &exact))
        return integer != (int128_t)number;
    const char *first = significant_part(cell).data;
    uint32_t count = cell.data + cell.length - first;
    return !gives_digits_back(number, (struct text_cell){first, count}, count);
}

bool text_is_rounded(struct text_cell cell, double number)
{
    bool is_large = fabs(number) >= 0x1p53;
    if ((!is_large && cell.length <= TEXT_DOUBLE_DIGITS + 1) || !isfinite(number) ||
        memchr(cell.data, 'e', cell.length) || memchr(cell.data, 'E', cell.length))
        return false;
    return memchr(cell.data, '.', cell.length) ? is_rounded_fraction(cell, number)
                                               : is_large && is_rounded_integer(cell, number);
}

static bool convert_number(const struct text_column *column, struct text_cell cell, void *values,
                           size_t i)
{
    const struct type *type = column->type;
    char room[TEXT_MAX_NUMBER_BYTES];
    if ((column->decimal_mark != '.' || column->thousands_mark) &&
        !text_respell_number(&cell, column->decimal_mark, column->thousands_mark, room))
        return false;
    if ((!column->allow_leading_zeros && text_has_leading_zero(cell)) ||
        text_has_refused_plus(column, cell))
        return false;
    if (type->layout == LAYOUT_F64) {
        double *number = (double *)values + i;
        /* Infinity that was written in digits is an overflow. */
        return (type->id == TYPE_FLOAT ? parse_float : parse_double)(cell.data, cell.length,
                                                                     number) &&
               !(isinf(*number) && text_is_digit(cell.data[cell.length - 1])) &&
               (column->allow_rounding || !text_is_rounded(cell, *number));
    }
    bool decimal = type->id == TYPE_DECIMAL, exact = true;
    int128_t value;
    if (!parse_decimal(cell.data, cell.length, decimal ? type->precision : DECIMAL_MAX_PRECISION,
                       decimal ? type->scale : 0, &value, &exact))
        return false;
    store_integer(type->layout, values, i, value);
    return exact &&
           (decimal || (value <= integer_maximum(type) && value >= -integer_maximum(type) - 1));
}

static bool convert_time(const struct text_column *column, struct text_cell cell, void *values,
                         size_t i)
{
    struct written_time time;
    if (!time_format_parse(&column->time_format, cell.data, cell.length, &time) ||
        (!column->allow_rounding && text_has_nanoseconds(cell)))
        return false;
    if (column->type->id == TYPE_DATE) {
        ((int32_t *)values)[i] = time.local_us / MICROS_PER_DAY;
        return time.local_us % MICROS_PER_DAY == 0;
    }
    bool is_instant = column->type->id == TYPE_TIMESTAMP;
    ((int64_t *)values)[i] =
        is_instant ? written_time_to_utc(&time, column->time_zone) : time.local_us;
    return is_instant || !time.has_zone;
}

/* One vector in the making. */
struct conversion {
    const struct text_column *column;
    const struct text_cell *cells;
    size_t count;
    struct arena *scratch;
    struct text_faults *faults;
    void *values;
    uint8_t *nulls; /* Made for the first NULL. */
};

static void set_null(struct conversion *conversion, size_t i)
{
    size_t bytes = layout_bytes(conversion->column->type->layout);
    if (!conversion->nulls)
        conversion->nulls = NEW_ARRAY(conversion->scratch, uint8_t, conversion->count);
    conversion->nulls[i] = 1;
    memset((char *)conversion->values + i * bytes, 0, bytes);
}

static NO_INLINE void convert_carefully(struct conversion *conversion, size_t i)
{
    const struct text_column *column = conversion->column;
    struct text_cell cell = text_cell_trim(conversion->cells[i]);
    if (text_cell_is_null(column, cell))
        return set_null(conversion, i);
    bool fits = type_is_numeric(column->type) ? convert_number(column, cell, conversion->values, i)
                : column->type->id == TYPE_BOOLEAN
                    ? parse_boolean(cell.data, cell.length, (uint8_t *)conversion->values + i)
                    : convert_time(column, cell, conversion->values, i);
    if (!fits) {
        set_null(conversion, i);
        text_fault_add(conversion->faults, column, conversion->cells[i]);
    }
}

/* Reads up to sixteen digits, unless they start with a needless zero. */
static ALWAYS_INLINE bool parse_magnitude(const char *data, uint32_t length, uint64_t *out)
{
    uint32_t high = 0, low;
    bool plain = (*data != '0') | (length == 1);
    if (UNLIKELY(length > 8)) {
        plain &= text_parse_digits(data, length - 8, &high);
        data += length - 8;
        length = 8;
    }
    plain &= text_parse_digits(data, length, &low);
    *out = (uint64_t)high * 100000000 + low;
    return plain;
}

static ALWAYS_INLINE void convert_integer(enum layout layout, struct conversion *conversion,
                                          size_t i, uint64_t maximum)
{
    const char *data = conversion->cells[i].data;
    uint32_t length = conversion->cells[i].length;
    uint64_t value, negative = length && *data == '-';
    if (LIKELY(length && parse_magnitude(data + negative, length - negative, &value) &&
               value <= maximum))
        store_integer(layout, conversion->values, i, (int64_t)((value ^ -negative) + negative));
    else
        convert_carefully(conversion, i);
}

#if HAVE_X86
static ALWAYS_INLINE int64_t first_word(const struct text_cell *cell)
{
    static const char nothing[8];
    return load_u64(cell->data ? cell->data : nothing);
}

/* text_parse_digits on four cells of up to eight bytes, with their signs. Returns a bit for each
 * that is something else. */
static inline TARGET_AVX2 uint32_t convert_four_integers(enum layout layout,
                                                         const struct text_cell *cells, void *out)
{
    const __m256i *pairs = (const __m256i *)cells, zero = _mm256_setzero_si256();
    const __m256i low_byte = _mm256_set1_epi64x(0xff), one = _mm256_set1_epi64x(1);
    __m256i words = _mm256_setr_epi64x(first_word(cells), first_word(cells + 1),
                                       first_word(cells + 2), first_word(cells + 3));
    __m256i tails = _mm256_unpackhi_epi64(_mm256_loadu_si256(pairs), _mm256_loadu_si256(pairs + 1));
    __m256i lengths = _mm256_blend_epi32(_mm256_permute4x64_epi64(tails, 0xd8), zero, 0xaa);
    __m256i odd = _mm256_cmpgt_epi64(lengths, _mm256_set1_epi64x(8));
    __m256i negative = _mm256_cmpeq_epi64(words & low_byte, _mm256_set1_epi64x('-'));
    lengths += negative;
    words = _mm256_srlv_epi64(words, negative & _mm256_set1_epi64x(8)) ^ _mm256_set1_epi8('0');
    odd |= _mm256_cmpgt_epi64(one, lengths) |
           (_mm256_cmpeq_epi64(words & low_byte, zero) & _mm256_cmpgt_epi64(lengths, one));
    words = _mm256_sllv_epi64(words, _mm256_set1_epi64x(64) - _mm256_slli_epi64(lengths, 3));
    odd |= ~_mm256_cmpeq_epi64(_mm256_subs_epu8(words, _mm256_set1_epi8(9)), zero);
    words = _mm256_maddubs_epi16(words, _mm256_set1_epi16(1 << 8 | 10));
    words = _mm256_madd_epi16(words, _mm256_set1_epi32(1 << 16 | 100));
    words = _mm256_mul_epu32(words, _mm256_set1_epi64x(10000)) + _mm256_srli_epi64(words, 32);
    words = (words ^ negative) - negative;
    if (layout == LAYOUT_I64)
        _mm256_storeu_si256(out, words);
    else
        _mm_storeu_si128(out, _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(
                                  words, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0))));
    return _mm256_movemask_pd(_mm256_castsi256_pd(odd));
}
#endif

static ALWAYS_INLINE void convert_integers_as(enum isa isa, enum layout layout,
                                              struct conversion *conversion)
{
    uint64_t maximum = integer_maximum(conversion->column->type);
    size_t i = 0, count = conversion->count;
#if HAVE_X86
    const struct text_cell *cells = conversion->cells;
    char *values = conversion->values;
    for (; isa != ISA_BASE && maximum >= INT32_MAX && i + 4 <= count; i += 4) {
        uint32_t odd = convert_four_integers(layout, cells + i, values + i * layout_bytes(layout));
        for (; UNLIKELY(odd); odd &= odd - 1)
            convert_integer(layout, conversion, i + __builtin_ctz(odd), maximum);
    }
#endif
    (void)isa;
    for (; i < count; i++)
        convert_integer(layout, conversion, i, maximum);
}

KERNEL(void, convert_integers, (struct conversion * conversion), (conversion))
{
    if (conversion->column->type->layout == LAYOUT_I32)
        convert_integers_as(isa, LAYOUT_I32, conversion);
    else
        convert_integers_as(isa, LAYOUT_I64, conversion);
}

/* Reads a sign, up to seven digits, and perhaps a mark and up to eight more. */
static ALWAYS_INLINE bool parse_fixed_point(struct text_cell cell, char mark, bool *negative,
                                            uint64_t *digits, uint32_t *scale)
{
    if (!cell.length)
        return false;
    *negative = *cell.data == '-';
    const char *data = cell.data + *negative;
    uint32_t length = cell.length - *negative, whole, fraction = 0;
    uint64_t word = load_u64(data) ^ 0x3030303030303030;
    uint64_t others = (word | (word + 0x7676767676767676)) & 0x8080808080808080;
    uint32_t whole_length = MIN((uint32_t)__builtin_ctzll(others | 1ULL << 63) / 8, length);
    bool plain = text_parse_digits(data, whole_length, &whole);
    plain &= (*data != '0') | (whole_length == 1);
    *scale = 0;
    if (whole_length < length) {
        *scale = length - whole_length - 1;
        if (!(text_parse_digits(data + whole_length + 1, *scale, &fraction) &
              (data[whole_length] == mark)))
            return false;
    }
    *digits = whole * (uint64_t)powers_of_ten[*scale] + fraction;
    return plain;
}

KERNEL(void, convert_doubles, (struct conversion * conversion), (conversion))
{
    /* Fifteen digits and these powers are exact as doubles, so one division rounds correctly. */
    static const double divisors[][2] = {{1e0, -1e0}, {1e1, -1e1}, {1e2, -1e2},
                                         {1e3, -1e3}, {1e4, -1e4}, {1e5, -1e5},
                                         {1e6, -1e6}, {1e7, -1e7}, {1e8, -1e8}};
    double *values = conversion->values;
    char mark = conversion->column->decimal_mark;
    for (size_t i = 0; i < conversion->count; i++) {
        bool negative;
        uint64_t digits;
        uint32_t scale;
        if (parse_fixed_point(conversion->cells[i], mark, &negative, &digits, &scale))
            values[i] = (double)(int64_t)digits / divisors[scale][negative];
        else
            convert_carefully(conversion, i);
    }
}

KERNEL(void, convert_decimals, (struct conversion * conversion), (conversion))
{
    const struct type *type = conversion->column->type;
    int64_t *values = conversion->values;
    char mark = conversion->column->decimal_mark;
    for (size_t i = 0; i < conversion->count; i++) {
        bool negative;
        uint64_t digits;
        uint32_t scale;
        if (parse_fixed_point(conversion->cells[i], mark, &negative, &digits, &scale) &&
            scale <= type->scale &&
            digits < (uint64_t)powers_of_ten[type->precision - type->scale + scale])
            values[i] =
                (int64_t)digits * (int64_t)powers_of_ten[type->scale - scale] * (negative ? -1 : 1);
        else
            convert_carefully(conversion, i);
    }
}

static void convert_times(struct conversion *conversion)
{
    for (size_t i = 0; i < conversion->count; i++) {
        struct text_cell cell = conversion->cells[i];
        if (!cell.length || !convert_time(conversion->column, cell, conversion->values, i))
            convert_carefully(conversion, i);
    }
}

KERNEL(void, convert_strings, (struct conversion * conversion, bool known_utf8),
       (conversion, known_utf8))
{
    const struct text_column *column = conversion->column;
    struct string *values = conversion->values;
    bool has_null_values = column->null_values.count;
    for (size_t i = 0; i < conversion->count; i++) {
        struct text_cell cell = conversion->cells[i];
        if (UNLIKELY(!cell.length || has_null_values) && !(cell.origin & CELL_QUOTED) &&
            text_cell_is_null(column, cell)) {
            set_null(conversion, i);
        } else if (!known_utf8 && utf8_valid_prefix(cell.data, cell.length) < cell.length) {
            set_null(conversion, i);
            text_fault_add(conversion->faults, column, cell);
        } else {
            values[i] = string_view_padded(cell.data, cell.length);
        }
    }
}

/* Whether a spelling of NULL, such as -999, might pass for a value in a quick loop. */
static bool null_values_have_digits(const struct text_column *column)
{
    for (int i = 0; i < column->null_values.count; i++)
        if (strpbrk(column->null_values.items[i], "0123456789"))
            return true;
    return false;
}

void text_convert(const struct text_column *column, const struct text_cell *cells, size_t count,
                  bool known_utf8, struct arena *scratch, struct text_faults *faults,
                  struct vector *out)
{
    const struct type *type = column->type;
    struct conversion conversion = {column,  cells,  count,
                                    scratch, faults, vector_alloc(scratch, type, count, out)};
    bool quick = !null_values_have_digits(column);
    if (type->layout == LAYOUT_STRING)
        convert_strings(&conversion, known_utf8 || type->id == TYPE_BINARY);
    else if (quick && type_is_integer(type))
        convert_integers(&conversion);
    else if (quick && type->id == TYPE_DOUBLE)
        convert_doubles(&conversion);
    else if (quick && type->id == TYPE_DECIMAL && type->layout == LAYOUT_I64)
        convert_decimals(&conversion);
    else if (quick && text_type_is_time(type))
        convert_times(&conversion);
    else
        for (size_t i = 0; i < count; i++)
            convert_carefully(&conversion, i);
    out->nulls = conversion.nulls;
}
