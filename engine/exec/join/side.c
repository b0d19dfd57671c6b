/* engine/exec/join/side.c: keeps an input of a join as whole columns. Each lane fills blocks of
 * its own, which are put end to end when the input is over. */
#include <inttypes.h>

#include "engine/exec/join/join_internal.h"
#include "engine/expr/evaluate.h"
#include "engine/expr/sets.h"
#include "engine/vector/builder.h"

/* Row numbers, counted from 1 and with a NULL row after them, are 32-bit codes. */
#define MAX_SIDE_ROWS ((uint64_t)UINT32_MAX - 2 * BATCH_ROWS)
#define TASK_ROWS ((size_t)16 * BATCH_ROWS)
#define VISITED_ROWS ((size_t)4 * BATCH_ROWS) /* By one task. */
#define TASK_PAIRS ((size_t)256 * BATCH_ROWS)
#define BLOCK_ROWS ((size_t)32 * BATCH_ROWS)
#define BLOCKS_PER_PAUSE 16
/* A thread gets a copy of a bitmap only if it has a row to mark for each this many words. */
#define COPIED_WORDS_PER_ROW 2

struct block {
    struct builder **builders;
    uint64_t row_count;
};
struct blocks LIST_OF(struct block);

/* What is stored: the used columns, then the keys that aren't one of them. */
struct collector {
    struct consumer consumer;
    struct exec *exec;
    const struct join_input *input;
    struct expr_list stored;
    int *column_places, *key_places; /* In stored; -1 for a column that isn't used. */
    struct lane_states *lanes;
    struct blocks blocks;
    struct block whole;
};

struct collector_lane {
    struct arena *arena;
    struct evaluator *evaluator;
    struct blocks blocks;
    struct zone *zones;
};

enum status join_alloc_zeroed(struct arena *arena, void *array, size_t count, size_t item_bytes,
                              struct error *err)
{
    void *room = arena_try_alloc(arena, count + 1, item_bytes, err);
    if (!room)
        return err->code;
    *(void **)array = memset(room, 0, (count + 1) * item_bytes);
    return STATUS_OK;
}

static int place_of(struct arena *arena, struct expr_list *stored, const struct expr *expr)
{
    for (int i = first_recent(stored->count);
         i < stored->count && !(expr->flags & FUNCTION_VOLATILE); i++) {
        if (expr_equal(stored->items[i], expr))
            return i;
    }
    LIST_PUSH(arena, stored, expr);
    return stored->count - 1;
}

static void choose_stored(struct collector *collector, struct arena *arena)
{
    const struct join_input *input = collector->input;
    struct column_list columns = input->plan->output;
    collector->column_places = RAW_ARRAY(arena, int, columns.count);
    for (int i = 0; i < columns.count; i++) {
        collector->column_places[i] = input->used[i] ? collector->stored.count : -1;
        if (input->used[i])
            LIST_PUSH(arena, &collector->stored, expr_column(arena, columns.items[i]));
    }
    collector->key_places = RAW_ARRAY(arena, int, input->keys.count);
    for (int i = 0; i < input->keys.count; i++) {
        const struct expr *key = input->keys.items[i];
        int at = key->kind == EXPR_COLUMN ? columns_find(columns, key->column->id) : -1;
        collector->key_places[i] = at >= 0 && input->used[at]
                                       ? collector->column_places[at]
                                       : place_of(arena, &collector->stored, key);
    }
}

static struct block create_block(const struct collector *collector, struct arena *arena)
{
    struct block block = {RAW_ARRAY(arena, struct builder *, collector->stored.count)};
    for (int i = 0; i < collector->stored.count; i++)
        block.builders[i] = builder_create(arena, collector->stored.items[i]->type);
    return block;
}

static void start_lane(void *owner, struct arena *arena, void *state)
{
    const struct collector *collector = owner;
    struct collector_lane *own = state;
    own->arena = arena;
    own->evaluator = evaluator_create(arena, collector->stored, collector->input->plan->output);
    own->zones = NEW_ARRAY(arena, struct zone, collector->input->keys.count);
    LIST_PUSH(arena, &own->blocks, create_block(collector, arena));
}

static void widen(struct zone *zone, const struct zone *other)
{
    if (!zone->has_bounds)
        *zone = *other;
    else if (other->has_bounds)
        zone_merge(zone, other);
}

/* A row with a NULL key matches nothing, so it is stored only if the join keeps such rows. Gives
 * NULL for all rows. */
static const uint32_t *rows_to_store(const struct collector *collector, struct arena *scratch,
                                     const struct vector *vectors, size_t *count)
{
    const struct join *join = &collector->exec->node->join;
    if (join_keeps_unmatched(join, collector->input->is_left))
        return NULL;
    const uint8_t *nulls = NULL;
    for (int i = 0; i < join->keys.count; i++)
        if (join->keys.items[i].nulls == NULLS_DIFFER)
            nulls = nulls_union(scratch, nulls,
                                vector_nulls(scratch, &vectors[collector->key_places[i]], *count),
                                *count);
    if (!nulls || !memchr(nulls, 1, *count))
        return NULL;
    uint8_t *is_stored = arena_alloc(scratch, *count);
    for (size_t i = 0, end = *count; i < end; i++)
        is_stored[i] = nulls[i] ^ 1;
    uint32_t *rows = RAW_ARRAY(scratch, uint32_t, *count + 16);
    *count = rows_from_mask(is_stored, *count, rows);
    return rows;
}

