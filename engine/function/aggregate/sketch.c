/* engine/function/aggregate/sketch.c: approx_count_distinct, by HyperLogLog.
 *
 * The hash and the registers are Spark's, and so are small counts, which come from the number of
 * empty registers. Larger ones use Ertl's estimator (2017), which needs no table of corrections. */
#include <math.h>

#include "base/cpu.h"
#include "engine/function/aggregate/loops.h"
#include "engine/function/cast.h"

#define DEFAULT_ERROR 0.05
#define MIN_INDEX_BITS 4
#define MAX_INDEX_BITS 22
#define FEW_MARKS 13

struct sketch_spec {
    int index_bits;
    const struct binding *hash;
};

/* A mark is a register's index, shifted by 8, and its value. The first few are kept as they are,
 * because most groups of a large aggregate are small. */
struct sketch {
    uint8_t *registers;
    uint32_t mark_count, marks[FEW_MARKS];
};

static ALWAYS_INLINE void raise_register(uint8_t *registers, uint32_t mark)
{
    registers[mark >> 8] = MAX(registers[mark >> 8], (uint8_t)mark);
}

static NO_INLINE void make_registers(struct sketch *sketch, const struct sketch_spec *spec,
                                     struct arena *arena)
{
    sketch->registers = arena_alloc_zeroed(arena, (size_t)1 << spec->index_bits);
    while (sketch->mark_count)
        raise_register(sketch->registers, sketch->marks[--sketch->mark_count]);
}

static ALWAYS_INLINE void add_mark(struct sketch *sketch, const struct sketch_spec *spec,
                                   struct arena *arena, uint32_t mark)
{
    if (UNLIKELY(!sketch->registers)) {
        /* All are compared, since a loop that ends early is mispredicted. */
        uint32_t matches = 1U << sketch->mark_count;
#pragma GCC unroll 16
        for (int i = 0; i < FEW_MARKS; i++)
            matches |= (uint32_t)((sketch->marks[i] ^ mark) <= UINT8_MAX) << i;
        uint32_t at = __builtin_ctz(matches);
        if (at < FEW_MARKS) {
            sketch->marks[at] = MAX(sketch->marks[at], mark);
            sketch->mark_count = MAX(sketch->mark_count, at + 1);
            return;
        }
        make_registers(sketch, spec, arena);
    }
    raise_register(sketch->registers, mark);
}

static ALWAYS_INLINE void add_mark_step(const struct aggregate_input *input, void *state,
                                        size_t row)
{
    add_mark(state, input->binding->data, input->to.arena,
             ((const uint32_t *)input->args[0].values)[row]);
}

KERNEL(void, make_marks, (const uint64_t *hashes, size_t count, int bits, uint32_t *restrict marks),
       (hashes, count, bits, marks))
{
    for (size_t i = 0; i < count; i++) {
        uint32_t zeros = __builtin_clzll(hashes[i] << bits | (uint64_t)1 << (bits - 1));
        marks[i] = (uint32_t)(hashes[i] >> (64 - bits)) << 8 | (zeros + 1);
    }
}

static void update_sketch(const struct aggregate_input *input)
{
    const struct sketch_spec *spec = input->binding->data;
    struct arena *scratch = input->scratch;
    struct vector all_marks;
    uint32_t *marks = vector_alloc(scratch, type_of(TYPE_INT), input->count, &all_marks);
    for (size_t first = 0; first < input->count; first += BATCH_ROWS) {
        struct vector arg = vector_slice(scratch, &input->args[0], first), hashes;
        struct call call = {spec->hash, &arg, 1, MIN(input->count - first, BATCH_ROWS),
                            .arena = scratch};
        function_call(&call, &hashes, NULL); /* Hashing can't fail. */
        vector_flatten(scratch, &hashes, call.count);
        make_marks(hashes.values, call.count, spec->index_bits, marks + first);
    }
    struct aggregate_input marked = *input;
    marked.args = &all_marks;
    for_each_row(&marked, add_mark_step);
}

