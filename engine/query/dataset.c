/* engine/query/dataset.c: from a dataset's stored definition to the table of its files now. */
#include "base/fields.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/function/calendar.h"
#include "engine/plan/make.h"
#include "engine/query/engine_internal.h"
#include "engine/source/partition.h"
#include "engine/source/table.h"
#include "engine/source/table_formats.h"
#include "engine/sql/schema.h"

#define ASPECT_DEFINITION 1
#define PATHS_AT_ONCE 32

enum status dataset_not_found(const struct snapshot *snapshot, const char *name, enum status code,
                              struct error *err)
{
    struct suggestion nearest = {.typed = name};
    for (size_t i = 0; snapshot_dataset_at(snapshot, i); i++)
        suggestion_offer(&nearest, snapshot_dataset_at(snapshot, i)->name);
    for (size_t i = 0; code == STATUS_UNDEFINED_TABLE && snapshot_view_at(snapshot, i); i++)
        suggestion_offer(&nearest, snapshot_view_at(snapshot, i)->name);
    error_set(err, code, "Register it with POST /v1/datasets. SHOW TABLES lists those that exist.",
              "dataset \"%s\" does not exist", name);
    return suggestion_is_likely(&nearest) ? error_hint(err, "Did you mean \"%s\"?", nearest.best)
                                          : code;
}

/* They lie in <home>/datasets/<folder>/, perhaps below partition folders. */
static void list_kept_files(const char *home, const json_t *kept_files, struct arena *arena,
                            struct file_list *files)
{
    for (size_t i = 0; i < json_array_size(kept_files); i++) {
        const json_t *file = json_array_get(kept_files, i);
        const char *path = arena_printf(arena, "%s/%s", home, field_text(file, "path"));
        const char *relative = path + strlen(home) + 1;
        for (int level = 0; level < 2 && strchr(relative, '/'); level++)
            relative = strchr(relative, '/') + 1;
        LIST_PUSH(arena, files,
                  (struct file_stat){path, field_integer(file, "bytes"),
                                     .relative_at = (int)(relative - path)});
    }
}

static bool json_names_url(const json_t *path)
{
    const char *text = json_string_value(json_is_array(path) ? json_array_get(path, 0) : path);
    return text && path_is_url(text) && strncmp(text, "file:", 5) != 0;
}

bool dataset_is_remote(const struct dataset_entry *dataset)
{
    return json_names_url(field_get(dataset->definition, "path"));
}

/* A folder may become a table after it was registered, and then holds deleted rows too. */
static enum status list_plain_files(const struct engine_job *job, const json_t *path,
                                    struct arena *arena, struct file_list *files, struct error *err)
{
    bool passes_log = false;
    TRY(storage_list(job->work, &job->engine->data_roots, json_string_value(path), arena, files,
                     &passes_log, err));
    return passes_log ? refuse_table_formats(job->work, arena, *files, err) : STATUS_OK;
}

struct path_listing {
    const struct engine_job *job;
    const json_t *paths;
    struct file_list *found;
    struct arena *arenas[PATHS_AT_ONCE];
};

static enum status list_path(void *state, size_t task, int lane, struct error *err)
{
    const struct path_listing *listing = state;
    return list_plain_files(listing->job, json_array_get(listing->paths, task),
                            listing->arenas[lane], &listing->found[task], err);
}

enum status dataset_list(const struct engine_job *job, const json_t *path, const json_t *kept_files,
                         struct arena *arena, struct file_list *files, struct error *err)
{
    *files = (struct file_list){0};
    if (kept_files) {
        list_kept_files(job->engine->options->home, kept_files, arena, files);
        return STATUS_OK;
    }
    if (json_is_string(path))
        return list_plain_files(job, path, arena, files, err);
    size_t count = json_array_size(path);
    struct path_listing listing = {job, path, NEW_ARRAY(arena, struct file_list, count)};
    int thread_count = json_names_url(path) ? (int)MIN(count, PATHS_AT_ONCE) : 1;
    for (int i = 0; i < thread_count; i++)
        arena_defer(arena, arena_release, listing.arenas[i] = arena_create(arena->account));
    TRY(remote_run(job->work, count, thread_count, list_path, &listing, err));
    struct map seen = {.arena = arena};
    for (size_t i = 0; i < count; i++) {
        struct file_list found = listing.found[i];
        for (int j = 0; j < found.count; j++) {
            void **slot = map_slot(&seen, found.items[j].path, strlen(found.items[j].path));
            if (!*slot)
                LIST_PUSH(arena, files, found.items[j]);
            *slot = files;
        }
    }
    return STATUS_OK;
}

