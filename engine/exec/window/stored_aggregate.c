/* engine/exec/window/stored_aggregate.c: an aggregate over frames of rows that are on disk.
 *
 * The ends of a step's frames cut the rows into parts, so that each frame is a range of parts. A
 * part's state comes from the rows at its two ends, and from a tree of states for the whole batches
 * between them. So a step takes about the same time and memory however wide its frames are. */
#include "engine/exec/aggregate/calls.h"
#include "engine/exec/window/stored.h"

struct stored_aggregate {
    struct exec *exec;
    struct arena *arena;
    const struct rows *rows;
    const struct window_call *call;
    size_t stride;
    size_t heaviest_bytes;    /* Of the rows read so far. */
    struct cursor cursors[2]; /* One stays near the frames' starts, and one near their ends. */
    /* Made on first use. Batch i is node batch_count + i, and node i joins 2i and 2i + 1. */
    struct states tree;
};

struct stored_aggregate *stored_aggregate_create(struct exec *exec, struct arena *arena,
                                                 const struct rows *rows,
                                                 const struct window_call *call)
{
    struct stored_aggregate *self = NEW(arena, struct stored_aggregate);
    *self = (struct stored_aggregate){
        exec,
        arena,
        rows,
        call,
        ROUND_UP(call->expr->binding->aggregate->state_bytes, 8),
        .cursors = {cursor_create(exec, arena, rows), cursor_create(exec, arena, rows)}};
    return self;
}

/* Adds rows of the cursor's batch. */
static void update_from(struct stored_aggregate *self, const struct cursor *cursor,
                        struct targets targets)
{
    const struct expr *expr = self->call->expr;
    struct arena_mark mark = arena_mark(cursor->arena);
    struct vector *args = RAW_ARRAY(cursor->arena, struct vector, expr->arg_count);
    for (int i = 0; i < expr->arg_count; i++)
        args[i] = cursor->columns[self->call->arg_positions[i]];
    struct aggregate_input input =
        call_input(cursor->arena, expr, args, cursor->end - cursor->first);
    size_t heaviest_bytes = frames_heaviest_input(&input);
    self->heaviest_bytes = MAX(self->heaviest_bytes, heaviest_bytes);
    input.position = cursor->first;
    input.to = targets;
    expr->binding->aggregate->update(&input);
    arena_rewind(cursor->arena, mark);
}

static void merge_node(const struct stored_aggregate *self, struct arena *arena, struct states into,
                       uint32_t group, uint32_t node)
{
    const struct binding *binding = self->call->expr->binding;
    binding->aggregate->merge(
        &(struct aggregate_merge){binding, into, self->tree, &group, &node, 1, arena});
}

static enum status build_tree(struct stored_aggregate *self, struct error *err)
{
    size_t count = rows_batch_count(self->rows);
    self->tree =
        (struct states){arena_try_alloc(self->arena, 2 * count, self->stride, err), self->stride};
    if (!self->tree.base)
        return STATUS_OUT_OF_MEMORY;
    memset(self->tree.base, 0, 2 * count * self->stride);
    for (size_t i = 0; i < count; i++) {
        TRY(cursor_seek(self->cursors, rows_batch_start(self->rows, i), err));
        struct row_run all = {0, rows_batch_length(self->rows, i), count + i};
        update_from(self, self->cursors, (struct targets){self->tree, self->arena, NULL, &all, 1});
    }
    for (size_t node = 2 * count - 1; node > 1; node--) {
        TRY(work_check(self->exec->work, err));
        merge_node(self, self->arena, self->tree, node / 2, node);
    }
    return STATUS_OK;
}

/* The rows from cuts[i] up to cuts[i + 1] are part i. */
struct parts {
    struct arena *arena;
    int64_t *cuts;
    size_t count;
    struct states states;
};

static enum status add_batches(struct stored_aggregate *self, const struct parts *parts,
                               size_t part, size_t first, size_t end, struct error *err)
{
    if (!self->tree.base)
        TRY(build_tree(self, err));
    size_t count = rows_batch_count(self->rows);
    for (first += count, end += count; first < end; first /= 2, end /= 2) {
        if (first % 2)
            merge_node(self, parts->arena, parts->states, part, first++);
        if (end % 2)
            merge_node(self, parts->arena, parts->states, part, --end);
    }
    return STATUS_OK;
}

