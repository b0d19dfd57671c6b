/* engine/function/exact.c: arithmetic on integers and on the unscaled values of decimals. */
#include "engine/function/exact.h"

#include "base/cpu.h"
#include "engine/function/digits.h"
#include "engine/function/parse.h"
#include "engine/function/render.h"
#include "engine/vector/narrow.h"

#define MIN_ADJUSTED_SCALE 6

const struct type *exact_decimal_type(const struct type *type)
{
    static const uint8_t precisions[] = {[TYPE_TINYINT] = 3, 5, 10, 20};
    return type_is_integer(type) ? type_decimal(precisions[type->id], 0) : type;
}

const struct type *exact_implicit_decimal(const struct type *type)
{
    if (type_is_floating(type))
        return type->id == TYPE_FLOAT ? type_decimal(14, 7) : type_decimal(30, 15);
    return type_is_numeric(type) ? exact_decimal_type(type) : type_decimal(38, 18);
}

const struct type *exact_result_type(int precision, int scale)
{
    if (precision <= DECIMAL_MAX_PRECISION)
        return type_decimal(MAX(precision, 1), scale);
    int room = DECIMAL_MAX_PRECISION - (precision - scale);
    return type_decimal(DECIMAL_MAX_PRECISION, MAX(room, MIN(scale, MIN_ADJUSTED_SCALE)));
}

/* An unsigned number of 256 bits. */
struct wide {
    uint128_t high, low;
};

static ALWAYS_INLINE struct wide wide_product(uint128_t a, uint128_t b)
{
    uint64_t a0 = a, a1 = a >> 64, b0 = b, b1 = b >> 64;
    uint128_t low = (uint128_t)a0 * b0;
    uint128_t middle = (uint128_t)a1 * b0 + (low >> 64);
    uint128_t other = (uint128_t)a0 * b1 + (uint64_t)middle;
    return (struct wide){(uint128_t)a1 * b1 + (middle >> 64) + (other >> 64),
                         other << 64 | (uint64_t)low};
}

static ALWAYS_INLINE struct wide wide_shifted(int128_t number, int shift)
{
    return wide_product(exact_magnitude(number), powers_of_ten[shift]);
}

/* Leaves the quotient in *number and returns the remainder. The divisor is at most 2^127. */
static ALWAYS_INLINE uint128_t wide_divide(struct wide *number, uint128_t divisor)
{
    uint128_t low = number->low;
    if (LIKELY(!number->high)) {
        number->low = (low | divisor) >> 64 ? low / divisor : (uint64_t)low / (uint64_t)divisor;
        return low - number->low * divisor;
    }
    uint128_t remainder = number->high % divisor;
    number->high /= divisor;
    /* Long division, by as many bits at a time as the remainder leaves free. */
    int step = divisor >> 64 ? MAX(__builtin_clzll(divisor >> 64), 1) : 64;
    for (int left = 128; left; left -= step) {
        step = MIN(step, left);
        remainder = remainder << step | low >> (128 - step);
        low = low << step | remainder / divisor;
        remainder %= divisor;
    }
    number->low = low;
    return remainder;
}

static ALWAYS_INLINE bool wide_signed(struct wide number, bool negative, int128_t *out)
{
    *out = (int128_t)(negative ? -number.low : number.low);
    return !number.high && !(number.low >> 127);
}

static ALWAYS_INLINE bool wide_round(struct wide number, uint128_t divisor, bool negative,
                                     int128_t *out)
{
    if (divisor > 1) {
        uint128_t remainder = wide_divide(&number, divisor);
        number.low += remainder >= divisor - remainder && !(number.low >> 127);
    }
    return wide_signed(number, negative, out);
}

bool exact_divide(int128_t a, int shift, int128_t b, int128_t *out)
{
    int first = MIN(shift, DECIMAL_MAX_PRECISION);
    struct wide dividend = wide_shifted(a, first);
    if (UNLIKELY(shift > first)) {
        struct wide high = wide_product(dividend.high, powers_of_ten[shift - first]);
        dividend = wide_product(dividend.low, powers_of_ten[shift - first]);
        if (high.high || __builtin_add_overflow(dividend.high, high.low, &dividend.high))
            return false;
    }
    return wide_round(dividend, exact_magnitude(b), (a < 0) != (b < 0), out);
}

