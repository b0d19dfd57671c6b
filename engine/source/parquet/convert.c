/* engine/source/parquet/convert.c: plans conversions, and applies them to arrays and to bounds. */
#include "engine/source/parquet/convert.h"

#include <math.h>
#include <stdio.h>

#include "base/cpu.h"
#include "base/text.h"
#include "engine/function/calendar.h"
#include "engine/function/cast.h"
#include "engine/source/parquet/calendar.h"

#define JULIAN_DAY_OF_1970 2440588
#define UUID_TEXT_BYTES 36
#define CUT_NANOS_HINT                                                                             \
    "PUT the dataset, or its first upload, with the option \"allow_rounding\" to cut them off"

static bool is_timestamp(const struct type *type)
{
    return type->id == TYPE_TIMESTAMP || type->id == TYPE_TIMESTAMP_NTZ;
}

/* Sets the scaling of numbers of the type `own`, or returns false if there is none. */
static bool plan_scaling(const struct type *own, struct conversion *plan)
{
    const struct stored_type *from = plan->from;
    const struct type *to = plan->to;
    if (type_is_numeric(own)) {
        int scale = to->id == TYPE_DECIMAL ? to->scale : 0;
        if (type_is_numeric(to) && scale >= from->scale) {
            plan->multiplier = powers_of_ten[scale - from->scale];
            return true;
        }
        /* Spark stores intervals as bare integers. */
        return type_is_interval(to) && type_is_integer(own) && own->layout == to->layout;
    }
    if (from->logical == LOGICAL_INTERVAL)
        return type_is_interval(to);
    if (own->id == TYPE_DATE) {
        plan->multiplier = to->id == TYPE_DATE ? 1 : MICROS_PER_DAY;
        return to->id == TYPE_DATE || to->id == TYPE_TIMESTAMP_NTZ;
    }
    bool has_unit = from->physical != PHYSICAL_INT96;
    if (to->id == TYPE_BIGINT)
        return has_unit;
    plan->multiplier = has_unit && from->unit == TIME_MILLIS ? 1000 : 1;
    plan->from_nanos = has_unit && from->unit == TIME_NANOS;
    return is_timestamp(own) ? is_timestamp(to) : to->id == TYPE_TIME_INTERVAL;
}

static void plan_range(struct conversion *plan)
{
    const struct type *to = plan->to;
    if (to->id == TYPE_DECIMAL) {
        plan->high = powers_of_ten[to->precision] - 1;
        plan->low = -plan->high;
    } else if (to->layout == LAYOUT_F64) {
        plan->high = (int128_t)1 << (to->id == TYPE_FLOAT ? 24 : 53);
        plan->low = -plan->high;
    } else {
        plan->high = to->id == TYPE_TINYINT     ? INT8_MAX
                     : to->id == TYPE_SMALLINT  ? INT16_MAX
                     : to->layout == LAYOUT_I32 ? INT32_MAX
                                                : INT64_MAX;
        plan->low = -plan->high - 1;
    }
    if (plan->multiplier != 1) {
        plan->low /= plan->multiplier;
        plan->high /= plan->multiplier;
    }
}

bool conversion_plan(const struct stored_type *from, const struct type *to,
                     struct conversion *conversion)
{
    const struct type *own = parquet_leaf_type(from);
    *conversion = (struct conversion){.from = from, .to = to, .multiplier = 1};
    if (own->id == TYPE_NULL)
        return true;
    if (to->layout == LAYOUT_STRING) {
        bool is_uuid = from->logical == LOGICAL_UUID && to->id == TYPE_STRING;
        conversion->kind = is_uuid ? CONVERT_UUID : CONVERT_BYTES;
        return from->physical >= PHYSICAL_BYTES &&
               (own->layout == LAYOUT_STRING || from->logical == LOGICAL_INTERVAL);
    }
    switch (own->layout) {
    case LAYOUT_BOOL:
        conversion->kind = CONVERT_BOOLEAN;
        return to->id == TYPE_BOOLEAN;
    case LAYOUT_F64:
        conversion->kind = CONVERT_FLOAT;
        return to->id == TYPE_DOUBLE || to->id == own->id;
    case LAYOUT_STRING:
        return false;
    default:
        conversion->kind = CONVERT_INTEGER;
        if (!plan_scaling(own, conversion))
            return false;
        plan_range(conversion);
        return true;
    }
}

