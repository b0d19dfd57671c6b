/* engine/exec/aggregate/grouping.c: putting a parallel stream's rows into groups. */
#include "engine/exec/aggregate/grouping.h"

#include "base/cpu.h"
#include "engine/exec/aggregate/ascent.h"
#include "engine/exec/aggregate/shortcut.h"

#define PARTITION_BITS 8
#define PARTITION_COUNT (1 << PARTITION_BITS)
#define TABLE_MAX_BYTES (48 * MIB)
/* At this many groups a lane first asks whether its table finds enough repeats to pay. */
#define FIRST_REVIEW_GROUPS (64 * KIB)
/* It asks sooner if there are other lanes, since so many groups must then be merged anyway. */
#define FIRST_SHARED_REVIEW_GROUPS TASK_GROUPS
/* Or at this size, which rows of many columns reach first. */
#define FIRST_REVIEW_BYTES (16 * MIB)
/* If not, this many times as many rows become groups unseen, in blocks of this size. */
#define BYPASS_FACTOR 12
#define BYPASS_BLOCK_BYTES (1 * MIB)
/* Up to this many groups, a batch is split by group, so that sums stay in registers. */
#define FEW_GROUPS 6
/* The groups that one task merges or passes on. */
#define TASK_GROUPS (8 * BATCH_ROWS)
/* Rows are read a column at a time, so a batch of wide ones is cut to what the cache holds. */
#define EMITTED_BYTES (512 * KIB)
#define MIN_EMITTED_GROUPS 64
#define SAMPLED_GROUPS 64
#define RUN_SEARCH_PAUSE_BATCHES 32

struct block {
    struct block *next;
    uint32_t starts[PARTITION_COUNT + 2]; /* The first row of each partition, and the end. */
    char rows[];
};

struct lane_groups {
    struct arena *arena; /* For what keys and states point to. */
    struct group_table table;
    struct ascent ascent;
    struct shortcut *shortcut;
    struct block *blocks;
    size_t block_rows;
    size_t lookup_count; /* Since the table was last empty. */
    size_t review_groups;
    int64_t bypass_rows;
    bool was_bypassed; /* So the table may have a key twice. */
    int run_search_pause;
};

struct grouping {
    struct exec *exec;
    struct arena *arena;
    struct key_shape shape;
    const struct calls *calls;
    bool keeps_order;
    struct lane_states *lanes;
};

static void release_lane(void *object)
{
    struct lane_groups *local = object;
    group_table_release(&local->table);
    ascent_release(&local->ascent);
    while (local->blocks) {
        struct block *block = local->blocks;
        local->blocks = block->next;
        memory_free(block);
    }
}

static void start_lane(void *owner, struct arena *lane_arena, void *state)
{
    const struct grouping *grouping = owner;
    bool is_alone = grouping->exec->lane_count == 1 || grouping->exec->partition_lane;
    struct lane_groups *local = state;
    *local = (struct lane_groups){
        .arena = lane_arena,
        .table = {&grouping->shape, grouping->shape.bytes + grouping->calls->state_bytes,
                  lane_arena->account},
        .shortcut = shortcut_create(lane_arena, grouping->shape.count),
        .ascent = {.has_ended = grouping->keeps_order},
        .review_groups = is_alone ? FIRST_REVIEW_GROUPS : FIRST_SHARED_REVIEW_GROUPS};
    local->review_groups = MIN(local->review_groups, FIRST_REVIEW_BYTES / local->table.row_bytes);
    arena_defer(lane_arena, release_lane, state);
}

struct grouping *grouping_create(struct exec *exec, struct arena *arena, struct expr_list keys,
                                 const struct calls *calls, bool keeps_order)
{
    const struct type **types = RAW_ARRAY(arena, const struct type *, keys.count);
    for (int i = 0; i < keys.count; i++)
        types[i] = keys.items[i]->type;
    struct grouping *grouping = NEW(arena, struct grouping);
    *grouping = (struct grouping){exec, arena, key_shape_plan(arena, types, keys.count), calls,
                                  keeps_order};
    grouping->lanes =
        lane_states_create(exec, arena, sizeof(struct lane_groups), start_lane, grouping);
    return grouping;
}

