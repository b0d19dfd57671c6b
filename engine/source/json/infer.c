/* engine/source/json/infer.c: registering JSON files, from a survey of their rows' shapes. */
#include "base/text.h"
#include "engine/source/json/json_internal.h"
#include "engine/source/json/shape.h"
#include "engine/source/text/survey.h"

#define BARE_COLUMN "value"
/* Lines of arrays are recognized if the first ends within this. */
#define SNIFF_BYTES (256 * KIB)
/* The keys of a document may be data if this many have values of one kind. */
#define MIN_DATA_KEYS 12

static const struct field_rule option_rules[] = {
    TEXT_OPTION_RULES,
    {"bare_values", SHAPE_BOOLEAN},
    {"array_rows", SHAPE_BOOLEAN},
    {0},
};

struct json_survey {
    struct survey survey;
    struct reading reading;
    struct tally_rules nested_rules, row_rules;
    struct shaper *shapers; /* By lane. */
    /* By lane, the first row that isn't an object; the file is -1 if there is none. */
    struct text_place *strays;
};

static enum status visit(struct survey *survey, int lane, struct arena *arena,
                         struct text_reader *reader, int file, struct error *err)
{
    struct json_survey *json = (struct json_survey *)survey;
    struct shaper *shaper = &json->shapers[lane];
    TRY(survey_check_utf8(reader, err));
    shaper->arena = arena;
    shaper->err = err;
    shaper->lexer.end = reader->chunk.data + reader->chunk.length;
    shaper->data = reader->chunk.data;
    shaper->place = (struct text_place){file, reader->chunk.offset};
    shaper->scratch = reader->scratch;
    if (!shaper->rows)
        shaper->rows = shape_create(shaper, &json->row_rules);
    for (uint32_t i = 0; i < reader->rows.count && shaper->status == STATUS_OK; i++) {
        uint32_t start = ((struct json_reader *)reader)->row_starts[i];
        struct text_place place = {file, reader->chunk.offset + start},
                          *stray = &json->strays[lane];
        char first = shaper->data[start];
        if (first != '{' && first != 'n' && (stray->file < 0 || text_place_before(place, *stray)))
            *stray = place;
        shape_add_row(shaper, shaper->data + start);
    }
    return shaper->status;
}

/* The survey takes each row as one bare value, and leaves out malformed ones if it may. */
static enum status prepare_survey(struct json_survey *json, struct error *err)
{
    struct inference *inference = json->survey.inference;
    struct arena *arena = inference->arena;
    json->reading = (struct reading){.format = &json_format, .options = inference->options};
    const char *name = inference->schema.count == 1 ? inference->schema.items[0].name : BARE_COLUMN;
    LIST_PUSH(arena, &json->reading.schema, (struct field){name, type_of(TYPE_STRING)});
    TRY(json_format.prepare(arena, &json->reading, err));
    struct json_settings *settings = (struct json_settings *)json->reading.settings;
    int lane_count = work_lane_count(inference->work);
    json->shapers = NEW_ARRAY(arena, struct shaper, lane_count);
    json->strays = NEW_ARRAY(arena, struct text_place, lane_count);
    for (int lane = 0; lane < lane_count; lane++) {
        json->strays[lane].file = -1;
        json->shapers[lane] = (struct shaper){.reading = &json->reading,
                                              .nested_rules = &json->nested_rules,
                                              .rows_have_columns = !settings->bare_values};
    }
    settings->bare_values = true;
    if (json->survey.declared || settings->text.on_error != ON_ERROR_FAIL)
        settings->text.on_error = ON_ERROR_SKIP;
    json->row_rules.spellings = tally_spellings(arena);
    json->nested_rules = (struct tally_rules){.column = settings->text.defaults,
                                              .only_iso = true,
                                              .spellings = json->row_rules.spellings};
    return tally_rules_prepare(arena, &json->reading, name, &json->row_rules, err);
}

