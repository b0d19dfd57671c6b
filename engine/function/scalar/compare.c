/* engine/function/scalar/compare.c: comparisons, tests for NULL and NaN, and picking among values.
 *
 * Every comparison runs as "equal" or "less", with its operands swapped or its answer inverted. */
#include <math.h>

#include "base/cpu.h"
#include "engine/function/cast.h"
#include "engine/function/exact.h"
#include "engine/function/row.h"
#include "engine/vector/blend.h"

enum comparison { EQUAL = 0, LESS = 1, INVERTED = 2, SWAPPED = 4 };

#define COMPARE_KERNEL(name, type, equal, less)                                                    \
    KERNEL(void, name,                                                                             \
           (int comparison, enum operands operands, const type *a, const type *b, size_t count,    \
            uint8_t *restrict out),                                                                \
           (comparison, operands, a, b, count, out))                                               \
    {                                                                                              \
        uint8_t invert = (comparison & INVERTED) != 0;                                             \
        if (comparison & LESS)                                                                     \
            FOR_EACH_PAIR(type, out[i] = (uint8_t)(less) ^ invert);                                \
        else                                                                                       \
            FOR_EACH_PAIR(type, out[i] = (uint8_t)(equal) ^ invert);                               \
    }

COMPARE_KERNEL(compare_bytes, uint8_t, x == y, x < y)
COMPARE_KERNEL(compare_ints, int32_t, x == y, x < y)
COMPARE_KERNEL(compare_longs, int64_t, x == y, x < y)
COMPARE_KERNEL(compare_doubles, double, (x == y) | ((x != x) & (y != y)),
               (x < y) | ((x == x) & (y != y)))

/* A short string is equal to another exactly when their views are. */
KERNEL(void, match_short_string,
       (const uint64_t *views, uint64_t head, uint64_t tail, size_t count, uint8_t invert,
        uint8_t *restrict out),
       (views, head, tail, count, invert, out))
{
    for (size_t i = 0; i < count; i++)
        out[i] = (uint8_t)(((views[2 * i] ^ head) | (views[2 * i + 1] ^ tail)) == 0) ^ invert;
}

static void compare_strings(int comparison, enum operands operands, const struct string *a,
                            const struct string *b, size_t count, uint8_t *out)
{
    uint8_t invert = (comparison & INVERTED) != 0;
    size_t a_step = operands != OPERANDS_LEFT_CONSTANT,
           b_step = operands != OPERANDS_RIGHT_CONSTANT;
    const struct string *constant = !a_step ? a : !b_step ? b : NULL;
    if (comparison & LESS)
        for (size_t i = 0; i < count; i++)
            out[i] = (string_compare(a + i * a_step, b + i * b_step) < 0) ^ invert;
    else if (constant && constant->length <= STRING_INLINE_BYTES)
        match_short_string(a_step ? &a->head : &b->head, constant->head, constant->tail, count,
                           invert, out);
    else
        for (size_t i = 0; i < count; i++)
            out[i] = string_equal(a + i * a_step, b + i * b_step) ^ invert;
}

static void compare_vectors(struct arena *arena, int comparison, const struct vector *args,
                            size_t count, uint8_t *out)
{
    bool swapped = comparison & SWAPPED;
    struct vector pair[2] = {args[swapped], args[!swapped]};
    enum operands operands = operands_prepare(arena, pair, count);
    const void *a = pair[0].values, *b = pair[1].values;
    switch (pair[0].type->layout) {
    case LAYOUT_BOOL:
        return compare_bytes(comparison, operands, a, b, count, out);
    case LAYOUT_I32:
        return compare_ints(comparison, operands, a, b, count, out);
    case LAYOUT_F64:
        return compare_doubles(comparison, operands, a, b, count, out);
    case LAYOUT_STRING:
        return compare_strings(comparison, operands, a, b, count, out);
    case LAYOUT_I64:
    case LAYOUT_I128:
        a = exact_lanes(arena, &pair[0], count);
        b = exact_lanes(arena, &pair[1], count);
        if (a && b)
            return compare_longs(comparison, operands, a, b, count, out);
        break;
    default:
        break;
    }
    for (size_t i = 0; i < count; i++) {
        int order = vector_compare_rows(&pair[0], i, &pair[1], i);
        out[i] = (comparison & LESS ? order < 0 : order == 0) ^ ((comparison & INVERTED) != 0);
    }
}

