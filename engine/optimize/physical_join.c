/* engine/optimize/physical_join.c: the ways to do a join, and what each costs. */
#include <math.h>

#include "engine/optimize/alternatives.h"
#include "engine/optimize/physical.h"

#define SHUFFLE_PARTITION_BYTES (16.0 * MIB)
#define SHUFFLE_MAX_PARTITIONS 1024

struct join_planner {
    struct optimizer *optimizer;
    const struct plan *logical;
    struct match_shares match;
    enum join_hint hint; /* The one that is followed. */
    int hinted_side;
    struct alternatives alternatives; /* For its hash joins. */
    struct physical_list options;
};

/* One way to do the join. */
struct option {
    const struct physical *inputs[2];
    struct join_keys keys;
    enum join_method method;
    enum join_strategy strategy;
    int build;
    uint32_t partition_count;
};

static bool can_partition(const struct join *join)
{
    return join->keys.count && !join_is_null_aware(join);
}

static struct join_planner start(struct optimizer *optimizer, const struct plan *logical)
{
    const struct join *join = &logical->join;
    struct join_planner planner = {optimizer, logical, estimate_join_match(optimizer, logical)};
    /* As in Spark, broadcast goes before merge, then shuffled hash, then nested loop. */
    static const enum join_hint precedence[] = {HINT_BROADCAST, HINT_MERGE, HINT_SHUFFLE_HASH,
                                                HINT_NESTED_LOOP};
    for (size_t i = 0; i < COUNT_OF(precedence) && !planner.hint; i++) {
        bool is_possible = !i || can_partition(join);
        for (int side = 1; side >= 0 && is_possible && !planner.hint; side--) {
            planner.hint = join->hints[side] == precedence[i] ? precedence[i] : HINT_NONE;
            planner.hinted_side = side;
        }
    }
    planner.alternatives = join_alternatives(optimizer, logical);
    return planner;
}

static struct join_input input_sizes(const struct physical *input)
{
    return (struct join_input){input->cost, input->plan->estimated_rows,
                               estimate_row_bytes(input->plan->output)};
}

static bool is_sorted_on_key(const struct plan *scan, struct join_keys keys, int side)
{
    for (int i = 0; scan && scan->scan.table->sort_columns.count && i < keys.count; i++) {
        const struct expr *key = join_key_side(keys.items[i], side);
        if (key->kind == EXPR_COLUMN &&
            scan_position_of(scan, key->column) == scan->scan.table->sort_columns.items[0])
            return true;
    }
    return false;
}

static struct cost option_cost(struct join_planner *planner, const struct option *option)
{
    const struct join *join = &planner->logical->join;
    int probe = !option->build;
    struct join_sizes sizes = {
        .probe = input_sizes(option->inputs[probe]),
        .build = input_sizes(option->inputs[option->build]),
        .match = planner->match,
        .rows = estimate_rows(planner->optimizer, planner->logical),
        .filters_probe = join->keys.count && !join_preserves(join, probe) &&
                         !join_is_null_aware(join) && option->strategy != STRATEGY_SHUFFLE,
        .probe_is_sorted = is_sorted_on_key(option->inputs[probe]->driver, option->keys, probe),
        .stops_at_match = !join_yields_right(join) && !join->condition,
        .partition_count = option->strategy == STRATEGY_BROADCAST ? 0 : option->partition_count,
    };
    if (option->method == METHOD_HASH && !join->keys.count) {
        sizes.alternative_count = planner->alternatives.list.count;
        sizes.match.all *= planner->alternatives.share;
    }
    return cost_join(option->method, &sizes);
}

/* An inner join makes each key's two sides equal. */
static struct key_columns with_equal_columns(struct arena *arena, struct key_columns keys,
                                             const struct join *join, int side)
{
    struct key_columns result = {0};
    for (int at = 0; at < keys.count; at++) {
        struct column_list columns = keys.items[at];
        for (int i = 0; i < join->keys.count && join->type == JOIN_INNER; i++) {
            const struct expr *other = join_key_side(join->keys.items[i], !side);
            if (other->kind == EXPR_COLUMN &&
                key_has(keys.items[at], join_key_side(join->keys.items[i], side)))
                LIST_PUSH(arena, &columns, other->column);
        }
        LIST_PUSH(arena, &result, columns);
    }
    return result;
}

