/* engine/source/csv/infer.c: registering CSV files: the dialect from the first, the columns from
 * every header, and the types from a survey of the rows. */
#include <pthread.h>

#include "base/text.h"
#include "engine/source/csv/csv_internal.h"
#include "engine/source/text/survey.h"

#define SNIFF_BYTES (128 * KIB)
#define HEADER_BYTES (4 * KIB)

static const struct field_rule option_rules[] = {
    TEXT_OPTION_RULES,
    {"header", SHAPE_BOOLEAN},
    {"header_names", SHAPE_ARRAY},
    {"row_names", SHAPE_BOOLEAN},
    {"delimiter", SHAPE_STRING},
    {"quote", SHAPE_STRING},
    {"escape", SHAPE_STRING},
    {"comment", SHAPE_STRING},
    {"trim", SHAPE_BOOLEAN},
    {"trailing_delimiter", SHAPE_BOOLEAN},
    {"null_value", SHAPE_STRING | SHAPE_ARRAY},
    {"skip_rows", SHAPE_INTEGER},
    {"skip_remarks", SHAPE_BOOLEAN},
    {"skip_empty_rows", SHAPE_BOOLEAN},
    {"keep_blank_lines", SHAPE_BOOLEAN},
    {"decimal_mark", SHAPE_STRING | SHAPE_OBJECT},
    {"thousands_mark", SHAPE_STRING},
    {0},
};

struct lane_tallies {
    struct tally *tallies; /* By column. */
    int64_t empty_row_count;
    bool has_total;                         /* A file ends with what looks like a row of totals. */
    bool has_blank_lines, has_empty_quotes; /* Among the rows of a table of one column. */
};

struct csv_survey {
    struct survey survey;
    struct reading reading;
    bool skips_as_told, splits_as_told, heads_as_told;
    bool assumes_names;
    bool is_one_line; /* The sniffed file has no line break at all. */
    struct tally_rules *rules;
    struct lane_tallies *lanes;
    /* While headers are read, the mutex guards the inference's arena and these. */
    pthread_mutex_t mutex;
    struct name_list *headers; /* By file. Equal headers may share their names. */
    struct name_list last_header;
};

static enum status prepare_reading(struct csv_survey *csv, struct schema schema,
                                   const json_t *options, struct error *err)
{
    csv->reading = (struct reading){&csv_format, schema, options};
    return csv_format.prepare(csv->survey.inference->arena, &csv->reading, err);
}

static enum status sniff_head(struct survey *survey, int file, struct text_head *head,
                              struct error *err)
{
    struct csv_survey *csv = (struct csv_survey *)survey;
    (void)file;
    /* However wide the rows are, there should be a few of them. */
    const struct csv_settings *settings = csv->reading.settings;
    int64_t line_count = MIN(settings->skip_rows, INT32_MAX) + 3;
    while (head->chunk.ending != TEXT_ENDS && head->chunk.length < CSV_MAX_ROW_BYTES / 16 &&
           csv_skip_lines(&head->chunk, line_count) == head->chunk.length)
        TRY(text_head_extend(head, 2 * (size_t)head->chunk.length, err));
    csv->is_one_line = head->chunk.ending == TEXT_ENDS &&
                       strcspn(head->chunk.data, "\r\n") + 1 == head->chunk.length;
    return csv_sniff(csv->survey.inference, &head->chunk, &csv->reading, &csv->assumes_names, err);
}

static bool same_names(struct name_list a, struct name_list b)
{
    for (int i = 0; a.count == b.count && i < a.count; i++)
        if (strcmp(a.items[i], b.items[i]) != 0)
            return false;
    return a.count == b.count;
}

static enum status keep_header(struct survey *survey, int file, struct text_head *head,
                               struct error *err)
{
    struct csv_survey *csv = (struct csv_survey *)survey;
    struct arena *arena = csv->survey.inference->arena, *scratch = arena_create(arena->account);
    struct name_list names;
    int64_t first_row;
    enum status status =
        csv_read_names(csv->reading.settings, head, scratch, &names, &first_row, err);
    if (status == STATUS_BAD_FILE && file != survey_telling_file(survey->inference))
        error_hint(err, CSV_ALIKE_HINT);
    pthread_mutex_lock(&csv->mutex);
    if (status == STATUS_OK && !same_names(names, csv->last_header)) {
        csv->last_header = (struct name_list){0};
        for (int i = 0; i < names.count; i++)
            LIST_PUSH(arena, &csv->last_header, arena_strdup(arena, names.items[i]));
    }
    csv->headers[file] = csv->last_header;
    pthread_mutex_unlock(&csv->mutex);
    arena_destroy(scratch);
    return status;
}

