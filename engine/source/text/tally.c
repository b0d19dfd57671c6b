/* engine/source/text/tally.c: sorting values into kinds. */
#include "engine/source/text/tally.h"

#include <ctype.h>
#include <math.h>

#include "engine/function/calendar.h"
#include "engine/source/text/spelling.h"

#define MAX_TIME_BYTES 64
#define MAX_AMOUNT_BYTES 24
/* A double holds any integer below this. */
#define DOUBLE_EXACT_INTEGER ((uint64_t)1 << 53)

const char *const date_forms[FORM_COUNT] = {
    [FORM_FIRST_PATTERN] = "yyyy/M/d",
    "d-MMM-yyyy",
    "d MMM yyyy",
    "d MMMM yyyy",
    "MMM d yyyy",
    "MMMM d yyyy",
    "MMM d, yyyy",
    "MMMM d, yyyy",
    [FORM_FIRST_AMBIGUOUS] = "M/d/yyyy",
    "d/M/yyyy",
    "M-d-yyyy",
    "d-M-yyyy",
    "M.d.yyyy",
    "d.M.yyyy",
    [FORM_FIRST_SHORT_YEAR] = "M/d/yy",
    "d/M/yy",
    "d.M.yy",
    "d-MMM-yy",
};

const char *const clock_forms[CLOCK_COUNT] = {"", " H:mm[:ss[.SSSSSS]]", " h:mm[:ss] a"};

const struct time_format *tally_spellings(struct arena *arena)
{
    struct time_format *formats = NEW_ARRAY(arena, struct time_format, SPELLING_COUNT);
    for (int i = FORM_FIRST_PATTERN * CLOCK_COUNT; i < SPELLING_COUNT; i++) {
        const char *text =
            arena_printf(arena, "%s%s", date_forms[i / CLOCK_COUNT], clock_forms[i % CLOCK_COUNT]);
        time_format_compile(arena, text, &formats[i], NULL);
    }
    return formats;
}

enum status tally_rules_prepare(struct arena *arena, const struct reading *reading,
                                const char *name, struct tally_rules *rules, struct error *err)
{
    const json_t *options = reading->options;
    const char *mark = text_column_option(options, "decimal_mark", name);
    rules->column = ((const struct text_settings *)reading->settings)->defaults;
    rules->column.name = name;
    rules->mark_is_given = mark || rules->column.thousands_mark;
    rules->plus_is_given = field_get(options, "allow_plus_signs");
    rules->column.allow_plus_signs = rules->plus_is_given && text_allows_plus_signs(options, name);
    if (mark)
        rules->column.decimal_mark = *mark;
    TRY(time_format_compile(arena, text_column_option(options, "date_format", name),
                            &rules->given[FORM_GIVEN_DATE], err));
    return time_format_compile(arena, text_column_option(options, "timestamp_format", name),
                               &rules->given[FORM_GIVEN_TIMESTAMP], err);
}

static bool count_spelling(struct tally *tally, struct arena *arena, int spelling,
                           const struct written_time *time)
{
    if (!tally->time_counts)
        tally->time_counts = NEW_ARRAY(arena, int64_t, SPELLING_COUNT);
    tally->time_counts[spelling]++;
    tally->has_zone |= time->has_zone;
    return true;
}

static bool add_given_time(struct tally *tally, struct arena *arena, struct text_cell cell)
{
    bool found = false;
    for (int form = FORM_GIVEN_DATE; form <= FORM_GIVEN_TIMESTAMP; form++) {
        const struct time_format *format = &tally->rules->given[form];
        struct written_time time;
        if (format->pattern && time_format_parse(format, cell.data, cell.length, &time) &&
            (form != FORM_GIVEN_DATE || time.local_us % MICROS_PER_DAY == 0))
            found = count_spelling(tally, arena, form * CLOCK_COUNT, &time);
    }
    return found;
}

/* Counts the value for the spelling and for its pair, if they fit. */
static bool add_to_pair(struct tally *tally, struct arena *arena, struct text_cell cell, int first)
{
    bool found = false;
    for (int spelling = first; spelling <= first + CLOCK_COUNT; spelling += CLOCK_COUNT) {
        struct written_time time;
        if (time_format_parse(&tally->rules->spellings[spelling], cell.data, cell.length, &time))
            found = count_spelling(tally, arena, spelling, &time);
    }
    if (found)
        tally->last_spelling = first;
    return found;
}

