/* scheduler/index_job.c: the life cycle of an index.
 *
 * An action that writes files logs a transient state, builds a new folder, and logs a stable state
 * in the transaction that ends the job. One that writes none logs both in that transaction. Actions
 * on one index run in turn, so only the deletion of its dataset can come between their steps. */
#include <unistd.h>

#include "scheduler/kinds.h"

const char *const refresh_modes[] = {"auto", "full", "incremental", "quick", NULL};
const char *const optimize_modes[] = {"quick", "full", NULL};

static void log_state(struct change *change, struct index_entry index, const char *state,
                      const char *action)
{
    index.state = state;
    change_put_index(change, &index, action);
}

void index_roll_back(struct change *change, const char *name, const char *job_id,
                     bool was_cancelled)
{
    const struct index_entry *index = snapshot_find_index(change_snapshot(change), name);
    if (!index || strcmp(index->state, index->stable_state) == 0 || strcmp(index->job, job_id) != 0)
        return;
    if (was_cancelled) {
        log_state(change, *index, "CANCELLING", "cancel");
        index = snapshot_find_index(change_snapshot(change), name);
    }
    log_state(change, *index, index->stable_state, "rollback");
}

void index_remove(struct change *change, const struct index_entry *index, const char *action,
                  const char *job_id)
{
    struct index_entry removed = *index;
    removed.job = job_id;
    log_state(change, removed, "DOESNOTEXIST", action);
}

static bool is_in_state(const struct index_entry *index, const char *stable_state)
{
    return strcmp(index->stable_state, stable_state) == 0;
}

/* Begins a change, unless the index's dataset was deleted under the job. */
static enum status begin_change(struct job *job, const struct index_entry *index, bool is_logged,
                                struct change **change, struct error *err)
{
    *change = catalog_begin(job->catalog);
    const struct snapshot *latest = change_snapshot(*change);
    if (is_logged ? !!snapshot_find_index(latest, index->name)
                  : !!snapshot_find_dataset(latest, index->dataset))
        return STATUS_OK;
    change_abort(*change);
    return error_set(err, STATUS_CONFLICT, NULL, "dataset \"%s\" was deleted during the job",
                     index->dataset);
}

static enum status answer_unchanged(struct job *job, const struct index_entry *index)
{
    job_set_result(job, index_describe(job, index), false);
    return STATUS_OK;
}

/* Logs the index as ACTIVE and ends the job. */
static enum status commit_version(struct job *job, struct index_entry index, const char *action,
                                  struct error *err)
{
    bool created = is_in_state(&index, "DOESNOTEXIST");
    index.state = index.stable_state = "ACTIVE";
    job_set_result(job, index_describe(job, &index), created);
    TRY(work_check(&job->work, err));
    struct change *change;
    TRY(begin_change(job, &index, true, &change, err));
    change_put_index(change, &index, action);
    return job_commit(job, change, err);
}

static struct index_entry next_version(struct job *job, const struct index_entry *index)
{
    struct index_entry next = *index;
    if (index->content) {
        /* Nobody watches a background refresh, so it keeps only the version before its own. */
        bool keeps_all = index->old_folders && !field_boolean(job->request, "is_automatic", false);
        json_t *old = json_hold(job->arena,
                                keeps_all ? json_copy((json_t *)index->old_folders) : json_array());
        json_array_append_new(old, json_string(index->folder));
        next.old_folders = old;
        next.version++;
    }
    /* A query may still be reading a vacuumed index of the same name. */
    for (;; next.version++) {
        next.folder = arena_printf(job->arena, "indexes/%s/v__=%ld", index->name, next.version);
        if (access(job_home_path(job, next.folder), F_OK) != 0)
            return next;
    }
}

static enum status build_version(struct job *job, struct index_entry index,
                                 enum index_action action, const char *action_name,
                                 const char *transient_state, struct error *err)
{
    index.job = job->id;
    struct index_entry next = next_version(job, &index);
    struct change *change;
    TRY(begin_change(job, &index, action != INDEX_BUILD, &change, err));
    log_state(change, index, transient_state, action_name);
    TRY(change_commit(change, err));
    json_t *content = NULL;
    enum status status =
        engine_build_index(&job->context, &index, action, next.folder, &content, err);
    next.content = json_hold(job->arena, content);
    if (status == STATUS_OK)
        status = commit_version(job, content ? next : index, action_name, err);
    if (status != STATUS_OK)
        catalog_remove_path(job->catalog, next.folder);
    return status;
}

static bool same_definition(struct job *job, const json_t *a, const json_t *b)
{
    json_t *renamed = json_hold(job->arena, json_copy((json_t *)a));
    json_object_set_new(renamed, "name", json_share(field_get(b, "name")));
    return json_equal(renamed, b);
}

