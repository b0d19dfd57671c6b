/* Removes any lateral join, by the method of Neumann and Kemper ("Unnesting Arbitrary Queries").
 *
 * The domain is the distinct values of the left columns that the right input reads. The right
 * input is rewritten to yield its rows for all of the domain at once, each with the values that it
 * belongs to, and is then joined to the left input on those. */
#include "engine/optimize/domain.h"

struct unnesting {
    struct optimizer *optimizer;
    struct column_list outer;
    const struct plan *domain; /* Each use gets a clone. */
};

struct unnested {
    const struct plan *plan;
    struct column_list domain; /* The plan's columns that stand for the outer ones. */
    /* The order that each value's rows are meant to have. No node has sorted them yet. */
    struct sort_keys order;
};

static struct unnested unnest(struct unnesting *unnesting, const struct plan *plan);

static bool is_correlated(struct unnesting *unnesting, const struct plan *plan)
{
    struct column_list read = plan_outer_columns(unnesting->optimizer->arena, plan);
    for (int i = 0; i < read.count; i++)
        if (columns_find(unnesting->outer, read.items[i]->id) >= 0)
            return true;
    return false;
}

static struct map domain_names(struct unnesting *unnesting, struct column_list domain)
{
    struct map names = {.arena = unnesting->optimizer->arena};
    for (int i = 0; i < domain.count; i++) {
        const struct column *outer = unnesting->outer.items[i];
        substitution_add(&names, outer,
                         domain_convert(unnesting->optimizer, domain.items[i], outer->type));
    }
    return names;
}

/* Names that are all columns, added to the input where the domain has another type. A lateral join
 * makes its own domain of the columns that it reads, and for Spark can't of a domain's floats. */
static struct map outer_as_columns(struct unnesting *unnesting, struct unnested *input)
{
    struct optimizer *optimizer = unnesting->optimizer;
    struct arena *arena = optimizer->arena;
    struct assignments projections = assignments_identity(arena, input->plan->output);
    struct map names = {.arena = arena};
    for (int i = 0; i < input->domain.count; i++) {
        const struct column *outer = unnesting->outer.items[i];
        const struct expr *value = domain_convert(optimizer, input->domain.items[i], outer->type);
        if (value->kind != EXPR_COLUMN)
            value = expr_column(arena, assignments_intern(optimizer, &projections, "outer", value));
        substitution_add(&names, outer, value);
    }
    if (projections.count > input->plan->output.count)
        input->plan = plan_project(arena, input->plan, projections);
    return names;
}

/* The left columns are the outer ones, or a domain's. */
static void match_domains(struct optimizer *optimizer, struct join *join, struct column_list left,
                          struct column_list right)
{
    for (int i = 0; i < left.count; i++)
        LIST_PUSH(optimizer->arena, &join->keys,
                  (struct join_key){domain_convert(optimizer, left.items[i], right.items[i]->type),
                                    expr_column(optimizer->arena, right.items[i]), NULLS_EQUAL});
}

static const struct plan *substitute_tree(struct optimizer *optimizer, const struct plan *plan,
                                          void *names)
{
    return substitute_node(names, plan_map_inputs(optimizer, plan, substitute_tree, names));
}

/* In a full join either side's domain columns may be padding. */
static struct unnested merge_domains(struct optimizer *optimizer, const struct plan *join,
                                     struct column_list left, struct column_list right)
{
    struct arena *arena = optimizer->arena;
    struct assignments projections = assignments_identity(arena, join->output);
    struct column_list merged = columns_clone(optimizer->planning, left);
    for (int i = 0; i < left.count; i++)
        LIST_PUSH(arena, &projections,
                  (struct assignment){merged.items[i],
                                      expr_coalesce(arena, expr_column(arena, left.items[i]),
                                                    expr_column(arena, right.items[i]))});
    return (struct unnested){plan_project(arena, join, projections), merged};
}

