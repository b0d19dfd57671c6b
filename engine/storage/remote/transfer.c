/* engine/storage/remote/transfer.c: the thread that runs all transfers.
 *
 *     queued --> running --> ended
 *       ^           |
 *       +- resting -+   after a failure that may pass */
#include "engine/storage/remote/transfer.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>

#include "base/clock.h"
#include "base/current_work.h"
#include "base/hash.h"
#include "engine/storage/remote/attempt.h"

/* Reads ahead may take this many connections, and those that a thread waits for some more. */
#define MAX_CONNECTIONS_AHEAD 64
#define MAX_CONNECTIONS 128
#define FIRST_REST_NS 50000000LL
#define LONGEST_REST_NS 10000000000LL
#define CHECK_INTERVAL_MS 10
#define IDLE_POLL_MS 60000

TAILQ_HEAD(transfer_list, transfer);

static struct {
    pthread_mutex_t mutex; /* Guards the lists, and the states and flags of transfers. */
    struct transfer_list queued, resting, running;
    int running_count;
    bool is_stopping;
    CURLM *multi; /* NULL until the thread is started. */
    pthread_t thread;
    struct client client;
} loop = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(loop.queued),
          TAILQ_HEAD_INITIALIZER(loop.resting), TAILQ_HEAD_INITIALIZER(loop.running)};

/* With the mutex held. Its owner may free an ended transfer as soon as the mutex is free. */
static void move(struct transfer *transfer, enum transfer_state state)
{
    struct transfer_list *lists[] = {&loop.queued, &loop.resting, &loop.running, NULL};
    if (lists[transfer->state])
        TAILQ_REMOVE(lists[transfer->state], transfer, link);
    loop.running_count += (state == TRANSFER_RUNNING) - (transfer->state == TRANSFER_RUNNING);
    transfer->state = state;
    if (state == TRANSFER_ENDED)
        pthread_cond_broadcast(&transfer->ended);
    else if (transfer->is_awaited)
        TAILQ_INSERT_HEAD(lists[state], transfer, link);
    else
        TAILQ_INSERT_TAIL(lists[state], transfer, link);
}

static void leave_running(struct transfer *transfer, enum transfer_state state)
{
    if (transfer->attempt) {
        curl_multi_remove_handle(loop.multi, transfer->attempt->easy);
        attempt_end(transfer);
    }
    pthread_mutex_lock(&loop.mutex);
    move(transfer, transfer->is_abandoned ? TRANSFER_ENDED : state);
    pthread_mutex_unlock(&loop.mutex);
}

static void conclude(struct transfer *transfer, CURLcode result)
{
    enum verdict verdict = attempt_judge(&loop.client, transfer, result);
    if (verdict == VERDICT_PASSING &&
        ++transfer->failure_count < loop.client.settings.max_attempts) {
        /* Chance keeps requests that failed together from coming back together. */
        int64_t now_ns = clock_steady_ns();
        int64_t most = MIN(FIRST_REST_NS << MIN(transfer->failure_count - 1, 16), LONGEST_REST_NS);
        transfer->resume_ns = now_ns + most / 2 + (int64_t)(hash_u64(now_ns) % (most / 2));
        leave_running(transfer, TRANSFER_RESTING);
    } else {
        leave_running(transfer, verdict == VERDICT_ONWARD ? TRANSFER_QUEUED : TRANSFER_ENDED);
    }
}

/* The next transfer to drop or to begin, or NULL. */
static struct transfer *take_next(void)
{
    struct transfer *transfer;
    pthread_mutex_lock(&loop.mutex);
    TAILQ_FOREACH (transfer, &loop.running, link) {
        if (transfer->is_abandoned)
            break;
    }
    struct transfer *first = TAILQ_FIRST(&loop.queued);
    if (!transfer && first &&
        loop.running_count < (first->is_awaited ? MAX_CONNECTIONS : MAX_CONNECTIONS_AHEAD))
        move(transfer = first, TRANSFER_RUNNING);
    pthread_mutex_unlock(&loop.mutex);
    return transfer;
}

/* Queues those that have rested, and gives the milliseconds until the next has, or -1 to stop. */
static int wake_rested(void)
{
    int64_t now_ns = clock_steady_ns(), wait_ms = IDLE_POLL_MS;
    pthread_mutex_lock(&loop.mutex);
    for (struct transfer *transfer = TAILQ_FIRST(&loop.resting), *next; transfer; transfer = next) {
        next = TAILQ_NEXT(transfer, link);
        wait_ms = MIN(wait_ms, DIVIDE_UP(MAX(transfer->resume_ns - now_ns, 0), 1000000));
        if (transfer->resume_ns <= now_ns)
            move(transfer, TRANSFER_QUEUED);
    }
    wait_ms = loop.is_stopping ? -1 : wait_ms;
    pthread_mutex_unlock(&loop.mutex);
    return (int)wait_ms;
}