/* ---- Blocks ---- */

/* Mixed again, so that a partition's rows still differ in every bit of their hashes. */
static ALWAYS_INLINE uint32_t partition_of(const char *row)
{
    return key_row_hash(row) * 0x9e3779b1U >> (32 - PARTITION_BITS);
}

static enum status add_block(struct lane_groups *local, const char *rows, size_t count,
                             struct error *err)
{
    size_t bytes = local->table.row_bytes;
    struct block *block = memory_alloc(local->table.account, sizeof *block + count * bytes, err);
    if (!block)
        return STATUS_OUT_OF_MEMORY;
    *block = (struct block){local->blocks};
    local->blocks = block;
    local->block_rows += count;
    /* Counted two places on and advanced one place on, the starts end up in their own. */
    uint32_t *starts = block->starts;
    for (size_t i = 0; i < count; i++)
        starts[partition_of(rows + i * bytes) + 2]++;
    for (size_t i = 2; i < PARTITION_COUNT + 2; i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++) {
        char *to = block->rows + starts[partition_of(rows + i * bytes) + 1]++ * bytes;
        __builtin_prefetch(to + bytes + 64, 1);
        copy_words(to, rows + i * bytes, bytes);
    }
    return STATUS_OK;
}

static enum status add_blocks(struct work *work, struct lane_groups *local, const char *rows,
                              size_t count, struct error *err)
{
    size_t bytes = local->table.row_bytes, step = DIVIDE_UP(2 * BYPASS_BLOCK_BYTES, bytes);
    for (size_t first = 0; first < count; first += step) {
        TRY(work_check(work, err));
        TRY(add_block(local, rows + first * bytes, MIN(step, count - first), err));
    }
    return STATUS_OK;
}

static enum status flush_table(struct work *work, struct lane_groups *local, struct error *err)
{
    struct group_table *table = &local->table;
    TRY(add_blocks(work, local, table->rows, table->count, err));
    group_table_clear(table);
    shortcut_forget(local->shortcut);
    local->lookup_count = 0;
    local->was_bypassed = false;
    return STATUS_OK;
}

/* Between batches: decides whether the table goes on growing. */
static enum status review_table(struct work *work, struct lane_groups *local, struct error *err)
{
    size_t count = local->table.count, bytes = count * local->table.row_bytes;
    if (local->was_bypassed)
        return bytes >= BYPASS_BLOCK_BYTES || local->bypass_rows <= 0
                   ? flush_table(work, local, err)
                   : STATUS_OK;
    bool is_full = bytes >= TABLE_MAX_BYTES;
    if (count < local->review_groups && !is_full)
        return STATUS_OK;
    /* Repeats among n random keys of d grow as n * n / 2d, so a small table shows few of them. */
    size_t repeats = local->lookup_count - MIN(count, local->lookup_count);
    bool pays = repeats > (is_full ? count / 2 : count / 64);
    /* The next table gets longer to prove itself, in case keys come round in a long cycle. */
    local->review_groups = MAX(local->review_groups, 2 * count);
    if (!pays)
        local->bypass_rows = (int64_t)count * BYPASS_FACTOR;
    return !pays || is_full ? flush_table(work, local, err) : STATUS_OK;
}

/* ---- Assigning rows ---- */

/* Gives the groups of the listed rows, or of the first ones when rows is NULL. */
static enum status find_in_table(struct lane_groups *local, struct arena *scratch,
                                 const struct vector *keys, const uint32_t *rows, size_t count,
                                 uint32_t *groups, struct error *err)
{
    if (local->bypass_rows <= 0)
        return group_table_find(&local->table, scratch, local->arena, keys, rows, count, groups,
                                err);
    local->bypass_rows -= (int64_t)count;
    local->was_bypassed = true;
    return group_table_append(&local->table, scratch, local->arena, keys, rows, count, groups, err);
}

