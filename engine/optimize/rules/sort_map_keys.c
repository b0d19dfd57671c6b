/* Sorts the maps in an aggregate's keys, so that those with the same entries in any order make one
 * group. It comes before `unnest`, whose domains must tell them apart. */
#include "engine/function/cast.h"
#include "engine/optimize/rule.h"

static const struct plan *sort_map_keys(struct optimizer *optimizer, const struct plan *plan)
{
    struct assignments keys = {0};
    bool has_maps = false;
    for (int i = 0; i < plan->aggregate.keys.count; i++) {
        struct assignment key = plan->aggregate.keys.items[i];
        if (!type_is_ordered(key.expr->type)) {
            key.expr = make_call(optimizer, "sort_maps", key.expr, NULL);
            has_maps = true;
        }
        LIST_PUSH(optimizer->arena, &keys, key);
    }
    return has_maps ? plan_aggregate(optimizer->arena, input_of(plan), keys, plan->aggregate.calls)
                    : plan;
}

const struct rule rule_sort_map_keys = {"sort_map_keys", .required = true, .is_local = true,
                                        .rewrite = sort_map_keys, .match = MATCH(PLAN_AGGREGATE)};
