/* engine/exec/partitions.c: divides rows among partitions.
 *
 * In memory each batch is kept once, as a compact block whose rows are grouped by partition. On the
 * way to disk a lane first piles up many batches, so that each partition gets blocks of its own.
 * Either way a partition is the list of its pieces of those blocks, in the stream's order. */
#include "engine/exec/partitions.h"

#include "engine/exec/slices.h"
#include "engine/vector/builder.h"
#include "engine/vector/compact.h"

#define TASK_ROWS (16 * BATCH_ROWS)
/* The piles of all lanes together take this share of the budget, within bounds for each. */
#define PILES_SHARE 24
#define MIN_PILE_BYTES (128 * KIB)
#define MAX_PILE_BYTES (8 * MIB)

/* A block's note is an array of these that covers its rows. */
struct group {
    uint32_t partition, row_count;
};

struct piece {
    uint32_t block;
    uint16_t offset, row_count;
};

struct partitions {
    struct rows *blocks;
    int column_count;
    struct piece *pieces;
    size_t *first_pieces; /* For each partition, and one more. */
    bool is_numbered;
};

/* Rows of one task that wait to be written. */
struct pile {
    struct memory memory;
    struct builder **builders; /* NULL for a column that isn't needed. */
    struct buffer partitions;  /* A uint32_t for each row. */
    uint64_t sequence;
};

struct filling {
    struct consumer consumer;
    const struct partitioning *request;
    struct rows *blocks;
    const bool *is_needed;
    struct lane_states *piles;
    size_t pile_bytes;
};

/* A stable counting sort. Returns the number of groups. */
static size_t group_rows(struct arena *scratch, const uint32_t *partitions, uint32_t row_count,
                         uint32_t partition_count, uint32_t *order, struct group *groups)
{
    if (partition_count == 1) {
        for (uint32_t row = 0; row < row_count; row++)
            order[row] = row;
        groups[0] = (struct group){0, row_count};
        return 1;
    }
    uint32_t *next = NEW_ARRAY(scratch, uint32_t, partition_count);
    uint32_t *ranks = RAW_ARRAY(scratch, uint32_t, row_count);
    for (uint32_t row = 0; row < row_count; row++)
        ranks[row] = next[partitions[row]]++;
    size_t group_count = 0;
    for (uint32_t partition = 0, start = 0; start < row_count; partition++) {
        uint32_t count = next[partition];
        groups[group_count] = (struct group){partition, count};
        group_count += count != 0;
        next[partition] = start;
        start += count;
    }
    for (uint32_t row = 0; row < row_count; row++)
        order[next[partitions[row]] + ranks[row]] = row;
    return group_count;
}

static enum status add_block(const struct filling *filling, struct lane *lane, struct batch *batch,
                             const uint32_t *partitions, struct error *err)
{
    uint32_t row_count = batch->row_count;
    struct group *groups = RAW_ARRAY(lane->scratch, struct group, row_count);
    uint32_t *order = RAW_ARRAY(lane->scratch, uint32_t, row_count);
    size_t group_count =
        group_rows(lane->scratch, partitions, row_count, filling->request->count, order, groups);
    if (group_count > 1)
        batch_select(lane->scratch, batch, order, row_count);
    return rows_add(filling->blocks, lane, batch, groups, group_count * sizeof *groups, err);
}

static void release_pile(void *object)
{
    struct pile *pile = object;
    buffer_free(&pile->partitions);
}

static void start_pile(void *owner, struct arena *lane_arena, void *state)
{
    const struct filling *filling = owner;
    struct column_list columns = filling->request->input->output;
    struct pile *pile = state;
    pile->memory.parent = lane_arena->account;
    pile->partitions.account = &pile->memory;
    struct arena *arena = arena_create(&pile->memory);
    arena_defer(lane_arena, arena_release, arena);
    arena_defer(lane_arena, release_pile, pile);
    pile->builders = NEW_ARRAY(arena, struct builder *, columns.count);
    for (int i = 0; i < columns.count; i++)
        if (filling->is_needed[i])
            pile->builders[i] = builder_create(arena, columns.items[i]->type);
}

