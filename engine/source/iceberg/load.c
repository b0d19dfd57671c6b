/* engine/source/iceberg/load.c: finds a snapshot's manifests, and the files that they name. */
#include "engine/source/iceberg/load.h"

#include <stdlib.h>

#include "base/hash.h"
#include "engine/source/iceberg/shortlist.h"
#include "engine/source/table.h"
#include "engine/storage/path.h"

#define ASPECT_MANIFEST 0x1ceb0004
/* Manifests are fetched together up to these sizes, and then parsed. */
#define BATCH_FILES 1024
#define BATCH_BYTES ((int64_t)(32 * MIB))

/* One of the snapshot's manifests. */
struct wanted {
    struct listed_manifest listed;
    struct file_stat key;  /* As logged. */
    struct file_stat file; /* As found. */
    const struct manifest *manifest;
};

struct lane {
    struct arena *holder, *scratch;
    struct avro_reader *reader;
    struct map specs; /* By id. They lie in the holder. */
};

/* What the first remote file of a kind has shown of the sizes that are logged. */
enum sizes { SIZES_UNCHECKED, SIZES_RIGHT, SIZES_WRONG };

struct loader {
    const struct log_request *request;
    const struct metadata *metadata;
    const char *location; /* Where the table was written, without a scheme, or NULL. */
    const char *folder;   /* Where it lies now. */
    uint64_t aspect;
    struct lane *lanes;
    _Atomic enum sizes *manifest_sizes, *entry_sizes;
    /* The batch being parsed. */
    struct wanted **batch;
    const char **contents;
};

/* One writer's s3a://b/t is another's s3://b/t, and file:/t is /t. */
static const char *without_scheme(const char *path)
{
    size_t length = strspn(path, "abcdefghijklmnopqrstuvwxyz0123456789");
    path += length && path[length] == ':' && path[length + 1] == '/' ? length + 1 : 0;
    return path + strspn(path, "/");
}

/* Paths are logged whole, so in a table that was copied they lead to the original. */
static void find_origin(struct loader *loader, struct arena *arena)
{
    const char *path = loader->request->path, *file = loader->metadata->file.path;
    const char *parent = path_parent(arena, file);
    if (!loader->metadata->is_in_location || !parent)
        return;
    if (!metadata_is_file(path))
        loader->folder = path;
    else if (strcmp(path_name(parent), "metadata") == 0)
        loader->folder = path_parent(arena, parent);
    char *location = arena_strdup(arena, without_scheme(loader->metadata->location));
    for (size_t length = strlen(location); length > 0 && location[length - 1] == '/';)
        location[--length] = '\0';
    loader->location = loader->folder && *location ? location : NULL;
}

static enum status place(const struct loader *loader, const char *logged, struct arena *arena,
                         const char **path, struct error *err)
{
    const char *bare = without_scheme(logged);
    size_t length = loader->location ? strlen(loader->location) : 0;
    if (length && strncmp(bare, loader->location, length) == 0 && bare[length] == '/') {
        const char *rest = bare + length + strspn(bare + length, "/");
        struct buffer name = {0};
        if (!path_is_http(loader->folder))
            buffer_append_text(&name, rest);
        else
            path_encode(&name, rest, "/=");
        logged = path_join(arena, loader->folder, buffer_finish(&name, arena));
    }
    TRY(path_resolve(arena, NULL, logged, path, err));
    if (**path == '/' || path_is_url(*path))
        return STATUS_OK;
    return error_set(err, STATUS_BAD_FILE, NULL,
                     "path \"%s\" is relative, and lies outside the table's location", logged);
}

/* Tools that rewrite a table's paths or files leave its logged sizes wrong. They are trusted only
 * where asking would cost a request each, and the first proves right. */
