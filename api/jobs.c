/* api/jobs.c: waiting for jobs without holding a thread, and the routes under /v1/jobs. */
#include <stdlib.h>
#include <xxhash.h>

#include "api/exchange.h"
#include "base/clock.h"

#define MAX_KEY_BYTES 255

static const char lost_lines_hint[] = "If the statement is in a file, send it with "
                                      "--data-binary, since curl -d drops its line breaks.";

static json_t *view_job(const struct job_record *job)
{
    double progress = strcmp(job->state, "SUCCEEDED") == 0 ? 1 : job->progress;
    json_t *view =
        json_pack("{ss ss ss* ss sf so so so}", "id", job->id, "kind", job->kind, "name",
                  field_text(job->request, "name"), "state", job->state, "progress", progress,
                  "created_at", time_to_json(job->created_us), "started_at",
                  time_to_json(job->started_us), "ended_at", time_to_json(job->ended_us));
    const json_t *error = field_get(job->outcome, "error");
    if (error)
        json_object_set_new(view, "error", problem_create(error, job->id));
    return view;
}

static enum status reply_job(struct exchange *exchange, int status, struct error *err)
{
    return reply_json(exchange, status,
                      scheduler_view(exchange->api->scheduler, exchange->job, view_job), err);
}

static void suspend(struct waiter *waiter)
{
    MHD_suspend_connection(((struct exchange *)waiter)->connection);
}

static void resume(struct waiter *waiter)
{
    MHD_resume_connection(((struct exchange *)waiter)->connection);
}

/* Runs exchange->after_wait, if the wait ended in a way that it can answer. */
static enum status end_wait(struct exchange *exchange, struct error *err)
{
    switch (exchange->waiter.end) {
    case WAIT_HUNG_UP:
        exchange->hung_up = true;
        return STATUS_OK;
    case WAIT_STOPPED:
        return error_set(err, STATUS_SHUTTING_DOWN, "Ask for the job again once it is back.",
                         "the service is stopping, and the job will run when it starts again");
    default:
        return exchange->after_wait(exchange, err);
    }
}

/* Waits that many seconds or, if they are negative, for the job's end. */
static enum status await(struct exchange *exchange, struct waiter waiter, double seconds,
                         step_fn *then, struct error *err)
{
    waiter.deadline_ns = seconds < 0 ? 0 : clock_steady_ns() + (int64_t)(seconds * 1e9);
    waiter.socket = MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                        ->connect_fd;
    waiter.sleep = suspend;
    waiter.wake = resume;
    exchange->waiter = waiter;
    exchange->next_step = end_wait;
    exchange->after_wait = then;
    return scheduler_wait(exchange->api->scheduler, &exchange->waiter) ? STATUS_OK
                                                                       : end_wait(exchange, err);
}

static enum status reply_failure(struct exchange *exchange, const struct job *job,
                                 struct error *err)
{
    const char *id = exchange->job ? exchange->job->id : NULL;
    json_t *problem = problem_create(field_get(job->outcome, "error"), id);
    const char *hint = field_text(problem, "hint");
    if (exchange->may_have_lost_lines &&
        strcmp(field_text(problem, "code"), status_name(STATUS_SYNTAX_ERROR)) == 0)
        json_object_set_new(
            problem, "hint",
            json_sprintf("%s%s%s", hint ? hint : "", hint ? " " : "", lost_lines_hint));
    return reply_problem(exchange, problem, err);
}

static enum status end_errand(struct exchange *exchange, struct error *err)
{
    const json_t *outcome = exchange->errand->outcome;
    if (field_get(outcome, "error"))
        return reply_failure(exchange, exchange->errand, err);
    if (exchange->after_errand)
        return exchange->after_errand(exchange, err);
    return reply_json(exchange, MHD_HTTP_OK, json_share(field_get(outcome, "result")), err);
}

enum status exchange_run_errand(struct exchange *exchange, struct job *errand, step_fn *then,
                                struct error *err)
{
    TRY(scheduler_submit(exchange->api->scheduler, &errand, err));
    exchange->errand = errand;
    exchange->after_errand = then;
    return await(exchange, (struct waiter){.job = errand, .cancels = true}, -1, end_errand, err);
}

