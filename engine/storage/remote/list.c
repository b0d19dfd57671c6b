/* engine/storage/remote/list.c: the present versions of objects, one by one or from S3's listings.
 */
#include <stdlib.h>
#include <time.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/hash.h"
#include "engine/storage/remote/objects.h"
#include "engine/storage/remote/pieces.h"
#include "engine/storage/remote/s3_settings.h"
#include "engine/storage/remote/transfer.h"
#include "engine/storage/storage_internal.h"

#define SECOND_NS 1000000000LL
/* Web servers make their ETags from a time in whole seconds. */
#define SETTLE_SECONDS 2
#define MAX_LISTED_PAGES 100000

/* Whether a name is an object or a folder takes a request to learn. These are hashes of names that
 * look like objects and were folders last time. */
static atomic_uint_fast64_t known_folders[256];

struct bucket_listing {
    struct work *work;
    const struct storage_roots *roots;
    struct arena *arena;
    const char *folder;
    const char *start;       /* What the names below the folder start with. */
    const char *after;       /* Or NULL. */
    bool is_flat;            /* Only what lies directly in the folder is wanted. */
    const struct glob *glob; /* If set, only the data files that match. */
    struct file_list found;
    bool has_keys;
    bool *passes_log; /* Or NULL. */
};

void remote_set_version(struct file_stat *file, const char *etag, int64_t modified_ns)
{
    /* Some stores quote it in a header and not in a listing. */
    size_t quote = etag[0] == '"';
    XXH128_hash_t hash = XXH3_128bits(etag + quote, quote ? strcspn(etag + 1, "\"") : strlen(etag));
    file->modified_ns = modified_ns;
    file->changed_ns = (int64_t)(hash.low64 >> 1 | 1);
    file->inode = (int64_t)(hash.high64 >> 1);
}

static enum status describe(const struct response *response, struct arena *arena,
                            struct file_stat *file, struct error *err)
{
    if (response->file_bytes < 0)
        return error_set(err, STATUS_REMOTE_ERROR, "Download the file, or upload it as a dataset.",
                         "cannot read \"%s\": the server does not tell its size", file->path);
    int64_t seconds = MIN(MAX(response->modified_seconds, 0), INT64_MAX / SECOND_NS);
    int64_t now = response->date_seconds > 0 ? response->date_seconds : clock_wall_us() / 1000000;
    file->bytes = response->file_bytes;
    file->etag = response->etag[0] ? arena_strdup(arena, response->etag) : NULL;
    remote_set_version(file, response->etag, seconds * SECOND_NS);
    file->unsettled =
        path_is_s3(file->path) || !seconds ? !file->etag : llabs(now - seconds) < SETTLE_SECONDS;
    /* Then no later look at it shares what is fetched now. */
    if (file->unsettled)
        file->changed_ns = clock_steady_ns() << 1 | 1;
    /* Stamps in whole seconds don't show a second change, so a fresh file comes whole if it can. */
    if ((!file->etag && !seconds) || (file->unsettled && piece_can_hold_whole(file)))
        file->content_hash = NEW(arena, _Atomic uint64_t);
    return STATUS_OK;
}

/* A fresh file that is too large to come whole is read only once a change would show in its stamps.
 */
static enum status await_settling(struct work *work, const struct file_stat *file,
                                  struct error *err)
{
    if (!file->unsettled || file->content_hash || path_is_s3(file->path))
        return STATUS_OK;
    return work_sleep(work, SETTLE_SECONDS * SECOND_NS / 1000, err);
}

static enum status look(struct work *work, const struct request *request, struct arena *arena,
                        struct file_stat *file, long *code, struct error *err)
{
    struct transfer transfer = {*request};
    enum status status = transfer_run(&transfer, work, err);
    transfer_finish(&transfer);
    *code = transfer.response.code;
    TRY(status);
    TRY(describe(&transfer.response, arena, file, err));
    return await_settling(work, file, err);
}

