/* api/exchange.h: one request and its reply, and what the routes share.
 *
 * A handler runs on an HTTP thread once the body is in. It either fails, which sends the problem,
 * or replies, or waits for a job, which suspends the connection until the next step can run. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>

#include "api/api.h"
#include "scheduler/kinds.h"

struct exchange;
typedef enum status step_fn(struct exchange *exchange, struct error *err);

enum access {
    ACCESS_OPEN,  /* Needs no token. */
    ACCESS_READ,  /* Either token. */
    ACCESS_WRITE, /* The full token. */
};

struct route {
    const char *method, *pattern; /* A {name} stands for one segment of the path. */
    enum access access;
    const char *parameters; /* Those that the URL may have, separated by spaces. */
    step_fn *handle;
    const struct job_kind *kind; /* For handlers that serve several routes. */
    step_fn *begin;              /* Optional: runs before the body arrives. */
    const char *usage;           /* Optional: a hint for a request of the wrong form. */
};

/* Ends with {0}. */
extern const struct route routes[];
#define MAX_ROUTES 48
#define DURATION_BUCKETS 12
#define MAX_HTTP_THREADS 8

struct api {
    const struct api_options *options;
    struct catalog *catalog;
    struct engine *engine;
    struct scheduler *scheduler;
    struct MHD_Daemon *daemon;
    pthread_mutex_t clients_mutex; /* Guards the list and the threads. */
    LIST_HEAD(, client) clients;
    pthread_t threads[MAX_HTTP_THREADS]; /* Those of libmicrohttpd that have had a client. */
    int thread_count;
    int64_t inspected_ns; /* When api_tend last looked for slow clients. */
    atomic_int client_count, open_exchanges;
    atomic_int_fast64_t next_request_id;
    /* By route, with one more for none, and by the status's first digit. */
    atomic_int_fast64_t request_counts[MAX_ROUTES + 1][6];
    atomic_int_fast64_t duration_counts[DURATION_BUCKETS + 1], duration_sum_ns;
};

enum result_format {
    FORMAT_JSON,
    FORMAT_OBJECTS,
    FORMAT_NDJSON,
    FORMAT_CSV,
    FORMAT_PARQUET,
    FORMAT_XLSX,
    FORMAT_TABLE,
};

/* How the caller wants a query's rows. */
struct presentation {
    enum result_format format;
    bool quotes_big_numbers;
    int64_t offset, page_size; /* page_size is 0 for all rows. */
};

struct upload;

struct exchange {
    struct waiter waiter; /* First, so that its callbacks find the exchange. */
    struct api *api;
    struct MHD_Connection *connection;
    struct arena *arena;
    int64_t id, start_ns;
    const char *method, *path;
    const struct route *route; /* NULL if none matched. */
    const char *segments[2];   /* What the pattern's {names} matched. */
    const char *allow;         /* The path's methods, when the request's isn't one. */
    json_t *parameters;        /* Of the URL: an object of strings, or NULL. */
    const char *origin;        /* To name in CORS headers, or NULL. */
    bool has_read_token;
    bool may_have_lost_lines; /* The statement came from curl -d. */

    struct buffer body;
    size_t body_bytes, dropped_bytes;
    struct upload *upload;   /* Takes the body in place of the buffer, when set. */
    bool body_is_unreadable; /* So the refusal does not wait for its end. */
    bool is_refused;         /* The rest of the body is dropped, and `error` is then sent. */
    struct error error;

    struct presentation presentation;
    struct job *job;      /* The one that the reply is about, or NULL. */
    struct job *errand;   /* Or NULL. */
    bool started_job;     /* The job is this request's own, and not one that it joined. */
    bool answers_at_once; /* With 202, even if the job has already ended. */
    step_fn *next_step;   /* Runs in place of the handler when the connection is resumed. */
    step_fn *after_wait, *after_errand;
    bool hung_up;
    int status; /* Of the reply; 0 until there is one. */
};

/* request.c */

const char *request_header(const struct exchange *exchange, const char *name);
/* Finds the route and reads the URL's parameters. */
enum status request_route(struct exchange *exchange, struct error *err);

struct body_text {
    const char *data;
    size_t length;
    const char *first; /* The first byte that isn't white space, or NULL. */
};
struct body_text request_body(const struct exchange *exchange);
/* `what` names the text in an error. */
enum status request_parse_json(const char *what, const char *data, size_t length, json_t **value,
                               struct error *err);
/* Ends with NULL. */
extern const char *const engine_names[];
/* The body as an object that meets the rules, which lasts as long as the exchange. */
enum status request_json(struct exchange *exchange, const struct field_rule *rules, json_t **body,
                         struct error *err);
/* Each leaves *value alone when the URL lacks the parameter. */
enum status request_integer(const struct exchange *exchange, const char *name, int64_t least,
                            int64_t *value, struct error *err);
enum status request_choice(const struct exchange *exchange, const char *name,
                           const char *const *choices, int *value, struct error *err);
enum status request_flag(const struct exchange *exchange, const char *name, bool *value,
                         struct error *err);
/* Gives -1 when the URL lacks the parameter. */
enum status request_seconds(const struct exchange *exchange, const char *name, double *seconds,
                            struct error *err);
enum status request_limit(const struct exchange *exchange, int64_t *limit, struct error *err);
/* A new object of the fields of body that these rules name and that aren't null. */
json_t *fields_pick(const json_t *body, const struct field_rule *rules);

/* access.c */

/* Checks Host and Origin, which keep web pages away from a service on loopback. */
enum status access_check_site(struct exchange *exchange, struct error *err);
enum status access_check_token(struct exchange *exchange, struct error *err);

/* clients.c */

