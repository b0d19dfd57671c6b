/* Sorts the maps in the keys of an aggregate or of a window's partitions, so that those with the
 * same entries in any order make one group. It comes before `unnest`, whose domains must tell them
 * apart. */
#include "engine/function/cast.h"
#include "engine/optimize/rule.h"

static const struct expr *sorted_key(struct optimizer *optimizer, const struct expr *key,
                                     bool *has_maps)
{
    if (type_is_ordered(key->type))
        return key;
    *has_maps = true;
    return make_call(optimizer, "sort_maps", key, NULL);
}

static const struct plan *sort_group_keys(struct optimizer *optimizer, const struct plan *plan)
{
    struct assignments keys = {0};
    bool has_maps = false;
    for (int i = 0; i < plan->aggregate.keys.count; i++) {
        struct assignment key = plan->aggregate.keys.items[i];
        key.expr = sorted_key(optimizer, key.expr, &has_maps);
        LIST_PUSH(optimizer->arena, &keys, key);
    }
    return has_maps ? plan_aggregate(optimizer->arena, input_of(plan), keys, plan->aggregate.calls)
                    : plan;
}

static const struct plan *sort_partition_keys(struct optimizer *optimizer, const struct plan *plan)
{
    struct plan window = {PLAN_WINDOW, .window = plan->window};
    window.window.partition_by = (struct expr_list){0};
    bool has_maps = false;
    for (int i = 0; i < plan->window.partition_by.count; i++)
        LIST_PUSH(optimizer->arena, &window.window.partition_by,
                  sorted_key(optimizer, plan->window.partition_by.items[i], &has_maps));
    return has_maps ? plan_over(optimizer->arena, input_of(plan), window) : plan;
}

static const struct plan *sort_map_keys(struct optimizer *optimizer, const struct plan *plan)
{
    return plan->kind == PLAN_WINDOW ? sort_partition_keys(optimizer, plan)
                                     : sort_group_keys(optimizer, plan);
}

const struct rule rule_sort_map_keys = {"sort_map_keys", .required = true, .is_local = true,
                                        .rewrite = sort_map_keys,
                                        .match = MATCH(PLAN_AGGREGATE) | MATCH(PLAN_WINDOW)};
