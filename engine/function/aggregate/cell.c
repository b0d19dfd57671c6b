/* engine/function/aggregate/cell.c: keeping nested cells, and turning cells back into vectors. */
#include "engine/function/aggregate/cell.h"

static ALWAYS_INLINE void copy_cells(char *to, size_t bytes, const char *from, size_t stride,
                                     const uint8_t *nulls, size_t count)
{
    static const union cell zero;
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * bytes, nulls && nulls[i] ? (const char *)&zero : from + i * stride, bytes);
}

struct vector cells_vector(struct arena *arena, const struct type *type, const void *cells,
                           size_t stride, const uint8_t *nulls, size_t count)
{
    if (type_is_nested(type)) {
        struct value *values = RAW_ARRAY(arena, struct value, count);
        for (size_t i = 0; i < count; i++) {
            const union cell *cell = (const void *)((const char *)cells + i * stride);
            values[i] = nulls && nulls[i] ? value_null(type) : (struct value){type, .cell = *cell};
        }
        return vector_from_values(arena, type, values, count);
    }
    struct vector out;
    char *values = vector_alloc(arena, type, count, &out);
    size_t bytes = layout_bytes(type->layout);
    out.nulls = nulls && memchr(nulls, 1, count) ? nulls : NULL;
    if (bytes == 1)
        copy_cells(values, 1, cells, stride, out.nulls, count);
    else if (bytes == 4)
        copy_cells(values, 4, cells, stride, out.nulls, count);
    else if (bytes == 8)
        copy_cells(values, 8, cells, stride, out.nulls, count);
    else
        copy_cells(values, 16, cells, stride, out.nulls, count);
    return out;
}

/* With no block, `used` only measures. */
struct placement {
    char *block;
    size_t used;
};

static void *place(struct placement *to, const void *data, size_t bytes)
{
    size_t at = to->used;
    to->used += ROUND_UP(bytes, 16);
    if (!to->block)
        return NULL;
    return bytes ? memcpy(to->block + at, data, bytes) : to->block;
}

/* Places what a vector points to, and points its copy there. */
static void place_contents(struct placement *to, const struct vector *vector, size_t count,
                           struct vector *copy)
{
    const struct type *type = vector->type;
    void *values = place(to, vector->values, count * layout_bytes(type->layout));
    const uint8_t *nulls = vector->nulls ? place(to, vector->nulls, count) : NULL;
    struct vector *children =
        place(to, vector->children, sizeof *children * (size_t)type->field_count);
    for (size_t i = 0; type->layout == LAYOUT_STRING && i < count; i++) {
        const struct string *string = (const struct string *)vector->values + i;
        if (string->length <= STRING_INLINE_BYTES)
            continue;
        const char *text = place(to, string->pointer, string->length);
        if (copy)
            ((struct string *)values)[i].pointer = text;
    }
    for (int i = 0; i < type->field_count; i++)
        place_contents(to, &vector->children[i],
                       type->layout == LAYOUT_LIST ? vector->element_count : count,
                       copy ? &children[i] : NULL);
    if (copy) {
        copy->values = values;
        copy->nulls = nulls;
        copy->children = type_is_nested(type) ? children : NULL;
    }
}

static const struct vector *place_row(struct placement *to, const struct vector *row)
{
    struct vector *copy = place(to, row, sizeof *row);
    place_contents(to, row, 1, copy);
    return copy;
}

size_t row_placed_bytes(const struct vector *row)
{
    struct placement measure = {0};
    place_row(&measure, row);
    return measure.used;
}

const struct vector *row_place(const struct vector *row, char *block)
{
    return place_row(&(struct placement){block}, row);
}
