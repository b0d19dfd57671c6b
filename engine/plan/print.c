/* engine/plan/print.c: plans as JSON, and that JSON as text. */
#include "engine/plan/print.h"

#include "engine/source/log/log.h"
#include "engine/source/pick.h"
#include <math.h>

/* Of the rows of a VALUES or EXPAND node, only so many are shown. */
#define PRINTED_ROWS_MAX 16

struct printer {
    bool physical;
    plan_annotate_fn *annotate;
    void *state;
    struct arena *arena;
    struct buffer text;
    /* A shared plan is shown under the first node that reads it. */
    struct LIST_OF(const struct shared_plan *) shared_seen;
};

static json_t *node_to_json(struct printer *printer, const struct plan *plan);

/* Takes what was written to the printer's buffer. */
static json_t *take_text(struct printer *printer)
{
    json_t *text =
        json_stringn(printer->text.length ? printer->text.data : "", printer->text.length);
    printer->text.length = 0;
    return text ? text : json_string("?");
}

static void write_column(struct printer *printer, const struct column *column)
{
    expr_print(&printer->text, expr_column(printer->arena, column), true);
}

static json_t *expr_to_json(struct printer *printer, const struct expr *expr)
{
    expr_print(&printer->text, expr, true);
    return take_text(printer);
}

static json_t *exprs_to_json(struct printer *printer, struct expr_list exprs)
{
    json_t *array = json_array();
    for (int i = 0; i < exprs.count; i++)
        json_array_append_new(array, expr_to_json(printer, exprs.items[i]));
    return array;
}

static json_t *columns_to_json(struct printer *printer, struct column_list columns)
{
    json_t *array = json_array();
    for (int i = 0; i < columns.count; i++) {
        write_column(printer, columns.items[i]);
        json_array_append_new(array, take_text(printer));
    }
    return array;
}

static json_t *assignments_to_json(struct printer *printer, struct assignments assignments)
{
    json_t *array = json_array();
    for (int i = 0; i < assignments.count; i++) {
        struct assignment item = assignments.items[i];
        expr_print(&printer->text, item.expr, true);
        if (item.expr->kind != EXPR_COLUMN || item.expr->column->id != item.column->id) {
            buffer_append_text(&printer->text, " AS ");
            write_column(printer, item.column);
        }
        json_array_append_new(array, take_text(printer));
    }
    return array;
}

static json_t *sort_keys_to_json(struct printer *printer, struct sort_keys keys)
{
    json_t *array = json_array();
    for (int i = 0; i < keys.count; i++) {
        struct sort_key key = keys.items[i];
        expr_print(&printer->text, key.expr, true);
        if (key.descending)
            buffer_append_text(&printer->text, " DESC");
        if (key.descending == key.nulls_first)
            buffer_append_text(&printer->text, key.nulls_first ? " NULLS FIRST" : " NULLS LAST");
        json_array_append_new(array, take_text(printer));
    }
    return array;
}

static const char *op_name(const struct plan *plan, bool physical)
{
    static const char *const names[] = {
        [PLAN_SCAN] = "Scan",           [PLAN_VALUES] = "Values",
        [PLAN_RANGE] = "Range",         [PLAN_FILTER] = "Filter",
        [PLAN_PROJECT] = "Project",     [PLAN_JOIN] = "Join",
        [PLAN_AGGREGATE] = "Aggregate", [PLAN_EXPAND] = "Expand",
        [PLAN_WINDOW] = "Window",       [PLAN_GENERATE] = "Generate",
        [PLAN_SORT] = "Sort",           [PLAN_LIMIT] = "Limit",
        [PLAN_TOP_N] = "TopN",          [PLAN_UNION] = "Union",
        [PLAN_SHARED] = "Shared",       [PLAN_RECURSIVE] = "Recursive",
        [PLAN_EXCHANGE] = "Exchange",   [PLAN_RECURSIVE_INPUT] = "RecursiveInput",
    };
    static const char *const joins[] = {"Join", "HashJoin", "MergeJoin", "NestedLoopJoin"};
    if (plan->kind == PLAN_JOIN)
        return joins[plan->join.method];
    if (physical && plan->kind == PLAN_AGGREGATE)
        return plan->aggregate.streaming ? "StreamAggregate" : "HashAggregate";
    return names[plan->kind];
}

