/* engine/storage/claims.c: claims, and the thread that acts on them. */
#include "engine/storage/claims.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "engine/storage/output.h"
#include "engine/storage/remote/objects.h"

#define CLAIMS_FOLDER "claims"
/* Holds the twins of uploads' claims. Each start removes it, so it lies where a home that was made
 * among someone's files has none of those. */
#define UPLOADS_FOLDER CLAIMS_FOLDER "/uploading"
#define SWEEP_INTERVAL_SECONDS 60

struct sweeper {
    const char *home;
    struct work work; /* Cancelled to stop. */
    pthread_t thread;
    pthread_mutex_t mutex; /* Guards is_due. */
    pthread_cond_t wake;
    bool is_due;
};

/* Tells a claim from its copies. A snapshot keeps inodes, but lies at another path, on another file
 * system or on another machine. */
static long long claim_identity(struct arena *arena, const char *home, int64_t inode)
{
    char machine[64] = "";
    int descriptor = open("/etc/machine-id", O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        machine[MAX(read(descriptor, machine, sizeof machine - 1), 0)] = '\0';
        close(descriptor);
    }
    struct statvfs system = {0};
    statvfs(home, &system);
    const char *text =
        arena_printf(arena, "%lld %lu %s %s", (long long)inode, system.f_fsid, machine, home);
    return (long long)(XXH3_64bits(text, strlen(text)) >> 1);
}

/* A claim has three lines: its identity, the folder in the home, and the location. An upload's
 * location is its query, a space and its object. */
static enum status write_claim(struct arena *arena, const char *home, const char *path,
                               const char *folder, const char *location, struct error *err)
{
    struct output *output;
    struct stat info = {0};
    TRY(output_create(path, &output, err));
    enum status status =
        stat(path, &info) == 0 ? STATUS_OK : error_from_errno(err, "could not check \"%s\"", path);
    const char *text = arena_printf(
        arena, "%lld\n%s\n%s", claim_identity(arena, home, (int64_t)info.st_ino), folder, location);
    if (status == STATUS_OK)
        status = output_write(output, text, strlen(text), err);
    if (status == STATUS_OK)
        status = output_sync(output, err);
    output_destroy(output);
    return status;
}

struct claim claim_start(const char *home)
{
    struct claim claim = {home};
    uuid_t uuid;
    uuid_generate_random(uuid);
    uuid_unparse_lower(uuid, claim.name);
    return claim;
}

enum status claim_folder(const struct claim *claim, const char *folder, const char *location,
                         struct arena *arena, struct error *err)
{
    const char *in_home = path_join(arena, claim->home, folder);
    const char *claims = path_join(arena, claim->home, CLAIMS_FOLDER);
    const char *twin = path_join(arena, in_home, claim->name);
    TRY(folder_create(in_home, err));
    TRY(folder_create(claims, err));
    TRY(write_claim(arena, claim->home, twin, folder, location, err));
    TRY(folder_sync(in_home, err));
    if (link(twin, path_join(arena, claims, claim->name)) != 0)
        return error_from_errno(err, "could not write in \"%s\"", claims);
    return folder_sync(claims, err);
}

enum status claim_upload(const struct claim *claim, const char *path, const char *query,
                         struct arena *arena, struct error *err)
{
    return claim_folder(claim, UPLOADS_FOLDER, arena_printf(arena, "%s %s", query, path), arena,
                        err);
}

void claim_end_upload(const struct claim *claim, bool is_gone)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" CLAIMS_FOLDER "/%s", claim->home, claim->name);
    if (is_gone)
        unlink(path);
    snprintf(path, sizeof path, "%s/" UPLOADS_FOLDER "/%s", claim->home, claim->name);
    unlink(path);
}

static bool remove_location(struct sweeper *sweeper, const char *location, bool is_upload,
                            struct arena *arena)
{
    struct error ignored;
    if (!is_upload)
        return storage_remove(&sweeper->work, location, &ignored) == STATUS_OK;
    const char *space = strchr(location, ' ');
    return remote_delete(&sweeper->work, space + 1,
                         arena_strndup(arena, location, (size_t)(space - location)),
                         &ignored) == STATUS_OK;
}

