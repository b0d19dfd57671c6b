/* engine/optimize/physical.c: operators for everything but joins. */
#include "engine/optimize/physical.h"
#include "engine/source/cache.h"

#include <math.h>

/* Less work than this gains nothing from more threads. */
#define PARALLEL_COST_MIN 1e6
#define EXPRESSION_COST 0.5

double cost_in_partitions(struct optimizer *optimizer, double cost, uint32_t partition_count)
{
    double count = partition_count, lanes = work_lane_count(optimizer->planning->work);
    if (!count || count >= lanes || cost < PARALLEL_COST_MIN)
        return cost;
    return cost + (cost - PARALLEL_COST_MIN) * (lanes / count - 1);
}

double physical_cost(struct optimizer *optimizer, const struct physical *physical)
{
    return cost_in_partitions(optimizer, cost_total(physical->cost),
                              physical->plan->partition_count);
}

static void add_own_cost(struct optimizer *optimizer, struct physical *physical, double cost)
{
    physical->cost.flow += cost;
    if (optimizer->own_costs.arena)
        memo_put(&optimizer->own_costs, physical->plan,
                 arena_copy(optimizer->arena, &cost, sizeof cost));
}

double physical_own_cost(struct optimizer *optimizer, const struct plan *plan)
{
    const double *cost = memo_get(&optimizer->own_costs, plan);
    return cost ? *cost : 0;
}

/* Either may be NULL. */
static const struct physical *physical_cheaper(struct optimizer *optimizer,
                                               const struct physical *a, const struct physical *b)
{
    return !a || (b && physical_cost(optimizer, b) < physical_cost(optimizer, a)) ? b : a;
}

bool key_has(struct column_list key, const struct expr *expr)
{
    return expr->kind == EXPR_COLUMN && columns_find(key, expr->column->id) >= 0;
}

/* The position of the key that has this expression among its columns, or -1. */
static int key_columns_find(struct key_columns keys, const struct expr *expr)
{
    for (int i = 0; i < keys.count; i++)
        if (key_has(keys.items[i], expr))
            return i;
    return -1;
}

/* How many of the first keys are among the expressions. */
static int covered_prefix(struct key_columns keys, struct expr_list exprs)
{
    for (int count = 0; count < keys.count; count++) {
        bool is_covered = false;
        for (int i = 0; i < exprs.count && !is_covered; i++)
            is_covered = key_has(keys.items[count], exprs.items[i]);
        if (!is_covered)
            return count;
    }
    return keys.count;
}

/* Whether rows that agree on the expressions are in one partition. */
static bool is_partitioned_by(const struct physical *input, struct expr_list exprs)
{
    return input->partitioning.count &&
           covered_prefix(input->partitioning, exprs) == input->partitioning.count;
}

/* If rows that agree on the expressions are adjacent: how many keys of the order see to it. */
static int grouping_prefix(const struct physical *input, struct expr_list exprs)
{
    struct key_columns prefix = {input->order.items, covered_prefix(input->order, exprs)};
    for (int i = 0; i < exprs.count; i++)
        if (key_columns_find(prefix, exprs.items[i]) < 0)
            return -1;
    return prefix.count;
}

static bool is_sorted_by(const struct physical *input, int skipped, struct sort_keys keys)
{
    for (int i = 0; i < keys.count; i++)
        if (keys.items[i].descending || !keys.items[i].nulls_first ||
            key_columns_find(input->order, keys.items[i].expr) != skipped + i)
            return false;
    return true;
}

/* The keys in terms of the assigned columns, up to the first that has none. */
static struct key_columns assigned_keys(struct arena *arena, struct key_columns keys,
                                        struct assignments assignments)
{
    struct key_columns result = {0};
    for (int at = 0; at < keys.count && result.count == at; at++) {
        struct column_list columns = {0};
        for (int i = 0; i < assignments.count; i++)
            if (key_has(keys.items[at], assignments.items[i].expr))
                LIST_PUSH(arena, &columns, assignments.items[i].column);
        if (columns.count)
            LIST_PUSH(arena, &result, columns);
    }
    return result;
}

