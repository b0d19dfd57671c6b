/* engine/optimize/rule.h: rewrite rules. Each has a file in rules/ and a place in logical.c.
 *
 * A rule returns its argument when it doesn't apply. Otherwise the result has the same output
 * columns, in the same order, the same rows, and no error that the original wouldn't raise. */
#pragma once

#include "engine/optimize/properties.h"

enum rule_order {
    BOTTOM_UP,
    TOP_DOWN,   /* The walk goes on into the inputs of what the rule returned. */
    WHOLE_PLAN, /* For the root, and that of each shared plan, if a node in it matches. */
    ROOT_ONLY,  /* The rule sees to shared plans itself. */
};

struct rule {
    const char *name;
    bool required; /* Plans can't run without it. */
    /* Either this, for each subexpression of each node, arguments first, */
    const struct expr *(*rewrite_expr)(struct optimizer *optimizer, const struct expr *expr);
    /* or this, for the nodes whose kinds are in `match`. */
    const struct plan *(*rewrite)(struct optimizer *optimizer, const struct plan *plan);
    unsigned match;
    enum rule_order order;
    bool is_local; /* Spark has its own way to the same end, or would lose by this one. */
};

/* Physical planning applies this one. Only logical.c knows the others. */
extern const struct rule rule_prune_fields;

/* Applies the rule once throughout the plan, and adds its name to the list if that changes it. */
enum status rule_apply(struct optimizer *optimizer, const struct rule *rule,
                       const struct plan **plan, struct name_list *names);

/* For a TOP_DOWN rule while it runs: the part of the plan, as the rule's walk would leave it. */
const struct plan *rule_apply_early(struct optimizer *optimizer, const struct plan *part);

/* Filters the plan by the terms, each as far down as it can go. */
const struct plan *push_terms(struct optimizer *optimizer, const struct plan *plan,
                              struct expr_list terms);

/* Fails with STATUS_INTERNAL if a node reads a column that nothing supplies, or if types clash. */
enum status plan_validate(struct arena *arena, const struct plan *plan, struct error *err);
