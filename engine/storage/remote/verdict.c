/* engine/storage/remote/verdict.c: judges a response: whether it is what was asked for, of the
 * version that was listed, and if not, what the user should be told. */
#include <stdlib.h>
#include <strings.h>

#include "engine/storage/path.h"
#include "engine/storage/remote/attempt.h"
#include "engine/storage/remote/objects.h"
#include "engine/storage/storage_internal.h"

const char *attempt_header(const struct transfer *transfer, const char *name)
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
    const char *total = strchr(attempt_header(transfer, "Content-Range"), '/');
    response->file_bytes = response->code == 200      ? length
                           : total && total[1] != '*' ? strtoll(total + 1, NULL, 10)
                                                      : -1;
    response->modified_seconds = curl_getdate(attempt_header(transfer, "Last-Modified"), NULL);
    response->date_seconds = curl_getdate(attempt_header(transfer, "Date"), NULL);
    const char *etag = attempt_header(transfer, "ETag");
    if (strlen(etag) < sizeof response->etag && !strpbrk(etag, "\r\n"))
        strcpy(response->etag, etag);
    const char *mark = transfer->request.mark;
    response->shows_mark = mark && strcmp(attempt_header(transfer, MARK_HEADER), mark) == 0;
}

enum verdict attempt_fail(struct transfer *transfer, enum verdict verdict, enum status code,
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
        return attempt_fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR,
                            "Check https_proxy, http_proxy and all_proxy.",
                            "the proxy's URL is not valid");
    bool is_lasting = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_URL_MALFORMAT ||
                      result == CURLE_SSL_CACERT_BADFILE || result == CURLE_UNSUPPORTED_PROTOCOL;
    /* Each of these has taken long already. */
    if (result == CURLE_OPERATION_TIMEDOUT || result == CURLE_COULDNT_RESOLVE_HOST)
        transfer->failure_count += 2;
    return attempt_fail(transfer, is_lasting ? VERDICT_FINAL : VERDICT_PASSING, STATUS_REMOTE_ERROR,
                        result == CURLE_PEER_FAILED_VERIFICATION
                            ? "Name the certificate of a private authority in AWS_CA_BUNDLE."
                        : attempt->endpoint ? CHECK_ENDPOINT
                                            : NULL,
                        attempt->endpoint
                            ? arena_printf(attempt->arena, "no answer from endpoint %s: %s",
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
        return attempt_fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR,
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
                  strncasecmp(attempt_header(transfer, "Content-Range"), range, strlen(range)) == 0;
    if (!is_right)
        return attempt_fail(transfer, VERDICT_PASSING, STATUS_REMOTE_ERROR, NULL,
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
        return attempt_fail(transfer, VERDICT_FINAL, STATUS_FORBIDDEN, NULL,
                            "it redirects to something other than a plain HTTP URL");
    /* The target's query may hold a signature. */
    if (!request->roots || roots_check(request->roots, path, path, NULL) != STATUS_OK)
        return attempt_fail(transfer, VERDICT_FINAL, STATUS_FORBIDDEN,
                            "Start the service with a --data-root that holds the target too.",
                            arena_printf(arena, "it redirects to \"%.*s\", outside the data roots",
                                         (int)strcspn(path, "?"), path));
    if (transfer->redirect_count++ == MAX_REDIRECTS)
        return attempt_fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR,
                            "Over HTTP, a path must name a file. Give a list for several.",
                            "it redirects too often");
    memory_free(transfer->redirected_path);
    transfer->redirected_path = strcpy(memory_alloc_small(NULL, strlen(path) + 1), path);
    return VERDICT_ONWARD;
}

bool http_code_may_pass(long code)
{
    return code == 408 || code == 429 || (code >= 500 && code != 501 && code != 505);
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
        return attempt_fail(transfer, VERDICT_FINAL, STATUS_PATH_NOT_FOUND, NULL,
                            "it does not exist");
    if (code == 412 && request->body)
        return attempt_fail(transfer, VERDICT_FINAL, STATUS_CONFLICT, NULL, "it already exists");
    if (is_s3)
        return s3_judge_refusal(client, transfer, xml);
    if (code / 100 == 3 && *attempt_header(transfer, "Location"))
        return follow_redirect(transfer);
    return attempt_fail(transfer, http_code_may_pass(code) ? VERDICT_PASSING : VERDICT_FINAL,
                        STATUS_REMOTE_ERROR, NULL,
                        arena_printf(arena, "the server answered %ld", code));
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
        return s3_judge_region(client, transfer);
    if (response->code / 100 != 2)
        return judge_refusal(client, transfer);
    if (request->version)
        return judge_range(transfer);
    /* libcurl takes headers that break off for a whole response. */
    if (request->needs_etag && !response->etag[0])
        return attempt_fail(transfer, VERDICT_PASSING, STATUS_REMOTE_ERROR, NULL,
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
        return attempt_fail(transfer, VERDICT_PASSING, STATUS_REMOTE_ERROR, NULL,
                            "the store's answer broke off");
    return s3_judge_refusal(client, transfer, xml);
}
