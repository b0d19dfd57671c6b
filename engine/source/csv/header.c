/* engine/source/csv/header.c: a file's first row, and which of its fields each column is. */
#include <strings.h>

#include "base/text.h"
#include "engine/source/csv/csv_internal.h"
#include "engine/source/text/survey.h"

bool csv_ends_with_delimiter(const struct csv_line *line)
{
    return line->width > 1 && !line->cells[line->width - 1].length &&
           !line->cells[line->width - 1].origin;
}

enum status csv_read_line(const struct csv_dialect *dialect, const struct text_chunk *chunk,
                          size_t at, struct csv_marks *marks, struct arena *arena,
                          struct csv_line *line, struct error *err)
{
    at = csv_skip_newlines(chunk->data, at);
    while (at < chunk->length && csv_starts_comment(dialect, chunk->data[at]))
        at = csv_skip_newlines(chunk->data, csv_find_newline(chunk, at));
    *line = (struct csv_line){.start = at, .end = at, .outcome = CSV_CUT_OFF};
    if (at >= chunk->length)
        return STATUS_OK;
    struct csv_scan scan;
    marks->count = 0;
    TRY(csv_scan(dialect, chunk, at, at + 1, marks, &scan, err));
    line->outcome = scan.outcome;
    if (scan.outcome != CSV_STOPPED)
        return STATUS_OK;
    /* That is enough to tell that there are too many, even with a trailing delimiter. */
    line->width = MIN(marks->count, SOURCE_MAX_COLUMNS + 2);
    line->end = scan.at + 1;
    if (!(line->cells = arena_try_alloc(arena, line->width, sizeof *line->cells, err)))
        return STATUS_OUT_OF_MEMORY;
    for (size_t i = 0; i < line->width; at = marks->items[i++] + 1)
        line->cells[i] = csv_cell(dialect, chunk->data, at, marks->items[i]);
    line->width -= csv_is_aligned(dialect) && csv_ends_with_delimiter(line);
    return STATUS_OK;
}

size_t csv_skip_lines(const struct text_chunk *chunk, int64_t count)
{
    size_t at = chunk->start;
    for (; count > 0 && at < chunk->length; at++)
        count -= text_ends_line(chunk->data + at);
    return at;
}

size_t csv_line_end(const struct text_chunk *chunk, size_t at)
{
    while (!text_ends_line(chunk->data + at))
        at++;
    return chunk->data[at] == '\r' && at + 1 == chunk->length ? 0 : at + 1;
}

static bool is_blank(const struct csv_line *line)
{
    return line->width == 1 && !line->cells[0].origin && !text_cell_trim(line->cells[0]).length;
}

bool csv_is_remark(const char *line)
{
    return *line == '#' || strncmp(line, "```", 3) == 0 || strncasecmp(line, "sep=", 4) == 0;
}

/* A line with a field for each column may be a row, however it starts. */
static bool is_above_table(const struct csv_settings *settings, const struct text_chunk *chunk,
                           const struct csv_line *line)
{
    if (is_blank(line))
        return settings->header || settings->skip_remarks;
    return settings->skip_remarks && line->width && csv_is_remark(chunk->data + line->start) &&
           (!settings->column_count || line->width < settings->column_count ||
            line->width > settings->column_count + settings->trailing_delimiter);
}

/* Reads the first row after the skipped lines, extending the head until it is whole. */
static enum status read_first_line(const struct csv_settings *settings, struct text_head *head,
                                   struct csv_marks *marks, struct arena *arena,
                                   struct csv_line *line, struct error *err)
{
    for (;;) {
        const struct text_chunk *chunk = &head->chunk;
        line->end = csv_skip_lines(chunk, settings->skip_rows);
        do
            TRY(csv_read_line(&settings->dialect, chunk, line->end, marks, arena, line, err));
        while (is_above_table(settings, chunk, line));
        bool ends = chunk->ending == TEXT_ENDS;
        if (line->outcome == CSV_STOPPED || (line->outcome == CSV_CUT_OFF && ends))
            return STATUS_OK;
        if (line->outcome == CSV_TEXT_AFTER_QUOTE || ends) {
            csv_refuse_quotes(line->outcome, err);
            return text_head_locate(head, line->start, err);
        }
        if (chunk->length > CSV_MAX_ROW_BYTES)
            return error_set(err, STATUS_LIMIT_EXCEEDED, "Check the format and its options.",
                             "the first row does not end within %zu MB", CSV_MAX_ROW_BYTES / MIB);
        TRY(text_head_extend(head, 4 * (size_t)chunk->length, err));
    }
}

const char *csv_unnamed(struct arena *arena, int position)
{
    return arena_printf(arena, "_c%d", position);
}

