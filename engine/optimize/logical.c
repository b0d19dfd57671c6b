/* engine/optimize/logical.c: the order of the rules, and the driver that applies them. */
#include "engine/optimize/rule.h"

/* Rules undo none of each other's work, so this only bounds the time spent on a huge plan. */
#define PHASE_MAX_ROUNDS 16
/* Every later step recurses, and execution the most: a join takes about 3 KiB of stack to start
 * the one below it and to pass rows up. The limit on a statement's nesting doesn't see to this one,
 * since subqueries that stand side by side become joins on top of each other. */
#define PLAN_MAX_HEIGHT 20000
_Static_assert(WORK_STACK_BYTES / PLAN_MAX_HEIGHT >= 12 * KIB, "room for sanitizers and spilling");

/* One rule's pass over a plan. */
struct walk {
    struct optimizer *optimizer;
    const struct rule *rule;
    uint32_t bit;       /* The rule's in a node's settled_rules, or 0. */
    unsigned kinds;     /* The nodes that it has to reach. */
    struct map sources; /* What each shared plan has become. */
    int depth;
};

static enum status rewrite_subexpr(void *state, const struct expr **expr, struct error *err)
{
    struct walk *walk = state;
    (void)err;
    *expr = walk->rule->rewrite_expr(walk->optimizer, *expr);
    return walk->optimizer->status;
}

static enum status rewrite_root_expr(void *state, const struct expr **expr, struct error *err)
{
    struct walk *walk = state;
    if (!(*expr)->arg_count && (*expr)->kind != EXPR_CALL)
        return STATUS_OK;
    return expr_rewrite(walk->optimizer->arena, expr, rewrite_subexpr, walk, err);
}

static const struct plan *apply_to_node(struct walk *walk, const struct plan *plan)
{
    struct optimizer *optimizer = walk->optimizer;
    if (walk->rule->rewrite_expr)
        plan_rewrite_exprs(optimizer->arena, &plan, rewrite_root_expr, walk, optimizer->err);
    else if (walk->rule->match & MATCH(plan->kind))
        plan = walk->rule->rewrite(optimizer, plan);
    return plan;
}

static const struct plan *walk_root(struct walk *walk, const struct plan *plan);

static const struct plan *walk_shared(struct walk *walk, const struct plan *plan)
{
    struct arena *arena = walk->optimizer->arena;
    const struct shared_plan *source = plan->shared.source;
    const struct shared_plan *result = memo_get(&walk->sources, source);
    if (!result) {
        struct shared_plan copy = {source->name, walk_root(walk, source->plan)};
        result = copy.plan == source->plan ? source : arena_copy(arena, &copy, sizeof copy);
        memo_put(&walk->sources, source, result);
    }
    if (result == source)
        return plan;
    struct plan reader = *plan;
    reader.shared.source = result;
    return plan_create(arena, &reader);
}

static bool check_height(struct optimizer *optimizer, int height)
{
    return height <= PLAN_MAX_HEIGHT ||
           optimizer_check(
               optimizer,
               error_set(optimizer->err, STATUS_NESTING_TOO_DEEP,
                         "Each subquery in an expression is a join above those before it. Store an "
                         "inner query's rows with CREATE TABLE ... AS.",
                         "the statement's plan is more than %d operators deep", PLAN_MAX_HEIGHT));
}

static const struct plan *walk_node(struct optimizer *optimizer, const struct plan *plan,
                                    void *state)
{
    struct walk *walk = state;
    const struct plan *before = plan;
    if (!(plan->kinds & walk->kinds) || (plan->notes.settled_rules & walk->bit) ||
        !optimizer_goes_on(optimizer) || !check_height(optimizer, walk->depth + plan->height))
        return plan;
    if (walk->rule->order == TOP_DOWN)
        plan = apply_to_node(walk, plan);
    walk->depth++;
    plan = plan->kind == PLAN_SHARED ? walk_shared(walk, plan)
                                     : plan_map_inputs(optimizer, plan, walk_node, walk);
    walk->depth--;
    if (walk->rule->order == BOTTOM_UP)
        plan = apply_to_node(walk, plan);
    if (plan == before)
        plan_notes(plan)->settled_rules |= walk->bit;
    return plan;
}

static const struct plan *walk_root(struct walk *walk, const struct plan *plan)
{
    if (walk->rule->order == ROOT_ONLY)
        return walk->rule->rewrite(walk->optimizer, plan);
    plan = walk_node(walk->optimizer, plan, walk);
    bool applies = walk->rule->order == WHOLE_PLAN && (plan->kinds & walk->rule->match) &&
                   walk->optimizer->status == STATUS_OK;
    return applies ? walk->rule->rewrite(walk->optimizer, plan) : plan;
}

const struct plan *rule_apply_early(struct optimizer *optimizer, const struct plan *part)
{
    return walk_node(optimizer, part, optimizer->walk);
}

static void record(struct arena *arena, struct name_list *names, const char *name)
{
    for (int i = 0; i < names->count; i++)
        if (names->items[i] == name)
            return;
    LIST_PUSH(arena, names, name);
}

