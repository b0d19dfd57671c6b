/* engine/optimize/nodes.c: new plan nodes, copies of plans, and the parts of joins. */
#include "engine/optimize/rewrite.h"

const struct plan *plan_map_inputs(struct optimizer *optimizer, const struct plan *plan,
                                   plan_map_fn *map, void *state)
{
    const struct plan **inputs = NULL;
    for (int i = 0; i < plan->inputs.count; i++) {
        const struct plan *input = map(optimizer, plan->inputs.items[i], state);
        if (input == plan->inputs.items[i])
            continue;
        if (!inputs)
            inputs = arena_copy(optimizer->arena, plan->inputs.items,
                                sizeof *inputs * plan->inputs.count);
        inputs[i] = input;
    }
    return inputs ? plan_with_inputs(optimizer->arena, plan, inputs) : plan;
}

const struct plan *plan_with_input(struct arena *arena, const struct plan *plan, int position,
                                   const struct plan *input)
{
    if (plan->inputs.items[position] == input)
        return plan;
    const struct plan **inputs =
        arena_copy(arena, plan->inputs.items, sizeof *inputs * plan->inputs.count);
    inputs[position] = input;
    return plan_with_inputs(arena, plan, inputs);
}

const struct plan *plan_filter_terms(struct arena *arena, const struct plan *input,
                                     struct expr_list terms)
{
    return plan_filter(arena, input, condition_of(arena, terms));
}

const struct plan *plan_select(struct arena *arena, const struct plan *input,
                               struct column_list columns, const struct map *substitution)
{
    bool is_same = columns.count == input->output.count;
    for (int i = 0; i < columns.count && is_same; i++)
        is_same = input->output.items[i]->id == columns.items[i]->id &&
                  !substitution_get(substitution, columns.items[i]);
    if (is_same)
        return input;
    struct assignments projections = {0};
    for (int i = 0; i < columns.count; i++) {
        const struct column *column = columns.items[i];
        const struct expr *expr = substitution_get(substitution, column);
        LIST_PUSH(arena, &projections,
                  (struct assignment){column, expr ? expr : expr_column(arena, column)});
    }
    return plan_project(arena, input, projections);
}

struct shared_plan *plan_share(struct optimizer *optimizer, const struct plan *plan)
{
    struct shared_plan *source = NEW(optimizer->arena, struct shared_plan);
    source->name = arena_printf(optimizer->arena, "shared#%d", optimizer->planning->next_id++);
    source->plan = plan;
    return source;
}

const struct plan *plan_read_as(struct optimizer *optimizer, const struct shared_plan *source,
                                struct column_list columns)
{
    const struct plan *reader = plan_read_shared(optimizer->planning, source);
    struct map names = substitution_between(optimizer->arena, columns, reader->output);
    return plan_select(optimizer->arena, reader, columns, &names);
}

static const struct column *renamed(struct optimizer *optimizer, struct map *names,
                                    const struct column *column)
{
    const struct expr *known = substitution_get(names, column);
    if (known)
        return known->column;
    const struct column *clone = column_clone(optimizer->planning, column);
    substitution_add(names, column, expr_column(optimizer->arena, clone));
    return clone;
}

static void rename_columns(struct optimizer *optimizer, struct map *names,
                           struct column_list *columns)
{
    struct column_list result = {0};
    for (int i = 0; i < columns->count; i++)
        LIST_PUSH(optimizer->arena, &result, renamed(optimizer, names, columns->items[i]));
    *columns = result;
}

static void rename_assigned(struct optimizer *optimizer, struct map *names,
                            struct assignments *assignments)
{
    struct assignments result = {0};
    for (int i = 0; i < assignments->count; i++) {
        struct assignment item = assignments->items[i];
        item.column = renamed(optimizer, names, item.column);
        LIST_PUSH(optimizer->arena, &result, item);
    }
    *assignments = result;
}

static const struct plan *clone_node(struct optimizer *optimizer, const struct plan *plan,
                                     void *names)
{
    struct plan copy = *plan_map_inputs(optimizer, plan, clone_node, names);
    switch (copy.kind) {
    case PLAN_SCAN:
        rename_columns(optimizer, names, &copy.scan.columns);
        break;
    case PLAN_PROJECT:
        rename_assigned(optimizer, names, &copy.projections);
        break;
    case PLAN_JOIN:
        if (copy.join.type == JOIN_MARK)
            copy.join.mark = renamed(optimizer, names, copy.join.mark);
        break;
    case PLAN_AGGREGATE:
        rename_assigned(optimizer, names, &copy.aggregate.keys);
        rename_assigned(optimizer, names, &copy.aggregate.calls);
        break;
    case PLAN_WINDOW:
        rename_assigned(optimizer, names, &copy.window.calls);
        break;
    case PLAN_GENERATE:
        rename_columns(optimizer, names, &copy.generate.columns);
        break;
    default:
        rename_columns(optimizer, names, &copy.output);
    }
    return substitute_node(names, plan_create(optimizer->arena, &copy));
}

const struct plan *plan_clone(struct optimizer *optimizer, const struct plan *plan)
{
    return clone_node(optimizer, plan, &(struct map){.arena = optimizer->arena});
}

