/* engine/source/csv/rows.c: arranging a chunk's marks into rows, and picking out their cells. */
#include "base/cpu.h"
#include "engine/source/csv/csv_internal.h"

/* How many line starts a guess tries, and how much text after each must look like rows. */
#define GUESS_TRIES 32
#define GUESS_BYTES 256

/* One pass over a chunk. */
struct finder {
    struct csv_reader *reader;
    const struct csv_settings *settings;
    const struct text_chunk *chunk;
    uint32_t stop; /* Wanted are the rows that start before it. */
    uint32_t width;
    bool lenient;
    struct text_rows *rows;
};

/* Where the field that ends at that mark starts. The first mark of a chunk may be -1. */
static ALWAYS_INLINE uint32_t start_before(const struct csv_reader *reader, size_t mark)
{
    return reader->marks.items[mark - 1] + 1;
}

static bool keeps_blank_lines(const struct text_reader *text)
{
    return ((const struct csv_settings *)text->settings)->keep_blank_lines &&
           ((const struct csv_layout *)text_layout_of(text)->detail)->width == 1;
}

uint32_t csv_row_start(const struct text_reader *text, uint32_t row)
{
    const struct csv_reader *reader = (const struct csv_reader *)text;
    uint32_t start = start_before(reader, reader->rows[row].mark);
    return keeps_blank_lines(text) ? start : csv_skip_newlines(text->chunk.data, start);
}

enum status csv_refuse_quotes(enum csv_outcome outcome, struct error *err)
{
    return error_set(
        err, STATUS_BAD_FILE,
        "Inside quotes a quote must be doubled. Mend the row, set the option "
        "\"delimiter\", \"quote\" (\"\" for none) or \"escape\", or set "
        "\"on_error\" to \"skip\". If titles stand above the table, set \"skip_rows\".",
        outcome == CSV_TEXT_AFTER_QUOTE
            ? "a quoted field is not closed, or has text after its closing quote"
            : "a quoted field is not closed");
}

static const char *advice_on_width(const struct finder *finder, const char *row, uint32_t width)
{
    if (*row == '#')
        return "To leave out every line that starts so, set the option \"comment\" to \"#\".";
    if (width < finder->width)
        return "Mend the row, or put {\"on_error\": \"null\"} in \"options\" to read the missing "
               "fields as NULL. With \"skip\" the row is left out. If the first line is "
               "a title, set \"skip_rows\".";
    if (width == finder->width + 1 && finder->settings->header)
        return "Quote the field that holds a delimiter, or set the option \"on_error\" to "
               "\"skip\". If the header has no name for the first field of any row, set "
               "\"row_names\" to true.";
    return "Mend the row, check the options \"delimiter\" and \"quote\", or set \"on_error\" to "
           "\"skip\". If the first line is no part of the table, set \"skip_rows\".";
}

static enum status refuse_width(const struct finder *finder, const char *row, uint32_t width,
                                struct error *err)
{
    char start[48];
    error_copy_text(start, sizeof start, row, strcspn(row, "\r\n"));
    return error_set(err, STATUS_BAD_FILE, advice_on_width(finder, row, width),
                     "the row that starts '%s' has %u %s where the table has %u", start, width,
                     width == 1 ? "field" : "fields", finder->width);
}

/* Under on_error null a malformed row stays, with the fields that are surely in their places. */
static void add_malformed(struct finder *finder, uint32_t mark, uint32_t readable_width)
{
    finder->rows->bad_count++;
    if (finder->settings->text.on_error == ON_ERROR_NULL)
        finder->reader->rows[finder->rows->count++] = (struct csv_row){mark, readable_width};
}

/* Whether `count` rows from that mark all have the right width, as they nearly always do. */
static bool add_regular_rows(struct finder *finder, uint32_t mark, size_t count)
{
    const uint32_t *marks = finder->reader->marks.items;
    const char *data = finder->chunk->data;
    struct csv_row *rows = finder->reader->rows + finder->rows->count;
    uint32_t width = finder->width;
    if (finder->settings->skip_empty_rows || csv_is_aligned(&finder->settings->dialect) ||
        mark + count * width > finder->reader->marks.count)
        return false;
    /* Exactly `count` marks end a row. If these are they, every other is a delimiter. */
    char delimiter = finder->settings->dialect.delimiter;
    bool irregular = false;
    for (size_t i = 0; i < count; i++, mark += width) {
        rows[i] = (struct csv_row){mark, width};
        irregular |= data[marks[mark + width - 1]] == delimiter;
    }
    finder->rows->count += irregular ? 0 : count;
    return !irregular;
}

/* Whether the row has nothing but spaces, or nothing but delimiters if those are to be skipped. */
static bool is_empty_row(const struct finder *finder, uint32_t start, uint32_t end, uint32_t width)
{
    const struct csv_dialect *dialect = &finder->settings->dialect;
    bool fields_too = finder->settings->skip_empty_rows;
    if (!fields_too && (width == finder->width || width > 1))
        return false;
    for (const char *at = finder->chunk->data + start; at < finder->chunk->data + end; at++)
        if (*at != ' ' && *at != '\t' && *at != dialect->delimiter)
            return false;
    return true;
}

