/* engine/exec/window/frames.c: the rows that each row's frame covers. */
#include "engine/exec/window/stored.h"
#include "engine/function/aggregate/cell.h"

#define MAX_OFFSET_ROWS (INT64_MAX / 2)

/* One end of the frames of one partition. */
struct edge {
    struct row_run *frames;
    size_t begin, end;
    bool is_end;
};

static ALWAYS_INLINE void set_edge(struct edge edge, size_t row, size_t place)
{
    if (edge.is_end)
        edge.frames[row].end = MAX(place, edge.frames[row].begin);
    else
        edge.frames[row].begin = place;
}

static void edge_by_rows(struct edge edge, int64_t offset)
{
    for (size_t row = edge.begin; row < edge.end; row++) {
        int64_t place = (int64_t)row + offset + edge.is_end;
        set_edge(edge, row, MIN(MAX(place, (int64_t)edge.begin), (int64_t)edge.end));
    }
}

static void edge_by_peers(struct edge edge, const uint8_t *peer_starts)
{
    if (edge.is_end)
        for (size_t row = edge.end, end = row; row-- > edge.begin;
             end = peer_starts[row] ? row : end)
            set_edge(edge, row, end);
    else
        for (size_t row = edge.begin, begin = row; row < edge.end; row++)
            set_edge(edge, row, begin = peer_starts[row] ? row : begin);
}

inline int range_limit_compare(const struct range_limit *range, size_t place, size_t row)
{
    bool key_is_null = vector_is_null(&range->keys, place);
    bool limit_is_null = vector_is_null(&range->limits, row);
    if (key_is_null || limit_is_null)
        return range->nulls_first ? limit_is_null - key_is_null : key_is_null - limit_is_null;
    union cell key = cell_at(&range->keys, place), limit = cell_at(&range->limits, row);
    int order = cell_compare(range->keys.type, &key, &limit);
    return range->descending ? -order : order;
}

/* For 64-bit integers with no NULL. A step moves either the place or the row, so that nothing
 * branches. */
static ALWAYS_INLINE void edge_by_integers(struct edge edge, const struct range_limit *range,
                                           bool is_end)
{
    const int64_t *keys = range->keys.values, *limits = range->limits.values;
    int64_t flip = range->descending ? -1 : 0;
    size_t row = edge.begin, place = row;
    edge.is_end = is_end;
    while (row < edge.end && place < edge.end) {
        int64_t key = keys[place] ^ flip, limit = limits[row] ^ flip;
        size_t is_before = is_end ? key <= limit : key < limit;
        set_edge(edge, row, place);
        place += is_before;
        row += 1 - is_before;
    }
    for (; row < edge.end; row++)
        set_edge(edge, row, place);
}

static void edge_by_values(struct edge edge, const struct range_limit *range)
{
    if (range->keys.type->layout == LAYOUT_I64 && !range->keys.nulls && !range->limits.nulls)
        return edge.is_end ? edge_by_integers(edge, range, true)
                           : edge_by_integers(edge, range, false);
    for (size_t row = edge.begin, place = row; row < edge.end; row++) {
        while (place < edge.end && range_limit_compare(range, place, row) < edge.is_end)
            place++;
        set_edge(edge, row, place);
    }
}

/* Any offset past the most rows that there can be does the same. */
int64_t frame_rows_offset(const struct frame_bound *bound)
{
    if (bound->kind == BOUND_CURRENT_ROW)
        return 0;
    bool has_offset = bound->kind == BOUND_PRECEDING || bound->kind == BOUND_FOLLOWING;
    int128_t rows = has_offset ? value_as_integer(&bound->offset) : MAX_OFFSET_ROWS;
    return (int64_t)MIN(rows, MAX_OFFSET_ROWS) * (bound->kind < BOUND_CURRENT_ROW ? -1 : 1);
}

bool frame_counts_rows(const struct frame *frame, const struct frame_bound *bound)
{
    return !frame->is_range || bound->kind == BOUND_UNBOUNDED_PRECEDING ||
           bound->kind == BOUND_UNBOUNDED_FOLLOWING;
}

