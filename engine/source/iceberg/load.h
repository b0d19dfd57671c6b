/* engine/source/iceberg/load.h: reading the manifests of one snapshot. */
#pragma once

#include "engine/source/iceberg/manifest.h"
#include "engine/source/iceberg/schema.h"

/* A data or delete file of a snapshot. Its entry's stat says where it lies now. */
struct live_file {
    const struct manifest_entry *entry;
    const struct partition_spec *spec;
};

struct live_files LIST_OF(struct live_file);

/* Appends the snapshot's files, oldest manifest first. It reads only the manifests that the cache
 * lacks, many at once. The lists lie in `scratch`, and what they point to lasts with `holder`. */
enum status load_live_files(const struct log_request *request, const struct metadata *metadata,
                            const struct metadata_snapshot *snapshot, struct arena *scratch,
                            struct arena *holder, struct live_files *data,
                            struct live_files *deletes, struct error *err);

/* Where a file lies now that the metadata names. The path is in the request's arena. */
enum status load_place(const struct log_request *request, const struct metadata *metadata,
                       const char *logged, const char **path, struct error *err);
