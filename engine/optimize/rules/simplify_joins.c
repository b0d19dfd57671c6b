/* Replaces a join with a plainer one that gives the same rows. */
#include "engine/optimize/rule.h"

/* For a join that only asks whether a match exists: the input without a DISTINCT at its top. */
static const struct plan *without_distinct(struct arena *arena, const struct plan *plan)
{
    if (plan->kind == PLAN_PROJECT && !(plan_own_flags(arena, plan) & FUNCTION_VOLATILE))
        return plan_with_input(arena, plan, 0, without_distinct(arena, input_of(plan)));
    /* Over a join it stays, because it may go below that join and shrink its inputs. */
    if (plan->kind == PLAN_AGGREGATE && plan->aggregate.keys.count &&
        !plan->aggregate.calls.count && input_of(plan)->kind == PLAN_SCAN)
        return plan_project(arena, input_of(plan), plan->aggregate.keys);
    return plan;
}

static const struct plan *simplify_joins(struct optimizer *optimizer, const struct plan *plan)
{
    struct arena *arena = optimizer->arena;
    const struct plan *left = input_of(plan), *right = right_of(plan);
    struct join join = plan->join;
    bool matches_all = !join.keys.count && !join.condition;
    if (join.type == JOIN_RIGHT)
        return plan_select(arena, join_mirrored(arena, plan), plan->output, NULL);
    if (join.type == JOIN_SINGLE && join_side_is_unique(arena, plan, 1))
        join.type = JOIN_LEFT;
    if (join.type == JOIN_LEFT && matches_all && plan_has_one_row(right))
        join.type = JOIN_INNER;
    for (int side = 0; side < 2 && join.type == JOIN_INNER && matches_all; side++) {
        const struct plan *input = plan->inputs.items[side];
        if (input->kind == PLAN_VALUES && input->rows.count == 1 && !input->output.count)
            return plan->inputs.items[!side];
    }
    if (!join_yields_right(&join)) {
        right = without_distinct(arena, right);
        if (matches_all && !plan_is_unique(arena, right, (struct column_list){0}))
            right = plan_over(arena, right, (struct plan){PLAN_LIMIT, .order = {.limit = 1}});
    }
    if (join.type == plan->join.type && right == right_of(plan))
        return plan;
    return plan_join(arena, left, right, join);
}

const struct rule rule_simplify_joins = {"simplify_joins", .rewrite = simplify_joins,
                                         .match = MATCH(PLAN_JOIN)};
