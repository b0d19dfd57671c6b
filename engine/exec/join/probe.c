/* engine/exec/join/probe.c: what each type of join makes of its matches, whichever side was built
 * and however they were found. Output follows the probe rows' order, unless the join has
 * alternatives, and then come the build rows that the join keeps. No value is copied: columns are
 * codes into the batch or the build side. */
#include "engine/exec/division.h"
#include "engine/exec/join/join_internal.h"
#include "engine/expr/evaluate.h"
#include "engine/expr/make.h"
#include "engine/vector/gather.h"

struct prober {
    struct consumer consumer;
    struct exec *exec;
    const struct built_join *built;
    struct consumer *out;
    struct lane_states *lanes;
    bool keeps_probe_rows;
    struct expr_list conditions;
    struct column_list condition_columns;
    struct int_list probe_positions, build_positions;
};

struct prober_lane {
    struct evaluator *keys, *condition;
    struct search_lane *searches;
    struct merge_cursor merge;
};

static void start_lane(void *owner, struct arena *arena, void *state)
{
    const struct prober *prober = owner;
    const struct join_input *input = prober->built->probe;
    struct prober_lane *own = state;
    own->keys = evaluator_create(arena, input->keys, input->plan->output);
    if (prober->conditions.count)
        own->condition = evaluator_create(arena, prober->conditions, prober->condition_columns);
    own->searches = NEW_ARRAY(arena, struct search_lane, prober->built->searches.count);
    for (int i = 0; i < prober->built->searches.count; i++) {
        const struct search *search = &prober->built->searches.items[i];
        own->searches[i].memo.arena = arena;
        if (search->range)
            own->searches[i].range = range_probe_create(arena, search->range, input);
        if (search->own_bounds)
            own->searches[i].own_bounds =
                evaluator_create(arena, EXPRS(search->own_bounds), prober->condition_columns);
    }
}

/* Where an input's columns are in the output, as a batch that has none if they aren't there. */
static struct batch columns_of(const struct prober *prober, const struct join_input *input,
                               const struct batch *output)
{
    int count = input->plan->output.count;
    if (input->is_left)
        return (struct batch){output->row_count, count, output->columns};
    if (join_tests_existence(prober->built->join))
        return (struct batch){output->row_count};
    return (struct batch){output->row_count, count, output->columns + output->column_count - count};
}

static struct vector null_of(const struct join_input *input, int column, struct lane *lane)
{
    return vector_null(lane->scratch, input->plan->output.items[column]->type);
}

/* Pushes pairs. Without a batch the probe columns are NULL, and without probe_rows they are the
 * whole batch. Without build_rows there are no build columns. mark is for a MARK join. */
static enum status emit(const struct prober *prober, struct lane *lane, const struct batch *batch,
                        struct pairs pairs, const struct vector *mark, struct error *err)
{
    if (!pairs.count || (batch && prober->exec->attempt->gives_only_unmatched_build_rows))
        return STATUS_OK;
    const struct built_join *built = prober->built;
    struct arena_mark start = arena_mark(lane->scratch);
    int column_count = prober->exec->node->output.count;
    struct batch output = {pairs.count, column_count,
                           RAW_ARRAY(lane->scratch, struct vector, column_count)};
    struct batch own = columns_of(prober, built->probe, &output);
    for (int i = 0; i < own.column_count; i++) {
        own.columns[i] =
            batch && built->probe->emitted[i] ? batch->columns[i] : null_of(built->probe, i, lane);
    }
    if (batch && pairs.probe_rows) {
        own.row_count = batch->row_count;
        batch_select(lane->scratch, &own, pairs.probe_rows, pairs.count);
    }
    struct batch other = columns_of(prober, built->build->input, &output);
    bool is_constant =
        built->build->row_count == 1 &&
        (!prober->keeps_probe_rows || (!built->join->keys.count && !built->join->condition));
    for (int i = 0; i < other.column_count; i++) {
        other.columns[i] = pairs.build_rows && built->build->input->emitted[i]
                               ? side_column(built->build, i, pairs.build_rows, is_constant)
                               : null_of(built->build->input, i, lane);
    }
    if (mark)
        output.columns[column_count - 1] = *mark;
    TRY(prober->out->push(prober->out, lane, &output, err));
    arena_rewind(lane->scratch, start);
    return STATUS_OK;
}

