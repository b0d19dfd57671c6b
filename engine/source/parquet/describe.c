/* engine/source/parquet/describe.c: schema elements with both kinds of annotation. */
#include "engine/source/parquet/describe.h"

#include <ctype.h>

#include "base/json.h"
#include "engine/function/cast.h"
#include "engine/source/parquet/collect.h"

/* The name of the repeated group between a list or a map and its fields. */
static const char *entry_name(const struct type *type)
{
    return type->id == TYPE_ARRAY ? "list" : "key_value";
}

static const char *field_name(const struct type *type, int index)
{
    if (type->id == TYPE_STRUCT)
        return type->fields[index].name;
    return type->id == TYPE_ARRAY ? "element" : index == 0 ? "key" : "value";
}

static struct type row_type(struct schema schema)
{
    return (struct type){TYPE_STRUCT, LAYOUT_STRUCT, .field_count = schema.count,
                         .fields = schema.items};
}

static void find_leaves(struct arena *arena, const struct type *type, struct name_list path,
                        struct described_leaves *leaves)
{
    if (!type_is_nested(type))
        LIST_PUSH(arena, leaves, (struct described_leaf){type, path});
    if (type->layout == LAYOUT_LIST)
        LIST_PUSH(arena, &path, entry_name(type));
    for (int i = 0; i < type->field_count; i++) {
        struct name_list inner = path;
        LIST_PUSH(arena, &inner, field_name(type, i));
        find_leaves(arena, type->fields[i].type, inner, leaves);
    }
}

struct described_leaves describe_leaves(struct arena *arena, struct schema schema)
{
    struct described_leaves leaves = {0};
    struct type row = row_type(schema);
    find_leaves(arena, &row, (struct name_list){0}, &leaves);
    return leaves;
}

static size_t count_elements(const struct type *type)
{
    size_t count = type->layout == LAYOUT_LIST ? 2 : 1;
    for (int i = 0; i < type->field_count; i++)
        count += count_elements(type->fields[i].type);
    return count;
}

static void put_logical_parameters(struct thrift_writer *out, const struct type *type)
{
    if (type->id == TYPE_DECIMAL) {
        thrift_put_i32(out, 1, type->scale);
        thrift_put_i32(out, 2, type->precision);
    } else if (type_is_integer(type)) {
        thrift_put_i8(out, 1, type->id == TYPE_TINYINT ? 8 : 16);
        thrift_put_boolean(out, 2, true);
    } else if (type->id == TYPE_TIMESTAMP || type->id == TYPE_TIMESTAMP_NTZ) {
        thrift_put_boolean(out, 1, type->id == TYPE_TIMESTAMP);
        thrift_put_choice(out, 2, TIME_MICROS);
    }
}

static void put_annotations(struct thrift_writer *out, const struct type *type)
{
    static const struct {
        enum logical logical;
        enum converted converted;
    } annotations[TYPE_STRUCT + 1] = {
        [TYPE_NULL] = {LOGICAL_NULL, CONVERTED_NONE},
        [TYPE_TINYINT] = {LOGICAL_INTEGER, CONVERTED_INT_8},
        [TYPE_SMALLINT] = {LOGICAL_INTEGER, CONVERTED_INT_16},
        [TYPE_DECIMAL] = {LOGICAL_DECIMAL, CONVERTED_DECIMAL},
        [TYPE_STRING] = {LOGICAL_STRING, CONVERTED_UTF8},
        [TYPE_DATE] = {LOGICAL_DATE, CONVERTED_DATE},
        [TYPE_TIMESTAMP] = {LOGICAL_TIMESTAMP, CONVERTED_TIMESTAMP_MICROS},
        /* The format asks for the older annotation here too, although that one means UTC. */
        [TYPE_TIMESTAMP_NTZ] = {LOGICAL_TIMESTAMP, CONVERTED_TIMESTAMP_MICROS},
        [TYPE_ARRAY] = {LOGICAL_LIST, CONVERTED_LIST},
        [TYPE_MAP] = {LOGICAL_MAP, CONVERTED_MAP},
    };
    if (annotations[type->id].logical == LOGICAL_NONE)
        return;
    if (annotations[type->id].converted != CONVERTED_NONE)
        thrift_put_i32(out, 6, annotations[type->id].converted);
    if (type->id == TYPE_DECIMAL) {
        thrift_put_i32(out, 7, type->scale);
        thrift_put_i32(out, 8, type->precision);
    }
    thrift_begin_struct(out, 10);
    thrift_begin_struct(out, annotations[type->id].logical);
    put_logical_parameters(out, type);
    thrift_end_struct(out);
    thrift_end_struct(out);
}

