/* engine/exec/aggregate/key_rows.h: group keys as rows of 64-bit words.
 *
 *     | hash (4 bytes) | a NULL bit for each key | fixed-width values | strings |
 *
 * Padding and the values under NULLs are zero, and doubles have one form for each value, so rows
 * whose words are equal have equal keys. The converse fails only for long strings. A nested
 * value is kept as a string too: see nested_key.h. */
#pragma once

#include "engine/function/aggregate/cell.h"
#include "engine/vector/prefetch.h"

struct key_field {
    const struct type *type;
    size_t offset;
};

struct key_shape {
    struct key_field *fields;
    int count;
    size_t bytes, fixed_bytes; /* Multiples of 8. */
    bool has_nested;
};

struct key_shape key_shape_plan(struct arena *arena, const struct type *const *types, int count);

/* Nested keys are copied to be encoded. Gives how many of the rows, which rise, to take at once. */
enum status key_rows_choose_step(const struct key_shape *shape, const struct vector *keys,
                                 const uint32_t *rows, size_t count, size_t *step,
                                 struct error *err);
/* Writes the keys of the listed rows, or of the first ones when rows is NULL, `stride` bytes apart
 * and with zeros between them. They borrow from the vectors and from scratch. */
void key_rows_encode(struct arena *scratch, const struct key_shape *shape,
                     const struct vector *keys, const uint32_t *rows, size_t count, char *out,
                     size_t stride);
/* A flat or narrow vector for each key, which borrows what the rows do. If there is an is_wanted,
 * the keys that it leaves out are NULL. */
struct vector *key_rows_decode(struct arena *arena, const struct key_shape *shape,
                               const bool *is_wanted, const char *rows, size_t stride,
                               size_t count);

static ALWAYS_INLINE uint32_t key_row_hash(const char *row)
{
    return load_u32(row);
}

static ALWAYS_INLINE bool key_shape_points(const struct key_shape *shape)
{
    return shape->bytes != shape->fixed_bytes;
}

/* Asks for the bytes of the row's long strings. */
static ALWAYS_INLINE void key_row_prefetch(const struct key_shape *shape, const char *row)
{
    for (size_t at = shape->fixed_bytes; at < shape->bytes; at += sizeof(struct string))
        string_prefetch((const struct string *)(row + at));
}

/* Compares by value. */
bool key_rows_equal(const struct key_shape *shape, const char *a, const char *b);
/* Copies what the rows borrow into the arena. After a failure the rows are of no use. */
enum status key_rows_own(struct arena *arena, const struct key_shape *shape, char *rows,
                         size_t stride, size_t count, struct error *err);
