/* Reads only those fields of a STRUCT column, or of the structs in an exploded ARRAY, that the
 * query takes. It runs on the physical plan, because an index on a nested field is matched against
 * the column's whole type. */
#include "engine/optimize/rule.h"
#include "engine/source/table.h"

/* How a struct or an array, or a part of one, is used. */
struct use {
    const struct type *type;
    bool is_whole;
    struct use **fields; /* By position; NULL for one that isn't read. An array has one. */
};

struct narrowing {
    struct optimizer *optimizer;
    struct map uses, replacements; /* By column id. The second has narrower columns. */
};

static bool has_fields(const struct type *type)
{
    return type->id == TYPE_STRUCT || (type->id == TYPE_ARRAY && has_fields(type->fields[0].type));
}

static struct use *use_create(struct arena *arena, const struct type *type)
{
    struct use use = {type, !has_fields(type), NEW_ARRAY(arena, struct use *, type->field_count)};
    return arena_copy(arena, &use, sizeof use);
}

static struct use *column_use(struct narrowing *narrowing, const struct column *column)
{
    return map_get(&narrowing->uses, &column->id, sizeof column->id);
}

static const struct column *replacement(struct narrowing *narrowing, const struct column *column)
{
    const struct column *found = map_get(&narrowing->replacements, &column->id, sizeof column->id);
    return found ? found : column;
}

static const struct column *replace(struct narrowing *narrowing, const struct column *column,
                                    const struct type *type)
{
    struct column narrow = *column;
    narrow.type = type;
    return *map_slot(&narrowing->replacements, &column->id, sizeof column->id) =
               (void *)column_clone(narrowing->optimizer->planning, &narrow);
}

static struct use *field_use(struct narrowing *narrowing, struct use *parent, int position)
{
    if (!parent->fields[position])
        parent->fields[position] =
            use_create(narrowing->optimizer->arena, parent->type->fields[position].type);
    return parent->fields[position];
}

static int field_position(const struct expr *expr)
{
    bool is_field = expr_is_call(expr, "get_field") && expr->args[0]->type->id == TYPE_STRUCT &&
                    expr->args[1]->kind == EXPR_CONSTANT;
    return is_field ? expr->args[1]->constant.i32 : -1;
}

/* The use that a chain of field accesses leads to, or NULL if expr is something else. */
static struct use *path_use(struct narrowing *narrowing, const struct expr *expr)
{
    if (expr->kind == EXPR_COLUMN)
        return column_use(narrowing, expr->column);
    int position = field_position(expr);
    struct use *parent = position < 0 ? NULL : path_use(narrowing, expr->args[0]);
    return parent ? field_use(narrowing, parent, position) : NULL;
}

static void note_expr(struct narrowing *narrowing, const struct expr *expr)
{
    struct use *use = path_use(narrowing, expr);
    if (use)
        use->is_whole = true;
    for (int i = 0; i < expr->arg_count && !use; i++)
        note_expr(narrowing, expr->args[i]);
}

static void note_whole(struct narrowing *narrowing, struct column_list columns)
{
    for (int i = 0; i < columns.count && narrowing->uses.count; i++)
        if (column_use(narrowing, columns.items[i]))
            column_use(narrowing, columns.items[i])->is_whole = true;
}

/* Makes the uses of an exploded element count as uses of its array, if that comes from a scan. */
static bool note_elements(struct narrowing *narrowing, const struct plan *plan)
{
    if (plan->kind != PLAN_GENERATE || plan->generate.collection->type->id != TYPE_ARRAY)
        return false;
    struct use *array = path_use(narrowing, plan->generate.collection);
    struct column_list columns = plan->generate.columns;
    const struct column *element = columns.items[columns.count - 1];
    if (array)
        *map_slot(&narrowing->uses, &element->id, sizeof element->id) =
            field_use(narrowing, array, 0);
    return array != NULL;
}

static void note_plan(struct narrowing *narrowing, const struct plan *plan)
{
    struct arena *arena = narrowing->optimizer->arena;
    for (int i = 0; i < plan->inputs.count; i++) {
        note_plan(narrowing, plan->inputs.items[i]);
        if (plan->kind == PLAN_UNION || plan->kind == PLAN_RECURSIVE)
            note_whole(narrowing, plan->inputs.items[i]->output);
    }
    for (int i = 0; plan->kind == PLAN_SCAN && i < plan->scan.columns.count; i++) {
        const struct column *column = plan->scan.columns.items[i];
        if (has_fields(column->type) && plan->scan.table->reading.format->columnar)
            *map_slot(&narrowing->uses, &column->id, sizeof column->id) =
                use_create(arena, column->type);
    }
    if (!narrowing->uses.count || note_elements(narrowing, plan))
        return;
    struct expr_list exprs = {0};
    plan_exprs(arena, plan, &exprs);
    for (int i = 0; i < exprs.count; i++) {
        bool is_project = plan->kind == PLAN_PROJECT;
        if (is_project && expr_is_column(exprs.items[i], plan->output.items[i]))
            continue;
        note_expr(narrowing, exprs.items[i]);
        if (is_project)
            note_whole(narrowing, (struct column_list){&plan->output.items[i], 1});
    }
}

