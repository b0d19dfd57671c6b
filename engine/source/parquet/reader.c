/* engine/source/parquet/reader.c: divides files into units, and keeps a cursor for each column that
 * is read. Cursors stay where they are between units of one row group. */
#include "engine/source/parquet/reader.h"

#include <stdlib.h>

#include "base/fields.h"
#include "base/map.h"
#include "engine/source/parquet/column.h"
#include "engine/source/parquet/infer.h"
#include "engine/source/parquet/mapping.h"
#include "engine/source/parquet/statistics.h"

/* A row group is divided into units of about this many rows, if its pages allow it. */
#define UNIT_ROWS (64 * (int64_t)BATCH_ROWS)
#define UNIT_MAX_ROWS ((int64_t)1 << 31)
/* Each unit must have this much of the file to show for itself. */
#define UNIT_MIN_BYTES 256
/* What writers commonly allow a page, or a dictionary. */
#define PAGE_MARGIN_BYTES ((int64_t)MIB)

struct unit_place {
    const struct row_group *group;
    int64_t first_row, file_row; /* In the group, and in the file. */
};

struct parquet_layout {
    struct footer footer;
    struct unit_place *places;           /* For each unit. */
    const struct parquet_node **columns; /* By schema position; NULL where the file lacks one. */
};

struct column_cursor {
    struct bound_column bound;
    struct leaf_list LIST_OF(struct leaf *) leaves; /* It may have more than `bound` needs. */
    uint64_t file_turn, group_turn; /* The reader's, when it was bound and when it was opened. */
};

struct reader {
    struct arena *arena;
    struct arena *file_arena; /* The bindings to the current file. */
    const struct reading *reading;
    const struct parquet_layout *layout;
    bool may_cut_nanos;
    uint64_t footer_id;
    uint64_t file_turn, group_turn; /* These count the changes of file and of row group. */
    struct group_input input;
    int64_t first_row;
    uint32_t row_count;
    struct column_cursor **cursors; /* By schema position; made on first use. */
};

/* The rows in each unit of the group but its last. */
static int64_t choose_unit_rows(const struct footer *footer, const struct row_group *group)
{
    int64_t most_units =
        MIN(group->end - group->offset, footer->data_end / (int64_t)footer->group_count) /
        UNIT_MIN_BYTES;
    int64_t unit_count = MIN(group->row_count / UNIT_ROWS, most_units);
    for (int i = 0; i < footer->schema.root.leaf_count && unit_count > 1; i++)
        if (!group->chunks[i].small_pages)
            unit_count = 1;
    int64_t rows = (group->row_count - 1) / MAX(unit_count, 1) + 1;
    return rows > UNIT_MAX_ROWS ? rows : ROUND_UP(rows, BATCH_ROWS);
}

static enum status divide_into_units(struct parquet_layout *detail, struct arena *arena,
                                     struct file_layout *layout, struct error *err)
{
    const struct footer *footer = &detail->footer;
    size_t count = 0;
    for (size_t i = 0; i < footer->group_count; i++) {
        int64_t rows = choose_unit_rows(footer, &footer->groups[i]);
        if (rows > UNIT_MAX_ROWS)
            return DAMAGED(err, "a row group claims %lld rows",
                           (long long)footer->groups[i].row_count);
        count += (size_t)DIVIDE_UP(footer->groups[i].row_count, rows);
    }
    struct unit *units = arena_try_alloc(arena, count, sizeof *units, err);
    detail->places = arena_try_alloc(arena, count, sizeof *detail->places, err);
    if (!units || !detail->places)
        return STATUS_OUT_OF_MEMORY;
    layout->units = units;
    int64_t group_start = 0;
    for (size_t i = 0; i < footer->group_count; i++) {
        const struct row_group *group = &footer->groups[i];
        int64_t rows = choose_unit_rows(footer, group);
        int64_t bytes = (group->end - group->offset) / DIVIDE_UP(group->row_count, rows);
        for (int64_t row = 0; row < group->row_count; row += rows) {
            detail->places[layout->unit_count] = (struct unit_place){group, row, group_start + row};
            units[layout->unit_count++] = (struct unit){MIN(rows, group->row_count - row), bytes};
        }
        group_start += group->row_count;
    }
    return STATUS_OK;
}

