/* engine/storage/copy.h: putting finished files in another folder or a bucket, and removing them
 * there. Nothing here checks a root. Any thread may call, outside a task. */
#pragma once

#include "engine/storage/storage.h"

struct copy {
    struct file_stat from; /* A file that never changes: a path and a size are enough. */
    const char *to;        /* In a folder that exists, or an s3:// URL. */
    bool replaces;         /* In a bucket. Otherwise a file that is there is STATUS_CONFLICT. */
    const char *home;      /* If set, an upload in parts is claimed there. */
};
struct copy_list LIST_OF(struct copy);

/* Copies many files at once, by a hard link or within the store where that can be done. Local
 * copies are synced, but not their folders. An object appears whole or not at all. */
enum status storage_copy(struct work *work, struct copy_list copies, struct error *err);

/* Removes a folder with all in it, and in a bucket also the uploads that were begun there. A
 * missing one is no failure. */
enum status storage_remove(struct work *work, const char *folder, struct error *err);
