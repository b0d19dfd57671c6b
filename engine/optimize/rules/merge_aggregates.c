/* Cross-joined aggregates without keys, such as several scalar subqueries, become one aggregate
 * when they read the same tables: first those with equal filters, then others where that pays. */
#include "engine/optimize/cost.h"
#include "engine/optimize/fuse.h"
#include "engine/optimize/rule.h"

/* Each part is tried with every other, so no more than this many are. */
#define PARTS_MAX 64
/* Every FILTER is computed for every row, so one pass takes only so many. */
#define FILTERED_CALLS_MAX 16

static bool is_cross_join(const struct plan *plan)
{
    return plan->kind == PLAN_JOIN && plan->join.type == JOIN_INNER && !plan->join.keys.count &&
           !plan->join.condition && !plan->join.hints[0] && !plan->join.hints[1];
}

static void append_parts(struct arena *arena, const struct plan *plan, struct plan_list *parts)
{
    if (!is_cross_join(plan))
        LIST_PUSH(arena, parts, plan);
    for (int side = 0; side < 2 && is_cross_join(plan); side++)
        append_parts(arena, plan->inputs.items[side], parts);
}

/* One part with the columns of both, or NULL. */
static const struct plan *merge_pair(struct optimizer *optimizer, const struct plan *a,
                                     const struct plan *b, bool by_filters)
{
    struct arena *arena = optimizer->arena;
    const struct plan *parts[] = {a, b}, *cores[2];
    struct assignments projections[2];
    for (int i = 0; i < 2; i++) {
        bool is_project = parts[i]->kind == PLAN_PROJECT;
        cores[i] = is_project ? input_of(parts[i]) : parts[i];
        if (cores[i]->kind != PLAN_AGGREGATE || cores[i]->aggregate.keys.count)
            return NULL;
        projections[i] =
            is_project ? parts[i]->projections : assignments_identity(arena, parts[i]->output);
        for (int at = 0; by_filters && at < cores[i]->aggregate.calls.count; at++)
            if (at + 1 >= FILTERED_CALLS_MAX || cores[i]->aggregate.calls.items[at].expr->distinct)
                return NULL;
    }
    struct map names = {.arena = arena};
    const struct plan *fused = plan_fuse(optimizer, cores[0], cores[1], by_filters, &names);
    if (!fused ||
        (by_filters && cost_total(plan_cost(optimizer, fused)) >
                           cost_total(cost_sum(plan_cost(optimizer, a), plan_cost(optimizer, b)))))
        return NULL;
    for (int i = 0; i < projections[1].count; i++) {
        struct assignment item = projections[1].items[i];
        LIST_PUSH(arena, &projections[0],
                  (struct assignment){item.column, substitute(&names, item.expr)});
    }
    return plan_project(arena, fused, projections[0]);
}

static void merge_parts(struct optimizer *optimizer, struct plan_list *parts, bool by_filters)
{
    int kept = 0;
    for (int i = 0; i < parts->count; i++) {
        const struct plan *merged = NULL;
        for (int at = MAX(kept - PARTS_MAX, 0); at < kept && !merged; at++) {
            merged = merge_pair(optimizer, parts->items[at], parts->items[i], by_filters);
            parts->items[at] = merged ? merged : parts->items[at];
        }
        if (!merged)
            parts->items[kept++] = parts->items[i];
    }
    parts->count = kept;
}

static const struct plan *merge_within(struct optimizer *optimizer, const struct plan *plan,
                                       void *state)
{
    struct arena *arena = optimizer->arena;
    if (!is_cross_join(plan))
        return plan_map_inputs(optimizer, plan, merge_within, state);
    struct plan_list parts = {0};
    append_parts(arena, plan, &parts);
    int count = parts.count;
    merge_parts(optimizer, &parts, false);
    merge_parts(optimizer, &parts, true);
    bool changed = parts.count < count;
    const struct plan *result = NULL;
    for (int i = 0; i < parts.count; i++) {
        const struct plan *part = merge_within(optimizer, parts.items[i], state);
        changed |= part != parts.items[i];
        result = result ? plan_cross(arena, result, part) : part;
    }
    return changed ? plan_select(arena, result, plan->output, NULL) : plan;
}

static const struct plan *merge_aggregates(struct optimizer *optimizer, const struct plan *plan)
{
    return merge_within(optimizer, plan, NULL);
}

const struct rule rule_merge_aggregates = {"merge_aggregates", .rewrite = merge_aggregates,
                                           .match = MATCH(PLAN_AGGREGATE), .order = WHOLE_PLAN};
