/* engine/source/text/reader.c: loading units and reading columns, as on_error says. */
#include "base/text.h"
#include "engine/source/text/text_internal.h"

/* How much is read at first for a single row. */
#define ROW_GUESS_BYTES 512

static void release_reader(void *object)
{
    struct text_reader *reader = object;
    buffer_free(&reader->buffer);
    arena_destroy(reader->scratch);
}

void text_reader_start(struct text_reader *reader, const struct reader_setup *setup)
{
    *reader = (struct text_reader){.setup = *setup,
                                   .settings = setup->reading->settings,
                                   .buffer.account = &setup->work->memory,
                                   .scratch = arena_create(&setup->work->memory)};
    arena_defer(setup->arena, release_reader, reader);
}

enum status text_find_rows(struct text_reader *reader, struct error *err)
{
    const struct text_syntax *syntax = reader->settings->syntax;
    const struct text_chunk *chunk = &reader->chunk;
    struct text_rows *rows = &reader->rows;
    *rows = (struct text_rows){.end = chunk->start};
    if (chunk->start >= chunk->stop)
        return STATUS_OK;
    TRY(syntax->find_rows(reader, chunk, reader->settings->on_error != ON_ERROR_FAIL, rows, err));
    if (rows->end >= chunk->stop || chunk->ending == TEXT_GOES_ON)
        return STATUS_OK;
    rows->fault_at = rows->end;
    return error_set(err, STATUS_LIMIT_EXCEEDED,
                     "Check the format and its options. In JSON, write one object for each row, in "
                     "an array or one to a line.",
                     "a row is longer than %zu MB", syntax->max_row_bytes / MIB);
}

static void begin_load(struct text_reader *reader, struct open_file *file)
{
    reader->file = file;
    reader->kept = NULL;
    reader->utf8 = UTF8_UNCHECKED;
    arena_reset(reader->scratch);
}

enum status text_load_rows(struct text_reader *reader, struct open_file *file, size_t unit,
                           struct error *err)
{
    begin_load(reader, file);
    TRY((text_layout_of(reader)->boundaries ? text_range_load : text_stream_load)(reader, unit,
                                                                                  err));
    reader->setup.counts->bytes += file->layout->units[unit].bytes;
    reader->setup.counts->bad_rows += reader->rows.bad_count;
    return STATUS_OK;
}

int64_t text_row_place(void *state, uint32_t row)
{
    const struct text_reader *reader = state;
    return reader->chunk.offset +
           reader->settings->syntax->row_start(reader, reader->kept ? reader->kept[row] : row);
}

/* A row that has a place was not skipped, so its values need no judging. */
enum status text_load_row(void *state, struct open_file *file, int64_t place, struct error *err)
{
    struct text_reader *reader = state;
    struct buffer *buffer = &reader->buffer;
    size_t left = (size_t)MAX(file_stat_of(file->file)->bytes - place, 0);
    size_t limit = text_unit_bytes + reader->settings->syntax->max_row_bytes;
    begin_load(reader, file);
    reader->start_is_proven = true;
    reader->chunk = (struct text_chunk){.stop = 1, .offset = place};
    reader->rows = (struct text_rows){0};
    buffer->length = 0;
    for (size_t wanted = ROW_GUESS_BYTES; reader->rows.end == 0; wanted *= 4) {
        size_t bytes = MIN(MIN(wanted, limit), left) - buffer->length;
        char *room = buffer_reserve(buffer, bytes + 2);
        if (!room)
            return buffer_status(buffer, err);
        TRY(file_read(file->file, place + (int64_t)buffer->length, bytes, room, err));
        buffer->length += bytes;
        reader->setup.counts->bytes += (int64_t)bytes;
        enum text_ending ending = buffer->length == left    ? TEXT_ENDS
                                  : buffer->length == limit ? TEXT_AT_LIMIT
                                                            : TEXT_GOES_ON;
        TRY(text_chunk_seal(&reader->chunk, buffer, 0, ending, err));
        TRY(text_locate_fault(reader, text_find_rows(reader, err), err));
    }
    if (reader->rows.count == 0)
        return error_set(err, STATUS_BAD_FILE, "Refresh the dataset's indexes in full.",
                         "no row starts at byte %lld", (long long)place);
    return STATUS_OK;
}

bool text_rows_are_utf8(struct text_reader *reader)
{
    if (reader->utf8 == UTF8_UNCHECKED) {
        size_t length = reader->rows.end - reader->chunk.start;
        bool valid = utf8_valid_prefix(reader->chunk.data + reader->chunk.start, length) == length;
        reader->utf8 = valid ? UTF8_VALID : UTF8_INVALID;
    }
    return reader->utf8 == UTF8_VALID;
}

