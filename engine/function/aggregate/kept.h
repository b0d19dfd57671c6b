/* engine/function/aggregate/kept.h: the state of an aggregate that chooses a value of any type. */
#pragma once

#include "engine/function/aggregate/cell.h"
#include "engine/function/aggregate/loops.h"

/* A function's variant is the sign of the comparison that a better row wins. */
enum { LEAST = -1, GREATEST = 1 };

struct kept {
    union cell cell;
    /* Holds a long string or a nested value. Each uses it again, because an arena frees nothing and
     * every row may be the new choice. */
    char *room;
    uint32_t room_cells; /* Its size, in units of union cell. */
    bool has_value;      /* Not NULL. */
    bool is_set;
    bool is_borrowed; /* A nested value is copied only when an update ends with it. */
};

/* For a nested cell that is its vector's only row. */
void kept_move_into_room(struct arena *arena, struct kept *kept);
/* Copies what a state borrows from that argument. */
void kept_own_nested(const struct aggregate_input *input, int arg, struct kept *kept);
/* Ends every update that calls keep_row, for states that start with a struct kept. */
void kept_own_values(const struct aggregate_input *input);
enum status finish_kept(const struct aggregate_output *output, struct vector *out,
                        struct error *err);

static ALWAYS_INLINE char *room_for(struct arena *arena, struct kept *kept, size_t bytes)
{
    size_t had = kept->room_cells * sizeof(union cell);
    if (bytes > had) {
        kept->room_cells = DIVIDE_UP(MAX(bytes, had * 3 / 2), sizeof(union cell));
        kept->room = arena_alloc(arena, kept->room_cells * sizeof(union cell));
    }
    return kept->room;
}

static ALWAYS_INLINE void keep(struct arena *arena, const struct type *type, struct kept *kept,
                               union cell cell, bool has_value)
{
    kept->is_set = true;
    kept->has_value = has_value;
    kept->is_borrowed = has_value && type_is_nested(type);
    if (!has_value)
        return;
    struct string *string = &kept->cell.string;
    kept->cell.i128 = cell.i128;
    if (type->layout == LAYOUT_STRING && string->length > STRING_INLINE_BYTES)
        string->pointer =
            memcpy(room_for(arena, kept, string->length), string->pointer, string->length);
}

static ALWAYS_INLINE void keep_row(const struct aggregate_input *input, int arg, struct kept *kept,
                                   size_t row)
{
    const struct vector *vector = &input->args[arg];
    keep(input->to.arena, vector->type, kept, cell_at(vector, row),
         !vector->nulls || !vector->nulls[row]);
}

static ALWAYS_INLINE void keep_other(const struct aggregate_merge *merge, int arg,
                                     struct kept *kept, const struct kept *other)
{
    keep(merge->arena, merge->binding->arg_types[arg], kept, other->cell, other->has_value);
    if (kept->is_borrowed)
        kept_move_into_room(merge->arena, kept);
}

/* Positive if the cell beats what is kept, and 0 for a tie. */
static ALWAYS_INLINE int advantage(const struct binding *binding, int arg, const union cell *cell,
                                   const struct kept *kept)
{
    if (!kept->is_set)
        return 1;
    int order = cell_compare(binding->arg_types[arg], cell, &kept->cell);
    return ((order > 0) - (order < 0)) * binding->function->variant;
}