static struct unnested unnest_join(struct unnesting *unnesting, const struct plan *plan)
{
    struct optimizer *optimizer = unnesting->optimizer;
    struct arena *arena = optimizer->arena;
    struct join join = plan->join;
    struct unnested left = {input_of(plan)}, right = {right_of(plan)};
    bool needs_right =
        !join.lateral && (join_preserves(&join, 1) || is_correlated(unnesting, right.plan));
    bool needs_left = !needs_right || (join.type != JOIN_INNER && join.type != JOIN_RIGHT) ||
                      is_correlated(unnesting, left.plan);
    if (needs_left)
        left = unnest(unnesting, left.plan);
    if (needs_right)
        right = unnest(unnesting, right.plan);
    struct map names = join.lateral && optimizer->settings->is_for_spark
                           ? outer_as_columns(unnesting, &left)
                           : domain_names(unnesting, needs_left ? left.domain : right.domain);
    if (join.lateral)
        right.plan = substitute_tree(optimizer, right.plan, &names);
    join = substitute_node(&names, plan)->join;
    if (needs_left && needs_right)
        match_domains(optimizer, &join, left.domain, right.domain);
    const struct plan *result = plan_join(arena, left.plan, right.plan, join);
    if (join.type == JOIN_FULL)
        return merge_domains(optimizer, result, left.domain, right.domain);
    return (struct unnested){result,
                             needs_left && join.type != JOIN_RIGHT ? left.domain : right.domain};
}

static struct unnested unnest_union(struct unnesting *unnesting, const struct plan *plan)
{
    struct arena *arena = unnesting->optimizer->arena;
    struct column_list domain =
        columns_clone(unnesting->optimizer->planning, unnesting->domain->output);
    struct column_list output = plan->output;
    struct plan_list inputs = {0};
    for (int i = 0; i < plan->inputs.count; i++) {
        struct unnested branch = unnest(unnesting, plan->inputs.items[i]);
        struct column_list columns = plan->inputs.items[i]->output;
        LIST_APPEND(arena, &columns, branch.domain);
        LIST_PUSH(arena, &inputs, plan_select(arena, branch.plan, columns, NULL));
    }
    LIST_APPEND(arena, &output, domain);
    return (struct unnested){plan_union(arena, inputs, output), domain};
}

/* For an aggregate, whose calls may depend on the order of their rows. */
static const struct plan *sorted_by(struct arena *arena, const struct plan *plan,
                                    struct sort_keys order)
{
    return order.count ? plan_over(arena, plan, (struct plan){PLAN_SORT, .order = {order, -1}})
                       : plan;
}

/* An aggregate with no keys has a row for every value of the domain. A value with no rows gets one
 * of padding, which the calls leave out, so that each gives its own result for no input. */
static struct unnested unnest_total(struct unnesting *unnesting, const struct plan *plan)
{
    struct optimizer *optimizer = unnesting->optimizer;
    struct arena *arena = optimizer->arena;
    struct unnested input = unnest(unnesting, input_of(plan));
    struct assignments marked = assignments_identity(arena, input.plan->output), calls = {0};
    const struct column *present =
        assignments_intern(optimizer, &marked, "present", expr_boolean(optimizer->arena, true));
    const struct plan *domain = plan_clone(optimizer, unnesting->domain);
    struct join join = {JOIN_LEFT};
    match_domains(optimizer, &join, domain->output, input.domain);
    struct map names = domain_names(unnesting, input.domain);
    for (int i = 0; i < plan->aggregate.calls.count; i++) {
        struct assignment call = plan->aggregate.calls.items[i];
        call.expr = aggregate_filtered(optimizer->arena, substitute(&names, call.expr),
                                       expr_column(arena, present));
        LIST_PUSH(arena, &calls, call);
    }
    struct assignments keys = {0};
    struct column_list key_columns = {0};
    for (int i = 0; i < domain->output.count; i++)
        LIST_PUSH(arena, &key_columns,
                  assignments_intern(optimizer, &keys, "key",
                                     expr_column(arena, domain->output.items[i])));
    const struct plan *padded =
        plan_join(arena, domain, plan_project(arena, input.plan, marked), join);
    return (struct unnested){
        plan_aggregate(arena, sorted_by(arena, padded, input.order), keys, calls), key_columns};
}

/* A limit applies to the rows of each value of the domain, so they are numbered. */
static struct unnested unnest_limit(struct unnesting *unnesting, const struct plan *plan)
{
    struct optimizer *optimizer = unnesting->optimizer;
    struct arena *arena = optimizer->arena;
    struct unnested input = unnest(unnesting, input_of(plan));
    input.plan = plan_numbered(optimizer->planning, input.plan,
                               columns_as_exprs(arena, input.domain), input.order);
    const struct column *column = input.plan->output.items[input.plan->output.count - 1];
    const struct expr *number =
        make_cast(optimizer, expr_column(arena, column), type_of(TYPE_BIGINT));
    struct expr_list terms = {0};
    int64_t offset = plan->order.offset, last;
    if (offset)
        LIST_PUSH(
            arena, &terms,
            make_call(optimizer, ">", number, expr_integer(optimizer->arena, TYPE_BIGINT, offset)));
    if (plan->order.limit >= 0 && !__builtin_add_overflow(offset, plan->order.limit, &last))
        LIST_PUSH(
            arena, &terms,
            make_call(optimizer, "<=", number, expr_integer(optimizer->arena, TYPE_BIGINT, last)));
    input.plan = plan_filter_terms(arena, input.plan, terms);
    return input;
}

