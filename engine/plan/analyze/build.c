/* engine/plan/analyze/build.c: typed expressions and small plans, with the implicit casts. */
#include "engine/expr/evaluate.h"
#include "engine/function/cast.h"
#include "engine/plan/analyze/analyzer.h"

/* A type may name another one twice, so depth alone doesn't bound the time to walk it. */
#define TYPE_MAX_FIELDS 100000

static int count_fields(struct analyzer *analyzer, const struct type *type, int depth)
{
    if (depth > TYPE_MAX_DEPTH)
        FAIL(analyzer, STATUS_NESTING_TOO_DEEP, NULL,
             "the result's type nests more than %d levels deep", TYPE_MAX_DEPTH);
    int count = type->field_count;
    for (int i = 0; i < type->field_count; i++) {
        count += count_fields(analyzer, type->fields[i].type, depth + 1);
        if (count > TYPE_MAX_FIELDS)
            FAIL(analyzer, STATUS_LIMIT_EXCEEDED, NULL, "the result's type has more than %d fields",
                 TYPE_MAX_FIELDS);
    }
    return count;
}

const struct expr *build_call(struct analyzer *analyzer, const struct function *function,
                              struct expr_list args)
{
    const struct expr *call;
    analyzer_check(analyzer, expr_call(analyzer->planning, function, args.items, args.count, &call,
                                       analyzer->err));
    count_fields(analyzer, call->type, 0);
    analyzer->volatile_calls += (call->flags & FUNCTION_VOLATILE) != 0;
    return call;
}

const struct expr *build_named_call(struct analyzer *analyzer, const char *name,
                                    struct expr_list args)
{
    const struct function *function = function_find(name);
    if (!function)
        FAIL(analyzer, STATUS_UNDEFINED_FUNCTION, NULL, "function \"%s\" does not exist", name);
    return build_call(analyzer, function, args);
}

const struct expr *build_operator(struct analyzer *analyzer, const char *name,
                                  const struct expr *first, const struct expr *second)
{
    return build_named_call(analyzer, name, second ? EXPRS(first, second) : EXPRS(first));
}

const struct expr *build_cast(struct analyzer *analyzer, const struct expr *expr,
                              const struct type *type)
{
    if (expr->kind == EXPR_CONSTANT && expr->type->id == TYPE_NULL)
        return expr_null(analyzer->arena, type);
    analyzer_check(analyzer,
                   expr_cast(analyzer->planning, expr, type, false, &expr, analyzer->err));
    return expr;
}

const struct expr *build_struct(struct analyzer *analyzer, struct name_list names,
                                struct expr_list values)
{
    struct expr_list args = {0};
    for (int i = 0; i < values.count; i++) {
        LIST_PUSH(analyzer->arena, &args,
                  expr_constant(analyzer->arena, value_text(names.items[i])));
        LIST_PUSH(analyzer->arena, &args, values.items[i]);
    }
    return build_named_call(analyzer, "named_struct", args);
}

const struct expr *build_field(struct analyzer *analyzer, const struct expr *parent, int position)
{
    return build_operator(analyzer, "get_field", parent,
                          expr_integer(analyzer->arena, TYPE_INT, position));
}

const struct expr *build_boolean(struct analyzer *analyzer, const struct expr *expr,
                                 const char *what)
{
    enum type_id id = expr->type->id;
    if (id != TYPE_BOOLEAN && id != TYPE_NULL && id != TYPE_STRING)
        FAIL(analyzer, STATUS_TYPE_MISMATCH, "Compare the value with something, as in x <> 0.",
             "%s needs a BOOLEAN, but got %s", what, type_name(analyzer->arena, expr->type));
    return build_cast(analyzer, expr, type_of(TYPE_BOOLEAN));
}

const struct type *widen_type(struct analyzer *analyzer, const struct type *first,
                              const struct type *second, const char *what)
{
    const struct type *common =
        first == second ? first : type_common(analyzer->arena, first, second);
    if (!common)
        FAIL(analyzer, STATUS_TYPE_MISMATCH, "Cast one to the other's type.",
             "%s mixes %s and %s, which have no common type", what,
             type_name(analyzer->arena, first), type_name(analyzer->arena, second));
    return common;
}

void check_comparable(struct analyzer *analyzer, const struct type *type, const char *what)
{
    if (!type_is_ordered(type))
        FAIL(analyzer, STATUS_TYPE_MISMATCH, "Use array_sort(map_entries(m)) in place of a map m.",
             "%s cannot compare values of type %s", what, type_name(analyzer->arena, type));
}

