/* Replaces each subquery with a column of a join under the node that held it: a single join for a
 * scalar subquery, and a mark join for EXISTS and IN. A correlated one gives a lateral join. */
#include "engine/optimize/rule.h"

/* Each join passes on the columns of those before it, and its guard repeats their conditions. So
 * after this many, what they were needed for is computed, and their columns are dropped. */
#define STAGE_LENGTH 16

/* What decides whether a row gets here: a FILTER, or an earlier argument of a CASE, AND, OR or
 * COALESCE. */
struct guard {
    const struct guard *outer;
    const struct expr *expr;
    enum { IS_TRUE, IS_NOT_TRUE, IS_NOT_FALSE, IS_NULL } test;
};

struct attachment {
    struct optimizer *optimizer;
    const struct plan *input; /* Grows by a join for each subquery. */
    int lambda_depth;
    int try_depth; /* Nothing may be computed ahead of a TRY that would catch its error. */
};

static const struct expr *guard_term(struct optimizer *optimizer, const struct guard *guard)
{
    if (guard->test == IS_NULL)
        return make_call(optimizer, "isnull", guard->expr, NULL);
    /* Never NULL, past which an AND would go on. */
    const struct expr *term = expr_coalesce(
        optimizer->arena, guard->expr, expr_boolean(optimizer->arena, guard->test == IS_NOT_FALSE));
    return guard->test == IS_NOT_TRUE ? make_call(optimizer, "not", term, NULL) : term;
}

/* True for the rows that reach the guarded expression; NULL if they can't be told beforehand. */
static const struct expr *guard_condition(struct optimizer *optimizer, const struct guard *guard)
{
    /* The chain is as long as an AND or an OR, which no limit on nesting bounds. */
    struct expr_list terms = {0};
    for (const struct guard *at = guard; at; at = at->outer)
        LIST_PUSH(optimizer->arena, &terms, NULL);
    for (int i = terms.count - 1; guard; guard = guard->outer)
        terms.items[i--] = guard_term(optimizer, guard);
    const struct expr *condition = condition_of(optimizer->arena, terms);
    return condition && (condition->flags & FUNCTION_VOLATILE) ? NULL : condition;
}

static bool can_fail(struct arena *arena, const struct plan *plan)
{
    for (int i = 0; i < plan->inputs.count; i++)
        if (can_fail(arena, plan->inputs.items[i]))
            return true;
    return plan_own_flags(arena, plan) & FUNCTION_CAN_FAIL;
}

/* The part of an EXISTS subquery that decides whether it has rows. */
static const struct plan *existence_core(const struct plan *plan)
{
    bool is_idle = plan->kind == PLAN_PROJECT || plan->kind == PLAN_SORT ||
                   (plan->kind == PLAN_AGGREGATE && plan->aggregate.keys.count) ||
                   (plan->kind == PLAN_LIMIT && plan->order.limit && !plan->order.offset);
    return is_idle ? existence_core(input_of(plan)) : plan;
}

static const struct plan *subquery_plan(const struct expr *subquery)
{
    const struct plan *plan = subquery->subquery.plan;
    return subquery->subquery.kind == SUBQUERY_EXISTS ? existence_core(plan) : plan;
}

static const struct expr *attach_scalar(struct attachment *attachment, const struct plan *plan,
                                        struct join join, const struct guard *guard)
{
    struct optimizer *optimizer = attachment->optimizer;
    struct arena *arena = optimizer->arena;
    const struct column *result = plan->output.items[0];
    if (!plan_is_unique(arena, plan, (struct column_list){0}) ||
        (join.lateral && can_fail(arena, plan)))
        join.condition = guard_condition(optimizer, guard);
    join.type = JOIN_SINGLE;
    if (!join.lateral && !join.condition) {
        /* As a table of exactly one row, it can take any place in the order of joins. */
        if (!plan_has_one_row(plan))
            plan = plan_join(arena, plan_unit(arena), plan, join);
        join.type = JOIN_INNER;
    }
    attachment->input = plan_join(arena, attachment->input, plan, join);
    return expr_column(arena, result);
}

static const struct expr *attach(struct attachment *attachment, const struct expr *subquery,
                                 const struct guard *guard)
{
    struct optimizer *optimizer = attachment->optimizer;
    struct arena *arena = optimizer->arena;
    const struct plan *plan = subquery_plan(subquery);
    struct join join = {JOIN_MARK, .lateral = plan_outer_columns(arena, plan).count};
    if (subquery->subquery.kind == SUBQUERY_SCALAR)
        return attach_scalar(attachment, plan, join, guard);
    if (join.lateral && can_fail(arena, plan))
        join.condition = guard_condition(optimizer, guard);
    for (int i = 0; i < subquery->arg_count; i++) {
        const struct expr *operand = subquery->args[i];
        const struct expr *reached =
            expr_is_safe(operand) ? NULL : guard_condition(optimizer, guard);
        if (reached)
            operand = expr_when(optimizer->arena, reached, operand);
        LIST_PUSH(
            arena, &join.keys,
            (struct join_key){operand, expr_column(arena, plan->output.items[i]), NULLS_UNKNOWN});
    }
    join.mark = column_create(optimizer->planning, "mark", type_of(TYPE_BOOLEAN));
    attachment->input = plan_join(arena, attachment->input, plan, join);
    return expr_column(arena, join.mark);
}