static enum status read_header(void *state, size_t file, int lane, struct error *err)
{
    (void)lane;
    return survey_head(state, file, HEADER_BYTES, keep_header, err);
}

/* A declared schema binds to the first file's fields by position. */
static enum status bind_declared(struct csv_survey *csv, struct name_list names, struct error *err)
{
    struct inference *inference = csv->survey.inference;
    const struct schema *schema = &inference->schema;
    const struct csv_settings *settings = csv->reading.settings;
    if (names.count && names.count != schema->count)
        return error_set(
            err, STATUS_INVALID_SCHEMA, "A CSV schema lists every column of the file, in order.",
            "the schema has %d columns, but the file has %d", schema->count, names.count);
    bool renames = false;
    for (int i = 0; settings->header && i < names.count; i++) {
        const struct text_column *found =
            map_get_name(&settings->columns_by_header, names.items[i]);
        int column = found ? found - settings->text.columns : i;
        if (column != i)
            return error_set(
                err, STATUS_INVALID_SCHEMA,
                "A CSV schema binds by position. List the columns in the file's order.",
                "column \"%.100s\" is number %d in the schema, but number %d in the header",
                found->name, column + 1, i + 1);
        renames |= !found;
    }
    if (renames) {
        json_t *list = json_array();
        for (int i = 0; i < names.count; i++)
            json_array_append_new(list, json_string(names.items[i]));
        json_object_set_new(inference->options, "header_names", list);
    }
    return STATUS_OK;
}

/* The columns are the first file's, and then those that later headers add. */
static enum status unite_headers(struct csv_survey *csv, int first_file, struct error *err)
{
    struct inference *inference = csv->survey.inference;
    struct map known = {.arena = inference->arena};
    for (int file = first_file; file < inference->files.count; file++) {
        struct name_list names = csv->headers[file];
        if (file > first_file && names.items == csv->headers[file - 1].items)
            continue;
        /* A header with no name in common is likely a row of data, which the survey will refuse. */
        bool related = file == first_file;
        for (int i = 0; i < names.count; i++)
            related |= map_get_name(&known, names.items[i]) != NULL;
        for (int i = 0; related && i < names.count; i++) {
            void **slot = map_slot_name(&known, names.items[i]);
            if (!*slot)
                LIST_PUSH(inference->arena, &inference->schema,
                          (struct field){names.items[i], type_of(TYPE_STRING)});
            *slot = csv;
        }
        if (inference->schema.count > SOURCE_MAX_COLUMNS)
            return error_set(err, STATUS_LIMIT_EXCEEDED, NULL,
                             "the headers name more than %d columns", SOURCE_MAX_COLUMNS);
    }
    return STATUS_OK;
}

static enum status find_columns(struct csv_survey *csv, struct error *err)
{
    struct inference *inference = csv->survey.inference;
    int file_count = inference->files.count, first = 0;
    csv->headers = NEW_ARRAY(inference->arena, struct name_list, file_count);
    for (;; first++) {
        TRY(read_header(csv, first, 0, err));
        if (csv->headers[first].count || first == file_count - 1)
            break;
    }
    if (csv->survey.declared)
        return bind_declared(csv, csv->headers[first], err);
    if (!csv->headers[first].count) {
        error_set(err, STATUS_BAD_FILE, "Declare a schema to register it all the same.",
                  "it is empty, so it has no columns");
        return survey_blame(inference, 0, err->code, err);
    }
    if (file_count > 1 && field_boolean(inference->options, "header", true))
        TRY(work_run(inference->work, file_count, read_header, csv, err));
    return unite_headers(csv, first, err);
}

static bool has_spellings(const struct type *type)
{
    return type_is_numeric(type) || text_type_is_time(type);
}

