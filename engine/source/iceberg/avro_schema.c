/* engine/source/iceberg/avro_schema.c: an Avro schema's JSON, reduced to what reading needs. */
#include "base/fields.h"
#include "base/map.h"
#include "engine/source/iceberg/avro.h"

struct schema_parser {
    struct arena *arena;
    struct map named; /* A type enters once it is whole, so none can contain itself. */
    struct error *err;
};

static const struct {
    const char *name;
    struct avro_type type;
} primitives[] = {{"null", {AVRO_NULL}},    {"boolean", {AVRO_BOOLEAN}}, {"int", {AVRO_INTEGER}},
                  {"long", {AVRO_INTEGER}}, {"float", {AVRO_FLOAT}},     {"double", {AVRO_DOUBLE}},
                  {"bytes", {AVRO_BYTES}},  {"string", {AVRO_BYTES}}};

static enum status parse_type(struct schema_parser *parser, const json_t *json, int depth,
                              struct avro_type *type);

bool avro_is_empty(const struct avro_type *type)
{
    return type->kind == AVRO_NULL || (type->kind == AVRO_FIXED && type->fixed_bytes == 0) ||
           (type->kind == AVRO_RECORD && type->fields.count == 0);
}

static enum status refuse_schema(struct schema_parser *parser, const char *reason)
{
    return error_set(parser->err, STATUS_BAD_FILE, NULL, "its Avro schema %s", reason);
}

/* Manifests don't have two types whose names differ only in their namespaces. */
static const char *without_namespace(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static enum status find_type(struct schema_parser *parser, const char *name, struct avro_type *type)
{
    const char *last = without_namespace(name);
    const struct avro_type *found = map_get(&parser->named, last, strlen(last));
    for (size_t i = 0; i < COUNT_OF(primitives); i++) {
        if (strcmp(name, primitives[i].name) == 0)
            found = &primitives[i].type;
    }
    if (!found)
        return error_set(parser->err, STATUS_BAD_FILE, NULL,
                         "its Avro schema has the unknown or recursive type \"%.60s\"", name);
    *type = *found;
    return STATUS_OK;
}

static enum status add_field(struct schema_parser *parser, const json_t *json, const json_t *id,
                             int depth, struct avro_type *parent)
{
    struct avro_type *type = NEW(parser->arena, struct avro_type);
    TRY(parse_type(parser, json, depth + 1, type));
    parent->depth = MAX(parent->depth, type->depth + 1);
    if (parent->depth > AVRO_MAX_DEPTH)
        return refuse_schema(parser, "is nested too deeply");
    if (parent->kind == AVRO_UNION && type->kind == AVRO_UNION)
        return refuse_schema(parser, "has a union within a union");
    json_int_t number = json_is_integer(id) ? json_integer_value(id) : AVRO_NO_ID;
    if (parent->kind != AVRO_RECORD || !avro_is_empty(type))
        LIST_PUSH(parser->arena, &parent->fields,
                  (struct avro_field){number == (int)number ? (int)number : AVRO_NO_ID, type});
    return STATUS_OK;
}

static enum status parse_object(struct schema_parser *parser, const json_t *json, int depth,
                                struct avro_type *type)
{
    const char *kind = field_text(json, "type");
    if (!kind)
        return parse_type(parser, field_get(json, "type"), depth + 1, type);
    if (strcmp(kind, "array") == 0 || strcmp(kind, "map") == 0) {
        type->kind = kind[0] == 'a' ? AVRO_ARRAY : AVRO_MAP;
        const json_t *inner = field_get(json, type->kind == AVRO_ARRAY ? "items" : "values");
        return add_field(parser, inner, NULL, depth, type);
    }
    if (strcmp(kind, "record") == 0) {
        type->kind = AVRO_RECORD;
        const json_t *fields = field_get(json, "fields");
        for (size_t i = 0; i < json_array_size(fields); i++) {
            const json_t *field = json_array_get(fields, i);
            TRY(add_field(parser, field_get(field, "type"), field_get(field, "field-id"), depth,
                          type));
        }
    } else if (strcmp(kind, "fixed") == 0) {
        *type = (struct avro_type){AVRO_FIXED, .fixed_bytes = (size_t)field_integer(json, "size")};
    } else if (strcmp(kind, "enum") == 0) {
        type->kind = AVRO_INTEGER;
    } else {
        TRY(find_type(parser, kind, type));
    }
    const char *logical = field_text(json, "logicalType"), *name = field_text(json, "name");
    type->is_decimal |= logical && strcmp(logical, "decimal") == 0;
    if (name) {
        name = without_namespace(name);
        *map_slot(&parser->named, name, strlen(name)) = type;
    }
    return STATUS_OK;
}

static enum status parse_type(struct schema_parser *parser, const json_t *json, int depth,
                              struct avro_type *type)
{
    if (depth > AVRO_MAX_DEPTH)
        return refuse_schema(parser, "is nested too deeply");
    if (json_is_string(json))
        return find_type(parser, json_string_value(json), type);
    if (json_is_object(json))
        return parse_object(parser, json, depth, type);
    if (!json_is_array(json))
        return refuse_schema(parser, "lacks a type");
    type->kind = AVRO_UNION;
    for (size_t i = 0; i < json_array_size(json); i++)
        TRY(add_field(parser, json_array_get(json, i), NULL, depth, type));
    return STATUS_OK;
}

enum status avro_schema_parse(struct thrift_bytes text, struct arena *arena,
                              const struct avro_type **type, struct error *err)
{
    struct schema_parser parser = {arena, {.arena = arena}, err};
    if (text.length > AVRO_MAX_SCHEMA_BYTES)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL, "its Avro schema is over %zu KB",
                         AVRO_MAX_SCHEMA_BYTES / KIB);
    json_t *json = json_loadb(text.data, text.length, JSON_DECODE_ANY, NULL);
    struct avro_type *root = NEW(arena, struct avro_type);
    enum status status =
        json ? parse_type(&parser, json, 0, root) : refuse_schema(&parser, "is not JSON");
    json_release(json);
    *type = root;
    return status;
}