static void put_fields(struct thrift_writer *out, const struct type *parent)
{
    for (int i = 0; i < parent->field_count; i++) {
        const struct type *type = parent->fields[i].type;
        bool repeats = type->layout == LAYOUT_LIST;
        thrift_begin_struct(out, 0);
        if (!type_is_nested(type))
            thrift_put_i32(out, 1, physical_for_type(type));
        if (type->layout == LAYOUT_I128)
            thrift_put_i32(out, 2, sizeof(int128_t));
        thrift_put_i32(out, 3,
                       field_is_optional(parent, i) ? REPETITION_OPTIONAL : REPETITION_REQUIRED);
        thrift_put_text(out, 4, field_name(parent, i));
        if (type_is_nested(type))
            thrift_put_i32(out, 5, repeats ? 1 : type->field_count);
        put_annotations(out, type);
        thrift_end_struct(out);
        if (repeats) {
            thrift_begin_struct(out, 0);
            thrift_put_i32(out, 3, REPETITION_REPEATED);
            thrift_put_text(out, 4, entry_name(type));
            thrift_put_i32(out, 5, type->field_count);
            thrift_end_struct(out);
        }
        put_fields(out, type);
    }
}

void describe_schema(struct thrift_writer *footer, int id, struct schema schema)
{
    struct type row = row_type(schema);
    thrift_put_list(footer, id, THRIFT_STRUCT, count_elements(&row));
    thrift_begin_struct(footer, 0);
    thrift_put_text(footer, 4, "schema");
    thrift_put_i32(footer, 5, schema.count);
    thrift_end_struct(footer);
    put_fields(footer, &row);
}

/* As Spark's DataType.json gives it. */
static json_t *spark_type(struct arena *arena, const struct type *type)
{
    static const char *const names[TYPE_STRUCT] = {[TYPE_TINYINT] = "byte",
                                                   [TYPE_SMALLINT] = "short",
                                                   [TYPE_INT] = "integer",
                                                   [TYPE_BIGINT] = "long"};
    const struct field *fields = type->fields;
    if (type->id == TYPE_ARRAY)
        return json_pack("{s:s, s:o, s:b}", "type", "array", "elementType",
                         spark_type(arena, fields[0].type), "containsNull", true);
    if (type->id == TYPE_MAP)
        return json_pack("{s:s, s:o, s:o, s:b}", "type", "map", "keyType",
                         spark_type(arena, fields[0].type), "valueType",
                         spark_type(arena, fields[1].type), "valueContainsNull", true);
    if (type->id == TYPE_STRUCT) {
        json_t *list = json_array();
        for (int i = 0; i < type->field_count; i++)
            json_array_append_new(list, json_pack("{s:s, s:o, s:b, s:{}}", "name", fields[i].name,
                                                  "type", spark_type(arena, fields[i].type),
                                                  "nullable", true, "metadata"));
        return json_pack("{s:s, s:o}", "type", "struct", "fields", list);
    }
    char *name = arena_strdup(arena, names[type->id] ? names[type->id] : type_name(arena, type));
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return json_string(name);
}

void describe_for_spark(struct thrift_writer *footer, int id, struct schema schema,
                        struct arena *arena)
{
    struct type row = row_type(schema);
    if (!type_has(&row, type_is_interval))
        return;
    json_t *json = spark_type(arena, &row);
    size_t bytes = json_dumpb(json, NULL, 0, JSON_COMPACT);
    char *text = arena_alloc(arena, bytes);
    json_dumpb(json, text, bytes, JSON_COMPACT);
    json_release(json);
    thrift_put_list(footer, id, THRIFT_STRUCT, 1);
    thrift_begin_struct(footer, 0);
    thrift_put_text(footer, 1, SPARK_SCHEMA_KEY);
    thrift_put_binary(footer, 2, text, bytes);
    thrift_end_struct(footer);
}