static enum status write_block(const struct filling *filling, const struct pile *pile,
                               const struct lane *lane, struct group group, const uint32_t *rows,
                               struct error *err)
{
    struct arena *scratch = lane->scratch;
    struct arena_mark mark = arena_mark(scratch);
    struct column_list columns = filling->request->input->output;
    struct batch block = {group.row_count, columns.count,
                          RAW_ARRAY(scratch, struct vector, columns.count)};
    for (int i = 0; i < columns.count; i++) {
        if (pile->builders[i]) {
            struct vector all = builder_vector(pile->builders[i]);
            block.columns[i] = vector_gather(scratch, &all, rows, group.row_count);
        } else {
            block.columns[i] = vector_null(scratch, columns.items[i]->type);
        }
    }
    TRY(rows_add(filling->blocks, lane, &block, &group, sizeof group, err));
    arena_rewind(scratch, mark);
    return STATUS_OK;
}

static enum status write_pile(const struct filling *filling, int lane_index, struct arena *scratch,
                              struct error *err)
{
    struct pile *pile = lane_state_if_started(filling->piles, lane_index);
    if (!pile || !pile->partitions.length)
        return STATUS_OK;
    struct arena_mark mark = arena_mark(scratch);
    struct lane lane = {lane_index, scratch, pile->sequence};
    uint32_t row_count = pile->partitions.length / sizeof(uint32_t);
    uint32_t *order = RAW_ARRAY(scratch, uint32_t, row_count);
    struct group *groups = RAW_ARRAY(scratch, struct group, filling->request->count);
    size_t group_count = group_rows(scratch, (const uint32_t *)pile->partitions.data, row_count,
                                    filling->request->count, order, groups);
    for (struct group *group = groups; group < groups + group_count; group++) {
        for (uint32_t count; group->row_count; group->row_count -= count, order += count) {
            count = MIN(group->row_count, BATCH_ROWS);
            TRY(write_block(filling, pile, &lane, (struct group){group->partition, count}, order,
                            err));
        }
    }
    arena_rewind(scratch, mark);
    for (int i = 0; i < filling->request->input->output.count; i++)
        if (pile->builders[i])
            builder_release(pile->builders[i]);
    buffer_free(&pile->partitions);
    return STATUS_OK;
}

static enum status write_last_pile(void *state, size_t task, struct lane *lane, struct error *err)
{
    return write_pile(state, (int)task, lane->scratch, err);
}

static enum status add_to_pile(const struct filling *filling, struct lane *lane,
                               const struct batch *batch, const uint32_t *partitions,
                               struct error *err)
{
    struct pile *pile = lane_state(filling->piles, lane->index);
    if (pile->sequence != lane->sequence || pile->memory.used_bytes >= filling->pile_bytes)
        TRY(write_pile(filling, lane->index, lane->scratch, err));
    pile->sequence = lane->sequence;
    for (int i = 0; i < batch->column_count; i++)
        if (pile->builders[i])
            TRY(builder_append(pile->builders[i], &batch->columns[i], NULL, batch->row_count, err));
    buffer_append(&pile->partitions, partitions, batch->row_count * sizeof *partitions);
    return buffer_status(&pile->partitions, err);
}

static enum status route_slice(struct consumer *consumer, struct lane *lane, struct batch *batch,
                               struct error *err)
{
    const struct filling *filling = (struct filling *)consumer;
    struct router *router = filling->request->router;
    uint32_t *partitions = NEW_ARRAY(lane->scratch, uint32_t, batch->row_count);
    if (filling->request->count > 1)
        TRY(router->route(router, lane, batch, partitions, err));
    if (!batch->row_count)
        return STATUS_OK;
    if (rows_are_spilling(filling->blocks))
        return add_to_pile(filling, lane, batch, partitions, err);
    return add_block(filling, lane, batch, partitions, err);
}

static enum status push(struct consumer *consumer, struct lane *lane, struct batch *batch,
                        struct error *err)
{
    bool shares = !rows_are_spilling(((struct filling *)consumer)->blocks);
    return push_in_slices((struct slicing){route_slice, .shares = shares}, consumer, lane, batch,
                          err);
}

