/* engine/optimize/estimate.c: row counts and distinct values, carried up from the scans. */
#include "engine/optimize/estimate.h"

#include <math.h>

/* Keeps the products of many tables finite. */
#define ROWS_MAX 1e30
#define ROWS_PER_COLLECTION 4
#define ROUNDS_PER_RECURSION 10
/* For a column with up to this many values, the sample is asked what filters on others leave. */
#define CORRELATED_MAX_VALUES 1000
/* A wider row is judged by this many of its columns. */
#define MEASURED_COLUMNS 64

static double estimate_type_bytes(const struct type *type)
{
    if (type_is_nested(type))
        return 64;
    return type->layout == LAYOUT_STRING ? 24 : (double)layout_bytes(type->layout);
}

double estimate_row_bytes(struct column_list columns)
{
    int count = MIN(columns.count, MEASURED_COLUMNS);
    double bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += estimate_type_bytes(columns.items[i * columns.count / count]->type);
    return count ? bytes * columns.count / count : 0;
}

/* How many of `distinct` values are left when `rows` of total_rows are picked at random. */
static double thin(double distinct, double total_rows, double rows)
{
    if (rows >= total_rows)
        return distinct;
    return fmax(1, -distinct * expm1(fmax(total_rows / distinct, 1) * log1p(-rows / total_rows)));
}

static struct profile unknown_values(const struct plan *origin, double rows, double distinct)
{
    return (struct profile){distinct, distinct, .origin = origin, .origin_rows = rows,
                            .origin_rows_left = rows};
}

/* The values that are left when the rows that hold them go from total_rows to rows. */
static struct profile thinned(struct profile profile, double total_rows, double rows)
{
    profile.distinct = fmin(thin(profile.distinct, total_rows, rows), rows);
    profile.origin_rows_left = thin(fmin(profile.origin_rows_left, total_rows), total_rows, rows);
    return profile;
}

static struct profile scan_values(struct optimizer *optimizer, const struct plan *plan,
                                  const struct column *column)
{
    struct work *work = optimizer->planning->work;
    int at = columns_find(plan->scan.columns, column->id),
        position = plan->scan.positions.items[at];
    double total_rows = fmax(table_estimate_rows(plan->scan.table, work), 1);
    double rows = estimate_rows(optimizer, plan);
    if (position < 0)
        return unknown_values(plan, rows, 1);
    struct column_estimate stored = table_estimate_column(plan->scan.table, work, position);
    struct profile profile = unknown_values(plan, total_rows, fmax(stored.distinct_count, 1));
    profile.has_range = stored.zone.has_bounds && value_as_number(&stored.zone.min, &profile.low) &&
                        value_as_number(&stored.zone.max, &profile.high);
    profile = thinned(profile, total_rows, rows);
    struct column_set own = column_set_of(optimizer->arena, (struct column_list){&column, 1});
    bool is_sole_subject = true;
    for (int i = 0; i < plan->scan.filters.count; i++) {
        const struct expr *filter = plan->scan.filters.items[i];
        if (!expr_reads_only(optimizer->arena, filter, own))
            is_sole_subject = false;
        else if (filter->kind == EXPR_IN && filter->args[0]->kind == EXPR_COLUMN)
            profile.distinct = fmin(profile.distinct, fmax((double)filter->in.count, 1));
        else if (expr_is_call(filter, "=") && filter->args[0]->kind == EXPR_COLUMN)
            profile.distinct = 1;
    }
    if (is_sole_subject)
        profile.distinct = fmin(profile.distinct, fmax(profile.domain * rows / total_rows, 1));
    if (!is_sole_subject && profile.distinct > 1 && profile.domain <= CORRELATED_MAX_VALUES) {
        struct scan_request request = plan_scan_request(plan);
        double few = scan_estimate_few_values(&request, work, at);
        profile.distinct = few ? fmin(profile.distinct, few) : profile.distinct;
    }
    return profile;
}

