/* engine/source/scan.c: a scan's life, and one morsel's way from a unit to batches. */
#include "engine/source/prune.h"
#include "engine/source/scan_internal.h"
#include "engine/source/table_remote.h"

#define LAYOUTS_PER_TASK 8
#define YIELD_ROWS (8 * BATCH_ROWS)
/* Each value that a bloom filter is asked about costs a read, and with more than this some false
 * match is likely anyway. */
#define MAX_PROBED_VALUES 64

struct row_ranges LIST_OF(struct row_range);

/* Where a morsel's rows go. Rows of cached columns wait here until they fill a batch, so that a
 * selective filter doesn't send many small ones up the plan. */
struct outlet {
    scan_yield_fn *yield;
    void *state;
    uint32_t *waiting_rows;
    uint32_t waiting_count;
};

static enum status load_layouts(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    struct scan *scan = state;
    for (size_t i = task * LAYOUTS_PER_TASK;
         i < MIN((task + 1) * LAYOUTS_PER_TASK, scan->file_count); i++)
        if (!scan->files[i].layout)
            TRY(table_layout(scan->request->table, scan->files[i].index, &scan->files[i].layout,
                             err));
    return STATUS_OK;
}

static void leave_file(const struct scan *scan, struct scan_file *file)
{
    table_close_file(&file->opened);
    for (int i = 0; file->stripes && i <= scan->request->columns.count; i++)
        cache_release(file->stripes[i]);
    memory_free(file->stripes);
    file->stripes = NULL;
}

/* Threads that share a compressed file wait for the one that is decoding it. So each takes a file
 * of its own, for as long as those after it will keep the others busy. */
static void join_sequential_morsels(struct scan *scan, int64_t bytes_left)
{
    int busy_lanes = MIN(work_lane_count(scan->work) - 1, 2);
    if (!scan->request->takes_whole_files || !busy_lanes)
        return;
    size_t count = 0;
    for (size_t i = 0; i < scan->morsel_count; i++) {
        struct morsel *morsel = &scan->morsels[count++];
        *morsel = scan->morsels[i];
        struct scan_file *file = &scan->files[morsel->file];
        const struct file_layout *layout = file->layout;
        if (morsel->unit || !layout->is_sequential || file->morsels_left < layout->unit_count)
            continue;
        int64_t bytes = scan->request->table->files[file->index].stat.bytes;
        if ((bytes_left -= bytes) < bytes * busy_lanes * 3 / 4 || layout->unit_count == 1)
            continue;
        bool is_cached = scan_unit_is_cached(scan, scan->morsels[i + layout->unit_count - 1]);
        leave_file(scan, file);
        if (is_cached)
            continue;
        i += morsel->more_units = layout->unit_count - 1;
        file->morsels_left = 1;
    }
    scan->morsel_count = count;
}

static enum status list_morsels(struct scan *scan, struct error *err)
{
    TRY(scan_pick_files(scan, err));
    if (scan->request->table->snapshot)
        scan_lay_out_logged_files(scan);
    if (table_is_remote(scan->request->table))
        TRY(scan_ahead_load_layouts(scan, err));
    TRY(work_run(scan->work, DIVIDE_UP(scan->file_count, LAYOUTS_PER_TASK), load_layouts, scan,
                 err));
    size_t unit_count = 0;
    for (size_t i = 0; i < scan->file_count; i++)
        unit_count += scan->files[i].layout->unit_count;
    scan->morsels = arena_try_alloc(scan->arena, unit_count, sizeof *scan->morsels, err);
    if (!scan->morsels)
        return STATUS_OUT_OF_MEMORY;
    int64_t bytes = 0;
    for (uint32_t i = 0; i < scan->file_count; i++) {
        struct scan_file *file = &scan->files[i];
        size_t first = scan->morsel_count;
        size_t cursor = 0;
        for (uint32_t unit = 0; unit < file->layout->unit_count; unit++) {
            struct morsel morsel = {i, unit};
            if ((!file->pick || scan_pick_unit(scan, file, &cursor, &morsel)) &&
                scan_unit_may_match(scan, file, unit)) {
                scan->morsels[scan->morsel_count++] = morsel;
                bytes += file->layout->units[unit].bytes;
                if (scan_has_ends(scan->request->ends))
                    break; /* The one morsel stands for the whole file. */
            }
        }
        file->morsels_left = scan->morsel_count - first;
        pthread_mutex_init(&file->mutex, NULL);
    }
    scan->work->progress_total += bytes;
    join_sequential_morsels(scan, bytes);
    scan_split_morsels(scan);
    scan_ahead_open(scan);
    return scan->request->table->snapshot ? scan_load_slow_deletes(scan, err) : STATUS_OK;
}

