/* engine/optimize/rewrite.h: what rules take plans apart and put them together with.
 *
 * Nothing here returns a status. The first failure is kept in the optimizer, the call gives a
 * harmless stand-in, and the driver stops after the rule that was running. */
#pragma once

#include "engine/expr/make.h"
#include "engine/expr/sets.h"
#include "engine/optimize/optimize.h"
#include "engine/plan/make.h"

struct optimizer {
    struct planning *planning;
    struct arena *arena;
    const struct optimizer_settings *settings;
    enum status status;
    struct error *err;
    /* Nodes are immutable, so what is worked out about one is remembered by its address. */
    struct map scan_rows, column_profiles, scan_profiles, physical_plans;
    /* While indexes are chosen: the plan that stands in for a SCAN, by the scan's address. */
    struct map replacements;
    struct map own_costs; /* Of physical nodes. It has an arena only while indexes are chosen. */
    struct walk *walk;    /* Of the rule that is being applied. */
    const struct rule *const *repeated_rules; /* It ends in NULL. */
};

struct optimizer optimizer_start(struct planning *planning,
                                 const struct optimizer_settings *settings, struct error *err);
/* Keeps the first failure, and says whether this status is STATUS_OK. */
bool optimizer_check(struct optimizer *optimizer, enum status status);
/* False once anything has failed, or the job must stop. */
bool optimizer_goes_on(struct optimizer *optimizer);

static inline void *memo_get(const struct map *map, const void *address)
{
    return map_get(map, &address, sizeof address);
}

static inline void memo_put(struct map *map, const void *address, const void *value)
{
    *map_slot(map, &address, sizeof address) = (void *)value;
}

#define LIST_APPEND(arena, list, more)                                                             \
    for (int appended = 0; appended < (more).count; appended++)                                    \
    LIST_PUSH(arena, list, (more).items[appended])

enum sides { SIDES_NONE, SIDES_INSIDE, SIDES_OUTSIDE, SIDES_BOTH };
/* Where the columns that expr reads lie, relative to the set. */
enum sides expr_sides(struct arena *arena, const struct expr *expr, struct column_set set);

static inline bool expr_reads_only(struct arena *arena, const struct expr *expr,
                                   struct column_set set)
{
    return !(expr_sides(arena, expr, set) & SIDES_OUTSIDE);
}

/* Expressions. */

/* Whether it may be computed for any rows, any number of times. */
static inline bool expr_is_safe(const struct expr *expr)
{
    return !(expr->flags & (FUNCTION_CAN_FAIL | FUNCTION_VOLATILE));
}

static inline bool expr_is_column(const struct expr *expr, const struct column *column)
{
    return expr->kind == EXPR_COLUMN && expr->column->id == column->id;
}

static inline bool expr_is_null(const struct expr *expr)
{
    return expr->kind == EXPR_CONSTANT && expr->constant.is_null;
}

static inline bool expr_is_equality(const struct expr *expr)
{
    return expr_is_call(expr, "=") || expr_is_call(expr, "<=>");
}

/* A call with up to two arguments; a and b may be NULL. */
const struct expr *make_call(struct optimizer *optimizer, const char *name, const struct expr *a,
                             const struct expr *b);
const struct expr *make_cast(struct optimizer *optimizer, const struct expr *expr,
                             const struct type *type);
/* A condition that can't fail, and is true wherever this one is true or fails. */
const struct expr *make_passing_errors(struct optimizer *optimizer, const struct expr *condition);

/* The name of the comparison that means the same with its operands exchanged, or NULL if expr
 * isn't one of = != < <= > >= <=>. */
const char *comparison_mirror(const struct expr *expr);

struct expr_list conjuncts_of(struct arena *arena, const struct expr *expr);
struct expr_list args_of(const struct expr *expr);
/* The position of an equal expression, or -1. */
int exprs_find(struct expr_list exprs, const struct expr *expr);
/* Whether expr would add nothing to the list, as far as its recent items show. */
bool exprs_repeat(struct expr_list exprs, const struct expr *expr);
/* The AND of the terms, or NULL for none. */
const struct expr *condition_of(struct arena *arena, struct expr_list terms);