static enum status find_groups(struct lane_groups *local, struct arena *scratch,
                               const struct vector *keys, size_t count, uint32_t *groups,
                               struct error *err)
{
    struct shortcut_lookup lookup;
    local->lookup_count += count;
    if (local->bypass_rows > 0 ||
        !shortcut_find(local->shortcut, scratch, keys, count, groups, &lookup))
        return find_in_table(local, scratch, keys, NULL, count, groups, err);
    if (!lookup.miss_count)
        return STATUS_OK;
    uint32_t *found = RAW_ARRAY(scratch, uint32_t, lookup.miss_count);
    __auto_type find =
        lookup.known_count == local->table.count ? group_table_append : group_table_find;
    TRY(find(&local->table, scratch, local->arena, keys, lookup.misses, lookup.miss_count, found,
             err));
    shortcut_learn(local->shortcut, &lookup, found, groups);
    return STATUS_OK;
}

KERNEL(void, split_by_group,
       (struct arena * scratch, const uint32_t *groups, size_t count, size_t group_count,
        struct targets *targets),
       (scratch, groups, count, group_count, targets))
{
    uint8_t small[BATCH_ROWS], mask[BATCH_ROWS + READ_SLACK_BYTES] = {0};
    uint32_t *rows = RAW_ARRAY(scratch, uint32_t, 2 * count + 16), end = 0;
    struct row_run *runs = RAW_ARRAY(scratch, struct row_run, group_count);
    for (size_t i = 0; i < count; i++)
        small[i] = (uint8_t)groups[i];
    for (uint8_t group = 0; group < group_count && end < count; group++) {
        for (size_t i = 0; i < count; i++)
            mask[i] = small[i] == group;
        uint32_t begin = end;
        end += rows_from_mask(mask, count, rows + begin);
        runs[targets->run_count++] = (struct row_run){begin, end, group};
    }
    targets->runs = runs;
    targets->rows = rows;
}

/* Whether the batch has runs long enough that looking up only their first rows pays. */
static bool find_long_runs(struct lane_groups *local, struct arena *scratch,
                           const struct vector *keys, size_t count, struct runs *runs)
{
    if (local->run_search_pause > 0) {
        local->run_search_pause--;
        return false;
    }
    int key_count = local->table.shape->count;
    *runs = runs_find(scratch, keys, key_count, count, false);
    size_t shortest = local->table.count <= BATCH_ROWS && !local->blocks ? 16 : 2;
    if (runs->count == 1 || runs->count * shortest <= count)
        return true;
    local->run_search_pause = RUN_SEARCH_PAUSE_BATCHES;
    return false;
}

enum status grouping_assign(struct grouping *grouping, struct lane *lane, const struct vector *keys,
                            size_t count, struct targets *targets, struct error *err)
{
    struct lane_groups *local = lane_state(grouping->lanes, lane->index);
    struct group_table *table = &local->table;
    struct arena *scratch = lane->scratch;
    uint32_t *groups = RAW_ARRAY(scratch, uint32_t, count);
    struct runs runs;
    if (!local->ascent.has_ended)
        TRY(ascent_add(&local->ascent, local->arena, table, lane, keys, count, &runs, groups, err));
    else if (!grouping->keeps_order)
        TRY(review_table(grouping->exec->work, local, err));

    bool is_sorted = !local->ascent.has_ended;
    bool has_runs = is_sorted || find_long_runs(local, scratch, keys, count, &runs);
    if (has_runs && !is_sorted) {
        local->lookup_count += runs.count;
        TRY(find_in_table(local, scratch, keys, runs.begins, runs.count, groups, err));
    } else if (!has_runs) {
        TRY(find_groups(local, scratch, keys, count, groups, err));
    }
    if (!targets)
        return STATUS_OK;

    *targets = (struct targets){group_table_states(table, 0), local->arena,
                                .are_far = table->count * table->row_bytes > PREFETCH_MIN_BYTES};
    if (has_runs)
        runs_target(scratch, &runs, groups, targets);
    else if (table->count <= FEW_GROUPS && grouping->calls->state_bytes > sizeof(int64_t))
        split_by_group(scratch, groups, count, table->count, targets);
    else
        targets->groups = groups;
    return STATUS_OK;
}

