/* engine/exec/window/framed_aggregate.c: any aggregate over frames that only move forward.
 *
 * Frames that overlap little are each aggregated directly. Otherwise pivots are placed so that
 * every frame touches one and crosses no other. Each row then gets the state of the rows from the
 * pivot before it, and of those up to the pivot after it, and a frame is the merge of two of these.
 * That takes constant time for each row, and never subtracts. */
#include "engine/exec/window/window.h"
#include "engine/vector/builder.h"
#include "engine/vector/weight.h"

/* Up to this many visits to each row, on average, the direct way is quicker. */
#define DIRECT_MAX_VISITS 4
/* Rows aggregated between two looks at the clock. */
#define STEP_ROWS (32 * BATCH_ROWS)
#define STEP_BYTES (4 * LIGHT_BYTES)

struct framing {
    struct exec *exec;
    struct aggregate_input input;
    const struct aggregate *aggregate;
    size_t stride;
    const struct row_run *frames; /* With no two neighbours equal. */
    size_t frame_count;
    struct arena *arena; /* For states. */
    struct builder *results;
    struct states parts; /* If set, these states take the place of the input's rows. */
    size_t step_rows;
    void *seed;
};

/* Each state may take a copy of the heaviest value, so fewer of those make a step. */
static size_t rows_per_step(size_t heaviest_bytes)
{
    return MIN(STEP_BYTES / (heaviest_bytes + 1) + 1, STEP_ROWS);
}

static size_t states_per_step(const struct framing *framing)
{
    return MIN(framing->step_rows, BATCH_ROWS);
}

size_t frames_heaviest_input(const struct aggregate_input *input)
{
    size_t bytes = 0;
    for (int i = 0; i < input->binding->arg_count; i++)
        bytes += vector_heaviest_row(&input->args[i], input->count);
    return bytes;
}

/* Adds the rows from first up to end. */
static enum status update_slice(const struct framing *framing, size_t first, size_t end,
                                struct targets targets, struct error *err)
{
    struct aggregate_input slice = framing->input;
    struct arena_mark mark = arena_mark(slice.scratch);
    struct vector *args = RAW_ARRAY(slice.scratch, struct vector, slice.binding->arg_count);
    for (int i = 0; i < slice.binding->arg_count; i++)
        args[i] = vector_slice(slice.scratch, &slice.args[i], first);
    slice.args = args;
    slice.count = end - first;
    slice.skip = slice.skip ? slice.skip + first : NULL;
    slice.position += first;
    slice.to = targets;
    framing->aggregate->update(&slice);
    arena_rewind(slice.scratch, mark);
    return exec_pause(framing->exec, err);
}

static struct states new_states(const struct framing *framing, size_t count)
{
    return (struct states){arena_alloc_zeroed(framing->arena, count * framing->stride),
                           framing->stride};
}

static enum status add_results(const struct framing *framing, struct states states, size_t count,
                               struct error *err)
{
    static const uint32_t zeros[BATCH_ROWS];
    if (framing->seed)
        framing->aggregate->merge(&(struct aggregate_merge){framing->input.binding,
                                                            states,
                                                            {framing->seed},
                                                            all_rows,
                                                            zeros,
                                                            count,
                                                            framing->arena});
    struct aggregate_output output = {framing->input.binding, states, count, framing->arena,
                                      framing->exec->work};
    struct vector results;
    TRY(framing->aggregate->finish(&output, &results, err));
    return builder_append(framing->results, &results, NULL, count, err);
}

static enum status aggregate_some_directly(const struct framing *framing,
                                           const struct row_run *frames, size_t count,
                                           struct error *err)
{
    struct row_run *clipped = RAW_ARRAY(framing->arena, struct row_run, count);
    struct targets targets = {new_states(framing, count), framing->arena, NULL, clipped, count};
    for (size_t first = frames[0].begin; first < frames[count - 1].end;
         first += framing->step_rows) {
        size_t end = MIN(first + framing->step_rows, frames[count - 1].end);
        for (size_t i = 0; i < count; i++)
            clipped[i] = (struct row_run){MIN(MAX(frames[i].begin, first), end) - first,
                                          MIN(MAX(frames[i].end, first), end) - first, i};
        TRY(update_slice(framing, first, end, targets, err));
    }
    return add_results(framing, targets.states, count, err);
}

