/* engine/exec/sort/sort.c: storing a stream's rows, sorting them, and passing them on. */
#include "engine/exec/sort/sort.h"

#include <stdlib.h>

#include "engine/exec/division.h"
#include "engine/expr/evaluate.h"
#include "engine/vector/compact.h"
#include "engine/vector/gather.h"

#define TASK_ROWS (8 * BATCH_ROWS)
#define RESERVE_FACTOR 24
/* A row's number, and its two words in sort_rows. */
#define SORTING_ROW_BYTES (sizeof(uint32_t) + 2 * sizeof(uint64_t))
#define MAX_ARRANGED_ROWS (1 << 20)

int stored_shape_add(struct arena *arena, struct stored_shape *shape, const struct expr *expr)
{
    int position = expr->kind == EXPR_COLUMN ? columns_find(shape->input, expr->column->id) : -1;
    if (position >= 0) {
        shape->exprs.items[position] = expr;
        return position;
    }
    for (int i = shape->input.count; i < shape->exprs.count; i++)
        if (!(expr->flags & FUNCTION_VOLATILE) && expr_equal(shape->exprs.items[i], expr))
            return i;
    LIST_PUSH(arena, &shape->exprs, expr);
    return shape->exprs.count - 1;
}

struct stored_shape stored_shape_plan(const struct exec *exec, struct arena *arena,
                                      struct sort_keys keys)
{
    struct stored_shape shape = {exec->node->inputs.items[0]->output,
                                 exec_needed_columns(exec, arena), .keys = keys,
                                 .key_positions = RAW_ARRAY(arena, int, keys.count)};
    for (int i = 0; i < shape.input.count; i++) {
        const struct column *column = shape.input.items[i];
        LIST_PUSH(arena, &shape.exprs,
                  shape.is_wanted[i] ? expr_column(arena, column)
                                     : expr_constant(arena, value_null(column->type)));
    }
    for (int i = 0; i < keys.count; i++)
        shape.key_positions[i] = stored_shape_add(arena, &shape, keys.items[i].expr);
    return shape;
}

struct sort_column *stored_shape_keys(struct arena *arena, const struct stored_shape *shape,
                                      const struct vector *columns)
{
    struct sort_column *keys = RAW_ARRAY(arena, struct sort_column, shape->keys.count + 1);
    for (int i = 0; i < shape->keys.count; i++)
        keys[i] =
            (struct sort_column){columns[shape->key_positions[i]], shape->keys.items[i].descending,
                                 shape->keys.items[i].nulls_first};
    return keys;
}

struct builder **stored_builders_create(struct arena *arena, struct expr_list exprs)
{
    struct builder **builders = NEW_ARRAY(arena, struct builder *, exprs.count);
    for (int i = 0; i < exprs.count; i++)
        if (exprs.items[i]->kind != EXPR_CONSTANT)
            builders[i] = builder_create(arena, exprs.items[i]->type);
    return builders;
}

enum status stored_builders_append(struct builder **builders, int count,
                                   const struct vector *columns, const uint32_t *rows,
                                   size_t row_count, struct error *err)
{
    for (int i = 0; i < count; i++)
        if (builders[i])
            TRY(builder_append(builders[i], &columns[i], rows, row_count, err));
    return STATUS_OK;
}

static struct vector *view_builders(struct arena *arena, struct expr_list exprs,
                                    struct builder **builders,
                                    struct vector (*view)(struct builder *))
{
    struct vector *columns = RAW_ARRAY(arena, struct vector, exprs.count);
    for (int i = 0; i < exprs.count; i++)
        columns[i] = builders[i] ? view(builders[i])
                     : exprs.items[i]->kind == EXPR_CONSTANT
                         ? vector_constant(arena, &exprs.items[i]->constant)
                         : vector_null(arena, exprs.items[i]->type);
    return columns;
}

struct vector *stored_builders_vectors(struct arena *arena, struct expr_list exprs,
                                       struct builder **builders)
{
    return view_builders(arena, exprs, builders, builder_vector);
}

/* ---- Collecting ---- */

