/* engine/exec/partitions.h: an input's rows, divided among partitions that each keep the stream's
 * order. They are in memory while there is room, and then on disk. */
#pragma once

#include "engine/exec/execution_internal.h"

struct partitions;

/* Some rows of partitions: a range of their pieces, each of which is at most a batch. */
struct share {
    const struct partitions *partitions;
    size_t first, end;
};

/* Gives the partition of each row. It may first narrow the batch, even to no rows. */
struct router {
    enum status (*route)(struct router *router, struct lane *lane, struct batch *batch,
                         uint32_t *partitions, struct error *err);
};

struct partitioning {
    const struct plan *input; /* Of the running node. */
    const struct share *rows; /* Or NULL: they take the place of running the input. */
    uint32_t count;
    struct router *router; /* Not needed for one partition. */
    bool is_on_disk;       /* From the first row. */
};

/* The partitions go when the arena does. Columns that nothing reads may become NULL. */
enum status partitions_fill(struct exec *exec, struct arena *arena,
                            const struct partitioning *request, struct partitions **partitions,
                            struct error *err);
/* All rows, in no useful order. */
const struct rows *partitions_rows(const struct partitions *partitions);
struct share partitions_share(const struct partitions *partitions, uint32_t first, uint32_t count);

int64_t share_row_count(const struct share *share);
/* About what the rows take in memory. */
size_t share_bytes(const struct share *share);
/* Part number `part` of part_count. */
struct share share_part(const struct share *share, size_t part, size_t part_count);
/* The pieces whose flag is set, as a share that lasts as long as the arena. */
struct share share_pick(struct arena *arena, const struct share *share, const bool *is_picked);
/* The same rows with one more column, a flat BIGINT: each one's number among all the partitions'.
 */
struct share share_numbered(struct arena *arena, const struct share *share);
/* Makes a batch of the first pieces, and removes them from the share. */
enum status share_take(struct share *share, struct arena *scratch, struct batch *batch,
                       struct error *err);
/* Pushes the rows in their order. */
enum status share_push(struct exec *exec, const struct share *share, struct consumer *out,
                       struct error *err);
