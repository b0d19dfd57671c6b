/* engine/query/infer.c: registering a dataset: settling its format, options and schema. */
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fields.h"
#include "engine/query/engine_internal.h"
#include "engine/source/partition.h"
#include "engine/source/table.h"
#include "engine/source/table_formats.h"
#include "engine/source/text/survey.h"
#include "engine/sql/schema.h"
#include "engine/storage/glob.h"

#define MAX_FETCHED_FILES 1024

struct registration {
    const struct engine_job *job;
    const json_t *request, *kept_files;
    struct arena *arena;
    json_t **definition;
};

/* A relative path starts from the working directory or, if that leads outside the roots, from the
 * first root that has it. If none does, it is missing from the first that could. */
static const char *anchor_path(const struct storage_roots *roots, struct arena *arena,
                               const char *working_folder, const char *relative)
{
    const char *path = path_join(arena, working_folder, relative), *resolved;
    struct error ignored;
    if (storage_resolve(roots, path, arena, &resolved, &ignored) != STATUS_FORBIDDEN)
        return path;
    struct glob glob;
    const char *plain =
        strpbrk(relative, GLOB_CHARACTERS) ? glob_split(arena, relative, &glob) : relative;
    const char *missing = NULL;
    for (int i = 0; i < roots->allowed.count; i++) {
        const char *root = roots->allowed.items[i];
        if (path_is_url(root))
            continue;
        enum status status =
            storage_resolve(roots, path_join(arena, root, plain), arena, &resolved, &ignored);
        if (status == STATUS_OK)
            return path_join(arena, root, relative);
        if (status != STATUS_FORBIDDEN && !missing)
            missing = path_join(arena, root, relative);
    }
    return missing ? missing : path;
}

/* A stored path must mean the same after a restart from another folder. */
static enum status absolute_path(const struct registration *registration, const json_t *path,
                                 json_t **out, struct error *err)
{
    const char *text = json_string_value(path);
    char folder[PATH_MAX];
    if (!text || !text[0])
        return error_set(err, STATUS_BAD_REQUEST, NULL,
                         "field \"path\" must be a file, a folder or a glob, or a list of them");
    if (text[0] != '/' && !path_is_url(text) && strncmp(text, "file:/", 6) != 0) {
        if (!getcwd(folder, sizeof folder))
            return error_from_errno(err, "could not find the working directory");
        text = anchor_path(&registration->job->engine->data_roots, registration->arena, folder,
                           text + (strncmp(text, "./", 2) ? 0 : 2));
    }
    *out = json_string(text);
    return *out ? STATUS_OK
                : error_set(err, STATUS_BAD_REQUEST, "Give an absolute path.",
                            "the working directory's name is not UTF-8");
}

static enum status settle_path(const struct registration *registration, json_t *definition,
                               struct error *err)
{
    const json_t *given = field_get(registration->request, "path");
    json_t *path = NULL;
    if (registration->kept_files)
        return STATUS_OK;
    if (json_array_size(given) == 0) {
        TRY(absolute_path(registration, given, &path, err));
        json_object_set_new(definition, "path", path);
        return STATUS_OK;
    }
    json_t *paths = json_array();
    json_object_set_new(definition, "path", paths);
    for (size_t i = 0; i < json_array_size(given); i++) {
        TRY(absolute_path(registration, json_array_get(given, i), &path, err));
        json_array_append_new(paths, path);
    }
    return STATUS_OK;
}

struct name_list engine_format_names(struct arena *arena)
{
    struct name_list names = {0};
    format_append_names(arena, &names);
    log_format_append_names(arena, &names);
    return names;
}

static const char *hint_at_formats(struct arena *arena)
{
    struct buffer list = {0};
    buffer_append_names(&list, engine_format_names(arena), " or ");
    return arena_printf(arena, "Set \"format\" to %s.", buffer_finish(&list, arena));
}

static enum status choose_format(struct arena *arena, const char *name, struct file_list files,
                                 const struct format **format, struct error *err)
{
    const char *hint = hint_at_formats(arena);
    if (name) {
        *format = format_find(name);
        return *format ? STATUS_OK
                       : error_set(err, STATUS_INVALID_OPTION, hint,
                                   "format \"%s\" is not supported", name);
    }
    TRY(format_for_file(&files.items[0], format, err));
    for (int i = 1; i < files.count; i++) {
        const struct format *other;
        TRY(format_for_file(&files.items[i], &other, err));
        if (other != *format)
            return error_set(
                err, STATUS_BAD_REQUEST,
                "Name only the data files, with a glob such as folder/*.csv, or set \"format\".",
                "the path holds files of different kinds, such as \"%s\" and \"%s\"",
                files.items[0].path, files.items[i].path);
    }
    return *format
               ? STATUS_OK
               : error_set(err, STATUS_BAD_REQUEST,
                           arena_printf(arena, "%s Or give it an extension, such as .csv.", hint),
                           "the name of file \"%s\" doesn't tell its format", files.items[0].path);
}

