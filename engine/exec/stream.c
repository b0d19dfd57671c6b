/* engine/exec/stream.c: operators that pass each batch straight on: filter, project, expand and
 * union. */
#include "engine/exec/execution_internal.h"
#include "engine/expr/evaluate.h"

enum status watcher_push(struct consumer *consumer, struct lane *lane, struct batch *batch,
                         struct error *err)
{
    struct watcher *watcher = (struct watcher *)consumer;
    if (!watcher->has_pushed)
        watcher->has_pushed = true;
    return watcher->out->push(watcher->out, lane, batch, err);
}

struct stage {
    struct consumer consumer;
    struct consumer *out;
    struct lane_states *evaluators;
    int column_count;
};

static enum status push_filtered(struct consumer *consumer, struct lane *lane, struct batch *batch,
                                 struct error *err)
{
    const struct stage *stage = (struct stage *)consumer;
    const uint32_t *rows;
    uint32_t count;
    TRY(evaluator_filter(lane_evaluator(stage->evaluators, lane), batch, lane->scratch, &rows,
                         &count, err));
    if (!count)
        return STATUS_OK;
    if (count < batch->row_count)
        batch_select(lane->scratch, batch, rows, count);
    return stage->out->push(stage->out, lane, batch, err);
}

struct consumer *filter_consumer(struct exec *exec, struct arena *arena,
                                 struct expr_list conditions, struct column_list columns,
                                 struct consumer *out)
{
    if (!conditions.count)
        return out;
    struct stage *stage = NEW(arena, struct stage);
    *stage = (struct stage){
        {push_filtered}, out, lane_evaluators_create(exec, arena, conditions, columns)};
    return &stage->consumer;
}

enum status run_filter(struct exec *exec, const struct plan *plan, struct arena *arena,
                       struct consumer *out, struct error *err)
{
    struct expr_list conditions = {0};
    expr_conjuncts(arena, plan->condition, &conditions);
    return exec_produce(exec, plan->inputs.items[0],
                        filter_consumer(exec, arena, conditions, plan->output, out), err);
}

static enum status push_projected(struct consumer *consumer, struct lane *lane, struct batch *batch,
                                  struct error *err)
{
    const struct stage *stage = (struct stage *)consumer;
    struct batch result = {batch->row_count, stage->column_count,
                           RAW_ARRAY(lane->scratch, struct vector, stage->column_count)};
    TRY(evaluator_run(lane_evaluator(stage->evaluators, lane), batch, lane->scratch, result.columns,
                      err));
    return stage->out->push(stage->out, lane, &result, err);
}

static struct stage projection(struct exec *exec, struct arena *arena, struct expr_list exprs,
                               struct consumer *out)
{
    struct column_list input = exec->node->inputs.items[0]->output;
    return (struct stage){
        {push_projected}, out, lane_evaluators_create(exec, arena, exprs, input), exprs.count};
}

enum status run_project(struct exec *exec, const struct plan *plan, struct arena *arena,
                        struct consumer *out, struct error *err)
{
    struct expr_list exprs = {0};
    for (int i = 0; i < plan->projections.count; i++)
        LIST_PUSH(arena, &exprs, plan->projections.items[i].expr);
    struct stage stage = projection(exec, arena, exprs, out);
    return exec_produce(exec, plan->inputs.items[0], &stage.consumer, err);
}

struct expansion {
    struct consumer consumer;
    struct exec *exec;
    struct stage *projections;
    int count;
};

static enum status push_expanded(struct consumer *consumer, struct lane *lane, struct batch *batch,
                                 struct error *err)
{
    const struct expansion *expansion = (struct expansion *)consumer;
    for (int i = 0; i < expansion->count; i++) {
        struct arena_mark mark = arena_mark(lane->scratch);
        /* A copy, because columns decoded in place would point into scratch that is rewound. */
        struct batch copy = *batch;
        copy.columns =
            arena_copy(lane->scratch, batch->columns, batch->column_count * sizeof *copy.columns);
        TRY(push_projected(&expansion->projections[i].consumer, lane, &copy, err));
        arena_rewind(lane->scratch, mark);
        TRY(work_check(expansion->exec->work, err));
    }
    return STATUS_OK;
}

enum status run_expand(struct exec *exec, const struct plan *plan, struct arena *arena,
                       struct consumer *out, struct error *err)
{
    struct expansion expansion = {
        {push_expanded}, exec, RAW_ARRAY(arena, struct stage, plan->rows.count), plan->rows.count};
    for (int i = 0; i < expansion.count; i++)
        expansion.projections[i] = projection(exec, arena, plan->rows.items[i], out);
    return exec_produce(exec, plan->inputs.items[0], &expansion.consumer, err);
}

enum status run_union(struct exec *exec, const struct plan *plan,
                      __attribute__((unused)) struct arena *arena, struct consumer *out,
                      struct error *err)
{
    for (int i = 0; i < plan->inputs.count; i++)
        TRY(exec_produce(exec, plan->inputs.items[i], out, err));
    return STATUS_OK;
}
