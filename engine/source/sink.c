/* engine/source/sink.c: tasks encode pieces side by side, and whichever finishes the piece that is
 * next in order appends it, so that writing overlaps encoding. */
#include "engine/source/sink.h"

#include <pthread.h>
#include <unistd.h>

#include "base/disposal.h"
#include "base/fields.h"

/* What one task made. */
struct piece {
    bool is_ready;
    struct buffer bytes; /* Text, or pointers to row groups. */
};

struct sink_format {
    enum status (*begin)(struct sink *sink, struct error *err);
    enum status (*encode)(struct sink *sink, int lane, const struct batch *batches, size_t count,
                          struct buffer *piece, struct error *err);
    enum status (*append)(struct sink *sink, struct buffer *piece, struct error *err);
    /* These two are optional. */
    void (*discard)(struct buffer *piece);
    enum status (*finish)(struct sink *sink, struct error *err);
};

struct sink {
    const struct sink_format *format;
    const struct sink_options *options;
    struct work *work;
    struct arena *arena;
    struct schema schema;
    const char *path; /* Set once the file is ours to remove. */
    struct output *output;
    size_t piece_rows;
    const struct text_encoder *text;
    struct parquet_writer *writer;
    struct parquet_encoder **encoders; /* By lane. */
};

static enum status text_append(struct sink *sink, struct buffer *piece, struct error *err)
{
    TRY(buffer_status(piece, err));
    return piece->length ? output_write(sink->output, piece->data, piece->length, err) : STATUS_OK;
}

static enum status text_begin(struct sink *sink, enum text_form form, struct error *err)
{
    const struct sink_options *options = sink->options;
    struct text_style style = {
        .form = form, .delimiter = options->delimiter, .time_zone = options->time_zone};
    sink->text = text_encoder_create(sink->arena, sink->schema, &style);
    sink->piece_rows = text_rows_per_task(sink->schema);
    struct buffer header = {0};
    if (!options->omits_header)
        text_encode_header(sink->text, &header);
    enum status status = text_append(sink, &header, err);
    buffer_free(&header);
    return status;
}

static enum status csv_begin(struct sink *sink, struct error *err)
{
    return text_begin(sink, TEXT_CSV, err);
}

static enum status json_begin(struct sink *sink, struct error *err)
{
    return text_begin(sink, TEXT_JSON_LINES, err);
}

static enum status text_encode(struct sink *sink, __attribute__((unused)) int lane,
                               const struct batch *batches, size_t count, struct buffer *piece,
                               struct error *err)
{
    return text_encode_rows(sink->text, batches, count, piece, err);
}

static enum status csv_encode(struct sink *sink, int lane, const struct batch *batches,
                              size_t count, struct buffer *piece, struct error *err)
{
    if (text_find_lone_blanks(sink->schema, batches, count) & LONE_EMPTY)
        return error_set(err, STATUS_BAD_VALUE, LONE_BLANKS_HINT,
                         "an empty string would read back as NULL from a CSV file whose only "
                         "column is \"%s\"",
                         sink->schema.items->name);
    return text_encode(sink, lane, batches, count, piece, err);
}

static enum status parquet_begin(struct sink *sink, struct error *err)
{
    sink->schema = schema_with_unique_names(sink->arena, sink->schema);
    sink->piece_rows = PARQUET_GROUP_ROWS;
    sink->encoders = NEW_ARRAY(sink->arena, struct parquet_encoder *, work_lane_count(sink->work));
    TRY(parquet_check(sink->schema, &sink->options->parquet, err));
    return parquet_writer_create(&sink->work->memory, sink->schema, &sink->options->parquet,
                                 sink->output, &sink->writer, err);
}

static enum status parquet_encode(struct sink *sink, int lane, const struct batch *batches,
                                  size_t count, struct buffer *piece, struct error *err)
{
    struct parquet_encoder **encoder = &sink->encoders[lane];
    if (!*encoder)
        TRY(parquet_encoder_create(&sink->work->memory, sink->schema, &sink->options->parquet,
                                   encoder, err));
    for (size_t i = 0; i < count; i++) {
        work_yield(sink->work);
        TRY(work_check(sink->work, err));
        TRY(parquet_encoder_add(*encoder, &batches[i], err));
        if (i + 1 < count && !parquet_encoder_is_full(*encoder))
            continue;
        struct parquet_group *group;
        if (!buffer_reserve(piece, sizeof group))
            return buffer_status(piece, err);
        TRY(parquet_encoder_finish(*encoder, &group, err));
        buffer_append(piece, &group, sizeof group);
    }
    return STATUS_OK;
}

static enum status parquet_append(struct sink *sink, struct buffer *piece, struct error *err)
{
    struct parquet_group **groups = (struct parquet_group **)piece->data;
    for (size_t i = 0; i < piece->length / sizeof *groups; i++) {
        struct parquet_group *group = groups[i];
        groups[i] = NULL;
        TRY(parquet_writer_append(sink->writer, group, err));
    }
    return STATUS_OK;
}

static void parquet_discard(struct buffer *piece)
{
    struct parquet_group **groups = (struct parquet_group **)piece->data;
    for (size_t i = 0; i < piece->length / sizeof *groups; i++)
        parquet_group_destroy(groups[i]);
}