/* The rows of one task. */
struct segment {
    uint64_t sequence;
    size_t first, count;
};
struct segments LIST_OF(struct segment);

struct compact_ranges LIST_OF(struct compact_range);

struct lane_rows {
    struct arena *arena;
    struct evaluator *evaluator;
    struct builder **builders;
    struct compact_ranges *blocks; /* By column, for those that have no builder. */
    struct segments segments;
    size_t count, reserved;
};

struct collector {
    struct consumer consumer;
    const struct exec *exec;
    const struct stored_shape *shape;
    struct row_sieve *sieve;
    size_t expected_rows; /* By the plan's estimate, for one lane. */
    struct lane_states *lanes;
    struct used_lanes LIST_OF(struct lane_rows *) used;
    size_t count;
};

static bool is_compact(const struct stored_shape *shape, int position)
{
    return shape->is_compact && position < shape->input.count && shape->is_compact[position];
}

static void start_lane(void *owner, struct arena *lane_arena, void *state)
{
    const struct stored_shape *shape = ((const struct collector *)owner)->shape;
    struct lane_rows *local = state;
    *local =
        (struct lane_rows){lane_arena, evaluator_create(lane_arena, shape->exprs, shape->input),
                           stored_builders_create(lane_arena, shape->exprs),
                           NEW_ARRAY(lane_arena, struct compact_ranges, shape->input.count)};
    for (int i = 0; i < shape->input.count; i++)
        if (is_compact(shape, i))
            local->builders[i] = NULL;
}

/* Growing moves every row, so while the estimate holds up, room is made in long strides. */
static void reserve_ahead(const struct collector *collector, struct lane_rows *local)
{
    if (local->count < TASK_ROWS || local->count + BATCH_ROWS <= local->reserved ||
        local->count >= collector->expected_rows)
        return;
    local->reserved = MIN(collector->expected_rows, RESERVE_FACTOR * local->count);
    size_t bytes = local->reserved * collector->shape->exprs.count * sizeof(struct string);
    bool has_room = exec_has_room(collector->exec, bytes * collector->exec->lane_count);
    for (int i = 0; has_room && i < collector->shape->exprs.count; i++)
        if (local->builders[i])
            has_room = builder_reserve(local->builders[i], local->reserved, NULL) == STATUS_OK;
}

/* In a region, stored rows are known beforehand and come on one lane. With room made for all at
 * once nothing is moved, so they may take most of the memory and not just a third. */
static enum status reserve_for_stored_input(struct collector *collector, struct error *err)
{
    const struct exec *exec = collector->exec;
    struct share share;
    if (!exec->partition_lane || collector->sieve ||
        !division_stored_input(exec, exec->node->inputs.items[0], &share))
        return STATUS_OK;
    size_t count = share_row_count(&share);
    if (count < TASK_ROWS)
        return STATUS_OK;
    struct lane_rows *local = lane_state(collector->lanes, exec->partition_lane->index);
    exec->attempt->finishing_bytes = count * SORTING_ROW_BYTES;
    collector->expected_rows = 0;
    for (int i = 0; i < collector->shape->exprs.count; i++) {
        if (local->builders[i])
            TRY(builder_reserve(local->builders[i], count, err));
        TRY(exec_check_room(exec, err));
    }
    return STATUS_OK;
}

static enum status collect(struct consumer *consumer, struct lane *lane, struct batch *batch,
                           struct error *err)
{
    const struct collector *collector = (const struct collector *)consumer;
    struct lane_rows *local = lane_state(collector->lanes, lane->index);
    int column_count = collector->shape->exprs.count;
    struct vector *columns = RAW_ARRAY(lane->scratch, struct vector, column_count);
    TRY(evaluator_run(local->evaluator, batch, lane->scratch, columns, err));
    const uint32_t *rows = NULL;
    size_t count = batch->row_count;
    if (collector->sieve)
        TRY(collector->sieve->sift(collector->sieve, lane, columns, &rows, &count, err));
    reserve_ahead(collector, local);
    TRY(stored_builders_append(local->builders, column_count, columns, rows, count, err));
    for (int i = 0; i < column_count && count; i++) {
        if (!is_compact(collector->shape, i))
            continue;
        struct compact_vector *block = RAW_ARRAY(local->arena, struct compact_vector, 1);
        *block = compact_create(local->arena, lane->scratch, &columns[i], count, NULL);
        LIST_PUSH(local->arena, &local->blocks[i], (struct compact_range){block, 0, count});
    }
    struct segments *segments = &local->segments;
    if (!segments->count || segments->items[segments->count - 1].sequence != lane->sequence)
        LIST_PUSH(local->arena, segments, (struct segment){lane->sequence, local->count});
    segments->items[segments->count - 1].count += count;
    local->count += count;
    return exec_check_room(collector->exec, err);
}