const struct plan *join_mirrored(struct arena *arena, const struct plan *plan)
{
    struct join join = {plan->join.type == JOIN_RIGHT ? JOIN_LEFT : JOIN_FULL,
                        .condition = plan->join.condition,
                        .hints = {plan->join.hints[1], plan->join.hints[0]}};
    for (int i = 0; i < plan->join.keys.count; i++) {
        struct join_key key = plan->join.keys.items[i];
        LIST_PUSH(arena, &join.keys, (struct join_key){key.right, key.left, key.nulls});
    }
    return plan_join(arena, right_of(plan), input_of(plan), join);
}

bool join_key_of(struct arena *arena, const struct expr *term, struct column_set left,
                 struct join_key *key)
{
    if (!expr_is_equality(term) || (term->flags & FUNCTION_VOLATILE))
        return false;
    const struct expr *a = term->args[0], *b = term->args[1];
    enum sides a_sides = expr_sides(arena, a, left), b_sides = expr_sides(arena, b, left);
    enum key_nulls nulls = expr_is_call(term, "<=>") ? NULLS_EQUAL : NULLS_DIFFER;
    *key =
        a_sides == SIDES_INSIDE ? (struct join_key){a, b, nulls} : (struct join_key){b, a, nulls};
    return a_sides && b_sides && (a_sides ^ b_sides) == SIDES_BOTH && type_equal(a->type, b->type);
}

/* A number that overflows its type equals no value of that type, so as a key it may as well be
 * NULL. Returns a key that can't fail and matches the same rows, or NULL. */
static const struct expr *without_overflow(struct optimizer *optimizer, const struct expr *key)
{
    if (expr_is_safe(key))
        return key;
    if (!(expr_is_call(key, "+") || expr_is_call(key, "-") || expr_is_call(key, "*")) ||
        !expr_is_safe(key->args[0]) || !expr_is_safe(key->args[1]))
        return NULL;
    return expr_try(optimizer->arena, key);
}

/* Makes a key that can fail raise no error that the earlier terms and keys would have prevented. */
static bool make_key_safe(struct optimizer *optimizer, struct join_key *key,
                          struct expr_list earlier, bool has_keys, struct column_set left)
{
    if (expr_is_safe(key->left) && expr_is_safe(key->right))
        return true;
    if (key->nulls != NULLS_DIFFER || (!expr_is_safe(key->left) && !expr_is_safe(key->right)))
        return false;
    const struct expr **failing = expr_is_safe(key->left) ? &key->right : &key->left;
    const struct expr *safe = without_overflow(optimizer, *failing);
    if (!safe && !has_keys && earlier.count) {
        /* Earlier terms that read only the key's own input can guard it there. */
        const struct expr *guard = expr_and(optimizer->arena, earlier);
        if (!(guard->flags & FUNCTION_VOLATILE) && expr_sides(optimizer->arena, guard, left) ==
                                                       expr_sides(optimizer->arena, *failing, left))
            safe = expr_when(optimizer->arena, guard, *failing);
    }
    *failing = safe;
    return safe;
}

static void add_key(struct arena *arena, struct join *join, struct join_key key)
{
    for (int i = first_recent(join->keys.count); i < join->keys.count; i++) {
        struct join_key other = join->keys.items[i];
        if (other.nulls == key.nulls && expr_equal(other.left, key.left) &&
            expr_equal(other.right, key.right))
            return;
    }
    LIST_PUSH(arena, &join->keys, key);
}

void join_add_terms(struct optimizer *optimizer, struct join *join, const struct plan *left,
                    struct expr_list terms)
{
    struct arena *arena = optimizer->arena;
    struct expr_list rest = conjuncts_of(arena, join->condition), all = rest;
    LIST_APPEND(arena, &all, terms);
    struct column_list read = exprs_columns(arena, all);
    struct column_list others = columns_missing(arena, read, left->output);
    struct column_set left_columns = column_set_of(arena, columns_missing(arena, read, others));
    for (int i = 0; i < terms.count; i++) {
        struct join_key key;
        /* Keys are computed for every row, which one that can fail may be only if nothing stands
         * before it. */
        bool is_first = !i && !join->keys.count && !rest.count;
        if (join_key_of(arena, terms.items[i], left_columns, &key) &&
            (is_first || make_key_safe(optimizer, &key, rest, join->keys.count, left_columns)))
            add_key(arena, join, key);
        else
            LIST_PUSH(arena, &rest, terms.items[i]);
    }
    join->condition = condition_of(arena, rest);
}

const struct expr *join_key_term(struct optimizer *optimizer, struct join_key key)
{
    return make_call(optimizer, key.nulls == NULLS_EQUAL ? "<=>" : "=", key.left, key.right);
}

bool join_preserves(const struct join *join, int side)
{
    if (side)
        return join->type == JOIN_RIGHT || join->type == JOIN_FULL;
    return join->type != JOIN_INNER && join->type != JOIN_RIGHT && join->type != JOIN_SEMI;
}

bool join_pads(const struct join *join, int side)
{
    return join_preserves(join, !side) && join_yields_right(join);
}

bool join_yields_right(const struct join *join)
{
    return join->type != JOIN_SEMI && join->type != JOIN_ANTI && join->type != JOIN_MARK;
}

bool join_is_null_aware(const struct join *join)
{
    for (int i = 0; i < join->keys.count; i++)
        if (join->keys.items[i].nulls == NULLS_UNKNOWN)
            return true;
    return false;
}
