/* engine/storage/remote/objects.h: the calls of storage.h for URLs. Their paths have been resolved
 * and checked against the roots. */
#pragma once

#include "engine/storage/copy.h"
#include "engine/storage/glob.h"
#include "engine/storage/remote.h"
#include "engine/storage/remote/xml.h"

/* list.c */

/* Sets the stamps that stand for an ETag, which may be empty, and a time of modification. */
void remote_set_version(struct file_stat *file, const char *etag, int64_t modified_ns);

enum status remote_stat(struct work *work, const struct storage_roots *roots, const char *path,
                        struct arena *arena, struct file_stat *file, struct error *err);
enum status remote_list(struct work *work, const struct storage_roots *roots, const char *path,
                        struct arena *arena, struct file_list *files, bool *passes_log,
                        struct error *err);
enum status remote_entries(struct work *work, const struct storage_roots *roots, const char *folder,
                           const char *after, struct arena *arena, struct file_list *files,
                           struct error *err);

/* Every object below a folder, at any depth and of any name. */
enum status remote_keys(struct work *work, const char *folder, struct arena *arena,
                        struct file_list *files, struct error *err);

struct request;
/* Runs a request to S3. Unless `answer` is NULL, it gives the elements of the answer. */
enum status remote_ask(struct work *work, const struct request *request, struct arena *arena,
                       struct xml_elements *answer, struct error *err);

/* write.c. The first passes over copies to local paths. */
enum status remote_copy(struct work *work, struct copy_list copies, struct error *err);
enum status remote_remove(struct work *work, const char *folder, struct error *err);
/* What the query of an upload in parts starts with. */
#define UPLOAD_QUERY "uploadId="
/* Deletes an object or, given its query, an upload. One that is gone is no failure. */
enum status remote_delete(struct work *work, const char *path, const char *query,
                          struct error *err);

/* fetch.c. What an open file has fetched because it was read. Start from zeros. */
#define RECENT_FETCHES 4
struct recent_fetches {
    _Atomic(struct fetch *) fetches[RECENT_FETCHES];
    atomic_uint count;
};

enum status remote_read(const struct file_stat *stat, struct recent_fetches *recent, int64_t offset,
                        size_t bytes, char *into, struct error *err);
void remote_close(struct recent_fetches *recent);
/* Fills the contents of those files that lie behind URLs. */
enum status remote_read_whole(struct work *work, const struct file_stat *files, size_t count,
                              const char **contents, struct error *err);
