/* engine/storage/remote/verdict.c: judges a response: whether it is what was asked for, of the
 * version that was listed, and if not, what the user should be told. */
#include <stdlib.h>
#include <strings.h>
#include <xxhash.h>

#include "engine/storage/path.h"
#include "engine/storage/remote/attempt.h"
#include "engine/storage/remote/xml.h"
#include "engine/storage/storage_internal.h"

#define MAX_REDIRECTS 5
#define REGION_HEADER "x-amz-bucket-region"
#define CHECK_ENDPOINT "Check AWS_ENDPOINT_URL, and that the server is running."

static const struct {
    const char *code, *fact, *hint;
} complaints[] = {
    {"InvalidAccessKeyId", "the access key id is unknown", "Check AWS_ACCESS_KEY_ID."},
    {"SignatureDoesNotMatch", "the secret key is wrong", "Check AWS_SECRET_ACCESS_KEY."},
    {"ExpiredToken", "the session token has expired", "Renew the credentials."},
    {"InvalidToken", "the session token is wrong", "Check AWS_SESSION_TOKEN."},
    {"InvalidTokenId", "the session token is wrong", "Check AWS_SESSION_TOKEN."},
    {"NoSuchBucket", "the bucket does not exist", "Check its name, and AWS_ENDPOINT_URL."},
    {"InvalidBucketName", "the bucket's name is not valid", NULL},
    {"RequestTimeTooSkewed", "this machine's clock is wrong", NULL},
};

/* These come with a 400 or a 409, or in the text of a 200. */
static const char *const passing_codes[] = {"RequestTimeout",
                                            "RequestTimeoutException",
                                            "InternalError",
                                            "ServiceUnavailable",
                                            "OperationAborted",
                                            "PriorRequestNotComplete",
                                            "ConditionalRequestConflict",
                                            "SlowDown",
                                            "Throttling",
                                            "ThrottlingException",
                                            "KMS.ThrottlingException",
                                            "RequestThrottled",
                                            "RequestLimitExceeded",
                                            "BandwidthLimitExceeded",
                                            NULL};

/* The bucket lies elsewhere, and the response need not say where. */
static const char *const misplaced_codes[] = {"PermanentRedirect", "TemporaryRedirect", "Redirect",
                                              "IllegalLocationConstraintException", NULL};

void remote_set_version(struct file_stat *file, const char *etag, int64_t modified_ns)
{
    /* Some stores quote it in a header and not in a listing. */
    size_t quote = etag[0] == '"';
    XXH128_hash_t hash = XXH3_128bits(etag + quote, quote ? strcspn(etag + 1, "\"") : strlen(etag));
    file->modified_ns = modified_ns;
    file->changed_ns = (int64_t)(hash.low64 >> 1 | 1);
    file->inode = (int64_t)(hash.high64 >> 1);
}

static const char *header(const struct transfer *transfer, const char *name)
{
    struct curl_header *found;
    if (curl_easy_header(transfer->attempt->easy, name, 0, CURLH_HEADER, -1, &found) != CURLHE_OK)
        return "";
    return arena_strdup(transfer->attempt->arena, found->value);
}

static void read_response(struct transfer *transfer)
{
    struct response *response = &transfer->response;
    CURL *easy = transfer->attempt->easy;
    curl_off_t length = -1;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &response->code);
    curl_easy_getinfo(easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    const char *total = strchr(header(transfer, "Content-Range"), '/');
    response->file_bytes = response->code == 200      ? length
                           : total && total[1] != '*' ? strtoll(total + 1, NULL, 10)
                                                      : -1;
    response->modified_seconds = curl_getdate(header(transfer, "Last-Modified"), NULL);
    response->date_seconds = curl_getdate(header(transfer, "Date"), NULL);
    const char *etag = header(transfer, "ETag");
    if (strlen(etag) < sizeof response->etag && !strpbrk(etag, "\r\n"))
        strcpy(response->etag, etag);
    const char *mark = transfer->request.mark;
    response->shows_mark = mark && strcmp(header(transfer, MARK_HEADER), mark) == 0;
}