static void begin_and_drop(void)
{
    for (struct transfer *transfer; (transfer = take_next());) {
        if (transfer->attempt || (transfer->status = attempt_begin(&loop.client, transfer)))
            leave_running(transfer, TRANSFER_ENDED);
        else if (curl_multi_add_handle(loop.multi, transfer->attempt->easy) != CURLM_OK)
            conclude(transfer, CURLE_OUT_OF_MEMORY);
    }
}

static void *run_loop(void *unused)
{
    for (int wait_ms, count; (wait_ms = wake_rested()) >= 0;) {
        begin_and_drop();
        curl_multi_poll(loop.multi, NULL, 0, wait_ms, NULL);
        curl_multi_perform(loop.multi, &count);
        for (CURLMsg *message; (message = curl_multi_info_read(loop.multi, &count));) {
            struct transfer *transfer;
            curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
            conclude(transfer, message->data.result);
        }
    }
    return unused;
}

/* With the mutex held. */
static bool start_loop(void)
{
    if (!(loop.multi = curl_multi_init()))
        return false;
    curl_multi_setopt(loop.multi, CURLMOPT_MAXCONNECTS, (long)MAX_CONNECTIONS);
    if (pthread_create(&loop.thread, NULL, run_loop, NULL) == 0)
        return true;
    curl_multi_cleanup(loop.multi);
    loop.multi = NULL;
    return false;
}

static void hash_body(struct transfer *transfer)
{
    struct sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&context);
    sha256_update(&context, transfer->request.body_bytes, (const uint8_t *)transfer->request.body);
    sha256_digest(&context, sizeof digest, digest);
    base16_encode_update(transfer->body_hash, sizeof digest, digest);
}

void transfer_start(struct transfer *transfer)
{
    if (transfer->request.body)
        hash_body(transfer);
    pthread_cond_init(&transfer->ended, NULL);
    transfer->state = TRANSFER_ENDED;
    pthread_mutex_lock(&loop.mutex);
    bool runs = loop.multi || start_loop();
    if (runs)
        move(transfer, TRANSFER_QUEUED);
    pthread_mutex_unlock(&loop.mutex);
    if (runs)
        curl_multi_wakeup(loop.multi);
    else
        transfer->status = error_set(&transfer->err, STATUS_OUT_OF_MEMORY, NULL,
                                     "could not start the thread for remote storage");
}

bool transfer_poll(struct transfer *transfer, int milliseconds)
{
    if (transfer->state == TRANSFER_ENDED)
        return true;
    int64_t until_ns = clock_steady_ns() + milliseconds * 1000000LL;
    struct timespec until = {until_ns / 1000000000, until_ns % 1000000000};
    pthread_mutex_lock(&loop.mutex);
    if (!transfer->is_awaited) {
        transfer->is_awaited = true;
        if (transfer->state == TRANSFER_QUEUED) {
            move(transfer, TRANSFER_QUEUED);
            curl_multi_wakeup(loop.multi);
        }
    }
    if (transfer->state != TRANSFER_ENDED)
        pthread_cond_clockwait(&transfer->ended, &loop.mutex, CLOCK_MONOTONIC, &until);
    pthread_mutex_unlock(&loop.mutex);
    return transfer->state == TRANSFER_ENDED;
}

enum status transfer_wait(struct transfer *transfer, struct work *work, struct error *err)
{
    while (!transfer_poll(transfer, CHECK_INTERVAL_MS))
        TRY(work ? work_check(work, err) : work_check_current(err));
    if (transfer->status != STATUS_OK && err)
        *err = transfer->err;
    return transfer->status;
}

enum status transfer_run(struct transfer *transfer, struct work *work, struct error *err)
{
    if (work && work_check(work, err) != STATUS_OK) {
        transfer->state = TRANSFER_ENDED;
        return work_check(work, err);
    }
    transfer_start(transfer);
    return transfer_wait(transfer, work, err);
}

void transfer_finish(struct transfer *transfer)
{
    pthread_mutex_lock(&loop.mutex);
    transfer->is_abandoned = true;
    if (transfer->state == TRANSFER_RUNNING)
        curl_multi_wakeup(loop.multi);
    else if (transfer->state != TRANSFER_ENDED)
        move(transfer, TRANSFER_ENDED);
    while (transfer->state != TRANSFER_ENDED)
        pthread_cond_wait(&transfer->ended, &loop.mutex);
    pthread_mutex_unlock(&loop.mutex);
    pthread_cond_destroy(&transfer->ended);
    buffer_free(&transfer->response.text);
    memory_free(transfer->redirected_path);
}

void transfers_stop(void)
{
    if (!loop.multi)
        return;
    pthread_mutex_lock(&loop.mutex);
    loop.is_stopping = true;
    pthread_mutex_unlock(&loop.mutex);
    curl_multi_wakeup(loop.multi);
    pthread_join(loop.thread, NULL);
    curl_multi_cleanup(loop.multi);
    client_release(&loop.client);
    loop.client = (struct client){0};
    loop.multi = NULL;
    loop.is_stopping = false;
}
