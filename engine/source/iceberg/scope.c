/* engine/source/iceberg/scope.c: sorts delete files into runs, and gives each data file its part.
 *
 * A position delete applies in its own partition to data that is no newer than itself. As in
 * Iceberg's own library, one that is about a single file reaches it in any partition. An equality
 * delete applies to older data: in its own partition or, if its spec has none, in all. */
#include "engine/source/iceberg/scope.h"

#include <stdlib.h>

#include "engine/source/iceberg/metrics.h"

/* A data file's bounds are compared in this many key columns, and with this many delete files one
 * by one. Any others are taken to apply. */
#define MAX_BOUNDED_KEYS 4
#define MAX_COMPARED_FILES 32

/* The delete files of one kind and one set of keys, in one scope. */
struct group {
    const struct iceberg_schema *keys;                     /* NULL for positions. */
    struct LIST_OF(const struct manifest_entry *) entries; /* Oldest first, once sealed. */
    struct deletion_run *run;
    /* For each entry, key_count zones: its own, and those that also cover all newer entries. */
    int key_count;
    struct zone *zones, *later_zones;
};

struct group_list LIST_OF(struct group *);

struct delete_scopes {
    struct arena *scratch, *arena;
    struct map by_scope;      /* To a struct group_list. */
    struct map key_sets;      /* By field ids. */
    struct map blurred_specs; /* By id: those whose partitions can't all be told apart. */
    struct group_list groups;
    struct buffer name; /* Of the scope that was last named. */
    struct deletion_span spans[2 * ICEBERG_MAX_KEY_SETS + 2];
};

/* The scope of one data file's path, or else of a file's partition, or else of the whole table. */
static void name_scope(struct delete_scopes *scopes, const struct live_file *file, const char *path)
{
    scopes->name.length = 0;
    buffer_append_text(&scopes->name, path ? path : "");
    buffer_append_char(&scopes->name, '\0');
    if (!file || path)
        return;
    buffer_append(&scopes->name, &file->spec->id, sizeof file->spec->id);
    if (!map_get(&scopes->blurred_specs, &file->spec->id, sizeof file->spec->id))
        buffer_append(&scopes->name, file->entry->partition.data, file->entry->partition.length);
}

static struct zone path_zone(const struct manifest_entry *entry, struct arena *arena)
{
    return entry_zone(entry, FILE_PATH_FIELD_ID, (struct stored_as){type_of(TYPE_STRING)}, arena);
}

/* The one data file that a position delete can be about, if that is known. */
static const char *only_path(const struct manifest_entry *entry, struct arena *arena)
{
    if (entry->content != CONTENT_POSITION_DELETES || entry->referenced_path)
        return entry->referenced_path;
    struct zone zone = path_zone(entry, arena);
    return zone.has_bounds && value_compare(&zone.min, &zone.max) == 0
               ? arena_strndup(arena, string_data(&zone.min.string), zone.min.string.length)
               : NULL;
}

static enum status find_keys(struct delete_scopes *scopes, const struct metadata *metadata,
                             int64_t schema_id, struct int_list ids,
                             const struct iceberg_schema **keys, struct error *err)
{
    void **slot = map_slot(&scopes->key_sets, ids.items, sizeof(int) * (size_t)ids.count);
    if ((*keys = *slot))
        return STATUS_OK;
    if (scopes->key_sets.count > ICEBERG_MAX_KEY_SETS)
        return error_set(err, STATUS_LIMIT_EXCEEDED, "Compact the table.",
                         "its equality deletes have more than %d sets of key columns",
                         ICEBERG_MAX_KEY_SETS);
    *keys = *slot = NEW(scopes->scratch, struct iceberg_schema);
    return schema_read_keys(metadata, schema_id, ids, scopes->arena, *slot, err);
}

static struct group *find_group(struct delete_scopes *scopes, const struct iceberg_schema *keys)
{
    struct arena *scratch = scopes->scratch;
    void **slot = map_slot(&scopes->by_scope, scopes->name.data, scopes->name.length);
    struct group_list *groups = *slot = *slot ? *slot : NEW(scratch, struct group_list);
    for (int i = 0; i < groups->count; i++) {
        if (groups->items[i]->keys == keys)
            return groups->items[i];
    }
    struct group *group = NEW(scratch, struct group);
    group->keys = keys;
    group->key_count = keys ? MIN(keys->columns.schema.count, MAX_BOUNDED_KEYS) : 1;
    LIST_PUSH(scratch, groups, group);
    LIST_PUSH(scratch, &scopes->groups, group);
    return group;
}