static void describe_scan(struct printer *printer, const struct plan *plan, json_t *node)
{
    const struct table *table = plan->scan.table;
    json_t *columns = json_array(), *structs = json_object();
    for (int i = 0; i < plan->scan.columns.count; i++) {
        const struct column *column = plan->scan.columns.items[i];
        json_array_append_new(columns, json_string(column->name));
        if (column->type->id == TYPE_STRUCT)
            json_object_set_new(structs, column->name,
                                json_string(type_name(printer->arena, column->type)));
    }
    json_object_set_new(node, "dataset", json_string(table->dataset));
    if (table->as_of)
        json_object_set_new(node, "version",
                            json_sprintf("%lld", (long long)table->snapshot->version));
    const char *index = table->picker ? table->picker->index : table->index;
    json_object_set_new(node, "index", index ? json_string(index) : json_null());
    json_object_set_new(node, "columns", columns);
    if (json_object_size(structs))
        json_object_set_new(node, "structs", json_share(structs));
    json_release(structs);
    json_object_set_new(node, "pushed_filters", exprs_to_json(printer, plan->scan.filters));
    if (plan->scan.ends.first_rows)
        json_object_set_new(node, "first_rows", json_integer(plan->scan.ends.first_rows));
    if (plan->scan.ends.last_rows)
        json_object_set_new(node, "last_rows", json_integer(plan->scan.ends.last_rows));
    json_object_set_new(node, "output", columns_to_json(printer, plan->output));
}

static void describe_rows(struct printer *printer, const struct plan *plan, json_t *node)
{
    json_t *rows = json_array();
    for (int i = 0; i < MIN(plan->rows.count, PRINTED_ROWS_MAX); i++)
        json_array_append_new(rows, exprs_to_json(printer, plan->rows.items[i]));
    json_object_set_new(node, "output", columns_to_json(printer, plan->output));
    json_object_set_new(node, "row_count", json_integer(plan->rows.count));
    json_object_set_new(node, "values", rows);
}

static json_t *join_keys_to_json(struct printer *printer, struct join_keys keys)
{
    static const char *const comparisons[] = {" = ", " <=> ", " IN "};
    json_t *array = json_array();
    for (int i = 0; i < keys.count; i++) {
        expr_print(&printer->text, keys.items[i].left, true);
        buffer_append_text(&printer->text, comparisons[keys.items[i].nulls]);
        expr_print(&printer->text, keys.items[i].right, true);
        json_array_append_new(array, take_text(printer));
    }
    return array;
}

static void describe_join(struct printer *printer, const struct join *join, json_t *node)
{
    static const char *const types[] = {"inner", "left", "right", "full",
                                        "semi",  "anti", "mark",  "single"};
    static const char *const strategies[] = {NULL, "broadcast", "shuffle", "bucketed"};
    bool is_cross = join->type == JOIN_INNER && !join->keys.count && !join->condition;
    json_object_set_new(node, "type", json_string(is_cross ? "cross" : types[join->type]));
    if (join->strategy != STRATEGY_UNPLANNED)
        json_object_set_new(node, "strategy", json_string(strategies[join->strategy]));
    if (join->method == METHOD_HASH || join->method == METHOD_NESTED_LOOP)
        json_object_set_new(node, "build", json_string(join->build_left ? "left" : "right"));
    json_object_set_new(node, "keys", join_keys_to_json(printer, join->keys));
    if (join->alternatives.count) {
        json_t *alternatives = json_array();
        for (int i = 0; i < join->alternatives.count; i++) {
            struct join_alternative alternative = join->alternatives.items[i];
            json_t *terms = join_keys_to_json(printer, alternative.keys);
            if (alternative.bounds)
                json_array_append_new(terms, expr_to_json(printer, alternative.bounds));
            json_array_append_new(alternatives, terms);
        }
        json_object_set_new(node, "any_keys", alternatives);
    }
    if (join->condition)
        json_object_set_new(node, "condition", expr_to_json(printer, join->condition));
    if (join->type == JOIN_MARK) {
        write_column(printer, join->mark);
        json_object_set_new(node, "mark", take_text(printer));
    }
    if (join->lateral)
        json_object_set_new(node, "lateral", json_true());
}