static enum status compare(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    compare_vectors(call->arena, call->binding->function->variant, call->args, call->count,
                    vector_alloc(call->arena, call->binding->result, call->count, out));
    return STATUS_OK;
}

KERNEL(void, equate_nulls,
       (const uint8_t *a, const uint8_t *b, size_t count, uint8_t *restrict equal),
       (a, b, count, equal))
{
    for (size_t i = 0; i < count; i++) {
        uint8_t a_null = a ? a[i] : 0, b_null = b ? b[i] : 0;
        equal[i] = (equal[i] & ~(a_null | b_null)) | (a_null & b_null);
    }
}

static enum status null_safe_equal(const struct call *call, struct vector *out, struct error *err)
{
    TRY(compare(call, out, err));
    equate_nulls(vector_nulls(call->arena, &call->args[0], call->count),
                 vector_nulls(call->arena, &call->args[1], call->count), call->count,
                 (uint8_t *)out->values);
    return STATUS_OK;
}

/* Whether comparing in the type of the other operand gives the same answers as in the common one.
 * Scans and indexes can then see a plain column. */
static bool constant_adapts(const struct binding *binding, int arg, const struct type *other)
{
    const struct type *common = binding->arg_types[arg];
    struct value wanted, adapted, back;
    if (!bind_constant(binding, arg, &wanted))
        return false;
    bool widens =
        type_widens(other, common) ||
        (other->id == TYPE_BIGINT && common->id == TYPE_DOUBLE && fabs(wanted.f64) < 0x1p53) ||
        (other->id == TYPE_DATE && common->id == TYPE_TIMESTAMP_NTZ) ||
        (other->id == TYPE_DATE && binding->session && !binding->session->time_zone);
    return widens &&
           cast_value(binding->arena, binding->session, binding->constants[arg], other, &adapted,
                      NULL) == STATUS_OK &&
           cast_value(binding->arena, binding->session, &adapted, common, &back, NULL) ==
               STATUS_OK &&
           value_compare(&wanted, &back) == 0;
}

static enum status bind_ordered(struct binding *binding, struct error *err)
{
    TRY(bind_common(binding, 0, 1, &binding->result, err));
    if (!type_is_ordered(binding->result))
        return bind_mismatch(binding, 0, "of a type that has an order", err);
    return STATUS_OK;
}

static enum status bind_comparison(struct binding *binding, struct error *err)
{
    bind_literals_as_decimals(binding);
    const struct type *given[2] = {binding->arg_types[0], binding->arg_types[1]};
    if (bind_ordered(binding, err) != STATUS_OK)
        return error_set(err, STATUS_TYPE_MISMATCH, "CAST one of them to the other's type.",
                         "cannot compare %s with %s", type_name(binding->arena, given[0]),
                         type_name(binding->arena, given[1]));
    for (int arg = 0; arg < 2; arg++)
        if (!binding->constants[!arg] && !type_equal(given[!arg], binding->arg_types[arg]) &&
            constant_adapts(binding, arg, given[!arg]))
            binding->arg_types[0] = binding->arg_types[1] = given[!arg];
    binding->result = type_of(TYPE_BOOLEAN);
    return STATUS_OK;
}

KERNEL(void, invert_bytes, (const uint8_t *in, size_t count, uint8_t *restrict out),
       (in, count, out))
{
    for (size_t i = 0; i < count; i++)
        out[i] = in[i] ^ 1;
}

static enum status negate(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    invert_bytes(call->args[0].values, call->count,
                 vector_alloc(call->arena, call->binding->result, call->count, out));
    return STATUS_OK;
}

static enum status test_null(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    bool inverted = call->binding->function->variant;
    const uint8_t *nulls = vector_nulls(call->arena, &call->args[0], call->count);
    uint8_t *truths = vector_alloc(call->arena, call->binding->result, call->count, out);
    if (!nulls)
        memset(truths, inverted, call->count);
    else if (inverted)
        invert_bytes(nulls, call->count, truths);
    else
        out->values = nulls;
    return STATUS_OK;
}

