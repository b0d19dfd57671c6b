/* api/status.c: what the service says about itself: health, metrics and its specification. */
#include <stdio.h>
#include <unistd.h>

#include "api/exchange.h"
#include "engine/storage/spill.h"

EMBED_TEXT(openapi_text, "openapi.yaml");

static const double duration_bounds[DURATION_BUCKETS] = {0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1,
                                                         0.25,    1,     2.5,    10,   60,    600};

enum status list_routes(struct exchange *exchange, struct error *err)
{
    json_t *paths = json_array();
    for (const struct route *route = routes; route->method; route++)
        json_array_append_new(paths, json_sprintf("%s %s", route->method, route->pattern));
    const char *spark = engine_has_spark(exchange->api->engine) ? "spark" : NULL;
    return reply_json(exchange, MHD_HTTP_OK,
                      json_pack("{ss ss s[ss*] so so so}", "service", "lakedex", "version",
                                LAKEDEX_VERSION, "engines", "local", spark, "formats",
                                names_to_json(engine_format_names(exchange->arena)), "index_kinds",
                                index_describe_kinds(), "routes", paths),
                      err);
}

enum status show_health(struct exchange *exchange, struct error *err)
{
    return reply_json(exchange, MHD_HTTP_OK, json_pack("{ss}", "status", "ok"), err);
}

enum status show_readiness(struct exchange *exchange, struct error *err)
{
    if (scheduler_counts(exchange->api->scheduler).stopping)
        return error_set(err, STATUS_SHUTTING_DOWN, NULL, "the service is stopping");
    return show_health(exchange, err);
}

enum status show_specification(struct exchange *exchange, struct error *err)
{
    return reply_text(exchange, MHD_HTTP_OK, "application/yaml", openapi_text, strlen(openapi_text),
                      err);
}

void metrics_count_request(const struct exchange *exchange, int64_t elapsed_ns)
{
    struct api *api = exchange->api;
    size_t bucket = 0;
    while (bucket < DURATION_BUCKETS && (double)elapsed_ns > duration_bounds[bucket] * 1e9)
        bucket++;
    api->duration_counts[bucket]++;
    api->duration_sum_ns += elapsed_ns;
    size_t route = exchange->route ? exchange->route - routes : MAX_ROUTES;
    api->request_counts[route][exchange->status / 100]++;
}

static void declare(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP lakedex_%s %s\n# TYPE lakedex_%s %s\n", name, help, name, type);
}

static void gauge(struct buffer *out, const char *name, int64_t value, const char *help)
{
    declare(out, name, "gauge", help);
    buffer_printf(out, "lakedex_%s %ld\n", name, value);
}

static void write_request_metrics(struct api *api, struct buffer *out)
{
    static const char *const classes[] = {"none", "1xx", "2xx", "3xx", "4xx", "5xx"};
    declare(out, "requests_total", "counter", "Requests, by route and class of status.");
    for (size_t i = 0; i <= MAX_ROUTES; i++)
        for (size_t digit = 0; digit < COUNT_OF(classes); digit++)
            if (api->request_counts[i][digit])
                buffer_printf(
                    out, "lakedex_requests_total{method=\"%s\",route=\"%s\",status=\"%s\"} %ld\n",
                    i < MAX_ROUTES ? routes[i].method : "", i < MAX_ROUTES ? routes[i].pattern : "",
                    classes[digit], (int64_t)api->request_counts[i][digit]);
    declare(out, "request_seconds", "histogram", "Time from the headers to the end of the reply.");
    int64_t count = 0;
    for (size_t i = 0; i < DURATION_BUCKETS; i++) {
        count += api->duration_counts[i];
        buffer_printf(out, "lakedex_request_seconds_bucket{le=\"%g\"} %ld\n", duration_bounds[i],
                      count);
    }
    count += api->duration_counts[DURATION_BUCKETS];
    buffer_printf(out,
                  "lakedex_request_seconds_bucket{le=\"+Inf\"} %ld\n"
                  "lakedex_request_seconds_count %ld\nlakedex_request_seconds_sum %.6f\n",
                  count, count, (double)api->duration_sum_ns / 1e9);
}

static void write_job_metrics(struct api *api, struct buffer *out)
{
    struct scheduler_counts counts = scheduler_counts(api->scheduler);
    gauge(out, "jobs_queued", counts.queued, "Jobs that wait for their turn.");
    gauge(out, "jobs_running", counts.running, "Jobs that are running.");
    gauge(out, "clients_waiting", counts.waiting, "Connections that wait for a job.");
    gauge(out, "connections", api->client_count, "Open connections.");
    gauge(out, "kept_result_bytes", counts.result_bytes, "Of --result-space, the part in use.");
    declare(out, "job_seconds_total", "counter", "Time that ended jobs spent, by state.");
    buffer_printf(out,
                  "lakedex_job_seconds_total{state=\"QUEUED\"} %.6f\n"
                  "lakedex_job_seconds_total{state=\"RUNNING\"} %.6f\n",
                  (double)counts.queued_us / 1e6, (double)counts.running_us / 1e6);
    declare(out, "jobs_total", "counter", "Jobs that have ended, by state.");
    for (int state = JOB_SUCCEEDED; state < JOB_STATE_COUNT; state++)
        buffer_printf(out, "lakedex_jobs_total{state=\"%s\"} %ld\n", job_state_names[state],
                      counts.ended[state]);
    declare(out, "index_uses_total", "counter", "Queries that read an index.");
    struct snapshot *snapshot = catalog_snapshot(api->catalog);
    const struct index_entry *index;
    for (size_t i = 0; (index = snapshot_index_at(snapshot, i)); i++)
        buffer_printf(out, "lakedex_index_uses_total{index=\"%s\"} %ld\n", index->name,
                      catalog_use_count(api->catalog, index->name));
    snapshot_release(snapshot);
}

static int64_t resident_bytes(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return 0;
    if (fscanf(file, "%*d %ld", &pages) != 1)
        pages = 0;
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

enum status show_metrics(struct exchange *exchange, struct error *err)
{
    struct buffer out = {0};
    write_request_metrics(exchange->api, &out);
    write_job_metrics(exchange->api, &out);
    gauge(&out, "memory_used_bytes", (int64_t)memory_used_bytes(),
          "Charged to jobs and the cache.");
    gauge(&out, "memory_budget_bytes", (int64_t)memory_budget_bytes(), "The limit of --memory.");
    gauge(&out, "cache_bytes", (int64_t)engine_cache_bytes(exchange->api->engine),
          "Decoded columns and file metadata.");
    gauge(&out, "spill_bytes", (int64_t)spill_used_bytes(), "In spill files.");
    gauge(&out, "memory_resident_bytes", resident_bytes(), "The process's resident memory.");
    enum status status = buffer_status(&out, err);
    if (status == STATUS_OK)
        status = reply_text(exchange, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                            out.data, out.length, err);
    buffer_free(&out);
    return status;
}
