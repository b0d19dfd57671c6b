/* engine/source/log/zoneless.c: Spark takes such times to be in the session's zone, and other
 * readers in UTC. A clue can rule out either, but it names no zone: the offset of one instant says
 * nothing of summer time at another. */
#include "engine/source/log/zoneless.h"

#include <stdlib.h>

#include "engine/function/calendar.h"

#define NAME_ZONE_HINT                                                                             \
    "PUT the dataset again with the zone that it was written in, as in "                           \
    "\"options\": {\"time_zone\": \"Europe/Paris\"}."

static const struct zone_clue *first_misfit(const struct zoneless_times *times,
                                            const struct time_zone *zone)
{
    for (int i = 0; i < times->clues.count; i++) {
        const struct zone_clue *clue = &times->clues.items[i];
        /* Offsets are written in whole minutes. */
        if (abs(time_zone_offset_seconds(zone, clue->utc_us) - clue->offset_seconds) >= 60)
            return clue;
    }
    return NULL;
}

/* For clues that fit both, as London's winter does, or for none. */
static enum status check_same_as_utc(const struct zoneless_times *times,
                                     const struct time_zone *zone, struct error *err)
{
    for (int i = 0; zone && i < times->local_us.count; i++) {
        if (time_zone_to_utc(zone, times->local_us.items[i]) != times->local_us.items[i])
            return error_set(err, STATUS_INVALID_OPTION, NAME_ZONE_HINT,
                             "cannot tell whether the times of partition column \"%s\" are in UTC "
                             "or in %s, since its log names no zone",
                             times->column, time_zone_name(zone));
    }
    return STATUS_OK;
}

enum status zoneless_choose(const struct zoneless_times *times,
                            const struct time_zone *session_zone, const struct time_zone **zone,
                            struct error *err)
{
    *zone = NULL;
    if (!times->column)
        return STATUS_OK;
    const struct zone_clue *misfit = first_misfit(times, session_zone);
    if (!first_misfit(times, NULL))
        return misfit ? STATUS_OK : check_same_as_utc(times, session_zone, err);
    if (!misfit) {
        *zone = session_zone;
        return STATUS_OK;
    }
    int minutes = abs(misfit->offset_seconds) / 60;
    return error_set(
        err, STATUS_INVALID_OPTION, NAME_ZONE_HINT,
        "cannot place the times of partition column \"%s\": its log names no zone, and "
        "file \"%s\" was written at %c%02d:%02d, not in %s",
        times->column, misfit->path, misfit->offset_seconds < 0 ? '-' : '+', minutes / 60,
        minutes % 60, time_zone_name(session_zone));
}
