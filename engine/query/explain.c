/* engine/query/explain.c: a query's plans at each stage, and the choices between them. */
#include "base/clock.h"
#include "base/fields.h"
#include "base/json.h"
#include "engine/plan/print.h"
#include "engine/query/engine_internal.h"

static enum status discard(struct consumer *consumer, struct lane *lane, struct batch *batch,
                           struct error *err)
{
    (void)consumer, (void)lane, (void)batch, (void)err;
    return STATUS_OK;
}

static struct consumer discarding_consumer = {discard};

static void add_choices(const struct physical_choice *choice, json_t *explanation)
{
    json_t *candidates = json_array(), *why_not = json_array();
    for (int i = 0; i < choice->candidates.count; i++) {
        const struct costed_plan *plan = &choice->candidates.items[i];
        json_array_append_new(candidates,
                              json_pack("{sf so sb ss}", "cost", MIN(plan->cost, 1e300), "indexes",
                                        names_to_json(plan->indexes), "chosen", plan->chosen,
                                        "description", plan->description));
    }
    for (int i = 0; i < choice->why_not.count; i++) {
        const struct index_refusal *refusal = &choice->why_not.items[i];
        json_array_append_new(why_not, json_pack("{ss ss ss}", "index", refusal->index, "code",
                                                 refusal->code, "detail", refusal->detail));
    }
    json_object_set_new(explanation, "candidates", candidates);
    json_object_set_new(explanation, "indexes_used", names_to_json(choice->indexes_used));
    json_object_set_new(explanation, "why_not", why_not);
}

static void print_names(struct buffer *out, struct name_list names)
{
    buffer_append_names(out, names, ", ");
    buffer_append_text(out, names.count ? "\n" : "none\n");
}

static void print_plan(struct buffer *out, const char *title, const json_t *plan)
{
    buffer_printf(out, "== %s ==\n", title);
    plan_json_print(out, plan);
    buffer_append_char(out, '\n');
}

static const char *explanation_text(const struct query *query, const json_t *explanation)
{
    const struct physical_choice *choice = &query->physical;
    struct buffer out = {.account = query->arena->account};
    print_plan(&out, "Parsed", field_get(explanation, "parsed"));
    print_plan(&out, "Analyzed", field_get(explanation, "analyzed"));
    print_plan(&out, "Optimized", field_get(explanation, "optimized"));
    print_plan(&out, "Physical", field_get(explanation, "physical"));
    const json_t *spark = field_get(explanation, "spark");
    if (spark)
        buffer_printf(&out, "== SQL for Spark ==\n%s\n\n== Spark's plan ==\n%s\n",
                      field_text(spark, "sql"), field_text(spark, "plan"));
    else if (choice->indexes_used.count > 0)
        print_plan(&out, "Without indexes", field_get(explanation, "without_indexes"));
    buffer_append_text(&out, "Rules: ");
    print_names(&out, query->rules);
    for (int i = 0; i < choice->candidates.count; i++) {
        const struct costed_plan *plan = &choice->candidates.items[i];
        buffer_printf(&out, "%s plan: cost %.3g, indexes: ", plan->chosen ? "Chosen" : "Other",
                      plan->cost);
        print_names(&out, plan->indexes);
    }
    buffer_append_text(&out, "Indexes used: ");
    print_names(&out, choice->indexes_used);
    for (int i = 0; i < choice->why_not.count; i++) {
        const struct index_refusal *refusal = &choice->why_not.items[i];
        buffer_printf(&out, "Not used: %s (%s): %s\n", refusal->index, refusal->code,
                      refusal->detail);
    }
    return buffer_finish(&out, query->arena);
}

enum status query_explain(struct query *query, bool analyze, json_t **explanation,
                          struct error *err)
{
    int64_t start_ns = clock_steady_ns();
    TRY(query_analyze(query, err));
    query->optimizer_settings.explains = true;
    TRY(query_optimize(query, err));
    int64_t planning_us = (clock_steady_ns() - start_ns) / 1000;
    struct physical_choice plain = query->physical;
    /* What Spark gets is still a logical plan. */
    bool is_local = !query->optimizer_settings.is_for_spark;
    json_t *on_spark = NULL;
    if (!is_local) {
        struct spark_job spark;
        TRY(query_spark_job(query, &spark, err));
        TRY(spark_explain(&spark, plain.plan, &on_spark, err));
        json_hold(query->arena, on_spark);
        plain.plan = query->optimized;
    } else if (plain.indexes_used.count > 0) {
        plain = (struct physical_choice){0};
        TRY(optimize_physical(&query->planning, &query->optimizer_settings, query->optimized,
                              (struct index_list){0}, &plain, err));
    }
    query->exec_settings.profile = analyze;
    if (analyze)
        TRY(query_execute(query, &discarding_consumer, err));
    query->exec_settings.profile = false;
    *explanation =
        json_pack("{so so so so so so sf}", "parsed", sql_query_to_json(query->statement.query),
                  "analyzed", plan_to_json(query->analyzed, false, NULL, NULL), "optimized",
                  plan_to_json(query->optimized, false, NULL, NULL), "physical",
                  plan_to_json(query->physical.plan, is_local,
                               analyze && is_local ? execution_annotate : NULL, query->execution),
                  "without_indexes", plan_to_json(plain.plan, is_local, NULL, NULL), "rules",
                  names_to_json(query->rules), "planning_ms", (double)planning_us / 1000);
    if (on_spark)
        json_object_set_new(*explanation, "spark", json_share(on_spark));
    add_choices(&query->physical, *explanation);
    json_object_set_new(*explanation, "text", json_string(explanation_text(query, *explanation)));
    return STATUS_OK;
}

struct explaining {
    const struct engine_job *job;
    const struct query_request *request;
    bool analyze;
    json_t **explanation;
};

static enum status attempt_explain(void *state, struct error *err)
{
    const struct explaining *explaining = state;
    struct query *query;
    enum status status = query_parse(explaining->job, explaining->request, &query, err);
    if (status == STATUS_OK)
        status = query_explain(query, explaining->analyze || query->statement.analyze,
                               explaining->explanation, err);
    query_destroy(query);
    return status;
}

enum status engine_explain(const struct engine_job *job, const struct query_request *request,
                           bool analyze, json_t **explanation, struct error *err)
{
    return with_restarts(job->work, attempt_explain,
                         &(struct explaining){job, request, analyze, explanation}, err);
}
