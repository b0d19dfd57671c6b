/* engine/source/iceberg/iceberg.c: makes a snapshot of the files that the manifests name. */
#include "engine/source/iceberg/iceberg.h"

#include "base/hash.h"
#include "engine/source/iceberg/locate.h"
#include "engine/source/iceberg/metrics.h"
#include "engine/source/iceberg/scope.h"
#include "engine/source/log/snapshot.h"
#include "engine/source/table.h"

#define ASPECT_SNAPSHOT 0x1ceb0005

struct building {
    const struct log_request *request;
    const struct metadata *metadata;
    const struct metadata_snapshot *point; /* NULL for a table that has no snapshot yet. */
    int64_t schema_id;
    struct arena *scratch, *arena;
    struct iceberg_schema *schema;
    struct map columns_by_id; /* To a column's mapping. */
};

/* The column that a partition field is made from. -1 if that is dropped, or inside another. */
static int source_column(const struct building *building, const struct partition_field *field)
{
    const struct field_mapping *mapping =
        map_get(&building->columns_by_id, &field->source_id, sizeof field->source_id);
    return mapping ? (int)(mapping - building->schema->columns.mappings) : -1;
}

static enum status find_constants(const struct building *building, struct live_file live,
                                  struct logged_file *file, struct error *err)
{
    struct file_constant *constants = NULL;
    for (int i = 0; i < live.spec->fields.count; i++) {
        const struct partition_field *field = &live.spec->fields.items[i];
        int column = source_column(building, field);
        if (field->transform.kind != TRANSFORM_IDENTITY || column < 0 ||
            logged_file_constant(file, column))
            continue;
        if (!constants)
            file->constants = constants =
                RAW_ARRAY(building->arena, struct file_constant, live.spec->fields.count - i);
        struct stored_as as = schema_stored_as(building->schema, column);
        struct thrift_bytes bytes = entry_partition_value(live.entry, i);
        struct file_constant constant = {column, value_null(as.type)};
        if (bytes.data && !single_value_read(bytes, as, building->arena, &constant.value))
            return error_set(err, STATUS_BAD_FILE, NULL,
                             "the partition value \"%s\" of file \"%s\" is not of type %s",
                             field->name, live.entry->path, type_name(building->scratch, as.type));
        constants[file->constant_count++] = constant;
    }
    return STATUS_OK;
}

/* Version 2 leaves undefined what a file means that is listed twice. */
static enum status check_distinct(struct live_files data, struct arena *scratch, struct error *err)
{
    struct map seen = {.arena = scratch};
    for (int i = 0; i < data.count; i++) {
        const char *path = data.items[i].entry->stat.path;
        void **slot = map_slot(&seen, path, strlen(path));
        if (*slot)
            return error_set(err, STATUS_BAD_FILE, "Remove one of its entries from the table.",
                             "the snapshot lists file \"%s\" twice", path);
        *slot = scratch;
    }
    return STATUS_OK;
}

static enum status add_files(const struct building *building, struct log_snapshot *snapshot,
                             struct error *err)
{
    struct arena *arena = building->arena, *scratch = building->scratch;
    struct live_files data = {0}, deletes = {0};
    struct delete_scopes *scopes = NULL;
    TRY(load_live_files(building->request, building->metadata, building->point, scratch, arena,
                        &data, &deletes, err));
    TRY(check_distinct(data, scratch, err));
    TRY(delete_scopes_create(building->metadata, building->schema_id, data, deletes, scratch, arena,
                             &scopes, err));
    struct logged_file *files = arena_try_alloc(arena, (size_t)data.count, sizeof *files, err);
    struct live_file *details = arena_try_alloc(arena, (size_t)data.count, sizeof *details, err);
    if (!files || !details)
        return STATUS_OUT_OF_MEMORY;
    for (int i = 0; i < data.count; i++) {
        const struct manifest_entry *entry = data.items[i].entry;
        details[i] = data.items[i];
        files[i] = (struct logged_file){entry->stat, entry->row_count, .logged_path = entry->path,
                                        .detail = &details[i]};
        TRY(find_constants(building, details[i], &files[i], err));
        delete_scopes_apply(scopes, details[i], &files[i]);
        if (i % BATCH_ROWS == 0)
            TRY(work_check(building->request->work, err));
    }
    snapshot->files = files;
    snapshot->file_count = (size_t)data.count;
    return STATUS_OK;
}

