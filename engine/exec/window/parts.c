/* engine/exec/window/parts.c: cutting a call's rows into parts, and computing one. */
#include "engine/exec/window/parts.h"

#include "engine/exec/aggregate/calls.h"
#include "engine/vector/weight.h"

/* Parts are made longer while they read more than this share of their rows again. */
#define REREAD_SHARE 4

static struct vector read_rows(const struct window_rows *rows, struct arena *arena, int position,
                               struct row_span span)
{
    return sorted_rows_read(&rows->sorted, arena, position, span.begin, span.end - span.begin);
}

static struct vector *read_args(const struct window_rows *rows, struct arena *arena,
                                const struct window_call *call, struct row_span span)
{
    struct vector *args = RAW_ARRAY(arena, struct vector, call->expr->arg_count);
    for (int i = 0; i < call->expr->arg_count; i++)
        args[i] = read_rows(rows, arena, call->arg_positions[i], span);
    return args;
}

/* The keys of some rows, and the limits of as many. */
static struct range_limit read_limit(const struct window_rows *rows, struct arena *arena,
                                     const struct window_call *call, int is_end,
                                     struct row_span keyed, struct row_span limited)
{
    const struct sort_key *order =
        &rows->layout->shape.keys.items[rows->layout->partition_key_count];
    struct range_limit range = {read_rows(rows, arena, call->key_positions[is_end], keyed),
                                read_rows(rows, arena, call->limit_positions[is_end], limited),
                                order->descending, order->nulls_first};
    vector_flatten(arena, &range.keys, keyed.end - keyed.begin);
    vector_flatten(arena, &range.limits, keyed.end - keyed.begin);
    return range;
}

/* ---- Cutting ---- */

static bool is_aggregate(const struct window_call *call)
{
    return call->expr->binding->function->kind == FUNCTION_AGGREGATE;
}

static bool is_unbounded(const struct window_call *call, int is_end)
{
    return call->reads_frames &&
           (is_end ? call->expr->frame->end.kind == BOUND_UNBOUNDED_FOLLOWING
                   : call->expr->frame->start.kind == BOUND_UNBOUNDED_PRECEDING);
}

static bool needs_seeds(const struct window_call *call)
{
    return is_unbounded(call, false) || is_unbounded(call, true);
}

static bool can_be_parted(const struct window_call *call)
{
    const struct binding *binding = call->expr->binding;
    if (!call->reads_frames)
        return binding->window->source_offset && !call->expr->ignore_nulls;
    if (!needs_seeds(call))
        return true;
    return is_aggregate(call) && !frame_is_whole(call->expr->frame) && !binding->aggregate->slide &&
           !(binding->aggregate->flags & AGGREGATE_HOLISTIC);
}

static int64_t search_limit(const struct window_rows *rows, struct arena *arena,
                            const struct window_call *call, int is_end, struct row_span within,
                            int64_t row)
{
    while (within.begin < within.end) {
        int64_t middle = (within.begin + within.end) / 2;
        struct arena_mark mark = arena_mark(arena);
        struct range_limit range =
            read_limit(rows, arena, call, is_end, (struct row_span){middle, middle + 1},
                       (struct row_span){row, row + 1});
        if (range_limit_compare(&range, 0, 0) < is_end)
            within.begin = middle + 1;
        else
            within.end = middle;
        arena_rewind(arena, mark);
    }
    return within.begin;
}

/* Where the rows that a row's result depends on start, or end. It may be outside the partition. */
static int64_t reach_of(const struct window_rows *rows, struct arena *arena,
                        const struct window_call *call, int is_end, struct row_span partition,
                        int64_t row)
{
    const struct binding *binding = call->expr->binding;
    if (!call->reads_frames)
        return row + binding->window->source_offset(binding) + is_end;
    const struct frame *frame = call->expr->frame;
    const struct frame_bound *bound = is_end ? &frame->end : &frame->start;
    if (frame_counts_rows(frame, bound))
        return row + frame_rows_offset(bound) + is_end;
    if (bound->kind != BOUND_CURRENT_ROW)
        return search_limit(rows, arena, call, is_end, partition, row);
    const uint8_t *starts = rows->peer_starts;
    const uint8_t *found =
        is_end ? memchr(starts + row + 1, 1, partition.end - row - 1) : memrchr(starts, 1, row + 1);
    return found ? found - starts : partition.end;
}

