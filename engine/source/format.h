/* engine/source/format.h: what a file format provides. Each is a folder and a row in formats.c.
 *
 * A format only cuts a file into units and decodes columns. The scan (engine/source/source.h)
 * does the rest for all of them: pruning, filters, late decoding, the cache, partition columns.
 *
 *     file --layout--> units --load--> rows 0..n of one unit --read--> vectors
 *
 * A unit is one task's work, about a millisecond or a few: a row group or part of one, or a range
 * of text. Which rows are in it depends only on the file and the reading. The scan adds the
 * file's name to errors, so messages here need not hold it. */
#pragma once

#include "base/json.h"
#include "engine/storage/remote.h"
#include "engine/vector/zone.h"

struct time_zone;

/* The most columns in a dataset. */
#define SOURCE_MAX_COLUMNS 20000

/* A place is a number that finds a row in its file: the row's own from 0 or, in text, the offset of
 * its first byte. Indexes store places. A file that can only be read from its front has none. */
#define PLACE_NONE (-1)

/* Where a column, or a part of one, lies in the files. A file's narrower type is widened. */
struct field_mapping {
    const char *name; /* In the schema. Unused for a list's element and a map's key and value. */
    int32_t id;       /* The Parquet field id, or FIELD_ID_NONE. */
    /* What files may call it. These count where the file or this mapping has no ids. */
    struct name_list stored_names;
    int child_count; /* One for each of the type's fields. */
    const struct field_mapping *children;
};

#define FIELD_ID_NONE INT32_MIN

/* How a dataset's files are read. Immutable. */
struct reading {
    const struct format *format;
    struct schema schema;  /* The columns that come from inside the files. */
    const json_t *options; /* As infer settled them. */
    const void *settings;  /* What prepare made of those. */
    /* One for each column, in a table with a log. Otherwise NULL, and columns go by name. */
    const struct field_mapping *mappings;
    /* That of the times which name none, in the files or in their folders. NULL is UTC. */
    const struct time_zone *time_zone;
};

/* One registration. Everything that infer makes is in the arena. */
struct inference {
    struct work *work;
    struct arena *arena;
    struct file_list files; /* At least one. */
    /* In: the user's options, to be checked. Out: with everything that was inferred added, so
     * that reading needs no more guesses. */
    json_t *options;
    /* In: the declared schema, to be checked against the files, or none. Out: the schema. */
    struct schema schema;
    const char **notes; /* Out, optional: for each column a remark for the user, or NULL. */
};

struct unit {
    int64_t row_count; /* -1 until the unit is loaded, in formats that don't record it. */
    int64_t bytes;     /* Its share of the file. */
};

/* How one version of a file divides. It is remembered between queries and shared by threads. */
struct file_layout {
    size_t unit_count;
    const struct unit *units;
    bool is_sequential; /* Part of loading a unit can only follow that of the one before. */
    /* Columns of the file that the schema lacks. */
    struct name_list unknown_columns;
    void *detail; /* The format's. It must guard any part that it changes later. */
};

/* The statistics of some consecutive rows of a unit. A page ends where the next begins. */
struct page_zone {
    uint32_t first_row;
    struct zone zone;
};

/* Which rows of the loaded unit to decode: of the span_rows that start at first_row, all or, if
 * rows is set, only first_row + rows[i] for each i below count. rows ascend. */
struct row_choice {
    uint32_t first_row, span_rows; /* span_rows is at most BATCH_ROWS. */
    const uint32_t *rows;
    uint32_t count; /* At least 1. Equal to span_rows when rows is NULL. */
    /* Unless it is 0, the unit's rows from here on are unlikely to be asked for. */
    uint32_t end_row;
};

/* One scan's use of one file. Threads share it. */
struct open_file {
    struct file *file;
    const struct file_layout *layout;
    const struct reading *reading;
    void *shared; /* From the format's open. */
};

/* What a reader counts. The scan takes and clears these as it goes. */
struct read_counts {
    int64_t bytes;    /* Read from the file. */
    int64_t bad_rows; /* Rows skipped by load, and values made NULL by read, under on_error. */
};

struct reader_setup {
    struct work *work;
    const struct reading *reading;
    struct arena *arena; /* The reader's own, for its whole life. Release blocks by arena_defer. */
    struct read_counts *counts;
    /* The schema positions that may be read, ascending. */
    const int *columns;
    int column_count;
    /* The rows only feed estimates: a unit may be loaded from a guessed start, or in part. */
    bool sampling;
};

/* `column` is always a position in the reading's schema. A file that lacks it reads as NULL. */
struct format {
    const char *name;
    const char *extensions; /* Separated by spaces, without dots or compression suffixes. */
    /* Relative cost of one byte of the file to a scan, with Parquet at 1, and whether a scan pays
     * only for the columns that it reads. */
    double cost_per_byte;
    bool columnar;

