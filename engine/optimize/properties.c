/* engine/optimize/properties.c: facts that follow from a plan's shape. */
#include "engine/optimize/properties.h"

#include <limits.h>

bool plan_is_empty(const struct plan *plan)
{
    return plan->kind == PLAN_VALUES && !plan->rows.count;
}

bool plan_has_one_row(const struct plan *plan)
{
    switch (plan->kind) {
    case PLAN_VALUES:
        return plan->rows.count == 1;
    case PLAN_AGGREGATE:
        return !plan->aggregate.keys.count;
    case PLAN_PROJECT:
    case PLAN_SORT:
    case PLAN_WINDOW:
        return plan_has_one_row(input_of(plan));
    case PLAN_JOIN:
        if (plan->join.type == JOIN_SINGLE || plan->join.type == JOIN_MARK)
            return plan_has_one_row(input_of(plan));
        return plan->join.type == JOIN_INNER && !plan->join.keys.count && !plan->join.condition &&
               plan_has_one_row(input_of(plan)) && plan_has_one_row(right_of(plan));
    default:
        return false;
    }
}

bool join_side_is_unique(struct arena *arena, const struct plan *join, int side)
{
    struct column_list columns = {0};
    for (int i = 0; i < join->join.keys.count; i++) {
        const struct expr *key = join_key_side(join->join.keys.items[i], side);
        if (key->kind == EXPR_COLUMN)
            LIST_PUSH(arena, &columns, key->column);
    }
    return plan_is_unique(arena, join->inputs.items[side], columns);
}

static bool join_is_unique(struct arena *arena, const struct plan *plan, struct column_list columns)
{
    const struct join *join = &plan->join;
    if (!join_yields_right(join) || join->type == JOIN_SINGLE)
        return plan_is_unique(arena, input_of(plan), columns);
    /* Trying only one side keeps the work linear in the number of joins. */
    return !join_pads(join, 0) && join_side_is_unique(arena, plan, 1) &&
           plan_is_unique(arena, input_of(plan), columns);
}

bool plan_is_unique(struct arena *arena, const struct plan *plan, struct column_list columns)
{
    struct column_list below = {0};
    switch (plan->kind) {
    case PLAN_VALUES:
        return plan->rows.count <= 1;
    case PLAN_RANGE:
        return plan->output.count && columns_find(columns, plan->output.items[0]->id) >= 0;
    case PLAN_AGGREGATE:
        for (int i = 0; i < plan->aggregate.keys.count; i++)
            if (columns_find(columns, plan->aggregate.keys.items[i].column->id) < 0)
                return false;
        return true;
    case PLAN_PROJECT:
        for (int i = 0; i < columns.count; i++) {
            const struct expr *expr = assignments_get(plan->projections, columns.items[i]);
            if (expr && expr->kind == EXPR_COLUMN)
                LIST_PUSH(arena, &below, expr->column);
        }
        return plan_is_unique(arena, input_of(plan), below);
    case PLAN_LIMIT:
    case PLAN_TOP_N:
        return plan->order.limit == 1 || plan_is_unique(arena, input_of(plan), columns);
    case PLAN_FILTER:
    case PLAN_SORT:
    case PLAN_WINDOW:
        return plan_is_unique(arena, input_of(plan), columns);
    case PLAN_JOIN:
        return join_is_unique(arena, plan, columns);
    default:
        return false;
    }
}

static bool sum_can_overflow(const struct type *type)
{
    /* A sum has ten digits more than a narrower argument, which no table's rows use up. */
    return !type_is_floating(type) && type->id != TYPE_INT && type->id != TYPE_SMALLINT &&
           type->id != TYPE_TINYINT &&
           (type->id != TYPE_DECIMAL || type->precision > DECIMAL_MAX_PRECISION - 10);
}

static unsigned call_flags(const struct expr *call)
{
    if (!call_is_one_of(call, "sum avg count min max"))
        return call->flags;
    unsigned flags = 0;
    for (int i = 0; i < call->arg_count; i++)
        flags |= call->args[i]->flags;
    bool is_exact = call->type->id != TYPE_DOUBLE && call_is_one_of(call, "sum avg");
    return is_exact && sum_can_overflow(call->args[0]->type) ? flags | FUNCTION_CAN_FAIL : flags;
}

