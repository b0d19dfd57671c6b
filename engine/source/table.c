/* engine/source/table.c: tables, and their files' layouts through the cache. */
#include <stdlib.h>

#include "base/hash.h"
#include "engine/function/calendar.h"
#include "engine/source/log/snapshot.h"
#include "engine/source/table_internal.h"
#include "engine/source/table_remote.h"

#define MAX_UNKNOWN_COLUMNS 100

static void release_memo(void *table)
{
    struct table_memo *memo = ((const struct table *)table)->memo;
    table_drop_fetches(table);
    for (size_t i = 0; i < memo->file_count; i++)
        cache_release(memo->layouts[i]);
    free(memo->remote_failure);
}

const struct table *table_create(struct arena *arena, const struct table *template)
{
    struct table *table = arena_copy(arena, template, sizeof *template);
    table->memo = NEW(arena, struct table_memo);
    *table->memo = (struct table_memo){
        .arena = arena,
        .file_count = table->file_count,
        .layouts = arena_alloc_zeroed(arena, table->file_count * sizeof *table->memo->layouts),
        .selectivities = {.arena = arena}};
    arena_defer(arena, release_memo, table);
    return table;
}

static uint64_t hash_text(uint64_t seed, const char *text)
{
    return hash_combine(seed, hash_bytes(text, strlen(text)));
}

enum status reading_prepare(struct arena *arena, struct reading *reading, uint64_t *hash,
                            struct error *err)
{
    char *options = json_dumps(reading->options, JSON_COMPACT | JSON_SORT_KEYS);
    *hash = hash_text(hash_text(0, reading->format->name), options ? options : "{}");
    free(options);
    if (reading->time_zone)
        *hash = hash_text(*hash, time_zone_name(reading->time_zone));
    for (int i = 0; i < reading->schema.count; i++) {
        const struct field *field = &reading->schema.items[i];
        *hash = hash_text(hash_text(*hash, field->name), type_name(arena, field->type));
    }
    return reading->format->prepare ? reading->format->prepare(arena, reading, err) : STATUS_OK;
}

static bool is_instant(const struct type *type)
{
    return type->id == TYPE_TIMESTAMP;
}

bool type_has_instants(const struct type *type)
{
    return type_has(type, is_instant);
}

const struct table *table_narrow_column(struct arena *arena, const struct table *table, int column,
                                        const struct type *type)
{
    if (!table->reading.format->columnar || column >= table->reading.schema.count)
        return table;
    struct table narrow = *table;
    narrow.schema.items =
        arena_copy(arena, table->schema.items, sizeof(struct field) * (size_t)table->schema.count);
    narrow.schema.items[column].type = type;
    narrow.reading.schema.items = narrow.schema.items;
    struct error ignored;
    if (reading_prepare(arena, &narrow.reading, &narrow.reading_hash, &ignored) != STATUS_OK)
        return table;
    const struct table *narrowed = table_create(arena, &narrow);
    table_make_optional(narrowed, table->memo->outage);
    return narrowed;
}

bool table_is_sorted(const struct table *table, uint32_t partition_count)
{
    if (table->sort_columns.count == 0)
        return false;
    if (table->file_count <= 1)
        return true;
    /* Files are listed by bucket, so two of one bucket are neighbours. */
    for (size_t i = 1; i < table->file_count; i++) {
        if (table->files[i].bucket == table->files[i - 1].bucket)
            return false;
    }
    return partition_count == table->bucket_count;
}

bool table_file_key(const struct table *table, size_t file, int aspect, struct cache_key *key)
{
    const struct file_stat *stat = &table->files[file].stat;
    /* A new version of an index links to the files that it keeps, and their names are unique. */
    *key = (struct cache_key){table->index ? stat->path + stat->relative_at : stat->path,
                              table->reading_hash + (uint64_t)aspect,
                              {(uint64_t)stat->bytes, (uint64_t)stat->modified_ns,
                               (uint64_t)stat->changed_ns, (uint64_t)stat->inode}};
    key->path = stat->path[0] == '/' ? stat->path : NULL;
    return !stat->unsettled;
}

static bool is_fault_of_file(const struct error *err)
{
    return status_fault(err->code) == FAULT_DATA || err->code == STATUS_LIMIT_EXCEEDED ||
           err->code == STATUS_UNSUPPORTED || err->code == STATUS_INVALID_SCHEMA;
}

enum status error_in_file(const struct file_stat *stat, struct file *file, struct error *err)
{
    struct error change;
    if (!is_fault_of_file(err))
        return err->code;
    if (file && file_verify(file, &change) == STATUS_FILE_CHANGED) {
        *err = change;
        return err->code;
    }
    error_copy_text(err->file, sizeof err->file, stat->path, strlen(stat->path));
    return strstr(err->message, stat->path)
               ? err->code
               : error_prefix(err, "could not read file \"%s\"", stat->path);
}

/* Keeps the first reason that it is given. */
static void damage_note(struct damage *damage, const char *reason)
{
    char *copy = strdup(reason), *none = NULL;
    if (!atomic_compare_exchange_strong(&damage->reason, &none, copy))
        free(copy);
}

enum status table_blame_file(const struct table *table, size_t file, struct file *opened,
                             struct error *err)
{
    error_in_file(&table->files[file].stat, opened, err);
    if (!table->damage || !is_fault_of_file(err)) {
        table_note_failure(table, err);
        return err->code;
    }
    damage_note(table->damage, err->message);
    return err->code = STATUS_FILE_CHANGED;
}

struct layout_request {
    const struct table *table;
    size_t file;
};

