/* engine/index/content.c: a version's content, to and from the JSON that the catalog stores. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/fields.h"
#include "engine/expr/sets.h"
#include "engine/function/cast.h"
#include "engine/index/columns.h"
#include "engine/source/log/snapshot.h"
#include "engine/source/table.h"
#include "engine/source/table_remote.h"
#include "engine/source/text/text.h"
#include "engine/sql/schema.h"

#define ASPECT_CONTENT 2
/* Raise it when a release changes what a function gives, so that indexes of it are built anew. */
#define VALUES_REVISION 1

/* A table with a log changes its schema by itself, so only the columns that the index reads count.
 */
static json_t *logged_reading_json(struct arena *arena, const struct table *table,
                                   const struct stored_columns *stored)
{
    struct column_list used = exprs_columns(arena, stored->exprs);
    json_t *ids = json_array();
    for (int i = 0; i < used.count; i++) {
        int position = columns_find(stored->dataset, used.items[i]->id);
        if (position >= 0)
            json_array_append_new(
                ids, json_integer((json_int_t)snapshot_column_id(table->snapshot, position)));
    }
    return json_pack("{ss so}", "format", table->snapshot->format->name, "column_ids", ids);
}

/* Everything in a dataset's definition that decides what rows a file gives, and where text is cut
 * into units. Indexes are built in UTC sessions, so to name that zone changes nothing. */
static json_t *listed_reading_json(struct arena *arena, const struct index_source *source)
{
    const json_t *definition = source->dataset->definition;
    json_t *options = json_copy(field_get(definition, "options"));
    if (!source->table->reading.time_zone || source->table->is_in_session_zone)
        json_object_del(options, "time_zone");
    return json_pack(
        "{sO so so sO* so*}", "format", field_get(definition, "format"), "options", options,
        "schema", schema_to_json(arena, source->table->schema), "partition_columns",
        field_get(definition, "partition_columns"), "unit_bytes",
        source->table->reading.format->vouch ? json_integer((json_int_t)text_unit_bytes) : NULL);
}

static bool has_microseconds(const struct type *type)
{
    return type->id == TYPE_TIMESTAMP || type->id == TYPE_TIMESTAMP_NTZ ||
           type->id == TYPE_TIME_INTERVAL;
}

/* Whether a build before VALUES_REVISION may have stored other values: what a function gives, a MAP
 * from JSON with a repeated key, a time that had nanoseconds or a zone's name, or "" from a CSV
 * file of one column, which a wider dataset may have too. */
static bool holds_revised_values(const struct index_source *source,
                                 const struct stored_columns *stored)
{
    const char *format = source->table->reading.format->name;
    for (int i = 0; i < stored->exprs.count; i++) {
        const struct expr *expr = stored->exprs.items[i];
        if (expr->kind != EXPR_COLUMN || type_has(expr->type, has_microseconds) ||
            (strcmp(format, "json") == 0 && !type_is_ordered(expr->type)) ||
            (strcmp(format, "csv") == 0 && expr->type->layout == LAYOUT_STRING))
            return true;
    }
    size_t partitions =
        json_array_size(field_get(source->dataset->definition, "partition_columns"));
    return strcmp(format, "csv") == 0 && (size_t)source->table->schema.count == partitions + 1;
}

/* What the index's values depend on, besides files. It is null if the dataset lacks its columns. */
static json_t *reading_json(struct planning *planning, const struct index *index)
{
    const struct index_source *source = &index->source;
    struct stored_columns stored;
    struct error ignored;
    if (stored_columns_resolve(planning, index->entry->definition, source->table->schema, &stored,
                               &ignored))
        return json_null();
    json_t *reading = source->table->snapshot
                          ? logged_reading_json(planning->arena, source->table, &stored)
                          : listed_reading_json(planning->arena, source);
    if (holds_revised_values(source, &stored))
        json_object_set_new(reading, "revision", json_integer(VALUES_REVISION));
    return reading;
}

/* Files in the home are named from there, so that the home can move. This is what is left out. */
static size_t home_prefix_bytes(const struct index *index)
{
    return index->source.dataset->files ? strlen(index->source.home) + 1 : 0;
}

