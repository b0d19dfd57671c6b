/* Makes a lateral join an ordinary one by lifting the correlated terms out of its right input and
 * into its condition. A term passes an aggregate by becoming a grouping key:
 *
 *     (SELECT max(y) FROM b WHERE b.k = a.k)  =>  a LEFT JOIN (SELECT k, max(y) ... GROUP BY k)
 *
 * What can fail above a correlated term would now be computed for rows that the term used to keep
 * from it, so those rows are first removed by a semi join with the outer ones. Whatever doesn't fit
 * is left to the unnest rule. */
#include "engine/optimize/rule.h"

/* A left input is copied for a semi join only up to this size, since copies hold earlier copies. */
#define COPIED_NODES_MAX 64

struct lifting {
    struct optimizer *optimizer;
    const struct plan *join;
    struct column_list outer_columns; /* Those that its right input reads from outside. */
    struct column_set outer;
};

static bool is_correlated(struct lifting *lifting, const struct expr *expr)
{
    return expr_sides(lifting->optimizer->arena, expr, lifting->outer) & SIDES_INSIDE;
}

static bool node_is_correlated(struct lifting *lifting, const struct plan *plan)
{
    struct expr_list exprs = {0};
    plan_exprs(lifting->optimizer->arena, plan, &exprs);
    for (int i = 0; i < exprs.count; i++)
        if (is_correlated(lifting, exprs.items[i]))
            return true;
    return false;
}

/* Returns the terms of the condition that stay, and appends the others. */
static const struct expr *lift_from(struct lifting *lifting, const struct expr *condition,
                                    struct expr_list *lifted)
{
    struct arena *arena = lifting->optimizer->arena;
    struct expr_list terms = conjuncts_of(arena, condition), kept = {0};
    for (int i = 0; i < terms.count; i++) {
        if (is_correlated(lifting, terms.items[i]) ||
            (lifted->count && !expr_is_safe(terms.items[i])))
            LIST_PUSH(arena, lifted, terms.items[i]);
        else
            LIST_PUSH(arena, &kept, terms.items[i]);
    }
    return condition_of(arena, kept);
}

static const struct plan *lift_through_project(struct lifting *lifting, const struct plan *plan,
                                               struct expr_list lifted)
{
    struct arena *arena = lifting->optimizer->arena;
    struct assignments projections = plan->projections;
    struct column_list read = exprs_columns(arena, lifted);
    for (int i = 0; i < read.count; i++)
        if (!column_set_has(lifting->outer, read.items[i]) &&
            columns_find(plan->output, read.items[i]->id) < 0)
            LIST_PUSH(arena, &projections,
                      (struct assignment){read.items[i], expr_column(arena, read.items[i])});
    return plan_project(arena, input_of(plan), projections);
}

static const struct plan *lift_through_aggregate(struct lifting *lifting, const struct plan *plan,
                                                 struct expr_list *lifted)
{
    struct optimizer *optimizer = lifting->optimizer;
    struct arena *arena = optimizer->arena;
    struct assignments keys = plan->aggregate.keys;
    struct expr_list terms = {0};
    for (int i = 0; i < lifted->count; i++) {
        const struct expr *term = lifted->items[i];
        if (!expr_is_safe(term))
            return NULL;
        if (!expr_reads_only(arena, term, lifting->outer)) {
            if (!expr_is_equality(term))
                return NULL;
            const struct expr *args[] = {term->args[0], term->args[1]};
            int inner = is_correlated(lifting, args[0]);
            if (is_correlated(lifting, args[inner]) ||
                !expr_reads_only(arena, args[!inner], lifting->outer))
                return NULL;
            args[inner] =
                expr_column(arena, assignments_intern(optimizer, &keys, "key", args[inner]));
            term = expr_with_args(arena, term, args);
        }
        LIST_PUSH(arena, &terms, term);
    }
    *lifted = terms;
    return keys.count ? plan_aggregate(arena, input_of(plan), keys, plan->aggregate.calls) : NULL;
}