/* Two's complement, most significant byte first. Sixteen bytes must be readable. */
static ALWAYS_INLINE bool load_big_endian(const char *data, size_t bytes, int128_t *number)
{
    for (; UNLIKELY(bytes > 16); data++, bytes--)
        if (data[0] != (char)((int8_t)data[1] >> 7))
            return false;
    uint128_t bits =
        (uint128_t)__builtin_bswap64(load_u64(data)) << 64 | __builtin_bswap64(load_u64(data + 8));
    *number = bytes ? (int128_t)bits >> (128 - 8 * bytes) : 0;
    return true;
}

/* | months | days | milliseconds |, of which either kind of interval can hold only some. */
static bool load_interval(const char *data, const struct type *to, int128_t *number)
{
    int32_t months = (int32_t)load_u32(data);
    int128_t micros = (int128_t)(int32_t)load_u32(data + 4) * MICROS_PER_DAY +
                      (int128_t)load_u32(data + 8) * 1000;
    *number = to->id == TYPE_MONTH_INTERVAL ? months : micros;
    return to->id == TYPE_MONTH_INTERVAL ? micros == 0 : months == 0;
}

/* | nanoseconds of the day, 8 bytes | Julian day, 4 bytes |.  Spark's arithmetic wraps when it
 * writes the latest timestamps, so this must too. */
static ALWAYS_INLINE int64_t load_int96(const char *data)
{
    int64_t days = (int64_t)(int32_t)load_u32(data + 8) - JULIAN_DAY_OF_1970;
    return (int64_t)((uint64_t)days * MICROS_PER_DAY + (uint64_t)((int64_t)load_u64(data) / 1000));
}

static ALWAYS_INLINE bool load_integer(const struct conversion *plan, const void *values, size_t i,
                                       int128_t *number)
{
    const struct stored_type *from = plan->from;
    const char *data = (const char *)values + i * from->width;
    switch (from->physical) {
    case PHYSICAL_INT32:
        *number = from->is_unsigned ? (int64_t)load_u32(data) : (int32_t)load_u32(data);
        return true;
    case PHYSICAL_INT64:
        *number = from->is_unsigned ? (int128_t)load_u64(data) : (int64_t)load_u64(data);
        return true;
    case PHYSICAL_INT96:
        *number = load_int96(data);
        return true;
    case PHYSICAL_BYTES: {
        const struct string *string = (const struct string *)values + i;
        return load_big_endian(string_data(string), string->length, number);
    }
    default:
        return from->logical == LOGICAL_INTERVAL ? load_interval(data, plan->to, number)
                                                 : load_big_endian(data, from->width, number);
    }
}

static ALWAYS_INLINE int64_t micros_from_nanos(int64_t nanos)
{
    return nanos / 1000 - (nanos % 1000 < 0);
}

/* Any conversion of integers, one at a time. Returns false at the first that doesn't fit. */
static bool convert_each_integer(const struct conversion *conversion, const void *values,
                                 size_t count, void *out)
{
    const struct conversion plan = *conversion;
    enum layout layout = plan.to->layout;
    for (size_t i = 0; i < count; i++) {
        int128_t number;
        if (!load_integer(&plan, values, i, &number) || number < plan.low || number > plan.high)
            return false;
        number = plan.from_nanos ? micros_from_nanos((int64_t)number) : number * plan.multiplier;
        if (layout == LAYOUT_I32)
            ((int32_t *)out)[i] = (int32_t)number;
        else if (layout == LAYOUT_I64)
            ((int64_t *)out)[i] = (int64_t)number;
        else if (layout == LAYOUT_I128)
            ((int128_t *)out)[i] = number;
        else
            ((double *)out)[i] = (double)(int64_t)number;
    }
    return true;
}

