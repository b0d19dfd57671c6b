/* engine/storage/remote/attempt.h: one try at a transfer: its request, and what to make of the
 * response. Only the thread that runs the transfers calls these. */
#pragma once

#include "base/map.h"
#include "engine/storage/remote/handle.h"
#include "engine/storage/remote/s3_settings.h"
#include "engine/storage/remote/transfer.h"
#include "engine/storage/remote/xml.h"

#define MAX_REDIRECTS 5
#define CHECK_ENDPOINT "Check AWS_ENDPOINT_URL, and that the server is running."

/* What all attempts share. Start from zeros. */
struct client {
    struct arena *settings_arena;
    struct s3_settings settings;
    struct error settings_error; /* Its code is STATUS_OK if there is none. */
    int64_t settings_read_ns;
    struct map regions; /* By bucket, where S3 has corrected us. */
};

struct attempt {
    struct arena *arena;
    CURL *easy;
    struct curl_slist *headers;
    const char *region, *endpoint; /* For S3. */
    bool is_signed, is_cut_short;
    size_t received_bytes;
    char reason[CURL_ERROR_SIZE];
};

enum verdict {
    VERDICT_FINAL,   /* The transfer's status is its outcome. */
    VERDICT_ONWARD,  /* Ask again at once: in another place, or for the rest. */
    VERDICT_PASSING, /* The status is a failure that may pass. */
};

/* attempt.c. Sets transfer->attempt, or fails with transfer->err. */
enum status attempt_begin(struct client *client, struct transfer *transfer);
void attempt_end(struct transfer *transfer);
void client_release(struct client *client);
/* Such a request goes to the bucket, and its path only names the folder in errors. */
bool request_is_listing(const struct request *request);
/* Whether it asks for a part of a file rather than all. */
bool request_is_partial(const struct request *request);

/* verdict.c. Fills the response, and sets the transfer's status. */
enum verdict attempt_judge(struct client *client, struct transfer *transfer, CURLcode result);
/* The response's header of that name, or "". */
const char *attempt_header(const struct transfer *transfer, const char *name);
/* Sets the transfer's error, and returns the verdict. */
enum verdict attempt_fail(struct transfer *transfer, enum verdict verdict, enum status code,
                          const char *hint, const char *fact);
bool http_code_may_pass(long code);

/* s3_verdict.c. For a response with an error in it, and for one to asks_region. */
enum verdict s3_judge_refusal(struct client *client, struct transfer *transfer,
                              struct xml_elements xml);
enum verdict s3_judge_region(struct client *client, struct transfer *transfer);
