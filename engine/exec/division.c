/* engine/exec/division.c: attempts at running an operator in memory, and dividing rows by hash. */
#include "engine/exec/division.h"

#include "engine/exec/aggregate/aggregate.h"
#include "engine/exec/region.h"
#include "engine/expr/evaluate.h"
#include "engine/storage/spill.h"
#include "engine/vector/key.h"
#include "engine/vector/prefetch.h"
#include "engine/vector/weight.h"

/* Once its rows are stored, an operator needs up to this many times as much again to finish. */
#define FINISHING_FACTOR 2
/* An operator that never held this much is not the cause of a shortage. */
#define BLAMELESS_BYTES (256 * KIB)
/* What a string or a nested value is taken to need. */
#define GUESSED_VALUE_BYTES 32
/* Spilling a row costs about as much as scanning this many. */
#define SPILLED_ROW_COST 8

bool exec_has_room(const struct exec *exec, size_t more_bytes)
{
    const struct attempt *attempt = exec->attempt;
    size_t bytes = more_bytes + (attempt ? attempt->memory.used_bytes : 0);
    size_t threshold = exec->execution->settings.spill_threshold;
    if (threshold && bytes > threshold)
        return false;
    size_t side_by_side = exec->partition_lane ? exec->lane_count : 1;
    size_t finishing_bytes =
        attempt && attempt->finishing_bytes ? attempt->finishing_bytes : bytes * FINISHING_FACTOR;
    return memory_has_room((finishing_bytes + more_bytes) * side_by_side);
}

static enum status give_up(struct attempt *attempt, struct error *err)
{
    attempt->is_out_of_room = true;
    return error_set(err, STATUS_OUT_OF_MEMORY, NULL, "an operator has no room for its rows");
}

enum status exec_check_room(const struct exec *exec, struct error *err)
{
    struct attempt *attempt = exec->attempt;
    if (!attempt || attempt->is_final || exec_has_room(exec, 0))
        return STATUS_OK;
    return give_up(attempt, err);
}

const struct plan *division_stand_in(struct exec *exec, struct arena *arena,
                                     struct column_list columns, const struct share *rows)
{
    struct stand_in *stand_in = NEW(arena, struct stand_in);
    columns.room = NULL; /* Other threads may have the same list, so it must not grow in place. */
    *stand_in = (struct stand_in){
        {PLAN_VALUES, .output = columns, .estimated_rows = (double)share_row_count(rows)},
        *rows,
        exec->stand_ins};
    exec->stand_ins = stand_in;
    return &stand_in->plan;
}

bool division_stored_input(const struct exec *exec, const struct plan *input, struct share *rows)
{
    for (const struct stand_in *stand_in = exec->stand_ins; stand_in; stand_in = stand_in->next) {
        if (&stand_in->plan == input) {
            *rows = stand_in->rows;
            return true;
        }
    }
    if (input->kind != PLAN_EXCHANGE || !exec->partition_lane)
        return false;
    *rows = exchange_share(exec, input);
    return true;
}

static void stand_in_for_inputs(struct exec *exec, struct arena *arena, const struct share *shares)
{
    struct plan *node = arena_copy(arena, exec->node, sizeof *node);
    node->inputs = (struct plan_list){0};
    for (int i = 0; i < exec->node->inputs.count; i++)
        LIST_PUSH(arena, &node->inputs,
                  division_stand_in(exec, arena, exec->node->inputs.items[i]->output, &shares[i]));
    exec->node = node;
    exec->is_divided = true;
}

/* Whether dividing could gain nothing. */
static bool are_tiny(const struct share *shares, int count)
{
    for (int i = 0; i < count; i++)
        if (shares[i].end - shares[i].first > 1 &&
            (share_row_count(&shares[i]) > BATCH_ROWS || share_bytes(&shares[i]) > LIGHT_BYTES))
            return false;
    return true;
}