/* Moves one column of every lane behind the first lane's. */
static enum status join_column(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct collector *collector = state;
    struct builder *builder = collector->used.items[0]->builders[task];
    (void)lane;
    if (builder)
        TRY(builder_reserve(builder, collector->count, err));
    for (int i = 1; builder && i < collector->used.count; i++)
        TRY(builder_absorb(builder, collector->used.items[i]->builders[task], err));
    return STATUS_OK;
}

static int compare_segments(const void *a, const void *b)
{
    const struct segment *left = a, *right = b;
    if (left->sequence != right->sequence)
        return left->sequence < right->sequence ? -1 : 1;
    return ORDER_OF(left->first, right->first);
}

static enum status list_in_stream_order(struct work *work, struct segments segments,
                                        uint32_t *order, struct error *err)
{
    qsort(segments.items, segments.count, sizeof *segments.items, compare_segments);
    for (int i = 0; i < segments.count; i++) {
        struct segment segment = segments.items[i];
        for (size_t row = 0; row < segment.count; row++)
            *order++ = segment.first + row;
        TRY(work_check(work, err));
    }
    return STATUS_OK;
}

/* Gathering a whole column at once keeps just that one in the processor's cache. */
static bool arranging_pays(const struct exec *exec, const struct sorted_rows *rows)
{
    size_t bytes = rows->count * rows->shape->input.count * sizeof(struct string);
    return rows->follows_keys && rows->count >= TASK_ROWS && rows->count <= MAX_ARRANGED_ROWS &&
           exec_has_room(exec, bytes * exec->lane_count);
}

/* Makes one vector of each compact column's blocks, in the sorted order if that pays. */
static enum status join_blocks(struct exec *exec, struct arena *arena, struct used_lanes lanes,
                               struct sorted_rows *rows, struct error *err)
{
    bool arranges = arranging_pays(exec, rows);
    struct arena *scratch = arena_create(arena->account);
    arena_defer(arena, arena_release, scratch);
    rows->compact = NEW_ARRAY(arena, struct compact_vector, rows->shape->input.count);
    for (int i = 0; i < rows->shape->input.count; i++, arena_reset(scratch)) {
        if (!is_compact(rows->shape, i))
            continue;
        TRY(work_check(exec->work, err));
        struct compact_ranges blocks = {0};
        for (int lane = 0; lane < lanes.count; lane++)
            for (int at = 0; at < lanes.items[lane]->blocks[i].count; at++)
                LIST_PUSH(scratch, &blocks, lanes.items[lane]->blocks[i].items[at]);
        struct compact_vector *column = &rows->compact[i];
        TRY(compact_join(arranges ? scratch : arena, blocks.items, blocks.count, column, err));
        if (arranges)
            *column = compact_gather(arena, column, rows->order, rows->count);
        rows->is_arranged[i] |= arranges;
    }
    return STATUS_OK;
}

enum status sorted_rows_collect(struct exec *exec, struct arena *arena,
                                const struct stored_shape *shape, bool is_presorted,
                                struct row_sieve *sieve, struct sorted_rows *rows,
                                struct error *err)
{
    const struct plan *input = exec->node->inputs.items[0];
    /* Outside a region the first lane ends up with every row, and what is untouched is free. */
    double share = 1.2 * input->estimated_rows / MAX(exec->node->partition_count, 1);
    struct collector collector = {{collect}, exec, shape, sieve, (size_t)MIN(share, INT32_MAX)};
    collector.lanes =
        lane_states_create(exec, arena, sizeof(struct lane_rows), start_lane, &collector);
    TRY(reserve_for_stored_input(&collector, err));
    TRY(exec_produce(exec, input, &collector.consumer, err));

