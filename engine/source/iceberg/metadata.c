/* engine/source/iceberg/metadata.c: what is kept of a metadata file's JSON, and time travel. */
#include "engine/source/iceberg/metadata.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fields.h"
#include "engine/function/calendar.h"
#include "engine/source/table.h"
#include "engine/storage/codec.h"
#include "engine/storage/path.h"

#define NEWEST_FORMAT_VERSION 2
/* About what the JSON library takes for each byte of text. It is outside the memory budget. */
#define PARSED_RATIO 8
#define ASPECT_METADATA 0x1ceb0001

static enum status bad_metadata(const char *reason, struct error *err)
{
    return error_set(err, STATUS_BAD_FILE, NULL, "its Iceberg metadata %s", reason);
}

static int64_t integer_or(const json_t *object, const char *name, int64_t absent)
{
    return json_is_integer(field_get(object, name)) ? field_integer(object, name) : absent;
}

static const char *copy_text(struct arena *arena, const json_t *object, const char *name)
{
    const char *text = field_text(object, name);
    return arena_strdup(arena, text ? text : "");
}

static enum status check_features(const json_t *json, struct error *err)
{
    int64_t version = field_integer(json, "format-version");
    if (version < 1)
        return bad_metadata("has no \"format-version\"", err);
    if (version > NEWEST_FORMAT_VERSION)
        return error_set(err, STATUS_UNSUPPORTED, "Tables of versions 1 and 2 can be read.",
                         "Iceberg's format version %" PRId64 " is not supported", version);
    if (field_get(field_get(json, "properties"), "encryption.key-id") ||
        json_array_size(field_get(json, "encryption-keys")))
        return error_set(err, STATUS_UNSUPPORTED, NULL, "Iceberg's encryption is not supported");
    return STATUS_OK;
}

/* Version 1 may give only the present schema and spec. */
static enum status keep_layouts(const json_t *json, struct arena *arena, struct metadata *metadata,
                                struct error *err)
{
    json_t *schemas = field_get(json, "schemas"), *specs = field_get(json, "partition-specs");
    json_t *schema = field_get(json, "schema"), *fields = field_get(json, "partition-spec");
    metadata->schemas = json_hold(arena, schemas ? json_share(schemas) : json_pack("[O]", schema));
    metadata->specs =
        json_hold(arena, specs ? json_share(specs)
                               : json_pack("[{s:i,s:O}]", "spec-id", 0, "fields", fields));
    metadata->schema_id = integer_or(json, "current-schema-id", field_integer(schema, "schema-id"));
    metadata->spec_id = field_integer(json, "default-spec-id");
    if (!json_is_array(metadata->schemas) || !json_is_array(metadata->specs))
        return bad_metadata("lacks a schema or a partition spec", err);
    const char *mapping = field_text(field_get(json, "properties"), "schema.name-mapping.default");
    if (mapping &&
        !json_is_array(metadata->name_mapping = json_hold(arena, json_loads(mapping, 0, NULL))))
        return bad_metadata("has a name mapping that is not a JSON array", err);
    return STATUS_OK;
}

static enum status keep_snapshot(const json_t *json, struct arena *arena, struct metadata *metadata,
                                 struct error *err)
{
    const json_t *manifests = field_get(json, "manifests");
    const char *list = field_text(json, "manifest-list");
    const char *file_count = field_text(field_get(json, "summary"), "total-data-files");
    if (!json_is_integer(field_get(json, "snapshot-id")) || !(list || json_is_array(manifests)))
        return bad_metadata("has a snapshot with no id or no manifests", err);
    struct metadata_snapshot snapshot = {.id = field_integer(json, "snapshot-id"),
                                         .schema_id = integer_or(json, "schema-id", -1),
                                         .has_files =
                                             file_count && strtoll(file_count, NULL, 10) > 0,
                                         .manifest_list = list ? arena_strdup(arena, list) : NULL};
    for (size_t i = 0; !list && i < json_array_size(manifests); i++) {
        const char *path = json_string_value(json_array_get(manifests, i));
        if (!path)
            return bad_metadata("has a manifest with no path", err);
        LIST_PUSH(arena, &snapshot.manifests, arena_strdup(arena, path));
    }
    LIST_PUSH(arena, &metadata->snapshots, snapshot);
    return STATUS_OK;
}