enum status join_refuse_second_match(struct error *err)
{
    return error_set(err, STATUS_TOO_MANY_ROWS,
                     "Make it give one row, with an aggregate or a stricter condition.",
                     "a subquery used as a value returned more than one row");
}

static enum status note_matched_build_rows(const struct built_join *built, struct pairs pairs,
                                           struct error *err)
{
    uint8_t *matched = built->matched;
    for (uint32_t i = 0; matched && i < pairs.count; i++) {
        uint32_t row = pairs.build_rows[i];
        if (built->join->type == JOIN_SINGLE) {
            if (__atomic_exchange_n(&matched[row], 1, __ATOMIC_RELAXED))
                return join_refuse_second_match(err);
        } else if (!SHARED_LOAD(matched[row])) {
            SHARED_STORE(matched[row], 1);
        }
    }
    return STATUS_OK;
}

/* No probe row has two matches, so the batch often passes through as it is. */
static enum status join_unique(const struct prober *prober, const struct probe *probe,
                               const struct matches *matches, struct error *err)
{
    const struct built_join *built = prober->built;
    struct pairs pairs = {matches->count, matches->rows, matches->starts};
    TRY(pairs_check(probe, built->searches.items, &pairs, err));
    TRY(note_matched_build_rows(built, pairs, err));
    uint32_t row_count = probe->batch->row_count;
    if (prober->keeps_probe_rows && pairs.count < row_count) {
        uint32_t *build_rows = RAW_ARRAY(probe->lane->scratch, uint32_t, row_count);
        for (uint32_t i = 0, null_row = built->build->row_count; i < row_count; i++)
            build_rows[i] = null_row;
        for (uint32_t i = 0; i < pairs.count; i++)
            build_rows[pairs.probe_rows[i]] = pairs.build_rows[i];
        pairs = (struct pairs){row_count, NULL, build_rows};
    }
    if (pairs.count == row_count)
        pairs.probe_rows = NULL;
    return emit(prober, probe->lane, probe->batch, pairs, NULL, err);
}

/* Pairs wait here until they fill a batch: what was left, a step's pairs, and unmatched rows. */
struct outbox {
    uint32_t count;
    uint32_t next_row; /* The first probe row that is in no pair yet. */
    uint32_t probe_rows[3 * BATCH_ROWS], build_rows[3 * BATCH_ROWS];
    char slack[READ_SLACK_BYTES];
};

static ALWAYS_INLINE void post_unmatched(struct outbox *outbox, uint32_t end, uint32_t null_row)
{
    while (outbox->next_row < end) {
        outbox->probe_rows[outbox->count] = outbox->next_row++;
        outbox->build_rows[outbox->count++] = null_row;
    }
}

static enum status post_pairs(const struct prober *prober, struct outbox *outbox,
                              struct pairs pairs, struct error *err)
{
    if (!prober->keeps_probe_rows) {
        memcpy(outbox->probe_rows + outbox->count, pairs.probe_rows,
               pairs.count * sizeof(uint32_t));
        memcpy(outbox->build_rows + outbox->count, pairs.build_rows,
               pairs.count * sizeof(uint32_t));
        outbox->count += pairs.count;
        return STATUS_OK;
    }
    bool is_single = prober->built->join->type == JOIN_SINGLE;
    for (uint32_t i = 0; i < pairs.count; i++) {
        uint32_t row = pairs.probe_rows[i];
        if (is_single && row < outbox->next_row)
            return join_refuse_second_match(err);
        post_unmatched(outbox, row, prober->built->build->row_count);
        outbox->probe_rows[outbox->count] = row;
        outbox->build_rows[outbox->count++] = pairs.build_rows[i];
        outbox->next_row = row + 1;
    }
    return STATUS_OK;
}

