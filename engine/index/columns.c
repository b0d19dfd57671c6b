/* engine/index/columns.c: resolving a definition's columns, and matching them with a scan's. */
#include "engine/index/columns.h"

#include "base/fields.h"
#include "base/text.h"
#include "engine/plan/analyze.h"
#include "engine/plan/clock.h"
#include "engine/source/parquet/writer.h"

static enum status find_expression(struct planning *planning, const char *text, bool is_key,
                                   struct schema schema, struct column_list dataset,
                                   const struct expr **expr, struct error *err)
{
    int position = fields_find(schema.items, schema.count, text);
    if (position >= 0) {
        *expr = expr_column(planning->arena, dataset.items[position]);
        return STATUS_OK;
    }
    if (!is_key || !strpbrk(text, "()[].`\"+-*/%|:=<> ")) {
        struct suggestion nearest = {.typed = text};
        for (int i = 0; i < schema.count; i++)
            suggestion_offer(&nearest, schema.items[i].name);
        error_set(err, STATUS_UNDEFINED_COLUMN, NULL, "column \"%s\" does not exist in the dataset",
                  text);
        if (strcmp(text, "*") == 0 || !suggestion_is_likely(&nearest))
            return error_hint(err, "Name each column as DESCRIBE lists it.");
        return error_hint(err, "Did you mean \"%s\"?", nearest.best);
    }
    if (analyze_expression(planning, text, dataset, expr, err) != STATUS_OK)
        return error_prefix(err, "key \"%s\"", text);
    if (!((*expr)->flags & EXPR_HAS_COLUMN) || (*expr)->flags & FUNCTION_VOLATILE ||
        expr_reads_clock(planning->arena, *expr))
        return error_set(err, STATUS_BAD_REQUEST, NULL,
                         "key \"%s\" must depend on a row's columns, and on nothing else", text);
    return STATUS_OK;
}

/* Gives its position among the stored columns, where it may have been already. */
static enum status resolve_column(struct planning *planning, const char *text, bool is_key,
                                  struct schema schema, struct stored_columns *stored,
                                  int *position, struct error *err)
{
    const struct expr *expr = NULL;
    TRY(find_expression(planning, text, is_key, schema, stored->dataset, &expr, err));
    const char *name = expr->kind == EXPR_COLUMN ? expr->column->name : text;
    if (is_key && expr->type->id == TYPE_MAP)
        return error_set(err, STATUS_BAD_REQUEST, NULL, "key \"%s\" is a MAP, which has no order",
                         text);
    if (name_equal(name, INDEX_LINEAGE_COLUMN) || name_equal(name, INDEX_PLACE_COLUMN))
        return error_set(err, STATUS_BAD_REQUEST, NULL,
                         "an index cannot hold column \"%s\", whose name it needs for itself",
                         name);
    *position = fields_find(stored->schema.items, stored->schema.count, name);
    if (*position >= 0)
        return STATUS_OK;
    *position = stored->schema.count;
    LIST_PUSH(planning->arena, &stored->schema, (struct field){name, expr->type});
    LIST_PUSH(planning->arena, &stored->exprs, expr);
    return STATUS_OK;
}

static enum status resolve_list(struct planning *planning, const json_t *definition, bool are_keys,
                                struct schema schema, struct stored_columns *stored,
                                struct error *err)
{
    const char *field = are_keys ? "indexed_columns" : "included_columns";
    const json_t *names = field_get(definition, field);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *text = json_string_value(json_array_get(names, i));
        if (!text)
            return error_set(err, STATUS_BAD_REQUEST, NULL, "field \"%s\" must hold strings",
                             field);
        int next = stored->schema.count, position = 0;
        TRY(resolve_column(planning, text, are_keys, schema, stored, &position, err));
        if (position != next)
            return error_set(err, STATUS_BAD_REQUEST,
                             "Keys are stored anyway, and need not be included.",
                             "the index would hold column \"%s\" twice", text);
    }
    return STATUS_OK;
}

enum status stored_columns_resolve(struct planning *planning, const json_t *definition,
                                   struct schema dataset, struct stored_columns *stored,
                                   struct error *err)
{
    *stored = (struct stored_columns){columns_of_schema(planning, dataset)};
    const json_t *sketches = field_get(definition, "sketches");
    for (size_t i = 0; i < json_array_size(sketches); i++) {
        int position = 0;
        TRY(resolve_column(planning, field_text(json_array_get(sketches, i), "expression"), true,
                           dataset, stored, &position, err));
        LIST_PUSH(planning->arena, &stored->sketched, position);
    }
    TRY(resolve_list(planning, definition, true, dataset, stored, err));
    stored->key_count = stored->schema.count;
    return resolve_list(planning, definition, false, dataset, stored, err);
}

enum status stored_columns_check(struct planning *planning, const json_t *request,
                                 struct schema dataset, json_t *definition, struct error *err)
{
    if (json_array_size(field_get(request, "indexed_columns")) == 0)
        return error_set(err, STATUS_BAD_REQUEST, NULL,
                         "a %s index needs at least one of \"indexed_columns\"",
                         field_text(definition, "kind"));
    struct stored_columns stored;
    TRY(stored_columns_resolve(planning, request, dataset, &stored, err));
    TRY(parquet_check(stored.schema, &(struct parquet_options){0}, err));
    json_t *keys = json_array(), *included = json_array();
    for (int i = 0; i < stored.schema.count; i++)
        json_array_append_new(i < stored.key_count ? keys : included,
                              json_string(stored.schema.items[i].name));
    json_object_set_new(definition, "indexed_columns", keys);
    json_object_set_new(definition, "included_columns", included);
    return STATUS_OK;
}

