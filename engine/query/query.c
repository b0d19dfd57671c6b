/* engine/query/query.c: a statement's way down: parse, analyze, optimize, execute. */
#include "base/clock.h"
#include "base/text.h"
#include "engine/query/engine_internal.h"

#define RESTART_PAUSE_US 10000

enum status with_restarts(struct work *work, enum status (*attempt)(void *state, struct error *err),
                          void *state, struct error *err)
{
    for (int restarts = 0;; restarts++) {
        work->restart_count = restarts;
        enum status status = attempt(state, err);
        work->restart_count = 0;
        if (status != STATUS_FILE_CHANGED || restarts == MAX_RESTARTS)
            return status;
        TRY(work_sleep(work, (int64_t)restarts * RESTART_PAUSE_US, err));
    }
}

struct query *query_create(const struct engine_job *job)
{
    struct arena *arena = arena_create(&job->work->memory);
    struct query *query = NEW(arena, struct query);
    query->job = job;
    query->arena = arena;
    query->session = (struct session){.now_us = clock_wall_us(), .parse_type = sql_parse_type};
    query->planning =
        (struct planning){.arena = arena, .session = &query->session, .work = job->work};
    return query;
}

void query_destroy(struct query *query)
{
    if (!query)
        return;
    if (query->execution)
        execution_destroy(query->execution);
    arena_destroy(query->arena);
}

/* The query is set on failure too, for the caller to destroy. */
enum status query_parse(const struct engine_job *job, const struct query_request *request,
                        struct query **query_out, struct error *err)
{
    struct query *query = *query_out = query_create(job);
    query->request = request;
    TRY(request_read_settings(query, err));
    query->optimizer_settings.is_for_spark = job->is_on_spark;
    if (!request->parsed)
        return sql_parse(query->arena, request->sql, request->sql_bytes, &query->statement, err);
    query->statement = *request->parsed;
    return STATUS_OK;
}

static bool is_same_point(struct log_point a, struct log_point b)
{
    return a.kind == b.kind && a.number == b.number && (!a.name || strcmp(a.name, b.name) == 0);
}

static enum status find_relation(void *state, const char *name, struct log_point point,
                                 struct relation *relation, struct error *err)
{
    struct query *query = state;
    const struct view_entry *view = snapshot_find_view(query->job->snapshot, name);
    *relation = (struct relation){.view_sql = view ? view->sql : NULL};
    for (size_t i = 0; view && i < json_array_size(view->columns); i++)
        LIST_PUSH(query->arena, &relation->view_columns,
                  json_string_value(json_array_get(view->columns, i)));
    if (view && query->request->defined_view && name_equal(name, query->request->defined_view))
        return error_set(err, STATUS_INVALID_QUERY, NULL, "view \"%s\" would read itself", name);
    if (view && point.kind != POINT_NEWEST)
        return error_set(err, STATUS_UNSUPPORTED, "Put AS OF after the tables that it reads.",
                         "view \"%s\" has no earlier versions for AS OF to read", name);
    if (view)
        return STATUS_OK;
    const struct dataset_entry *dataset = snapshot_find_dataset(query->job->snapshot, name);
    if (!dataset)
        return dataset_not_found(query->job->snapshot, name, STATUS_UNDEFINED_TABLE, err);
    for (int i = 0; i < query->datasets.count; i++) {
        if (query->datasets.items[i].entry == dataset &&
            is_same_point(query->datasets.items[i].point, point)) {
            relation->table = query->datasets.items[i].table;
            return STATUS_OK;
        }
    }
    if (point.kind == POINT_NEWEST && dataset_is_remote(dataset))
        TRY(query_open_remote(query, dataset, &relation->table, err));
    else if (point.kind == POINT_NEWEST)
        TRY(dataset_open(query->job, dataset, query->session.time_zone, query->arena,
                         &relation->table, err));
    else
        TRY(logged_open(query->job, dataset, point, query->datasets.count + 1,
                        query->session.time_zone, query->arena, &relation->table, err));
    LIST_PUSH(query->arena, &query->datasets,
              (struct opened_dataset){dataset, relation->table, point});
    return STATUS_OK;
}