    struct segments segments = {0};
    for (int lane = 0; lane < exec->lane_count; lane++) {
        struct lane_rows *local = lane_state_if_started(collector.lanes, lane);
        if (!local)
            continue;
        for (int i = 0; i < local->segments.count; i++) {
            local->segments.items[i].first += collector.count;
            LIST_PUSH(arena, &segments, local->segments.items[i]);
        }
        collector.count += local->count;
        LIST_PUSH(arena, &collector.used, local);
    }
    *rows = (struct sorted_rows){shape, .count = collector.count,
                                 .follows_keys = !is_presorted && shape->keys.count};
    if (!rows->count)
        return STATUS_OK;
    if (rows->count >= UINT32_MAX)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL, "cannot sort more than %u rows at once",
                         UINT32_MAX - 1);
    if (collector.used.count > 1)
        TRY(exec_tasks(exec, shape->exprs.count, join_column, &collector, err));
    rows->columns = view_builders(arena, shape->exprs, collector.used.items[0]->builders,
                                  builder_compact_vector);

    uint32_t *order = arena_try_alloc(arena, rows->count, sizeof *order, err);
    if (!order)
        return STATUS_OUT_OF_MEMORY;
    TRY(list_in_stream_order(exec->work, segments, order, err));
    rows->order = order;
    rows->is_arranged = RAW_ARRAY(arena, bool, shape->exprs.count);
    bool keeps_order = (is_presorted || !shape->keys.count) && collector.used.count == 1;
    memset(rows->is_arranged, keeps_order, shape->exprs.count);
    TRY(sort_rows(exec->work, stored_shape_keys(arena, shape, rows->columns),
                  is_presorted ? 0 : shape->keys.count, order, rows->count, err));
    return shape->is_compact ? join_blocks(exec, arena, collector.used, rows, err) : STATUS_OK;
}

/* ---- Passing rows on ---- */

struct arrangement {
    const struct sorted_rows *rows;
    const struct vector *from;
    char *values;
    uint8_t *nulls;
};

static enum status arrange_rows(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct arrangement *to = state;
    (void)lane, (void)err;
    size_t first = task * TASK_ROWS, count = MIN(to->rows->count - first, TASK_ROWS);
    size_t width = layout_bytes(to->from->type->layout);
    values_gather(width, to->from->values, to->rows->order + first, count,
                  to->values + first * width);
    if (to->nulls)
        values_gather(1, to->from->nulls, to->rows->order + first, count, to->nulls + first);
    return STATUS_OK;
}

enum status sorted_rows_arrange(struct exec *exec, struct arena *arena, struct sorted_rows *rows,
                                int position, struct error *err)
{
    struct vector *column = &rows->columns[position];
    if (rows->is_arranged[position] || column->form != VECTOR_FLAT || type_is_nested(column->type))
        return STATUS_OK;
    size_t width = layout_bytes(column->type->layout);
    char *values = arena_try_alloc(arena, rows->count, width + !!column->nulls, err);
    if (!values)
        return STATUS_OUT_OF_MEMORY;
    struct arrangement to = {rows, column, values,
                             column->nulls ? (uint8_t *)values + rows->count * width : NULL};
    TRY(exec_tasks(exec, DIVIDE_UP(rows->count, TASK_ROWS), arrange_rows, &to, err));
    *column = vector_flat(column->type, to.values, to.nulls);
    rows->is_arranged[position] = true;
    return STATUS_OK;
}

