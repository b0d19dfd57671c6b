/* engine/source/log/log.h: tables whose Parquet files are named by a log, not found by listing. A
 * table format is a folder with a struct log_format, and a row in log/formats.c.
 *
 *     folder --open--> snapshot: a schema, and files with their constants, bounds and deletes
 *
 * A format only reads its log. Scans, deleted rows, time travel and indexes are the same for all.
 * Its data and delete files never change, so they are known by what the log says of them. */
#pragma once

#include "engine/source/cache.h"
#include "engine/source/source.h"

/* The most files in a snapshot. */
#define LOG_MAX_FILES 10000000

struct mapped_schema {
    struct schema schema;
    const struct field_mapping *mappings; /* One for each column. */
};

enum deletion_kind {
    /* A deletion vector: a magic number and a portable 64-bit Roaring bitmap of row numbers. */
    DELETE_BY_BITMAP,
    /* A Parquet file with the columns file_path and pos. */
    DELETE_BY_POSITION,
    /* A Parquet file of keys. A row goes if all of its keys equal those of one there, where NULL
     * equals NULL. */
    DELETE_BY_VALUE,
};

/* Something that removes rows. It is read when a scan first needs it, and then remembered. Any
 * number of data files may share one. */
struct deletion {
    enum deletion_kind kind;
    struct file_stat stat; /* Its path is NULL for a bitmap that the log itself holds. */
    /* DELETE_BY_BITMAP: `bytes` at `data` or, in the file, at `offset` their big-endian length,
     * then they, then their big-endian CRC-32. row_count is checked unless it is -1. The file's
     * size may be -1 too. */
    const char *data;
    int64_t offset, bytes, row_count;
    /* DELETE_BY_VALUE: the keys, which the table's schema need not have any longer. A key inside a
     * struct is given as that struct, with only the fields that lead to keys. */
    struct mapped_schema keys;
};

/* Delete files of one kind and with the same keys, oldest first. A table with N commits may have N
 * of them for each of N data files, so they are listed, and searched, once for all. */
struct deletion_run {
    const struct deletion *deletions;
    int count;
    uint64_t id;          /* These two are set by log_seal_run. */
    const uint64_t *sums; /* Of the ids of the deletions before each position, the end included. */
};

/* A run applies from `first` on. From `end` on it is known to remove nothing from the file, which
 * therefore keeps its identity when the run grows that way. */
struct deletion_span {
    const struct deletion_run *run;
    int first, end;
};

/* A column that has one value throughout a file, and is never read from it. */
struct file_constant {
    int column;         /* In the schema. */
    struct value value; /* Of the column's type. */
};

struct logged_file {
    struct file_stat stat; /* From log_name_file. */
    int64_t row_count;     /* With the deleted rows. -1 if the log doesn't say. */
    int constant_count, deletion_count, span_count;
    const struct file_constant *constants;
    const struct deletion *const *deletions; /* The bitmaps that apply to it. */
    const struct deletion_span *spans;       /* The delete files that do. */
    const char *logged_path;                 /* As DELETE_BY_POSITION files spell it. */
    const void *detail;                      /* The format's. */
};

/* How far ahead of UTC the clock of a file's writer was at some instant. */
struct zone_clue {
    int64_t utc_us;
    int32_t offset_seconds;
    const char *path;
};

/* TIMESTAMP constants that name no zone, and that were taken as UTC because the request named none
 * either. */
struct zoneless_times {
    const char *column;               /* One that has some, or NULL. */
    struct LIST_OF(int64_t) local_us; /* Their values. */
    struct LIST_OF(struct zone_clue) clues;
};

/* A table at one version. Immutable once sealed, and shared by statements. */
struct log_snapshot {
    const struct log_format *format;
    /* Differs between a table and one made later at its path: the UUID that the log records. */
    const char *table_id;
    int64_t version; /* Or snapshot id. -1 for a table that has none yet. */
    struct mapped_schema columns;
    struct name_list partition_columns; /* Only to be shown. */
    struct zoneless_times zoneless;
    const struct logged_file *files;
    size_t file_count;
    const void *detail;             /* The format's. */
    struct sealed_snapshot *shared; /* Set by log_seal. */
};

