/* service/main.c: starts the parts in order, waits for a signal, and stops them in reverse. */
#include <curl/curl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "scheduler/log.h"
#include "service/options.h"

#define EXIT_USAGE 2
#define LEAST_REPLY_GRACE_SECONDS 0.5

/* Every thread inherits this mask, so the signals reach only the sigtimedwait below. */
static sigset_t prepare_process(void)
{
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
    /* A closed socket, or a file at its size limit, then fails one call and not the process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    json_object_seed(0);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    return stop_signals;
}

static void announce(const struct service_options *options)
{
    const struct engine_options *engine = &options->engine;
    log_event("start", "tii", "home", engine->home, "threads", (int64_t)engine->thread_count,
              "memory_bytes", (int64_t)engine->memory_bytes);
    if (engine->data_roots.count == 0)
        log_event("warning", "t", "detail",
                  "there is no data root, so only uploads can be queried; set --data-root");
    bool is_ipv6 = strchr(options->api.host, ':');
    printf("listening on %s://%s%s%s:%d\n", options->api.tls_key ? "https" : "http",
           is_ipv6 ? "[" : "", options->api.host, is_ipv6 ? "]" : "", options->port);
    fflush(stdout);
}

static enum status serve(struct service_options *options, struct error *err)
{
    sigset_t stop_signals = prepare_process();
    cpu_limit_isa(options->isa);
    int socket, received;
    struct catalog *catalog;
    struct engine *engine = NULL;
    struct scheduler *scheduler = NULL;
    struct api *api = NULL;
    TRY(api_listen(&options->api, &options->port, &socket, err));
    TRY(catalog_open(options->home, &catalog, err));
    options->engine.home = catalog_home(catalog);
    enum status status = engine_create(&options->engine, &engine, err);
    if (status == STATUS_OK) {
        catalog_watch_removals(catalog, engine_notice_removal, engine);
        status = scheduler_create(catalog, engine, &options->scheduler, &scheduler, err);
    }
    if (status == STATUS_OK)
        status = api_start(&options->api, socket, catalog, engine, scheduler, &api, err);
    if (status == STATUS_OK) {
        announce(options);
        const struct timespec interval = {.tv_nsec = API_TEND_INTERVAL_NS};
        while ((received = sigtimedwait(&stop_signals, NULL, &interval)) < 0)
            api_tend(api);
        log_event("stop", "t", "signal", received == SIGTERM ? "SIGTERM" : "SIGINT");
    }
    if (scheduler)
        scheduler_stop(scheduler, api ? options->drain_seconds : 0);
    api_stop(api, MAX(options->drain_seconds, LEAST_REPLY_GRACE_SECONDS));
    scheduler_destroy(scheduler);
    catalog_watch_removals(catalog, NULL, NULL);
    if (engine)
        engine_destroy(engine);
    catalog_close(catalog);
    return status;
}

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "--help") == 0 || strcmp(arguments[i], "-h") == 0) {
            options_print_usage(stdout);
            return EXIT_SUCCESS;
        }
        if (strcmp(arguments[i], "--version") == 0) {
            puts("lakedex " LAKEDEX_VERSION);
            return EXIT_SUCCESS;
        }
    }
    if (count < 2 || strcmp(arguments[1], "serve") != 0) {
        if (count >= 2)
            fprintf(stderr, "lakedex: the first word must be \"serve\", not \"%s\"\n\n",
                    arguments[1]);
        options_print_usage(stderr);
        return EXIT_USAGE;
    }
    struct arena *arena = arena_create(NULL);
    struct service_options options;
    struct error err;
    int code = EXIT_SUCCESS;
    if (options_read(count - 2, arguments + 2, arena, &options, &err) != STATUS_OK)
        code = EXIT_USAGE;
    else if (serve(&options, &err) != STATUS_OK)
        code = EXIT_FAILURE;
    if (code != EXIT_SUCCESS)
        fprintf(stderr, "lakedex: %s\n%s%s", err.message, err.hint, err.hint[0] ? "\n" : "");
    arena_destroy(arena);
    return code;
}
