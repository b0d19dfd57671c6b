/* catalog/history.c: reads what no snapshot holds: stored jobs, the workload and the index log. */
#include <time.h>

#include "catalog/catalog_internal.h"

/* Writes the last digits of a number over the text that ends at `end`. */
static void put_digits(char *end, int count, int64_t number)
{
    for (; count > 0; count--, number /= 10)
        *--end = (char)('0' + number % 10);
}

/* A list has thousands of times, and strftime would take most of its making. */
json_t *time_to_json(int64_t wall_us)
{
    if (wall_us == 0)
        return json_null();
    time_t seconds = wall_us / 1000000;
    struct tm civil;
    gmtime_r(&seconds, &civil);
    char text[] = "yyyy-mm-ddThh:mm:ss.ffffffZ";
    put_digits(text + 4, 4, civil.tm_year + 1900);
    const int parts[] = {civil.tm_mon + 1, civil.tm_mday, civil.tm_hour, civil.tm_min,
                         civil.tm_sec};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        put_digits(text + 7 + 3 * i, 2, parts[i]);
    put_digits(text + 26, 6, wall_us % 1000000);
    return json_stringn_nocheck(text, sizeof text - 1);
}

struct job_visitor {
    void (*visit)(void *state, const struct job_record *job);
    void *state;
};

static void visit_job(void *state, sqlite3_stmt *row)
{
    struct job_visitor *visitor = state;
    json_t *request = column_json(row, 10), *outcome = column_json(row, 11);
    visitor->visit(visitor->state, &(struct job_record){.id = column_text(row, 0),
                                                        .kind = column_text(row, 1),
                                                        .state = column_text(row, 2),
                                                        .created_us = sqlite3_column_int64(row, 3),
                                                        .started_us = sqlite3_column_int64(row, 4),
                                                        .ended_us = sqlite3_column_int64(row, 5),
                                                        .attempts = sqlite3_column_int64(row, 6),
                                                        .kept = sqlite3_column_int(row, 7),
                                                        .idempotency_key = column_text(row, 8),
                                                        .fingerprint = column_text(row, 9),
                                                        .request = request,
                                                        .outcome = outcome});
    json_release(request);
    json_release(outcome);
}

/* One statement for each way in. SQLite uses a partial index only if its condition is repeated. */
#define JOBS(index, condition)                                                                     \
    "SELECT * FROM jobs " index " WHERE " condition " AND (?2 IS NULL OR kind = ?2)"               \
    " AND (?3 IS NULL OR state = ?3) AND (NOT ?4 OR ended_us = 0) ORDER BY id DESC LIMIT ?5"
#define BEFORE "id < coalesce(?1, '~')"
#define JOBS_BY_STATE(condition)                                                                   \
    JOBS("INDEXED BY jobs_by_state", "state <> 'SUCCEEDED' AND " condition " AND " BEFORE)

static const char *statement_for(const struct job_filter *filter)
{
    if (filter->id)
        return JOBS("", "id = ?1");
    if (filter->idempotency_key)
        return JOBS("", "idempotency_key = ?1");
    if (filter->unended)
        return JOBS_BY_STATE("state IN ('QUEUED', 'RUNNING')");
    if (filter->kind && strcmp(filter->kind, "query") != 0)
        return JOBS("INDEXED BY jobs_by_kind", "kind <> 'query' AND kind = ?2 AND " BEFORE);
    if (filter->state && strcmp(filter->state, "SUCCEEDED") != 0)
        return JOBS_BY_STATE("state = ?3");
    return JOBS("", BEFORE);
}

enum status catalog_visit_jobs(struct catalog *catalog, const struct job_filter *filter,
                               void (*visit)(void *state, const struct job_record *job),
                               void *state, struct error *err)
{
    const char *sql = statement_for(filter);
    const char *value = filter->id                ? filter->id
                        : filter->idempotency_key ? filter->idempotency_key
                                                  : filter->before_id;
    pthread_mutex_lock(&catalog->reader.mutex);
    enum status status = database_run(
        &catalog->reader, visit_job, &(struct job_visitor){visit, state}, err, sql, "tttii", value,
        filter->kind, filter->state, (int64_t)filter->unended, filter->limit ? filter->limit : -1);
    pthread_mutex_unlock(&catalog->reader.mutex);
    return status;
}

static void load_recorded_query(void *places, sqlite3_stmt *row)
{
    ((struct recorded_query *)places)[sqlite3_column_int64(row, 0)] = (struct recorded_query){
        sqlite3_column_int64(row, 1), column_json(row, 3), sqlite3_column_int64(row, 2)};
}

enum status catalog_recorded_queries(struct catalog *catalog, struct recorded_query *places,
                                     int64_t place_count, struct error *err)
{
    pthread_mutex_lock(&catalog->reader.mutex);
    enum status status =
        database_run(&catalog->reader, load_recorded_query, places, err,
                     "SELECT * FROM workload WHERE place >= 0 AND place < ?", "i", place_count);
    pthread_mutex_unlock(&catalog->reader.mutex);
    return status;
}

static void append_log_entry(void *entries, sqlite3_stmt *row)
{
    json_array_append_new(
        entries, json_pack("{sI ss ss sI so ss?}", "id", sqlite3_column_int64(row, 0), "state",
                           column_text(row, 1), "action", column_text(row, 2), "version",
                           sqlite3_column_int64(row, 3), "time",
                           time_to_json(sqlite3_column_int64(row, 4)), "job", column_text(row, 5)));
}

enum status catalog_index_log(struct catalog *catalog, const char *name, int64_t after_id,
                              int64_t limit, json_t **entries, struct error *err)
{
    *entries = json_array();
    pthread_mutex_lock(&catalog->reader.mutex);
    enum status status =
        database_run(&catalog->reader, append_log_entry, *entries, err,
                     "SELECT id, state, action, version, time_us, job"
                     " FROM index_log WHERE name = ? AND id > ? ORDER BY id LIMIT ?",
                     "tii", name, after_id, limit);
    pthread_mutex_unlock(&catalog->reader.mutex);
    if (status != STATUS_OK) {
        json_release(*entries);
        *entries = NULL;
    }
    return status;
}