static const struct guard *guard_by(struct arena *arena, struct guard guard)
{
    return arena_copy(arena, &guard, sizeof guard);
}

/* The guard of a conditional's next argument, or condition, once it has passed the last of args. */
static const struct guard *guard_past(struct arena *arena, const struct guard *guard,
                                      enum expr_kind kind, struct expr_list args)
{
    struct guard past = {guard, args.items[args.count - 1 - (kind == EXPR_CASE)], IS_NOT_TRUE};
    if (kind == EXPR_AND || kind == EXPR_COALESCE)
        past.test = kind == EXPR_AND ? IS_NOT_FALSE : IS_NULL;
    return guard_by(arena, past);
}

/* Computes what a conditional's first arguments come to, for the rows that reach it, and puts that
 * in their place. Of the input's columns only `kept` stay. Says whether it could. */
static bool end_stage(struct attachment *attachment, const struct expr *conditional,
                      const struct guard *guard, struct column_list kept, struct expr_list *args)
{
    struct optimizer *optimizer = attachment->optimizer;
    struct arena *arena = optimizer->arena;
    if (attachment->try_depth || exprs_are_volatile(*args))
        return false;
    const struct expr *reached = guard_condition(optimizer, guard);
    if (guard && !reached)
        return false;
    struct expr_list conditions = {0}, parts = {0};
    if (conditional->kind == EXPR_CASE) {
        for (int i = 0; i < args->count; i += 2)
            LIST_PUSH(arena, &conditions, args->items[i]);
        LIST_PUSH(arena, &parts, expr_or(arena, conditions));
        LIST_PUSH(arena, args, expr_null(arena, conditional->type));
    }
    LIST_PUSH(arena, &parts, expr_node(arena, conditional->kind, conditional->type, *args));
    struct assignments projections = assignments_identity(arena, kept);
    *args = (struct expr_list){0};
    for (int i = 0; i < parts.count; i++) {
        const struct expr *part =
            reached ? expr_when(arena, reached, parts.items[i]) : parts.items[i];
        LIST_PUSH(arena, args,
                  expr_column(arena, assignments_intern(optimizer, &projections, "so_far", part)));
    }
    attachment->input = plan_project(arena, attachment->input, projections);
    return true;
}

static const struct expr *replace(struct attachment *attachment, const struct expr *expr,
                                  const struct guard *guard);

/* For a CASE, AND, OR or COALESCE. */
static const struct expr *replace_in_conditional(struct attachment *attachment,
                                                 const struct expr *expr, const struct guard *guard)
{
    struct arena *arena = attachment->optimizer->arena;
    struct column_list kept = attachment->input->output;
    struct expr_list args = {0};
    const struct guard *open = guard;
    int step = expr->kind == EXPR_CASE ? 2 : 1;
    for (int i = 0; i < expr->arg_count; i += step) {
        const struct expr *first = expr->args[i]; /* In a CASE, a condition and its result. */
        const struct expr *last = expr->args[MIN(i + step, expr->arg_count) - 1];
        if (args.count >= step * STAGE_LENGTH && (first->flags | last->flags) & EXPR_HAS_SUBQUERY &&
            end_stage(attachment, expr, guard, kept, &args))
            open = guard_past(arena, guard, expr->kind, args);
        first = replace(attachment, first, open);
        LIST_PUSH(arena, &args, first);
        if (i + 1 == expr->arg_count)
            break;
        if (step == 2)
            LIST_PUSH(
                arena, &args,
                replace(attachment, last, guard_by(arena, (struct guard){open, first, IS_TRUE})));
        open = guard_past(arena, open, expr->kind, args);
    }
    return expr_node(arena, expr->kind, expr->type, args);
}

