/* engine/function/aggregate/kept.c: owning a chosen value, and giving it. */
#include "engine/function/aggregate/kept.h"

void kept_move_into_room(struct arena *arena, struct kept *kept)
{
    const struct vector *row = kept->cell.nested.vector;
    kept->cell.nested.vector = row_place(row, room_for(arena, kept, row_placed_bytes(row)));
    kept->is_borrowed = false;
}

void kept_own_nested(const struct aggregate_input *input, int arg, struct kept *kept)
{
    struct arena_mark mark = arena_mark(input->scratch);
    cell_own(input->scratch, input->args[arg].type, &kept->cell);
    kept_move_into_room(input->to.arena, kept);
    arena_rewind(input->scratch, mark);
}

static ALWAYS_INLINE void own_value_step(const struct aggregate_input *input, void *state,
                                         size_t row)
{
    (void)row;
    if (((const struct kept *)state)->is_borrowed)
        kept_own_nested(input, 0, state);
}

void kept_own_values(const struct aggregate_input *input)
{
    if (type_is_nested(input->args[0].type))
        for_each_row(input, own_value_step);
}

enum status finish_kept(const struct aggregate_output *output, struct vector *out,
                        struct error *err)
{
    (void)err;
    uint8_t *nulls = arena_alloc(output->arena, output->count);
    for (size_t i = 0; i < output->count; i++)
        nulls[i] = !((const struct kept *)state_at(output->states, i))->has_value;
    *out = cells_vector(output->arena, output->binding->result, output->states.base,
                        output->states.stride, nulls, output->count);
    return STATUS_OK;
}
