/* engine/source/iceberg/locate.c: which of a folder's metadata files is the current one. The
 * highest number is taken unless another file could as well be current, and then the user must name
 * it. */
#include "engine/source/iceberg/locate.h"

#include "engine/source/iceberg/load.h"
#include "engine/source/iceberg/shortlist.h"
#include "engine/storage/path.h"

#define MAX_ATTEMPTS 20
#define FIRST_PAUSE_US 2000

#define NAME_IT_HINT                                                                               \
    "Give the metadata file that the table's catalog names as \"path\", or remove the other."

#define HALF_WRITTEN_HINT                                                                          \
    "If its writer died, remove it, or give the metadata file that the table's catalog names as "  \
    "\"path\"."

struct metadata_list LIST_OF(const struct metadata *);

enum status metadata_detect(const struct log_request *request, bool *is_table, struct error *err)
{
    struct shortlist shortlist;
    *is_table = metadata_is_file(request->path);
    if (*is_table)
        return STATUS_OK;
    enum status status = shortlist_find(request, &shortlist, err);
    *is_table = shortlist.leaders.count || shortlist.hint.count;
    /* Web servers have many ways of saying that a file is not a folder. */
    return path_is_http(request->path) ? STATUS_OK : status;
}

static enum status refuse_doubt(const struct metadata *a, const struct file_stat *b,
                                const char *reason, struct error *err)
{
    return error_set(err, STATUS_BAD_FILE, NAME_IT_HINT,
                     "cannot tell whether \"%s\" or \"%s\" is the table's current metadata: %s",
                     a->file.path, path_name(b->path), reason);
}

static bool recalls(const struct metadata *metadata, const struct file_stat *earlier)
{
    const char *name = path_name(earlier->path);
    return map_get(&metadata->earlier_names, name, strlen(name));
}

/* The log of earlier files is cut to a length, so what is older than all of it is superseded. */
static bool supersedes(const struct metadata *newer, const struct metadata *older)
{
    return recalls(newer, &older->file) || older->updated_ms < newer->earliest_ms;
}

/* A writer whose commit fails removes its manifest list, but may leave its metadata file. */
static enum status check_withdrawn(const struct log_request *request,
                                   const struct shortlist *shortlist,
                                   const struct metadata *metadata, bool *is_withdrawn,
                                   struct error *err)
{
    const struct metadata_snapshot *snapshot = NULL;
    const char *path = NULL;
    struct file_list found = {0};
    *is_withdrawn = false;
    if (!metadata_is_by_catalog(&metadata->file))
        return STATUS_OK;
    TRY(metadata_find_snapshot(metadata, (struct log_point){POINT_NEWEST}, &snapshot, &(int64_t){0},
                               err));
    const char *name =
        snapshot && snapshot->manifest_list ? path_name(snapshot->manifest_list) : NULL;
    if (!name || map_get(&shortlist->lists, name, strlen(name)))
        return STATUS_OK;
    TRY(load_place(request, metadata, snapshot->manifest_list, &path, err));
    TRY(log_look_for(request, path, &found, err));
    *is_withdrawn = found.count == 0;
    return STATUS_OK;
}

/* The file before a withdrawn one is not taken instead, since a part of a copy looks the same. */
static enum status load_rivals(const struct log_request *request, const struct shortlist *shortlist,
                               struct metadata_list *rivals, struct error *err)
{
    struct file_list leaders = shortlist->leaders;
    if (leaders.count > MAX_RIVALS)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NAME_IT_HINT,
                         "more than %d metadata files in \"%s\" have the highest number",
                         MAX_RIVALS, request->path);
    for (int i = 0; i < leaders.count; i++) {
        const struct metadata *rival = NULL;
        bool is_withdrawn = false;
        if (metadata_load(request, &leaders.items[i], &rival, err) != STATUS_OK)
            return err->code == STATUS_BAD_FILE ? error_hint(err, "%s", HALF_WRITTEN_HINT)
                                                : err->code;
        TRY(check_withdrawn(request, shortlist, rival, &is_withdrawn, err));
        if (!is_withdrawn)
            LIST_PUSH(request->arena, rivals, rival);
    }
    /* Those that a catalog named come last. */
    const struct file_stat *last = leaders.count ? &leaders.items[leaders.count - 1] : NULL;
    if (!last || !metadata_is_by_catalog(last) ||
        (rivals->count && metadata_is_by_catalog(&rivals->items[rivals->count - 1]->file)))
        return STATUS_OK;
    return error_set(
        err, STATUS_BAD_FILE,
        "Give the metadata file that the table's catalog names as \"path\", or copy the "
        "whole table.",
        "cannot tell whether \"%s\" was committed: its manifest list is missing", last->path);
}