void stored_columns_add_origin(struct planning *planning, struct stored_columns *stored,
                               const char *name, int position)
{
    const struct column *column = column_create(planning, name, type_of(TYPE_BIGINT));
    LIST_PUSH(planning->arena, &stored->origins, (struct origin){column, position});
    LIST_PUSH(planning->arena, &stored->schema, (struct field){name, column->type});
    LIST_PUSH(planning->arena, &stored->exprs, expr_column(planning->arena, column));
}

const struct plan *stored_columns_plan(struct planning *planning,
                                       const struct stored_columns *stored,
                                       const struct table *table)
{
    struct arena *arena = planning->arena;
    struct plan scan = {PLAN_SCAN, .scan = {table}};
    struct column_list used = {0}, output = columns_of_schema(planning, stored->schema);
    struct assignments projections = {0};
    for (int i = 0; i < stored->exprs.count; i++) {
        expr_columns(arena, stored->exprs.items[i], &used);
        LIST_PUSH(arena, &projections,
                  (struct assignment){output.items[i], stored->exprs.items[i]});
    }
    for (int i = 0; i < used.count; i++) {
        int position = columns_find(stored->dataset, used.items[i]->id);
        if (position >= 0)
            scan_add_column(arena, &scan, used.items[i], position);
    }
    for (int i = 0; i < stored->origins.count; i++)
        scan_add_column(arena, &scan, stored->origins.items[i].column,
                        stored->origins.items[i].position);
    scan.scan.output_count = scan.scan.columns.count;
    return plan_project(arena, plan_create(arena, &scan), projections);
}

struct name_list definition_keys(struct arena *arena, const json_t *definition)
{
    struct name_list names = {0};
    const json_t *keys = field_get(definition, "indexed_columns");
    const json_t *sketches = field_get(definition, "sketches");
    for (size_t i = 0; i < json_array_size(keys); i++)
        LIST_PUSH(arena, &names, json_string_value(json_array_get(keys, i)));
    for (size_t i = 0; i < json_array_size(sketches); i++)
        LIST_PUSH(arena, &names, field_text(json_array_get(sketches, i), "expression"));
    return names;
}

static const struct expr *use_computed_keys(struct arena *arena, struct assignments computed,
                                            const struct expr *expr)
{
    for (int i = 0; i < computed.count; i++) {
        if (expr_equal(expr, computed.items[i].expr))
            return expr_column(arena, computed.items[i].column);
    }
    if (computed.count == 0 || expr->arg_count == 0)
        return expr;
    const struct expr **args = NEW_ARRAY(arena, const struct expr *, expr->arg_count);
    for (int i = 0; i < expr->arg_count; i++)
        args[i] = use_computed_keys(arena, computed, expr->args[i]);
    return expr_with_args(arena, expr, args);
}

/* The scan's columns as the dataset names them. A struct may have only some of its fields. */
static struct column_list named_columns(struct arena *arena, const struct plan *scan)
{
    struct column_list named = {0};
    for (int i = 0; i < scan->scan.columns.count; i++) {
        struct column *column = arena_copy(arena, scan->scan.columns.items[i], sizeof *column);
        column->name = scan_name_of(scan, column);
        LIST_PUSH(arena, &named, column);
    }
    return named;
}

/* A key that is an expression. One that depends on the time zone was stored as it is in UTC. */
static const struct column *match_expression(struct planning *planning, const char *text,
                                             const struct plan *scan, struct assignments *computed)
{
    const struct expr *expr;
    struct error absent;
    if (scan->scan.filters.count == 0 ||
        analyze_expression(planning, text, named_columns(planning->arena, scan), &expr, &absent) ||
        (expr->flags & FUNCTION_SESSION && planning->session->time_zone) ||
        type_is_nested(expr->type))
        return NULL;
    for (int i = 0; i < computed->count; i++) {
        if (expr_equal(expr, computed->items[i].expr))
            return computed->items[i].column;
    }
    const struct column *column = column_create(planning, text, expr->type);
    LIST_PUSH(planning->arena, computed, (struct assignment){column, expr});
    return column;
}

struct key_match keys_match_scan(struct planning *planning, struct name_list keys,
                                 const struct plan *scan)
{
    struct arena *arena = planning->arena;
    struct schema schema = scan->scan.table->schema;
    struct key_match match = {0};
    struct assignments computed = {0};
    for (int i = 0; i < keys.count; i++) {
        int position = fields_find(schema.items, schema.count, keys.items[i]);
        LIST_PUSH(arena, &match.keys,
                  position < 0 ? match_expression(planning, keys.items[i], scan, &computed)
                               : scan_column_at(scan, position));
    }
    for (int i = 0; i < scan->scan.filters.count; i++)
        expr_conjuncts(arena, use_computed_keys(arena, computed, scan->scan.filters.items[i]),
                       &match.filters);
    return match;
}