/* For a node with one input, which only has to carry the domain along or group by it. */
static struct unnested unnest_plain(struct unnesting *unnesting, const struct plan *plan)
{
    struct optimizer *optimizer = unnesting->optimizer;
    struct arena *arena = optimizer->arena;
    struct unnested input = unnest(unnesting, input_of(plan));
    struct map names = domain_names(unnesting, input.domain);
    struct plan node = *substitute_node(&names, plan);
    struct assignments carried = assignments_identity(arena, input.domain);
    struct expr_list exprs = assignments_exprs(arena, carried);
    if (node.kind == PLAN_PROJECT) {
        LIST_APPEND(arena, &node.projections, carried);
        for (int i = 0; i < input.order.count; i++) {
            const struct expr *key = input.order.items[i].expr;
            if (!assignments_get(node.projections, key->column))
                LIST_PUSH(arena, &node.projections, (struct assignment){key->column, key});
        }
    } else if (node.kind == PLAN_WINDOW) {
        LIST_APPEND(arena, &node.window.partition_by, exprs);
    } else if (node.kind == PLAN_AGGREGATE) {
        input.plan = sorted_by(arena, input.plan, input.order);
        input.domain = columns_clone(optimizer->planning, input.domain);
        for (int i = 0; i < exprs.count; i++)
            LIST_PUSH(arena, &node.aggregate.keys,
                      (struct assignment){input.domain.items[i], exprs.items[i]});
    } else if (node.kind == PLAN_EXPAND) {
        struct expr_rows rows = {0};
        for (int i = 0; i < node.rows.count; i++) {
            struct expr_list row = node.rows.items[i];
            LIST_APPEND(arena, &row, exprs);
            LIST_PUSH(arena, &rows, row);
        }
        node.rows = rows;
        input.domain = columns_clone(optimizer->planning, input.domain);
        LIST_APPEND(arena, &node.output, input.domain);
    }
    if (node.kind != PLAN_PROJECT && node.kind != PLAN_FILTER)
        input.order.count = 0;
    return (struct unnested){plan_with_inputs(arena, &node, &input.plan), input.domain,
                             input.order};
}

/* The analyzer sorts only by columns of the input. */
static struct unnested unnest_sort(struct unnesting *unnesting, const struct plan *plan)
{
    struct unnested input = unnest(unnesting, input_of(plan));
    input.order = plan->order.keys;
    return input;
}

/* Joining the domain to sorted rows would lose their order, so a sort goes above that. */
static bool is_sorted(const struct plan *plan)
{
    while (plan->kind == PLAN_PROJECT || plan->kind == PLAN_FILTER)
        plan = input_of(plan);
    return plan->kind == PLAN_SORT;
}

static struct unnested unnest(struct unnesting *unnesting, const struct plan *plan)
{
    struct optimizer *optimizer = unnesting->optimizer;
    bool is_dependent = is_correlated(unnesting, plan);
    if (is_dependent && plan->kind == PLAN_RECURSIVE)
        optimizer_check(optimizer,
                        error_set(optimizer->err, STATUS_UNSUPPORTED,
                                  "Join the outer table inside the recursive query.",
                                  "a recursive query cannot read an outer query's columns"));
    if ((!is_dependent && !is_sorted(plan)) || optimizer->status != STATUS_OK) {
        const struct plan *domain = plan_clone(optimizer, unnesting->domain);
        return (struct unnested){plan_cross(optimizer->arena, domain, plan), domain->output};
    }
    switch (plan->kind) {
    case PLAN_JOIN:
        return unnest_join(unnesting, plan);
    case PLAN_UNION:
        return unnest_union(unnesting, plan);
    case PLAN_LIMIT:
        return unnest_limit(unnesting, plan);
    case PLAN_SORT:
        return unnest_sort(unnesting, plan);
    default:
        return plan->kind == PLAN_AGGREGATE && !plan->aggregate.keys.count
                   ? unnest_total(unnesting, plan)
                   : unnest_plain(unnesting, plan);
    }
}