static void describe_order(struct printer *printer, const struct plan *plan, json_t *node)
{
    if (plan->kind != PLAN_LIMIT)
        json_object_set_new(node, "keys", sort_keys_to_json(printer, plan->order.keys));
    if (plan->kind != PLAN_SORT && plan->order.limit >= 0)
        json_object_set_new(node, "limit", json_integer(plan->order.limit));
    if (plan->kind != PLAN_SORT && plan->order.offset)
        json_object_set_new(node, "offset", json_integer(plan->order.offset));
}

static void describe_shared(struct printer *printer, const struct plan *plan, json_t *node,
                            json_t *children)
{
    const struct shared_plan *source = plan->shared.source;
    json_object_set_new(node, "name", json_string(source->name));
    json_object_set_new(node, "output", columns_to_json(printer, plan->output));
    for (int i = 0; i < printer->shared_seen.count; i++)
        if (printer->shared_seen.items[i] == source)
            return;
    LIST_PUSH(printer->arena, &printer->shared_seen, source);
    json_array_append_new(children, node_to_json(printer, source->plan));
}

static void describe(struct printer *printer, const struct plan *plan, json_t *node,
                     json_t *children)
{
    switch (plan->kind) {
    case PLAN_SCAN:
        describe_scan(printer, plan, node);
        break;
    case PLAN_VALUES:
    case PLAN_EXPAND:
        describe_rows(printer, plan, node);
        break;
    case PLAN_RANGE:
        json_object_set_new(node, "start", json_integer(plan->range.start));
        json_object_set_new(node, "end", json_integer(plan->range.end));
        json_object_set_new(node, "step", json_integer(plan->range.step));
        json_object_set_new(node, "output", columns_to_json(printer, plan->output));
        break;
    case PLAN_FILTER:
        json_object_set_new(node, "condition", expr_to_json(printer, plan->condition));
        break;
    case PLAN_PROJECT:
        json_object_set_new(node, "columns", assignments_to_json(printer, plan->projections));
        break;
    case PLAN_JOIN:
        describe_join(printer, &plan->join, node);
        break;
    case PLAN_AGGREGATE:
        json_object_set_new(node, "keys", assignments_to_json(printer, plan->aggregate.keys));
        json_object_set_new(node, "calls", assignments_to_json(printer, plan->aggregate.calls));
        break;
    case PLAN_WINDOW:
        json_object_set_new(node, "partition_by",
                            exprs_to_json(printer, plan->window.partition_by));
        json_object_set_new(node, "order_by", sort_keys_to_json(printer, plan->window.order_by));
        json_object_set_new(node, "calls", assignments_to_json(printer, plan->window.calls));
        if (plan->window.presorted)
            json_object_set_new(node, "presorted", json_true());
        break;
    case PLAN_GENERATE:
        json_object_set_new(node, "collection", expr_to_json(printer, plan->generate.collection));
        json_object_set_new(node, "columns", columns_to_json(printer, plan->generate.columns));
        if (plan->generate.outer)
            json_object_set_new(node, "outer", json_true());
        break;
    case PLAN_SORT:
    case PLAN_LIMIT:
    case PLAN_TOP_N:
        describe_order(printer, plan, node);
        break;
    case PLAN_SHARED:
        describe_shared(printer, plan, node, children);
        break;
    case PLAN_UNION:
    case PLAN_RECURSIVE:
    case PLAN_RECURSIVE_INPUT:
        json_object_set_new(node, "output", columns_to_json(printer, plan->output));
        break;
    case PLAN_EXCHANGE:
        json_object_set_new(node, "keys", exprs_to_json(printer, plan->exchange_keys));
        break;
    }
}

