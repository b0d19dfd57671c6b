/* scheduler/queue.c: whose turn it is, the runner threads, and a job's way from start to end.
 *
 * A runner spends most of a job blocked in the engine, whose worker pool shares the cores, so
 * there may be many more runners than cores. They are made on demand and leave when idle. They
 * are woken one at a time, each by the one before, so no job waits for another's end; but while
 * the cores are busy, those that are awake take the short jobs and the others sleep on. */
#include <semaphore.h>
#include <time.h>

#include "base/clock.h"
#include "base/current_work.h"
#include "base/text.h"
#include "scheduler/log.h"
#include "scheduler/scheduler_internal.h"

#define RUNNER_IDLE_SECONDS 10

struct runner {
    struct scheduler *scheduler;
    sem_t wake;   /* Posted once by whoever takes it out of the idle list. */
    bool is_idle; /* In that list. */
    bool must_leave;
    LIST_ENTRY(runner) link;
};

void queue_insert(struct scheduler *scheduler, struct job *job)
{
    struct job_queue *queue = &scheduler->queues[job->kind->class];
    struct job *before = TAILQ_LAST(&queue->queued, job_list);
    while (before && before->priority < job->priority)
        before = TAILQ_PREV(before, job_list, turn_link);
    if (before)
        TAILQ_INSERT_AFTER(&queue->queued, before, job, turn_link);
    else
        TAILQ_INSERT_HEAD(&queue->queued, job, turn_link);
    queue->queued_count++;
    job->state = JOB_QUEUED;
}

void queue_admit(struct scheduler *scheduler, struct job *job)
{
    scheduler->request_bytes += job->request_bytes;
    job->work.pool = engine_pool(scheduler->engine);
    if (job->kind->class != CLASS_ERRAND) {
        job_retain(job);
        TAILQ_INSERT_TAIL(&scheduler->known, job, known_link);
    }
    queue_insert(scheduler, job_retain(job));
}

enum status queue_check_room(struct scheduler *scheduler, const struct job_kind *kind,
                             struct error *err)
{
    const struct job_queue *queue = &scheduler->queues[kind->class];
    if (queue->queued_count >= scheduler->options.max_queued)
        return error_set(err, STATUS_QUEUE_FULL, "Try again shortly, or raise --max-queued.",
                         "%d jobs are already waiting for their turn", queue->queued_count);
    return STATUS_OK;
}

bool jobs_share_subject(const struct job *a, const struct job *b)
{
    return a->kind->subject != SUBJECT_NONE && a->kind->subject == b->kind->subject &&
           name_equal(job_subject_name(a), job_subject_name(b));
}

static bool subject_is_busy(const struct job_queue *queue, const struct job *job)
{
    const struct job *other;
    TAILQ_FOREACH (other, &queue->running, turn_link)
        if (jobs_share_subject(other, job))
            return true;
    return false;
}

static void *runner_main(void *state);

/* Returns an idle runner, out of the idle list, or NULL if no thread can be made just now. */
static struct runner *take_runner(struct scheduler *scheduler)
{
    struct runner *runner = LIST_FIRST(&scheduler->idle_runners);
    if (runner) {
        LIST_REMOVE(runner, link);
        runner->is_idle = false;
        return runner;
    }
    runner = memory_alloc_small(NULL, sizeof *runner);
    *runner = (struct runner){.scheduler = scheduler};
    sem_init(&runner->wake, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORK_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, runner_main, runner) == 0) {
        scheduler->runner_count++;
    } else {
        memory_free(runner);
        runner = NULL;
    }
    pthread_attr_destroy(&attributes);
    return runner;
}

static void make_ready(struct scheduler *scheduler)
{
    for (int i = 0; i < CLASS_COUNT && !scheduler->interrupting; i++) {
        struct job_queue *queue = &scheduler->queues[i];
        struct job *job, *next = TAILQ_FIRST(&queue->queued);
        while ((job = next) && queue->running_count < queue->max_running) {
            next = TAILQ_NEXT(job, turn_link);
            if (subject_is_busy(queue, job))
                continue;
            queue_mark_running(scheduler, job);
            job->state = JOB_RUNNING;
            job->started_us = clock_wall_us();
            job->attempts++;
            TAILQ_INSERT_TAIL(&scheduler->ready, job, ready_link);
        }
    }
}

/* If no thread can be made, the clerk's next round tries again. */
static void wake_runner_and_unlock(struct scheduler *scheduler)
{
    struct runner *runner =
        scheduler->is_waking || TAILQ_EMPTY(&scheduler->ready) ? NULL : take_runner(scheduler);
    scheduler->is_waking |= runner != NULL;
    /* A runner that woke any sooner would only wait for the mutex. */
    pthread_mutex_unlock(&scheduler->mutex);
    if (runner)
        sem_post(&runner->wake);
}

void queue_dispatch_and_unlock(struct scheduler *scheduler)
{
    make_ready(scheduler);
    wake_runner_and_unlock(scheduler);
}

