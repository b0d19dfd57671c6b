/* engine/plan/analyze/query.c: a query of any kind, VALUES, and the set operations. */
#include "engine/function/cast.h"
#include "engine/plan/analyze/analyzer.h"

/* What a query costs beside one expression. */
#define QUERY_SIZE 50

/* Subqueries and outer columns are joined to a node's input, so each row gets one. */
static const struct plan *values_as_union(struct planning *planning, const struct plan *values)
{
    struct arena *arena = planning->arena;
    struct plan_list branches = {0};
    for (int row = 0; row < values->rows.count; row++) {
        struct assignments items = {0};
        for (int i = 0; i < values->output.count; i++)
            LIST_PUSH(arena, &items,
                      (struct assignment){column_clone(planning, values->output.items[i]),
                                          values->rows.items[row].items[i]});
        LIST_PUSH(arena, &branches, plan_project(arena, plan_unit(arena), items));
    }
    return branches.count == 1 ? branches.items[0] : plan_union(arena, branches, values->output);
}

static const struct plan *analyze_values(struct analyzer *analyzer, struct ast_rows rows)
{
    struct scope scope = {.plain_clause = "VALUES"};
    scope_push(analyzer, &scope);
    struct plan values = {PLAN_VALUES};
    int width = rows.items[0].count;
    unsigned flags = 0;
    for (int r = 0; r < rows.count; r++) {
        analyzer->position = rows.items[r].items[0]->position;
        if (rows.items[r].count != width)
            FAIL(analyzer, STATUS_INVALID_QUERY, NULL,
                 "row %d of VALUES has %d values, but the first has %d", r + 1, rows.items[r].count,
                 width);
        analyzer->subquery_count = 0;
        LIST_PUSH(analyzer->arena, &values.rows, analyze_exprs(analyzer, rows.items[r]));
    }
    scope_pop(analyzer);
    for (int i = 0; i < width; i++) {
        const struct type *type = values.rows.items[0].items[i]->type;
        for (int r = 0; r < rows.count; r++) {
            analyzer->position = rows.items[r].items[i]->position;
            const struct type *next = values.rows.items[r].items[i]->type;
            const struct type *tightest = type_tightest(analyzer->arena, type, next);
            type = tightest ? tightest : widen_type(analyzer, type, next, "a column of VALUES");
        }
        for (int r = 0; r < rows.count; r++) {
            values.rows.items[r].items[i] =
                build_cast(analyzer, values.rows.items[r].items[i], type);
            flags |= values.rows.items[r].items[i]->flags;
        }
        struct name_list aliases = rows.items[0].items[i]->aliases;
        const char *name =
            aliases.count ? aliases.items[0] : arena_printf(analyzer->arena, "col%d", i + 1);
        LIST_PUSH(analyzer->arena, &values.output, build_column(analyzer, name, type));
    }
    if (!(flags & (EXPR_HAS_COLUMN | EXPR_HAS_SUBQUERY)))
        return plan_create(analyzer->arena, &values);
    return values_as_union(analyzer->planning, &values);
}

void check_same_width(struct analyzer *analyzer, const struct plan *first,
                      const struct plan *second, const char *what)
{
    if (first->output.count != second->output.count)
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL,
             "the queries of %s have different numbers of columns: %d and %d", what,
             first->output.count, second->output.count);
}

/* Casts each plan's columns, in place, to the types that all widen to, and returns new columns of
 * those types under the first plan's names. */
static struct column_list unify_plans(struct analyzer *analyzer, struct plan_list plans,
                                      const char *what)
{
    struct column_list first = plans.items[0]->output, columns = {0};
    for (int i = 0; i < first.count; i++) {
        const struct type *type = first.items[i]->type;
        const char *place = arena_printf(analyzer->arena, "column %d of %s", i + 1, what);
        for (int p = 0; p < plans.count; p++)
            type = widen_type(analyzer, type, plans.items[p]->output.items[i]->type, place);
        LIST_PUSH(analyzer->arena, &columns, build_column(analyzer, first.items[i]->name, type));
    }
    for (int p = 0; p < plans.count; p++)
        plans.items[p] = project_as_types(analyzer, plans.items[p], columns);
    return columns;
}

