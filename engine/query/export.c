/* engine/query/export.c: writes a query's rows to a file or an object that the request names. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/query/write_internal.h"
#include "engine/storage/copy.h"

struct exporting {
    const struct engine_job *job;
    const struct query_request *request;
    const char *folder, *path, *temporary_path;
    struct sink_options options;
    int64_t row_count, bytes;
};

static enum status resolve_output(const struct engine *engine, const char *path,
                                  struct arena *arena, const char **resolved, struct error *err)
{
    struct storage_roots roots = {engine->options->write_roots, engine->options->home};
    return storage_resolve(&roots, path, arena, resolved, err);
}

/* The file is made beside those that spill, and uploaded once it is whole. */
static enum status locate_object(const struct engine *engine, const char *path, const char *unique,
                                 struct arena *arena, struct exporting *exporting,
                                 struct error *err)
{
    TRY(resolve_output(engine, path, arena, &exporting->path, err));
    exporting->folder = engine->spill_folder;
    exporting->temporary_path = path_join(arena, exporting->folder, unique);
    return STATUS_OK;
}

/* The part of the folder that exists is resolved and checked; the rest must be plain names. */
static enum status locate_output(const struct engine *engine, const char *path, const char *unique,
                                 struct arena *arena, struct exporting *exporting,
                                 struct error *err)
{
    bool names_folder = !*path_name(path) || strcmp(path_name(path), ".") == 0 ||
                        strcmp(path_name(path), "..") == 0;
    TRY(path_resolve(arena, NULL, path, &path, err));
    if (names_folder || (path_is_url(path) && !path_parent(arena, path)))
        return error_set(err, STATUS_BAD_REQUEST, "End the path with a file's name.",
                         "cannot write to \"%s\"", path);
    if (path_is_url(path))
        return locate_object(engine, path, unique, arena, exporting, err);
    const char *name = path_name(path);
    char *folder =
        arena_printf(arena, "%s%.*s.", path[0] == '/' ? "" : "./", (int)(name - path), path);
    const char *missing = "", *resolved;
    bool climbs = false;
    for (char *cut; access(folder, F_OK) != 0 && (cut = strrchr(folder, '/')); *cut = '\0') {
        climbs |= strcmp(cut, "/..") == 0;
        if (cut[1] && strcmp(cut, "/.") != 0)
            missing = arena_printf(arena, "%s%s", cut, missing);
    }
    if (climbs ||
        resolve_output(engine, *folder ? folder : "/", arena, &resolved, err) != STATUS_OK)
        return error_set(err, STATUS_FORBIDDEN,
                         engine->options->write_roots.count
                             ? "Name a file under a folder given by --write-root. A relative path "
                               "starts from the service's working directory."
                             : "Start the service with --write-root FOLDER, or download the rows "
                               "with ?format=csv or ?format=parquet.",
                         "\"%s\" lies outside the write roots", path);
    exporting->folder = arena_printf(arena, "%s%s", resolved, missing);
    exporting->path = arena_printf(arena, "%s/%s", exporting->folder, name);
    exporting->temporary_path =
        arena_printf(arena, "%s/.lakedex-%s.tmp", exporting->folder, unique);
    return STATUS_OK;
}

static enum status choose_format(const json_t *output, struct sink_options *options,
                                 struct error *err)
{
    const char *path = field_text(output, "path"), *named = field_text(output, "format");
    const char *extension = strrchr(path, '.') ? strrchr(path, '.') : "";
    const struct format *implied = format_for_path(path);
    if (!named && strcasecmp(extension, ".xlsx") == 0)
        return error_set(err, STATUS_UNSUPPORTED,
                         "Leave out \"output\", and save the reply to ?format=xlsx.",
                         "cannot write a workbook to a path");
    if (!named && !implied)
        return error_set(err, STATUS_INVALID_OPTION, "Give \"format\": parquet, csv or json.",
                         "the name \"%s\" does not tell the format", path);
    options->format = !named ? implied->name : strcasecmp(named, "ndjson") == 0 ? "json" : named;
    options->delimiter = strcasecmp(extension, ".tsv") == 0 || strcasecmp(extension, ".tab") == 0
                             ? '\t'
                         : strcasecmp(extension, ".psv") == 0 ? '|'
                                                              : ',';
    options->parquet.compression = field_text(output, "compression");
    if (strcasecmp(options->format, "parquet") != 0 &&
        (options->parquet.compression || path_is_compressed(path)))
        return error_set(err, STATUS_UNSUPPORTED, "Write plain text, or Parquet.",
                         "cannot write compressed text");
    return STATUS_OK;
}

static enum status store_in_sink(void *sink, struct batch_list batches, struct error *err)
{
    return sink_write(sink, batches, err);
}

