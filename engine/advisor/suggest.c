/* engine/advisor/suggest.c: reads a plan for the indexes that could serve it. */
#include "engine/advisor/suggest.h"

#include "engine/exec/hints.h"
#include "engine/optimize/properties.h"
#include "engine/source/prune.h"

#define MAX_KEYS 4
/* Only this many of a scan's filtered and joined columns are tried in pairs. */
#define MAX_PAIRED_COLUMNS 6

/* A scan, and the columns on which filters will reach it. */
struct read {
    struct design design;
    struct int_list filtered;
};

struct survey {
    struct arena *arena;
    const struct advised_query *query;
    struct map reads_by_scan, sources_seen;
    struct LIST_OF(struct read *) reads;
    struct suggestions found;
};

static void add_position(struct arena *arena, struct int_list *list, int position)
{
    if (!positions_have(*list, position))
        LIST_PUSH(arena, list, position);
}

static struct design keyed(struct arena *arena, const struct read *read, struct int_list keys)
{
    struct design design = read->design;
    for (int i = 0; i < keys.count; i++)
        LIST_PUSH(arena, &design.keys, design.source.table->schema.items[keys.items[i]].name);
    return design;
}

static void propose(struct survey *survey, struct design design)
{
    LIST_PUSH(survey->arena, &survey->found.proposals, (struct proposal){{design}, 1});
}

/* The dataset's position of the one column that the expression reads, or -1 if it is no key. */
static int key_position(struct arena *arena, const struct plan *scan, const struct expr *expr)
{
    struct column_list columns = {0};
    expr_columns(arena, expr, &columns);
    if (columns.count != 1 || type_is_nested(columns.items[0]->type))
        return -1;
    return scan_position_of(scan, columns.items[0]);
}

/* A name as SQL has it. */
static const char *quoted(struct arena *arena, const char *name)
{
    struct buffer text = {0};
    buffer_append_sql_name(&text, name, false);
    return buffer_finish(&text, arena);
}

static const struct expr *named(struct arena *arena, const char *name, const struct type *type)
{
    return expr_column(arena,
                       arena_copy(arena, &(struct column){-1, name, type}, sizeof(struct column)));
}

/* The expression with each column and field as a column whose name is its SQL text. */
static const struct expr *spelt_out(struct arena *arena, const struct plan *scan,
                                    const struct expr *expr)
{
    if (expr->kind == EXPR_COLUMN && scan_position_of(scan, expr->column) != NOT_SCANNED)
        return named(arena, quoted(arena, scan_name_of(scan, expr->column)), expr->type);
    if (expr->arg_count == 0)
        return expr;
    const struct expr **args = RAW_ARRAY(arena, const struct expr *, expr->arg_count);
    for (int i = 0; i < expr->arg_count; i++)
        args[i] = spelt_out(arena, scan, expr->args[i]);
    if (!expr_is_call(expr, "get_field") || args[0]->type->id != TYPE_STRUCT)
        return expr_with_args(arena, expr, args);
    const char *field = args[0]->type->fields[args[1]->constant.i32].name;
    return named(
        arena, arena_printf(arena, "%s.%s", expr_text(arena, args[0], false), quoted(arena, field)),
        expr->type);
}

/* What the filter compares with constants, if an index on that could judge it. One that can fail
 * is no key, since a build would try it on rows that the query leaves out. */
static const struct expr *compared_operand(struct arena *arena, const struct expr *filter,
                                           bool *lists_values)
{
    int at = -1;
    for (int i = 0; i < filter->arg_count; i++)
        if (filter->args[i]->flags & EXPR_HAS_COLUMN)
            at = at == -1 ? i : -2;
    if (at < 0 || type_is_nested(filter->args[at]->type) ||
        filter->args[at]->flags & (FUNCTION_CAN_FAIL | FUNCTION_VOLATILE))
        return NULL;
    const struct expr **args = arena_copy(arena, filter->args, sizeof *args * filter->arg_count);
    args[at] = named(arena, "key", args[at]->type);
    const struct expr *on_key = expr_with_args(arena, filter, args);
    const struct value *values;
    size_t count;
    *lists_values = filter_values(on_key, &values, &count);
    return filter_can_prune(on_key) ? filter->args[at] : NULL;
}

