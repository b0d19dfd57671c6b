/* engine/function/scalar/time_parts.c: taking dates, timestamps and intervals apart. */
#include "base/cpu.h"
#include "engine/function/cast.h"
#include "engine/function/scalar/characters.h"
#include "engine/function/scalar/time_units.h"

const int64_t time_unit_sizes[] = {[TIME_YEAR] = 12,
                                   3,
                                   1,
                                   7 * MICROS_PER_DAY,
                                   MICROS_PER_DAY,
                                   3600 * MICROS_PER_SECOND,
                                   60 * MICROS_PER_SECOND,
                                   MICROS_PER_SECOND,
                                   1000,
                                   1};

/* The first spellings of each unit, as many as this says, also serve to truncate. */
static const uint8_t truncation_spellings[TIME_WHOLE_SECOND] = {
    [TIME_YEAR] = 3, 1, 3, 1, 2, 1, 1, 1, 1, 1};

static enum time_unit find_unit(struct text name, bool to_truncate)
{
    static const char *const spellings[][7] = {
        [TIME_YEAR] = {"year", "yyyy", "yy", "y", "years", "yr", "yrs"},
        [TIME_QUARTER] = {"quarter", "qtr"},
        [TIME_MONTH] = {"month", "mm", "mon", "mons", "months"},
        [TIME_WEEK] = {"week", "w", "weeks"},
        [TIME_DAY] = {"day", "dd", "d", "days"},
        [TIME_HOUR] = {"hour", "h", "hours", "hr", "hrs"},
        [TIME_MINUTE] = {"minute", "m", "min", "mins", "minutes"},
        [TIME_SECOND] = {"second", "s", "sec", "seconds", "secs"},
        [TIME_MILLISECOND] = {"millisecond"},
        [TIME_MICROSECOND] = {"microsecond"},
        [TIME_DAY_OF_YEAR] = {"doy", "dayofyear"},
        [TIME_DAY_OF_WEEK] = {"dow", "dayofweek"},
        [TIME_ISO_DAY_OF_WEEK] = {"dow_iso", "dayofweek_iso"},
        [TIME_YEAR_OF_WEEK] = {"yearofweek"}};
    for (size_t i = 0; i < COUNT_OF(spellings[0]); i++)
        for (size_t unit = 0; unit < COUNT_OF(spellings); unit++)
            if (spellings[unit][i] && (!to_truncate || i < truncation_spellings[unit]) &&
                text_is_word(name, spellings[unit][i]))
                return unit;
    return TIME_UNKNOWN;
}

static enum status unknown_unit(const struct binding *binding, int arg, struct error *err)
{
    return error_set(
        err, STATUS_INVALID_QUERY,
        "The usual units are YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE and SECOND.",
        "%s cannot use the unit '%.50s' with %s", binding->function->name,
        bind_constant_text(binding, arg),
        type_name(binding->arena, binding->arg_types[binding->arg_count - 1]));
}

enum status bind_time_unit(const struct binding *binding, int arg, enum time_unit *unit,
                           struct error *err)
{
    const char *name = bind_constant_text(binding, arg);
    if (!name)
        return bind_mismatch(binding, arg, "a constant that names a unit", err);
    *unit = find_unit((struct text){name, strlen(name)}, false);
    return *unit ? STATUS_OK : unknown_unit(binding, arg, err);
}

static int32_t date_part(enum time_unit unit, int32_t days)
{
    /* An ISO week belongs to the year of its Thursday. */
    if (unit == TIME_WEEK || unit == TIME_YEAR_OF_WEEK)
        days = (int32_t)((int64_t)days + 3 - day_of_week(days));
    switch (unit) {
    case TIME_QUARTER:
        return (civil_from_days(days).month + 2) / 3;
    case TIME_MONTH:
        return civil_from_days(days).month;
    case TIME_WEEK:
        return (day_of_year(days) + 6) / 7;
    case TIME_DAY:
        return civil_from_days(days).day;
    case TIME_DAY_OF_YEAR:
        return day_of_year(days);
    case TIME_DAY_OF_WEEK:
        return (day_of_week(days) + 1) % 7 + 1;
    case TIME_ISO_DAY_OF_WEEK:
    case TIME_WEEKDAY:
        return day_of_week(days) + (unit == TIME_ISO_DAY_OF_WEEK);
    default:
        return civil_from_days(days).year;
    }
}