const struct type *unify_types(struct analyzer *analyzer, struct expr_list exprs, const char *what)
{
    const struct type *type = exprs.items[0]->type;
    for (int i = 0; i < exprs.count; i++)
        type = widen_type(analyzer, type, exprs.items[i]->type, what);
    for (int i = 0; i < exprs.count; i++)
        exprs.items[i] = build_cast(analyzer, exprs.items[i], type);
    return type;
}

const struct expr *build_case(struct analyzer *analyzer, struct expr_list args, const char *what)
{
    struct expr_list results = {0}, typed = {0};
    for (int i = 1; i < args.count; i += 2)
        LIST_PUSH(analyzer->arena, &results, args.items[i]);
    LIST_PUSH(analyzer->arena, &results,
              args.count % 2 ? args.items[args.count - 1]
                             : expr_null(analyzer->arena, type_of(TYPE_NULL)));
    const struct type *type = unify_types(analyzer, results, what);
    for (int i = 0; i < results.count; i++) {
        if (i < results.count - 1)
            LIST_PUSH(analyzer->arena, &typed, build_boolean(analyzer, args.items[2 * i], what));
        LIST_PUSH(analyzer->arena, &typed, results.items[i]);
    }
    return expr_node(analyzer->arena, EXPR_CASE, type, typed);
}

const struct expr *build_coalesce(struct analyzer *analyzer, struct expr_list args,
                                  const char *what)
{
    const struct type *type = unify_types(analyzer, args, what);
    return args.count == 1 ? args.items[0] : expr_node(analyzer->arena, EXPR_COALESCE, type, args);
}

struct value fold_constant(struct analyzer *analyzer, const struct expr *expr, const char *what)
{
    if (expr->kind == EXPR_CONSTANT)
        return expr->constant;
    if (!expr_is_foldable(expr))
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL, "%s must be a constant", what);
    struct value value;
    analyzer_check(analyzer, expr_fold(analyzer->arena, expr, &value, analyzer->err));
    return value;
}

struct value analyze_constant(struct analyzer *analyzer, const struct ast_expr *ast,
                              enum type_id id, const char *what)
{
    struct position position = analyzer->position;
    struct scope scope = {.plain_clause = what};
    scope_push(analyzer, &scope);
    const struct expr *expr =
        adapt_parameter(analyzer, ast, analyze_expr(analyzer, ast), type_of(id));
    scope_pop(analyzer);
    analyzer->position = ast->position;
    bool is_whole = type_is_integer(type_of(id));
    if (is_whole ? !type_is_integer(expr->type) : !type_is_numeric(expr->type))
        FAIL(analyzer, STATUS_TYPE_MISMATCH, NULL, "%s needs a %snumber, but got %s", what,
             is_whole ? "whole " : "", type_name(analyzer->arena, expr->type));
    struct value value = fold_constant(analyzer, build_cast(analyzer, expr, type_of(id)), what);
    if (value.is_null)
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL, "%s cannot be NULL", what);
    analyzer->position = position;
    return value;
}

const struct column *build_column(struct analyzer *analyzer, const char *name,
                                  const struct type *type)
{
    return column_create(analyzer->planning, name, type);
}

const struct plan *project_more(struct analyzer *analyzer, const struct plan *input,
                                struct assignments more)
{
    if (!more.count)
        return input;
    struct assignments all = assignments_identity(analyzer->arena, input->output);
    analyzer_spend(analyzer, all.count);
    for (int i = 0; i < more.count; i++)
        LIST_PUSH(analyzer->arena, &all, more.items[i]);
    return plan_project(analyzer->arena, input, all);
}

const struct plan *project_as_types(struct analyzer *analyzer, const struct plan *plan,
                                    struct column_list targets)
{
    struct assignments casts = {0};
    for (int i = 0; i < targets.count; i++) {
        const struct type *type = targets.items[i]->type;
        const struct column *column = plan->output.items[i];
        if (type_equal(column->type, type))
            continue;
        if (!casts.count)
            casts = assignments_identity(analyzer->arena, plan->output);
        casts.items[i] = (struct assignment){build_column(analyzer, column->name, type),
                                             build_cast(analyzer, casts.items[i].expr, type)};
    }
    return casts.count ? plan_project(analyzer->arena, plan, casts) : plan;
}
