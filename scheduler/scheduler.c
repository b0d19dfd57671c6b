/* scheduler/scheduler.c: the scheduler's life, and what callers ask of it. */
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "scheduler/log.h"
#include "scheduler/scheduler_internal.h"

#define MAX_RUNNING_ERRANDS 32
#define MAX_RUNNING_CHANGES 8
/* Requests over this size may together take this part of the memory budget. */
#define LARGE_REQUEST_BYTES (16 * KIB)
#define LARGE_REQUESTS_SHARE 8
#define DRAIN_POLL_NS (5 * 1000 * 1000)

bool scheduler_pause(struct scheduler *scheduler, pthread_cond_t *condition, int64_t until_ns)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanos = until.tv_nsec + MAX(until_ns - clock_steady_ns(), 0);
    until = (struct timespec){until.tv_sec + nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND};
    return pthread_cond_clockwait(condition, &scheduler->mutex, CLOCK_MONOTONIC, &until) == 0;
}

enum status scheduler_create(struct catalog *catalog, struct engine *engine,
                             const struct scheduler_options *options, struct scheduler **out,
                             struct error *err)
{
    struct scheduler *scheduler = memory_alloc_small(NULL, sizeof *scheduler);
    *scheduler = (struct scheduler){.catalog = catalog,
                                    .engine = engine,
                                    .options = *options,
                                    .key_mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .refresh_tries = json_object(),
                                    .workload.mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                                    .clerk_wake = PTHREAD_COND_INITIALIZER,
                                    .runner_left = PTHREAD_COND_INITIALIZER,
                                    .queues[CLASS_ERRAND].max_running = MAX_RUNNING_ERRANDS,
                                    .queues[CLASS_QUERY].max_running = options->max_running,
                                    .queues[CLASS_CHANGE].max_running =
                                        MIN(options->max_running, MAX_RUNNING_CHANGES)};
    TAILQ_INIT(&scheduler->known);
    TAILQ_INIT(&scheduler->ready);
    for (int i = 0; i < CLASS_COUNT; i++) {
        TAILQ_INIT(&scheduler->queues[i].queued);
        TAILQ_INIT(&scheduler->queues[i].running);
    }
    enum status status = scheduler_recover(scheduler, err);
    if (status == STATUS_OK &&
        (errno = pthread_create(&scheduler->clerk, NULL, clerk_main, scheduler)) != 0)
        status = error_from_errno(err, "could not start a thread");
    if (status == STATUS_OK)
        *out = scheduler;
    else
        scheduler_destroy(scheduler);
    return status;
}

static void await_idle(struct scheduler *scheduler, int64_t until_ns)
{
    for (int64_t now_ns; (now_ns = clock_steady_ns()) < until_ns;) {
        int busy = 0;
        for (int i = 0; i < CLASS_COUNT; i++)
            busy += scheduler->queues[i].queued_count + scheduler->queues[i].running_count;
        if (!busy)
            return;
        scheduler_pause(scheduler, &scheduler->runner_left, now_ns + DRAIN_POLL_NS);
    }
}

static void interrupt_all(struct job_list *jobs)
{
    struct job *job;
    TAILQ_FOREACH (job, jobs, turn_link)
        job->interrupted = !atomic_exchange(&job->work.cancelled, true);
}

void scheduler_stop(struct scheduler *scheduler, double drain_seconds)
{
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->draining = true;
    await_idle(scheduler, clock_steady_ns() + (int64_t)(drain_seconds * 1e9));
    scheduler->interrupting = true;
    for (int i = 0; i < CLASS_COUNT; i++) {
        interrupt_all(&scheduler->queues[i].queued);
        interrupt_all(&scheduler->queues[i].running);
    }
    clerk_summon(scheduler);
    await_idle(scheduler, INT64_MAX);
    scheduler->closing = true;
    clerk_summon(scheduler);
    runners_dismiss(scheduler);
    pthread_mutex_unlock(&scheduler->mutex);
    pthread_join(scheduler->clerk, NULL);
    log_flush();
}

void scheduler_destroy(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    for (struct job *job; (job = TAILQ_FIRST(&scheduler->known));) {
        TAILQ_REMOVE(&scheduler->known, job, known_link);
        if (!job->finished)
            job_release(job); /* The queue's reference, when start-up failed. */
        job_release(job);
    }
    json_release(scheduler->refresh_tries);
    workload_clear(&scheduler->workload);
    memory_free(scheduler);
}

static void load_job(void *job, const struct job_record *record)
{
    *(struct job **)job = job_from_record(record);
}

static bool text_matches(const char *wanted, const char *text)
{
    return !wanted || (text && strcmp(wanted, text) == 0);
}

static bool job_matches(const struct job *job, const struct job_filter *filter)
{
    return text_matches(filter->id, job->id) &&
           text_matches(filter->idempotency_key, job->idempotency_key) &&
           text_matches(filter->kind, job->kind->name) &&
           text_matches(filter->state, job_state_names[job->state]) &&
           (!filter->before_id || strcmp(job->id, filter->before_id) < 0);
}

