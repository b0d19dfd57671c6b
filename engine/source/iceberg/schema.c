/* engine/source/iceberg/schema.c: Iceberg's types as SQL types, with their field ids. */
#include "engine/source/iceberg/schema.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/fields.h"

/* Version 1 numbers a spec's fields from here, if it gives them no ids. */
#define FIRST_PARTITION_FIELD_ID 1000
#define MAX_PARTITION_FIELDS 1000

struct schema_reader {
    struct arena *arena;
    struct map stored_names;       /* By field id: the name mapping's JSON array. */
    const struct int_list *wanted; /* The only fields to keep, or NULL for all. */
    struct error *err;
};

/* A struct's fields, or what a list or a map holds. */
struct children {
    struct schema fields;
    struct LIST_OF(struct field_mapping) mappings;
    struct LIST_OF(bool) is_uuid;
};

static enum status read_struct(struct schema_reader *reader, const json_t *json, int depth,
                               bool keeps_all, struct children *children);

static enum status bad_schema(struct schema_reader *reader, const char *name, const char *reason)
{
    return error_set(reader->err, STATUS_BAD_FILE, NULL, "field \"%s\" of its schema %s", name,
                     reason);
}

static void index_name_mapping(struct map *names, const json_t *mappings)
{
    for (size_t i = 0; i < json_array_size(mappings); i++) {
        const json_t *mapping = json_array_get(mappings, i);
        int64_t id = field_integer(mapping, "field-id");
        if (field_get(mapping, "field-id"))
            *map_slot(names, &id, sizeof id) = field_get(mapping, "names");
        index_name_mapping(names, field_get(mapping, "fields"));
    }
}

static struct name_list stored_names_of(struct schema_reader *reader, int64_t id)
{
    const json_t *array = map_get(&reader->stored_names, &id, sizeof id);
    struct name_list names = {0};
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *name = json_string_value(json_array_get(array, i));
        if (name)
            LIST_PUSH(reader->arena, &names, arena_strdup(reader->arena, name));
    }
    return names;
}

static const struct type *decimal_type(const char *parameters)
{
    char *end = NULL;
    long precision = strtol(parameters, &end, 10);
    end += strspn(end, " ");
    long scale = *end == ',' ? strtol(end + 1, &end, 10) : -1;
    bool is_valid = precision >= 1 && precision <= DECIMAL_MAX_PRECISION && scale >= 0 &&
                    scale <= precision && strcmp(end + strspn(end, " "), ")") == 0;
    return is_valid ? type_decimal((int)precision, (int)scale) : NULL;
}

/* A time of day and a UUID have the types that they have in any Parquet file. */
static const struct type *primitive_type(const char *name)
{
    static const struct {
        const char *name;
        enum type_id id;
    } types[] = {{"boolean", TYPE_BOOLEAN}, {"int", TYPE_INT},
                 {"long", TYPE_BIGINT},     {"float", TYPE_FLOAT},
                 {"double", TYPE_DOUBLE},   {"date", TYPE_DATE},
                 {"string", TYPE_STRING},   {"timestamp", TYPE_TIMESTAMP_NTZ},
                 {"uuid", TYPE_STRING},     {"timestamptz", TYPE_TIMESTAMP},
                 {"binary", TYPE_BINARY}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(name, types[i].name) == 0)
            return type_of(types[i].id);
    }
    if (strcmp(name, "time") == 0)
        return type_interval(UNIT_HOUR, UNIT_SECOND);
    if (strncmp(name, "fixed[", strlen("fixed[")) == 0)
        return type_of(TYPE_BINARY);
    return strncmp(name, "decimal(", strlen("decimal(")) == 0
               ? decimal_type(name + strlen("decimal("))
               : NULL;
}

static enum status add_child(struct schema_reader *reader, const char *name, const json_t *id,
                             const json_t *type, int depth, bool keeps_all,
                             struct children *children);