static enum status name_file(const struct loader *loader, _Atomic enum sizes *sizes,
                             const char *path, int64_t bytes, int64_t stamp, struct arena *arena,
                             struct file_stat *file, struct error *err)
{
    bool trusts = path_is_url(path) && *sizes == SIZES_RIGHT;
    enum status status =
        log_name_file(loader->request, path, trusts ? bytes : -1, stamp, arena, file, err);
    if (status == STATUS_OK && bytes >= 0 && *sizes == SIZES_UNCHECKED)
        *sizes = file->bytes == bytes ? SIZES_RIGHT : SIZES_WRONG;
    if (status != STATUS_PATH_NOT_FOUND)
        return status;
    return error_set(err, STATUS_IO_ERROR,
                     "Its snapshot may have been expired, or the table copied only in part.",
                     "file \"%s\" is missing, but the table's metadata names it", path);
}

static enum status find_spec(const struct loader *loader, struct lane *lane, int64_t id,
                             const struct partition_spec **spec, struct error *err)
{
    if ((*spec = map_get(&lane->specs, &id, sizeof id)))
        return STATUS_OK;
    struct partition_spec *read = NEW(lane->holder, struct partition_spec);
    TRY(partition_spec_read(loader->metadata, id, lane->holder, read, err));
    *spec = *map_slot(&lane->specs, &id, sizeof id) = read;
    return STATUS_OK;
}

static enum status name_entries(const struct loader *loader, struct arena *scratch,
                                struct arena *arena, struct manifest *manifest, struct error *err)
{
    struct arena_mark mark = arena_mark(scratch);
    for (int i = 0; i < manifest->entries.count; i++) {
        struct manifest_entry *entry = &manifest->entries.items[i];
        const char *path = NULL;
        TRY(work_check(loader->request->work, err));
        TRY(place(loader, entry->path, scratch, &path, err));
        TRY(name_file(loader, loader->entry_sizes, path, entry->stat.bytes, entry->snapshot_id,
                      scratch, &entry->stat, err));
        entry->stat.path = strcmp(entry->stat.path, entry->path) == 0
                               ? entry->path
                               : arena_strdup(arena, entry->stat.path);
        arena_rewind(scratch, mark);
    }
    return STATUS_OK;
}

struct parsing {
    const struct loader *loader;
    struct lane *lane;
    const struct wanted *wanted;
    const char *content;
};

static enum status parse_manifest(const struct parsing *parsing, struct arena *arena,
                                  struct manifest *manifest, struct error *err)
{
    const struct wanted *wanted = parsing->wanted;
    struct thrift_bytes file = {parsing->content, (size_t)wanted->file.bytes};
    struct listed_manifest listed = wanted->listed;
    if (listed.spec_id == SPEC_UNKNOWN) {
        struct thrift_bytes id = avro_setting(file, "partition-spec-id");
        listed.spec_id = strtoll(arena_strndup(arena, id.data, MIN(id.length, 20)), NULL, 10);
    }
    const struct partition_spec *spec = NULL;
    TRY(find_spec(parsing->loader, parsing->lane, listed.spec_id, &spec, err));
    TRY(manifest_parse(parsing->lane->reader, file, &listed, spec->field_ids, arena, manifest,
                       err));
    /* An Avro file has no end mark, so one that is cut between two blocks looks whole. */
    if (manifest->entries.count < listed.live_count && wanted->file.bytes != listed.bytes)
        return error_set(err, STATUS_BAD_FILE, "Copy the file again.",
                         "it has %d files, but the manifest list says %lld",
                         manifest->entries.count, (long long)listed.live_count);
    return STATUS_OK;
}

static enum status fill_manifest(void *state, struct cache_item *item, struct error *err)
{
    const struct parsing *parsing = state;
    item->object = NEW(item->arena, struct manifest);
    if (parse_manifest(parsing, item->arena, item->object, err) != STATUS_OK)
        return error_in_file(&parsing->wanted->file, NULL, err);
    return name_entries(parsing->loader, parsing->lane->scratch, item->arena, item->object, err);
}

static enum status report_absent(void *state, struct cache_item *item, struct error *err)
{
    (void)state, (void)item, (void)err;
    return STATUS_ENOUGH;
}

static enum status remember(const struct loader *loader, struct lane *lane, struct wanted *wanted,
                            cache_fill_fn *fill, void *state, struct error *err)
{
    void *manifest = NULL;
    TRY(log_remember(loader->request, SHELF_LOGS, &wanted->key, loader->aspect, fill, state,
                     lane->holder, &manifest, err));
    wanted->manifest = manifest;
    return STATUS_OK;
}

