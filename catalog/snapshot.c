/* catalog/snapshot.c: immutable views of the catalog, which share the entries that didn't change.
 */
#include <strings.h>

#include "base/text.h"
#include "catalog/catalog_internal.h"

static void *allocate(size_t bytes)
{
    return memset(memory_alloc_small(NULL, bytes), 0, bytes);
}

struct record *record_create(enum entry_kind kind, json_t *body, json_t *files)
{
    struct record *record = allocate(sizeof *record);
    const char *name = field_text(body, "name");
    *record = (struct record){
        .references = 1, .name_hash = name_hash(name), .name = name, .body = body, .files = files};
    if (kind == ENTRY_DATASET) {
        record->dataset = (struct dataset_entry){.name = name,
                                                 .definition = field_get(body, "definition"),
                                                 .files = files,
                                                 .statistics = field_get(body, "statistics"),
                                                 .request = field_get(body, "request")};
    } else if (kind == ENTRY_VIEW) {
        record->view = (struct view_entry){
            .name = name, .sql = field_text(body, "sql"), .columns = field_get(body, "columns")};
    } else {
        const char *stable_state = field_text(body, "stable_state");
        record->index = (struct index_entry){.name = name,
                                             .dataset = field_text(body, "dataset"),
                                             .state = field_text(body, "state"),
                                             .definition = field_get(body, "definition"),
                                             .usable = strcmp(stable_state, "ACTIVE") == 0,
                                             .version = field_integer(body, "version"),
                                             .folder = field_text(body, "folder"),
                                             .content = field_get(body, "content"),
                                             .stable_state = stable_state,
                                             .old_folders = field_get(body, "old_folders"),
                                             .job = field_text(body, "job")};
    }
    return record;
}

static void record_release(struct record *record)
{
    if (atomic_fetch_sub(&record->references, 1) > 1)
        return;
    json_release(record->body);
    json_release(record->files);
    memory_free(record);
}

void record_add_folders(const struct record *index, json_t *paths)
{
    if (!index || !index->index.folder)
        return;
    json_object_set_new(paths, index->index.folder, json_true());
    size_t i;
    json_t *folder;
    json_array_foreach (index->index.old_folders, i, folder)
        json_object_set_new(paths, json_string_value(folder), json_true());
}

static void epoch_release(struct epoch *epoch)
{
    while (epoch && atomic_fetch_sub(&epoch->references, 1) == 1) {
        const char *path;
        json_t *unused;
        json_object_foreach (epoch->dropped_paths, path, unused)
            catalog_remove_path(epoch->catalog, path);
        json_release(epoch->dropped_paths);
        struct epoch *next = epoch->next;
        memory_free(epoch);
        epoch = next;
    }
}

struct snapshot *snapshot_copy(struct catalog *catalog, const struct snapshot *from)
{
    struct snapshot *snapshot = allocate(sizeof *snapshot);
    snapshot->references = 1;
    snapshot->epoch = allocate(sizeof *snapshot->epoch);
    *snapshot->epoch = (struct epoch){.references = 1, .catalog = catalog};
    for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++) {
        struct record_list *list = &snapshot->lists[kind];
        list->count = from ? from->lists[kind].count : 0;
        list->items = allocate((list->count + 1) * sizeof *list->items);
        for (size_t i = 0; i < list->count; i++) {
            list->items[i] = from->lists[kind].items[i];
            atomic_fetch_add(&list->items[i]->references, 1);
        }
    }
    return snapshot;
}

struct snapshot *snapshot_retain(struct snapshot *snapshot)
{
    atomic_fetch_add(&snapshot->references, 1);
    return snapshot;
}

void snapshot_release(struct snapshot *snapshot)
{
    if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) > 1)
        return;
    for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++) {
        for (size_t i = 0; i < snapshot->lists[kind].count; i++)
            record_release(snapshot->lists[kind].items[i]);
        memory_free(snapshot->lists[kind].items);
    }
    epoch_release(snapshot->epoch);
    memory_free(snapshot);
}

/* The list's count if the name isn't there. */
static size_t position_of(const struct record_list *list, const char *name)
{
    uint64_t hash = name_hash(name);
    size_t i = 0;
    while (i < list->count &&
           !(list->items[i]->name_hash == hash && name_equal(list->items[i]->name, name)))
        i++;
    return i;
}

static void list_insert(struct record_list *list, struct record *record)
{
    size_t bytes = list->count * sizeof *list->items;
    if (memory_size(list->items) < bytes + sizeof *list->items) {
        struct record **items = memcpy(allocate(2 * bytes), list->items, bytes);
        memory_free(list->items);
        list->items = items;
    }
    size_t i = list->count++;
    for (; i > 0 && strcasecmp(list->items[i - 1]->name, record->name) > 0; i--)
        list->items[i] = list->items[i - 1];
    list->items[i] = record;
}

void snapshot_replace(struct snapshot *snapshot, enum entry_kind kind, const char *name,
                      struct record *record)
{
    struct record_list *list = &snapshot->lists[kind];
    size_t i = position_of(list, name);
    if (i < list->count) {
        record_release(list->items[i]);
        list->count--;
        memmove(list->items + i, list->items + i + 1, (list->count - i) * sizeof *list->items);
    }
    if (record)
        list_insert(list, record);
}

static struct record *record_at(const struct snapshot *snapshot, enum entry_kind kind,
                                size_t position)
{
    const struct record_list *list = &snapshot->lists[kind];
    return position < list->count ? list->items[position] : NULL;
}

struct record *snapshot_find(const struct snapshot *snapshot, enum entry_kind kind,
                             const char *name)
{
    return record_at(snapshot, kind, position_of(&snapshot->lists[kind], name));
}

/* The three kinds of entry lie at one address in a record. */
static const void *entry_of(const struct record *record)
{
    return record ? &record->dataset : NULL;
}

const struct dataset_entry *snapshot_find_dataset(const struct snapshot *snapshot, const char *name)
{
    return entry_of(snapshot_find(snapshot, ENTRY_DATASET, name));
}

const struct view_entry *snapshot_find_view(const struct snapshot *snapshot, const char *name)
{
    return entry_of(snapshot_find(snapshot, ENTRY_VIEW, name));
}

const struct index_entry *snapshot_find_index(const struct snapshot *snapshot, const char *name)
{
    return entry_of(snapshot_find(snapshot, ENTRY_INDEX, name));
}

const struct dataset_entry *snapshot_dataset_at(const struct snapshot *snapshot, size_t position)
{
    return entry_of(record_at(snapshot, ENTRY_DATASET, position));
}

const struct view_entry *snapshot_view_at(const struct snapshot *snapshot, size_t position)
{
    return entry_of(record_at(snapshot, ENTRY_VIEW, position));
}

const struct index_entry *snapshot_index_at(const struct snapshot *snapshot, size_t position)
{
    return entry_of(record_at(snapshot, ENTRY_INDEX, position));
}