static enum status push_to_block(struct consumer *consumer, struct lane *lane, struct batch *batch,
                                 struct error *err)
{
    const struct collector *collector = (struct collector *)consumer;
    struct collector_lane *own = lane_state(collector->lanes, lane->index);
    struct vector *vectors = RAW_ARRAY(lane->scratch, struct vector, collector->stored.count);
    TRY(evaluator_run(own->evaluator, batch, lane->scratch, vectors, err));
    for (int i = 0; i < collector->input->keys.count; i++) {
        struct vector *key = &vectors[collector->key_places[i]];
        if (!type_is_word(key->type))
            continue;
        vector_flatten(lane->scratch, key, batch->row_count);
        struct zone zone = zone_of_vector(lane->scratch, key, batch->row_count);
        widen(&own->zones[i], &zone);
    }
    size_t count = batch->row_count;
    const uint32_t *rows = rows_to_store(collector, lane->scratch, vectors, &count);
    /* A lane's first block grows as it fills, and later ones are made whole. */
    if (own->blocks.items[own->blocks.count - 1].row_count + count > BLOCK_ROWS)
        LIST_PUSH(own->arena, &own->blocks, create_block(collector, own->arena));
    struct block *block = &own->blocks.items[own->blocks.count - 1];
    for (int i = 0; i < collector->stored.count; i++) {
        TRY(builder_reserve(block->builders[i], own->blocks.count > 1 ? BLOCK_ROWS : 0, err));
        TRY(builder_append(block->builders[i], &vectors[i], rows, count, err));
    }
    block->row_count += count;
    return exec_check_room(collector->exec, err);
}

static enum status concatenate(void *state, size_t place, __attribute__((unused)) struct lane *lane,
                               struct error *err)
{
    const struct collector *collector = state;
    struct builder *whole = collector->whole.builders[place];
    TRY(builder_reserve(whole, collector->whole.row_count + 1, err));
    for (int i = 0; i < collector->blocks.count; i++) {
        TRY(builder_absorb(whole, collector->blocks.items[i].builders[place], err));
        if (i % BLOCKS_PER_PAUSE == BLOCKS_PER_PAUSE - 1)
            TRY(exec_pause(collector->exec, err));
    }
    return STATUS_OK;
}

static enum status join_blocks(struct collector *collector, struct arena *arena, struct zone *zones,
                               struct error *err)
{
    uint64_t row_count = 0;
    for (int lane = 0; lane < collector->exec->lane_count; lane++) {
        const struct collector_lane *own = lane_state_if_started(collector->lanes, lane);
        for (int i = 0; own && i < own->blocks.count; i++) {
            LIST_PUSH(arena, &collector->blocks, own->blocks.items[i]);
            row_count += own->blocks.items[i].row_count;
        }
        for (int i = 0; own && i < collector->input->keys.count; i++)
            widen(&zones[i], &own->zones[i]);
    }
    if (row_count > MAX_SIDE_ROWS)
        return error_set(err, STATUS_LIMIT_EXCEEDED, "Set shuffle_partitions to divide the join.",
                         "the build side of a join has more than %" PRIu64 " rows", MAX_SIDE_ROWS);
    if (collector->blocks.count == 1) {
        collector->whole = collector->blocks.items[0];
        return STATUS_OK;
    }
    collector->whole = create_block(collector, arena);
    collector->whole.row_count = row_count;
    return exec_tasks(collector->exec, row_count ? collector->stored.count : 0, concatenate,
                      collector, err);
}

static void view_builders(struct side *side, uint32_t entry_count)
{
    for (int i = 0; i < side->input->plan->output.count; i++) {
        if (side->column_builders[i])
            side->columns[i] = (struct dictionary){builder_vector(side->column_builders[i]),
                                                   entry_count, dictionary_new_id()};
    }
    for (int i = 0; i < side->input->keys.count; i++) {
        side->keys[i] = builder_vector(side->key_builders[i]);
        if (entry_count == side->row_count)
            side->zones[i].no_nulls =
                !side->keys[i].nulls || !memchr(side->keys[i].nulls, 1, side->row_count);
        if (side->zones[i].no_nulls)
            side->keys[i].nulls = NULL;
    }
}

enum status side_collect(struct exec *exec, struct arena *arena, const struct join_input *input,
                         struct side **side, struct error *err)
{
    struct collector collector = {{push_to_block}, exec, input};
    choose_stored(&collector, arena);
    collector.lanes =
        lane_states_create(exec, arena, sizeof(struct collector_lane), start_lane, &collector);
    TRY(exec_produce(exec, input->plan, &collector.consumer, err));
    struct zone *zones = NEW_ARRAY(arena, struct zone, input->keys.count);
    TRY(join_blocks(&collector, arena, zones, err));

