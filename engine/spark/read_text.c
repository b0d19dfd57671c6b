/* engine/spark/read_text.c: CSV and JSON lines for Spark.
 *
 * Spark's own readers differ from ours in many small ways, and silently. So Spark only cuts the
 * files into lines. The SQL checks each line and value against a pattern for the spellings whose
 * meaning is beyond doubt, takes it apart, and raises a refusal for any other. */
#include "base/fields.h"
#include "engine/function/calendar.h"
#include "engine/source/csv/csv_internal.h"
#include "engine/source/table.h"
#include "engine/spark/reading.h"

/* Bytes that aren't UTF-8 reach the SQL as U+FFFD. */
#define SOUND_LINE "NOT rlike(value, '^\\\\uFEFF|[\\\\uFFFD\\\\r\\\\n]')"
#define ISO_DATE "\\d{4}-\\d\\d-\\d\\d"
#define ISO_SECOND ISO_DATE "[T ]\\d\\d:\\d\\d:\\d\\d"

#define JSON_STRING                                                                                \
    "\"(?:[^\"\\\\\\x00-\\x1f]++|\\\\[\"\\\\/bfnrt]|\\\\u(?![dD][89a-fA-F])\\p{XDigit}{4}|"        \
    "\\\\u[dD][89abAB]\\p{XDigit}{2}\\\\u[dD][c-fC-F]\\p{XDigit}{2})*+\""
#define JSON_NUMBER "-?(?:0|[1-9]\\d*+)(?:\\.\\d++)?(?:[eE][-+]?\\d++)?"
#define JSON_PAIR                                                                                  \
    "\"([^\"\\\\\\x00-\\x1f]*+)\"[ \\t]*+:[ \\t]*+(" JSON_STRING "|" JSON_NUMBER                   \
    "|true|false|null|NaN|-?Infinity)"
#define JSON_LINE                                                                                  \
    "^[ \\t]*+\\{[ \\t]*+(?:" JSON_PAIR "[ \\t]*+(?:,[ \\t]*+(?=\")|(?=\\})))*+\\}[ \\t]*+\\z"

static const struct text_settings *settings_of(const struct table *table)
{
    return table->reading.settings;
}

static enum status refuse_option(const struct table *table, const char *option, struct error *err)
{
    return refuse_reading(err, table, "it has the option \"%s\"", option);
}

