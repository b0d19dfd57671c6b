/* api/queries.c: the routes that take a statement. */
#include "api/exchange.h"
#include "base/text.h"

static const struct field_rule output_rules[] = {{"path", SHAPE_STRING | SHAPE_REQUIRED},
                                                 {"format", SHAPE_STRING},
                                                 {"mode", SHAPE_STRING},
                                                 {"compression", SHAPE_STRING},
                                                 {0}};

/* A query takes these from the third on. Explain takes a query's body, and writes no output. */
static const struct field_rule explain_rules[] = {{"analyze", SHAPE_BOOLEAN},
                                                  {"hypothetical_indexes", SHAPE_ARRAY},
                                                  {"sql", SHAPE_STRING | SHAPE_REQUIRED},
                                                  {"params", SHAPE_OBJECT | SHAPE_ARRAY},
                                                  {"use_indexes", SHAPE_BOOLEAN},
                                                  {"settings", SHAPE_OBJECT},
                                                  {"timeout_seconds", SHAPE_NUMBER},
                                                  {"priority", SHAPE_INTEGER},
                                                  {"engine", SHAPE_STRING},
                                                  {"output", SHAPE_OBJECT},
                                                  {0}};
static const struct field_rule *const query_rules = explain_rules + 2;

static bool came_from_curl_d(const struct exchange *exchange, struct body_text body)
{
    const char *agent = request_header(exchange, MHD_HTTP_HEADER_USER_AGENT);
    const char *type = request_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE);
    return agent && strncmp(agent, "curl/", strlen("curl/")) == 0 && type &&
           strcmp(type, MHD_HTTP_POST_ENCODING_FORM_URLENCODED) == 0 &&
           !memchr(body.data, '\n', body.length);
}

static bool has_line_comment(struct body_text body)
{
    const char *end = body.data + body.length;
    char quote = '\0';
    for (const char *at = body.data; at + 1 < end; at++) {
        if (quote && *at == quote) {
            quote = '\0';
        } else if (quote) {
            at += *at == '\\' && quote != '`';
        } else if (*at == '\'' || *at == '"' || *at == '`') {
            quote = *at;
        } else if (memcmp(at, "--", 2) == 0) {
            return true;
        } else if (memcmp(at, "/*", 2) == 0 && !(at = memmem(at + 2, end - at - 2, "*/", 2))) {
            break;
        }
    }
    return false;
}

/* Gives an object that lasts as long as the exchange. */
static enum status read_statement(struct exchange *exchange, const struct field_rule *rules,
                                  json_t **request, struct error *err)
{
    struct body_text body = request_body(exchange);
    if (!body.first || *body.first == '{')
        return request_json(exchange, rules, request, err);
    *request = json_hold(exchange->arena, json_object());
    size_t valid = utf8_valid_prefix(body.data, body.length);
    if (valid < body.length)
        return error_set(err, STATUS_BAD_REQUEST, "Save the statement as UTF-8.",
                         "byte %zu of the statement is not UTF-8", valid + 1);
    /* Such a comment would swallow the rest, such as a WHERE, and leave a valid statement. */
    exchange->may_have_lost_lines = came_from_curl_d(exchange, body);
    if (exchange->may_have_lost_lines && has_line_comment(body))
        return error_set(err, STATUS_BAD_REQUEST,
                         "Send a file with --data-binary, since curl -d drops its line breaks. "
                         "Otherwise write the comment as /* ... */.",
                         "the statement has a -- comment, but no line break to end it");
    json_object_set_new(*request, "sql", json_stringn_nocheck(body.data, body.length));
    buffer_free(&exchange->body);
    return STATUS_OK;
}

static enum status run_statement(struct exchange *exchange, const struct job_kind *kind,
                                 json_t *request, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (exchange->parameters, name, value) {
        if (strncmp(name, "param_", 6) != 0)
            continue;
        if (!json_object_get(request, "url_params"))
            json_object_set_new(request, "url_params", json_object());
        json_object_set_new(json_object_get(request, "url_params"), name + 6, json_share(value));
    }
    if (exchange->has_read_token)
        json_object_set_new(request, "only_reading", json_true());
    struct job *job = job_create(kind, json_share(request));
    if (kind == &query_job)
        job->delivery = rows_delivery_create(&exchange->presentation, NULL);
    return exchange_run_job(exchange, job, NULL, err);
}