void queue_mark_running(struct scheduler *scheduler, struct job *job)
{
    struct job_queue *queue = &scheduler->queues[job->kind->class];
    TAILQ_REMOVE(&queue->queued, job, turn_link);
    TAILQ_INSERT_TAIL(&queue->running, job, turn_link);
    queue->queued_count--;
    queue->running_count++;
}

static void leave_running(struct scheduler *scheduler, struct job *job)
{
    struct job_queue *queue = &scheduler->queues[job->kind->class];
    TAILQ_REMOVE(&queue->running, job, turn_link);
    queue->running_count--;
}

bool waiter_add(struct scheduler *scheduler, struct waiter *waiter)
{
    struct job *job = waiter->job;
    if (job->finished || scheduler->closing) {
        waiter->end = job->ended_us ? WAIT_ENDED : WAIT_STOPPED;
        return false;
    }
    TAILQ_INSERT_TAIL(&job->waiters, waiter, link);
    scheduler->waiting_count++;
    return true;
}

void waiter_take(struct scheduler *scheduler, struct waiter *waiter, enum wait_end end,
                 struct waiter_list *taken)
{
    TAILQ_REMOVE(&waiter->job->waiters, waiter, link);
    TAILQ_INSERT_TAIL(taken, waiter, link);
    waiter->end = end;
    scheduler->waiting_count--;
}

void waiters_wake(struct waiter_list *waiters)
{
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(waiters));) {
        TAILQ_REMOVE(waiters, waiter, link);
        waiter->wake(waiter);
    }
}

/* Decides how the job ends, and sets its outcome. JOB_QUEUED puts it off until the next start. */
static enum job_state conclude(struct job *job, const struct error *err)
{
    struct scheduler *scheduler = job->scheduler;
    if (!err)
        return JOB_SUCCEEDED;
    if (job->kind->tidy)
        job->kind->tidy(job);
    pthread_mutex_lock(&scheduler->mutex);
    bool interrupted = job->interrupted && err->code == STATUS_CANCELLED;
    bool put_off = interrupted && job->promised && !job->kind->never_again;
    enum status store_failure = err->code == STATUS_CANCELLED ? job->store_failure : STATUS_OK;
    if (put_off) {
        job->attempts -= job->state == JOB_RUNNING;
        job->state = JOB_QUEUED;
    }
    pthread_mutex_unlock(&scheduler->mutex);
    struct error stopping;
    if (interrupted) {
        error_set(&stopping, STATUS_SHUTTING_DOWN, "Send the request again once it is back.",
                  "the service stopped before the job ended");
        err = &stopping;
    } else if (store_failure != STATUS_OK) {
        error_set(&stopping, store_failure, "Check the disk that holds the service's home.",
                  "the job could not be stored, so it was stopped");
        err = &stopping;
    }
    json_release(job->outcome);
    job->outcome = json_pack("{so}", "error", error_to_json(err));
    return put_off ? JOB_QUEUED : err->code == STATUS_CANCELLED ? JOB_CANCELLED : JOB_FAILED;
}

static int64_t time_queued_us(const struct job *job)
{
    return (job->started_us ? job->started_us : job->ended_us) - job->created_us;
}

static int64_t time_running_us(const struct job *job)
{
    return job->ended_us - job->created_us - time_queued_us(job);
}

static void log_end(const struct job *job, enum job_state end)
{
    const json_t *error = field_get(job->outcome, "error");
    log_event("job", "tttttmmi", "job", job->id, "kind", job->kind->name, "name",
              job_subject_name(job), "state", job_state_names[end], "code",
              field_text(error, "code"), "queued_ms", time_queued_us(job) * 1000, "run_ms",
              time_running_us(job) * 1000, "peak_bytes",
              (int64_t)atomic_load(&job->work.memory.peak_bytes));
}

void job_end(struct job *job, const struct error *err)
{
    struct scheduler *scheduler = job->scheduler;
    bool is_errand = job->kind->class == CLASS_ERRAND;
    bool is_durable = job_settle(job) || job->kind->class == CLASS_CHANGE;
    enum job_state end = conclude(job, err);
    struct error store_error; /* If this fails, the clerk tries again. */
    if (is_durable && !job->end_stored)
        job_store(job, catalog_begin(job->catalog), end, &store_error);

    struct waiter_list waiters = TAILQ_HEAD_INITIALIZER(waiters);
    pthread_mutex_lock(&scheduler->mutex);
    leave_running(scheduler, job);
    job->state = end;
    job->finished = true;
    scheduler->request_bytes -= job->request_bytes;
    job->ended_us = end == JOB_QUEUED ? 0 : clock_wall_us();
    if (!is_errand && job->ended_us) {
        scheduler->ended_counts[end]++;
        scheduler->queued_us += time_queued_us(job);
        scheduler->running_us += time_running_us(job);
        if (++scheduler->unstored_count == HISTORY_BATCH_JOBS)
            clerk_summon(scheduler);
    }
    while (!TAILQ_EMPTY(&job->waiters))
        waiter_take(scheduler, TAILQ_FIRST(&job->waiters),
                    job->ended_us ? WAIT_ENDED : WAIT_STOPPED, &waiters);
    pthread_mutex_unlock(&scheduler->mutex);
    waiters_wake(&waiters);
    if (!is_errand && job->ended_us)
        log_end(job, end);
    job_release(job);
}

