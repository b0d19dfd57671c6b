/* engine/exec/window/window.c: the WINDOW operator.
 *
 * The rows are sorted by partition and order, and cut into chunks of whole partitions. For a wave
 * of chunks at a time, tasks compute the parts of each call (see parts.h), and then others pass the
 * rows on. */
#include "engine/exec/window/window.h"

#include "engine/exec/aggregate/calls.h"
#include "engine/exec/aggregate/runs.h"
#include "engine/exec/division.h"
#include "engine/exec/window/parts.h"

#define CHUNK_ROWS PART_ROWS
#define WAVE_CHUNKS_PER_LANE 8
/* About what a call needs for each row, besides states: its arguments, frame and result. */
#define WORKING_ROW_BYTES 48

struct chunk {
    size_t first, count;
    struct window_parts *parts; /* By call. */
};

/* Rows of a chunk that one task passes on. */
struct piece {
    const struct chunk *chunk;
    size_t offset;
};

struct window {
    struct exec *exec;
    struct consumer *out;
    struct window_layout layout;
    struct window_rows rows;
    struct chunks LIST_OF(struct chunk) wave;
    struct part_list LIST_OF(struct window_part *) parts; /* Of the wave. */
    struct pieces LIST_OF(struct piece) pieces;
};

/* ---- Planning ---- */

static enum status plan_range_limit(struct window_layout *layout, struct planning *planning,
                                    struct window_call *call, int is_end, struct error *err)
{
    struct arena *arena = planning->arena;
    const struct frame *frame = call->expr->frame;
    const struct frame_bound *bound = is_end ? &frame->end : &frame->start;
    call->key_positions[is_end] = -1;
    if (!frame->is_range || (bound->kind != BOUND_PRECEDING && bound->kind != BOUND_FOLLOWING))
        return STATUS_OK;
    const struct sort_key *order = &layout->shape.keys.items[layout->partition_key_count];
    const struct expr *key = order->expr, *limit;
    /* Widened, so that a limit past the type's range is no overflow. */
    if (type_is_integer(key->type))
        TRY(expr_cast(planning, key, type_of(TYPE_BIGINT), false, &key, err));
    TRY(expr_operator(planning, (bound->kind == BOUND_FOLLOWING) != order->descending ? "+" : "-",
                      key, expr_constant(arena, bound->offset), &limit, err));
    TRY(expr_cast(planning, key, limit->type, false, &key, err));
    call->key_positions[is_end] = stored_shape_add(arena, &layout->shape, key);
    call->limit_positions[is_end] = stored_shape_add(arena, &layout->shape, limit);
    return STATUS_OK;
}

static enum status plan_call(struct window_layout *layout, struct planning *planning,
                             const struct expr *expr, struct window_call *call, struct error *err)
{
    struct arena *arena = planning->arena;
    struct expr_list args = call_guarded_args(arena, expr);
    bool is_aggregate = expr->binding->function->kind == FUNCTION_AGGREGATE;
    if (expr->distinct)
        return error_set(err, STATUS_UNSUPPORTED, "Try size(collect_set(value) OVER (...)).",
                         "DISTINCT is not supported in a window function");
    *call = (struct window_call){expr, RAW_ARRAY(arena, int, args.count),
                                 is_aggregate || expr->binding->window->reads_frames};
    for (int i = 0; i < args.count; i++)
        call->arg_positions[i] = stored_shape_add(arena, &layout->shape, args.items[i]);
    if (!call->reads_frames) {
        layout->reads_peers |= expr->binding->window->reads_peers;
        return STATUS_OK;
    }
    layout->reads_peers |= expr->frame->is_range;
    TRY(plan_range_limit(layout, planning, call, false, err));
    return plan_range_limit(layout, planning, call, true, err);
}

enum status window_plan(const struct exec *exec, struct arena *arena, struct window_layout *layout,
                        struct error *err)
{
    const struct plan *plan = exec->node;
    struct sort_keys keys = {0};
    for (int i = 0; i < plan->window.partition_by.count; i++)
        LIST_PUSH(arena, &keys,
                  (struct sort_key){plan->window.partition_by.items[i], .nulls_first = true});
    for (int i = 0; i < plan->window.order_by.count; i++)
        LIST_PUSH(arena, &keys, plan->window.order_by.items[i]);
    struct assignments calls = plan->window.calls;
    *layout = (struct window_layout){.calls = RAW_ARRAY(arena, struct window_call, calls.count),
                                     .call_count = calls.count,
                                     .partition_key_count = plan->window.partition_by.count,
                                     .shape = stored_shape_plan(exec, arena, keys)};
    struct planning planning = {arena, exec->session, exec->work};
    for (int i = 0; i < calls.count; i++)
        TRY(plan_call(layout, &planning, calls.items[i].expr, &layout->calls[i], err));
    return STATUS_OK;
}

