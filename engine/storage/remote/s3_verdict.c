/* engine/storage/remote/s3_verdict.c: what S3's error codes mean: another region, another try, or a
 * setting that is wrong. */
#include "engine/storage/remote.h"
#include "engine/storage/remote/attempt.h"

#define REGION_HEADER "x-amz-bucket-region"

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

/* Buckets lie in any of Amazon's regions, but another store's region is taken as it was set. */
static enum verdict change_region(struct client *client, struct transfer *transfer,
                                  const char *region)
{
    struct arena *arena = transfer->attempt->arena;
    if ((client->settings.endpoint && client->settings.region) ||
        transfer->redirect_count++ == MAX_REDIRECTS)
        return attempt_fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR, "Check AWS_REGION.",
                            arena_printf(arena, "the bucket is in region \"%s\", not \"%s\"",
                                         region, transfer->attempt->region));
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
enum verdict s3_judge_region(struct client *client, struct transfer *transfer)
{
    const char *region = attempt_header(transfer, REGION_HEADER);
    transfer->asks_region = false;
    if (names_other_region(transfer, region))
        return change_region(client, transfer, region);
    return attempt_fail(transfer, VERDICT_PASSING, STATUS_REMOTE_ERROR,
                        "Check AWS_REGION and AWS_ENDPOINT_URL.",
                        arena_printf(transfer->attempt->arena,
                                     "endpoint %s redirects the request, but names no other region",
                                     transfer->attempt->endpoint));
}

/* Only the code and the message are shown, since the rest of the text may repeat a token. */
enum verdict s3_judge_refusal(struct client *client, struct transfer *transfer,
                              struct xml_elements xml)
{
    const struct attempt *attempt = transfer->attempt;
    long code = transfer->response.code;
    const char *name = xml_text(xml, "Code"), *region = attempt_header(transfer, REGION_HEADER);
    region = *region ? region : xml_text(xml, "Region");
    if ((code / 100 == 3 || code == 400) && names_other_region(transfer, region))
        return change_region(client, transfer, region);
    if ((transfer->asks_region = is_one_of(name, misplaced_codes)))
        return VERDICT_ONWARD;
    for (size_t i = 0; i < COUNT_OF(complaints); i++) {
        if (strcmp(name, complaints[i].code) == 0)
            return attempt_fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR, complaints[i].hint,
                                arena_printf(attempt->arena, "%s (%s from %s)", complaints[i].fact,
                                             name, attempt->endpoint));
    }
    if (strcmp(name, "AccessDenied") == 0)
        return attempt_fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR,
                            attempt->is_signed
                                ? "Check the policies of the bucket and of the key."
                                : "No credentials were found. Set AWS_ACCESS_KEY_ID and "
                                  "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.",
                            ACCESS_DENIED);
    transfer->response.voids_upload =
        transfer->request.query && strcmp(name, "ConditionalRequestConflict") == 0;
    bool passes = (http_code_may_pass(code) || is_one_of(name, passing_codes)) &&
                  !transfer->response.voids_upload;
    if (passes || *name)
        return attempt_fail(
            transfer, passes ? VERDICT_PASSING : VERDICT_FINAL, STATUS_REMOTE_ERROR, NULL,
            arena_printf(attempt->arena, "%s answered %ld%s%s%s%s", attempt->endpoint, code,
                         *name ? " " : "", name, *name ? ": " : "", xml_text(xml, "Message")));
    return attempt_fail(transfer, VERDICT_FINAL, STATUS_REMOTE_ERROR, CHECK_ENDPOINT,
                        arena_printf(attempt->arena,
                                     "endpoint %s does not answer as S3 does (HTTP %ld)",
                                     attempt->endpoint, code));
}