bool exact_multiply(int128_t a, int128_t b, int shift, int128_t *out)
{
    struct wide product = wide_product(exact_magnitude(a), exact_magnitude(b));
    int last = MIN(shift, DECIMAL_MAX_PRECISION);
    if (UNLIKELY(shift > last))
        wide_divide(&product, powers_of_ten[shift - last]);
    return wide_round(product, powers_of_ten[last], (a < 0) != (b < 0), out);
}

bool exact_add(int128_t a, int a_shift, int128_t b, int b_shift, int shift, int128_t *out)
{
    struct wide x = wide_shifted(a, a_shift), y = wide_shifted(b, b_shift);
    bool swap = x.high != y.high ? x.high < y.high : x.low < y.low;
    struct wide sum = swap ? y : x, smaller = swap ? x : y;
    if ((a < 0) == (b < 0))
        sum.high += smaller.high + __builtin_add_overflow(sum.low, smaller.low, &sum.low);
    else
        sum.high -= smaller.high + __builtin_sub_overflow(sum.low, smaller.low, &sum.low);
    return wide_round(sum, powers_of_ten[shift], swap ? b < 0 : a < 0, out);
}

bool exact_divide_whole(int128_t a, int a_shift, int128_t b, int b_shift, int128_t *quotient,
                        int128_t *remainder)
{
    struct wide dividend = wide_shifted(a, a_shift), divisor = wide_shifted(b, b_shift);
    if (divisor.high || divisor.low >> 127) {
        *quotient = 0;
        *remainder = a;
        return true;
    }
    int128_t rest = (int128_t)wide_divide(&dividend, divisor.low);
    *remainder = a < 0 ? -rest : rest;
    return wide_signed(dividend, (a < 0) != (b < 0), quotient);
}

bool exact_rescale(int128_t number, int from_scale, int to_scale, int128_t *out)
{
    int64_t shift = (int64_t)to_scale - from_scale;
    *out = 0;
    if (shift > DECIMAL_MAX_PRECISION || shift < -DECIMAL_MAX_PRECISION)
        return shift < 0 || number == 0;
    if (shift >= 0)
        return wide_signed(wide_shifted(number, shift), number < 0, out);
    return exact_divide(number, 0, powers_of_ten[-shift], out);
}

/* Whether a magnitude of `kept` units and `rest` more becomes one unit more. */
#define ROUNDS_AWAY(kept, rest, unit, negative, rounding)                                          \
    ((rounding) >= ROUND_FLOOR                                                                     \
         ? (rest) && (negative) == ((rounding) == ROUND_FLOOR)                                     \
         : (rest) + ((rounding) == ROUND_HALF_UP || ((kept)&1)) > (unit) - (rest))

int128_t exact_round(int128_t number, int64_t digits, enum rounding rounding)
{
    struct wide kept = {0, exact_magnitude(number)};
    uint128_t unit =
        digits > DECIMAL_MAX_PRECISION ? ~(uint128_t)0 : (uint128_t)powers_of_ten[digits];
    uint128_t rest = wide_divide(&kept, unit);
    kept.low += ROUNDS_AWAY(kept.low, rest, unit, number < 0, rounding);
    return number < 0 ? -(int128_t)kept.low : (int128_t)kept.low;
}

KERNEL(bool, lanes_within, (const int64_t *lanes, size_t count, int64_t most), (lanes, count, most))
{
    int64_t outside = 0;
    for (size_t i = 0; i < count; i++)
        outside |= (lanes[i] > most) | (lanes[i] < -most);
    return !outside;
}

/* For lanes and a unit of up to 30 bits. A bias does the rounding, and a product with the unit's
 * reciprocal, which is exact for 31 bits, the division. */
KERNEL(void, round_small_lanes,
       (const int64_t *lanes, size_t count, uint32_t unit, enum rounding rounding,
        int64_t *restrict out),
       (lanes, count, unit, rounding, out))
{
    uint32_t half = unit / 2, ties_to_even = rounding == ROUND_HALF_EVEN && unit > 1;
    uint32_t positive_bias = rounding < ROUND_FLOOR      ? half
                             : rounding == ROUND_CEILING ? unit - 1
                                                         : 0;
    uint32_t negative_bias = rounding < ROUND_FLOOR ? half : unit - 1 - positive_bias;
    int shift = bit_width(unit - 1);
    uint32_t reciprocal = (uint32_t)DIVIDE_UP((uint64_t)1 << (31 + shift), unit);
    for (size_t i = 0; i < count; i++) {
        uint32_t number = (uint32_t)lanes[i], sign = (uint32_t)((int32_t)number >> 31);
        uint32_t biased = (number ^ sign) - sign + (sign & negative_bias) + (~sign & positive_bias);
        uint32_t kept = (uint32_t)((uint64_t)(2 * biased) * reciprocal >> 32) >> shift;
        kept -= kept & ties_to_even & (kept * unit == biased);
        out[i] = (int32_t)((kept ^ sign) - sign);
    }
}

