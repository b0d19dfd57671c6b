/* api/rows.c: turns a query's rows into a reply. The runner encodes them, in parallel, into pieces
 * that the HTTP thread then sends as they lie. A reply that is too large for that is put together
 * in a spill file. Either way it is whole before its first byte is sent. */
#include <stdio.h>

#include "api/exchange.h"
#include "engine/function/render.h"
#include "engine/query/write.h"
#include "engine/storage/spill.h"

#define LINK_BYTES 192
/* Rows are encoded in portions of this share of the memory budget. Text may be far longer. */
#define PORTION_SHARE 64
#define PARQUET_PORTION_SHARE 8
/* Pieces stay in memory while there is room for this many times as much again. */
#define ROOM_FACTOR 4
#define FILE_BLOCK_BYTES (64 * KIB)

/* Both are in the order of enum result_format. */
static const char *const format_names[] = {"json",    "objects", "ndjson", "csv",
                                           "parquet", "xlsx",    "table",  NULL};
static const char *const content_types[] = {
    "application/json",
    "application/json",
    "application/x-ndjson",
    "text/csv; charset=utf-8",
    "application/vnd.apache.parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "text/plain; charset=utf-8"};

struct rows_delivery {
    struct delivery delivery;
    struct presentation presentation;
    char job_id[JOB_ID_BYTES];
    char next[LINK_BYTES]; /* The path of the next page, or empty. */
    struct arena *arena;
    struct pieces LIST_OF(struct buffer) pieces;
    struct spill_file file; /* What comes before the pieces. */
    int sent_pieces;        /* How far read_pieces has come, */
    size_t sent_bytes;      /* and how far into the next one. */
};

/* The first of the types in Accept that is one of ours. */
static enum result_format accepted_format(const char *accept)
{
    static const struct {
        const char *word;
        enum result_format format;
    } words[] = {{"application/json", FORMAT_JSON},
                 {"text/csv", FORMAT_CSV},
                 {"ndjson", FORMAT_NDJSON},
                 {"parquet", FORMAT_PARQUET}};
    enum result_format format = FORMAT_JSON;
    const char *first = NULL;
    for (size_t i = 0; accept && i < COUNT_OF(words); i++) {
        const char *found = strcasestr(accept, words[i].word);
        if (found && (!first || found < first)) {
            first = found;
            format = words[i].format;
        }
    }
    return format;
}

enum status request_presentation(struct exchange *exchange, struct error *err)
{
    struct presentation *presentation = &exchange->presentation;
    int format = accepted_format(request_header(exchange, MHD_HTTP_HEADER_ACCEPT)), quoted = false;
    TRY(request_choice(exchange, "format", format_names, &format, err));
    TRY(request_choice(exchange, "big_numbers", (const char *[]){"number", "string", NULL}, &quoted,
                       err));
    *presentation = (struct presentation){format, quoted};
    TRY(request_integer(exchange, "offset", 0, &presentation->offset, err));
    return request_integer(exchange, "page_size", 1, &presentation->page_size, err);
}

static void append_string(struct buffer *out, const char *before, const char *text)
{
    buffer_append_text(out, before);
    text_append_json_string(out, text, strlen(text));
}

static void append_number(struct buffer *out, const char *before, int64_t number, int scale)
{
    char digits[RENDER_MAX_BYTES];
    buffer_append_text(out, before);
    buffer_append(out, digits, render_decimal(number, scale, digits));
}

static void append_names(struct buffer *out, const char *before, struct name_list names)
{
    buffer_append_text(out, before);
    for (int i = 0; i < names.count; i++)
        append_string(out, i ? "," : "", names.items[i]);
    buffer_append_char(out, ']');
}

static void write_json_head(const struct rows_delivery *rows, const struct result *result,
                            struct arena *arena, struct buffer *out)
{
    append_string(out, "{\"job\":", rows->job_id);
    buffer_append_text(out, ",\"columns\":[");
    for (int i = 0; i < result->schema.count; i++) {
        append_string(out, i ? ",{\"name\":" : "{\"name\":", result->schema.items[i].name);
        append_string(out, ",\"type\":", type_name(arena, result->schema.items[i].type));
        buffer_append_char(out, '}');
    }
    buffer_append_text(out, "],\"rows\":[");
}

static void write_json_tail(const struct rows_delivery *rows, const struct result *result,
                            int64_t total_rows, int64_t elapsed_ns, struct buffer *out)
{
    append_number(out, "],\"row_count\":", total_rows, 0);
    if (rows->next[0])
        append_string(out, ",\"next\":", rows->next);
    append_number(out, ",\"stats\":{\"elapsed_ms\":", elapsed_ns / 1000, 3);
    append_number(out, ",\"rows_scanned\":", result->rows_scanned, 0);
    append_number(out, ",\"bytes_scanned\":", result->bytes_scanned, 0);
    append_number(out, ",\"files_scanned\":", result->files_scanned, 0);
    append_number(out, ",\"bad_rows\":", result->bad_rows, 0);
    append_names(out, ",\"indexes_used\":[", result->indexes_used);
    if (result->unknown_columns.count)
        append_names(out, ",\"unknown_columns\":[", result->unknown_columns);
    buffer_append_text(out, "}}\n");
}

/* Adds that many empty pieces, and returns the first. Earlier ones may move. */
static struct buffer *add_pieces(struct rows_delivery *rows, int count)
{
    for (int i = 0; i < count; i++)
        LIST_PUSH(rows->arena, &rows->pieces, (struct buffer){.account = rows->arena->account});
    return rows->pieces.items + rows->pieces.count - count;
}

/* Moves the pieces' bytes to the file, if memory is short or the file has been begun. */
static enum status spill_pieces(struct rows_delivery *rows, struct error *err)
{
    size_t bytes = 0;
    for (int i = 0; i < rows->pieces.count; i++) {
        TRY(buffer_status(&rows->pieces.items[i], err));
        bytes += rows->pieces.items[i].capacity;
    }
    if (!spill_is_possible() || (!rows->file.bytes && memory_has_room(ROOM_FACTOR * bytes)))
        return STATUS_OK;
    for (int i = 0; i < rows->pieces.count; i++) {
        struct buffer *piece = &rows->pieces.items[i];
        TRY(spill_append(&rows->file, piece->data, piece->length, NULL, err));
        buffer_free(piece);
    }
    /* A writer of one buffer goes on using the first. */
    rows->pieces.count = 1;
    return STATUS_OK;
}

struct buffer *rows_add_piece(const struct rows_writer *writer)
{
    return add_pieces(writer->delivery, 1);
}

struct encoding {
    const struct rows_writer *writer;
    struct piece_encoder encoder;
    int64_t done_rows;
    /* Of the portion at hand. */
    struct batch_list batches;
    struct int_list cuts;
    int64_t *first_rows;
    struct buffer *pieces;
};

static enum status encode_piece(void *state, size_t task, int lane, struct error *err)
{
    const struct encoding *encoding = state;
    const int *cut = &encoding->cuts.items[task];
    struct batch_list batches = {encoding->batches.items + cut[0], cut[1] - cut[0]};
    /* Filled apart from the list, where it shares a cache line with another lane's. */
    struct buffer piece = encoding->pieces[task];
    enum status status = encoding->encoder.encode(encoding->encoder.state, batches,
                                                  encoding->first_rows[cut[0]], lane, &piece, err);
    encoding->pieces[task] = piece;
    return status == STATUS_OK ? buffer_status(&piece, err) : status;
}

static enum status encode_portion(void *state, struct batch_list batches, struct error *err)
{
    struct encoding *encoding = state;
    const struct rows_writer *writer = encoding->writer;
    encoding->batches = batches;
    int64_t start_row = encoding->done_rows;
    encoding->first_rows = NEW_ARRAY(writer->arena, int64_t, batches.count + 1);
    for (int i = 0; i < batches.count; i++) {
        encoding->first_rows[i] = encoding->done_rows;
        encoding->done_rows += (int64_t)batches.items[i].row_count;
    }
    size_t task_rows = work_task_size(writer->work, (size_t)(encoding->done_rows - start_row),
                                      BATCH_ROWS, text_rows_per_task(writer->result->schema));
    encoding->cuts = batches_cut(writer->arena, batches, task_rows);
    int task_count = encoding->cuts.count - 1;
    encoding->pieces = add_pieces(writer->delivery, task_count);
    TRY(work_run(writer->work, task_count, encode_piece, encoding, err));
    for (int i = 0; i < task_count && encoding->encoder.accept; i++)
        TRY(encoding->encoder.accept(encoding->encoder.state, &encoding->pieces[i], err));
    return spill_pieces(writer->delivery, err);
}

enum status rows_encode(const struct rows_writer *writer, struct piece_encoder encoder,
                        struct error *err)
{
    return rows_visit(writer->result->rows, memory_budget_bytes() / PORTION_SHARE, encode_portion,
                      &(struct encoding){writer, encoder}, err);
}

struct text_encoding {
    const struct text_encoder *encoder;
    struct schema schema;
    enum result_format format;
    atomic_uint lone_blanks;
};

static enum status encode_text(void *state, struct batch_list batches, int64_t first_row,
                               __attribute__((unused)) int lane, struct buffer *piece,
                               struct error *err)
{
    struct text_encoding *text = state;
    if (text->format == FORMAT_CSV)
        text->lone_blanks |= text_find_lone_blanks(text->schema, batches.items, batches.count);
    if (text->lone_blanks == (LONE_NULL | LONE_EMPTY))
        return error_set(err, STATUS_BAD_VALUE, LONE_BLANKS_HINT,
                         "an empty string cannot be told from NULL in CSV whose only column is "
                         "\"%.200s\", and the result has both",
                         text->schema.items->name);
    TRY(text_encode_rows(text->encoder, batches.items, batches.count, piece, err));
    /* In an array, every row comes with a comma before it. */
    if (text->format <= FORMAT_OBJECTS && first_row == 0 && piece->length > 0)
        memmove(piece->data, piece->data + 1, --piece->length);
    return STATUS_OK;
}

static enum status write_text(const struct rows_writer *writer, int64_t total_rows,
                              int64_t elapsed_ns, struct error *err)
{
    static const enum text_form forms[] = {TEXT_JSON_ARRAYS, TEXT_JSON_OBJECTS, TEXT_JSON_LINES,
                                           TEXT_CSV};
    const struct rows_delivery *rows = writer->delivery;
    const struct result *result = writer->result;
    enum result_format format = rows->presentation.format;
    struct text_style style = {forms[format], rows->presentation.quotes_big_numbers,
                               .time_zone = result->time_zone};
    struct text_encoding text = {text_encoder_create(writer->arena, result->schema, &style),
                                 result->schema, format};
    struct buffer *head = rows_add_piece(writer);
    text_encode_header(text.encoder, head);
    if (format == FORMAT_JSON)
        write_json_head(rows, result, writer->arena, head);
    else if (format == FORMAT_OBJECTS)
        buffer_append_text(head, "[");
    TRY(rows_encode(writer, (struct piece_encoder){encode_text, .state = &text}, err));
    if (format == FORMAT_JSON)
        write_json_tail(rows, result, total_rows, elapsed_ns, rows_add_piece(writer));
    else if (format == FORMAT_OBJECTS)
        buffer_append_text(rows_add_piece(writer), "]\n");
    return STATUS_OK;
}

struct parquet_reply {
    struct rows_delivery *rows;
    struct sink *sink;
};

static enum status encode_parquet(void *state, struct batch_list batches, struct error *err)
{
    const struct parquet_reply *reply = state;
    TRY(sink_write(reply->sink, batches, err));
    return spill_pieces(reply->rows, err);
}

static enum status write_parquet(const struct rows_writer *writer, struct error *err)
{
    struct sink_options options = {.format = "parquet"};
    struct parquet_reply reply = {writer->delivery};
    int64_t bytes;
    TRY(sink_begin(writer->work, writer->result->schema, &options, NULL, rows_add_piece(writer),
                   &reply.sink, err));
    if (rows_visit(writer->result->rows, memory_budget_bytes() / PARQUET_PORTION_SHARE,
                   encode_parquet, &reply, err) == STATUS_OK)
        return sink_commit(reply.sink, &bytes, err);
    sink_abort(reply.sink);
    return err->code;
}

static void link_next_page(struct rows_delivery *rows, int64_t total_rows)
{
    const struct presentation *page = &rows->presentation;
    if (page->page_size && page->page_size < total_rows - page->offset)
        snprintf(rows->next, sizeof rows->next,
                 "/v1/jobs/%s/result?page_size=%ld&offset=%ld&format=%s%s", rows->job_id,
                 page->page_size, page->offset + page->page_size, format_names[page->format],
                 page->quotes_big_numbers ? "&big_numbers=string" : "");
}

static void clear(struct delivery *delivery)
{
    struct rows_delivery *rows = (struct rows_delivery *)delivery;
    for (; rows->pieces.count > 0; rows->pieces.count--)
        buffer_free(&rows->pieces.items[rows->pieces.count - 1]);
    spill_discard(&rows->file);
    arena_destroy(rows->arena);
    rows->arena = NULL;
    rows->pieces = (struct pieces){0};
}

static enum status deliver(struct delivery *delivery, struct job *job, const struct result *result,
                           int64_t total_rows, int64_t elapsed_ns, struct error *err)
{
    struct rows_delivery *rows = (struct rows_delivery *)delivery;
    if (!rows->job_id[0])
        memcpy(rows->job_id, job->id, JOB_ID_BYTES);
    link_next_page(rows, total_rows);
    rows->arena = arena_create(&job->work.memory);
    struct rows_writer writer = {&job->work, job->arena, result, rows};
    enum status status;
    if (rows->presentation.format <= FORMAT_CSV)
        status = write_text(&writer, total_rows, elapsed_ns, err);
    else if (rows->presentation.format == FORMAT_PARQUET)
        status = write_parquet(&writer, err);
    else if (rows->presentation.format == FORMAT_XLSX)
        status = xlsx_write(&writer, err);
    else
        status = aligned_table_write(&writer, total_rows, err);
    if (status == STATUS_OK)
        status = spill_pieces(rows, err);
    if (status != STATUS_OK)
        clear(delivery);
    return status;
}

struct delivery *rows_delivery_create(const struct presentation *presentation, const char *job_id)
{
    struct rows_delivery *rows = memory_alloc_small(NULL, sizeof *rows);
    *rows = (struct rows_delivery){{deliver, clear}, *presentation};
    if (job_id)
        memcpy(rows->job_id, job_id, JOB_ID_BYTES);
    return &rows->delivery;
}

static void release_sent(void *state)
{
    struct job *job = state;
    clear(job->delivery);
    job_release(job);
}

static ssize_t read_spilled(void *state, uint64_t offset, char *data, size_t room)
{
    const struct job *job = state;
    const struct spill_file *file = &((struct rows_delivery *)job->delivery)->file;
    size_t bytes = MIN(room, file->bytes - offset);
    struct error err;
    return spill_read(file, offset, bytes, data, &err) == STATUS_OK
               ? (ssize_t)bytes
               : MHD_CONTENT_READER_END_WITH_ERROR;
}

static ssize_t read_pieces(void *state, __attribute__((unused)) uint64_t offset, char *data,
                           size_t room)
{
    struct rows_delivery *rows = (struct rows_delivery *)((struct job *)state)->delivery;
    while (rows->sent_bytes == rows->pieces.items[rows->sent_pieces].length) {
        rows->sent_pieces++;
        rows->sent_bytes = 0;
    }
    const struct buffer *piece = &rows->pieces.items[rows->sent_pieces];
    size_t bytes = MIN(room, piece->length - rows->sent_bytes);
    memcpy(data, piece->data + rows->sent_bytes, bytes);
    rows->sent_bytes += bytes;
    return (ssize_t)bytes;
}

static struct MHD_Response *create_response(struct exchange *exchange, struct job *job)
{
    struct arena *arena = exchange->arena;
    const struct rows_delivery *rows = (struct rows_delivery *)job->delivery;
    int count = rows->pieces.count;
    struct MHD_IoVec *parts = NEW_ARRAY(arena, struct MHD_IoVec, count);
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        parts[i] = (struct MHD_IoVec){rows->pieces.items[i].data, rows->pieces.items[i].length};
        bytes += parts[i].iov_len;
    }
    if (!rows->file.bytes && bytes <= SMALL_REPLY_BYTES) {
        /* In one piece it leaves with the headers, in one system call. */
        char *whole = arena_alloc(arena, bytes), *end = whole;
        for (int i = 0; i < count; i++)
            if (parts[i].iov_len)
                end = mempcpy(end, parts[i].iov_base, parts[i].iov_len);
        clear(job->delivery);
        return MHD_create_response_from_buffer(bytes, whole, MHD_RESPMEM_MUST_COPY);
    }
    struct reply_source source = {rows->file.bytes + bytes,
                                  rows->file.bytes ? read_spilled : read_pieces, release_sent, job};
    enum result_format format = rows->presentation.format;
    bool is_packed = format == FORMAT_PARQUET || format == FORMAT_XLSX;
    enum coding coding = is_packed ? CODING_NONE : request_coding(exchange, source.bytes);
    struct MHD_Response *response;
    if (coding != CODING_NONE)
        response = compressed_response(coding, source);
    else if (rows->file.bytes)
        response = MHD_create_response_from_callback(source.bytes, FILE_BLOCK_BYTES, read_spilled,
                                                     job, release_sent);
    else
        response = MHD_create_response_from_iovec(parts, count, release_sent, job);
    if (response)
        job_retain(job);
    return response;
}

enum status reply_rows(struct exchange *exchange, struct job *job, struct error *err)
{
    const struct rows_delivery *rows = (struct rows_delivery *)job->delivery;
    struct MHD_Response *response = create_response(exchange, job);
    if (response && rows->next[0])
        MHD_add_response_header(response, "Link",
                                arena_printf(exchange->arena, "<%s>; rel=\"next\"", rows->next));
    if (response && rows->presentation.format == FORMAT_XLSX)
        MHD_add_response_header(response, "Content-Disposition",
                                "attachment; filename=result.xlsx");
    return reply_send(exchange, MHD_HTTP_OK, content_types[rows->presentation.format], response,
                      err);
}
