/* engine/storage/remote/transfer.h: one request to S3 or a web server, with its retries and
 * redirects. One thread runs them all, over connections that it keeps. Any thread may call. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/buffer.h"
#include "engine/storage/storage.h"

#define MAX_ETAG_BYTES 256
/* Tells an object that one upload made from any other of its name. */
#define MARK_HEADER "x-amz-meta-lakedex-upload"

/* What is asked. All of it is borrowed until the transfer has ended. */
struct request {
    const char *method; /* NULL for GET. */
    const char *path;
    const struct storage_roots *roots; /* Where a redirect may lead. NULL for nowhere. */
    const char *query;                 /* For S3: sorted and encoded, as it is signed. */
    const char *header;                /* One more, or NULL. */
    const char *mark;                  /* What a new object is to show in MARK_HEADER, or NULL. */
    const char *body;
    size_t body_bytes;
    /* The root element that the reply's text must have, or NULL. S3 reports some failures in the
     * text of a 200. */
    const char *answer;
    /* For a range of a file: the version that it must be of, and where it goes. */
    const struct file_stat *version;
    int64_t offset;
    size_t bytes;
    char *into;
    bool is_probe; /* A GET that stands in for a HEAD. */
    bool needs_etag;
    bool is_slow; /* The store may work on it for minutes. */
};

struct response {
    long code;          /* 0 if none came. */
    struct buffer text; /* The body, unless it went `into`. */
    char etag[MAX_ETAG_BYTES];
    int64_t file_bytes, modified_seconds, date_seconds; /* Each is -1 if it isn't told. */
    bool ignores_ranges;
    bool shows_mark;   /* The request's. */
    bool voids_upload; /* The parts can no longer be joined, but a new upload may succeed. */
};

enum transfer_state { TRANSFER_QUEUED, TRANSFER_RESTING, TRANSFER_RUNNING, TRANSFER_ENDED };

/* Start from {request}. The response may be read once the transfer has ended. */
struct transfer {
    struct request request; /* Its range shrinks as parts of it arrive. */
    struct response response;
    /* The rest is the module's. */
    enum status status;
    struct error err;
    _Atomic enum transfer_state state;
    pthread_cond_t ended;
    TAILQ_ENTRY(transfer) link;
    bool is_awaited, is_abandoned;
    bool asks_region; /* The next attempt only asks the bucket where it lies. */
    int64_t resume_ns;
    int failure_count, redirect_count;
    char *redirected_path;
    char body_hash[65];
    struct attempt *attempt;
};

void transfer_start(struct transfer *transfer);
/* Waits about that long at most, and says whether it has ended. It goes ahead of those that nobody
 * waits for. Several threads may wait. */
bool transfer_poll(struct transfer *transfer, int milliseconds);
/* Waits for the outcome, unless the job stops first. A NULL work is this thread's current one. A
 * missing file is STATUS_PATH_NOT_FOUND, and a server's failure STATUS_REMOTE_ERROR. */
enum status transfer_wait(struct transfer *transfer, struct work *work, struct error *err);
/* Stops it if need be, and frees the response's text. Every transfer that was started needs it. */
void transfer_finish(struct transfer *transfer);
/* Starts and waits. transfer_finish is still due. */
enum status transfer_run(struct transfer *transfer, struct work *work, struct error *err);

/* Ends the thread and its connections. No transfer may be unfinished. */
void transfers_stop(void);