static void derive_layout(struct arena *arena, const struct join *join, const struct option *option,
                          struct physical *physical)
{
    int probe = !option->build, side = probe;
    if (option->strategy != STRATEGY_BROADCAST &&
        (join_pads(join, side) || !join_yields_right(join)))
        side = join->type == JOIN_RIGHT;
    if (join_pads(join, side))
        return;
    physical->partitioning =
        with_equal_columns(arena, option->inputs[side]->partitioning, join, side);
    if (side == probe && !join->alternatives.count)
        physical->order = with_equal_columns(arena, option->inputs[side]->order, join, side);
}

static const char *describe(const struct option *option)
{
    static const char *const hash_joins[][2] = {
        [STRATEGY_BROADCAST] = {"a broadcast hash join that builds its left input",
                                "a broadcast hash join that builds its right input"},
        [STRATEGY_SHUFFLE] = {"a shuffled hash join that builds its left input",
                              "a shuffled hash join that builds its right input"},
        [STRATEGY_BUCKETED] = {"a bucketed hash join that builds its left input",
                               "a bucketed hash join that builds its right input"},
    };
    if (option->method == METHOD_HASH)
        return hash_joins[option->strategy][option->build];
    if (option->method == METHOD_MERGE)
        return option->strategy == STRATEGY_SHUFFLE ? "a sort-merge join" : "a bucketed merge join";
    return option->build ? "a nested loop that keeps its right input"
                         : "a nested loop that keeps its left input";
}

static void offer(struct join_planner *planner, struct option option)
{
    struct optimizer *optimizer = planner->optimizer;
    struct arena *arena = optimizer->arena;
    struct plan node = *planner->logical;
    node.partition_count = option.partition_count;
    node.estimated_rows = estimate_rows(optimizer, planner->logical);
    node.join.keys = option.keys;
    node.join.method = option.method;
    node.join.strategy = option.strategy;
    node.join.build_left = !option.build;
    if (option.method == METHOD_HASH)
        node.join.alternatives = planner->alternatives.list;
    if (option.method == METHOD_NESTED_LOOP && option.keys.count) {
        struct expr_list terms = {0};
        for (int i = 0; i < option.keys.count; i++)
            LIST_PUSH(arena, &terms, join_key_term(optimizer, option.keys.items[i]));
        expr_conjuncts(arena, node.join.condition, &terms);
        node.join.condition = expr_and(arena, terms);
        node.join.keys = (struct join_keys){0};
    }
    struct physical *physical = NEW(arena, struct physical);
    physical->plan = plan_with_inputs(
        arena, &node, (const struct plan *[]){option.inputs[0]->plan, option.inputs[1]->plan});
    physical->cost = option_cost(planner, &option);
    physical->driver = option.inputs[!option.build]->driver;
    physical->description = describe(&option);
    if (option.partition_count)
        derive_layout(arena, &node.join, &option, physical);
    LIST_PUSH(arena, &planner->options, physical);
}

/* An input that runs once beforehand must not look like a part of the region above it. */
static const struct physical *outside_region(struct optimizer *optimizer,
                                             const struct plan *logical)
{
    const struct physical *input = physical_stream(optimizer, logical);
    if (!input->plan->partition_count)
        return input;
    struct plan project = {
        PLAN_PROJECT, .projections = assignments_identity(optimizer->arena, input->plan->output)};
    return physical_over(optimizer, input, project, input->plan->estimated_rows, 0);
}

static double input_bytes(struct join_planner *planner, int side)
{
    const struct plan *input = planner->logical->inputs.items[side];
    return estimate_rows(planner->optimizer, input) * estimate_row_bytes(input->output);
}

static bool may_broadcast(struct join_planner *planner, int side)
{
    int64_t threshold = planner->optimizer->settings->broadcast_threshold;
    if (planner->hint == HINT_BROADCAST)
        return planner->logical->join.hints[side] == HINT_BROADCAST;
    if (planner->hint)
        return planner->hint == HINT_NESTED_LOOP;
    return !threshold || !can_partition(&planner->logical->join) ||
           (threshold > 0 && input_bytes(planner, side) <= (double)threshold);
}

static void offer_broadcast(struct join_planner *planner, int build, const struct physical *probe,
                            uint32_t partition_count)
{
    const struct plan *logical = planner->logical, *built = logical->inputs.items[build];
    bool is_loop = (!logical->join.keys.count && !planner->alternatives.list.count) ||
                   planner->hint == HINT_NESTED_LOOP;
    struct option option = {.keys = logical->join.keys,
                            .method = is_loop ? METHOD_NESTED_LOOP : METHOD_HASH,
                            .strategy = STRATEGY_BROADCAST,
                            .build = build,
                            .partition_count = partition_count};
    option.inputs[!build] = probe;
    option.inputs[build] = partition_count ? outside_region(planner->optimizer, built)
                                           : physical_stream(planner->optimizer, built);
    offer(planner, option);
}

