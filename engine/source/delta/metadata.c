/* engine/source/delta/metadata.c: the protocol and metaData actions. */
#include <stdio.h>
#include <strings.h>

#include "base/fields.h"
#include "engine/function/cast.h"
#include "engine/function/parse.h"
#include "engine/source/delta/delta.h"

#define MAX_READER_VERSION 3

enum mapping_mode { MAP_NOTHING, MAP_BY_NAME, MAP_BY_ID };

struct schema_parser {
    struct arena *arena;
    enum mapping_mode mode;
    struct error *err;
};

static enum status malformed(struct error *err, const char *what)
{
    return error_set(err, STATUS_BAD_FILE, NULL, "the table's %s is malformed", what);
}

static bool is_known_feature(const char *name)
{
    /* Those of variants concern only columns of that type, which are refused by themselves. */
    static const char *const known[] = {
        "columnMapping",       "deletionVectors",      "timestampNtz",
        "typeWidening",        "typeWidening-preview", "v2Checkpoint",
        "vacuumProtocolCheck", "variantType",          "variantType-preview"};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(name, known[i]) == 0)
            return true;
    }
    return false;
}

static enum status check_protocol(const json_t *protocol, bool *maps_columns, struct error *err)
{
    int64_t version = field_integer(protocol, "minReaderVersion");
    const json_t *features = field_get(protocol, "readerFeatures");
    if (version < 1 || (features && !json_is_array(features)))
        return malformed(err, "protocol");
    if (version > MAX_READER_VERSION)
        return error_set(err, STATUS_UNSUPPORTED, NULL,
                         "the table needs Delta Lake reader version %lld, and %d is supported",
                         (long long)version, MAX_READER_VERSION);
    *maps_columns = version == 2;
    for (size_t i = 0; i < json_array_size(features); i++) {
        const char *name = json_string_value(json_array_get(features, i));
        if (!name)
            return malformed(err, "protocol");
        if (!is_known_feature(name))
            return error_set(err, STATUS_UNSUPPORTED,
                             "Ignoring it could give wrong rows. Drop it from the table, or read a "
                             "copy that lacks it.",
                             "the table uses the Delta Lake feature \"%s\", which is not supported",
                             name);
        *maps_columns |= strcmp(name, "columnMapping") == 0;
    }
    return STATUS_OK;
}

/* NULL if there is none of that name. */
static const struct type *primitive_type(const char *name)
{
    static const struct {
        const char *name;
        enum type_id id;
    } types[] = {{"string", TYPE_STRING},
                 {"long", TYPE_BIGINT},
                 {"integer", TYPE_INT},
                 {"short", TYPE_SMALLINT},
                 {"byte", TYPE_TINYINT},
                 {"float", TYPE_FLOAT},
                 {"double", TYPE_DOUBLE},
                 {"boolean", TYPE_BOOLEAN},
                 {"binary", TYPE_BINARY},
                 {"date", TYPE_DATE},
                 {"timestamp", TYPE_TIMESTAMP},
                 {"timestamp_ntz", TYPE_TIMESTAMP_NTZ},
                 {"void", TYPE_NULL}};
    for (size_t i = 0; name && i < COUNT_OF(types); i++) {
        if (strcmp(name, types[i].name) == 0)
            return type_of(types[i].id);
    }
    char precision_text[3], scale_text[3];
    int64_t precision, scale;
    if (name && sscanf(name, "decimal( %2[0-9] , %2[0-9]", precision_text, scale_text) == 2 &&
        parse_integer(precision_text, strlen(precision_text), &precision) &&
        parse_integer(scale_text, strlen(scale_text), &scale) && precision >= 1 &&
        precision <= DECIMAL_MAX_PRECISION && scale <= precision)
        return type_decimal((int)precision, (int)scale);
    return NULL;
}

static enum status check_type_changes(const json_t *changes, const char *column, struct error *err)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const char *from_name = field_text(json_array_get(changes, i), "fromType");
        const char *to_name = field_text(json_array_get(changes, i), "toType");
        const struct type *from = primitive_type(from_name), *to = primitive_type(to_name);
        if (!from_name || !to_name)
            return malformed(err, "schema");
        bool widens =
            from && to &&
            (type_is_numeric(from) ? type_is_numeric(to) && type_widens(from, to)
                                   : from->id == TYPE_DATE && to->id == TYPE_TIMESTAMP_NTZ);
        if (!widens)
            return error_set(err, STATUS_UNSUPPORTED, NULL,
                             "column \"%s\" was changed from %s to %s, which is not supported",
                             column, from_name, to_name);
    }
    return STATUS_OK;
}

