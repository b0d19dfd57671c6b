/* engine/index/skipping.c: defining and building a skipping index: sketches of each unit of the
 * dataset's files. */
#include "engine/index/skipping.h"

#include <pthread.h>

#include "base/fields.h"
#include "engine/source/parquet/writer.h"

#define MAX_SKETCHES 256

/* The block that one lane is sketching. */
struct open_block {
    struct arena *arena;
    void **states; /* By sketch; NULL between blocks. */
    uint64_t sequence;
    int64_t file_id, first_place, last_place;
};

struct sketcher {
    struct consumer consumer;
    struct sketch_list sketches;
    struct stored_columns stored; /* They end with the unit's place, the row's and the file's id. */
    struct schema schema;
    struct open_block *lanes;
    pthread_mutex_t mutex; /* Guards the next two. */
    struct arena *arena;
    struct expr_rows rows;
};

struct sketch_list skipping_sketches(struct arena *arena, const json_t *definition)
{
    const json_t *list = field_get(definition, "sketches");
    struct sketch_list sketches = {0};
    struct schema fields = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct sketch sketch = {.first_column = LAST_PLACE_COLUMN + 1 + fields.count};
        sketch_type_find(field_text(json_array_get(list, i), "type"), &sketch.type, NULL);
        sketch.type->add_fields(arena, type_of(TYPE_INT), &fields);
        LIST_PUSH(arena, &sketches, sketch);
    }
    return sketches;
}

static enum status check_shapes(const json_t *request, struct error *err)
{
    static const struct field_rule rules[] = {{"type", SHAPE_STRING | SHAPE_REQUIRED},
                                              {"expression", SHAPE_STRING | SHAPE_REQUIRED},
                                              {0}};
    const json_t *list = field_get(request, "sketches");
    if (json_array_size(list) == 0 || json_array_size(list) > MAX_SKETCHES ||
        json_array_size(field_get(request, "indexed_columns")) > 0 ||
        field_get(request, "num_buckets"))
        return error_set(err, STATUS_BAD_REQUEST,
                         "A sketch is {\"type\": \"minmax\", \"bloom\" or \"values\", "
                         "\"expression\": a column or an expression}.",
                         "a skipping index needs from 1 to %d \"sketches\", and takes no columns "
                         "or \"num_buckets\"",
                         MAX_SKETCHES);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (fields_check(json_array_get(list, i), rules, "field", err) != STATUS_OK)
            return error_prefix(err, "sketch %zu", i + 1);
    }
    return STATUS_OK;
}

/* Columns stand for a minmax and a bloom sketch of each, which is all that SQL can ask for. */
static const json_t *expand_columns(struct arena *arena, const json_t *request)
{
    const json_t *columns = field_get(request, "indexed_columns");
    if (field_get(request, "sketches"))
        return request;
    json_t *expanded = json_copy((json_t *)request), *sketches = json_array();
    json_hold(arena, expanded);
    for (size_t i = 0; i < 2 * json_array_size(columns); i++)
        json_array_append_new(sketches, json_pack("{ss sO}", "type", i % 2 ? "bloom" : "minmax",
                                                  "expression", json_array_get(columns, i / 2)));
    json_object_set_new(expanded, "sketches", sketches);
    json_object_del(expanded, "indexed_columns");
    return expanded;
}

