/* engine/source/csv/format.c: the CSV format's options and its table of functions. */
#include <ctype.h>

#include "engine/source/csv/csv_internal.h"

/* Checking a few cells is cheaper than checking all the text around them. */
#define FEW_CELLS 64

/* Leaves *out alone if the option is absent, and makes it 0 if it is empty. */
static enum status read_character(const json_t *options, const char *name, char *out,
                                  struct error *err)
{
    const char *text = field_text(options, name);
    if (!text)
        return STATUS_OK;
    text = strcmp(text, "\\t") == 0 ? "\t" : text;
    *out = *text;
    if (strlen(text) > 1 || csv_is_newline(*text) || isalnum((uint8_t)*text))
        return error_set(
            err, STATUS_INVALID_OPTION,
            "A tab is \"\\t\". For runs of spaces, give one space and set the option \"trim\".",
            "option \"%s\" must be one ASCII character, and not a letter, a digit or a "
            "line break",
            name);
    return STATUS_OK;
}

enum status csv_dialect_from_options(const json_t *options, struct csv_dialect *dialect,
                                     struct error *err)
{
    *dialect = (struct csv_dialect){',', '"', 0, field_boolean(options, "trim", false)};
    TRY(read_character(options, "delimiter", &dialect->delimiter, err));
    TRY(read_character(options, "quote", &dialect->quote, err));
    TRY(read_character(options, "escape", &dialect->escape, err));
    TRY(read_character(options, "comment", &dialect->comment, err));
    if (dialect->escape == dialect->quote || !dialect->quote)
        dialect->escape = 0;
    if (!dialect->delimiter || dialect->delimiter == dialect->quote ||
        dialect->delimiter == dialect->escape)
        return error_set(err, STATUS_INVALID_OPTION, NULL,
                         "option \"delimiter\" cannot be empty, the quote or the escape");
    if (dialect->comment &&
        (dialect->comment == dialect->delimiter || dialect->comment == dialect->quote))
        return error_set(err, STATUS_INVALID_OPTION, NULL,
                         "option \"comment\" cannot be the delimiter or the quote");
    if (dialect->quote == ' ' || dialect->escape == ' ')
        return error_set(err, STATUS_INVALID_OPTION, NULL,
                         "a space cannot be the quote or the escape");
    return STATUS_OK;
}

static enum status decode(struct text_reader *reader, int position, const uint32_t *rows,
                          size_t count, struct arena *scratch, struct text_faults *faults,
                          struct vector *out, struct error *err)
{
    (void)err;
    const struct text_column *column = &reader->settings->columns[position];
    struct text_cell cells[BATCH_ROWS];
    csv_cells((struct csv_reader *)reader, position, rows, count, scratch, cells);
    bool known_utf8 = column->type->id == TYPE_STRING &&
                      (count > FEW_CELLS || reader->utf8 != UTF8_UNCHECKED) &&
                      text_rows_are_utf8(reader);
    text_convert(column, cells, count, known_utf8, scratch, faults, out);
    return STATUS_OK;
}

static const struct text_syntax syntax = {.max_row_bytes = CSV_MAX_ROW_BYTES,
                                          .read_head = csv_read_head,
                                          .guess_start = csv_guess_start,
                                          .find_rows = csv_find_rows,
                                          .row_start = csv_row_start,
                                          .decode = decode};

/* A header may call a column what the first file did, or what the schema does. */
static void map_header_names(const struct reading *reading, struct csv_settings *settings)
{
    const json_t *header_names = field_get(reading->options, "header_names");
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < reading->schema.count; i++) {
            const char *name = pass ? json_string_value(json_array_get(header_names, i))
                                    : reading->schema.items[i].name;
            if (name)
                *map_slot_name(&settings->columns_by_header, name) =
                    (void *)&settings->text.columns[i];
        }
    }
}

static enum status prepare(struct arena *arena, struct reading *reading, struct error *err)
{
    const json_t *options = reading->options;
    struct csv_settings *settings = NEW(arena, struct csv_settings);
    TRY(text_settings_prepare(arena, reading, &syntax, &settings->text, err));
    TRY(csv_dialect_from_options(options, &settings->dialect, err));
    settings->header = field_boolean(options, "header", true);
    settings->row_names = settings->header && field_boolean(options, "row_names", false);
    settings->trailing_delimiter = field_boolean(options, "trailing_delimiter", false);
    settings->skip_empty_rows = field_boolean(options, "skip_empty_rows", false);
    settings->skip_remarks = field_boolean(options, "skip_remarks", false);
    settings->keep_blank_lines = field_boolean(options, "keep_blank_lines", false);
    settings->column_count = reading->schema.count;
    if (settings->keep_blank_lines && (settings->column_count > 1 || settings->skip_empty_rows))
        return error_set(err, STATUS_INVALID_OPTION, NULL,
                         "option \"keep_blank_lines\" is for a table of one column, without "
                         "\"skip_empty_rows\"");
    settings->skip_rows = field_integer(options, "skip_rows");
    if (settings->skip_rows < 0)
        return error_set(err, STATUS_INVALID_OPTION, NULL,
                         "option \"skip_rows\" cannot be negative");
    TRY(text_check_types(arena, reading, text_type_is_readable, err));
    settings->columns_by_header.arena = arena;
    map_header_names(reading, settings);
    reading->settings = settings;
    return STATUS_OK;
}

static void release_reader(void *object)
{
    struct csv_reader *reader = object;
    memory_free(reader->marks.items);
    memory_free(reader->rows);
}

static enum status start(const struct reader_setup *setup, void **out, struct error *err)
{
    (void)err;
    struct csv_reader *reader = *out = NEW(setup->arena, struct csv_reader);
    text_reader_start(&reader->text, setup);
    reader->marks.account = &setup->work->memory;
    arena_defer(setup->arena, release_reader, reader);
    return STATUS_OK;
}

const struct format csv_format = {.name = "csv",
                                  .extensions = "csv tsv tab psv tbl txt",
                                  .cost_per_byte = 0.5,
                                  .infer = csv_infer,
                                  .prepare = prepare,
                                  .start = start,
                                  .load = text_load,
                                  TEXT_FORMAT_STEPS};
