/* engine/index/location.c: naming and claiming the folders of versions. */
#include "engine/index/location.h"

#include "base/fields.h"
#include "engine/storage/claims.h"
#include "engine/storage/path.h"

/* Hidden, so that a dataset in the same folder or bucket never takes index files for its own. */
#define ROOT_FOLDER "_lakedex"

const char *index_location(struct arena *arena, const char *home, const struct index_entry *entry)
{
    const char *location = field_text(entry->content, "location");
    return location ? location : path_join(arena, home, entry->folder);
}

enum status index_claim_location(struct arena *arena, const struct index_source *source,
                                 const char *folder, const char **location, struct error *err)
{
    struct claim claim = claim_start(source->home);
    *location = path_join(arena, source->root,
                          arena_printf(arena, ROOT_FOLDER "/%s-%s-%s",
                                       path_name(path_parent(arena, folder)),
                                       strrchr(folder, '=') + 1, claim.name));
    return claim_folder(&claim, folder, *location, arena, err);
}