    enum status (*infer)(struct inference *inference, struct error *err);
    /* Optional. Sets reading->settings from its options and schema. */
    enum status (*prepare)(struct arena *arena, struct reading *reading, struct error *err);
    /* Everything goes in the arena, whose size is charged to the metadata cache. It may not point
     * into the reading, which the layout outlives; types there are passed again where needed. */
    enum status (*layout)(struct file *file, const struct reading *reading, struct arena *arena,
                          struct file_layout *layout, struct error *err);

    /* Optional: state that the readers of one file share during one scan. */
    enum status (*open)(struct open_file *file, struct work *work, struct error *err);
    void (*close)(struct open_file *file);

    /* A reader belongs to one thread, and serves any number of files and units in turn. */
    enum status (*start)(const struct reader_setup *setup, void **reader, struct error *err);
    /* Makes a unit the current one and gives its row count, which may be 0. Units are loaded
     * nearly in order by several threads, but any may be left out. */
    enum status (*load)(void *reader, struct open_file *file, size_t unit, uint32_t *row_count,
                        struct error *err);
    /* Decodes choice->count rows into a vector of any form and of the schema's type. Within a load
     * the spans asked of one column ascend, and may leave gaps. The vector may point into scratch,
     * and into the reader until that column is next read or another unit is loaded. */
    enum status (*read)(void *reader, int column, const struct row_choice *choice,
                        struct arena *scratch, struct vector *out, struct error *err);

    /* The place where a unit's rows begin. Where `vouch` is set, only once the unit is loaded. */
    int64_t (*unit_start)(const struct file_layout *layout, size_t unit);
    /* The unit that has the place, or a number past the last one's. */
    size_t (*unit_at)(const struct file_layout *layout, int64_t place);
    /* Appends the parts of the file that reading the column in the unit is likely to touch. A
     * format that isn't columnar gives those of all columns. */
    void (*unit_ranges)(const struct file_layout *layout, size_t unit, int column,
                        struct arena *arena, struct byte_ranges *ranges);
    /* These three are for a format whose places aren't row numbers. The first gives the place of a
     * row of the loaded unit, and the second makes such a row alone the current unit. The third is
     * told what unit_start once gave, so that loading the unit needs none before it. */
    int64_t (*row_place)(void *reader, uint32_t row);
    enum status (*load_row)(void *reader, struct open_file *file, int64_t place, struct error *err);
    void (*vouch)(const struct file_layout *layout, int64_t unit_start);

    /* The rest are optional. A zone's values have the schema's type and may borrow from the
     * layout or the arena. */
    void (*unit_zone)(const struct file_layout *layout, const struct reading *reading, size_t unit,
                      int column, struct zone *zone);
    /* For estimates: the column's stored bytes in the unit. */
    int64_t (*column_bytes)(const struct file_layout *layout, size_t unit, int column);
    /* Whether decoding the column's part of the unit takes far longer than copying its values. */
    bool (*is_costly)(const struct file_layout *layout, size_t unit, int column);
    /* Does the slow start of reading those columns of the loaded unit, through work_share. What
     * fails is left for `read` to report. */
    void (*start_columns)(void *reader, struct int_list columns, const struct row_choice *choice,
                          struct arena *scratch);
    /* Of the loaded unit. *page_count is 0 when the file has no page index. */
    enum status (*page_zones)(void *reader, int column, struct arena *arena,
                              const struct page_zone **pages, size_t *page_count,
                              struct error *err);
    /* Of the loaded unit: clears *possible if a bloom filter shows that no value is present. */
    enum status (*may_contain)(void *reader, int column, const struct value *values,
                               size_t value_count, bool *possible, struct error *err);
    /* Appends the unknown columns that have come to light in reading, since the layout was made. */
    void (*late_columns)(const struct file_layout *layout, struct arena *arena,
                         struct name_list *names);
};

/* By name, ignoring letter case, or by a path's extension. NULL if there is none. */
const struct format *format_find(const char *name);
const struct format *format_for_path(const char *path);
void format_append_names(struct arena *arena, struct name_list *names);
/* By its extension or, failing that, by how it starts. *format is NULL if neither tells. */
enum status format_for_file(const struct file_stat *stat, const struct format **format,
                            struct error *err);
/* Whether it ends in .gz or the like. */
bool path_is_compressed(const char *path);
/* Whether its extension is a format's, a compression's, or one that data of any format may have. */
bool path_is_data(const char *path);

#define FORMAT_MARK_BYTES 16
/* Fails, and says what to do, if a file that starts so is of a well-known kind that we can't read.
 */
enum status format_refuse_foreign(const char head[FORMAT_MARK_BYTES], struct error *err);
