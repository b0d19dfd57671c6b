/* engine/function/aggregate/chain.c: adding, linking and reading the pieces of chains. */
#include "engine/function/aggregate/chain.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "engine/function/aggregate/loops.h"

#define MAX_SPARE_BYTES (32 * KIB)
/* So many chains are followed side by side, so that their cache misses overlap. */
#define READ_CHAINS 64
#define INSERTION_MAX_PIECES 32
#define CHECKED_PIECES 256
/* How far ahead of new pieces the arena's memory is asked for. */
#define PREFETCHED_BYTES 1024

struct chain_piece {
    struct chain_link previous;
    char rest[]; /* A fork's second link; or the position, if there is one, and then the bytes. */
};

void chain_add_piece(struct chain *chain, struct arena *arena, bool is_ordered, position_t position,
                     size_t bytes)
{
    uint64_t task = chain_task(is_ordered ? &position : NULL);
    size_t head_bytes = sizeof(struct chain_piece) + (is_ordered ? sizeof position : 0);
    size_t padding = -(uintptr_t)chain->last.end % sizeof(uint64_t);
    struct chain_piece *piece;
    if ((size_t)(chain->room_end - chain->last.end) >= padding + head_bytes + bytes) {
        piece = (struct chain_piece *)(chain->last.end + padding);
    } else {
        /* A small group has a row or none in each task, and gets no room to spare. */
        bool grows = !is_ordered || chain->task == task;
        size_t spare_bytes = grows ? MIN(chain->bytes + bytes, MAX_SPARE_BYTES) : 0;
        size_t size = ROUND_UP(head_bytes + bytes + spare_bytes, 16);
        piece = arena_alloc(arena, size);
        chain->room_end = (char *)piece + size;
        __builtin_prefetch(chain->room_end + PREFETCHED_BYTES, 1);
    }
    piece->previous = chain->last;
    if (is_ordered)
        *(position_t *)piece->rest = position;
    chain->last = (struct chain_link){piece, (char *)piece + head_bytes};
    chain->task = task;
}

/* The target keeps no room, since that may be the source's. */
static ALWAYS_INLINE void merge_step(const struct aggregate_merge *merge, void *into,
                                     const void *from)
{
    struct chain *chain = into;
    const struct chain *other = from;
    struct chain_link last = other->last;
    if (!last.piece)
        return;
    if (chain->last.piece) {
        struct chain_piece *fork = arena_alloc(merge->arena, sizeof *fork + sizeof last);
        fork->previous = chain->last;
        memcpy(fork->rest, &last, sizeof last);
        last = (struct chain_link){fork};
    }
    *chain = (struct chain){last, last.end, chain->bytes + other->bytes};
}

void chain_merge(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_step);
}

/* ---- Reading ---- */

struct visit {
    struct chain_link link;
    size_t chain;
};

static ALWAYS_INLINE void plan_visit(struct buffer *visits, struct chain_link link, size_t chain)
{
    if (!link.piece)
        return;
    __builtin_prefetch(link.piece);
    __builtin_prefetch(link.end ? link.end - 1 : link.piece->rest);
    buffer_append(visits, &(struct visit){link, chain}, sizeof(struct visit));
}

/* Lists the pieces of some chains, each chain's last first, and counts those that aren't forks. */
static enum status find_pieces(struct work *work, struct states chains, size_t count,
                               struct buffer *visits, size_t *piece_counts, struct error *err)
{
    visits->length = 0;
    for (size_t i = 0; i < count; i++)
        plan_visit(visits, ((const struct chain *)state_at(chains, i))->last, i);
    for (size_t i = 0; i < visits->length / sizeof(struct visit); i++) {
        struct visit visit = ((const struct visit *)visits->data)[i];
        if (visit.link.end)
            piece_counts[visit.chain]++;
        else
            plan_visit(visits, *(const struct chain_link *)visit.link.piece->rest, visit.chain);
        plan_visit(visits, visit.link.piece->previous, visit.chain);
        if ((i + 1) % CHECKED_PIECES == 0)
            TRY(work_check(work, err));
    }
    return buffer_status(visits, err);
}

static ALWAYS_INLINE position_t position_of(const struct chain_link *link)
{
    return *(const position_t *)link->piece->rest;
}

static int compare_links(const void *a, const void *b)
{
    return ORDER_OF(position_of(a), position_of(b));
}

static void sort_links(struct chain_link *links, size_t count)
{
    if (count > INSERTION_MAX_PIECES)
        return qsort(links, count, sizeof *links, compare_links);
    for (size_t i = 1; i < count; i++) {
        struct chain_link link = links[i];
        size_t at = i;
        for (; at > 0 && position_of(&links[at - 1]) > position_of(&link); at--)
            links[at] = links[at - 1];
        links[at] = link;
    }
}

struct reading {
    const struct aggregate_output *output;
    bool is_ordered;
    struct buffer visits;
    char *next;
};

static enum status read_some(struct reading *reading, size_t first, size_t count, struct error *err)
{
    const struct aggregate_output *output = reading->output;
    struct states chains = {state_at(output->states, first), output->states.stride};
    size_t places[READ_CHAINS + 1] = {0};
    TRY(find_pieces(output->work, chains, count, &reading->visits, places, err));
    for (size_t i = 1; i <= count; i++)
        places[i] += places[i - 1];
    struct chain_link *links = arena_try_alloc(output->arena, places[count], sizeof *links, err);
    if (!links)
        return STATUS_OUT_OF_MEMORY;
    /* Filled from each chain's end, which leaves the places at the starts. */
    const struct visit *visits = (const struct visit *)reading->visits.data;
    for (size_t i = 0; i < reading->visits.length / sizeof *visits; i++)
        if (visits[i].link.end)
            links[--places[visits[i].chain]] = visits[i].link;
    for (size_t i = 0; reading->is_ordered && i < count; i++)
        sort_links(links + places[i], places[i + 1] - places[i]);
    for (size_t i = 0; i < places[count]; i++) {
        const char *from = links[i].piece->rest + (reading->is_ordered ? sizeof(position_t) : 0);
        reading->next = mempcpy(reading->next, from, links[i].end - from);
        if ((i + 1) % CHECKED_PIECES == 0)
            TRY(work_check(output->work, err));
    }
    return STATUS_OK;
}

enum status chains_read(const struct aggregate_output *output, bool is_ordered, char **bytes,
                        struct error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < output->count; i++)
        total += ((const struct chain *)state_at(output->states, i))->bytes;
    *bytes = arena_try_alloc(output->arena, total + 1, 1, err);
    if (!*bytes)
        return STATUS_OUT_OF_MEMORY;
    struct reading reading = {output, is_ordered, {.account = output->arena->account}, *bytes};
    enum status status = STATUS_OK;
    for (size_t first = 0; first < output->count && status == STATUS_OK; first += READ_CHAINS) {
        struct arena_mark mark = arena_mark(output->arena);
        status = read_some(&reading, first, MIN(output->count - first, READ_CHAINS), err);
        arena_rewind(output->arena, mark);
    }
    buffer_free(&reading.visits);
    return status;
}