static enum status add_flags(void *state, const struct expr **expr, struct error *err)
{
    (void)err;
    *(unsigned *)state |= (*expr)->kind == EXPR_AGGREGATE ? call_flags(*expr) : (*expr)->flags;
    return STATUS_OK;
}

unsigned plan_own_flags(struct arena *arena, const struct plan *plan)
{
    unsigned flags = 0;
    plan_rewrite_exprs(arena, &plan, add_flags, &flags, NULL);
    return flags;
}

/* Row order decides how a sum of floats is rounded, and which of 0.0 and -0.0 wins a tie. */
static bool ignores_row_order(const struct expr *call)
{
    return call_is_one_of(call, "sum avg count min max") && !type_has(call->type, type_is_floating);
}

bool plan_is_repeatable(struct arena *arena, const struct plan *plan)
{
    if (plan->kind == PLAN_LIMIT || plan->kind == PLAN_TOP_N || plan->kind == PLAN_WINDOW ||
        (plan_own_flags(arena, plan) & FUNCTION_VOLATILE))
        return false;
    for (int i = 0; plan->kind == PLAN_AGGREGATE && i < plan->aggregate.calls.count; i++)
        if (!ignores_row_order(plan->aggregate.calls.items[i].expr))
            return false;
    for (int i = 0; i < plan->inputs.count; i++)
        if (!plan_is_repeatable(arena, plan->inputs.items[i]))
            return false;
    return true;
}

bool plan_reads_recursion(const struct plan *plan)
{
    for (int i = 0; i < plan->inputs.count && plan->kind != PLAN_RECURSIVE; i++)
        if (plan_reads_recursion(plan->inputs.items[i]))
            return true;
    return plan->kind == PLAN_RECURSIVE_INPUT;
}

static bool keeps_first_input(const struct plan *plan)
{
    if (plan->kind != PLAN_JOIN)
        return plan->kind == PLAN_PROJECT;
    const struct join *join = &plan->join;
    if (join->type == JOIN_INNER)
        return !join->keys.count && !join->condition && plan_has_one_row(right_of(plan));
    return join->type == JOIN_LEFT || join->type == JOIN_SINGLE || join->type == JOIN_MARK;
}

/* How many of the plan's first columns hold all of these; INT_MAX if it lacks one. */
static int span_of(const struct plan *plan, struct column_list columns)
{
    int span = 0;
    for (int i = 0; i < columns.count; i++) {
        int at = columns_find(plan->output, columns.items[i]->id);
        span = MAX(span, at < 0 ? INT_MAX : at + 1);
    }
    return span;
}

const struct plan *plan_origin_of(const struct plan *plan, struct column_list columns)
{
    /* A join's output begins with its left input's, so only a projection moves them. */
    for (int span = span_of(plan, columns); keeps_first_input(plan); plan = input_of(plan)) {
        if (plan->kind == PLAN_PROJECT)
            span = span_of(input_of(plan), columns);
        if (span > input_of(plan)->output.count)
            break;
    }
    return plan;
}

static void add_column(struct arena *arena, struct column_list *columns,
                       const struct column *column)
{
    if (columns_find(*columns, column->id) < 0)
        LIST_PUSH(arena, columns, column);
}

static void add_subquery_columns(struct arena *arena, const struct expr *expr,
                                 struct column_list *columns)
{
    if (!(expr->flags & EXPR_HAS_SUBQUERY))
        return;
    if (expr->kind == EXPR_SUBQUERY) {
        struct column_list outer = plan_outer_columns(arena, expr->subquery.plan);
        LIST_APPEND(arena, columns, outer);
    }
    for (int i = 0; i < expr->arg_count; i++)
        add_subquery_columns(arena, expr->args[i], columns);
}

struct column_list plan_outer_columns(struct arena *arena, const struct plan *plan)
{
    struct expr_list exprs = {0};
    plan_exprs(arena, plan, &exprs);
    struct column_list read = exprs_columns(arena, exprs), outer = {0};
    for (int i = 0; i < exprs.count; i++)
        add_subquery_columns(arena, exprs.items[i], &read);
    for (int i = 0; i < plan->inputs.count; i++) {
        struct column_list below = plan_outer_columns(arena, plan->inputs.items[i]);
        LIST_APPEND(arena, &read, below);
    }
    struct column_set bound[2] = {0};
    if (plan->kind == PLAN_SCAN && read.count)
        bound[0] = column_set_of(arena, plan->scan.columns);
    for (int side = 0; side < MIN(plan->inputs.count, 2) && read.count; side++)
        bound[side] = column_set_of(arena, plan->inputs.items[side]->output);
    for (int i = 0; i < read.count; i++)
        if (!column_set_has(bound[0], read.items[i]) && !column_set_has(bound[1], read.items[i]))
            LIST_PUSH(arena, &outer, read.items[i]);
    return columns_distinct(arena, outer);
}

