/* engine/source/scan_column.c: where the current unit's columns come from.
 *
 * A column enters the cache the first time that a good part of it is read, or the second time that
 * any is. So a single lookup decodes only its rows, and a repeated one is served from memory. */
#include <sched.h>

#include "base/hash.h"
#include "engine/source/scan_internal.h"

#define ASPECT_ROW_COUNTS (-1)
/* A read of fewer than one row in this many counts as a small part. */
#define SPARSE_SHARE 8
/* A unit's count of readers while its chunk is being taken away. */
#define SHEDDING (-1)

struct stripe {
    struct memory *account;
    size_t unit_count;
    _Atomic(struct chunk *) *chunks;
    atomic_bool *was_read;
    atomic_int *readers;  /* By unit. A chunk that has none may be freed. */
    atomic_size_t latest; /* The unit that got a chunk last. */
};

static void count_reader(struct stripe *stripe, size_t unit, int change)
{
    atomic_int *readers = &stripe->readers[unit];
    for (int seen = *readers;
         seen == SHEDDING || !atomic_compare_exchange_weak(readers, &seen, seen + change);) {
        if (seen == SHEDDING) {
            sched_yield();
            seen = *readers;
        }
    }
}

/* From the end, so that a scan of more than fits keeps the same part each time. */
static void shed_chunks(void *object, size_t bytes)
{
    struct stripe *stripe = object;
    size_t held = stripe->account->used_bytes;
    for (size_t unit = stripe->unit_count;
         unit-- > 0 && stripe->account->used_bytes + bytes > held;) {
        if (!stripe->chunks[unit] ||
            !atomic_compare_exchange_strong(&stripe->readers[unit], &(int){0}, SHEDDING))
            continue;
        struct chunk *chunk = atomic_exchange(&stripe->chunks[unit], NULL);
        stripe->readers[unit] = 0;
        chunk_destroy(chunk);
    }
}

static void destroy_stripe(void *object)
{
    struct stripe *stripe = object;
    for (size_t i = 0; i < stripe->unit_count; i++)
        chunk_destroy(stripe->chunks[i]);
}

static enum status create_stripe(void *state, struct cache_item *item, struct error *err)
{
    (void)err;
    const struct scan_file *file = state;
    struct stripe *stripe = item->object = NEW(item->arena, struct stripe);
    stripe->unit_count = file->layout->unit_count;
    stripe->chunks = arena_alloc_zeroed(item->arena, stripe->unit_count * sizeof *stripe->chunks);
    stripe->was_read = NEW_ARRAY(item->arena, atomic_bool, stripe->unit_count);
    stripe->account = item->arena->account;
    stripe->readers = NEW_ARRAY(item->arena, atomic_int, stripe->unit_count);
    item->shed = shed_chunks;
    arena_defer(item->arena, destroy_stripe, stripe);
    return STATUS_OK;
}

static enum status find_stripes(struct scan *scan, struct scan_file *file, struct error *err)
{
    const struct scan_request *request = scan->request;
    const struct table *table = request->table;
    struct cache *cache = request->own_cache ? request->own_cache : table->cache;
    if (file->stripes || !cache_holds_columns(cache) || table->files[file->index].stat.unsettled)
        return STATUS_OK;
    int count = request->columns.count;
    file->stripes =
        memory_alloc_zeroed(&scan->work->memory, sizeof *file->stripes * (size_t)(count + 1), err);
    if (!file->stripes)
        return STATUS_OUT_OF_MEMORY;
    for (int i = 0; i <= count; i++) {
        struct cache_key key;
        struct value constant;
        if (i < count
                ? request->positions[i] < 0 ||
                      (request->own_cache && request->column_uses[i] == USE_ALONE) ||
                      table_file_constant(table, file->index, request->positions[i], &constant)
                : file->layout->units[0].row_count >= 0)
            continue;
        table_file_key(table, file->index, i < count ? request->positions[i] : ASPECT_ROW_COUNTS,
                       &key);
        TRY(cache_get(cache, SHELF_COLUMNS, &key, create_stripe, file, &file->stripes[i], err));
    }
    return STATUS_OK;
}

static struct stripe *stripe_of(const struct scan_lane *lane, int column)
{
    struct cache_item **stripes = lane->file->stripes;
    return stripes && stripes[column] ? stripes[column]->object : NULL;
}