/* Goes through each block's pieces in order, to count them or, given `next`, to place them. */
static void visit_pieces(struct partitions *partitions, size_t *next)
{
    for (size_t block = 0; block < rows_batch_count(partitions->blocks); block++) {
        const struct group *group = rows_note(partitions->blocks, block);
        uint32_t row_count = rows_batch_length(partitions->blocks, block);
        for (uint32_t offset = 0; offset < row_count; offset += group++->row_count) {
            if (next)
                partitions->pieces[next[group->partition]++] =
                    (struct piece){block, offset, group->row_count};
            else
                partitions->first_pieces[group->partition + 1]++;
        }
    }
}

static enum status list_pieces(struct partitions *partitions, uint32_t count, struct arena *arena,
                               struct error *err)
{
    size_t *firsts = partitions->first_pieces = NEW_ARRAY(arena, size_t, count + 1);
    visit_pieces(partitions, NULL);
    for (uint32_t i = 0; i < count; i++)
        firsts[i + 1] += firsts[i];
    partitions->pieces = arena_try_alloc(arena, firsts[count], sizeof(struct piece), err);
    if (!partitions->pieces)
        return err->code;
    visit_pieces(partitions, arena_copy(arena, firsts, count * sizeof *firsts));
    return STATUS_OK;
}

static enum status fill_blocks(struct exec *exec, const struct partitioning *request,
                               struct rows *blocks, struct error *err)
{
    struct arena *arena = arena_create(&exec->work->memory);
    struct exec of_input = exec_for_input(exec, request->input);
    size_t pile_bytes = memory_budget_bytes() / PILES_SHARE / exec->lane_count;
    struct filling filling = {{push},
                              request,
                              blocks,
                              exec_needed_columns(&of_input, arena),
                              .pile_bytes = MAX(MIN(pile_bytes, MAX_PILE_BYTES), MIN_PILE_BYTES)};
    filling.piles = lane_states_create(exec, arena, sizeof(struct pile), start_pile, &filling);
    enum status status = request->rows ? share_push(exec, request->rows, &filling.consumer, err)
                                       : exec_produce(exec, request->input, &filling.consumer, err);
    if (status == STATUS_OK && rows_are_spilling(blocks))
        status = exec_tasks(exec, exec->lane_count, write_last_pile, &filling, err);
    arena_destroy(arena);
    return status;
}

enum status partitions_fill(struct exec *exec, struct arena *arena,
                            const struct partitioning *request, struct partitions **partitions,
                            struct error *err)
{
    struct partitions *made = *partitions = NEW(arena, struct partitions);
    made->blocks = exec_create_rows(exec, arena, request->input->output);
    made->column_count = request->input->output.count;
    rows_keep_compact(made->blocks);
    if (request->is_on_disk)
        rows_limit_memory(made->blocks, 0);
    TRY(fill_blocks(exec, request, made->blocks, err));
    exec_finish_rows(exec, made->blocks);
    return list_pieces(made, request->count, arena, err);
}

const struct rows *partitions_rows(const struct partitions *partitions)
{
    return partitions->blocks;
}

struct share partitions_share(const struct partitions *partitions, uint32_t first, uint32_t count)
{
    return (struct share){partitions, partitions->first_pieces[first],
                          partitions->first_pieces[first + count]};
}

int64_t share_row_count(const struct share *share)
{
    int64_t row_count = 0;
    for (size_t i = share->first; i < share->end; i++)
        row_count += share->partitions->pieces[i].row_count;
    return row_count;
}

size_t share_bytes(const struct share *share)
{
    return share_row_count(share) * rows_width_bytes(share->partitions->blocks);
}

struct share share_part(const struct share *share, size_t part, size_t part_count)
{
    size_t count = share->end - share->first;
    return (struct share){share->partitions, share->first + count * part / part_count,
                          share->first + count * (part + 1) / part_count};
}

