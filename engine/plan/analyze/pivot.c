/* engine/plan/analyze/pivot.c: PIVOT, as filtered aggregates, and UNPIVOT, as an EXPAND. */
#include "engine/plan/analyze/select.h"

/* The expressions of an entry of the IN list, which has `count` of them. */
static struct ast_exprs entry_parts(struct analyzer *analyzer, const struct ast_expr *const *entry,
                                    int count)
{
    analyzer->position = (*entry)->position;
    struct ast_exprs parts = (*entry)->kind == AST_ROW && count > 1
                                 ? (*entry)->args
                                 : (struct ast_exprs){(const struct ast_expr **)entry, 1};
    if (parts.count != count)
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL, "this entry has %d parts, but %d are needed",
             parts.count, count);
    return parts;
}

/* Makes the aggregates see only the entry's rows, and returns its name. */
static const char *begin_pivot_entry(struct analyzer *analyzer, struct select *select,
                                     const struct ast_from *from,
                                     const struct ast_expr *const *entry)
{
    struct ast_exprs parts = entry_parts(analyzer, entry, from->pivot_columns.count);
    struct expr_list terms = {0}, values = {0};
    struct name_list names = {0};
    select->scope.plain_clause = "PIVOT's FOR or IN";
    for (int i = 0; i < parts.count; i++) {
        const struct expr *column = analyze_expr(analyzer, from->pivot_columns.items[i]);
        const struct expr *value = analyze_expr(analyzer, parts.items[i]);
        LIST_PUSH(analyzer->arena, &values, value);
        LIST_PUSH(analyzer->arena, &names, "");
        struct value cast =
            fold_constant(analyzer, build_cast(analyzer, value, column->type), "a value of PIVOT");
        LIST_PUSH(analyzer->arena, &terms,
                  build_operator(analyzer, "<=>", column, expr_constant(analyzer->arena, cast)));
    }
    select->scope.plain_clause = NULL;
    select->aggregate_filter = expr_and(analyzer->arena, terms);
    if ((*entry)->aliases.count)
        return (*entry)->aliases.items[0];
    const struct expr *whole =
        values.count == 1 ? values.items[0] : build_struct(analyzer, names, values);
    struct value text =
        fold_constant(analyzer, build_cast(analyzer, whole, type_of(TYPE_STRING)), "PIVOT");
    return text.is_null
               ? "null"
               : arena_strndup(analyzer->arena, string_data(&text.string), text.string.length);
}

static void skip_nulls_at_ends(struct analyzer *analyzer, struct assignment *aggregate)
{
    struct expr call = *aggregate->expr;
    const char *name = call.binding->function->name;
    call.ignore_nulls = true;
    if (strcmp(name, "first") == 0 || strcmp(name, "last") == 0)
        aggregate->expr = expr_create(analyzer->arena, &call);
}

static void add_pivot_items(struct analyzer *analyzer, struct select *select,
                            const struct ast_from *from, const char *entry_name)
{
    int first = select->items.count, first_aggregate = select->aggregates.count;
    bool all_numbers = true;
    for (int i = 0; i < from->aggregates.count; i++) {
        const struct ast_expr *ast = from->aggregates.items[i];
        const char *name = entry_name;
        if (from->aggregates.count > 1)
            name = arena_printf(analyzer->arena, "%s_%s", name,
                                ast->aliases.count ? ast->aliases.items[0]
                                                   : default_name(analyzer, ast));
        const struct item *item =
            add_item(analyzer, select, make_item(analyzer, select, name, ast, NULL));
        analyzer->position = ast->position;
        if (!item->has_aggregate || item->has_window)
            FAIL(analyzer, STATUS_INVALID_QUERY, NULL, "PIVOT needs an aggregate, such as sum(x)");
        all_numbers &= type_is_numeric(item->expr->type) || item->expr->type->id == TYPE_BOOLEAN;
    }
    /* In Spark, first and last skip NULLs unless all the results are numbers. */
    for (int i = first_aggregate; !all_numbers && i < select->aggregates.count; i++)
        skip_nulls_at_ends(analyzer, &select->aggregates.items[i]);
    /* In Spark, an entry with no rows gives NULL even for count, if all the results are numbers. */
    for (int i = first; all_numbers && i < select->items.count; i++) {
        struct item *item = select->items.items[i];
        if (item->ast->kind == AST_CALL && strcmp(item->ast->name, "sum") == 0)
            continue;
        const struct expr *count = add_aggregate(
            analyzer, select, build_named_call(analyzer, "count", (struct expr_list){0}), "count");
        const struct expr *has_rows =
            build_operator(analyzer, ">", count, expr_integer(analyzer->arena, TYPE_BIGINT, 0));
        item->expr = build_case(analyzer, EXPRS(has_rows, item->expr), "PIVOT");
    }
}

/* The source's columns, less those that the expressions read. */
static struct named_exprs other_columns(struct analyzer *analyzer, struct source source,
                                        struct expr_list read)
{
    const struct range *all = ranges_visible(analyzer, source.ranges);
    struct column_set others = column_set_of(analyzer->arena, all->columns);
    for (int i = 0; i < read.count; i++)
        if (expr_is_column_of(read.items[i], others))
            column_set_remove(others, read.items[i]->column);
    struct named_exprs kept = {0};
    for (int i = 0; i < all->columns.count; i++) {
        const struct expr *column = expr_column(analyzer->arena, all->columns.items[i]);
        if (expr_is_column_of(column, others)) {
            LIST_PUSH(analyzer->arena, &kept.names, all->names.items[i]);
            LIST_PUSH(analyzer->arena, &kept.exprs, column);
        }
    }
    return kept;
}

