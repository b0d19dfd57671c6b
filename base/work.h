/* base/work.h: one job's share of the machine: its memory, its turn on the worker pool, its
 * progress and its cancellation. */
#pragma once

#include "base/memory.h"

struct pool;

/* Zero-initialize it, then set pool and, if wanted, deadline_ns. Any thread may read the atomic
 * fields and set `cancelled`. It must outlive every block charged to its memory. */
struct work {
    struct pool *pool; /* NULL runs every task on the calling thread. */
    struct memory memory;
    int64_t deadline_ns; /* Of clock_steady_ns; 0 for none. */
    atomic_bool cancelled;
    /* Scans add the bytes that they expect to cover, and then those that they have covered. */
    atomic_int_fast64_t progress_total, progress_done;
    /* The pool's: time on its lanes, which decides whose turn is next, and time ahead of them. */
    int64_t served_ns, head_start_ns;
    int64_t arrived_ns; /* Set by work_arrive. */
    int restart_count;  /* How often the step that is running has had to start again. */
};

/* Fails with STATUS_CANCELLED, STATUS_TIMED_OUT or STATUS_OUT_OF_MEMORY when the job must stop.
 * Call it about every millisecond of work, since it also offers the core to newer jobs. */
enum status work_check(struct work *work, struct error *err);

/* Waits, and fails as soon as work_check does. NULL stands for the thread's current job, if any. */
enum status work_sleep(struct work *work, int64_t microseconds, struct error *err);

/* Task number `task` of a run. No two running tasks of a run have the same lane, which is below
 * work_lane_count, so state indexed by lane needs no lock. */
typedef enum status task_fn(void *state, size_t task, int lane, struct error *err);

int work_lane_count(const struct work *work);

/* How many of `count` items a task should take: `most`, or a smaller multiple of `least` where that
 * leaves each lane several tasks, so that the lanes end together. */
size_t work_task_size(const struct work *work, size_t count, size_t least, size_t most);

/* Runs tasks 0 to task_count - 1 on the pool, and returns when all that began have ended. Tasks
 * begin in order, each after a work_check. Once one returns anything but STATUS_OK no more begin,
 * and the result is the status of the lowest-numbered task that did so. The pool changes jobs only
 * between tasks, so keep a task to about a millisecond, or call work_yield. A run inside a task is
 * serial, in that task's lane. */
enum status work_run(struct work *work, size_t task_count, task_fn *task, void *state,
                     struct error *err);

/* From within a task: work_run for parts of that task, which use no state of a lane, since two may
 * be given the same number. Lanes that have nothing else to do take some of them. */
enum status work_share(struct work *work, size_t task_count, task_fn *task, void *state,
                       struct error *err);

/* From within a long task that holds no lock: lets jobs that have had less time go first. */
void work_yield(struct work *work);

/* Call it as a job starts, so that the jobs before it give way. */
void work_arrive(struct work *work);
/* A thread that has shared a run with the pool gives way to threads that wake, as the pool's do,
 * until it calls this at the end of its job. */
void work_leave(void);

/* Planning recurses over trees of limited depth. Threads that plan or run need this much stack. */
#define WORK_STACK_BYTES (256 * MIB)

enum status pool_create(int thread_count, struct pool **pool, struct error *err);
/* No run may be in progress. */
void pool_destroy(struct pool *pool);