static void parse_sources(struct arena *arena, const struct index *index,
                          struct index_content *content)
{
    const json_t *sources = field_get(content->json, "sources");
    const char *prefix =
        home_prefix_bytes(index) ? arena_printf(arena, "%s/", index->source.home) : "";
    content->sources.count = (int)json_array_size(sources);
    content->sources.items = NEW_ARRAY(arena, struct table_file, content->sources.count);
    content->sources_by_path = (struct map){.arena = arena};
    for (int i = 0; i < content->sources.count; i++) {
        const json_t *source = json_array_get(sources, (size_t)i);
        struct table_file *file = &content->sources.items[i];
        file->id = field_integer(source, "id");
        file->deletes_id = (uint64_t)field_integer(source, "deletes");
        file->stat =
            (struct file_stat){arena_printf(arena, "%s%s", prefix, field_text(source, "path")),
                               field_integer(source, "bytes"), field_integer(source, "modified_ns"),
                               field_integer(source, "changed_ns"), field_integer(source, "inode")};
        int64_t length = (int64_t)strlen(file->stat.path);
        int64_t relative_bytes = MAX(field_integer(source, "relative_bytes"), 0);
        file->stat.relative_at = (int)MAX(length - relative_bytes, 0);
        *map_slot(&content->sources_by_path, file->stat.path, (size_t)length) = file;
    }
    content->next_source_id = field_integer(content->json, "next_source_id");
}

static void parse_files(struct arena *arena, const struct index *index,
                        struct index_content *content)
{
    const json_t *files = field_get(content->json, "files");
    const char *folder =
        arena_printf(arena, "%s/", index_location(arena, index->source.home, index->entry));
    struct table_file *table_files = NEW_ARRAY(arena, struct table_file, json_array_size(files));
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *json = json_array_get(files, i);
        struct index_file file = {field_text(json, "name"), (uint32_t)field_integer(json, "bucket"),
                                  field_integer(json, "rows"), field_integer(json, "bytes")};
        const char *checksum = field_text(json, "tail_checksum");
        file.tail_checksum = checksum ? strtoull(checksum, NULL, 16) : 0;
        LIST_PUSH(arena, &content->files, file);
        table_files[i] = (struct table_file){
            .stat = {arena_printf(arena, "%s%s", folder, file.name), file.bytes,
                     .relative_at = (int)strlen(folder), .tail_checksum = file.tail_checksum},
            .bucket = file.bucket};
    }
    content->table.files = table_files;
    content->table.file_count = json_array_size(files);
}

static void release_damage(void *damage)
{
    free(((struct damage *)damage)->reason);
}

struct content_request {
    struct planning *planning;
    const struct index *index;
};

static enum status parse_content(void *state, struct cache_item *item, struct error *err)
{
    const struct content_request *request = state;
    const struct index *index = request->index;
    struct arena *arena = item->arena;
    struct index_content *content = item->object = NEW(arena, struct index_content);
    json_t *reading = reading_json(request->planning, index), *options = json_object();
    json_hold(arena, json_share(index->entry->content));
    json_hold(arena, json_share(index->source.dataset->definition));
    json_hold(arena, reading);
    json_hold(arena, options);
    content->json = index->entry->content;
    content->fits_reading =
        field_integer(content->json, "format_version") == INDEX_FORMAT_VERSION &&
        json_equal(reading, field_get(content->json, "reading"));
    parse_sources(arena, index, content);
    parse_files(arena, index, content);
    struct table *table = &content->table;
    TRY(schema_from_json(arena, field_get(content->json, "schema"), &table->schema, err));
    table->reading = (struct reading){format_find("parquet"), table->schema, options};
    table->bucket_count = (uint32_t)field_integer(content->json, "num_buckets");
    content->outage = outage_of_store(field_text(content->json, "location"));
    table->damage = NEW(arena, struct damage);
    arena_defer(arena, release_damage, table->damage);
    if (index->kind->describe)
        index->kind->describe(index->entry->definition, arena, table);
    return reading_prepare(arena, &table->reading, &table->reading_hash, err);
}

/* The cache holds both objects, so their addresses tell the version. Only a log changes the
 * reading besides, and sessions in all zones must share what is known of damage. */
