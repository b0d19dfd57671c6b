/* catalog/catalog.c: takes the home for this process and loads the first snapshot. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "catalog/catalog_internal.h"

#define PRIVATE_FOLDER 0700

static enum status create_home(const char *home, struct error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", home);
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777); /* A failure here makes the next one fail too. */
        *slash = '/';
    }
    if (mkdir(home, PRIVATE_FOLDER) != 0 && errno != EEXIST)
        return error_from_errno(err, "could not create the home \"%s\"", home);
    return STATUS_OK;
}

/* Start-up sweeps these folders, so a home must not be made where they hold someone's files. */
static enum status create_folders(const struct catalog *catalog, struct error *err)
{
    static const char *const names[] = {"datasets", "indexes", "results"};
    int home = catalog->lock_descriptor;
    bool is_new = faccessat(home, "catalog.db", F_OK, 0) != 0;
    for (size_t i = 0; is_new && i < COUNT_OF(names); i++)
        if (unlinkat(home, names[i], AT_REMOVEDIR) != 0 && errno != ENOENT)
            return error_set(err, STATUS_CONFLICT,
                             "Restore catalog.db, or choose an empty or new folder as --home.",
                             "the home \"%s\" has files in %s/ but no catalog", catalog->home,
                             names[i]);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (mkdirat(home, names[i], 0777) != 0 && errno != EEXIST)
            return error_from_errno(err, "could not write in the home \"%s\"", catalog->home);
    /* A mounted volume may belong to another user, who then decides who sees it. */
    if ((fchmod(home, PRIVATE_FOLDER) != 0 && errno != EPERM) || fsync(home) != 0)
        return error_from_errno(err, "could not prepare the home \"%s\"", catalog->home);
    return STATUS_OK;
}

static enum status take_home(struct catalog *catalog, const char *home, struct error *err)
{
    TRY(create_home(home, err));
    catalog->home = realpath(home, NULL);
    catalog->lock_descriptor = open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!catalog->home || catalog->lock_descriptor < 0)
        return error_from_errno(err, "could not open the home \"%s\"", home);
    if (flock(catalog->lock_descriptor, LOCK_EX | LOCK_NB) == 0)
        return create_folders(catalog, err);
    if (errno != EWOULDBLOCK)
        return error_from_errno(err, "could not lock the home \"%s\"", home);
    return error_set(err, STATUS_CONFLICT, "Stop that process, or choose another --home.",
                     "the home \"%s\" is in use by another lakedex process", catalog->home);
}

struct loading {
    struct catalog *catalog;
    json_t *files_by_dataset;
    bool damaged;
};

static json_t *files_of(struct loading *loading, const char *dataset)
{
    if (!json_object_get(loading->files_by_dataset, dataset))
        json_object_set_new(loading->files_by_dataset, dataset, json_array());
    return json_object_get(loading->files_by_dataset, dataset);
}

static void load_file(void *loading, sqlite3_stmt *row)
{
    json_array_append_new(
        files_of(loading, column_text(row, 0)),
        json_pack("{sssI}", "path", column_text(row, 1), "bytes", sqlite3_column_int64(row, 2)));
}

static void load_entry(void *state, sqlite3_stmt *row)
{
    struct loading *loading = state;
    enum entry_kind kind = sqlite3_column_int(row, 0);
    json_t *body = column_json(row, 1);
    const char *name = field_text(body, "name");
    if (!name || kind >= ENTRY_KIND_COUNT) {
        loading->damaged = true;
        json_release(body);
        return;
    }
    json_t *files = field_boolean(body, "in_home", false) ? files_of(loading, name) : NULL;
    snapshot_replace(loading->catalog->latest, kind, name,
                     record_create(kind, body, json_share(files)));
}

static void load_use_count(void *counts, sqlite3_stmt *row)
{
    json_object_set_new(counts, column_text(row, 0), json_integer(sqlite3_column_int64(row, 1)));
}

static enum status load(struct loading *loading, struct error *err)
{
    struct catalog *catalog = loading->catalog;
    struct database *writer = &catalog->writer;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/catalog.db", catalog->home);
    TRY(database_open(writer, path, err));
    TRY(database_migrate(writer, err));
    TRY(database_open(&catalog->reader, path, err));
    TRY(database_run(writer, load_file, loading, err,
                     "SELECT dataset, path, bytes FROM dataset_files ORDER BY id", ""));
    TRY(database_run(writer, load_entry, loading, err,
                     "SELECT kind, body FROM entries ORDER BY name COLLATE NOCASE", ""));
    if (loading->damaged)
        return error_set(err, STATUS_BAD_FILE, "Restore the home from a backup.",
                         "the catalog \"%s\" has a damaged entry", path);
    return database_run(writer, load_use_count, catalog->use_counts, err,
                        "SELECT name, count FROM index_uses", "");
}

enum status catalog_open(const char *home, struct catalog **out, struct error *err)
{
    struct catalog *catalog = memory_alloc_small(NULL, sizeof *catalog);
    *catalog = (struct catalog){.lock_descriptor = -1,
                                .writer.mutex = PTHREAD_MUTEX_INITIALIZER,
                                .reader.mutex = PTHREAD_MUTEX_INITIALIZER,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .latest = snapshot_copy(catalog, NULL),
                                .use_counts = json_object(),
                                .unstored_counts = json_object()};
    struct loading loading = {catalog, json_object()};
    enum status status = take_home(catalog, home, err);
    if (status == STATUS_OK)
        status = load(&loading, err);
    json_release(loading.files_by_dataset);
    if (status != STATUS_OK) {
        catalog_close(catalog);
        return status;
    }
    home_sweep(catalog);
    *out = catalog;
    return STATUS_OK;
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    snapshot_release(catalog->latest);
    database_close(&catalog->reader);
    database_close(&catalog->writer);
    if (catalog->lock_descriptor >= 0)
        close(catalog->lock_descriptor);
    json_release(catalog->use_counts);
    json_release(catalog->unstored_counts);
    json_release(catalog->spared_paths);
    free(catalog->home);
    memory_free(catalog);
}

const char *catalog_home(const struct catalog *catalog)
{
    return catalog->home;
}

struct snapshot *catalog_snapshot(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->mutex);
    struct snapshot *snapshot = snapshot_retain(catalog->latest);
    pthread_mutex_unlock(&catalog->mutex);
    return snapshot;
}

void catalog_count_use(struct catalog *catalog, const char *index)
{
    pthread_mutex_lock(&catalog->mutex);
    if (snapshot_find_index(catalog->latest, index)) {
        int64_t count = field_integer(catalog->use_counts, index) + 1;
        /* Each has its own value, since a change reads the unstored ones without the mutex. */
        json_object_set_new(catalog->unstored_counts, index, json_integer(count));
        json_object_set_new(catalog->use_counts, index, json_integer(count));
    }
    pthread_mutex_unlock(&catalog->mutex);
}

int64_t catalog_use_count(struct catalog *catalog, const char *index)
{
    pthread_mutex_lock(&catalog->mutex);
    int64_t count = field_integer(catalog->use_counts, index);
    pthread_mutex_unlock(&catalog->mutex);
    return count;
}