/* Marks the rows with a value that doesn't fit, in any column. */
static enum status judge_rows(struct text_reader *reader, uint8_t *rejected, struct error *err)
{
    const struct schema *schema = &reader->setup.reading->schema;
    struct text_faults faults = {.rejected = rejected};
    uint32_t rows[BATCH_ROWS];
    for (uint32_t first = 0; first < reader->rows.count; first += BATCH_ROWS) {
        uint32_t count = MIN(BATCH_ROWS, reader->rows.count - first);
        for (uint32_t i = 0; i < count; i++)
            rows[i] = first + i;
        for (int column = 0; column < schema->count; column++) {
            if (schema->items[column].type->id == TYPE_STRING && text_rows_are_utf8(reader))
                continue;
            struct arena_mark mark = arena_mark(reader->scratch);
            struct vector ignored;
            TRY(reader->settings->syntax->decode(reader, column, rows, count, reader->scratch,
                                                 &faults, &ignored, err));
            arena_rewind(reader->scratch, mark);
        }
    }
    return STATUS_OK;
}

enum status text_load(void *state, struct open_file *file, size_t unit, uint32_t *row_count,
                      struct error *err)
{
    struct text_reader *reader = state;
    TRY(text_load_rows(reader, file, unit, err));
    uint32_t count = *row_count = reader->rows.count;
    if (reader->settings->on_error != ON_ERROR_SKIP || !count)
        return STATUS_OK;
    uint8_t *rejected = NEW_ARRAY(reader->scratch, uint8_t, count);
    TRY(judge_rows(reader, rejected, err));
    uint32_t *kept = RAW_ARRAY(reader->scratch, uint32_t, count), kept_count = 0;
    for (uint32_t row = 0; row < count; row++) {
        kept[kept_count] = row;
        kept_count += !rejected[row];
    }
    reader->kept = kept;
    reader->setup.counts->bad_rows += count - kept_count;
    *row_count = kept_count;
    return STATUS_OK;
}

static const char *advice_for(const struct text_column *column, struct text_cell cell)
{
    const struct type *type = column->type;
    if (text_type_is_time(type) && !column->allow_rounding && text_has_nanoseconds(cell))
        return "set \"allow_rounding\" to cut off its nanoseconds, ";
    if (text_type_is_time(type))
        return type->id == TYPE_DATE ? "set \"date_format\", " : "set \"timestamp_format\", ";
    if (type_is_numeric(type) && !column->allow_leading_zeros && text_has_leading_zero(cell))
        return "set \"allow_leading_zeros\" to read it as a number, ";
    if (type_is_numeric(type) && text_has_refused_plus(column, cell))
        return "set \"allow_plus_signs\" to read it as a number, ";
    char room[TEXT_MAX_NUMBER_BYTES];
    double number;
    text_respell_number(&cell, column->decimal_mark, column->thousands_mark, room);
    if (type->layout == LAYOUT_F64 && !column->allow_rounding &&
        parse_double(cell.data, cell.length, &number) && text_is_rounded(cell, number))
        return "set \"allow_rounding\" to round it, ";
    return "";
}

static enum status refuse_value(struct text_reader *reader, const struct text_faults *faults,
                                struct arena *scratch, struct error *err)
{
    const struct text_column *column = faults->column;
    struct text_cell cell = faults->first;
    char value[sizeof err->value];
    error_copy_text(value, sizeof value, cell.data, cell.length);
    if (utf8_valid_prefix(cell.data, cell.length) < cell.length)
        text_refuse_bytes(cell.data, cell.length, err);
    else
        error_set(err, STATUS_BAD_VALUE,
                  arena_printf(scratch,
                               "PUT the dataset to infer its types again, declare a type that fits "
                               "(STRING always does) in \"schema\", %sor set the option "
                               "\"on_error\" to \"null\" or \"skip\".",
                               advice_for(column, text_cell_trim(cell))),
                  "value \"%s\" does not fit the type %.100s of column \"%.100s\"", value,
                  type_name(scratch, column->type), column->name);
    memcpy(err->value, value, sizeof value);
    error_copy_text(err->column_name, sizeof err->column_name, column->name, strlen(column->name));
    /* A value with escapes was copied elsewhere. */
    size_t at = (uintptr_t)cell.data - (uintptr_t)reader->chunk.data;
    if (at >= reader->chunk.length)
        at = reader->settings->syntax->row_start(reader, cell.origin & ~CELL_QUOTED);
    return text_locate(reader, at, err);
}

enum status text_read(void *state, int column, const struct row_choice *choice,
                      struct arena *scratch, struct vector *out, struct error *err)
{
    struct text_reader *reader = state;
    const uint32_t *chosen = choice->rows ? choice->rows : all_rows;
    uint32_t rows[BATCH_ROWS];
    for (uint32_t i = 0; i < choice->count; i++)
        rows[i] = choice->first_row + chosen[i];
    for (uint32_t i = 0; reader->kept && i < choice->count; i++)
        rows[i] = reader->kept[rows[i]];
    struct text_faults faults = {0};
    TRY(reader->settings->syntax->decode(reader, column, rows, choice->count, scratch, &faults, out,
                                         err));
    if (faults.count && reader->settings->on_error == ON_ERROR_FAIL && !reader->setup.sampling)
        return refuse_value(reader, &faults, scratch, err);
    reader->setup.counts->bad_rows += faults.count;
    return STATUS_OK;
}