/* The variant is the comparison by which a value beats the best so far. */
static enum status extreme(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    struct arena *arena = call->arena;
    size_t count = call->count;
    uint8_t *wins = RAW_ARRAY(arena, uint8_t, count);
    *out = call->args[0];
    for (int arg = 1; arg < call->arg_count; arg++) {
        struct vector pair[2] = {call->args[arg], *out};
        compare_vectors(arena, call->binding->function->variant, pair, count, wins);
        const uint8_t *held_nulls = vector_nulls(arena, out, count);
        const uint8_t *new_nulls = vector_nulls(arena, &pair[0], count);
        for (size_t i = 0; held_nulls && i < count; i++)
            wins[i] |= held_nulls[i];
        for (size_t i = 0; new_nulls && i < count; i++)
            wins[i] &= !new_nulls[i];
        *out = vector_blend(arena, wins, pair[0], *out, count);
    }
    return STATUS_OK;
}

ROW_KERNEL(is_nan)
{
    return give_boolean(row, !arg_is_null(row, 0) && isnan(arg_double(row, 0)));
}

ROW_KERNEL(replace_nan)
{
    int arg = !arg_is_null(row, 0) && isnan(arg_double(row, 0));
    return arg_is_null(row, arg) ? give_null(row) : give_double(row, arg_double(row, arg));
}

static enum status bind_nanvl(struct binding *binding, struct error *err)
{
    enum type_id otherwise = binding->arg_types[1]->id;
    bool floats = binding->arg_types[0]->id == TYPE_FLOAT &&
                  (otherwise == TYPE_FLOAT || otherwise == TYPE_NULL);
    return bind_signature(binding, floats ? "?0>0" : "d>d", err);
}

#define COMPARISON(name, aliases, summary, comparison)                                             \
    {                                                                                              \
        name, aliases, "a " name " b", summary, FUNCTION_SCALAR,                                   \
            FUNCTION_STRICT | FUNCTION_ANY_FORM, 2, 2, NULL, compare, bind_comparison,             \
            .variant = (comparison)                                                                \
    }

static const struct function functions[] = {
    COMPARISON("=", "==", "Whether the values are equal. NaN equals NaN.", EQUAL),
    COMPARISON("!=", "<>", "Whether the values differ.", EQUAL | INVERTED),
    COMPARISON("<", NULL, "Whether a comes before b. NaN comes after every number.", LESS),
    COMPARISON("<=", NULL, "Whether a comes before b or equals it.", LESS | SWAPPED | INVERTED),
    COMPARISON(">", NULL, "Whether a comes after b.", LESS | SWAPPED),
    COMPARISON(">=", NULL, "Whether a comes after b or equals it.", LESS | INVERTED),
    {"<=>", "equal_null", "a <=> b", "Whether the values are equal or both NULL.",
     SCALAR(FUNCTION_ANY_FORM, 2, 2), NULL, null_safe_equal, bind_comparison, .variant = EQUAL},
    {"not", "!", "NOT condition", "The opposite of a boolean.", SCALAR(FUNCTION_STRICT, 1, 1),
     "b>b", negate},
    {"isnull", NULL, "isnull(value)", "Whether the value is NULL.", SCALAR(FUNCTION_ANY_FORM, 1, 1),
     "?>b", test_null},
    {"isnotnull", NULL, "isnotnull(value)", "Whether the value is not NULL.",
     SCALAR(FUNCTION_ANY_FORM, 1, 1), "?>b", test_null, .variant = true},
    {"isnan", NULL, "isnan(number)", "Whether the number is NaN; false for NULL.",
     SCALAR(LENIENT, 1, 1), "d>b", is_nan},
    {"nanvl", NULL, "nanvl(number, otherwise)", "The number, or the second one if it is NaN.",
     SCALAR(LENIENT, 2, 2), NULL, replace_nan, bind_nanvl},
    {"greatest", NULL, "greatest(a, b, ...)", "The greatest of the values that are not NULL.",
     SCALAR(LENIENT, 2, -1), NULL, extreme, bind_ordered, .variant = LESS | SWAPPED},
    {"least", NULL, "least(a, b, ...)", "The least of the values that are not NULL.",
     SCALAR(LENIENT, 2, -1), NULL, extreme, bind_ordered, .variant = LESS},
    {0},
};

const struct function_family comparison_family = {"Comparisons and conditions", functions};
