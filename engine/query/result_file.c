/* engine/query/result_file.c: saves and loads results.
 *
 *     | batch | batch | ... | footer, as JSON | the footer's size, 8 bytes |
 *
 * A batch is packed (engine/vector/pack.h) into one zstd frame with a checksum. */
#include "engine/query/result_file.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/disposal.h"
#include "base/json.h"
#include "engine/function/calendar.h"
#include "engine/query/write.h"
#include "engine/sql/schema.h"
#include "engine/vector/pack.h"

#define COMPRESSION_LEVEL (-3)
#define BATCHES_PER_WAVE 64
#define WAVE_SHARE 16 /* Of the memory budget. */

struct saving {
    struct work *work;
    const struct rows *rows;
    size_t first_batch;
    struct buffer frames[BATCHES_PER_WAVE];
    struct output *output;
    json_t *batches; /* [rows, bytes] for each. */
};

static enum status pack_batch(void *state, size_t task, __attribute__((unused)) int lane,
                              struct error *err)
{
    struct saving *saving = state;
    struct arena *scratch = arena_create(&saving->work->memory);
    struct buffer plain = {.account = &saving->work->memory}, *frame = &saving->frames[task];
    struct batch batch;
    if (rows_read(saving->rows, saving->first_batch + task, scratch, &batch, err) != STATUS_OK) {
        arena_destroy(scratch);
        return err->code;
    }
    batch_pack(scratch, &batch, &plain);
    frame->account = plain.account;
    frame->length = 0;
    size_t room = ZSTD_compressBound(plain.length);
    ZSTD_CCtx *context = ZSTD_createCCtx();
    frame->failed |= plain.failed || !context;
    if (!frame->failed && buffer_reserve(frame, room)) {
        ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
        ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
        size_t bytes = ZSTD_compress2(context, frame->data, room, plain.data, plain.length);
        frame->failed = ZSTD_isError(bytes);
        frame->length = frame->failed ? 0 : bytes;
    }
    ZSTD_freeCCtx(context);
    buffer_free(&plain);
    arena_destroy(scratch);
    return buffer_status(frame, err);
}

static enum status write_batches(struct saving *saving, int64_t most_bytes, struct error *err)
{
    size_t total = rows_batch_count(saving->rows);
    size_t fitting =
        memory_budget_bytes() / WAVE_SHARE / BATCH_ROWS / rows_width_bytes(saving->rows);
    size_t wave = MIN(fitting + 1, BATCHES_PER_WAVE);
    for (; saving->first_batch < total; saving->first_batch += wave) {
        size_t count = MIN(total - saving->first_batch, wave);
        TRY(work_run(saving->work, count, pack_batch, saving, err));
        for (size_t i = 0; i < count; i++) {
            const struct buffer *frame = &saving->frames[i];
            if (output_bytes(saving->output) + (int64_t)frame->length > most_bytes)
                return error_set(err, STATUS_DISK_FULL,
                                 "Fetch the rows in one reply, write them with \"output\", or "
                                 "raise --result-space.",
                                 "the space for kept results is used up");
            TRY(output_write(saving->output, frame->data, frame->length, err));
            int row_count = (int)rows_batch_length(saving->rows, saving->first_batch + i);
            json_array_append_new(saving->batches,
                                  json_pack("[iI]", row_count, (json_int_t)frame->length));
        }
    }
    return STATUS_OK;
}

static enum status write_footer(struct saving *saving, const struct result *result,
                                struct error *err)
{
    struct arena *arena = arena_create(NULL);
    json_t *footer =
        json_pack("{si so sO ss* s[IIII] so so}", "version", PACK_VERSION, "columns",
                  schema_to_json(arena, result->schema), "batches", saving->batches, "time_zone",
                  result->time_zone ? time_zone_name(result->time_zone) : NULL, "counts",
                  (json_int_t)result->rows_scanned, (json_int_t)result->bytes_scanned,
                  (json_int_t)result->files_scanned, (json_int_t)result->bad_rows, "indexes_used",
                  names_to_json(result->indexes_used), "unknown_columns",
                  names_to_json(result->unknown_columns));
    char *text = json_dumps(footer, JSON_COMPACT);
    json_release(footer);
    arena_destroy(arena);
    if (!text)
        return error_set(err, STATUS_OUT_OF_MEMORY, NULL, "could not describe the result");
    int64_t bytes = (int64_t)strlen(text);
    enum status status = output_write(saving->output, text, bytes, err);
    free(text);
    TRY(status);
    TRY(output_write(saving->output, &bytes, sizeof bytes, err));
    return output_sync(saving->output, err);
}

enum status result_save(struct work *work, const struct result *result, const char *path,
                        int64_t most_bytes, int64_t *bytes, struct error *err)
{
    struct saving saving = {.work = work, .rows = result->rows};
    TRY(output_create(path, &saving.output, err));
    saving.batches = json_array();
    enum status status = write_batches(&saving, most_bytes, err);
    if (status == STATUS_OK)
        status = write_footer(&saving, result, err);
    *bytes = output_bytes(saving.output);
    for (size_t i = 0; i < BATCHES_PER_WAVE; i++)
        buffer_free(&saving.frames[i]);
    json_release(saving.batches);
    output_destroy(saving.output);
    if (status != STATUS_OK)
        dispose_of_path(path);
    return status;
}

struct loading {
    struct work *work;
    struct file *file;
    struct arena *scratch;
    json_t *footer;
    struct result *result;
};

