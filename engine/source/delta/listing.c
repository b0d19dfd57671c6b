/* engine/source/delta/listing.c: the names in _delta_log, where V is a version of 20 digits.
 *
 *     V.json                               a commit
 *     V.checkpoint.parquet                 a classic checkpoint
 *     V.checkpoint.PART.COUNT.parquet      a part of one, with 10 digits for each number
 *     V.checkpoint.UUID.json or .parquet   a V2 checkpoint
 *
 * Checksums and compacted commits add nothing to these. */
#include <inttypes.h>

#include "base/fields.h"
#include "engine/function/parse.h"
#include "engine/source/delta/delta.h"
#include "engine/storage/path.h"

#define VERSION_DIGITS 20
#define PART_DIGITS 10
#define UUID_BYTES 36
#define MAX_HINT_BYTES (16 * MIB)

const char *delta_log_path(const struct log_request *request, const char *name)
{
    return path_join(request->arena, request->path,
                     arena_printf(request->arena, "_delta_log/%s", name));
}

static bool take_number(const char **at, size_t digits, int64_t *number)
{
    if (strspn(*at, "0123456789") != digits || (*at)[digits] != '.' ||
        !parse_integer(*at, digits, number))
        return false;
    *at += digits + 1;
    return *number < INT64_MAX;
}

/* `parts` gathers the parts of each checkpoint, by its version and their count. */
static void add_checkpoint_file(struct arena *arena, int64_t version, const char *rest,
                                const struct file_stat *file, struct map *parts,
                                struct log_listing *listing)
{
    int64_t part = 1, key[2] = {version, 1};
    bool is_v2 = strcspn(rest, ".") == UUID_BYTES && rest[UUID_BYTES];
    if (is_v2)
        rest += UUID_BYTES + 1;
    else if (take_number(&rest, PART_DIGITS, &part) && !take_number(&rest, PART_DIGITS, &key[1]))
        return;
    /* An empty file is what a writer that failed leaves behind. */
    if ((strcmp(rest, "parquet") != 0 && !(is_v2 && strcmp(rest, "json") == 0)) ||
        file->bytes == 0 || part < 1 || part > key[1])
        return;
    void **slot = map_slot(parts, key, sizeof key);
    struct file_list *found = *slot = *slot && key[1] > 1 ? *slot : NEW(arena, struct file_list);
    LIST_PUSH(arena, found, *file);
    if (found->count == key[1])
        LIST_PUSH(arena, &listing->checkpoints, (struct checkpoint){version, *found});
}

static struct log_listing sort_out(struct arena *arena, struct file_list files)
{
    struct log_listing listing = {files};
    struct map parts = {.arena = arena};
    for (int i = 0; i < files.count; i++) {
        const struct file_stat *file = &files.items[i];
        const char *rest = path_name(file->path);
        int64_t version;
        if (!take_number(&rest, VERSION_DIGITS, &version))
            continue;
        if (strcmp(rest, "json") == 0)
            LIST_PUSH(arena, &listing.commits, (struct commit){version, *file});
        else if (strncmp(rest, "checkpoint.", strlen("checkpoint.")) == 0)
            add_checkpoint_file(arena, version, rest + strlen("checkpoint."), file, &parts,
                                &listing);
    }
    return listing;
}

static enum status probe(const struct log_request *request, const char *name,
                         struct file_list *files, struct error *err)
{
    return log_look_for(request, delta_log_path(request, name), files, err);
}

static enum status probe_commits(const struct log_request *request, int64_t from, int64_t to,
                                 struct file_list *files, struct error *err)
{
    for (int count = -1; count < files->count && from <= to; from++) {
        count = files->count;
        TRY(work_check(request->work, err));
        TRY(probe(request, arena_printf(request->arena, "%020" PRId64 ".json", from), files, err));
    }
    return STATUS_OK;
}

enum status delta_find_hint(const struct log_request *request, struct file_stat *stat,
                            struct error *err)
{
    struct file_list found = {0};
    TRY(probe(request, "_last_checkpoint", &found, err));
    *stat = found.count ? found.items[0] : (struct file_stat){0};
    return STATUS_OK;
}