static bool add_time(struct tally *tally, struct arena *arena, struct text_cell cell)
{
    struct written_time time;
    if (cell.length < 6 || cell.length > MAX_TIME_BYTES)
        return false;
    if (time_format_parse(&(struct time_format){0}, cell.data, cell.length, &time))
        return count_spelling(tally, arena, FORM_ISO * CLOCK_COUNT + time.has_time, &time);
    char last = cell.data[cell.length - 1];
    if (tally->rules->only_iso || (!text_is_digit(last) && (last | 0x20) != 'm'))
        return false;
    if (tally->last_spelling && add_to_pair(tally, arena, cell, tally->last_spelling))
        return true;
    bool has_clock = memchr(cell.data, ':', cell.length);
    int clock = !has_clock ? CLOCK_NONE : text_is_digit(last) ? CLOCK_24 : CLOCK_12;
    for (int form = FORM_FIRST_PATTERN; form < FORM_COUNT; form += 2)
        if (add_to_pair(tally, arena, cell, form * CLOCK_COUNT + clock))
            return true;
    return false;
}

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && text_is_digit(*at))
        at++;
    return at;
}

static void add_integer(struct tally *tally, uint64_t magnitude, uint32_t digit_count)
{
    tally->magnitude = MAX(tally->magnitude, magnitude);
    tally->whole_digits = MAX(tally->whole_digits, digit_count);
    tally->exceeds_double |= magnitude >= DOUBLE_EXACT_INTEGER;
}

static bool has_good_exponent(struct text_cell cell, char mark)
{
    char room[TEXT_MAX_NUMBER_BYTES];
    double number;
    return (mark != ',' || text_respell_number(&cell, ',', NULL, room)) &&
           parse_double(cell.data, cell.length, &number) && isfinite(number);
}

static void add_long_fraction(struct tally *tally, struct text_cell cell, char mark)
{
    if (tally->has_rounded_fraction ||
        text_count_significant_digits(cell, mark) <= TEXT_DOUBLE_DIGITS)
        return;
    char room[TEXT_MAX_NUMBER_BYTES];
    double number;
    tally->exceeds_double = true;
    tally->has_rounded_fraction = (mark == ',' && !text_respell_number(&cell, ',', NULL, room)) ||
                                  !parse_double(cell.data, cell.length, &number) ||
                                  text_is_rounded(cell, number);
}

static enum value_kind add_number(struct tally *tally, struct text_cell cell)
{
    const char *end = cell.data + cell.length;
    const char *whole = cell.data + (*cell.data == '-' || *cell.data == '+');
    const char *mark = skip_digits(whole, end);
    bool marked = mark < end && (*mark == '.' || (*mark == ',' && !tally->rules->mark_is_given));
    const char *last = marked ? skip_digits(mark + 1, end) : mark;
    uint32_t whole_digits = mark - whole, scale = marked ? last - mark - 1 : 0;
    bool comma = marked && *mark == ',';
    if (!(whole_digits + scale) || (comma && !(whole_digits && scale)) ||
        (last < end && ((*last | 0x20) != 'e' || !has_good_exponent(cell, comma ? ',' : '.'))))
        return KIND_TEXT;
    if (!tally->rules->column.allow_leading_zeros && text_has_leading_zero(cell))
        return KIND_CODE;
    if (mark == end) {
        int64_t value;
        if (whole_digits > DECIMAL_MAX_PRECISION ||
            (!tally->rules->column.allow_plus_signs && text_is_telephone(cell)))
            return KIND_TEXT;
        tally->has_plus |= *cell.data == '+';
        tally->has_minus |= *cell.data == '-';
        bool fits = parse_integer(cell.data, cell.length, &value);
        add_integer(tally, !fits ? UINT64_MAX : (uint64_t)(value < 0 ? ~value : value),
                    whole_digits);
        return KIND_INTEGER;
    }
    if (whole_digits > DECIMAL_MAX_PRECISION || (comma && cell.length > TEXT_MAX_NUMBER_BYTES))
        return KIND_TEXT;
    tally->has_exponent |= last < end;
    tally->whole_digits = MAX(tally->whole_digits, whole_digits);
    tally->scale = MAX(tally->scale, scale);
    if (whole_digits + scale > TEXT_DOUBLE_DIGITS && last == end)
        add_long_fraction(tally, cell, *mark);
    bool may_group = last == end && scale == 3 && whole_digits - 1 < 3 && *whole != '0';
    if (marked && !may_group)
        *(comma ? &tally->sure_comma : &tally->sure_point) = true;
    return comma ? KIND_COMMA : KIND_POINT;
}

const char *const *tally_find_marks(struct text_cell cell, bool has_decimal_point)
{
    static const char *const marks[][2] = {{".", ","},      {",", "."},      {",", " "},
                                           {".", " "},      {",", "\u00a0"}, {".", "\u00a0"},
                                           {",", "\u202f"}, {".", "'"}};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        char room[TEXT_MAX_NUMBER_BYTES];
        struct text_cell plain = cell;
        double number;
        if ((!has_decimal_point || *marks[i][0] == '.') &&
            text_respell_number(&plain, *marks[i][0], marks[i][1], room) &&
            plain.length < cell.length && parse_double(plain.data, plain.length, &number))
            return marks[i];
    }
    return NULL;
}