static enum status damaged(struct error *err)
{
    return error_set(err, STATUS_RESULT_GONE, "Run the query again.",
                     "the file that kept the result is damaged");
}

static enum status read_range(struct loading *loading, int64_t offset, int64_t bytes, char **data,
                              struct error *err)
{
    if (offset < 0 || bytes < 0 || bytes > file_stat_of(loading->file)->bytes - offset)
        return damaged(err);
    if (!(*data = arena_try_alloc(loading->scratch, bytes, 1, err)))
        return err->code;
    return file_read(loading->file, offset, bytes, *data, err);
}

static enum status read_footer(struct loading *loading, struct error *err)
{
    struct result *result = loading->result;
    char *data = NULL;
    int64_t end = file_stat_of(loading->file)->bytes - 8;
    TRY(read_range(loading, end, 8, &data, err));
    int64_t bytes = (int64_t)(load_u64(data) & INT64_MAX);
    TRY(read_range(loading, end - bytes, bytes, &data, err));
    const json_t *footer = loading->footer = json_loadb(data, bytes, 0, NULL);
    if (json_unpack(field_get(footer, "counts"), "[IIII]", &result->rows_scanned,
                    &result->bytes_scanned, &result->files_scanned, &result->bad_rows) != 0)
        return damaged(err);
    if (field_integer(footer, "version") != PACK_VERSION)
        return error_set(err, STATUS_RESULT_GONE, "Run the query again.",
                         "the result was kept by another version of lakedex");
    result->indexes_used = names_from_json(result->arena, field_get(footer, "indexes_used"));
    result->unknown_columns = names_from_json(result->arena, field_get(footer, "unknown_columns"));
    if (field_text(footer, "time_zone"))
        TRY(time_zone_find(field_text(footer, "time_zone"), &result->time_zone, err));
    /* Unlike a dataset's, a result's column names may repeat or be empty. */
    for (size_t i = 0; i < json_array_size(field_get(footer, "columns")); i++) {
        const json_t *column = json_array_get(field_get(footer, "columns"), i);
        struct field field = {arena_strdup(result->arena, field_text(column, "name"))};
        TRY(sql_parse_type(result->arena, field_text(column, "type"), &field.type, err));
        LIST_PUSH(result->arena, &result->schema, field);
    }
    result->rows = rows_for_schema(loading->work, result->arena, result->schema);
    return STATUS_OK;
}

/* Adds a batch's rows from `first` up to `end`. */
static enum status read_batch(struct loading *loading, int64_t offset, int64_t bytes,
                              uint32_t row_count, uint32_t first, uint32_t end, struct error *err)
{
    struct arena *scratch = loading->scratch;
    struct schema schema = loading->result->schema;
    char *frame = NULL;
    arena_reset(scratch);
    TRY(work_check(loading->work, err));
    TRY(read_range(loading, offset, bytes, &frame, err));
    unsigned long long plain_bytes = ZSTD_getFrameContentSize(frame, bytes);
    if (plain_bytes >= ZSTD_CONTENTSIZE_ERROR)
        return damaged(err);
    char *plain = arena_try_alloc(scratch, plain_bytes, 1, err);
    if (!plain)
        return err->code;
    if (ZSTD_decompress(plain, plain_bytes, frame, bytes) != plain_bytes)
        return damaged(err);
    struct batch batch = {end - first, schema.count,
                          NEW_ARRAY(scratch, struct vector, schema.count)};
    const char *cursor = plain;
    for (int i = 0; i < schema.count; i++) {
        struct vector whole = vector_unpack(scratch, &cursor, schema.items[i].type, row_count);
        batch.columns[i] = vector_slice(scratch, &whole, first);
    }
    return rows_add(loading->result->rows, &(struct lane){.scratch = scratch}, &batch, NULL, 0,
                    err);
}

static enum status read_rows(struct loading *loading, int64_t first_row, int64_t end_row,
                             int64_t *total_rows, struct error *err)
{
    TRY(read_footer(loading, err));
    int64_t row = 0, offset = 0;
    size_t i;
    json_t *entry;
    json_array_foreach (field_get(loading->footer, "batches"), i, entry) {
        int64_t row_count = json_integer_value(json_array_get(entry, 0));
        int64_t bytes = json_integer_value(json_array_get(entry, 1));
        int64_t first = MAX(first_row - row, 0), end = MIN(end_row - row, row_count);
        if (first < end)
            TRY(read_batch(loading, offset, bytes, row_count, first, end, err));
        row += row_count;
        offset += bytes;
    }
    rows_finish(loading->result->rows);
    *total_rows = row;
    return STATUS_OK;
}

enum status result_load(struct work *work, const char *path, int64_t first_row, int64_t row_count,
                        struct result **result, int64_t *total_rows, struct error *err)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return error_set(err, STATUS_RESULT_GONE, "Run the query again.",
                         "the result is no longer kept");
    struct file_stat version = {.path = path, .bytes = info.st_size};
    struct loading loading = {.work = work};
    TRY(file_open(&version, &loading.file, err));
    struct arena *arena = arena_create(&work->memory);
    loading.scratch = arena_create(&work->memory);
    loading.result = NEW(arena, struct result);
    loading.result->arena = arena;
    int64_t end_row = first_row + MIN(row_count, INT64_MAX - first_row);
    enum status status = read_rows(&loading, first_row, end_row, total_rows, err);
    if (status == STATUS_OK)
        *result = loading.result;
    else
        result_destroy(loading.result);
    json_release(loading.footer);
    arena_destroy(loading.scratch);
    file_close(loading.file);
    return status;
}