static void settle_claim(struct sweeper *sweeper, const struct file_stat *claim,
                         struct arena *arena)
{
    const char *text, *name = path_name(claim->path);
    struct error ignored;
    if (storage_read(&sweeper->work, claim, 1, arena, &text, &ignored) != STATUS_OK)
        return;
    char *folder;
    bool is_copy = strtoll(text, &folder, 10) != claim_identity(arena, sweeper->home, claim->inode);
    const char *location = *folder++ == '\n' ? strchr(folder, '\n') : NULL;
    if (!location++ || strlen(name) != UUID_STR_LEN - 1)
        return;
    bool is_upload =
        strncmp(location, UPLOAD_QUERY, strlen(UPLOAD_QUERY)) == 0 && strstr(location, " s3://");
    /* Only a folder that bears the claim's own name is ever removed. */
    if (!is_upload && !strstr(path_name(location), name))
        return;
    const char *twin = arena_printf(arena, "%s/%.*s/%s", sweeper->home,
                                    (int)(location - 1 - folder), folder, name);
    if (access(twin, F_OK) != 0 && errno == ENOENT &&
        (is_copy || remove_location(sweeper, location, is_upload, arena)))
        unlink(claim->path);
}

static void sweep(struct sweeper *sweeper)
{
    struct arena *arena = arena_create(&sweeper->work.memory);
    struct storage_roots roots = {{&sweeper->home, 1}};
    struct file_list claims = {0};
    struct error ignored;
    sweeper->work.memory.overdrawn = false;
    storage_entries(&sweeper->work, &roots, path_join(arena, sweeper->home, CLAIMS_FOLDER), NULL,
                    arena, &claims, &ignored);
    for (int i = 0; i < claims.count; i++)
        settle_claim(sweeper, &claims.items[i], arena);
    arena_destroy(arena);
}

static void *run_sweeper(void *state)
{
    struct sweeper *sweeper = state;
    while (!sweeper->work.cancelled) {
        sweep(sweeper);
        struct timespec until = {clock_steady_ns() / 1000000000 + SWEEP_INTERVAL_SECONDS};
        pthread_mutex_lock(&sweeper->mutex);
        if (!sweeper->is_due)
            pthread_cond_clockwait(&sweeper->wake, &sweeper->mutex, CLOCK_MONOTONIC, &until);
        sweeper->is_due = false;
        pthread_mutex_unlock(&sweeper->mutex);
    }
    return NULL;
}

enum status sweeper_start(const char *home, bool is_needed, struct sweeper **sweeper_out,
                          struct error *err)
{
    struct arena *arena = arena_create(NULL);
    is_needed |= access(path_join(arena, home, CLAIMS_FOLDER), F_OK) == 0;
    enum status status = folder_remove(path_join(arena, home, UPLOADS_FOLDER), err);
    arena_destroy(arena);
    *sweeper_out = NULL;
    if (status != STATUS_OK || !is_needed)
        return status;
    struct sweeper *sweeper = memory_alloc_small(NULL, sizeof *sweeper);
    *sweeper = (struct sweeper){home, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .wake = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&sweeper->thread, NULL, run_sweeper, sweeper) != 0) {
        memory_free(sweeper);
        return error_set(err, STATUS_OUT_OF_MEMORY, NULL, "could not start a thread");
    }
    *sweeper_out = sweeper;
    return STATUS_OK;
}

void sweeper_wake(struct sweeper *sweeper)
{
    if (!sweeper)
        return;
    pthread_mutex_lock(&sweeper->mutex);
    sweeper->is_due = true;
    pthread_cond_signal(&sweeper->wake);
    pthread_mutex_unlock(&sweeper->mutex);
}

void sweeper_stop(struct sweeper *sweeper)
{
    if (!sweeper)
        return;
    sweeper->work.cancelled = true;
    sweeper_wake(sweeper);
    pthread_join(sweeper->thread, NULL);
    memory_free(sweeper);
}