/* ---- Merging ---- */

struct drain {
    struct grouping *grouping;
    const bool *is_wanted;
    grouping_emit_fn *emit;
    void *state;
    struct lane_groups **used;
    int used_count;
    struct block_list LIST_OF(const struct block *) blocks;
    size_t partitions_per_task;
    struct stretches stretches;
};

static enum status emit_groups(const struct drain *drain, struct lane *lane,
                               const struct group_table *table, size_t first, size_t end,
                               struct error *err)
{
    size_t step = MIN(MAX(EMITTED_BYTES / table->row_bytes, MIN_EMITTED_GROUPS), BATCH_ROWS);
    for (; first < end; first += step) {
        struct arena_mark mark = arena_mark(lane->scratch);
        struct batch keys = {MIN(end - first, step), table->shape->count};
        keys.columns = key_rows_decode(lane->scratch, table->shape, drain->is_wanted,
                                       table->rows + first * table->row_bytes, table->row_bytes,
                                       keys.row_count);
        TRY(drain->emit(drain->state, lane, keys, group_table_states(table, first), err));
        arena_rewind(lane->scratch, mark);
        TRY(work_check(drain->grouping->exec->work, err));
    }
    return STATUS_OK;
}

static enum status merge_rows(const struct drain *drain, struct group_table *table,
                              const char *rows, size_t count, struct arena *arena,
                              struct error *err)
{
    for (size_t first = 0; first < count; first += BATCH_ROWS) {
        if (first)
            TRY(work_check(drain->grouping->exec->work, err));
        TRY(group_table_merge(table, drain->grouping->calls, rows + first * table->row_bytes,
                              MIN(count - first, BATCH_ROWS), arena, err));
    }
    return STATUS_OK;
}

/* Finishing a holistic aggregate is real work, so even a few groups are shared out. */
static size_t groups_per_task(const struct drain *drain)
{
    struct assignments calls = drain->grouping->calls->list;
    size_t count = drain->used[0]->table.count;
    for (int i = 0; i < calls.count; i++)
        if (calls.items[i].expr->binding->aggregate->flags & AGGREGATE_HOLISTIC)
            return MIN(count / 64 + 1, TASK_GROUPS);
    return work_task_size(drain->grouping->exec->work, count, BATCH_ROWS, TASK_GROUPS);
}

static enum status emit_task(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct drain *drain = state;
    const struct group_table *table = &drain->used[0]->table;
    size_t step = groups_per_task(drain);
    return emit_groups(drain, lane, table, task * step, MIN((task + 1) * step, table->count), err);
}

/* One lane's table on its way into the first lane's. */
struct absorbing {
    const struct drain *drain;
    const struct group_table *source;
    uint8_t *is_new;
};

static enum status merge_known_rows(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct absorbing *absorbing = state;
    const struct grouping *grouping = absorbing->drain->grouping;
    const struct group_table *source = absorbing->source;
    const struct lane_groups *local = lane_state(grouping->lanes, lane->index);
    size_t first = task * BATCH_ROWS;
    (void)err;
    group_table_merge_known(&absorbing->drain->used[0]->table, grouping->calls,
                            source->rows + first * source->row_bytes,
                            MIN(source->count - first, BATCH_ROWS), local->arena,
                            absorbing->is_new + first);
    return STATUS_OK;
}

