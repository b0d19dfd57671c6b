/* engine/function/scalar/array.c: making arrays, and reading and changing them by position. */
#include "base/bytes16.h"
#include "engine/function/cast.h"
#include "engine/function/scalar/collections.h"
#include "engine/function/scalar/time_units.h"
#include "engine/vector/order.h"

/* Whether elements can be compared as they lie. */
static ALWAYS_INLINE bool has_plain_integers(struct list list)
{
    return type_is_word(list.children->type) && !list.children->nulls;
}

static ALWAYS_INLINE int64_t integer_at(struct list list, uint32_t position)
{
    return order_rank(list.children->values,
                      list.children->type->layout == LAYOUT_I32 ? LAYOUT_I32 : LAYOUT_I64,
                      position);
}

/* Looks at eight at a time, also past the end, so that short lists all take the same branches. */
static ALWAYS_INLINE uint32_t find_int(struct list list, int32_t wanted)
{
    typedef int32_t four_ints __attribute__((vector_size(16), aligned(4)));
    for (uint32_t at = list.first;; at += 8) {
        const four_ints *ints = (const four_ints *)((const int32_t *)list.children->values + at);
        uint64_t hits = bytes16_mask((flags16)(ints[0] == wanted)) |
                        bytes16_mask((flags16)(ints[1] == wanted)) << 16;
        uint32_t found = at + __builtin_ctzll(hits | 1ULL << 32) / 4;
        if (list.end - at <= 8 || hits)
            return found < list.end ? found : NO_ROW;
    }
}

uint32_t list_find(const struct row *row, struct list list, int arg)
{
    enum layout layout = list.children->type->layout;
    bool is_plain = !list.children->nulls && !arg_is_null(row, arg);
    if (is_plain && layout == LAYOUT_I32)
        return find_int(list, arg_int(row, arg));
    if (is_plain && layout == LAYOUT_I64) {
        const int64_t *longs = list.children->values, wanted = arg_long(row, arg);
        for (uint32_t i = list.first; i < list.end; i++)
            if (longs[i] == wanted)
                return i;
        return NO_ROW;
    }
    if (is_plain && layout == LAYOUT_STRING) {
        const struct string *strings = list.children->values,
                            *wanted = &ARG(struct string, row, arg);
        for (uint32_t i = list.first; i < list.end; i++)
            if (string_equal(&strings[i], wanted))
                return i;
        return NO_ROW;
    }
    for (uint32_t i = list.first; i < list.end; i++)
        if (vector_compare_rows(list.children, i, &row->args[arg], row->index) == 0)
            return i;
    return NO_ROW;
}

enum status bind_item(struct binding *binding, int arg, struct error *err)
{
    const struct type *list = binding->arg_types[0];
    const struct type *common =
        type_tightest(binding->arena, element_type(list), binding->arg_types[arg]);
    if (common && list->id == TYPE_MAP && element_type(list)->id == TYPE_STRING)
        common = element_type(list);
    if (!common)
        return bind_mismatch(binding, arg, type_name(binding->arena, element_type(list)), err);
    binding->arg_types[arg] = common;
    binding->arg_types[0] = list->id == TYPE_MAP
                                ? type_map(binding->arena, common, list->fields[1].type)
                                : type_array(binding->arena, common);
    if (binding->result == list)
        binding->result = binding->arg_types[0];
    return STATUS_OK;
}

enum status bind_comparable(struct binding *binding, struct error *err)
{
    return type_is_ordered(binding->arg_types[0])
               ? STATUS_OK
               : bind_mismatch(binding, 0, "an ARRAY of comparable values", err);
}

static enum status bind_last_item(struct binding *binding, struct error *err)
{
    return bind_item(binding, binding->arg_count - 1, err);
}

static enum status bind_search(struct binding *binding, struct error *err)
{
    TRY(bind_last_item(binding, err));
    return bind_comparable(binding, err);
}

ROW_KERNEL(size)
{
    return give_int(row, arg_span(row, 0).length);
}

static enum status bind_size(struct binding *binding, struct error *err)
{
    return bind_signature(binding, binding->arg_types[0]->id == TYPE_MAP ? "m>i" : "a>i", err);
}