/* The first of the join's keys that match the lists, in their order. A list may be NULL. */
static struct join_keys aligned_keys(struct arena *arena, struct join_keys keys,
                                     const struct key_columns *left,
                                     const struct key_columns *right)
{
    struct join_keys aligned = {0};
    int count = MIN((left ? left : right)->count, (right ? right : left)->count);
    for (int at = 0; at < count && aligned.count == at; at++)
        for (int i = 0; i < keys.count && aligned.count == at; i++)
            if ((!left || key_has(left->items[at], keys.items[i].left)) &&
                (!right || key_has(right->items[at], keys.items[i].right)))
                LIST_PUSH(arena, &aligned, keys.items[i]);
    return aligned;
}

static bool has_every_key(struct join_keys some, struct join_keys all)
{
    for (int i = 0; i < all.count; i++) {
        int at = 0;
        while (at < some.count && (some.items[at].left != all.items[i].left ||
                                   some.items[at].right != all.items[i].right))
            at++;
        if (at == some.count)
            return false;
    }
    return true;
}

static double exchange_cost(const struct plan *input)
{
    double rows = input->estimated_rows;
    return 5 * rows + 2 * cost_materialize(rows, estimate_row_bytes(input->output));
}

const struct physical *physical_exchange(struct optimizer *optimizer, const struct plan *logical,
                                         struct expr_list keys, uint32_t partition_count)
{
    const struct physical *input = outside_region(optimizer, logical);
    struct plan node = {PLAN_EXCHANGE, .partition_count = partition_count, .exchange_keys = keys};
    struct physical *physical = physical_over(optimizer, input, node, input->plan->estimated_rows,
                                              exchange_cost(input->plan));
    physical->partitioning = physical->order = (struct key_columns){0};
    return physical;
}

static const struct physical *exchanged(struct join_planner *planner, int side,
                                        struct join_keys keys, uint32_t partition_count)
{
    struct expr_list exprs = {0};
    for (int i = 0; i < keys.count; i++)
        LIST_PUSH(planner->optimizer->arena, &exprs, join_key_side(keys.items[i], side));
    return physical_exchange(planner->optimizer, planner->logical->inputs.items[side], exprs,
                             partition_count);
}

static const struct physical *sorted(struct join_planner *planner, int side,
                                     const struct physical *input)
{
    struct join_keys keys = planner->logical->join.keys;
    struct plan node = {PLAN_SORT, .partition_count = input->plan->partition_count,
                        .order = {.limit = -1}};
    for (int i = 0; i < keys.count; i++)
        LIST_PUSH(planner->optimizer->arena, &node.order.keys,
                  (struct sort_key){join_key_side(keys.items[i], side), .nulls_first = true});
    double rows = input->plan->estimated_rows;
    struct physical *physical =
        physical_over(planner->optimizer, input, node, rows,
                      cost_sort(rows, estimate_row_bytes(input->plan->output)));
    physical->order = (struct key_columns){0};
    return physical;
}

/* For inputs that are partitioned alike. */
static void offer_partitioned(struct join_planner *planner, const struct physical *left,
                              const struct physical *right, enum join_strategy strategy)
{
    struct join_keys keys = planner->logical->join.keys;
    struct option option = {{left, right}, keys, METHOD_HASH,
                            strategy,      0,    left->plan->partition_count};
    for (option.build = 1; option.build >= 0; option.build--)
        if (!planner->hint ||
            (planner->hint == HINT_SHUFFLE_HASH && option.build == planner->hinted_side))
            offer(planner, option);
    if (planner->hint && planner->hint != HINT_MERGE)
        return;
    option.method = METHOD_MERGE;
    option.build = 1;
    option.keys = aligned_keys(planner->optimizer->arena, keys, &left->order, &right->order);
    if (!has_every_key(option.keys, keys)) {
        option.keys = keys;
        option.inputs[0] = sorted(planner, 0, left);
        option.inputs[1] = sorted(planner, 1, right);
    }
    offer(planner, option);
}