static struct profile join_values(struct optimizer *optimizer, const struct plan *plan,
                                  const struct expr *expr)
{
    int side = columns_find(input_of(plan)->output, expr->column->id) < 0;
    const struct plan *input = plan->inputs.items[side];
    double rows = estimate_rows(optimizer, plan);
    if (side && plan->join.type == JOIN_MARK)
        return unknown_values(plan, rows, 2);
    struct profile profile =
        thinned(estimate_values(optimizer, input, expr), estimate_rows(optimizer, input), rows);
    for (int i = 0; i < plan->join.keys.count && !join_preserves(&plan->join, side); i++) {
        struct join_key key = plan->join.keys.items[i];
        if (!expr_is_column(join_key_side(key, side), expr->column))
            continue;
        struct profile other =
            estimate_values(optimizer, plan->inputs.items[!side], join_key_side(key, !side));
        profile.distinct = fmin(profile.distinct, other.distinct);
        break;
    }
    return profile;
}

/* For a column that takes its values from several places. */
static struct profile merged_values(struct optimizer *optimizer, const struct plan *plan,
                                    int position)
{
    enum { PARTS_EXAMINED = 8 };
    bool is_expand = plan->kind == PLAN_EXPAND;
    int count = is_expand ? plan->rows.count : plan->inputs.count;
    struct profile merged = unknown_values(plan, estimate_rows(optimizer, plan), 1);
    double constant_count = 0;
    for (int i = 0; i < MIN(count, PARTS_EXAMINED); i++) {
        const struct plan *input = plan->inputs.items[is_expand ? 0 : i];
        struct profile part = estimate_values(
            optimizer, input,
            is_expand ? plan->rows.items[i].items[position]
                      : expr_column(optimizer->arena, input->output.items[position]));
        constant_count += part.domain <= 1;
        merged.distinct = fmax(fmax(merged.distinct, part.distinct), constant_count);
        if (part.domain > merged.domain) {
            merged.has_range = part.has_range;
            merged.low = part.low;
            merged.high = part.high;
        }
        merged.domain = fmax(fmax(merged.domain, part.domain), merged.distinct);
    }
    return merged;
}

static struct profile shared_values(struct optimizer *optimizer, const struct plan *plan,
                                    const struct expr *expr)
{
    const struct plan *source = plan->shared.source->plan;
    int position = plan->shared.positions.items[columns_find(plan->output, expr->column->id)];
    return estimate_values(optimizer, source,
                           expr_column(optimizer->arena, source->output.items[position]));
}

/* Each join in a chain asks about all below it, and shared plans that read each other have
 * exponentially many paths. */
static struct profile remembered_values(struct optimizer *optimizer, const struct plan *plan,
                                        const struct expr *expr)
{
    const void *key[] = {plan, expr->column};
    const struct profile *known = map_get(&optimizer->column_profiles, key, sizeof key);
    if (known)
        return *known;
    struct profile profile =
        (plan->kind == PLAN_JOIN ? join_values : shared_values)(optimizer, plan, expr);
    *map_slot(&optimizer->column_profiles, key, sizeof key) =
        arena_copy(optimizer->arena, &profile, sizeof profile);
    return profile;
}

static struct profile column_values(struct optimizer *optimizer, const struct plan *plan,
                                    const struct expr *expr)
{
    const struct column *column = expr->column;
    int position = columns_find(plan->output, column->id);
    double rows = estimate_rows(optimizer, plan);
    const struct expr *below = expr;
    if (position < 0)
        return unknown_values(plan, rows, rows);
    switch (plan->kind) {
    case PLAN_SCAN:
        return scan_values(optimizer, plan, column);
    case PLAN_JOIN:
    case PLAN_SHARED:
        return remembered_values(optimizer, plan, expr);
    case PLAN_UNION:
    case PLAN_EXPAND:
        return merged_values(optimizer, plan, position);
    case PLAN_PROJECT:
        return estimate_values(optimizer, input_of(plan), plan->projections.items[position].expr);
    case PLAN_AGGREGATE:
        below = assignments_get(plan->aggregate.keys, column);
        break;
    default:
        if (!plan->inputs.count || columns_find(input_of(plan)->output, column->id) < 0)
            below = NULL;
    }
    if (!below)
        return unknown_values(plan, rows, rows);
    struct profile profile = estimate_values(optimizer, input_of(plan), below);
    if (plan->kind != PLAN_AGGREGATE)
        return thinned(profile, estimate_rows(optimizer, input_of(plan)), rows);
    profile.distinct = fmin(profile.distinct, rows);
    profile.origin_rows_left = fmin(profile.origin_rows_left, rows);
    return profile;
}