static bool has_constant(const struct expr *expr)
{
    bool has = expr->kind == EXPR_CONSTANT || expr->kind == EXPR_IN;
    for (int i = 0; i < expr->arg_count; i++)
        has |= has_constant(expr->args[i]);
    return has;
}

/* An index of each kind that could serve one filter of a scan. */
static void propose_for_filter(struct survey *survey, const struct plan *scan, struct design design,
                               const struct expr *filter)
{
    struct arena *arena = survey->arena;
    bool lists_values = false;
    const struct expr *key = compared_operand(arena, filter, &lists_values);
    const struct expr *spelt = key ? spelt_out(arena, scan, key) : NULL;
    if (!key || (survey->query->reads_clock && has_constant(spelt)))
        return;
    LIST_PUSH(arena, &design.keys,
              key->kind == EXPR_COLUMN ? scan_name_of(scan, key->column)
                                       : expr_text(arena, spelt, false));
    LIST_PUSH(arena, &survey->found.proposals, (struct proposal){{design}, 1, true});
    struct column_list used = {0};
    struct int_list positions = {0};
    expr_columns(arena, key, &used);
    for (int i = 0; i < used.count; i++)
        LIST_PUSH(arena, &positions, scan_position_of(scan, used.items[i]));
    design.columns = positions_union(arena, scan->scan.table, positions, (struct int_list){0});
    for (design.kind = DESIGN_LOOKUP; design.kind <= DESIGN_BLOOM; design.kind++)
        if (design.kind != DESIGN_BLOOM || lists_values)
            propose(survey, design);
}

static void survey_scan(struct survey *survey, const struct plan *scan)
{
    struct arena *arena = survey->arena;
    if (positions_have(scan->scan.positions, SOURCE_ROW_KEY) ||
        positions_have(scan->scan.positions, SOURCE_FILE_PATH))
        return; /* No index has it. */
    struct read *read = NEW(arena, struct read);
    for (int i = 0; i < survey->query->sources.count; i++)
        if (!strcmp(survey->query->sources.items[i].dataset->name, scan->scan.table->dataset))
            read->design.source = survey->query->sources.items[i];
    read->design.columns =
        positions_union(arena, scan->scan.table, scan->scan.positions, (struct int_list){0});
    for (int i = 0; i < scan->scan.filters.count; i++) {
        int position = key_position(arena, scan, scan->scan.filters.items[i]);
        if (position >= 0 && filter_can_prune(scan->scan.filters.items[i]))
            add_position(arena, &read->filtered, position);
    }
    struct expr_list terms = {0};
    expr_conjuncts(arena, expr_and(arena, scan->scan.filters), &terms);
    for (int i = 0; i < terms.count; i++)
        propose_for_filter(survey, scan, read->design, terms.items[i]);
    memo_put(&survey->reads_by_scan, scan, read);
    LIST_PUSH(arena, &survey->reads, read);
    LIST_PUSH(arena, &survey->found.reads, read->design);
}

/* For each scan that the first expression comes from: a design keyed by as many of the
 * expressions, from the first on, as that scan supplies. */
static struct designs keyed_by(struct survey *survey, const struct plan *input,
                               struct expr_list exprs)
{
    struct arena *arena = survey->arena;
    struct designs designs = {0};
    const struct hint *first = exprs.count ? hints_reach(arena, input, exprs.items[0]) : NULL;
    for (; first; first = first->next) {
        const struct read *read = memo_get(&survey->reads_by_scan, first->node);
        struct int_list keys = {0};
        for (int i = 0; read && i < MIN(exprs.count, MAX_KEYS) && keys.count == i; i++) {
            const struct hint *hint = hints_reach(arena, input, exprs.items[i]);
            while (hint && hint->node != first->node)
                hint = hint->next;
            int position = hint ? key_position(arena, hint->node, hint->condition) : -1;
            if (position >= 0)
                add_position(arena, &keys, position);
        }
        if (keys.count)
            LIST_PUSH(arena, &designs, keyed(arena, read, keys));
    }
    return designs;
}