static enum status parse_type(const struct schema_parser *parser, const json_t *json, int depth,
                              struct field *field, struct field_mapping *mapping);

static const char *physical_name(enum mapping_mode mode, const json_t *field)
{
    return mode == MAP_NOTHING
               ? field_text(field, "name")
               : field_text(field_get(field, "metadata"), "delta.columnMapping.physicalName");
}

static enum status parse_field(const struct schema_parser *parser, const json_t *json, int depth,
                               struct field *field, struct field_mapping *mapping)
{
    const json_t *notes = field_get(json, "metadata");
    const json_t *id = field_get(notes, "delta.columnMapping.id");
    const char *name = field_text(json, "name");
    const char *stored_name = physical_name(parser->mode, json);
    if (!name || !stored_name || (parser->mode == MAP_BY_ID && !json_is_integer(id)))
        return malformed(parser->err, name ? "column mapping" : "schema");
    field->name = arena_strdup(parser->arena, name);
    *mapping = (struct field_mapping){
        field->name, parser->mode == MAP_BY_ID ? (int32_t)json_integer_value(id) : FIELD_ID_NONE};
    /* By id, the protocol allows no falling back on names in a file that has no ids. */
    if (parser->mode != MAP_BY_ID)
        LIST_PUSH(parser->arena, &mapping->stored_names, arena_strdup(parser->arena, stored_name));
    TRY(check_type_changes(field_get(notes, "delta.typeChanges"), name, parser->err));
    return parse_type(parser, field_get(json, "type"), depth, field, mapping);
}

static enum status parse_struct(const struct schema_parser *parser, const json_t *json, int depth,
                                struct field *field, struct field_mapping *mapping)
{
    const json_t *list = field_get(json, "fields");
    int count = (int)json_array_size(list);
    struct field *fields = NEW_ARRAY(parser->arena, struct field, count);
    struct field_mapping *children = NEW_ARRAY(parser->arena, struct field_mapping, count);
    struct map names = {.arena = parser->arena};
    for (int i = 0; i < count; i++) {
        TRY(parse_field(parser, json_array_get(list, (size_t)i), depth + 1, &fields[i],
                        &children[i]));
        void **slot = map_slot_name(&names, fields[i].name);
        if (*slot)
            return error_set(parser->err, STATUS_BAD_FILE, NULL,
                             "the table has two columns named \"%s\"", fields[i].name);
        *slot = fields;
    }
    field->type = type_struct(parser->arena, fields, count);
    mapping->child_count = count;
    mapping->children = children;
    return STATUS_OK;
}

static enum status parse_collection(const struct schema_parser *parser, const json_t *json,
                                    bool is_map, int depth, struct field *field,
                                    struct field_mapping *mapping)
{
    struct field parts[2] = {{field->name}, {field->name}};
    struct field_mapping *children = NEW_ARRAY(parser->arena, struct field_mapping, 2);
    mapping->child_count = 1 + is_map;
    mapping->children = children;
    for (int i = 0; i < mapping->child_count; i++) {
        const char *key = !is_map ? "elementType" : i == 0 ? "keyType" : "valueType";
        children[i].id = FIELD_ID_NONE;
        TRY(parse_type(parser, field_get(json, key), depth + 1, &parts[i], &children[i]));
    }
    field->type = is_map ? type_map(parser->arena, parts[0].type, parts[1].type)
                         : type_array(parser->arena, parts[0].type);
    return STATUS_OK;
}

/* The field has its name. */
static enum status parse_type(const struct schema_parser *parser, const json_t *json, int depth,
                              struct field *field, struct field_mapping *mapping)
{
    const char *name = json_is_string(json) ? json_string_value(json) : field_text(json, "type");
    if (!name)
        return malformed(parser->err, "schema");
    if (depth > TYPE_MAX_DEPTH)
        return error_set(parser->err, STATUS_LIMIT_EXCEEDED, NULL,
                         "column \"%s\" is nested more than %d deep", field->name, TYPE_MAX_DEPTH);
    if (strcmp(name, "struct") == 0)
        return parse_struct(parser, json, depth, field, mapping);
    if (strcmp(name, "array") == 0 || strcmp(name, "map") == 0)
        return parse_collection(parser, json, name[0] == 'm', depth, field, mapping);
    if (strcmp(name, "udt") == 0)
        return parse_type(parser, field_get(json, "sqlType"), depth + 1, field, mapping);
    field->type = primitive_type(name);
    return field->type ? STATUS_OK
                       : error_set(parser->err, STATUS_UNSUPPORTED, NULL,
                                   "column \"%s\" has the type \"%s\", which is not supported",
                                   field->name, name);
}