static void count_unit_readers(const struct scan_lane *lane, int change)
{
    for (int i = 0; lane->file->stripes && i <= lane->scan->request->columns.count; i++)
        if (stripe_of(lane, i))
            count_reader(stripe_of(lane, i), lane->unit, change);
}

void lane_leave_unit(struct scan_lane *lane)
{
    count_unit_readers(lane, -1);
}

bool scan_unit_is_cached(struct scan *scan, struct morsel morsel)
{
    struct scan_file *file = &scan->files[morsel.file];
    struct error ignored;
    if (scan->request->own_cache || find_stripes(scan, file, &ignored) != STATUS_OK ||
        !file->stripes)
        return false;
    for (int i = 0; i <= scan->request->columns.count; i++) {
        const struct stripe *stripe = file->stripes[i] ? file->stripes[i]->object : NULL;
        if (stripe && !stripe->chunks[morsel.unit])
            return false;
    }
    return true;
}

enum status scan_enter_file(struct scan *scan, struct scan_file *file, struct error *err)
{
    enum status status = STATUS_OK;
    pthread_mutex_lock(&file->mutex);
    if (!file->is_counted) {
        file->is_counted = true;
        scan->totals->files++;
        status = find_stripes(scan, file, err);
    }
    pthread_mutex_unlock(&file->mutex);
    return status;
}

bool scan_file_has_chunk(const struct scan_file *file, int column, uint32_t unit)
{
    const struct cache_item *item = file->stripes ? file->stripes[column] : NULL;
    return item && ((const struct stripe *)item->object)->chunks[unit];
}

enum status lane_enter_unit(struct scan_lane *lane, struct morsel morsel, struct error *err)
{
    struct scan *scan = lane->scan;
    struct scan_file *file = &scan->files[morsel.file];
    enum status status = file == lane->file ? STATUS_OK : scan_enter_file(scan, file, err);
    lane->file = file;
    lane->unit = morsel.unit;
    count_unit_readers(lane, 1);
    lane->is_loaded = lane->reads_part = false;
    for (int i = 0; i < scan->request->columns.count; i++) {
        struct lane_column *column = &lane->columns[i];
        const struct stripe *stripe = stripe_of(lane, i);
        const struct chunk *chunk = stripe ? stripe->chunks[morsel.unit] : NULL;
        *column =
            (struct lane_column){.source = chunk ? FROM_CHUNK : FROM_UNDECIDED, .chunk = chunk};
        if (table_file_constant(scan->request->table, file->index, scan->request->positions[i],
                                &column->constant))
            column->source = FROM_CONSTANT;
    }
    return status;
}

enum status lane_blame_file(struct scan_lane *lane, enum status status, struct error *err)
{
    if (status == STATUS_OK)
        return STATUS_OK;
    return table_blame_file(lane->scan->request->table, lane->file->index, lane->file->opened.file,
                            err);
}

static enum status start_reader(struct scan_lane *lane, struct error *err)
{
    const struct scan_request *request = lane->scan->request;
    const struct reading *reading = &request->table->reading;
    return reader_start(reading, request->positions, request->columns.count, lane->arena,
                        (struct reader_setup){.work = lane->scan->work, .counts = &lane->counts},
                        &lane->reader, err);
}

static enum status open_file(struct scan_lane *lane, struct error *err)
{
    const struct table *table = lane->scan->request->table;
    struct scan_file *file = lane->file;
    if (!lane->reader)
        TRY(start_reader(lane, err));
    pthread_mutex_lock(&file->mutex);
    enum status status = file->opened.file ? STATUS_OK
                                           : table_open_file(table, file->index, lane->scan->work,
                                                             &file->opened, err);
    pthread_mutex_unlock(&file->mutex);
    lane->is_loaded = status == STATUS_OK;
    return status;
}

enum status lane_load(struct scan_lane *lane, struct error *err)
{
    if (lane->is_loaded)
        return STATUS_OK;
    TRY(open_file(lane, err));
    enum status status = lane->scan->request->table->reading.format->load(
        lane->reader, &lane->file->opened, lane->unit, &lane->row_count, err);
    return lane_blame_file(lane, status, err);
}

