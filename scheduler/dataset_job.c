/* scheduler/dataset_job.c: registers, analyzes and forgets datasets. Jobs on one name run in turn,
 * so the dataset in a job's snapshot is still the latest when it commits. */
#include "base/text.h"
#include "scheduler/kinds.h"

enum status dataset_commit(struct job *job, const struct dataset_entry *dataset, bool created,
                           json_t *extras, struct error *err)
{
    json_t *description = dataset_describe(job, dataset);
    if (extras)
        json_object_update(description, extras);
    job_set_result(job, description, created);
    TRY(work_check(&job->work, err));
    struct change *change = catalog_begin(job->catalog);
    change_put_dataset(change, dataset);
    return job_commit(job, change, err);
}

static enum status check_may_lose_files(const struct job *job, const struct dataset_entry *dataset,
                                        struct error *err)
{
    if (json_array_size(dataset->files) == 0 || field_boolean(job->request, "cascade", false))
        return STATUS_OK;
    return error_set(err, STATUS_CONFLICT, "Add ?cascade=true to remove them for good.",
                     "dataset \"%s\" holds uploaded or written files", dataset->name);
}

static enum status answer_retry(struct job *job, const struct dataset_entry *existing,
                                struct error *err)
{
    const json_t *source = field_get(job->request, "source");
    bool is_same = !existing->files && json_equal(source, existing->request);
    if (!is_same && !existing->files) {
        json_t *definition = NULL;
        enum status status = engine_infer_dataset(&job->context, source, NULL, &definition, err);
        if (!failure_is_lasting(status))
            return status;
        is_same = status == STATUS_OK &&
                  json_equal(json_hold(job->arena, definition), existing->definition);
    }
    if (!is_same)
        return error_set(err, STATUS_CONFLICT,
                         "Use another name, or PUT /v1/datasets/{name} to replace the definition.",
                         "dataset \"%s\" exists with another definition", existing->name);
    job_set_result(job, dataset_describe(job, existing), false);
    return STATUS_OK;
}

/* A request with no path reads the same files, in the format and with the options that were given
 * before, unless it has its own. */
static const json_t *amend_source(struct job *job, const json_t *source,
                                  const struct dataset_entry *existing)
{
    json_t *whole = json_pack("{sO* sO* sO*}", "path", field_get(existing->definition, "path"),
                              "format", field_get(existing->request, "format"), "options",
                              field_get(existing->request, "options"));
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)source, name, value)
        if (!json_is_null(value))
            json_object_set_new(whole, name, json_share(value));
    return json_hold(job->arena, whole);
}

static enum status run_register(struct job *job, struct error *err)
{
    const char *name = job_subject_name(job);
    const json_t *source = field_get(job->request, "source");
    TRY(name_check("dataset", name, err));
    TRY(job_check_no_view(job, err));
    const struct dataset_entry *existing = snapshot_find_dataset(job->context.snapshot, name);
    if (existing && !field_boolean(job->request, "replace", false))
        return answer_retry(job, existing, err);
    if (existing && !field_get(source, "path"))
        source = amend_source(job, source, existing);
    struct dataset_entry dataset = {.name = existing ? existing->name : name, .request = source};
    if (!field_get(source, "path")) {
        if (!existing)
            return error_set(
                err, STATUS_BAD_REQUEST,
                "Give the path of its files, or upload one to /v1/datasets/{name}/files/.",
                "field \"path\" is missing, and dataset \"%s\" does not exist", name);
        if (json_array_size(existing->files) == 0)
            return error_set(
                err, STATUS_CONFLICT,
                "Upload a file first, or give a \"path\". To start anew, DELETE the dataset.",
                "dataset \"%s\" has no files to infer a schema from", existing->name);
        dataset.files = existing->files;
    } else if (existing) {
        TRY(check_may_lose_files(job, existing, err));
    }
    json_t *definition;
    TRY(engine_infer_dataset(&job->context, source, dataset.files, &definition, err));
    dataset.definition = json_hold(job->arena, definition);
    if (existing && json_equal(definition, existing->definition))
        dataset.statistics = existing->statistics;
    return dataset_commit(job, &dataset, !existing, NULL, err);
}

static enum status remove_indexes(struct job *job, struct change *change, const char *dataset,
                                  struct error *err)
{
    const struct index_entry *index;
    for (size_t i = 0; (index = snapshot_index_at(change_snapshot(change), i));) {
        if (!name_equal(index->dataset, dataset))
            i++;
        else if (field_boolean(job->request, "cascade", false))
            index_remove(change, index, "drop", job->id);
        else
            return error_set(err, STATUS_CONFLICT,
                             "Delete and vacuum its indexes first, or add ?cascade=true.",
                             "dataset \"%s\" has the index \"%s\"", dataset, index->name);
    }
    return STATUS_OK;
}

static enum status run_delete(struct job *job, struct error *err)
{
    const struct dataset_entry *dataset;
    if (field_boolean(job->request, "is_statement", false))
        TRY(job_check_no_view(job, err));
    if (dataset_find(job->context.snapshot, job_subject_name(job), &dataset, err) != STATUS_OK)
        return field_boolean(job->request, "if_clause", false) ? job_do_nothing(job) : err->code;
    TRY(check_may_lose_files(job, dataset, err));
    job_set_result(job, json_pack("{ss sb}", "name", dataset->name, "deleted", true), false);
    struct change *change = catalog_begin(job->catalog);
    if (remove_indexes(job, change, dataset->name, err) != STATUS_OK) {
        change_abort(change);
        return err->code;
    }
    change_remove_dataset(change, dataset->name);
    return job_commit(job, change, err);
}

static enum status run_analyze(struct job *job, struct error *err)
{
    const struct dataset_entry *existing;
    TRY(dataset_find(job->context.snapshot, job_subject_name(job), &existing, err));
    json_t *statistics;
    TRY(engine_analyze_dataset(&job->context, existing, &statistics, err));
    struct dataset_entry dataset = *existing;
    dataset.statistics = json_hold(job->arena, statistics);
    return dataset_commit(job, &dataset, false, NULL, err);
}

const struct job_kind register_job = {"register_dataset", CLASS_CHANGE, SUBJECT_DATASET,
                                      .joins = true, .run = run_register};
const struct job_kind delete_dataset_job = {"delete_dataset", CLASS_CHANGE, SUBJECT_DATASET,
                                            .run = run_delete};
const struct job_kind analyze_job = {"analyze", CLASS_CHANGE, SUBJECT_DATASET, .run = run_analyze};