enum status remote_stat(struct work *work, const struct storage_roots *roots, const char *path,
                        struct arena *arena, struct file_stat *file, struct error *err)
{
    *file = (struct file_stat){path, .relative_at = (int)(path_name(path) - path), .roots = roots};
    if (path_is_s3(path) && !*s3_key(path))
        return error_set(err, STATUS_PATH_NOT_FOUND, NULL, "\"%s\" is not a file", path);
    long code;
    enum status status =
        look(work, &(struct request){"HEAD", path, roots}, arena, file, &code, err);
    /* The response to a HEAD gives no reason, and some servers allow only GET. */
    if (status == STATUS_REMOTE_ERROR && code != 0 && (code < 500 || code == 501))
        return look(work, &(struct request){NULL, path, roots, .is_probe = true}, arena, file,
                    &code, err);
    return status;
}

enum status remote_stat_all(struct work *work, struct file_list files, struct arena *arena,
                            struct error *err)
{
    struct transfer *transfers =
        memory_alloc(&work->memory, (size_t)files.count * sizeof *transfers, err);
    if (!transfers)
        return STATUS_OUT_OF_MEMORY;
    for (int i = 0; i < files.count; i++) {
        transfers[i] = (struct transfer){{"HEAD", files.items[i].path, files.items[i].roots}};
        transfer_start(&transfers[i]);
    }
    for (int i = 0; i < files.count; i++) {
        struct error ignored;
        enum status status = transfer_wait(&transfers[i], work, &ignored);
        transfer_finish(&transfers[i]);
        if (status == STATUS_OK)
            describe(&transfers[i].response, arena, &files.items[i], &ignored);
    }
    memory_free(transfers);
    return work_check(work, err);
}

enum status remote_ask(struct work *work, const struct request *request, struct arena *arena,
                       struct xml_elements *answer, struct error *err)
{
    struct transfer transfer = {*request};
    enum status status = transfer_run(&transfer, work, err);
    if (status == STATUS_OK && answer &&
        !(*answer = xml_read(arena, &transfer.response.text)).count)
        status = error_set(err, STATUS_OUT_OF_MEMORY, NULL,
                           "could not parse an answer about \"%s\"", request->path);
    transfer_finish(&transfer);
    return status;
}

/* As in 2024-05-06T07:08:09.123Z. */
static int64_t parse_time_ns(const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest || parts.tm_year < 70 || parts.tm_year > 300)
        return 0;
    double fraction = *rest == '.' ? MIN(strtod(rest, NULL), 0.999) : 0;
    return timegm(&parts) * SECOND_NS + (int64_t)(fraction * 1000 + 0.5) * 1000000;
}

static const char *decode_key(struct arena *arena, const char *text)
{
    char *spaced = arena_strdup(arena, text);
    for (char *plus = spaced; (plus = strchr(plus, '+'));)
        *plus = ' ';
    return path_decode(arena, spaced);
}

static bool is_wanted(const struct bucket_listing *listing, const char *name, int64_t bytes)
{
    if (listing->glob)
        return bytes > 0 && glob_matches(listing->glob, name);
    /* A proxy could take such a key for one outside the folder. */
    if (strstr(name, "../") || strcmp(path_name(name), "..") == 0)
        return false;
    return !listing->is_flat ||
           (*name && !strchr(name, '/') && (!listing->after || strcmp(name, listing->after) > 0));
}

static enum status add_object(struct bucket_listing *listing, const char *name,
                              struct xml_elements fields, struct error *err)
{
    const char *etag = xml_text(fields, "ETag");
    struct file_stat file = {.bytes = strtoll(xml_text(fields, "Size"), NULL, 10),
                             .relative_at = (int)strlen(listing->folder) + 1,
                             .roots = listing->roots};
    if (file.bytes < 0 || !is_wanted(listing, name, file.bytes))
        return STATUS_OK;
    if (listing->found.count == MAX_LISTED_FILES)
        return too_many_files(err);
    file.path = path_join(listing->arena, listing->folder, name);
    if (*etag && !strpbrk(etag, "\r\n"))
        file.etag = arena_printf(listing->arena, *etag == '"' ? "%s" : "\"%s\"", etag);
    /* A data file has the same version as when it is named alone, in whole seconds. */
    int64_t modified_ns = parse_time_ns(xml_text(fields, "LastModified"));
    remote_set_version(&file, etag,
                       listing->glob && *etag ? modified_ns / SECOND_NS * SECOND_NS : modified_ns);
    LIST_PUSH(listing->arena, &listing->found, file);
    return STATUS_OK;
}

