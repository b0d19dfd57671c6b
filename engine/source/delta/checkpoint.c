/* engine/source/delta/checkpoint.c: reading actions from Parquet. A row there has the shape of a
 * line of a commit, so it is written as one, and the two share a parser. */
#include "base/json.h"
#include "engine/source/delta/delta.h"
#include "engine/source/log/rows.h"
#include "engine/source/table.h"
#include "engine/source/text_rows.h"
#include "engine/storage/path.h"

#define STRUCT_OF(arena, ...)                                                                      \
    type_struct(arena, (struct field[]){__VA_ARGS__}, COUNT_OF(((struct field[]){__VA_ARGS__})))

/* The type of "add" in the first file, or an empty struct. */
static const struct type *stored_add_type(const struct log_reading *reading, struct file_list files)
{
    struct inference inference = {reading->request->work,
                                  reading->arena,
                                  {files.items, 1},
                                  json_hold(reading->arena, json_object())};
    struct error ignored;
    int at = format_find("parquet")->infer(&inference, &ignored) == STATUS_OK
                 ? fields_find(inference.schema.items, inference.schema.count, "add")
                 : -1;
    return at >= 0 && inference.schema.items[at].type->id == TYPE_STRUCT
               ? inference.schema.items[at].type
               : type_struct(reading->arena, NULL, 0);
}

static const struct field *find_field(const struct type *type, const char *name)
{
    int at = fields_find(type->fields, type->field_count, name);
    return at < 0 ? NULL : &type->fields[at];
}

/* Statistics are JSON text, or a struct whose type only the files tell. */
static struct field statistics_field(const struct type *add)
{
    const struct field *typed = find_field(add, "stats_parsed");
    return typed && !find_field(add, "stats") ? *typed
                                              : (struct field){"stats", type_of(TYPE_STRING)};
}

/* These are wanted only if they hold times, whose text may name no zone. Otherwise it gives a field
 * that no file has. */
static struct field typed_values_field(const struct type *add)
{
    const struct field *typed = find_field(add, "partitionValues_parsed");
    return typed && type_has_instants(typed->type)
               ? *typed
               : (struct field){"nothing", type_of(TYPE_STRING)};
}

/* Removes are left out: a checkpoint keeps them only for vacuum. */
static struct schema action_columns(struct arena *arena, const struct type *stored_add)
{
    const struct type *text = type_of(TYPE_STRING), *number = type_of(TYPE_BIGINT);
    const struct type *texts = type_array(arena, text), *map = type_map(arena, text, text);
    const struct type *vector =
        STRUCT_OF(arena, {"storageType", text}, {"pathOrInlineDv", text}, {"offset", number},
                  {"sizeInBytes", number}, {"cardinality", number});
    const struct type *all = STRUCT_OF(
        arena,
        {"add", STRUCT_OF(arena, {"path", text}, {"partitionValues", map}, {"size", number},
                          {"modificationTime", number}, {"deletionVector", vector},
                          statistics_field(stored_add), typed_values_field(stored_add))},
        {"metaData",
         STRUCT_OF(arena, {"id", text}, {"format", STRUCT_OF(arena, {"provider", text})},
                   {"schemaString", text}, {"partitionColumns", texts}, {"configuration", map})},
        {"protocol", STRUCT_OF(arena, {"minReaderVersion", number}, {"readerFeatures", texts})},
        {"sidecar",
         STRUCT_OF(arena, {"path", text}, {"sizeInBytes", number}, {"modificationTime", number})});
    return (struct schema){(struct field *)all->fields, all->field_count};
}

struct part_unit {
    const struct table *table;
    size_t unit;
    struct actions actions;
};

struct part_reading {
    struct log_reading *reading;
    const struct text_encoder *encoder;
    const struct table **tables;
    struct LIST_OF(struct part_unit) units;
};

struct unit_parsing {
    const struct part_reading *parts;
    struct arena *arena;
    struct actions *actions;
    struct buffer lines;
};