ROW_KERNEL(contains)
{
    struct list list = arg_list(row, 0);
    if (list_find(row, list, 1) != NO_ROW)
        return give_boolean(row, true);
    const uint8_t *nulls = list.children->nulls;
    return nulls && memchr(nulls + list.first, 1, list.end - list.first) ? give_null(row)
                                                                         : STATUS_OK;
}

ROW_KERNEL(position)
{
    struct list list = arg_list(row, 0);
    uint32_t found = list_find(row, list, 1);
    return give_long(row, found == NO_ROW ? 0 : found - list.first + 1);
}

enum pick {
    PICK_FROM_ZERO,
    PICK_FROM_ZERO_OR_NULL,
    PICK_FROM_ONE,
    PICK_FROM_ONE_OR_NULL,
    PICK_LEAST,
    PICK_GREATEST
};

static enum status pick_by_position(const struct row *row, struct list list, uint32_t *picked)
{
    int64_t index = arg_int(row, 1), length = list.end - list.first;
    bool from_one = row->variant >= PICK_FROM_ONE;
    if (from_one && index == 0)
        return row_invalid(row, 1, "a position from 1, or back from -1");
    int64_t offset = !from_one ? index : index > 0 ? index - 1 : length + index;
    if (offset >= 0 && offset < length)
        *picked = list.first + offset;
    else if (row->variant == PICK_FROM_ZERO || row->variant == PICK_FROM_ONE)
        return error_set(row->err, STATUS_INVALID_ARGUMENT,
                         from_one ? "Use try_element_at to get NULL instead."
                                  : "Positions in brackets count from 0. Use get(array, position) "
                                    "to get NULL instead.",
                         "position %d is outside an array of %d elements", (int)index, (int)length);
    return STATUS_OK;
}

static enum status pick_one(const struct row *row, uint32_t *picked)
{
    struct list list = arg_list(row, 0);
    if (row->args[0].type->id == TYPE_MAP) {
        *picked = list_find(row, list, 1);
        return STATUS_OK;
    }
    if (row->variant < PICK_LEAST)
        return pick_by_position(row, list, picked);
    int sign = row->variant == PICK_LEAST ? -1 : 1;
    if (has_plain_integers(list)) {
        int64_t best = INT64_MIN, flip = sign < 0 ? -1 : 0;
        uint32_t winner = NO_ROW;
        for (uint32_t i = list.first; i < list.end; i++) {
            int64_t number = integer_at(list, i) ^ flip;
            winner = number >= best ? i : winner;
            best = MAX(best, number);
        }
        *picked = winner;
        return STATUS_OK;
    }
    for (uint32_t i = list.first; i < list.end; i++)
        if (!vector_is_null(list.children, i) &&
            (*picked == NO_ROW ||
             sign * (int64_t)vector_compare_rows(list.children, i, list.children, *picked) > 0))
            *picked = i;
    return STATUS_OK;
}

/* False if some row may have to raise an error, or the position is no constant. */
static bool pick_at_constant(const struct call *call, uint32_t *restrict picked)
{
    enum pick how = call->binding->function->variant;
    const struct vector *args = call->args;
    if (how >= PICK_LEAST || args[0].type->id == TYPE_MAP || args[0].form == VECTOR_CONSTANT ||
        args[1].form != VECTOR_CONSTANT)
        return false;
    const struct span *spans = args[0].values;
    int32_t index = *(const int32_t *)args[1].values;
    bool from_one = how >= PICK_FROM_ONE;
    if (from_one ? index == 0 : index < 0)
        return false;
    uint32_t from_end = index < 0 ? UINT32_MAX : 0, first = index - (from_one && index > 0);
    uint32_t misses = 0;
    for (size_t i = 0, count = call->count; i < count; i++) {
        uint32_t offset = first + (spans[i].length & from_end);
        uint32_t miss = offset < spans[i].length ? 0 : NO_ROW;
        picked[i] = (spans[i].offset + offset) | miss;
        misses |= miss;
    }
    return !misses || how == PICK_FROM_ZERO_OR_NULL || how == PICK_FROM_ONE_OR_NULL;
}