static enum status add_page(struct bucket_listing *listing, const char *prefix,
                            struct xml_elements page, struct arena *scratch, struct error *err)
{
    bool is_encoded = strcmp(xml_text(page, "EncodingType"), "url") == 0;
    for (int i = 0, first = 0; i < page.count; i++) {
        if (strcmp(page.items[i].name, "Contents") != 0)
            continue;
        struct xml_elements fields = {page.items + first, i - first};
        const char *key = xml_text(fields, "Key");
        key = is_encoded ? decode_key(scratch, key) : key;
        first = i + 1;
        if (strncmp(key, prefix, strlen(prefix)) != 0)
            continue;
        listing->has_keys = true;
        if (listing->passes_log)
            *listing->passes_log |= name_may_be_log(key + strlen(prefix));
        TRY(add_object(listing, key + strlen(prefix), fields, err));
    }
    return STATUS_OK;
}

static const char *page_query(const struct bucket_listing *listing, const char *prefix,
                              const char *token, struct arena *arena)
{
    struct buffer query = {0};
    if (*token) {
        buffer_append_text(&query, "continuation-token=");
        path_encode(&query, token, "");
        buffer_append_char(&query, '&');
    }
    buffer_printf(&query, "%sencoding-type=url&list-type=2&prefix=",
                  listing->is_flat ? "delimiter=%2F&" : "");
    path_encode(&query, arena_printf(arena, "%s%s", prefix, listing->start), "");
    if (listing->after) {
        buffer_append_text(&query, "&start-after=");
        path_encode(&query, arena_printf(arena, "%s%s", prefix, listing->after), "");
    }
    return buffer_finish(&query, arena);
}

/* Adds a page, and sets the token of the next, or "" after the last. */
static enum status list_page(struct bucket_listing *listing, const char **token,
                             struct arena *scratch, struct error *err)
{
    const char *key = s3_key(listing->folder);
    const char *prefix = *key ? arena_printf(scratch, "%s/", key) : "";
    struct request request = {.path = listing->folder,
                              .query = page_query(listing, prefix, *token, scratch),
                              .answer = "ListBucketResult"};
    struct xml_elements page;
    TRY(remote_ask(listing->work, &request, scratch, &page, err));
    TRY(add_page(listing, prefix, page, scratch, err));
    bool goes_on = strcmp(xml_text(page, "IsTruncated"), "true") == 0;
    const char *next = goes_on ? xml_text(page, "NextContinuationToken") : "";
    if (goes_on && (!*next || strcmp(next, *token) == 0))
        return error_set(err, STATUS_REMOTE_ERROR, "The store must support ListObjectsV2.",
                         "could not list \"%s\": the store does not say where the list goes on",
                         listing->folder);
    *token = arena_strdup(listing->arena, next);
    return STATUS_OK;
}

static enum status list_keys(struct bucket_listing *listing, struct file_list *files,
                             struct error *err)
{
    struct arena *scratch = arena_create(&listing->work->memory);
    const char *token = "";
    enum status status = list_page(listing, &token, scratch, err);
    for (int pages = 1; status == STATUS_OK && *token; pages++) {
        arena_reset(scratch);
        status = pages < MAX_LISTED_PAGES ? list_page(listing, &token, scratch, err)
                                          : too_many_files(err);
    }
    arena_destroy(scratch);
    TRY(status);
    files_append_sorted(listing->arena, files, listing->found);
    return STATUS_OK;
}

enum status remote_entries(struct work *work, const struct storage_roots *roots, const char *folder,
                           const char *after, struct arena *arena, struct file_list *files,
                           struct error *err)
{
    if (!path_is_s3(folder))
        return error_set(err, STATUS_UNSUPPORTED, "Name a file, or give an s3:// URL.",
                         "cannot list \"%s\": HTTP has no folders", folder);
    return list_keys(&(struct bucket_listing){work, roots, arena, folder, "", after, true}, files,
                     err);
}

