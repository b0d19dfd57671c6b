/* engine/storage/claims.h: what the service has made outside its home, and must remove even after a
 * crash: folders, and uploads that hold parts.
 *
 * Before anything is written outside, a claim that names it goes into <home>/claims/, and its twin
 * into another folder of the home. A claim that has lost its twin is all that ever leads to a
 * removal outside. A copy of a claim leads to none, since the home that it was copied from may
 * still need the files. Any thread may call. */
#pragma once

#include <uuid/uuid.h>

#include "base/arena.h"

struct claim {
    const char *home;
    char name[UUID_STR_LEN];
};

/* With a new name. It writes nothing, and borrows the home. */
struct claim claim_start(const char *home);

/* Makes `folder`, which is relative to the home. Once that is removed, so is `location`, whose own
 * name must hold the claim's. */
enum status claim_folder(const struct claim *claim, const char *folder, const char *location,
                         struct arena *arena, struct error *err);

/* The upload with that query is aborted after the next start, or after claim_end_upload unless it
 * is gone by then. */
enum status claim_upload(const struct claim *claim, const char *path, const char *query,
                         struct arena *arena, struct error *err);
void claim_end_upload(const struct claim *claim, bool is_gone);

/* A thread that does the removing: at once, when it is woken, and every minute. */
struct sweeper;

/* Call it before any job runs. It gives NULL if none is needed and the home never had a claim. The
 * home is borrowed. */
enum status sweeper_start(const char *home, bool is_needed, struct sweeper **sweeper,
                          struct error *err);
/* These accept NULL. */
void sweeper_wake(struct sweeper *sweeper);
void sweeper_stop(struct sweeper *sweeper);