static void assign_keys(struct arena *arena, struct physical *physical,
                        struct assignments assignments)
{
    struct key_columns partitioning = assigned_keys(arena, physical->partitioning, assignments);
    bool is_whole = partitioning.count == physical->partitioning.count;
    physical->partitioning = is_whole ? partitioning : (struct key_columns){0};
    physical->order = assigned_keys(arena, physical->order, assignments);
}

struct physical *physical_over(struct optimizer *optimizer, const struct physical *input,
                               struct plan node, double rows, double cost)
{
    struct physical *physical = arena_copy(optimizer->arena, input, sizeof *input);
    node.estimated_rows = rows;
    physical->plan = plan_over(optimizer->arena, input->plan, node);
    add_own_cost(optimizer, physical, cost);
    return physical;
}

static double aggregate_cost(struct optimizer *optimizer, const struct plan *plan, bool streaming)
{
    double rows = estimate_rows(optimizer, input_of(plan)), groups = estimate_rows(optimizer, plan);
    struct column_list keys = {plan->output.items, plan->aggregate.keys.count};
    if (streaming)
        return cost_stream_aggregate(rows, groups, plan->aggregate.calls.count);
    return cost_hash_aggregate(rows, groups, estimate_row_bytes(keys), plan->aggregate.calls.count);
}

/* Of the node alone. */
static double node_cost(struct optimizer *optimizer, const struct plan *plan)
{
    double rows = estimate_rows(optimizer, plan);
    double input_rows = plan->inputs.count ? estimate_rows(optimizer, input_of(plan)) : rows;
    int computed = 0;
    switch (plan->kind) {
    case PLAN_PROJECT:
        for (int i = 0; i < plan->projections.count; i++)
            computed += plan->projections.items[i].expr->arg_count > 0;
        return rows * computed * EXPRESSION_COST;
    case PLAN_AGGREGATE:
        return aggregate_cost(optimizer, plan, false);
    case PLAN_SORT:
    case PLAN_WINDOW:
        return cost_sort(rows, estimate_row_bytes(plan->output));
    case PLAN_TOP_N:
        return input_rows + cost_sort(rows, estimate_row_bytes(plan->output));
    case PLAN_UNION:
    case PLAN_LIMIT:
        return 0;
    default:
        return fmax(rows, input_rows);
    }
}

bool physical_is_cached(const struct optimizer *optimizer, const struct table *table)
{
    return cache_holds_columns(table->cache) && !optimizer->settings->assumes_cold_cache;
}

const struct scan_profile *physical_scan_profile(struct optimizer *optimizer,
                                                 const struct plan *scan)
{
    /* The lists outlive the copies that are made of the node. */
    const void *key[] = {scan->scan.table, scan->scan.columns.items, scan->scan.filters.items};
    const struct scan_profile *profile = map_get(&optimizer->scan_profiles, key, sizeof key);
    if (profile)
        return profile;
    struct scan_request request = plan_scan_request(scan);
    profile = scan_profile_create(optimizer->arena, &request, optimizer->planning->work,
                                  physical_is_cached(optimizer, request.table));
    *map_slot(&optimizer->scan_profiles, key, sizeof key) = (void *)profile;
    return profile;
}

double physical_scan_cost(struct optimizer *optimizer, const struct plan *scan,
                          struct expected_hints hints)
{
    double cost = scan_profile_cost(physical_scan_profile(optimizer, scan), hints);
    if (!scan_has_ends(scan->scan.ends))
        return cost;
    struct plan whole = *scan;
    whole.scan.ends = (struct scan_ends){0};
    double whole_rows = estimate_rows(optimizer, plan_create(optimizer->arena, &whole));
    return cost * estimate_rows(optimizer, scan) / whole_rows;
}