/* The result is one element of an array, or one value of a map. */
static enum status pick(const struct call *call, struct vector *out, struct error *err)
{
    struct row row = {call, call->args, .variant = call->binding->function->variant, .err = err};
    uint32_t *picked = RAW_ARRAY(call->arena, uint32_t, call->count);
    if (pick_at_constant(call, picked))
        row.index = call->count;
    for (; row.index < call->count; row.index++) {
        picked[row.index] = NO_ROW;
        if (!call->nulls || !call->nulls[row.index])
            TRY(pick_one(&row, &picked[row.index]));
    }
    const struct vector *list = &call->args[0];
    *out = gather_or_null(call->arena, &list->children[list->type->field_count - 1], picked,
                          call->count);
    return STATUS_OK;
}

static enum status bind_pick(struct binding *binding, struct error *err)
{
    const struct type *list = binding->arg_types[0];
    enum pick how = binding->function->variant;
    if (list->id == TYPE_MAP) {
        binding->flags &= ~FUNCTION_CAN_FAIL;
        binding->result = list->fields[1].type;
        /* map[key] casts the key to the map's type, whereas element_at widens both. */
        if (how == PICK_FROM_ZERO &&
            type_casts_implicitly(binding->arg_types[1], element_type(list)))
            return bind_expect(binding, 1, element_type(list), err);
        return bind_item(binding, 1, err);
    }
    TRY(bind_signature(binding, "ai", err));
    binding->result = element_type(binding->arg_types[0]);
    return how >= PICK_LEAST ? bind_comparable(binding, err) : STATUS_OK;
}

static enum status bind_array(struct binding *binding, struct error *err)
{
    TRY(bind_common(binding, 0, 1, &binding->result, err));
    binding->result = type_array(binding->arena, binding->result);
    return STATUS_OK;
}

ROW_KERNEL(repeat)
{
    if (arg_is_null(row, 1))
        return give_null(row);
    int32_t count = MAX(arg_int(row, 1), 0);
    TRY(row_check_elements(row, count));
    struct value value = arg_value(row, 0);
    struct vector repeated = vector_constant(row->call->arena, &value);
    return items_append(row->items, &repeated, count, row->err);
}

static enum status bind_repeat(struct binding *binding, struct error *err)
{
    (void)err;
    binding->result = type_array(binding->arena, binding->arg_types[0]);
    return STATUS_OK;
}

enum status list_concat(const struct call *call, struct vector *out, struct error *err)
{
    TRY(list_join_arguments(call, out, err));
    return out->type->id == TYPE_MAP ? map_check_keys(call->arena, out, call->count, err)
                                     : STATUS_OK;
}

ROW_KERNEL(reverse_rows)
{
    struct list list = arg_list(row, 0);
    for (uint32_t i = list.end; i > list.first; i--)
        TRY(row_add_item(row, list, i - 1));
    return STATUS_OK;
}

enum status array_reverse(const struct call *call, struct vector *out, struct error *err)
{
    return reverse_rows(call, out, err);
}

ROW_KERNEL(slice)
{
    struct list list = arg_list(row, 0);
    int64_t start = arg_int(row, 1), length = arg_int(row, 2);
    if (start == 0)
        return row_invalid(row, 1, "a position from 1, or back from -1");
    if (length < 0)
        return row_invalid(row, 2, "0 or more");
    start += start > 0 ? (int64_t)list.first - 1 : list.end;
    if (start < list.first || start >= list.end)
        return STATUS_OK;
    return row_add_list(row, (struct list){list.children, start, MIN(start + length, list.end)});
}

static enum status add_nulls(struct row *row, int64_t count)
{
    if (count <= 0)
        return STATUS_OK;
    struct vector nulls = vector_null(row->call->arena, element_type(row->items->type));
    return items_append(row->items, &nulls, count, row->err);
}

/* The variant is the position, unless an argument gives it. */
ROW_KERNEL(insert)
{
    if (arg_is_null(row, 0) || (!row->variant && arg_is_null(row, 1)))
        return give_null(row);
    struct list list = arg_list(row, 0);
    int64_t position = row->variant ? row->variant : arg_int(row, 1),
            length = list.end - list.first;
    if (position == 0)
        return row_invalid(row, 1, "a position from 1, or back from -1");
    int64_t before = position > 0 ? position - 1 : length + position + 1;
    uint32_t cut = list.first + MIN(MAX(before, 0), length);
    TRY(row_check_elements(row, MAX(position, -position)));
    TRY(row_add_list(row, (struct list){list.children, list.first, cut}));
    TRY(add_nulls(row, before - length));
    TRY(items_add_rows(row->items, &row->args[row->call->arg_count - 1], row->index, 1, row->err));
    TRY(add_nulls(row, -before));
    return row_add_list(row, (struct list){list.children, cut, list.end});
}