/* An array that another follows is a row. Alone, it would be the list of them. */
static enum status sniff_head(struct survey *survey, int file, struct text_head *head,
                              struct error *err)
{
    (void)file, (void)err;
    const struct text_chunk *chunk = &head->chunk;
    struct json_lexer lexer = {.end = chunk->data + chunk->length};
    const char *at = json_skip_space(chunk->data + chunk->start);
    if (*at == '[' && (at = json_skip_value(&lexer, at, 0)) && *json_skip_space(at) == '[') {
        json_object_set_new(survey->inference->options, "array_rows", json_true());
        ((struct json_settings *)survey->reading->settings)->array_rows = true;
    }
    return STATUS_OK;
}

static enum status merge_lanes(struct json_survey *json, struct shape **rows, struct error *err)
{
    struct inference *inference = json->survey.inference;
    struct shaper total = json->shapers[0];
    total.arena = inference->arena;
    total.err = err;
    total.shape_count = 0;
    *rows = total.rows = shape_create(&total, &json->row_rules);
    for (int lane = 0; lane < work_lane_count(inference->work); lane++) {
        struct text_place stray = json->strays[lane];
        if (json->shapers[lane].rows)
            shape_merge(&total, total.rows, json->shapers[lane].rows);
        if (stray.file >= 0 && (json->strays->file < 0 || text_place_before(stray, *json->strays)))
            *json->strays = stray;
    }
    return total.status;
}

static enum status judge_declared(struct json_survey *json, const struct shape *rows, bool bare,
                                  struct verdict *verdicts, struct error *err)
{
    struct inference *inference = json->survey.inference;
    struct map by_name = {.arena = inference->arena};
    for (int i = rows->members.count - 1; i >= 0; i--)
        *map_slot_name(&by_name, rows->members.items[i]->name) = rows->members.items[i]->shape;
    for (int i = 0; i < inference->schema.count; i++) {
        const struct field *field = &inference->schema.items[i];
        const struct shape *shape = bare ? rows : map_get_name(&by_name, field->name);
        struct tally_rules rules = json->row_rules;
        struct tally tally = shape ? shape->scalars : (struct tally){0};
        tally.rules = &rules;
        TRY(tally_rules_prepare(inference->arena, &json->reading, field->name, &rules, err));
        TRY(tally_judge_declared(&tally, (struct tally_context){0}, field->type, inference->arena,
                                 &verdicts[i], err));
        verdicts[i].decimal_mark = NULL;
    }
    return STATUS_OK;
}

static enum status refuse_stray(const struct json_survey *json, struct error *err)
{
    json_refuse_non_object(err);
    err->line = survey_line_at(&json->survey, *json->strays);
    return survey_blame(json->survey.inference, json->strays->file, err->code, err);
}

static enum status judge_inferred(struct json_survey *json, struct shape *rows, bool bare,
                                  struct verdict *verdicts, struct error *err)
{
    struct inference *inference = json->survey.inference;
    const struct text_settings *settings = json->reading.settings;
    struct tally_context context = {.sampled = json->survey.sampled};
    if (bare) {
        inference->schema = json->reading.schema;
        *verdicts = shape_judge(rows, context, inference->arena);
        return STATUS_OK;
    }
    if (json->strays->file >= 0 && settings->on_error == ON_ERROR_FAIL)
        return refuse_stray(json, err);
    if (!rows->members.count) {
        error_set(err, STATUS_BAD_FILE, "Declare a schema to register it all the same.",
                  "it is empty or has no keys, so it has no columns");
        return survey_blame(inference, 0, err->code, err);
    }
    const char **names = shape_name_members(rows, inference->arena);
    for (int i = 0; i < rows->members.count; i++) {
        LIST_PUSH(inference->arena, &inference->schema, (struct field){names[i]});
        verdicts[i] = shape_judge(rows->members.items[i]->shape, context, inference->arena);
    }
    return STATUS_OK;
}

/* A declared schema leaves open only how dates are spelled and whether one column is bare. */
static bool needs_survey(const struct schema *schema)
{
    for (int i = 0; i < schema->count; i++)
        if (text_type_is_time(schema->items[i].type))
            return true;
    return schema->count <= 1;
}

static const struct type *array_element_type(const struct type *type)
{
    return type->id == TYPE_ARRAY ? type->fields[0].type : NULL;
}

