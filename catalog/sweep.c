/* catalog/sweep.c: removes files in the home that the catalog no longer names. What cannot be
 * removed now is found again by the next start, so failures here are not reported. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/disposal.h"
#include "catalog/catalog_internal.h"

static int remove_visited(const char *path, const struct stat *stat, int type, struct FTW *place)
{
    (void)stat, (void)type, (void)place;
    dispose_of_path(path);
    return 0;
}

static void remove_path(const struct catalog *catalog, const char *path)
{
    char full[PATH_MAX];
    if (snprintf(full, sizeof full, "%s/%s", catalog->home, path) >= (int)sizeof full)
        return;
    nftw(full, remove_visited, 16, FTW_DEPTH | FTW_PHYS);
    const char *top_end = strchr(full + strlen(catalog->home) + 1, '/');
    for (char *slash; top_end && (slash = strrchr(full, '/')) > top_end;) {
        *slash = '\0';
        if (rmdir(full) != 0)
            break;
    }
    if (catalog->removed)
        catalog->removed(catalog->removed_state);
}

void catalog_watch_removals(struct catalog *catalog, void (*removed)(void *state), void *state)
{
    catalog->removed = removed;
    catalog->removed_state = state;
}

void catalog_remove_path(struct catalog *catalog, const char *path)
{
    pthread_mutex_lock(&catalog->mutex);
    bool is_spared = catalog->spared_paths;
    if (is_spared)
        json_object_set_new(catalog->spared_paths, path, json_true());
    pthread_mutex_unlock(&catalog->mutex);
    if (!is_spared)
        remove_path(catalog, path);
}

void home_set_doubt(struct catalog *catalog, bool is_in_doubt)
{
    pthread_mutex_lock(&catalog->mutex);
    json_t *due = is_in_doubt ? NULL : catalog->spared_paths, *unused;
    if (is_in_doubt != !!catalog->spared_paths)
        catalog->spared_paths = is_in_doubt ? json_object() : NULL;
    pthread_mutex_unlock(&catalog->mutex);
    const char *path;
    json_object_foreach (due, path, unused)
        remove_path(catalog, path);
    json_release(due);
}

/* `named` maps each path to keep to true, and each folder above one to false. */
static void sweep_folder(const struct catalog *catalog, const json_t *named, const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", catalog->home, folder);
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (const struct dirent *item; (item = readdir(listing));) {
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0 ||
            snprintf(path, sizeof path, "%s/%s", folder, item->d_name) >= (int)sizeof path)
            continue;
        const json_t *keep = json_object_get(named, path);
        if (!keep)
            remove_path(catalog, path);
        else if (json_is_false(keep))
            sweep_folder(catalog, named, path);
    }
    closedir(listing);
}

void home_sweep(const struct catalog *catalog)
{
    json_t *named = json_object(), *parents = json_object(), *value;
    const struct record_list *lists = catalog->latest->lists;
    for (size_t i = 0; i < lists[ENTRY_INDEX].count; i++)
        record_add_folders(lists[ENTRY_INDEX].items[i], named);
    for (size_t i = 0; i < lists[ENTRY_DATASET].count; i++) {
        size_t position;
        json_array_foreach (lists[ENTRY_DATASET].items[i]->files, position, value)
            json_object_set_new(named, field_text(value, "path"), json_true());
    }
    const char *path;
    json_object_foreach (named, path, value)
        for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
            json_object_setn_new(parents, path, slash - path, json_false());
    json_object_update(named, parents);
    sweep_folder(catalog, named, "datasets");
    sweep_folder(catalog, named, "indexes");
    json_release(parents);
    json_release(named);
}