struct vector sorted_rows_read(const struct sorted_rows *rows, struct arena *arena, int position,
                               size_t first, size_t count)
{
    bool is_arranged = rows->is_arranged && rows->is_arranged[position];
    if (is_compact(rows->shape, position)) {
        struct compact_vector column = rows->compact[position];
        if (!is_arranged)
            column = compact_gather(arena, &column, rows->order + first, count);
        return compact_read(arena, &(struct compact_range){&column, is_arranged ? first : 0, count},
                            1);
    }
    if (is_arranged)
        return vector_slice(arena, &rows->columns[position], first);
    return vector_gather(arena, &rows->columns[position], rows->order + first, count);
}

/* The first key is in order, so between two equal values it needn't be read. */
static struct vector read_output(const struct sorted_rows *rows, struct arena *arena, int position,
                                 size_t first, size_t count)
{
    const struct stored_shape *shape = rows->shape;
    const struct type *type = rows->columns[position].type;
    if (rows->follows_keys && shape->key_positions[0] == position && type_is_word(type)) {
        struct vector low = sorted_rows_read(rows, arena, position, first, 1);
        struct vector high = sorted_rows_read(rows, arena, position, first + count - 1, 1);
        if (!vector_is_null(&low, 0) && !vector_is_null(&high, 0) &&
            memcmp(low.values, high.values, layout_bytes(type->layout)) == 0)
            return (struct vector){low.type, VECTOR_CONSTANT, .values = low.values};
    }
    return sorted_rows_read(rows, arena, position, first, count);
}

struct batch sorted_rows_batch(const struct sorted_rows *rows, struct arena *scratch, size_t first,
                               size_t count, int extra_columns)
{
    const struct stored_shape *shape = rows->shape;
    struct batch batch = {count, shape->input.count + extra_columns};
    batch.columns = RAW_ARRAY(scratch, struct vector, batch.column_count);
    for (int i = 0; i < shape->input.count; i++)
        batch.columns[i] = shape->is_wanted[i] ? read_output(rows, scratch, i, first, count)
                                               : vector_null(scratch, shape->input.items[i]->type);
    return batch;
}

struct pusher {
    const struct sorted_rows *rows;
    struct consumer *out;
    size_t task_rows;
};

static enum status push_rows(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct pusher *pusher = state;
    size_t end = MIN((task + 1) * pusher->task_rows, pusher->rows->count);
    for (size_t first = task * pusher->task_rows; first < end; first += BATCH_ROWS) {
        struct arena_mark mark = arena_mark(lane->scratch);
        struct batch batch =
            sorted_rows_batch(pusher->rows, lane->scratch, first, MIN(end - first, BATCH_ROWS), 0);
        TRY(pusher->out->push(pusher->out, lane, &batch, err));
        arena_rewind(lane->scratch, mark);
    }
    return STATUS_OK;
}

enum status sorted_rows_push(struct exec *exec, const struct sorted_rows *rows,
                             struct consumer *out, struct error *err)
{
    size_t step = work_task_size(exec->work, rows->count, BATCH_ROWS, TASK_ROWS);
    return exec_tasks(exec, DIVIDE_UP(rows->count, step), push_rows,
                      &(struct pusher){rows, out, step}, err);
}

enum status run_sort(struct exec *exec, const struct plan *plan, struct arena *arena,
                     struct consumer *out, struct error *err)
{
    struct stored_shape shape = stored_shape_plan(exec, arena, plan->order.keys);
    bool *compacts = NEW_ARRAY(arena, bool, shape.exprs.count);
    for (int i = 0; i < shape.input.count; i++)
        compacts[i] = shape.is_wanted[i] && type_is_word(shape.input.items[i]->type);
    for (int i = 0; i < shape.keys.count; i++)
        compacts[shape.key_positions[i]] = false;
    shape.is_compact = compacts;
    struct sorted_rows rows;
    TRY(sorted_rows_collect(exec, arena, &shape, false, NULL, &rows, err));
    bool arranges = arranging_pays(exec, &rows);
    for (int i = 0; arranges && i < shape.input.count; i++)
        if (shape.is_wanted[i] && i != shape.key_positions[0])
            TRY(sorted_rows_arrange(exec, arena, &rows, i, err));
    return sorted_rows_push(exec, &rows, out, err);
}
