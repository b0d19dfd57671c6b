/* engine/storage/glob.h: which names below a folder are data files, on a disk or in a bucket. */
#pragma once

#include "base/arena.h"

#define GLOB_CHARACTERS "*?[{"

/* A glob's parts below its folder, for fnmatch with FNM_EXTMATCH. "**" stands for any number of
 * folders. Everything below a match of the last part matches, so with no parts, all does. */
struct glob {
    struct name_list parts;
};

/* Says which files' names end as those of data do. Without this call, none does. */
void glob_configure(bool (*is_data_name)(const char *name));

/* Gives the folder before the first wildcard. */
const char *glob_split(struct arena *arena, const char *text, struct glob *glob);
/* Such a file or folder is never data, and a bucket's markers are among them. */
bool name_is_hidden(const char *name);
/* Whether a file is of a kind that people keep beside data, and the glob doesn't ask for it. */
bool glob_skips_file(const struct glob *glob, const char *name);
/* All of the above, for a file's path below the folder. */
bool glob_matches(const struct glob *glob, const char *relative);