const struct plan *unite_plans(struct analyzer *analyzer, struct plan_list plans)
{
    if (plans.count == 1)
        return plans.items[0];
    struct column_list columns = unify_plans(analyzer, plans, "UNION");
    return plan_union(analyzer->arena, plans, columns);
}

/* INTERSECT is a semi join and EXCEPT an anti join, in which NULL equals NULL. With ALL, the nth
 * copy of a row matches only the nth copy on the other side. */
static const struct plan *match_rows(struct analyzer *analyzer, const struct ast_query *query,
                                     struct plan_list sides)
{
    struct column_list columns = sides.items[0]->output;
    for (int i = 0; i < sides.count; i++)
        if (!query->distinct)
            sides.items[i] = plan_numbered(
                analyzer->planning, sides.items[i],
                columns_as_exprs(analyzer->arena, sides.items[i]->output), (struct sort_keys){0});
    const struct plan *left = sides.items[0], *right = sides.items[1];
    struct expr_list terms = {0};
    for (int i = 0; i < left->output.count; i++)
        LIST_PUSH(analyzer->arena, &terms,
                  build_operator(analyzer, "<=>",
                                 expr_column(analyzer->arena, left->output.items[i]),
                                 expr_column(analyzer->arena, right->output.items[i])));
    struct join join = {query->kind == QUERY_INTERSECT ? JOIN_SEMI : JOIN_ANTI,
                        .condition = expr_and(analyzer->arena, terms)};
    const struct plan *matched = plan_join(analyzer->arena, left, right, join);
    return query->distinct ? plan_distinct(analyzer->arena, matched)
                           : plan_project(analyzer->arena, matched,
                                          assignments_identity(analyzer->arena, columns));
}

struct plan_list analyze_operands(struct analyzer *analyzer, struct ast_queries operands,
                                  const char *what)
{
    struct plan_list plans = {0};
    struct position position = analyzer->position;
    for (int i = 0; i < operands.count; i++) {
        LIST_PUSH(analyzer->arena, &plans, analyze_nested_query(analyzer, operands.items[i]));
        analyzer->position = operands.items[i]->position;
        check_same_width(analyzer, plans.items[0], plans.items[i], what);
    }
    analyzer->position = position;
    return plans;
}

static const struct plan *analyze_set_operation(struct analyzer *analyzer,
                                                const struct ast_query *query)
{
    const char *what = query->kind == QUERY_UNION       ? "UNION"
                       : query->kind == QUERY_INTERSECT ? "INTERSECT"
                                                        : "EXCEPT";
    struct plan_list plans = analyze_operands(analyzer, query->operands, what);
    if (query->kind != QUERY_UNION) {
        unify_plans(analyzer, plans, what);
        return match_rows(analyzer, query, plans);
    }
    const struct plan *all = unite_plans(analyzer, plans);
    return query->distinct ? plan_distinct(analyzer->arena, all) : all;
}

const struct plan *analyze_nested_query(struct analyzer *analyzer, const struct ast_query *query)
{
    struct position position = analyzer->position;
    const struct cte_scope *ctes = analyzer->ctes;
    int subquery_count = analyzer->subquery_count;
    analyzer->subquery_count = 0;
    analyzer->position = query->position;
    struct nesting before = analyzer_enter(analyzer, QUERY_NESTING);
    analyzer_spend(analyzer, QUERY_SIZE);
    define_ctes(analyzer, query);
    const struct plan *plan = query->kind == QUERY_SELECT ? analyze_select(analyzer, query)
                              : query->kind == QUERY_VALUES
                                  ? analyze_values(analyzer, query->rows)
                                  : analyze_set_operation(analyzer, query);
    nesting_leave(&analyzer->nesting, before);
    analyzer->ctes = ctes;
    analyzer->subquery_count = subquery_count;
    analyzer->position = position;
    return plan;
}