static const struct type *narrowed_type(struct arena *arena, const struct use *use)
{
    struct schema fields = {0};
    for (int i = 0; i < use->type->field_count && !use->is_whole; i++)
        if (use->fields[i])
            LIST_PUSH(
                arena, &fields,
                (struct field){use->type->fields[i].name, narrowed_type(arena, use->fields[i])});
    if (fields.count && use->type->id == TYPE_ARRAY)
        return type_array(arena, fields.items[0].type);
    return fields.count ? type_struct(arena, fields.items, fields.count) : use->type;
}

static const struct expr *narrow_expr(struct narrowing *narrowing, const struct expr *expr)
{
    struct optimizer *optimizer = narrowing->optimizer;
    struct arena *arena = optimizer->arena;
    struct use *use = path_use(narrowing, expr);
    if (expr->kind == EXPR_COLUMN) {
        const struct column *column = replacement(narrowing, expr->column);
        return column == expr->column ? expr : expr_column(arena, column);
    }
    const struct expr **args = RAW_ARRAY(arena, const struct expr *, expr->arg_count);
    for (int i = 0; i < expr->arg_count; i++)
        args[i] = narrow_expr(narrowing, expr->args[i]);
    if (!use || type_equal(args[0]->type, expr->args[0]->type))
        return expr->arg_count ? expr_with_args(arena, expr, args) : expr;
    const struct use *parent = path_use(narrowing, expr->args[0]);
    int position = 0;
    for (int i = 0; i < field_position(expr); i++)
        position += parent->fields[i] != NULL;
    return make_call(optimizer, "get_field", args[0], expr_integer(arena, TYPE_INT, position));
}

static enum status narrow_root(void *narrowing, const struct expr **expr, struct error *err)
{
    (void)err;
    *expr = narrow_expr(narrowing, *expr);
    return STATUS_OK;
}

static void narrow_scan(struct narrowing *narrowing, struct plan *plan)
{
    struct arena *arena = narrowing->optimizer->arena;
    struct column_list columns = {0};
    for (int i = 0; i < plan->scan.columns.count; i++) {
        const struct column *column = plan->scan.columns.items[i];
        struct use *use = column_use(narrowing, column);
        const struct type *type = use ? narrowed_type(arena, use) : column->type;
        const struct table *table = plan->scan.table;
        if (!type_equal(type, column->type))
            plan->scan.table =
                table_narrow_column(arena, table, plan->scan.positions.items[i], type);
        if (plan->scan.table != table)
            column = replace(narrowing, column, type);
        LIST_PUSH(arena, &columns, column);
    }
    plan->scan.columns = columns;
}

static void narrow_elements(struct narrowing *narrowing, struct plan *plan)
{
    const struct type *type = narrow_expr(narrowing, plan->generate.collection)->type;
    if (type_equal(type, plan->generate.collection->type))
        return;
    struct column_list columns = plan->generate.columns;
    plan->generate.columns = (struct column_list){0};
    for (int i = 0; i < columns.count; i++)
        LIST_PUSH(narrowing->optimizer->arena, &plan->generate.columns,
                  i + 1 < columns.count
                      ? columns.items[i]
                      : replace(narrowing, columns.items[i], type->fields[0].type));
}

static const struct plan *narrow_plan(struct optimizer *optimizer, const struct plan *plan,
                                      void *state)
{
    struct arena *arena = optimizer->arena;
    struct plan node = *plan_map_inputs(optimizer, plan, narrow_plan, state);
    if (node.kind == PLAN_SCAN)
        narrow_scan(state, &node);
    if (node.kind == PLAN_GENERATE)
        narrow_elements(state, &node);
    if (node.kind == PLAN_PROJECT) {
        node.projections = (struct assignments){0};
        for (int i = 0; i < plan->projections.count; i++) {
            struct assignment item = plan->projections.items[i];
            item.column = replacement(state, item.column);
            LIST_PUSH(arena, &node.projections, item);
        }
    }
    plan = plan_create(arena, &node);
    plan_rewrite_exprs(arena, &plan, narrow_root, state, NULL);
    return plan;
}

static const struct plan *prune_fields(struct optimizer *optimizer, const struct plan *plan)
{
    struct narrowing narrowing = {
        optimizer, {.arena = optimizer->arena}, {.arena = optimizer->arena}};
    note_plan(&narrowing, plan);
    note_whole(&narrowing, plan->output);
    return narrowing.uses.count ? narrow_plan(optimizer, plan, &narrowing) : plan;
}

const struct rule rule_prune_fields = {"prune_fields", .rewrite = prune_fields,
                                       .match = MATCH(PLAN_SCAN), .order = WHOLE_PLAN};