/* Whether the plan has at most *budget nodes. */
static bool fits_budget(const struct plan *plan, int *budget)
{
    bool fits = --*budget >= 0;
    for (int i = 0; i < plan->inputs.count && fits; i++)
        fits = fits_budget(plan->inputs.items[i], budget);
    return fits;
}

/* A plan that has the values of the outer columns and that may be read a second time, or NULL. */
static const struct plan *outer_values(struct lifting *lifting)
{
    struct arena *arena = lifting->optimizer->arena;
    struct column_list columns = lifting->outer_columns;
    const struct plan *origin = plan_origin_of(input_of(lifting->join), columns);
    bool fits = fits_budget(origin, &(int){COPIED_NODES_MAX}) &&
                plan_is_repeatable(arena, origin) && !plan_outer_columns(arena, origin).count;
    for (int i = 0; i < columns.count && fits; i++)
        fits = columns_find(origin->output, columns.items[i]->id) >= 0;
    return fits ? origin : NULL;
}

/* The input for a node whose correlated terms were lifted: if the node can fail, only the rows
 * that pass them for some outer row. NULL if those can't be had. */
static const struct plan *guarded_input(struct lifting *lifting, const struct plan *node,
                                        const struct plan *input, struct expr_list lifted)
{
    struct optimizer *optimizer = lifting->optimizer;
    struct arena *arena = optimizer->arena;
    unsigned flags = plan_own_flags(arena, node);
    if (!(flags & (FUNCTION_CAN_FAIL | FUNCTION_VOLATILE)))
        return input;
    if ((flags & FUNCTION_VOLATILE) || node->kind == PLAN_JOIN || !lifted.count ||
        lifting->join->join.condition || (expr_and(arena, lifted)->flags & FUNCTION_VOLATILE))
        return NULL;
    const struct plan *left = outer_values(lifting);
    if (!left)
        return NULL;
    const struct plan *copy = plan_clone(optimizer, left);
    struct map names = substitution_between(arena, left->output, copy->output);
    struct join semi = {JOIN_SEMI, .condition = expr_and(arena, substitute_all(&names, lifted))};
    return plan_join(arena, input, copy, semi);
}

static const struct plan *lift(struct lifting *lifting, const struct plan *plan,
                               struct expr_list *lifted);

/* The node over its inputs without their correlated terms. */
static const struct plan *lift_inputs(struct lifting *lifting, const struct plan *plan,
                                      struct expr_list *lifted)
{
    struct arena *arena = lifting->optimizer->arena;
    for (int i = 0; i < plan->inputs.count; i++) {
        struct expr_list below = {0};
        const struct plan *input = lift(lifting, plan->inputs.items[i], &below);
        if (!input)
            return NULL;
        if (below.count && plan->kind == PLAN_JOIN &&
            (join_pads(&plan->join, i) || (i && !join_yields_right(&plan->join)) ||
             plan->join.type == JOIN_SINGLE))
            return NULL;
        LIST_APPEND(arena, lifted, below);
        plan = plan_with_input(arena, plan, i, input);
    }
    return plan;
}

/* Returns the plan without its correlated terms, which go to the empty list; or NULL. */
static const struct plan *lift(struct lifting *lifting, const struct plan *plan,
                               struct expr_list *lifted)
{
    struct arena *arena = lifting->optimizer->arena;
    if (plan->kind == PLAN_JOIN && plan->join.lateral)
        return plan_outer_columns(arena, plan).count ? NULL : plan;
    plan = lift_inputs(lifting, plan, lifted);
    if (!plan)
        return NULL;
    if (plan->kind == PLAN_FILTER)
        return plan_filter(arena, input_of(plan), lift_from(lifting, plan->condition, lifted));
    if (plan->kind == PLAN_JOIN && plan->join.type == JOIN_INNER) {
        struct join join = plan->join;
        join.condition = lift_from(lifting, join.condition, lifted);
        plan = plan_join(arena, input_of(plan), right_of(plan), join);
    }
    if (node_is_correlated(lifting, plan))
        return NULL;
    if (!lifted->count)
        return plan;
    const struct plan *input = guarded_input(lifting, plan, input_of(plan), *lifted);
    if (!input)
        return NULL;
    plan = plan_with_input(arena, plan, 0, input);
    if (plan->kind == PLAN_PROJECT)
        return lift_through_project(lifting, plan, *lifted);
    if (plan->kind == PLAN_AGGREGATE && plan->aggregate.keys.count)
        return lift_through_aggregate(lifting, plan, lifted);
    return plan->kind == PLAN_JOIN || plan->kind == PLAN_GENERATE ? plan : NULL;
}

