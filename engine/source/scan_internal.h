/* engine/source/scan_internal.h: the parts of a scan.
 *
 *     scan_plan.c    which files and units may hold rows that pass
 *     scan_pick.c    which units or rows an index picks
 *     scan_log.c     which files a table's log rules out, and which rows it has deleted
 *     scan.c         the scan's life, and one morsel's way from unit to batches
 *     scan_ahead.c   fetches from remote files what the morsels to come will read
 *     scan_filter.c  the filters, as steps that each narrow a span's rows
 *     scan_column.c  a column of the current unit: from the cache, or from the format's reader */
#pragma once

#include <pthread.h>

#include "engine/expr/evaluate.h"
#include "engine/source/chunk.h"
#include "engine/source/pick.h"
#include "engine/source/table.h"

/* One column of one file in the cache: a chunk for each unit, filled as scans go by. */
struct stripe;

struct scan_file {
    size_t index;                 /* In the table. */
    const struct file_pick *pick; /* Or NULL for all of it. */
    const struct file_layout *layout;
    atomic_size_t morsels_left; /* At 0 the file is closed. */
    pthread_mutex_t mutex;      /* Guards opening it and finding its stripes. */
    struct open_file opened;
    bool is_counted;
    /* By the request's column, then one for the units' row counts. NULL when not caching. */
    struct cache_item **stripes;
};

struct row_range {
    uint32_t first, end;
};

struct morsel {
    uint32_t file; /* In the scan's files. */
    uint32_t unit;
    const struct place_range *rows; /* If set, only these of the unit's. */
    uint32_t row_count;
    uint32_t more_units;     /* How many after `unit` it also has. */
    struct row_range window; /* Unless its end is 0, only these. */
};

/* Filters on the same columns, which run together. */
struct filter_step {
    struct expr_list terms;
    const struct expr *filter; /* All of them. */
    struct int_list columns;   /* Of the request. */
    bool is_hint, can_fail, can_prune;
    bool is_range; /* It passes just the integers from low to high. */
    int64_t low, high;
};
struct filter_steps LIST_OF(struct filter_step);

struct scan {
    const struct scan_request *request;
    struct work *work;
    struct scan_totals *totals;
    struct arena *arena;
    struct filter_steps steps; /* Those that can fail are last, in the request's order. */
    struct scan_file *files;
    size_t file_count;
    struct morsel *morsels;
    size_t morsel_count;
    struct scan_lane **lanes;
    struct scan_ahead *ahead; /* NULL for local files. */
};

enum column_source { FROM_UNDECIDED, FROM_CONSTANT, FROM_CHUNK, FROM_READER };

struct lane_column {
    enum column_source source; /* For the current unit. */
    const struct chunk *chunk;
    struct value constant;
    bool was_read;   /* From a remote file, in the current unit. */
    bool has_vector; /* Whether the lane's vector of it holds the span's chosen rows. */
};

struct lane_step {
    const struct filter_step *step;
    struct evaluator *evaluator;
    bool passes_unit;         /* Every row of the current unit is known to pass. */
    double rows_in, rows_out; /* Lately. */
    double row_ns;            /* 0 until it has been timed. */
    uint32_t resting_spans;   /* A hint that rejects little is left out for this many. */
};

/* One thread's part of a scan. */
struct scan_lane {
    struct scan *scan;
    struct arena *arena;
    void *reader;
    struct read_counts counts;
    struct lane_step *steps; /* In running order. */
    uint64_t span_count;
    struct lane_column *columns;
    struct vector *vectors;
    struct delete_finder *deletes; /* Made on first use. */
    /* The current unit. */
    struct scan_file *file;
    uint32_t unit, row_count;
    bool is_loaded;
    bool wants_help;     /* It is so late in the scan that other lanes will be idle. */
    bool reads_part;     /* Pruning has left only some of its pages. */
    struct fetch *fetch; /* Of columns that were not fetched ahead, or NULL. */
    struct arena *scratch;
};

/* scan_plan.c. Sets files and file_count to those that folder names and buckets don't rule out. */
void scan_choose_files(struct scan *scan);
/* Whether the file's statistics allow a row of the unit to pass. */
bool scan_unit_may_match(const struct scan *scan, const struct scan_file *file, size_t unit);
/* The zone of a request's column in a unit, by the file's statistics. */
void scan_unit_zone(const struct scan *scan, const struct scan_file *file, size_t unit, int column,
                    struct zone *zone);