static enum status aggregate_directly(const struct framing *framing, struct error *err)
{
    for (size_t first = 0, end = 0; first < framing->frame_count; first = end) {
        for (size_t rows = 0;
             end < MIN(framing->frame_count, first + BATCH_ROWS) && rows < framing->step_rows;
             end++)
            rows += framing->frames[end].end - framing->frames[end].begin;
        TRY(aggregate_some_directly(framing, framing->frames + first, end - first, err));
        arena_reset(framing->arena);
    }
    return STATUS_OK;
}

/* Merges that wait to be done together. */
struct merges {
    uint32_t into[BATCH_ROWS], from[BATCH_ROWS];
    size_t count;
};

static ALWAYS_INLINE void merges_add(struct merges *merges, bool is_wanted, size_t into,
                                     size_t from)
{
    merges->into[merges->count] = into;
    merges->from[merges->count] = from;
    merges->count += is_wanted;
}

static void merges_run(const struct framing *framing, struct merges *merges, struct states into,
                       struct states from)
{
    framing->aggregate->merge(&(struct aggregate_merge){framing->input.binding, into, from,
                                                        merges->into, merges->from, merges->count,
                                                        framing->arena});
    merges->count = 0;
}

/* Gives each row the state of the rows since the last pivot or, backward, until the next. */
static enum status accumulate(const struct framing *framing, const uint8_t *is_pivot,
                              bool is_backward, struct states *states, struct error *err)
{
    size_t count = framing->input.count;
    *states = (struct states){arena_try_alloc(framing->arena, count, framing->stride, err),
                              framing->stride};
    if (!states->base)
        return STATUS_OUT_OF_MEMORY;
    struct merges merges;
    merges.count = 0;
    for (size_t done = 0; done < count; done += states_per_step(framing)) {
        size_t step = MIN(count - done, states_per_step(framing)),
               first = is_backward ? count - done - step : done;
        struct targets targets = {
            {state_at(*states, first), states->stride}, framing->arena, all_rows};
        memset(targets.states.base, 0, step * states->stride);
        if (framing->parts.base) {
            for (size_t row = first; row < first + step; row++)
                merges_add(&merges, true, row, row);
            merges_run(framing, &merges, *states, framing->parts);
            TRY(exec_pause(framing->exec, err));
        } else {
            TRY(update_slice(framing, first, first + step, targets, err));
        }
        for (size_t row = first + step; is_backward && row-- > first;)
            merges_add(&merges, !is_pivot[row + 1], row, row + 1);
        for (size_t row = first; !is_backward && row < first + step; row++)
            merges_add(&merges, !is_pivot[row], row, row - 1);
        merges_run(framing, &merges, *states, *states);
    }
    return STATUS_OK;
}

/* Puts each frame's pivot in its `group`. Returns whether any frame begins before its pivot. */
static bool place_pivots(struct row_run *frames, size_t count, uint8_t *is_pivot)
{
    bool looks_back = false;
    for (size_t i = 0, pivot = 0, reach = 0; i < count; reach = frames[i++].end) {
        if (frames[i].begin > pivot)
            pivot = frames[i].begin >= reach ? frames[i].begin : frames[i].end;
        is_pivot[pivot] = 1;
        frames[i].group = pivot;
        looks_back |= frames[i].begin < pivot;
    }
    return looks_back;
}