/* Whether it is a number after a currency sign, or before one, a percent sign or a short unit. */
static bool is_amount(struct text_cell cell)
{
    static const char *const signs[] = {"$", "€", "£", "¥", "%"};
    const char *at = cell.data, *end = at + cell.length;
    if (cell.length > MAX_AMOUNT_BYTES)
        return false;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        ptrdiff_t length = strlen(signs[i]);
        if (end - at > length && memcmp(at, signs[i], length) == 0)
            at += length;
        else if (end - at > length && memcmp(end - length, signs[i], length) == 0)
            end -= length;
    }
    const char *space = memrchr(at, ' ', end - at);
    if (space && space + 1 < end && end - space <= 4 && islower((uint8_t)space[1]))
        end = space;
    bool marked = end - at < cell.length, digits = false;
    for (; at < end && (text_is_digit(*at) || strchr(" +-.,", *at)); at++)
        digits |= text_is_digit(*at);
    return marked && digits && at == end;
}

static enum value_kind add_any_number(struct tally *tally, struct text_cell cell)
{
    const struct text_column *column = &tally->rules->column;
    char room[TEXT_MAX_NUMBER_BYTES];
    uint32_t digits;
    if (text_parse_digits(cell.data, cell.length, &digits) && *cell.data != '0') {
        add_integer(tally, digits, cell.length);
        return KIND_INTEGER;
    }
    if (tally->rules->mark_is_given &&
        !text_respell_number(&cell, column->decimal_mark, column->thousands_mark, room))
        return KIND_TEXT;
    enum value_kind kind = add_number(tally, cell);
    double number;
    if (kind == KIND_TEXT && isalpha((uint8_t)cell.data[cell.length - 1]) &&
        parse_double(cell.data, cell.length, &number))
        return KIND_SPECIAL;
    return kind;
}

static enum value_kind classify(struct tally *tally, struct arena *arena, struct text_cell cell,
                                unsigned kinds)
{
    const struct tally_rules *rules = tally->rules;
    bool times = kinds & 1 << KIND_TIME, numbers = kinds & 1 << KIND_INTEGER;
    if (!cell.length)
        return KIND_TEXT;
    if (times && (rules->given[0].pattern || rules->given[1].pattern) &&
        add_given_time(tally, arena, cell))
        return KIND_TIME;
    enum value_kind kind = numbers ? add_any_number(tally, cell) : KIND_TEXT;
    if (kind != KIND_TEXT)
        return kind;
    if (times && add_time(tally, arena, cell)) {
        tally->has_nanoseconds |= text_has_nanoseconds(cell);
        return KIND_TIME;
    }
    if (kinds & 1 << KIND_BOOLEAN &&
        text_cell_is_among(cell, (const char *const[]){"true", "false"}, 2))
        return KIND_BOOLEAN;
    static const char *const no_values[] = {"NA",  "N/A", "#N/A", "null", "None",
                                            "\\N", "-",   "?",    "."};
    if (kinds & 1 << KIND_MISSING && text_cell_is_among(cell, no_values, COUNT_OF(no_values)))
        return KIND_MISSING;
    bool grouped =
        numbers && text_is_digit(cell.data[cell.length - 1]) && tally_find_marks(cell, false);
    return grouped ? KIND_GROUPED : numbers && is_amount(cell) ? KIND_AMOUNT : KIND_TEXT;
}

enum value_kind tally_add(struct tally *tally, struct arena *arena, struct text_cell cell,
                          unsigned kinds, struct text_place place)
{
    enum value_kind kind = classify(tally, arena, cell, kinds);
    struct kind_count *count = &tally->kinds[kind];
    tally->value_count++;
    if (!count->count++ || text_place_before(place, count->first)) {
        count->first = place;
        error_copy_text(count->example, sizeof count->example, cell.data, cell.length);
    }
    return kind;
}

void tally_merge(struct tally *into, struct arena *arena, const struct tally *from)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        struct kind_count *mine = &into->kinds[kind];
        const struct kind_count *theirs = &from->kinds[kind];
        int64_t count = mine->count + theirs->count;
        if (theirs->count && (!mine->count || text_place_before(theirs->first, mine->first)))
            *mine = *theirs;
        mine->count = count;
    }
    into->value_count += from->value_count;
    into->magnitude = MAX(into->magnitude, from->magnitude);
    into->whole_digits = MAX(into->whole_digits, from->whole_digits);
    into->scale = MAX(into->scale, from->scale);
    into->has_plus |= from->has_plus;
    into->has_minus |= from->has_minus;
    into->has_exponent |= from->has_exponent;
    into->exceeds_double |= from->exceeds_double;
    into->has_rounded_fraction |= from->has_rounded_fraction;
    into->sure_point |= from->sure_point;
    into->sure_comma |= from->sure_comma;
    into->has_zone |= from->has_zone;
    into->has_nanoseconds |= from->has_nanoseconds;
    if (from->time_counts && !into->time_counts)
        into->time_counts = NEW_ARRAY(arena, int64_t, SPELLING_COUNT);
    for (int i = 0; from->time_counts && i < SPELLING_COUNT; i++)
        into->time_counts[i] += from->time_counts[i];
}