/* Substitutions: maps from columns to the expressions that replace them. */

void substitution_add(struct map *substitution, const struct column *column,
                      const struct expr *expr);
const struct expr *substitution_get(const struct map *substitution, const struct column *column);
struct map substitution_of(struct arena *arena, struct assignments assignments);
/* From each column to the one at the same position. */
struct map substitution_between(struct arena *arena, struct column_list from,
                                struct column_list to);
const struct expr *substitute(const struct map *substitution, const struct expr *expr);
struct expr_list substitute_all(const struct map *substitution, struct expr_list exprs);
/* Whether it would put an expression that can fail inside a TRY. */
bool substitution_hides_error(const struct map *substitution, const struct expr *expr);
/* In the node's own expressions. */
const struct plan *substitute_node(const struct map *substitution, const struct plan *plan);

/* Lists of assignments. */

/* The expression assigned to the column, or NULL. */
const struct expr *assignments_get(struct assignments assignments, const struct column *column);
/* Returns a recent column that holds expr, or else adds a new one with that name. */
const struct column *assignments_intern(struct optimizer *optimizer,
                                        struct assignments *assignments, const char *name,
                                        const struct expr *expr);
struct expr_list assignments_exprs(struct arena *arena, struct assignments assignments);

/* Plans. */

static inline struct plan_notes *plan_notes(const struct plan *plan)
{
    return (struct plan_notes *)&plan->notes;
}

static inline const struct plan *input_of(const struct plan *plan)
{
    return plan->inputs.items[0];
}

static inline const struct plan *right_of(const struct plan *plan)
{
    return plan->inputs.items[1];
}

typedef const struct plan *plan_map_fn(struct optimizer *optimizer, const struct plan *plan,
                                       void *state);
/* The node over what `map` makes of each input; the node itself if none changes. */
const struct plan *plan_map_inputs(struct optimizer *optimizer, const struct plan *plan,
                                   plan_map_fn *map, void *state);
const struct plan *plan_with_input(struct arena *arena, const struct plan *plan, int position,
                                   const struct plan *input);
const struct plan *plan_filter_terms(struct arena *arena, const struct plan *input,
                                     struct expr_list terms);
/* Exactly these columns, each from the substitution (which may be NULL) or else from the input. */
const struct plan *plan_select(struct arena *arena, const struct plan *input,
                               struct column_list columns, const struct map *substitution);
/* Wraps a plan so that several nodes can read it. */
struct shared_plan *plan_share(struct optimizer *optimizer, const struct plan *plan);
/* Gives a shared plan's columns as these, by position. */
const struct plan *plan_read_as(struct optimizer *optimizer, const struct shared_plan *source,
                                struct column_list columns);
/* The same plan, with a new column in place of each that it defines. */
const struct plan *plan_clone(struct optimizer *optimizer, const struct plan *plan);

/* Joins. */

/* A right or full join with its inputs exchanged, and so with its columns in another order. */
const struct plan *join_mirrored(struct arena *arena, const struct plan *plan);
/* Whether the term is an equality between the left columns and others, and so the key that it is.
 */
bool join_key_of(struct arena *arena, const struct expr *term, struct column_set left,
                 struct join_key *key);
/* Adds terms to the join, as keys where they can be, and otherwise at the end of its condition. */
void join_add_terms(struct optimizer *optimizer, struct join *join, const struct plan *left,
                    struct expr_list terms);
/* The comparison that a key stands for. */
const struct expr *join_key_term(struct optimizer *optimizer, struct join_key key);

static inline const struct expr *join_key_side(struct join_key key, int side)
{
    return side ? key.right : key.left;
}

/* Whether a row of that input (0 for the left) can affect the result without having a match. */
bool join_preserves(const struct join *join, int side);
/* Whether that input's columns are NULL in the rows that the other has no match for. */
bool join_pads(const struct join *join, int side);
/* Whether the result has the right input's columns. */
bool join_yields_right(const struct join *join);
/* Whether it has NULLS_UNKNOWN keys. */
bool join_is_null_aware(const struct join *join);