/* Exports often wrap their records in one object, as GeoJSON does. */
static bool remark_on_records(struct inference *inference)
{
    bool found = false;
    for (int i = 0; i < inference->schema.count; i++) {
        const struct type *element = array_element_type(inference->schema.items[i].type);
        if (!element || (element->id != TYPE_STRUCT && element->id != TYPE_ARRAY))
            continue;
        struct buffer note = {0};
        buffer_append_text(&note, "A document is one row. For a row for each of these ");
        buffer_append_text(&note, element->id == TYPE_STRUCT ? "objects, SELECT inline("
                                                             : "arrays, SELECT explode(");
        buffer_append_sql_name(&note, inference->schema.items[i].name, true);
        buffer_append_text(&note, ").");
        survey_add_note(inference, i, buffer_finish(&note, inference->arena));
        found = true;
    }
    return found;
}

static bool are_columns_alike(const struct schema *schema)
{
    const struct type *first = schema->items[0].type;
    for (int i = 1; i < schema->count; i++) {
        const struct type *type = schema->items[i].type;
        if (type->id != first->id && !(type_is_numeric(type) && type_is_numeric(first)))
            return false;
    }
    return true;
}

/* Other documents hold an array for each column, or a value under each name or code. */
static void remark_on_document(struct inference *inference)
{
    const struct schema *schema = &inference->schema;
    if (remark_on_records(inference) || inference->files.count > 1 || schema->count < 2 ||
        !are_columns_alike(schema))
        return;
    struct buffer note = {0};
    if (schema->count >= MIN_DATA_KEYS) {
        buffer_append_text(&note, "A document is one row. For a row for each of its keys, set the "
                                  "option bare_values and SELECT explode(" BARE_COLUMN ").");
    } else if (array_element_type(schema->items[0].type)) {
        buffer_append_text(&note, "A document is one row. If these arrays are columns, SELECT "
                                  "inline(arrays_zip(");
        for (int i = 0; i < schema->count; i++) {
            buffer_append_sql_name(&note, schema->items[i].name, true);
            buffer_append_text(&note, i + 1 < schema->count ? ", " : ")).");
        }
    } else {
        return;
    }
    survey_add_note(inference, 0, buffer_finish(&note, inference->arena));
}

enum status json_infer(struct inference *inference, struct error *err)
{
    json_t *options = inference->options;
    struct json_survey json = {
        .survey = {inference, &json.reading, visit, .declared = inference->schema.count > 0}};
    TRY(text_check_options(options, option_rules, err));
    survey_default_options(inference);
    if (json.survey.declared)
        TRY(json_format.prepare(inference->arena,
                                &(struct reading){&json_format, inference->schema, options}, err));
    TRY(prepare_survey(&json, err));
    if (!field_get(options, "array_rows") && inference->schema.count <= 1)
        TRY(survey_head(&json.survey, survey_telling_file(inference), SNIFF_BYTES, sniff_head,
                        err));
    if (needs_survey(&inference->schema)) {
        enum status status = survey_run(&json.survey, err);
        /* Too many keys to infer are no obstacle to a declared schema. */
        if (status != STATUS_OK && !(json.survey.declared && status == STATUS_LIMIT_EXCEEDED))
            return status;
    }
    struct shape *rows;
    enum status status = merge_lanes(&json, &rows, err);
    if (status != STATUS_OK && !json.survey.declared)
        return status;
    if (!field_get(options, "bare_values") && json.strays->file >= 0 && !rows->object_count &&
        inference->schema.count <= 1)
        json_object_set_new(options, "bare_values", json_true());
    bool bare = field_boolean(options, "bare_values", false);
    struct verdict *verdicts = NEW_ARRAY(inference->arena, struct verdict,
                                         1 + MAX(rows->members.count, inference->schema.count));
    TRY(json.survey.declared ? judge_declared(&json, rows, bare, verdicts, err)
                             : judge_inferred(&json, rows, bare, verdicts, err));
    TRY(text_check_option_columns(options, &inference->schema, err));
    survey_conclude(&json.survey, verdicts);
    if (!json.survey.declared && rows->object_count == inference->files.count)
        remark_on_document(inference);
    return STATUS_OK;
}
