/* engine/function/aggregate/chain.h: a state that is a growing run of bytes.
 *
 * The bytes lie in pieces that each point to the one before, and never move: a merge only links two
 * chains. In an ordered chain a piece has the bytes of one task and knows the position of its first
 * row, so sorting the pieces puts all bytes in the stream's order. */
#pragma once

#include "engine/function/aggregate.h"

/* A piece and the end of its bytes. With no end it is a fork, which holds a second link. */
struct chain_link {
    struct chain_piece *piece;
    char *end;
};

struct chain {
    struct chain_link last; /* Without a piece if nothing was added. */
    char *room_end;
    size_t bytes;
    uint64_t task; /* Of the last piece: see chain_task. */
};

/* Never 0, so an empty chain belongs to no task. */
static ALWAYS_INLINE uint64_t chain_task(const position_t *position)
{
    return position ? (uint64_t)(*position >> 64) + 1 : 1;
}

/* The position comes by value: read back whole just after it was written, it would stall. */
void chain_add_piece(struct chain *chain, struct arena *arena, bool is_ordered, position_t position,
                     size_t bytes);

/* Room for that many more bytes. position is their row's, or NULL in a chain that has no order.
 * While all sizes are multiples of 8, so are the addresses. */
static ALWAYS_INLINE char *chain_extend(struct chain *chain, struct arena *arena,
                                        const position_t *position, size_t bytes)
{
    if (UNLIKELY((size_t)(chain->room_end - chain->last.end) < bytes ||
                 (position && chain->task != chain_task(position))))
        chain_add_piece(chain, arena, position != NULL, position ? *position : 0, bytes);
    chain->bytes += bytes;
    chain->last.end += bytes;
    __builtin_prefetch(chain->last.end + bytes, 1);
    return chain->last.end - bytes;
}

void chain_merge(const struct aggregate_merge *merge);

/* The bytes of all the output's chains, one chain after the other, in its arena. */
enum status chains_read(const struct aggregate_output *output, bool is_ordered, char **bytes,
                        struct error *err);