static enum status keep_snapshots(const json_t *json, struct arena *arena,
                                  struct metadata *metadata, struct error *err)
{
    const json_t *snapshots = field_get(json, "snapshots"), *log = field_get(json, "snapshot-log");
    const json_t *current = field_get(json, "current-snapshot-id");
    metadata->refs = json_hold(arena, json_share(field_get(json, "refs")));
    if (!current)
        current = field_get(field_get(metadata->refs, "main"), "snapshot-id");
    if (current && !json_is_integer(current))
        return bad_metadata("has a \"current-snapshot-id\" that is not an integer", err);
    metadata->snapshot_id = current ? json_integer_value(current) : NO_SNAPSHOT;
    for (size_t i = 0; i < json_array_size(snapshots); i++)
        TRY(keep_snapshot(json_array_get(snapshots, i), arena, metadata, err));
    for (size_t i = 0; i < json_array_size(log); i++) {
        const json_t *entry = json_array_get(log, i);
        LIST_PUSH(arena, &metadata->history,
                  (struct history_entry){field_integer(entry, "timestamp-ms"),
                                         field_integer(entry, "snapshot-id")});
    }
    return STATUS_OK;
}

static void keep_origin(const json_t *json, struct arena *arena, struct metadata *metadata)
{
    const json_t *log = field_get(json, "metadata-log");
    const char *folder = field_text(field_get(json, "properties"), "write.metadata.path");
    metadata->uuid = copy_text(arena, json, "table-uuid");
    metadata->location = copy_text(arena, json, "location");
    metadata->is_in_location =
        !folder || strcmp(folder, arena_printf(arena, "%s/metadata", metadata->location)) == 0;
    metadata->is_of_nessie = field_get(field_get(json, "properties"), "nessie.commit.id");
    metadata->updated_ms = field_integer(json, "last-updated-ms");
    metadata->earliest_ms = field_integer(json_array_get(log, 0), "timestamp-ms");
    metadata->earlier_names.arena = arena;
    const char *previous =
        field_text(json_array_get(log, json_array_size(log) - 1), "metadata-file");
    metadata->previous_name = previous ? arena_strdup(arena, path_name(previous)) : NULL;
    for (size_t i = 0; i < json_array_size(log); i++) {
        const char *path = field_text(json_array_get(log, i), "metadata-file");
        if (path)
            *map_slot(&metadata->earlier_names, path_name(path), strlen(path_name(path))) =
                metadata;
    }
}

static enum status parse_text(const char *text, size_t bytes, struct arena *arena,
                              struct metadata *metadata, struct error *err)
{
    if (!memory_has_room(PARSED_RATIO * bytes))
        return error_set(err, STATUS_OUT_OF_MEMORY,
                         "Expire old snapshots, or start the service with a larger --memory.",
                         "could not hold %zu bytes of Iceberg metadata within the memory budget",
                         bytes);
    json_error_t fault;
    json_t *json = json_loadb(text, bytes, 0, &fault);
    if (!json)
        return error_set(err, STATUS_BAD_FILE, NULL, "it is not valid JSON at line %d: %s",
                         fault.line, fault.text);
    enum status status = check_features(json, err);
    if (status == STATUS_OK)
        status = keep_layouts(json, arena, metadata, err);
    if (status == STATUS_OK)
        status = keep_snapshots(json, arena, metadata, err);
    keep_origin(json, arena, metadata);
    json_release(json);
    return status;
}

enum status metadata_parse(const char *data, size_t bytes, struct arena *arena,
                           struct metadata *metadata, struct error *err)
{
    *metadata = (struct metadata){0};
    if (bytes < 2 || memcmp(data, "\x1f\x8b", 2) != 0)
        return parse_text(data, bytes, arena, metadata, err);
    struct codec_state codecs = {0};
    struct buffer text = {.account = arena->account};
    enum status status =
        codec_expand(&codecs, CODEC_GZIP, data, bytes, ICEBERG_MAX_METADATA_BYTES, &text, err);
    if (status == STATUS_OK)
        status = parse_text(text.data, text.length, arena, metadata, err);
    buffer_free(&text);
    codec_state_release(&codecs);
    return status;
}

struct metadata_read {
    const struct log_request *request;
    const struct file_stat *file;
};

