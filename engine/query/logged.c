/* engine/query/logged.c: datasets that are tables with a log. Their schema is the log's, at the
 * version that is read; the definition only shows what it was at registration. */
#include "base/json.h"
#include "engine/query/engine_internal.h"
#include "engine/source/log/snapshot.h"
#include "engine/source/log/zoneless.h"
#include "engine/source/table.h"
#include "engine/sql/schema.h"
#include "engine/storage/path.h"

static const struct log_format *format_of(const json_t *definition)
{
    const char *name = field_text(definition, "format");
    return name ? log_format_find(name) : NULL;
}

bool dataset_is_logged(const struct dataset_entry *dataset)
{
    return format_of(dataset->definition) != NULL;
}

static enum status start_request(const struct engine_job *job, const char *path,
                                 struct arena *arena, struct log_request *request,
                                 struct error *err)
{
    *request = (struct log_request){job->work, &job->engine->data_roots, job->engine->cache, arena};
    TRY(path_resolve(arena, NULL, path, &path, err));
    return storage_resolve(request->roots, path, arena, &request->path, err);
}

static enum status read_options(const json_t *options, const struct log_format *format,
                                struct log_request *request, struct error *err)
{
    const char *zone = format->takes_time_zone ? field_text(options, "time_zone") : NULL;
    request->has_time_zone = zone != NULL;
    if (json_object_size(options) > request->has_time_zone)
        return error_set(err, STATUS_INVALID_OPTION,
                         "To read an earlier version, use VERSION AS OF in a query or a view.",
                         "%s table takes no options%s", format->title,
                         format->takes_time_zone ? " but the name of a \"time_zone\"" : "");
    return dataset_time_zone(options, &request->time_zone, err);
}

static enum status open_snapshot(const struct engine_job *job, const struct dataset_entry *dataset,
                                 struct log_point point, struct arena *arena,
                                 struct log_request *request, const struct log_snapshot **snapshot,
                                 struct error *err)
{
    const struct log_format *format = format_of(dataset->definition);
    enum status status =
        start_request(job, field_text(dataset->definition, "path"), arena, request, err);
    request->point = point;
    if (status == STATUS_OK)
        status = read_options(field_get(dataset->definition, "options"), format, request, err);
    if (status == STATUS_OK)
        status = format->open(request, snapshot, err);
    return status == STATUS_OK ? status : error_prefix(err, "dataset \"%s\"", dataset->name);
}

/* Opens the snapshot again if its constants turn out to be in the session's zone. */
static enum status settle_zone(struct log_request *request, const struct time_zone *session_zone,
                               const struct log_snapshot **snapshot, struct error *err)
{
    const struct log_snapshot *in_utc = *snapshot;
    TRY(zoneless_choose(&in_utc->zoneless, session_zone, &request->time_zone, err));
    if (!(request->has_time_zone = request->time_zone))
        return STATUS_OK;
    TRY(in_utc->format->open(request, snapshot, err));
    if ((*snapshot)->version == in_utc->version)
        return STATUS_OK;
    return error_set(err, STATUS_FILE_CHANGED, "Send the request again.",
                     "the table changed while it was being opened");
}

enum status logged_schema(const struct engine_job *job, const struct dataset_entry *dataset,
                          struct arena *arena, struct schema *schema, struct error *err)
{
    const struct log_snapshot *snapshot;
    TRY(open_snapshot(job, dataset, (struct log_point){POINT_NEWEST}, arena,
                      &(struct log_request){0}, &snapshot, err));
    *schema = snapshot_table(snapshot).schema;
    return STATUS_OK;
}

enum status logged_open(const struct engine_job *job, const struct dataset_entry *dataset,
                        struct log_point point, int as_of, const struct time_zone *session_zone,
                        struct arena *arena, const struct table **table_out, struct error *err)
{
    const struct log_snapshot *snapshot;
    if (!dataset_is_logged(dataset))
        return error_set(err, STATUS_UNSUPPORTED, "Only Delta Lake and Iceberg tables keep them.",
                         "dataset \"%s\" has no earlier versions for AS OF to read", dataset->name);
    struct log_request request;
    TRY(open_snapshot(job, dataset, point, arena, &request, &snapshot, err));
    if (settle_zone(&request, session_zone, &snapshot, err) != STATUS_OK)
        return error_prefix(err, "dataset \"%s\"", dataset->name);
    struct table table = snapshot_table(snapshot);
    table.dataset = dataset->name;
    table.cache = job->engine->cache;
    table.as_of = as_of;
    table.statistics = as_of ? NULL : dataset->statistics;
    *table_out = table_create(arena, &table);
    return STATUS_OK;
}

