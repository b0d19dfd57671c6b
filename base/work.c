/* base/work.c: the worker pool.
 *
 * The pool has as many lanes as threads, and a thread runs tasks only while it holds a lane. The
 * caller of work_run takes a free lane itself, which saves a wake-up at each end of the run. The
 * next task always goes to the job that has had the least time, and a new job that finds every lane
 * taken begins without one, so that a lookup waits out no long task. */
#include "base/work.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/current_work.h"

/* A query's runs follow each other closely, so a thread watches this long before it sleeps. */
#define SPIN_NS 200000
#define YIELD_INTERVAL_NS 250000
#define HEAD_START_NS 1000000
/* How long after one job's arrival more are expected. */
#define BUSY_NS 10000000
#define PATIENT_SLICE_NS 20000000
#define TRIM_INTERVAL_SECONDS 3
#define MAX_LANES 1024
#define TASKS_PER_LANE 4

struct run {
    struct run *next;
    struct work *work;
    task_fn *task;
    void *state;
    size_t task_count, next_task, running_count, failed_task;
    enum status status;
    struct error *err;
    bool busy_lanes[MAX_LANES];
    atomic_bool ended;
    pthread_cond_t ended_signal;
};

struct worker {
    struct pool *pool;
    pthread_t thread;
    pthread_cond_t wake;
    bool is_asleep;  /* And so in the pool's list. */
    bool is_steered; /* Kept off one of `cores` until it has woken. */
    cpu_set_t cores;
    LIST_ENTRY(worker) link;
};

struct pool {
    pthread_mutex_t mutex; /* Guards the pool, its workers and runs, and each work's served_ns. */
    LIST_HEAD(, worker) sleepers; /* The last to sleep is first: its caches are the warmest. */
    struct run *runs;             /* Those with tasks that haven't begun. */
    atomic_int waiting_runs;      /* Their count, to read without the mutex. */
    int64_t floor_ns;      /* Where a job that was away starts, so that it is owed nothing. */
    atomic_int free_count; /* Also read without the mutex. */
    int watcher_count;     /* Workers that are waking, or watch for a run. */
    int lane_count, thread_count;
    int free_lanes[MAX_LANES];
    bool stopping;
    struct worker workers[];
};

/* The task that this thread is in. lane is -1 outside of one. */
static _Thread_local struct current_task {
    int lane;
    bool holds_lane;
    int64_t charged_until_ns;
    struct work *work; /* Or NULL. */
} current = {.lane = -1};

static _Thread_local bool is_patient;

/* Since Linux 6.12 a thread that wakes goes ahead of one that asked for a longer time slice;
 * before, it went ahead anyway. So requests pass long work, which unlike with `nice` keeps its
 * share of a busy machine, and which needs no privilege to undo. */
