/* catalog/change.c: transactions, which write SQLite and build the next snapshot side by side. */
#include "base/clock.h"
#include "catalog/catalog_internal.h"

struct change {
    struct catalog *catalog;
    struct snapshot *next;                   /* NULL until an entry changes. */
    json_t *dropped_paths, *removed_indexes; /* Sets. */
    int64_t rows_before;                     /* SQLite's count of changed rows. */
    enum status status;
    struct error error;
};

#define WRITE(change, ...)                                                                         \
    do {                                                                                           \
        if ((change)->status == STATUS_OK)                                                         \
            (change)->status = database_run(&(change)->catalog->writer, NULL, NULL,                \
                                            &(change)->error, __VA_ARGS__);                        \
    } while (0)

struct change *catalog_begin(struct catalog *catalog)
{
    struct change *change = memory_alloc_small(NULL, sizeof *change);
    *change = (struct change){
        .catalog = catalog, .dropped_paths = json_object(), .removed_indexes = json_object()};
    pthread_mutex_lock(&catalog->writer.mutex);
    change->rows_before = sqlite3_total_changes64(catalog->writer.handle);
    WRITE(change, "BEGIN IMMEDIATE", "");
    return change;
}

const struct snapshot *change_snapshot(const struct change *change)
{
    return change->next ? change->next : change->catalog->latest;
}

static void store_files(struct change *change, const char *dataset, const json_t *before,
                        const json_t *after)
{
    size_t i, kept = 0;
    json_t *file;
    json_array_foreach (before, i, file) {
        if (json_array_get(after, kept) == file) {
            kept++;
            continue;
        }
        WRITE(change, "DELETE FROM dataset_files WHERE path = ?", "t", field_text(file, "path"));
        json_object_set_new(change->dropped_paths, field_text(file, "path"), json_true());
    }
    for (i = kept; (file = json_array_get(after, i)); i++) {
        WRITE(change, "INSERT INTO dataset_files (dataset, path, bytes) VALUES (?, ?, ?)", "tti",
              dataset, field_text(file, "path"), field_integer(file, "bytes"));
        json_object_del(change->dropped_paths, field_text(file, "path"));
    }
}

static void drop_folders(struct change *change, const struct record *before,
                         const struct record *after)
{
    json_t *kept = json_object(), *unused;
    const char *folder;
    record_add_folders(before, change->dropped_paths);
    record_add_folders(after, kept);
    json_object_foreach (kept, folder, unused)
        json_object_del(change->dropped_paths, folder);
    json_release(kept);
}

/* Takes body, which is NULL to remove the entry. An entry keeps the spelling of its name. */
static void replace_entry(struct change *change, enum entry_kind kind, const char *name,
                          json_t *body, const json_t *files)
{
    if (!change->next)
        change->next = snapshot_copy(change->catalog, change->catalog->latest);
    const struct record *before = snapshot_find(change->next, kind, name);
    struct record *after = NULL;
    if (before)
        name = before->name;
    if (body) {
        json_object_set_new(body, "name", json_string(name));
        after = record_create(kind, body, json_share(files));
        WRITE(change, "REPLACE INTO entries VALUES (?, ?, ?)", "itj", (int64_t)kind, name, body);
    } else {
        WRITE(change, "DELETE FROM entries WHERE kind = ? AND name = ?", "it", (int64_t)kind, name);
    }
    store_files(change, name, before ? before->files : NULL, files);
    if (kind == ENTRY_INDEX)
        drop_folders(change, before, after);
    snapshot_replace(change->next, kind, name, after);
}

void change_put_dataset(struct change *change, const struct dataset_entry *dataset)
{
    json_t *body =
        json_pack("{sO sO* sO* sb}", "definition", dataset->definition, "statistics",
                  dataset->statistics, "request", dataset->request, "in_home", !!dataset->files);
    replace_entry(change, ENTRY_DATASET, dataset->name, body, dataset->files);
}

void change_put_view(struct change *change, const struct view_entry *view)
{
    json_t *body = json_pack("{ss sO*}", "sql", view->sql, "columns", view->columns);
    replace_entry(change, ENTRY_VIEW, view->name, body, NULL);
}

void change_remove_dataset(struct change *change, const char *name)
{
    replace_entry(change, ENTRY_DATASET, name, NULL, NULL);
}

void change_remove_view(struct change *change, const char *name)
{
    replace_entry(change, ENTRY_VIEW, name, NULL, NULL);
}