/* Pushes batches while at least `least` pairs wait. */
static enum status send_pairs(const struct prober *prober, const struct probe *probe,
                              struct outbox *outbox, uint32_t least, struct error *err)
{
    while (outbox->count >= least) {
        struct pairs pairs = {MIN(outbox->count, BATCH_ROWS), outbox->probe_rows,
                              outbox->build_rows};
        TRY(emit(prober, probe->lane, probe->batch, pairs, NULL, err));
        outbox->count -= pairs.count;
        size_t bytes = outbox->count * sizeof(uint32_t);
        memmove(outbox->probe_rows, outbox->probe_rows + pairs.count, bytes);
        memmove(outbox->build_rows, outbox->build_rows + pairs.count, bytes);
    }
    return STATUS_OK;
}

static enum status join_repeated(const struct prober *prober, const struct probe *probe,
                                 const struct matches *matches, struct error *err)
{
    const struct built_join *built = prober->built;
    struct arena *scratch = probe->lane->scratch;
    struct outbox *outbox = RAW_ARRAY(scratch, struct outbox, 1);
    outbox->count = outbox->next_row = 0;
    for (struct pair_cursor cursor = {0}; cursor.match < matches->count;) {
        struct arena_mark mark = arena_mark(scratch);
        struct pairs pairs;
        TRY(pairs_next(probe, matches, &cursor, &pairs, err));
        TRY(pairs_check(probe, built->searches.items, &pairs, err));
        TRY(note_matched_build_rows(built, pairs, err));
        TRY(post_pairs(prober, outbox, pairs, err));
        arena_rewind(scratch, mark);
        TRY(send_pairs(prober, probe, outbox, BATCH_ROWS, err));
    }
    if (prober->keeps_probe_rows)
        post_unmatched(outbox, probe->batch->row_count, built->build->row_count);
    return send_pairs(prober, probe, outbox, 1, err);
}

/* Pushes the rows that their marks call for: of a probe batch or, without one, of the build side
 * from `first` on. possible may be NULL. */
static enum status emit_by_marks(const struct prober *prober, struct lane *lane,
                                 const struct batch *batch, uint32_t first, uint32_t count,
                                 const uint8_t *matched, const uint8_t *possible, struct error *err)
{
    enum join_type type = prober->built->join->type;
    uint8_t *mask = arena_alloc(lane->scratch, count);
    struct vector mark = vector_flat(type_of(TYPE_BOOLEAN), matched, possible ? mask : NULL);
    uint32_t *rows = RAW_ARRAY(lane->scratch, uint32_t, count + 16), kept = count;
    if (type == JOIN_MARK) {
        for (uint32_t i = 0; possible && i < count; i++)
            mask[i] = possible[i] & !matched[i];
        memcpy(rows, all_rows, count * sizeof *rows);
    } else {
        const uint8_t *found = nulls_union(lane->scratch, matched, possible, count);
        for (uint32_t i = 0; i < count; i++)
            mask[i] = found[i] ^ (type != JOIN_SEMI);
        kept = rows_from_mask(mask, count, rows);
    }
    struct pairs pairs = {kept, kept < count ? rows : NULL};
    if (!batch) {
        for (uint32_t i = 0; i < kept; i++)
            rows[i] += first;
        pairs.build_rows = rows;
    }
    return emit(prober, lane, batch, pairs, type == JOIN_MARK ? &mark : NULL, err);
}

static enum status join_existence(const struct prober *prober, const struct probe *probe,
                                  const struct matches *matches, struct error *err)
{
    const struct built_join *built = prober->built;
    struct arena *scratch = probe->lane->scratch;
    uint32_t count = probe->batch->row_count;
    bool marks_probe = built->probe->is_left;
    uint8_t *matched = built->matched, *possible = built->possible;
    if (marks_probe) {
        matched = arena_alloc_zeroed(scratch, count);
        possible = built->unknown_keys.count ? arena_alloc_zeroed(scratch, count) : NULL;
    }
    __auto_type mark_rows = marks_probe ? pairs_mark_probe_rows : pairs_mark_build_rows;
    TRY(mark_rows(probe, built->searches.items, matches, matched, err));
    for (int i = 1; i < built->searches.count; i++) {
        const struct search *search = &built->searches.items[i];
        const uint8_t *excluded = search_excluded_rows(built, search, scratch, probe->keys, count,
                                                       marks_probe ? matched : NULL);
        if (!excluded)
            continue;
        struct matches found =
            join_table_find(search->table, scratch, probe->keys, count, excluded, NULL);
        TRY(mark_rows(probe, search, &found, possible, err));
    }
    if (!marks_probe)
        return STATUS_OK;
    return emit_by_marks(prober, probe->lane, probe->batch, 0, count, matched, possible, err);
}