static enum status aggregate_around_pivots(const struct framing *framing, struct row_run *frames,
                                           struct error *err)
{
    uint8_t *is_pivot = arena_alloc_zeroed(framing->arena, framing->input.count + 1);
    is_pivot[0] = is_pivot[framing->input.count] = 1;
    struct states since = {0}, until = {0};
    if (place_pivots(frames, framing->frame_count, is_pivot))
        TRY(accumulate(framing, is_pivot, true, &until, err));
    TRY(accumulate(framing, is_pivot, false, &since, err));
    struct merges merges;
    merges.count = 0;
    for (size_t first = 0; first < framing->frame_count; first += states_per_step(framing)) {
        size_t count = MIN(framing->frame_count - first, states_per_step(framing));
        const struct row_run *some = frames + first;
        struct arena_mark mark = arena_mark(framing->arena);
        struct states states = new_states(framing, count);
        for (size_t i = 0; until.base && i < count; i++)
            merges_add(&merges, some[i].begin < some[i].group, i, some[i].begin);
        merges_run(framing, &merges, states, until);
        for (size_t i = 0; i < count; i++)
            merges_add(&merges, some[i].end > some[i].group, i, some[i].end - 1);
        merges_run(framing, &merges, states, since);
        TRY(add_results(framing, states, count, err));
        arena_rewind(framing->arena, mark);
        TRY(exec_pause(framing->exec, err));
    }
    return STATUS_OK;
}

static enum status aggregate_frames(struct framing *framing, struct row_run *frames, size_t visits,
                                    struct error *err)
{
    const struct aggregate *aggregate = framing->aggregate;
    /* A holistic aggregate with no `slide` lists its rows, so its results are as large as this. */
    bool lists_rows = aggregate->flags & AGGREGATE_HOLISTIC && !aggregate->slide;
    TRY(builder_reserve(framing->results, framing->frame_count, err));
    if (visits <= DIRECT_MAX_VISITS * framing->input.count || lists_rows)
        return aggregate_directly(framing, err);
    if (!aggregate->slide)
        return aggregate_around_pivots(framing, frames, err);
    struct vector results;
    framing->input.to = (struct targets){
        .arena = framing->arena, .runs = frames, .run_count = framing->frame_count};
    TRY(aggregate->slide(&framing->input, framing->exec->work, &results, err));
    return builder_append(framing->results, &results, NULL, framing->frame_count, err);
}

enum status frames_aggregate(struct exec *exec, struct arena *arena, struct aggregate_input input,
                             void *seed, struct row_run *frames, size_t frame_count,
                             struct vector *out, struct error *err)
{
    uint32_t *codes = RAW_ARRAY(input.scratch, uint32_t, frame_count);
    size_t count = 0, visits = 0;
    for (size_t row = 0; row < frame_count; row++) {
        struct row_run frame = frames[row];
        if (!count || frame.begin != frames[count - 1].begin ||
            frame.end != frames[count - 1].end) {
            frames[count++] = frame;
            visits += frame.end - frame.begin;
        }
        codes[row] = count - 1;
    }
    const struct aggregate *aggregate = input.binding->aggregate;
    struct framing framing = {exec,
                              input,
                              aggregate,
                              ROUND_UP(aggregate->state_bytes, 8),
                              frames,
                              count,
                              arena_create(arena->account),
                              builder_create(arena, input.binding->result),
                              .step_rows = rows_per_step(frames_heaviest_input(&input)),
                              .seed = seed};
    enum status status = aggregate_frames(&framing, frames, visits, err);
    arena_destroy(framing.arena);
    *out = builder_vector(framing.results);
    if (status == STATUS_OK && count < frame_count)
        *out = vector_gather(arena, out, codes, frame_count);
    return status;
}

enum status frames_merge(struct exec *exec, struct arena *arena, const struct binding *binding,
                         struct states parts, size_t part_count, size_t heaviest_bytes,
                         struct row_run *frames, size_t frame_count, struct vector *out,
                         struct error *err)
{
    struct framing framing = {.exec = exec,
                              .input = {binding, .count = part_count},
                              .aggregate = binding->aggregate,
                              .stride = parts.stride,
                              .frames = frames,
                              .frame_count = frame_count,
                              .arena = arena,
                              .results = builder_create(arena, binding->result),
                              .parts = parts,
                              .step_rows = rows_per_step(heaviest_bytes)};
    TRY(aggregate_around_pivots(&framing, frames, err));
    *out = builder_vector(framing.results);
    return STATUS_OK;
}
