/* engine/storage/remote.h: what callers do differently when files lie behind URLs, where each read
 * waits long but many can wait at once. Any thread may call. */
#pragma once

#include "engine/storage/path.h"
#include "engine/storage/storage.h"

/* How an error says that a policy forbids the request. */
#define ACCESS_DENIED "access is denied"

/* Checks the AWS_* variables and files. */
enum status remote_check_settings(struct error *err);
/* How many fetched bytes may stay for later reads. */
void remote_configure(size_t kept_bytes);
/* Frees about that many of them, and returns how many. */
size_t remote_reclaim(size_t bytes);
size_t remote_kept_bytes(void);
/* Frees everything. Nothing may be in use. */
void remote_stop(void);

/* Asks for the versions of all of these URLs at once. They have been checked against their roots.
 * One whose request fails stays as it was, and storage_stat will tell why. */
enum status remote_stat_all(struct work *work, struct file_list files, struct arena *arena,
                            struct error *err);

struct byte_range {
    int64_t offset, bytes;
};
struct byte_ranges LIST_OF(struct byte_range);

/* Ranges that were asked for before they are needed. file_read finds them, whoever calls it. */
struct fetch;

/* Starts on the ranges, which it sorts, merges and cuts to the file's size. It never waits or
 * fails: it leaves out what there is no memory for, and gives NULL if that is all, or for a local
 * file. */
struct fetch *fetch_start(const struct file_stat *stat, struct byte_ranges ranges);
/* The same for what a format reads first: the end of the file, or else its start. */
struct fetch *fetch_edge(const struct file_stat *stat, bool is_end);
/* Waits until all have come or failed, and lets other jobs use the lane meanwhile. No lock may be
 * held. It fails only if the job must stop. Accepts NULL. */
enum status fetch_wait(struct fetch *fetch, struct work *work, struct error *err);
/* Stops those that haven't come. Takes a struct fetch or NULL; it is untyped for arena_defer. */
void fetch_release(void *fetch);

/* Like work_run, for tasks that mostly wait: each of up to thread_count lanes is a thread outside
 * the pool, the first being the caller's. The calling thread must not be in a task. */
enum status remote_run(struct work *work, size_t task_count, int thread_count, task_fn *task,
                       void *state, struct error *err);
