/* engine/exec/aggregate/grouping.h: putting a parallel stream's rows into groups.
 *
 * Each lane has a table of its own. One that grows too large, or that finds few repeated keys, is
 * emptied into a block, in which the rows are ordered by partition. At the end each partition is
 * merged from all blocks, in a table that fits the cache. */
#pragma once

#include "engine/exec/aggregate/calls.h"

struct grouping;

/* It goes when the arena does. With keeps_order a lane's table is never emptied, so the groups of
 * a single lane come out in the order of their first rows. */
struct grouping *grouping_create(struct exec *exec, struct arena *arena, struct expr_list keys,
                                 const struct calls *calls, bool keeps_order);

/* Finds or adds the group of each row of a batch of keys. The targets last until the lane's next
 * call; they may be NULL when there are no calls. */
enum status grouping_assign(struct grouping *grouping, struct lane *lane, const struct vector *keys,
                            size_t count, struct targets *targets, struct error *err);

typedef enum status grouping_emit_fn(void *state, struct lane *lane, struct batch keys,
                                     struct states states, struct error *err);
/* Once all rows are assigned: passes each group on once, in batches and on several lanes.
 * is_wanted is as for key_rows_decode. */
enum status grouping_drain(struct grouping *grouping, const bool *is_wanted, grouping_emit_fn *emit,
                           void *state, struct error *err);
