/* engine/plan/analyze/file_name.c: input_file_name(). The scan below the SELECT gains a column that
 * no range names, and the nodes between them pass it up. */
#include "engine/plan/analyze/select.h"

static _Noreturn void fail_without_file(struct analyzer *analyzer)
{
    FAIL(analyzer, STATUS_INVALID_QUERY,
         "Select it in a subquery that reads just the dataset, with no join, union or grouping "
         "below it.",
         "input_file_name() has no single dataset to refer to here");
}

static const struct column *add_to_scan(struct analyzer *analyzer, const struct plan **plan)
{
    const struct column *column = scan_column_at(*plan, SOURCE_FILE_PATH);
    if (column)
        return column;
    struct plan scan = **plan;
    const struct table *table = scan.scan.table;
    for (size_t i = 0; i < table->file_count; i++) {
        const char *path = table->files[i].stat.path;
        if (utf8_valid_prefix(path, strlen(path)) < strlen(path))
            FAIL(analyzer, STATUS_BAD_FILE, "Rename the file.",
                 "the path of file \"%s\" is not UTF-8", path);
    }
    column = build_column(analyzer, "input_file_name()", type_of(TYPE_STRING));
    scan_add_column(analyzer->arena, &scan, column, SOURCE_FILE_PATH);
    scan.scan.output_count++;
    *plan = plan_create(analyzer->arena, &scan);
    return column;
}

/* Makes the plan yield each row's path, if it doesn't yet. NULL if its rows come from no file. */
static const struct column *add_path(struct analyzer *analyzer, const struct plan **plan)
{
    switch ((*plan)->kind) {
    case PLAN_SCAN:
        return add_to_scan(analyzer, plan);
    case PLAN_VALUES:
    case PLAN_RANGE:
        return NULL;
    case PLAN_FILTER:
    case PLAN_PROJECT:
    case PLAN_GENERATE:
    case PLAN_WINDOW:
    case PLAN_SORT:
    case PLAN_LIMIT:
        break;
    default:
        fail_without_file(analyzer);
    }
    struct plan node = **plan;
    const struct plan *input = node.inputs.items[0];
    analyzer_spend(analyzer, 1);
    const struct column *column = add_path(analyzer, &input);
    if (!column || columns_find(node.output, column->id) >= 0)
        return column;
    if (node.kind == PLAN_PROJECT)
        LIST_PUSH(analyzer->arena, &node.projections,
                  (struct assignment){column, expr_column(analyzer->arena, column)});
    *plan = plan_with_inputs(analyzer->arena, &node, &input);
    return column;
}

/* Like a column, it belongs to the innermost query that reads files. */
const struct expr *analyze_input_file_name(struct analyzer *analyzer, const struct ast_expr *call)
{
    for (struct scope *scope = analyzer->scope; scope; scope = scope->outer) {
        if (scope->is_lambda)
            continue;
        if (!scope->select || !scope->select->query)
            fail_without_file(analyzer);
        const struct column *column = add_path(analyzer, &scope->select->plan);
        if (!column)
            continue;
        const struct expr *expr = expr_column(analyzer->arena, column);
        scope->used_at = ++analyzer->clock;
        LIST_PUSH(analyzer->arena, &scope->select->references, (struct reference){expr, call});
        return expr;
    }
    return expr_constant(analyzer->arena, value_text(""));
}
