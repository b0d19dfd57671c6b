/* engine/query/advice.c: plans a workload's statements, for the advisor. */
#include "base/json.h"
#include "engine/advisor/advisor.h"
#include "engine/plan/clock.h"
#include "engine/query/engine_internal.h"

static void release_query(void *query)
{
    query_destroy(query);
}

static enum status plan_statement(const struct engine_job *job, struct arena *arena,
                                  const struct query_request *request, struct advised_query *out,
                                  struct error *err)
{
    struct query *query;
    TRY(query_prepare(job, request, &query, err));
    arena_defer(arena, release_query, query);
    out->planning = &query->planning;
    query->optimizer_settings.always_forecasts = true;
    out->settings = &query->optimizer_settings;
    out->plan = query->analyzed;
    out->reads_clock = plan_reads_clock(query->arena, query->analyzed);
    for (int i = 0; i < query->datasets.count; i++)
        if (!query->datasets.items[i].table->as_of)
            LIST_PUSH(arena, &out->sources,
                      (struct index_source){job->engine->options->home,
                                            query->datasets.items[i].entry,
                                            query->datasets.items[i].table});
    TRY(query_open_indexes(query, &out->indexes, err));
    return optimize_logical(&query->planning, out->settings, &out->plan, &query->rules, err);
}

static enum status plan_and_advise(const struct engine_job *job, struct arena *arena,
                                   struct workload workload, int64_t budget_bytes, json_t **advice,
                                   struct error *err)
{
    struct advice_request request = {job->work, job->snapshot, .budget_bytes = budget_bytes};
    json_t *failures = json_hold(arena, json_array());
    job->work->progress_total += ADVISOR_PROGRESS;
    for (int i = 0; i < workload.count; i++) {
        struct advised_query query = {i, workload.items[i].weight};
        struct error failure;
        if (plan_statement(job, arena, &workload.items[i].request, &query, &failure) == STATUS_OK)
            LIST_PUSH(arena, &request.queries, query);
        else
            json_array_append_new(failures,
                                  json_pack("{si ss ss}", "query", i, "code",
                                            status_name(failure.code), "detail", failure.message));
        TRY(work_check(job->work, err));
    }
    TRY(advise(&request, advice, err));
    json_object_set_new(*advice, "failed_queries", json_share(failures));
    return STATUS_OK;
}

enum status engine_advise(const struct engine_job *job, struct workload workload,
                          int64_t budget_bytes, json_t **advice, struct error *err)
{
    struct arena *arena = arena_create(&job->work->memory);
    enum status status = plan_and_advise(job, arena, workload, budget_bytes, advice, err);
    arena_destroy(arena);
    return status;
}