/* ---- Computing ---- */

/* Arranges the columns that would otherwise be gathered twice. */
static enum status arrange_shared_columns(struct window *window, struct arena *arena,
                                          struct error *err)
{
    const struct stored_shape *shape = &window->layout.shape;
    int *reads = NEW_ARRAY(arena, int, shape->exprs.count);
    for (int i = 0; i < shape->input.count; i++)
        reads[i] = shape->is_wanted[i];
    for (int i = 0;
         i < (window->layout.reads_peers ? shape->keys.count : window->layout.partition_key_count);
         i++)
        reads[shape->key_positions[i]]++;
    for (const struct window_call *call = window->layout.calls;
         call < window->layout.calls + window->layout.call_count; call++)
        for (int i = 0; i < call->expr->arg_count; i++)
            reads[call->arg_positions[i]]++;
    for (int i = 0; i < shape->exprs.count; i++)
        if (reads[i] > 1)
            TRY(sorted_rows_arrange(window->exec, arena, &window->rows.sorted, i, err));
    return STATUS_OK;
}

static enum status mark_starts(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct window *window = state;
    (void)err;
    /* Each row is compared with the one before, so the tasks overlap by one. */
    size_t first = task * CHUNK_ROWS,
           count = MIN(window->rows.sorted.count - first, CHUNK_ROWS + 1);
    uint8_t *changes = arena_alloc_zeroed(lane->scratch, count);
    int key_count = window->layout.reads_peers ? window->layout.shape.keys.count
                                               : window->layout.partition_key_count;
    for (int key = 0; key <= key_count; key++) {
        if (key == window->layout.partition_key_count)
            memcpy(window->rows.partition_starts + first + 1, changes + 1, count - 1);
        if (key == key_count)
            break;
        struct vector values =
            sorted_rows_read(&window->rows.sorted, lane->scratch,
                             window->layout.shape.key_positions[key], first, count);
        runs_mark_changes(lane->scratch, &values, count, true, changes);
    }
    if (window->layout.reads_peers)
        memcpy(window->rows.peer_starts + first + 1, changes + 1, count - 1);
    return STATUS_OK;
}

static enum status seed_part(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct window *window = state;
    (void)err;
    window_part_seed(&window->rows, window->parts.items[task], lane->scratch);
    return STATUS_OK;
}

static enum status compute_part(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct window *window = state;
    return window_part_compute(window->exec, &window->rows, window->parts.items[task],
                               lane->scratch, err);
}

static enum status push_piece(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct window *window = state;
    const struct piece *piece = &window->pieces.items[task];
    const struct chunk *chunk = piece->chunk;
    size_t end = MIN(piece->offset + CHUNK_ROWS, chunk->count);
    for (size_t offset = piece->offset; offset < end; offset += BATCH_ROWS) {
        struct arena_mark mark = arena_mark(lane->scratch);
        struct batch batch =
            sorted_rows_batch(&window->rows.sorted, lane->scratch, chunk->first + offset,
                              MIN(end - offset, BATCH_ROWS), window->layout.call_count);
        for (int i = 0; i < window->layout.call_count; i++) {
            const struct window_parts *parts = &chunk->parts[i];
            batch.columns[window->layout.shape.input.count + i] = vector_slice(
                lane->scratch, &parts->items[offset / parts->step].values, offset % parts->step);
        }
        TRY(window->out->push(window->out, lane, &batch, err));
        arena_rewind(lane->scratch, mark);
    }
    return STATUS_OK;
}

/* Leaves the parts' results in the arena. */
static enum status compute_wave(struct window *window, struct arena *arena, struct error *err)
{
    struct chunk *chunks = window->wave.items;
    int call_count = window->layout.call_count;
    bool has_seeds = false;
    window->parts = (struct part_list){0};
    for (int i = 0; i < window->wave.count; i++) {
        chunks[i].parts = RAW_ARRAY(arena, struct window_parts, call_count);
        for (int call = 0; call < call_count; call++) {
            struct window_parts parts = chunks[i].parts[call] =
                window_parts_cut(&window->rows, arena, &window->layout.calls[call], chunks[i].first,
                                 chunks[i].count);
            for (size_t part = 0; part < parts.count; part++)
                LIST_PUSH(arena, &window->parts, &parts.items[part]);
            has_seeds |= parts.items->seed != NULL;
        }
    }
    if (has_seeds)
        TRY(exec_tasks(window->exec, window->parts.count, seed_part, window, err));
    for (int i = 0; i < window->wave.count; i++)
        for (int call = 0; call < call_count; call++)
            window_parts_chain_seeds(&chunks[i].parts[call]);
    return exec_tasks(window->exec, window->parts.count, compute_part, window, err);
}