/* Without a value to remove, removes the NULLs. */
ROW_KERNEL(remove_value)
{
    struct list list = arg_list(row, 0);
    for (uint32_t i = list.first; i < list.end; i++)
        if (has_arg(row, 1) ? vector_compare_rows(list.children, i, &row->args[1], row->index) != 0
                            : !vector_is_null(list.children, i))
            TRY(row_add_item(row, list, i));
    return STATUS_OK;
}

ROW_KERNEL(flatten)
{
    struct list outer = arg_list(row, 0);
    const struct span *spans = outer.children->values;
    for (uint32_t i = outer.first; i < outer.end; i++) {
        if (vector_is_null(outer.children, i))
            return give_null(row);
        TRY(row_add_list(row, (struct list){outer.children->children, spans[i].offset,
                                            spans[i].offset + spans[i].length}));
    }
    return STATUS_OK;
}

static enum status bind_flatten(struct binding *binding, struct error *err)
{
    binding->result = element_type(binding->arg_types[0]);
    return binding->result->id == TYPE_ARRAY ? STATUS_OK
                                             : bind_mismatch(binding, 0, "an ARRAY of arrays", err);
}

/* The sequence's value after that many steps. Past the range of time it is beyond every bound. */
static ALWAYS_INLINE int128_t sequence_value(const struct row *row, int128_t distance)
{
    const struct type *type = row->args[0].type;
    if (!type_is_datetime(type))
        return arg_exact(row, 0) + distance;
    bool in_months = has_arg(row, 2) && row->args[2].type->id == TYPE_MONTH_INTERVAL;
    int64_t unit = type->id == TYPE_DATE ? MICROS_PER_DAY : 1, start, time;
    int128_t micros = in_months ? 0 : distance;
    if (__builtin_mul_overflow(arg_exact(row, 0), unit, &start) ||
        !timestamp_add(start, arg_zone(row, 0), in_months ? (int64_t)distance : 0,
                       (int64_t)(micros / MICROS_PER_DAY), micros % MICROS_PER_DAY, &time))
        return distance < 0 ? -powers_of_ten[30] : powers_of_ten[30];
    return floor_divide(time, unit);
}

ROW_KERNEL(sequence)
{
    const struct type *type = row->args[0].type;
    int128_t start = arg_exact(row, 0), stop = arg_exact(row, 1);
    int128_t step = has_arg(row, 2)
                        ? arg_exact(row, 2)
                        : (stop < start ? -1 : 1) * (type_is_datetime(type) ? MICROS_PER_DAY : 1);
    if (stop != start && (step == 0 || (step < 0) != (stop < start)))
        return row_invalid(row, 2, "a step that leads from the start to the stop");
    int128_t beyond = sequence_value(row, step * MAX_ELEMENTS);
    if (step && (step > 0 ? beyond <= stop : beyond >= stop))
        return too_many_elements(row->err);
    for (int128_t distance = 0;; distance += step) {
        int128_t number = sequence_value(row, distance);
        if (step > 0 ? number > stop : number < stop)
            return STATUS_OK;
        TRY(items_add_integer(row->items, (int64_t)number, row->err));
        if (!step)
            return STATUS_OK;
    }
}

static enum status bind_sequence(struct binding *binding, struct error *err)
{
    const struct type **types = binding->arg_types;
    const struct type *type = type_common(binding->arena, types[0], types[1]);
    if (type && type_is_datetime(type)) {
        types[0] = types[1] = type;
        binding->flags |= type->id == TYPE_TIMESTAMP ? FUNCTION_SESSION : 0;
        if (binding->arg_count == 3 && !type_is_interval(types[2]))
            return bind_mismatch(binding, 2, "an interval", err);
    } else {
        TRY(bind_common(binding, 0, 1, &type, err));
        if (!type_is_integer(type))
            return bind_mismatch(binding, 0, "an integer, a date or a timestamp", err);
    }
    binding->result = type_array(binding->arena, type);
    return STATUS_OK;
}

