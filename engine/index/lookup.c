/* engine/index/lookup.c: from keys to the places of their rows, which are then fetched from the
 * dataset. Its files are a covering index's: the keys, the place, then the lineage column. */
#include <stdlib.h>

#include "base/fields.h"
#include "engine/index/copy.h"
#include "engine/source/cache.h"
#include "engine/source/pick.h"
#include "engine/source/scan_cost.h"
#include "engine/source/table.h"

struct lookup {
    struct picker picker;
    const struct index *index;
    struct scan_request request; /* Of the index's files. It yields places and file ids. */
};

struct found_row {
    int64_t file_id, place;
};

static enum status collect_rows(void *state, struct batch *batch, struct error *err)
{
    struct buffer *found = state;
    for (uint32_t i = 0; i < batch->row_count; i++) {
        struct found_row row = {vector_value(&batch->columns[1], i).i64,
                                vector_value(&batch->columns[0], i).i64};
        buffer_append(found, &row, sizeof row);
    }
    return buffer_status(found, err);
}

static enum status find_rows(const struct lookup *lookup, struct work *work,
                             struct scan_totals *totals, struct arena *scratch,
                             struct buffer *found, struct error *err)
{
    struct scan *scan;
    TRY(scan_open(&lookup->request, work, totals, &scan, err));
    enum status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < scan_morsel_count(scan); i++) {
        status = work_check(work, err);
        if (status == STATUS_OK)
            status = scan_morsel(scan, i, 0, scratch, collect_rows, found, err);
    }
    scan_close(scan);
    return status;
}

static int compare_rows(const void *a, const void *b)
{
    const struct found_row *left = a, *right = b;
    if (left->file_id != right->file_id)
        return left->file_id < right->file_id ? -1 : 1;
    return ORDER_OF(left->place, right->place);
}

/* The rows are in order. Those of files that have gone match no file of the dataset. */
static enum status pick_found(const struct index *index, const struct found_row *rows, size_t count,
                              struct arena *arena, struct file_pick *picks, struct error *err)
{
    struct place_range *ranges = arena_try_alloc(arena, count + 1, sizeof *ranges, err);
    int64_t *ids = arena_try_alloc(arena, count + 1, sizeof *ids, err);
    if (!ranges || !ids)
        return STATUS_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        ranges[i] = (struct place_range){rows[i].place, rows[i].place};
        ids[i] = rows[i].file_id;
    }
    for (size_t file = 0; file < index->source.table->file_count; file++) {
        size_t first, end;
        bool is_known = index_rows_of_file(index, file, ids, count, &first, &end);
        picks[file] =
            (struct file_pick){!is_known || (first < end && ranges[first].first == PLACE_NONE),
                               ranges + first, end - first};
    }
    return STATUS_OK;
}

static enum status pick(const struct picker *picker, struct work *work, struct scan_totals *totals,
                        struct arena *arena, const struct file_pick **files, struct error *err)
{
    const struct lookup *lookup = (const struct lookup *)picker;
    struct buffer found = {.account = &work->memory};
    struct file_pick *picks =
        NEW_ARRAY(arena, struct file_pick, lookup->index->source.table->file_count);
    enum status status = find_rows(lookup, work, totals, arena, &found, err);
    struct found_row *rows = (struct found_row *)found.data;
    size_t count = found.length / sizeof *rows;
    if (status == STATUS_OK && count > 1)
        qsort(rows, count, sizeof *rows, compare_rows);
    if (status == STATUS_OK)
        status = pick_found(lookup->index, rows, count, arena, picks, err);
    buffer_free(&found);
    *files = picks;
    return status;
}

/* The position of a column among the keys, or -1. */
static int find_key(const struct index *index, struct column_list keys, const struct column *column)
{
    for (int i = 0; i < keys.count; i++) {
        if (keys.items[i] && keys.items[i]->id == column->id &&
            type_equal(column->type, index->table->schema.items[i].type))
            return i;
    }
    return -1;
}

/* A scan of the index with the filters that read only keys. One that can fail is left out, because
 * the index may hold rows that the query would never have tried it on. */
