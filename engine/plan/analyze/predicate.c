/* engine/plan/analyze/predicate.c: comparisons, BETWEEN, IN, lists of patterns, and subqueries. */
#include "engine/expr/evaluate.h"
#include "engine/function/cast.h"
#include "engine/plan/analyze/analyzer.h"

/* Each becomes a join on top of the others, and so a level of the plan. */
#define QUERY_MAX_SUBQUERIES 1000

/* Rows compare field by field, whatever the fields are called. */
static const struct expr *with_field_names_of(struct analyzer *analyzer, const struct expr *row,
                                              const struct type *model)
{
    if (row->type->id != TYPE_STRUCT || model->id != TYPE_STRUCT ||
        row->type->field_count != model->field_count)
        return row;
    struct schema fields = {0};
    for (int i = 0; i < model->field_count; i++)
        LIST_PUSH(analyzer->arena, &fields,
                  (struct field){model->fields[i].name, row->type->fields[i].type});
    return build_cast(analyzer, row, type_struct(analyzer->arena, fields.items, fields.count));
}

/* An integer is compared with a decimal constant exactly, even if their common type has too few
 * places for it. The constant then becomes the whole number that gives the same answers. */
static const struct expr *exact_bound(struct analyzer *analyzer, const struct expr *bound,
                                      const struct type *other, bool rounds_up)
{
    if (bound->kind != EXPR_CONSTANT || bound->type->id != TYPE_DECIMAL ||
        !type_is_integer(other) ||
        type_common(analyzer->arena, bound->type, other)->scale == bound->type->scale)
        return bound;
    return build_operator(analyzer, rounds_up ? "ceil" : "floor", bound, NULL);
}

static const struct expr *compare(struct analyzer *analyzer, const char *name,
                                  const struct ast_expr *left_ast, const struct expr *left,
                                  const struct ast_expr *right_ast)
{
    const struct expr *right = analyze_expr(analyzer, right_ast);
    left = adapt_parameter(analyzer, left_ast, left, right->type);
    right = adapt_parameter(analyzer, right_ast, right, left->type);
    bool right_rounds_up = strcmp(name, "<") == 0 || strcmp(name, ">=") == 0;
    if (right_rounds_up || strcmp(name, ">") == 0 || strcmp(name, "<=") == 0) {
        left = exact_bound(analyzer, left, right->type, !right_rounds_up);
        right = exact_bound(analyzer, right, left->type, right_rounds_up);
    }
    return build_operator(analyzer, name, left, with_field_names_of(analyzer, right, left->type));
}

const struct expr *compare_operand(struct analyzer *analyzer, const char *name,
                                   struct operand *operand, const struct ast_expr *other)
{
    return compare(analyzer, name, operand->ast, operand_use(analyzer, operand), other);
}

const struct expr *analyze_comparison(struct analyzer *analyzer, const struct ast_expr *ast)
{
    const struct ast_expr *left = ast->args.items[0];
    return compare(analyzer, ast->name, left, analyze_expr(analyzer, left), ast->args.items[1]);
}

const struct expr *analyze_between(struct analyzer *analyzer, const struct ast_expr *ast)
{
    struct operand operand = operand_analyze(analyzer, ast->args.items[0]);
    const struct expr *above = compare_operand(analyzer, ">=", &operand, ast->args.items[1]);
    const struct expr *below = compare_operand(analyzer, "<=", &operand, ast->args.items[2]);
    return operand_finish(analyzer, &operand, expr_and(analyzer->arena, EXPRS(above, below)));
}

const struct expr *analyze_like_list(struct analyzer *analyzer, const struct ast_expr *ast)
{
    struct operand operand = operand_analyze(analyzer, ast->args.items[0]);
    struct expr_list terms = {0};
    for (int i = 1; i < ast->args.count; i++) {
        const struct expr *text = operand_use(analyzer, &operand);
        const struct expr *term =
            build_operator(analyzer, ast->name, text, analyze_expr(analyzer, ast->args.items[i]));
        LIST_PUSH(analyzer->arena, &terms,
                  ast->is_negated ? build_operator(analyzer, "not", term, NULL) : term);
    }
    return operand_finish(analyzer, &operand,
                          (ast->is_all ? expr_and : expr_or)(analyzer->arena, terms));
}

/* An array given as a parameter stands for its elements. */
static void push_candidates(struct analyzer *analyzer, const struct ast_expr *ast,
                            const struct type *operand_type, struct expr_list *candidates)
{
    const struct expr *expr = analyze_expr(analyzer, ast);
    if (ast->kind != AST_PARAMETER || expr->type->id != TYPE_ARRAY ||
        operand_type->id == TYPE_ARRAY || expr->constant.is_null) {
        expr = adapt_parameter(analyzer, ast, expr, operand_type);
        LIST_PUSH(analyzer->arena, candidates, with_field_names_of(analyzer, expr, operand_type));
        return;
    }
    struct value size = fold_constant(analyzer, build_operator(analyzer, "size", expr, NULL), "IN");
    for (int i = 0; i < size.i32; i++) {
        const struct expr *item =
            build_operator(analyzer, "get_item", expr, expr_integer(analyzer->arena, TYPE_INT, i));
        item = expr_constant(analyzer->arena, fold_constant(analyzer, item, "IN"));
        LIST_PUSH(analyzer->arena, candidates, adapt_parameter(analyzer, ast, item, operand_type));
    }
}