void frames_find(const struct frame *frame, const struct window_input *rows,
                 const struct range_limit limits[2], struct row_run *frames)
{
    for (int is_end = 0; is_end < 2; is_end++) {
        const struct frame_bound *bound = is_end ? &frame->end : &frame->start;
        bool by_rows = frame_counts_rows(frame, bound);
        int64_t offset = by_rows ? frame_rows_offset(bound) : 0;
        for (size_t i = 0; i < rows->partition_count; i++) {
            struct edge edge = {frames, rows->partition_starts[i], rows->partition_starts[i + 1],
                                is_end};
            if (by_rows)
                edge_by_rows(edge, offset);
            else if (bound->kind == BOUND_CURRENT_ROW)
                edge_by_peers(edge, rows->peer_starts);
            else
                edge_by_values(edge, &limits[is_end]);
        }
    }
}

/* ---- Rows on disk ---- */

struct framer framer_create(struct exec *exec, struct arena *arena, const struct rows *rows,
                            const struct window_layout *layout, const struct window_call *call,
                            const struct frame *frame)
{
    int skipped = layout->partition_key_count;
    return (struct framer){
        layout, call, frame,
        run_finder_create(exec, arena, rows, layout->shape.key_positions + skipped,
                          layout->shape.keys.count - skipped),
        .edges = {cursor_create(exec, arena, rows), cursor_create(exec, arena, rows)}};
}

static enum status place_by_peers(struct framer *framer, struct row_span partition, int64_t row,
                                  int is_end, struct error *err)
{
    if (row >= framer->peers.end) {
        framer->peers.begin = row;
        TRY(run_find_end(&framer->peer_finder, row, partition.end, &framer->peers.end, err));
    }
    framer->places[is_end] = is_end ? framer->peers.end : framer->peers.begin;
    return STATUS_OK;
}

static enum status place_by_values(struct framer *framer, struct row_span partition, int64_t row,
                                   int is_end, struct error *err)
{
    const struct sort_key *order =
        &framer->layout->shape.keys.items[framer->layout->partition_key_count];
    struct cursor *own = &framer->peer_finder.start, *edge = &framer->edges[is_end];
    int64_t *place = &framer->places[is_end];
    TRY(cursor_seek(own, row, err));
    for (*place = MAX(*place, partition.begin); *place < partition.end; ++*place) {
        TRY(cursor_seek(edge, *place, err));
        struct range_limit range = {edge->columns[framer->call->key_positions[is_end]],
                                    own->columns[framer->call->limit_positions[is_end]],
                                    order->descending, order->nulls_first};
        if (range_limit_compare(&range, *place - edge->first, row - own->first) >= is_end)
            break;
    }
    return STATUS_OK;
}

enum status framer_next(struct framer *framer, struct row_span partition, int64_t first,
                        size_t count, struct row_span *frames, struct error *err)
{
    const struct frame_bound *bounds[] = {&framer->frame->start, &framer->frame->end};
    bool by_rows[2];
    int64_t offsets[2], *places = framer->places;
    for (int is_end = 0; is_end < 2; is_end++) {
        by_rows[is_end] = frame_counts_rows(framer->frame, bounds[is_end]);
        offsets[is_end] = by_rows[is_end] ? frame_rows_offset(bounds[is_end]) + is_end : 0;
    }
    for (int64_t row = first; row < first + (int64_t)count; row++) {
        for (int is_end = 0; is_end < 2; is_end++) {
            if (by_rows[is_end])
                places[is_end] = MIN(MAX(row + offsets[is_end], partition.begin), partition.end);
            else if (bounds[is_end]->kind == BOUND_CURRENT_ROW)
                TRY(place_by_peers(framer, partition, row, is_end, err));
            else
                TRY(place_by_values(framer, partition, row, is_end, err));
        }
        frames[row - first] = (struct row_span){places[0], MAX(places[0], places[1])};
    }
    return STATUS_OK;
}
