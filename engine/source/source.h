/* engine/source/source.h: the one interface through which plans see stored rows, whatever their
 * format and whether they are a dataset or an index. */
#pragma once

#include "engine/expr/expr.h"
#include "engine/source/format.h"

struct cache;

/* Columns that every table has and no schema lists: the id and the path of the file that each row
 * came from, the row's place in it (see format.h), and the place where its unit starts. The path is
 * a STRING, and the others are BIGINTs. */
#define SOURCE_FILE_ID (-1)
#define SOURCE_FILE_PATH (-2)
#define SOURCE_ROW_PLACE (-3)
#define SOURCE_UNIT_PLACE (-4)
/* Likewise, the file's position among the table's. */
#define SOURCE_FILE_NUMBER (-5)
/* And a number that tells the row from all others, for as long as the files are the same. */
#define SOURCE_ROW_KEY (-6)

struct table_file {
    struct file_stat stat;
    int64_t id; /* For SOURCE_FILE_ID. */
    uint32_t bucket;
    const struct value *partition_values; /* One for each partition column. */
    const struct logged_file *logged;     /* What the table's log says of it, or NULL. */
    /* Tells apart the sets of rows that may be deleted from it, for good. 0 if none are. */
    uint64_t deletes_id;
};

/* What a table that was never written would hold: a row for each of another's. */
struct table_model {
    const struct table *source;
    struct column_list columns; /* One for each of the source's. */
    struct expr_list exprs;     /* By the table's column. One over other columns is unknown. */
};

/* Why some files that lakedex wrote can't be read, once that has come to light. Any thread may set
 * it, once, to text from malloc. */
struct damage {
    _Atomic(char *) reason;
};

/* Leaves a scan only some units, or some rows. */
struct picker;

/* A set of file versions and how to read them, pinned for one statement. Immutable. */
struct table {
    const char *dataset;
    const char *index; /* The index that these files are, or NULL. */
    /* The reading's columns, then the partition columns, whose values come from folder names. */
    struct schema schema;
    struct reading reading;
    uint64_t reading_hash; /* Differs between any two readings that could differ in rows. */
    /* Its TIMESTAMP values may differ from those that a UTC session reads, and indexes hold. */
    bool is_in_session_zone;
    const struct table_file *files;
    size_t file_count;
    const struct log_snapshot *snapshot; /* If the files come from a log. */
    int as_of;    /* 0 for the dataset as it is now, and a number of its own for each AS OF. */
    bool is_part; /* The files are only some of the dataset's or the index's. */
    /* If not 0, each file holds only rows of its bucket, by keys_spark_bucket of bucket_columns. */
    uint32_t bucket_count;
    struct int_list bucket_columns;
    /* Each file is sorted by these columns, ascending with NULLs first. */
    struct int_list sort_columns;
    /* Rows that are near each other in all of these columns lie together. */
    struct int_list cluster_columns;
    const struct table_model *model; /* If set, the table can be estimated but not scanned. */
    const struct picker *picker;     /* Or NULL. */
    /* Or NULL: a table with the same rows, whose columns of the same names estimate this one's. */
    const struct table *original;

    /* If set, a file that can't be read is noted here, and the statement starts again. */
    struct damage *damage;
    struct cache *cache;
    struct table_memo *memo; /* Estimates already made; only the planning thread touches it. */
    /* Or NULL: what the analyze job found, which may be out of date. */
    const json_t *statistics;
};

/* If so, its footer counts and bounds rows that the table no longer has. */
static inline bool table_file_has_deletes(const struct table *table, size_t file)
{
    return table->files[file].deletes_id != 0;
}

static inline bool positions_have(struct int_list positions, int position)
{
    for (int i = 0; i < positions.count; i++)
        if (positions.items[i] == position)
            return true;
    return false;
}

/* The zone of a constant. */
static inline struct zone zone_of_value(const struct value *value)
{
    return (struct zone){.has_bounds = !value->is_null && value->type->layout != LAYOUT_F64,
                         .no_nulls = !value->is_null,
                         .all_nulls = value->is_null,
                         .min = *value,
                         .max = *value};
}

/* Whether a scan of one partition, out of partition_count, yields rows in sort_columns' order. */
bool table_is_sorted(const struct table *table, uint32_t partition_count);