/* All threads merge the groups that the first table has too. The source keeps the others. */
static enum status drop_known_rows(const struct drain *drain, struct group_table *source,
                                   struct error *err)
{
    struct grouping *grouping = drain->grouping;
    struct absorbing absorbing = {drain, source, arena_alloc(grouping->arena, source->count + 1)};
    TRY(exec_tasks(grouping->exec, DIVIDE_UP(source->count, BATCH_ROWS), merge_known_rows,
                   &absorbing, err));
    size_t count = source->count, bytes = source->row_bytes;
    absorbing.is_new[count] = 1;
    source->count = 0;
    for (size_t row = 0;
         (row = (uint8_t *)rawmemchr(absorbing.is_new + row, 1) - absorbing.is_new) < count; row++)
        memmove(source->rows + source->count++ * bytes, source->rows + row * bytes, bytes);
    return STATUS_OK;
}

/* About how many of the source's groups the target lacks. */
static size_t estimate_new_groups(struct group_table *target, const struct group_table *source)
{
    size_t new_count = 0;
    for (size_t i = 0; i < SAMPLED_GROUPS; i++) {
        uint8_t is_new;
        group_table_merge_known(
            target, NULL, source->rows + i * source->count / SAMPLED_GROUPS * source->row_bytes, 1,
            NULL, &is_new);
        new_count += is_new;
    }
    return new_count * source->count / SAMPLED_GROUPS;
}

/* Empties the other tables into the first, for as long as that leaves one thread few groups to add.
 * Gives how many groups they still have. */
static enum status absorb_tables(const struct drain *drain, size_t *left_count, struct error *err)
{
    struct lane_groups *first = drain->used[0];
    size_t most = first->table.count + TASK_GROUPS;
    *left_count = 0;
    for (int i = 1; i < drain->used_count; i++) {
        struct group_table *source = &drain->used[i]->table;
        bool is_shared = source->count > 2 * BATCH_ROWS;
        if (is_shared && !*left_count)
            TRY(group_table_reserve(&first->table, 0, true, err));
        if (*left_count ||
            first->table.count +
                    (is_shared ? estimate_new_groups(&first->table, source) : source->count) >
                most) {
            *left_count += source->count;
            continue;
        }
        if (is_shared)
            TRY(drop_known_rows(drain, source, err));
        TRY(merge_rows(drain, &first->table, source->rows, source->count, first->arena, err));
        group_table_release(source);
    }
    return STATUS_OK;
}

static enum status emit_stretch(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct drain *drain = state;
    struct group_table view = drain->used[0]->table;
    struct stretch *stretch = &drain->stretches.items[task];
    view.rows = stretch->rows;
    TRY(emit_groups(drain, lane, &view, 0, stretch->count, err));
    memory_free(stretch->rows);
    stretch->rows = NULL;
    return STATUS_OK;
}

/* The stretches leave their lanes, so that each is freed as soon as it has been passed on. */
static enum status drain_stretches(struct drain *drain, struct error *err)
{
    for (int i = 0; i < drain->used_count; i++) {
        drain->used[i]->ascent.closed = (struct stretches){0};
        drain->used[i]->table.rows = NULL;
    }
    enum status status =
        exec_tasks(drain->grouping->exec, drain->stretches.count, emit_stretch, drain, err);
    for (int i = 0; i < drain->stretches.count; i++)
        memory_free(drain->stretches.items[i].rows);
    return status;
}

/* Whether the whole stream was sorted, so that the stretches hold each group once. */
static bool join_stretches(struct drain *drain)
{
    struct grouping *grouping = drain->grouping;
    for (int lane = 0; lane < drain->used_count; lane++) {
        const struct lane_groups *local = drain->used[lane];
        if (local->ascent.has_ended)
            return false;
        for (int i = 0; i < local->ascent.closed.count; i++)
            LIST_PUSH(grouping->arena, &drain->stretches, local->ascent.closed.items[i]);
        struct stretch open = local->ascent.open;
        open.rows = local->table.rows;
        open.count = local->table.count;
        LIST_PUSH(grouping->arena, &drain->stretches, open);
    }
    return stretches_join(drain->stretches, &drain->used[0]->table, grouping->calls,
                          grouping->arena);
}