static struct expr_list referenced(struct analyzer *analyzer, const struct select *select)
{
    struct expr_list exprs = {0};
    for (int i = 0; i < select->references.count; i++)
        LIST_PUSH(analyzer->arena, &exprs, select->references.items[i].expr);
    return exprs;
}

struct source analyze_pivot(struct analyzer *analyzer, const struct ast_from *from)
{
    struct source source = analyze_from(analyzer, from->input);
    struct select *select = select_begin(analyzer, NULL, source);
    analyzer->repeating++;
    for (int i = 0; i < from->entries.count; i++)
        add_pivot_items(analyzer, select, from,
                        begin_pivot_entry(analyzer, select, from, &from->entries.items[i]));
    analyzer->repeating--;
    scope_pop(analyzer);

    struct items pivoted = select->items;
    select->items = (struct items){0};
    struct named_exprs keys = other_columns(analyzer, source, referenced(analyzer, select));
    for (int i = 0; i < keys.exprs.count; i++) {
        add_key(analyzer, select, keys.exprs.items[i]);
        add_item(analyzer, select,
                 make_item(analyzer, select, keys.names.items[i], NULL, keys.exprs.items[i]));
    }
    build_aggregate(analyzer, select);
    for (int i = 0; i < pivoted.count; i++) {
        pivoted.items[i]->expr = after_grouping(analyzer, select, pivoted.items[i]->expr);
        LIST_PUSH(analyzer->arena, &select->items, pivoted.items[i]);
    }
    project_items(analyzer, select, select->items.count);
    return source_create(analyzer, select->plan, NULL, select->plan->output, (struct name_list){0});
}

static const struct expr *unpivot_label(struct analyzer *analyzer, const struct ast_expr *entry,
                                        struct ast_exprs parts)
{
    const char *label = default_name(analyzer, parts.items[0]);
    for (int i = 1; i < parts.count; i++)
        label =
            arena_printf(analyzer->arena, "%s_%s", label, default_name(analyzer, parts.items[i]));
    return expr_constant(analyzer->arena,
                         value_text(entry->aliases.count ? entry->aliases.items[0] : label));
}

struct source analyze_unpivot(struct analyzer *analyzer, const struct ast_from *from)
{
    struct source source = analyze_from(analyzer, from->input);
    struct select *select = select_begin(analyzer, NULL, source);
    select->scope.plain_clause = "UNPIVOT";
    int width = from->value_names.count;
    struct expr_list labels = {0}, *values = NEW_ARRAY(analyzer->arena, struct expr_list, width);
    for (int e = 0; e < from->entries.count; e++) {
        struct ast_exprs parts = entry_parts(analyzer, &from->entries.items[e], width);
        LIST_PUSH(analyzer->arena, &labels, unpivot_label(analyzer, from->entries.items[e], parts));
        for (int i = 0; i < parts.count; i++)
            LIST_PUSH(analyzer->arena, &values[i], analyze_expr(analyzer, parts.items[i]));
    }
    scope_pop(analyzer);

    struct named_exprs kept = other_columns(analyzer, source, referenced(analyzer, select));
    struct plan expand = {PLAN_EXPAND};
    for (int i = 0; i < kept.exprs.count; i++)
        LIST_PUSH(analyzer->arena, &expand.output,
                  build_column(analyzer, kept.names.items[i], kept.exprs.items[i]->type));
    LIST_PUSH(analyzer->arena, &expand.output,
              build_column(analyzer, from->name, type_of(TYPE_STRING)));
    struct expr_list present = {0};
    for (int i = 0; i < width; i++) {
        const struct column *column = build_column(analyzer, from->value_names.items[i],
                                                   unify_types(analyzer, values[i], "UNPIVOT"));
        LIST_PUSH(analyzer->arena, &expand.output, column);
        LIST_PUSH(
            analyzer->arena, &present,
            build_operator(analyzer, "isnotnull", expr_column(analyzer->arena, column), NULL));
    }
    struct assignments computed = {0};
    for (int e = 0; e < labels.count; e++) {
        struct expr_list row = kept.exprs;
        LIST_PUSH(analyzer->arena, &row, labels.items[e]);
        for (int i = 0; i < width; i++) {
            const struct column *column =
                build_column(analyzer, from->value_names.items[i], values[i].items[e]->type);
            LIST_PUSH(analyzer->arena, &computed, (struct assignment){column, values[i].items[e]});
            LIST_PUSH(analyzer->arena, &row, expr_column(analyzer->arena, column));
        }
        LIST_PUSH(analyzer->arena, &expand.rows, row);
        analyzer_spend(analyzer, row.count);
    }
    const struct plan *plan =
        plan_over(analyzer->arena, project_more(analyzer, source.plan, computed), expand);
    if (!from->keeps_nulls)
        plan = plan_filter(analyzer->arena, plan, expr_or(analyzer->arena, present));
    return source_create(analyzer, plan, NULL, plan->output, (struct name_list){0});
}