void change_put_index(struct change *change, const struct index_entry *index, const char *action)
{
    WRITE(change,
          "INSERT INTO index_log (name, state, action, version, time_us, job)"
          " VALUES (?, ?, ?, ?, ?, ?)",
          "tttiit", index->name, index->state, action, index->version, clock_wall_us(), index->job);
    json_t *body = NULL;
    if (strcmp(index->state, "DOESNOTEXIST") == 0)
        json_object_set_new(change->removed_indexes, index->name, json_true());
    else
        body = json_pack("{ss ss ss sO sI ss* sO* sO* ss*}", "dataset", index->dataset, "state",
                         index->state, "stable_state", index->stable_state, "definition",
                         index->definition, "version", (json_int_t)index->version, "folder",
                         index->folder, "content", index->content, "old_folders",
                         index->old_folders, "job", index->job);
    replace_entry(change, ENTRY_INDEX, index->name, body, NULL);
}

void change_put_job(struct change *change, const struct job_record *job)
{
    WRITE(change,
          "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)"
          " ON CONFLICT (id) DO UPDATE SET kind = ?2, state = ?3, started_us = ?5, ended_us = ?6,"
          " attempts = ?7, kept = ?8, request = ?11, outcome = ?12 WHERE ended_us = 0",
          "tttiiiiittjj", job->id, job->kind, job->state, job->created_us, job->started_us,
          job->ended_us, job->attempts, (int64_t)job->kept, job->idempotency_key, job->fingerprint,
          job->request, job->outcome);
}

void change_expire_jobs(struct change *change, int64_t before_us, int64_t most_plain)
{
    WRITE(change, "DELETE FROM jobs WHERE ended_us BETWEEN 1 AND ?", "i", before_us);
    WRITE(change,
          "DELETE FROM jobs WHERE ended_us > 0 AND request IS NULL AND id <= (SELECT id FROM jobs"
          " WHERE request IS NULL ORDER BY id DESC LIMIT 1 OFFSET ?)",
          "i", most_plain);
}

void change_put_recorded_query(struct change *change, int64_t place,
                               const struct recorded_query *query)
{
    WRITE(change, "REPLACE INTO workload VALUES (?, ?, ?, ?)", "iiij", place, (int64_t)query->shape,
          query->count, query->statement);
}

static void store_use_counts(struct change *change)
{
    struct catalog *catalog = change->catalog;
    pthread_mutex_lock(&catalog->mutex);
    json_t *counts = catalog->unstored_counts, *value;
    catalog->unstored_counts = json_object();
    pthread_mutex_unlock(&catalog->mutex);
    const char *name;
    json_object_foreach (counts, name, value)
        WRITE(change, "REPLACE INTO index_uses VALUES (?, ?)", "ti", name,
              (int64_t)json_integer_value(value));
    json_release(counts);
    json_object_foreach (change->removed_indexes, name, value)
        WRITE(change, "DELETE FROM index_uses WHERE name = ?", "t", name);
}

/* Leaves the snapshot that was the latest in change->next, to be released outside the locks. */
static void publish(struct change *change)
{
    struct catalog *catalog = change->catalog;
    struct snapshot *previous = catalog->latest;
    previous->epoch->dropped_paths = json_share(change->dropped_paths);
    previous->epoch->next = change->next->epoch;
    atomic_fetch_add(&change->next->epoch->references, 1);
    pthread_mutex_lock(&catalog->mutex);
    catalog->latest = change->next;
    const char *name;
    json_t *unused;
    json_object_foreach (change->removed_indexes, name, unused) {
        json_object_del(catalog->use_counts, name);
        json_object_del(catalog->unstored_counts, name);
    }
    pthread_mutex_unlock(&catalog->mutex);
    change->next = previous;
}

enum status change_commit(struct change *change, struct error *err)
{
    store_use_counts(change);
    bool writes = change->status == STATUS_OK &&
                  sqlite3_total_changes64(change->catalog->writer.handle) != change->rows_before;
    WRITE(change, "COMMIT", "");
    enum status status = change->status;
    /* A commit that found no room is not whole. One whose sync failed may be, until the next
     * overwrites it in SQLite's log. */
    if (writes && status != STATUS_DISK_FULL)
        home_set_doubt(change->catalog, status != STATUS_OK);
    if (status != STATUS_OK)
        *err = change->error;
    else if (change->next)
        publish(change);
    change_abort(change);
    return status;
}

void change_abort(struct change *change)
{
    struct database *writer = &change->catalog->writer;
    if (!sqlite3_get_autocommit(writer->handle))
        database_run(writer, NULL, NULL, NULL, "ROLLBACK", "");
    pthread_mutex_unlock(&writer->mutex);
    snapshot_release(change->next);
    json_release(change->dropped_paths);
    json_release(change->removed_indexes);
    memory_free(change);
}