/* With no listing, only the hint tells a checkpoint's names. */
static enum status probe_from_hint(const struct log_request *request, const json_t *hint,
                                   struct log_listing *listing, struct error *err)
{
    struct arena *arena = request->arena;
    struct file_list files = {0};
    int64_t version = field_integer(hint, "version"), count = field_integer(hint, "parts");
    const char *v2_path = field_text(field_get(hint, "v2Checkpoint"), "path");
    const char *stem = arena_printf(arena, "%020" PRId64 ".checkpoint", version);
    if (v2_path || count <= 1)
        TRY(probe(request,
                  v2_path ? path_name(arena_printf(arena, "/%s", v2_path))
                          : arena_printf(arena, "%s.parquet", stem),
                  &files, err));
    for (int64_t part = 1; count > 1 && part <= count && part == files.count + 1; part++)
        TRY(probe(
            request,
            arena_printf(arena, "%s.%010" PRId64 ".%010" PRId64 ".parquet", stem, part, count),
            &files, err));
    TRY(probe_commits(request, version + 1, INT64_MAX - 1, &files, err));
    *listing = sort_out(arena, files);
    return STATUS_OK;
}

/* A hint is rewritten in place, so it may be caught halfway. One that is of no use is NULL. */
static const json_t *read_hint(const struct log_request *request, const struct file_stat *stat)
{
    const char *text;
    struct error ignored;
    if (!stat->path || stat->bytes > (int64_t)MAX_HINT_BYTES ||
        storage_read(request->work, stat, 1, request->arena, &text, &ignored) != STATUS_OK)
        return NULL;
    return json_hold(request->arena, json_loads(text, 0, NULL));
}

/* For a log whose first commit was cleaned up: goes back from the hinted checkpoint for as long as
 * there are commits. Of the older checkpoints, only classic ones have names that can be guessed. */
static enum status probe_around_hint(const struct log_request *request, struct file_list *files,
                                     struct error *err)
{
    struct arena *arena = request->arena;
    struct file_stat hint_file;
    TRY(delta_find_hint(request, &hint_file, err));
    const json_t *hint = read_hint(request, &hint_file);
    int64_t hinted = field_integer(hint, "version");
    if (hinted <= 0 || hinted == INT64_MAX)
        return STATUS_OK;
    struct file_list older = {0};
    for (int64_t version = hinted, count = -1; version > 0 && count < older.count; version--) {
        TRY(work_check(request->work, err));
        if (version < hinted)
            TRY(probe(request, arena_printf(arena, "%020" PRId64 ".checkpoint.parquet", version),
                      &older, err));
        count = older.count;
        TRY(probe_commits(request, version, version, &older, err));
    }
    for (int i = older.count - 1; i >= 0; i--)
        LIST_PUSH(arena, files, older.items[i]);
    struct log_listing newer;
    TRY(probe_from_hint(request, hint, &newer, err));
    for (int i = 0; i < newer.files.count; i++)
        LIST_PUSH(arena, files, newer.files.items[i]);
    return STATUS_OK;
}

enum status delta_list(const struct log_request *request, int64_t from, struct log_listing *listing,
                       struct error *err)
{
    struct arena *arena = request->arena;
    struct file_list files = {0};
    if (!path_is_http(request->path))
        TRY(storage_entries(request->work, request->roots,
                            path_join(arena, request->path, "_delta_log"),
                            arena_printf(arena, "%020" PRId64, from), arena, &files, err));
    else
        TRY(probe_commits(request, from, INT64_MAX - 1, &files, err));
    if (path_is_http(request->path) && from == 0 && files.count == 0)
        TRY(probe_around_hint(request, &files, err));
    *listing = sort_out(arena, files);
    return STATUS_OK;
}

enum status delta_list_since(const struct log_request *request, const char *path, int64_t from,
                             int64_t to, struct log_listing *listing, struct error *err)
{
    /* One request lists a bucket from any name on, but a folder can only be read whole. */
    if (path_is_s3(request->path) && from < to)
        return delta_list(request, from, listing, err);
    struct file_list files = {0};
    TRY(probe(request, path_name(path), &files, err));
    if (files.count > 0)
        TRY(probe_commits(request, from + 1, MIN(to, INT64_MAX - 1), &files, err));
    *listing = sort_out(request->arena, files);
    return STATUS_OK;
}

enum status delta_list_for(const struct log_request *request, const struct file_stat *hint_file,
                           int64_t version, struct log_listing *listing, struct error *err)
{
    const json_t *hint = read_hint(request, hint_file);
    int64_t from = field_integer(hint, "version");
    if (field_get(hint, "version") && from >= 0 && from <= version && from < INT64_MAX) {
        TRY(path_is_http(request->path) ? probe_from_hint(request, hint, listing, err)
                                        : delta_list(request, from, listing, err));
        if (listing->checkpoints.count > 0 && listing->checkpoints.items[0].version <= version)
            return STATUS_OK;
    }
    return delta_list(request, 0, listing, err);
}
