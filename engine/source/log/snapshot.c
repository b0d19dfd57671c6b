/* engine/source/log/snapshot.c: sealing a snapshot: its table, and the identities of its files. */
#include "engine/source/log/snapshot.h"

#include <pthread.h>
#include <xxhash.h>

#include "base/json.h"
#include "base/map.h"
#include "engine/source/table.h"

struct sealed_snapshot {
    struct table table;
    size_t *constant_counts; /* By column: the files that have it as a constant. */
    pthread_mutex_t mutex;   /* Guards the rest. */
    struct arena *zone_arena;
    const struct zone **zones; /* By column, once asked for. */
};

static uint64_t add_number(uint64_t id, int64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, id);
}

static uint64_t add_text(uint64_t id, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), id);
}

static uint64_t add_value(uint64_t id, const struct value *value)
{
    if (value->is_null || type_is_nested(value->type))
        return add_number(~id, 0);
    if (value->type->layout == LAYOUT_STRING)
        return XXH3_64bits_withSeed(string_data(&value->string), value->string.length, id);
    if (value->type->layout == LAYOUT_F64)
        return XXH3_64bits_withSeed(&value->f64, sizeof value->f64, id);
    int128_t integer = value_as_integer(value);
    return XXH3_64bits_withSeed(&integer, sizeof integer, id);
}

static uint64_t add_field(uint64_t id, const struct field *field,
                          const struct field_mapping *mapping)
{
    const struct type *type = field->type;
    id = add_text(add_number(id, mapping->id), field->name ? field->name : "");
    id = add_number(id, type->id | type->precision << 8 | type->scale << 16 |
                            (int64_t)type->field_count << 24);
    for (int i = 0; i < mapping->stored_names.count; i++)
        id = add_text(id, mapping->stored_names.items[i]);
    for (int i = 0; i < mapping->child_count; i++)
        id = add_field(id, &type->fields[i], &mapping->children[i]);
    return id;
}

uint64_t mapped_schema_id(struct mapped_schema columns)
{
    uint64_t id = 0;
    for (int i = 0; i < columns.schema.count; i++)
        id = add_field(id, &columns.schema.items[i], &columns.mappings[i]);
    return id;
}

uint64_t snapshot_column_id(const struct log_snapshot *snapshot, int column)
{
    return add_field(add_text(0, snapshot->table_id), &snapshot->columns.schema.items[column],
                     &snapshot->columns.mappings[column]);
}

uint64_t deletion_id(const struct deletion *deletion)
{
    uint64_t id = add_number(mapped_schema_id(deletion->keys), deletion->kind);
    if (!deletion->stat.path)
        return XXH3_64bits_withSeed(deletion->data, (size_t)deletion->bytes, id);
    id = add_number(add_text(id, deletion->stat.path), deletion->stat.modified_ns);
    return add_number(add_number(add_number(id, deletion->stat.bytes), deletion->offset),
                      deletion->bytes);
}

/* `ids` remembers those of the deletions that many files share. */
static uint64_t deletes_id(const struct logged_file *file, struct map *ids)
{
    uint64_t sum = 0;
    for (int i = 0; i < file->deletion_count; i++) {
        void **slot = map_slot(ids, &file->deletions[i], sizeof(void *));
        if (!*slot)
            *slot = arena_copy(ids->arena, &(uint64_t){deletion_id(file->deletions[i])}, 8);
        sum += *(const uint64_t *)*slot;
    }
    for (int i = 0; i < file->span_count; i++) {
        struct deletion_span span = file->spans[i];
        sum += span.run->sums[span.end] - span.run->sums[span.first];
    }
    return file->deletion_count || file->span_count ? sum | 1 : 0;
}

void log_seal_run(struct deletion_run *run, struct arena *arena)
{
    uint64_t *sums = NEW_ARRAY(arena, uint64_t, run->count + 1);
    run->id = 0;
    for (int i = 0; i < run->count; i++) {
        uint64_t id = deletion_id(&run->deletions[i]);
        sums[i + 1] = sums[i] + id;
        run->id = add_number(run->id, (int64_t)id);
    }
    run->sums = sums;
}

static enum status seal_files(const struct log_snapshot *snapshot, struct arena *arena,
                              struct error *err)
{
    struct sealed_snapshot *sealed = snapshot->shared;
    struct table_file *files = arena_try_alloc(arena, snapshot->file_count, sizeof *files, err);
    if (!files)
        return STATUS_OUT_OF_MEMORY;
    struct map ids = {.arena = arena_create(arena->account)};
    for (size_t i = 0; i < snapshot->file_count; i++) {
        const struct logged_file *file = &snapshot->files[i];
        files[i] = (struct table_file){file->stat, (int64_t)i, .logged = file,
                                       .deletes_id = deletes_id(file, &ids)};
        /* A name may come again in another table, or with other constants, and give other rows. */
        uint64_t stamp = add_text((uint64_t)file->stat.modified_ns, snapshot->table_id);
        for (int c = 0; c < file->constant_count; c++) {
            stamp = add_value(stamp, &file->constants[c].value);
            sealed->constant_counts[file->constants[c].column]++;
        }
        if (file->stat.changed_ns == 0)
            files[i].stat.modified_ns = (int64_t)stamp;
    }
    arena_destroy(ids.arena);
    sealed->table.files = files;
    sealed->table.file_count = snapshot->file_count;
    return STATUS_OK;
}