/* The zone of a key in a data or a delete file. The key of a position is the data file's path. */
static struct zone key_zone(const struct group *group, const struct manifest_entry *entry, int key,
                            struct arena *arena)
{
    if (group->keys)
        return entry_zone(entry, group->keys->columns.mappings[key].id,
                          schema_stored_as(group->keys, key), arena);
    struct value path = value_text(entry->path);
    return entry->content == CONTENT_DATA ? zone_of_value(&path) : path_zone(entry, arena);
}

static int oldest_first(const void *a, const void *b)
{
    const struct manifest_entry *left = *(const struct manifest_entry *const *)a;
    const struct manifest_entry *right = *(const struct manifest_entry *const *)b;
    if (left->sequence != right->sequence)
        return left->sequence < right->sequence ? -1 : 1;
    return strcmp(left->path, right->path);
}

static struct zone *zones_at(const struct group *group, struct zone *zones, int entry)
{
    return zones + (size_t)entry * (size_t)group->key_count;
}

static enum status seal_group(struct delete_scopes *scopes, struct group *group, struct error *err)
{
    int count = group->entries.count;
    size_t zone_bytes = (size_t)group->key_count * sizeof(struct zone);
    qsort(group->entries.items, (size_t)count, sizeof(void *), oldest_first);
    struct deletion *deletions =
        arena_try_alloc(scopes->arena, (size_t)count, sizeof *deletions, err);
    group->zones = arena_try_alloc(scopes->scratch, 2 * (size_t)count, zone_bytes, err);
    if (!deletions || !group->zones)
        return STATUS_OUT_OF_MEMORY;
    group->later_zones = zones_at(group, group->zones, count);
    for (int i = count - 1; i >= 0; i--) {
        const struct manifest_entry *entry = group->entries.items[i];
        deletions[i] =
            (struct deletion){group->keys ? DELETE_BY_VALUE : DELETE_BY_POSITION, entry->stat};
        if (group->keys)
            deletions[i].keys = group->keys->columns;
        struct zone *own = zones_at(group, group->zones, i);
        struct zone *later = zones_at(group, group->later_zones, i);
        for (int key = 0; key < group->key_count; key++) {
            later[key] = own[key] = key_zone(group, entry, key, scopes->scratch);
            if (i + 1 < count)
                zone_merge(&later[key], &later[key + group->key_count]);
        }
    }
    group->run = NEW(scopes->arena, struct deletion_run);
    *group->run = (struct deletion_run){deletions, count};
    log_seal_run(group->run, scopes->arena);
    return STATUS_OK;
}

static void release_name(void *buffer)
{
    buffer_free(buffer);
}

static void find_blurred_specs(struct delete_scopes *scopes, struct live_files files)
{
    for (int i = 0; i < files.count; i++) {
        const struct partition_spec *spec = files.items[i].spec;
        if (spec->lacks_values)
            *map_slot(&scopes->blurred_specs, &spec->id, sizeof spec->id) = scopes;
    }
}

/* A position names its data file, so only an equality delete needs to know its partition. */
static enum status check_scope(const struct delete_scopes *scopes, const struct live_file *file,
                               struct error *err)
{
    if (file->entry->content != CONTENT_EQUALITY_DELETES ||
        !map_get(&scopes->blurred_specs, &file->spec->id, sizeof file->spec->id))
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED,
                     "Read a snapshot from before that column was dropped.",
                     "cannot tell which rows \"%s\" deletes: manifests of its partition spec lack "
                     "the values of a dropped column",
                     file->entry->path);
}