enum status lane_load_row(struct scan_lane *lane, int64_t place, struct error *err)
{
    const struct scan_request *request = lane->scan->request;
    if (!lane->is_loaded)
        TRY(open_file(lane, err));
    for (int i = 0; i < request->columns.count; i++) {
        if (lane->columns[i].source != FROM_CONSTANT)
            lane->columns[i] = (struct lane_column){FROM_READER};
    }
    lane->row_count = 1;
    enum status status =
        request->table->reading.format->load_row(lane->reader, &lane->file->opened, place, err);
    return lane_blame_file(lane, status, err);
}

/* The order of a log's files depends on the checkpoints and cached versions that led to them. */
static uint64_t file_identity(const struct table *table, size_t file)
{
    const char *path = table->files[file].stat.path;
    return table->snapshot ? hash_bytes(path, strlen(path)) : hash_u64(file);
}

static struct vector read_places(struct scan_lane *lane, int position,
                                 const struct row_choice *choice)
{
    const struct format *format = lane->scan->request->table->reading.format;
    if (position == SOURCE_FILE_NUMBER) {
        struct value number = value_integer(type_of(TYPE_BIGINT), (int64_t)lane->file->index);
        return vector_constant(lane->scratch, &number);
    }
    int64_t start =
        position == SOURCE_ROW_KEY
            ? (int64_t)(hash_combine(file_identity(lane->scan->request->table, lane->file->index),
                                     lane->unit) >>
                        2)
            : format->unit_start(lane->file->layout, lane->unit);
    bool has_own_places = format->row_place && position != SOURCE_ROW_KEY;
    const uint32_t *rows = choice->rows ? choice->rows : all_rows;
    struct vector out;
    int64_t *places = vector_alloc(lane->scratch, type_of(TYPE_BIGINT), choice->count, &out);
    for (uint32_t i = 0; i < choice->count; i++) {
        uint32_t row = choice->first_row + rows[i];
        places[i] = position == SOURCE_UNIT_PLACE || start == PLACE_NONE ? start
                    : has_own_places ? format->row_place(lane->reader, row)
                                     : start + row;
    }
    return out;
}

static enum status read_from_file(struct scan_lane *lane, int column,
                                  const struct row_choice *choice, struct vector *out,
                                  int64_t *bad_rows, struct error *err)
{
    const struct scan_request *request = lane->scan->request;
    if (request->positions[column] < 0) {
        *out = read_places(lane, request->positions[column], choice);
        return STATUS_OK;
    }
    lane->counts.bad_rows = 0;
    enum status status = request->table->reading.format->read(
        lane->reader, request->positions[column], choice, lane->scratch, out, err);
    if (lane->counts.bad_rows) {
        *bad_rows += lane->counts.bad_rows;
        lane->scan->totals->bad_rows += lane->counts.bad_rows;
    }
    return lane_blame_file(lane, status, err);
}

struct caching {
    struct scan_lane *lane;
    int column;
    int64_t bad_rows;
};

static enum status read_block(void *state, uint32_t first_row, uint32_t count,
                              struct arena *scratch, struct vector *out, struct error *err)
{
    (void)scratch;
    struct caching *caching = state;
    return read_from_file(caching->lane, caching->column,
                          &(struct row_choice){first_row, count, NULL, count}, out,
                          &caching->bad_rows, err);
}

/* Puts a column of the loaded unit in the cache or, in the slot after the last, its row count. */
static enum status cache_column(struct caching caching, struct error *err)
{
    struct scan_lane *lane = caching.lane;
    struct column_list columns = lane->scan->request->columns;
    struct stripe *stripe = lane->file->stripes[caching.column]->object;
    size_t neighbour = stripe->latest;
    count_reader(stripe, neighbour, 1);
    struct chunk_input input = {caching.column < columns.count ? columns.items[caching.column]->type
                                                               : NULL,
                                lane->row_count, read_block, &caching, stripe->chunks[neighbour]};
    struct chunk *chunk, *other = NULL;
    enum status status = chunk_create(stripe->account, &input, lane->scratch, &chunk, err);
    count_reader(stripe, neighbour, -1);
    TRY(status);
    chunk->bad_rows = caching.bad_rows;
    status = file_verify(lane->file->opened.file, err);
    if (status != STATUS_OK ||
        !atomic_compare_exchange_strong(&stripe->chunks[lane->unit], &other, chunk))
        chunk_destroy(chunk);
    stripe->latest = lane->unit;
    return status;
}