static void set_patient(bool patient)
{
    if (patient == is_patient)
        return;
    is_patient = patient;
    struct { /* struct sched_attr, which the C library doesn't declare. */
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0)
        return;
    attributes.slice_ns = patient ? PATIENT_SLICE_NS : 0;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static _Atomic int64_t last_arrival_ns;

void work_arrive(struct work *work)
{
    work->arrived_ns = clock_steady_ns();
    atomic_store_explicit(&last_arrival_ns, work->arrived_ns, memory_order_relaxed);
}

/* A request's threads that have had more than their share wait out a whole slice, however short
 * their work. So while other jobs keep arriving, a long one offers its core to them, at
 * every check: serial phases hold a core just as tasks do. */
static void offer_core(const struct work *work)
{
    static _Thread_local int64_t offered_ns;
    int64_t arrival_ns = atomic_load_explicit(&last_arrival_ns, memory_order_relaxed);
    if (!is_patient || arrival_ns <= work->arrived_ns)
        return;
    int64_t now_ns = clock_steady_ns();
    if (now_ns - arrival_ns < BUSY_NS && now_ns - offered_ns > YIELD_INTERVAL_NS) {
        sched_yield();
        offered_ns = clock_steady_ns();
    }
}

void work_leave(void)
{
    set_patient(false);
}

enum status work_check(struct work *work, struct error *err)
{
    if (UNLIKELY(atomic_load_explicit(&work->cancelled, memory_order_relaxed)))
        return error_set(err, STATUS_CANCELLED, NULL, "the job was cancelled");
    if (UNLIKELY(atomic_load_explicit(&work->memory.overdrawn, memory_order_relaxed)))
        return error_set(err, STATUS_OUT_OF_MEMORY, "Start the service with a larger --memory.",
                         "the job needs more than the memory budget of %zu bytes",
                         memory_budget_bytes());
    if (work->deadline_ns && clock_steady_ns() > work->deadline_ns)
        return error_set(err, STATUS_TIMED_OUT, "Allow it more time with timeout_seconds.",
                         "the job ran past its time limit");
    offer_core(work);
    return STATUS_OK;
}

enum status work_sleep(struct work *work, int64_t microseconds, struct error *err)
{
    enum { STEP_US = 10000 };
    for (int64_t left = microseconds;; left -= STEP_US) {
        TRY(work ? work_check(work, err) : work_check_current(err));
        if (left <= 0)
            return STATUS_OK;
        usleep((unsigned)MIN(left, STEP_US));
    }
}

void work_set_current(struct work *work)
{
    current.work = work;
}

enum status work_check_current(struct error *err)
{
    return current.work ? work_check(current.work, err) : STATUS_OK;
}

int work_lane_count(const struct work *work)
{
    return work->pool ? work->pool->lane_count : 1;
}

size_t work_task_size(const struct work *work, size_t count, size_t least, size_t most)
{
    size_t lane_count = (size_t)work_lane_count(work);
    if (lane_count == 1)
        return most;
    size_t share = DIVIDE_UP(count, lane_count * TASKS_PER_LANE);
    return MIN(MAX(DIVIDE_UP(share, least), 1) * least, most);
}

/* In a virtual machine an idle core can look taken, and the kernel then wakes a thread on the core
 * of its waker. There it would wait until the next balancing, which is longer than many a query. */
static void steer_to_other_core(struct worker *worker)
{
    if (sched_getaffinity(0, sizeof worker->cores, &worker->cores) != 0)
        return;
    cpu_set_t others = worker->cores;
    CPU_CLR(sched_getcpu(), &others);
    worker->is_steered = pthread_setaffinity_np(worker->thread, sizeof others, &others) == 0;
}

static void end_sleep(struct worker *worker)
{
    LIST_REMOVE(worker, link);
    worker->is_asleep = false;
    worker->pool->watcher_count++;
}

/* Gets workers to come for tasks, beside this thread or in its place. Waking one takes longer than
 * many a task, and those that are watching come by themselves. */
static void call_workers(struct pool *pool, int count, bool beside)
{
    for (struct worker *worker;
         pool->watcher_count < count && (worker = LIST_FIRST(&pool->sleepers));) {
        end_sleep(worker);
        if (beside)
            steer_to_other_core(worker);
        pthread_cond_signal(&worker->wake);
    }
}

/* How many free lanes have a task to run. It counts every run's, since a worker that is on its way
 * for one cannot come for another too. */
static int wanted_lanes(const struct pool *pool)
{
    size_t tasks = 0, lanes = (size_t)pool->free_count;
    for (const struct run *run = pool->runs; run && tasks < lanes; run = run->next)
        tasks += run->task_count - run->next_task;
    return (int)MIN(tasks, lanes);
}

static void spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static struct run *choose_run(const struct pool *pool, int lane)
{
    struct run *best = NULL;
    for (struct run *run = pool->runs; run; run = run->next) {
        if (!run->busy_lanes[lane] && (!best || run->work->served_ns <= best->work->served_ns))
            best = run;
    }
    return best;
}

static void begin_no_more(struct pool *pool, struct run *run)
{
    struct run **link = &pool->runs;
    while (*link != run)
        link = &(*link)->next;
    *link = run->next;
    run->next_task = run->task_count;
    pool->waiting_runs--;
}

/* Runs the next task of a run. The mutex is held before and after. A lane that this thread doesn't
 * hold is only a number, and stays open to the thread that does. */
static void run_next_task(struct pool *pool, struct run *run, int lane, bool holds_lane)
{
    size_t task = run->next_task++;
    if (run->next_task == run->task_count)
        begin_no_more(pool, run);
    run->running_count++;
    run->busy_lanes[lane] |= holds_lane;
    pool->floor_ns = MAX(pool->floor_ns, run->work->served_ns);
    pthread_mutex_unlock(&pool->mutex);

    struct error err;
    struct current_task outer = current;
    int64_t start_ns = clock_steady_ns();
    current = (struct current_task){lane, holds_lane, start_ns, run->work};
    enum status status = work_check(run->work, &err);
    if (status == STATUS_OK)
        status = run->task(run->state, task, lane, &err);
    int64_t end_ns = clock_steady_ns(), spent_ns = end_ns - current.charged_until_ns;
    current = outer;
    current.charged_until_ns += end_ns - start_ns; /* An outer task doesn't pay for this again. */

    pthread_mutex_lock(&pool->mutex);
    run->work->served_ns += spent_ns;
    run->busy_lanes[lane] &= !holds_lane;
    if (status != STATUS_OK && task < run->failed_task) {
        run->failed_task = task;
        run->status = status;
        if (status != STATUS_ENOUGH && run->err)
            *run->err = err;
        if (run->next_task < run->task_count)
            begin_no_more(pool, run);
    }
    if (--run->running_count == 0 && run->next_task == run->task_count) {
        run->ended = true;
        pthread_cond_signal(&run->ended_signal);
    }
}

/* Takes a free lane and runs tasks: anyone's or, if `own` is set, only while it is that run's turn.
 */
static void serve(struct pool *pool, const struct run *own)
{
    int lane = pool->free_lanes[--pool->free_count];
    for (struct run *run; (run = choose_run(pool, lane)) && (!own || run == own);)
        run_next_task(pool, run, lane, true);
    pool->free_lanes[pool->free_count++] = lane;
    call_workers(pool, wanted_lanes(pool), false);
}

static enum status run_outside_pool(struct work *work, size_t number, task_fn *task, void *state,
                                    struct error *err)
{
    TRY(work_check(work, err));
    int outer_lane = current.lane;
    current.lane = work->pool ? MAX(outer_lane, 0) : 0;
    enum status status = task(state, number, current.lane, err);
    current.lane = outer_lane;
    return status;
}

/* A thread that is in a task waits for no lane, since those who hold them may be waiting for it. */
static enum status run_in_pool(struct work *work, size_t first_task, size_t task_count,
                               task_fn *task, void *state, struct error *err)
{
    struct pool *pool = work->pool;
    struct run run = {.work = work,
                      .task = task,
                      .state = state,
                      .task_count = task_count,
                      .next_task = first_task,
                      .failed_task = SIZE_MAX,
                      .err = err,
                      .ended_signal = PTHREAD_COND_INITIALIZER};
    set_patient(true);
    pthread_mutex_lock(&pool->mutex);
    work->served_ns = MAX(work->served_ns, pool->floor_ns);
    run.next = pool->runs;
    pool->runs = &run;
    pool->waiting_runs++;
    call_workers(pool, wanted_lanes(pool) - !current.holds_lane, true);
    if (!current.holds_lane && pool->free_count > 0)
        serve(pool, &run);
    while (current.lane >= 0 && run.next_task < task_count)
        run_next_task(pool, &run, current.lane, current.holds_lane);
    if (!run.ended && !pool->runs) {
        pthread_mutex_unlock(&pool->mutex);
        for (int64_t until = clock_steady_ns() + SPIN_NS; !run.ended && clock_steady_ns() < until;)
            spin_pause();
        pthread_mutex_lock(&pool->mutex);
    }
    while (!run.ended)
        pthread_cond_wait(&run.ended_signal, &pool->mutex);
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_destroy(&run.ended_signal);
    return run.status;
}

enum status work_run(struct work *work, size_t task_count, task_fn *task, void *state,
                     struct error *err)
{
    struct pool *pool = work->pool;
    size_t done = 0;
    if (!pool || task_count <= 1 || current.lane >= 0) {
        for (; done < task_count; done++)
            TRY(run_outside_pool(work, done, task, state, err));
    }
    for (; done < task_count && work->head_start_ns < HEAD_START_NS && !pool->free_count; done++) {
        int64_t start_ns = clock_steady_ns();
        TRY(run_outside_pool(work, done, task, state, err));
        work->head_start_ns += clock_steady_ns() - start_ns;
    }
    return done < task_count ? run_in_pool(work, done, task_count, task, state, err) : STATUS_OK;
}

enum status work_share(struct work *work, size_t task_count, task_fn *task, void *state,
                       struct error *err)
{
    if (!work->pool || task_count <= 1)
        return work_run(work, task_count, task, state, err);
    return run_in_pool(work, 0, task_count, task, state, err);
}

/* The other jobs' tasks run on this thread, above the task that yields. */
void work_yield(struct work *work)
{
    struct pool *pool = work->pool;
    if (!current.holds_lane || !pool)
        return;
    offer_core(work);
    if (!atomic_load_explicit(&pool->waiting_runs, memory_order_relaxed))
        return;
    int64_t spent_ns = clock_steady_ns() - current.charged_until_ns;
    if (spent_ns < YIELD_INTERVAL_NS)
        return;
    pthread_mutex_lock(&pool->mutex);
    work->served_ns += spent_ns;
    for (struct run *run; (run = choose_run(pool, current.lane)) &&
                          run->work->served_ns < work->served_ns && !work->cancelled;)
        run_next_task(pool, run, current.lane, true);
    pthread_mutex_unlock(&pool->mutex);
    current.charged_until_ns = clock_steady_ns();
}

/* The mutex is held before and after. The first worker wakes now and then to trim memory. */
static void sleep_until_called(struct worker *worker)
{
    struct pool *pool = worker->pool;
    pool->watcher_count--;
    worker->is_asleep = true;
    LIST_INSERT_HEAD(&pool->sleepers, worker, link);
    while (worker->is_asleep) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += TRIM_INTERVAL_SECONDS;
        if (worker != pool->workers) {
            pthread_cond_wait(&worker->wake, &pool->mutex);
        } else if (pthread_cond_clockwait(&worker->wake, &pool->mutex, CLOCK_MONOTONIC, &until)) {
            pthread_mutex_unlock(&pool->mutex);
            memory_trim();
            pthread_mutex_lock(&pool->mutex);
        }
    }
}