struct profile estimate_values(struct optimizer *optimizer, const struct plan *plan,
                               const struct expr *expr)
{
    if (expr->kind == EXPR_COLUMN)
        return column_values(optimizer, plan, expr);
    double rows = estimate_rows(optimizer, plan);
    if (expr->flags & FUNCTION_VOLATILE)
        return unknown_values(plan, rows, rows);
    if (!(expr->flags & EXPR_HAS_COLUMN) || expr->type->id == TYPE_BOOLEAN)
        return unknown_values(plan, rows, expr->flags & EXPR_HAS_COLUMN ? 2 : 1);
    if (expr->kind == EXPR_CASE) {
        double branch_count = (double)(expr->arg_count + 1) / 2;
        bool is_labelling = true;
        for (int i = 1; i <= expr->arg_count; i += 2)
            is_labelling &= expr->args[MIN(i, expr->arg_count - 1)]->kind == EXPR_CONSTANT;
        if (is_labelling)
            return unknown_values(plan, rows, branch_count);
    }
    /* Following only the first column keeps the work linear in the depth of the plan. */
    struct column_list columns = {0};
    expr_columns(optimizer->arena, expr, &columns);
    if (!columns.count)
        return unknown_values(plan, rows, 1);
    struct profile profile =
        column_values(optimizer, plan, expr_column(optimizer->arena, columns.items[0]));
    profile.has_range &= expr_is_call(expr, "cast") && type_is_integer(expr->type);
    if (profile.domain > 100 && expr->kind == EXPR_CALL &&
        call_is_one_of(expr, "year quarter month day dayofweek hour minute"))
        profile.distinct = profile.domain = 20;
    return profile;
}

/* How many combinations of the keys the plan's rows have. */
static double estimate_groups(struct optimizer *optimizer, const struct plan *plan,
                              struct expr_list keys)
{
    struct LIST_OF(struct profile) origins = {0};
    double rows = estimate_rows(optimizer, plan), combinations = 1, largest = 1;
    for (int i = 0; i < keys.count; i++) {
        struct profile key = estimate_values(optimizer, plan, keys.items[i]);
        int at = 0;
        while (at < origins.count && origins.items[at].origin != key.origin)
            at++;
        largest = fmax(largest, key.distinct);
        if (at == origins.count) {
            LIST_PUSH(optimizer->arena, &origins, key);
            continue;
        }
        /* Columns of one table tend to depend on each other. */
        double known = origins.items[at].distinct;
        double both = fmax(known, key.distinct) * pow(fmin(known, key.distinct), 0.7);
        origins.items[at].distinct = fmin(both, key.origin_rows_left);
    }
    for (int i = 0; i < origins.count; i++)
        combinations = fmin(combinations * origins.items[i].distinct, ROWS_MAX);
    if (origins.count > 1)
        combinations *= -expm1(-rows / combinations);
    return fmin(fmax(combinations, largest), rows);
}

struct match_shares estimate_join_match(struct optimizer *optimizer, const struct plan *join)
{
    struct join_keys keys = join->join.keys;
    struct profile *left = RAW_ARRAY(optimizer->arena, struct profile, 2 * keys.count);
    double one = 1;
    for (int i = 0; i < keys.count; i++) {
        left[i] = estimate_values(optimizer, input_of(join), keys.items[i].left);
        left[keys.count + i] = estimate_values(optimizer, right_of(join), keys.items[i].right);
        one = fmin(one, estimate_key_match(&left[i], &left[keys.count + i], 1));
    }
    return (struct match_shares){estimate_key_match(left, left + keys.count, keys.count), one};
}

