/* scheduler/upload_job.c: adds a file that was streamed into the home to its dataset, or removes
 * one. Until the commit no snapshot names the file, so no reader sees a part of it. */
#include "base/text.h"
#include "engine/storage/output.h"
#include "scheduler/kinds.h"

const char *dataset_file_name(const json_t *file)
{
    return strrchr(field_text(file, "path"), '/') + 1;
}

static json_t *files_without(struct job *job, const json_t *files, const char *name)
{
    json_t *others = json_hold(job->arena, json_array()), *file;
    size_t i;
    json_array_foreach (files, i, file)
        if (strcmp(dataset_file_name(file), name) != 0)
            json_array_append_new(others, json_share(file));
    return others;
}

enum status dataset_check_in_home(const struct dataset_entry *dataset, struct error *err)
{
    if (dataset->files)
        return STATUS_OK;
    return error_set(err, STATUS_CONFLICT,
                     "Registered files are never touched. Use a dataset of another name.",
                     "dataset \"%s\" is registered from a path", dataset->name);
}

static bool shares_a_column(const json_t *a_columns, const json_t *b_columns)
{
    size_t i, j;
    json_t *a, *b;
    json_array_foreach (a_columns, i, a)
        json_array_foreach (b_columns, j, b)
            if (name_equal(field_text(a, "name"), field_text(b, "name")))
                return true;
    return false;
}

static enum status check_kind(struct job *job, const struct dataset_entry *dataset,
                              struct error *err)
{
    const char *name = field_text(job->request, "file");
    const char *format_name = field_text(dataset->definition, "format");
    const struct format *format = format_for_path(name);
    if (format && format != format_find(format_name) && !field_get(dataset->request, "format"))
        return error_set(err, STATUS_BAD_FILE, "Upload it to a dataset of another name.",
                         "file \"%s\" is %s, and dataset \"%s\" is %s", name, format->name,
                         dataset->name, format_name);
    if (json_array_size(field_get(dataset->definition, "partition_columns")))
        return error_set(err, STATUS_BAD_FILE, "Upload it to another dataset, then use INSERT.",
                         "dataset \"%s\" is partitioned, and an upload has no partition",
                         dataset->name);
    return STATUS_OK;
}

/* A file of other columns would read, without an error, as rows of NULLs. */
static enum status check_columns(struct job *job, const struct dataset_entry *dataset,
                                 struct error *err)
{
    json_t *own, *source = json_pack("{sO sO*}", "format", field_get(dataset->definition, "format"),
                                     "options", field_get(dataset->definition, "options"));
    json_hold(job->arena, source);
    if (field_get(dataset->request, "schema"))
        return STATUS_OK;
    /* Reading the whole file has described a fault in it better. */
    enum status status = engine_infer_dataset(&job->context, source, dataset->files, &own, err);
    if (status != STATUS_OK)
        return failure_is_lasting(status) ? STATUS_OK : status;
    if (shares_a_column(field_get(json_hold(job->arena, own), "schema"),
                        field_get(dataset->definition, "schema")))
        return STATUS_OK;
    return error_set(err, STATUS_BAD_FILE, "Upload it to a dataset of another name.",
                     "file \"%s\" has none of the columns of dataset \"%s\"",
                     field_text(job->request, "file"), dataset->name);
}

/* Any value shows that the file has one of the columns, which spares inferring its own. */
static enum status check_content(struct job *job, const struct dataset_entry *dataset, bool is_new,
                                 json_t *findings, struct error *err)
{
    struct error fault;
    enum status status = engine_verify_dataset(&job->context, dataset, findings, &fault);
    bool has_values = json_array_size(field_get(findings, "empty_columns")) <
                      json_array_size(field_get(dataset->definition, "schema"));
    if (!is_new && !has_values && (status == STATUS_OK || failure_is_lasting(status)))
        TRY(check_columns(job, dataset, err));
    if (status != STATUS_OK)
        *err = fault;
    return status;
}