static enum status flush_task(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct drain *drain = state;
    struct work *work = drain->grouping->exec->work;
    struct lane_groups *local = drain->used[task];
    (void)lane;
    for (int i = 0; i < local->ascent.closed.count; i++) {
        struct stretch *stretch = &local->ascent.closed.items[i];
        TRY(add_blocks(work, local, stretch->rows, stretch->count, err));
        memory_free(stretch->rows);
        stretch->rows = NULL;
    }
    TRY(flush_table(work, local, err));
    group_table_release(&local->table);
    return STATUS_OK;
}

static enum status merge_task(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct drain *drain = state;
    struct lane_groups *local = lane_state(drain->grouping->lanes, lane->index);
    struct group_table *table = &local->table;
    size_t first = task * drain->partitions_per_task, end = first + drain->partitions_per_task;
    group_table_clear(table);
    for (int i = 0; i < drain->blocks.count; i++) {
        const struct block *block = drain->blocks.items[i];
        if (i + 1 < drain->blocks.count) {
            const struct block *next = drain->blocks.items[i + 1];
            size_t from = next->starts[first] * table->row_bytes;
            size_t to = MIN(next->starts[end] * table->row_bytes, from + 2 * KIB);
            for (; from < to; from += 64)
                __builtin_prefetch(next->rows + from);
        }
        TRY(merge_rows(drain, table, block->rows + block->starts[first] * table->row_bytes,
                       block->starts[end] - block->starts[first], lane->scratch, err));
    }
    return emit_groups(drain, lane, table, 0, table->count, err);
}

static enum status drain_by_partition(struct drain *drain, size_t row_count, struct error *err)
{
    struct grouping *grouping = drain->grouping;
    TRY(exec_tasks(grouping->exec, drain->used_count, flush_task, drain, err));
    for (int i = 0; i < drain->used_count; i++)
        for (const struct block *block = drain->used[i]->blocks; block; block = block->next)
            LIST_PUSH(grouping->arena, &drain->blocks, block);
    size_t task_count = MIN(power_of_two_above(row_count / TASK_GROUPS + 4), PARTITION_COUNT);
    drain->partitions_per_task = PARTITION_COUNT / task_count;
    return exec_tasks(grouping->exec, task_count, merge_task, drain, err);
}

static enum status drain_groups(struct drain *drain, size_t table_rows, size_t block_rows,
                                struct error *err)
{
    if (join_stretches(drain))
        return drain_stretches(drain, err);
    if (block_rows)
        return drain_by_partition(drain, table_rows + block_rows, err);
    const struct group_table *first = &drain->used[0]->table;
    size_t left_count;
    TRY(absorb_tables(drain, &left_count, err));
    if (left_count)
        return drain_by_partition(drain, first->count + left_count, err);
    return exec_tasks(drain->grouping->exec, DIVIDE_UP(first->count, groups_per_task(drain)),
                      emit_task, drain, err);
}

enum status grouping_drain(struct grouping *grouping, const bool *is_wanted, grouping_emit_fn *emit,
                           void *state, struct error *err)
{
    int lane_count = grouping->exec->lane_count;
    struct drain drain = {grouping, is_wanted, emit, state,
                          RAW_ARRAY(grouping->arena, struct lane_groups *, lane_count)};
    size_t table_rows = 0, block_rows = 0;
    for (int i = 0; i < lane_count; i++) {
        struct lane_groups *local = lane_state_if_started(grouping->lanes, i);
        if (local) {
            drain.used[drain.used_count++] = local;
            table_rows += local->table.count;
            block_rows += local->block_rows;
            for (int closed = 0; closed < local->ascent.closed.count; closed++)
                block_rows += local->ascent.closed.items[closed].count;
        }
    }
    if (!drain.used_count)
        return STATUS_OK;
    enum status status = drain_groups(&drain, table_rows, block_rows, err);
    for (int i = 0; i < drain.used_count; i++)
        release_lane(drain.used[i]);
    return status;
}