enum status scan_open(const struct scan_request *request, struct work *work,
                      struct scan_totals *totals, struct scan **scan_out, struct error *err)
{
    struct arena *arena = arena_create(&work->memory);
    struct scan *scan = NEW(arena, struct scan);
    *scan = (struct scan){.request = request,
                          .work = work,
                          .totals = totals,
                          .arena = arena,
                          .steps = filter_steps_create(arena, request),
                          .lanes = NEW_ARRAY(arena, struct scan_lane *, work_lane_count(work))};
    scan_choose_files(scan);
    enum status status = list_morsels(scan, err);
    if (status == STATUS_OK)
        *scan_out = scan;
    else
        scan_close(scan);
    return status;
}

size_t scan_morsel_count(const struct scan *scan)
{
    return scan->morsel_count;
}

void scan_close(struct scan *scan)
{
    if (!scan)
        return;
    scan_ahead_close(scan);
    for (int i = 0; i < work_lane_count(scan->work); i++)
        arena_destroy(scan->lanes[i] ? scan->lanes[i]->arena : NULL);
    for (size_t i = 0; i < scan->file_count; i++)
        leave_file(scan, &scan->files[i]);
    arena_destroy(scan->arena);
}

static struct scan_lane *start_lane(struct scan *scan)
{
    struct arena *arena = arena_create(&scan->work->memory);
    struct scan_lane *lane = NEW(arena, struct scan_lane);
    lane->scan = scan;
    lane->arena = arena;
    lane->columns = NEW_ARRAY(arena, struct lane_column, scan->request->columns.count);
    lane->vectors = NEW_ARRAY(arena, struct vector, scan->request->columns.count);
    lane_start_steps(lane);
    return lane;
}

static void look_up_zone(const void *state, const struct column *column, struct zone *zone)
{
    const struct scan_lane *lane = state;
    int at = columns_find(lane->scan->request->columns, column->id);
    if (lane->columns[at].source == FROM_CHUNK)
        *zone = lane->columns[at].chunk->zone;
    else
        scan_unit_zone(lane->scan, lane->file, lane->unit, at, zone);
}

/* Notes the steps that every row of the unit passes, and says whether any row may pass them all. */
static bool judge_unit(struct scan_lane *lane)
{
    for (int i = 0; i < lane->scan->steps.count; i++) {
        const struct filter_step *step = lane->steps[i].step;
        unsigned verdict =
            step->can_prune ? filter_verdict(step->filter, look_up_zone, lane) : MAY_BE_ANYTHING;
        if (!(verdict & MAY_BE_TRUE))
            return false;
        lane->steps[i].passes_unit = verdict == MAY_BE_TRUE;
    }
    return true;
}

/* Keeps the parts of the ranges that lie in pages where the filter may pass. */
static struct row_ranges keep_pages(struct scan_lane *lane, struct row_ranges ranges,
                                    const struct expr *filter, const struct page_zone *pages,
                                    size_t page_count)
{
    struct row_ranges kept = {0};
    size_t page = 0;
    for (int i = 0; i < ranges.count; i++) {
        for (uint32_t at = ranges.items[i].first, end; at < ranges.items[i].end; at = end) {
            while (page + 1 < page_count && pages[page + 1].first_row <= at)
                page++;
            end = MIN(ranges.items[i].end,
                      page + 1 < page_count ? pages[page + 1].first_row : UINT32_MAX);
            if (!(filter_verdict_in(filter, &pages[page].zone) & MAY_BE_TRUE))
                lane->reads_part = true;
            else if (kept.count > 0 && kept.items[kept.count - 1].end == at)
                kept.items[kept.count - 1].end = end;
            else
                LIST_PUSH(lane->scratch, &kept, (struct row_range){at, end});
        }
    }
    return kept;
}

static enum status prune_by_step(struct scan_lane *lane, const struct filter_step *step,
                                 struct row_ranges *ranges, struct error *err)
{
    const struct format *format = lane->scan->request->table->reading.format;
    int position = lane->scan->request->positions[step->columns.items[0]];
    for (int i = 0; format->may_contain && i < step->terms.count && ranges->count > 0; i++) {
        const struct value *values;
        size_t count;
        bool possible = true;
        if (filter_values(step->terms.items[i], &values, &count) && count <= MAX_PROBED_VALUES)
            TRY(format->may_contain(lane->reader, position, values, count, &possible, err));
        ranges->count = possible ? ranges->count : 0;
    }
    const struct page_zone *pages;
    size_t page_count = 0;
    if (format->page_zones && ranges->count > 0)
        TRY(format->page_zones(lane->reader, position, lane->scratch, &pages, &page_count, err));
    if (page_count > 0)
        *ranges = keep_pages(lane, *ranges, step->filter, pages, page_count);
    return STATUS_OK;
}

