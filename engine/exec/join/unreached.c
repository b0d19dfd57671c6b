/* engine/exec/join/unreached.c: running a join again without the errors of its keys. */
#include "engine/exec/join/unreached.h"

#include "engine/exec/execution_internal.h"

static bool keys_can_fail(const struct plan *plan, int side)
{
    for (int i = 0; plan->kind == PLAN_JOIN && i < plan->join.keys.count; i++) {
        const struct join_key *key = &plan->join.keys.items[i];
        if ((side ? key->right : key->left)->flags & FUNCTION_CAN_FAIL)
            return true;
    }
    return false;
}

static bool is_in_same_region(const struct plan *plan, int input)
{
    return plan->partition_count && plan->kind != PLAN_EXCHANGE &&
           plan->inputs.items[input]->partition_count;
}

static bool has_keys_that_can_fail(const struct plan *plan)
{
    for (int i = 0; i < plan->inputs.count; i++)
        if (keys_can_fail(plan, i) ||
            (is_in_same_region(plan, i) && has_keys_that_can_fail(plan->inputs.items[i])))
            return true;
    return false;
}

/* Whether the node only brings a join's input into the partitions or the order that it needs. */
static bool arranges_input(const struct plan *plan)
{
    return plan->kind == PLAN_EXCHANGE || (plan->kind == PLAN_SORT && plan->partition_count);
}

static enum status refuse_rows(struct consumer *consumer, struct lane *lane, struct batch *batch,
                               struct error *err)
{
    (void)consumer, (void)lane, (void)err;
    return batch->row_count ? STATUS_ENOUGH : STATUS_OK;
}

static bool is_empty(struct exec *join, const struct plan *input)
{
    while (arranges_input(input))
        input = input->inputs.items[0];
    struct error ignored;
    return exec_produce(join, input, &(struct consumer){refuse_rows}, &ignored) == STATUS_OK;
}

static const struct expr *tried(struct arena *arena, const struct expr *key)
{
    if (!(key->flags & FUNCTION_CAN_FAIL))
        return key;
    return expr_create(arena, &(struct expr){EXPR_TRY, key->type, 1, &key});
}

static enum status try_key(void *arena, const struct expr **key, struct error *err)
{
    (void)err;
    *key = tried(arena, *key);
    return STATUS_OK;
}

static const struct plan *with_tried_arrangement(struct arena *arena, const struct plan *plan)
{
    if (!arranges_input(plan))
        return plan;
    const struct plan *input = with_tried_arrangement(arena, plan->inputs.items[0]);
    plan = plan_with_inputs(arena, plan, &input);
    plan_rewrite_exprs(arena, &plan, try_key, arena, NULL);
    return plan;
}

/* exec->node itself, if no join in it has an empty input opposite a key that can fail. */
static const struct plan *with_unreached_keys_tried(struct exec *exec, struct arena *arena)
{
    const struct plan *plan = exec->node;
    const struct plan **inputs =
        arena_copy(arena, plan->inputs.items, plan->inputs.count * sizeof *inputs);
    bool has_changed = false;
    for (int i = 0; i < plan->inputs.count; i++) {
        if (!is_in_same_region(plan, i))
            continue;
        struct exec inner = exec_for_input(exec, inputs[i]);
        inputs[i] = with_unreached_keys_tried(&inner, arena);
        has_changed |= inputs[i] != inner.node;
    }
    struct plan copy = *plan;
    if ((keys_can_fail(plan, 0) && is_empty(exec, inputs[1])) ||
        (keys_can_fail(plan, 1) && is_empty(exec, inputs[0]))) {
        has_changed = true;
        copy.join.keys = (struct join_keys){0};
        for (int i = 0; i < plan->join.keys.count; i++) {
            struct join_key key = plan->join.keys.items[i];
            LIST_PUSH(
                arena, &copy.join.keys,
                (struct join_key){tried(arena, key.left), tried(arena, key.right), key.nulls});
        }
        for (int i = 0; i < plan->inputs.count; i++)
            inputs[i] = with_tried_arrangement(arena, inputs[i]);
    }
    return has_changed ? plan_with_inputs(arena, &copy, inputs) : plan;
}

static bool is_data_error(enum status status)
{
    return status != STATUS_OK && status != STATUS_ENOUGH && status_fault(status) == FAULT_DATA;
}

enum status run_sparing_unreached_keys(struct exec *exec, node_runner_fn *run, struct consumer *out,
                                       struct error *err)
{
    const struct plan *plan = exec->node;
    struct execution *execution = exec->execution;
    if (exec->partition_lane || !has_keys_that_can_fail(plan))
        return run(exec, out, err);
    struct watcher watcher = {{watcher_push}, out};
    enum status status = run(exec, &watcher.consumer, err);
    if (!is_data_error(status) || watcher.has_pushed ||
        map_get(&execution->failed_nodes, &plan, sizeof plan))
        return status;
    /* Nodes are known by their addresses, so the copy lasts as long as the original. */
    struct exec again = *exec;
    again.node = with_unreached_keys_tried(exec, execution->arena);
    if (again.node != plan)
        status = run(&again, out, err);
    /* Each join above may run this one again, which must not double the work at every level. */
    if (is_data_error(status))
        *map_slot(&execution->failed_nodes, &plan, sizeof plan) = execution;
    return status;
}