static enum status parquet_finish(struct sink *sink, struct error *err)
{
    return parquet_writer_finish(sink->writer, err);
}

const char *const sink_format_names[] = {"parquet", "csv", "json", NULL};
static const struct sink_format formats[] = {
    {parquet_begin, parquet_encode, parquet_append, parquet_discard, parquet_finish},
    {csv_begin, csv_encode, text_append},
    {json_begin, text_encode, text_append},
};

static enum status open_output(struct sink *sink, const char *path, struct buffer *buffer,
                               struct error *err)
{
    int choice;
    TRY(field_choose("the format to write", sink->options->format, sink_format_names, &choice,
                     err));
    sink->format = &formats[choice];
    if (path)
        TRY(output_create(path, &sink->output, err));
    else
        sink->output = output_to_buffer(buffer);
    sink->path = path;
    return sink->format->begin(sink, err);
}

enum status sink_begin(struct work *work, struct schema schema, const struct sink_options *options,
                       const char *path, struct buffer *buffer, struct sink **out,
                       struct error *err)
{
    struct arena *arena = arena_create(&work->memory);
    struct sink *sink = NEW(arena, struct sink);
    *sink = (struct sink){.options = options, .work = work, .arena = arena, .schema = schema};
    enum status status = open_output(sink, path, buffer, err);
    if (status == STATUS_OK)
        *out = sink;
    else
        sink_abort(sink);
    return status;
}

struct int_list batches_cut(struct arena *arena, struct batch_list batches, size_t run_rows)
{
    struct int_list cuts = {0};
    LIST_PUSH(arena, &cuts, 0);
    size_t rows = 0;
    for (int i = 0; i < batches.count; i++) {
        rows += batches.items[i].row_count;
        if (rows >= run_rows || i + 1 == batches.count) {
            LIST_PUSH(arena, &cuts, i + 1);
            rows = 0;
        }
    }
    return cuts;
}

struct writing {
    struct sink *sink;
    struct batch_list batches;
    struct int_list cuts;
    struct piece *pieces;  /* One more than there are tasks, which is never ready. */
    pthread_mutex_t mutex; /* Guards is_ready and the rest. */
    size_t next_piece;
    bool is_appending; /* It stays set after a failure, so that nothing more is written. */
};

static void release_piece(const struct sink *sink, struct piece *piece)
{
    if (sink->format->discard)
        sink->format->discard(&piece->bytes);
    buffer_free(&piece->bytes);
}

static enum status write_piece(void *state, size_t task, int lane, struct error *err)
{
    struct writing *writing = state;
    struct sink *sink = writing->sink;
    const int *cut = &writing->cuts.items[task];
    struct piece *piece = &writing->pieces[task];
    /* Filled apart from the list, where it shares a cache line with another lane's. */
    struct buffer bytes = {.account = &sink->work->memory};
    enum status status = sink->format->encode(sink, lane, writing->batches.items + cut[0],
                                              cut[1] - cut[0], &bytes, err);
    piece->bytes = bytes;
    TRY(status);
    pthread_mutex_lock(&writing->mutex);
    piece->is_ready = true;
    while (!writing->is_appending && (piece = &writing->pieces[writing->next_piece])->is_ready) {
        writing->is_appending = true;
        pthread_mutex_unlock(&writing->mutex);
        TRY(sink->format->append(sink, &piece->bytes, err));
        release_piece(sink, piece);
        pthread_mutex_lock(&writing->mutex);
        writing->is_appending = false;
        writing->next_piece++;
    }
    pthread_mutex_unlock(&writing->mutex);
    return STATUS_OK;
}

enum status sink_write(struct sink *sink, struct batch_list batches, struct error *err)
{
    struct arena_mark mark = arena_mark(sink->arena);
    struct writing writing = {.sink = sink,
                              .batches = batches,
                              .cuts = batches_cut(sink->arena, batches, sink->piece_rows),
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    writing.pieces = NEW_ARRAY(sink->arena, struct piece, writing.cuts.count);
    enum status status = work_run(sink->work, writing.cuts.count - 1, write_piece, &writing, err);
    for (int i = 0; i < writing.cuts.count; i++)
        release_piece(sink, &writing.pieces[i]);
    arena_rewind(sink->arena, mark);
    return status;
}

enum status sink_commit(struct sink *sink, int64_t *bytes, struct error *err)
{
    enum status status = sink->format->finish ? sink->format->finish(sink, err) : STATUS_OK;
    if (status == STATUS_OK && sink->path)
        status = output_sync(sink->output, err);
    if (status == STATUS_OK) {
        *bytes = output_bytes(sink->output);
        sink->path = NULL;
    }
    sink_abort(sink);
    return status;
}

void sink_abort(struct sink *sink)
{
    if (!sink)
        return;
    for (int i = 0; sink->encoders && i < work_lane_count(sink->work); i++)
        parquet_encoder_destroy(sink->encoders[i]);
    parquet_writer_destroy(sink->writer);
    output_destroy(sink->output);
    if (sink->path)
        dispose_of_path(sink->path);
    arena_destroy(sink->arena);
}