enum status dataset_time_zone(const json_t *options, const struct time_zone **zone,
                              struct error *err)
{
    const char *name = field_text(options, "time_zone");
    if (name && time_zone_find(name, zone, err) != STATUS_OK)
        return err->code = STATUS_INVALID_OPTION;
    return STATUS_OK;
}

struct template_request {
    const json_t *definition;
    const struct time_zone *session_zone;
};

static enum status parse_definition(void *state, struct cache_item *item, struct error *err)
{
    const struct template_request *request = state;
    const json_t *definition = request->definition;
    struct arena *arena = item->arena;
    json_hold(arena, json_share(definition));
    struct table *table = item->object = NEW(arena, struct table);
    TRY(schema_from_json(arena, field_get(definition, "schema"), &table->schema, err));
    int partition_count = (int)json_array_size(field_get(definition, "partition_columns"));
    table->reading =
        (struct reading){.format = format_find(field_text(definition, "format")),
                         .schema = {table->schema.items, table->schema.count - partition_count},
                         .options = field_get(definition, "options"),
                         .time_zone = request->session_zone};
    table->is_in_session_zone = request->session_zone != NULL;
    TRY(dataset_time_zone(table->reading.options, &table->reading.time_zone, err));
    return reading_prepare(arena, &table->reading, &table->reading_hash, err);
}

/* A table with no files. The cache holds the definition, so its address tells its version. */
static enum status find_template(const struct engine_job *job, const struct dataset_entry *dataset,
                                 const struct time_zone *session_zone, struct arena *arena,
                                 struct table *table, struct error *err)
{
    struct cache_key key = {dataset->name,
                            ASPECT_DEFINITION,
                            {(uintptr_t)dataset->definition, (uintptr_t)session_zone}};
    struct cache_item *item;
    TRY(cache_get(job->engine->cache, SHELF_METADATA, &key, parse_definition,
                  &(struct template_request){dataset->definition, session_zone}, &item, err));
    arena_defer(arena, cache_release, item);
    *table = *(const struct table *)item->object;
    table->schema.room = NULL;
    return STATUS_OK;
}

enum status dataset_schema(const struct engine_job *job, const struct dataset_entry *dataset,
                           struct arena *arena, struct schema *schema, struct error *err)
{
    if (dataset_is_logged(dataset))
        return logged_schema(job, dataset, arena, schema, err);
    struct table template;
    TRY(find_template(job, dataset, NULL, arena, &template, err));
    *schema = template.schema;
    return STATUS_OK;
}

/* Text and the names of folders may give a time with no zone. A columnar file never does. */
static bool follows_session_zone(const struct table *template)
{
    const struct reading *reading = &template->reading;
    if (field_get(reading->options, "time_zone"))
        return false;
    for (int i = reading->format->columnar ? reading->schema.count : 0; i < template->schema.count;
         i++)
        if (type_has_instants(template->schema.items[i].type))
            return true;
    return false;
}