/* Only the rules that are repeated have one. */
static uint32_t bit_of(const struct optimizer *optimizer, const struct rule *rule)
{
    for (int i = 0; optimizer->repeated_rules && optimizer->repeated_rules[i] && i < 32; i++)
        if (optimizer->repeated_rules[i] == rule)
            return 1U << i;
    return 0;
}

enum status rule_apply(struct optimizer *optimizer, const struct rule *rule,
                       const struct plan **plan, struct name_list *names)
{
    if ((optimizer->settings->required_rules_only && !rule->required) ||
        (optimizer->settings->is_for_spark && rule->is_local))
        return STATUS_OK;
    unsigned kinds = rule->rewrite_expr ? MATCH_ANY : rule->order == WHOLE_PLAN ? 0 : rule->match;
    struct walk walk = {optimizer,
                        rule,
                        bit_of(optimizer, rule),
                        kinds | MATCH(PLAN_SHARED),
                        {.arena = optimizer->arena}};
    optimizer->walk = &walk;
    const struct plan *result = walk_root(&walk, *plan);
    optimizer->walk = NULL;
    if (optimizer->status == STATUS_OK)
        check_height(optimizer, result->height);
    TRY(optimizer->status);
    if (result == *plan)
        return STATUS_OK;
    *plan = result;
    record(optimizer->arena, names, rule->name);
#ifdef __SANITIZE_ADDRESS__
    if (plan_validate(optimizer->arena, result, optimizer->err) != STATUS_OK)
        return error_prefix(optimizer->err, "after rule %s", rule->name);
#endif
    return work_check(optimizer->planning->work, optimizer->err);
}

/* Goes through the rules, which end in NULL, until a round changes nothing or was the last. */
static enum status run_phase(struct optimizer *optimizer, const struct rule *const *rules,
                             int max_rounds, const struct plan **plan, struct name_list *names)
{
    int count = 0;
    while (rules[count])
        count++;
    for (int step = 0, idle_steps = 0; step < count * max_rounds && idle_steps < count; step++) {
        const struct plan *before = *plan;
        TRY(rule_apply(optimizer, rules[step % count], plan, names));
        idle_steps = *plan == before ? idle_steps + 1 : 0;
    }
    return STATUS_OK;
}

/* The rule_NAME of a file in rules/, which needs no other declaration. */
#define RULE(name)                                                                                 \
    ({                                                                                             \
        extern const struct rule rule_##name;                                                      \
        &rule_##name;                                                                              \
    })

enum status optimize_logical(struct planning *planning, const struct optimizer_settings *settings,
                             const struct plan **plan, struct name_list *rules, struct error *err)
{
    const struct rule *const opening[] = {RULE(subqueries_to_joins),
                                          RULE(key_random_numbers),
                                          RULE(sort_map_keys),
                                          RULE(prune_columns),
                                          RULE(fold_constants),
                                          RULE(simplify),
                                          RULE(factor_disjunctions),
                                          RULE(mark_to_semi_join),
                                          RULE(decorrelate),
                                          RULE(unnest),
                                          NULL};
    const struct rule *const simplifying[] = {RULE(fold_constants),
                                              RULE(simplify),
                                              RULE(unwrap_casts),
                                              RULE(factor_disjunctions),
                                              RULE(extract_join_keys),
                                              RULE(push_filters),
                                              RULE(push_join_conditions),
                                              RULE(mark_to_semi_join),
                                              RULE(outer_to_inner_join),
                                              RULE(outer_to_anti_join),
                                              RULE(simplify_joins),
                                              RULE(propagate_empty),
                                              RULE(simplify_aggregates),
                                              RULE(merge_projects),
                                              RULE(merge_unions),
                                              RULE(remove_sorts),
                                              RULE(push_limits),
                                              RULE(top_n),
                                              NULL};
    const struct rule *const deriving[] = {RULE(derive_filters), RULE(infer_filters),
                                           RULE(prune_columns), NULL};
    const struct rule *const by_estimates[] = {RULE(merge_aggregates),
                                               RULE(narrow_aggregates),
                                               RULE(order_joins),
                                               RULE(merge_projects),
                                               RULE(share_subplans),
                                               RULE(cascade_grouping_sets),
                                               RULE(merge_projects),
                                               RULE(push_aggregates),
                                               RULE(merge_projects),
                                               RULE(share_subplans),
                                               RULE(prune_columns),
                                               RULE(merge_projects),
                                               NULL};
    struct optimizer optimizer = optimizer_start(planning, settings, err);
    optimizer.repeated_rules = simplifying;
    TRY(run_phase(&optimizer, opening, 1, plan, rules));
    TRY(run_phase(&optimizer, simplifying, PHASE_MAX_ROUNDS, plan, rules));
    TRY(run_phase(&optimizer, deriving, 1, plan, rules));
    TRY(run_phase(&optimizer, simplifying, PHASE_MAX_ROUNDS, plan, rules));
    if (settings->before_estimates)
        settings->before_estimates(settings->state, *plan);
    TRY(run_phase(&optimizer, by_estimates, 1, plan, rules));
    return plan_validate(planning->arena, *plan, err);
}