static void tally_cells(struct tally *tally, struct arena *arena, const struct text_reader *reader,
                        const struct text_cell *cells, size_t count, int file)
{
    for (size_t i = 0; i < count && !tally_is_settled(tally); i++) {
        struct text_cell cell = text_cell_trim(cells[i]);
        if (!cell.length || text_cell_is_null(&tally->rules->column, cell))
            continue;
        size_t at = (uintptr_t)cell.data - (uintptr_t)reader->chunk.data;
        if (UNLIKELY(at >= reader->chunk.length))
            at = csv_row_start(reader, cell.origin & ~CELL_QUOTED);
        tally_add(tally, arena, cell, KINDS_ALL,
                  (struct text_place){file, reader->chunk.offset + at});
    }
}

static void count_empty_rows(struct lane_tallies *lane, const struct csv_reader *reader)
{
    for (uint32_t i = 0; i < reader->text.rows.count; i++) {
        struct csv_row row = reader->rows[i];
        lane->empty_row_count +=
            row.width > 1 && reader->marks.items[row.mark + row.width - 1] ==
                                 csv_row_start(&reader->text, i) + row.width - 1;
    }
}

static void look_for_lone_nulls(struct lane_tallies *lane, const struct csv_reader *reader)
{
    const struct text_chunk *chunk = &reader->text.chunk;
    char quote = ((const struct csv_settings *)reader->text.settings)->dialect.quote;
    for (uint32_t i = 0; i < reader->text.rows.count; i++) {
        const char *row = chunk->data + csv_row_start(&reader->text, i);
        int line_ends = 0;
        for (const char *at = row; at > chunk->data && csv_is_newline(at[-1]); at--)
            line_ends += text_ends_line(at - 1);
        lane->has_blank_lines |= line_ends > 1;
        lane->has_empty_quotes |=
            quote && row[0] == quote && row[1] == quote && csv_is_newline(row[2]);
    }
}

static bool ends_with_total(struct text_reader *reader)
{
    static const char *const words[] = {"total", "totals", "grand total", "sum", "summe", "gesamt"};
    if (reader->chunk.ending != TEXT_ENDS || reader->rows.end < reader->chunk.length)
        return false;
    struct text_cell cell;
    csv_cells((struct csv_reader *)reader, 0, &(uint32_t){reader->rows.count - 1}, 1,
              reader->scratch, &cell);
    cell.length -= cell.length && cell.data[cell.length - 1] == ':';
    return text_cell_is_among(cell, words, COUNT_OF(words));
}

static void start_lane(const struct csv_survey *csv, struct lane_tallies *lane, struct arena *arena)
{
    int count = csv->reading.schema.count;
    lane->tallies = NEW_ARRAY(arena, struct tally, count);
    for (int i = 0; i < count; i++)
        lane->tallies[i].rules = &csv->rules[i];
}

static enum status visit(struct survey *survey, int lane_number, struct arena *arena,
                         struct text_reader *reader, int file, struct error *err)
{
    struct csv_survey *csv = (struct csv_survey *)survey;
    struct lane_tallies *lane = &csv->lanes[lane_number];
    const struct schema *schema = &survey->reading->schema;
    TRY(survey_check_utf8(reader, err));
    if (!lane->tallies)
        start_lane(csv, lane, arena);
    count_empty_rows(lane, (struct csv_reader *)reader);
    if (schema->count == 1 && !field_get(survey->reading->options, "keep_blank_lines"))
        look_for_lone_nulls(lane, (struct csv_reader *)reader);
    lane->has_total |= ends_with_total(reader);
    uint32_t rows[BATCH_ROWS];
    struct text_cell cells[BATCH_ROWS];
    for (uint32_t first = 0; first < reader->rows.count; first += BATCH_ROWS) {
        uint32_t count = MIN(BATCH_ROWS, reader->rows.count - first);
        for (uint32_t i = 0; i < count; i++)
            rows[i] = first + i;
        for (int column = 0; column < schema->count; column++) {
            struct tally *tally = &lane->tallies[column];
            if (tally_is_settled(tally) ||
                (csv->survey.declared && !has_spellings(schema->items[column].type)))
                continue;
            csv_cells((struct csv_reader *)reader, column, rows, count, reader->scratch, cells);
            tally_cells(tally, arena, reader, cells, count, file);
        }
    }
    return STATUS_OK;
}