static ALWAYS_INLINE void merge_step(const struct aggregate_merge *merge, void *into,
                                     const void *from)
{
    const struct sketch_spec *spec = merge->binding->data;
    struct sketch *sketch = into;
    const struct sketch *other = from;
    for (uint32_t i = 0; i < other->mark_count; i++)
        add_mark(sketch, spec, merge->arena, other->marks[i]);
    if (!other->registers)
        return;
    if (!sketch->registers)
        make_registers(sketch, spec, merge->arena);
    uint8_t *restrict mine = sketch->registers;
    const uint8_t *theirs = other->registers;
    for (size_t i = 0, count = (size_t)1 << spec->index_bits; i < count; i++)
        mine[i] = MAX(mine[i], theirs[i]);
}

static void merge_sketch(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_step);
}

/* What empty registers add to the harmonic sum: x + x^2 + 2x^4 + 4x^8 ..., for x below 1. */
static double empty_correction(double share)
{
    double sum = share, weight = 1, before;
    do {
        share *= share;
        before = sum;
        sum += share * weight;
        weight *= 2;
    } while (sum != before);
    return sum;
}

static bool estimate_step(const struct binding *binding, const void *state, void *value)
{
    const struct sketch *sketch = state;
    size_t count = (size_t)1 << ((const struct sketch_spec *)binding->data)->index_bits;
    uint32_t empty = sketch->registers ? 0 : count - sketch->mark_count;
    for (size_t i = 0; sketch->registers && i < count; i++)
        empty += !sketch->registers[i];
    double size = (double)count, estimate = empty ? size * log(size / empty) : INFINITY;
    if (estimate > size * 25 / 32) {
        uint32_t tallies[64] = {0};
        for (size_t i = 0; i < (sketch->registers ? count : sketch->mark_count); i++)
            tallies[sketch->registers ? sketch->registers[i] : (uint8_t)sketch->marks[i]]++;
        double sum = 0;
        for (size_t rank = COUNT_OF(tallies) - 1; rank > 0; rank--)
            sum = (sum + tallies[rank]) / 2;
        estimate = size * size / (2 * M_LN2) / (sum + size * empty_correction(empty / size));
    }
    *(int64_t *)value = llround(estimate);
    return true;
}

static enum status finish_sketch(const struct aggregate_output *output, struct vector *out,
                                 struct error *err)
{
    (void)err;
    return for_each_result(output, estimate_step, out);
}

static enum status bind_sketch(struct binding *binding, struct error *err)
{
    static const struct aggregate sketch = {
        sizeof(struct sketch), 0, 1, update_sketch, merge_sketch, finish_sketch};
    struct value error = value_double(DEFAULT_ERROR);
    if (binding->arg_count == 2)
        TRY(aggregate_constant(binding, 1, error.type, &error, err));
    double bits = error.is_null ? NAN : ceil(2 * log2(1.106 / error.f64));
    if (!(bits >= MIN_INDEX_BITS && bits <= MAX_INDEX_BITS))
        return error_set(
            err, STATUS_TYPE_MISMATCH, "For an exact count use count(DISTINCT value).",
            "the relative error of approx_count_distinct must be from 0.00055 to 0.39");
    if (!type_is_ordered(binding->arg_types[0]))
        return bind_mismatch(binding, 0, "free of maps", err);
    struct sketch_spec spec = {(int)bits};
    TRY(function_bind(binding->arena, binding->session, function_find("xxhash64"),
                      binding->arg_types, NULL, 1, &spec.hash, err));
    binding->arg_types[0] = spec.hash->arg_types[0];
    BIND_DATA(binding, spec);
    binding->result = type_of(TYPE_BIGINT);
    binding->aggregate = &sketch;
    return STATUS_OK;
}

static const struct function functions[] = {
    AGGREGATE_ROW("approx_count_distinct", NULL, "approx_count_distinct(value[, relative_error])",
                  "An estimate of the number of distinct values, typically within 5%.", 1, 2,
                  bind_sketch, 0),
    {0},
};

const struct function_family sketch_family = {"Aggregates: estimates", functions};