static enum status reply_fetched_rows(struct exchange *exchange, struct error *err)
{
    return reply_rows(exchange, exchange->errand, err);
}

static enum status fetch_rows(struct exchange *exchange, struct error *err)
{
    const struct presentation *presentation = &exchange->presentation;
    const struct job *job = exchange->job;
    json_int_t count = presentation->page_size ? presentation->page_size : INT64_MAX;
    struct job *errand =
        job_create(&fetch_errand, json_pack("{ss sI sI sO}", "job", job->id, "offset",
                                            (json_int_t)presentation->offset, "count", count,
                                            "elapsed_ns", field_get(job->outcome, "elapsed_ns")));
    errand->delivery = rows_delivery_create(presentation, job->id);
    return exchange_run_errand(exchange, errand, reply_fetched_rows, err);
}

/* The read token may not learn what others have asked, which a failure's detail may quote too. */
static json_t *advice_without_statements(const json_t *advice)
{
    json_t *shown = json_deep_copy(advice), *failure;
    json_object_del(shown, "workload");
    size_t i;
    json_array_foreach (field_get(shown, "failed_queries"), i, failure)
        json_object_set_new(failure, "detail", json_string("only the full token may see why"));
    return shown;
}

static enum status reply_outcome(struct exchange *exchange, struct error *err)
{
    struct job *job = exchange->job;
    if (exchange->waiter.end == WAIT_TIME_UP || (exchange->answers_at_once && job->end_stored))
        return reply_job(exchange, MHD_HTTP_ACCEPTED, err);
    if (field_get(job->outcome, "error"))
        return reply_failure(exchange, job, err);
    if (field_boolean(job->outcome, "rows", false))
        return fetch_rows(exchange, err);
    json_t *result = field_get(job->outcome, "result");
    if (!exchange->started_job && job->kind->class == CLASS_QUERY && !job->kept)
        return error_set(err, STATUS_RESULT_GONE,
                         "Results are kept after a 202, with ?page_size= or with an "
                         "Idempotency-Key. Run the query again.",
                         "the result went to its caller and was not kept");
    /* jansson writes JSON of any depth, but reads only JSON_PARSER_MAX_DEPTH levels back. */
    if (!job->outcome)
        return error_set(err, STATUS_RESULT_GONE, "Send the request again, and wait for its reply.",
                         "the result nests too deeply to be read from the catalog");
    if (!result)
        return reply_rows(exchange, job, err);
    if (exchange->has_read_token && job->kind == &advice_job)
        return reply_json(exchange, MHD_HTTP_OK, advice_without_statements(result), err);
    const char *text = field_text(result, "text");
    if (text && exchange->presentation.format == FORMAT_TABLE)
        return reply_text(exchange, MHD_HTTP_OK, "text/plain; charset=utf-8", text, strlen(text),
                          err);
    bool created =
        field_boolean(job->outcome, "created", false) &&
        (exchange->started_job || job->idempotency_key || exchange->route->access != ACCESS_WRITE);
    return reply_json(exchange, created ? MHD_HTTP_CREATED : MHD_HTTP_OK, json_share(result), err);
}

static enum status set_key(struct exchange *exchange, struct job *job, const json_t *content,
                           struct error *err)
{
    const char *key = request_header(exchange, "Idempotency-Key");
    if (!key || strcmp(exchange->route->method, "GET") == 0)
        return STATUS_OK;
    if (!*key || strlen(key) > MAX_KEY_BYTES)
        return error_set(err, STATUS_BAD_REQUEST, NULL,
                         "an Idempotency-Key must have from 1 to %d bytes", MAX_KEY_BYTES);
    char *text = json_dumps(content, JSON_COMPACT | JSON_SORT_KEYS);
    if (text) {
        XXH128_hash_t hash = XXH3_128bits(text, strlen(text));
        job->fingerprint =
            strdup(arena_printf(exchange->arena, "%016lx%016lx", hash.high64, hash.low64));
        /* The read token has keys of its own, so that it cannot take one from the full token. */
        job->idempotency_key = strdup(arena_printf(exchange->arena, "%s%s %s\n%s",
                                                   exchange->has_read_token ? "read " : "",
                                                   exchange->method, exchange->path, key));
    }
    free(text);
    if (!job->fingerprint || !job->idempotency_key)
        return error_set(err, STATUS_OUT_OF_MEMORY, NULL, "there was no memory for the request");
    return STATUS_OK;
}