static enum status read_nested(struct schema_reader *reader, const char *kind, const json_t *json,
                               int depth, bool keeps_all, struct children *children,
                               const struct type **type)
{
    struct arena *arena = reader->arena;
    const struct schema *fields = &children->fields;
    if (strcmp(kind, "struct") == 0) {
        TRY(read_struct(reader, json, depth, keeps_all, children));
        *type = type_struct(arena, fields->items, fields->count);
    } else if (strcmp(kind, "list") == 0) {
        TRY(add_child(reader, "element", field_get(json, "element-id"), field_get(json, "element"),
                      depth, true, children));
        *type = type_array(arena, fields->items[0].type);
    } else if (strcmp(kind, "map") == 0) {
        TRY(add_child(reader, "key", field_get(json, "key-id"), field_get(json, "key"), depth, true,
                      children));
        TRY(add_child(reader, "value", field_get(json, "value-id"), field_get(json, "value"), depth,
                      true, children));
        *type = type_map(arena, fields->items[0].type, fields->items[1].type);
    }
    return STATUS_OK;
}

static enum status add_child(struct schema_reader *reader, const char *name, const json_t *id,
                             const json_t *type, int depth, bool keeps_all,
                             struct children *children)
{
    const char *kind = json_is_string(type) ? json_string_value(type) : field_text(type, "type");
    json_int_t number = json_integer_value(id);
    if (!kind || !json_is_integer(id) || number < 0 || number > INT32_MAX)
        return bad_schema(reader, name, "lacks an id or a type");
    if (depth >= TYPE_MAX_DEPTH)
        return error_set(reader->err, STATUS_LIMIT_EXCEEDED, NULL,
                         "its schema is nested more than %d deep", TYPE_MAX_DEPTH);
    struct field field = {arena_strdup(reader->arena, name), primitive_type(kind)};
    struct children inner = {0};
    if (!field.type)
        TRY(read_nested(reader, kind, type, depth + 1, keeps_all, &inner, &field.type));
    if (!field.type)
        return error_set(reader->err, STATUS_UNSUPPORTED, NULL,
                         "the Iceberg type %.60s is not supported, and field \"%s\" has it", kind,
                         name);
    LIST_PUSH(reader->arena, &children->fields, field);
    LIST_PUSH(reader->arena, &children->is_uuid, strcmp(kind, "uuid") == 0);
    LIST_PUSH(reader->arena, &children->mappings,
              (struct field_mapping){.name = field.name,
                                     .id = (int32_t)number,
                                     .stored_names = stored_names_of(reader, number),
                                     .child_count = inner.mappings.count,
                                     .children = inner.mappings.items});
    return STATUS_OK;
}

static bool is_wanted(struct int_list wanted, const json_t *field)
{
    int64_t id = field_integer(field, "id");
    int low = 0;
    for (int high = wanted.count; low < high;) {
        int middle = (low + high) / 2;
        if (wanted.items[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < wanted.count && wanted.items[low] == id;
}

/* How many of the wanted fields lie in a struct, or in the structs within it. */
static int count_wanted(struct int_list wanted, const json_t *type)
{
    const json_t *fields = field_get(type, "fields");
    int count = 0;
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        count += is_wanted(wanted, field) + count_wanted(wanted, field_get(field, "type"));
    }
    return count;
}

static enum status read_struct(struct schema_reader *reader, const json_t *json, int depth,
                               bool keeps_all, struct children *children)
{
    const json_t *fields = field_get(json, "fields");
    struct map seen = {.arena = reader->stored_names.arena};
    if (json_array_size(fields) > SOURCE_MAX_COLUMNS)
        return error_set(reader->err, STATUS_LIMIT_EXCEEDED, NULL,
                         "its schema has more than %d columns", SOURCE_MAX_COLUMNS);
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i), *type = field_get(field, "type");
        const char *name = field_text(field, "name");
        bool is_whole = keeps_all || is_wanted(*reader->wanted, field);
        if (!is_whole && !count_wanted(*reader->wanted, type))
            continue;
        if (!name)
            return bad_schema(reader, "", "has no name");
        void **slot = map_slot_name(&seen, name);
        if (*slot)
            return error_set(reader->err, STATUS_INVALID_SCHEMA, "Rename one of them.",
                             "two fields are named \"%s\", but for letter case", name);
        *slot = reader;
        if (field_get(field, "initial-default"))
            return error_set(reader->err, STATUS_UNSUPPORTED, NULL,
                             "Iceberg's default values are not supported, and field \"%s\" has an "
                             "\"initial-default\"",
                             name);
        TRY(add_child(reader, name, field_get(field, "id"), type, depth, is_whole, children));
    }
    return STATUS_OK;
}