static enum verdict fail(struct transfer *transfer, enum verdict verdict, enum status code,
                         const char *hint, const char *fact)
{
    const struct request *request = &transfer->request;
    bool removes = request->method && strcmp(request->method, "DELETE") == 0;
    const char *verb = request->body                 ? "write"
                       : removes                     ? "remove"
                       : request_is_listing(request) ? "list"
                                                     : "read";
    transfer->status =
        error_set(&transfer->err, code, hint, "could not %s \"%s\": %s", verb, request->path, fact);
    return verdict;
}

static enum verdict judge_silence(struct transfer *transfer, CURLcode result)
{
    const struct attempt *attempt = transfer->attempt;
    const char *reason = attempt->reason[0] ? attempt->reason : curl_easy_strerror(result);
    /* libcurl quotes a proxy's URL that it can't use, with the password. */
    if (strncmp(reason, "Unsupported proxy", strlen("Unsupported proxy")) == 0)
        return fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR,
                    "Check https_proxy, http_proxy and all_proxy.", "the proxy's URL is not valid");
    bool is_lasting = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_URL_MALFORMAT ||
                      result == CURLE_SSL_CACERT_BADFILE || result == CURLE_UNSUPPORTED_PROTOCOL;
    /* Each of these has taken long already. */
    if (result == CURLE_OPERATION_TIMEDOUT || result == CURLE_COULDNT_RESOLVE_HOST)
        transfer->failure_count += 2;
    return fail(transfer, is_lasting ? VERDICT_FINAL : VERDICT_PASSING, STATUS_REMOTE_ERROR,
                result == CURLE_PEER_FAILED_VERIFICATION
                    ? "Name the certificate of a private authority in AWS_CA_BUNDLE."
                : attempt->endpoint ? CHECK_ENDPOINT
                                    : NULL,
                attempt->endpoint ? arena_printf(attempt->arena, "no answer from endpoint %s: %s",
                                                 attempt->endpoint, reason)
                                  : reason);
}

static enum verdict judge_changed(struct transfer *transfer)
{
    transfer->status =
        file_mismatch(transfer->request.version, transfer->response.file_bytes, &transfer->err);
    return VERDICT_FINAL;
}

/* Not every server honours If-Match, so the response must show the version too. */
static bool is_listed_version(const struct transfer *transfer)
{
    const struct file_stat *listed = transfer->request.version;
    const struct response *response = &transfer->response;
    if (response->file_bytes >= 0 && response->file_bytes != listed->bytes)
        return false;
    struct file_stat now = *listed;
    bool has_etags = listed->etag && response->etag[0];
    if (has_etags)
        remote_set_version(&now, response->etag, listed->modified_ns);
    bool goes_by_time = listed->changed_ns && listed->modified_ns > 0 &&
                        (!has_etags || listed->etag[0] == 'W') && response->modified_seconds > 0;
    return now.inode == listed->inode &&
           (!goes_by_time || response->modified_seconds == listed->modified_ns / 1000000000);
}

static enum verdict judge_range(struct transfer *transfer)
{
    struct request *request = &transfer->request;
    struct response *response = &transfer->response;
    if (!is_listed_version(transfer))
        return judge_changed(transfer);
    if ((response->ignores_ranges = response->code == 200 && request_is_partial(request)))
        return fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR,
                    "Use a server that honours Range, or a larger --memory.",
                    "the server sends only whole files, and this one is too large to hold");
    size_t bytes = transfer->attempt->received_bytes;
    const char *range =
        arena_printf(transfer->attempt->arena, "bytes %lld-%lld/", (long long)request->offset,
                     (long long)request->offset + (long long)bytes - 1);
    bool is_right =
        response->code == 200
            ? bytes == request->bytes
            : (bytes == request->bytes ||
               (bytes > 0 && bytes < request->bytes && request_is_partial(request))) &&
                  strncasecmp(header(transfer, "Content-Range"), range, strlen(range)) == 0;
    if (!is_right)
        return fail(transfer, VERDICT_PASSING, STATUS_REMOTE_ERROR, NULL,
                    "the server sent other bytes than were asked for");
    if (bytes == request->bytes)
        return VERDICT_FINAL;
    /* HTTP lets a server send only the start of a range. */
    request->offset += (int64_t)bytes;
    request->into += bytes;
    request->bytes -= bytes;
    return VERDICT_ONWARD;
}