static double join_rows(struct optimizer *optimizer, const struct plan *plan)
{
    const struct join *join = &plan->join;
    double left = estimate_rows(optimizer, input_of(plan));
    double right = estimate_rows(optimizer, right_of(plan));
    if (join->type == JOIN_MARK || join->type == JOIN_SINGLE)
        return left;
    double match = estimate_join_match(optimizer, plan).all;
    double passing = estimate_selectivity(optimizer, plan->inputs, join->condition);
    double pairs = left * right * match * passing;
    if (join_yields_right(join))
        return fmax(pairs, fmax(left * join_preserves(join, 0), right * join_preserves(join, 1)));
    struct expr_list keys = {0};
    for (int i = 0; i < join->keys.count; i++)
        LIST_PUSH(optimizer->arena, &keys, join->keys.items[i].right);
    double groups = estimate_groups(optimizer, right_of(plan), keys);
    double matched = fmin(groups * match, 1) * fmin(passing * right / groups, 1);
    return left * (join->type == JOIN_SEMI ? matched : fmax(1 - matched, 0.2));
}

static double scan_rows(struct optimizer *optimizer, const struct plan *plan)
{
    struct work *work = optimizer->planning->work;
    double rows = table_estimate_rows(plan->scan.table, work);
    if (!plan->scan.filters.count)
        return rows;
    /* The list of filters outlives the copies that rules make of the node. */
    struct {
        const void *table, *filters;
        size_t count;
    } key = {plan->scan.table, plan->scan.filters.items, plan->scan.filters.count};
    double *known = map_get(&optimizer->scan_rows, &key, sizeof key);
    if (known)
        return *known;
    rows *= table_estimate_selectivity(plan->scan.table, work, plan->scan.columns,
                                       plan->scan.positions.items, plan->scan.filters);
    *map_slot(&optimizer->scan_rows, &key, sizeof key) =
        arena_copy(optimizer->arena, &rows, sizeof rows);
    return rows;
}

/* Each end is read a batch at a time. */
static double most_rows_at_ends(const struct plan *scan)
{
    struct scan_ends ends = scan->scan.ends;
    if (!scan_has_ends(ends))
        return ROWS_MAX;
    return ((double)ends.first_rows + (double)ends.last_rows + BATCH_ROWS) *
           (double)scan->scan.table->file_count;
}

static double count_rows(struct optimizer *optimizer, const struct plan *plan)
{
    double input_rows = 0;
    for (int i = 0; i < plan->inputs.count; i++)
        input_rows += estimate_rows(optimizer, plan->inputs.items[i]);
    switch (plan->kind) {
    case PLAN_SCAN:
        return fmin(scan_rows(optimizer, plan), most_rows_at_ends(plan));
    case PLAN_VALUES:
        return plan->rows.count;
    case PLAN_RANGE:
        return ceil(((double)plan->range.end - (double)plan->range.start) /
                    (double)plan->range.step);
    case PLAN_FILTER:
        return input_rows * estimate_selectivity(optimizer, plan->inputs, plan->condition);
    case PLAN_JOIN:
        return join_rows(optimizer, plan);
    case PLAN_AGGREGATE:
        return estimate_groups(optimizer, input_of(plan),
                               assignments_exprs(optimizer->arena, plan->aggregate.keys));
    case PLAN_EXPAND:
        return input_rows * plan->rows.count;
    case PLAN_GENERATE:
        return input_rows * ROWS_PER_COLLECTION;
    case PLAN_LIMIT:
    case PLAN_TOP_N:
        input_rows -= (double)plan->order.offset;
        return plan->order.limit < 0 ? input_rows : fmin(input_rows, (double)plan->order.limit);
    case PLAN_SHARED:
        return estimate_rows(optimizer, plan->shared.source->plan);
    case PLAN_RECURSIVE:
        return input_rows * ROUNDS_PER_RECURSION;
    case PLAN_RECURSIVE_INPUT:
        return 100;
    default:
        return input_rows;
    }
}

double estimate_rows(struct optimizer *optimizer, const struct plan *plan)
{
    if (plan->notes.rows == 0)
        plan_notes(plan)->rows = fmin(fmax(count_rows(optimizer, plan), 1), ROWS_MAX);
    return plan->notes.rows;
}
