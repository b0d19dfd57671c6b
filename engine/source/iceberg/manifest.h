/* engine/source/iceberg/manifest.h: the records of manifest lists and manifests. Nothing here
 * depends on the table's schema, so a parsed manifest serves every snapshot that has it. */
#pragma once

#include "engine/source/iceberg/avro.h"
#include "engine/source/iceberg/transform.h"
#include "engine/storage/storage.h"

/* The field of a position delete file that holds the data file's path. */
#define FILE_PATH_FIELD_ID 2147483546

#define SPEC_UNKNOWN (-1)

/* A record of a manifest list. */
struct listed_manifest {
    const char *path;
    int64_t bytes, live_count; /* -1 if unknown. */
    int64_t spec_id;
    int64_t sequence, snapshot_id; /* What its new entries inherit. */
};

struct manifest_list LIST_OF(struct listed_manifest);

enum entry_content { CONTENT_DATA, CONTENT_POSITION_DELETES, CONTENT_EQUALITY_DELETES };

struct column_metrics;

/* A live data or delete file. */
struct manifest_entry {
    const char *path;      /* As logged. */
    struct file_stat stat; /* Parsing gives only the logged size. */
    enum entry_content content;
    int metric_count;
    int64_t sequence, snapshot_id, row_count;
    /* Two files of a spec are in one partition exactly if these bytes are equal. */
    struct thrift_bytes partition;
    const struct column_metrics *metrics;
    struct int_list equality_ids; /* Ascending. */
    const char *referenced_path;  /* The one data file that a position delete is for, or NULL. */
};

struct manifest {
    int64_t spec_id;
    /* By field of the spec. Once a column is dropped, writers store no value for the fields that
     * were made from it, and entries have a NULL there that means nothing. */
    bool *stores_field;
    struct LIST_OF(struct manifest_entry) entries;
};

enum status manifest_list_parse(struct avro_reader *reader, struct thrift_bytes file,
                                struct arena *arena, struct manifest_list *list, struct error *err);

/* partition_ids are the field ids of the manifest's spec. The result lies in the arena. */
enum status manifest_parse(struct avro_reader *reader, struct thrift_bytes file,
                           const struct listed_manifest *listed, struct int_list partition_ids,
                           struct arena *arena, struct manifest *manifest, struct error *err);

/* The partition value at that position in the spec, as a single value. No data for a NULL. */
struct thrift_bytes entry_partition_value(const struct manifest_entry *entry, int position);
