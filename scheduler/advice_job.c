/* scheduler/advice_job.c: the advice job, and the record of queries that it falls back on.
 *
 * Statements that differ only in their literals have one shape. The record keeps the first of each
 * shape, and how many have run. */
#include <ctype.h>

#include "base/hash.h"
#include "scheduler/scheduler_internal.h"

/* A statement whose text or parameters are longer isn't recorded. */
#define MAX_RECORDED_SQL_BYTES (16 * 1024)

static uint64_t shape_of(const char *sql, size_t bytes)
{
    uint64_t shape = 0;
    bool in_string = false, in_word = false;
    for (size_t i = 0; i < bytes; i++) {
        uint8_t byte = (uint8_t)sql[i];
        in_string ^= byte == '\'';
        in_word = isalpha(byte) || byte == '_' || (in_word && isdigit(byte));
        if (!in_string && (in_word || !isdigit(byte)))
            shape = hash_combine(shape, byte);
    }
    return shape;
}

static bool is_small(const json_t *params)
{
    return !params || json_dumpb(params, NULL, 0, JSON_COMPACT) <= MAX_RECORDED_SQL_BYTES;
}

/* A shape's own place or else, when all are taken, that of the one that has run least. */
static struct recorded_query *place_for(struct workload_record *record, uint64_t shape)
{
    struct recorded_query *rarest = record->queries;
    for (int i = 0; i < MAX_ADVISED_QUERIES; i++) {
        struct recorded_query *place = &record->queries[(shape + i) % MAX_ADVISED_QUERIES];
        if (!place->statement || place->shape == shape)
            return place;
        rarest = place->count < rarest->count ? place : rarest;
    }
    return rarest;
}

void workload_add(struct workload_record *record, const json_t *request)
{
    const json_t *sql = field_get(request, "sql"), *params = field_get(request, "params");
    const json_t *url_params = field_get(request, "url_params");
    if (json_string_length(sql) > MAX_RECORDED_SQL_BYTES || !is_small(params))
        return;
    uint64_t shape = shape_of(json_string_value(sql), json_string_length(sql));
    pthread_mutex_lock(&record->mutex);
    struct recorded_query *place = place_for(record, shape);
    if (!place->statement || place->shape != shape) {
        json_release(place->statement);
        *place = (struct recorded_query){
            shape, json_pack("{sO sO* sO* sO*}", "sql", sql, "params", params, "url_params",
                             url_params, "settings", field_get(request, "settings"))};
    }
    place->count++;
    record->is_unstored[place - record->queries] = true;
    pthread_mutex_unlock(&record->mutex);
}

void workload_store(struct workload_record *record, struct change *change)
{
    pthread_mutex_lock(&record->mutex);
    for (int i = 0; i < MAX_ADVISED_QUERIES; i++) {
        if (!record->is_unstored[i])
            continue;
        record->is_unstored[i] = false;
        struct recorded_query query = record->queries[i];
        json_share(query.statement);
        pthread_mutex_unlock(&record->mutex);
        change_put_recorded_query(change, i, &query);
        json_release(query.statement);
        pthread_mutex_lock(&record->mutex);
    }
    pthread_mutex_unlock(&record->mutex);
}

enum status workload_load(struct workload_record *record, struct catalog *catalog,
                          struct error *err)
{
    return catalog_recorded_queries(catalog, record->queries, MAX_ADVISED_QUERIES, err);
}

void workload_clear(struct workload_record *record)
{
    for (int i = 0; i < MAX_ADVISED_QUERIES; i++)
        json_release(record->queries[i].statement);
}

static struct workload recorded_workload(struct job *job, json_t *shown)
{
    struct workload_record *record = &job->scheduler->workload;
    struct workload workload = {0};
    pthread_mutex_lock(&record->mutex);
    for (int i = 0; i < MAX_ADVISED_QUERIES; i++) {
        const struct recorded_query *query = &record->queries[i];
        if (!query->statement)
            continue;
        const json_t *statement = json_hold(job->arena, json_share(query->statement));
        LIST_PUSH(job->arena, &workload,
                  (struct weighted_query){query_request_of(statement), (double)query->count});
        json_array_append_new(shown, json_pack("{sO sI}", "sql", field_get(statement, "sql"),
                                               "count", (json_int_t)query->count));
    }
    pthread_mutex_unlock(&record->mutex);
    return workload;
}

static struct workload given_workload(struct job *job, const json_t *queries)
{
    struct workload workload = {0};
    for (size_t i = 0; i < json_array_size(queries); i++) {
        const json_t *query = json_array_get(queries, i), *weight = field_get(query, "weight");
        if (json_is_string(query))
            query = json_hold(job->arena, json_pack("{sO}", "sql", query));
        LIST_PUSH(job->arena, &workload,
                  (struct weighted_query){query_request_of(query),
                                          weight ? json_number_value(weight) : 1});
    }
    return workload;
}

static enum status run_advice(struct job *job, struct error *err)
{
    job_mark_read_only(job);
    const json_t *queries = field_get(job->request, "queries");
    const json_t *budget = field_get(job->request, "budget_bytes");
    json_t *advice, *shown = json_hold(job->arena, json_array());
    TRY(engine_advise(&job->context,
                      queries ? given_workload(job, queries) : recorded_workload(job, shown),
                      budget ? json_integer_value(budget) : -1, &advice, err));
    if (!queries)
        json_object_set_new(advice, "workload", json_share(shown));
    job_set_result(job, advice, false);
    return STATUS_OK;
}

const struct job_kind advice_job = {"advice", CLASS_QUERY, .run = run_advice};