/* Leaves the totals in the first lane. */
static enum status run_survey(struct csv_survey *csv, struct error *err)
{
    struct inference *inference = csv->survey.inference;
    struct arena *arena = inference->arena;
    int count = inference->schema.count, lane_count = work_lane_count(inference->work);
    const struct time_format *spellings = tally_spellings(arena);
    csv->rules = NEW_ARRAY(arena, struct tally_rules, count);
    csv->lanes = NEW_ARRAY(arena, struct lane_tallies, lane_count);
    for (int i = 0; i < count; i++) {
        csv->rules[i].spellings = spellings;
        TRY(tally_rules_prepare(arena, &csv->reading, inference->schema.items[i].name,
                                &csv->rules[i], err));
    }
    start_lane(csv, csv->lanes, arena);
    TRY(survey_run(&csv->survey, err));
    for (struct lane_tallies *lane = csv->lanes + 1; lane < csv->lanes + lane_count; lane++) {
        for (int i = 0; lane->tallies && i < count; i++)
            tally_merge(&csv->lanes->tallies[i], arena, &lane->tallies[i]);
        csv->lanes->has_total |= lane->has_total;
        csv->lanes->has_blank_lines |= lane->has_blank_lines;
        csv->lanes->has_empty_quotes |= lane->has_empty_quotes;
        csv->lanes->empty_row_count += lane->empty_row_count;
    }
    return STATUS_OK;
}

/* Alone in its row, a NULL is "" to pandas and Spark, and a blank line to PostgreSQL and DuckDB.
 * Only the latter write both. */
static void settle_lone_nulls(const struct csv_survey *csv)
{
    struct inference *inference = csv->survey.inference;
    const struct lane_tallies *seen = csv->lanes;
    if (((const struct csv_settings *)csv->reading.settings)->skip_empty_rows)
        return;
    if (seen->has_blank_lines && seen->has_empty_quotes)
        json_object_set_new(inference->options, "keep_blank_lines", json_true());
    else if (seen->has_blank_lines)
        survey_add_note(
            inference, 0,
            "Blank lines are left out. If they are NULLs, as PostgreSQL and DuckDB write them, "
            "set the option keep_blank_lines. If one ends a title, set skip_rows.");
    else if (seen->has_empty_quotes && inference->schema.items[0].type->id == TYPE_STRING)
        survey_add_note(
            inference, 0,
            "A line of only \"\" is read as NULL, as pandas and Spark write it. If it is the "
            "empty string, set the option keep_blank_lines. If it ends a title, set skip_rows.");
}

static bool has_only_strings(const struct schema *schema)
{
    for (int i = 0; i < schema->count; i++)
        if (schema->items[i].type->id != TYPE_STRING)
            return false;
    return true;
}

