/* engine/exec/window/parts.h: a call over sorted rows in memory, in parts that threads share.
 *
 * A part is some whole partitions, or a stretch of a large one. That also reads the rows around it
 * which its frames reach. Where all frames start at the partition's start, or all end at its end,
 * one state stands for the rows out there: the part's seed. */
#pragma once

#include "engine/exec/window/window.h"

#define PART_ROWS ((size_t)8 * BATCH_ROWS)
#define MIN_PARTED_ROWS (4 * PART_ROWS)

struct window_rows {
    const struct window_layout *layout;
    struct sorted_rows sorted;
    uint8_t *partition_starts, *peer_starts; /* By sorted row. */
};

struct window_part {
    const struct window_call *call;
    struct row_span own, read;
    struct row_span passed; /* What its seed has beyond its neighbor's. */
    void *seed;             /* Or NULL. */
    struct arena *arena;
    struct vector values; /* For its own rows. */
};

struct window_parts {
    struct window_part *items;
    size_t count, step; /* Each but the last has `step` rows, which are whole batches. */
};

/* For whole partitions: just one, if there are MIN_PARTED_ROWS. How they are cut depends on the
 * rows alone, not on the threads. The parts and their values go when the arena does. */
struct window_parts window_parts_cut(const struct window_rows *rows, struct arena *arena,
                                     const struct window_call *call, size_t first, size_t count);
/* These follow in turn. Any thread may take a part. */
void window_part_seed(const struct window_rows *rows, const struct window_part *part,
                      struct arena *scratch);
void window_parts_chain_seeds(const struct window_parts *parts);
enum status window_part_compute(struct exec *exec, const struct window_rows *rows,
                                struct window_part *part, struct arena *scratch, struct error *err);