/* Adds `count` rows of any width, and moves *mark past them. */
static enum status add_rows(struct finder *finder, uint32_t *mark, size_t count, struct error *err)
{
    struct csv_reader *reader = finder->reader;
    const uint32_t *marks = reader->marks.items;
    const char *data = finder->chunk->data;
    const struct csv_dialect dialect = finder->settings->dialect;
    uint32_t trailing_width = finder->settings->trailing_delimiter ? finder->width + 1 : 0;
    for (uint32_t width; count--; *mark += width) {
        for (width = 1; !csv_is_newline(data[marks[*mark + width - 1]]);)
            width++;
        uint32_t start = csv_skip_newlines(data, start_before(reader, *mark));
        uint32_t last = *mark + width - 1;
        if (is_empty_row(finder, start, marks[last], width))
            continue;
        struct text_cell end = csv_cell(&dialect, data, start_before(reader, last), marks[last]);
        bool may_trail =
            csv_is_aligned(&dialect) ? width > 1 && !end.origin : width == trailing_width;
        uint32_t field_count = width - (may_trail && !end.length);
        if (field_count == finder->width) {
            reader->rows[finder->rows->count++] = (struct csv_row){*mark, finder->width};
        } else if (finder->lenient) {
            add_malformed(finder, *mark, field_count < finder->width ? field_count : 0);
        } else {
            finder->rows->fault_at = start;
            return refuse_width(finder, data + start, field_count, err);
        }
    }
    return STATUS_OK;
}

/* Adds the mark that lies before the row at rows->end. */
static enum status mark_row_start(struct finder *finder, struct error *err)
{
    struct csv_marks *marks = &finder->reader->marks;
    TRY(memory_grow(marks->account, &marks->items, marks->count * sizeof *marks->items,
                    (marks->count + 1) * sizeof *marks->items, err));
    marks->items[marks->count++] = finder->rows->end - 1;
    return STATUS_OK;
}

static enum status reserve_rows(struct finder *finder, size_t more, struct error *err)
{
    struct csv_reader *reader = finder->reader;
    return memory_grow(reader->marks.account, &reader->rows,
                       finder->rows->count * sizeof *reader->rows,
                       (finder->rows->count + more) * sizeof *reader->rows, err);
}

/* A quote in a comment opens no field, so no scan may run into a line that could be one. */
static size_t stop_before_comment(const struct finder *finder)
{
    char comment = finder->settings->dialect.comment;
    const char *data = finder->chunk->data, *at = data + finder->rows->end;
    const char *stop = data + MIN(finder->stop, finder->chunk->length);
    while (comment && ++at < stop && (at = memchr(at, comment, stop - at)))
        if (csv_is_newline(at[-1]))
            return at - data;
    return finder->stop;
}

/* Scans from rows->end and adds the whole rows. *mark is then the first mark of the next one. */
static enum status scan_rows(struct finder *finder, struct csv_scan *scan, uint32_t *mark,
                             struct error *err)
{
    struct csv_reader *reader = finder->reader;
    struct csv_marks *marks = &reader->marks;
    struct text_rows *rows = finder->rows;
    TRY(mark_row_start(finder, err));
    *mark = marks->count;
    TRY(csv_scan(&finder->settings->dialect, finder->chunk, rows->end, stop_before_comment(finder),
                 marks, scan, err));
    TRY(reserve_rows(finder, scan->row_count + 1, err));
    if (add_regular_rows(finder, *mark, scan->row_count))
        *mark += scan->row_count * finder->width;
    else
        TRY(add_rows(finder, mark, scan->row_count, err));
    rows->end = csv_skip_newlines(finder->chunk->data, start_before(reader, *mark));
    return STATUS_OK;
}

/* Takes rows from rows->end on, and passes over blank lines. */
static enum status find_filled_rows(struct finder *finder, struct error *err)
{
    const struct csv_reader *reader = finder->reader;
    const struct text_chunk *chunk = finder->chunk;
    struct text_rows *rows = finder->rows;
    rows->end = csv_skip_newlines(chunk->data, rows->end);
    while (rows->end < finder->stop) {
        if (csv_starts_comment(&finder->settings->dialect, chunk->data[rows->end])) {
            size_t end = csv_find_newline(chunk, rows->end);
            if (end == chunk->length)
                break;
            rows->end = csv_skip_newlines(chunk->data, end);
            continue;
        }
        struct csv_scan scan;
        uint32_t mark;
        TRY(scan_rows(finder, &scan, &mark, err));
        if (scan.outcome == CSV_STOPPED)
            continue;
        if (scan.outcome == CSV_CUT_OFF ||
            (scan.outcome == CSV_CUT_OFF_IN_QUOTES && chunk->ending == TEXT_GOES_ON))
            break;
        /* The field that is being read is the broken one. Its row ends with the line that it
         * starts on, so that a lost quote costs no other row. */
        size_t at = MAX(start_before(reader, reader->marks.count), rows->end);
        rows->fault_at = at;
        if (!finder->lenient)
            return csv_refuse_quotes(scan.outcome, err);
        at = csv_find_newline(chunk, at);
        if (at == chunk->length)
            break;
        add_malformed(finder, mark, 0);
        rows->end = csv_skip_newlines(chunk->data, at);
    }
    return STATUS_OK;
}