static enum status find_partition_columns(const json_t *names, struct arena *arena,
                                          struct delta_metadata *metadata, struct error *err)
{
    struct schema schema = metadata->columns.schema;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        int at = name ? fields_find(schema.items, schema.count, name) : -1;
        if (at < 0 || type_is_nested(schema.items[at].type) ||
            positions_have(metadata->partition_columns, at))
            return malformed(err, "list of partition columns");
        LIST_PUSH(arena, &metadata->partition_columns, at);
    }
    return STATUS_OK;
}

static int64_t setting_number(const json_t *settings, const char *name, int64_t fallback)
{
    const char *text = field_text(settings, name);
    int64_t number;
    return text && parse_integer(text, strlen(text), &number) ? number : fallback;
}

static void find_timing(const json_t *settings, struct delta_metadata *metadata)
{
    const char *enabled = field_text(settings, "delta.enableInCommitTimestamps");
    metadata->timed_version = metadata->timed_ms = INT64_MAX;
    if (!enabled || strcasecmp(enabled, "true") != 0)
        return;
    metadata->timed_version =
        setting_number(settings, "delta.inCommitTimestampEnablementVersion", 0);
    metadata->timed_ms =
        setting_number(settings, "delta.inCommitTimestampEnablementTimestamp", INT64_MIN);
}

static enum status parse_metadata(struct delta_metadata *metadata, struct arena *arena,
                                  struct arena *scratch, struct error *err)
{
    static const char *const modes[] = {"none", "name", "id", NULL};
    bool maps_columns = false;
    TRY(check_protocol(json_hold(scratch, json_loads(metadata->protocol_text, 0, NULL)),
                       &maps_columns, err));
    const json_t *json = json_hold(scratch, json_loads(metadata->text, 0, NULL));
    const json_t *settings = field_get(json, "configuration");
    const char *id = field_text(json, "id"), *schema = field_text(json, "schemaString");
    const char *provider = field_text(field_get(json, "format"), "provider");
    const char *mode_name = field_text(settings, "delta.columnMapping.mode");
    int mode = MAP_NOTHING;
    if (!id || !schema)
        return malformed(err, "metadata");
    if (provider && strcasecmp(provider, "parquet") != 0)
        return error_set(err, STATUS_UNSUPPORTED, NULL,
                         "the table's files are of the format \"%s\", which is not supported",
                         provider);
    if (maps_columns && mode_name &&
        field_choose("the table's column mapping mode", mode_name, modes, &mode, err))
        return err->code = STATUS_UNSUPPORTED;
    struct field root = {""};
    struct field_mapping mapping = {0};
    const json_t *row = json_hold(scratch, json_loads(schema, JSON_ALLOW_NUL, NULL));
    TRY(parse_struct(&(struct schema_parser){arena, mode, err}, row, 0, &root, &mapping));
    for (int i = 0; i < mapping.child_count; i++) {
        const json_t *column = json_array_get(field_get(row, "fields"), (size_t)i);
        LIST_PUSH(arena, &metadata->logged_names, arena_strdup(arena, physical_name(mode, column)));
    }
    if (mapping.child_count == 0)
        return error_set(err, STATUS_BAD_FILE, NULL,
                         "the table's schema is malformed or has no columns");
    metadata->table_id = arena_strdup(arena, id);
    metadata->columns = (struct mapped_schema){
        {(struct field *)root.type->fields, mapping.child_count}, mapping.children};
    find_timing(settings, metadata);
    return find_partition_columns(field_get(json, "partitionColumns"), arena, metadata, err);
}

enum status delta_parse_metadata(struct delta_metadata *metadata, struct arena *arena,
                                 struct error *err)
{
    struct arena *scratch = arena_create(arena->account);
    enum status status = parse_metadata(metadata, arena, scratch, err);
    arena_destroy(scratch);
    return status;
}