void expr_null_sources(struct arena *arena, const struct expr *expr, struct column_list *columns)
{
    if (expr->kind == EXPR_COLUMN)
        add_column(arena, columns, expr->column);
    if (expr->kind == EXPR_IN || expr->kind == EXPR_TRY ||
        (expr->kind == EXPR_CALL && (expr->binding->flags & FUNCTION_STRICT)))
        for (int i = 0; i < expr->arg_count; i++)
            expr_null_sources(arena, expr->args[i], columns);
}

static void or_null_rejected(struct arena *arena, const struct expr *condition,
                             struct column_list *columns)
{
    struct column_list common = {0};
    expr_null_rejected(arena, condition->args[0], &common);
    for (int i = 1; i < condition->arg_count && common.count; i++) {
        struct column_list branch = {0}, both = {0};
        expr_null_rejected(arena, condition->args[i], &branch);
        for (int j = 0; j < common.count; j++)
            if (columns_find(branch, common.items[j]->id) >= 0)
                LIST_PUSH(arena, &both, common.items[j]);
        common = both;
    }
    for (int i = 0; i < common.count; i++)
        add_column(arena, columns, common.items[i]);
}

void expr_null_rejected(struct arena *arena, const struct expr *condition,
                        struct column_list *columns)
{
    if (condition->kind == EXPR_AND) {
        for (int i = 0; i < condition->arg_count; i++)
            expr_null_rejected(arena, condition->args[i], columns);
    } else if (condition->kind == EXPR_OR) {
        or_null_rejected(arena, condition, columns);
    } else {
        bool is_test = expr_is_call(condition, "isnotnull");
        expr_null_sources(arena, is_test ? condition->args[0] : condition, columns);
    }
}

void join_null_rejected(struct arena *arena, const struct join *join, struct column_list *columns)
{
    for (int i = 0; i < join->keys.count; i++) {
        if (join->keys.items[i].nulls != NULLS_DIFFER)
            continue;
        expr_null_sources(arena, join->keys.items[i].left, columns);
        expr_null_sources(arena, join->keys.items[i].right, columns);
    }
    if (join->condition)
        expr_null_rejected(arena, join->condition, columns);
}

bool expr_only_compares(const struct expr *term, const struct column *column)
{
    if (term->kind == EXPR_AND || term->kind == EXPR_OR || expr_is_call(term, "not")) {
        for (int i = 0; i < term->arg_count; i++)
            if (!expr_only_compares(term->args[i], column))
                return false;
        return true;
    }
    bool is_comparison =
        term->kind == EXPR_IN || (comparison_mirror(term) && term->args[1]->kind == EXPR_CONSTANT);
    return is_comparison && expr_is_column(term->args[0], column);
}

bool call_is_one_of(const struct expr *call, const char *names)
{
    const char *name = call->binding->function->name;
    size_t length = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at++)
        if ((at == names || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

bool call_ignores_repeats(const struct expr *call)
{
    return call->distinct || call_is_one_of(call, "min max bool_and bool_or bit_and bit_or "
                                                  "collect_set approx_count_distinct");
}

struct expr_list plan_wanted_order(struct arena *arena, const struct plan *plan)
{
    struct expr_list keys = {0};
    for (int i = 0; plan->kind == PLAN_TOP_N && i < plan->order.keys.count; i++)
        LIST_PUSH(arena, &keys, plan->order.keys.items[i].expr);
    if (plan->kind == PLAN_WINDOW)
        return plan->window.partition_by;
    if (plan->kind != PLAN_AGGREGATE)
        return keys;
    if (plan->aggregate.keys.count || !plan->aggregate.calls.count)
        return assignments_exprs(arena, plan->aggregate.keys);
    const struct expr *call = plan->aggregate.calls.items[0].expr;
    return call_is_one_of(call, "min max") ? args_of(call) : keys;
}