/* Whether signed integers of 4 or 8 bytes all lie in the conversion's range. */
KERNEL(bool, all_in_range,
       (const struct conversion *plan, const void *values, size_t width, size_t count),
       (plan, values, width, count))
{
    int64_t most = width == 4 ? INT32_MAX : INT64_MAX;
    int64_t low = (int64_t)MAX(plan->low, -most - 1), high = (int64_t)MIN(plan->high, most);
    if (high == most && low == -most - 1)
        return true;
    if (width == 4) {
        const int32_t *numbers = values;
        int32_t outside = 0;
        for (size_t i = 0; i < count; i++)
            outside |= -(numbers[i] < (int32_t)low) | -(numbers[i] > (int32_t)high);
        return !outside;
    }
    const int64_t *numbers = values;
    int64_t outside = 0;
    for (size_t i = 0; i < count; i++)
        outside |= -(int64_t)(numbers[i] < low) | -(int64_t)(numbers[i] > high);
    return !outside;
}

/* Loads the stored forms that are common for 64-bit types. Returns false for any other. */
KERNEL(bool, widen_to_i64,
       (const struct stored_type *from, const char *data, size_t count, int64_t *restrict out),
       (from, data, count, out))
{
    size_t width = from->width;
    if (from->is_unsigned) {
        return false;
    } else if (from->physical == PHYSICAL_INT32) {
        for (size_t i = 0; i < count; i++)
            out[i] = (int32_t)load_u32(data + 4 * i);
    } else if (from->physical == PHYSICAL_INT64) {
        memcpy(out, data, count * sizeof *out);
    } else if (from->physical == PHYSICAL_INT96) {
        for (size_t i = 0; i < count; i++)
            out[i] = load_int96(data + 12 * i);
    } else if (from->physical == PHYSICAL_FIXED && width <= 8) {
        for (size_t i = 0; i < count; i++)
            out[i] = (int64_t)__builtin_bswap64(load_u64(data + width * i)) >> (64 - 8 * width);
    } else {
        return false;
    }
    return true;
}

static void scale_i64(const struct conversion *plan, size_t count, int64_t *numbers)
{
    int64_t multiplier = (int64_t)plan->multiplier;
    if (plan->from_nanos) {
        for (size_t i = 0; i < count; i++)
            numbers[i] = micros_from_nanos(numbers[i]);
    } else if (multiplier != 1) {
        for (size_t i = 0; i < count; i++)
            numbers[i] *= multiplier;
    }
}

static bool convert_integers(const struct conversion *plan, const void *values, size_t count,
                             void *out)
{
    if (plan->to->layout != LAYOUT_I64 || !widen_to_i64(plan->from, values, count, out))
        return convert_each_integer(plan, values, count, out);
    if (!all_in_range(plan, out, sizeof(int64_t), count))
        return false;
    scale_i64(plan, count, out);
    return true;
}