/* Cuts the morsels of a short scan smaller where the cache allows, so that lanes end together. */
void scan_split_morsels(struct scan *scan);

/* scan.c. Yields a morsel's passing rows. */
enum status lane_scan(struct scan_lane *lane, struct morsel morsel, scan_yield_fn *yield,
                      void *state, struct error *err);

/* scan_ends.c. Yields the request's ends of one of the scan's files. */
enum status lane_scan_ends(struct scan_lane *lane, uint32_t file, scan_yield_fn *yield, void *state,
                           struct error *err);

/* scan_pick.c. Drops the files of which the table's picker, if it has one, leaves nothing. */
enum status scan_pick_files(struct scan *scan, struct error *err);
/* For a file that has a pick: whether the morsel's unit is picked. It sets the morsel's rows. Ask
 * in the order of the units, with a cursor that starts at 0. */
bool scan_pick_unit(const struct scan *scan, const struct scan_file *file, size_t *cursor,
                    struct morsel *morsel);

/* scan_log.c. Drops the files that the log's statistics rule out. */
void scan_choose_logged_files(struct scan *scan);
/* Reads, in parallel, the remote deletes and long runs of delete files that the morsels need. */
enum status scan_load_slow_deletes(struct scan *scan, struct error *err);
/* Gives a layout of one unit to each file of which the log tells all that the scan asks: its
 * constants and its row count. Such a file is never opened. */
void scan_lay_out_logged_files(struct scan *scan);
/* Narrows a choice of the current unit's rows to those not deleted; its count may become 0. */
enum status lane_drop_deleted(struct scan_lane *lane, struct row_choice *choice, struct error *err);

/* scan_ahead.c. The last three are only for a scan whose `ahead` is set. */
enum status scan_ahead_load_layouts(struct scan *scan, struct error *err);
void scan_ahead_open(struct scan *scan);
void scan_ahead_close(struct scan *scan);
/* Moves the window on, and waits for what was fetched for the morsel. */
enum status scan_ahead_enter(struct scan *scan, size_t morsel, struct error *err);
/* Before a column is read. If it may have been left out, all that the unit lacks is fetched. */
void lane_fetch_column(struct scan_lane *lane, int column);
void scan_ahead_leave(struct scan_lane *lane, size_t morsel);

/* scan_filter.c */
struct filter_steps filter_steps_create(struct arena *arena, const struct scan_request *request);
void lane_start_steps(struct scan_lane *lane);
/* Narrows a choice of all of a span's rows to those that pass; its count may become 0. */
enum status lane_filter(struct scan_lane *lane, struct row_choice *choice, struct error *err);

/* scan_column.c */
/* Whether, for now, the cache has all that the scan reads of a morsel's unit. */
bool scan_unit_is_cached(struct scan *scan, struct morsel morsel);
/* Counts the file and finds what the cache has of it, once. */
enum status scan_enter_file(struct scan *scan, struct scan_file *file, struct error *err);
bool scan_file_has_chunk(const struct scan_file *file, int column, uint32_t unit);
/* Makes a morsel's unit the current one and finds what the cache has of it, reading nothing. */
enum status lane_enter_unit(struct scan_lane *lane, struct morsel morsel, struct error *err);
/* Follows every lane_enter_unit, also one that failed. The unit's chunks may then be freed. */
void lane_leave_unit(struct scan_lane *lane);
/* Sets row_count, loading the unit only if that is the only way to know. */
enum status lane_count_rows(struct scan_lane *lane, struct error *err);
enum status lane_load(struct scan_lane *lane, struct error *err);
/* Loads just the row at that place, as row 0, in a format that can. The cache plays no part. */
enum status lane_load_row(struct scan_lane *lane, int64_t place, struct error *err);
/* If the lane wants help, lets others start the output columns that are still undecided. */
enum status lane_share_columns(struct scan_lane *lane, const struct row_choice *choice,
                               struct error *err);
/* Settles where a column comes from, and may put it in the cache. */
enum status lane_decide(struct scan_lane *lane, int column, const struct row_choice *choice,
                        struct error *err);
/* Fills lane->vectors[column] with the chosen rows, unless it holds them already. */
enum status lane_read(struct scan_lane *lane, int column, const struct row_choice *choice,
                      struct error *err);
/* Adds the current file's name to an error of its reader. */
enum status lane_blame_file(struct scan_lane *lane, enum status status, struct error *err);