static const struct expr *replace(struct attachment *attachment, const struct expr *expr,
                                  const struct guard *guard)
{
    struct arena *arena = attachment->optimizer->arena;
    enum expr_kind kind = expr->kind;
    if (!(expr->flags & EXPR_HAS_SUBQUERY))
        return expr;
    /* In a lambda an argument may read a parameter, and so can't be computed out here. */
    if (!attachment->lambda_depth &&
        (kind == EXPR_CASE || kind == EXPR_AND || kind == EXPR_OR || kind == EXPR_COALESCE))
        return replace_in_conditional(attachment, expr, guard);
    const struct expr **args = RAW_ARRAY(arena, const struct expr *, expr->arg_count);
    int count = expr->arg_count;
    if ((kind == EXPR_AGGREGATE || kind == EXPR_WINDOW) && expr->has_filter) {
        count--;
        args[count] = replace(attachment, expr->args[count], guard);
        guard = guard_by(arena, (struct guard){guard, args[count], IS_TRUE});
    }
    attachment->lambda_depth += kind == EXPR_LAMBDA;
    attachment->try_depth += kind == EXPR_TRY;
    for (int i = 0; i < count; i++)
        args[i] = replace(attachment, expr->args[i], guard);
    attachment->lambda_depth -= kind == EXPR_LAMBDA;
    attachment->try_depth -= kind == EXPR_TRY;
    expr = expr_with_args(arena, expr, args);
    return kind == EXPR_SUBQUERY ? attach(attachment, expr, guard) : expr;
}

static enum status replace_root(void *attachment, const struct expr **expr, struct error *err)
{
    (void)err;
    *expr = replace(attachment, *expr, NULL);
    return STATUS_OK;
}

/* Each subquery is joined to the rows that passed every term which may go before it. */
static const struct plan *filter_by(struct optimizer *optimizer, const struct plan *input,
                                    const struct expr *condition)
{
    struct arena *arena = optimizer->arena;
    struct expr_list terms = conjuncts_of(arena, condition), first = {0}, later = {0};
    for (int i = 0; i < terms.count; i++) {
        const struct expr *term = terms.items[i];
        if (expr_is_safe(term) || (!later.count && !(term->flags & EXPR_HAS_SUBQUERY)))
            LIST_PUSH(arena, &first, term);
        else
            LIST_PUSH(arena, &later, term);
    }
    const struct plan *plan = plan_filter_terms(arena, input, first);
    for (int i = 0; i < later.count;) {
        struct attachment attachment = {optimizer, plan};
        struct expr_list passed = {0};
        do
            LIST_PUSH(arena, &passed, replace(&attachment, later.items[i++], NULL));
        while (i < later.count && !(later.items[i]->flags & EXPR_HAS_SUBQUERY));
        plan = plan_filter_terms(arena, attachment.input, passed);
        if (plan->output.count >= input->output.count + STAGE_LENGTH)
            plan = plan_select(arena, plan, input->output, NULL);
    }
    return plan;
}

/* Which inputs of the join its subqueries read, as sides of the left one. */
static enum sides subquery_sides(struct arena *arena, const struct plan *plan,
                                 const struct expr *expr)
{
    enum sides sides = SIDES_NONE;
    if (expr->kind == EXPR_SUBQUERY) {
        struct column_list read = plan_outer_columns(arena, expr->subquery.plan);
        expr_columns(arena, expr, &read);
        for (int i = 0; i < read.count; i++)
            for (int side = 0; side < 2; side++)
                if (columns_find(plan->inputs.items[side]->output, read.items[i]->id) >= 0)
                    sides |= side ? SIDES_OUTSIDE : SIDES_INSIDE;
    }
    for (int i = 0; i < expr->arg_count; i++)
        sides |= subquery_sides(arena, plan, expr->args[i]);
    return sides;
}

static const struct expr *attach_to_inputs(struct optimizer *optimizer, const struct plan **plan,
                                           const struct expr *expr)
{
    struct arena *arena = optimizer->arena;
    if (!(expr->flags & EXPR_HAS_SUBQUERY))
        return expr;
    if (expr->kind != EXPR_SUBQUERY) {
        const struct expr **args = RAW_ARRAY(arena, const struct expr *, expr->arg_count);
        for (int i = 0; i < expr->arg_count; i++)
            args[i] = attach_to_inputs(optimizer, plan, expr->args[i]);
        return expr_with_args(arena, expr, args);
    }
    enum sides sides = subquery_sides(arena, *plan, expr);
    if (sides == SIDES_BOTH)
        optimizer_check(optimizer,
                        error_set(optimizer->err, STATUS_UNSUPPORTED,
                                  "Write it as a LEFT JOIN, or move the subquery out of ON.",
                                  "a subquery in the condition of this FULL join cannot read both "
                                  "of its inputs"));
    struct attachment attachment = {optimizer, (*plan)->inputs.items[sides == SIDES_OUTSIDE]};
    expr = replace(&attachment, expr, NULL);
    *plan = plan_with_input(arena, *plan, sides == SIDES_OUTSIDE, attachment.input);
    return expr;
}

/* Whether one of its subqueries may fail for some rows of the query around it and not for others.
 */