static enum status parse_task(void *state, size_t task, int lane, struct error *err)
{
    const struct loader *loader = state;
    struct parsing parsing = {loader, &loader->lanes[lane], loader->batch[task],
                              loader->contents[task]};
    return remember(loader, parsing.lane, loader->batch[task], fill_manifest, &parsing, err);
}

static enum status check_size(const struct file_stat *file, struct error *err)
{
    if (file->bytes <= (int64_t)AVRO_MAX_BYTES)
        return STATUS_OK;
    return error_set(err, STATUS_LIMIT_EXCEEDED, NULL, "file \"%s\" is over %zu MB", file->path,
                     AVRO_MAX_BYTES / MIB);
}

/* Reads the manifests from *next on that the cache lacks, until a batch is full. */
static enum status load_batch(struct loader *loader, struct wanted **next, const struct wanted *end,
                              struct arena *scratch, struct error *err)
{
    size_t room = (size_t)MIN(end - *next, BATCH_FILES), count = 0;
    struct file_stat *files = RAW_ARRAY(scratch, struct file_stat, room);
    loader->batch = RAW_ARRAY(scratch, struct wanted *, room);
    loader->contents = RAW_ARRAY(scratch, const char *, room);
    for (int64_t bytes = 0; *next < end && count < room && bytes < BATCH_BYTES; ++*next) {
        struct wanted *wanted = *next;
        if (remember(loader, loader->lanes, wanted, report_absent, NULL, err) == STATUS_OK)
            continue;
        TRY(name_file(loader, loader->manifest_sizes, wanted->key.path, wanted->listed.bytes, 0,
                      scratch, &wanted->file, err));
        TRY(check_size(&wanted->file, err));
        bytes += wanted->file.bytes;
        files[count] = wanted->file;
        loader->batch[count++] = wanted;
    }
    TRY(storage_read(loader->request->work, files, count, scratch, loader->contents, err));
    return work_run(loader->request->work, count, parse_task, loader, err);
}

static enum status read_list(const struct loader *loader, const struct metadata_snapshot *snapshot,
                             struct arena *scratch, struct manifest_list *list, struct error *err)
{
    for (int i = 0; i < snapshot->manifests.count; i++)
        LIST_PUSH(scratch, list,
                  (struct listed_manifest){snapshot->manifests.items[i], -1, -1, SPEC_UNKNOWN,
                                           .snapshot_id = snapshot->id});
    if (!snapshot->manifest_list)
        return STATUS_OK;
    const char *path = NULL, *content = NULL;
    struct file_stat file;
    TRY(place(loader, snapshot->manifest_list, scratch, &path, err));
    TRY(name_file(loader, loader->manifest_sizes, path, -1, 0, scratch, &file, err));
    TRY(check_size(&file, err));
    TRY(storage_read(loader->request->work, &file, 1, scratch, &content, err));
    enum status status =
        manifest_list_parse(loader->lanes->reader,
                            (struct thrift_bytes){content, (size_t)file.bytes}, scratch, list, err);
    if (status == STATUS_OK && list->count == 0 && snapshot->has_files)
        status = error_set(err, STATUS_BAD_FILE, "Copy the file again.",
                           "it lists no manifests, but its snapshot has files");
    return status == STATUS_OK ? status : error_in_file(&file, NULL, err);
}

static enum status load_manifests(struct loader *loader, struct manifest_list list,
                                  struct arena *scratch, struct wanted *all, struct error *err)
{
    for (int i = 0; i < list.count; i++) {
        /* Writers put the newest first. */
        struct listed_manifest listed = list.items[list.count - 1 - i];
        all[i] = (struct wanted){listed,
                                 {.bytes = listed.bytes,
                                  .modified_ns = listed.snapshot_id,
                                  .changed_ns = listed.sequence,
                                  .inode = listed.spec_id}};
        TRY(place(loader, listed.path, scratch, &all[i].key.path, err));
    }
    struct arena_mark mark = arena_mark(scratch);
    for (struct wanted *next = all; next < all + list.count; arena_rewind(scratch, mark))
        TRY(load_batch(loader, &next, all + list.count, scratch, err));
    return STATUS_OK;
}

