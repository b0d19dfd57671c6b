/* engine/exec/sort/divide.c: a sort whose rows do not fit in memory.
 *
 * A sample gives pivots that cut the keys into ranges, and each range is sorted alone. Rows that
 * equal a pivot get a partition of their own, which needs no sorting however large it is. */
#include "base/hash.h"
#include "engine/exec/division.h"
#include "engine/exec/sort/sort.h"
#include "engine/expr/evaluate.h"
#include "engine/vector/order.h"

#define MAX_PIVOTS (DIVISION_PARTITIONS - 1)
#define MIN_PIVOTS 7
/* A range is meant to take this share of the budget. */
#define RANGE_SHARE 12
#define SAMPLED_BATCHES 128
#define SAMPLED_ROWS 4096

/* Partition 2i is the range before pivot i, and partition 2i + 1 has the rows that equal it. */
struct range_router {
    struct router router;
    struct sort_keys keys;
    struct lane_states *evaluators;
    const struct share *rows;
    struct builder **sample;
    struct sort_column *columns; /* Of the sample. */
    uint32_t pivots[MAX_PIVOTS], pivot_count;
    /* If the first key is a number: the pivots' ranks by it, which settle most comparisons. */
    bool has_ranks;
    int64_t ranks[DIVISION_PARTITIONS];
};

static enum status evaluate_keys(const struct range_router *ranges, struct lane *lane,
                                 struct batch *batch, struct vector **keys, struct error *err)
{
    *keys = RAW_ARRAY(lane->scratch, struct vector, ranges->keys.count);
    return evaluator_run(lane_evaluator(ranges->evaluators, lane), batch, lane->scratch, *keys,
                         err);
}

static enum status take_sample(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct range_router *ranges = state;
    (void)task;
    size_t batch_count = MIN(ranges->rows->end - ranges->rows->first, SAMPLED_BATCHES);
    /* Long keys must not fill the memory. */
    size_t width = rows_width_bytes(partitions_rows(ranges->rows->partitions));
    size_t wanted = MIN(SAMPLED_ROWS, memory_budget_bytes() / 256 / width);
    batch_count = MIN(batch_count, wanted + 1);
    for (size_t i = 0; i < batch_count; i++) {
        struct arena_mark mark = arena_mark(lane->scratch);
        struct share part = share_part(ranges->rows, i, batch_count);
        struct batch batch;
        struct vector *keys;
        TRY(share_take(&part, lane->scratch, &batch, err));
        uint32_t count = MIN(wanted / batch_count + 1, batch.row_count);
        uint32_t *rows = RAW_ARRAY(lane->scratch, uint32_t, count);
        for (uint32_t row = 0; row < count; row++)
            rows[row] = hash_combine(i, row) % batch.row_count;
        batch_select(lane->scratch, &batch, rows, count);
        TRY(evaluate_keys(ranges, lane, &batch, &keys, err));
        TRY(stored_builders_append(ranges->sample, ranges->keys.count, keys, NULL, count, err));
        arena_rewind(lane->scratch, mark);
    }
    return STATUS_OK;
}

/* Rows with different ranks are in the order of those. values is flat. */
static ALWAYS_INLINE int64_t rank_of(const struct sort_column *key, const struct vector *values,
                                     size_t row)
{
    if (values->nulls && values->nulls[row])
        return key->nulls_first ? INT64_MIN : INT64_MAX;
    int64_t rank = order_rank(values->values, values->type->layout, row);
    return key->descending ? ~rank : rank;
}

/* Fewer ranges are written in larger blocks. */
static size_t pivots_wanted(const struct exec *exec, const struct share *rows)
{
    size_t range_bytes = exec->execution->settings.spill_threshold / 2;
    if (!exec->execution->settings.spill_threshold)
        range_bytes =
            memory_budget_bytes() / RANGE_SHARE / (exec->partition_lane ? exec->lane_count : 1);
    return MIN(MAX(share_bytes(rows) / (range_bytes + 1), MIN_PIVOTS), MAX_PIVOTS);
}

static enum status choose_pivots(struct exec *exec, struct arena *arena,
                                 struct range_router *ranges, struct error *err)
{
    struct sort_keys keys = ranges->keys;
    ranges->sample = RAW_ARRAY(arena, struct builder *, keys.count);
    for (int i = 0; i < keys.count; i++)
        ranges->sample[i] = builder_create(arena, keys.items[i].expr->type);
    TRY(exec_tasks(exec, 1, take_sample, ranges, err));
    ranges->columns = RAW_ARRAY(arena, struct sort_column, keys.count);
    for (int i = 0; i < keys.count; i++)
        ranges->columns[i] = (struct sort_column){
            builder_vector(ranges->sample[i]), keys.items[i].descending, keys.items[i].nulls_first};
    size_t count = builder_count(ranges->sample[0]);
    uint32_t *order = RAW_ARRAY(arena, uint32_t, count);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    TRY(sort_rows(exec->work, ranges->columns, keys.count, order, count, err));
    ranges->has_ranks = type_has_ranks(keys.items->expr->type);
    ranges->pivot_count = MIN(count, pivots_wanted(exec, ranges->rows));
    for (uint32_t i = 0; i < ranges->pivot_count; i++) {
        ranges->pivots[i] = order[(i + 1) * count / (ranges->pivot_count + 1)];
        if (ranges->has_ranks)
            ranges->ranks[i] =
                rank_of(ranges->columns, &ranges->columns->values, ranges->pivots[i]);
    }
    for (uint32_t i = ranges->pivot_count; i < DIVISION_PARTITIONS; i++)
        ranges->ranks[i] = INT64_MAX;
    return STATUS_OK;
}