static enum status check_options(const struct table *table, struct error *err)
{
    static const char *const switches[] = {"trim", "skip_empty_rows", "keep_blank_lines",
                                           "bare_values"};
    const struct text_settings *settings = settings_of(table);
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (field_boolean(table->reading.options, switches[i], false))
            return refuse_option(table, switches[i], err);
    if (field_integer(table->reading.options, "skip_rows"))
        return refuse_option(table, "skip_rows", err);
    if (settings->encoding)
        return refuse_option(table, "encoding", err);
    return settings->on_error == ON_ERROR_FAIL ? STATUS_OK : refuse_option(table, "on_error", err);
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Spark goes by a file's name, and we by its first bytes. */
static enum status check_compression(const struct table *table, struct file *file,
                                     const struct text_layout *layout, struct error *err)
{
    static const char *const others[] = {".bz2", ".deflate", ".lz4", ".snappy",
                                         ".zst", ".zstd",    ".gzip"};
    const struct file_stat *stat = file_stat_of(file);
    uint8_t start = 0;
    if (stat->bytes)
        TRY(file_read(file, 0, 1, &start, err));
    bool is_gzip = !layout->boundaries && start == 0x1f;
    bool agrees = (is_gzip || layout->boundaries) && is_gzip == ends_with(stat->path, ".gz");
    for (size_t i = 0; i < COUNT_OF(others); i++)
        agrees &= !ends_with(stat->path, others[i]);
    if (agrees)
        return STATUS_OK;
    return refuse_reading(err, table, "file \"%s\" is neither plain text nor gzip named *.gz",
                          stat->path);
}

/* Spark can leave out one line, which must be the header. */
static enum status check_head(const struct table *table, struct file *file,
                              const struct text_layout *layout, struct work *work,
                              struct error *err)
{
    const struct csv_settings *settings = table->reading.settings;
    const char *path = file_stat_of(file)->path;
    if (((const struct csv_layout *)layout->detail)->fields)
        return refuse_reading(err, table,
                              "the header of file \"%s\" has other columns, or "
                              "another order",
                              path);
    struct text_head head;
    enum status status =
        text_head_open(&head, file, NULL, &work->memory, (size_t)layout->first_row + 1, err);
    int line_count = 0;
    const char *data = head.chunk.data;
    for (int64_t at = head.chunk.start; status == STATUS_OK && at < layout->first_row; at++)
        line_count +=
            !csv_is_newline(data[at]) && (at == head.chunk.start || csv_is_newline(data[at - 1]));
    text_head_close(&head);
    if (status == STATUS_OK && line_count > settings->header)
        return refuse_reading(err, table, "file \"%s\" has more than a header above its rows",
                              path);
    return status;
}

static enum status check_file(const struct table *table, size_t position, struct work *work,
                              struct error *err)
{
    const struct file_layout *layout;
    struct file *file;
    TRY(check_options(table, err));
    TRY(table_layout(table, position, &layout, err));
    TRY(file_open(&table->files[position].stat, &file, err));
    enum status status = check_compression(table, file, layout->detail, err);
    if (status == STATUS_OK && strcmp(table->reading.format->name, csv_rules.format) == 0)
        status = check_head(table, file, layout->detail, work, err);
    file_close(file);
    return status;
}

/* Numbers that a double might round: 16 digits, or an 18th significant one with no exponent. */
#define NO_LONG_INTEGER "(?!-?\\d{16,}\\z)"
#define NO_LONG_FRACTION "(?!-?[0.]*+(\\d\\.?){17}[0.]*+[1-9][\\d.]*\\z)"

/* The spellings of a type that a cast reads as we do, or NULL if there are none. */
static const char *value_pattern(struct arena *arena, const struct text_column *column)
{
    const struct type *type = column->type;
    const char *whole = column->allow_leading_zeros ? "-?\\d+" : "-?(0|[1-9]\\d*)";
    const char *time =
        column->allow_rounding ? ISO_SECOND "(\\.\\d{1,9})?" : ISO_SECOND "(\\.\\d{1,6}0{0,3})?";
    if (type_is_integer(type) || (type->id == TYPE_DECIMAL && !type->scale))
        return whole;
    switch (type->id) {
    case TYPE_BOOLEAN:
        return "(?i)true|false";
    case TYPE_DECIMAL:
        return arena_printf(arena, "%s(\\.\\d{1,%d}0*)?", whole, type->scale);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return arena_printf(arena, "%s%s(\\.\\d+)?([eE][-+]?\\d+)?|NaN|-?Infinity",
                            column->allow_rounding ? "" : NO_LONG_INTEGER NO_LONG_FRACTION, whole);
    case TYPE_DATE:
        return ISO_DATE;
    case TYPE_TIMESTAMP:
        return arena_printf(arena, "%s(Z|[-+]\\d\\d:\\d\\d)?", time);
    case TYPE_TIMESTAMP_NTZ:
        return time;
    default:
        return NULL;
    }
}

/* Adds a column that isn't a STRING, from SQL for its text, which is NULL for a NULL. */
static enum status add_converted(struct reading_use *use, const struct text_column *column,
                                 const char *text, struct error *err)
{
    struct arena *arena = use->planning->arena;
    const struct table *table = use->table;
    const char *pattern = value_pattern(arena, column), *type = quoted_type(arena, column->type);
    if (!pattern)
        return refuse_reading(err, table, "column \"%s\" is of type %s", column->name, type);
    if (type_is_numeric(column->type) && (column->thousands_mark || column->decimal_mark != '.'))
        return refuse_option(table, column->thousands_mark ? "thousands_mark" : "decimal_mark",
                             err);
    if (column->time_format.pattern)
        return refuse_option(
            table, column->type->id == TYPE_DATE ? "date_format" : "timestamp_format", err);
    /* A time with no zone is in the reading's, which need not be the session's. */
    const char *zoned = arena_printf(arena, "$0 %s", time_zone_name(column->time_zone));
    const char *complete = column->type->id == TYPE_TIMESTAMP
                               ? arena_printf(arena, "regexp_replace(%s, ':..:[0-9.]+$', %s)", text,
                                              quoted_text(arena, zoned))
                               : text;
    const char *what = arena_printf(
        arena, "column \"%s\" has a value that is not a plainly written %s", column->name, type);
    LIST_PUSH(arena, &use->values,
              arena_printf(arena, "CAST(if(NOT rlike(%s, %s), %s, %s) AS %s)", text,
                           quoted_text(arena, arena_printf(arena, "^(?:%s)\\z", pattern)),
                           refusal_sql(arena, table, what), complete, type));
    return STATUS_OK;
}

/* CSV */

/* A generator computes the fields once for each line, where a projection would be copied into
 * every filter above it. */
static const char *csv_fields_sql(struct arena *arena, const struct table *table)
{
    const struct csv_settings *settings = table->reading.settings;
    char delimiter = settings->dialect.delimiter, quote = settings->dialect.quote;
    const char *d = arena_printf(arena, "\\x%02x", delimiter),
               *q = arena_printf(arena, "\\x%02x", quote);
    const char *field = quote ? arena_printf(arena, "%s(?:[^%s]++|%s%s)*+%s|[^%s%s][^%s]*+|", q, q,
                                             q, q, q, q, d, d)
                              : arena_printf(arena, "[^%s]*+", d);
    const char *line = arena_printf(
        arena, "^(?:(?:%s)%s){%u}(?:%s)%s%s\\z", field, d, settings->column_count - 1, field,
        settings->trailing_delimiter ? d : "", settings->trailing_delimiter ? "?" : "");
    return arena_printf(
        arena,
        " LATERAL VIEW explode(array(if(" SOUND_LINE " AND rlike(value, %s), "
        "regexp_extract_all(value || %s, %s, 1), %s))) g AS fields",
        quoted_text(arena, line), quoted_text(arena, (char[]){delimiter, '\0'}),
        quoted_text(arena, arena_printf(arena, "(%s)%s", field, d)),
        refusal_sql(arena, table,
                    "a line is malformed or is not UTF-8, or a quoted field has a line break"));
}

/* In a file of one column, empty quotes are a NULL too. */
static const char *null_words_sql(struct arena *arena, const struct csv_settings *settings,
                                  const struct text_column *column)
{
    char quote = settings->dialect.quote;
    const char *words = "''";
    if (settings->column_count == 1 && quote)
        words = arena_printf(arena, "'', %s", quoted_text(arena, (char[]){quote, quote, '\0'}));
    for (int i = 0; i < column->null_values.count; i++)
        words =
            arena_printf(arena, "%s, %s", words, quoted_text(arena, column->null_values.items[i]));
    return words;
}

static enum status translate_csv(struct reading_use *use, struct error *err)
{
    struct arena *arena = use->planning->arena;
    const struct csv_settings *settings = use->table->reading.settings;
    if (settings->dialect.escape)
        return refuse_option(use->table, "escape", err);
    if (settings->dialect.comment)
        return refuse_option(use->table, "comment", err);
    const char *quote = quoted_text(arena, (char[]){settings->dialect.quote, '\0'});
    use->after_view = csv_fields_sql(arena, use->table);
    for (int i = 0; i < use->columns.count; i++) {
        const struct text_column *column = &settings->text.columns[use->columns.items[i]];
        const char *field = arena_printf(arena, "fields[%d]", use->columns.items[i]), *text = field;
        if (settings->dialect.quote)
            text = arena_printf(arena,
                                "if(startswith(%s, %s), replace(substr(%s, 2, length(%s) - 2), "
                                "%s || %s, %s), %s)",
                                field, quote, field, field, quote, quote, quote, field);
        /* In a STRING column, quoted text never means NULL. */
        bool is_string = column->type->id == TYPE_STRING;
        text = arena_printf(arena, "if(%s IN (%s), NULL, %s)", is_string ? field : text,
                            null_words_sql(arena, settings, column), text);
        if (is_string)
            LIST_PUSH(arena, &use->values, text);
        else
            TRY(add_converted(use, column, text, err));
    }
    return STATUS_OK;
}

/* Spark's CSV reader can leave out a header, and gives whole lines if its delimiter and quote are
 * no characters at all. When it splits a file it drops lines of white space, which may be rows. */
static void describe_csv(struct arena *arena, const struct input *input, struct file_view *view)
{
    const struct csv_settings *settings = input->table->reading.settings;
    bool has_blank_rows = settings->column_count == 1 || settings->dialect.delimiter <= ' ';
    const struct setting options[] = {{"header", settings->header ? "true" : "false"},
                                      {"multiLine", has_blank_rows ? "true" : "false"},
                                      {"sep", "\xef\xbf\xbe"},
                                      {"quote", "\xef\xbf\xbf"},
                                      {"mode", "FAILFAST"}};
    view->format = "csv";
    view->schema = "value STRING";
    for (size_t i = 0; i < COUNT_OF(options); i++)
        LIST_PUSH(arena, &view->options, options[i]);
}

const struct reading_rules csv_rules = {"csv", check_file, translate_csv, describe_csv};

/* JSON */

/* The keys and values are reversed, so that of a repeated key the last is found. */
static const char *json_fields_sql(struct arena *arena, const struct table *table)
{
    struct buffer names = {.account = arena->account};
    for (int i = 0; i < table->reading.schema.count; i++) {
        buffer_append_text(&names, i ? ", " : "");
        quote_text(&names, table->reading.schema.items[i].name);
    }
    const char *list = buffer_finish(&names, arena), *pair = quoted_text(arena, JSON_PAIR);
    return arena_printf(
        arena,
        " LATERAL VIEW inline(CASE WHEN trim(value) = '' THEN NULL WHEN " SOUND_LINE
        " AND rlike(value, %s) THEN array(struct(reverse(regexp_extract_all(value, %s, 1)), "
        "reverse(regexp_extract_all(value, %s, 2)))) ELSE %s END) g AS found, fields"
        " LATERAL VIEW explode(array(if(exists(found, k -> k NOT IN (%s) AND "
        "exists(array(%s), n -> upper(lower(n)) = upper(lower(k)))), %s, found))) h AS names",
        quoted_text(arena, JSON_LINE), pair, pair,
        refusal_sql(arena, table, "a line is not one object of plain keys and unnested values"),
        list, list, refusal_sql(arena, table, "a key differs from its column in letter case"));
}

static enum status translate_json(struct reading_use *use, struct error *err)
{
    struct arena *arena = use->planning->arena;
    const struct table *table = use->table;
    for (int i = 0; i < table->reading.schema.count; i++)
        if (type_is_nested(table->schema.items[i].type))
            return refuse_reading(err, table, "column \"%s\" is nested JSON",
                                  table->schema.items[i].name);
    use->after_view = json_fields_sql(arena, table);
    for (int i = 0; i < use->columns.count; i++) {
        const struct text_column *column = &settings_of(table)->columns[use->columns.items[i]];
        const char *text = arena_printf(
            arena, "nullif(get(fields, CAST(array_position(names, %s) AS INT) - 1), 'null')",
            quoted_text(arena, column->name));
        if (column->null_values.count)
            return refuse_option(table, "null_value", err);
        if (column->type->id == TYPE_STRING || text_type_is_time(column->type))
            text = arena_printf(arena, "if(startswith(%s, '\"'), get_json_object(%s, '$'), %s)",
                                text, text, text);
        if (column->type->id == TYPE_STRING)
            LIST_PUSH(arena, &use->values, text);
        else
            TRY(add_converted(use, column, text, err));
    }
    return STATUS_OK;
}

static void describe_json(struct arena *arena, const struct input *input, struct file_view *view)
{
    (void)arena, (void)input;
    view->format = "text";
    view->schema = "value STRING";
}

const struct reading_rules json_rules = {"json", check_file, translate_json, describe_json};