enum status division_attempt(const struct division *division, const struct plan *node,
                             const struct share *shares, struct attempt *attempt, struct error *err)
{
    struct exec exec = *division->exec;
    exec.node = node;
    exec.attempt = attempt;
    struct watcher watcher = {{watcher_push}, division->out};
    attempt->has_pushed = &watcher.has_pushed;
    attempt->memory.parent = &exec.work->memory;
    struct arena *arena = arena_create(&attempt->memory);
    if (shares)
        stand_in_for_inputs(&exec, arena, shares);
    if (shares && are_tiny(shares, node->inputs.count))
        attempt->is_final = true;
    enum status status = division->run(&exec, exec.node, arena, &watcher.consumer, err);
    arena_destroy(arena);
    attempt->has_pushed = NULL;
    attempt->is_out_of_room =
        status == STATUS_OUT_OF_MEMORY && !attempt->is_final && !watcher.has_pushed &&
        (attempt->is_out_of_room || attempt->memory.peak_bytes >= BLAMELESS_BYTES);
    if (!attempt->is_out_of_room)
        return status;
    exec.work->memory.overdrawn = false;
    return STATUS_OK;
}

enum status division_descend(const struct division *division, divider_fn *divider,
                             const struct share *shares, int depth, struct error *err)
{
    struct arena *arena = arena_create(&division->exec->work->memory);
    enum status status = divider(division, arena, shares, depth, err);
    arena_destroy(arena);
    return status;
}

/* Only within a region does a plan count on a join, an aggregate or a window to keep an order. */
static bool order_is_needed(const struct exec *exec)
{
    for (exec = exec->parent; exec && exec->partition_lane; exec = exec->parent) {
        const struct plan *node = exec->node;
        if (node->kind == PLAN_SORT)
            return false;
        if (node->kind == PLAN_LIMIT ||
            (node->kind == PLAN_JOIN && node->join.method == METHOD_MERGE) ||
            (node->kind == PLAN_AGGREGATE && node->aggregate.streaming) ||
            (node->kind == PLAN_WINDOW && node->window.presorted))
            return true;
    }
    return false;
}

static bool may_divide(const struct exec *exec)
{
    const struct plan *node = exec->node;
    bool is_built = exec->region && map_get(&exec->region->prepared, &node, sizeof node);
    if (!spill_is_possible() || is_built)
        return false;
    if (node->kind == PLAN_SORT || node->kind == PLAN_TOP_N)
        return true;
    bool can_gain = node->kind != PLAN_AGGREGATE || node->aggregate.keys.count;
    for (int i = 0; !can_gain && i < node->aggregate.calls.count; i++)
        can_gain = call_can_run_apart(node->aggregate.calls.items[i].expr);
    return can_gain && !order_is_needed(exec);
}

static double scanned_rows(const struct plan *plan)
{
    double rows = plan->kind == PLAN_SCAN ? plan->estimated_rows : 0;
    for (int i = 0; i < plan->inputs.count; i++)
        rows += scanned_rows(plan->inputs.items[i]);
    return rows;
}

/* The node whose rows an operator holds. */
static const struct plan *stored_node(const struct plan *node)
{
    return node->kind == PLAN_JOIN ? node->inputs.items[!node->join.build_left] : node;
}

/* An attempt that fails costs a second run of the inputs. It is left out if it is expected to fail,
 * and if the rows are so few beside those scanned that spilling them in vain would cost little. */
static bool is_better_divided(const struct exec *exec)
{
    const struct plan *node = exec->node;
    const struct plan *stored = stored_node(node);
    double bytes = 0, input_rows = 0;
    for (int i = 0; i < stored->output.count; i++) {
        const struct type *type = stored->output.items[i]->type;
        bytes +=
            (double)(type_has_fixed_width(type) ? layout_bytes(type->layout) : GUESSED_VALUE_BYTES);
    }
    if (bytes * stored->estimated_rows * (1 + FINISHING_FACTOR) < (double)memory_budget_bytes())
        return false;
    for (int i = 0; i < node->inputs.count; i++)
        input_rows += node->inputs.items[i]->estimated_rows;
    return input_rows * SPILLED_ROW_COST < scanned_rows(node);
}

/* Bad rows that are read again must not be counted again. Shared sub-plans are not read again. */
static int64_t repeatable_bad_rows(const struct execution *execution)
{
    return execution->totals->bad_rows - execution->shared_bad_rows;
}

