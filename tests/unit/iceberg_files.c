/* tests/unit/iceberg_files.c: drives Iceberg's parsers over bytes that may be damaged. */
#include "tests/unit/iceberg_files.h"

#include <stdlib.h>

#include "engine/source/iceberg/metrics.h"
#include "engine/source/iceberg/schema.h"

#define FIELD_COUNT 4

static bool succeeded(enum status status)
{
    if (status != STATUS_OK && status != STATUS_BAD_FILE && status != STATUS_UNSUPPORTED &&
        status != STATUS_LIMIT_EXCEEDED && status != STATUS_OUT_OF_MEMORY &&
        status != STATUS_INVALID_SCHEMA && status != STATUS_INVALID_QUERY)
        abort();
    return status == STATUS_OK;
}

static void check_zone(struct zone zone)
{
    if (zone.has_bounds && value_compare(&zone.min, &zone.max) > 0)
        abort();
}

static void ask_entry(const struct manifest_entry *entry, int partition_count, struct stored_as as,
                      struct arena *arena)
{
    for (int id = 0; id < FIELD_COUNT; id++)
        check_zone(entry_zone(entry, id, as, arena));
    for (int i = 0; i < partition_count; i++) {
        struct thrift_bytes partition = entry_partition_value(entry, i);
        struct value value;
        for (struct transform each = {.width = 3}; each.kind <= TRANSFORM_VOID; each.kind++) {
            check_zone(transform_zone(each, partition, as, arena));
            if (single_value_read(partition, as, arena, &value))
                transform_may_contain(each, partition, as, &value, 1);
        }
    }
}

static bool read_manifest(struct thrift_bytes file, int partition_count, struct arena *arena)
{
    const struct stored_as types[] = {
        {type_of(TYPE_BOOLEAN)}, {type_of(TYPE_INT)},          {type_of(TYPE_BIGINT)},
        {type_of(TYPE_FLOAT)},   {type_of(TYPE_DATE)},         {type_of(TYPE_TIMESTAMP)},
        {type_of(TYPE_STRING)},  {type_of(TYPE_STRING), true}, {type_of(TYPE_BINARY)},
        {type_decimal(18, 2)},   {type_decimal(38, 0)}};
    struct manifest manifest;
    struct error err;
    if (!succeeded(manifest_parse(avro_reader_create(arena), file, &(struct listed_manifest){0},
                                  (struct int_list){(int[]){1000, 1001}, partition_count}, arena,
                                  &manifest, &err)))
        return false;
    for (int i = 0; i < manifest.entries.count; i++) {
        for (size_t type = 0; type < COUNT_OF(types); type++)
            ask_entry(&manifest.entries.items[i], partition_count, types[type], arena);
    }
    return true;
}

static bool read_metadata(struct thrift_bytes file, struct arena *arena)
{
    const struct log_point points[] = {
        {POINT_NEWEST}, {POINT_VERSION, 101}, {POINT_NAME, .name = "a"}, {POINT_TIME, INT64_MAX}};
    struct metadata metadata;
    struct iceberg_schema schema;
    struct partition_spec spec;
    struct error err;
    if (!succeeded(metadata_parse(file.data, file.length, arena, &metadata, &err)))
        return false;
    metadata.file.path = "metadata";
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        const struct metadata_snapshot *snapshot = NULL;
        int64_t schema_id = 0;
        succeeded(metadata_find_snapshot(&metadata, points[i], &snapshot, &schema_id, &err));
    }
    succeeded(
        schema_read_keys(&metadata, 0, (struct int_list){(int[]){1, 3}, 2}, arena, &schema, &err));
    return succeeded(schema_read(&metadata, metadata.schema_id, arena, &schema, &err)) &&
           succeeded(partition_spec_read(&metadata, metadata.spec_id, arena, &spec, &err));
}

int iceberg_file_exercise(const void *data, size_t bytes)
{
    struct memory account = {0};
    struct arena *arena = arena_create(&account);
    struct thrift_bytes file = {data, bytes};
    struct manifest_list list = {0};
    struct error err;
    read_manifest(file, 1, arena);
    read_manifest(file, 2, arena);
    int count = read_manifest(file, 0, arena) + read_metadata(file, arena) +
                succeeded(manifest_list_parse(avro_reader_create(arena), file, arena, &list, &err));
    arena_destroy(arena);
    if (account.used_bytes)
        abort();
    return count;
}