static enum status run_create(struct job *job, struct error *err)
{
    const char *name = job_subject_name(job);
    TRY(index_name_check(name, err));
    const struct index_entry *existing = snapshot_find_index(job->context.snapshot, name);
    if (existing && is_in_state(existing, "DELETED"))
        return error_set(err, STATUS_CONFLICT, "Restore it, or vacuum it to free the name.",
                         "index \"%s\" exists and is DELETED", existing->name);
    bool is_taken = existing && existing->usable;
    if (is_taken && field_boolean(job->request, "if_clause", false))
        return answer_unchanged(job, existing);
    json_t *definition;
    TRY(engine_check_index(&job->context, field_get(job->request, "definition"), &definition, err));
    json_hold(job->arena, definition);
    if (is_taken && !same_definition(job, definition, existing->definition))
        return error_set(err, STATUS_CONFLICT, "Use another name, or delete and vacuum it first.",
                         "index \"%s\" exists with another definition", existing->name);
    if (is_taken)
        return answer_unchanged(job, existing);
    struct index_entry index = {.name = existing ? existing->name : name,
                                .dataset = field_text(definition, "dataset"),
                                .definition = definition,
                                .stable_state = "DOESNOTEXIST"};
    return build_version(job, index, INDEX_BUILD, "create", "CREATING", err);
}

/* An index whose failed creation isn't logged yet doesn't exist either. */
static enum status find_index(struct job *job, struct index_entry *index, struct error *err)
{
    const struct index_entry *found;
    TRY(index_find(job->context.snapshot, job_subject_name(job), &found, err));
    *index = *found;
    index->state = index->stable_state;
    index->job = job->id;
    if (is_in_state(index, "DOESNOTEXIST"))
        return error_set(err, STATUS_NOT_FOUND, NULL, "index \"%s\" does not exist", index->name);
    return STATUS_OK;
}

/* The actions of one family lie in the order of their modes' names. */
static enum status rebuild(struct job *job, enum index_action first, const char *const *modes,
                           const char *action_name, const char *transient_state, struct error *err)
{
    struct index_entry index;
    int mode;
    TRY(field_choose("the mode", field_text(job->request, "mode"), modes, &mode, err));
    TRY(find_index(job, &index, err));
    if (!index.usable)
        return error_set(err, STATUS_CONFLICT, "Restore it first.", "index \"%s\" is DELETED",
                         index.name);
    bool is_needed;
    TRY(engine_index_needs(&job->context, &index, first + mode, &is_needed, err));
    if (!is_needed)
        return answer_unchanged(job, &index);
    return build_version(job, index, first + mode, action_name, transient_state, err);
}

static enum status run_refresh(struct job *job, struct error *err)
{
    return rebuild(job, INDEX_REFRESH_AUTO, refresh_modes, "refresh", "REFRESHING", err);
}

static enum status run_optimize(struct job *job, struct error *err)
{
    return rebuild(job, INDEX_OPTIMIZE_QUICK, optimize_modes, "optimize", "OPTIMIZING", err);
}

/* An action that writes no files. Those that it stops naming go with the last snapshot. */
static enum status pass_through(struct job *job, struct index_entry index, const char *action,
                                const char *transient_state, const char *stable_state,
                                struct error *err)
{
    struct index_entry next = index;
    next.state = next.stable_state = stable_state;
    if (is_in_state(&next, "DOESNOTEXIST"))
        next.content = NULL;
    job_set_result(job, index_describe(job, &next), false);
    struct change *change;
    TRY(begin_change(job, &index, true, &change, err));
    log_state(change, index, transient_state, action);
    change_put_index(change, &next, action);
    return job_commit(job, change, err);
}

static enum status run_delete(struct job *job, struct error *err)
{
    struct index_entry index;
    TRY(find_index(job, &index, err));
    return index.usable ? pass_through(job, index, "delete", "DELETING", "DELETED", err)
                        : answer_unchanged(job, &index);
}

static enum status run_restore(struct job *job, struct error *err)
{
    struct index_entry index;
    TRY(find_index(job, &index, err));
    return index.usable ? answer_unchanged(job, &index)
                        : pass_through(job, index, "restore", "RESTORING", "ACTIVE", err);
}

static enum status run_vacuum(struct job *job, struct error *err)
{
    struct index_entry index;
    TRY(find_index(job, &index, err));
    if (index.usable && !index.old_folders)
        return answer_unchanged(job, &index);
    index.old_folders = NULL;
    return pass_through(job, index, "vacuum", "VACUUMING", index.usable ? "ACTIVE" : "DOESNOTEXIST",
                        err);
}

static enum status run_drop(struct job *job, struct error *err)
{
    struct index_entry index;
    if (find_index(job, &index, err) != STATUS_OK)
        return field_boolean(job->request, "if_clause", false) ? job_do_nothing(job) : err->code;
    return pass_through(job, index, "drop", "VACUUMING", "DOESNOTEXIST", err);
}

#define INDEX_JOB(name, ...)                                                                       \
    {                                                                                              \
        name, CLASS_CHANGE, SUBJECT_INDEX, .run = __VA_ARGS__                                      \
    }
const struct job_kind create_index_job = INDEX_JOB("create_index", run_create, .joins = true);
const struct job_kind refresh_index_job = INDEX_JOB("refresh_index", run_refresh);
const struct job_kind optimize_index_job = INDEX_JOB("optimize_index", run_optimize);
const struct job_kind delete_index_job = INDEX_JOB("delete_index", run_delete);
const struct job_kind restore_index_job = INDEX_JOB("restore_index", run_restore);
const struct job_kind vacuum_index_job = INDEX_JOB("vacuum_index", run_vacuum);
const struct job_kind drop_index_job = INDEX_JOB("drop_index", run_drop);