/* The table's columns at these positions, up to the first that the scan doesn't yield. */
static struct key_columns scanned_keys(struct arena *arena, const struct plan *scan,
                                       struct int_list positions)
{
    struct key_columns keys = {0};
    for (int at = 0; at < positions.count && keys.count == at; at++)
        for (int i = 0; i < scan->output.count && keys.count == at; i++)
            if (scan->scan.positions.items[i] == positions.items[at])
                LIST_PUSH(arena, &keys, (struct column_list){&scan->output.items[i], 1});
    return keys;
}

static const struct physical *plan_scan(struct optimizer *optimizer, const struct plan *logical,
                                        uint32_t partition_count)
{
    struct arena *arena = optimizer->arena;
    const struct table *table = logical->scan.table;
    struct physical *physical = NEW(arena, struct physical);
    if (partition_count) {
        physical->partitioning = scanned_keys(arena, logical, table->bucket_columns);
        if (physical->partitioning.count < table->bucket_columns.count)
            physical->partitioning.count = 0;
        if (table_is_sorted(table, partition_count))
            physical->order = scanned_keys(arena, logical, table->sort_columns);
    }
    struct plan scan = *logical;
    scan.partition_count = partition_count;
    scan.estimated_rows = estimate_rows(optimizer, logical);
    physical->plan = physical->driver = plan_create(arena, &scan);
    physical->cost.flow = physical_scan_cost(optimizer, logical, (struct expected_hints){0});
    return physical;
}

/* All readers get one physical source. */
static void plan_source(struct optimizer *optimizer, struct plan *reader, struct cost *cost)
{
    const struct shared_plan *logical = reader->shared.source;
    const struct physical *source = physical_stream(optimizer, logical->plan);
    reader->shared.source = memo_get(&optimizer->physical_plans, logical);
    if (!reader->shared.source) {
        struct shared_plan planned = {logical->name, source->plan};
        reader->shared.source = arena_copy(optimizer->arena, &planned, sizeof planned);
        memo_put(&optimizer->physical_plans, logical, reader->shared.source);
    }
    cost->fixed += cost_total(source->cost) * SHARED_READER_SHARE;
}

/* The node as it is, over the cheapest form of each input. */
static const struct physical *plan_directly(struct optimizer *optimizer, const struct plan *logical)
{
    struct physical *physical = NEW(optimizer->arena, struct physical);
    struct plan node = *logical;
    node.inputs = (struct plan_list){0};
    node.estimated_rows = estimate_rows(optimizer, logical);
    for (int i = 0; i < logical->inputs.count; i++) {
        const struct physical *input = physical_stream(optimizer, logical->inputs.items[i]);
        LIST_PUSH(optimizer->arena, &node.inputs, input->plan);
        physical->cost = cost_sum(physical->cost, input->cost);
        physical->cost.fixed += physical_cost(optimizer, input) - cost_total(input->cost);
        physical->driver = i ? physical->driver : input->driver;
    }
    if (logical->kind == PLAN_SHARED)
        plan_source(optimizer, &node, &physical->cost);
    physical->plan = plan_create(optimizer->arena, &node);
    add_own_cost(optimizer, physical, node_cost(optimizer, logical));
    return physical;
}

/* Over sorted partitions, only the first rows of each can be among the top ones. */
static const struct physical *plan_top_of_sorted(struct optimizer *optimizer,
                                                 const struct plan *logical)
{
    const struct physical *input = physical_region(optimizer, input_of(logical), 0);
    int64_t wanted;
    if (!input || !is_sorted_by(input, 0, logical->order.keys) ||
        __builtin_add_overflow(logical->order.limit, logical->order.offset, &wanted))
        return NULL;
    uint32_t count = input->plan->partition_count;
    double rows = fmin((double)wanted * count, input->plan->estimated_rows);
    struct plan limit = {PLAN_LIMIT, .partition_count = count, .order = {.limit = wanted}};
    struct physical *heads = physical_over(optimizer, input, limit, rows, 0);
    heads->cost.flow *= fmin((rows + (double)BATCH_ROWS * count) / input->plan->estimated_rows, 1);
    return physical_over(optimizer, heads, *logical, estimate_rows(optimizer, logical), rows);
}