/* An aggregate with no keys has a row also for an outer row that nothing matches. A left join
 * gives NULL for that, which is right for most functions and is mended for count. */
static const struct plan *join_aggregate(struct lifting *lifting, const struct plan *aggregate,
                                         struct assignments *results)
{
    struct optimizer *optimizer = lifting->optimizer;
    struct arena *arena = optimizer->arena;
    struct expr_list lifted = {0};
    const struct plan *input = lift(lifting, input_of(aggregate), &lifted);
    input = input ? guarded_input(lifting, aggregate, input, lifted) : NULL;
    if (!input || node_is_correlated(lifting, aggregate))
        return NULL;
    struct assignments calls = {0};
    for (int i = 0; i < aggregate->aggregate.calls.count; i++) {
        struct assignment call = aggregate->aggregate.calls.items[i];
        const struct expr *result =
            expr_column(arena, assignments_intern(optimizer, &calls, call.column->name, call.expr));
        if (expr_is_call(call.expr, "count"))
            result = expr_coalesce(optimizer->arena, result,
                                   expr_integer(optimizer->arena, TYPE_BIGINT, 0));
        else if (!call_is_one_of(call.expr, "sum avg min max bool_and bool_or stddev_samp"))
            return NULL;
        LIST_PUSH(arena, results, (struct assignment){call.column, result});
    }
    const struct plan *grouped = lift_through_aggregate(
        lifting, plan_aggregate(arena, input, (struct assignments){0}, calls), &lifted);
    if (!grouped)
        return NULL;
    struct join join = {JOIN_LEFT, .condition = condition_of(arena, lifted)};
    return plan_join(arena, input_of(lifting->join), grouped, join);
}

static const struct plan *with_results(struct arena *arena, const struct plan *plan,
                                       struct assignments results)
{
    struct assignments all = assignments_identity(arena, plan->output);
    for (int i = 0; i < results.count; i++)
        if (!expr_is_column(results.items[i].expr, results.items[i].column))
            LIST_PUSH(arena, &all, results.items[i]);
    return plan_project(arena, plan, all);
}

/* For a right input that has exactly one row for each left row. `results`, which is empty, gets
 * that input's columns in terms of the returned plan's. */
static const struct plan *join_one_row(struct lifting *lifting, const struct plan *right,
                                       struct assignments *results)
{
    struct arena *arena = lifting->optimizer->arena;
    if (right->kind == PLAN_VALUES && !right->output.count)
        return input_of(lifting->join);
    if (right->kind == PLAN_AGGREGATE)
        return join_aggregate(lifting, right, results);
    const struct plan *input =
        right->kind == PLAN_PROJECT ? join_one_row(lifting, input_of(right), results) : NULL;
    if (!input)
        return NULL;
    if (input_of(right)->kind == PLAN_PROJECT) {
        input = with_results(arena, input, *results);
        results->count = 0;
    }
    struct map below = substitution_of(arena, *results);
    *results = substitute_node(&below, right)->projections;
    return input;
}