/* Where only a few keys repeat, most batches meet none of them, and take the quicker way. */
static void simplify_matches(struct arena *scratch, struct matches *matches)
{
    if (!matches->ends)
        return;
    uint32_t lengths = 1;
    for (size_t i = 0; i < matches->count; i++)
        lengths |= matches->ends[i] - matches->starts[i];
    if (lengths != 1)
        return;
    uint32_t *rows = RAW_ARRAY(scratch, uint32_t, matches->count);
    values_gather(sizeof *rows, matches->members, matches->starts, matches->count, rows);
    *matches = (struct matches){matches->count, matches->rows, rows};
}

/* For the search with that number, which has a table. */
static enum status find_matches(const struct probe *probe, int number, struct matches *matches,
                                struct error *err)
{
    const struct search *search = &probe->built->searches.items[number];
    struct search_lane *own = &probe->searches[number];
    struct arena *scratch = probe->lane->scratch;
    *matches = join_table_find(search->table, scratch, probe->keys, probe->batch->row_count, NULL,
                               &own->memo);
    if (search->range)
        return range_narrow(search->range, own->range, *probe->batch, scratch, matches, err);
    simplify_matches(scratch, matches);
    return STATUS_OK;
}

/* Pushes the pairs that one alternative found. matched, if not NULL, marks their probe rows. */
static enum status emit_matches(const struct prober *prober, const struct probe *probe,
                                const struct search *search, const struct matches *matches,
                                uint8_t *matched, struct error *err)
{
    for (struct pair_cursor cursor = {0}; cursor.match < matches->count;) {
        struct arena_mark mark = arena_mark(probe->lane->scratch);
        struct pairs pairs;
        TRY(pairs_next(probe, matches, &cursor, &pairs, err));
        TRY(pairs_check(probe, search, &pairs, err));
        TRY(note_matched_build_rows(prober->built, pairs, err));
        for (uint32_t i = 0; matched && i < pairs.count; i++) {
            if (matched[pairs.probe_rows[i]] && prober->built->join->type == JOIN_SINGLE)
                return join_refuse_second_match(err);
            matched[pairs.probe_rows[i]] = 1;
        }
        TRY(emit(prober, probe->lane, probe->batch, pairs, NULL, err));
        arena_rewind(probe->lane->scratch, mark);
    }
    return STATUS_OK;
}

static enum status join_alternatives(const struct prober *prober, const struct probe *probe,
                                     struct error *err)
{
    const struct built_join *built = prober->built;
    struct arena *scratch = probe->lane->scratch;
    uint32_t count = probe->batch->row_count;
    bool tests_existence = join_tests_existence(built->join);
    uint8_t *matched = join_keeps_rows(built->join, built->probe->is_left)
                           ? arena_alloc_zeroed(scratch, count)
                           : NULL;
    for (int i = 0; i < built->searches.count; i++) {
        const struct search *search = &built->searches.items[i];
        struct arena_mark mark = arena_mark(scratch);
        struct matches found;
        TRY(find_matches(probe, i, &found, err));
        TRY(!tests_existence ? emit_matches(prober, probe, search, &found, matched, err)
            : matched        ? pairs_mark_probe_rows(probe, search, &found, matched, err)
                             : pairs_mark_build_rows(probe, search, &found, built->matched, err));
        arena_rewind(scratch, mark);
    }
    return matched ? emit_by_marks(prober, probe->lane, probe->batch, 0, count, matched, NULL, err)
                   : STATUS_OK;
}