#define PICK(flags, count, signature, how)                                                         \
    SCALAR(flags, count, count), signature, pick, bind_pick, .variant = (how)

static const struct function functions[] = {
    {"array", NULL, "array(value, ...)", "An array of the values.", SCALAR(LENIENT, 0, -1), NULL,
     list_of_arguments, bind_array},
    {"array_repeat", NULL, "array_repeat(value, count)", "An array of the value that many times.",
     SCALAR(LENIENT | FUNCTION_SWELLS | FUNCTION_CAN_FAIL, 2, 2), "?i", repeat, bind_repeat},
    {"sequence", NULL, "sequence(start, stop[, step])",
     "The integers, dates or timestamps from start to stop.",
     SCALAR(FALLIBLE | FUNCTION_SWELLS, 2, 3), NULL, sequence, bind_sequence},
    {"size", "cardinality array_size", "size(array or map)", "How many elements or entries it has.",
     SCALAR(PLAIN, 1, 1), NULL, size, bind_size},
    {"get_item", NULL, "array[position] or map[key]", NULL,
     PICK(FALLIBLE | FUNCTION_HIDDEN, 2, NULL, PICK_FROM_ZERO)},
    {"get", NULL, "get(array, position)", "The element at a position from 0, or NULL.",
     PICK(PLAIN, 2, "ai", PICK_FROM_ZERO_OR_NULL)},
    {"element_at", NULL, "element_at(array, position) or element_at(map, key)",
     "The element at a position from 1 or back from -1, or a key's value.",
     PICK(FALLIBLE, 2, NULL, PICK_FROM_ONE)},
    {"try_element_at", NULL, "try_element_at(array, position)",
     "Like element_at, with NULL for a position outside the array.",
     PICK(FALLIBLE, 2, NULL, PICK_FROM_ONE_OR_NULL)},
    {"array_min", NULL, "array_min(array)", "The least element that is not NULL.",
     PICK(PLAIN, 1, "a", PICK_LEAST)},
    {"array_max", NULL, "array_max(array)", "The greatest element that is not NULL.",
     PICK(PLAIN, 1, "a", PICK_GREATEST)},
    {"array_contains", NULL, "array_contains(array, value)", "Whether the value is an element.",
     SCALAR(PLAIN, 2, 2), "a?>b", contains, bind_search},
    {"array_position", NULL, "array_position(array, value)",
     "Where the value first is, from 1, or 0.", SCALAR(PLAIN, 2, 2), "a?>l", position, bind_search},
    {"slice", NULL, "slice(array, position, length)",
     "The elements from a position, counted from 1 or back from -1.", SCALAR(FALLIBLE, 3, 3),
     "ai>0", slice},
    {"array_append", NULL, "array_append(array, value)", "The array with the value at its end.",
     SCALAR(LENIENT, 2, 2), "a?>0", insert, bind_last_item, .variant = -1},
    {"array_prepend", NULL, "array_prepend(array, value)", "The array with the value at its start.",
     SCALAR(LENIENT, 2, 2), "a?>0", insert, bind_last_item, .variant = 1},
    {"array_insert", NULL, "array_insert(array, position, value)",
     "The array with the value at a position, padded with NULLs to reach it.",
     SCALAR(LENIENT | FUNCTION_SWELLS | FUNCTION_CAN_FAIL, 3, 3), "ai?>0", insert, bind_last_item},
    {"array_remove", NULL, "array_remove(array, value)",
     "The array without the elements that equal the value.", SCALAR(PLAIN, 2, 2), "a?>0",
     remove_value, bind_search},
    {"array_compact", NULL, "array_compact(array)", "The array without its NULLs.",
     SCALAR(PLAIN, 1, 1), "a>0", remove_value},
    {"flatten", NULL, "flatten(arrays)", "Joins an array of arrays into one.", SCALAR(PLAIN, 1, 1),
     "a", flatten, bind_flatten},
    {0},
};

const struct function_family array_family = {"Arrays", functions};