static enum status fill_metadata(void *state, struct cache_item *item, struct error *err)
{
    const struct metadata_read *read = state;
    struct work *work = read->request->work;
    size_t bytes = (size_t)read->file->bytes;
    if (bytes > ICEBERG_MAX_METADATA_BYTES)
        return error_set(err, STATUS_LIMIT_EXCEEDED, "Expire old snapshots.", "it is over %zu MB",
                         ICEBERG_MAX_METADATA_BYTES / MIB);
    struct arena *scratch = arena_create(&work->memory);
    struct metadata *metadata = item->object = NEW(item->arena, struct metadata);
    const char *data = NULL;
    enum status status = storage_read(work, read->file, 1, scratch, &data, err);
    if (status == STATUS_OK)
        status = metadata_parse(data, bytes, item->arena, metadata, err);
    arena_destroy(scratch);
    return status;
}

enum status metadata_load(const struct log_request *request, const struct file_stat *file,
                          const struct metadata **metadata, struct error *err)
{
    void *shared = NULL;
    if (log_remember(request, SHELF_METADATA, file, ASPECT_METADATA, fill_metadata,
                     &(struct metadata_read){request, file}, request->arena, &shared,
                     err) != STATUS_OK)
        return error_in_file(file, NULL, err);
    struct metadata *own = arena_copy(request->arena, shared, sizeof *own);
    own->file = *file;
    *metadata = own;
    return STATUS_OK;
}

static const struct metadata_snapshot *snapshot_by_id(const struct metadata *metadata, int64_t id)
{
    for (int i = metadata->snapshots.count - 1; i >= 0; i--) {
        if (metadata->snapshots.items[i].id == id)
            return &metadata->snapshots.items[i];
    }
    return NULL;
}

static enum status id_at_time(const struct metadata *metadata, int64_t time_us, int64_t *id,
                              struct error *err)
{
    for (int i = metadata->history.count - 1; i >= 0; i--) {
        *id = metadata->history.items[i].snapshot_id;
        if (metadata->history.items[i].time_ms <= floor_divide(time_us, 1000))
            return STATUS_OK;
    }
    return error_set(err, STATUS_INVALID_QUERY, "Older snapshots may have been expired.",
                     "the table has no snapshot from that time or before");
}

/* As in Spark, a branch is read with the table's present schema, and all else with its own. */
static enum status id_at_point(const struct metadata *metadata, struct log_point point, int64_t *id,
                               bool *is_branch, struct error *err)
{
    char digits[24];
    if (point.kind == POINT_TIME)
        return id_at_time(metadata, point.number, id, err);
    if (point.kind == POINT_VERSION) {
        *id = point.number;
        snprintf(digits, sizeof digits, "%" PRId64, point.number);
        if (snapshot_by_id(metadata, *id) || !field_get(metadata->refs, digits))
            return STATUS_OK;
    }
    const char *name = point.kind == POINT_VERSION ? digits
                       : point.kind == POINT_NAME  ? point.name
                                                   : "main";
    if (strcmp(name, "main") == 0) {
        *id = metadata->snapshot_id;
        *is_branch = true;
        return STATUS_OK;
    }
    const json_t *ref = field_get(metadata->refs, name);
    if (!ref)
        return error_set(err, STATUS_INVALID_QUERY, NULL, "the table has no branch or tag \"%s\"",
                         name);
    const char *type = field_text(ref, "type");
    *id = field_integer(ref, "snapshot-id");
    *is_branch = type && strcmp(type, "branch") == 0;
    return STATUS_OK;
}

enum status metadata_find_snapshot(const struct metadata *metadata, struct log_point point,
                                   const struct metadata_snapshot **snapshot, int64_t *schema_id,
                                   struct error *err)
{
    int64_t id = NO_SNAPSHOT;
    bool is_branch = false;
    TRY(id_at_point(metadata, point, &id, &is_branch, err));
    *snapshot = snapshot_by_id(metadata, id);
    *schema_id = metadata->schema_id;
    if (!*snapshot && is_branch && id == NO_SNAPSHOT)
        return STATUS_OK;
    if (!*snapshot && is_branch) {
        bad_metadata("lacks the snapshot that a branch ends in", err);
        return error_in_file(&metadata->file, NULL, err);
    }
    if (!*snapshot)
        return error_set(err, STATUS_INVALID_QUERY, "It may have been expired.",
                         "the table has no snapshot %" PRId64, id);
    if (!is_branch && (*snapshot)->schema_id >= 0)
        *schema_id = (*snapshot)->schema_id;
    return STATUS_OK;
}
