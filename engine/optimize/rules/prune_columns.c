/* Removes the columns that nothing reads, and with them the work that only they needed.
 *
 * The walk goes down from the root with one set of the columns read so far. That set serves every
 * branch, because each column is defined in one place. */
#include "engine/optimize/rule.h"

/* A shared plan, and the positions that its readers have asked for, in their new order. */
struct pruned_source {
    const struct shared_plan *before;
    struct shared_plan *after;
    struct int_list positions;
    int *places; /* By old position: the new one plus one, or 0. */
};

struct pruning {
    struct column_set needed;
    struct LIST_OF(struct pruned_source *) sources; /* Each after those that it reads. */
    struct map sources_by_address;
    int change_count;
};

static void need_expr(struct pruning *pruning, const struct expr *expr)
{
    if (expr->kind == EXPR_COLUMN)
        column_set_add(pruning->needed, expr->column);
    for (int i = 0; i < expr->arg_count; i++)
        need_expr(pruning, expr->args[i]);
}

static enum status need_root(void *pruning, const struct expr **expr, struct error *err)
{
    (void)err;
    need_expr(pruning, *expr);
    return STATUS_OK;
}

static void need_columns(struct pruning *pruning, struct column_list columns)
{
    for (int i = 0; i < columns.count; i++)
        column_set_add(pruning->needed, columns.items[i]);
}

static struct int_list needed_positions(struct arena *arena, struct pruning *pruning,
                                        struct column_list columns)
{
    struct int_list positions = {0};
    for (int i = 0; i < columns.count; i++)
        if (column_set_has(pruning->needed, columns.items[i]))
            LIST_PUSH(arena, &positions, i);
    pruning->change_count += positions.count != columns.count;
    return positions;
}

static struct column_list pick(struct arena *arena, struct column_list columns,
                               struct int_list positions)
{
    struct column_list picked = {0};
    for (int i = 0; i < positions.count; i++)
        LIST_PUSH(arena, &picked, columns.items[positions.items[i]]);
    return picked;
}

static void prune_assignments(struct arena *arena, struct pruning *pruning,
                              struct assignments *assignments)
{
    struct assignments kept = {0};
    for (int i = 0; i < assignments->count; i++)
        if (column_set_has(pruning->needed, assignments->items[i].column))
            LIST_PUSH(arena, &kept, assignments->items[i]);
    pruning->change_count += kept.count != assignments->count;
    *assignments = kept;
}

static void prune_scan(struct arena *arena, struct pruning *pruning, struct plan *plan)
{
    struct int_list kept = needed_positions(arena, pruning, plan->output), positions = {0};
    int output_count = kept.count;
    struct column_list filtered = exprs_columns(arena, plan->scan.filters);
    for (int i = 0; i < filtered.count; i++) {
        int at = columns_find(plan->scan.columns, filtered.items[i]->id);
        if (at >= plan->scan.output_count || !column_set_has(pruning->needed, filtered.items[i]))
            LIST_PUSH(arena, &kept, at);
    }
    pruning->change_count += kept.count != plan->scan.columns.count;
    for (int i = 0; i < kept.count; i++)
        LIST_PUSH(arena, &positions, plan->scan.positions.items[kept.items[i]]);
    plan->scan.columns = pick(arena, plan->scan.columns, kept);
    plan->scan.positions = positions;
    plan->scan.output_count = output_count;
}

static void prune_rows(struct arena *arena, struct pruning *pruning, struct plan *plan)
{
    struct int_list kept = needed_positions(arena, pruning, plan->output);
    if (kept.count == plan->output.count)
        return;
    struct expr_rows rows = {0};
    for (int row = 0; row < plan->rows.count; row++) {
        struct expr_list values = {0};
        for (int i = 0; i < kept.count; i++)
            LIST_PUSH(arena, &values, plan->rows.items[row].items[kept.items[i]]);
        LIST_PUSH(arena, &rows, values);
    }
    plan->rows = rows;
    plan->output = pick(arena, plan->output, kept);
}

static void prune_reader(struct arena *arena, struct pruning *pruning, struct plan *plan)
{
    struct pruned_source *source = memo_get(&pruning->sources_by_address, plan->shared.source);
    struct int_list kept = needed_positions(arena, pruning, plan->output), positions = {0};
    for (int i = 0; i < kept.count; i++) {
        int wanted = plan->shared.positions.items[kept.items[i]];
        if (!source->places[wanted]) {
            LIST_PUSH(arena, &source->positions, wanted);
            source->places[wanted] = source->positions.count;
        }
        LIST_PUSH(arena, &positions, source->places[wanted] - 1);
    }
    plan->output = pick(arena, plan->output, kept);
    plan->shared.source = source->after;
    plan->shared.positions = positions;
}

static const struct plan *prune(struct optimizer *optimizer, const struct plan *plan,
                                struct pruning *pruning);

/* The plan with exactly these of its columns. */
static const struct plan *prune_to(struct optimizer *optimizer, const struct plan *plan,
                                   struct pruning *pruning, struct column_list columns)
{
    need_columns(pruning, columns);
    return plan_select(optimizer->arena, prune(optimizer, plan, pruning), columns, NULL);
}

