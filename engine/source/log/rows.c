/* engine/source/log/rows.c: drives the Parquet reader over whole units. */
#include "engine/source/log/rows.h"

#include "base/json.h"
#include "engine/source/log/snapshot.h"
#include "engine/source/table.h"
#include "engine/storage/remote.h"

enum status log_file_table(struct cache *cache, const char *table_id, const struct file_stat *stat,
                           struct mapped_schema columns, struct arena *arena,
                           const struct table **table_out, struct error *err)
{
    struct table_file *file = NEW(arena, struct table_file);
    file->stat = *stat;
    json_int_t id = columns.mappings ? (json_int_t)mapped_schema_id(columns) : 0;
    json_t *options =
        json_pack("{ss sI sb}", "table", table_id, "columns", id, "allow_rounding", true);
    struct table table = {.schema = columns.schema,
                          .reading = {format_find("parquet"), columns.schema,
                                      json_hold(arena, options), .mappings = columns.mappings},
                          .files = file,
                          .file_count = 1,
                          .cache = cache};
    TRY(reading_prepare(arena, &table.reading, &table.reading_hash, err));
    *table_out = table_create(arena, &table);
    return STATUS_OK;
}

struct unit_reading {
    const struct table *table;
    struct work *work;
    struct arena *arena;
    struct open_file file;
    void *reader;
};

static enum status fetch_unit(const struct unit_reading *reading, size_t unit, struct error *err)
{
    const struct table *table = reading->table;
    struct byte_ranges ranges = {0};
    for (int i = 0; i < table->schema.count; i++)
        table->reading.format->unit_ranges(reading->file.layout, unit, i, reading->arena, &ranges);
    struct fetch *fetch = fetch_start(&table->files[0].stat, ranges);
    arena_defer(reading->arena, fetch_release, fetch);
    return fetch_wait(fetch, reading->work, err);
}

static enum status load_unit(struct unit_reading *reading, size_t unit, uint32_t *row_count,
                             struct error *err)
{
    const struct table *table = reading->table;
    struct int_list positions = {0};
    for (int i = 0; i < table->schema.count; i++)
        LIST_PUSH(reading->arena, &positions, i);
    struct reader_setup setup = {reading->work, .counts = NEW(reading->arena, struct read_counts)};
    TRY(table_open_file(table, 0, reading->work, &reading->file, err));
    if (path_is_url(table->files[0].stat.path))
        TRY(fetch_unit(reading, unit, err));
    TRY(reader_start(&table->reading, positions.items, positions.count, reading->arena, setup,
                     &reading->reader, err));
    return table->reading.format->load(reading->reader, &reading->file, unit, row_count, err);
}

static enum status read_unit(struct unit_reading *reading, size_t unit, scan_yield_fn *yield,
                             void *state, struct error *err)
{
    const struct table *table = reading->table;
    uint32_t row_count;
    TRY(load_unit(reading, unit, &row_count, err));
    struct batch batch = {0, table->schema.count,
                          RAW_ARRAY(reading->arena, struct vector, table->schema.count)};
    struct arena_mark mark = arena_mark(reading->arena);
    for (uint32_t at = 0; at < row_count; at += BATCH_ROWS) {
        batch.row_count = MIN(row_count - at, BATCH_ROWS);
        struct row_choice choice = {at, batch.row_count, NULL, batch.row_count};
        for (int i = 0; i < batch.column_count; i++) {
            TRY(table->reading.format->read(reading->reader, i, &choice, reading->arena,
                                            &batch.columns[i], err));
            vector_flatten(reading->arena, &batch.columns[i], batch.row_count);
        }
        TRY(yield(state, &batch, err));
        arena_rewind(reading->arena, mark);
        TRY(work_check(reading->work, err));
    }
    return file_verify(reading->file.file, err);
}

enum status log_read_unit(const struct table *table, size_t unit, struct work *work,
                          scan_yield_fn *yield, void *state, struct error *err)
{
    struct unit_reading reading = {table, work, arena_create(&work->memory)};
    enum status status = read_unit(&reading, unit, yield, state, err);
    if (status != STATUS_OK)
        status = table_blame_file(table, 0, reading.file.file, err);
    arena_destroy(reading.arena);
    table_close_file(&reading.file);
    return status;
}

enum status log_read_units(const struct table *table, struct work *work, scan_yield_fn *yield,
                           void *state, struct error *err)
{
    const struct file_layout *layout;
    TRY(table_layout(table, 0, &layout, err));
    for (size_t unit = 0; unit < layout->unit_count; unit++)
        TRY(log_read_unit(table, unit, work, yield, state, err));
    return STATUS_OK;
}
