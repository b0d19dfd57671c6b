/* api/reply.c: sends replies, with the headers that all of them carry. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/exchange.h"
#include "engine/function/render.h"
#include "engine/source/text_rows.h"

/* Enough for any statistic, and few enough that 0.4 isn't shown as 0.40000000000000002. */
#define REAL_DIGITS 15

static const int http_statuses[] = {
    [FAULT_REQUEST] = 400,   [FAULT_UNAUTHORIZED] = 401, [FAULT_FORBIDDEN] = 403,
    [FAULT_NOT_FOUND] = 404, [FAULT_METHOD] = 405,       [FAULT_CONFLICT] = 409,
    [FAULT_GONE] = 410,      [FAULT_LIMIT] = 413,        [FAULT_DATA] = 422,
    [FAULT_BUSY] = 429,      [FAULT_REMOTE] = 502,       [FAULT_UNAVAILABLE] = 503,
    [FAULT_TIMEOUT] = 504,   [FAULT_SPACE] = 507,        [FAULT_OURS] = 500,
};

json_t *problem_create(const json_t *error, const char *job_id)
{
    enum status code = STATUS_BAD_REQUEST;
    while (code < STATUS_INTERNAL && strcmp(status_name(code), field_text(error, "code")) != 0)
        code++;
    int status = http_statuses[status_fault(code)];
    json_t *problem =
        json_pack("{si ss}", "status", status, "title", MHD_get_reason_phrase_for(status));
    json_object_update(problem, (json_t *)error);
    if (job_id)
        json_object_set_new(problem, "job", json_string(job_id));
    return problem;
}

static void add_cors_headers(const struct exchange *exchange, struct MHD_Response *response)
{
    MHD_add_response_header(response, "Access-Control-Allow-Origin", exchange->origin);
    MHD_add_response_header(response, "Vary", "Origin");
    MHD_add_response_header(response, "Access-Control-Expose-Headers",
                            "Location, Retry-After, Link, Lakedex-Job");
    if (strcmp(exchange->method, "OPTIONS") != 0)
        return;
    MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, POST, PUT, DELETE");
    MHD_add_response_header(response, "Access-Control-Allow-Headers",
                            "Authorization, Content-Type, Accept, Idempotency-Key");
    MHD_add_response_header(response, "Access-Control-Max-Age", "600");
}

enum status reply_send(struct exchange *exchange, int status, const char *content_type,
                       struct MHD_Response *response, struct error *err)
{
    if (!response)
        return error_set(err, STATUS_OUT_OF_MEMORY, NULL, "there was no memory for the reply");
    if (content_type)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (exchange->origin)
        add_cors_headers(exchange, response);
    if (exchange->job)
        MHD_add_response_header(response, "Lakedex-Job", exchange->job->id);
    if (exchange->job && status == MHD_HTTP_ACCEPTED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_LOCATION,
                                arena_printf(exchange->arena, "/v1/jobs/%s", exchange->job->id));
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW,
                                exchange->allow ? exchange->allow : "POST");
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    if (client_check_room(exchange, NULL) != STATUS_OK)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    exchange->status = status;
    exchange->hung_up = MHD_queue_response(exchange->connection, status, response) != MHD_YES;
    MHD_destroy_response(response);
    return STATUS_OK;
}

static ssize_t read_text(void *text, uint64_t offset, char *data, size_t bytes)
{
    memcpy(data, (char *)text + offset, bytes);
    return (ssize_t)bytes;
}

static struct MHD_Response *text_response(enum coding coding, const char *text, size_t length)
{
    if (coding == CODING_NONE)
        return MHD_create_response_from_buffer(length, (void *)text, MHD_RESPMEM_MUST_COPY);
    char *copy = malloc(length);
    if (!copy)
        return NULL;
    memcpy(copy, text, length);
    struct MHD_Response *response =
        compressed_response(coding, (struct reply_source){length, read_text, free, copy});
    if (!response)
        free(copy);
    return response;
}

enum status reply_text(struct exchange *exchange, int status, const char *content_type,
                       const char *text, size_t length, struct error *err)
{
    return reply_send(exchange, status, content_type,
                      text_response(request_coding(exchange, length), text, length), err);
}