static void propose_keyed_by(struct survey *survey, const struct plan *input,
                             struct expr_list exprs)
{
    struct designs designs = keyed_by(survey, input, exprs);
    for (int i = 0; i < designs.count; i++)
        propose(survey, designs.items[i]);
}

static void note_join_filter(struct survey *survey, const struct plan *input,
                             const struct expr *key)
{
    for (const struct hint *hint = hints_reach(survey->arena, input, key); hint;
         hint = hint->next) {
        struct read *read = memo_get(&survey->reads_by_scan, hint->node);
        int position = read ? key_position(survey->arena, hint->node, hint->condition) : -1;
        if (position >= 0)
            add_position(survey->arena, &read->filtered, position);
    }
}

static void survey_join(struct survey *survey, const struct plan *plan)
{
    struct designs sides[2];
    for (int side = 0; side < 2; side++) {
        struct expr_list keys = {0};
        for (int i = 0; i < plan->join.keys.count; i++) {
            LIST_PUSH(survey->arena, &keys, join_key_side(plan->join.keys.items[i], side));
            note_join_filter(survey, plan->inputs.items[side], keys.items[i]);
        }
        sides[side] = keyed_by(survey, plan->inputs.items[side], keys);
    }
    if (sides[0].count && sides[1].count)
        LIST_PUSH(survey->arena, &survey->found.proposals,
                  (struct proposal){{sides[0].items[0], sides[1].items[0]}, 2});
}

static void survey_plan(struct survey *survey, const struct plan *plan)
{
    for (int i = 0; i < plan->inputs.count; i++)
        survey_plan(survey, plan->inputs.items[i]);
    if (plan->kind == PLAN_SHARED && !memo_get(&survey->sources_seen, plan->shared.source)) {
        memo_put(&survey->sources_seen, plan->shared.source, plan);
        survey_plan(survey, plan->shared.source->plan);
    } else if (plan->kind == PLAN_SCAN && !plan->scan.table->as_of) {
        survey_scan(survey, plan);
    } else if (plan->kind == PLAN_JOIN) {
        survey_join(survey, plan);
    } else if (plan->inputs.count) {
        propose_keyed_by(survey, input_of(plan), plan_wanted_order(survey->arena, plan));
    }
}

static void propose_filtered(struct survey *survey, const struct read *read)
{
    struct int_list filtered = read->filtered;
    int paired = MIN(filtered.count, MAX_PAIRED_COLUMNS);
    for (int first = 0; first < filtered.count; first++) {
        propose(survey, keyed(survey->arena, read, (struct int_list){&filtered.items[first], 1}));
        /* A second key is in order only within each value of the first. */
        struct column_estimate leading = table_estimate_column(
            read->design.source.table, survey->query->planning->work, filtered.items[first]);
        double rows = table_estimate_rows(read->design.source.table, survey->query->planning->work);
        if (first >= paired || leading.distinct_count * 8 * BATCH_ROWS > rows)
            continue;
        for (int second = 0; second < paired; second++) {
            int both[] = {filtered.items[first], filtered.items[second]};
            if (second != first)
                propose(survey, keyed(survey->arena, read, (struct int_list){both, 2}));
        }
    }
}

struct suggestions designs_suggest(struct arena *arena, const struct advised_query *query)
{
    struct survey survey = {arena, query, {.arena = arena}, {.arena = arena}};
    survey_plan(&survey, query->plan);
    for (int i = 0; i < survey.reads.count; i++)
        propose_filtered(&survey, survey.reads.items[i]);
    return survey.found;
}
