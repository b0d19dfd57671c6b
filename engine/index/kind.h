/* engine/index/kind.h: what a kind of index provides, and the bookkeeping that all kinds share.
 *
 * A version of an index is a folder of Parquet files, and its content in the catalog:
 *
 *     {"format_version", "reading": how the dataset was read, "schema", "num_buckets",
 *      "files": [{"name", "bucket", "rows", "bytes", "tail_checksum"}],
 *      "sources": [{"id", "path", "relative_bytes", "bytes", "modified_ns", "changed_ns",
 *                   "inode", "deletes"}],
 *      "location": the folder, if it is outside the home,
 *      "next_source_id",
 *      "drift": {"appended": [a source], "deleted": [an id]}}
 *
 * `sources` are the file versions whose rows the index holds. Each row names its own in the column
 * _data_file_id, so the rows of a file that has since gone can be left out. `drift` is only
 * what a quick refresh last saw: no query relies on it. */
#pragma once

#include "base/map.h"
#include "engine/exec/exec.h"
#include "engine/index/index.h"

#define INDEX_FORMAT_VERSION 1
#define INDEX_LINEAGE_COLUMN "_data_file_id"
#define INDEX_PLACE_COLUMN "_row_place"
#define INDEX_MAX_BUCKETS 4096

struct index_file {
    const char *name;
    uint32_t bucket;
    int64_t rows, bytes;
    uint64_t tail_checksum; /* Whoever writes the file leaves it 0. */
};
struct index_files LIST_OF(struct index_file);
struct table_files LIST_OF(struct table_file);
struct value_list LIST_OF(struct value);

/* A version's content, parsed. Statements share it through the cache. */
struct index_content {
    const json_t *json;
    bool fits_reading;  /* The dataset is still read as it was. */
    struct table table; /* Of the index's own files, by bucket, as a template. */
    struct index_files files;
    struct table_files sources;
    struct map sources_by_path;
    int64_t next_source_id;
    struct outage *outage; /* Of the bucket that holds its files, or NULL. */
};

struct index {
    const struct index_entry *entry;
    const struct index_kind *kind;
    struct index_source source;
    const struct index_content *content; /* NULL before the first version. */
    const struct table *table;           /* Of the index's own files. */
    /* How the dataset has drifted. A rewritten file is in both lists. */
    struct table_files appended; /* With the ids that they would get. */
    struct table_files kept; /* With the ids, and the deletes_id, that they were indexed with. */
    struct value_list deleted_ids;
    const int64_t *file_ids; /* By the dataset's file: its id if it is kept, and otherwise -1. */
};

/* The version that is being made. */
struct index_draft {
    const char *folder; /* Local and absolute. New files are written here. */
    struct schema schema;
    uint32_t bucket_count;
    struct index_files files;
};

/* What a new version is to be made of. */
struct index_inputs {
    /* Files of the dataset whose rows to add. */
    struct table_files sources;
    /* Files of the current version whose rows to write again, less those of deleted_ids. */
    struct table_files rewritten;
    struct value_list deleted_ids;
};

struct index_kind {
    const char *name;
    const char *description; /* One sentence, for someone who is choosing a kind. */
    bool takes_included_columns, takes_sketches; /* In a definition, beside indexed_columns. */
    bool has_buckets;   /* Otherwise its files are all of bucket 0, and num_buckets is 0. */
    bool picks;         /* Queries read the dataset's own files, of which it leaves some parts. */
    bool stores_places; /* Its rows say where in their file the dataset's lie. */
    /* Adds the kind's own fields, checked and completed, to the definition. */
    enum status (*check)(struct planning *planning, const json_t *request, struct schema schema,
                         json_t *definition, struct error *err);
    /* Optional. Says how the rows lie in a table of the index's files. */
    void (*describe)(const json_t *definition, struct arena *arena, struct table *table);
    /* Writes new files and adds them to the draft, which has any that are kept already. It sets the
     * draft's schema, and its bucket count if that is 0. */
    enum status (*write)(struct planning *planning, const struct index *index,
                         const struct index_inputs *inputs, struct index_draft *draft,
                         struct error *err);
    /* index_offer, for an index that is active and fits the reading. */
    enum status (*offer)(struct planning *planning, const struct index *index,
                         const struct plan *scan, struct index_offer *offer, struct error *err);
    /* For a hypothetical index, whose table models the columns that copy_resolve gives. */
    double (*estimate_bytes)(struct planning *planning, const struct index *index);
};

extern const struct index_kind covering_index;

/* Why its files can't be read, or NULL. With `looks`, it checks now that they are all there. */
const char *index_problem(const struct index *index, bool looks);

/* NULL if there is none of that name. */
const struct index_kind *index_kind_find(const char *name);

/* content.c */
enum status index_content_find(struct planning *planning, const struct index *index,
                               const struct index_content **content, struct error *err);
enum status index_content_json(struct planning *planning, const struct index *index,
                               const struct index_draft *draft, struct table_files sources,
                               bool records_drift, json_t **content, struct error *err);
/* Whether the content records the drift that there is now. */
bool index_drift_is_recorded(const struct index *index);

/* The same table over other files. */
const struct table *table_with_files(struct arena *arena, const struct table *table,
                                     struct table_files files);

/* files.c */
enum status index_run(struct planning *planning, const struct plan *plan, struct consumer *consumer,
                      struct error *err);
/* The definition's, or one that suits the dataset's size. */
uint32_t index_choose_bucket_count(struct planning *planning, const struct index *index);
/* Runs a plan that ends in a region, and writes each partition as one file: a bucket's, if the
 * draft has buckets. Columns after those of the draft's schema are left out. */
enum status index_write_partitions(struct planning *planning, const struct index *index,
                                   const struct plan *plan, struct int_list sort_columns,
                                   struct index_draft *draft, struct error *err);

/* hybrid.c: `indexed` is a SCAN that gives the rows of `scan` that the index holds. Adds those of
 * the appended files. */
const struct plan *index_with_appended(struct planning *planning, const struct index *index,
                                       const struct plan *scan, const struct plan *indexed);
/* Adds a filter to a scan of the index's files that drops the rows of those source files. */
enum status index_drop_deleted_rows(struct planning *planning, struct plan *scan,
                                    const struct column *lineage, struct value_list ids,
                                    struct error *err);
/* Adds the rows of the files that are to be written again, whose last column is the lineage. */
enum status index_add_old_rows(struct planning *planning, const struct index *index,
                               const struct index_inputs *inputs, const struct plan **rows,
                               struct error *err);

/* For an index that picks from the dataset's own files, where hybrid scan is only a matter of
 * reading whole those that it hasn't seen. */

/* The share of the dataset's bytes that lie in those. */
double index_appended_share(const struct index *index);
/* Finds a file of the dataset among the sorted lineage of some rows. False if it is appended. */
bool index_rows_of_file(const struct index *index, size_t file, const int64_t *ids, size_t count,
                        size_t *first, size_t *end);
const struct plan *scan_with_picker(struct arena *arena, const struct plan *scan,
                                    const struct picker *picker);