static enum status check(struct planning *planning, const json_t *request, struct schema schema,
                         json_t *definition, struct error *err)
{
    struct stored_columns stored;
    request = expand_columns(planning->arena, request);
    TRY(check_shapes(request, err));
    TRY(stored_columns_resolve(planning, request, schema, &stored, err));
    TRY(parquet_check(stored.schema, &(struct parquet_options){0}, err));
    json_t *sketches = json_array();
    json_object_set_new(definition, "sketches", sketches);
    for (int i = 0; i < stored.sketched.count; i++) {
        const struct field *field = &stored.schema.items[stored.sketched.items[i]];
        const struct sketch_type *type;
        TRY(sketch_type_find(field_text(json_array_get(field_get(request, "sketches"), i), "type"),
                             &type, err));
        if (type_is_nested(field->type))
            return error_set(err, STATUS_BAD_REQUEST, "Sketch one of its fields or elements.",
                             "\"%s\" is nested, and cannot have a sketch", field->name);
        json_t *sketch = json_pack("{ss ss}", "type", type->name, "expression", field->name);
        json_array_append_new(sketches, sketch);
        for (int j = 0; j < i; j++) {
            if (json_equal(sketch, json_array_get(sketches, j)))
                return error_set(err, STATUS_BAD_REQUEST, NULL, "\"%s\" has two %s sketches",
                                 field->name, type->name);
        }
    }
    return STATUS_OK;
}

static struct schema lay_out(struct arena *arena, const struct sketcher *sketcher)
{
    struct schema schema = {0};
    LIST_PUSH(arena, &schema, (struct field){"_first_place", type_of(TYPE_BIGINT)});
    LIST_PUSH(arena, &schema, (struct field){"_last_place", type_of(TYPE_BIGINT)});
    for (int i = 0; i < sketcher->sketches.count; i++) {
        const struct sketch *sketch = &sketcher->sketches.items[i];
        const struct field *field =
            &sketcher->stored.schema.items[sketcher->stored.sketched.items[i]];
        sketch->type->add_fields(arena, field->type, &schema);
        for (int at = sketch->first_column; at < schema.count; at++)
            schema.items[at].name =
                arena_printf(arena, "%s(%s)", schema.items[at].name, field->name);
    }
    LIST_PUSH(arena, &schema, (struct field){INDEX_LINEAGE_COLUMN, type_of(TYPE_BIGINT)});
    return schema;
}

static void finish_block(struct sketcher *sketcher, struct open_block *block)
{
    if (!block->states)
        return;
    struct schema schema = sketcher->schema;
    struct value *values = NEW_ARRAY(block->arena, struct value, schema.count);
    values[FIRST_PLACE_COLUMN] = value_integer(type_of(TYPE_BIGINT), block->first_place);
    values[LAST_PLACE_COLUMN] = value_integer(type_of(TYPE_BIGINT), block->last_place);
    values[schema.count - 1] = value_integer(type_of(TYPE_BIGINT), block->file_id);
    for (int i = 0; i < sketcher->sketches.count; i++) {
        const struct sketch *sketch = &sketcher->sketches.items[i];
        sketch->type->finish(block->states[i], block->arena, schema.items + sketch->first_column,
                             values + sketch->first_column);
    }
    struct expr_list row = {0};
    pthread_mutex_lock(&sketcher->mutex);
    for (int i = 0; i < schema.count; i++) {
        values[i].type = schema.items[i].type;
        LIST_PUSH(sketcher->arena, &row, expr_constant(sketcher->arena, values[i]));
    }
    LIST_PUSH(sketcher->arena, &sketcher->rows, row);
    pthread_mutex_unlock(&sketcher->mutex);
    arena_reset(block->arena);
    block->states = NULL;
}

static enum status sketch_rows(struct consumer *consumer, struct lane *lane, struct batch *batch,
                               struct error *err)
{
    struct sketcher *sketcher = (struct sketcher *)consumer;
    struct open_block *block = &sketcher->lanes[lane->index];
    const struct vector *origins = batch->columns + sketcher->stored.key_count;
    int64_t first_place = vector_value(&origins[0], 0).i64;
    int64_t file_id = vector_value(&origins[2], 0).i64;
    /* Only the task tells apart the units of a file that has no places. */
    if (block->sequence != lane->sequence || block->file_id != file_id ||
        block->first_place != first_place)
        finish_block(sketcher, block);
    if (!block->states) {
        *block = (struct open_block){block->arena,
                                     NEW_ARRAY(block->arena, void *, sketcher->sketches.count),
                                     lane->sequence, file_id, first_place};
        for (int i = 0; i < sketcher->sketches.count; i++)
            block->states[i] = sketcher->sketches.items[i].type->start(block->arena);
    }
    block->last_place = vector_value(&origins[1], batch->row_count - 1).i64;
    for (int i = 0; i < sketcher->sketches.count; i++)
        TRY(sketcher->sketches.items[i].type->add(
            block->states[i], block->arena, &batch->columns[sketcher->stored.sketched.items[i]],
            batch->row_count, lane->scratch, err));
    return STATUS_OK;
}