static bool fails_by_row(struct arena *arena, const struct expr *expr)
{
    if (!(expr->flags & EXPR_HAS_SUBQUERY))
        return false;
    for (int i = 0; i < expr->arg_count; i++)
        if (expr->kind == EXPR_SUBQUERY ? expr->args[i]->flags & FUNCTION_CAN_FAIL
                                        : fails_by_row(arena, expr->args[i]))
            return true;
    if (expr->kind != EXPR_SUBQUERY)
        return false;
    const struct plan *plan = subquery_plan(expr);
    return plan_outer_columns(arena, plan).count &&
           (can_fail(arena, plan) || (expr->subquery.kind == SUBQUERY_SCALAR &&
                                      !plan_is_unique(arena, plan, (struct column_list){0})));
}

/* A copy with new columns, which can be made only of a plan that holds no subquery. */
static const struct plan *clone_as_joins(struct optimizer *optimizer, const struct plan *plan)
{
    plan = rule_apply_early(optimizer, plan);
    return optimizer_goes_on(optimizer) ? plan_clone(optimizer, plan) : plan;
}

/* A left join finds the pairs, and the right rows' numbers then tell which of them are in none. */
static const struct plan *split_full_join(struct optimizer *optimizer, const struct plan *plan)
{
    struct arena *arena = optimizer->arena;
    const struct plan *numbered = plan_numbered(optimizer->planning, right_of(plan),
                                                (struct expr_list){0}, (struct sort_keys){0});
    const struct shared_plan *source = plan_share(optimizer, clone_as_joins(optimizer, numbered));
    struct join join = plan->join;
    join.type = JOIN_LEFT;
    const struct plan *pairs = clone_as_joins(
        optimizer,
        plan_join(arena, input_of(plan), plan_read_as(optimizer, source, numbered->output), join));
    const struct plan *right = plan_read_as(optimizer, source, numbered->output);
    struct join by_number = {JOIN_FULL};
    LIST_PUSH(arena, &by_number.keys,
              (struct join_key){expr_column(arena, pairs->output.items[pairs->output.count - 1]),
                                expr_column(arena, right->output.items[right->output.count - 1])});
    struct map names = substitution_between(arena, input_of(plan)->output, pairs->output);
    return plan_select(arena, plan_join(arena, pairs, right, by_number), plan->output, &names);
}

/* Spark would number the rows anew for each reader. */
static bool can_be_numbered(struct optimizer *optimizer, const struct plan *plan)
{
    return !optimizer->settings->is_for_spark && !plan_reads_recursion(plan) &&
           !plan_outer_columns(optimizer->arena, plan).count;
}

/* A subquery is joined to the input that it reads, unless it must be computed for pairs of rows:
 * because it reads both, or might fail for a row that the rest of the condition turns away. */
static const struct plan *replace_in_join(struct optimizer *optimizer, const struct plan *plan)
{
    struct arena *arena = optimizer->arena;
    struct join join = plan->join;
    const struct expr *condition = join.condition;
    const struct plan *left = input_of(plan), *right = right_of(plan);
    join.condition = NULL;
    if (join.type == JOIN_INNER)
        return filter_by(optimizer, plan_join(arena, left, right, join), condition);
    if (subquery_sides(arena, plan, condition) == SIDES_BOTH || fails_by_row(arena, condition)) {
        if (!join_preserves(&join, 1)) {
            join.lateral = true;
            return plan_join(arena, left, filter_by(optimizer, right, condition), join);
        }
        if (join.type == JOIN_FULL && can_be_numbered(optimizer, right))
            return split_full_join(optimizer, plan);
        if (join.type == JOIN_RIGHT || can_be_numbered(optimizer, left))
            return replace_in_join(optimizer, join_mirrored(arena, plan));
    }
    join.condition = attach_to_inputs(optimizer, &plan, condition);
    return plan_join(arena, input_of(plan), right_of(plan), join);
}

static const struct plan *subqueries_to_joins(struct optimizer *optimizer, const struct plan *plan)
{
    struct arena *arena = optimizer->arena;
    if (!(plan_own_flags(arena, plan) & EXPR_HAS_SUBQUERY))
        return plan;
    const struct plan *result = plan;
    if (plan->kind == PLAN_FILTER) {
        result = filter_by(optimizer, input_of(plan), plan->condition);
    } else if (plan->kind == PLAN_JOIN) {
        result = replace_in_join(optimizer, plan);
    } else {
        struct attachment attachment = {optimizer, input_of(plan)};
        plan_rewrite_exprs(arena, &result, replace_root, &attachment, NULL);
        result = plan_with_input(arena, result, 0, attachment.input);
    }
    return plan_select(arena, result, plan->output, NULL);
}

const struct rule rule_subqueries_to_joins = {"subqueries_to_joins", .required = true,
                                              .rewrite = subqueries_to_joins, .match = MATCH_ANY,
                                              .order = TOP_DOWN};