/* A job leaves memory only after the catalog has it, so looking in this order misses none. */
static enum status find_newest(struct scheduler *scheduler, struct job_filter filter,
                               struct job **found, struct error *err)
{
    pthread_mutex_lock(&scheduler->mutex);
    TAILQ_FOREACH_REVERSE (*found, &scheduler->known, job_list, known_link)
        if (job_matches(*found, &filter))
            break;
    if (*found)
        job_retain(*found);
    pthread_mutex_unlock(&scheduler->mutex);
    filter.limit = 1;
    return *found ? STATUS_OK
                  : catalog_visit_jobs(scheduler->catalog, &filter, load_job, found, err);
}

enum status scheduler_find(struct scheduler *scheduler, const char *id, struct job **job,
                           struct error *err)
{
    TRY(find_newest(scheduler, (struct job_filter){.id = id}, job, err));
    if (!*job)
        return error_set(err, STATUS_NOT_FOUND, "GET /v1/jobs lists the jobs that are remembered.",
                         "job \"%s\" does not exist", id);
    return STATUS_OK;
}

/* Gives the job that this one's key rejoins, if there is one. */
static enum status find_keyed(struct scheduler *scheduler, const struct job *job,
                              struct job **earlier, struct error *err)
{
    struct job *found;
    TRY(find_newest(scheduler, (struct job_filter){.idempotency_key = job->idempotency_key}, &found,
                    err));
    if (!found)
        return STATUS_OK;
    enum status status = STATUS_OK;
    pthread_mutex_lock(&scheduler->mutex);
    if (!text_matches(job->fingerprint, found->fingerprint))
        status = error_set(err, STATUS_CONFLICT, "Use a new key for a new request.",
                           "this Idempotency-Key came with another request, in job %s", found->id);
    else if (found->state == JOB_SUCCEEDED ||
             (found->state < JOB_SUCCEEDED && !(found->abandoned && found->read_only)))
        *earlier = job_retain(found);
    pthread_mutex_unlock(&scheduler->mutex);
    job_release(found);
    return status;
}

/* Only the last job on a subject can be joined: one in between may undo an earlier one's work. */
static struct job *find_equal(struct scheduler *scheduler, const struct job *job)
{
    struct job_queue *queue = &scheduler->queues[job->kind->class];
    struct job_list *lists[] = {&queue->running, &queue->queued};
    struct job *other, *last = NULL;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        TAILQ_FOREACH (other, lists[i], turn_link)
            if (job->kind->subject ? jobs_share_subject(other, job) : other->kind == job->kind)
                last = other;
    bool is_equal = last && last->kind == job->kind && !last->settled &&
                    !atomic_load(&last->work.cancelled) && json_equal(last->request, job->request);
    return is_equal ? job_retain(last) : NULL;
}

static enum status check_request_room(const struct scheduler *scheduler, const struct job *job,
                                      struct error *err)
{
    if (job->request_bytes <= LARGE_REQUEST_BYTES ||
        scheduler->request_bytes <= memory_budget_bytes() / LARGE_REQUESTS_SHARE)
        return STATUS_OK;
    return error_set(err, STATUS_QUEUE_FULL, "Try again shortly, or raise --memory.",
                     "the requests of unended jobs already hold %zu bytes",
                     scheduler->request_bytes);
}

static enum status enqueue(struct scheduler *scheduler, struct job *job, struct job **earlier,
                           struct error *err)
{
    bool is_errand = job->kind->class == CLASS_ERRAND;
    if (is_errand ? scheduler->interrupting : scheduler->draining)
        return error_set(err, STATUS_SHUTTING_DOWN, "Send the request again once it is back.",
                         "the service is stopping");
    if (job->kind->joins && !job->idempotency_key && (*earlier = find_equal(scheduler, job)))
        return STATUS_OK;
    TRY(queue_check_room(scheduler, job->kind, err));
    TRY(check_request_room(scheduler, job, err));
    if (!is_errand)
        job_new_id(job->id);
    job->created_us = clock_wall_us();
    job->read_only = is_errand || field_get(job->request, "only_reading");
    queue_admit(scheduler, job);
    return STATUS_OK;
}

enum status scheduler_submit(struct scheduler *scheduler, struct job **in_out, struct error *err)
{
    struct job *job = *in_out, *earlier = NULL;
    job->scheduler = scheduler;
    job->catalog = scheduler->catalog;
    enum status status = STATUS_OK;
    if (job->idempotency_key) {
        job->kept = job->promised = true;
        pthread_mutex_lock(&scheduler->key_mutex);
        status = find_keyed(scheduler, job, &earlier, err);
    }
    if (status == STATUS_OK && !earlier) {
        pthread_mutex_lock(&scheduler->mutex);
        status = enqueue(scheduler, job, &earlier, err);
        queue_dispatch_and_unlock(scheduler);
    }
    if (job->idempotency_key)
        pthread_mutex_unlock(&scheduler->key_mutex);
    if (status != STATUS_OK || earlier) {
        if (job->kind->tidy)
            job->kind->tidy(job);
        job_release(job);
        *in_out = earlier;
    }
    return status;
}