static int compare_to_pivot(const struct range_router *ranges, const struct vector *keys,
                            uint32_t row, uint32_t pivot)
{
    for (int i = 0; i < ranges->keys.count; i++) {
        const struct sort_column *column = &ranges->columns[i];
        int order = vector_compare_rows(&keys[i], row, &column->values, ranges->pivots[pivot]);
        if (!order)
            continue;
        bool has_null =
            vector_is_null(&keys[i], row) || vector_is_null(&column->values, ranges->pivots[pivot]);
        return (has_null ? !column->nulls_first : column->descending) ? -order : order;
    }
    return 0;
}

static uint32_t search_pivots(const struct range_router *ranges, const struct vector *keys,
                              uint32_t row, uint32_t low, uint32_t high)
{
    bool is_equal = false; /* To pivot `high`. */
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        int order = compare_to_pivot(ranges, keys, row, middle);
        if (order > 0) {
            low = middle + 1;
        } else {
            high = middle;
            is_equal = order == 0;
        }
    }
    return 2 * low + is_equal;
}

static enum status route_by_range(struct router *router, struct lane *lane, struct batch *batch,
                                  uint32_t *partitions, struct error *err)
{
    const struct range_router *ranges = (struct range_router *)router;
    struct vector *keys;
    TRY(evaluate_keys(ranges, lane, batch, &keys, err));
    vector_flatten(lane->scratch, keys, batch->row_count);
    for (uint32_t row = 0; row < batch->row_count; row++) {
        uint32_t low = 0, high = ranges->pivot_count;
        if (ranges->has_ranks) {
            int64_t rank = rank_of(ranges->columns, keys, row);
            for (uint32_t step = DIVISION_PARTITIONS / 2; step; step /= 2)
                low += ranges->ranks[low + step - 1] < rank ? step : 0;
            for (high = low; high < ranges->pivot_count && ranges->ranks[high] == rank;)
                high++;
        }
        partitions[row] = search_pivots(ranges, keys, row, low, high);
    }
    return STATUS_OK;
}

static enum status sort_by_ranges(const struct division *division, struct arena *arena,
                                  const struct share *shares, int depth, struct error *err)
{
    struct exec *exec = division->exec;
    const struct plan *node = exec->node, *input = node->inputs.items[0];
    struct expr_list exprs = {0};
    for (int i = 0; i < node->order.keys.count; i++)
        LIST_PUSH(arena, &exprs, node->order.keys.items[i].expr);
    struct range_router ranges = {{route_by_range},
                                  node->order.keys,
                                  lane_evaluators_create(exec, arena, exprs, input->output),
                                  shares};
    TRY(choose_pivots(exec, arena, &ranges, err));
    struct partitioning request = {input, shares, 2 * ranges.pivot_count + 1, &ranges.router, true};
    struct partitions *partitions;
    TRY(partitions_fill(exec, arena, &request, &partitions, err));
    for (uint32_t i = 0; i < request.count; i++) {
        struct share share = partitions_share(partitions, i, 1);
        struct attempt attempt = {.is_final = depth == MAX_DIVISION_DEPTH};
        TRY(i % 2 ? share_push(exec, &share, division->out, err)
                  : division_attempt(division, node, &share, &attempt, err));
        if (attempt.is_out_of_room)
            TRY(division_descend(division, sort_by_ranges, &share, depth + 1, err));
    }
    return STATUS_OK;
}

/* A sample must know all of the input, so that is first written as it comes, unless it was. */
enum status divide_sort(const struct division *division, struct arena *arena,
                        const struct share *shares, int depth, struct error *err)
{
    const struct plan *node = division->exec->node;
    struct share all;
    if (!division_stored_input(division->exec, node->inputs.items[0], &all)) {
        struct partitioning request = {node->inputs.items[0], shares, 1, .is_on_disk = true};
        struct partitions *whole;
        TRY(partitions_fill(division->exec, arena, &request, &whole, err));
        all = partitions_share(whole, 0, 1);
    }
    if (!node->order.keys.count || all.first == all.end)
        return share_push(division->exec, &all, division->out, err);
    return sort_by_ranges(division, arena, &all, depth, err);
}

enum status divide_top_n(const struct division *division, struct arena *arena,
                         const struct share *shares, int depth, struct error *err)
{
    (void)shares, (void)depth;
    struct exec *exec = division->exec;
    struct plan sort = *exec->node, limit = sort;
    sort.kind = PLAN_SORT;
    division_skip_attempt(exec, &sort);
    limit.kind = PLAN_LIMIT;
    limit.inputs = (struct plan_list){&(const struct plan *){&sort}, 1};
    exec_note_adapted(exec, exec->node, "sorted on disk: the first rows do not fit in memory");
    return run_limit(exec, &limit, arena, division->out, err);
}
