/* engine/source/iceberg/metadata.h: a table's metadata file. */
#pragma once

#include "base/map.h"
#include "engine/source/log/log.h"

/* The most JSON in a metadata file. */
#define ICEBERG_MAX_METADATA_BYTES (256 * MIB)

#define NO_SNAPSHOT (-1)

struct metadata_snapshot {
    int64_t id, schema_id; /* The schema's is -1 if it isn't recorded. */
    bool has_files;        /* By its summary. */
    const char *manifest_list;
    struct name_list manifests; /* What version 1 may have in place of a list. */
};

/* From that time on, that snapshot was the current one. */
struct history_entry {
    int64_t time_ms, snapshot_id;
};

/* Paths are as logged. Schemas and specs stay JSON, since a snapshot needs few of them and only
 * those may be refused. */
struct metadata {
    struct file_stat file;
    const char *uuid, *location; /* Empty if absent. */
    bool is_in_location;         /* The table writes its metadata to <location>/metadata. */
    bool is_of_nessie;           /* That catalog has branches of its own. */
    int64_t updated_ms, schema_id, spec_id, snapshot_id;
    const json_t *schemas, *specs, *refs, *name_mapping;
    struct LIST_OF(struct metadata_snapshot) snapshots;
    struct LIST_OF(struct history_entry) history;
    struct map earlier_names;  /* The metadata files that led to this one, as far as it recalls. */
    const char *previous_name; /* The last of those, or NULL. */
    int64_t earliest_ms;       /* When the first was written, or 0. */
};

/* Takes JSON that may be gzipped. It sets all but `file`. */
enum status metadata_parse(const char *data, size_t bytes, struct arena *arena,
                           struct metadata *metadata, struct error *err);
/* Through the cache. It lasts as long as the request's arena. */
enum status metadata_load(const struct log_request *request, const struct file_stat *file,
                          const struct metadata **metadata, struct error *err);

/* The snapshot at a point, NULL for a table that has none yet, and the schema to read it with. */
enum status metadata_find_snapshot(const struct metadata *metadata, struct log_point point,
                                   const struct metadata_snapshot **snapshot, int64_t *schema_id,
                                   struct error *err);