static enum status choose_leader(const struct log_request *request,
                                 const struct shortlist *shortlist, const struct metadata **chosen,
                                 struct error *err)
{
    struct metadata_list rivals = {0};
    TRY(load_rivals(request, shortlist, &rivals, err));
    for (int i = 0; i < rivals.count; i++) {
        if (!*chosen || supersedes(rivals.items[i], *chosen))
            *chosen = rivals.items[i];
    }
    for (int i = 0; i < rivals.count; i++) {
        if (rivals.items[i] != *chosen && !supersedes(*chosen, rivals.items[i]))
            return refuse_doubt(*chosen, &rivals.items[i]->file, "neither follows from the other",
                                err);
    }
    return STATUS_OK;
}

/* A commit is numbered one above the file that it follows. Some writers keep no log of those, or
 * pass on another writer's log without adding to it. */
static enum status check_parents(struct file_list parents, const struct metadata *chosen,
                                 struct error *err)
{
    if (!parents.count || !chosen->previous_name ||
        !metadata_is_just_below(chosen->previous_name, chosen->file.path))
        return STATUS_OK;
    for (int i = 0; i < parents.count; i++) {
        if (recalls(chosen, &parents.items[i]))
            return STATUS_OK;
    }
    return refuse_doubt(chosen, parents.items, "neither follows from the other", err);
}

static enum status check_strangers(const struct log_request *request, struct file_list strangers,
                                   const struct metadata *chosen, struct error *err)
{
    for (int i = 0; i < strangers.count; i++) {
        const struct metadata *other = NULL;
        if (recalls(chosen, &strangers.items[i]))
            continue;
        enum status status = metadata_load(request, &strangers.items[i], &other, err);
        /* What a writer left half written was never committed. */
        if (status == STATUS_BAD_FILE)
            continue;
        TRY(status);
        if (strcmp(other->uuid, chosen->uuid) != 0 && other->updated_ms >= chosen->updated_ms)
            return refuse_doubt(chosen, &other->file, "they are of different tables", err);
        /* A catalog that goes on from an older file leaves the higher numbers behind. */
        if (metadata_is_by_catalog(&other->file) && other->updated_ms > chosen->updated_ms)
            return refuse_doubt(chosen, &other->file, "the one with the lower number is the later",
                                err);
    }
    return STATUS_OK;
}

static enum status locate_in_folder(const struct log_request *request,
                                    const struct metadata **metadata, bool *is_changing,
                                    struct error *err)
{
    struct shortlist shortlist;
    struct file_list hinted = {0};
    const struct metadata *named = NULL;
    *metadata = NULL;
    TRY(shortlist_find(request, &shortlist, err));
    for (int i = 0; i < shortlist.leaders.count; i++)
        *is_changing |= shortlist.leaders.items[i].unsettled || !shortlist.leaders.items[i].bytes;
    if (shortlist.hint.count)
        TRY(shortlist_follow_hint(request, &shortlist, &hinted, err));
    if (hinted.count)
        TRY(metadata_load(request, hinted.items, &named, err));
    TRY(choose_leader(request, &shortlist, metadata, err));
    if (named && *metadata && !supersedes(named, *metadata))
        return refuse_doubt(*metadata, &named->file, HINT_NAME " names the older", err);
    *metadata = named ? named : *metadata;
    if (!*metadata)
        return error_set(err, STATUS_PATH_NOT_FOUND,
                         "Give the folder that holds \"metadata\", or one metadata file.",
                         "\"%s\" has no Iceberg metadata", request->path);
    if ((*metadata)->is_of_nessie && !shortlist.hint.count)
        return error_set(err, STATUS_BAD_FILE,
                         "Give the metadata file that the catalog names for a branch as \"path\".",
                         "cannot tell which branch \"%s\" is of: Nessie keeps all in one folder",
                         (*metadata)->file.path);
    TRY(check_strangers(request, shortlist.strangers, *metadata, err));
    return shortlist.hint.count ? STATUS_OK : check_parents(shortlist.parents, *metadata, err);
}

enum status metadata_locate(const struct log_request *request, const struct metadata **metadata,
                            struct error *err)
{
    if (metadata_is_file(request->path)) {
        struct file_stat file;
        TRY(storage_stat(request->work, request->roots, request->path, request->arena, &file, err));
        return metadata_load(request, &file, metadata, err);
    }
    /* Writers fill a local file in place, and remove it if they lose. Wait until that is over. */
    for (int attempt = 1;; attempt++) {
        bool is_changing = false;
        enum status status = locate_in_folder(request, metadata, &is_changing, err);
        bool may_pass = status == STATUS_FILE_CHANGED || (status == STATUS_BAD_FILE && is_changing);
        if (!may_pass || attempt == MAX_ATTEMPTS)
            return status;
        TRY(work_sleep(request->work, (int64_t)attempt * FIRST_PAUSE_US, err));
    }
}
