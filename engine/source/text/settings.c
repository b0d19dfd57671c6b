/* engine/source/text/settings.c: from a dataset's options to how each column is written. */
#include "engine/source/text/settings.h"

#include <strings.h>

#include "base/text.h"
#include "engine/source/text/decoder.h"

#define MAX_NULL_VALUES 100

static const char *const column_options[] = {"date_format", "timestamp_format", "decimal_mark"};

/* What Spark, pandas and DuckDB call by names that are nothing like ours. */
static const char *const foreign_options[][2] = {
    {"sep", "Use \"delimiter\"."},
    {"delim", "Use \"delimiter\"."},
    {"charset", "Use \"encoding\"."},
    {"nullstr", "Use \"null_value\"."},
    {"mode", "Use \"on_error\": \"fail\", \"null\" or \"skip\"."},
    {"on_bad_lines", "Use \"on_error\": \"fail\", \"null\" or \"skip\"."},
    {"ignore_errors", "Use \"on_error\": \"fail\", \"null\" or \"skip\"."},
    {"inferSchema", "Leave it out. Types are inferred unless you give a \"schema\"."},
    {"multiLine", "Leave it out. A value may always span lines."},
    {"compression", "Leave it out. A file's first bytes tell that."},
};

enum status text_check_options(const json_t *options, const struct field_rule *rules,
                               struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(foreign_options); i++)
        if (json_object_get(options, foreign_options[i][0]))
            return error_set(err, STATUS_UNKNOWN_FIELD, foreign_options[i][1],
                             "unknown option \"%s\"", foreign_options[i][0]);
    enum status status = fields_check(options, rules, "option", err);
    /* They are too many to list in a hint. */
    return status == STATUS_UNKNOWN_FIELD
               ? error_hint(err, "GET /openapi.yaml lists them all, under DatasetOptions.")
               : status;
}

const char *text_column_option(const json_t *options, const char *option, const char *column)
{
    json_t *value = field_get(options, option), *entry;
    const char *name;
    if (!json_is_object(value))
        return json_string_value(value);
    if ((entry = json_object_get(value, column)))
        return json_string_value(entry);
    json_object_foreach (value, name, entry)
        if (name_equal(name, column))
            return json_string_value(entry);
    return NULL;
}

bool text_allows_plus_signs(const json_t *options, const char *column)
{
    const json_t *option = field_get(options, "allow_plus_signs");
    for (size_t i = 0; i < json_array_size(option); i++) {
        const char *name = json_string_value(json_array_get(option, i));
        if (name && name_equal(name, column))
            return true;
    }
    return !option || json_is_true(option);
}

enum status text_check_option_columns(const json_t *options, const struct schema *schema,
                                      struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(column_options); i++) {
        json_t *value = field_get(options, column_options[i]), *entry;
        const char *name;
        json_object_foreach (value, name, entry)
            if (!json_is_string(entry) || fields_find(schema->items, schema->count, name) < 0)
                return error_set(
                    err, STATUS_INVALID_OPTION,
                    "Give one string, or an object of column names and strings.",
                    "option \"%s\" has \"%.100s\", which is not a column with a string",
                    column_options[i], name);
    }
    const json_t *signed_columns = field_get(options, "allow_plus_signs");
    for (size_t i = 0; i < json_array_size(signed_columns); i++) {
        const char *name = json_string_value(json_array_get(signed_columns, i));
        if (!name || fields_find(schema->items, schema->count, name) < 0)
            return error_set(err, STATUS_INVALID_OPTION,
                             "Give true, false or a list of column names.",
                             "item %zu of option \"allow_plus_signs\" is not a column", i + 1);
    }
    return STATUS_OK;
}

enum status text_check_types(struct arena *arena, const struct reading *reading,
                             bool (*is_readable)(const struct type *type), struct error *err)
{
    for (int i = 0; i < reading->schema.count; i++) {
        const struct field *field = &reading->schema.items[i];
        if (!is_readable(field->type))
            return error_set(err, STATUS_INVALID_SCHEMA,
                             "Declare it a STRING and convert it in SQL.",
                             "column \"%.100s\" cannot have the type %.100s in the format %s",
                             field->name, type_name(arena, field->type), reading->format->name);
    }
    return STATUS_OK;
}

