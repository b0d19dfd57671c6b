/* engine/exec/replay.c: operators that keep rows and push them again: shared sub-plans and
 * recursive queries. */
#include <inttypes.h>

#include "engine/exec/execution_internal.h"

#define MAX_TASK_BATCHES 8

static void release_rows(void *rows)
{
    rows_destroy(rows);
}

struct rows *exec_create_rows(const struct exec *exec, struct arena *arena,
                              struct column_list columns)
{
    struct rows *rows = rows_create_in_plan(exec->work, columns);
    arena_defer(arena, release_rows, rows);
    if (exec->execution->settings.spill_threshold)
        rows_limit_memory(rows, exec->execution->settings.spill_threshold);
    return rows;
}

void exec_finish_rows(struct exec *exec, struct rows *rows)
{
    rows_finish(rows);
    if (rows_spilled_bytes(rows))
        exec_note_adapted(exec, exec->node, "spilled to disk: %" PRId64 " rows, in %zu bytes",
                          rows_count(rows), rows_spilled_bytes(rows));
}

enum status exec_collect(struct exec *exec, const struct plan *plan, struct arena *arena,
                         struct rows **rows, struct error *err)
{
    *rows = exec_create_rows(exec, arena, plan->output);
    /* These stay until the statement ends. */
    if (exec->node->kind == PLAN_SHARED)
        rows_keep_compact(*rows);
    TRY(exec_produce(exec, plan, rows_consumer(*rows), err));
    exec_finish_rows(exec, *rows);
    return STATUS_OK;
}

void batch_slice(struct arena *arena, struct batch *batch, uint32_t offset, uint32_t count)
{
    for (int i = 0; offset && i < batch->column_count; i++)
        batch->columns[i] = vector_slice(arena, &batch->columns[i], offset);
    batch->row_count = count;
}

struct replay {
    const struct rows *rows;
    int64_t first, end;
    const struct int_list *positions;
    struct consumer *out;
    size_t task_batches;
};

static void pick_columns(struct arena *scratch, struct batch *batch, struct int_list positions)
{
    struct vector *columns = RAW_ARRAY(scratch, struct vector, positions.count);
    for (int i = 0; i < positions.count; i++)
        columns[i] = batch->columns[positions.items[i]];
    *batch = (struct batch){batch->row_count, positions.count, columns};
}

static enum status replay_batches(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct replay *replay = state;
    size_t last = MIN((task + 1) * replay->task_batches, rows_batch_count(replay->rows));
    for (size_t i = task * replay->task_batches; i < last; i++) {
        int64_t start = rows_batch_start(replay->rows, i);
        int64_t first = MAX(replay->first, start);
        int64_t end = MIN(replay->end, rows_batch_start(replay->rows, i + 1));
        if (first >= end)
            continue;
        struct arena_mark mark = arena_mark(lane->scratch);
        struct batch batch;
        TRY(rows_read(replay->rows, i, lane->scratch, &batch, err));
        if (replay->positions)
            pick_columns(lane->scratch, &batch, *replay->positions);
        batch_slice(lane->scratch, &batch, first - start, end - first);
        TRY(replay->out->push(replay->out, lane, &batch, err));
        arena_rewind(lane->scratch, mark);
    }
    return STATUS_OK;
}

enum status exec_replay(struct exec *exec, const struct rows *rows, int64_t first, int64_t end,
                        const struct int_list *positions, struct consumer *out, struct error *err)
{
    size_t count = rows_batch_count(rows);
    size_t step = work_task_size(exec->work, count, 1, MAX_TASK_BATCHES);
    return exec_tasks(exec, DIVIDE_UP(count, step), replay_batches,
                      &(struct replay){rows, first, end, positions, out, step}, err);
}

enum status run_shared(struct exec *exec, const struct plan *plan,
                       __attribute__((unused)) struct arena *arena, struct consumer *out,
                       struct error *err)
{
    assert(!exec->partition_lane);
    struct execution *execution = exec->execution;
    const struct shared_plan *source = plan->shared.source;
    struct rows *rows = map_get(&execution->shared_rows, &source, sizeof source);
    if (!rows) {
        /* Other readers want the rows that this one's joins would reject. */
        struct exec unfiltered = *exec;
        unfiltered.hints = NULL;
        int64_t unshared_bad_rows = execution->totals->bad_rows - execution->shared_bad_rows;
        TRY(exec_collect(&unfiltered, source->plan, execution->arena, &rows, err));
        execution->shared_bad_rows = execution->totals->bad_rows - unshared_bad_rows;
        *map_slot(&execution->shared_rows, &source, sizeof source) = rows;
    }
    return exec_replay(exec, rows, 0, INT64_MAX, &plan->shared.positions, out, err);
}

/* Replaces round->rows, which live in *owner, with the next round's. */
static enum status run_round(struct exec *exec, const struct plan *input, struct round *round,
                             struct arena **owner, struct error *err)
{
    struct arena *arena = arena_create(&exec->work->memory);
    struct rows *rows;
    enum status status = exec_collect(exec, input, arena, &rows, err);
    arena_destroy(*owner);
    *owner = arena;
    round->rows = rows;
    return status;
}

enum status run_recursive(struct exec *exec, const struct plan *plan, struct arena *arena,
                          struct consumer *out, struct error *err)
{
    struct map kept_joins = {.arena = arena};
    struct round round = {plan->recursive.id, .outer = exec->rounds, .kept_joins = &kept_joins};
    struct exec inner = *exec;
    inner.rounds = &round;
    struct arena *owner = NULL;
    enum status status = run_round(&inner, plan->inputs.items[0], &round, &owner, err);
    while (status == STATUS_OK && rows_count(round.rows)) {
        if (++round.number > plan->recursive.max_rounds) {
            status = error_set(
                err, STATUS_LIMIT_EXCEEDED, "Check the condition that ends the recursion.",
                "recursive query still gives rows after %d rounds", plan->recursive.max_rounds);
            break;
        }
        status = exec_replay(exec, round.rows, 0, INT64_MAX, NULL, out, err);
        if (status == STATUS_OK)
            status = run_round(&inner, plan->inputs.items[1], &round, &owner, err);
    }
    arena_destroy(owner);
    return status;
}

enum status run_recursive_input(struct exec *exec, const struct plan *plan,
                                __attribute__((unused)) struct arena *arena, struct consumer *out,
                                struct error *err)
{
    const struct round *round = exec->rounds;
    while (round->id != plan->recursive.id)
        round = round->outer;
    return exec_replay(exec, round->rows, 0, INT64_MAX, NULL, out, err);
}