static void watch_for_run(struct worker *worker)
{
    struct pool *pool = worker->pool;
    pthread_mutex_unlock(&pool->mutex);
    if (worker->is_steered)
        sched_setaffinity(0, sizeof worker->cores, &worker->cores);
    worker->is_steered = false;
    for (int64_t until = clock_steady_ns() + SPIN_NS;
         !pool->waiting_runs && clock_steady_ns() < until;)
        spin_pause();
    pthread_mutex_lock(&pool->mutex);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    set_patient(true);
    pthread_mutex_lock(&pool->mutex);
    pool->watcher_count++;
    while (!pool->stopping) {
        if (pool->runs && pool->free_count > 0) {
            pool->watcher_count--;
            serve(pool, NULL);
            pool->watcher_count++;
        } else {
            sleep_until_called(worker);
        }
        watch_for_run(worker);
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

enum status pool_create(int thread_count, struct pool **pool_out, struct error *err)
{
    if (thread_count < 1 || thread_count > MAX_LANES)
        return error_set(err, STATUS_INVALID_OPTION, NULL, "the thread count must be from 1 to %d",
                         MAX_LANES);
    struct pool *pool =
        memory_alloc_zeroed(NULL, sizeof *pool + (size_t)thread_count * sizeof(struct worker), err);
    if (!pool)
        return STATUS_OUT_OF_MEMORY;
    pthread_mutexattr_t spinning;
    pthread_mutexattr_init(&spinning);
    pthread_mutexattr_settype(&spinning, PTHREAD_MUTEX_ADAPTIVE_NP);
    pthread_mutex_init(&pool->mutex, &spinning);
    pool->free_count = pool->lane_count = thread_count;
    for (int i = 0; i < thread_count; i++)
        pool->free_lanes[i] = thread_count - 1 - i;

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORK_STACK_BYTES);
    pthread_mutex_lock(&pool->mutex);
    for (; pool->thread_count < thread_count; pool->thread_count++) {
        struct worker *worker = &pool->workers[pool->thread_count];
        *worker = (struct worker){pool, .wake = PTHREAD_COND_INITIALIZER};
        if (pthread_create(&worker->thread, &attributes, run_worker, worker) != 0)
            break;
    }
    pthread_mutex_unlock(&pool->mutex);
    pthread_attr_destroy(&attributes);
    if (pool->thread_count < thread_count) {
        pool_destroy(pool);
        return error_set(err, STATUS_OUT_OF_MEMORY, "Ask for fewer with --threads.",
                         "could not start %d worker threads", thread_count);
    }
    *pool_out = pool;
    return STATUS_OK;
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    call_workers(pool, INT_MAX, false);
    pthread_mutex_unlock(&pool->mutex);
    for (int i = 0; i < pool->thread_count; i++) {
        pthread_join(pool->workers[i].thread, NULL);
        pthread_cond_destroy(&pool->workers[i].wake);
    }
    pthread_mutex_destroy(&pool->mutex);
    memory_free(pool);
}