static enum status join_batch(const struct prober *prober, struct lane *lane,
                              const struct batch *batch, const struct vector *keys,
                              struct error *err)
{
    const struct built_join *built = prober->built;
    struct prober_lane *own = lane_state(prober->lanes, lane->index);
    struct probe probe = {prober->exec,
                          built,
                          lane,
                          batch,
                          keys,
                          own->condition,
                          prober->probe_positions,
                          prober->build_positions,
                          own->searches};
    if (built->goes_by_alternatives)
        return join_alternatives(prober, &probe, err);
    struct matches matches;
    if (built->searches.items->table)
        TRY(find_matches(&probe, 0, &matches, err));
    else
        matches = merge_find(built->build, built->join->keys, &own->merge, lane->scratch, keys,
                             batch->row_count);
    if (join_tests_existence(built->join))
        return join_existence(prober, &probe, &matches, err);
    if (matches.ends)
        return join_repeated(prober, &probe, &matches, err);
    return join_unique(prober, &probe, &matches, err);
}

static enum status push_probe(struct consumer *consumer, struct lane *lane, struct batch *batch,
                              struct error *err)
{
    const struct prober *prober = (struct prober *)consumer;
    const struct prober_lane *own = lane_state(prober->lanes, lane->index);
    struct expr_list exprs = prober->built->probe->keys;
    struct vector *keys = RAW_ARRAY(lane->scratch, struct vector, exprs.count);
    if (prober->built->build->row_count) {
        TRY(evaluator_run(own->keys, batch, lane->scratch, keys, err));
    } else { /* No pair reaches the keys, so they must raise no error. */
        for (int i = 0; i < exprs.count; i++)
            keys[i] = vector_null(lane->scratch, exprs.items[i]->type);
    }
    return join_batch(prober, lane, batch, keys, err);
}

static enum status probe_stored_rows(void *state, struct lane *lane, uint32_t first, uint32_t count,
                                     struct error *err)
{
    const struct prober *prober = state;
    const struct side *side = prober->built->stored_probe;
    struct batch batch = side_batch(side, lane->scratch, first, count);
    return join_batch(prober, lane, &batch, side_keys_from(side, lane->scratch, first), err);
}

static enum status emit_build_rows(void *state, struct lane *lane, uint32_t first, uint32_t count,
                                   struct error *err)
{
    const struct prober *prober = state;
    const struct built_join *built = prober->built;
    return emit_by_marks(prober, lane, NULL, first, count, built->matched + first,
                         built->possible ? built->possible + first : NULL, err);
}

/* Appends the input's columns that the condition reads, and returns their positions. */
static struct int_list bind_condition(struct prober *prober, struct arena *arena,
                                      const struct join_input *input, struct column_list read)
{
    struct int_list positions = {0};
    for (int i = 0; i < read.count; i++) {
        int position = columns_find(input->plan->output, read.items[i]->id);
        if (position >= 0) {
            LIST_PUSH(arena, &positions, position);
            LIST_PUSH(arena, &prober->condition_columns, read.items[i]);
        }
    }
    return positions;
}

enum status join_probe(struct exec *exec, struct arena *arena, const struct built_join *built,
                       struct consumer *out, struct error *err)
{
    const struct join *join = built->join;
    struct prober prober = {{push_probe}, exec, built, out};
    prober.keeps_probe_rows = join_keeps_unmatched(join, built->probe->is_left);
    if (!built->build->row_count && !prober.keeps_probe_rows)
        return STATUS_OK;
    prober.lanes = lane_states_create(exec, arena, sizeof(struct prober_lane), start_lane, &prober);
    struct column_list read = {0};
    expr_conjuncts(arena, join->condition, &prober.conditions);
    if (join->condition)
        expr_columns(arena, join->condition, &read);
    prober.probe_positions = bind_condition(&prober, arena, built->probe, read);
    prober.build_positions = bind_condition(&prober, arena, built->build->input, read);

    if (built->stored_probe)
        TRY(side_visit(exec, built->stored_probe, built->fan_out, probe_stored_rows, &prober, err));
    else
        TRY(exec_produce(exec, built->probe->plan, &prober.consumer, err));
    return built->matched ? side_visit(exec, built->build, 1, emit_build_rows, &prober, err)
                          : STATUS_OK;
}