static struct row_span rows_to_read(const struct window_rows *rows, struct arena *arena,
                                    const struct window_call *call, struct row_span partition,
                                    struct row_span own)
{
    struct row_span read = own;
    for (int is_end = 0; is_end < 2; is_end++) {
        if (is_unbounded(call, is_end))
            continue;
        int64_t begin = reach_of(rows, arena, call, is_end, partition, own.begin);
        int64_t end = reach_of(rows, arena, call, is_end, partition, own.end - 1);
        read = (struct row_span){MIN(read.begin, begin), MAX(read.end, end)};
    }
    return (struct row_span){MAX(read.begin, partition.begin), MIN(read.end, partition.end)};
}

/* False if parts of that length would read too many rows twice. */
static bool cut_evenly(const struct window_rows *rows, struct arena *arena,
                       const struct window_call *call, struct row_span all,
                       struct window_parts *parts)
{
    int64_t step = (int64_t)parts->step, spare_rows = (all.end - all.begin) / REREAD_SHARE;
    parts->count = 0;
    for (int64_t first = all.begin; first < all.end && spare_rows >= 0; first += step) {
        struct row_span own = {first, MIN(first + step, all.end)};
        struct row_span read = rows_to_read(rows, arena, call, all, own);
        parts->items[parts->count++] = (struct window_part){call, own, read};
        spare_rows -= (own.begin - read.begin) + (read.end - own.end);
    }
    return spare_rows >= 0;
}

static void place_seeds(struct window_parts *parts)
{
    for (size_t i = 0; i < parts->count; i++) {
        struct window_part *part = &parts->items[i];
        part->seed =
            arena_alloc_zeroed(part->arena, part->call->expr->binding->aggregate->state_bytes);
        if (is_unbounded(part->call, false) && i > 0)
            part->passed = (struct row_span){part[-1].read.begin, part->read.begin};
        else if (is_unbounded(part->call, true) && i + 1 < parts->count)
            part->passed = (struct row_span){part->read.end, part[1].read.end};
    }
}

struct window_parts window_parts_cut(const struct window_rows *rows, struct arena *arena,
                                     const struct window_call *call, size_t first, size_t count)
{
    struct row_span all = {(int64_t)first, (int64_t)(first + count)};
    struct window_parts parts = {RAW_ARRAY(arena, struct window_part, 1), 1, count};
    parts.items[0] = (struct window_part){call, all, all};
    if (count >= MIN_PARTED_ROWS && can_be_parted(call)) {
        parts.step = PART_ROWS;
        parts.items = RAW_ARRAY(arena, struct window_part, DIVIDE_UP(count, parts.step));
        while (!cut_evenly(rows, arena, call, all, &parts))
            parts.step *= 2;
    }
    for (size_t i = 0; i < parts.count; i++) {
        parts.items[i].arena = arena_create(arena->account);
        arena_defer(arena, arena_release, parts.items[i].arena);
    }
    if (parts.count > 1 && needs_seeds(call))
        place_seeds(&parts);
    return parts;
}

/* ---- Computing ---- */

static struct aggregate_input aggregate_input_of(const struct window_rows *rows,
                                                 struct arena *scratch,
                                                 const struct window_call *call,
                                                 struct row_span span)
{
    struct aggregate_input input = call_input(
        scratch, call->expr, read_args(rows, scratch, call, span), span.end - span.begin);
    input.position = span.begin;
    return input;
}