enum status scheduler_cancel(struct scheduler *scheduler, struct job *job, bool only_reading,
                             struct error *err)
{
    enum status status = STATUS_OK;
    pthread_mutex_lock(&scheduler->mutex);
    if (only_reading && !job->read_only && !(job->finished && job->kind->class == CLASS_QUERY)) {
        status = error_set(err, STATUS_FORBIDDEN, "Use the full token.",
                           "the read token can cancel only read-only queries");
    } else {
        job->interrupted = false;
        atomic_store(&job->work.cancelled, true);
        clerk_summon(scheduler);
    }
    pthread_mutex_unlock(&scheduler->mutex);
    return status;
}

json_t *scheduler_view(struct scheduler *scheduler, const struct job *job, job_view_fn *view)
{
    pthread_mutex_lock(&scheduler->mutex);
    struct job_record record = job_to_record(job);
    json_t *value = view(&record);
    pthread_mutex_unlock(&scheduler->mutex);
    return value;
}

/* Merges the stored jobs, as they come, with those in memory. Both are newest first. */
struct listing {
    job_view_fn *view;
    json_t *in_memory, *merged;
    size_t taken;
};

/* Returns whether the last job taken has that id. */
static bool take_down_to(struct listing *listing, const char *id)
{
    for (json_t *job; (job = json_array_get(listing->in_memory, listing->taken));) {
        int order = strcmp(field_text(job, "id"), id);
        if (order < 0)
            break;
        json_array_append_new(listing->merged, json_share(job));
        listing->taken++;
        if (order == 0)
            return true;
    }
    return false;
}

static void merge_stored(void *state, const struct job_record *record)
{
    struct listing *listing = state;
    /* An unended job is in memory, where its state is newer. */
    if (!take_down_to(listing, record->id) && record->ended_us)
        json_array_append_new(listing->merged, listing->view(record));
}

enum status scheduler_list(struct scheduler *scheduler, const struct job_filter *filter,
                           job_view_fn *view, json_t **jobs, struct error *err)
{
    struct listing listing = {view, json_array(), json_array()};
    size_t limit = filter->limit;
    const struct job *job;
    pthread_mutex_lock(&scheduler->mutex);
    TAILQ_FOREACH_REVERSE (job, &scheduler->known, job_list, known_link) {
        if (json_array_size(listing.in_memory) < limit && job_matches(job, filter)) {
            struct job_record record = job_to_record(job);
            json_array_append_new(listing.in_memory, view(&record));
        }
    }
    pthread_mutex_unlock(&scheduler->mutex);
    /* Every unended job is in memory. */
    bool wants_ended = !filter->state || (strcmp(filter->state, job_state_names[JOB_QUEUED]) != 0 &&
                                          strcmp(filter->state, job_state_names[JOB_RUNNING]) != 0);
    enum status status =
        wants_ended ? catalog_visit_jobs(scheduler->catalog, filter, merge_stored, &listing, err)
                    : STATUS_OK;
    take_down_to(&listing, "");
    while (json_array_size(listing.merged) > limit)
        json_array_remove(listing.merged, json_array_size(listing.merged) - 1);
    *jobs = status == STATUS_OK ? json_share(listing.merged) : NULL;
    json_release(listing.in_memory);
    json_release(listing.merged);
    return status;
}

bool scheduler_wait(struct scheduler *scheduler, struct waiter *waiter)
{
    struct job *job = waiter->job;
    pthread_mutex_lock(&scheduler->mutex);
    bool sleeps = waiter_add(scheduler, waiter);
    if (sleeps) {
        if (waiter->promises) {
            job->abandoned = false;
            job->outlives_callers |= !waiter->cancels;
        }
        if (waiter->keeps && !job->settled)
            job->kept = true;
        waiter->sleep(waiter);
        if (waiter->deadline_ns)
            clerk_summon(scheduler);
    }
    pthread_mutex_unlock(&scheduler->mutex);
    return sleeps;
}

struct scheduler_counts scheduler_counts(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    struct scheduler_counts counts = {.stopping = scheduler->draining,
                                      .waiting = scheduler->waiting_count,
                                      .queued_us = scheduler->queued_us,
                                      .running_us = scheduler->running_us,
                                      .result_bytes = scheduler->result_bytes};
    for (int i = CLASS_QUERY; i < CLASS_COUNT; i++) {
        counts.queued += scheduler->queues[i].queued_count;
        counts.running += scheduler->queues[i].running_count;
    }
    memcpy(counts.ended, scheduler->ended_counts, sizeof counts.ended);
    pthread_mutex_unlock(&scheduler->mutex);
    return counts;
}