static enum status read_null_values(struct arena *arena, const json_t *value,
                                    struct name_list *words, struct error *err)
{
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    for (size_t i = 0; i < count; i++) {
        const char *word =
            json_string_value(json_is_array(value) ? json_array_get(value, i) : value);
        if (!word || count > MAX_NULL_VALUES)
            return error_set(err, STATUS_INVALID_OPTION, NULL,
                             "option \"null_value\" must be a string or a list of up to %d strings",
                             MAX_NULL_VALUES);
        if (*word)
            LIST_PUSH(arena, words, arena_strdup(arena, word));
    }
    return STATUS_OK;
}

static enum status read_decimal_mark(const json_t *options, struct text_column *column,
                                     struct error *err)
{
    const char *mark = text_column_option(options, "decimal_mark", column->name);
    const char *thousands = column->thousands_mark;
    int comma = thousands && strcmp(thousands, ".") == 0;
    if (mark)
        TRY(field_choose("decimal_mark", mark, (const char *const[]){".", ",", NULL}, &comma, err));
    column->decimal_mark = comma ? ',' : '.';
    if (thousands && (*thousands == column->decimal_mark || strpbrk(thousands, "0123456789+-")))
        return error_set(err, STATUS_INVALID_OPTION, NULL,
                         "option \"thousands_mark\" cannot be a digit, a sign or the decimal mark");
    return STATUS_OK;
}

static enum status prepare_column(struct arena *arena, const json_t *options,
                                  struct text_column *column, struct error *err)
{
    TRY(read_decimal_mark(options, column, err));
    column->allow_plus_signs = text_allows_plus_signs(options, column->name);
    if (!text_type_is_time(column->type))
        return STATUS_OK;
    const char *option = column->type->id == TYPE_DATE ? "date_format" : "timestamp_format";
    return time_format_compile(arena, text_column_option(options, option, column->name),
                               &column->time_format, err);
}

enum status text_settings_prepare(struct arena *arena, const struct reading *reading,
                                  const struct text_syntax *syntax, struct text_settings *settings,
                                  struct error *err)
{
    const json_t *options = reading->options;
    const char *encoding = field_text(options, "encoding");
    const char *on_error = field_text(options, "on_error");
    const char *thousands = field_text(options, "thousands_mark");
    int choice = ON_ERROR_FAIL;
    if (on_error)
        TRY(field_choose("on_error", on_error, (const char *const[]){"fail", "null", "skip", NULL},
                         &choice, err));
    *settings = (struct text_settings){.syntax = syntax, .on_error = choice};
    if (encoding && strcasecmp(encoding, "UTF-8") != 0 && strcasecmp(encoding, "UTF8") != 0) {
        TRY(text_check_encoding(encoding, err));
        settings->encoding = arena_strdup(arena, encoding);
    }
    settings->defaults = (struct text_column){
        .name = "",
        .type = type_of(TYPE_STRING),
        .time_zone = reading->time_zone,
        .zone_is_given = field_get(options, "time_zone"),
        .thousands_mark = thousands && *thousands ? arena_strdup(arena, thousands) : NULL,
        .allow_leading_zeros = field_boolean(options, "allow_leading_zeros", true),
        .allow_rounding = field_boolean(options, "allow_rounding", true)};
    TRY(read_null_values(arena, field_get(options, "null_value"), &settings->defaults.null_values,
                         err));
    TRY(prepare_column(arena, options, &settings->defaults, err));
    struct text_column *columns = RAW_ARRAY(arena, struct text_column, reading->schema.count);
    for (int i = 0; i < reading->schema.count; i++) {
        columns[i] = settings->defaults;
        columns[i].name = reading->schema.items[i].name;
        columns[i].type = reading->schema.items[i].type;
        TRY(prepare_column(arena, options, &columns[i], err));
    }
    settings->columns = columns;
    return STATUS_OK;
}