static enum status read_layout(void *state, struct cache_item *item, struct error *err)
{
    const struct layout_request *request = state;
    const struct reading *reading = &request->table->reading;
    struct file *file = NULL;
    item->object = NEW(item->arena, struct file_layout);
    enum status status = file_open(&request->table->files[request->file].stat, &file, err);
    if (status == STATUS_OK)
        status = reading->format->layout(file, reading, item->arena, item->object, err);
    if (status == STATUS_OK)
        status = file_verify(file, err);
    if (status != STATUS_OK)
        status = table_blame_file(request->table, request->file, file, err);
    file_close(file);
    return status;
}

enum status refuse_hypothetical(const char *index, struct error *err)
{
    return error_set(err, STATUS_BAD_REQUEST, "Leave out \"analyze\", or create the index.",
                     "index \"%s\" is hypothetical, so a plan that uses it cannot run", index);
}

enum status table_layout(const struct table *table, size_t file, const struct file_layout **layout,
                         struct error *err)
{
    if (table->model)
        return refuse_hypothetical(table->index, err);
    struct cache_item *item = table->memo->layouts[file], *other = NULL;
    if (!item) {
        TRY(table_failure(table, err));
        struct cache_key key;
        bool settled = table_file_key(table, file, ASPECT_LAYOUT, &key);
        TRY(cache_get(table->cache, SHELF_METADATA, settled ? &key : NULL, read_layout,
                      &(struct layout_request){table, file}, &item, err));
        if (!atomic_compare_exchange_strong(&table->memo->layouts[file], &other, item)) {
            cache_release(item);
            item = other;
        }
    }
    *layout = item->object;
    return STATUS_OK;
}

enum status table_open_file(const struct table *table, size_t file, struct work *work,
                            struct open_file *opened, struct error *err)
{
    const struct format *format = table->reading.format;
    *opened = (struct open_file){.reading = &table->reading};
    TRY(table_failure(table, err));
    TRY(table_layout(table, file, &opened->layout, err));
    enum status status = file_open(&table->files[file].stat, &opened->file, err);
    if (status == STATUS_OK && format->open)
        status = format->open(opened, work, err);
    if (status == STATUS_OK)
        return STATUS_OK;
    status = table_blame_file(table, file, opened->file, err);
    file_close(opened->file);
    opened->file = NULL;
    return status;
}

void table_close_file(struct open_file *opened)
{
    if (opened->file && opened->reading->format->close)
        opened->reading->format->close(opened);
    file_close(opened->file);
    opened->file = NULL;
}

enum status reader_start(const struct reading *reading, const int *positions, int position_count,
                         struct arena *arena, struct reader_setup setup, void **reader,
                         struct error *err)
{
    bool *wanted = NEW_ARRAY(arena, bool, reading->schema.count);
    for (int i = 0; i < position_count; i++) {
        if (positions[i] >= 0 && positions[i] < reading->schema.count)
            wanted[positions[i]] = true;
    }
    struct int_list columns = {0};
    for (int i = 0; i < reading->schema.count; i++) {
        if (wanted[i])
            LIST_PUSH(arena, &columns, i);
    }
    struct reader_setup *kept = arena_copy(arena, &setup, sizeof setup);
    kept->reading = reading;
    kept->columns = columns.items;
    kept->column_count = columns.count;
    kept->arena = arena_create(arena->account);
    arena_defer(arena, arena_release, kept->arena);
    return reading->format->start(kept, reader, err);
}

static bool is_outside_files(const struct table *table, int position)
{
    return position == SOURCE_FILE_ID || position == SOURCE_FILE_PATH ||
           position >= table->reading.schema.count;
}

bool table_is_constant(const struct table *table, int position)
{
    if (table->snapshot && position >= 0)
        return snapshot_is_constant(table->snapshot, position);
    return is_outside_files(table, position);
}

bool table_file_constant(const struct table *table, size_t file, int position, struct value *value)
{
    if (table->snapshot && position >= 0) {
        const struct value *constant = logged_file_constant(table->files[file].logged, position);
        if (constant)
            *value = *constant;
        return constant != NULL;
    }
    int inside_count = table->reading.schema.count;
    if (position == SOURCE_FILE_ID)
        *value = value_integer(type_of(TYPE_BIGINT), table->files[file].id);
    else if (position == SOURCE_FILE_PATH)
        *value = value_text(table->files[file].stat.path);
    else if (position >= inside_count)
        *value = table->files[file].partition_values[position - inside_count];
    return is_outside_files(table, position);
}

void table_unknown_columns(const struct table *table, struct arena *arena, struct name_list *names)
{
    struct map seen = {.arena = arena};
    for (int i = 0; i < names->count; i++)
        *map_slot_name(&seen, names->items[i]) = names;
    for (size_t file = 0; file < table->file_count; file++) {
        const struct cache_item *item = table->memo->layouts[file];
        if (!item)
            continue;
        const struct file_layout *layout = item->object;
        struct name_list unknown = {layout->unknown_columns.items, layout->unknown_columns.count};
        if (table->reading.format->late_columns)
            table->reading.format->late_columns(layout, arena, &unknown);
        for (int i = 0; i < unknown.count; i++) {
            const char *name = unknown.items[i];
            void **slot = map_slot_name(&seen, name);
            if (!*slot && names->count < MAX_UNKNOWN_COLUMNS &&
                fields_find(table->schema.items, table->schema.count, name) < 0)
                LIST_PUSH(arena, names, arena_strdup(arena, name));
            *slot = names;
        }
    }
}
