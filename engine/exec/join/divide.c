/* engine/exec/join/divide.c: a join whose build side does not fit in memory.
 *
 * Both inputs are divided by their keys' hash, and the smaller side of each partition is built.
 * Where hashing doesn't help, as with one huge key or no keys, alternatives.c or sliced.c
 * takes over. */
#include "engine/exec/join/join.h"
#include "engine/exec/join/stored.h"

/* The filter takes up to this share of the budget. */
#define FILTER_SHARE 24
#define MIN_FILTER_BYTES (64 * KIB)
#define MAX_FILTER_BYTES (64 * MIB)
/* Reading a side this many times costs less than dividing it for each alternative. */
#define FEW_SLICES 4

struct plan join_building(const struct division *division, int side)
{
    struct plan node = *division->exec->node;
    node.join.build_left = side == LEFT;
    if (node.join.method == METHOD_MERGE)
        node.join.method = METHOD_HASH;
    return node;
}

struct planning join_planning(const struct exec *exec, struct arena *arena)
{
    struct planning planning = {arena, exec->session, exec->work};
    for (int side = LEFT; side <= RIGHT; side++) {
        struct column_list columns = exec->node->inputs.items[side]->output;
        for (int i = 0; i < columns.count; i++)
            planning.next_id = MAX(planning.next_id, columns.items[i]->id + 1);
    }
    return planning;
}

static struct hash_filter create_filter(const struct exec *exec)
{
    double rows = exec->node->inputs.items[!exec->node->join.build_left]->estimated_rows;
    size_t bytes = (size_t)MIN(MAX(8 * rows, MIN_FILTER_BYTES), MAX_FILTER_BYTES);
    bytes = MIN(bytes, memory_budget_bytes() / FILTER_SHARE /
                           (exec->partition_lane ? exec->lane_count : 1));
    bytes = power_of_two_above(bytes / 2 + 1);
    return (struct hash_filter){memory_alloc_zeroed(&exec->work->memory, bytes, NULL),
                                bytes / sizeof(uint64_t) - 1};
}

/* A NULL operand of IN may match any row, so such keys cannot divide the rows. */
static struct expr_list dividing_keys(struct arena *arena, const struct join *join, int side)
{
    struct expr_list keys = {0};
    for (int i = 0; i < join->keys.count; i++) {
        const struct join_key *key = &join->keys.items[i];
        if (key->nulls != NULLS_UNKNOWN &&
            !((key->left->flags | key->right->flags) & FUNCTION_VOLATILE))
            LIST_PUSH(arena, &keys, side == LEFT ? key->left : key->right);
    }
    return keys;
}

/* The planned build side goes first, and its hashes spare the disk the other side's misses. */
static enum status hash_inputs(const struct division *division, struct arena *arena,
                               const struct share *shares, int depth,
                               struct partitions *partitions[2], struct error *err)
{
    const struct plan *node = division->exec->node;
    int first = node->join.build_left ? LEFT : RIGHT;
    struct hash_filter filter = {0};
    if (!shares && !join_keeps_unmatched(&node->join, first != LEFT))
        filter = create_filter(division->exec);
    enum status status = STATUS_OK;
    for (int i = 0; i < 2 && status == STATUS_OK; i++) {
        int side = first ^ i;
        struct hashing hashing = {node->inputs.items[side], shares ? &shares[side] : NULL,
                                  dividing_keys(arena, &node->join, side), depth,
                                  filter.words ? &filter : NULL};
        struct exec exec = *division->exec;
        if (side == first && node->join.strategy == STRATEGY_BROADCAST)
            exec.region = NULL;
        status = division_hash(&exec, arena, &hashing, &partitions[side], err);
        filter.is_complete = true;
    }
    memory_free(filter.words);
    return status;
}

static divider_fn *last_resort(const struct exec *exec, const struct share *shares)
{
    bool has_few_slices =
        exec_has_room(exec, share_bytes(&shares[smaller_side(shares)]) / FEW_SLICES);
    return exec->node->join.alternatives.count > 1 && !has_few_slices ? join_by_alternatives
                                                                      : join_by_slices;
}

enum status divide_join(const struct division *division, struct arena *arena,
                        const struct share *shares, int depth, struct error *err)
{
    struct partitions *partitions[2];
    TRY(hash_inputs(division, arena, shares, depth, partitions, err));
    for (uint32_t i = 0; i < DIVISION_PARTITIONS; i++) {
        struct share pair[] = {partitions_share(partitions[LEFT], i, 1),
                               partitions_share(partitions[RIGHT], i, 1)};
        if (pair[LEFT].first == pair[LEFT].end && pair[RIGHT].first == pair[RIGHT].end)
            continue;
        int side = smaller_side(pair);
        struct plan node = join_building(division, side);
        struct attempt attempt = {0};
        TRY(division_attempt(division, &node, pair, &attempt, err));
        if (!attempt.is_out_of_room)
            continue;
        bool has_most =
            2 * share_row_count(&pair[side]) >= rows_count(partitions_rows(partitions[side]));
        bool is_last = has_most || depth == MAX_DIVISION_DEPTH;
        TRY(division_descend(division, is_last ? last_resort(division->exec, pair) : divide_join,
                             pair, depth + 1, err));
    }
    return STATUS_OK;
}
