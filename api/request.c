/* api/request.c: reads and checks the parts of a request. */
#include <errno.h>
#include <stdlib.h>

#include "api/exchange.h"
#include "base/text.h"

#define DEFAULT_LIST_ITEMS 1000
#define MAX_LIST_ITEMS 10000
#define MAX_WAIT_SECONDS 1e9

const char *request_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

static bool path_matches(struct exchange *exchange, const char *pattern)
{
    const char *path = exchange->path;
    for (int taken = 0; *pattern;) {
        if (*pattern == '{') {
            size_t length = strcspn(path, "/");
            if (length == 0)
                return false;
            exchange->segments[taken++] = arena_strndup(exchange->arena, path, length);
            path += length;
            pattern = strchr(pattern, '}') + 1;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*path || strcmp(path, "/") == 0;
}

static enum status find_route(struct exchange *exchange, struct error *err)
{
    const char *method = strcmp(exchange->method, "HEAD") == 0 ? "GET" : exchange->method;
    for (const struct route *route = routes; route->method; route++) {
        if (strcmp(route->method, method) == 0 && path_matches(exchange, route->pattern)) {
            exchange->route = route;
            return STATUS_OK;
        }
    }
    struct suggestion nearest = {.typed = arena_printf(exchange->arena, "%.200s", exchange->path)};
    for (const struct route *route = routes; route->method; route++) {
        suggestion_offer(&nearest, route->pattern);
        if (path_matches(exchange, route->pattern))
            exchange->allow = exchange->allow ? arena_printf(exchange->arena, "%s, %s",
                                                             exchange->allow, route->method)
                                              : route->method;
    }
    if (exchange->allow) {
        error_set(err, STATUS_METHOD_NOT_ALLOWED, NULL, "%s does not take %.20s", nearest.typed,
                  method);
        return error_hint(err, "Use %s.", exchange->allow);
    }
    error_set(err, STATUS_NOT_FOUND, NULL, "there is no route %s", nearest.typed);
    const char *below = strstr(nearest.typed, "/datasets/");
    if (below &&
        (strcmp(method, "PUT") == 0 || (strcmp(method, "POST") == 0 && strstr(below, "/files"))))
        return error_hint(err, "To upload: curl -T FILE .../v1/datasets/NAME/files/, with the last "
                               "slash. From a pipe, add a name such as rows.csv.");
    return error_hint(err, "The nearest is %s; /openapi.yaml describes all.", nearest.best);
}

struct parameter_reading {
    json_t *parameters;
    enum status status;
    struct error *err;
};

static enum MHD_Result read_parameter(void *state, __attribute__((unused)) enum MHD_ValueKind kind,
                                      const char *name, const char *value)
{
    struct parameter_reading *reading = state;
    json_t *parameters = reading->parameters;
    if (json_object_get(parameters, name))
        reading->status = error_set(reading->err, STATUS_BAD_REQUEST, NULL,
                                    "the URL has parameter \"%.200s\" twice", name);
    else if (*name && json_object_set_new(parameters, name, json_string(value ? value : "")) != 0)
        reading->status = error_set(reading->err, STATUS_BAD_REQUEST, NULL,
                                    "parameter \"%.200s\" of the URL is not UTF-8 text", name);
    return reading->status == STATUS_OK ? MHD_YES : MHD_NO;
}

/* Adds the route's usage to the hint, and returns err's code. */
static enum status explain_usage(const struct exchange *exchange, struct error *err)
{
    const char *usage = exchange->route->usage;
    return usage ? error_hint(err, "%s%s%s", err->hint, *err->hint ? " " : "", usage) : err->code;
}

static enum status check_parameters(struct exchange *exchange, struct error *err)
{
    struct field_rule rules[16] = {0};
    char *names = arena_strdup(exchange->arena, exchange->route->parameters), *rest;
    for (size_t i = 0; (rules[i].name = strtok_r(i ? NULL : names, " ", &rest)); i++)
        rules[i].shapes = SHAPE_STRING;
    bool takes_params = strstr(exchange->route->parameters, "param_NAME");
    json_t *plain = json_hold(exchange->arena, json_object()), *value;
    const char *name;
    json_object_foreach (exchange->parameters, name, value)
        if (!takes_params || strncmp(name, "param_", 6) != 0)
            json_object_set_new(plain, name, json_share(value));
    if (fields_check(plain, rules, "parameter", err) == STATUS_OK)
        return STATUS_OK;
    /* The usage of any other route is about its body. */
    return strcmp(exchange->route->method, "GET") == 0 ? explain_usage(exchange, err) : err->code;
}

enum status request_route(struct exchange *exchange, struct error *err)
{
    size_t length = strlen(exchange->path);
    if (utf8_valid_prefix(exchange->path, length) < length)
        return error_set(err, STATUS_BAD_REQUEST, NULL, "the path is not UTF-8 text");
    TRY(find_route(exchange, err));
    /* Probes add parameters of their own to defeat caches. */
    if (exchange->route->access == ACCESS_OPEN ||
        MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, NULL, NULL) == 0)
        return STATUS_OK;
    exchange->parameters = json_hold(exchange->arena, json_object());
    struct parameter_reading reading = {exchange->parameters, STATUS_OK, err};
    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, read_parameter,
                              &reading);
    TRY(reading.status);
    return check_parameters(exchange, err);
}