void window_part_seed(const struct window_rows *rows, const struct window_part *part,
                      struct arena *scratch)
{
    if (part->passed.begin == part->passed.end)
        return;
    struct aggregate_input input = aggregate_input_of(rows, scratch, part->call, part->passed);
    input.to = (struct targets){
        {part->seed}, part->arena, .runs = &(struct row_run){0, input.count}, .run_count = 1};
    input.binding->aggregate->update(&input);
}

void window_parts_chain_seeds(const struct window_parts *parts)
{
    const struct binding *binding = parts->items->call->expr->binding;
    bool is_backward = is_unbounded(parts->items->call, true);
    for (size_t i = 1; parts->items->seed && i < parts->count; i++) {
        const struct window_part *part = &parts->items[is_backward ? parts->count - 1 - i : i];
        binding->aggregate->merge(&(struct aggregate_merge){binding,
                                                            {part->seed},
                                                            {part[is_backward ? 1 : -1].seed},
                                                            all_rows,
                                                            all_rows,
                                                            1,
                                                            part->arena});
    }
}

/* Treats the rows that are read as whole partitions, which is right for the part's own rows. */
static struct window_input input_of(const struct window_rows *rows, struct arena *scratch,
                                    const struct window_part *part)
{
    const struct expr *expr = part->call->expr;
    size_t first = part->read.begin, count = part->read.end - part->read.begin;
    uint32_t *starts = RAW_ARRAY(scratch, uint32_t, count + 17);
    size_t found = rows_from_mask(rows->partition_starts + first, count, starts);
    found = MAX(found, 1);
    starts[0] = 0;
    starts[found] = count;
    return (struct window_input){.binding = expr->binding,
                                 .count = count,
                                 .ignore_nulls = expr->ignore_nulls,
                                 .partition_starts = starts,
                                 .partition_count = found,
                                 .peer_starts =
                                     rows->layout->reads_peers ? rows->peer_starts + first : NULL,
                                 .arena = scratch};
}

static struct row_run *find_frames(const struct window_rows *rows, const struct window_part *part,
                                   const struct window_input *input)
{
    struct range_limit limits[2] = {0};
    for (int i = 0; i < 2; i++)
        if (part->call->key_positions[i] >= 0)
            limits[i] = read_limit(rows, input->arena, part->call, i, part->read, part->read);
    struct row_run *frames = RAW_ARRAY(input->arena, struct row_run, input->count);
    frames_find(part->call->expr->frame, input, limits, frames);
    return frames;
}

enum status window_part_compute(struct exec *exec, const struct window_rows *rows,
                                struct window_part *part, struct arena *scratch, struct error *err)
{
    const struct window_call *call = part->call;
    size_t offset = part->own.begin - part->read.begin, count = part->own.end - part->own.begin;
    struct window_input input = input_of(rows, scratch, part);
    struct row_run *frames = call->reads_frames ? find_frames(rows, part, &input) : NULL;
    TRY(exec_pause(exec, err));
    if (is_aggregate(call))
        return frames_aggregate(exec, part->arena,
                                aggregate_input_of(rows, scratch, call, part->read), part->seed,
                                frames + offset, count, &part->values, err);
    input.args = read_args(rows, scratch, call, part->read);
    input.frames = frames;
    TRY(exec_pause(exec, err));
    struct vector values = input.binding->window->compute(&input);
    values = vector_slice(scratch, &values, offset);
    if (values.type->layout != LAYOUT_STRING)
        return vector_try_copy(part->arena, &values, count, &part->values, err);
    /* Strings are those of the stored rows, which outlast the result. */
    vector_flatten(scratch, &values, count);
    part->values = vector_flat(
        values.type, arena_copy(part->arena, values.values, count * sizeof(struct string)),
        values.nulls ? arena_copy(part->arena, values.nulls, count) : NULL);
    return STATUS_OK;
}