/* Estimates, from footers and a remembered sample. They never decide an answer, and never fail:
 * a file that can't be read gives a guess here and its error when it is scanned. */

struct column_estimate {
    double distinct_count, null_fraction;
    double stored_bytes; /* Per row: what a scan reads for this column. */
    double value_bytes;  /* Per row, in memory. */
    struct zone zone;
    /* The share of the other units' rows that lie within a unit's bounds: 0 if it is sorted. */
    double disorder;
};

/* A dataset is taken to be in a column's order if its disorder is less than this. */
#define ORDERED_OVERLAP 0.2

double table_estimate_rows(const struct table *table, struct work *work);
struct column_estimate table_estimate_column(const struct table *table, struct work *work,
                                             int column);
/* The share of rows that pass all filters, which read `columns`, the table's columns at
 * `positions`. It is above 0 even when no sampled row passes. */
double table_estimate_selectivity(const struct table *table, struct work *work,
                                  struct column_list columns, const int *positions,
                                  struct expr_list filters);

/* If either isn't 0, each file need yield only that many of its first and of its last passing rows.
 * It may yield more, in any order, and with both set it may yield a row twice. */
struct scan_ends {
    int64_t first_rows, last_rows;
};

static inline bool scan_has_ends(struct scan_ends ends)
{
    return ends.first_rows || ends.last_rows;
}

/* A hint lists its keys only if they are this few. A list finds buckets and pages in an index that
 * is sorted by the column. Elsewhere only a short one skips anything. */
#define MAX_LISTED_KEYS 16
#define MAX_LISTED_KEYS_FOR_INDEX 2048

/* Whether other scans of the statement read a column too, and whether any is still to come. */
enum column_use { USE_ALONE, USE_AGAIN_LATER, USE_LAST };

/* What a scan is asked for. */
struct scan_request {
    const struct table *table;
    /* Every column that is yielded or filtered on, with its position in the table's schema. The
     * first output_count are yielded. */
    struct column_list columns;
    const int *positions;
    int output_count;
    /* Only rows that pass all are yielded. They prune files, buckets, units and pages, and run in
     * the order that proves cheapest, except that one that can fail never moves ahead. */
    struct expr_list filters;
    /* Filters that can't fail and that the answer doesn't depend on, such as those from a join's
     * other side. The scan drops any that rejects too little. */
    struct expr_list hints;
    /* If partition_count isn't 0, only the buckets whose remainder by it is `partition`. */
    uint32_t partition, partition_count;
    struct scan_ends ends; /* Only for a table that has sort columns. */
    bool reads_once;       /* The rows won't be asked for again, so the cache need not gain them. */
    bool takes_whole_files; /* A morsel may be all of a file, however many rows that is. */
    /* Or NULL: takes the place of the table's cache, for the columns that aren't used alone. */
    struct cache *own_cache;
    const enum column_use *column_uses;
};

/* An estimate of the bounds of one of its columns, in the rows that pass. The table is a dataset.
 */
struct zone scan_estimate_bounds(const struct scan_request *request, struct work *work, int column);

/* How many values the column has in those rows, if the sample shows nearly all. Otherwise 0. */
double scan_estimate_few_values(const struct scan_request *request, struct work *work, int column);

/* What the scans of one statement did. Any thread adds to it. */
struct scan_totals {
    atomic_int_fast64_t rows, bytes, files, bad_rows;
};

struct scan;

/* Lists and prunes the morsels. It may run tasks on the pool. The request is borrowed. */
enum status scan_open(const struct scan_request *request, struct work *work,
                      struct scan_totals *totals, struct scan **scan, struct error *err);
/* Morsels are numbered in the order of the files and of the rows in them. */
size_t scan_morsel_count(const struct scan *scan);

/* Takes a batch that has at least one row and lasts until it returns. */
typedef enum status scan_yield_fn(void *state, struct batch *batch, struct error *err);

/* Yields one morsel's rows in order, and stops at the first status that isn't STATUS_OK. Batches
 * are made in scratch, which is rewound after each. Different lanes may run at once. */
enum status scan_morsel(struct scan *scan, size_t morsel, int lane, struct arena *scratch,
                        scan_yield_fn *yield, void *state, struct error *err);
void scan_close(struct scan *scan);

/* Appends the names of the columns that the scanned files have and the schema lacks. */
void table_unknown_columns(const struct table *table, struct arena *arena, struct name_list *names);