static enum status describe(struct building *building, struct log_snapshot *snapshot,
                            struct error *err)
{
    const struct metadata *metadata = building->metadata;
    struct arena *arena = building->arena;
    struct partition_spec spec;
    building->schema = NEW(arena, struct iceberg_schema);
    TRY(schema_read(metadata, building->schema_id, arena, building->schema, err));
    TRY(partition_spec_read(metadata, metadata->spec_id, building->scratch, &spec, err));
    struct mapped_schema columns = building->schema->columns;
    *snapshot = (struct log_snapshot){
        .format = &iceberg_format,
        .table_id = arena_strdup(arena, *metadata->uuid ? metadata->uuid : building->request->path),
        .version = building->point ? building->point->id : NO_SNAPSHOT,
        .columns = columns,
        .detail = building->schema};
    for (int i = 0; i < columns.schema.count; i++)
        *map_slot(&building->columns_by_id, &columns.mappings[i].id, sizeof(int32_t)) =
            (void *)&columns.mappings[i];
    for (int i = 0; i < spec.fields.count; i++) {
        int column = source_column(building, &spec.fields.items[i]);
        if (spec.fields.items[i].transform.kind == TRANSFORM_IDENTITY && column >= 0)
            LIST_PUSH(arena, &snapshot->partition_columns, columns.schema.items[column].name);
    }
    return STATUS_OK;
}

static enum status build(struct building *building, struct log_snapshot *snapshot,
                         struct error *err)
{
    if (describe(building, snapshot, err) != STATUS_OK)
        return error_in_file(&building->metadata->file, NULL, err);
    if (building->point)
        TRY(add_files(building, snapshot, err));
    return log_seal(snapshot, building->arena, err);
}

static enum status fill_snapshot(void *state, struct cache_item *item, struct error *err)
{
    struct building *building = state;
    building->arena = item->arena;
    building->scratch = building->columns_by_id.arena =
        arena_create(&building->request->work->memory);
    item->object = NEW(item->arena, struct log_snapshot);
    enum status status = build(building, item->object, err);
    arena_destroy(building->scratch);
    return status;
}

static enum status open_table(const struct log_request *request,
                              const struct log_snapshot **snapshot, struct error *err)
{
    struct building building = {request};
    TRY(metadata_locate(request, &building.metadata, err));
    TRY(metadata_find_snapshot(building.metadata, request->point, &building.point,
                               &building.schema_id, err));
    /* It is kept under the table's path, so that each commit's snapshot replaces the last one. */
    struct file_stat key = building.metadata->file;
    key.inode = (int64_t)hash_combine(hash_bytes(key.path, strlen(key.path)), (uint64_t)key.inode);
    key.path = request->path;
    uint64_t aspect = ASPECT_SNAPSHOT;
    if (building.point && (building.point->id != building.metadata->snapshot_id ||
                           building.schema_id != building.metadata->schema_id))
        aspect = hash_combine(hash_combine(aspect, (uint64_t)building.point->id),
                              (uint64_t)building.schema_id);
    void *object = NULL;
    TRY(log_remember(request, SHELF_LOGS, &key, aspect, fill_snapshot, &building, request->arena,
                     &object, err));
    *snapshot = object;
    return STATUS_OK;
}

/* Both zones hold, so keep the stricter parts of each. */
static void narrow_zone(struct zone *zone, const struct zone *other)
{
    zone->no_nulls |= other->no_nulls;
    zone->all_nulls |= other->all_nulls;
    if (!other->has_bounds)
        return;
    if (!zone->has_bounds || value_compare(&other->min, &zone->min) > 0)
        zone->min = other->min;
    if (!zone->has_bounds || value_compare(&other->max, &zone->max) < 0)
        zone->max = other->max;
    zone->has_bounds = true;
}

static void file_zone(const struct log_snapshot *snapshot, const struct logged_file *file,
                      int column, struct arena *arena, struct zone *zone)
{
    const struct live_file *live = file->detail;
    struct stored_as as = schema_stored_as(snapshot->detail, column);
    int id = snapshot->columns.mappings[column].id;
    *zone = entry_zone(live->entry, id, as, arena);
    for (int i = 0; i < live->spec->fields.count; i++) {
        const struct partition_field *field = &live->spec->fields.items[i];
        if (field->source_id != id)
            continue;
        struct zone implied =
            transform_zone(field->transform, entry_partition_value(live->entry, i), as, arena);
        narrow_zone(zone, &implied);
    }
    /* Where the metrics and the partition disagree, neither can be trusted. */
    if ((zone->no_nulls && zone->all_nulls) ||
        (zone->has_bounds && value_compare(&zone->min, &zone->max) > 0))
        *zone = (struct zone){0};
}

static bool may_contain(const struct log_snapshot *snapshot, const struct logged_file *file,
                        int column, const struct value *values, size_t value_count)
{
    const struct live_file *live = file->detail;
    for (int i = 0; i < live->spec->fields.count; i++) {
        const struct partition_field *field = &live->spec->fields.items[i];
        if (field->source_id == snapshot->columns.mappings[column].id &&
            !transform_may_contain(field->transform, entry_partition_value(live->entry, i),
                                   schema_stored_as(snapshot->detail, column), values, value_count))
            return false;
    }
    return true;
}

const struct log_format iceberg_format = {.name = "iceberg",
                                          .title = "an Iceberg",
                                          .detect = metadata_detect,
                                          .open = open_table,
                                          .file_zone = file_zone,
                                          .may_contain = may_contain};