struct body_text request_body(const struct exchange *exchange)
{
    struct body_text body = {exchange->body.data ? exchange->body.data : "", exchange->body.length};
    /* Editors on Windows begin a file with a byte order mark. */
    if (body.length >= 3 && memcmp(body.data, "\xef\xbb\xbf", 3) == 0)
        body = (struct body_text){body.data + 3, body.length - 3};
    for (size_t i = 0; i < body.length && !body.first; i++)
        if (!body.data[i] || !strchr(" \t\r\n", body.data[i]))
            body.first = &body.data[i];
    return body;
}

static const char *json_hint(enum json_error_code code)
{
    switch (code) {
    case json_error_numeric_overflow:
        return "Send such a number as a string.";
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return "Leave the zero character out. In a statement, chr(0) makes one.";
    case json_error_invalid_utf8:
        return "Send it as UTF-8.";
    case json_error_duplicate_key:
        return "Give each field once.";
    default:
        return "Write JSON with double quotes, and keep the shell from taking them off.";
    }
}

enum status request_parse_json(const char *what, const char *data, size_t length, json_t **value,
                               struct error *err)
{
    json_error_t failure;
    if ((*value = json_loadb(data, length, JSON_REJECT_DUPLICATES, &failure)))
        return STATUS_OK;
    return error_set(err, STATUS_BAD_REQUEST, json_hint(json_error_code(&failure)),
                     "%s is not valid JSON: %s, at line %d, column %d", what, failure.text,
                     failure.line, failure.column);
}

const char *const engine_names[] = {"local", "spark", NULL};

enum status request_json(struct exchange *exchange, const struct field_rule *rules, json_t **body,
                         struct error *err)
{
    struct body_text text = request_body(exchange);
    if (!text.first) {
        *body = json_object();
    } else if (request_parse_json("the body", text.data, text.length, body, err) != STATUS_OK) {
        return *text.first == '{' ? err->code : explain_usage(exchange, err);
    }
    json_hold(exchange->arena, *body);
    buffer_free(&exchange->body);
    if (fields_check(*body, rules, "field", err) != STATUS_OK)
        return explain_usage(exchange, err);
    const char *engine = field_text(*body, "engine");
    int choice = 0;
    if (engine)
        TRY(field_choose("the engine", engine, engine_names, &choice, err));
    const json_t *timeout = field_get(*body, "timeout_seconds");
    if (timeout && json_number_value(timeout) <= 0)
        return error_set(err, STATUS_BAD_REQUEST, NULL,
                         "field \"timeout_seconds\" must be above 0");
    return STATUS_OK;
}

json_t *fields_pick(const json_t *body, const struct field_rule *rules)
{
    json_t *picked = json_object();
    for (; rules->name; rules++)
        if (field_get(body, rules->name))
            json_object_set_new(picked, rules->name, json_share(field_get(body, rules->name)));
    return picked;
}

static enum status bad_parameter(const char *name, const char *text, const char *wanted,
                                 struct error *err)
{
    return error_set(err, STATUS_BAD_REQUEST, NULL, "parameter \"%s\" must be %s, not \"%.100s\"",
                     name, wanted, text);
}

enum status request_integer(const struct exchange *exchange, const char *name, int64_t least,
                            int64_t *value, struct error *err)
{
    const char *text = field_text(exchange->parameters, name);
    if (!text)
        return STATUS_OK;
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    if (errno || end == text || *end || *value < least)
        return bad_parameter(name, text,
                             arena_printf(exchange->arena, "a whole number from %ld", least), err);
    return STATUS_OK;
}

enum status request_seconds(const struct exchange *exchange, const char *name, double *seconds,
                            struct error *err)
{
    const char *text = field_text(exchange->parameters, name);
    *seconds = -1;
    if (!text)
        return STATUS_OK;
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !(number >= 0))
        return bad_parameter(name, text, "a number of seconds", err);
    *seconds = MIN(number, MAX_WAIT_SECONDS);
    return STATUS_OK;
}

enum status request_choice(const struct exchange *exchange, const char *name,
                           const char *const *choices, int *value, struct error *err)
{
    const char *text = field_text(exchange->parameters, name);
    if (!text)
        return STATUS_OK;
    return field_choose(arena_printf(exchange->arena, "parameter \"%s\"", name), text, choices,
                        value, err);
}

enum status request_flag(const struct exchange *exchange, const char *name, bool *value,
                         struct error *err)
{
    int choice = *value;
    TRY(request_choice(exchange, name, (const char *[]){"false", "true", NULL}, &choice, err));
    *value = choice;
    return STATUS_OK;
}

enum status request_limit(const struct exchange *exchange, int64_t *limit, struct error *err)
{
    *limit = DEFAULT_LIST_ITEMS;
    TRY(request_integer(exchange, "limit", 1, limit, err));
    *limit = MIN(*limit, MAX_LIST_ITEMS);
    return STATUS_OK;
}
