/* engine/query/indexes.c: the engine's calls on indexes. It opens the dataset, and engine/index
 * does the rest. */
#include "base/fields.h"
#include "base/text.h"
#include "engine/index/index.h"
#include "engine/query/engine_internal.h"

/* A file whose stamps are too young to trust is waited for, in steps of this long. */
#define SETTLE_PAUSE_US 10000
#define MAX_SETTLE_PAUSES 300

enum status engine_check_index(const struct engine_job *job, const json_t *request,
                               json_t **definition, struct error *err)
{
    TRY(fields_check(request, index_definition_rules, "field", err));
    const char *name = field_text(request, "dataset");
    const struct dataset_entry *dataset = snapshot_find_dataset(job->snapshot, name);
    if (!dataset)
        return dataset_not_found(job->snapshot, name, STATUS_NOT_FOUND, err);
    struct query *query = query_create(job);
    struct schema schema;
    enum status status = dataset_schema(job, dataset, query->arena, &schema, err);
    if (status == STATUS_OK)
        status = index_check(&query->planning, request, dataset->name, schema, definition, err);
    query_destroy(query);
    return status;
}

enum status query_open_indexes(struct query *query, struct index_list *indexes, struct error *err)
{
    /* Each index that turns out to be damaged or out of reach costs a try, so the last has none. */
    if (query->job->work->restart_count == MAX_RESTARTS)
        return STATUS_OK;
    const struct index_entry *entry;
    for (size_t i = 0; (entry = snapshot_index_at(query->job->snapshot, i)); i++) {
        for (int j = 0; j < query->datasets.count; j++) {
            const struct opened_dataset *dataset = &query->datasets.items[j];
            if (!name_equal(entry->dataset, dataset->entry->name))
                continue;
            const struct index *index;
            struct index_source source = {query->job->engine->options->home, dataset->entry,
                                          dataset->table, .is_optional = true};
            TRY(index_open(&query->planning, entry, &source, &index, err));
            LIST_PUSH(query->arena, indexes, index);
        }
    }
    return STATUS_OK;
}

/* One on a dataset that the query doesn't read is only checked. */
static enum status open_hypothetical_index(struct query *query, const json_t *request,
                                           struct index_list *indexes, struct error *err)
{
    json_t *definition;
    TRY(engine_check_index(query->job, request, &definition, err));
    json_hold(query->arena, definition);
    const char *name = field_text(definition, "name");
    for (int i = 0; i < indexes->count; i++) {
        if (name_equal(name, index_name(indexes->items[i])))
            return error_set(err, STATUS_BAD_REQUEST, NULL, "another index is named \"%s\"", name);
    }
    for (int i = 0; i < query->datasets.count; i++) {
        const struct opened_dataset *dataset = &query->datasets.items[i];
        if (!name_equal(field_text(definition, "dataset"), dataset->entry->name))
            continue;
        const struct index *index;
        struct index_source source = {.dataset = dataset->entry, .table = dataset->table};
        TRY(index_open_hypothetical(&query->planning, definition, &source, &index, err));
        LIST_PUSH(query->arena, indexes, index);
    }
    return STATUS_OK;
}

enum status query_open_hypothetical_indexes(struct query *query, struct index_list *indexes,
                                            struct error *err)
{
    const json_t *requests = query->request->hypothetical_indexes;
    for (size_t i = 0; i < json_array_size(requests); i++) {
        if (open_hypothetical_index(query, json_array_get(requests, i), indexes, err))
            return error_prefix(err, "hypothetical index %zu", i + 1);
    }
    return STATUS_OK;
}

static enum status open_index(struct query *query, const struct index_entry *entry,
                              const struct index **index, struct error *err)
{
    const struct engine_job *job = query->job;
    struct index_source source = {job->engine->options->home,
                                  snapshot_find_dataset(job->snapshot, entry->dataset)};
    source.root = job->engine->options->index_root;
    if (!source.dataset)
        return dataset_not_found(job->snapshot, entry->dataset, STATUS_NOT_FOUND, err);
    TRY(dataset_open(job, source.dataset, NULL, query->arena, &source.table, err));
    return index_open(&query->planning, entry, &source, index, err);
}

enum status engine_measure_index(const struct engine_job *job,
                                 const struct index_entry *index_entry, json_t **measures,
                                 struct error *err)
{
    struct query *query = query_create(job);
    const struct index *index;
    enum status status = open_index(query, index_entry, &index, err);
    if (status == STATUS_OK)
        *measures = index_measure(index);
    query_destroy(query);
    return status;
}

enum status engine_index_needs(const struct engine_job *job, const struct index_entry *index_entry,
                               enum index_action action, bool *is_needed, struct error *err)
{
    struct query *query = query_create(job);
    const struct index *index;
    enum status status = open_index(query, index_entry, &index, err);
    *is_needed = status == STATUS_OK && index_needs(index, action);
    query_destroy(query);
    return status;
}

struct building {
    const struct engine_job *job;
    const struct index_entry *entry;
    enum index_action action;
    const char *folder;
    json_t **content;
};

static enum status build(const struct building *building, struct query *query,
                         const struct index *index, struct error *err)
{
    if (building->job->is_on_spark) {
        struct spark_job spark;
        TRY(query_spark_job(query, &spark, err));
        TRY(spark_adopt_index(spark.spark, query->arena, &index, err));
    }
    return index_build(&query->planning, index, building->action, building->folder,
                       building->content, err);
}

/* A file that is still being written to after the wait is recorded as one that never matches. */
static enum status attempt_build(void *state, struct error *err)
{
    const struct building *building = state;
    for (int pauses = 0;; pauses++) {
        struct query *query = query_create(building->job);
        const struct index *index;
        enum status status = open_index(query, building->entry, &index, err);
        bool waits =
            status == STATUS_OK && pauses < MAX_SETTLE_PAUSES && index_source_is_unsettled(index);
        if (status == STATUS_OK && !waits && index_needs(index, building->action))
            status = build(building, query, index, err);
        query_destroy(query);
        if (!waits)
            return status;
        TRY(work_sleep(building->job->work, SETTLE_PAUSE_US, err));
    }
}

enum status engine_build_index(const struct engine_job *job, const struct index_entry *index,
                               enum index_action action, const char *folder, json_t **content,
                               struct error *err)
{
    *content = NULL;
    return with_restarts(job->work, attempt_build,
                         &(struct building){job, index, action, folder, content}, err);
}