/* The result may have more columns than the lateral join, and lacks those added to `deferred`. */
static const struct plan *decorrelate_join(struct optimizer *optimizer, const struct plan *plan,
                                           struct map *deferred)
{
    struct arena *arena = optimizer->arena;
    struct join join = plan->join;
    const struct plan *left = input_of(plan), *right = right_of(plan);
    struct lifting lifting = {optimizer, plan, plan_outer_columns(arena, right)};
    lifting.outer = column_set_of(arena, lifting.outer_columns);
    if (plan_has_one_row(right) && join_yields_right(&join) && !join.keys.count &&
        (!join.condition || join.type == JOIN_INNER)) {
        struct assignments results = {0};
        const struct plan *result = join_one_row(&lifting, right, &results);
        if (!result)
            return plan;
        if (join.condition || exprs_are_volatile(assignments_exprs(arena, results)))
            return plan_filter(arena, with_results(arena, result, results), join.condition);
        for (int i = 0; i < results.count; i++)
            substitution_add(deferred, results.items[i].column, results.items[i].expr);
        return result;
    }
    struct expr_list terms = conjuncts_of(arena, join.condition), lifted = {0};
    right = lift(&lifting, right, &lifted);
    if (!right)
        return plan;
    /* Each of the two lists may guard the other, so only one may hold terms that can fail. */
    const struct expr *own = join.condition, *added = condition_of(arena, lifted);
    if (added && !expr_is_safe(added)) {
        if (own && !expr_is_safe(own))
            return plan;
        LIST_APPEND(arena, &terms, lifted);
    } else {
        LIST_APPEND(arena, &lifted, terms);
        terms = lifted;
    }
    join.lateral = false;
    /* The subquery's own terms come before the comparison of an IN, so they become keys first. */
    join.keys = (struct join_keys){0};
    join.condition = NULL;
    /* A column of a query further out belongs to neither input, and so can't be in a key yet. */
    struct column_list joined = left->output;
    LIST_APPEND(arena, &joined, right->output);
    if (expr_reads_only(arena, expr_and(arena, terms), column_set_of(arena, joined)))
        join_add_terms(optimizer, &join, left, terms);
    else
        join.condition = condition_of(arena, terms);
    LIST_APPEND(arena, &join.keys, plan->join.keys);
    return plan_join(arena, left, right, join);
}

static bool needs_deferred(struct arena *arena, const struct plan *join, const struct map *deferred)
{
    if (!deferred->count || join_pads(&join->join, 0))
        return deferred->count;
    struct expr_list exprs = {0};
    plan_exprs(arena, join, &exprs);
    struct column_list read = exprs_columns(arena, exprs), outer = {0};
    if (join->join.lateral)
        outer = plan_outer_columns(arena, right_of(join));
    LIST_APPEND(arena, &read, outer);
    for (int i = 0; i < read.count; i++)
        if (substitution_get(deferred, read.items[i]))
            return true;
    return false;
}

static const struct plan *decorrelate_all(struct optimizer *optimizer, const struct plan *plan,
                                          void *state);

/* A projection over each of a chain of joins would repeat all the columns so far, so what it would
 * compute is deferred to the top of the chain, or to the first join that needs it. */
static const struct plan *decorrelate_chain(struct optimizer *optimizer, const struct plan *plan,
                                            struct map *deferred)
{
    struct arena *arena = optimizer->arena;
    if (plan->kind != PLAN_JOIN)
        return plan_map_inputs(optimizer, plan, decorrelate_all, NULL);
    const struct plan *left = decorrelate_chain(optimizer, input_of(plan), deferred);
    const struct plan *right = decorrelate_all(optimizer, right_of(plan), NULL);
    if (needs_deferred(arena, plan, deferred)) {
        left = plan_select(arena, left, input_of(plan)->output, deferred);
        *deferred = (struct map){.arena = arena};
    }
    if (left != input_of(plan) || right != right_of(plan))
        plan = plan_join(arena, left, right, plan->join);
    return plan->join.lateral && optimizer_goes_on(optimizer)
               ? decorrelate_join(optimizer, plan, deferred)
               : plan;
}

static const struct plan *decorrelate_all(struct optimizer *optimizer, const struct plan *plan,
                                          void *state)
{
    (void)state;
    struct map deferred = {.arena = optimizer->arena};
    const struct plan *result = decorrelate_chain(optimizer, plan, &deferred);
    return result == plan ? plan : plan_select(optimizer->arena, result, plan->output, &deferred);
}

static const struct plan *decorrelate(struct optimizer *optimizer, const struct plan *plan)
{
    return decorrelate_all(optimizer, plan, NULL);
}

const struct rule rule_decorrelate = {"decorrelate", .rewrite = decorrelate,
                                      .match = MATCH(PLAN_JOIN), .order = WHOLE_PLAN};
