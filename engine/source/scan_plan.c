/* engine/source/scan_plan.c: ruling out files and units before they are read. */
#include "engine/source/prune.h"
#include "engine/source/scan_internal.h"
#include "engine/vector/key.h"

/* Past this many combinations of key values, every bucket is likely to be read anyway. */
#define MAX_BUCKET_KEYS 4096
#define MIN_MORSEL_ROWS ((int64_t)2 * BATCH_ROWS)

/* The fewest values that some filter limits a table's column to. */
static bool values_of_column(const struct scan *scan, int position, const struct value **values,
                             size_t *count)
{
    *count = SIZE_MAX;
    for (int s = 0; s < scan->steps.count; s++) {
        const struct filter_step *step = &scan->steps.items[s];
        if (step->columns.count != 1 ||
            scan->request->positions[step->columns.items[0]] != position)
            continue;
        for (int i = 0; i < step->terms.count; i++) {
            const struct value *found;
            size_t found_count;
            if (filter_values(step->terms.items[i], &found, &found_count) && found_count < *count) {
                *values = found;
                *count = found_count;
            }
        }
    }
    return *count != SIZE_MAX;
}

/* A byte for each bucket that may hold a passing row, or NULL if all may. */
static const uint8_t *wanted_buckets(const struct scan *scan)
{
    const struct table *table = scan->request->table;
    struct arena *arena = scan->arena;
    int key_count = table->bucket_count ? table->bucket_columns.count : 0;
    struct vector *keys = RAW_ARRAY(arena, struct vector, key_count);
    size_t *counts = RAW_ARRAY(arena, size_t, key_count), total = 1;
    for (int k = 0; k < key_count; k++) {
        int position = table->bucket_columns.items[k];
        const struct value *values = NULL;
        if (!values_of_column(scan, position, &values, &counts[k]) ||
            (total *= counts[k]) > MAX_BUCKET_KEYS)
            return NULL;
        keys[k] = vector_from_values(arena, table->schema.items[position].type, values, counts[k]);
    }
    if (key_count == 0)
        return NULL;
    uint32_t *rows = RAW_ARRAY(arena, uint32_t, total);
    for (size_t k = 0, stride = 1; k < (size_t)key_count; stride *= counts[k++]) {
        for (size_t i = 0; i < total; i++)
            rows[i] = (uint32_t)(i / stride % counts[k]);
        keys[k] = vector_gather(arena, &keys[k], rows, total);
    }
    keys_spark_bucket(arena, keys, key_count, total, table->bucket_count, rows);
    uint8_t *wanted = NEW_ARRAY(arena, uint8_t, table->bucket_count);
    for (size_t i = 0; i < total; i++)
        wanted[rows[i]] = 1;
    return wanted;
}

static bool reads_only_constants(const struct scan *scan, const struct filter_step *step)
{
    for (int i = 0; i < step->columns.count; i++) {
        const struct scan_request *request = scan->request;
        if (!table_is_constant(request->table, request->positions[step->columns.items[i]]))
            return false;
    }
    return !(step->filter->flags & FUNCTION_VOLATILE);
}

/* Runs a filter on the files' own values. An error is left for the rows to raise, if any reach it.
 */
static void drop_files_by_step(struct scan *scan, const struct filter_step *step)
{
    const struct scan_request *request = scan->request;
    struct arena *arena = scan->arena, *scratch = arena_create(arena->account);
    const struct expr *filter = step->filter;
    struct evaluator *evaluator =
        evaluator_create(arena, (struct expr_list){&filter, 1}, request->columns);
    struct vector *columns = RAW_ARRAY(arena, struct vector, request->columns.count);
    size_t kept_count = 0;
    for (size_t first = 0; first < scan->file_count; first += BATCH_ROWS) {
        arena_reset(scratch);
        struct batch batch = {(uint32_t)MIN(scan->file_count - first, BATCH_ROWS),
                              request->columns.count, columns};
        struct value *values = RAW_ARRAY(scratch, struct value, batch.row_count);
        for (int c = 0; c < step->columns.count; c++) {
            int column = step->columns.items[c];
            for (uint32_t i = 0; i < batch.row_count; i++)
                table_file_constant(request->table, scan->files[first + i].index,
                                    request->positions[column], &values[i]);
            columns[column] = vector_from_values(scratch, request->columns.items[column]->type,
                                                 values, batch.row_count);
        }
        const uint32_t *rows;
        uint32_t count;
        struct error ignored;
        if (evaluator_filter(evaluator, &batch, scratch, &rows, &count, &ignored) != STATUS_OK) {
            rows = all_rows;
            count = batch.row_count;
        }
        for (uint32_t i = 0; i < count; i++)
            scan->files[kept_count++].index = scan->files[first + rows[i]].index;
    }
    scan->file_count = kept_count;
    arena_destroy(scratch);
}