static void offer_bucketed(struct join_planner *planner, const struct physical *left,
                           const struct physical *right)
{
    /* Buckets nest, so the input that has more of them is read in groups. */
    uint32_t count = MIN(left->plan->partition_count, right->plan->partition_count);
    left = physical_region(planner->optimizer, input_of(planner->logical), count);
    right = physical_region(planner->optimizer, right_of(planner->logical), count);
    if (!left || !right || !left->partitioning.count ||
        left->partitioning.count != right->partitioning.count)
        return;
    struct join_keys keys = aligned_keys(planner->optimizer->arena, planner->logical->join.keys,
                                         &left->partitioning, &right->partitioning);
    if (keys.count == left->partitioning.count)
        offer_partitioned(planner, left, right, STRATEGY_BUCKETED);
}

/* Moves the other input's rows to the partitions of the one that is bucketed. */
static void offer_half_shuffle(struct join_planner *planner, int side, const struct physical *input)
{
    const struct key_columns *own = &input->partitioning;
    struct join_keys keys = aligned_keys(planner->optimizer->arena, planner->logical->join.keys,
                                         side ? NULL : own, side ? own : NULL);
    if (!own->count || keys.count != own->count)
        return;
    const struct physical *other = exchanged(planner, !side, keys, input->plan->partition_count);
    offer_partitioned(planner, side ? other : input, side ? input : other, STRATEGY_SHUFFLE);
}

static void offer_shuffle(struct join_planner *planner)
{
    struct optimizer *optimizer = planner->optimizer;
    struct join_keys keys = planner->logical->join.keys;
    uint32_t count = optimizer->settings->shuffle_partitions;
    if (!count) {
        double wanted =
            (input_bytes(planner, 0) + input_bytes(planner, 1)) / SHUFFLE_PARTITION_BYTES;
        wanted = fmax(wanted, 2.0 * work_lane_count(optimizer->planning->work));
        count = power_of_two_above((uint64_t)fmin(wanted, SHUFFLE_MAX_PARTITIONS));
    }
    offer_partitioned(planner, exchanged(planner, 0, keys, count),
                      exchanged(planner, 1, keys, count), STRATEGY_SHUFFLE);
}

static void offer_in_region(struct join_planner *planner, const struct physical *const *inputs)
{
    const struct join *join = &planner->logical->join;
    if (inputs[0] && inputs[1] && can_partition(join))
        offer_bucketed(planner, inputs[0], inputs[1]);
    for (int side = 0; side < 2; side++) {
        if (!inputs[side])
            continue;
        if (can_partition(join))
            offer_half_shuffle(planner, side, inputs[side]);
        /* No one partition could tell which rows of a shared table have no match. */
        bool yields_build_rows = join_preserves(join, !side) || (side && !join_yields_right(join));
        if (!yields_build_rows && may_broadcast(planner, !side))
            offer_broadcast(planner, !side, inputs[side], inputs[side]->plan->partition_count);
    }
}

struct physical_list physical_joins_in_region(struct optimizer *optimizer,
                                              const struct plan *logical, uint32_t partition_count)
{
    const struct physical *inputs[] = {
        physical_region(optimizer, input_of(logical), partition_count),
        physical_region(optimizer, right_of(logical), partition_count)};
    if (!inputs[0] && !inputs[1])
        return (struct physical_list){0};
    struct join_planner planner = start(optimizer, logical);
    offer_in_region(&planner, inputs);
    return planner.options;
}

/* False if an option so far costs less than it takes to exchange the inputs. */
static bool shuffle_may_win(const struct join_planner *planner)
{
    double least = 0;
    for (int side = 0; side < 2; side++) {
        const struct physical *input =
            physical_stream(planner->optimizer, planner->logical->inputs.items[side]);
        least += cost_total(input->cost) + exchange_cost(input->plan);
    }
    for (int i = 0; i < planner->options.count; i++)
        if (cost_total(planner->options.items[i]->cost) <= least)
            return false;
    return true;
}

struct physical_list physical_joins(struct optimizer *optimizer, const struct plan *logical,
                                    bool lists_losers)
{
    struct join_planner planner = start(optimizer, logical);
    for (int build = 1; build >= 0; build--)
        if (may_broadcast(&planner, build))
            offer_broadcast(&planner, build,
                            physical_stream(optimizer, logical->inputs.items[!build]), 0);
    if (can_partition(&logical->join) && (lists_losers || shuffle_may_win(&planner)))
        offer_shuffle(&planner);
    struct physical_list in_region = physical_joins_in_region(optimizer, logical, 0);
    LIST_APPEND(optimizer->arena, &planner.options, in_region);
    return planner.options;
}
