/* engine/index/hypothetical.c: an index from a definition alone, for costing plans. */
#include "base/fields.h"
#include "engine/index/copy.h"
#include "engine/source/table.h"

/* A file's footer and page indexes, for each column. */
#define COLUMN_OVERHEAD_BYTES 150

static const struct table *model_table(struct planning *planning, const struct index *index,
                                       const struct stored_columns *stored)
{
    struct arena *arena = planning->arena;
    const struct table *dataset = index->source.table;
    struct table_model model = {dataset, stored->dataset, stored->exprs};
    uint32_t file_count = index_choose_bucket_count(planning, index);
    struct table table = {.dataset = dataset->dataset,
                          .index = index->entry->name,
                          .schema = stored->schema,
                          .reading = {format_find("parquet"), stored->schema},
                          .file_count = file_count,
                          .bucket_count = index->kind->has_buckets ? file_count : 0,
                          .cache = dataset->cache,
                          .model = arena_copy(arena, &model, sizeof model)};
    struct table_file *files = NEW_ARRAY(arena, struct table_file, file_count);
    for (uint32_t i = 0; i < file_count; i++)
        files[i] = (struct table_file){{""}, .bucket = table.bucket_count ? i : 0};
    table.files = files;
    if (index->kind->describe)
        index->kind->describe(index->entry->definition, arena, &table);
    return table_create(arena, &table);
}

enum status index_open_hypothetical(struct planning *planning, const json_t *definition,
                                    const struct index_source *source,
                                    const struct index **index_out, struct error *err)
{
    struct arena *arena = planning->arena;
    json_hold(arena, json_share(definition));
    struct index_entry entry = {field_text(definition, "name"), source->dataset->name,
                                .definition = definition, .usable = true};
    struct index_content content = {.fits_reading = true};
    struct index *index = NEW(arena, struct index);
    *index = (struct index){
        arena_copy(arena, &entry, sizeof entry), index_kind_find(field_text(definition, "kind")),
        *source, arena_copy(arena, &content, sizeof content),
        .kept = {(struct table_file *)source->table->files, (int)source->table->file_count}};
    struct stored_columns stored;
    TRY(copy_resolve(planning, index, &stored, err));
    index->table = model_table(planning, index, &stored);
    *index_out = index;
    return STATUS_OK;
}

int64_t index_estimate_bytes(struct planning *planning, const struct index *index)
{
    const struct table *table = index->table;
    return (int64_t)index->kind->estimate_bytes(planning, index) +
           (int64_t)table->file_count * table->schema.count * COLUMN_OVERHEAD_BYTES;
}
