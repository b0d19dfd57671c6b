/* engine/exec/aggregate/runs.c: finding runs of rows whose keys are equal. */
#include "engine/exec/aggregate/runs.h"

#include "base/cpu.h"
#include "engine/vector/prefetch.h"

/* Shorter runs cost more in mispredicted loops than they save. */
#define SLICE_MIN_ROWS 12
#define PREFETCH_ROWS 32

static ALWAYS_INLINE bool differs(const void *values, enum layout layout, size_t i, size_t count)
{
    const double *numbers = values;
    const struct string *strings = values;
    switch (layout) {
    case LAYOUT_BOOL:
        return ((const uint8_t *)values)[i] != ((const uint8_t *)values)[i - 1];
    case LAYOUT_I32:
        return ((const int32_t *)values)[i] != ((const int32_t *)values)[i - 1];
    case LAYOUT_I64:
        return ((const int64_t *)values)[i] != ((const int64_t *)values)[i - 1];
    case LAYOUT_I128:
        return ((const int128_t *)values)[i] != ((const int128_t *)values)[i - 1];
    case LAYOUT_F64:
        return double_key_bits(numbers[i]) != double_key_bits(numbers[i - 1]);
    default:
        /* After a sort, neighbours' bytes lie anywhere. */
        string_prefetch(&strings[MIN(i + PREFETCH_ROWS, count - 1)]);
        return !string_equal(&strings[i], &strings[i - 1]);
    }
}

static ALWAYS_INLINE void mark_layout(const void *values, enum layout layout, const uint8_t *nulls,
                                      size_t count, uint8_t *restrict changes)
{
    if (nulls)
        for (size_t i = 1; i < count; i++)
            changes[i] |=
                (nulls[i] ^ nulls[i - 1]) | ((nulls[i] ^ 1) & differs(values, layout, i, count));
    else
        for (size_t i = 1; i < count; i++)
            changes[i] |= differs(values, layout, i, count);
}

KERNEL(void, mark_values,
       (const void *values, enum layout layout, const uint8_t *nulls, size_t count,
        uint8_t *changes),
       (values, layout, nulls, count, changes))
{
    if (layout == LAYOUT_BOOL)
        mark_layout(values, LAYOUT_BOOL, nulls, count, changes);
    else if (layout == LAYOUT_I32)
        mark_layout(values, LAYOUT_I32, nulls, count, changes);
    else if (layout == LAYOUT_I64)
        mark_layout(values, LAYOUT_I64, nulls, count, changes);
    else if (layout == LAYOUT_I128)
        mark_layout(values, LAYOUT_I128, nulls, count, changes);
    else if (layout == LAYOUT_F64)
        mark_layout(values, LAYOUT_F64, nulls, count, changes);
    else
        mark_layout(values, LAYOUT_STRING, nulls, count, changes);
}

/* Compares values only where the codes change. False if that is in too many places to pay. */
static bool mark_by_codes(struct arena *scratch, const struct vector *vector, size_t count,
                          uint8_t *changes)
{
    uint8_t *code_changes = arena_alloc_zeroed(scratch, count);
    uint32_t *rows = RAW_ARRAY(scratch, uint32_t, count + 16);
    mark_values(vector->codes, LAYOUT_I32, NULL, count, code_changes);
    size_t found = rows_from_mask(code_changes, count, rows);
    if (found > count / 16)
        return false;
    for (size_t i = 0; i < found; i++)
        changes[rows[i]] |= vector_compare_rows(vector, rows[i], vector, rows[i] - 1) != 0;
    return true;
}

void runs_mark_changes(struct arena *scratch, const struct vector *vector, size_t count,
                       bool is_exact, uint8_t *changes)
{
    struct vector decoded = *vector;
    if (vector->form == VECTOR_CONSTANT)
        return;
    if (type_is_nested(vector->type)) {
        for (size_t i = 1; i < count; i++)
            changes[i] = changes[i] || vector_compare_rows(vector, i, vector, i - 1);
        return;
    }
    if (vector->form == VECTOR_DICTIONARY && vector->dictionary->id) {
        if (!is_exact) {
            mark_values(vector->codes, LAYOUT_I32, NULL, count, changes);
            return;
        }
        if (mark_by_codes(scratch, vector, count, changes))
            return;
    }
    vector_decode(scratch, &decoded, count);
    if (decoded.form != VECTOR_CONSTANT)
        mark_values(decoded.values,
                    decoded.form == VECTOR_NARROW ? LAYOUT_I64 : vector->type->layout,
                    decoded.nulls, count, changes);
}

struct runs runs_find(struct arena *scratch, const struct vector *keys, int key_count, size_t count,
                      bool is_exact)
{
    uint8_t *changes = arena_alloc_zeroed(scratch, count);
    for (int key = 0; key < key_count; key++)
        runs_mark_changes(scratch, &keys[key], count, is_exact, changes);
    struct runs runs = {changes, RAW_ARRAY(scratch, uint32_t, count + 17), 1};
    runs.begins[0] = 0;
    if (memchr(changes, 1, count))
        runs.count += rows_from_mask(changes, count, runs.begins + 1);
    changes[0] = 1;
    runs.begins[runs.count] = count;
    return runs;
}

void runs_target(struct arena *scratch, const struct runs *runs, const uint32_t *groups,
                 struct targets *targets)
{
    size_t row_count = runs->begins[runs->count];
    if (row_count >= runs->count * SLICE_MIN_ROWS) {
        struct row_run *slices = RAW_ARRAY(scratch, struct row_run, runs->count);
        for (size_t i = 0; i < runs->count; i++)
            slices[i] = (struct row_run){runs->begins[i], runs->begins[i + 1], groups[i]};
        targets->runs = slices;
        targets->run_count = runs->count;
        return;
    }
    uint32_t *by_row = RAW_ARRAY(scratch, uint32_t, row_count);
    const uint8_t *changes = runs->changes;
    for (size_t row = 0, begun = 0; row < row_count; row++) {
        begun += changes[row];
        by_row[row] = groups[begun - 1];
    }
    targets->groups = by_row;
}