/* Queues the job as the kind that it asked to become. */
static enum status requeue(struct job *job, struct error *err)
{
    struct scheduler *scheduler = job->scheduler;
    json_t *unused = job->next_request;
    pthread_mutex_lock(&scheduler->mutex);
    enum status status = queue_check_room(scheduler, job->next_kind, err);
    if (status == STATUS_OK) {
        leave_running(scheduler, job);
        unused = job->request;
        job->kind = job->next_kind;
        job->request = job->next_request;
        job->next_kind = NULL;
        job->attempts--;
        queue_insert(scheduler, job);
    }
    pthread_mutex_unlock(&scheduler->mutex);
    json_release(unused);
    return status;
}

/* A job that had to stop may have failed in a misleading way first, and one that overdrew its
 * memory may have cut a text short. A change that succeeded has checked before it took effect. */
static enum status review_end(struct job *job, enum status status, struct error *err)
{
    bool is_suspect = status != STATUS_OK || (job->work.memory.overdrawn && !job->next_kind &&
                                              job->kind->class != CLASS_CHANGE);
    if (is_suspect && status != STATUS_OUT_OF_MEMORY)
        TRY(work_check(&job->work, err));
    return status;
}

static void run_job(struct job *job, bool is_durable)
{
    struct error err;
    enum status status = work_check(&job->work, &err);
    /* The stored count of attempts stops a job that kills the process from doing so for ever. */
    if (status == STATUS_OK && is_durable)
        status = job_store(job, catalog_begin(job->catalog), JOB_RUNNING, &err);
    if (status == STATUS_OK) {
        struct snapshot *snapshot = catalog_snapshot(job->catalog);
        const char *engine = field_text(job->request, "engine");
        job->context = (struct engine_job){job->scheduler->engine, &job->work, snapshot,
                                           engine && name_equal(engine, "spark")};
        job->arena = arena_create(&job->work.memory);
        work_arrive(&job->work);
        work_set_current(&job->work);
        status = job->kind->run(job, &err);
        work_set_current(NULL);
        status = review_end(job, status, &err);
        arena_destroy(job->arena);
        snapshot_release(snapshot);
    }
    if (status == STATUS_OK && job->next_kind && (status = requeue(job, &err)) == STATUS_OK)
        return;
    job_end(job, status == STATUS_OK ? NULL : &err);
}

static void dismiss(struct runner *runner)
{
    LIST_REMOVE(runner, link);
    runner->is_idle = false;
    runner->must_leave = true;
    sem_post(&runner->wake);
}

/* Returns false if the runner must leave. */
static bool await_call(struct runner *runner)
{
    for (;;) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += RUNNER_IDLE_SECONDS;
        if (sem_timedwait(&runner->wake, &until) == 0)
            return !runner->must_leave;
        pthread_mutex_lock(&runner->scheduler->mutex);
        if (runner->is_idle)
            dismiss(runner);
        pthread_mutex_unlock(&runner->scheduler->mutex);
    }
}

/* The mutex is held before and after. */
static void run_ready_jobs(struct scheduler *scheduler)
{
    for (struct job *job; (job = TAILQ_FIRST(&scheduler->ready)); make_ready(scheduler)) {
        TAILQ_REMOVE(&scheduler->ready, job, ready_link);
        bool is_durable = job_is_durable(job);
        wake_runner_and_unlock(scheduler);
        run_job(job, is_durable);
        work_leave();
        pthread_mutex_lock(&scheduler->mutex);
    }
}

static void *runner_main(void *state)
{
    struct runner *runner = state;
    struct scheduler *scheduler = runner->scheduler;
    while (await_call(runner)) {
        pthread_mutex_lock(&scheduler->mutex);
        scheduler->is_waking = false;
        run_ready_jobs(scheduler);
        runner->is_idle = true;
        LIST_INSERT_HEAD(&scheduler->idle_runners, runner, link);
        if (scheduler->closing)
            dismiss(runner);
        pthread_mutex_unlock(&scheduler->mutex);
    }
    pthread_mutex_lock(&scheduler->mutex);
    sem_destroy(&runner->wake);
    memory_free(runner);
    scheduler->runner_count--;
    pthread_cond_signal(&scheduler->runner_left);
    pthread_mutex_unlock(&scheduler->mutex);
    return NULL;
}

void runners_dismiss(struct scheduler *scheduler)
{
    while (!LIST_EMPTY(&scheduler->idle_runners))
        dismiss(LIST_FIRST(&scheduler->idle_runners));
    while (scheduler->runner_count > 0)
        pthread_cond_wait(&scheduler->runner_left, &scheduler->mutex);
}