void scan_choose_files(struct scan *scan)
{
    const struct scan_request *request = scan->request;
    const struct table *table = request->table;
    const uint8_t *buckets = wanted_buckets(scan);
    scan->files = NEW_ARRAY(scan->arena, struct scan_file, table->file_count);
    for (size_t i = 0; i < table->file_count; i++) {
        uint32_t bucket = table->files[i].bucket;
        if ((!buckets || buckets[bucket]) &&
            (!request->partition_count || bucket % request->partition_count == request->partition))
            scan->files[scan->file_count++].index = i;
    }
    if (table->snapshot)
        scan_choose_logged_files(scan);
    for (int i = 0; i < scan->steps.count; i++) {
        if (reads_only_constants(scan, &scan->steps.items[i]))
            drop_files_by_step(scan, &scan->steps.items[i]);
    }
}

void scan_unit_zone(const struct scan *scan, const struct scan_file *file, size_t unit, int column,
                    struct zone *zone)
{
    const struct table *table = scan->request->table;
    int position = scan->request->positions[column];
    struct value value;
    if (table_file_constant(table, file->index, position, &value))
        *zone = zone_of_value(&value);
    else if (table->reading.format->unit_zone)
        table->reading.format->unit_zone(file->layout, &table->reading, unit, position, zone);
}

struct unit_place {
    const struct scan *scan;
    const struct scan_file *file;
    size_t unit;
};

static void look_up_zone(const void *state, const struct column *column, struct zone *zone)
{
    const struct unit_place *place = state;
    scan_unit_zone(place->scan, place->file, place->unit,
                   columns_find(place->scan->request->columns, column->id), zone);
}

bool scan_unit_may_match(const struct scan *scan, const struct scan_file *file, size_t unit)
{
    if (file->layout->units[unit].row_count == 0)
        return false;
    for (int i = 0; scan->request->table->reading.format->unit_zone && i < scan->steps.count; i++) {
        const struct filter_step *step = &scan->steps.items[i];
        if (step->can_prune &&
            !(filter_verdict(step->filter, look_up_zone, &(struct unit_place){scan, file, unit}) &
              MAY_BE_TRUE))
            return false;
    }
    return true;
}

static int64_t recorded_rows(const struct scan *scan, struct morsel morsel)
{
    return MAX(scan->files[morsel.file].layout->units[morsel.unit].row_count, 0);
}

/* A morsel of cached columns takes at most half a lane's share of the rows that are left. So the
 * morsels taper off, and the lanes end together however unequal their pace. */
void scan_split_morsels(struct scan *scan)
{
    const struct scan_request *request = scan->request;
    const struct table *table = request->table;
    int64_t lane_count = work_lane_count(scan->work), rows_left = 0;
    /* A region's scans are serial, and a filter on an index's key leaves little of a unit. */
    if (lane_count == 1 || request->partition_count || table->picker ||
        scan_has_ends(request->ends) || (table->index && scan->steps.count))
        return;
    for (size_t i = 0; i < scan->morsel_count; i++)
        rows_left += recorded_rows(scan, scan->morsels[i]);
    struct LIST_OF(struct morsel) parts = {0};
    for (size_t i = 0; i < scan->morsel_count; i++) {
        struct morsel part = scan->morsels[i];
        int64_t rows = recorded_rows(scan, part);
        while (!part.more_units) {
            int64_t step = MAX(ROUND_UP(rows_left / (2 * lane_count), BATCH_ROWS), MIN_MORSEL_ROWS);
            if (rows < step + MIN_MORSEL_ROWS ||
                (!part.window.first && !scan_unit_is_cached(scan, part)))
                break;
            part.window.end = part.window.first + (uint32_t)step;
            LIST_PUSH(scan->arena, &parts, part);
            scan->files[part.file].morsels_left++;
            part.window.first = part.window.end;
            rows -= step;
            rows_left -= step;
        }
        rows_left -= rows;
        part.window.end = 0;
        LIST_PUSH(scan->arena, &parts, part);
    }
    scan->morsels = parts.items;
    scan->morsel_count = (size_t)parts.count;
}