/* Computes a candidate now if it is constant. One that fails is left to fail when it is reached. */
static bool try_fold(struct analyzer *analyzer, const struct expr *expr, struct value *value)
{
    if (expr->kind == EXPR_CONSTANT) {
        *value = expr->constant;
        return true;
    }
    return expr_is_foldable(expr) && (analyzer->input || !(expr->flags & FUNCTION_SESSION)) &&
           expr_fold(analyzer->arena, expr, value, analyzer->err) == STATUS_OK;
}

const struct expr *analyze_in(struct analyzer *analyzer, const struct ast_expr *ast)
{
    struct operand operand = operand_analyze(analyzer, ast->args.items[0]);
    struct expr_list candidates = {0}, terms = {0};
    for (int i = 1; i < ast->args.count; i++)
        push_candidates(analyzer, ast->args.items[i], operand.expr->type, &candidates);
    if (!candidates.count)
        return expr_boolean(analyzer->arena, false);
    operand.expr = adapt_parameter(analyzer, operand.ast, operand.expr, candidates.items[0]->type);
    const struct type *type = operand.expr->type;
    for (int i = 0; i < candidates.count; i++)
        type = widen_type(analyzer, type, candidates.items[i]->type, "IN");
    check_comparable(analyzer, type, "IN");
    struct value *values = RAW_ARRAY(analyzer->arena, struct value, candidates.count);
    size_t value_count = 0;
    for (int i = 0; i < candidates.count; i++) {
        const struct expr *candidate = build_cast(analyzer, candidates.items[i], type);
        if (try_fold(analyzer, candidate, &values[value_count]))
            value_count++;
        else
            LIST_PUSH(analyzer->arena, &terms,
                      build_operator(analyzer, "=",
                                     build_cast(analyzer, operand_use(analyzer, &operand), type),
                                     candidate));
    }
    if (value_count) {
        /* The constants go first, so that a match among them spares candidates that can fail. */
        const struct expr *in =
            expr_in(analyzer->arena, build_cast(analyzer, operand_use(analyzer, &operand), type),
                    values, value_count);
        LIST_PUSH(analyzer->arena, &terms, in);
        memmove(terms.items + 1, terms.items, (terms.count - 1) * sizeof *terms.items);
        terms.items[0] = in;
    }
    return operand_finish(analyzer, &operand, expr_or(analyzer->arena, terms));
}

static const struct expr *analyze_in_subquery(struct analyzer *analyzer, const struct ast_expr *ast,
                                              const struct plan *plan)
{
    const struct ast_expr *left = ast->args.items[0];
    bool is_row =
        left->kind == AST_ROW || (left->kind == AST_CALL && !left->modifiers &&
                                  plan->output.count > 1 && name_equal(left->name, "struct"));
    struct ast_exprs operands = is_row ? left->args : ast->args;
    if (operands.count != plan->output.count)
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL,
             "IN has %d values on its left, but its subquery has %d columns", operands.count,
             plan->output.count);
    struct expr_list args = analyze_exprs(analyzer, operands);
    struct column_list targets = {0};
    for (int i = 0; i < args.count; i++) {
        const struct type *type = plan->output.items[i]->type;
        const struct expr *arg = adapt_parameter(analyzer, operands.items[i], args.items[i], type);
        type = widen_type(analyzer, arg->type, type, "IN");
        check_comparable(analyzer, type, "IN");
        args.items[i] = build_cast(analyzer, arg, type);
        LIST_PUSH(analyzer->arena, &targets, build_column(analyzer, "", type));
    }
    return expr_create(
        analyzer->arena,
        &(struct expr){EXPR_SUBQUERY, type_of(TYPE_BOOLEAN), args.count, args.items,
                       .subquery = {SUBQUERY_IN, project_as_types(analyzer, plan, targets)}});
}

const struct expr *analyze_subquery(struct analyzer *analyzer, const struct ast_expr *ast)
{
    if (!analyzer->input)
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL, "a subquery is not allowed in this expression");
    if (++analyzer->subquery_count > QUERY_MAX_SUBQUERIES)
        FAIL(analyzer, STATUS_LIMIT_EXCEEDED,
             "Replace those that differ only in a value with one join or GROUP BY.",
             "one SELECT has more than %d subqueries in its expressions", QUERY_MAX_SUBQUERIES);
    const struct plan *plan = analyze_nested_query(analyzer, ast->query);
    if (ast->kind == AST_IN_SUBQUERY)
        return analyze_in_subquery(analyzer, ast, plan);
    struct expr expr = {EXPR_SUBQUERY, type_of(TYPE_BOOLEAN), .subquery = {SUBQUERY_EXISTS, plan}};
    if (ast->kind == AST_SUBQUERY) {
        if (plan->output.count != 1)
            FAIL(analyzer, STATUS_INVALID_QUERY, "Select one column, or put them all in a struct.",
                 "a subquery that is used as a value has %d columns", plan->output.count);
        expr.subquery.kind = SUBQUERY_SCALAR;
        expr.type = plan->output.items[0]->type;
    }
    return expr_create(analyzer->arena, &expr);
}