static enum status export_query(struct exporting *exporting, struct query *query, struct error *err)
{
    if (query->statement.kind != STATEMENT_QUERY)
        return error_set(err, STATUS_INVALID_QUERY, NULL, "only a query can have an \"output\"");
    struct schema schema = query_schema(query);
    struct sink *sink;
    exporting->options.time_zone = query->session.time_zone;
    TRY(folder_create(exporting->folder, err));
    TRY(sink_begin(exporting->job->work, schema, &exporting->options, exporting->temporary_path,
                   NULL, &sink, err));
    /* A link may have taken the folder's place while the query was planned. */
    const char *resolved;
    if ((path_is_url(exporting->path) ||
         resolve_output(exporting->job->engine, exporting->temporary_path, query->arena, &resolved,
                        err) == STATUS_OK) &&
        query_store(query, schema, NULL, store_in_sink, sink, &exporting->row_count, err) ==
            STATUS_OK)
        return sink_commit(sink, &exporting->bytes, err);
    sink_abort(sink);
    return err->code;
}

static enum status attempt_export(void *state, struct error *err)
{
    struct exporting *exporting = state;
    struct query *query;
    TRY(query_prepare(exporting->job, exporting->request, &query, err));
    enum status status = export_query(exporting, query, err);
    query_destroy(query);
    return status;
}

static enum status output_exists(const char *path, struct error *err)
{
    return error_set(err, STATUS_CONFLICT, "Add \"mode\": \"overwrite\" to replace it.",
                     "file \"%s\" already exists", path);
}

static enum status export_object(struct exporting *exporting, bool overwrites, struct arena *arena,
                                 struct error *err)
{
    struct work *work = exporting->job->work;
    struct storage_roots roots = {exporting->job->engine->options->write_roots};
    struct copy copy = {.to = exporting->path,
                        .replaces = overwrites,
                        .home = exporting->job->engine->options->home};
    /* A key that may only write can't look, but the store checks again. */
    if (!overwrites && storage_stat(work, &roots, copy.to, arena, &copy.from, err) == STATUS_OK)
        return output_exists(copy.to, err);
    TRY(with_restarts(work, attempt_export, exporting, err));
    copy.from = (struct file_stat){exporting->temporary_path, exporting->bytes};
    enum status status = storage_copy(work, (struct copy_list){&copy, 1}, err);
    unlink(exporting->temporary_path);
    return status == STATUS_CONFLICT ? output_exists(copy.to, err) : status;
}

static enum status export_to(struct exporting *exporting, const json_t *output, const char *unique,
                             struct arena *arena, struct error *err)
{
    int overwrites = false;
    if (field_text(output, "mode"))
        TRY(field_choose("the output's mode", field_text(output, "mode"),
                         (const char *[]){"error", "overwrite", NULL}, &overwrites, err));
    TRY(locate_output(exporting->job->engine, field_text(output, "path"), unique, arena, exporting,
                      err));
    TRY(choose_format(output, &exporting->options, err));
    if (path_is_url(exporting->path))
        return export_object(exporting, overwrites, arena, err);
    if (!overwrites && access(exporting->path, F_OK) == 0)
        return output_exists(exporting->path, err);
    TRY(with_restarts(exporting->job->work, attempt_export, exporting, err));
    /* Unlike a rename, a link never replaces a file that appeared meanwhile. */
    enum status status = STATUS_OK;
    if ((overwrites ? rename : link)(exporting->temporary_path, exporting->path) != 0)
        status = errno == EEXIST
                     ? output_exists(exporting->path, err)
                     : error_from_errno(err, "could not write file \"%s\"", exporting->path);
    unlink(exporting->temporary_path);
    TRY(status);
    return folder_sync(exporting->folder, err);
}

enum status engine_export(const struct engine_job *job, const struct query_request *request,
                          const json_t *output, const char *unique, struct written *written,
                          struct error *err)
{
    struct arena *arena = arena_create(&job->work->memory);
    struct exporting exporting = {job, request};
    enum status status = export_to(&exporting, output, unique, arena, err);
    if (status == STATUS_OK)
        *written = (struct written){.files = json_pack("[s]", exporting.path),
                                    .row_count = exporting.row_count};
    arena_destroy(arena);
    return status;
}

void engine_export_tidy(struct engine *engine, const json_t *output, const char *unique)
{
    struct arena *arena = arena_create(NULL);
    struct exporting exporting = {0};
    struct error ignored;
    if (locate_output(engine, field_text(output, "path"), unique, arena, &exporting, &ignored) ==
        STATUS_OK)
        unlink(exporting.temporary_path);
    arena_destroy(arena);
}