KERNEL(void, find_range, (const int32_t *days, size_t count, int32_t *first, int32_t *last),
       (days, count, first, last))
{
    int32_t least = days[0], most = days[0];
    for (size_t i = 0; i < count; i++) {
        least = MIN(least, days[i]);
        most = MAX(most, days[i]);
    }
    *first = least;
    *last = most;
}

/* The parts of a run of days, which a thread keeps. Real dates lie close together, so looking
 * their parts up beats computing them. */
#define TABLE_DAYS 16384

struct part_table {
    int32_t first, end;        /* The days that are filled in. */
    int64_t rows_seen;         /* No more days are filled in than that. */
    int32_t parts[TABLE_DAYS]; /* By day, modulo the size. */
};

static const int32_t *fill_table(const struct call *call, enum time_unit unit, const int32_t *days)
{
    int32_t first, last;
    if (call->count < BATCH_ROWS / 32 && !*call->local)
        return NULL;
    find_range(days, call->count, &first, &last);
    if (!*call->local) {
        struct part_table *empty = *call->local =
            RAW_ARRAY(call->local_arena, struct part_table, 1);
        empty->first = empty->end = first;
        empty->rows_seen = 0;
    }
    struct part_table *table = *call->local;
    table->rows_seen += (int64_t)call->count;
    if (last == INT32_MAX || (int64_t)MAX(last + 1, table->end) - MIN(first, table->first) >
                                 MIN(table->rows_seen, TABLE_DAYS))
        return NULL;
    for (; table->first > first; table->first--)
        table->parts[(uint32_t)(table->first - 1) % TABLE_DAYS] = date_part(unit, table->first - 1);
    for (; table->end <= last; table->end++)
        table->parts[(uint32_t)table->end % TABLE_DAYS] = date_part(unit, table->end);
    return table->parts;
}

static enum status part_of_date(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    enum time_unit unit = *(const enum time_unit *)call->binding->data;
    struct vector dates = call->args[call->arg_count - 1];
    vector_flatten(call->arena, &dates, call->count);
    const int32_t *days = dates.values, *table = fill_table(call, unit, days);
    int32_t *parts = vector_alloc(call->arena, call->binding->result, call->count, out);
    for (size_t i = 0, count = call->count; i < count; i++)
        parts[i] = table ? table[(uint32_t)days[i] % TABLE_DAYS] : date_part(unit, days[i]);
    return STATUS_OK;
}

static enum status part_of_clock(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    enum time_unit unit = *(const enum time_unit *)call->binding->data;
    size_t count = call->count;
    struct vector times = call->args[call->arg_count - 1];
    vector_flatten(call->arena, &times, count);
    const struct time_zone *zone = times.type->id == TYPE_TIMESTAMP && call->binding->session
                                       ? call->binding->session->time_zone
                                       : NULL;
    const int64_t *times_us = times.values;
    uint32_t *restrict parts = vector_alloc(call->arena, call->binding->result, count, out);
    for (size_t i = 0; i < count; i++) {
        int64_t local_us = zone ? time_zone_to_local(zone, times_us[i]) : times_us[i];
        parts[i] = (uint64_t)floor_modulo(local_us, MICROS_PER_DAY) / MICROS_PER_SECOND;
    }
    for (size_t i = 0; i < count; i++)
        parts[i] = unit == TIME_HOUR     ? parts[i] / 3600
                   : unit == TIME_MINUTE ? parts[i] / 60 % 60
                                         : parts[i] % 60;
    return STATUS_OK;
}

