/* engine/optimize/validate.c: catches a rule's mistake before it can become a wrong answer. */
#include "engine/optimize/rule.h"

struct validation {
    struct arena *arena;
    struct map sources_seen;
    struct error *err;
};

static enum status invalid(struct validation *validation, const char *fault, const char *subject)
{
    return error_set(validation->err, STATUS_INTERNAL, "Please report this with the query.",
                     "the plan is invalid: %s %s", fault, subject);
}

static enum status check_assignments(struct validation *validation, struct assignments assignments)
{
    for (int i = 0; i < assignments.count; i++)
        if (!type_equal(assignments.items[i].column->type, assignments.items[i].expr->type))
            return invalid(validation, "wrong type for", assignments.items[i].column->name);
    return STATUS_OK;
}

static enum status check_positional_inputs(struct validation *validation, const struct plan *plan)
{
    for (int i = 0; i < plan->inputs.count; i++) {
        struct column_list columns = plan->inputs.items[i]->output;
        if (columns.count != plan->output.count)
            return invalid(validation, "wrong number of columns in", "a union");
        for (int j = 0; j < columns.count; j++)
            if (!type_equal(columns.items[j]->type, plan->output.items[j]->type))
                return invalid(validation, "wrong type for", columns.items[j]->name);
    }
    return STATUS_OK;
}

static enum status check_types(struct validation *validation, const struct plan *plan)
{
    switch (plan->kind) {
    case PLAN_PROJECT:
        return check_assignments(validation, plan->projections);
    case PLAN_AGGREGATE:
        TRY(check_assignments(validation, plan->aggregate.keys));
        return check_assignments(validation, plan->aggregate.calls);
    case PLAN_UNION:
    case PLAN_RECURSIVE:
        return check_positional_inputs(validation, plan);
    default:
        return STATUS_OK;
    }
}

static enum status check_key_sides(struct validation *validation, const struct plan *plan)
{
    struct arena *arena = validation->arena;
    for (int side = 0; plan->kind == PLAN_JOIN && side < 2; side++) {
        struct expr_list keys = {0};
        for (int i = 0; i < plan->join.keys.count; i++)
            LIST_PUSH(arena, &keys, join_key_side(plan->join.keys.items[i], side));
        struct column_list missing =
            columns_missing(arena, exprs_columns(arena, keys), plan->inputs.items[side]->output);
        if (missing.count)
            return invalid(validation, "a key's own input lacks the column",
                           missing.items[0]->name);
    }
    return STATUS_OK;
}

/* `outer` has the columns of the lateral joins above. */
static enum status check_node(struct validation *validation, const struct plan *plan,
                              struct column_list outer)
{
    struct arena *arena = validation->arena;
    if (plan->kind == PLAN_SHARED && !memo_get(&validation->sources_seen, plan->shared.source)) {
        memo_put(&validation->sources_seen, plan->shared.source, plan);
        return check_node(validation, plan->shared.source->plan, (struct column_list){0});
    }
    TRY(check_types(validation, plan));
    if (!outer.count)
        TRY(check_key_sides(validation, plan));
    struct expr_list exprs = {0};
    plan_exprs(arena, plan, &exprs);
    struct column_list missing = columns_missing(arena, exprs_columns(arena, exprs), outer);
    if (plan->kind == PLAN_SCAN)
        missing = columns_missing(arena, missing, plan->scan.columns);
    /* The last input first, since in a chain of joins it is the narrow one. */
    for (int i = plan->inputs.count - 1; i >= 0; i--) {
        struct column_list visible = outer;
        if (i && plan->kind == PLAN_JOIN && plan->join.lateral)
            LIST_APPEND(arena, &visible, input_of(plan)->output);
        TRY(check_node(validation, plan->inputs.items[i], visible));
        missing = columns_missing(arena, missing, plan->inputs.items[i]->output);
    }
    return missing.count ? invalid(validation, "no input has the column", missing.items[0]->name)
                         : STATUS_OK;
}

enum status plan_validate(struct arena *arena, const struct plan *plan, struct error *err)
{
    struct validation validation = {arena, {.arena = arena}, err};
    return check_node(&validation, plan, (struct column_list){0});
}