static struct arena *create_child(struct arena *parent)
{
    struct arena *arena = arena_create(parent->account);
    arena_defer(parent, arena_release, arena);
    return arena;
}

/* Gives the new blocks' rows, as a plan. */
static enum status sketch_files(struct planning *planning, const struct index *index,
                                struct table_files files, struct index_draft *draft,
                                const struct plan **rows, struct error *err)
{
    struct arena *arena = planning->arena;
    int lane_count = work_lane_count(planning->work);
    struct sketcher sketcher = {{sketch_rows},
                                skipping_sketches(arena, index->entry->definition),
                                .lanes = NEW_ARRAY(arena, struct open_block, lane_count),
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .arena = create_child(arena)};
    TRY(stored_columns_resolve(planning, index->entry->definition, index->source.table->schema,
                               &sketcher.stored, err));
    stored_columns_add_origin(planning, &sketcher.stored, "_unit_place", SOURCE_UNIT_PLACE);
    stored_columns_add_origin(planning, &sketcher.stored, INDEX_PLACE_COLUMN, SOURCE_ROW_PLACE);
    stored_columns_add_origin(planning, &sketcher.stored, INDEX_LINEAGE_COLUMN, SOURCE_FILE_ID);
    draft->schema = sketcher.schema = lay_out(arena, &sketcher);
    for (int i = 0; i < lane_count; i++)
        sketcher.lanes[i].arena = create_child(arena);
    const struct table *table = table_with_files(arena, index->source.table, files);
    TRY(index_run(planning, stored_columns_plan(planning, &sketcher.stored, table),
                  &sketcher.consumer, err));
    for (int i = 0; i < lane_count; i++)
        finish_block(&sketcher, &sketcher.lanes[i]);
    *rows = plan_create(arena, &(struct plan){PLAN_VALUES,
                                              .output = columns_of_schema(planning, draft->schema),
                                              .rows = sketcher.rows});
    return STATUS_OK;
}

const struct plan *skipping_sort(struct arena *arena, const struct plan *rows)
{
    struct plan sort = {PLAN_SORT, .partition_count = 1, .order.limit = -1};
    struct column_list columns = rows->output;
    LIST_PUSH(arena, &sort.order.keys,
              (struct sort_key){expr_column(arena, columns.items[columns.count - 1])});
    LIST_PUSH(arena, &sort.order.keys,
              (struct sort_key){expr_column(arena, columns.items[FIRST_PLACE_COLUMN])});
    rows = plan_over(arena, rows, (struct plan){PLAN_EXCHANGE, .partition_count = 1});
    return plan_over(arena, rows, sort);
}

static enum status write(struct planning *planning, const struct index *index,
                         const struct index_inputs *inputs, struct index_draft *draft,
                         struct error *err)
{
    const struct plan *rows;
    TRY(sketch_files(planning, index, inputs->sources, draft, &rows, err));
    TRY(index_add_old_rows(planning, index, inputs, &rows, err));
    return index_write_partitions(planning, index, skipping_sort(planning->arena, rows),
                                  (struct int_list){0}, draft, err);
}

const struct index_kind skipping_index = {
    .name = "skipping",
    .description = "A small summary of each file, to skip those that cannot match.",
    .takes_sketches = true,
    .picks = true,
    .check = check,
    .write = write,
    .offer = skipping_offer,
    .estimate_bytes = skipping_estimate_bytes,
};