static double double_from_half(uint32_t half)
{
    int exponent = (int)(half >> 10 & 31), fraction = (int)(half & 1023);
    double size = exponent == 31  ? (fraction ? (double)NAN : (double)INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(fraction + 1024, exponent - 25);
    return half & 0x8000 ? -size : size;
}

KERNEL(void, convert_floats, (const char *data, size_t width, size_t count, double *restrict out),
       (data, width, count, out))
{
    if (width == 8) {
        memcpy(out, data, count * sizeof *out);
    } else if (width == 4) {
        for (size_t i = 0; i < count; i++) {
            float number;
            memcpy(&number, data + 4 * i, sizeof number);
            out[i] = number;
        }
    } else {
        for (size_t i = 0; i < count; i++)
            out[i] = double_from_half(load_u32(data + 2 * i) & 0xffff);
    }
}

static void format_uuids(const uint8_t *data, size_t count, char *text, struct string *out)
{
    for (size_t i = 0; i < count; i++) {
        for (int byte = 0; byte < 16; byte++, data++) {
            if (byte >= 4 && byte <= 10 && byte % 2 == 0)
                *text++ = '-';
            *text++ = "0123456789abcdef"[*data >> 4];
            *text++ = "0123456789abcdef"[*data & 15];
        }
        out[i] = string_view(text - UUID_TEXT_BYTES, UUID_TEXT_BYTES);
    }
}

/* Whether it is UTF-8. It clears *is_ascii if it isn't that too. */
static bool is_text(const char *data, size_t length, bool *is_ascii)
{
    size_t start = ascii_prefix(data, length);
    if (start == length)
        return true;
    *is_ascii = false;
    return utf8_valid_prefix(data + start, length - start) == length - start;
}

static enum status check_text(struct stored_values values, size_t count, struct vector *out,
                              struct error *err)
{
    const struct string *strings = out->values;
    out->is_ascii = true;
    if (values.text && is_text(values.text, values.text_bytes, &out->is_ascii))
        return STATUS_OK;
    for (size_t i = 0; i < count; i++) {
        const struct string *string = &strings[i];
        if (string->length <= STRING_INLINE_BYTES &&
            !((string->head | string->tail) & 0x8080808080808080ULL))
            continue;
        if (is_text(string_data(string), string->length, &out->is_ascii))
            continue;
        error_set(err, STATUS_BAD_VALUE,
                  "PUT the dataset again with a schema that declares the column as BINARY.",
                  "a string is not valid UTF-8");
        error_copy_text(err->value, sizeof err->value, string_data(string), string->length);
        return STATUS_BAD_VALUE;
    }
    return STATUS_OK;
}

static enum status refuse_integer(const struct conversion *plan, const void *values, size_t count,
                                  struct arena *arena, struct error *err)
{
    const char *type = type_name(arena, plan->to);
    if (plan->from->logical == LOGICAL_INTERVAL)
        return error_set(err, STATUS_BAD_VALUE,
                         "PUT the dataset again with a schema that declares the column as INTERVAL "
                         "YEAR TO MONTH if it holds only months, or else as BINARY.",
                         "an interval does not fit %s", type);
    error_set(err, STATUS_BAD_VALUE, REGISTER_AGAIN_HINT, "a value does not fit %s", type);
    int128_t number = 0;
    for (size_t i = 0; i < count && number >= plan->low && number <= plan->high; i++)
        if (!load_integer(plan, values, i, &number))
            return STATUS_BAD_VALUE;
    if (plan->from->scale == 0 && number == (int64_t)number)
        snprintf(err->value, sizeof err->value, "%lld", (long long)number);
    return STATUS_BAD_VALUE;
}

/* INT96 starts with its nanoseconds too. */
static enum status check_whole_micros(const struct conversion *plan, const char *data, size_t count,
                                      struct error *err)
{
    bool has_nanos = false;
    for (size_t i = 0; i < count; i++)
        has_nanos |= (int64_t)load_u64(data + i * plan->from->width) % 1000 != 0;
    if (!has_nanos)
        return STATUS_OK;
    return error_set(err, STATUS_BAD_VALUE,
                     plan->from_nanos ? CUT_NANOS_HINT
                         ", or with a schema that declares the column as BIGINT."
                                      : CUT_NANOS_HINT ".",
                     "a time has nanoseconds, and SQL's times have only microseconds");
}

/* Whether the stored values already are an array of the type's layout. */
static bool is_in_place(const struct conversion *plan)
{
    const struct stored_type *from = plan->from;
    if (plan->kind == CONVERT_BOOLEAN || (plan->kind == CONVERT_BYTES && from->width == 0))
        return true;
    enum layout layout = plan->to->layout;
    bool is_alike = (from->physical == PHYSICAL_INT32 && layout == LAYOUT_I32) ||
                    (from->physical == PHYSICAL_INT64 && layout == LAYOUT_I64) ||
                    from->physical == PHYSICAL_DOUBLE;
    return is_alike && !from->is_unsigned && plan->multiplier == 1 && !plan->from_nanos;
}

enum status conversion_apply(const struct conversion *conversion, struct stored_values values,
                             size_t count, struct arena *arena, struct vector *out,
                             struct error *err)
{
    size_t width = conversion->from->width, bytes = layout_bytes(conversion->to->layout);
    bool in_place = is_in_place(conversion), fits = true;
    void *room = NULL;
    *out = vector_flat(conversion->to, values.data, NULL);
    if (!in_place || (uintptr_t)values.data & (MIN(bytes, 8) - 1)) {
        size_t text_bytes = conversion->kind == CONVERT_UUID ? UUID_TEXT_BYTES : 0;
        if (!(out->values = room = arena_try_alloc(arena, count, bytes + text_bytes, err)))
            return STATUS_OUT_OF_MEMORY;
    }
    if (in_place) {
        if (room)
            memcpy(room, values.data, count * bytes);
        fits = conversion->kind != CONVERT_INTEGER ||
               all_in_range(conversion, out->values, width, count);
    } else if (conversion->kind == CONVERT_INTEGER) {
        fits = convert_integers(conversion, values.data, count, room);
    } else if (conversion->kind == CONVERT_FLOAT) {
        convert_floats(values.data, width, count, room);
    } else if (conversion->kind == CONVERT_UUID) {
        format_uuids(values.data, count, (char *)room + count * bytes, room);
        return STATUS_OK;
    } else {
        for (size_t i = 0; i < count; i++)
            ((struct string *)room)[i] =
                string_view_padded((const char *)values.data + i * width, width);
    }
    if (conversion->to->id == TYPE_STRING)
        return check_text(values, count, out, err);
    if (!fits)
        return refuse_integer(conversion, values.data, count, arena, err);
    if (!conversion->may_cut_nanos &&
        (conversion->from_nanos || conversion->from->physical == PHYSICAL_INT96))
        TRY(check_whole_micros(conversion, values.data, count, err));
    return calendar_rebase(conversion->from, conversion->to, count, arena, &out->values, err);
}

bool conversion_read_bound(const struct conversion *conversion, struct thrift_bytes stored,
                           struct value *bound)
{
    size_t width = conversion->from->width;
    struct string views[2] = {string_view(stored.data, stored.length)}; /* The second is slack. */
    *bound = (struct value){.type = conversion->to};
    if (conversion->kind == CONVERT_BYTES) {
        bound->string = views[0];
        return conversion->to->id == TYPE_BINARY ||
               utf8_valid_prefix(stored.data, stored.length) == stored.length;
    }
    if (width ? stored.length != width : stored.length == 0)
        return false;
    switch (conversion->kind) {
    case CONVERT_BOOLEAN:
        bound->boolean = stored.data[0] & 1;
        return true;
    case CONVERT_INTEGER:
        return convert_each_integer(conversion, width ? (const void *)stored.data : views, 1,
                                    &bound->i128) &&
               !calendar_affects(conversion->from, bound);
    case CONVERT_FLOAT:
        convert_floats(stored.data, width, 1, &bound->f64);
        return !isnan(bound->f64);
    default:
        return false;
    }
}

struct thrift_bytes conversion_stored_form(const struct conversion *conversion,
                                           const struct value *value,
                                           char room[STORED_FORM_MAX_BYTES])
{
    const struct stored_type *from = conversion->from;
    const struct thrift_bytes unknown = {0};
    if (conversion->kind == CONVERT_BYTES)
        return (struct thrift_bytes){string_data(&value->string), value->string.length};
    if (conversion->kind == CONVERT_FLOAT && from->width >= 4 && !isnan(value->f64)) {
        float single = (float)value->f64;
        memcpy(room, from->width == 4 ? (const void *)&single : &value->f64, from->width);
        return (struct thrift_bytes){room, from->width};
    }
    if (conversion->kind != CONVERT_INTEGER || conversion->to->layout == LAYOUT_F64 ||
        conversion->from_nanos || from->physical == PHYSICAL_INT96 || from->width == 0 ||
        from->width > STORED_FORM_MAX_BYTES || from->logical == LOGICAL_INTERVAL ||
        calendar_affects(from, value))
        return unknown;
    /* A value that the file can't hold gets another's bytes, which at worst prunes less. */
    uint128_t number = (uint128_t)(value_as_integer(value) / conversion->multiplier);
    for (size_t i = 0; i < from->width; i++, number >>= 8)
        room[from->physical == PHYSICAL_FIXED ? from->width - 1 - i : i] = (char)number;
    return (struct thrift_bytes){room, from->width};
}
