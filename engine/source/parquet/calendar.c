/* engine/source/parquet/calendar.c: telling a file's calendar, and converting from the Julian. */
#include "engine/source/parquet/calendar.h"

#include "base/cpu.h"
#include "engine/function/calendar.h"

/* In days since 1970. */
#define FIRST_GREGORIAN_DAY (-141427)
#define FIRST_DAY_OF_1900 (-25567)
#define JULIAN_MARCH_OF_YEAR_0 (-719470)

/* Spark changed calendars in 3.0, and for INT96 in 3.1. */
static bool spark_is_julian(const struct writer_marks *marks, bool is_int96)
{
    struct thrift_bytes version = marks->spark_version;
    if (!version.data)
        return writer_is_spark(marks);
    return writer_mark_starts_with(version, "2.") ||
           (is_int96 && writer_mark_starts_with(version, "3.0.")) ||
           (is_int96 ? marks->spark_old_int96 : marks->spark_old_times).data;
}

static enum stored_calendar calendar_of(const struct writer_marks *marks, bool is_hive,
                                        const struct stored_type *stored)
{
    bool is_date = stored->logical == LOGICAL_DATE, is_int96 = stored->physical == PHYSICAL_INT96;
    /* Wall-clock timestamps came after the change, and are never stored the old way. */
    if (!is_date && !is_int96 && !(stored->logical == LOGICAL_TIMESTAMP && stored->is_utc))
        return CALENDAR_GREGORIAN;
    /* Hive changed calendars and changed back before it began to record which. */
    if (is_hive && is_date && marks->hive_proleptic.data)
        return thrift_is_text(marks->hive_proleptic, "true") ? CALENDAR_GREGORIAN : CALENDAR_JULIAN;
    if (is_hive)
        return CALENDAR_UNKNOWN;
    if (!spark_is_julian(marks, is_int96))
        return CALENDAR_GREGORIAN;
    struct thrift_bytes zone = marks->spark_zone;
    bool is_utc = !zone.data || thrift_is_text(zone, "UTC") || thrift_is_text(zone, "Etc/UTC") ||
                  thrift_is_text(zone, "GMT");
    return is_date || is_utc ? CALENDAR_JULIAN : CALENDAR_JULIAN_IN_ZONE;
}

void calendar_assign(const struct writer_marks *marks, struct parquet_schema *schema)
{
    for (int i = 0; i < schema->root.leaf_count; i++) {
        struct stored_type *stored = &schema->leaves[i]->stored;
        stored->calendar = calendar_of(marks, schema->is_hive, stored);
        if (stored->physical == PHYSICAL_INT96)
            stored->unit = writer_is_spark(marks) ? TIME_MICROS : TIME_NANOS;
    }
}

static int64_t units_per_day(const struct type *type)
{
    return type->id == TYPE_DATE ? 1 : MICROS_PER_DAY;
}

/* The earliest value that needs no care. Java's old time zones begin in 1900. */
static int64_t first_plain_value(const struct stored_type *from, const struct type *type)
{
    if (from->calendar == CALENDAR_GREGORIAN || type->id == TYPE_BIGINT)
        return INT64_MIN;
    return (from->calendar == CALENDAR_JULIAN_IN_ZONE ? FIRST_DAY_OF_1900 : FIRST_GREGORIAN_DAY) *
           units_per_day(type);
}

bool calendar_affects(const struct stored_type *from, const struct value *value)
{
    return from->calendar != CALENDAR_GREGORIAN &&
           value_as_integer(value) < first_plain_value(from, value->type);
}

/* The Gregorian day with that Julian day's year, month and day. A 29 February that only the Julian
 * calendar has becomes 1 March, as in Spark. */
static int64_t gregorian_namesake(int64_t day)
{
    /* Years start in March, and the leap days that were never dropped are the difference. */
    int64_t year = floor_divide(4 * (day - JULIAN_MARCH_OF_YEAR_0) + 3, 4 * 365 + 1);
    return day + 2 - floor_divide(year, 100) + floor_divide(year, 400);
}

static ALWAYS_INLINE int64_t value_at(const void *values, bool is_date, size_t i)
{
    return is_date ? ((const int32_t *)values)[i] : ((const int64_t *)values)[i];
}

KERNEL(bool, any_below, (const void *values, bool is_date, size_t count, int64_t limit),
       (values, is_date, count, limit))
{
    int64_t found = 0;
    for (size_t i = 0; i < count; i++)
        found |= value_at(values, is_date, i) < limit;
    return found;
}

enum status calendar_rebase(const struct stored_type *from, const struct type *type, size_t count,
                            struct arena *arena, const void **values, struct error *err)
{
    bool is_date = type->id == TYPE_DATE;
    int64_t first_plain = first_plain_value(from, type), unit = units_per_day(type);
    if (first_plain == INT64_MIN || !any_below(*values, is_date, count, first_plain))
        return STATUS_OK;
    if (from->calendar != CALENDAR_JULIAN)
        return error_set(err, STATUS_BAD_VALUE,
                         "Write the file again with Spark 4, or leave the column out.",
                         from->calendar == CALENDAR_UNKNOWN
                             ? "a date lies before 1582, and Hive did not record whether its "
                               "calendar is the Julian"
                             : "a timestamp lies before 1900, and was written in the hybrid Julian "
                               "calendar with a time zone other than UTC");
    void *copy = arena_try_alloc(arena, count, layout_bytes(type->layout), err);
    if (!copy)
        return STATUS_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        int64_t value = value_at(*values, is_date, i), day = floor_divide(value, unit);
        if (value < first_plain)
            value += (gregorian_namesake(day) - day) * unit;
        if (is_date)
            ((int32_t *)copy)[i] = (int32_t)value;
        else
            ((int64_t *)copy)[i] = value;
    }
    *values = copy;
    return STATUS_OK;
}
