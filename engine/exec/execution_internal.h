/* engine/exec/execution_internal.h: what the executor's core files share. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "engine/exec/hints.h"
#include "engine/exec/rows.h"

struct execution {
    struct work *work;
    const struct session *session;
    struct exec_settings settings;
    struct scan_totals *totals;
    /* The driving thread's. */
    struct arena *arena;
    struct lane_states *lanes;
    uint64_t run_count;
    struct consumer *consumer; /* Of the whole plan. */
    struct rereads *rereads;
    struct map shared_rows;   /* From the address of a shared_plan to its struct rows. */
    int64_t shared_bad_rows;  /* Those of the totals that shared sub-plans met. */
    struct map divided_nodes; /* The addresses of nodes that had no room. */
    struct map failed_nodes;  /* And of those whose error stands: see join/unreached.h. */
    /* Guards the records and their arena. */
    pthread_mutex_t mutex;
    struct map records; /* From the address of a node to its struct node_record. */
};

/* The rows that a recursive query's last round gave. */
struct round {
    int id;
    const struct rows *rows;
    const struct round *outer;
    int number;             /* From 1. */
    struct map *kept_joins; /* By node: see join/kept.c. Its arena lasts for all rounds. */
};

/* The place of an input of the node that `exec` runs. */
struct exec exec_for_input(const struct exec *exec, const struct plan *input);
/* Runs exec->node's operator, even if the node is the top of a region. */
enum status exec_operate(struct exec *exec, struct consumer *out, struct error *err);
/* The hints for exec->node. */
struct expr_list exec_hints(const struct exec *exec, struct arena *arena);

/* Runs a node into new rows, which go when the arena does. */
enum status exec_collect(struct exec *exec, const struct plan *plan, struct arena *arena,
                         struct rows **rows, struct error *err);
/* Rows for those columns, which go when the arena does. */
struct rows *exec_create_rows(const struct exec *exec, struct arena *arena,
                              struct column_list columns);
/* rows_finish, which also tells explain if they spilled. */
void exec_finish_rows(struct exec *exec, struct rows *rows);
/* Pushes rows number first up to end of finished rows: every column, or those at `positions`. */
enum status exec_replay(struct exec *exec, const struct rows *rows, int64_t first, int64_t end,
                        const struct int_list *positions, struct consumer *out, struct error *err);
/* Narrows the batch to count rows from offset. */
void batch_slice(struct arena *arena, struct batch *batch, uint32_t offset, uint32_t count);

/* A consumer that passes on the rows for which all conditions are true. */
struct consumer *filter_consumer(struct exec *exec, struct arena *arena,
                                 struct expr_list conditions, struct column_list columns,
                                 struct consumer *out);

/* Passes rows on, and tells whether a run that failed can be repeated. Start from the first two. */
struct watcher {
    struct consumer consumer; /* Of watcher_push. */
    struct consumer *out;
    atomic_bool has_pushed;
};
enum status watcher_push(struct consumer *consumer, struct lane *lane, struct batch *batch,
                         struct error *err);

/* An evaluator for each lane, made on first use. */
struct lane_states *lane_evaluators_create(struct exec *exec, struct arena *arena,
                                           struct expr_list exprs, struct column_list input);
struct evaluator *lane_evaluator(struct lane_states *evaluators, const struct lane *lane);

/* Measurements (profile.c). The record is NULL when nothing is measured. */
struct node_record *profile_record(struct execution *execution, const struct plan *plan);
/* Charges this thread's time from now on to the record, or to none, and returns the one before. */
struct node_record *profile_switch(const struct exec *exec, struct node_record *record);
/* A consumer that counts exec->node's rows and charges the time of `out` to the parent. */
struct consumer *profile_consumer(const struct exec *exec, struct arena *arena,
                                  struct consumer *out);

operator_fn run_scan, run_values, run_range, run_filter, run_project, run_expand, run_generate,
    run_limit, run_union, run_shared, run_recursive, run_recursive_input;