static enum status run_wave(struct window *window, struct arena *arena, struct error *err)
{
    window->pieces = (struct pieces){0};
    for (int i = 0; i < window->wave.count; i++)
        for (size_t offset = 0; offset < window->wave.items[i].count; offset += CHUNK_ROWS)
            LIST_PUSH(arena, &window->pieces, (struct piece){&window->wave.items[i], offset});
    TRY(compute_wave(window, arena, err));
    return exec_tasks(window->exec, window->pieces.count, push_piece, window, err);
}

/* A partition that is large enough to be cut into parts is a chunk by itself. */
static size_t chunk_end(const struct window *window, size_t first)
{
    const uint8_t *starts = window->rows.partition_starts;
    size_t least = MIN(first + CHUNK_ROWS, window->rows.sorted.count);
    size_t end = (const uint8_t *)rawmemchr(starts + least, 1) - starts;
    size_t last = (const uint8_t *)memrchr(starts + first, 1, least - first) - starts;
    return last > first && end - first >= MIN_PARTED_ROWS ? last : end;
}

/* A large partition takes several times its rows' memory to compute. This is found out before any
 * row is passed on, while the window can still be divided. */
static enum status check_chunks(const struct window *window, struct error *err)
{
    size_t largest = 0, row_bytes = 0;
    for (size_t first = 0, end; first < window->rows.sorted.count; first = end) {
        end = chunk_end(window, first);
        largest = MAX(largest, end - first);
    }
    for (int i = 0; i < window->layout.call_count; i++) {
        const struct binding *binding = window->layout.calls[i].expr->binding;
        row_bytes += WORKING_ROW_BYTES;
        if (binding->function->kind == FUNCTION_AGGREGATE)
            row_bytes += 2 * binding->aggregate->state_bytes;
    }
    if (largest > INT32_MAX ||
        (!window->exec->attempt->is_final && !memory_has_room(largest * row_bytes)))
        return error_set(err, STATUS_OUT_OF_MEMORY, "Start the service with --spill-space.",
                         "a window's partition of %zu rows does not fit in memory", largest);
    return STATUS_OK;
}

static enum status run_chunks(struct window *window, struct arena *arena, struct error *err)
{
    size_t count = window->rows.sorted.count;
    window->rows.partition_starts = arena_try_alloc(arena, count + 1, 2, err);
    if (!window->rows.partition_starts)
        return STATUS_OUT_OF_MEMORY;
    uint8_t *starts = window->rows.partition_starts;
    window->rows.peer_starts = starts + count + 1;
    starts[0] = starts[count] = window->rows.peer_starts[0] = 1;
    TRY(exec_tasks(window->exec, DIVIDE_UP(count, CHUNK_ROWS), mark_starts, window, err));
    TRY(check_chunks(window, err));

    int wave_chunks =
        window->exec->partition_lane ? 1 : WAVE_CHUNKS_PER_LANE * window->exec->lane_count;
    for (size_t first = 0, end; first < count;) {
        struct arena_mark mark = arena_mark(arena);
        window->wave = (struct chunks){0};
        for (; first < count && window->wave.count < wave_chunks; first = end) {
            end = chunk_end(window, first);
            LIST_PUSH(arena, &window->wave, (struct chunk){first, end - first});
        }
        TRY(run_wave(window, arena, err));
        arena_rewind(arena, mark);
    }
    return STATUS_OK;
}

enum status run_window(struct exec *exec, const struct plan *plan, struct arena *arena,
                       struct consumer *out, struct error *err)
{
    struct window window = {.exec = exec, .out = out, .rows.layout = &window.layout};
    TRY(window_plan(exec, arena, &window.layout, err));
    if (window_is_whole(&window.layout) && !exec->partition_lane)
        return window_push_whole(exec, arena, &window.layout, out, err);
    TRY(sorted_rows_collect(exec, arena, &window.layout.shape, plan->window.presorted,
                            rank_limit_create(exec, arena, &window.layout.shape),
                            &window.rows.sorted, err));
    if (!window.rows.sorted.count)
        return STATUS_OK;
    TRY(arrange_shared_columns(&window, arena, err));
    return run_chunks(&window, arena, err);
}
