/* engine/function/scalar/json_write.c: to_json. */
#include <math.h>

#include "engine/function/calendar.h"
#include "engine/function/quote.h"
#include "engine/function/render.h"
#include "engine/function/scalar/json_convert.h"

/* A label of up to this size is copied in one step. */
#define SHORT_LABEL_BYTES 32

/* A place in the argument's type. */
struct shape {
    struct text label; /* For a struct's field: ,"name": */
    const struct shape *children;
};

struct writer {
    struct json_options options;
    struct shape shape;
};

static void write_json(struct row *row, const struct shape *shape, const struct vector *vector,
                       size_t position);

static void write_as_string(struct row *row, const struct vector *vector, size_t position)
{
    struct value value = vector_value(vector, position);
    struct buffer text = {.account = row->buffer.account};
    const struct writer *writer = row->call->binding->data;
    const struct time_pattern *pattern = json_pattern_for(&writer->options, value.type);
    int64_t time_us;
    if (value.type->id == TYPE_BINARY) {
        append_base64(&text, &value.string);
    } else if (pattern && !__builtin_mul_overflow(value_as_integer(&value),
                                                  value.type->id == TYPE_DATE ? MICROS_PER_DAY : 1,
                                                  &time_us)) {
        time_pattern_render(pattern, time_us, value.type->id == TYPE_TIMESTAMP ? row->zone : NULL,
                            &text);
    } else if (value.type->id == TYPE_DECIMAL) {
        render_java_decimal(&text, value_as_integer(&value), value.type->scale);
    } else {
        render_value(&text, &value, row->zone);
    }
    append_json_string(&row->buffer, text.length ? text.data : "", text.length);
    row->buffer.failed |= text.failed;
    buffer_free(&text);
}

static void write_struct(struct row *row, const struct shape *shape, const struct vector *vector,
                         size_t position)
{
    const struct writer *writer = row->call->binding->data;
    size_t start = row->buffer.length;
    for (int i = 0; i < vector->type->field_count; i++) {
        if (vector_is_null(&vector->children[i], position) && !writer->options.keeps_nulls)
            continue;
        struct text label = shape->children[i].label;
        char *room = buffer_reserve(&row->buffer, label.length + SHORT_LABEL_BYTES);
        if (!room)
            return;
        if (label.length <= SHORT_LABEL_BYTES)
            memcpy(room, label.data, SHORT_LABEL_BYTES);
        else
            memcpy(room, label.data, label.length);
        row->buffer.length += label.length;
        write_json(row, &shape->children[i], &vector->children[i], position);
    }
    if (row->buffer.length == start)
        buffer_append_char(&row->buffer, '{');
    else
        row->buffer.data[start] = '{'; /* In place of the first comma. */
    buffer_append_char(&row->buffer, '}');
}

static void write_list(struct row *row, const struct shape *shape, const struct vector *vector,
                       struct span span)
{
    bool is_map = vector->type->id == TYPE_MAP;
    buffer_append_char(&row->buffer, is_map ? '{' : '[');
    for (size_t i = span.offset; i < span.offset + span.length; i++) {
        if (i > span.offset)
            buffer_append_char(&row->buffer, ',');
        if (is_map) {
            bool is_text = vector->children->type->id == TYPE_STRING;
            if (is_text)
                write_json(row, shape->children, vector->children, i);
            else
                write_as_string(row, vector->children, i);
            buffer_append_char(&row->buffer, ':');
        }
        write_json(row, &shape->children[is_map], &vector->children[is_map], i);
    }
    buffer_append_char(&row->buffer, is_map ? '}' : ']');
}

static ALWAYS_INLINE void write_integer(struct buffer *out, int64_t integer)
{
    char *room = buffer_reserve(out, RENDER_MAX_BYTES);
    if (room)
        out->length += render_integer(integer, room);
}

static void write_json(struct row *row, const struct shape *shape, const struct vector *vector,
                       size_t position)
{
    const struct type *type = vector->type;
    const struct string *strings = vector->values;
    if (vector->nulls && vector->nulls[position])
        buffer_append_text(&row->buffer, "null");
    else if (type->id == TYPE_STRUCT)
        write_struct(row, shape, vector, position);
    else if (type->layout == LAYOUT_LIST)
        write_list(row, shape, vector, children_span(vector, position));
    else if (type->id == TYPE_STRING)
        append_json_string(&row->buffer, string_data(&strings[position]), strings[position].length);
    else if (type->id == TYPE_DECIMAL)
        render_java_decimal(&row->buffer, exact_at(vector, position), type->scale);
    else if (type_is_integer(type))
        write_integer(&row->buffer, (int64_t)exact_at(vector, position));
    else if (type->id < TYPE_DECIMAL &&
             (type->layout != LAYOUT_F64 || isfinite(((const double *)vector->values)[position])))
        render_row(&row->buffer, vector, position, NULL);
    else
        write_as_string(row, vector, position);
}

ROW_KERNEL(to_json)
{
    const struct writer *writer = row->call->binding->data;
    write_json(row, &writer->shape, &row->args[0], arg_position(row, 0));
    return give_buffer(row);
}

static const struct shape *shapes_of_children(struct arena *arena, const struct type *type)
{
    struct shape *shapes = NEW_ARRAY(arena, struct shape, type->field_count);
    for (int i = 0; i < type->field_count; i++) {
        shapes[i].children = shapes_of_children(arena, type->fields[i].type);
        if (type->id != TYPE_STRUCT)
            continue;
        struct buffer label = {0};
        buffer_append_char(&label, ',');
        append_json_string(&label, type->fields[i].name, strlen(type->fields[i].name));
        buffer_append_char(&label, ':');
        shapes[i].label.length = label.length;
        shapes[i].label.data = buffer_finish(&label, arena);
    }
    return shapes;
}

/* For a key of these types, Spark writes what it holds in memory, such as a count of days. */
static bool has_opaque_key(const struct type *type)
{
    return type->id == TYPE_MAP && element_type(type)->id > TYPE_STRING;
}

enum status bind_to_json(struct binding *binding, struct error *err)
{
    struct writer *writer = NEW(binding->arena, struct writer);
    if (!type_is_nested(binding->arg_types[0]))
        return bind_mismatch(binding, 0, "a STRUCT, an ARRAY or a MAP", err);
    if (type_has(binding->arg_types[0], has_opaque_key))
        return bind_mismatch(binding, 0,
                             "free of maps whose keys are not strings, numbers or booleans", err);
    TRY(time_pattern_compile(binding->arena, "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
                             &writer->options.timestamp, err));
    TRY(time_pattern_compile(binding->arena, "yyyy-MM-dd'T'HH:mm:ss.SSS",
                             &writer->options.timestamp_ntz, err));
    writer->shape.children = shapes_of_children(binding->arena, binding->arg_types[0]);
    binding->data = writer;
    binding->scalar = to_json;
    return bind_json_options(binding, 1, &writer->options, err);
}