enum status index_content_find(struct planning *planning, const struct index *index,
                               const struct index_content **content, struct error *err)
{
    const struct table *table = index->source.table;
    struct cache_key key = {
        index->entry->name,
        ASPECT_CONTENT + (table->snapshot ? table->reading_hash : 0),
        {(uintptr_t)index->entry->content, (uintptr_t)index->source.dataset->definition}};
    struct cache_item *item;
    TRY(cache_get(table->cache, SHELF_METADATA, &key, parse_content,
                  &(struct content_request){planning, index}, &item, err));
    arena_defer(planning->arena, cache_release, item);
    *content = item->object;
    return STATUS_OK;
}

static int compare_files(const void *a, const void *b)
{
    const struct index_file *left = a, *right = b;
    return left->bucket != right->bucket ? (int)left->bucket - (int)right->bucket
                                         : strcmp(left->name, right->name);
}

/* Stamps that can't be trusted are recorded as ones that no file has. */
static json_t *source_json(const struct table_file *file, size_t prefix_bytes)
{
    const struct file_stat *stat = &file->stat;
    return json_pack(
        "{sI ss sI sI sI sI sI so*}", "id", (json_int_t)file->id, "path", stat->path + prefix_bytes,
        "relative_bytes", (json_int_t)strlen(stat->path + stat->relative_at), "bytes",
        (json_int_t)stat->bytes, "modified_ns", (json_int_t)stat->modified_ns, "changed_ns",
        (json_int_t)(stat->unsettled ? -1 : stat->changed_ns), "inode", (json_int_t)stat->inode,
        "deletes", file->deletes_id ? json_integer((json_int_t)file->deletes_id) : NULL);
}

static json_t *drift_json(const struct index *index)
{
    json_t *appended = json_array(), *deleted = json_array();
    size_t prefix_bytes = home_prefix_bytes(index);
    for (int i = 0; i < index->appended.count; i++)
        json_array_append_new(appended, source_json(&index->appended.items[i], prefix_bytes));
    for (int i = 0; i < index->deleted_ids.count; i++)
        json_array_append_new(deleted, json_integer(index->deleted_ids.items[i].i64));
    return json_pack("{so so}", "appended", appended, "deleted", deleted);
}

bool index_drift_is_recorded(const struct index *index)
{
    json_t *drift = drift_json(index);
    bool is_recorded = json_equal(drift, field_get(index->content->json, "drift"));
    json_release(drift);
    return is_recorded;
}

enum status index_content_json(struct planning *planning, const struct index *index,
                               const struct index_draft *draft, struct table_files sources,
                               bool records_drift, json_t **content_out, struct error *err)
{
    struct arena *arena = planning->arena;
    json_t *files = json_array(), *source_list = json_array();
    json_t *content =
        json_pack("{si so so si so so}", "format_version", INDEX_FORMAT_VERSION, "reading",
                  reading_json(planning, index), "schema", schema_to_json(arena, draft->schema),
                  "num_buckets", (int)draft->bucket_count, "files", files, "sources", source_list);
    json_hold(arena, content);
    if (draft->files.count > 1)
        qsort(draft->files.items, (size_t)draft->files.count, sizeof *draft->files.items,
              compare_files);
    for (int i = 0; i < draft->files.count; i++) {
        const struct index_file *file = &draft->files.items[i];
        json_array_append_new(files,
                              json_pack("{ss si sI sI ss}", "name", file->name, "bucket",
                                        (int)file->bucket, "rows", (json_int_t)file->rows, "bytes",
                                        (json_int_t)file->bytes, "tail_checksum",
                                        arena_printf(arena, "%016" PRIx64, file->tail_checksum)));
    }
    int64_t next_id = index->content ? index->content->next_source_id : 0;
    size_t prefix_bytes = home_prefix_bytes(index);
    for (int i = 0; i < sources.count; i++) {
        if (json_array_append_new(source_list, source_json(&sources.items[i], prefix_bytes)) != 0)
            return error_set(err, STATUS_UNSUPPORTED, "Rename it.",
                             "cannot index file \"%s\", whose name is not UTF-8",
                             sources.items[i].stat.path);
        next_id = MAX(next_id, sources.items[i].id + 1);
    }
    json_object_set_new(content, "next_source_id", json_integer(next_id));
    if (records_drift)
        json_object_set_new(content, "drift", drift_json(index));
    *content_out = json_share(content);
    return STATUS_OK;
}