static enum status fill_parts(struct stored_aggregate *self, const struct parts *parts,
                              int64_t last_start, struct error *err)
{
    struct row_run *runs = RAW_ARRAY(parts->arena, struct row_run, parts->count);
    size_t part = 0;
    for (int64_t row = parts->cuts[0]; part < parts->count;) {
        size_t batch = rows_batch_holding(self->rows, row);
        size_t last_batch = rows_batch_holding(self->rows, parts->cuts[part + 1]);
        if (row == rows_batch_start(self->rows, batch) && batch < last_batch) {
            TRY(add_batches(self, parts, part, batch, last_batch, err));
            row = rows_batch_start(self->rows, last_batch);
            part += row == parts->cuts[part + 1];
            continue;
        }
        struct cursor *cursor = &self->cursors[row > last_start];
        TRY(cursor_seek(cursor, row, err));
        size_t run_count = 0;
        while (part < parts->count && row < cursor->end) {
            int64_t end = MIN(parts->cuts[part + 1], cursor->end);
            runs[run_count++] = (struct row_run){row - cursor->first, end - cursor->first, part};
            row = end;
            part += row == parts->cuts[part + 1];
        }
        update_from(self, cursor,
                    (struct targets){parts->states, parts->arena, NULL, runs, run_count});
    }
    return STATUS_OK;
}

/* Merges the starts with the ends, which both rise, and gives each frame as a range of parts. */
static struct parts cut_parts(struct arena *arena, const struct row_span *frames, size_t count,
                              struct row_run *ranges)
{
    struct parts parts = {arena, RAW_ARRAY(arena, int64_t, 2 * count)};
    parts.cuts[0] = frames[0].begin;
    for (size_t starts = 0, ends = 0; ends < count;) {
        bool is_start = starts < count && frames[starts].begin <= frames[ends].end;
        int64_t cut = is_start ? frames[starts].begin : frames[ends].end;
        if (cut > parts.cuts[parts.count])
            parts.cuts[++parts.count] = cut;
        if (is_start)
            ranges[starts++].begin = parts.count;
        else
            ranges[ends++].end = parts.count;
    }
    return parts;
}

static enum status compute_holistic(struct stored_aggregate *self, struct arena *arena,
                                    const struct row_span *frames, struct row_run *ranges,
                                    size_t count, struct vector *out, struct error *err)
{
    const struct expr *expr = self->call->expr;
    int64_t first = frames[0].begin, end = frames[count - 1].end;
    if (end - first > INT32_MAX)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL, "%s cannot take more than %d rows",
                         expr->binding->function->name, INT32_MAX);
    struct vector *args = RAW_ARRAY(arena, struct vector, expr->arg_count);
    struct builder **builders = RAW_ARRAY(arena, struct builder *, expr->arg_count);
    for (int i = 0; i < expr->arg_count; i++) {
        builders[i] = builder_create(arena, expr->args[i]->type);
        TRY(builder_reserve(builders[i], end - first, err));
    }
    struct cursor *cursor = self->cursors;
    for (int64_t row = first; row < end; row = cursor->end) {
        TRY(cursor_seek(cursor, row, err));
        for (int i = 0; i < expr->arg_count; i++)
            TRY(builder_append(builders[i], &cursor->columns[self->call->arg_positions[i]],
                               all_rows + (row - cursor->first), MIN(cursor->end, end) - row, err));
    }
    for (int i = 0; i < expr->arg_count; i++)
        args[i] = builder_vector(builders[i]);
    for (size_t i = 0; i < count; i++)
        ranges[i] = (struct row_run){frames[i].begin - first, frames[i].end - first};
    return frames_aggregate(self->exec, arena, call_input(arena, expr, args, end - first), NULL,
                            ranges, count, out, err);
}

enum status stored_aggregate_compute(struct stored_aggregate *aggregate, struct arena *arena,
                                     const struct row_span *frames, size_t count,
                                     struct vector *out, struct error *err)
{
    const struct binding *binding = aggregate->call->expr->binding;
    struct row_run *ranges = arena_try_alloc(arena, count, sizeof *ranges, err);
    if (!ranges)
        return STATUS_OUT_OF_MEMORY;
    if (binding->aggregate->flags & AGGREGATE_HOLISTIC)
        return compute_holistic(aggregate, arena, frames, ranges, count, out, err);
    struct parts parts = cut_parts(arena, frames, count, ranges);
    parts.states = (struct states){arena_alloc_zeroed(arena, parts.count * aggregate->stride),
                                   aggregate->stride};
    TRY(fill_parts(aggregate, &parts, frames[count - 1].begin, err));
    return frames_merge(aggregate->exec, arena, binding, parts.states, parts.count,
                        aggregate->heaviest_bytes, ranges, count, out, err);
}
