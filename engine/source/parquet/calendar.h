/* engine/source/parquet/calendar.h: Spark 2 and Hive count days before 15 October 1582 in the
 * Julian calendar, so the number that they store for 0001-01-01 is another day to everyone else. */
#pragma once

#include "engine/source/parquet/marks.h"
#include "engine/vector/value.h"

/* Sets the calendar of each leaf that holds dates or timestamps, and gives each INT96 the finest
 * unit that its writer can have filled. */
void calendar_assign(const struct writer_marks *marks, struct parquet_schema *schema);

/* Whether a value, as it was stored or as it is read, is old enough for the calendar to matter. */
bool calendar_affects(const struct stored_type *from, const struct value *value);

/* Gives days or microseconds the dates that their writer meant, in a copy if any change. Fails with
 * STATUS_BAD_VALUE if those can't be known. */
enum status calendar_rebase(const struct stored_type *from, const struct type *type, size_t count,
                            struct arena *arena, const void **values, struct error *err);