/* The rows that bloom filters and page indexes leave. Cached columns have zones of their own. */
static enum status prune_rows(struct scan_lane *lane, struct row_ranges *ranges, struct error *err)
{
    const struct format *format = lane->scan->request->table->reading.format;
    for (int i = 0; (format->page_zones || format->may_contain) && i < lane->scan->steps.count;
         i++) {
        const struct filter_step *step = lane->steps[i].step;
        if (!step->can_prune || step->columns.count != 1 || lane->steps[i].passes_unit ||
            lane->columns[step->columns.items[0]].source != FROM_UNDECIDED)
            continue;
        TRY(lane_load(lane, err));
        TRY(lane_blame_file(lane, prune_by_step(lane, step, ranges, err), err));
    }
    return STATUS_OK;
}

static void forget_vectors(struct scan_lane *lane)
{
    for (int i = 0; i < lane->scan->request->columns.count; i++)
        lane->columns[i].has_vector = false;
}

static enum status yield_rows(struct scan_lane *lane, struct outlet *outlet,
                              const struct row_choice *choice, struct error *err)
{
    int count = lane->scan->request->output_count;
    for (int i = 0; i < count; i++)
        TRY(lane_read(lane, i, choice, err));
    return outlet->yield(outlet->state, &(struct batch){choice->count, count, lane->vectors}, err);
}

static enum status yield_waiting(struct scan_lane *lane, struct outlet *outlet, struct error *err)
{
    struct row_choice choice = {0, lane->row_count, outlet->waiting_rows, outlet->waiting_count};
    if (choice.count == 0)
        return STATUS_OK;
    outlet->waiting_count = 0;
    forget_vectors(lane);
    TRY(yield_rows(lane, outlet, &choice, err));
    forget_vectors(lane);
    return STATUS_OK;
}

static enum status scan_span(struct scan_lane *lane, struct outlet *outlet,
                             struct row_choice choice, struct error *err)
{
    forget_vectors(lane);
    if (table_file_has_deletes(lane->scan->request->table, lane->file->index))
        TRY(lane_drop_deleted(lane, &choice, err));
    TRY(lane_filter(lane, &choice, err));
    if (choice.count == 0)
        return STATUS_OK;
    TRY(lane_share_columns(lane, &choice, err));
    bool can_wait = choice.rows && choice.count <= BATCH_ROWS / 2;
    for (int i = 0; can_wait && i < lane->scan->request->output_count; i++) {
        TRY(lane_decide(lane, i, &choice, err));
        can_wait = lane->columns[i].source != FROM_READER;
    }
    if (!can_wait || outlet->waiting_count + choice.count > BATCH_ROWS)
        TRY(yield_waiting(lane, outlet, err));
    if (!can_wait)
        return yield_rows(lane, outlet, &choice, err);
    for (uint32_t i = 0; i < choice.count; i++)
        outlet->waiting_rows[outlet->waiting_count + i] = choice.first_row + choice.rows[i];
    outlet->waiting_count += choice.count;
    return STATUS_OK;
}

static enum status scan_unit(struct scan_lane *lane, struct row_range window, struct outlet *outlet,
                             struct error *err)
{
    if (!judge_unit(lane))
        return STATUS_OK;
    struct row_ranges ranges = {0};
    TRY(lane_count_rows(lane, err));
    window.end = window.end ? MIN(window.end, lane->row_count) : lane->row_count;
    lane->reads_part = window.end - window.first < lane->row_count;
    LIST_PUSH(lane->scratch, &ranges, window);
    TRY(prune_rows(lane, &ranges, err));
    outlet->waiting_rows = RAW_ARRAY(lane->scratch, uint32_t, BATCH_ROWS);
    struct arena_mark mark = arena_mark(lane->scratch);
    for (int i = 0; i < ranges.count; i++) {
        struct row_range range = ranges.items[i];
        lane->scan->totals->rows += range.end - range.first;
        /* Spans end at multiples of BATCH_ROWS, where the cache's zones do. */
        for (uint32_t at = range.first, count; at < range.end; at += count) {
            count = MIN(range.end - at, BATCH_ROWS - at % BATCH_ROWS);
            TRY(scan_span(lane, outlet, (struct row_choice){at, count, NULL, count}, err));
            arena_rewind(lane->scratch, mark);
            if ((at + count) % YIELD_ROWS == 0)
                work_yield(lane->scan->work);
        }
    }
    return yield_waiting(lane, outlet, err);
}

