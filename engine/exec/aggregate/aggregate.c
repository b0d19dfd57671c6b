/* engine/exec/aggregate/aggregate.c: the hash aggregate.
 *
 * DISTINCT calls go in two steps. While the input runs, each set of arguments is grouped together
 * with the keys. Afterwards those groups, which are the distinct rows, are fed to the states. */
#include "engine/exec/aggregate/aggregate.h"

#include "engine/exec/aggregate/grouping.h"
#include "engine/exec/aggregate/sorted_run.h"
#include "engine/exec/cursor.h"
#include "engine/exec/division.h"
#include "engine/exec/slices.h"
#include "engine/expr/evaluate.h"
#include "engine/expr/sets.h"

struct hash_aggregate {
    struct consumer consumer;
    struct exec *exec;
    struct consumer *out;
    int key_count;
    const struct calls *calls;
    struct expr_list exprs; /* The keys, the plain feed's, and then each distinct feed's. */
    struct lane_states *evaluators;
    struct lane_states *row_counts;
    struct grouping *groups;
    struct grouping **distinct_rows;
    const struct feed *draining;
    int collected_count; /* Of the distinct feeds: all, or none if each gets a run of its own. */
    bool keeps_order;
};

struct feeding {
    struct consumer consumer;
    struct hash_aggregate *aggregate;
    const struct feed *feed;
};

static enum status feed_slice(struct consumer *consumer, struct lane *lane, struct batch *batch,
                              struct error *err)
{
    struct hash_aggregate *aggregate = ((struct feeding *)consumer)->aggregate;
    const struct feed *feed = ((struct feeding *)consumer)->feed;
    struct vector *vectors = batch->columns;
    size_t count = batch->row_count;
    struct targets targets;
    uint64_t *row_count = lane_state(aggregate->row_counts, lane->index);
    TRY(grouping_assign(aggregate->groups, lane, vectors, count,
                        feed->accumulators.count ? &targets : NULL, err));
    feed_update(lane->scratch, feed, vectors + aggregate->key_count, count,
                (position_t)lane->sequence << 64 | *row_count, &targets);
    *row_count += count;
    return STATUS_OK;
}

/* vectors has the keys and then the feed's inputs. */
static enum status feed_groups(struct hash_aggregate *aggregate, struct lane *lane,
                               const struct feed *feed, struct vector *vectors, size_t count,
                               struct error *err)
{
    struct batch batch = {count, aggregate->key_count + feed->exprs.count, vectors};
    struct feeding feeding = {{0}, aggregate, feed};
    if (!feed_may_copy_rows(feed, aggregate->key_count > 0))
        return feed_slice(&feeding.consumer, lane, &batch, err);
    return push_in_slices((struct slicing){feed_slice, aggregate->key_count}, &feeding.consumer,
                          lane, &batch, err);
}

static enum status push(struct consumer *consumer, struct lane *lane, struct batch *batch,
                        struct error *err)
{
    struct hash_aggregate *aggregate = (struct hash_aggregate *)consumer;
    const struct calls *calls = aggregate->calls;
    struct vector *vectors = RAW_ARRAY(lane->scratch, struct vector, aggregate->exprs.count);
    TRY(evaluator_run(lane_evaluator(aggregate->evaluators, lane), batch, lane->scratch, vectors,
                      err));
    /* Every group also turns up among the distinct rows, though in no order. */
    if (calls->plain.accumulators.count || !aggregate->collected_count || aggregate->keeps_order)
        TRY(feed_groups(aggregate, lane, &calls->plain, vectors, batch->row_count, err));

    const struct vector *next = vectors + aggregate->key_count + calls->plain.exprs.count;
    for (int i = 0; i < aggregate->collected_count; i++) {
        int arg_count = calls->distinct.items[i].exprs.count;
        memmove(vectors + aggregate->key_count, next, arg_count * sizeof *next);
        next += arg_count;
        TRY(grouping_assign(aggregate->distinct_rows[i], lane, vectors, batch->row_count, NULL,
                            err));
    }
    return exec_check_room(aggregate->exec, err);
}

static enum status feed_distinct(void *state, struct lane *lane, struct batch rows,
                                 struct states states, struct error *err)
{
    struct hash_aggregate *aggregate = state;
    (void)states;
    return feed_groups(aggregate, lane, aggregate->draining, rows.columns, rows.row_count, err);
}

static enum status emit(void *state, struct lane *lane, struct batch keys, struct states states,
                        struct error *err)
{
    struct hash_aggregate *aggregate = state;
    return calls_push(aggregate->exec, aggregate->calls, lane, keys, states, aggregate->out, err);
}

/* With no keys there is a group even if there are no rows. */
static enum status add_only_group(void *state, size_t task, struct lane *lane, struct error *err)
{
    struct hash_aggregate *aggregate = state;
    (void)task;
    return grouping_assign(aggregate->groups, lane, NULL, 1, NULL, err);
}

static struct expr_list exprs_joined(struct arena *arena, struct expr_list a, struct expr_list b)
{
    for (int i = 0; i < b.count; i++)
        LIST_PUSH(arena, &a, b.items[i]);
    return a;
}

struct distinct_feeder {
    struct consumer consumer;
    struct hash_aggregate *aggregate;
};

