/* engine/spark/rpc.c: gRPC on libcurl's HTTP/2. A call is a POST whose bodies are runs of
 *
 *     | 0 | length, 4 bytes, big-endian | message |
 *
 * It succeeded only if a header or a trailer says grpc-status: 0. */
#include "engine/spark/rpc.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <strings.h>

#include "engine/storage/path.h"
#include "engine/storage/remote/handle.h"

#define PREFIX_BYTES 5
/* A host that vanishes is noticed after about ten of these. */
#define KEEPALIVE_SECONDS 5L
#define POLL_MS 20
/* What Spark puts before the text of a raise_error. */
#define RAISED "[USER_RAISED_EXCEPTION] "

enum grpc_status {
    GRPC_NONE = -1,
    GRPC_OK,
    GRPC_DENIED = 7,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_UNAUTHENTICATED = 16
};

struct call_state {
    const struct spark_address *address;
    struct rpc *rpc;
    struct arena *arena;
    struct buffer reply; /* The bytes of a message that isn't whole yet. */
    long status;
    const char *message;
    char problem[CURL_ERROR_SIZE];
};

static size_t take_body(char *data, size_t size, size_t count, void *state)
{
    struct call_state *call = state;
    struct buffer *reply = &call->reply;
    buffer_append(reply, data, size * count);
    size_t at = 0;
    while (!reply->failed && reply->length - at >= PREFIX_BYTES) {
        uint32_t length;
        memcpy(&length, reply->data + at + 1, sizeof length);
        length = ntohl(length);
        if (reply->data[at] || length > RPC_MAX_MESSAGE_BYTES)
            return 0;
        if (reply->length - at - PREFIX_BYTES < length)
            break;
        if (call->rpc->receive)
            call->rpc->receive(call->rpc->state,
                               (struct proto){reply->data + at + PREFIX_BYTES, length});
        at += PREFIX_BYTES + length;
    }
    if (at)
        memmove(reply->data, reply->data + at, reply->length -= at);
    return reply->failed ? 0 : size * count;
}

static size_t take_header(char *data, size_t size, size_t count, void *state)
{
    struct call_state *call = state;
    char *value = arena_strndup(call->arena, data, size * count);
    value[strcspn(value, "\r\n")] = '\0';
    const char *name = strsep(&value, ":");
    if (value && strcasecmp(name, "grpc-status") == 0)
        call->status = strtol(value, NULL, 10);
    if (value && strcasecmp(name, "grpc-message") == 0)
        call->message = path_decode(call->arena, value);
    return size * count;
}

/* An error in the data is the same error on either engine. */
static enum status code_for(const char *message)
{
    static const struct {
        const char *state;
        enum status code;
    } codes[] = {{"22012", STATUS_DIVIDE_BY_ZERO},  {"22003", STATUS_OVERFLOW},
                 {"22018", STATUS_INVALID_CAST},    {"21000", STATUS_TOO_MANY_ROWS},
                 {"22", STATUS_INVALID_ARGUMENT},   {"23505", STATUS_INVALID_ARGUMENT},
                 {"P0001", STATUS_INVALID_ARGUMENT}};
    const char *state = strstr(message, "SQLSTATE: ");
    for (size_t i = 0; state && i < COUNT_OF(codes); i++)
        if (strncmp(state + strlen("SQLSTATE: "), codes[i].state, strlen(codes[i].state)) == 0)
            return codes[i].code;
    return STATUS_REMOTE_ERROR;
}

static enum status report_refusal(const struct call_state *call, struct error *err)
{
    if (call->status == GRPC_UNAUTHENTICATED || call->status == GRPC_DENIED)
        return error_set(err, STATUS_REMOTE_ERROR, "Check the token in --spark.",
                         "Spark at %s did not accept the credentials", call->address->authority);
    /* An older Spark also computes some functions differently, so there is no way around this. */
    if (call->status == GRPC_UNIMPLEMENTED)
        return error_set(err, STATUS_UNSUPPORTED, "Point --spark at Spark 4.1 or later.",
                         "Spark at %s does not know the request %s", call->address->authority,
                         call->rpc->method);
    const char *message = call->message + strspn(call->message, " \n");
    if (strncmp(message, RAISED REFUSAL, strlen(RAISED REFUSAL)) == 0) {
        message += strlen(RAISED);
        const char *state = strstr(message, " SQLSTATE: ");
        return error_set(err, STATUS_UNSUPPORTED, "Use the local engine.", "%.*s",
                         (int)(state ? (size_t)(state - message) : strlen(message)), message);
    }
    /* What follows is the place in our SQL, or a plan. */
    const char *end = strstr(message, "\n== SQL");
    end = end ? end : strstr(message, "; line ");
    return error_set(err, code_for(message), NULL, "Spark failed: %.*s",
                     (int)(end ? (size_t)(end - message) : strlen(message)), message);
}

