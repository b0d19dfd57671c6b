/* engine/optimize/estimate.h: guesses at the sizes of logical plans. They choose between plans
 * that give the same answer, and decide nothing else. */
#pragma once

#include "engine/optimize/properties.h"

/* The values of an expression over a plan's rows. */
struct profile {
    double distinct;
    double domain;  /* Distinct values before any filter or join removed rows. */
    bool has_range; /* Of a number or a time, before any filter. */
    double low, high;
    /* The node whose rows the values come from, how many it has before any filter, and how many
     * of them are left. Columns of one origin have no more combinations than that. */
    const struct plan *origin;
    double origin_rows, origin_rows_left;
};

/* At least 1. */
double estimate_rows(struct optimizer *optimizer, const struct plan *plan);
struct profile estimate_values(struct optimizer *optimizer, const struct plan *plan,
                               const struct expr *expr);
/* From the types alone. */
double estimate_row_bytes(struct column_list columns);

/* The share of the rows, or of the pairs of rows, of these inputs for which it is true. */
double estimate_selectivity(struct optimizer *optimizer, struct plan_list inputs,
                            const struct expr *condition);
/* The share of all pairs of rows in which each left key equals its right key. */
double estimate_key_match(const struct profile *left, const struct profile *right, int count);

struct match_shares {
    double all; /* The share of all pairs of rows whose keys are equal. */
    double one; /* The same for the most selective key alone, which is what a scan can test. */
};
struct match_shares estimate_join_match(struct optimizer *optimizer, const struct plan *join);

/* A number, date or time as a point on the scale of profiles' ranges. */
bool value_as_number(const struct value *value, double *number);