/* The parts of an interval, and a timestamp's seconds with their fraction. */
ROW_KERNEL(part_of_time)
{
    int arg = row->call->arg_count - 1;
    int64_t amount = type_is_interval(row->args[arg].type)
                         ? (int64_t)arg_exact(row, arg)
                         : floor_modulo(arg_local_us(row, arg), MICROS_PER_DAY);
    switch (*(const enum time_unit *)row->call->binding->data) {
    case TIME_YEAR:
        return give_int(row, amount / 12);
    case TIME_MONTH:
        return give_int(row, amount % 12);
    case TIME_DAY:
        return give_int(row, amount / MICROS_PER_DAY);
    case TIME_HOUR:
        return give_int(row, amount / (3600 * MICROS_PER_SECOND) % 24);
    case TIME_MINUTE:
        return give_int(row, amount / (60 * MICROS_PER_SECOND) % 60);
    default:
        return give_long(row, amount % (60 * MICROS_PER_SECOND));
    }
}

static enum status bind_part(struct binding *binding, struct error *err)
{
    enum time_unit unit = binding->function->variant;
    bool is_named = !unit;
    if (is_named)
        TRY(bind_time_unit(binding, 0, &unit, err));
    BIND_DATA(binding, unit);
    const struct type *source = binding->arg_types[is_named];
    bool of_clock = (unit >= TIME_HOUR && unit <= TIME_SECOND) || unit == TIME_WHOLE_SECOND;
    bool of_interval = is_named && type_is_interval(source);
    bool exists = !of_interval ? unit != TIME_MILLISECOND && unit != TIME_MICROSECOND
                  : source->id == TYPE_MONTH_INTERVAL ? unit == TIME_YEAR || unit == TIME_MONTH
                                                      : unit == TIME_DAY || of_clock;
    if (!exists)
        return unknown_unit(binding, 0, err);
    binding->scalar = of_interval || unit == TIME_SECOND ? part_of_time
                      : of_clock                         ? part_of_clock
                                                         : part_of_date;
    binding->result = unit == TIME_SECOND                                    ? type_decimal(8, 6)
                      : of_interval && unit != TIME_YEAR && unit != TIME_DAY ? type_of(TYPE_TINYINT)
                                                                             : type_of(TYPE_INT);
    const char *signature = of_interval ? "s?" : of_clock ? "st" : "sD";
    return bind_signature(binding, is_named ? signature : signature + 1, err);
}

/* Gives codes, so that whatever follows has to look at only a few names. */
static enum status short_name(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    const int32_t *days = call->args[0].values;
    uint32_t *codes = RAW_ARRAY(call->arena, uint32_t, call->count);
    bool is_of_day = call->binding->function->variant == TIME_DAY;
    for (size_t i = 0; i < call->count; i++)
        codes[i] = is_of_day ? day_of_week(days[i]) : civil_from_days(days[i]).month - 1;
    *out = vector_coded(call->binding->data, codes);
    return STATUS_OK;
}

static enum status bind_short_name(struct binding *binding, struct error *err)
{
    (void)err;
    bool is_of_day = binding->function->variant == TIME_DAY;
    struct dictionary names = {.count = is_of_day ? COUNT_OF(day_names) : COUNT_OF(month_names),
                               .id = dictionary_new_id()};
    struct string *entries =
        vector_alloc(binding->arena, binding->result, names.count, &names.entries);
    for (size_t i = 0; i < names.count; i++)
        entries[i] = string_view(is_of_day ? day_names[i] : month_names[i], 3);
    BIND_DATA(binding, names);
    return STATUS_OK;
}

static int64_t truncate_date(enum time_unit unit, int32_t days)
{
    if (unit >= TIME_WEEK)
        return (int64_t)days - (unit == TIME_WEEK ? day_of_week(days) : 0);
    struct civil_date date = civil_from_days(days);
    date.month -= (date.month - 1) % time_unit_sizes[unit];
    date.day = 1;
    return days_from_civil(date);
}

static enum time_unit truncation_unit(const struct row *row, int arg)
{
    const enum time_unit *constant = row->call->binding->data;
    return constant ? *constant : find_unit(arg_text(row, arg), true);
}

