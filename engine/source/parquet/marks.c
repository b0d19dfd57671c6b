/* engine/source/parquet/marks.c: the footer's properties, and a table of writers' faults. */
#include "engine/source/parquet/marks.h"

#include <stdlib.h>

#define VERSION(major, minor) ((major)*1000 + (minor))
#define NEVER_FIXED VERSION(1000000, 0)

enum leaf_class { ANY_LEAF, BYTE_ARRAYS, BYTE_DECIMALS, LEAVES_WITH_NULLS };

/* A writer that names no version counts as the oldest. */
static const struct known_fault {
    const char *writer; /* What created_by starts with. */
    int since, until;
    enum leaf_class leaves;
    bool in_bounds, in_null_counts, overcounts_nulls;
} faults[] = {
    /* These compare the bytes of decimals wrongly. */
    {"Polars", 0, NEVER_FIXED, BYTE_DECIMALS, .in_bounds = true},
    {"parquet-cpp", 0, VERSION(4, 0), BYTE_DECIMALS, .in_bounds = true},
    /* It may give each page, and add up, the NULLs of a whole chunk. */
    {"Polars", 0, NEVER_FIXED, LEAVES_WITH_NULLS, .overcounts_nulls = true},
    /* Of an array with a dictionary, such as a category of pandas, Arrow first described the
     * dictionary, and later only the array's first chunk. */
    {"parquet-cpp", 0, VERSION(11, 0), BYTE_ARRAYS, .in_null_counts = true},
    {"parquet-cpp", VERSION(6, 0), VERSION(11, 0), BYTE_ARRAYS, .in_bounds = true},
    /* It counted too few NULLs. */
    {"parquet-mr", 0, VERSION(1, 10), ANY_LEAF, .in_null_counts = true},
    /* The writer of early Polars had faults in both, and names no version. */
    {"Arrow2", 0, NEVER_FIXED, ANY_LEAF, .in_bounds = true, .in_null_counts = true},
};

bool writer_mark_starts_with(struct thrift_bytes mark, const char *start)
{
    return mark.data && mark.length >= strlen(start) && !memcmp(mark.data, start, strlen(start));
}

bool writer_is_spark(const struct writer_marks *marks)
{
    return marks->spark_schema.data && writer_mark_starts_with(marks->created_by, "parquet-mr");
}

void writer_marks_add(struct writer_marks *marks, struct thrift_bytes key,
                      struct thrift_bytes value)
{
    const struct {
        const char *key;
        struct thrift_bytes *mark;
    } known[] = {{SPARK_SCHEMA_KEY, &marks->spark_schema},
                 {"org.apache.spark.version", &marks->spark_version},
                 {"org.apache.spark.timeZone", &marks->spark_zone},
                 {"org.apache.spark.legacyDateTime", &marks->spark_old_times},
                 {"org.apache.spark.legacyINT96", &marks->spark_old_int96},
                 {"writer.date.proleptic", &marks->hive_proleptic}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (thrift_is_text(key, known[i].key))
            *known[i].mark = value.data ? value : (struct thrift_bytes){"", 0};
}

/* Of "parquet-mr version 1.8.1 (build ...)" and the like. */
static long writer_version(struct thrift_bytes created_by, struct arena *scratch)
{
    char *at = strstr(arena_strndup(scratch, created_by.data, created_by.length), " version ");
    long major = at ? strtol(at + strlen(" version "), &at, 10) : 0;
    long minor = at && *at == '.' ? strtol(at + 1, NULL, 10) : 0;
    return VERSION(MIN(MAX(major, 0), 999), MIN(MAX(minor, 0), 999));
}

static bool counts_any_null(const struct footer *footer, int leaf)
{
    for (size_t i = 0; i < footer->group_count; i++)
        if (footer->groups[i].chunks[leaf].null_count != 0)
            return true;
    return false;
}

static bool is_of_class(const struct footer *footer, int leaf, enum leaf_class leaves)
{
    const struct stored_type *stored = &footer->schema.leaves[leaf]->stored;
    if (leaves == LEAVES_WITH_NULLS)
        return counts_any_null(footer, leaf);
    if (leaves == BYTE_DECIMALS)
        return stored->physical >= PHYSICAL_BYTES && stored->logical == LOGICAL_DECIMAL;
    return leaves == ANY_LEAF || stored->physical == PHYSICAL_BYTES;
}

void writer_marks_distrust(const struct writer_marks *marks, struct arena *scratch,
                           struct footer *footer)
{
    const struct parquet_schema *schema = &footer->schema;
    long version = marks->created_by.data ? writer_version(marks->created_by, scratch) : 0;
    for (const struct known_fault *fault = faults; fault < faults + COUNT_OF(faults); fault++) {
        if (!writer_mark_starts_with(marks->created_by, fault->writer) || version < fault->since ||
            version >= fault->until)
            continue;
        for (int i = 0; i < schema->root.leaf_count; i++) {
            struct parquet_node *leaf = schema->leaves[i];
            if (!is_of_class(footer, i, fault->leaves))
                continue;
            leaf->order = fault->in_bounds ? BOUNDS_UNUSABLE : leaf->order;
            leaf->miscounts_nulls |= fault->in_null_counts;
            leaf->overcounts_nulls |= fault->overcounts_nulls;
        }
    }
}
