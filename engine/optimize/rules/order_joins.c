/* Puts each tree of inner joins in its cheapest order. Left, semi, anti and mark joins move within
 * the tree too, so a selective one runs early and any other late. */
#include "engine/optimize/join_graph.h"
#include "engine/optimize/rule.h"

/* The member from the largest table, where a run-time filter on it saves the most. */
static const struct expr *representative(const struct key_class *class, uint64_t relations)
{
    const struct class_member *best = NULL;
    for (int i = 0; i < class->members.count; i++) {
        const struct class_member *member = &class->members.items[i];
        if ((relations >> member->relation & 1) &&
            (!best || member->profile.origin_rows > best->profile.origin_rows))
            best = member;
    }
    return best ? best->expr : NULL;
}

static const struct plan *build_relation(struct optimizer *optimizer,
                                         const struct join_graph *graph, int relation)
{
    struct expr_list terms = {0};
    if (graph->relations.items[relation].join)
        return graph->relations.items[relation].plan;
    for (int at = 0; at < graph->classes.count; at++) {
        const struct key_class *class = &graph->classes.items[at];
        const struct expr *first = representative(class, 1ULL << relation);
        for (int i = 0; i < class->members.count; i++)
            if (class->members.items[i].relation == relation &&
                class->members.items[i].expr != first)
                LIST_PUSH(optimizer->arena, &terms,
                          make_call(optimizer, "=", first, class->members.items[i].expr));
    }
    for (int i = 0; i < graph->predicates.count; i++)
        if (graph->predicates.items[i].required == 1ULL << relation)
            LIST_PUSH(optimizer->arena, &terms, graph->predicates.items[i].expr);
    return push_terms(optimizer, graph->relations.items[relation].plan, terms);
}

/* Spark sorts both inputs by the keys, which is quick only while the first tells the rows apart. */
static void lead_with_widest(struct optimizer *optimizer, const struct plan *left,
                             struct join_keys keys)
{
    for (int i = 1; i < keys.count; i++) {
        struct join_key first = keys.items[0], key = keys.items[i];
        if (estimate_values(optimizer, left, key.left).domain >
            estimate_values(optimizer, left, first.left).domain)
            keys.items[0] = key, keys.items[i] = first;
    }
}

static const struct plan *build(struct optimizer *optimizer, const struct join_graph *graph,
                                const struct join_tree *tree)
{
    struct arena *arena = optimizer->arena;
    if (!tree->left)
        return build_relation(optimizer, graph, __builtin_ctzll(tree->relations));
    uint64_t a = tree->left->relations, b = tree->right->relations;
    const struct plan *left = build(optimizer, graph, tree->left);
    const struct plan *right = build(optimizer, graph, tree->right);
    const struct plan *dependent =
        tree->right->left ? NULL : graph->relations.items[__builtin_ctzll(b)].join;
    struct expr_list terms = {0};
    for (int i = 0; i < graph->predicates.count; i++) {
        const struct join_predicate *predicate = &graph->predicates.items[i];
        if (predicate_joins(predicate, a, b) || (dependent && predicate->required == b))
            LIST_PUSH(arena, &terms, predicate->expr);
    }
    if (dependent)
        return plan_filter_terms(arena, plan_join(arena, left, right, dependent->join), terms);
    struct join join = {JOIN_INNER};
    for (int i = 0; i < graph->classes.count; i++) {
        struct join_key key = {representative(&graph->classes.items[i], a),
                               representative(&graph->classes.items[i], b), NULLS_DIFFER};
        if (key.left && key.right)
            LIST_PUSH(arena, &join.keys, key);
    }
    if (optimizer->settings->is_for_spark)
        lead_with_widest(optimizer, left, join.keys);
    join_add_terms(optimizer, &join, left, terms);
    return plan_join(arena, left, right, join);
}

static const struct plan *order_within(struct optimizer *optimizer, const struct plan *plan,
                                       void *state)
{
    struct arena *arena = optimizer->arena;
    if (!join_graph_accepts(arena, plan))
        return plan_map_inputs(optimizer, plan, order_within, state);
    struct join_graph graph = join_graph_of(optimizer, plan, order_within);
    if (!optimizer_goes_on(optimizer))
        return plan;
    const struct plan *ordered = build(optimizer, &graph, join_graph_order(optimizer, &graph));
    return plan_select(arena, ordered, plan->output, &graph.aliases);
}

static const struct plan *order_joins(struct optimizer *optimizer, const struct plan *plan)
{
    return order_within(optimizer, plan, NULL);
}

const struct rule rule_order_joins = {"order_joins", .rewrite = order_joins,
                                      .match = MATCH(PLAN_JOIN), .order = WHOLE_PLAN};