static enum status push_distinct(struct consumer *consumer, struct lane *lane, struct batch *batch,
                                 struct error *err)
{
    struct hash_aggregate *aggregate = ((struct distinct_feeder *)consumer)->aggregate;
    return feed_distinct(aggregate, lane, *batch, (struct states){0}, err);
}

/* When the distinct rows of even one group are too many, another aggregate finds them. That one
 * can be divided by the arguments too. */
static enum status feed_from_own_run(struct hash_aggregate *aggregate, struct arena *arena,
                                     struct expr_list keys, struct error *err)
{
    struct distinct_feeder feeder = {{push_distinct}, aggregate};
    struct exec *exec = aggregate->exec;
    const struct expr *arg = aggregate->draining->exprs.items[0];
    if (arg->kind == EXPR_COLUMN && arg->column->id < 0)
        return sorted_run_push(exec, keys, exec->node->aggregate.calls.items[~arg->column->id].expr,
                               &feeder.consumer, err);
    struct planning planning = {.arena = arena};
    struct plan distinct = {PLAN_AGGREGATE};
    distinct.aggregate.keys =
        assign_new_columns(&planning, exprs_joined(arena, keys, aggregate->draining->exprs));
    const struct plan *rows = plan_over(arena, exec->node->inputs.items[0], distinct);
    /* The projection tells that one that all of its columns are read. */
    return exec_produce(exec, plan_project(arena, rows, assignments_identity(arena, rows->output)),
                        &feeder.consumer, err);
}

bool call_can_run_apart(const struct expr *call)
{
    return call->distinct || call->binding->aggregate->flags & AGGREGATE_OF_SET ||
           call_can_use_sorted_run(call);
}

/* A call that a sorted run computes needs only a place for its result. That is any_value(DISTINCT)
 * of a column whose id is the complement of the call's position. */
static enum status replace_sorted_calls(struct exec *exec, struct arena *arena,
                                        struct assignments *calls, struct error *err)
{
    calls->items = arena_copy(arena, calls->items, calls->count * sizeof *calls->items);
    for (int i = 0; i < calls->count; i++) {
        const struct expr **call = &calls->items[i].expr;
        if (!call_can_use_sorted_run(*call))
            continue;
        struct planning planning = {arena, exec->session, exec->work, ~i};
        const struct expr *result = expr_column(arena, column_create(&planning, "", (*call)->type));
        TRY(expr_operator(&planning, "any_value", result, NULL, call, err));
        struct expr holder = **call;
        holder.distinct = true;
        *call = expr_create(arena, &holder);
    }
    return STATUS_OK;
}

/* A volatile key would put a row into another group in each run. */
static bool needs_own_runs(const struct exec *exec, struct expr_list keys)
{
    if (exprs_are_volatile(keys))
        return false;
    return exec->is_divided && exec->attempt->is_final;
}

enum status run_aggregate(struct exec *exec, const struct plan *plan, struct arena *arena,
                          struct consumer *out, struct error *err)
{
    static const struct calls no_calls;
    bool is_streaming = plan->aggregate.streaming && plan->aggregate.keys.count;
    struct expr_list keys = {0};
    exprs_append_assigned(arena, &keys, plan->aggregate.keys);
    struct assignments list = plan->aggregate.calls;
    if (list.count && needs_own_runs(exec, keys))
        TRY(replace_sorted_calls(exec, arena, &list, err));
    struct calls calls = calls_plan(arena, list, !is_streaming);
    if (is_streaming && !calls.distinct.count)
        return aggregate_streaming(exec, plan, arena, &calls, out, err);

    struct hash_aggregate aggregate = {
        .consumer = {push},
        .exec = exec,
        .out = out,
        .key_count = keys.count,
        .calls = &calls,
        .exprs = exprs_joined(arena, keys, calls.plain.exprs),
        .row_counts = lane_states_create(exec, arena, sizeof(uint64_t), NULL, NULL),
        .groups = grouping_create(exec, arena, keys, &calls, is_streaming),
        .distinct_rows = RAW_ARRAY(arena, struct grouping *, calls.distinct.count),
        .collected_count = needs_own_runs(exec, keys) ? 0 : calls.distinct.count,
        .keeps_order = is_streaming};
    for (int i = 0; i < aggregate.collected_count; i++) {
        struct expr_list args = calls.distinct.items[i].exprs;
        aggregate.exprs = exprs_joined(arena, aggregate.exprs, args);
        aggregate.distinct_rows[i] =
            grouping_create(exec, arena, exprs_joined(arena, keys, args), &no_calls, false);
    }
    const struct plan *input = plan->inputs.items[0];
    aggregate.evaluators = lane_evaluators_create(exec, arena, aggregate.exprs, input->output);

    TRY(exec_produce(exec, input, &aggregate.consumer, err));
    for (int i = 0; i < calls.distinct.count; i++) {
        aggregate.draining = &calls.distinct.items[i];
        TRY(aggregate.collected_count
                ? grouping_drain(aggregate.distinct_rows[i], NULL, feed_distinct, &aggregate, err)
                : feed_from_own_run(&aggregate, arena, keys, err));
    }
    if (!keys.count)
        TRY(exec_tasks(exec, 1, add_only_group, &aggregate, err));
    return grouping_drain(aggregate.groups, keys.count ? exec_needed_columns(exec, arena) : NULL,
                          emit, &aggregate, err);
}