enum status post_query(struct exchange *exchange, struct error *err)
{
    json_t *request;
    TRY(request_presentation(exchange, err));
    TRY(read_statement(exchange, query_rules, &request, err));
    const json_t *output = field_get(request, "output");
    if (output && exchange->has_read_token)
        return error_set(err, STATUS_FORBIDDEN, "Use the full token.",
                         "the read token cannot write a file");
    if (output && fields_check(output, output_rules, "field", err) != STATUS_OK)
        return error_prefix(err, "in \"output\"");
    return run_statement(exchange, output ? &export_job : &query_job, request, err);
}

enum status get_query(struct exchange *exchange, struct error *err)
{
    bool use_indexes = true;
    double timeout_seconds;
    TRY(request_presentation(exchange, err));
    TRY(request_flag(exchange, "use_indexes", &use_indexes, err));
    TRY(request_seconds(exchange, "timeout_seconds", &timeout_seconds, err));
    json_t *sql = field_get(exchange->parameters, "sql");
    if (!sql)
        return error_set(err, STATUS_BAD_REQUEST, "GET /v1/jobs?kind=query lists past queries.",
                         "parameter \"sql\" is missing");
    int engine = 0;
    TRY(request_choice(exchange, "engine", engine_names, &engine, err));
    json_t *request =
        json_pack("{sO ss sb sf ss}", "sql", sql, "engine", engine_names[engine], "use_indexes",
                  use_indexes, "timeout_seconds", timeout_seconds, "only_reading", "GET");
    return run_statement(exchange, &query_job, json_hold(exchange->arena, request), err);
}

enum status post_explain(struct exchange *exchange, struct error *err)
{
    int is_table = false;
    json_t *request;
    TRY(request_choice(exchange, "format", (const char *[]){"json", "table", NULL}, &is_table,
                       err));
    exchange->presentation.format = is_table ? FORMAT_TABLE : FORMAT_JSON;
    TRY(read_statement(exchange, explain_rules, &request, err));
    return run_statement(exchange, &explain_job, request, err);
}

static enum status check_advised_query(const json_t *query, struct error *err)
{
    static const struct field_rule rules[] = {{"sql", SHAPE_STRING | SHAPE_REQUIRED},
                                              {"params", SHAPE_OBJECT | SHAPE_ARRAY},
                                              {"settings", SHAPE_OBJECT},
                                              {"weight", SHAPE_NUMBER},
                                              {0}};
    if (json_is_string(query))
        return STATUS_OK;
    if (!json_is_object(query))
        return error_set(err, STATUS_BAD_REQUEST, NULL, "it must be a string or an object");
    TRY(fields_check(query, rules, "field", err));
    const json_t *weight = field_get(query, "weight");
    if (weight && !(json_number_value(weight) >= 1 && json_number_value(weight) <= 1e15))
        return error_set(err, STATUS_BAD_REQUEST, NULL, "field \"weight\" must be from 1 to 1e15");
    return STATUS_OK;
}

enum status post_advice(struct exchange *exchange, struct error *err)
{
    static const struct field_rule rules[] = {{"queries", SHAPE_ARRAY},
                                              {"budget_bytes", SHAPE_INTEGER},
                                              {"timeout_seconds", SHAPE_NUMBER},
                                              {0}};
    json_t *request;
    TRY(request_json(exchange, rules, &request, err));
    const json_t *queries = field_get(request, "queries");
    if (field_integer(request, "budget_bytes") < 0)
        return error_set(err, STATUS_BAD_REQUEST, NULL,
                         "field \"budget_bytes\" cannot be negative");
    if (json_array_size(queries) > MAX_ADVISED_QUERIES)
        return error_set(err, STATUS_LIMIT_EXCEEDED, "Send one query of each shape, with a weight.",
                         "field \"queries\" has more than %d items", MAX_ADVISED_QUERIES);
    for (size_t i = 0; i < json_array_size(queries); i++)
        if (check_advised_query(json_array_get(queries, i), err) != STATUS_OK)
            return error_prefix(err, "in item %zu of \"queries\"", i);
    return exchange_run_job(exchange, job_create(&advice_job, json_share(request)), NULL, err);
}
