/* engine/exec/execution.c: the table of operators, and how one calls the next. */
#include "engine/exec/aggregate/aggregate.h"
#include "engine/exec/division.h"
#include "engine/exec/join/join.h"
#include "engine/exec/join/unreached.h"
#include "engine/exec/region.h"
#include "engine/exec/rereads.h"
#include "engine/exec/sort/sort.h"
#include "engine/exec/window/window.h"
#include "engine/expr/sets.h"

static operator_fn *const operators[PLAN_EXCHANGE + 1] = {
    [PLAN_SCAN] = run_scan,
    [PLAN_VALUES] = run_values,
    [PLAN_RANGE] = run_range,
    [PLAN_FILTER] = run_filter,
    [PLAN_PROJECT] = run_project,
    [PLAN_JOIN] = run_join,
    [PLAN_AGGREGATE] = run_aggregate,
    [PLAN_EXPAND] = run_expand,
    [PLAN_WINDOW] = run_window,
    [PLAN_GENERATE] = run_generate,
    [PLAN_SORT] = run_sort,
    [PLAN_LIMIT] = run_limit,
    [PLAN_TOP_N] = run_top_n,
    [PLAN_UNION] = run_union,
    [PLAN_SHARED] = run_shared,
    [PLAN_RECURSIVE] = run_recursive,
    [PLAN_RECURSIVE_INPUT] = run_recursive_input,
    [PLAN_EXCHANGE] = run_exchange,
};

/* For the operators that store rows: what to do when those don't fit in memory. */
static divider_fn *const dividers[PLAN_EXCHANGE + 1] = {
    [PLAN_JOIN] = divide_join, [PLAN_AGGREGATE] = divide_groups, [PLAN_WINDOW] = divide_window,
    [PLAN_SORT] = divide_sort, [PLAN_TOP_N] = divide_top_n,
};

struct execution *execution_create(struct planning *planning, const struct exec_settings *settings,
                                   struct scan_totals *totals)
{
    struct arena *arena = arena_create(&planning->work->memory);
    struct execution *execution = NEW(arena, struct execution);
    *execution = (struct execution){.work = planning->work,
                                    .session = planning->session,
                                    .settings = *settings,
                                    .totals = totals,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .records = {.arena = arena}};
    return execution;
}

void execution_destroy(struct execution *execution)
{
    if (!execution)
        return;
    pthread_mutex_destroy(&execution->mutex);
    arena_destroy(execution->records.arena);
}

static void start_lane(__attribute__((unused)) void *owner, struct arena *lane_arena, void *state)
{
    struct lane *lane = state;
    lane->scratch = lane_arena;
}

enum status execution_run(struct execution *execution, const struct plan *plan,
                          struct consumer *consumer, struct error *err)
{
    struct exec exec = {.execution = execution,
                        .work = execution->work,
                        .session = execution->session,
                        .lane_count = work_lane_count(execution->work)};
    struct arena *arena = arena_create(&exec.work->memory);
    execution->arena = arena;
    execution->consumer = consumer;
    execution->rereads = rereads_create(arena, plan);
    execution->shared_rows = execution->divided_nodes = execution->failed_nodes =
        (struct map){.arena = arena};
    execution->lanes = lane_states_create(&exec, arena, sizeof(struct lane), start_lane, NULL);
    enum status status = exec_produce(&exec, plan, consumer, err);
    arena_destroy(arena);
    return status == STATUS_ENOUGH ? STATUS_OK : status;
}

struct exec exec_for_input(const struct exec *exec, const struct plan *input)
{
    struct exec inner = *exec;
    inner.node = input;
    inner.parent = exec->node ? exec : NULL;
    inner.attempt = NULL;
    inner.is_divided = false;
    /* A node over stand-ins is in no plan, so its time is that of the node that made it. */
    inner.record = exec->stand_ins ? exec->record : profile_record(exec->execution, input);
    return inner;
}

struct expr_list exec_hints(const struct exec *exec, struct arena *arena)
{
    struct expr_list conditions = {0};
    for (const struct hint *hint = exec->hints; hint; hint = hint->next) {
        if (hint->node == exec->node)
            LIST_PUSH(arena, &conditions, hint->condition);
    }
    return conditions;
}

enum status exec_operate(struct exec *exec, struct consumer *out, struct error *err)
{
    /* Thousands of operators may start before any of them runs a task. */
    TRY(work_check(exec->work, err));
    const struct plan *plan = exec->node;
    struct arena *arena = arena_create(&exec->work->memory);
    struct node_record *before = profile_switch(exec, exec->record);
    if (exec->record && !exec->stand_ins)
        out = profile_consumer(exec, arena, out);
    if (plan->kind != PLAN_SCAN)
        out = filter_consumer(exec, arena, exec_hints(exec, arena), plan->output, out);
    struct division division = {exec, operators[plan->kind], out};
    enum status status = dividers[plan->kind] ? division_run(&division, dividers[plan->kind], err)
                                              : division.run(exec, plan, arena, out, err);
    arena_destroy(arena);
    profile_switch(exec, before);
    return status;
}