static void describe_columns(struct arena *arena, const struct log_snapshot *snapshot, json_t *into)
{
    json_object_set_new(into, "schema", schema_to_json(arena, snapshot->columns.schema));
    json_object_set_new(into, "partition_columns", names_to_json(snapshot->partition_columns));
}

static json_t *measure(struct arena *arena, const struct log_snapshot *snapshot)
{
    json_int_t bytes = 0;
    for (size_t i = 0; i < snapshot->file_count; i++)
        bytes += snapshot->files[i].stat.bytes;
    /* A snapshot id has more digits than JavaScript's numbers hold. */
    json_t *measures =
        json_pack("{sI sI ss}", "file_count", (json_int_t)snapshot->file_count, "bytes", bytes,
                  "version", arena_printf(arena, "%lld", (long long)snapshot->version));
    describe_columns(arena, snapshot, measures);
    return measures;
}

enum status logged_measure(const struct engine_job *job, const struct dataset_entry *dataset,
                           json_t **measures, struct error *err)
{
    struct arena *arena = arena_create(&job->work->memory);
    const struct log_snapshot *snapshot;
    enum status status = open_snapshot(job, dataset, (struct log_point){POINT_NEWEST}, arena,
                                       &(struct log_request){0}, &snapshot, err);
    if (status == STATUS_OK)
        *measures = measure(arena, snapshot);
    arena_destroy(arena);
    return status;
}

static enum status check_schema(const json_t *request, const struct log_format *format,
                                const json_t *definition, struct error *err)
{
    const json_t *schema = field_get(request, "schema");
    if (json_array_size(schema) > 0 && !json_equal(schema, field_get(definition, "schema")))
        return error_set(err, STATUS_INVALID_SCHEMA, "Leave out \"schema\".",
                         "the schema of %s table comes from its log", format->title);
    return STATUS_OK;
}

/* Looking for a log below one would take requests that its store or server may well refuse. */
static bool is_plain_object(const struct log_request *request)
{
    const char *path = request->path;
    struct file_stat file;
    struct error ignored;
    if (!path_is_url(path) || strstr(path_name(path), ".metadata.json"))
        return false;
    if (!path_is_s3(path))
        return format_for_path(path) || strchr(path, '?');
    return storage_stat(request->work, request->roots, path, request->arena, &file, &ignored) ==
               STATUS_OK &&
           file.bytes > 0;
}

enum status logged_register(const struct engine_job *job, const json_t *request,
                            struct arena *arena, json_t *definition, bool *is_logged,
                            struct error *err)
{
    const struct log_format *format = format_of(request);
    const char *path = field_text(definition, "path");
    struct log_request opening;
    struct error ignored;
    *is_logged = format != NULL;
    if (format && !path)
        return error_set(err, STATUS_BAD_REQUEST, NULL, "the path of %s table must be one folder",
                         format->title);
    if (format)
        TRY(start_request(job, path, arena, &opening, err));
    /* What is wrong with a path that can't be resolved, if it isn't a glob, comes up in listing. */
    else if (path && !field_get(request, "format") &&
             start_request(job, path, arena, &opening, &ignored) == STATUS_OK &&
             !is_plain_object(&opening))
        TRY(log_format_detect(&opening, &format, err));
    if (!format)
        return STATUS_OK;
    *is_logged = true;
    const struct log_snapshot *snapshot;
    json_t *options = field_get(request, "options");
    TRY(read_options(options, format, &opening, err));
    TRY(format->open(&opening, &snapshot, err));
    json_object_set_new(definition, "format", json_string(format->name));
    json_object_set_new(definition, "options", options ? json_deep_copy(options) : json_object());
    describe_columns(arena, snapshot, definition);
    return check_schema(request, format, definition, err);
}