static enum verdict follow_redirect(struct transfer *transfer)
{
    const struct request *request = &transfer->request;
    struct arena *arena = transfer->attempt->arena;
    const char *location = NULL, *path = NULL;
    curl_easy_getinfo(transfer->attempt->easy, CURLINFO_REDIRECT_URL, &location);
    if (!location || path_resolve(arena, NULL, location, &path, NULL) != STATUS_OK ||
        !path_is_http(path))
        return fail(transfer, VERDICT_FINAL, STATUS_FORBIDDEN, NULL,
                    "it redirects to something other than a plain HTTP URL");
    /* The target's query may hold a signature. */
    if (!request->roots || roots_check(request->roots, path, path, NULL) != STATUS_OK)
        return fail(transfer, VERDICT_FINAL, STATUS_FORBIDDEN,
                    "Start the service with a --data-root that holds the target too.",
                    arena_printf(arena, "it redirects to \"%.*s\", outside the data roots",
                                 (int)strcspn(path, "?"), path));
    if (transfer->redirect_count++ == MAX_REDIRECTS)
        return fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR,
                    "Over HTTP, a path must name a file. Give a list for several.",
                    "it redirects too often");
    memory_free(transfer->redirected_path);
    transfer->redirected_path = strcpy(memory_alloc_small(NULL, strlen(path) + 1), path);
    return VERDICT_ONWARD;
}

/* Buckets lie in any of Amazon's regions, but another store's region is taken as it was set. */
static enum verdict change_region(struct client *client, struct transfer *transfer,
                                  const char *region)
{
    struct arena *arena = transfer->attempt->arena;
    if ((client->settings.endpoint && client->settings.region) ||
        transfer->redirect_count++ == MAX_REDIRECTS)
        return fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR, "Check AWS_REGION.",
                    arena_printf(arena, "the bucket is in region \"%s\", not \"%s\"", region,
                                 transfer->attempt->region));
    const char *bucket = s3_bucket(arena, transfer->request.path);
    *map_slot(&client->regions, bucket, strlen(bucket)) =
        arena_strdup(client->regions.arena, region);
    return VERDICT_ONWARD;
}

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

static bool names_other_region(const struct transfer *transfer, const char *region)
{
    return s3_is_region(region) && strcmp(region, transfer->attempt->region) != 0;
}

/* A bucket tells its region also to those who may not read it. A redirect within a region lasts
 * only until S3's names have spread. */
static enum verdict judge_region(struct client *client, struct transfer *transfer)
{
    const char *region = header(transfer, REGION_HEADER);
    transfer->asks_region = false;
    if (names_other_region(transfer, region))
        return change_region(client, transfer, region);
    return fail(transfer, VERDICT_PASSING, STATUS_REMOTE_ERROR,
                "Check AWS_REGION and AWS_ENDPOINT_URL.",
                arena_printf(transfer->attempt->arena,
                             "endpoint %s redirects the request, but names no other region",
                             transfer->attempt->endpoint));
}

static bool may_pass(long code, const char *name)
{
    return is_one_of(name, passing_codes) || code == 408 || code == 429 ||
           (code >= 500 && code != 501 && code != 505);
}

/* Only the code and the message are shown, since the rest of the text may repeat a token. */
static enum verdict judge_s3_refusal(struct client *client, struct transfer *transfer,
                                     struct xml_elements xml)
{
    const struct attempt *attempt = transfer->attempt;
    long code = transfer->response.code;
    const char *name = xml_text(xml, "Code"), *region = header(transfer, REGION_HEADER);
    region = *region ? region : xml_text(xml, "Region");
    if ((code / 100 == 3 || code == 400) && names_other_region(transfer, region))
        return change_region(client, transfer, region);
    if ((transfer->asks_region = is_one_of(name, misplaced_codes)))
        return VERDICT_ONWARD;
    for (size_t i = 0; i < COUNT_OF(complaints); i++) {
        if (strcmp(name, complaints[i].code) == 0)
            return fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR, complaints[i].hint,
                        arena_printf(attempt->arena, "%s (%s from %s)", complaints[i].fact, name,
                                     attempt->endpoint));
    }
    if (strcmp(name, "AccessDenied") == 0)
        return fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR,
                    attempt->is_signed ? "Check the policies of the bucket and of the key."
                                       : "No credentials were found. Set AWS_ACCESS_KEY_ID and "
                                         "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.",
                    ACCESS_DENIED);
    transfer->response.voids_upload =
        transfer->request.query && strcmp(name, "ConditionalRequestConflict") == 0;
    bool passes = may_pass(code, name) && !transfer->response.voids_upload;
    if (passes || *name)
        return fail(transfer, passes ? VERDICT_PASSING : VERDICT_FINAL, STATUS_REMOTE_ERROR, NULL,
                    arena_printf(attempt->arena, "%s answered %ld%s%s%s%s", attempt->endpoint, code,
                                 *name ? " " : "", name, *name ? ": " : "",
                                 xml_text(xml, "Message")));
    return fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR, CHECK_ENDPOINT,
                arena_printf(attempt->arena, "endpoint %s does not answer as S3 does (HTTP %ld)",
                             attempt->endpoint, code));
}