/* Elsewhere a node runs on many shares of the rows, of which some may fit. */
static bool runs_on_all_rows(const struct exec *exec)
{
    return !exec->partition_lane && !exec->stand_ins;
}

void division_skip_attempt(const struct exec *exec, const struct plan *node)
{
    if (runs_on_all_rows(exec))
        *map_slot(&exec->execution->divided_nodes, &node, sizeof node) = exec->execution;
}

static bool was_divided(const struct execution *execution, const struct plan *node)
{
    return map_get(&execution->divided_nodes, &node, sizeof node);
}

static int count_divided(const struct execution *execution, const struct plan *plan)
{
    int count = was_divided(execution, plan);
    for (int i = 0; i < plan->inputs.count; i++)
        count += count_divided(execution, plan->inputs.items[i]);
    return count;
}

/* The next operator up, if it is to hold most of this one's rows and can still be given up. */
static const struct exec *next_holder(const struct exec *exec)
{
    const unsigned passing = MATCH(PLAN_FILTER) | MATCH(PLAN_PROJECT) | MATCH(PLAN_LIMIT) |
                             MATCH(PLAN_GENERATE) | MATCH(PLAN_EXPAND) | MATCH(PLAN_UNION);
    double rows = exec->node->estimated_rows;
    while (exec->parent && MATCH(exec->parent->node->kind) & passing)
        exec = exec->parent;
    const struct exec *above = exec->parent;
    const struct attempt *attempt = above ? above->attempt : NULL;
    if (!attempt || attempt->is_final || !attempt->has_pushed || *attempt->has_pushed)
        return NULL;
    const struct plan *stored = stored_node(above->node);
    rows = MIN(rows, exec->node->estimated_rows);
    bool holds = stored == above->node ? 2 * stored->estimated_rows >= rows : stored == exec->node;
    return holds ? above : NULL;
}

/* In a chain of operators that all lack room, each would run all those below it once in vain. So
 * the longer the chain has become, the more of those above are given up along with this one. */
static enum status give_up_holders(const struct exec *exec, struct error *err)
{
    const struct exec *top = exec, *next;
    for (int more = (count_divided(exec->execution, exec->node) - 1) / 2;
         more > 0 && (next = next_holder(top)); more--) {
        top = next;
        division_skip_attempt(top, top->node);
    }
    return top == exec ? STATUS_OK : give_up(top->attempt, err);
}

enum status division_run(const struct division *division, divider_fn *divider, struct error *err)
{
    struct exec *exec = division->exec;
    struct execution *execution = exec->execution;
    const struct plan *node = exec->node;
    /* If a node above starts again too, this one goes straight to its divider. */
    bool remembers = runs_on_all_rows(exec);
    bool can_divide = may_divide(exec);
    if (!remembers || !can_divide || !(was_divided(execution, node) || is_better_divided(exec))) {
        int64_t bad_rows = repeatable_bad_rows(execution);
        struct attempt attempt = {.is_final = !can_divide};
        TRY(division_attempt(division, node, NULL, &attempt, err));
        if (!attempt.is_out_of_room)
            return STATUS_OK;
        if (remembers) {
            execution->totals->bad_rows -= repeatable_bad_rows(execution) - bad_rows;
            bool was_given_up = was_divided(execution, node);
            division_skip_attempt(exec, node);
            if (!was_given_up)
                TRY(give_up_holders(exec, err));
        }
    }
    return division_descend(division, divider, NULL, 0, err);
}

struct hash_router {
    struct router router;
    struct lane_states *evaluators;
    int key_count, depth;
    struct hash_filter *filter;
};

static ALWAYS_INLINE uint64_t filter_bits(uint64_t hash)
{
    return (uint64_t)1 << (hash >> 58) | (uint64_t)1 << (hash >> 52 & 63);
}

static void add_to_filter(struct hash_filter *filter, const uint64_t *hashes, uint32_t count)
{
    for (uint32_t row = 0; row < count; row++)
        prefetch_to_own(&filter->words[hashes[row] & filter->word_mask]);
    for (uint32_t row = 0; row < count; row++)
        __atomic_fetch_or(&filter->words[hashes[row] & filter->word_mask], filter_bits(hashes[row]),
                          __ATOMIC_RELAXED);
}

