/* engine/function/aggregate/cell.h: keeping cells in states, and making results of them. */
#pragma once

#include "engine/function/quote.h"
#include "engine/vector/value.h"

static ALWAYS_INLINE void string_own(struct arena *arena, struct string *string)
{
    if (string->length <= STRING_INLINE_BYTES)
        return;
    char *copy = arena_alloc(arena, string->length);
    copy_text(copy, string->pointer, string->length);
    string->pointer = copy;
}

/* Copies what the cell borrows into the arena. */
static ALWAYS_INLINE void cell_own(struct arena *arena, const struct type *type, union cell *cell)
{
    if (type->layout == LAYOUT_STRING)
        string_own(arena, &cell->string);
    else if (type_is_nested(type))
        *cell = value_copy(arena, &(struct value){type, .cell = *cell}).cell;
}

/* A flat vector of cells that are `stride` bytes apart, and which borrows their strings. nulls may
 * be NULL; a cell under a NULL is not read. */
struct vector cells_vector(struct arena *arena, const struct type *type, const void *cells,
                           size_t stride, const uint8_t *nulls, size_t count);

/* A deep copy of a flat vector of one row, within one block of row_placed_bytes that is aligned to
 * 16. It copies all of a list's children, so it suits what cell_own has made. */
size_t row_placed_bytes(const struct vector *row);
const struct vector *row_place(const struct vector *row, char *block);
