/* api/catalog.c: the routes of datasets and indexes. They check the request's form, and leave what
 * depends on the catalog to the job, whose turn may come later. */
#include "api/exchange.h"
#include "base/text.h"

static const struct field_rule dataset_rules[] = {
    {"name", SHAPE_STRING},   {"path", SHAPE_STRING | SHAPE_ARRAY},
    {"format", SHAPE_STRING}, {"options", SHAPE_OBJECT},
    {"schema", SHAPE_ARRAY},  {0}};
const struct field_rule *const source_rules = dataset_rules + 1;

static const struct field_rule rebuild_rules[] = {{"mode", SHAPE_STRING},
                                                  {"engine", SHAPE_STRING},
                                                  {"timeout_seconds", SHAPE_NUMBER},
                                                  {"priority", SHAPE_INTEGER},
                                                  {0}};
static const struct field_rule *const build_rules = rebuild_rules + 1;
static const struct field_rule *const job_rules = rebuild_rules + 2;

/* Takes the request, and adds the name of what the job is about. */
static enum status run(struct exchange *exchange, const struct job_kind *kind, const char *name,
                       json_t *request, struct error *err)
{
    json_object_set_new(request, "name", json_string(name));
    return exchange_run_job(exchange, job_create(kind, request), NULL, err);
}

static enum status reply_catalog_list(struct exchange *exchange, struct error *err)
{
    const struct job *errand = exchange->errand;
    return reply_list(exchange, strrchr(exchange->route->pattern, '/') + 1,
                      json_copy(field_get(errand->outcome, "result")),
                      field_integer(errand->request, "limit") - 1, "name", "after", err);
}

enum status list_catalog(struct exchange *exchange, struct error *err)
{
    int64_t limit;
    TRY(request_limit(exchange, &limit, err));
    json_t *request = json_pack("{sI sO* sO*}", "limit", (json_int_t)limit + 1, "after",
                                field_get(exchange->parameters, "after"), "dataset",
                                field_get(exchange->parameters, "dataset"));
    return exchange_run_errand(exchange, job_create(exchange->route->kind, request),
                               reply_catalog_list, err);
}

enum status show_catalog_entry(struct exchange *exchange, struct error *err)
{
    json_t *request = json_pack("{ss}", "name", exchange->segments[0]);
    return exchange_run_errand(exchange, job_create(exchange->route->kind, request), NULL, err);
}

enum status post_dataset(struct exchange *exchange, struct error *err)
{
    json_t *body;
    TRY(request_json(exchange, dataset_rules, &body, err));
    const char *name = field_text(body, "name");
    if (!name || !field_get(body, "path"))
        return error_set(err, STATUS_BAD_REQUEST, exchange->route->usage, "field \"%s\" is missing",
                         name ? "path" : "name");
    TRY(name_check("dataset", name, err));
    return run(exchange, &register_job, name,
               json_pack("{so}", "source", fields_pick(body, source_rules)), err);
}

enum status put_dataset(struct exchange *exchange, struct error *err)
{
    const char *name = exchange->segments[0];
    json_t *body;
    bool cascade = false;
    TRY(name_check("dataset", name, err));
    TRY(request_flag(exchange, "cascade", &cascade, err));
    TRY(request_json(exchange, dataset_rules, &body, err));
    if (field_text(body, "name") && !name_equal(field_text(body, "name"), name))
        return error_set(err, STATUS_BAD_REQUEST, "Leave out \"name\".",
                         "the body names another dataset than the path does");
    return run(exchange, &register_job, name,
               json_pack("{so sb sb}", "source", fields_pick(body, source_rules), "replace", true,
                         "cascade", cascade),
               err);
}

enum status delete_dataset(struct exchange *exchange, struct error *err)
{
    json_t *body;
    bool cascade = false;
    TRY(request_flag(exchange, "cascade", &cascade, err));
    TRY(request_json(exchange, job_rules, &body, err));
    json_object_set_new(body, "cascade", json_boolean(cascade));
    return run(exchange, &delete_dataset_job, exchange->segments[0], json_share(body), err);
}

enum status delete_file(struct exchange *exchange, struct error *err)
{
    json_t *body;
    TRY(request_json(exchange, job_rules, &body, err));
    json_object_set_new(body, "file", json_string(exchange->segments[1]));
    return run(exchange, &delete_file_job, exchange->segments[0], json_share(body), err);
}

enum status post_index(struct exchange *exchange, struct error *err)
{
    json_t *body;
    struct LIST_OF(struct field_rule) rules = {0};
    for (const struct field_rule *rule = index_definition_rules; rule->name; rule++)
        LIST_PUSH(exchange->arena, &rules, *rule);
    for (const struct field_rule *rule = build_rules; rules.items[rules.count - 1].name; rule++)
        LIST_PUSH(exchange->arena, &rules, *rule);
    TRY(request_json(exchange, rules.items, &body, err));
    TRY(index_name_check(field_text(body, "name"), err));
    json_t *request = fields_pick(body, build_rules);
    json_object_set_new(request, "definition", fields_pick(body, index_definition_rules));
    return run(exchange, &create_index_job, field_text(body, "name"), request, err);
}

enum status act_on_entry(struct exchange *exchange, struct error *err)
{
    const struct job_kind *kind = exchange->route->kind;
    const char *const *modes = kind == &refresh_index_job    ? refresh_modes
                               : kind == &optimize_index_job ? optimize_modes
                                                             : NULL;
    json_t *body;
    int mode = 0;
    TRY(request_json(exchange, modes ? rebuild_rules : job_rules, &body, err));
    if (field_text(body, "mode"))
        TRY(field_choose("the mode", field_text(body, "mode"), modes, &mode, err));
    if (modes)
        json_object_set_new(body, "mode", json_string(modes[mode]));
    return run(exchange, kind, exchange->segments[0], json_share(body), err);
}

/* The log outlives its index, so a name is unknown only if it has no entries. */
enum status show_index_log(struct exchange *exchange, struct error *err)
{
    const char *name = exchange->segments[0];
    int64_t limit, after = 0;
    json_t *entries;
    TRY(request_limit(exchange, &limit, err));
    TRY(request_integer(exchange, "after", 0, &after, err));
    TRY(catalog_index_log(exchange->api->catalog, name, after, limit + 1, &entries, err));
    if (after > 0 || json_array_size(entries) > 0)
        return reply_list(exchange, "entries", entries, limit, "id", "after", err);
    json_release(entries);
    return error_set(err, STATUS_NOT_FOUND, "GET /v1/indexes lists the indexes.",
                     "index \"%.200s\" does not exist", name);
}