static struct plan plan_search(struct planning *planning, const struct index *index,
                               struct key_match match)
{
    struct arena *arena = planning->arena;
    struct plan search = {PLAN_SCAN, .scan = {index->table, .output_count = 2}};
    for (int i = match.keys.count; i < index->table->schema.count; i++)
        scan_add_column(
            arena, &search,
            column_create(planning, index->table->schema.items[i].name, type_of(TYPE_BIGINT)), i);
    for (int i = 0; i < match.filters.count; i++) {
        const struct expr *filter = match.filters.items[i];
        struct column_list used = {0};
        expr_columns(arena, filter, &used);
        bool fits = used.count > 0 && !(filter->flags & (FUNCTION_CAN_FAIL | FUNCTION_VOLATILE));
        for (int j = 0; fits && j < used.count; j++)
            fits = find_key(index, match.keys, used.items[j]) >= 0;
        for (int j = 0; fits && j < used.count; j++) {
            if (columns_find(search.scan.columns, used.items[j]->id) < 0)
                scan_add_column(arena, &search, used.items[j],
                                find_key(index, match.keys, used.items[j]));
        }
        if (fits)
            LIST_PUSH(arena, &search.scan.filters, filter);
    }
    return search;
}

/* The dataset's own sample is asked if it can be, so that the plans with and without the index are
 * costed for the same rows. */
static double estimate_found_rows(struct planning *planning, const struct plan *scan,
                                  const struct plan *search)
{
    const struct plan *asked = scan;
    for (int i = search->scan.output_count; i < search->scan.columns.count; i++) {
        if (columns_find(scan->scan.columns, search->scan.columns.items[i]->id) < 0)
            asked = search;
    }
    return table_estimate_rows(asked->scan.table, planning->work) *
           table_estimate_selectivity(asked->scan.table, planning->work, asked->scan.columns,
                                      asked->scan.positions.items, search->scan.filters);
}

/* The share of the dataset that has to be read whole: the files that the index hasn't seen and, if
 * they have no places, those that hold one of the rows. */
static double whole_share(const struct index *index, double row_count)
{
    const struct table *dataset = index->source.table;
    const struct file_layout *layout;
    struct error ignored;
    double appended = index_appended_share(index);
    bool has_places = dataset->reading.format->columnar ||
                      table_layout(dataset, 0, &layout, &ignored) || layout->unit_count == 0 ||
                      dataset->reading.format->unit_start(layout, 0) != PLACE_NONE;
    return MIN(appended + (has_places ? 0 : row_count / (double)dataset->file_count), 1);
}

static enum status offer(struct planning *planning, const struct index *index,
                         const struct plan *scan, struct index_offer *offer, struct error *err)
{
    (void)err;
    struct arena *arena = planning->arena;
    struct name_list keys = definition_keys(arena, index->entry->definition);
    struct plan search = plan_search(planning, index, keys_match_scan(planning, keys, scan));
    if (search.scan.filters.count == 0) {
        offer->code = "NO_FILTER_ON_KEY";
        offer->detail = arena_printf(arena,
                                     "The query has no filter on \"%s\" alone. Compare it with "
                                     "constants, or index the columns that the query filters on.",
                                     keys.items[0]);
        return STATUS_OK;
    }
    struct lookup *lookup = NEW(arena, struct lookup);
    *lookup = (struct lookup){{index->entry->name, .picks_rows = true, .pick = pick},
                              index,
                              plan_scan_request(plan_create(arena, &search))};
    lookup->picker.cost_ns =
        scan_profile_cost(scan_profile_create(arena, &lookup->request, planning->work,
                                              cache_holds_columns(index->table->cache)),
                          (struct expected_hints){0});
    lookup->picker.row_count = estimate_found_rows(planning, scan, &search);
    lookup->picker.unit_share = whole_share(index, lookup->picker.row_count);
    offer->plan = scan_with_picker(arena, scan, &lookup->picker);
    return STATUS_OK;
}

const struct index_kind lookup_index = {
    .name = "lookup",
    .description = "Keys and row positions, to fetch a few whole rows.",
    .has_buckets = true,
    .picks = true,
    .stores_places = true,
    .check = stored_columns_check,
    .describe = copy_describe_buckets,
    .write = copy_write_buckets,
    .offer = offer,
    .estimate_bytes = copy_estimate_bytes,
};