static const struct physical *cheapest(struct optimizer *optimizer, struct physical_list options)
{
    const struct physical *best = NULL;
    for (int i = 0; i < options.count; i++)
        best = physical_cheaper(optimizer, best, options.items[i]);
    return best;
}

static const struct physical *plan_stream(struct optimizer *optimizer, const struct plan *logical)
{
    const struct physical *other = NULL;
    if (logical->kind == PLAN_SCAN)
        return plan_scan(optimizer, logical, 0);
    if (logical->kind == PLAN_JOIN)
        return cheapest(optimizer, physical_joins(optimizer, logical, false));
    if (logical->kind == PLAN_AGGREGATE || logical->kind == PLAN_TOP_N) {
        const struct plan *shortened = plan_over_sorted_ends(optimizer, logical);
        if (shortened != logical)
            return plan_directly(optimizer, shortened);
    }
    if (logical->kind == PLAN_AGGREGATE || logical->kind == PLAN_WINDOW)
        other = physical_region(optimizer, logical, 0);
    else if (logical->kind == PLAN_TOP_N)
        other = plan_top_of_sorted(optimizer, logical);
    return physical_cheaper(optimizer, plan_directly(optimizer, logical), other);
}

static const struct physical *plan_grouping(struct optimizer *optimizer, const struct plan *logical,
                                            const struct physical *input, struct plan node)
{
    struct arena *arena = optimizer->arena;
    bool is_window = node.kind == PLAN_WINDOW;
    struct expr_list keys =
        is_window ? node.window.partition_by : assignments_exprs(arena, node.aggregate.keys);
    if (!is_partitioned_by(input, keys))
        return NULL;
    int prefix = grouping_prefix(input, keys);
    bool is_ordered =
        prefix >= 0 && (!is_window || is_sorted_by(input, prefix, node.window.order_by));
    double rows = estimate_rows(optimizer, logical), cost;
    if (is_window) {
        node.window.presorted = is_ordered;
        cost = is_ordered
                   ? cost_materialize(rows, estimate_row_bytes(node.output))
                   : cost_sort(rows / node.partition_count, estimate_row_bytes(node.output)) *
                         node.partition_count;
    } else {
        node.aggregate.streaming = is_ordered;
        /* Partitions have no groups in common, so there are no tables to merge. */
        cost = aggregate_cost(optimizer, logical, is_ordered) - (is_ordered ? 0 : 5 * rows);
    }
    struct physical *physical = physical_over(optimizer, input, node, rows, cost);
    if (!is_ordered)
        physical->order.count = 0;
    if (!is_window)
        assign_keys(arena, physical, node.aggregate.keys);
    return physical;
}

/* Keeps the first input's partitions, and moves the other inputs' rows to them. So a hybrid scan
 * exchanges only the rows of appended files. */
