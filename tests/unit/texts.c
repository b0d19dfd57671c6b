/* tests/unit/texts.c: the part of a scan that a text format's tests need. */
#include "tests/unit/texts.h"

#include <stdlib.h>
#include <unistd.h>

#include "engine/function/render.h"
#include "engine/sql/sql.h"

void text_file_open(struct text_file *file, const void *data, size_t length)
{
    file->arena = arena_create(NULL);
    char *path = arena_printf(file->arena, "%s/lakedex-text-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    int descriptor = mkstemp(path);
    if (descriptor < 0 || write(descriptor, data, length) != (ssize_t)length)
        abort();
    close(descriptor);
    file->stat = (struct file_stat){.path = path, .bytes = length};
}

void text_file_close(struct text_file *file)
{
    unlink(file->stat.path);
    arena_destroy(file->arena);
    json_release(file->options);
}

enum status text_file_register(struct text_file *file, const struct format *format,
                               const char *options, const char *schema)
{
    json_release(file->options);
    file->options = json_loads(options, 0, NULL);
    struct inference inference = {
        .work = &file->work, .arena = file->arena, .options = file->options};
    LIST_PUSH(file->arena, &inference.files, file->stat);
    const struct type *row = NULL;
    if (schema)
        TRY(sql_parse_type(file->arena, schema, &row, &file->err));
    for (int i = 0; row && i < row->field_count; i++)
        LIST_PUSH(file->arena, &inference.schema, row->fields[i]);
    TRY(format->infer(&inference, &file->err));
    file->notes = inference.notes;
    file->reading = (struct reading){format, inference.schema, file->options};
    return format->prepare(file->arena, &file->reading, &file->err);
}

struct lane {
    struct arena *arena;
    struct read_counts counts;
    void *reader;
};

struct pass {
    struct text_file *file;
    struct open_file open;
    enum load_order order;
    int *columns;
    struct lane *lanes;
    struct buffer *outputs; /* By unit. */
};

static size_t unit_for(const struct pass *pass, size_t task)
{
    size_t count = pass->open.layout->unit_count;
    if (pass->order == LOAD_ODD_FIRST)
        return task < count / 2 ? 2 * task + 1 : 2 * (task - count / 2);
    return pass->order == LOAD_BACKWARD ? count - 1 - task : task;
}

static enum status render_rows(struct pass *pass, struct lane *lane, struct row_choice choice,
                               struct buffer *out, struct error *err)
{
    const struct reading *reading = pass->open.reading;
    struct vector *vectors = NEW_ARRAY(lane->arena, struct vector, reading->schema.count);
    for (int i = 0; i < reading->schema.count; i++)
        TRY(reading->format->read(lane->reader, i, &choice, lane->arena, &vectors[i], err));
    for (uint32_t row = 0; row < choice.count; row++) {
        for (int i = 0; i < reading->schema.count; i++) {
            struct value value = vector_value(&vectors[i], row);
            render_value(out, &value, NULL);
            buffer_append_char(out, i + 1 < reading->schema.count ? '|' : '\n');
        }
    }
    return STATUS_OK;
}

static enum status read_unit(void *state, size_t task, int lane_number, struct error *err)
{
    struct pass *pass = state;
    struct lane *lane = &pass->lanes[lane_number];
    const struct reading *reading = pass->open.reading;
    if (!lane->arena) {
        lane->arena = arena_create(NULL);
        struct reader_setup setup = {&pass->file->work, reading,       lane->arena,
                                     &lane->counts,     pass->columns, reading->schema.count};
        TRY(reading->format->start(&setup, &lane->reader, err));
    }
    size_t unit = unit_for(pass, task);
    uint32_t count;
    TRY(reading->format->load(lane->reader, &pass->open, unit, &count, err));
    for (uint32_t first = 0; first < count; first += BATCH_ROWS) {
        uint32_t span = MIN(BATCH_ROWS, count - first);
        struct arena_mark mark = arena_mark(lane->arena);
        TRY(render_rows(pass, lane, (struct row_choice){first, span, NULL, span},
                        &pass->outputs[unit], err));
        arena_rewind(lane->arena, mark);
    }
    return STATUS_OK;
}

static enum status read_units(struct pass *pass, struct buffer *out)
{
    struct text_file *file = pass->file;
    size_t count = pass->open.layout->unit_count;
    int lane_count = work_lane_count(&file->work);
    pass->columns = RAW_ARRAY(file->arena, int, file->reading.schema.count);
    for (int i = 0; i < file->reading.schema.count; i++)
        pass->columns[i] = i;
    pass->lanes = NEW_ARRAY(file->arena, struct lane, lane_count);
    pass->outputs = NEW_ARRAY(file->arena, struct buffer, count);
    enum status status = file->reading.format->open(&pass->open, &file->work, &file->err);
    if (status == STATUS_OK && pass->order == LOAD_ON_POOL)
        status = work_run(&file->work, count, read_unit, pass, &file->err);
    for (size_t task = 0; status == STATUS_OK && pass->order != LOAD_ON_POOL && task < count;
         task++)
        status = read_unit(pass, task, 0, &file->err);
    file->bad_rows = 0;
    for (int lane = 0; lane < lane_count; lane++) {
        file->bad_rows += pass->lanes[lane].counts.bad_rows;
        arena_destroy(pass->lanes[lane].arena);
    }
    for (size_t unit = 0; unit < count; unit++) {
        buffer_append(out, pass->outputs[unit].data, pass->outputs[unit].length);
        buffer_free(&pass->outputs[unit]);
    }
    file->reading.format->close(&pass->open);
    return status;
}

const char *text_file_read(struct text_file *file, enum load_order order)
{
    struct file_layout layout;
    struct pass pass = {file, {.layout = &layout, .reading = &file->reading}, order};
    struct buffer out = {0};
    if (file_open(&file->stat, &pass.open.file, &file->err) != STATUS_OK)
        abort();
    enum status status = file->reading.format->layout(pass.open.file, &file->reading, file->arena,
                                                      &layout, &file->err);
    if (status == STATUS_OK)
        status = read_units(&pass, &out);
    file_close(pass.open.file);
    file->status = status;
    if (status != STATUS_OK) {
        out.length = 0;
        buffer_printf(&out, "%s at %lld", status_name(status), (long long)file->err.line);
    }
    return buffer_finish(&out, file->arena);
}