enum status remote_keys(struct work *work, const char *folder, struct arena *arena,
                        struct file_list *files, struct error *err)
{
    return list_keys(&(struct bucket_listing){work, NULL, arena, folder, ""}, files, err);
}

static enum status list_as_folder(struct bucket_listing listing, struct file_list *files,
                                  struct error *err)
{
    listing.glob = &(struct glob){0};
    TRY(list_keys(&listing, files, err));
    if (listing.has_keys || !*s3_key(listing.folder))
        return STATUS_OK;
    return error_set(err, STATUS_PATH_NOT_FOUND, NULL,
                     "could not find \"%s\": the bucket has no such key or folder", listing.folder);
}

/* In a bucket, an empty object only marks a folder. */
static enum status list_as_object(struct bucket_listing listing, struct file_list *files,
                                  struct error *err)
{
    struct file_stat file;
    TRY(remote_stat(listing.work, listing.roots, listing.folder, listing.arena, &file, err));
    if (file.bytes == 0 && path_is_s3(file.path))
        return error_set(err, STATUS_PATH_NOT_FOUND, NULL, "\"%s\" is empty", file.path);
    LIST_PUSH(listing.arena, files, file);
    return STATUS_OK;
}

/* Without the right to list, S3 denies a key that doesn't exist too. */
static bool may_be_missing(enum status status, const struct error *err)
{
    return status == STATUS_PATH_NOT_FOUND ||
           (status == STATUS_REMOTE_ERROR && strstr(err->message, ACCESS_DENIED));
}

/* A policy may allow a key and not the folder of that name, or the other way round. So both are
 * tried, the likelier first. */
static enum status list_name(struct bucket_listing listing, struct file_list *files,
                             struct error *err)
{
    uint64_t hash = hash_bytes(listing.folder, strlen(listing.folder));
    atomic_uint_fast64_t *known = &known_folders[hash % COUNT_OF(known_folders)];
    bool seems_object = strchr(path_name(listing.folder), '.') && *known != hash;
    enum status first = (seems_object ? list_as_object : list_as_folder)(listing, files, err);
    if (!may_be_missing(first, err))
        return first;
    struct error other;
    enum status second = (seems_object ? list_as_folder : list_as_object)(listing, files, &other);
    if (second == STATUS_OK) {
        *known = seems_object ? hash : 0;
        return STATUS_OK;
    }
    /* Only a listing tells a missing bucket or a missing folder. */
    if (may_be_missing(second, &other) && !(seems_object && first == STATUS_PATH_NOT_FOUND))
        return first;
    *err = other;
    return second;
}

static enum status list_glob(struct bucket_listing listing, struct file_list *files,
                             struct error *err)
{
    struct glob glob;
    struct bucket_listing matching = listing;
    TRY(storage_resolve(listing.roots, glob_split(listing.arena, listing.folder, &glob),
                        listing.arena, &matching.folder, err));
    const char *rest = listing.folder + strlen(matching.folder) + 1;
    matching.start = arena_strndup(listing.arena, rest, strcspn(rest, GLOB_CHARACTERS "\\"));
    matching.glob = &glob;
    TRY(list_keys(&matching, files, err));
    /* The name may be meant as it stands. */
    enum status status = matching.found.count ? STATUS_OK : list_name(listing, files, err);
    return status == STATUS_PATH_NOT_FOUND ? STATUS_OK : status;
}

enum status remote_list(struct work *work, const struct storage_roots *roots, const char *path,
                        struct arena *arena, struct file_list *files, bool *passes_log,
                        struct error *err)
{
    struct bucket_listing listing = {work, roots, arena, path, "", .passes_log = passes_log};
    if (!path_is_s3(path))
        return list_as_object(listing, files, err);
    return strpbrk(path, GLOB_CHARACTERS) ? list_glob(listing, files, err)
                                          : list_name(listing, files, err);
}