static void match_columns(struct parquet_layout *detail, struct schema schema, struct arena *arena,
                          struct arena *scratch, struct file_layout *layout)
{
    const struct parquet_node *root = &detail->footer.schema.root;
    struct map names = {.arena = scratch};
    detail->columns = NEW_ARRAY(arena, const struct parquet_node *, schema.count);
    for (int i = 0; i < schema.count; i++)
        *map_slot_name(&names, schema.items[i].name) = &detail->columns[i];
    for (int i = 0; i < root->child_count; i++) {
        const struct parquet_node *node = &root->children[i], **column;
        if ((column = map_get_name(&names, node->name)))
            *column = node;
        else
            LIST_PUSH(arena, &layout->unknown_columns, node->name);
    }
}

static enum status parquet_layout(struct file *file, const struct reading *reading,
                                  struct arena *arena, struct file_layout *layout,
                                  struct error *err)
{
    struct parquet_layout *detail = NEW(arena, struct parquet_layout);
    struct arena *scratch = arena_create(NULL);
    *layout = (struct file_layout){.detail = detail};
    enum status status = parquet_footer_read(file, arena, scratch, &detail->footer, err);
    if (status == STATUS_OK && reading->mappings)
        status = parquet_apply_mappings(&detail->footer.schema.root, reading, arena, scratch, err);
    if (status == STATUS_OK) {
        match_columns(detail, reading->schema, arena, scratch, layout);
        status = divide_into_units(detail, arena, layout, err);
    }
    arena_destroy(scratch);
    return status;
}

const struct parquet_node *parquet_layout_schema(const struct file_layout *layout)
{
    return &((const struct parquet_layout *)layout->detail)->footer.schema.root;
}

static void parquet_unit_zone(const struct file_layout *layout, const struct reading *reading,
                              size_t unit, int column, struct zone *zone)
{
    const struct parquet_layout *detail = layout->detail;
    *zone = statistics_chunk_zone(detail->places[unit].group, detail->columns[column],
                                  reading->schema.items[column].type);
}

static int64_t parquet_column_bytes(const struct file_layout *layout, size_t unit, int column)
{
    const struct parquet_layout *detail = layout->detail;
    const struct parquet_node *node = detail->columns[column];
    const struct row_group *group = detail->places[unit].group;
    double bytes = 0;
    for (int i = 0; node && i < node->leaf_count; i++)
        bytes += (double)group->chunks[node->first_leaf + i].bytes;
    return (int64_t)(bytes * (double)layout->units[unit].row_count / (double)group->row_count);
}

bool parquet_is_compressed(const struct file_layout *layout, int column)
{
    const struct parquet_layout *detail = layout->detail;
    const struct parquet_node *node = detail->columns[column];
    return node && node->leaf_count && layout->unit_count &&
           detail->places->group->chunks[node->first_leaf].codec != CODEC_NONE;
}

/* Decompression takes time for what it had shrunk, and only copies the rest. */
static bool parquet_is_costly(const struct file_layout *layout, size_t unit, int column)
{
    const struct parquet_layout *detail = layout->detail;
    const struct parquet_node *node = detail->columns[column];
    const struct row_group *group = detail->places[unit].group;
    if (!node || node->leaf_count != 1)
        return false;
    const struct parquet_chunk *chunk = &group->chunks[node->first_leaf];
    return chunk->expanded_bytes - chunk->bytes > group->row_count;
}

/* Of a row group that has several units, a unit gets its share of each chunk, and a margin for the
 * dictionary at the front and for the pages that straddle its ends. */
static void parquet_unit_ranges(const struct file_layout *layout, size_t unit, int column,
                                struct arena *arena, struct byte_ranges *ranges)
{
    const struct parquet_layout *detail = layout->detail;
    const struct parquet_node *node = detail->columns[column];
    const struct row_group *group = detail->places[unit].group;
    double from = (double)detail->places[unit].first_row / (double)group->row_count;
    double to = from + (double)layout->units[unit].row_count / (double)group->row_count;
    if (node && group->end - group->offset <= SMALL_GROUP_BYTES) {
        LIST_PUSH(arena, ranges, (struct byte_range){group->offset, group->end - group->offset});
        return;
    }
    for (int i = 0; node && i < node->leaf_count; i++) {
        const struct parquet_chunk *chunk = &group->chunks[node->first_leaf + i];
        int64_t start = MAX((int64_t)(from * (double)chunk->bytes) - PAGE_MARGIN_BYTES, 0);
        int64_t end = MIN((int64_t)(to * (double)chunk->bytes) + PAGE_MARGIN_BYTES, chunk->bytes);
        LIST_PUSH(arena, ranges, (struct byte_range){chunk->offset + start, end - start});
        if (start > 0)
            LIST_PUSH(arena, ranges,
                      (struct byte_range){chunk->offset, MIN(start, PAGE_MARGIN_BYTES)});
    }
}