static const json_t *find_by_id(const json_t *array, const char *key, int64_t id)
{
    for (size_t i = json_array_size(array); i > 0; i--) {
        if (field_integer(json_array_get(array, i - 1), key) == id)
            return json_array_get(array, i - 1);
    }
    return NULL;
}

static enum status read_schema(const struct metadata *metadata, const json_t *json,
                               const struct int_list *wanted, struct arena *arena,
                               struct iceberg_schema *schema, struct error *err)
{
    struct schema_reader reader = {arena, {.arena = arena_create(arena->account)}, wanted, err};
    struct children columns = {0};
    index_name_mapping(&reader.stored_names, metadata->name_mapping);
    enum status status = read_struct(&reader, json, 0, !wanted, &columns);
    arena_destroy(reader.stored_names.arena);
    *schema =
        (struct iceberg_schema){{columns.fields, columns.mappings.items}, columns.is_uuid.items};
    if (status == STATUS_OK && columns.fields.count == 0)
        return error_set(err, STATUS_INVALID_SCHEMA, NULL, "its schema has no columns");
    return status;
}

enum status schema_read(const struct metadata *metadata, int64_t schema_id, struct arena *arena,
                        struct iceberg_schema *schema, struct error *err)
{
    const json_t *json = find_by_id(metadata->schemas, "schema-id", schema_id);
    if (!json)
        return error_set(err, STATUS_BAD_FILE, NULL, "it lacks schema %" PRId64, schema_id);
    return read_schema(metadata, json, NULL, arena, schema, err);
}

enum status schema_read_keys(const struct metadata *metadata, int64_t schema_id,
                             struct int_list field_ids, struct arena *arena,
                             struct iceberg_schema *keys, struct error *err)
{
    int distinct_count = 0;
    for (int i = 0; i < field_ids.count; i++)
        distinct_count += i == 0 || field_ids.items[i] != field_ids.items[i - 1];
    const json_t *json = find_by_id(metadata->schemas, "schema-id", schema_id);
    for (size_t left = json_array_size(metadata->schemas);
         count_wanted(field_ids, json) != distinct_count;) {
        if (left == 0)
            return error_set(err, STATUS_BAD_FILE, NULL,
                             "none of its schemas has the key columns of an equality delete");
        json = json_array_get(metadata->schemas, --left);
    }
    return read_schema(metadata, json, &field_ids, arena, keys, err);
}

enum status partition_spec_read(const struct metadata *metadata, int64_t spec_id,
                                struct arena *arena, struct partition_spec *spec, struct error *err)
{
    const json_t *fields = field_get(find_by_id(metadata->specs, "spec-id", spec_id), "fields");
    if (!json_is_array(fields))
        return error_set(err, STATUS_BAD_FILE, NULL, "the table lacks partition spec %" PRId64,
                         spec_id);
    if (json_array_size(fields) > MAX_PARTITION_FIELDS)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL,
                         "a partition spec has more than %d fields", MAX_PARTITION_FIELDS);
    *spec = (struct partition_spec){.id = spec_id, .is_unpartitioned = true};
    for (int i = 0; i < (int)json_array_size(fields); i++) {
        const json_t *json = json_array_get(fields, (size_t)i), *id = field_get(json, "field-id");
        const char *transform = field_text(json, "transform"), *name = field_text(json, "name");
        int64_t source_id = field_integer(json, "source-id");
        if (!transform || !name)
            return error_set(err, STATUS_BAD_FILE, NULL,
                             "a field of partition spec %" PRId64 " lacks a name or a transform",
                             spec_id);
        struct partition_field field = {arena_strdup(arena, name), (int)source_id};
        if (!transform_parse(transform, &field.transform) || !field_get(json, "source-id"))
            return error_set(err, STATUS_UNSUPPORTED, NULL,
                             "the partition transform %.60s is not supported, and field \"%s\" "
                             "has it",
                             transform, name);
        spec->is_unpartitioned &= field.transform.kind == TRANSFORM_VOID;
        LIST_PUSH(arena, &spec->fields, field);
        LIST_PUSH(arena, &spec->field_ids,
                  id ? (int)json_integer_value(id) : FIRST_PARTITION_FIELD_ID + i);
    }
    return STATUS_OK;
}