enum status exchange_run_job(struct exchange *exchange, struct job *job, const json_t *content,
                             struct error *err)
{
    double seconds;
    if (request_seconds(exchange, "wait", &seconds, err) != STATUS_OK ||
        set_key(exchange, job, content ? content : job->request, err) != STATUS_OK) {
        job_release(job);
        return err->code;
    }
    /* From here on the job removes the file if it doesn't keep it. */
    if (exchange->upload)
        upload_hand_over(exchange->upload);
    else
        job->request_bytes = exchange->body_bytes;
    job->promised = seconds == 0;
    job->kept = job->promised || exchange->presentation.page_size;
    const struct job *own = job;
    TRY(scheduler_submit(exchange->api->scheduler, &job, err));
    exchange->job = job;
    exchange->started_job = job == own;
    exchange->answers_at_once = seconds == 0 && exchange->started_job;
    struct waiter waiter = {.job = job, .cancels = seconds < 0, .promises = true};
    return await(exchange, waiter, seconds, reply_outcome, err);
}

enum status list_jobs(struct exchange *exchange, struct error *err)
{
    const char *kinds[32] = {0};
    for (size_t i = 0; job_kinds[i]; i++)
        kinds[i] = job_kinds[i]->name;
    int state = -1, kind = -1;
    int64_t limit;
    TRY(request_limit(exchange, &limit, err));
    TRY(request_choice(exchange, "state", job_state_names, &state, err));
    TRY(request_choice(exchange, "kind", kinds, &kind, err));
    struct job_filter filter = {.kind = kind < 0 ? NULL : kinds[kind],
                                .state = state < 0 ? NULL : job_state_names[state],
                                .before_id = field_text(exchange->parameters, "before"),
                                .limit = limit + 1};
    json_t *jobs;
    TRY(scheduler_list(exchange->api->scheduler, &filter, view_job, &jobs, err));
    return reply_list(exchange, "jobs", jobs, limit, "id", "before", err);
}

static enum status find_job(struct exchange *exchange, double *seconds, struct error *err)
{
    TRY(request_seconds(exchange, "wait", seconds, err));
    return scheduler_find(exchange->api->scheduler, exchange->segments[0], &exchange->job, err);
}

static enum status reply_job_state(struct exchange *exchange, struct error *err)
{
    return reply_job(exchange, MHD_HTTP_OK, err);
}

enum status show_job(struct exchange *exchange, struct error *err)
{
    double seconds;
    TRY(find_job(exchange, &seconds, err));
    if (seconds <= 0)
        return reply_job_state(exchange, err);
    return await(exchange, (struct waiter){.job = exchange->job}, seconds, reply_job_state, err);
}

enum status show_job_result(struct exchange *exchange, struct error *err)
{
    double seconds;
    TRY(request_presentation(exchange, err));
    TRY(find_job(exchange, &seconds, err));
    struct waiter waiter = {.job = exchange->job, .keeps = true};
    return await(exchange, waiter, seconds, reply_outcome, err);
}

enum status cancel_job(struct exchange *exchange, struct error *err)
{
    json_t *body;
    double seconds;
    TRY(request_json(exchange, (struct field_rule[]){{0}}, &body, err));
    TRY(find_job(exchange, &seconds, err));
    TRY(scheduler_cancel(exchange->api->scheduler, exchange->job, exchange->has_read_token, err));
    return await(exchange, (struct waiter){.job = exchange->job}, seconds, reply_job_state, err);
}