static enum status judge(struct call_state *call, CURL *handle, CURLcode result, struct error *err)
{
    const char *authority = call->address->authority;
    long http_status = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &http_status);
    if (http_status == 401 || http_status == 403)
        call->status = GRPC_DENIED;
    if (call->status == GRPC_UNAUTHENTICATED || call->status == GRPC_DENIED)
        call->rpc->was_heard = false;
    if (call->status != GRPC_NONE)
        return call->status == GRPC_OK ? STATUS_OK : report_refusal(call, err);
    TRY(buffer_status(&call->reply, err));
    const char *reason = *call->problem ? call->problem : curl_easy_strerror(result);
    if (http_status && http_status != 200)
        reason = arena_printf(call->arena, "the reply has HTTP status %ld", http_status);
    else if (result == CURLE_OK)
        reason = "the reply has no gRPC status";
    if (http_status == 200)
        return error_set(err, STATUS_REMOTE_ERROR, "Send the request again once Spark is running.",
                         "lost the connection to Spark at %s: %s", authority, reason);
    return error_set(err, STATUS_REMOTE_ERROR,
                     "Check --spark, and that a Spark Connect server is running there.",
                     "could not reach Spark at %s: %s", authority, reason);
}

static struct curl_slist *set_options(struct call_state *call, CURL *handle, struct proto body)
{
    const struct spark_address *address = call->address;
    struct curl_slist *headers = curl_slist_append(NULL, "content-type: application/grpc");
    headers = curl_slist_append(headers, "te: trailers");
    if (address->token)
        headers = curl_slist_append(
            headers, arena_printf(call->arena, "authorization: Bearer %s", address->token));
    curl_easy_setopt(handle, CURLOPT_URL,
                     arena_printf(call->arena, "%s://%s/spark.connect.SparkConnectService/%s",
                                  address->uses_tls ? "https" : "http", address->authority,
                                  call->rpc->method));
    curl_easy_setopt(
        handle, CURLOPT_HTTP_VERSION,
        (long)(address->uses_tls ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE));
    /* An HTTP proxy can't carry gRPC, so one in the environment is meant for something else. */
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body.data);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.length);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    return headers;
}

static enum status exchange(struct call_state *call, CURLM *multi, CURL *handle, struct work *work,
                            struct error *err)
{
    for (int running = 1; running;) {
        TRY(work_check(work, err));
        CURLMcode code = curl_multi_perform(multi, &running);
        long sent_bytes = 0;
        curl_easy_getinfo(handle, CURLINFO_REQUEST_SIZE, &sent_bytes);
        call->rpc->was_heard = sent_bytes > 0;
        if (running && call->rpc->wait)
            call->rpc->wait(call->rpc->waiter);
        if (code == CURLM_OK && running)
            code = curl_multi_poll(multi, NULL, 0, POLL_MS, NULL);
        if (code != CURLM_OK)
            return error_set(err, STATUS_REMOTE_ERROR, NULL, "could not call Spark: %s",
                             curl_multi_strerror(code));
    }
    int left;
    const CURLMsg *outcome = curl_multi_info_read(multi, &left);
    return judge(call, handle, outcome ? outcome->data.result : CURLE_RECV_ERROR, err);
}

static enum status frame(const struct buffer *request, struct arena *arena, struct proto *body,
                         struct error *err)
{
    TRY(buffer_status(request, err));
    if (request->length > RPC_MAX_MESSAGE_BYTES)
        return error_set(err, STATUS_LIMIT_EXCEEDED, "Filter on partitions, or merge small files.",
                         "a message to Spark would take more than %zu MB",
                         RPC_MAX_MESSAGE_BYTES / MIB);
    char *data = arena_try_alloc(arena, PREFIX_BYTES + request->length, 1, err);
    if (!data)
        return STATUS_OUT_OF_MEMORY;
    data[0] = 0;
    memcpy(data + 1, &(uint32_t){htonl((uint32_t)request->length)}, sizeof(uint32_t));
    memcpy(data + PREFIX_BYTES, request->data, request->length);
    *body = (struct proto){data, PREFIX_BYTES + request->length};
    return STATUS_OK;
}

/* Each call has a connection of its own, since libcurl 7.88 can't reuse one that has no TLS. */
enum status rpc_call(const struct spark_address *address, struct work *work, struct rpc *rpc,
                     struct error *err)
{
    struct call_state call = {address,
                              rpc,
                              arena_create(&work->memory),
                              {.account = &work->memory},
                              GRPC_NONE,
                              "it gave no reason"};
    struct curl_slist *headers = NULL;
    struct proto body = {0};
    CURLM *multi = curl_multi_init();
    CURL *handle = http_handle_create(address->ca_file, call.problem);
    enum status status = multi && handle ? frame(rpc->request, call.arena, &body, err)
                                         : error_set(err, STATUS_OUT_OF_MEMORY, NULL,
                                                     "no memory is left for a call to Spark");
    if (status == STATUS_OK) {
        headers = set_options(&call, handle, body);
        curl_multi_add_handle(multi, handle);
        status = exchange(&call, multi, handle, work, err);
        curl_multi_remove_handle(multi, handle);
    }
    curl_easy_cleanup(handle);
    curl_multi_cleanup(multi);
    curl_slist_free_all(headers);
    buffer_free(&call.reply);
    arena_destroy(call.arena);
    return status;
}