static const struct physical *plan_union_in_region(struct optimizer *optimizer,
                                                   const struct plan *logical,
                                                   uint32_t partition_count)
{
    struct arena *arena = optimizer->arena;
    const struct physical *first = physical_region(optimizer, input_of(logical), partition_count);
    if (!first || !first->partitioning.count)
        return NULL;
    struct physical *physical = NEW(arena, struct physical);
    *physical = (struct physical){.cost = first->cost, .driver = first->driver};
    struct int_list keys = {0};
    for (int i = 0; i < first->partitioning.count; i++) {
        int at = columns_find(first->plan->output, first->partitioning.items[i].items[0]->id);
        if (at < 0)
            return NULL;
        LIST_PUSH(arena, &keys, at);
        LIST_PUSH(arena, &physical->partitioning,
                  (struct column_list){&logical->output.items[at], 1});
    }
    struct plan node = {PLAN_UNION, .output = logical->output,
                        .partition_count = first->plan->partition_count,
                        .estimated_rows = estimate_rows(optimizer, logical)};
    LIST_PUSH(arena, &node.inputs, first->plan);
    for (int i = 1; i < logical->inputs.count; i++) {
        const struct plan *input = logical->inputs.items[i];
        struct expr_list exprs = {0};
        for (int at = 0; at < keys.count; at++)
            LIST_PUSH(arena, &exprs, expr_column(arena, input->output.items[keys.items[at]]));
        const struct physical *moved =
            physical_exchange(optimizer, input, exprs, node.partition_count);
        LIST_PUSH(arena, &node.inputs, moved->plan);
        physical->cost.fixed += cost_total(moved->cost);
    }
    physical->plan = plan_create(arena, &node);
    return physical;
}

static const struct physical *plan_in_region(struct optimizer *optimizer,
                                             const struct plan *logical, uint32_t partition_count)
{
    enum plan_kind kind = logical->kind;
    if (kind == PLAN_SCAN) {
        uint32_t buckets = logical->scan.table->bucket_count;
        if (!buckets || (partition_count && buckets % partition_count))
            return NULL;
        return plan_scan(optimizer, logical, partition_count ? partition_count : buckets);
    }
    if (kind == PLAN_JOIN)
        return cheapest(optimizer, physical_joins_in_region(optimizer, logical, partition_count));
    if (kind == PLAN_UNION)
        return plan_union_in_region(optimizer, logical, partition_count);
    if (kind != PLAN_FILTER && kind != PLAN_PROJECT && kind != PLAN_AGGREGATE &&
        kind != PLAN_WINDOW)
        return NULL;
    const struct physical *input = physical_region(optimizer, input_of(logical), partition_count);
    if (!input)
        return NULL;
    struct plan node = *logical;
    node.partition_count = input->plan->partition_count;
    if (kind == PLAN_AGGREGATE || kind == PLAN_WINDOW)
        return plan_grouping(optimizer, logical, input, node);
    struct physical *physical = physical_over(
        optimizer, input, node, estimate_rows(optimizer, logical), node_cost(optimizer, logical));
    if (kind == PLAN_PROJECT)
        assign_keys(optimizer->arena, physical, node.projections);
    return physical;
}

/* partition_count is -1 for a stream. */
static const struct physical *remembered(struct optimizer *optimizer, const struct plan *logical,
                                         int64_t partition_count)
{
    static const struct physical impossible;
    const struct plan *replacement =
        logical->kind == PLAN_SCAN ? memo_get(&optimizer->replacements, logical) : NULL;
    struct {
        const struct plan *plan;
        int64_t partition_count;
    } key = {replacement ? replacement : logical, partition_count};
    const struct physical *physical = map_get(&optimizer->physical_plans, &key, sizeof key);
    if (!physical) {
        physical = partition_count < 0 ? plan_stream(optimizer, key.plan)
                                       : plan_in_region(optimizer, key.plan, partition_count);
        physical = physical ? physical : &impossible;
        *map_slot(&optimizer->physical_plans, &key, sizeof key) = (void *)physical;
    }
    return physical == &impossible ? NULL : physical;
}

const struct physical *physical_stream(struct optimizer *optimizer, const struct plan *logical)
{
    return remembered(optimizer, logical, -1);
}

const struct physical *physical_region(struct optimizer *optimizer, const struct plan *logical,
                                       uint32_t partition_count)
{
    return remembered(optimizer, logical, partition_count);
}

struct cost plan_cost(struct optimizer *optimizer, const struct plan *plan)
{
    return physical_stream(optimizer, plan)->cost;
}
