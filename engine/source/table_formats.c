/* engine/source/table_formats.c: looks for a table's log in the folders above its files. */
#include "engine/source/table_formats.h"

#include <dirent.h>
#include <fnmatch.h>

#include "base/map.h"
#include "engine/source/format.h"
#include "engine/storage/glob.h"
#include "engine/storage/remote.h"

#define REQUESTS_AT_ONCE 32
#define READ_AS(format) "Give that folder as \"path\" with the format " format

static const struct {
    const char *name, *log_folder, *log_entry, *advice;
    bool has_data_folder; /* Its writers keep to "data", so other folders are not its own. */
} table_formats[] = {
    {"a Delta Lake", "_delta_log", "*", READ_AS("delta")},
    {"an Iceberg", "metadata", "*.metadata.json*", READ_AS("iceberg"), true},
    {"a Hudi", ".hoodie", "*", "Export it as plain Parquet"},
};

static bool folder_holds(const char *folder, const char *pattern)
{
    DIR *directory = opendir(folder);
    if (!directory)
        return false;
    const struct dirent *entry = readdir(directory);
    while (entry && fnmatch(pattern, entry->d_name, 0) != 0)
        entry = readdir(directory);
    closedir(directory);
    return entry != NULL;
}

/* What may not be listed, as above the roots, can't be known to be a table. */
static enum status prefix_holds(struct work *work, const struct storage_roots *roots,
                                struct arena *arena, const char *folder, const char *pattern,
                                bool *holds, struct error *err)
{
    struct file_list files = {0};
    if (storage_entries(work, roots, folder, NULL, arena, &files, err) == STATUS_REMOTE_ERROR &&
        !strstr(err->message, ACCESS_DENIED))
        return STATUS_REMOTE_ERROR;
    for (int i = 0; i < files.count; i++)
        *holds |= fnmatch(pattern, path_name(files.items[i].path), 0) == 0;
    return work_check(work, err);
}

struct suspect {
    const char *folder;
    size_t format;
};

struct search {
    struct work *work;
    const struct storage_roots *roots;
    struct LIST_OF(struct suspect) suspects;
    bool is_remote;
};

/* With `is_aside`, the files lie in a folder below it that is not "data". */
static void add_suspects(struct search *search, struct arena *arena, const char *folder,
                         bool is_aside)
{
    search->is_remote |= path_is_url(folder);
    for (size_t i = 0; i < COUNT_OF(table_formats); i++) {
        if (!is_aside || !table_formats[i].has_data_folder)
            LIST_PUSH(arena, &search->suspects, (struct suspect){folder, i});
    }
}

static enum status look_for_log(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    const struct search *search = state;
    const char *folder = search->suspects.items[task].folder;
    size_t i = search->suspects.items[task].format;
    struct arena *arena = arena_create(&search->work->memory);
    const char *log = path_join(arena, folder, table_formats[i].log_folder);
    const char *entry = table_formats[i].log_entry;
    bool is_table = !path_is_url(log) && folder_holds(log, entry);
    enum status status = path_is_url(log) ? prefix_holds(search->work, search->roots, arena, log,
                                                         entry, &is_table, err)
                                          : STATUS_OK;
    arena_destroy(arena);
    if (status != STATUS_OK || !is_table)
        return status;
    error_set(err, STATUS_UNSUPPORTED, NULL,
              "folder \"%s\" is %s table, which cannot be read as plain files", folder,
              table_formats[i].name);
    return error_hint(err,
                      "Its files hold old versions and deleted rows too. %s, or list the files to "
                      "read one by one.",
                      table_formats[i].advice);
}

static enum status run_search(struct search *search, struct error *err)
{
    return remote_run(search->work, (size_t)search->suspects.count,
                      search->is_remote ? REQUESTS_AT_ONCE : 1, look_for_log, search, err);
}

static bool is_partition(const char *folder)
{
    return strchr(path_name(folder), '=');
}

static bool is_new(struct map *seen, const char *folder)
{
    void **slot = map_slot(seen, folder, strlen(folder)), *before = *slot;
    *slot = seen;
    return !before;
}

enum status refuse_table_formats(struct work *work, struct arena *arena, struct file_list files,
                                 struct error *err)
{
    struct map seen[2] = {{.arena = arena}, {.arena = arena}}; /* By is_aside. */
    struct search search = {work};
    for (int i = 0; i < files.count; i++) {
        const struct file_stat *file = &files.items[i];
        bool is_aside = false;
        search.roots = file->roots;
        for (const char *folder = file->path;
             (folder = path_parent(arena, folder)) && is_new(&seen[is_aside], folder);) {
            /* Partitions are many, and each would take requests. */
            if (!path_is_url(folder) || !is_partition(folder))
                add_suspects(&search, arena, folder, is_aside);
            if (strlen(folder) >= (size_t)file->relative_at || is_partition(folder))
                continue;
            /* A table keeps none of its rows in a hidden folder. */
            const char *name = path_name(folder);
            if (*name == '_' || *name == '.')
                break;
            is_aside = strcmp(name, "data") != 0;
        }
    }
    return run_search(&search, err);
}

/* The folder that a listing of the path would not show to have become a table, or NULL. */
static const char *unlisted_root(struct arena *arena, const char *path)
{
    size_t plain_bytes = strcspn(path, GLOB_CHARACTERS);
    const char *folder = path;
    bool is_narrowed = false;
    if (path[plain_bytes]) {
        folder = path_parent(arena, arena_strndup(arena, path, plain_bytes + 1));
        is_narrowed = path_is_s3(path) && path[plain_bytes - 1] != '/';
    } else if (path_is_http(path) || format_for_path(path)) {
        return NULL;
    }
    if (!folder || (!is_narrowed && !is_partition(folder)))
        return NULL;
    while (folder && is_partition(folder))
        folder = path_parent(arena, folder);
    return folder;
}

enum status refuse_converted(struct work *work, const struct storage_roots *roots,
                             struct arena *arena, const json_t *paths, struct error *err)
{
    struct map seen = {.arena = arena};
    struct search search = {work, roots};
    for (size_t i = 0; i < MAX(json_array_size(paths), 1); i++) {
        const char *path =
            json_string_value(json_is_array(paths) ? json_array_get(paths, i) : paths);
        if (!path || !strpbrk(path, "=" GLOB_CHARACTERS))
            continue;
        TRY(path_resolve(arena, NULL, path, &path, err));
        const char *folder = unlisted_root(arena, path);
        if (folder && is_new(&seen, folder))
            add_suspects(&search, arena, folder, false);
    }
    return search.suspects.count ? run_search(&search, err) : STATUS_OK;
}
