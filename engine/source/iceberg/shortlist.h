/* engine/source/iceberg/shortlist.h: the few files of a metadata folder that need a closer look,
 * going by their names and by version-hint.text. All is in the request's arena.
 *
 * A table with no catalog commits by renaming a file to v<number>.metadata.json, so the highest
 * number is current, and the hint may lag. With a catalog, each attempt to commit writes
 * <number>-<uuid>.metadata.json, and only the catalog knows which won. */
#pragma once

#include "base/map.h"
#include "engine/source/log/log.h"

#define HINT_NAME "version-hint.text"
/* The most files that are read to find the current one. */
#define MAX_RIVALS 100

struct shortlist {
    struct file_list hint;    /* None or one. */
    struct file_list leaders; /* Those with the highest number, in either naming. */
    struct file_list parents; /* A catalog's with the number before. Only their paths are fresh. */
    struct file_list strangers; /* Where a new table or another line of commits would show. */
    struct map lists;           /* The names that look like those of manifest lists. */
};

/* Whether a path has a metadata file's name, and whether it is one that a catalog gives. */
bool metadata_is_file(const char *path);
bool metadata_is_by_catalog(const struct file_stat *file);
/* Whether a catalog gave both names, and numbered the first one below the second. */
bool metadata_is_just_below(const char *lower_path, const char *path);

enum status shortlist_find(const struct log_request *request, struct shortlist *shortlist,
                           struct error *err);
/* For a shortlist that has a hint. It may add or drop leaders, and appends to `named` a file that
 * the hint names and that is no leader. */
enum status shortlist_follow_hint(const struct log_request *request, struct shortlist *shortlist,
                                  struct file_list *named, struct error *err);