static enum status scan_single_rows(struct scan_lane *lane, struct outlet *outlet,
                                    const struct morsel *morsel, struct error *err)
{
    struct arena_mark mark = arena_mark(lane->scratch);
    for (uint32_t i = 0; i < morsel->row_count; i++) {
        TRY(lane_load_row(lane, morsel->rows[i].first, err));
        TRY(scan_span(lane, outlet, (struct row_choice){0, 1, NULL, 1}, err));
        arena_rewind(lane->scratch, mark);
    }
    return STATUS_OK;
}

static enum status scan_picked_rows(struct scan_lane *lane, struct outlet *outlet,
                                    const struct morsel *morsel, struct error *err)
{
    const struct format *format = lane->scan->request->table->reading.format;
    if (!judge_unit(lane))
        return STATUS_OK;
    lane->scan->totals->rows += morsel->row_count;
    if (format->load_row)
        return scan_single_rows(lane, outlet, morsel, err);
    TRY(lane_count_rows(lane, err));
    int64_t start = format->unit_start(lane->file->layout, lane->unit);
    uint32_t end_row = (uint32_t)(morsel->rows[morsel->row_count - 1].first - start) + 1;
    uint32_t *rows = RAW_ARRAY(lane->scratch, uint32_t, BATCH_ROWS);
    outlet->waiting_rows = RAW_ARRAY(lane->scratch, uint32_t, BATCH_ROWS);
    struct arena_mark mark = arena_mark(lane->scratch);
    for (uint32_t at = 0; at < morsel->row_count; arena_rewind(lane->scratch, mark)) {
        uint32_t first = (uint32_t)(morsel->rows[at].first - start) / BATCH_ROWS * BATCH_ROWS;
        struct row_choice choice = {first, MIN(lane->row_count - first, BATCH_ROWS), rows, 0,
                                    end_row};
        for (; at < morsel->row_count && morsel->rows[at].first - start < first + BATCH_ROWS; at++)
            rows[choice.count++] = (uint32_t)(morsel->rows[at].first - start) - first;
        choice.rows = choice.count < choice.span_rows ? rows : NULL;
        TRY(scan_span(lane, outlet, choice, err));
    }
    return yield_waiting(lane, outlet, err);
}

enum status lane_scan(struct scan_lane *lane, struct morsel morsel, scan_yield_fn *yield,
                      void *state, struct error *err)
{
    struct arena_mark mark = arena_mark(lane->scratch);
    lane->counts = (struct read_counts){0};
    enum status status = lane_enter_unit(lane, morsel, err);
    struct outlet outlet = {yield, state};
    if (status == STATUS_OK)
        status = morsel.rows ? scan_picked_rows(lane, &outlet, &morsel, err)
                             : scan_unit(lane, morsel.window, &outlet, err);
    lane_leave_unit(lane);
    arena_rewind(lane->scratch, mark);

    /* Whatever came of the rows, it counts only if they were all of the listed version. */
    struct error change;
    if (lane->is_loaded && file_verify(lane->file->opened.file, &change) == STATUS_FILE_CHANGED) {
        *err = change;
        status = change.code;
    }
    lane->scan->totals->bytes += lane->counts.bytes;
    return status;
}

enum status scan_morsel(struct scan *scan, size_t morsel, int lane_index, struct arena *scratch,
                        scan_yield_fn *yield, void *state, struct error *err)
{
    if (!scan->lanes[lane_index])
        scan->lanes[lane_index] = start_lane(scan);
    struct scan_lane *lane = scan->lanes[lane_index];
    struct morsel place = scan->morsels[morsel];
    lane->scratch = scratch;
    size_t lane_count = (size_t)work_lane_count(scan->work);
    lane->wants_help = lane_count > 1 && scan->morsel_count - morsel <= lane_count &&
                       !scan->request->partition_count && !scan->ahead;
    if (scan->ahead)
        TRY(scan_ahead_enter(scan, morsel, err));
    struct scan_file *file = &scan->files[place.file];
    enum status status;
    for (;; place.unit++) {
        status = scan_has_ends(scan->request->ends)
                     ? lane_scan_ends(lane, place.file, yield, state, err)
                     : lane_scan(lane, place, yield, state, err);
        if (place.window.first == 0)
            scan->work->progress_done += file->layout->units[place.unit].bytes;
        if (status != STATUS_OK || !place.more_units--)
            break;
        work_yield(scan->work);
        if ((status = work_check(scan->work, err)) != STATUS_OK)
            break;
    }
    if (scan->ahead)
        scan_ahead_leave(lane, morsel);
    if (--file->morsels_left == 0)
        leave_file(scan, file);
    return status;
}
