/* engine/source/partition.h: columns whose values come from folders named key=value. */
#pragma once

#include "engine/source/source.h"

#define NULL_FOLDER_VALUE "__HIVE_DEFAULT_PARTITION__"

/* The keys in the files' paths, each with the narrowest of INT, BIGINT, DATE and STRING that holds
 * all of its values. */
struct schema partitions_infer(struct arena *arena, struct file_list files);

/* A file's value for each column; NULL where its path has no such key. Fails with STATUS_BAD_VALUE
 * if one doesn't fit its type. A time that names no zone is in time_zone. */
enum status partition_values(struct arena *arena, const struct file_stat *file,
                             const struct field *columns, int column_count,
                             const struct time_zone *time_zone, const struct value **values,
                             struct error *err);