static enum status name_fields(const struct csv_settings *settings, const struct csv_line *line,
                               struct arena *arena, struct name_list *names, struct error *err)
{
    uint32_t width = line->width;
    width -= settings->trailing_delimiter && width > 1 && !line->cells[width - 1].length;
    if (width + settings->row_names > SOURCE_MAX_COLUMNS)
        return error_set(err, STATUS_LIMIT_EXCEEDED,
                         "Check the format and the option \"delimiter\".",
                         "the first row has more than %d fields", SOURCE_MAX_COLUMNS);
    if (settings->row_names && width)
        LIST_PUSH(arena, names, csv_unnamed(arena, 0));
    for (uint32_t i = 0; i < width; i++) {
        struct text_cell cell = settings->header ? line->cells[i] : (struct text_cell){""};
        csv_unescape(&settings->dialect, arena, &cell);
        cell = text_cell_trim(cell);
        if (utf8_valid_prefix(cell.data, cell.length) < cell.length)
            return text_refuse_bytes(cell.data, cell.length, err);
        if (memchr(cell.data, 0, cell.length))
            return error_set(err, STATUS_BAD_FILE,
                             "If the file is text, set the option \"encoding\", such as to "
                             "\"UTF-16LE\".",
                             "the header has a NUL byte");
        LIST_PUSH(arena, names,
                  cell.length ? arena_strndup(arena, cell.data, cell.length)
                              : csv_unnamed(arena, i + settings->row_names));
    }
    survey_distinguish_names(arena, names->items, names->count);
    return STATUS_OK;
}

enum status csv_read_names(const struct csv_settings *settings, struct text_head *head,
                           struct arena *arena, struct name_list *names, int64_t *first_row,
                           struct error *err)
{
    struct csv_marks marks = {.account = arena->account};
    struct csv_line line;
    enum status status = read_first_line(settings, head, &marks, arena, &line, err);
    memory_free(marks.items);
    TRY(status);
    *names = (struct name_list){0};
    *first_row = settings->header ? line.end : line.start;
    if (name_fields(settings, &line, arena, names, err) != STATUS_OK)
        return text_head_locate(head, line.start, err);
    return STATUS_OK;
}

/* Binds a header's names to columns. The fields stay NULL if that is the order they are in. */
static enum status bind_names(const struct reading *reading, struct name_list names,
                              struct arena *scratch, struct arena *arena, struct csv_layout *layout,
                              struct name_list *unknown_columns, struct error *err)
{
    const struct csv_settings *settings = reading->settings;
    int column_count = reading->schema.count, bound_count = 0;
    int *fields = memset(RAW_ARRAY(scratch, int, column_count), -1, column_count * sizeof(int));
    bool in_order = names.count == column_count;
    for (int i = 0; i < names.count; i++) {
        const struct text_column *found =
            map_get_name(&settings->columns_by_header, names.items[i]);
        int column = found ? found - settings->text.columns : -1;
        in_order &= column == i;
        if (found && fields[column] < 0) {
            fields[column] = i;
            bound_count++;
        } else {
            LIST_PUSH(arena, unknown_columns, arena_strdup(arena, names.items[i]));
        }
    }
    layout->width = names.count;
    layout->fields = in_order ? NULL : arena_copy(arena, fields, column_count * sizeof(int));
    if (bound_count)
        return STATUS_OK;
    return error_set(err, STATUS_BAD_FILE, CSV_ALIKE_HINT,
                     "the header, which starts with \"%.60s\", names none of the dataset's columns",
                     names.items[0]);
}

/* A short file that lacks the others' title would lose all of its rows to skip_rows. */
static enum status check_skipped_lines(const struct csv_settings *settings, struct text_head *head,
                                       struct arena *scratch, struct error *err)
{
    struct csv_settings untitled = *settings;
    struct name_list names;
    int64_t first_row;
    struct error ignored;
    untitled.skip_rows = 0;
    if (csv_read_names(&untitled, head, scratch, &names, &first_row, &ignored) != STATUS_OK ||
        !names.count || !map_get_name(&settings->columns_by_header, names.items[0]))
        return STATUS_OK;
    error_set(err, STATUS_BAD_FILE, CSV_ALIKE_HINT,
              "its header and rows are all among the lines that \"skip_rows\" leaves out");
    return text_head_locate(head, first_row - 1, err);
}

/* Where blank lines are rows, the first starts exactly where the lines above the table end. */
static enum status align_first_row(const struct csv_settings *settings, struct text_head *head,
                                   int64_t *first_row, struct error *err)
{
    const struct text_chunk *chunk = &head->chunk;
    if (!settings->header) {
        *first_row = settings->skip_remarks ? *first_row
                                            : (int64_t)csv_skip_lines(chunk, settings->skip_rows);
        return STATUS_OK;
    }
    while (!csv_line_end(chunk, *first_row - 1))
        TRY(text_head_extend(head, 2 * (size_t)chunk->length, err));
    *first_row = csv_line_end(chunk, *first_row - 1);
    return STATUS_OK;
}

enum status csv_read_head(struct text_head *head, const struct reading *reading,
                          struct arena *arena, struct text_layout *layout,
                          struct name_list *unknown_columns, struct error *err)
{
    const struct csv_settings *settings = reading->settings;
    struct csv_layout *detail = layout->detail = NEW(arena, struct csv_layout);
    struct arena *scratch = arena_create(NULL);
    struct name_list names;
    detail->width = reading->schema.count;
    enum status status = csv_read_names(settings, head, scratch, &names, &layout->first_row, err);
    if (status == STATUS_OK && settings->header && names.count) {
        status = bind_names(reading, names, scratch, arena, detail, unknown_columns, err);
        if (status != STATUS_OK)
            text_head_locate(head, layout->first_row - 1, err);
    }
    if (status == STATUS_OK && settings->header && !names.count && settings->skip_rows)
        status = check_skipped_lines(settings, head, scratch, err);
    if (status == STATUS_OK && settings->keep_blank_lines && (names.count || !settings->header))
        status = align_first_row(settings, head, &layout->first_row, err);
    arena_destroy(scratch);
    return status;
}