enum status log_seal(struct log_snapshot *snapshot, struct arena *arena, struct error *err)
{
    struct schema schema = {snapshot->columns.schema.items, snapshot->columns.schema.count};
    if (schema.count > SOURCE_MAX_COLUMNS || snapshot->file_count > LOG_MAX_FILES)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL,
                         "the table has more than %d columns or %d files", SOURCE_MAX_COLUMNS,
                         LOG_MAX_FILES);
    struct sealed_snapshot *sealed = snapshot->shared = NEW(arena, struct sealed_snapshot);
    pthread_mutex_init(&sealed->mutex, NULL);
    sealed->constant_counts = NEW_ARRAY(arena, size_t, schema.count);
    sealed->zones = NEW_ARRAY(arena, const struct zone *, schema.count);
    sealed->zone_arena = arena_create(arena->account);
    arena_defer(arena, arena_release, sealed->zone_arena);
    /* The id keeps what is cached under one table or mapping from serving another. A log defines
     * its times as microseconds, so whatever else a file holds is no part of the table. */
    uint64_t id = add_text(mapped_schema_id(snapshot->columns), snapshot->table_id);
    json_t *options = json_pack("{sI sb}", "id", (json_int_t)id, "allow_rounding", true);
    struct table *table = &sealed->table;
    *table = (struct table){.schema = schema,
                            .reading = {format_find("parquet"), schema, json_hold(arena, options),
                                        .mappings = snapshot->columns.mappings},
                            .snapshot = snapshot};
    TRY(reading_prepare(arena, &table->reading, &table->reading_hash, err));
    return seal_files(snapshot, arena, err);
}

struct table snapshot_table(const struct log_snapshot *snapshot)
{
    return snapshot->shared->table;
}

bool snapshot_is_constant(const struct log_snapshot *snapshot, int column)
{
    return snapshot->shared->constant_counts[column] == snapshot->file_count;
}

const struct value *logged_file_constant(const struct logged_file *file, int column)
{
    for (int i = 0; i < file->constant_count; i++) {
        if (file->constants[i].column == column)
            return &file->constants[i].value;
    }
    return NULL;
}

static const struct zone *make_zones(const struct log_snapshot *snapshot, int column)
{
    struct arena *arena = snapshot->shared->zone_arena;
    struct error ignored;
    struct zone *zones = arena_try_alloc(arena, snapshot->file_count, sizeof *zones, &ignored);
    for (size_t i = 0; zones && i < snapshot->file_count; i++) {
        const struct value *constant = logged_file_constant(&snapshot->files[i], column);
        zones[i] = constant ? zone_of_value(constant) : (struct zone){0};
        if (!constant)
            snapshot->format->file_zone(snapshot, &snapshot->files[i], column, arena, &zones[i]);
    }
    return zones;
}

const struct zone *snapshot_zones(const struct log_snapshot *snapshot, int column)
{
    struct sealed_snapshot *sealed = snapshot->shared;
    pthread_mutex_lock(&sealed->mutex);
    if (!sealed->zones[column])
        sealed->zones[column] = make_zones(snapshot, column);
    const struct zone *zones = sealed->zones[column];
    pthread_mutex_unlock(&sealed->mutex);
    return zones;
}

enum status log_look_for(const struct log_request *request, const char *path,
                         struct file_list *files, struct error *err)
{
    struct file_stat file;
    enum status status =
        storage_stat(request->work, request->roots, path, request->arena, &file, err);
    if (status == STATUS_OK)
        LIST_PUSH(request->arena, files, file);
    return status == STATUS_PATH_NOT_FOUND ? STATUS_OK : status;
}

enum status log_name_file(const struct log_request *request, const char *path, int64_t bytes,
                          int64_t stamp, struct arena *arena, struct file_stat *stat,
                          struct error *err)
{
    if (bytes < 0) {
        TRY(storage_stat(request->work, request->roots, path, arena, stat, err));
        bytes = stat->bytes;
    }
    return storage_refer(request->roots, arena_strdup(arena, path), bytes, stamp, arena, stat, err);
}

enum status log_remember(const struct log_request *request, enum cache_shelf shelf,
                         const struct file_stat *file, uint64_t aspect, cache_fill_fn *fill,
                         void *state, struct arena *holder, void **object, struct error *err)
{
    struct cache_key key = {file->path,
                            aspect,
                            {(uint64_t)file->bytes, (uint64_t)file->modified_ns,
                             (uint64_t)file->changed_ns, (uint64_t)file->inode}};
    struct cache_item *item;
    TRY(cache_get(request->cache, shelf, file->unsettled ? NULL : &key, fill, state, &item, err));
    arena_defer(holder, cache_release, item);
    *object = item->object;
    return STATUS_OK;
}