static enum verdict judge_refusal(struct client *client, struct transfer *transfer)
{
    const struct request *request = &transfer->request;
    struct arena *arena = transfer->attempt->arena;
    long code = transfer->response.code;
    bool is_s3 = path_is_s3(request->path);
    struct xml_elements xml = xml_read(arena, &transfer->response.text);
    const char *name = xml_text(xml, "Code");
    bool is_missing = (code == 404 || code == 410) &&
                      (!is_s3 || strcmp(name, "NoSuchKey") == 0 ||
                       (strcmp(name, "NoSuchUpload") == 0 && !request->body) ||
                       (!transfer->response.text.length && !request->query && !request->body));
    if (request->version && (code == 412 || code == 416 || is_missing))
        return judge_changed(transfer);
    if (code == 416 && request->is_probe) {
        transfer->response.file_bytes = 0;
        return VERDICT_FINAL;
    }
    if (is_missing)
        return fail(transfer, VERDICT_FINAL, STATUS_PATH_NOT_FOUND, NULL, "it does not exist");
    if (code == 412 && request->body)
        return fail(transfer, VERDICT_FINAL, STATUS_CONFLICT, NULL, "it already exists");
    if (is_s3)
        return judge_s3_refusal(client, transfer, xml);
    if (code / 100 == 3)
        return follow_redirect(transfer);
    return fail(transfer, may_pass(code, "") ? VERDICT_PASSING : VERDICT_FINAL, STATUS_REMOTE_ERROR,
                NULL, arena_printf(arena, "the server answered %ld", code));
}

enum verdict attempt_judge(struct client *client, struct transfer *transfer, CURLcode result)
{
    const struct request *request = &transfer->request;
    struct response *response = &transfer->response;
    read_response(transfer);
    transfer->status = buffer_status(&response->text, &transfer->err);
    if (transfer->status != STATUS_OK)
        return VERDICT_FINAL;
    if (result != CURLE_OK && !transfer->attempt->is_cut_short)
        return judge_silence(transfer, result);
    if (transfer->asks_region)
        return judge_region(client, transfer);
    if (response->code / 100 != 2)
        return judge_refusal(client, transfer);
    if (request->version)
        return judge_range(transfer);
    /* libcurl takes headers that break off for a whole response. */
    if (request->needs_etag && !response->etag[0])
        return fail(transfer, VERDICT_PASSING, STATUS_REMOTE_ERROR, NULL,
                    "the store's answer has no ETag");
    if (!request->answer)
        return VERDICT_FINAL;
    struct xml_elements xml = xml_read(transfer->attempt->arena, &response->text);
    if (xml_root_is(xml, request->answer))
        return VERDICT_FINAL;
    /* S3 sends its 200 before the work begins, and the text that follows may be malformed. */
    const struct buffer *text = &response->text;
    if (xml.count == 0 &&
        (request->is_slow || !text->length || memmem(text->data, text->length, "<?xml", 5) ||
         memmem(text->data, text->length, request->answer, strlen(request->answer))))
        return fail(transfer, VERDICT_PASSING, STATUS_REMOTE_ERROR, NULL,
                    "the store's answer broke off");
    return judge_s3_refusal(client, transfer, xml);
}
