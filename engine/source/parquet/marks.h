/* engine/source/parquet/marks.h: who wrote a file, and which of its statistics that writer is known
 * to get wrong. */
#pragma once

#include "engine/source/parquet/footer.h"

/* What a footer says of who wrote the file. Each is absent if its data is NULL. */
struct writer_marks {
    struct thrift_bytes created_by;
    struct thrift_bytes spark_schema, spark_version, spark_zone, spark_old_times, spark_old_int96;
    struct thrift_bytes hive_proleptic;
};

/* Keeps a key and value of the footer, if it is one of those. */
void writer_marks_add(struct writer_marks *marks, struct thrift_bytes key,
                      struct thrift_bytes value);

bool writer_mark_starts_with(struct thrift_bytes mark, const char *start);

/* Spark's oldest files record no version, and other programs may copy its schema. */
bool writer_is_spark(const struct writer_marks *marks);

/* Marks the leaves whose bounds or NULL counts can't be believed, once all else is parsed. */
void writer_marks_distrust(const struct writer_marks *marks, struct arena *scratch,
                           struct footer *footer);