enum status query_analyze(struct query *query, struct error *err)
{
    struct analyzer_input input = {find_relation, query};
    if (!query->statement.query)
        return error_set(err, STATUS_INVALID_QUERY, NULL, "the statement holds no query");
    TRY(request_read_parameters(query, &input.parameters, err));
    return analyze_query(&query->planning, &input, query->statement.query, &query->analyzed, err);
}

enum status query_spark_job(struct query *query, struct spark_job *job, struct error *err)
{
    *job = (struct spark_job){query->job->engine->spark, &query->planning,
                              &query->optimizer_settings, &query->exec_settings};
    if (job->spark)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED,
                     "Start it with --spark sc://host:port, or leave out \"engine\".",
                     "the service has no Spark cluster");
}

enum status query_optimize(struct query *query, struct error *err)
{
    struct index_list indexes = {0};
    struct spark_job spark = {0};
    if (query->optimizer_settings.is_for_spark)
        TRY(query_spark_job(query, &spark, err));
    if (query->request->use_indexes)
        TRY(query_open_indexes(query, &indexes, err));
    TRY(query_open_hypothetical_indexes(query, &indexes, err));
    query->optimized = query->analyzed;
    struct optimizer_settings settings = query->optimizer_settings;
    query_plan_remotely(
        query, query->request->hypothetical_indexes ? (struct index_list){0} : indexes, &settings);
    if (spark.spark)
        settings.cluster_indexes = spark_readable_indexes(query->arena, indexes);
    TRY(optimize_logical(&query->planning, &settings, &query->optimized, &query->rules, err));
    if (spark.spark)
        return spark_choose_indexes(&spark, query->optimized, indexes, &query->physical, err);
    return optimize_physical(&query->planning, &query->optimizer_settings, query->optimized,
                             indexes, &query->physical, err);
}

enum status query_execute(struct query *query, struct consumer *consumer, struct error *err)
{
    const struct plan *plan = query->physical.plan;
    struct scan_totals *totals = &query->totals;
    if (query->optimizer_settings.is_for_spark) {
        /* All that is left to us is to read the result, which counts for no scan. */
        struct spark_job spark;
        TRY(query_spark_job(query, &spark, err));
        TRY(spark_run(&spark, plan, query->job->engine->cache, totals, &plan, err));
        totals = NEW(query->arena, struct scan_totals);
        query->exec_settings.reads_once = true;
    }
    if (query->execution)
        execution_destroy(query->execution);
    query->execution = execution_create(&query->planning, &query->exec_settings, totals);
    TRY(work_check(query->job->work, err));
    return execution_run(query->execution, plan, consumer, err);
}

enum status query_prepare(const struct engine_job *job, const struct query_request *request,
                          struct query **query_out, struct error *err)
{
    struct query *query;
    enum status status = query_parse(job, request, &query, err);
    if (status == STATUS_OK)
        status = query_analyze(query, err);
    if (status == STATUS_OK)
        *query_out = query;
    else
        query_destroy(query);
    return status;
}

struct schema query_copy_schema(const struct query *query, struct arena *arena)
{
    struct schema schema = {0};
    for (int i = 0; i < query->analyzed->output.count; i++) {
        const struct column *column = query->analyzed->output.items[i];
        LIST_PUSH(
            arena, &schema,
            (struct field){arena_strdup(arena, column->name), type_copy(arena, column->type)});
    }
    return schema;
}

struct schema query_schema(const struct query *query)
{
    return query_copy_schema(query, query->arena);
}

enum status query_run(struct query *query, struct consumer *consumer, struct error *err)
{
    TRY(query_optimize(query, err));
    return query_execute(query, consumer, err);
}