enum status dataset_open(const struct engine_job *job, const struct dataset_entry *dataset,
                         const struct time_zone *session_zone, struct arena *arena,
                         const struct table **table_out, struct error *err)
{
    if (dataset_is_logged(dataset))
        return logged_open(job, dataset, (struct log_point){POINT_NEWEST}, 0, session_zone, arena,
                           table_out, err);
    struct table table;
    struct file_list listed;
    TRY(find_template(job, dataset, NULL, arena, &table, err));
    if (session_zone && follows_session_zone(&table))
        TRY(find_template(job, dataset, session_zone, arena, &table, err));
    const json_t *path = field_get(dataset->definition, "path");
    /* Only Parquet files are made into a table where they lie. */
    if (dataset_list(job, path, dataset->files, arena, &listed, err) ||
        (table.reading.format->columnar &&
         refuse_converted(job->work, &job->engine->data_roots, arena, path, err)))
        return error_prefix(err, "dataset \"%s\"", dataset->name);
    struct table_file *files = NEW_ARRAY(arena, struct table_file, listed.count);
    int inside_count = table.reading.schema.count;
    for (int i = 0; i < listed.count; i++) {
        files[i] = (struct table_file){.stat = listed.items[i], .id = i};
        if (table.schema.count > inside_count)
            TRY(partition_values(arena, &listed.items[i], table.schema.items + inside_count,
                                 table.schema.count - inside_count, table.reading.time_zone,
                                 &files[i].partition_values, err));
    }
    table.dataset = dataset->name;
    table.files = files;
    table.file_count = (size_t)listed.count;
    table.cache = job->engine->cache;
    table.statistics = dataset->statistics;
    *table_out = table_create(arena, &table);
    return STATUS_OK;
}

enum status engine_measure_dataset(const struct engine_job *job,
                                   const struct dataset_entry *dataset, json_t **measures,
                                   struct error *err)
{
    if (dataset_is_logged(dataset))
        return logged_measure(job, dataset, measures, err);
    struct arena *arena = arena_create(&job->work->memory);
    struct file_list files;
    enum status status = dataset_list(job, field_get(dataset->definition, "path"), dataset->files,
                                      arena, &files, err);
    json_int_t bytes = 0;
    for (int i = 0; i < files.count; i++)
        bytes += files.items[i].bytes;
    if (status == STATUS_OK)
        *measures = json_pack("{si sI}", "file_count", files.count, "bytes", bytes);
    arena_destroy(arena);
    return status;
}

struct value_watch {
    struct consumer consumer;
    atomic_bool *has_values; /* For each column. */
};

static enum status watch_for_values(struct consumer *consumer, struct lane *lane,
                                    struct batch *batch, struct error *err)
{
    (void)lane, (void)err;
    struct value_watch *watch = (struct value_watch *)consumer;
    for (int column = 0; column < batch->column_count; column++) {
        for (uint32_t row = 0; row < batch->row_count && !watch->has_values[column]; row++)
            if (!vector_is_null(&batch->columns[column], row))
                watch->has_values[column] = true;
    }
    return STATUS_OK;
}

static void note_columns(const struct table *table, const struct value_watch *watch,
                         struct arena *arena, json_t *findings)
{
    struct name_list empty = {0}, unknown = {0};
    for (int i = 0; i < table->schema.count; i++)
        if (!watch->has_values[i])
            LIST_PUSH(arena, &empty, table->schema.items[i].name);
    table_unknown_columns(table, arena, &unknown);
    if (empty.count)
        json_object_set_new(findings, "empty_columns", names_to_json(empty));
    if (unknown.count)
        json_object_set_new(findings, "unknown_columns", names_to_json(unknown));
}

enum status engine_verify_dataset(const struct engine_job *job, const struct dataset_entry *dataset,
                                  json_t *findings, struct error *err)
{
    struct value_watch watch = {{watch_for_values}};
    struct query *query = query_create(job);
    const struct table *table = NULL;
    enum status status = dataset_open(job, dataset, NULL, query->arena, &table, err);
    if (status == STATUS_OK) {
        struct plan scan = scan_of_table(&query->planning, table);
        query->physical.plan = plan_create(query->arena, &scan);
        watch.has_values = NEW_ARRAY(query->arena, atomic_bool, table->schema.count);
        status = query_execute(query, &watch.consumer, err);
        if (findings)
            note_columns(table, &watch, query->arena, findings);
    }
    query_destroy(query);
    return status;
}
