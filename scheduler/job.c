/* scheduler/job.c: a job's own state: its id, its outcome, and its form in the catalog. */
#include <stdlib.h>
#include <uuid/uuid.h>

#include "base/clock.h"
#include "scheduler/scheduler_internal.h"

#define MAX_TIMEOUT_SECONDS 1e9

const char *const job_state_names[] = {"QUEUED", "RUNNING",   "SUCCEEDED",
                                       "FAILED", "CANCELLED", NULL};

struct job *job_create(const struct job_kind *kind, json_t *request)
{
    struct job *job = memory_alloc_small(NULL, sizeof *job);
    *job = (struct job){.kind = kind,
                        .request = request,
                        .references = 1,
                        .priority = field_integer(request, "priority")};
    TAILQ_INIT(&job->waiters);
    double seconds = json_number_value(field_get(request, "timeout_seconds"));
    if (seconds > 0)
        job->work.deadline_ns =
            clock_steady_ns() + (int64_t)(MIN(seconds, MAX_TIMEOUT_SECONDS) * 1e9);
    return job;
}

struct job *job_retain(struct job *job)
{
    atomic_fetch_add(&job->references, 1);
    return job;
}

void job_release(struct job *job)
{
    if (!job || atomic_fetch_sub(&job->references, 1) > 1)
        return;
    if (job->delivery)
        job->delivery->clear(job->delivery);
    memory_free(job->delivery);
    json_release(job->request);
    json_release(job->outcome);
    free(job->idempotency_key);
    free(job->fingerprint);
    memory_free(job);
}

/* 48 bits of milliseconds, then 80 random ones, which count up within a millisecond. */
void job_new_id(char id[JOB_ID_BYTES])
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static uint128_t latest, randomness;
    uint128_t time = (uint128_t)(clock_wall_us() / 1000) << 80;
    pthread_mutex_lock(&mutex);
    if (!randomness)
        uuid_generate_random((unsigned char *)&randomness);
    randomness = randomness * 0xda942042e4dd58b5ULL + 1;
    latest = time > latest ? time | randomness >> 49 : latest + 1;
    uint128_t bits = latest;
    pthread_mutex_unlock(&mutex);
    id[JOB_ID_BYTES - 1] = '\0';
    for (int i = JOB_ID_BYTES - 2; i >= 0; i--, bits >>= 5)
        id[i] = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"[bits & 31];
}

const char *job_subject_name(const struct job *job)
{
    return field_text(job->request, "name");
}

static json_t *statement_reply(const struct job *job, json_t *result)
{
    json_t *reply = json_pack("{ss s[] s[] sI}", "job", job->id, "columns", "rows", "row_count",
                              (json_int_t)field_integer(result, "rows_written"));
    json_object_del(result, "rows_written");
    if (json_object_size(result) > 0)
        json_object_set_new(reply, job->kind->subject == SUBJECT_INDEX ? "index" : "dataset",
                            json_share(result));
    json_release(result);
    return reply;
}

void job_set_result(struct job *job, json_t *result, bool created)
{
    if (field_boolean(job->request, "is_statement", false)) {
        result = statement_reply(job, result);
        created = false;
    }
    json_release(job->outcome);
    job->outcome = json_pack("{so sb}", "result", result, "created", created);
}

bool job_is_durable(const struct job *job)
{
    return job->kept || job->kind->class == CLASS_CHANGE;
}

struct job_record job_to_record(const struct job *job)
{
    double total = (double)atomic_load(&job->work.progress_total);
    double done = (double)atomic_load(&job->work.progress_done);
    bool is_durable = job_is_durable(job);
    bool has_outcome = job->ended_us && (is_durable || job->state != JOB_SUCCEEDED);
    return (struct job_record){.id = job->id,
                               .kind = job->kind->name,
                               .state = job_state_names[job->state],
                               .created_us = job->created_us,
                               .started_us = job->started_us,
                               .ended_us = job->ended_us,
                               .attempts = job->attempts,
                               .kept = job->promised || (job->kept && job->read_only),
                               .idempotency_key = job->idempotency_key,
                               .fingerprint = job->fingerprint,
                               .request = is_durable ? job->request : NULL,
                               .outcome = has_outcome ? job->outcome : NULL,
                               /* Scanning is followed by work that isn't measured. */
                               .progress = total > 0 ? MIN(done / total, 0.99) : 0};
}