/* Points out what may not be data, though it is read as that. */
static void remark_on_layout(const struct csv_survey *csv)
{
    struct inference *inference = csv->survey.inference;
    const struct csv_settings *settings = csv->reading.settings;
    if (settings->skip_rows && !csv->skips_as_told)
        survey_add_note(
            inference, 0,
            arena_printf(inference->arena,
                         "The table is taken to start at line %lld, below a title. If it "
                         "starts elsewhere, set the option skip_rows.",
                         (long long)settings->skip_rows + 1));
    const char *first_name = inference->schema.items[0].name, *space = strchr(first_name, ' ');
    if (inference->schema.count == 1 && !csv->splits_as_told && space != strrchr(first_name, ' '))
        survey_add_note(
            inference, 0,
            "Each line is read as one value. If it holds several, set the option delimiter, "
            "or take it apart in SQL with split().");
    if (inference->schema.count == 1 && !csv->skips_as_told && csv_is_remark(first_name))
        survey_add_note(
            inference, 0,
            "Its name looks like a remark. If the table starts on a later line, set the option "
            "skip_rows, or comment to \"#\".");
    const struct tally *first = csv->lanes->tallies;
    if (inference->schema.count == 1 && !csv->skips_as_told && settings->header &&
        !csv->survey.declared && first->kinds[KIND_TEXT].count == 1 && first->value_count > 2)
        survey_add_note(inference, 0,
                        "If its one word is the header, below a title, set the option skip_rows.");
    if (csv->is_one_line && !csv->survey.declared && !settings->header)
        survey_add_note(
            inference, 0,
            "The file has no line break, so it is one row. curl -d drops line breaks: upload "
            "with curl -T.");
    if (!settings->header && !csv->heads_as_told && has_only_strings(&inference->schema))
        survey_add_note(
            inference, 0,
            "The first line is taken for a row. If it has the names, set the option header.");
    if (csv->assumes_names)
        survey_add_note(
            inference, 0,
            "The names come from a line of text that could also be a row or a title. If it "
            "is a row, set the option header to false. If it is a title, set skip_rows.");
    if (settings->row_names && !csv->survey.declared)
        survey_add_note(
            inference, 0,
            "The header has no name for it, so it is taken for the rows' names, as R writes them.");
    if (csv->lanes->has_total)
        survey_add_note(
            inference, 0,
            "The last row looks like a row of totals. It is read as data, so leave it out "
            "with WHERE.");
    /* A spreadsheet's blank row and a database's row of NULLs are saved alike. */
    if (csv->lanes->empty_row_count && !field_get(inference->options, "skip_empty_rows"))
        survey_add_note(
            inference, 0,
            arena_printf(inference->arena,
                         "Rows with nothing but delimiters are read as NULLs (%lld seen). Set "
                         "the option skip_empty_rows to leave them out.",
                         (long long)csv->lanes->empty_row_count));
    /* Programs leave the first name out above a column of row numbers. */
    for (int i = 1; settings->header && !csv->survey.declared && i < inference->schema.count; i++)
        if (strcmp(inference->schema.items[i].name, csv_unnamed(inference->arena, i)) == 0)
            survey_add_note(
                inference, i,
                "The header has no name for it. If the names are on a later line, set the "
                "option skip_rows.");
}

static enum status judge(struct csv_survey *csv, struct error *err)
{
    struct inference *inference = csv->survey.inference;
    const struct csv_settings *settings = csv->reading.settings;
    const struct tally *tallies = csv->lanes->tallies;
    int count = inference->schema.count;
    struct tally_context context = {.sampled = csv->survey.sampled,
                                    .commas_separate = settings->dialect.delimiter == ','};
    for (int i = 0; i < count && !context.commas_separate; i++)
        context.decimal_commas |= tally_has_decimal_commas(&tallies[i]);
    struct verdict *verdicts = NEW_ARRAY(inference->arena, struct verdict, count);
    for (int i = 0; i < count; i++) {
        if (csv->survey.declared)
            TRY(tally_judge_declared(&tallies[i], context, inference->schema.items[i].type,
                                     inference->arena, &verdicts[i], err));
        else
            verdicts[i] = tally_judge(&tallies[i], context, inference->arena);
    }
    survey_conclude(&csv->survey, verdicts);
    remark_on_layout(csv);
    settle_lone_nulls(csv);
    return STATUS_OK;
}

enum status csv_infer(struct inference *inference, struct error *err)
{
    json_t *options = inference->options;
    struct csv_survey csv = {
        .survey = {inference, &csv.reading, visit, .declared = inference->schema.count > 0},
        .skips_as_told = field_get(options, "skip_rows"),
        .heads_as_told = field_get(options, "header"),
        .splits_as_told = field_get(options, "delimiter"),
        .mutex = PTHREAD_MUTEX_INITIALIZER};
    TRY(text_check_options(options, option_rules, err));
    if (!csv.survey.declared)
        json_object_del(options, "header_names");
    survey_default_options(inference);
    TRY(prepare_reading(&csv, inference->schema, options, err));
    TRY(survey_head(&csv.survey, survey_telling_file(inference), SNIFF_BYTES, sniff_head, err));
    TRY(prepare_reading(&csv, inference->schema, options, err));
    TRY(find_columns(&csv, err));
    TRY(text_check_option_columns(options, &inference->schema, err));
    TRY(prepare_reading(&csv, inference->schema, options, err));
    /* With a declared schema the survey only learns spellings, and leaves bad rows to queries. */
    if (csv.survey.declared)
        ((struct text_settings *)csv.reading.settings)->on_error = ON_ERROR_SKIP;
    TRY(run_survey(&csv, err));
    return judge(&csv, err);
}