struct share share_pick(struct arena *arena, const struct share *share, const bool *is_picked)
{
    struct partitions *picked = arena_copy(arena, share->partitions, sizeof *picked);
    picked->pieces = RAW_ARRAY(arena, struct piece, share->end - share->first);
    size_t count = 0;
    for (size_t i = share->first; i < share->end; i++)
        if (is_picked[i - share->first])
            picked->pieces[count++] = share->partitions->pieces[i];
    return (struct share){picked, 0, count};
}

struct share share_numbered(struct arena *arena, const struct share *share)
{
    struct partitions *numbered = arena_copy(arena, share->partitions, sizeof *numbered);
    numbered->is_numbered = true;
    return (struct share){numbered, share->first, share->end};
}

static enum status take_pieces(struct share *share, struct arena *scratch, struct batch *batch,
                               struct error *err)
{
    const struct rows *blocks = share->partitions->blocks;
    const struct piece *pieces = share->partitions->pieces + share->first;
    if (!rows_peek_compact(blocks, pieces->block)) {
        share->first++;
        TRY(rows_read(blocks, pieces->block, scratch, batch, err));
        batch_slice(scratch, batch, pieces->offset, pieces->row_count);
        return STATUS_OK;
    }
    int column_count = share->partitions->column_count;
    *batch = (struct batch){0, column_count, RAW_ARRAY(scratch, struct vector, column_count)};
    size_t taken = 0, most = MIN(share->end - share->first, BATCH_ROWS);
    struct compact_range *ranges = RAW_ARRAY(scratch, struct compact_range, most);
    for (; taken < most && batch->row_count + pieces[taken].row_count <= BATCH_ROWS; taken++) {
        ranges[taken] = (struct compact_range){rows_peek_compact(blocks, pieces[taken].block),
                                               pieces[taken].offset, pieces[taken].row_count};
        if (!ranges[taken].of)
            break;
        batch->row_count += pieces[taken].row_count;
    }
    share->first += taken;
    for (int column = 0; column < column_count; column++) {
        batch->columns[column] = compact_read(scratch, ranges, taken);
        for (size_t i = 0; i < taken; i++)
            __builtin_prefetch(++ranges[i].of + 1);
    }
    return STATUS_OK;
}

enum status share_take(struct share *share, struct arena *scratch, struct batch *batch,
                       struct error *err)
{
    const struct partitions *partitions = share->partitions;
    const struct piece *piece = partitions->pieces + share->first;
    TRY(take_pieces(share, scratch, batch, err));
    if (!partitions->is_numbered)
        return STATUS_OK;
    struct vector *columns = RAW_ARRAY(scratch, struct vector, batch->column_count + 1);
    batch->columns = memcpy(columns, batch->columns, batch->column_count * sizeof *columns);
    int64_t *numbers = vector_alloc(scratch, type_of(TYPE_BIGINT), batch->row_count,
                                    &columns[batch->column_count++]);
    for (; piece < partitions->pieces + share->first; piece++) {
        int64_t first = rows_batch_start(partitions->blocks, piece->block) + piece->offset;
        for (uint32_t i = 0; i < piece->row_count; i++)
            *numbers++ = first + i;
    }
    return STATUS_OK;
}

struct pushing {
    struct work *work;
    const struct share *share;
    size_t task_count;
    struct consumer *out;
};

static enum status push_part(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct pushing *pushing = state;
    for (struct share part = share_part(pushing->share, task, pushing->task_count);
         part.first < part.end;) {
        struct arena_mark mark = arena_mark(lane->scratch);
        struct batch batch;
        TRY(work_check(pushing->work, err));
        TRY(share_take(&part, lane->scratch, &batch, err));
        TRY(pushing->out->push(pushing->out, lane, &batch, err));
        arena_rewind(lane->scratch, mark);
    }
    return STATUS_OK;
}

enum status share_push(struct exec *exec, const struct share *share, struct consumer *out,
                       struct error *err)
{
    struct pushing pushing = {exec->work, share, DIVIDE_UP(share_row_count(share), TASK_ROWS), out};
    return exec_tasks(exec, pushing.task_count, push_part, &pushing, err);
}
