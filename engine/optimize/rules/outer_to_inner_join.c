/* An outer join needn't make the NULL-padded rows that a filter or a join above would drop. */
#include "engine/optimize/rule.h"

static bool has_any(const struct plan *plan, struct column_list columns)
{
    for (int i = 0; i < columns.count; i++)
        if (columns_find(plan->output, columns.items[i]->id) >= 0)
            return true;
    return false;
}

static const struct plan *tighten(struct optimizer *optimizer, const struct plan *plan,
                                  void *rejected);

static const struct plan *tighten_join(struct optimizer *optimizer, const struct plan *plan,
                                       struct column_list rejected)
{
    struct join join = plan->join;
    const struct plan *inputs[2];
    if (join_pads(&join, 1) && join.type != JOIN_SINGLE && has_any(right_of(plan), rejected))
        join.type = join.type == JOIN_FULL ? JOIN_RIGHT : JOIN_INNER;
    if (join_pads(&join, 0) && has_any(input_of(plan), rejected))
        join.type = join.type == JOIN_FULL ? JOIN_LEFT : JOIN_INNER;
    for (int side = 0; side < 2; side++) {
        struct column_list below = {0};
        for (int i = 0; i < rejected.count && !(side && join.type == JOIN_SINGLE); i++)
            if (columns_find(plan->inputs.items[side]->output, rejected.items[i]->id) >= 0)
                LIST_PUSH(optimizer->arena, &below, rejected.items[i]);
        if (!join_preserves(&join, side))
            join_null_rejected(optimizer->arena, &join, &below);
        inputs[side] = tighten(optimizer, plan->inputs.items[side], &below);
    }
    if (join.type == plan->join.type && inputs[0] == input_of(plan) && inputs[1] == right_of(plan))
        return plan;
    return plan_join(optimizer->arena, inputs[0], inputs[1], join);
}

/* Rows in which one of the `rejected` columns is NULL have no effect on the result. */
static const struct plan *tighten(struct optimizer *optimizer, const struct plan *plan,
                                  void *rejected)
{
    struct arena *arena = optimizer->arena;
    struct column_list above = *(struct column_list *)rejected, below = {0};
    if (plan->kind == PLAN_JOIN)
        return tighten_join(optimizer, plan, above);
    if (plan->kind == PLAN_FILTER || plan->kind == PLAN_SORT)
        below = above;
    if (plan->kind == PLAN_FILTER)
        expr_null_rejected(arena, plan->condition, &below);
    if (plan->kind == PLAN_PROJECT || plan->kind == PLAN_AGGREGATE) {
        for (int i = 0; i < above.count; i++) {
            const struct expr *expr = assignments_get(
                plan->kind == PLAN_PROJECT ? plan->projections : plan->aggregate.keys,
                above.items[i]);
            if (expr)
                expr_null_sources(arena, expr, &below);
        }
    }
    return plan_map_inputs(optimizer, plan, tighten, &below);
}

static bool has_outer_join(const struct plan *plan)
{
    for (int i = 0; i < plan->inputs.count; i++)
        if ((plan->kind == PLAN_JOIN && join_pads(&plan->join, i)) ||
            has_outer_join(plan->inputs.items[i]))
            return true;
    return false;
}

static const struct plan *outer_to_inner_join(struct optimizer *optimizer, const struct plan *plan)
{
    return has_outer_join(plan) ? tighten(optimizer, plan, &(struct column_list){0}) : plan;
}

const struct rule rule_outer_to_inner_join = {"outer_to_inner_join", .rewrite = outer_to_inner_join,
                                              .match = MATCH(PLAN_JOIN), .order = WHOLE_PLAN};