/* Takes the one row at rows->end, which may be a blank line, and exactly one line ending. If the
 * chunk cuts either off, it takes nothing. */
static enum status find_line(struct finder *finder, struct error *err)
{
    const struct text_chunk *chunk = finder->chunk;
    struct text_rows *rows = finder->rows, before = *rows;
    if (!csv_is_newline(chunk->data[before.end])) {
        finder->stop = before.end + 1;
        TRY(find_filled_rows(finder, err));
        if (rows->end == before.end)
            return STATUS_OK;
        while (csv_is_newline(chunk->data[rows->end - 1]))
            rows->end--;
    } else if (chunk->ending != TEXT_ENDS || before.end + 1 < chunk->length) {
        TRY(mark_row_start(finder, err));
        TRY(reserve_rows(finder, 1, err));
        finder->reader->rows[rows->count++] = (struct csv_row){finder->reader->marks.count, 0};
    }
    size_t end = csv_line_end(chunk, rows->end);
    if (end)
        rows->end = end;
    else
        *rows = before;
    return STATUS_OK;
}

enum status csv_find_rows(struct text_reader *text, const struct text_chunk *chunk, bool lenient,
                          struct text_rows *rows, struct error *err)
{
    struct csv_reader *reader = (struct csv_reader *)text;
    const struct csv_layout *layout = text_layout_of(text)->detail;
    struct finder finder = {reader,        (const struct csv_settings *)text->settings,
                            chunk,         chunk->stop,
                            layout->width, lenient,
                            rows};
    reader->marks.count = 0;
    reader->marks.has_escapes = false;
    *rows = (struct text_rows){.end = chunk->start};
    if (!keeps_blank_lines(text))
        return find_filled_rows(&finder, err);
    for (uint32_t before = UINT32_MAX; rows->end < chunk->stop && rows->end != before;) {
        before = rows->end;
        TRY(find_line(&finder, err));
    }
    return STATUS_OK;
}

uint32_t csv_guess_start(struct text_reader *reader)
{
    struct text_chunk probe = reader->chunk;
    uint32_t first = probe.stop, at = 0;
    for (int try = 0; try < GUESS_TRIES; try++) {
        while (at < reader->chunk.stop && !csv_is_newline(probe.data[at]))
            at++;
        at = csv_skip_newlines(probe.data, at);
        first = try ? first : at;
        if (at >= reader->chunk.stop)
            break;
        struct text_rows rows;
        probe.start = at;
        probe.stop = MIN(at + GUESS_BYTES, probe.length);
        if (csv_find_rows(reader, &probe, false, &rows, NULL) == STATUS_OK && rows.count)
            return at;
    }
    return first;
}

/* Returns whether any cell is quoted. */
static ALWAYS_INLINE bool gather_cells(const struct csv_reader *reader, struct csv_dialect dialect,
                                       bool is_first, uint32_t field, const uint32_t *rows,
                                       size_t count, struct text_cell *restrict cells)
{
    const uint32_t *marks = reader->marks.items + field;
    const struct csv_row *all = reader->rows;
    const char *data = reader->text.chunk.data;
    uint32_t origins = 0;
    for (size_t i = 0; i < count; i++) {
        struct csv_row row = all[rows[i]];
        struct text_cell cell = {0};
        if (LIKELY(field < row.width)) {
            const uint32_t *end = marks + row.mark;
            uint32_t start = end[-1] + 1;
            cell =
                csv_cell(&dialect, data, is_first ? csv_skip_newlines(data, start) : start, *end);
        }
        origins |= cell.origin;
        cell.origin |= rows[i];
        cells[i] = cell;
    }
    return origins;
}

void csv_cells(const struct csv_reader *reader, int column, const uint32_t *rows, size_t count,
               struct arena *scratch, struct text_cell *cells)
{
    const struct csv_layout *layout = text_layout_of(&reader->text)->detail;
    const struct csv_dialect *dialect =
        &((const struct csv_settings *)reader->text.settings)->dialect;
    int field = layout->fields ? layout->fields[column] : column;
    if (field < 0) {
        memset(cells, 0, count * sizeof *cells);
        return;
    }
    bool quoted = field && dialect->quote == '"' && !dialect->trim
                      ? gather_cells(reader, (struct csv_dialect){.quote = '"'}, false, field, rows,
                                     count, cells)
                      : gather_cells(reader, *dialect, !field, field, rows, count, cells);
    /* Writers for which a blank line is no row spell a NULL that is the whole row as "". */
    bool quotes_nulls = layout->width == 1 && !keeps_blank_lines(&reader->text);
    for (size_t i = 0; quoted && quotes_nulls && i < count; i++)
        if (!cells[i].length)
            cells[i].origin &= ~CELL_QUOTED;
    for (size_t i = 0; quoted && reader->marks.has_escapes && i < count; i++)
        if (cells[i].origin & CELL_QUOTED)
            csv_unescape(dialect, scratch, &cells[i]);
}