enum status exec_produce(struct exec *exec, const struct plan *plan, struct consumer *out,
                         struct error *err)
{
    for (const struct stand_in *stand_in = exec->stand_ins; stand_in; stand_in = stand_in->next) {
        if (&stand_in->plan == plan)
            return share_push(exec, &stand_in->rows, out, err);
    }
    struct exec inner = exec_for_input(exec, plan);
    if (exec->region)
        return exec_operate(&inner, out, err);
    return run_sparing_unreached_keys(&inner, plan->partition_count ? region_run : exec_operate,
                                      out, err);
}

enum status exec_pause(struct exec *exec, struct error *err)
{
    struct node_record *before = profile_switch(exec, NULL);
    work_yield(exec->work);
    profile_switch(exec, before);
    return work_check(exec->work, err);
}

#define WAVE_TASKS_PER_LANE 8

struct run {
    struct exec *exec;
    exec_task_fn *task;
    void *state;
    uint64_t first_sequence;
    size_t first_task; /* Of the wave that is running. */
};

static enum status run_in_lane(const struct run *run, size_t task, struct lane *lane,
                               struct error *err)
{
    struct arena_mark mark = arena_mark(lane->scratch);
    enum status status = run->task(run->state, task, lane, err);
    arena_rewind(lane->scratch, mark);
    return status;
}

static enum status run_on_pool(void *state, size_t task, int lane_index, struct error *err)
{
    const struct run *run = state;
    struct lane *lane = lane_state(run->exec->execution->lanes, lane_index);
    task += run->first_task;
    lane->index = lane_index;
    lane->sequence = run->first_sequence + task;
    struct node_record *before = profile_switch(run->exec, run->exec->record);
    enum status status = run_in_lane(run, task, lane, err);
    profile_switch(run->exec, before);
    return status;
}

/* A consumer that settles gets its turn after every few tasks, so that it can pass rows on. */
static enum status run_in_waves(struct run *run, size_t task_count, struct error *err)
{
    struct exec *exec = run->exec;
    struct consumer *consumer = exec->execution->consumer;
    if (!consumer->settle)
        return work_run(exec->work, task_count, run_on_pool, run, err);
    size_t wave = (size_t)exec->lane_count * WAVE_TASKS_PER_LANE;
    for (; run->first_task < task_count; run->first_task += wave) {
        TRY(work_run(exec->work, MIN(task_count - run->first_task, wave), run_on_pool, run, err));
        TRY(consumer->settle(consumer, err));
    }
    return STATUS_OK;
}

enum status exec_tasks(struct exec *exec, size_t task_count, exec_task_fn *task, void *state,
                       struct error *err)
{
    struct run run = {exec, task, state};
    if (exec->partition_lane) {
        for (size_t i = 0; i < task_count; i++) {
            TRY(exec_pause(exec, err));
            TRY(run_in_lane(&run, i, exec->partition_lane, err));
        }
        return STATUS_OK;
    }
    assert(task_count <= UINT32_MAX);
    run.first_sequence = exec->execution->run_count++ << 32;
    struct node_record *before = profile_switch(exec, NULL);
    enum status status = run_in_waves(&run, task_count, err);
    profile_switch(exec, before);
    return status;
}

/* Whether the node's output holds its inputs' columns untouched. */
static bool passes_columns_on(const struct plan *plan)
{
    return plan->kind == PLAN_FILTER || plan->kind == PLAN_JOIN || plan->kind == PLAN_EXCHANGE ||
           plan->kind == PLAN_GENERATE;
}

/* Whether the node reads its input only through its expressions. */
static bool computes_own_columns(const struct plan *plan)
{
    return plan->kind == PLAN_PROJECT || plan->kind == PLAN_AGGREGATE || plan->kind == PLAN_EXPAND;
}

const bool *exec_needed_columns(const struct exec *exec, struct arena *arena)
{
    /* Each of a chain of joins asks, so what passes this many nodes is taken to be read. So is what
     * passes a wide one: the plan has only columns that something reads, and few end there. */
    enum { NODES_EXAMINED = 32, WIDTH_EXAMINED = 128 };
    struct column_list output = exec->node->output;
    bool *needed = RAW_ARRAY(arena, bool, output.count);
    memset(needed, true, (size_t)output.count);
    struct expr_list exprs = {0};
    const struct exec *top = exec;
    for (int i = 0; i < NODES_EXAMINED && top->parent && passes_columns_on(top->parent->node) &&
                    top->node->output.count <= WIDTH_EXAMINED;
         i++) {
        top = top->parent;
        plan_exprs(arena, top->node, &exprs);
    }
    bool ends = top->parent && computes_own_columns(top->parent->node);
    if (top->node->output.count > WIDTH_EXAMINED && !ends)
        return needed;
    struct column_set passed = {0};
    if (ends)
        plan_exprs(arena, top->parent->node, &exprs);
    else
        passed = column_set_of(arena, top->node->output);
    struct column_set read = column_set_of(arena, exprs_columns(arena, exprs));
    for (int i = 0; i < output.count; i++)
        needed[i] =
            column_set_has(read, output.items[i]) || column_set_has(passed, output.items[i]);
    return needed;
}