/* Call it before libmicrohttpd starts. */
void clients_prepare(void);
/* How many connections libmicrohttpd may accept: more than are served, so that some can be told. */
unsigned clients_accept_limit(const struct api_options *options);
void client_notify(void *state, struct MHD_Connection *connection, void **slot,
                   enum MHD_ConnectionNotificationCode code);
/* Each takes 64 bytes of the connection's memory. */
#define MAX_URL_PARAMETERS 400
/* For MHD_OPTION_URI_LOG_CALLBACK. */
void *client_check_url(void *state, const char *url, struct MHD_Connection *connection);
/* Fails with STATUS_QUEUE_FULL if the connection came when there were too many. */
enum status client_check_room(const struct exchange *exchange, struct error *err);
/* Each sets how long the client may take: to send the next request's headers; to send more of
 * the body; or for ever, since it is our turn. */
void client_await_request(const struct exchange *exchange);
void client_await_body(const struct exchange *exchange);
void client_await_nothing(const struct exchange *exchange);

/* reply.c */

/* Takes the response, which may be NULL when it couldn't be made. content_type may be NULL. */
enum status reply_send(struct exchange *exchange, int status, const char *content_type,
                       struct MHD_Response *response, struct error *err);
enum status reply_text(struct exchange *exchange, int status, const char *content_type,
                       const char *text, size_t length, struct error *err);
/* Each takes the value. */
enum status reply_json(struct exchange *exchange, int status, json_t *value, struct error *err);
enum status reply_problem(struct exchange *exchange, json_t *problem, struct error *err);
/* Takes an array of up to limit + 1 items, and sends {name: [...], "next"?}. In the link, the
 * parameter `cursor` holds the last item's `key`. */
enum status reply_list(struct exchange *exchange, const char *name, json_t *items, int64_t limit,
                       const char *key, const char *cursor, struct error *err);
/* A new problem document from what error_to_json gave. job_id may be NULL. */
json_t *problem_create(const json_t *error, const char *job_id);

/* compress.c */

/* A reply of up to this size is sent as it is, in one piece. */
#define SMALL_REPLY_BYTES (32 * KIB)

enum coding { CODING_NONE, CODING_ZSTD, CODING_GZIP };

/* A reply's bytes, which are read once, in order, and never past their end. */
struct reply_source {
    size_t bytes;
    MHD_ContentReaderCallback read;
    MHD_ContentReaderFreeCallback release;
    void *state;
};

/* What the client accepts, if a reply of that size is worth compressing. */
enum coding request_coding(const struct exchange *exchange, size_t reply_bytes);
/* The response releases the source. If it is NULL, the caller still has to. */
struct MHD_Response *compressed_response(enum coding coding, struct reply_source source);

/* jobs.c */

/* Takes the job, queues it, and answers with its outcome or, once ?wait= is up, with 202. `content`
 * is what the Idempotency-Key stands for; NULL means the job's request. */
enum status exchange_run_job(struct exchange *exchange, struct job *job, const json_t *content,
                             struct error *err);
/* Takes the errand and queues it. If it succeeds `then` runs; NULL sends its result. */
enum status exchange_run_errand(struct exchange *exchange, struct job *errand, step_fn *then,
                                struct error *err);
step_fn list_jobs, show_job, show_job_result, cancel_job;

/* rows.c, table.c and xlsx.c */

enum status request_presentation(struct exchange *exchange, struct error *err);
/* job_id is the query's; NULL for that of the job which delivers. */
struct delivery *rows_delivery_create(const struct presentation *presentation, const char *job_id);
/* Sends what the job's delivery made. */
enum status reply_rows(struct exchange *exchange, struct job *job, struct error *err);

/* A reply that is being made, on the runner. */
struct rows_writer {
    struct work *work;
    struct arena *arena;
    const struct result *result;
    struct rows_delivery *delivery;
};

struct piece_encoder {
    /* A task, which appends the batches that follow first_row rows to an empty piece. */
    enum status (*encode)(void *state, struct batch_list batches, int64_t first_row, int lane,
                          struct buffer *piece, struct error *err);
    /* Optional: sees each piece in order, and may change it. */
    enum status (*accept)(void *state, struct buffer *piece, struct error *err);
    void *state;
};

/* Adds an empty piece to the reply, to be filled before the next call. */
struct buffer *rows_add_piece(const struct rows_writer *writer);
/* Adds pieces for all of the result's rows. */
enum status rows_encode(const struct rows_writer *writer, struct piece_encoder encoder,
                        struct error *err);
enum status aligned_table_write(const struct rows_writer *writer, int64_t total_rows,
                                struct error *err);
enum status xlsx_write(const struct rows_writer *writer, struct error *err);

/* queries.c and catalog.c */

/* The fields that say how a dataset is read. */
extern const struct field_rule *const source_rules;
step_fn post_query, get_query, post_explain, post_advice;
step_fn list_catalog, show_catalog_entry, post_dataset, put_dataset, delete_dataset, delete_file;
step_fn post_index, act_on_entry, show_index_log;

/* upload.c */

step_fn begin_upload, finish_upload;
enum status upload_write(struct upload *upload, const char *data, size_t bytes, struct error *err);
/* Stops the exchange from removing the file at its end. */
void upload_hand_over(struct upload *upload);

/* status.c and console.c */

/* Defines a C string that holds a file of the source tree. The Makefile lists the dependency. */
#define EMBED_TEXT(name, path)                                                                     \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ": .incbin \"" path                   \
            "\"\n.byte 0\n.popsection");                                                           \
    extern const char name[] __attribute__((visibility("hidden")))

step_fn show_console, list_routes, show_health, show_readiness, show_metrics, show_specification;
void metrics_count_request(const struct exchange *exchange, int64_t elapsed_ns);