/* Whether the user chose the files one by one, with no folder or glob. */
static bool names_each_file(struct arena *arena, const json_t *paths, struct file_list files)
{
    struct map objects = {.arena = arena};
    for (int i = 0; i < files.count; i++) {
        if (path_is_url(files.items[i].path))
            *map_slot(&objects, files.items[i].path, strlen(files.items[i].path)) = &objects;
    }
    for (size_t i = 0; paths && i < MAX(json_array_size(paths), 1); i++) {
        const char *path =
            json_string_value(json_is_array(paths) ? json_array_get(paths, i) : paths);
        struct stat info;
        path_resolve(arena, NULL, path, &path, NULL);
        if (path_is_url(path) ? !map_get(&objects, path, strlen(path))
                              : stat(path, &info) != 0 || !S_ISREG(info.st_mode))
            return false;
    }
    return true;
}

/* Starts on what inference will read of remote files: the footers, or the text that it surveys. */
static void fetch_for_inference(struct arena *arena, const struct format *format,
                                struct file_list files)
{
    for (int i = 0; i < MIN(files.count, MAX_FETCHED_FILES); i++) {
        const struct file_stat *file = &files.items[i];
        struct byte_range all = {0, file->bytes};
        bool is_surveyed =
            !format->columnar && (size_t)file->bytes <= text_survey_bytes / files.count;
        struct fetch *fetch = is_surveyed ? fetch_start(file, (struct byte_ranges){&all, 1})
                                          : fetch_edge(file, format->columnar);
        if (fetch)
            arena_defer(arena, fetch_release, fetch);
    }
}

static enum status run_format(const struct registration *registration, const struct format *format,
                              struct schema declared, struct schema folders,
                              struct inference *inference, struct error *err)
{
    const json_t *options = field_get(registration->request, "options");
    inference->options =
        json_hold(registration->arena, options ? json_deep_copy(options) : json_object());
    const struct time_zone *zone;
    TRY(dataset_time_zone(options, &zone, err));
    /* A format that has no use for a zone refuses it, unless the folders have. */
    for (int i = 0; format->columnar && i < folders.count; i++)
        if (type_has_instants(folders.items[i].type))
            json_object_del(inference->options, "time_zone");
    inference->schema = declared;
    inference->notes = NULL;
    TRY(format->infer(inference, err));
    if (field_get(options, "time_zone"))
        json_object_set_new(inference->options, "time_zone",
                            json_share(field_get(options, "time_zone")));
    if (inference->schema.count > SOURCE_MAX_COLUMNS)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL, "the files have more than %d columns",
                         SOURCE_MAX_COLUMNS);
    return STATUS_OK;
}

/* Whether every file's folders give a value of that column, exactly. */
static bool folders_give(struct arena *arena, struct file_list files, const struct field *column)
{
    enum type_id id = column->type->id;
    bool gives =
        type_is_integer(column->type) || id == TYPE_STRING || id == TYPE_DATE || id == TYPE_BOOLEAN;
    for (int i = 0; gives && i < files.count; i++) {
        struct arena_mark mark = arena_mark(arena);
        struct schema named = partitions_infer(arena, (struct file_list){&files.items[i], 1});
        const struct value *values;
        struct error ignored;
        gives = fields_find(named.items, named.count, column->name) >= 0 &&
                partition_values(arena, &files.items[i], column, 1, NULL, &values, &ignored) ==
                    STATUS_OK;
        arena_rewind(arena, mark);
    }
    return gives;
}

/* Writers differ on whether files repeat their partition columns, so as in Spark the folders are
 * trusted. The files only tell the type. */
static void prefer_folders(struct inference *inference, struct schema found)
{
    struct schema inside = {0};
    for (int i = 0; i < inference->schema.count; i++) {
        const struct field *column = &inference->schema.items[i];
        int at = fields_find(found.items, found.count, column->name);
        bool is_only_column = inside.count == 0 && i + 1 == inference->schema.count;
        if (at >= 0 && !is_only_column &&
            folders_give(inference->arena, inference->files, column)) {
            found.items[at] = *column;
            continue;
        }
        if (inference->notes)
            inference->notes[inside.count] = inference->notes[i];
        LIST_PUSH(inference->arena, &inside, *column);
    }
    inference->schema = inside;
}