static void apply_filter(const struct hash_filter *filter, struct arena *scratch, uint64_t *hashes,
                         struct batch *batch)
{
    uint32_t *rows = RAW_ARRAY(scratch, uint32_t, batch->row_count), kept = 0;
    for (uint32_t row = 0; row < batch->row_count; row++) {
        uint64_t hash = hashes[kept] = hashes[row];
        rows[kept] = row;
        kept += !(filter_bits(hash) & ~filter->words[hash & filter->word_mask]);
    }
    if (kept < batch->row_count)
        batch_select(scratch, batch, rows, kept);
}

static enum status route_by_hash(struct router *router, struct lane *lane, struct batch *batch,
                                 uint32_t *partitions, struct error *err)
{
    const struct hash_router *hasher = (struct hash_router *)router;
    struct arena *scratch = lane->scratch;
    struct vector *keys = RAW_ARRAY(scratch, struct vector, hasher->key_count);
    uint64_t *hashes = RAW_ARRAY(scratch, uint64_t, batch->row_count);
    TRY(evaluator_run(lane_evaluator(hasher->evaluators, lane), batch, scratch, keys, err));
    keys_hash(scratch, keys, hasher->key_count, batch->row_count, hashes);
    if (hasher->filter && hasher->filter->is_complete)
        apply_filter(hasher->filter, scratch, hashes, batch);
    else if (hasher->filter)
        add_to_filter(hasher->filter, hashes, batch->row_count);
    /* Mixed again, so that a partition's rows still differ in every bit of their hashes. */
    for (uint32_t row = 0; row < batch->row_count; row++)
        partitions[row] = hash_combine(hasher->depth, hashes[row]) % DIVISION_PARTITIONS;
    return STATUS_OK;
}

enum status division_hash(struct exec *exec, struct arena *arena, const struct hashing *hashing,
                          struct partitions **partitions, struct error *err)
{
    struct expr_list keys = {0};
    for (int i = 0; i < hashing->keys.count; i++)
        if (!(hashing->keys.items[i]->flags & FUNCTION_VOLATILE))
            LIST_PUSH(arena, &keys, hashing->keys.items[i]);
    struct hash_router hasher = {{route_by_hash},
                                 lane_evaluators_create(exec, arena, keys, hashing->input->output),
                                 keys.count,
                                 hashing->depth,
                                 hashing->filter};
    struct partitioning request = {hashing->input, hashing->rows, DIVISION_PARTITIONS,
                                   &hasher.router, .is_on_disk = true};
    return partitions_fill(exec, arena, &request, partitions, err);
}

/* For an aggregate or a window, whose groups have nothing to do with each other. */
enum status divide_groups(const struct division *division, struct arena *arena,
                          const struct share *shares, int depth, struct error *err)
{
    const struct plan *node = division->exec->node;
    struct hashing hashing = {node->inputs.items[0], shares, .depth = depth};
    if (node->kind == PLAN_WINDOW)
        hashing.keys = node->window.partition_by;
    for (int i = 0; node->kind == PLAN_AGGREGATE && i < node->aggregate.keys.count; i++)
        LIST_PUSH(arena, &hashing.keys, node->aggregate.keys.items[i].expr);
    struct partitions *partitions;
    TRY(division_hash(division->exec, arena, &hashing, &partitions, err));
    for (uint32_t i = 0; i < DIVISION_PARTITIONS; i++) {
        struct share share = partitions_share(partitions, i, 1);
        bool has_all = share_row_count(&share) == rows_count(partitions_rows(partitions));
        struct attempt attempt = {.is_final = has_all || depth == MAX_DIVISION_DEPTH};
        if (attempt.is_final && node->kind == PLAN_WINDOW)
            TRY(division_descend(division, window_on_disk, &share, depth, err));
        else if (has_all || share.first < share.end)
            TRY(division_attempt(division, node, &share, &attempt, err));
        if (attempt.is_out_of_room)
            TRY(division_descend(division, divide_groups, &share, depth + 1, err));
        if (has_all)
            break;
    }
    return STATUS_OK;
}