/* The terms of a join's condition that can reject left rows beforehand. */
static struct expr_list left_terms(struct optimizer *optimizer, const struct plan *join)
{
    struct arena *arena = optimizer->arena;
    struct expr_list terms = conjuncts_of(arena, join->join.condition), own = {0};
    struct column_set right = column_set_of(arena, right_of(join)->output);
    for (int i = 0; i < terms.count; i++) {
        const struct expr *term = terms.items[i];
        if (!(expr_sides(arena, term, right) & SIDES_INSIDE) && !(term->flags & FUNCTION_VOLATILE))
            LIST_PUSH(arena, &own,
                      expr_is_safe(term) ? term : make_passing_errors(optimizer, term));
    }
    return own;
}

static bool has_lateral_join(const struct plan *plan)
{
    bool found = plan->kind == PLAN_JOIN && plan->join.lateral;
    for (int i = 0; i < plan->inputs.count && !found; i++)
        found = has_lateral_join(plan->inputs.items[i]);
    return found;
}

static const struct plan *with_origin(struct arena *arena, const struct plan *plan,
                                      const struct plan *old, const struct plan *new)
{
    return plan == old
               ? new
               : plan_with_input(arena, plan, 0, with_origin(arena, input_of(plan), old, new));
}

/* The part of *left that has the values of these columns, which is read once more for each use of
 * the domain. It is computed only once if two runs could differ, or if other lateral joins would
 * multiply the copies. */
static const struct plan *rereadable_origin(struct optimizer *optimizer, const struct plan **left,
                                            struct column_list columns)
{
    struct arena *arena = optimizer->arena;
    const struct plan *origin = plan_origin_of(*left, columns);
    bool is_shared =
        (origin->kind == PLAN_PROJECT ? input_of(origin) : origin)->kind == PLAN_SHARED;
    if (((is_shared || !has_lateral_join(*left)) && plan_is_repeatable(arena, origin)) ||
        plan_reads_recursion(origin))
        return origin;
    /* Removing those first leaves little to copy, since their own left inputs are shared in turn.
     */
    const struct plan *source = plan_clone(optimizer, rule_apply_early(optimizer, origin));
    const struct plan *reader =
        plan_read_as(optimizer, plan_share(optimizer, source), origin->output);
    *left = with_origin(arena, *left, origin, reader);
    return reader;
}

/* Leaves out the values that the join's own condition would reject. */
static const struct plan *domain_of(struct unnesting *unnesting, const struct plan *join,
                                    const struct plan **left)
{
    struct optimizer *optimizer = unnesting->optimizer;
    struct arena *arena = optimizer->arena;
    struct expr_list terms = left_terms(optimizer, join);
    struct column_list read = exprs_columns(arena, terms);
    LIST_APPEND(arena, &read, unnesting->outer);
    const struct plan *rows = rereadable_origin(optimizer, left, read);
    struct assignments keys = {0};
    for (int i = 0; i < unnesting->outer.count; i++) {
        const struct column *column = unnesting->outer.items[i];
        const struct type *type = domain_type(optimizer, column->type);
        assignments_intern(optimizer, &keys, "key", domain_convert(optimizer, column, type));
    }
    return plan_aggregate(arena, plan_filter_terms(arena, rows, terms), keys,
                          (struct assignments){0});
}

/* A chain of joins, with none that is lateral and with the columns of their domains. */
static const struct plan *unnest_chain(struct optimizer *optimizer, const struct plan *plan)
{
    struct arena *arena = optimizer->arena;
    if (plan->kind != PLAN_JOIN || !optimizer_goes_on(optimizer))
        return plan;
    const struct plan *left = input_of(plan), *right = right_of(plan);
    struct join join = plan->join;
    struct unnesting unnesting = {optimizer};
    if (join.lateral)
        unnesting.outer = plan_outer_columns(arena, right);
    if (unnesting.outer.count) {
        unnesting.domain = domain_of(&unnesting, plan, &left);
        struct unnested unnested = unnest(&unnesting, right);
        match_domains(optimizer, &join, unnesting.outer, unnested.domain);
        right = unnested.plan;
    }
    join.lateral = false;
    return plan_join(arena, unnest_chain(optimizer, left), right, join);
}

static const struct plan *unnest_root(struct optimizer *optimizer, const struct plan *plan)
{
    if (!plan->join.lateral)
        return plan;
    return plan_select(optimizer->arena, unnest_chain(optimizer, plan), plan->output, NULL);
}

const struct rule rule_unnest = {"unnest", .required = true, .rewrite = unnest_root,
                                 .match = MATCH(PLAN_JOIN), .order = TOP_DOWN};