/* A declared column that folders name too is a partition column, unless the files turn out to need
 * it. */
static enum status infer_columns(const struct registration *registration,
                                 const struct format *format, struct inference *inference,
                                 struct schema *partitions, struct error *err)
{
    struct arena *arena = registration->arena;
    struct schema declared, inside = {0}, found = partitions_infer(arena, inference->files);
    TRY(schema_from_json(arena, field_get(registration->request, "schema"), &declared, err));
    for (int i = 0; i < declared.count; i++) {
        int at = fields_find(found.items, found.count, declared.items[i].name);
        if (at >= 0)
            found.items[at] = declared.items[i];
        else
            LIST_PUSH(arena, &inside, declared.items[i]);
    }
    enum status status = run_format(registration, format, inside, found, inference, err);
    if (status != STATUS_OK && status_fault(status) == FAULT_REQUEST &&
        inside.count < declared.count)
        status = run_format(registration, format, declared, found, inference, err);
    TRY(status);
    if (declared.count == 0)
        prefer_folders(inference, found);
    for (int i = 0; i < found.count; i++) {
        if (fields_find(inference->schema.items, inference->schema.count, found.items[i].name) < 0)
            LIST_PUSH(arena, partitions, found.items[i]);
    }
    for (int i = 0; partitions->count > 0 && i < inference->files.count; i++) {
        const struct value *values;
        TRY(partition_values(arena, &inference->files.items[i], partitions->items,
                             partitions->count, NULL, &values, err));
    }
    return STATUS_OK;
}

static void describe_columns(struct arena *arena, const struct inference *inference,
                             struct schema partitions, json_t *definition)
{
    json_t *columns = schema_to_json(arena, inference->schema);
    for (int i = 0; inference->notes && i < inference->schema.count; i++) {
        if (inference->notes[i])
            json_object_set_new(json_array_get(columns, (size_t)i), "note",
                                json_string(inference->notes[i]));
    }
    json_object_set_new(definition, "options", json_share(inference->options));
    json_object_set_new(definition, "schema", columns);
    if (partitions.count == 0)
        return;
    json_t *more = schema_to_json(arena, partitions), *names = json_array();
    json_array_extend(columns, more);
    json_release(more);
    for (int i = 0; i < partitions.count; i++)
        json_array_append_new(names, json_string(partitions.items[i].name));
    json_object_set_new(definition, "partition_columns", names);
}

static enum status attempt_registration(void *state, struct error *err)
{
    const struct registration *registration = state;
    struct arena *arena = registration->arena;
    json_t *definition = json_hold(arena, json_object());
    TRY(settle_path(registration, definition, err));
    bool is_logged;
    TRY(logged_register(registration->job, registration->request, arena, definition, &is_logged,
                        err));
    if (is_logged) {
        *registration->definition = json_share(definition);
        return STATUS_OK;
    }
    struct inference inference = {.work = registration->job->work, .arena = arena};
    TRY(dataset_list(registration->job, field_get(definition, "path"), registration->kept_files,
                     arena, &inference.files, err));
    if (inference.files.count == 0)
        return error_set(err, STATUS_PATH_NOT_FOUND,
                         "Check the path and any glob in it. Empty files, documents, backups, and "
                         "names that start with a dot or an underscore are skipped.",
                         "the path names no data files");
    const char *format_name = field_text(registration->request, "format");
    const struct format *format;
    if (!names_each_file(arena, field_get(definition, "path"), inference.files))
        TRY(refuse_table_formats(inference.work, arena, inference.files, err));
    TRY(choose_format(arena, format_name, inference.files, &format, err));
    fetch_for_inference(arena, format, inference.files);
    struct schema partitions = {0};
    TRY(infer_columns(registration, format, &inference, &partitions, err));
    json_object_set_new(definition, "format", json_string(format->name));
    describe_columns(arena, &inference, partitions, definition);
    *registration->definition = json_share(definition);
    return STATUS_OK;
}

enum status engine_infer_dataset(const struct engine_job *job, const json_t *request,
                                 const json_t *files, json_t **definition, struct error *err)
{
    struct registration registration = {job, request, files, arena_create(&job->work->memory),
                                        definition};
    enum status status = with_restarts(job->work, attempt_registration, &registration, err);
    arena_destroy(registration.arena);
    return status;
}