    int column_count = input->plan->output.count, key_count = input->keys.count;
    struct side *made = *side = NEW(arena, struct side);
    *made = (struct side){input,
                          collector.whole.row_count,
                          RAW_ARRAY(arena, struct vector, key_count),
                          zones,
                          NEW_ARRAY(arena, struct dictionary, column_count),
                          NEW_ARRAY(arena, struct builder *, column_count),
                          RAW_ARRAY(arena, struct builder *, key_count)};
    for (int i = 0; i < column_count; i++) {
        if (input->used[i])
            made->column_builders[i] = collector.whole.builders[collector.column_places[i]];
    }
    for (int i = 0; i < key_count; i++)
        made->key_builders[i] = collector.whole.builders[collector.key_places[i]];
    view_builders(made, made->row_count);
    return STATUS_OK;
}

enum status side_add_null_row(struct side *side, struct error *err)
{
    for (int i = 0; i < side->input->plan->output.count; i++) {
        if (side->column_builders[i])
            TRY(builder_append_nulls(side->column_builders[i], 1, err));
    }
    view_builders(side, side->row_count + 1);
    return STATUS_OK;
}

struct batch side_batch(const struct side *side, struct arena *arena, uint32_t first,
                        uint32_t count)
{
    int column_count = side->input->plan->output.count;
    struct batch batch = {count, column_count, NEW_ARRAY(arena, struct vector, column_count)};
    for (int i = 0; i < column_count; i++) {
        if (side->input->used[i])
            batch.columns[i] = vector_slice(arena, &side->columns[i].entries, first);
    }
    return batch;
}

struct vector *side_keys_from(const struct side *side, struct arena *arena, uint32_t first)
{
    struct vector *keys = RAW_ARRAY(arena, struct vector, side->input->keys.count);
    for (int i = 0; i < side->input->keys.count; i++)
        keys[i] = vector_slice(arena, &side->keys[i], first);
    return keys;
}

struct visit {
    size_t row_count, task_rows;
    side_visit_fn *visit;
    void *state;
};

static enum status visit_rows(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct visit *visit = state;
    size_t end = MIN((task + 1) * visit->task_rows, visit->row_count);
    for (size_t first = task * visit->task_rows; first < end; first += BATCH_ROWS) {
        struct arena_mark mark = arena_mark(lane->scratch);
        TRY(visit->visit(visit->state, lane, first, MIN(end - first, BATCH_ROWS), err));
        arena_rewind(lane->scratch, mark);
    }
    return STATUS_OK;
}

enum status side_visit(struct exec *exec, const struct side *side, size_t row_cost,
                       side_visit_fn *visit, void *state, struct error *err)
{
    size_t most = MAX(MIN(TASK_PAIRS / row_cost, VISITED_ROWS), 1);
    struct visit run = {side->row_count,
                        work_task_size(exec->work, side->row_count, BATCH_ROWS, most), visit,
                        state};
    return exec_tasks(exec, DIVIDE_UP(side->row_count, run.task_rows), visit_rows, &run, err);
}

struct marking {
    struct exec *exec;
    size_t row_count, task_count, word_count;
    side_mark_fn *mark;
    void *state;
    uint64_t *words, *copies; /* The first task's, and those of the others. */
};

static enum status mark_share(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct marking *marking = state;
    uint64_t *words = marking->words;
    if (task)
        words = memset(marking->copies + (task - 1) * marking->word_count, 0,
                       marking->word_count * sizeof *words);
    size_t start = marking->row_count * task / marking->task_count;
    size_t end = marking->row_count * (task + 1) / marking->task_count;
    for (size_t first = start; first < end; first += BATCH_ROWS) {
        if ((first - start) % TASK_ROWS == 0)
            TRY(exec_pause(marking->exec, err));
        struct arena_mark mark = arena_mark(lane->scratch);
        marking->mark(marking->state, lane->scratch, first, MIN(end - first, BATCH_ROWS), words);
        arena_rewind(lane->scratch, mark);
    }
    return STATUS_OK;
}

enum status side_set_bits(struct exec *exec, const struct side *side, side_mark_fn *mark,
                          void *state, uint64_t *words, size_t word_count, struct error *err)
{
    size_t task_count = side->row_count / MAX(TASK_ROWS, word_count / COPIED_WORDS_PER_ROW);
    task_count = exec->partition_lane ? 1 : MAX(MIN(task_count, (size_t)exec->lane_count), 1);
    uint64_t *copies =
        memory_alloc(&exec->work->memory, (task_count - 1) * word_count * sizeof *words, err);
    if (!copies)
        return err->code;
    struct marking marking = {exec, side->row_count, task_count, word_count,
                              mark, state,           words,      copies};
    enum status status = exec_tasks(exec, task_count, mark_share, &marking, err);
    for (size_t copy = 0; status == STATUS_OK && copy < task_count - 1; copy++) {
        for (size_t i = 0; i < word_count; i++)
            words[i] |= copies[copy * word_count + i];
    }
    memory_free(copies);
    return status;
}