void exact_lanes_round(const int64_t *lanes, size_t count, int digits, enum rounding rounding,
                       int64_t *restrict out)
{
    uint64_t unit = (uint64_t)powers_of_ten[digits];
    if (unit < 1 << 30 && lanes_within(lanes, count, 1 << 30))
        return round_small_lanes(lanes, count, (uint32_t)unit, rounding, out);
    for (size_t i = 0; i < count; i++) {
        uint64_t sign = (uint64_t)(lanes[i] >> 63), magnitude = ((uint64_t)lanes[i] ^ sign) - sign;
        uint64_t kept = magnitude / unit, rest = magnitude % unit;
        kept += ROUNDS_AWAY(kept, rest, unit, sign != 0, rounding);
        out[i] = (int64_t)((kept ^ sign) - sign);
    }
}

static double convert_through_text(int128_t number, int scale, bool as_float)
{
    char text[2 * RENDER_MAX_BYTES];
    size_t length = render_decimal(number, 0, text);
    text[length++] = 'e';
    length += render_integer(-scale, text + length);
    double nearest = 0;
    (as_float ? parse_float : parse_double)(text, length, &nearest);
    return nearest;
}

double exact_to_double(int128_t number, int scale)
{
    double nearest;
    uint128_t magnitude = exact_magnitude(number);
    if (!(magnitude >> 64) && digits_to_double((struct scientific){magnitude, -scale}, &nearest))
        return number < 0 ? -nearest : nearest;
    return convert_through_text(number, scale, false);
}

double exact_to_float(int128_t number, int scale)
{
    if (!scale && number == (int64_t)number)
        return (float)(int64_t)number;
    return convert_through_text(number, scale, true);
}

bool exact_from_double(double number, int scale, int128_t *out)
{
    double whole;
    if (double_round_quickly(number, scale, &whole)) {
        *out = (int64_t)whole;
        return true;
    }
    struct scientific shortest = number == 0 ? (struct scientific){0} : digits_of_double(number);
    int128_t digits = shortest.digits;
    return exact_rescale(number < 0 ? -digits : digits, -shortest.exponent, scale, out);
}

KERNEL(void, widen_lanes, (const int32_t *values, size_t count, int64_t *restrict out),
       (values, count, out))
{
    for (size_t i = 0; i < count; i++)
        out[i] = values[i];
}

KERNEL(void, narrow_lanes, (const int64_t *lanes, size_t count, int32_t *restrict out),
       (lanes, count, out))
{
    for (size_t i = 0; i < count; i++)
        out[i] = (int32_t)lanes[i];
}

const int64_t *exact_lanes(struct arena *arena, const struct vector *vector, size_t count)
{
    if (vector->form == VECTOR_NARROW || vector->type->layout == LAYOUT_I64)
        return vector->values;
    count = vector->form == VECTOR_CONSTANT ? 1 : count;
    if (vector->type->layout == LAYOUT_I128)
        return values_narrow(arena, vector->values, count);
    int64_t *lanes = RAW_ARRAY(arena, int64_t, count);
    widen_lanes(vector->values, count, lanes);
    return lanes;
}

struct vector exact_vector(struct arena *arena, const struct type *type, const int64_t *lanes,
                           size_t count)
{
    struct vector vector = vector_flat(type, lanes, NULL);
    vector.form = type->layout == LAYOUT_I128 ? VECTOR_NARROW : VECTOR_FLAT;
    if (type->layout == LAYOUT_I32)
        narrow_lanes(lanes, count, vector_alloc(arena, type, count, &vector));
    return vector;
}

bool exact_lanes_fit(const struct type *type, const int64_t *lanes, size_t count)
{
    return exact_max(type) >= INT64_MAX || lanes_within(lanes, count, (int64_t)exact_max(type));
}

