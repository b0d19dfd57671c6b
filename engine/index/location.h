/* engine/index/location.h: versions of indexes whose files lie outside the home.
 *
 * Each gets a folder with a unique name under the index root, and keeps its usual folder in the
 * home. The catalog removes that when the version's time has come, or after a crash, and a claim
 * (engine/storage/claims.h) then removes the other. */
#pragma once

#include "engine/index/index.h"

/* Makes `folder`, which is relative to the home, and gives the new location that it stands for. */
enum status index_claim_location(struct arena *arena, const struct index_source *source,
                                 const char *folder, const char **location, struct error *err);
