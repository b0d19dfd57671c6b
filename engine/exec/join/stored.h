/* engine/exec/join/stored.h: joins of inputs that are on disk, and that their keys do not divide.
 */
#pragma once

#include "engine/exec/division.h"

enum { LEFT, RIGHT };

/* The running join, as it builds that side of stored inputs. */
struct plan join_building(const struct division *division, int side);
/* For plans over the running join's inputs. */
struct planning join_planning(const struct exec *exec, struct arena *arena);

static inline int smaller_side(const struct share *shares)
{
    return share_bytes(&shares[LEFT]) < share_bytes(&shares[RIGHT]) ? LEFT : RIGHT;
}

/* For a join with several alternatives. */
divider_fn join_by_alternatives;
divider_fn join_by_slices;
