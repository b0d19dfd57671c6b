/* engine/query/engine.c: what all statements share: the memory budget, the pool and the cache. */
#include "engine/query/engine_internal.h"
#include "engine/source/cache.h"
#include "engine/source/format.h"
#include "engine/storage/claims.h"
#include "engine/storage/glob.h"
#include "engine/storage/spill.h"

/* The share of the memory budget that footers and samples may take. */
#define METADATA_SHARE 16
/* And that which tables' lists of files may. */
#define LOG_SHARE 4
/* What operators leave to scans and writers: the larger of these, up to half of the budget. */
#define RESERVED_SHARE 8
#define RESERVED_BYTES_PER_THREAD (24 * MIB)
/* The share that bytes fetched from remote files may keep, and what they keep without a cache. */
#define FETCHED_SHARE 8
#define LEAST_FETCHED_BYTES (32 * MIB)
/* The share of the column cache's limit that freed blocks may keep. */
#define SPARE_SHARE 8
#define SPILL_FOLDER "/spill"

/* In a tight budget, columns would be cached only to give way before they are read again. */
static size_t column_cache_limit(const struct engine_options *options)
{
    size_t budget = options->memory_bytes;
    size_t working = MIN(3 * RESERVED_BYTES_PER_THREAD * options->thread_count, budget);
    return MIN(options->cache_bytes, budget - working);
}

/* Fetched bytes go first, since the columns that were decoded from them serve better. */
static void reclaim(void *cache, size_t bytes)
{
    size_t freed = remote_reclaim(bytes);
    if (freed < bytes)
        cache_reclaim(cache, bytes - freed);
}

enum status engine_create(const struct engine_options *options, struct engine **engine_out,
                          struct error *err)
{
    if (options->index_root && path_is_within(options->home, options->index_root))
        return error_set(err, STATUS_INVALID_OPTION, "Without it, indexes go in the home.",
                         "--index-root cannot lie in the home");
    struct pool *pool;
    TRY(pool_create(options->thread_count, &pool, err));
    struct engine *engine =
        memory_alloc_small(NULL, sizeof *engine + strlen(options->home) + sizeof SPILL_FOLDER);
    *engine = (struct engine){.options = options,
                              .data_roots = {options->data_roots, options->home},
                              .pool = pool,
                              .cache = cache_create(options->memory_bytes / METADATA_SHARE,
                                                    column_cache_limit(options),
                                                    options->memory_bytes / LOG_SHARE)};
    memory_configure(options->memory_bytes, reclaim, engine->cache);
    glob_configure(path_is_data);
    remote_configure(
        MIN(options->memory_bytes / FETCHED_SHARE, MAX(options->cache_bytes, LEAST_FETCHED_BYTES)));
    size_t reserve = MAX(options->memory_bytes / RESERVED_SHARE,
                         RESERVED_BYTES_PER_THREAD * options->thread_count);
    memory_set_reserve(MIN(reserve, options->memory_bytes / 2));
    /* Whoever asks for a small cache wants a small process more than the last bit of speed. */
    memory_set_spare(column_cache_limit(options) / SPARE_SHARE);
    strcpy(stpcpy(engine->spill_folder, options->home), SPILL_FOLDER);
    spill_configure(engine->spill_folder, options->spill_space_bytes);
    *engine_out = engine;
    const char *root = options->index_root;
    bool writes_outside = root;
    for (int i = 0; i < options->write_roots.count; i++)
        writes_outside |= path_is_url(options->write_roots.items[i]);
    TRY(sweeper_start(options->home, writes_outside, &engine->sweeper, err));
    const char *shared = root ? root : options->home;
    return options->spark.authority
               ? spark_create(&options->spark, options->home, shared, &engine->spark, err)
               : STATUS_OK;
}

void engine_destroy(struct engine *engine)
{
    if (!engine)
        return;
    spark_destroy(engine->spark);
    sweeper_stop(engine->sweeper);
    pool_destroy(engine->pool);
    remote_stop();
    memory_configure(SIZE_MAX, NULL, NULL);
    spill_configure(NULL, 0);
    cache_destroy(engine->cache);
    memory_free(engine);
}

struct pool *engine_pool(struct engine *engine)
{
    return engine->pool;
}

void engine_forget_deleted_files(struct engine *engine)
{
    cache_sweep(engine->cache);
}

bool engine_has_spark(const struct engine *engine)
{
    return engine->spark;
}

size_t engine_cache_bytes(const struct engine *engine)
{
    return cache_total_bytes(engine->cache) + remote_kept_bytes();
}

void engine_notice_removal(void *engine)
{
    sweeper_wake(((struct engine *)engine)->sweeper);
}