static int64_t parquet_unit_start(const struct file_layout *layout, size_t unit)
{
    return ((const struct parquet_layout *)layout->detail)->places[unit].file_row;
}

static size_t parquet_unit_at(const struct file_layout *layout, int64_t place)
{
    size_t low = 0;
    for (size_t high = layout->unit_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (parquet_unit_start(layout, middle) + layout->units[middle].row_count <= place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void release_reader(void *object)
{
    struct reader *reader = object;
    codec_state_release(&reader->input.codecs);
    memory_free(reader->input.whole.data);
    arena_destroy(reader->file_arena);
}

static enum status parquet_start(const struct reader_setup *setup, void **out, struct error *err)
{
    (void)err;
    struct reader *reader = NEW(setup->arena, struct reader);
    reader->arena = setup->arena;
    reader->file_arena = arena_create(&setup->work->memory);
    reader->reading = setup->reading;
    reader->may_cut_nanos = field_boolean(setup->reading->options, "allow_rounding", false);
    reader->input.work = setup->work;
    reader->input.counts = setup->counts;
    reader->cursors = NEW_ARRAY(setup->arena, struct column_cursor *, setup->reading->schema.count);
    arena_defer(setup->arena, release_reader, reader);
    *out = reader;
    return STATUS_OK;
}

static enum status parquet_load(void *state, struct open_file *file, size_t unit,
                                uint32_t *row_count, struct error *err)
{
    (void)err;
    struct reader *reader = state;
    const struct parquet_layout *detail = file->layout->detail;
    struct unit_place place = detail->places[unit];
    bool is_new_file = detail->footer.id != reader->footer_id;
    if (is_new_file) {
        arena_reset(reader->file_arena);
        reader->file_turn++;
    }
    if (is_new_file || place.group != reader->input.group) {
        reader->input.whole.bytes = 0;
        reader->group_turn++;
    }
    reader->layout = detail;
    reader->footer_id = detail->footer.id;
    reader->input.file = file->file;
    reader->input.footer = &detail->footer;
    reader->input.group = place.group;
    reader->first_row = place.first_row;
    *row_count = reader->row_count = (uint32_t)file->layout->units[unit].row_count;
    return STATUS_OK;
}

/* Binds the column to the current file and opens it in the current row group, if it isn't yet. */
static enum status open_cursor(struct reader *reader, int column, struct column_cursor **out,
                               struct error *err)
{
    if (!reader->cursors[column])
        reader->cursors[column] = NEW(reader->arena, struct column_cursor);
    struct column_cursor *cursor = *out = reader->cursors[column];
    if (cursor->group_turn == reader->group_turn)
        return STATUS_OK;
    if (cursor->file_turn != reader->file_turn)
        TRY(column_bind(reader->file_arena, reader->layout->columns[column],
                        reader->reading->schema.items[column].type, &cursor->bound, err));
    cursor->file_turn = reader->file_turn;
    cursor->group_turn = reader->group_turn;
    for (int i = 0; i < cursor->bound.leaves.count; i++) {
        if (i == cursor->leaves.count)
            LIST_PUSH(reader->arena, &cursor->leaves, leaf_create(&reader->input, reader->arena));
        cursor->leaves.items[i]->conversion = cursor->bound.leaves.items[i].conversion;
        cursor->leaves.items[i]->conversion.may_cut_nanos = reader->may_cut_nanos;
        leaf_open(cursor->leaves.items[i], cursor->bound.leaves.items[i].node);
    }
    return STATUS_OK;
}

static enum status parquet_read(void *state, int column, const struct row_choice *choice,
                                struct arena *scratch, struct vector *out, struct error *err)
{
    struct reader *reader = state;
    struct column_cursor *cursor;
    enum status status = open_cursor(reader, column, &cursor, err);
    if (status == STATUS_OK)
        status = column_read(&cursor->bound, cursor->leaves.items, reader->first_row, choice,
                             scratch, out, err);
    if (status != STATUS_OK)
        cursor->group_turn = 0;
    if (status == STATUS_BAD_FILE || status == STATUS_BAD_VALUE) {
        const char *name = reader->reading->schema.items[column].name;
        error_prefix(err, "column \"%s\"", name);
        error_copy_text(err->column_name, sizeof err->column_name, name, strlen(name));
    }
    return status;
}

/* The leaf of a column that isn't nested, or NULL. Reading it reports whatever is wrong. */
static struct leaf *find_plain_leaf(struct reader *reader, int column)
{
    struct column_cursor *cursor;
    struct error ignored;
    if (open_cursor(reader, column, &cursor, &ignored) != STATUS_OK)
        return NULL;
    const struct parquet_node *node = cursor->bound.root.node;
    return node && node->kind == NODE_LEAF ? cursor->leaves.items[0] : NULL;
}

static enum status parquet_page_zones(void *state, int column, struct arena *arena,
                                      const struct page_zone **pages, size_t *page_count,
                                      struct error *err)
{
    struct reader *reader = state;
    struct leaf *leaf = find_plain_leaf(reader, column);
    *page_count = 0;
    return leaf ? statistics_page_zones(leaf, reader->first_row, reader->row_count, arena, pages,
                                        page_count, err)
                : STATUS_OK;
}

static enum status parquet_may_contain(void *state, int column, const struct value *values,
                                       size_t value_count, bool *possible, struct error *err)
{
    struct leaf *leaf = find_plain_leaf(state, column);
    return leaf ? statistics_may_contain(leaf, values, value_count, possible, err) : STATUS_OK;
}

struct column_start {
    const struct reader *reader;
    const struct row_choice *choice;
    struct column_cursor *cursor;
    int64_t expanded_bytes;
    struct read_counts counts;
    bool is_done;
};

/* The leaf has an input of its own meanwhile, since the reader's is for one thread. */
static enum status start_column(void *state, size_t task, __attribute__((unused)) int lane,
                                struct error *err)
{
    struct column_start *start = (struct column_start *)state + task;
    struct leaf *leaf = start->cursor->leaves.items[0];
    struct group_input *shared = leaf->pages.input;
    struct group_input own = {shared->work, &start->counts, .file = shared->file,
                              .footer = shared->footer, .group = shared->group};
    struct arena *scratch = arena_create(&own.work->memory);
    leaf->pages.input = &own;
    start->is_done =
        leaf_start(leaf, start->reader->first_row, start->choice, scratch, err) == STATUS_OK;
    leaf->pages.input = shared;
    arena_destroy(scratch);
    codec_state_release(&own.codecs);
    return STATUS_OK;
}

static int larger_first(const void *a, const void *b)
{
    const struct column_start *first = a, *second = b;
    return ORDER_OF(second->expanded_bytes, first->expanded_bytes);
}

/* A chunk without an offset index is often a single page, which threads cannot share. */
static void parquet_start_columns(void *state, struct int_list columns,
                                  const struct row_choice *choice, struct arena *scratch)
{
    struct reader *reader = state;
    struct LIST_OF(struct column_start) starts = {0};
    for (int i = 0; i < columns.count; i++) {
        const struct leaf *leaf = find_plain_leaf(reader, columns.items[i]);
        const struct parquet_chunk *chunk = leaf ? leaf->pages.chunk : NULL;
        if (chunk && !chunk->offset_index.bytes && chunk->bytes > SMALL_GROUP_BYTES)
            LIST_PUSH(scratch, &starts,
                      (struct column_start){reader, choice, reader->cursors[columns.items[i]],
                                            chunk->expanded_bytes});
    }
    if (starts.count < 2)
        return;
    struct error ignored;
    qsort(starts.items, (size_t)starts.count, sizeof *starts.items, larger_first);
    work_share(reader->input.work, (size_t)starts.count, start_column, starts.items, &ignored);
    for (int i = 0; i < starts.count; i++) {
        reader->input.counts->bytes += starts.items[i].counts.bytes;
        if (!starts.items[i].is_done)
            starts.items[i].cursor->group_turn = 0;
    }
}

const struct format parquet_format = {
    .name = "parquet",
    .extensions = "parquet parq pq",
    .cost_per_byte = 1,
    .columnar = true,
    .infer = parquet_infer,
    .layout = parquet_layout,
    .start = parquet_start,
    .load = parquet_load,
    .read = parquet_read,
    .unit_start = parquet_unit_start,
    .unit_at = parquet_unit_at,
    .unit_ranges = parquet_unit_ranges,
    .unit_zone = parquet_unit_zone,
    .column_bytes = parquet_column_bytes,
    .is_costly = parquet_is_costly,
    .start_columns = parquet_start_columns,
    .page_zones = parquet_page_zones,
    .may_contain = parquet_may_contain,
};
