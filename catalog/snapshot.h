/* catalog/snapshot.h: the catalog at one moment. It is immutable and reference-counted, so a
 * statement reads it with no lock, and the index versions and files that it names stay on disk
 * until it is released. Any thread may call these. */
#pragma once

#include "base/base.h"
#include "base/json.h"

struct dataset_entry {
    const char *name;
    /* {"path", "format", "options", "schema", ...}, as engine_infer_dataset settled it. */
    const json_t *definition;
    /* For a dataset kept in the home, its files: [{"path", "bytes"}], relative to the home, which
     * never change. NULL for a registered one. */
    const json_t *files;
    const json_t *statistics; /* From the analyze job, or NULL. */
    const json_t *request;    /* What the user asked for, so that a retry is recognized. */
};

struct view_entry {
    const char *name, *sql;
    const json_t *columns; /* An array of names, or NULL. */
};

struct index_entry {
    const char *name, *dataset;
    const char *state;        /* Of the latest log entry, such as "ACTIVE". */
    const json_t *definition; /* As engine_check_index settled it. */
    /* Whether queries may use it: its latest stable state is ACTIVE. */
    bool usable;
    /* Of the latest stable version. content is NULL until there is one. */
    int64_t version;
    const char *folder;        /* Relative to the home. */
    const json_t *content;     /* From engine_build_index. Only the engine looks inside. */
    const char *stable_state;  /* ACTIVE, DELETED, or DOESNOTEXIST while it is being created. */
    const json_t *old_folders; /* Of earlier versions that await a vacuum: an array, or NULL. */
    const char *job;           /* The one that wrote the latest log entry. */
};

struct snapshot;

struct snapshot *snapshot_retain(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot);

/* By name, ignoring letter case. NULL if there is none. */
const struct dataset_entry *snapshot_find_dataset(const struct snapshot *snapshot,
                                                  const char *name);
const struct view_entry *snapshot_find_view(const struct snapshot *snapshot, const char *name);
const struct index_entry *snapshot_find_index(const struct snapshot *snapshot, const char *name);

/* By position, in order of name. NULL past the last. */
const struct dataset_entry *snapshot_dataset_at(const struct snapshot *snapshot, size_t position);
const struct view_entry *snapshot_view_at(const struct snapshot *snapshot, size_t position);
const struct index_entry *snapshot_index_at(const struct snapshot *snapshot, size_t position);