enum status delete_scopes_create(const struct metadata *metadata, int64_t schema_id,
                                 struct live_files data, struct live_files deletes,
                                 struct arena *scratch, struct arena *arena,
                                 struct delete_scopes **scopes_out, struct error *err)
{
    struct delete_scopes *scopes = *scopes_out = NEW(scratch, struct delete_scopes);
    scopes->scratch = scopes->by_scope.arena = scopes->key_sets.arena =
        scopes->blurred_specs.arena = scratch;
    scopes->arena = arena;
    arena_defer(scratch, release_name, &scopes->name);
    find_blurred_specs(scopes, data);
    find_blurred_specs(scopes, deletes);
    for (int i = 0; i < deletes.count; i++) {
        const struct live_file *file = &deletes.items[i];
        const struct iceberg_schema *keys = NULL;
        TRY(check_scope(scopes, file, err));
        if (file->entry->content == CONTENT_EQUALITY_DELETES)
            TRY(find_keys(scopes, metadata, schema_id, file->entry->equality_ids, &keys, err));
        name_scope(scopes, keys && file->spec->is_unpartitioned ? NULL : file,
                   only_path(file->entry, scratch));
        struct group *group = find_group(scopes, keys);
        LIST_PUSH(scratch, &group->entries, file->entry);
    }
    for (int i = 0; i < scopes->groups.count; i++)
        TRY(seal_group(scopes, scopes->groups.items[i], err));
    return buffer_status(&scopes->name, err);
}

static bool may_share_value(const struct zone *a, const struct zone *b)
{
    if (!a->no_nulls && !b->no_nulls)
        return true;
    if (a->all_nulls || b->all_nulls)
        return false;
    if (!a->has_bounds || !b->has_bounds ||
        (a->min.type->layout == LAYOUT_F64 && !a->no_nans && !b->no_nans))
        return true;
    return value_compare(&a->min, &b->max) <= 0 && value_compare(&b->min, &a->max) <= 0;
}

static int first_that_applies(const struct group *group, int64_t data_sequence)
{
    int low = 0;
    for (int high = group->entries.count; low < high;) {
        int middle = (low + high) / 2;
        int64_t sequence = group->entries.items[middle]->sequence;
        if (group->keys ? sequence <= data_sequence : sequence < data_sequence)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool may_share_keys(const struct group *group, const struct zone *data,
                           const struct zone *deleted)
{
    for (int key = 0; key < group->key_count; key++) {
        if (!may_share_value(&data[key], &deleted[key]))
            return false;
    }
    return true;
}

/* The later zones narrow toward the newest entry, so a first end is found by halving. */
static struct deletion_span find_span(const struct group *group, const struct manifest_entry *data,
                                      struct arena *scratch)
{
    int first = first_that_applies(group, data->sequence), end = group->entries.count;
    struct zone zones[MAX_BOUNDED_KEYS];
    for (int key = 0; key < group->key_count; key++)
        zones[key] = key_zone(group, data, key, scratch);
    for (int low = first; low < end;) {
        int middle = (low + end) / 2;
        if (may_share_keys(group, zones, zones_at(group, group->later_zones, middle)))
            low = middle + 1;
        else
            end = middle;
    }
    int least_end = MAX(first, end - MAX_COMPARED_FILES);
    while (end > least_end && !may_share_keys(group, zones, zones_at(group, group->zones, end - 1)))
        end--;
    return (struct deletion_span){group->run, first, end};
}

static int add_spans(struct delete_scopes *scopes, const struct manifest_entry *data, int count)
{
    const struct group_list *groups =
        map_get(&scopes->by_scope, scopes->name.data, scopes->name.length);
    for (int i = 0; groups && i < groups->count; i++) {
        struct deletion_span span = find_span(groups->items[i], data, scopes->scratch);
        if (span.first < span.end)
            scopes->spans[count++] = span;
    }
    return count;
}

void delete_scopes_apply(struct delete_scopes *scopes, struct live_file data,
                         struct logged_file *file)
{
    if (scopes->groups.count == 0)
        return;
    name_scope(scopes, NULL, NULL);
    int count = add_spans(scopes, data.entry, 0);
    name_scope(scopes, &data, NULL);
    count = add_spans(scopes, data.entry, count);
    name_scope(scopes, NULL, data.entry->path);
    file->span_count = add_spans(scopes, data.entry, count);
    file->spans =
        arena_copy(scopes->arena, scopes->spans, sizeof *file->spans * (size_t)file->span_count);
}