static char *copy_text(const char *text)
{
    return text ? strdup(text) : NULL;
}

struct job *job_from_record(const struct job_record *record)
{
    struct job *job = job_create(job_kind_find(record->kind), json_share(record->request));
    error_copy_text(job->id, sizeof job->id, record->id, strlen(record->id));
    while (job->state < JOB_CANCELLED && strcmp(job_state_names[job->state], record->state) != 0)
        job->state++;
    job->created_us = record->created_us;
    job->started_us = record->started_us;
    job->ended_us = record->ended_us;
    job->attempts = record->attempts;
    job->kept = job->promised = record->kept;
    job->idempotency_key = copy_text(record->idempotency_key);
    job->fingerprint = copy_text(record->fingerprint);
    job->outcome = json_share(record->outcome);
    job->stored = true;
    bool has_ended = record->ended_us != 0;
    job->finished = has_ended;
    job->settled = has_ended;
    job->end_stored = has_ended;
    return job;
}

static bool put_as(struct job *job, struct change *change, enum job_state end)
{
    struct scheduler *scheduler = job->scheduler;
    pthread_mutex_lock(&scheduler->mutex);
    struct job_record record = job_to_record(job);
    json_t *request = json_share(record.request);
    bool acts_on_index = job->kind->subject == SUBJECT_INDEX;
    pthread_mutex_unlock(&scheduler->mutex);
    if (end >= JOB_SUCCEEDED) {
        record.state = job_state_names[end];
        record.ended_us = clock_wall_us();
        record.outcome = job->outcome;
    }
    /* In the same transaction, so that no index stays in the state that an ended job left. */
    if (record.ended_us && acts_on_index)
        index_roll_back(change, field_text(request, "name"), job->id,
                        strcmp(record.state, job_state_names[JOB_CANCELLED]) == 0);
    change_put_job(change, &record);
    json_release(request);
    return record.ended_us != 0;
}

bool job_put(struct job *job, struct change *change)
{
    return put_as(job, change, JOB_QUEUED);
}

enum status job_store(struct job *job, struct change *change, enum job_state end, struct error *err)
{
    bool has_ended = put_as(job, change, end);
    TRY(change_commit(change, err));
    job->stored = true;
    if (has_ended)
        job->end_stored = true;
    return STATUS_OK;
}

enum status job_commit(struct job *job, struct change *change, struct error *err)
{
    job_settle(job);
    return job_store(job, change, JOB_SUCCEEDED, err);
}

void job_become(struct job *job, const struct job_kind *kind, json_t *request)
{
    job->next_kind = kind;
    job->next_request = request;
}

void job_mark_read_only(struct job *job)
{
    pthread_mutex_lock(&job->scheduler->mutex);
    job->read_only = true;
    if (job->abandoned)
        atomic_store(&job->work.cancelled, true);
    pthread_mutex_unlock(&job->scheduler->mutex);
}

bool job_settle(struct job *job)
{
    pthread_mutex_lock(&job->scheduler->mutex);
    job->settled = true;
    bool kept = job->kept;
    pthread_mutex_unlock(&job->scheduler->mutex);
    return kept;
}

json_t *error_to_json(const struct error *err)
{
    json_t *object = json_pack("{ss ss}", "code", status_name(err->code), "detail", err->message);
    const char *const texts[][2] = {{"hint", err->hint},
                                    {"file", err->file},
                                    {"column_name", err->column_name},
                                    {"value", err->value}};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i][1][0])
            json_object_set_new(object, texts[i][0], json_string(texts[i][1]));
    if (err->line)
        json_object_set_new(object, "line", json_integer(err->line));
    if (err->column)
        json_object_set_new(object, "column", json_integer(err->column));
    return object;
}