/* Which version is wanted. */
struct log_point {
    enum { POINT_NEWEST, POINT_VERSION, POINT_NAME, POINT_TIME } kind;
    int64_t number;   /* The version or snapshot id, or microseconds since 1970 in UTC. */
    const char *name; /* VERSION AS OF a string that is no integer: a branch or a tag. */
};

struct log_request {
    struct work *work;
    const struct storage_roots *roots;
    struct cache *cache;
    struct arena *arena; /* The statement's. */
    const char *path;    /* The dataset's, resolved, with no slash at the end. */
    struct log_point point;
    /* That of the table's writers, if it is known. */
    bool has_time_zone;
    const struct time_zone *time_zone;
};

struct log_format {
    const char *name;     /* As in a dataset's "format". */
    const char *title;    /* As in "a Delta Lake". */
    bool takes_time_zone; /* Its log may hold times on the writer's clock. */
    /* Whether the path is such a table. It fails only if that can't be told. */
    enum status (*detect)(const struct log_request *request, bool *is_table, struct error *err);
    /* Called by every statement. It looks at the storage to learn what is newest, reads only what
     * the cache lacks, and gives a sealed snapshot that lasts as long as the request's arena. It
     * fails with STATUS_UNSUPPORTED for a feature that it doesn't know, and with
     * STATUS_INVALID_QUERY for a point that the table lacks. */
    enum status (*open)(const struct log_request *request, const struct log_snapshot **snapshot,
                        struct error *err);
    /* What the log tells of a column that isn't constant, deleted rows included. The zone starts
     * zeroed, and its values have the schema's type and may lie in the arena. The answer is
     * remembered with the snapshot. Any thread may call these two. */
    void (*file_zone)(const struct log_snapshot *snapshot, const struct logged_file *file,
                      int column, struct arena *arena, struct zone *zone);
    /* Optional: false if the file can hold none of these values, as by its hash bucket. */
    bool (*may_contain)(const struct log_snapshot *snapshot, const struct logged_file *file,
                        int column, const struct value *values, size_t value_count);
};

/* formats.c. By name, ignoring letter case, or NULL. */
const struct log_format *log_format_find(const char *name);
void log_format_append_names(struct arena *arena, struct name_list *names);
/* *format is NULL if the path is no table. */
enum status log_format_detect(const struct log_request *request, const struct log_format **format,
                              struct error *err);

/* The rest is for the formats. */

/* Appends the file's present version, if there is such a file. */
enum status log_look_for(const struct log_request *request, const char *path,
                         struct file_list *files, struct error *err);

/* Names a data or delete file by its absolute path or URL, which is copied into the arena, and
 * checks that against the roots. Only if bytes is -1 does it ask the storage. `stamp` is
 * anything else that the log records and that tells files of one name apart, or 0. */
enum status log_name_file(const struct log_request *request, const char *path, int64_t bytes,
                          int64_t stamp, struct arena *arena, struct file_stat *stat,
                          struct error *err);

void log_seal_run(struct deletion_run *run, struct arena *arena);
/* Finishes a snapshot whose other fields are set. The arena is the one that holds it. */
enum status log_seal(struct log_snapshot *snapshot, struct arena *arena, struct error *err);

/* Finds, or makes with `fill`, something that follows from one version of a file and from
 * `aspect`: a parsed manifest, or a snapshot. It is kept for later statements, and pinned as long
 * as `holder`, which may be the arena of another such item. */
enum status log_remember(const struct log_request *request, enum cache_shelf shelf,
                         const struct file_stat *file, uint64_t aspect, cache_fill_fn *fill,
                         void *state, struct arena *holder, void **object, struct error *err);