bool exact_lanes_divide(enum operands operands, const int64_t *a, int shift, const int64_t *b,
                        size_t count, int64_t *restrict out)
{
    if (shift > DECIMAL_MAX_I64_PRECISION + 1)
        return false;
    uint64_t factor = (uint64_t)powers_of_ten[shift];
    size_t a_step = operands != OPERANDS_LEFT_CONSTANT,
           b_step = operands != OPERANDS_RIGHT_CONSTANT;
    for (size_t i = 0; i < count; i++, a += a_step, b += b_step) {
        uint64_t divisor = (uint64_t)exact_magnitude(*b);
        uint128_t dividend = (uint128_t)(uint64_t)exact_magnitude(*a) * factor + divisor / 2;
        if (dividend >> 63 >= divisor)
            return false;
        int64_t quotient =
            (int64_t)(dividend >> 64 ? dividend / divisor : (uint64_t)dividend / divisor);
        out[i] = (*a ^ *b) < 0 ? -quotient : quotient;
    }
    return true;
}

enum operands operands_prepare(struct arena *arena, struct vector *pair, size_t count)
{
    for (int i = 0; i < 2; i++)
        if (pair[i].form == VECTOR_DICTIONARY)
            vector_decode(arena, &pair[i], count);
    if (pair[1].form != VECTOR_CONSTANT)
        return pair[0].form == VECTOR_CONSTANT ? OPERANDS_LEFT_CONSTANT : OPERANDS_FLAT;
    if (pair[0].form == VECTOR_CONSTANT)
        vector_flatten(arena, &pair[0], count);
    return OPERANDS_RIGHT_CONSTANT;
}

/* A sum overflows when its sign differs from both terms'. The width of x ^ (x << 1) is the count of
 * bits that x needs with its sign, and a product needs at most the sum of its factors'. */
#define COMBINE_KERNEL(name, type)                                                                 \
    KERNEL(bool, name,                                                                             \
           (enum operation operation, enum operands operands, const type *a, const type *b,        \
            size_t count, type *restrict out),                                                     \
           (operation, operands, a, b, count, out))                                                \
    {                                                                                              \
        type signs = 0, a_bits = 0, b_bits = 0;                                                    \
        if (operation == OPERATION_ADD)                                                            \
            FOR_EACH_PAIR(type, out[i] = x + y, signs |= (x ^ out[i]) & (y ^ out[i]));             \
        else if (operation == OPERATION_SUBTRACT)                                                  \
            FOR_EACH_PAIR(type, out[i] = x - y, signs |= (x ^ y) & (x ^ out[i]));                  \
        else                                                                                       \
            FOR_EACH_PAIR(type, out[i] = x * y, a_bits |= x ^ (x << 1), b_bits |= y ^ (y << 1));   \
        int width = 8 * sizeof(type);                                                              \
        return bit_width(signs) < width && bit_width(a_bits) + bit_width(b_bits) <= width;         \
    }

COMBINE_KERNEL(combine_u32, uint32_t)
COMBINE_KERNEL(combine_u64, uint64_t)

bool exact_combine_i32(enum operation operation, enum operands operands, const int32_t *a,
                       const int32_t *b, size_t count, int32_t *out)
{
    return combine_u32(operation, operands, (const uint32_t *)a, (const uint32_t *)b, count,
                       (uint32_t *)out);
}

bool exact_combine_i64(enum operation operation, enum operands operands, const int64_t *a,
                       const int64_t *b, size_t count, int64_t *out)
{
    return combine_u64(operation, operands, (const uint64_t *)a, (const uint64_t *)b, count,
                       (uint64_t *)out);
}

const int64_t *exact_lanes_shifted(struct arena *arena, const struct vector *vector, size_t count,
                                   int shift)
{
    const int64_t *lanes = exact_lanes(arena, vector, count);
    if (!lanes || !shift)
        return lanes;
    if (shift > DECIMAL_MAX_I64_PRECISION)
        return NULL;
    count = vector->form == VECTOR_CONSTANT ? 1 : count;
    int64_t factor = (int64_t)powers_of_ten[shift], *shifted = RAW_ARRAY(arena, int64_t, count);
    bool fits = exact_combine_i64(OPERATION_MULTIPLY, OPERANDS_RIGHT_CONSTANT, lanes, &factor,
                                  count, shifted);
    return fits ? shifted : NULL;
}
