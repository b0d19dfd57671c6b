/* engine/storage/remote/attempt.c: turns a request into a libcurl handle. Credentials go only to
 * the S3 endpoint, and libcurl follows no redirect by itself. */
#include "engine/storage/remote/attempt.h"

#include "base/clock.h"
#include "engine/storage/path.h"

/* The files are read again after this long, so that keys can be renewed. */
#define SETTINGS_LIFE_NS 2000000000
#define SILENCE_SECONDS 30L
/* While S3 copies an object or joins its parts, it sends too few spaces to count as a speed. */
#define SLOW_SILENCE_SECONDS 900L
#define RECEIVE_BUFFER_BYTES (256 * (long)KIB)
#define MAX_ANSWER_BYTES (16 * MIB)
#define MAX_COMPLAINT_BYTES (64 * KIB)
#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

bool request_is_partial(const struct request *request)
{
    return request->version && (int64_t)request->bytes != request->version->bytes;
}

bool request_is_listing(const struct request *request)
{
    return request->query && !request->method;
}

static size_t receive(char *data, size_t size, size_t count, void *state)
{
    struct transfer *transfer = state;
    const struct request *request = &transfer->request;
    struct attempt *attempt = transfer->attempt;
    struct buffer *text = &transfer->response.text;
    size_t bytes = size * count;
    long code = 0;
    curl_easy_getinfo(attempt->easy, CURLINFO_RESPONSE_CODE, &code);
    bool is_content = code / 100 == 2;
    if (is_content && (request->into || request->is_probe)) {
        attempt->is_cut_short =
            bytes > request->bytes + request->is_probe - attempt->received_bytes;
        if (request->into && !attempt->is_cut_short)
            memcpy(request->into + attempt->received_bytes, data, bytes);
        attempt->received_bytes += bytes;
    } else {
        buffer_append(text, data, bytes);
        attempt->is_cut_short =
            text->failed || text->length > (is_content ? MAX_ANSWER_BYTES : MAX_COMPLAINT_BYTES);
    }
    return attempt->is_cut_short ? CURL_WRITEFUNC_ERROR : bytes;
}

static void renew_settings(struct client *client)
{
    int64_t now_ns = clock_steady_ns();
    if (client->settings_arena && now_ns - client->settings_read_ns < SETTINGS_LIFE_NS)
        return;
    arena_destroy(client->settings_arena);
    client->settings_arena = arena_create(NULL);
    client->settings_read_ns = now_ns;
    client->settings_error.code =
        s3_settings_read(client->settings_arena, &client->settings, &client->settings_error);
    if (!client->regions.arena)
        client->regions.arena = arena_create(NULL);
}

void client_release(struct client *client)
{
    arena_destroy(client->settings_arena);
    arena_destroy(client->regions.arena);
}

static void add_header(struct attempt *attempt, const char *line)
{
    struct curl_slist *header = NEW(attempt->arena, struct curl_slist);
    *header = (struct curl_slist){arena_strdup(attempt->arena, line), attempt->headers};
    attempt->headers = header;
}

static const char *address_s3(const struct client *client, const struct transfer *transfer,
                              const struct request *request)
{
    const struct s3_settings *settings = &client->settings;
    struct attempt *attempt = transfer->attempt;
    struct arena *arena = attempt->arena;
    const char *bucket = s3_bucket(arena, request->path);
    const char *region = map_get(&client->regions, bucket, strlen(bucket));
    region = region ? region : settings->region ? settings->region : "us-east-1";
    attempt->region = arena_strdup(arena, region);
    bool is_for_bucket = request_is_listing(request) || transfer->asks_region;
    const char *url =
        s3_url(arena, settings, region,
               is_for_bucket ? arena_printf(arena, "s3://%s", bucket) : request->path);
    attempt->endpoint = arena_strndup(arena, url, strchr(strstr(url, "://") + 3, '/') - url);
    if ((attempt->is_signed = settings->key_id)) {
        curl_easy_setopt(attempt->easy, CURLOPT_AWS_SIGV4,
                         arena_printf(arena, "aws:amz:%s:s3", region));
        curl_easy_setopt(attempt->easy, CURLOPT_USERNAME, settings->key_id);
        curl_easy_setopt(attempt->easy, CURLOPT_PASSWORD, settings->secret);
        add_header(attempt, arena_printf(arena, "x-amz-content-sha256: %s",
                                         request->body ? transfer->body_hash : EMPTY_SHA256));
        if (settings->token)
            add_header(attempt, arena_printf(arena, "x-amz-security-token: %s", settings->token));
    }
    return request->query ? arena_printf(arena, "%s?%s", url, request->query) : url;
}

static void describe_request(const struct request *request, struct attempt *attempt)
{
    CURL *easy = attempt->easy;
    if (request->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_bytes);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
        add_header(attempt, "Content-Type: application/octet-stream");
        if (request->mark)
            add_header(attempt, arena_printf(attempt->arena, MARK_HEADER ": %s", request->mark));
    }
    /* Unless they are told, a proxy may answer with an old version, and a server may compress. */
    if (!path_is_s3(request->path)) {
        add_header(attempt, "Cache-Control: no-cache");
        add_header(attempt, "Accept-Encoding: identity");
    }
    if (request->method && strcmp(request->method, "HEAD") == 0)
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    else
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->is_probe || request_is_partial(request))
        curl_easy_setopt(easy, CURLOPT_RANGE,
                         arena_printf(attempt->arena, "%lld-%lld", (long long)request->offset,
                                      (long long)(request->offset + MAX(request->bytes, 1) - 1)));
    /* A weak ETag never matches, so it is only compared with the response's. */
    const char *etag = request->version ? request->version->etag : NULL;
    if (etag && etag[0] == '"')
        add_header(attempt, arena_printf(attempt->arena, "If-Match: %s", etag));
    if (request->header)
        add_header(attempt, request->header);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, attempt->headers);
}

enum status attempt_begin(struct client *client, struct transfer *transfer)
{
    const char *path =
        transfer->redirected_path ? transfer->redirected_path : transfer->request.path;
    renew_settings(client);
    if (path_is_s3(path) && client->settings_error.code != STATUS_OK) {
        transfer->err = client->settings_error;
        return transfer->err.code = STATUS_REMOTE_ERROR;
    }
    struct arena *arena = arena_create(NULL);
    struct attempt *attempt = NEW(arena, struct attempt);
    CURL *easy = attempt->easy = http_handle_create(client->settings.ca_bundle, attempt->reason);
    if (!easy) {
        arena_destroy(arena);
        return error_set(&transfer->err, STATUS_OUT_OF_MEMORY, NULL, "could not start a request");
    }
    attempt->arena = arena;
    transfer->attempt = attempt;
    buffer_free(&transfer->response.text);
    transfer->response = (struct response){0};
    const struct request *request =
        transfer->asks_region ? &(struct request){"HEAD", path} : &transfer->request;
    curl_easy_setopt(easy, CURLOPT_URL,
                     path_is_s3(path) ? address_s3(client, transfer, request) : path);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    /* Stores limit the speed of each connection, so sharing one would be slow. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME,
                     request->is_slow ? SLOW_SILENCE_SECONDS : SILENCE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, RECEIVE_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    describe_request(request, attempt);
    return STATUS_OK;
}

void attempt_end(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->attempt->easy);
    arena_destroy(transfer->attempt->arena);
    transfer->attempt = NULL;
}
