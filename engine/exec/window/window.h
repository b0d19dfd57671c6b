/* engine/exec/window/window.h: the WINDOW operator and its parts. */
#pragma once

#include "engine/exec/sort/sort.h"
#include "engine/function/window.h"

operator_fn run_window;

/* Positions are among the stored expressions. */
struct window_call {
    const struct expr *expr;
    int *arg_positions;
    bool reads_frames;
    int key_positions[2], limit_positions[2]; /* For each bound with a RANGE offset; or -1. */
};

struct window_layout {
    struct window_call *calls;
    int call_count, partition_key_count;
    bool reads_peers;
    struct stored_shape shape; /* Its keys are those of PARTITION BY, and then of ORDER BY. */
};

/* For the running node. */
enum status window_plan(const struct exec *exec, struct arena *arena, struct window_layout *layout,
                        struct error *err);

/* For the running node, whose keys are the shape's: a sieve for the rows whose rank is too high for
 * the filter above it. NULL if there is no such filter. */
struct row_sieve *rank_limit_create(struct exec *exec, struct arena *arena,
                                    const struct stored_shape *shape);

/* Whether it is an aggregate whose frame is the whole partition. */
bool window_call_is_whole(const struct window_call *call);
/* The same call for an AGGREGATE node, with those arguments. */
const struct expr *window_call_as_aggregate(struct arena *arena, const struct window_call *call,
                                            const struct expr *const *args);
/* Whether all calls are such, and there are no keys. window_push_whole then does all the work. */
bool window_is_whole(const struct window_layout *layout);
enum status window_push_whole(struct exec *exec, struct arena *arena,
                              const struct window_layout *layout, struct consumer *out,
                              struct error *err);

/* A RANGE bound with an offset, by row: the ORDER BY key, and the key moved by the offset. */
struct range_limit {
    struct vector keys, limits; /* Flat, and of one type. */
    bool descending, nulls_first;
};

/* Fills in each row's frame. Neither end ever goes back. `rows` has the partitions and, for RANGE,
 * the peers. limits are for the start and the end, where those have a RANGE offset. */
void frames_find(const struct frame *frame, const struct window_input *rows,
                 const struct range_limit limits[2], struct row_run *frames);

/* For a bound that counts rows, which an unbounded one does: how many lie between it and the row.
 */
bool frame_counts_rows(const struct frame *frame, const struct frame_bound *bound);
int64_t frame_rows_offset(const struct frame_bound *bound);
/* Where row `place` sorts, compared with the limit of `row`. */
int range_limit_compare(const struct range_limit *range, size_t place, size_t row);

/* The aggregate over each frame, flat and in the arena. It overwrites the frames. seed is NULL or,
 * if the aggregate has no `slide` and isn't holistic, the state of more rows that all frames have.
 */
enum status frames_aggregate(struct exec *exec, struct arena *arena, struct aggregate_input input,
                             void *seed, struct row_run *frames, size_t frame_count,
                             struct vector *out, struct error *err);
/* The same for frames that are ranges of states, in an aggregate that isn't holistic. */
enum status frames_merge(struct exec *exec, struct arena *arena, const struct binding *binding,
                         struct states parts, size_t part_count, size_t heaviest_bytes,
                         struct row_run *frames, size_t frame_count, struct vector *out,
                         struct error *err);
/* A bound on the weight of one row's arguments. frames_merge needs it for the rows of its parts. */
size_t frames_heaviest_input(const struct aggregate_input *input);