enum status lane_count_rows(struct scan_lane *lane, struct error *err)
{
    int slot = lane->scan->request->columns.count;
    int64_t recorded = lane->file->layout->units[lane->unit].row_count;
    const struct stripe *stripe = stripe_of(lane, slot);
    const struct chunk *known = stripe ? stripe->chunks[lane->unit] : NULL;
    int64_t skipped_rows = known ? known->bad_rows : 0;
    if (recorded >= 0 || known) {
        lane->row_count = known ? known->row_count : (uint32_t)recorded;
    } else {
        TRY(lane_load(lane, err));
        skipped_rows = lane->counts.bad_rows;
        if (stripe && cache_make_room(lane->scan->request->table->cache))
            TRY(cache_column((struct caching){lane, slot, skipped_rows}, err));
    }
    for (int i = 0; i < slot; i++)
        skipped_rows += lane->columns[i].chunk ? lane->columns[i].chunk->bad_rows : 0;
    if (skipped_rows)
        lane->scan->totals->bad_rows += skipped_rows;
    return STATUS_OK;
}

static bool should_cache(const struct scan_lane *lane, struct stripe *stripe, int column,
                         const struct row_choice *choice)
{
    const struct scan_request *request = lane->scan->request;
    if (request->own_cache)
        return request->column_uses[column] == USE_AGAIN_LATER && !lane->reads_part &&
               request->table->reading.format->is_costly(lane->file->layout, lane->unit,
                                                         request->positions[column]) &&
               cache_has_room(request->own_cache);
    if (request->reads_once)
        return false;
    bool was_read = atomic_exchange(&stripe->was_read[lane->unit], true);
    bool is_sparse = lane->reads_part || choice->count * SPARSE_SHARE < choice->span_rows;
    return (!is_sparse || was_read) && cache_make_room(request->table->cache);
}

enum status lane_share_columns(struct scan_lane *lane, const struct row_choice *choice,
                               struct error *err)
{
    const struct scan_request *request = lane->scan->request;
    const struct format *format = request->table->reading.format;
    if (!lane->wants_help || !format->start_columns)
        return STATUS_OK;
    lane->wants_help = false;
    struct int_list positions = {0};
    for (int i = 0; i < request->output_count; i++) {
        if (lane->columns[i].source == FROM_UNDECIDED && request->positions[i] >= 0)
            LIST_PUSH(lane->scratch, &positions, request->positions[i]);
    }
    if (positions.count < 2)
        return STATUS_OK;
    TRY(lane_load(lane, err));
    format->start_columns(lane->reader, positions, choice, lane->scratch);
    return STATUS_OK;
}

enum status lane_decide(struct scan_lane *lane, int column, const struct row_choice *choice,
                        struct error *err)
{
    if (lane->columns[column].source != FROM_UNDECIDED)
        return STATUS_OK;
    TRY(lane_load(lane, err));
    if (lane->scan->ahead)
        lane_fetch_column(lane, column);
    lane->columns[column].source = FROM_READER;
    struct stripe *stripe = stripe_of(lane, column);
    if (!stripe || !should_cache(lane, stripe, column, choice))
        return STATUS_OK;
    TRY(cache_column((struct caching){lane, column}, err));
    lane->columns[column].source = FROM_CHUNK;
    lane->columns[column].chunk = stripe->chunks[lane->unit];
    return STATUS_OK;
}

enum status lane_read(struct scan_lane *lane, int column, const struct row_choice *choice,
                      struct error *err)
{
    struct lane_column *state = &lane->columns[column];
    struct vector *out = &lane->vectors[column];
    if (state->has_vector)
        return STATUS_OK;
    TRY(lane_decide(lane, column, choice, err));
    state->has_vector = true;
    if (state->source == FROM_READER)
        TRY(read_from_file(lane, column, choice, out, &(int64_t){0}, err));
    else if (state->source == FROM_CONSTANT)
        *out = vector_constant(lane->scratch, &state->constant);
    else
        *out =
            chunk_read(state->chunk, choice->first_row, choice->rows, choice->count, lane->scratch);
    /* A chunk's or a reader's type may go while an operator still holds rows of it. */
    if (type_is_nested(out->type))
        vector_adopt_type(lane->scratch, out, lane->scan->request->columns.items[column]->type);
    return STATUS_OK;
}