static void append_subqueries(struct printer *printer, const struct expr *expr, json_t *children)
{
    if (!(expr->flags & EXPR_HAS_SUBQUERY))
        return;
    for (int i = 0; i < expr->arg_count; i++)
        append_subqueries(printer, expr->args[i], children);
    if (expr->kind == EXPR_SUBQUERY)
        json_array_append_new(children, json_pack("{s:s, s:[o]}", "op", "Subquery", "children",
                                                  node_to_json(printer, expr->subquery.plan)));
}

static json_t *node_to_json(struct printer *printer, const struct plan *plan)
{
    json_t *node = json_pack("{s:s}", "op", op_name(plan, printer->physical));
    json_t *children = json_array();
    describe(printer, plan, node, children);
    if (plan->partition_count)
        json_object_set_new(node, "partitions", json_integer(plan->partition_count));
    if (printer->physical)
        json_object_set_new(node, "estimated_rows",
                            json_integer(llround(fmin(plan->estimated_rows, 9e18))));
    if (printer->annotate)
        printer->annotate(printer->state, plan, node);
    for (int i = 0; i < plan->inputs.count; i++)
        json_array_append_new(children, node_to_json(printer, plan->inputs.items[i]));
    struct expr_list exprs = {0};
    plan_exprs(printer->arena, plan, &exprs);
    for (int i = 0; i < exprs.count; i++)
        append_subqueries(printer, exprs.items[i], children);
    json_object_set_new(node, "children", children);
    return node;
}

json_t *plan_to_json(const struct plan *plan, bool physical, plan_annotate_fn *annotate,
                     void *state)
{
    struct printer printer = {physical, annotate, state, arena_create(NULL)};
    json_t *tree = node_to_json(&printer, plan);
    buffer_free(&printer.text);
    arena_destroy(printer.arena);
    return tree;
}

static void print_value(struct buffer *out, const json_t *value)
{
    if (json_is_string(value)) {
        buffer_append(out, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (json_is_real(value)) {
        buffer_printf(out, "%.3f", json_real_value(value));
    } else if (json_is_array(value)) {
        buffer_append_char(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_append_text(out, i ? ", " : "");
            print_value(out, json_array_get(value, i));
        }
        buffer_append_char(out, ']');
    } else if (json_is_object(value)) {
        const char *key, *separator = "";
        json_t *field;
        buffer_append_char(out, '{');
        json_object_foreach ((json_t *)value, key, field) {
            buffer_printf(out, "%s%s=", separator, key);
            print_value(out, field);
            separator = ", ";
        }
        buffer_append_char(out, '}');
    } else {
        buffer_append_text(out, json_is_true(value)   ? "true"
                                : json_is_null(value) ? "null"
                                                      : "false");
    }
}

static void print_node(struct buffer *out, const json_t *node, int depth)
{
    const char *key;
    json_t *value;
    buffer_printf(out, "%*s", 2 * depth, "");
    print_value(out, json_object_get(node, "op"));
    json_object_foreach ((json_t *)node, key, value) {
        bool is_empty = json_is_null(value) || (json_is_array(value) && !json_array_size(value));
        if (is_empty || !strcmp(key, "op") || !strcmp(key, "children"))
            continue;
        buffer_printf(out, " %s=", key);
        print_value(out, value);
    }
    buffer_append_char(out, '\n');
    const json_t *children = json_object_get(node, "children");
    for (size_t i = 0; i < json_array_size(children); i++)
        print_node(out, json_array_get(children, i), depth + 1);
}

void plan_json_print(struct buffer *out, const json_t *node)
{
    print_node(out, node, 0);
}