static enum status sync_upload(struct job *job, struct error *err)
{
    char *path = (char *)job_home_path(job, field_text(job->request, "path"));
    /* The file syncs as a folder does. Then come its own folder and that of all datasets. */
    for (int i = 0; i < 3; i++, *strrchr(path, '/') = '\0')
        TRY(folder_sync(path, err));
    return STATUS_OK;
}

static enum status add_upload(struct job *job, struct error *err)
{
    const json_t *request = job->request;
    TRY(job_check_no_view(job, err));
    const struct dataset_entry *existing =
        snapshot_find_dataset(job->context.snapshot, job_subject_name(job));
    json_t *new_files =
        json_hold(job->arena, json_pack("[{sO sO}]", "path", field_get(request, "path"), "bytes",
                                        field_get(request, "bytes")));
    struct dataset_entry dataset = {.name = job_subject_name(job),
                                    .request = field_get(request, "source")};
    if (existing) {
        TRY(dataset_check_in_home(existing, err));
        if (json_object_size(dataset.request) && !json_equal(dataset.request, existing->request))
            return error_set(err, STATUS_CONFLICT,
                             "Leave out format, options and schema, or change them with PUT "
                             "/v1/datasets/{name}.",
                             "dataset \"%s\" exists with another definition", existing->name);
        TRY(check_kind(job, existing, err));
        dataset = *existing;
    } else {
        json_t *definition;
        TRY(engine_infer_dataset(&job->context, dataset.request, new_files, &definition, err));
        dataset.definition = json_hold(job->arena, definition);
    }
    const json_t *old_files = dataset.files;
    dataset.files = new_files;
    json_t *findings = json_hold(job->arena, json_object());
    TRY(check_content(job, &dataset, !existing, findings, err));
    TRY(sync_upload(job, err));
    json_t *files = files_without(job, old_files, field_text(request, "file"));
    bool created = json_array_size(files) == json_array_size(old_files);
    json_array_extend(files, new_files);
    dataset.files = files;
    return dataset_commit(job, &dataset, created, findings, err);
}

static void remove_part(char *text, const char *part, size_t bytes)
{
    char *found = memmem(text, strlen(text), part, bytes);
    if (found)
        memmove(found, found + bytes, strlen(found + bytes) + 1);
}

/* An error names the file as its sender did, since the place that it had in the home is gone. */
static enum status run_upload(struct job *job, struct error *err)
{
    enum status status = add_upload(job, err);
    if (status != STATUS_OK) {
        const char *path = job_home_path(job, field_text(job->request, "path"));
        size_t folder_bytes = strrchr(path, '/') + 1 - path;
        remove_part(err->message, path, folder_bytes);
        remove_part(err->file, path, folder_bytes);
    }
    return status;
}

static void remove_upload(struct job *job)
{
    catalog_remove_path(job->catalog, field_text(job->request, "path"));
}

static enum status run_delete_file(struct job *job, struct error *err)
{
    const char *name = field_text(job->request, "file");
    const struct dataset_entry *existing;
    TRY(dataset_find(job->context.snapshot, job_subject_name(job), &existing, err));
    TRY(dataset_check_in_home(existing, err));
    struct dataset_entry dataset = *existing;
    dataset.files = files_without(job, existing->files, name);
    if (json_array_size(dataset.files) == json_array_size(existing->files))
        return error_set(err, STATUS_NOT_FOUND, "GET /v1/datasets/{name} lists its files.",
                         "dataset \"%s\" has no file \"%s\"", dataset.name, name);
    return dataset_commit(job, &dataset, false, NULL, err);
}

const struct job_kind upload_job = {"upload",          CLASS_CHANGE,
                                    SUBJECT_DATASET,   .never_again = true,
                                    .run = run_upload, .tidy = remove_upload};
const struct job_kind delete_file_job = {"delete_file", CLASS_CHANGE, SUBJECT_DATASET,
                                         .run = run_delete_file};
