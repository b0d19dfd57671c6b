/* engine/index/index.h: defining, opening and building indexes of every kind. How the optimizer
 * uses one is in candidate.h, and what a kind provides is in kind.h. */
#pragma once

#include "base/fields.h"
#include "catalog/snapshot.h"
#include "engine/index/candidate.h"

/* Those up to INDEX_REFRESH_INCREMENTAL read the dataset's rows. */
enum index_action {
    INDEX_BUILD, /* Creation. */
    INDEX_REFRESH_AUTO,
    INDEX_REFRESH_FULL,
    INDEX_REFRESH_INCREMENTAL,
    INDEX_REFRESH_QUICK,
    INDEX_OPTIMIZE_QUICK,
    INDEX_OPTIMIZE_FULL,
};

/* A new array: [{"name", "description", "takes_included_columns", "takes_sketches"}]. */
json_t *index_describe_kinds(void);

extern const struct field_rule index_definition_rules[];
/* Checks a definition that keeps those rules against its dataset's schema, and gives the one to
 * store. */
enum status index_check(struct planning *planning, const json_t *request, const char *dataset,
                        struct schema schema, json_t **definition, struct error *err);

/* An index's dataset as it is now. */
struct index_source {
    const char *home;
    const struct dataset_entry *dataset;
    const struct table *table;
    const char *root; /* Where a new version goes, or NULL for the home. */
    bool is_optional; /* The statement can go to the dataset if the index's store fails. */
};

/* Compares the index with its dataset's files, reading none. It lives in the planning's arena. */
enum status index_open(struct planning *planning, const struct index_entry *entry,
                       const struct index_source *source, const struct index **index,
                       struct error *err);

/* An index that has no files, from a definition that index_check gave. It makes the offers that it
 * would if it were built and fresh, at costs that come from the dataset's sample. They can't run.
 */
enum status index_open_hypothetical(struct planning *planning, const json_t *definition,
                                    const struct index_source *source, const struct index **index,
                                    struct error *err);
/* The size that such an index's files would have. */
int64_t index_estimate_bytes(struct planning *planning, const struct index *index);

/* The table of its files, if they are local and hold nearly all of the dataset's rows, or else
 * NULL. `picks` says which kinds: those that answer in the dataset's place, or those that find its
 * rows. */
const struct table *index_stand_in(const struct index *index, bool picks);
/* The folder that holds the files of its version: an absolute path, or a URL. */
const char *index_location(struct arena *arena, const char *home, const struct index_entry *entry);

/* A new object: {"schema", "rows", "bytes", "num_buckets"?, "drift", "problem"?}. */
json_t *index_measure(const struct index *index);
/* Whether the action would change anything. */
bool index_needs(const struct index *index, enum index_action action);
/* Whether some file of the dataset has changed too lately for its stamps to be trusted. */
bool index_source_is_unsettled(const struct index *index);

/* Writes the next version into `folder`, which is relative to the home, and gives its content. On
 * failure no folder is left. */
enum status index_build(struct planning *planning, const struct index *index,
                        enum index_action action, const char *folder, json_t **content,
                        struct error *err);