static void start_lanes(struct loader *loader, struct arena *scratch, struct arena *holder)
{
    int count = work_lane_count(loader->request->work);
    loader->lanes = NEW_ARRAY(scratch, struct lane, count);
    for (struct lane *lane = loader->lanes; lane < loader->lanes + count; lane++) {
        lane->holder = lane->specs.arena = arena_create(holder->account);
        arena_defer(holder, arena_release, lane->holder);
        lane->scratch = arena_create(scratch->account);
        arena_defer(scratch, arena_release, lane->scratch);
        lane->reader = avro_reader_create(lane->scratch);
    }
}

/* The spec, with the fields made void that the manifest has no values for. */
static const struct partition_spec *spec_as_stored(const struct partition_spec *spec,
                                                   const struct manifest *manifest,
                                                   struct arena *arena)
{
    struct partition_spec *own = NULL;
    for (int i = 0; i < spec->fields.count && manifest->entries.count; i++) {
        if (manifest->stores_field[i] || spec->fields.items[i].transform.kind == TRANSFORM_VOID)
            continue;
        if (!own) {
            own = arena_copy(arena, spec, sizeof *spec);
            own->fields.items = arena_copy(arena, spec->fields.items,
                                           sizeof *spec->fields.items * (size_t)spec->fields.count);
            own->lacks_values = true;
        }
        own->fields.items[i].transform.kind = TRANSFORM_VOID;
    }
    return own ? own : spec;
}

static uint64_t add_text(uint64_t hash, const char *text)
{
    return text ? hash_combine(hash, hash_bytes(text, strlen(text))) : hash;
}

enum status load_live_files(const struct log_request *request, const struct metadata *metadata,
                            const struct metadata_snapshot *snapshot, struct arena *scratch,
                            struct arena *holder, struct live_files *data,
                            struct live_files *deletes, struct error *err)
{
    struct loader loader = {request, metadata};
    find_origin(&loader, scratch);
    /* A table that lies where it was written has kept its sizes. */
    bool has_moved = loader.location && strcmp(loader.location, without_scheme(loader.folder)) != 0;
    _Atomic enum sizes manifest_sizes = has_moved ? SIZES_UNCHECKED : SIZES_RIGHT;
    _Atomic enum sizes entry_sizes = manifest_sizes;
    loader.manifest_sizes = &manifest_sizes;
    loader.entry_sizes = &entry_sizes;
    loader.aspect = add_text(add_text(add_text(ASPECT_MANIFEST, metadata->uuid), loader.location),
                             loader.folder);
    start_lanes(&loader, scratch, holder);
    struct manifest_list list = {0};
    TRY(read_list(&loader, snapshot, scratch, &list, err));
    struct wanted *all = arena_try_alloc(scratch, (size_t)list.count, sizeof *all, err);
    if (!all)
        return STATUS_OUT_OF_MEMORY;
    TRY(load_manifests(&loader, list, scratch, all, err));
    for (int m = 0; m < list.count; m++) {
        const struct manifest *manifest = all[m].manifest;
        struct live_file file;
        TRY(work_check(request->work, err));
        TRY(find_spec(&loader, loader.lanes, manifest->spec_id, &file.spec, err));
        file.spec = spec_as_stored(file.spec, manifest, holder);
        if (manifest->entries.count > LOG_MAX_FILES - data->count - deletes->count)
            return error_set(err, STATUS_LIMIT_EXCEEDED, NULL, "the table has more than %d files",
                             LOG_MAX_FILES);
        for (int i = 0; i < manifest->entries.count; i++) {
            file.entry = &manifest->entries.items[i];
            struct live_files *files = file.entry->content == CONTENT_DATA ? data : deletes;
            LIST_PUSH(scratch, files, file);
        }
    }
    return STATUS_OK;
}

enum status load_place(const struct log_request *request, const struct metadata *metadata,
                       const char *logged, const char **path, struct error *err)
{
    struct loader loader = {request, metadata};
    find_origin(&loader, request->arena);
    return place(&loader, logged, request->arena, path, err);
}