/* For the nodes whose inputs match their output by position. */
static const struct plan *prune_branches(struct optimizer *optimizer, const struct plan *plan,
                                         struct pruning *pruning)
{
    struct arena *arena = optimizer->arena;
    if (plan->kind == PLAN_RECURSIVE)
        need_columns(pruning, plan->output);
    struct int_list kept = needed_positions(arena, pruning, plan->output);
    struct plan copy = *plan;
    copy.inputs = (struct plan_list){0};
    copy.output = pick(arena, plan->output, kept);
    for (int i = 0; i < plan->inputs.count; i++) {
        const struct plan *input = plan->inputs.items[i];
        LIST_PUSH(arena, &copy.inputs,
                  prune_to(optimizer, input, pruning, pick(arena, input->output, kept)));
    }
    return plan_create(arena, &copy);
}

/* Whether the node passes on its first input's rows, and adds only columns that aren't read. */
static bool is_idle(struct arena *arena, const struct plan *plan, struct pruning *pruning)
{
    if (plan->kind != PLAN_WINDOW &&
        (plan->kind != PLAN_JOIN || (plan->join.type != JOIN_MARK && plan->join.type != JOIN_LEFT)))
        return false;
    for (int i = input_of(plan)->output.count; i < plan->output.count; i++)
        if (column_set_has(pruning->needed, plan->output.items[i]))
            return false;
    return plan->kind == PLAN_WINDOW || plan->join.type == JOIN_MARK ||
           join_side_is_unique(arena, plan, 1);
}

static const struct plan *prune_node(struct optimizer *optimizer, const struct plan *plan,
                                     struct pruning *pruning)
{
    struct arena *arena = optimizer->arena;
    if (plan->kind == PLAN_UNION || plan->kind == PLAN_RECURSIVE)
        return prune_branches(optimizer, plan, pruning);
    if (is_idle(arena, plan, pruning)) {
        pruning->change_count++;
        return prune(optimizer, input_of(plan), pruning);
    }
    struct plan copy = *plan;
    if (plan->kind == PLAN_SCAN)
        prune_scan(arena, pruning, &copy);
    else if (plan->kind == PLAN_VALUES || plan->kind == PLAN_EXPAND)
        prune_rows(arena, pruning, &copy);
    else if (plan->kind == PLAN_SHARED)
        prune_reader(arena, pruning, &copy);
    else if (plan->kind == PLAN_PROJECT)
        prune_assignments(arena, pruning, &copy.projections);
    else if (plan->kind == PLAN_AGGREGATE)
        prune_assignments(arena, pruning, &copy.aggregate.calls);
    else if (plan->kind == PLAN_WINDOW)
        prune_assignments(arena, pruning, &copy.window.calls);
    if (plan->kind == PLAN_AGGREGATE && !copy.aggregate.keys.count && !copy.aggregate.calls.count) {
        pruning->change_count++;
        return plan_unit(arena);
    }
    plan_rewrite_exprs(arena, &(const struct plan *){&copy}, need_root, pruning, NULL);
    const struct plan *inputs[2];
    /* The right input first, because in a lateral join it reads the left one's columns. */
    for (int i = plan->inputs.count - 1; i >= 0; i--)
        inputs[i] = prune(optimizer, plan->inputs.items[i], pruning);
    return plan_with_inputs(arena, &copy, inputs);
}

/* A part that loses nothing stays the same object, with what is known of it. */
static const struct plan *prune(struct optimizer *optimizer, const struct plan *plan,
                                struct pruning *pruning)
{
    int before = pruning->change_count;
    const struct plan *pruned = prune_node(optimizer, plan, pruning);
    return pruning->change_count == before && !(plan->kinds & MATCH(PLAN_SHARED)) ? plan : pruned;
}

static void find_sources(struct arena *arena, const struct plan *plan, struct pruning *pruning)
{
    for (int i = 0; i < plan->inputs.count && plan->kinds & MATCH(PLAN_SHARED); i++)
        find_sources(arena, plan->inputs.items[i], pruning);
    if (plan->kind != PLAN_SHARED || memo_get(&pruning->sources_by_address, plan->shared.source))
        return;
    struct pruned_source *source = NEW(arena, struct pruned_source);
    source->before = plan->shared.source;
    source->after = arena_copy(arena, source->before, sizeof *source->after);
    source->places = NEW_ARRAY(arena, int, source->before->plan->output.count);
    find_sources(arena, source->before->plan, pruning);
    memo_put(&pruning->sources_by_address, source->before, source);
    LIST_PUSH(arena, &pruning->sources, source);
}

static const struct plan *prune_columns(struct optimizer *optimizer, const struct plan *plan)
{
    struct arena *arena = optimizer->arena;
    struct pruning pruning = {column_set_empty(optimizer->planning),
                              .sources_by_address = {.arena = arena}};
    find_sources(arena, plan, &pruning);
    const struct plan *pruned = prune_to(optimizer, plan, &pruning, plan->output);
    for (int i = pruning.sources.count - 1; i >= 0; i--) {
        struct pruned_source *source = pruning.sources.items[i];
        const struct plan *before = source->before->plan;
        source->after->plan =
            prune_to(optimizer, before, &pruning, pick(arena, before->output, source->positions));
    }
    return pruning.change_count ? pruned : plan;
}

const struct rule rule_prune_columns = {"prune_columns", .rewrite = prune_columns,
                                        .order = ROOT_ONLY};