ROW_KERNEL(trunc_date)
{
    enum time_unit unit = truncation_unit(row, 1);
    return unit && unit <= TIME_WEEK ? give_int(row, truncate_date(unit, arg_int(row, 0)))
                                     : give_null(row);
}

ROW_KERNEL(trunc_timestamp)
{
    enum time_unit unit = truncation_unit(row, 0);
    if (!unit)
        return give_null(row);
    int64_t local_us = arg_local_us(row, 1);
    /* Within a day the offset from UTC stays, so that a repeated hour is kept apart. */
    if (unit > TIME_DAY)
        return give_exact(row, (int128_t)arg_long(row, 1) -
                                   floor_modulo(local_us, time_unit_sizes[unit]));
    int64_t days = truncate_date(unit, floor_divide(local_us, MICROS_PER_DAY));
    if (__builtin_mul_overflow(days, MICROS_PER_DAY, &local_us))
        return row_overflow(row);
    return give_long(row, time_zone_to_utc(row->zone, local_us));
}

/* The variant says which argument names the unit. */
static enum status bind_truncation(struct binding *binding, struct error *err)
{
    (void)err;
    struct value name;
    if (bind_constant(binding, binding->function->variant, &name)) {
        enum time_unit unit = find_unit(text_of(&name.string), true);
        BIND_DATA(binding, unit);
    }
    return STATUS_OK;
}

#define PART(unit) SCALAR(PLAIN, 1, 1), .bind = bind_part, .variant = (unit)

static const struct function functions[] = {
    {"date_part", "datepart extract", "date_part(unit, source)",
     "A part of a date, timestamp or interval, as EXTRACT(unit FROM source) gives.",
     SCALAR(PLAIN, 2, 2), .bind = bind_part},
    {"year", NULL, "year(date)", "The year.", PART(TIME_YEAR)},
    {"quarter", NULL, "quarter(date)", "The quarter, from 1.", PART(TIME_QUARTER)},
    {"month", NULL, "month(date)", "The month, from 1.", PART(TIME_MONTH)},
    {"weekofyear", NULL, "weekofyear(date)", "The ISO week, from 1.", PART(TIME_WEEK)},
    {"day", "dayofmonth", "day(date)", "The day of the month.", PART(TIME_DAY)},
    {"dayofyear", NULL, "dayofyear(date)", "The day of the year, from 1.", PART(TIME_DAY_OF_YEAR)},
    {"dayofweek", NULL, "dayofweek(date)", "1 for Sunday to 7 for Saturday.",
     PART(TIME_DAY_OF_WEEK)},
    {"weekday", NULL, "weekday(date)", "0 for Monday to 6 for Sunday.", PART(TIME_WEEKDAY)},
    {"hour", NULL, "hour(timestamp)", "The hour, from 0 to 23.", PART(TIME_HOUR)},
    {"minute", NULL, "minute(timestamp)", "The minute.", PART(TIME_MINUTE)},
    {"second", NULL, "second(timestamp)", "The whole second.", PART(TIME_WHOLE_SECOND)},
    {"dayname", NULL, "dayname(date)", "The day's name in three letters.",
     SCALAR(FUNCTION_STRICT, 1, 1), "D>s", short_name, bind_short_name, .variant = TIME_DAY},
    {"monthname", NULL, "monthname(date)", "The month's name in three letters.",
     SCALAR(FUNCTION_STRICT, 1, 1), "D>s", short_name, bind_short_name, .variant = TIME_MONTH},
    {"trunc", NULL, "trunc(date, unit)",
     "The first day of the date's year, quarter, month or week.", SCALAR(PLAIN, 2, 2), "Ds>D",
     trunc_date, bind_truncation, .variant = 1},
    {"date_trunc", NULL, "date_trunc(unit, timestamp)",
     "The start of the timestamp's year, month, day, hour or other unit.",
     SCALAR(PLAIN | FUNCTION_SESSION, 2, 2), "sT>T", trunc_timestamp, bind_truncation},
    {0},
};

const struct function_family time_parts_family = {"Parts of dates and times", functions};
