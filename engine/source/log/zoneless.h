/* engine/source/log/zoneless.h: the zone of constants whose log names none. */
#pragma once

#include "engine/source/log/log.h"

/* For a snapshot that was opened with no zone. They are in their writer's, so this gives the
 * session's or UTC if the log's clues bear that out. It fails with STATUS_INVALID_OPTION if they
 * fit neither, or both where the two differ. */
enum status zoneless_choose(const struct zoneless_times *times,
                            const struct time_zone *session_zone, const struct time_zone **zone,
                            struct error *err);