static void append_real(struct buffer *out, double number)
{
    char digits[RENDER_MAX_BYTES];
    if (number == 0 || number == 1) {
        buffer_append_text(out, number ? "1.0" : "0.0");
        return;
    }
    snprintf(digits, sizeof digits, "%.*g", REAL_DIGITS, number);
    buffer_append_text(out, digits);
    buffer_append_text(out, strpbrk(digits, ".e") ? "" : ".0");
}

/* json_dumps would take most of a long list's time. */
static void append_json(struct buffer *out, const json_t *value)
{
    char digits[RENDER_MAX_BYTES];
    const char *key;
    size_t count = 0, key_bytes;
    json_t *item;
    if (json_is_object(value)) {
        buffer_append_char(out, '{');
        json_object_keylen_foreach((json_t *)value, key, key_bytes, item)
        {
            buffer_append(out, ",", count++ > 0);
            text_append_json_string(out, key, key_bytes);
            buffer_append_char(out, ':');
            append_json(out, item);
        }
        buffer_append_char(out, '}');
    } else if (json_is_array(value)) {
        buffer_append_char(out, '[');
        json_array_foreach (value, count, item) {
            buffer_append(out, ",", count > 0);
            append_json(out, item);
        }
        buffer_append_char(out, ']');
    } else if (json_is_string(value)) {
        text_append_json_string(out, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        buffer_append(out, digits, render_integer(json_integer_value(value), digits));
    } else if (json_is_real(value)) {
        append_real(out, json_real_value(value));
    } else {
        buffer_append_text(out, json_is_null(value)   ? "null"
                                : json_is_true(value) ? "true"
                                                      : "false");
    }
}

static enum status send_json(struct exchange *exchange, int status, const char *content_type,
                             json_t *value, struct error *err)
{
    if (!value)
        return reply_send(exchange, status, content_type, NULL, err);
    /* What was done must be told, even while jobs hold the whole budget. */
    struct buffer text = {.overdraws = true};
    append_json(&text, value);
    json_release(value);
    buffer_append_char(&text, '\n');
    enum status sent = reply_text(exchange, status, content_type, text.data, text.length, err);
    buffer_free(&text);
    return sent;
}

enum status reply_json(struct exchange *exchange, int status, json_t *value, struct error *err)
{
    return send_json(exchange, status, "application/json", value, err);
}

enum status reply_problem(struct exchange *exchange, json_t *problem, struct error *err)
{
    return send_json(exchange, (int)field_integer(problem, "status"), "application/problem+json",
                     problem, err);
}

static void append_escaped(struct buffer *url, const char *text, const char *plain)
{
    for (; *text; text++)
        if (isalnum((uint8_t)*text) || strchr(plain, *text))
            buffer_append_char(url, *text);
        else
            buffer_printf(url, "%%%02X", (uint8_t)*text);
}

/* The request's own URL, with another value for one parameter. */
static json_t *link_with(struct exchange *exchange, const char *changed, const json_t *new_value)
{
    struct buffer url = {0};
    append_escaped(&url, exchange->path, "/-._");
    buffer_printf(&url, "?%s=", changed);
    if (json_is_integer(new_value))
        buffer_printf(&url, "%lld", json_integer_value(new_value));
    else
        append_escaped(&url, json_string_value(new_value), "-._");
    const char *name;
    json_t *value;
    json_object_foreach (exchange->parameters, name, value) {
        if (strcmp(name, changed) != 0) {
            buffer_printf(&url, "&%s=", name);
            append_escaped(&url, json_string_value(value), "-._");
        }
    }
    return json_string(buffer_finish(&url, exchange->arena));
}

enum status reply_list(struct exchange *exchange, const char *name, json_t *items, int64_t limit,
                       const char *key, const char *cursor, struct error *err)
{
    json_t *reply = json_pack("{so}", name, items);
    if ((int64_t)json_array_size(items) > limit) {
        json_array_remove(items, limit);
        const json_t *last = field_get(json_array_get(items, limit - 1), key);
        json_object_set_new(reply, "next", link_with(exchange, cursor, last));
    }
    return reply_json(exchange, MHD_HTTP_OK, reply, err);
}