static enum status parse_batch(void *state, struct batch *batch, struct error *err)
{
    struct unit_parsing *parsing = state;
    const struct log_request *request = parsing->parts->reading->request;
    parsing->lines.length = 0;
    TRY(text_encode_rows(parsing->parts->encoder, batch, 1, &parsing->lines, err));
    buffer_append_char(&parsing->lines, '\0');
    TRY(buffer_status(&parsing->lines, err));
    enum status status =
        delta_parse_actions(request->path, parsing->lines.data, parsing->lines.length - 1,
                            parsing->arena, parsing->actions, err);
    err->line = 0;
    work_yield(request->work);
    return status;
}

static enum status parse_unit(void *state, size_t task, int lane, struct error *err)
{
    const struct part_reading *parts = state;
    struct work *work = parts->reading->request->work;
    struct part_unit *unit = &parts->units.items[task];
    struct unit_parsing parsing = {
        parts, parts->reading->lane_arenas[lane], &unit->actions, {.account = &work->memory}};
    enum status status = log_read_unit(unit->table, unit->unit, work, parse_batch, &parsing, err);
    buffer_free(&parsing.lines);
    return status;
}

static enum status read_footer(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    const struct part_reading *parts = state;
    const struct file_layout *layout;
    return table_layout(parts->tables[task], 0, &layout, err);
}

static enum status read_parts(struct log_reading *reading, struct file_list files,
                              struct error *err)
{
    const struct log_request *request = reading->request;
    struct arena *arena = reading->arena;
    if (files.count == 0)
        return STATUS_OK;
    struct mapped_schema columns = {action_columns(arena, stored_add_type(reading, files))};
    struct text_style *style = NEW(arena, struct text_style);
    style->form = TEXT_JSON_LINES;
    struct part_reading parts = {reading, text_encoder_create(arena, columns.schema, style),
                                 RAW_ARRAY(arena, const struct table *, files.count)};
    for (int i = 0; i < files.count; i++)
        TRY(log_file_table(request->cache, "", &files.items[i], columns, arena, &parts.tables[i],
                           err));
    TRY(work_run(request->work, (size_t)files.count, read_footer, &parts, err));
    for (int i = 0; i < files.count; i++) {
        const struct file_layout *layout;
        TRY(table_layout(parts.tables[i], 0, &layout, err));
        for (size_t unit = 0; unit < layout->unit_count; unit++)
            LIST_PUSH(arena, &parts.units, (struct part_unit){parts.tables[i], unit});
    }
    TRY(work_run(request->work, (size_t)parts.units.count, parse_unit, &parts, err));
    for (int i = 0; i < parts.units.count; i++)
        LIST_PUSH(arena, &reading->groups, (struct action_group){parts.units.items[i].actions});
    return STATUS_OK;
}

static enum status list_sidecars(const struct log_reading *reading, struct actions actions,
                                 struct file_list *sidecars, struct error *err)
{
    for (int i = 0; i < actions.count; i++) {
        const struct action *action = &actions.items[i];
        if (action->kind != ACTION_SIDECAR)
            continue;
        /* It lies in the table's own log, wherever that was when the path was written. */
        const char *path = arena_printf(reading->arena, "/%s", action->path);
        struct file_stat stat;
        TRY(delta_resolve(reading->arena, delta_log_path(reading->request, "_sidecars"),
                          path_name(path), &path, err));
        TRY(log_name_file(reading->request, path, action->bytes, action->modified_ms,
                          reading->arena, &stat, err));
        LIST_PUSH(reading->arena, sidecars, stat);
    }
    return STATUS_OK;
}

enum status delta_read_checkpoint(struct log_reading *reading, const struct checkpoint *checkpoint,
                                  struct error *err)
{
    bool is_json = strcmp(strrchr(checkpoint->parts.items[0].path, '.'), ".json") == 0;
    TRY(is_json ? delta_read_commits(reading, checkpoint->parts, err)
                : read_parts(reading, checkpoint->parts, err));
    struct file_list sidecars = {0};
    for (int i = 0; i < reading->groups.count; i++)
        TRY(list_sidecars(reading, reading->groups.items[i].actions, &sidecars, err));
    return read_parts(reading, sidecars, err);
}
