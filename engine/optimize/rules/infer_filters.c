/* a.k = b.k AND a.k < 5 => also b.k < 5 */
#include "engine/optimize/rule.h"

/* Each of a chain of joins looks down it, and so only this far. */
#define NODES_EXAMINED 64

/* Collects what is known of a column, as conditions on `subject`. */
struct facts {
    struct optimizer *optimizer;
    const struct expr *subject;
    struct expr_list terms;
    int depth;
};

static void add_fact(struct facts *facts, const struct expr *term)
{
    if (!exprs_repeat(facts->terms, term))
        LIST_PUSH(facts->optimizer->arena, &facts->terms, term);
}

static void add_terms(struct facts *facts, struct expr_list terms, const struct column *column)
{
    for (int i = 0; i < terms.count; i++) {
        if (!expr_only_compares(terms.items[i], column))
            continue;
        struct map names = {.arena = facts->optimizer->arena};
        substitution_add(&names, column, facts->subject);
        add_fact(facts, substitute(&names, terms.items[i]));
    }
}

static void collect(struct facts *facts, const struct plan *plan, const struct expr *expr);

static void collect_from_join(struct facts *facts, const struct plan *plan, const struct expr *expr)
{
    int side = columns_find(input_of(plan)->output, expr->column->id) < 0;
    if (join_pads(&plan->join, side) || (side && !join_yields_right(&plan->join)))
        return;
    collect(facts, plan->inputs.items[side], expr);
    for (int i = 0; i < plan->join.keys.count && !join_preserves(&plan->join, side); i++) {
        struct join_key key = plan->join.keys.items[i];
        if (expr_equal(join_key_side(key, side), expr)) {
            collect(facts, plan->inputs.items[!side], join_key_side(key, !side));
            return;
        }
    }
}

static void collect(struct facts *facts, const struct plan *plan, const struct expr *expr)
{
    if (expr && expr->kind == EXPR_CONSTANT && !expr_is_null(expr) && !type_is_nested(expr->type))
        add_fact(facts, make_call(facts->optimizer, "=", facts->subject, expr));
    if (!expr || expr->kind != EXPR_COLUMN || facts->depth == NODES_EXAMINED)
        return;
    facts->depth++;
    switch (plan->kind) {
    case PLAN_SCAN:
        add_terms(facts, plan->scan.filters, expr->column);
        break;
    case PLAN_FILTER:
        add_terms(facts, conjuncts_of(facts->optimizer->arena, plan->condition), expr->column);
        collect(facts, input_of(plan), expr);
        break;
    case PLAN_PROJECT:
        collect(facts, input_of(plan), assignments_get(plan->projections, expr->column));
        break;
    case PLAN_AGGREGATE:
        collect(facts, input_of(plan), assignments_get(plan->aggregate.keys, expr->column));
        break;
    case PLAN_JOIN:
        collect_from_join(facts, plan, expr);
        break;
    case PLAN_WINDOW:
    case PLAN_SORT:
    case PLAN_LIMIT:
    case PLAN_TOP_N:
        collect(facts, input_of(plan), expr);
        break;
    default:
        break;
    }
    facts->depth--;
}

/* The filters for one input that follow from what is known of the other. */
static struct expr_list inferred_for(struct optimizer *optimizer, const struct plan *plan, int side)
{
    struct expr_list terms = {0};
    for (int i = 0; i < plan->join.keys.count; i++) {
        struct join_key key = plan->join.keys.items[i];
        struct facts facts = {optimizer, join_key_side(key, side)};
        if (key.nulls == NULLS_UNKNOWN || !expr_is_safe(facts.subject))
            continue;
        collect(&facts, plan->inputs.items[side], facts.subject);
        int known_count = facts.terms.count;
        collect(&facts, plan->inputs.items[!side], join_key_side(key, !side));
        for (int j = known_count; j < facts.terms.count; j++)
            LIST_PUSH(optimizer->arena, &terms, facts.terms.items[j]);
    }
    return terms;
}

static const struct plan *infer_filters(struct optimizer *optimizer, const struct plan *plan)
{
    for (int side = 0; side < 2; side++) {
        if (join_preserves(&plan->join, side))
            continue;
        struct expr_list terms = inferred_for(optimizer, plan, side);
        plan = plan_with_input(optimizer->arena, plan, side,
                               push_terms(optimizer, plan->inputs.items[side], terms));
    }
    return plan;
}

const struct rule rule_infer_filters = {"infer_filters", .rewrite = infer_filters,
                                        .match = MATCH(PLAN_JOIN), .order = TOP_DOWN};
