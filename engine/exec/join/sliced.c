/* engine/exec/join/sliced.c: builds one side a slice at a time, and each slice meets the other.
 *
 * If the condition has inequalities, both sides are first sorted by their values. A slice then
 * meets only the pieces of the other side whose bounds let some pair pass. Where one
 * inequality decides whether a row has any match, each key keeps only its likeliest right row.
 *
 * In memory, a left row that needs just one match mostly finds it among the first few pairs. Here a
 * sample of the right side settles such rows, so that only the others need slices. */
#include "engine/exec/join/stored.h"

#include "engine/exec/join/inequalities.h"
#include "engine/exec/join/join.h"
#include "engine/expr/evaluate.h"
#include "engine/expr/make.h"
#include "engine/expr/sets.h"
#include "engine/plan/make.h"
#include "engine/vector/zone.h"

/* A longer string is not kept as a bound. */
#define MAX_BOUND_BYTES 256
/* A sample is tried if it has at most this share of its side's rows. */
#define SAMPLE_SHARE 4

/* Of some rows of one side, for each term. */
struct extent {
    struct zone zones[BOUND_COUNT];
};

struct slicer {
    const struct division *division;
    struct arena *arena;
    struct share shares[2];
    struct inequalities found; /* Of the left side. */
    struct extent *extents[2]; /* By side and piece, if found.has_any. */
};

/* ---- Sorting and measuring ---- */

struct measuring {
    const struct slicer *slicer;
    int side;
    struct lane_states *evaluators, *arenas;
};

static void start_arena(void *owner, struct arena *lane_arena, void *state)
{
    (void)owner;
    *(struct arena **)state = lane_arena;
}

static struct zone lasting_zone(struct arena *arena, struct zone zone)
{
    if (zone.has_bounds && zone.min.type->layout == LAYOUT_STRING)
        zone.has_bounds = MAX(zone.min.string.length, zone.max.string.length) <= MAX_BOUND_BYTES;
    if (zone.has_bounds) {
        zone.min = value_copy(arena, &zone.min);
        zone.max = value_copy(arena, &zone.max);
    }
    return zone;
}

static enum status measure_piece(void *state, size_t task, struct lane *lane, struct error *err)
{
    const struct measuring *measuring = state;
    const struct slicer *slicer = measuring->slicer;
    const struct share *all = &slicer->shares[measuring->side];
    struct share piece = {all->partitions, all->first + task, all->first + task + 1};
    struct batch batch;
    struct vector values[BOUND_COUNT], *next = values;
    TRY(share_take(&piece, lane->scratch, &batch, err));
    TRY(evaluator_run(lane_evaluator(measuring->evaluators, lane), &batch, lane->scratch, values,
                      err));
    struct arena *arena = *(struct arena **)lane_state(measuring->arenas, lane->index);
    for (int bound = 0; bound < BOUND_COUNT; bound++)
        if (slicer->found.terms[bound].own)
            slicer->extents[measuring->side][task].zones[bound] =
                lasting_zone(arena, zone_of_vector(lane->scratch, next++, batch.row_count));
    return STATUS_OK;
}

/* Replaces a side's rows with those of a plan that reads them. */
static enum status store_side(struct slicer *slicer, struct exec *exec, int side,
                              const struct plan *plan, struct error *err)
{
    struct partitions *stored;
    TRY(partitions_fill(exec, slicer->arena,
                        &(struct partitioning){plan, NULL, 1, .is_on_disk = true}, &stored, err));
    slicer->shares[side] = partitions_share(stored, 0, 1);
    return STATUS_OK;
}

static enum status sort_side(struct slicer *slicer, int side, struct error *err)
{
    struct arena *arena = slicer->arena;
    struct exec exec = *slicer->division->exec;
    struct column_list columns = exec.node->inputs.items[side]->output;
    struct expr_list values = {0};
    for (int bound = 0; bound < BOUND_COUNT; bound++) {
        const struct inequality *term = &slicer->found.terms[bound];
        if (term->own)
            LIST_PUSH(arena, &values, side == LEFT ? term->own : term->other);
    }
    struct plan sort = {PLAN_SORT};
    LIST_PUSH(arena, &sort.order.keys, (struct sort_key){values.items[0]});
    const struct plan *input = division_stand_in(&exec, arena, columns, &slicer->shares[side]);
    TRY(store_side(slicer, &exec, side, plan_over(arena, input, sort), err));

    size_t count = slicer->shares[side].end - slicer->shares[side].first;
    slicer->extents[side] = NEW_ARRAY(arena, struct extent, count);
    struct measuring measuring = {
        slicer, side, lane_evaluators_create(&exec, arena, values, columns),
        lane_states_create(&exec, arena, sizeof(struct arena *), start_arena, NULL)};
    return exec_tasks(&exec, count, measure_piece, &measuring, err);
}

static bool one_term_decides(const struct join *join)
{
    for (int i = 0; i < join->keys.count; i++)
        if (join->keys.items[i].right->flags & FUNCTION_VOLATILE)
            return false;
    return join_tests_existence(join) && join->condition->kind != EXPR_AND;
}

/* Of the right rows of each key, keeps one that passes the term wherever any of them does. */
static enum status keep_likeliest_rows(struct slicer *slicer, struct error *err)
{
    struct arena *arena = slicer->arena;
    struct exec exec = *slicer->division->exec;
    struct column_list columns = exec.node->inputs.items[RIGHT]->output;
    struct planning planning = join_planning(&exec, arena);
    struct expr_list keys = {0};
    for (int i = 0; i < exec.node->join.keys.count; i++)
        LIST_PUSH(arena, &keys, exec.node->join.keys.items[i].right);
    enum bound bound = inequalities_lead(&slicer->found);
    struct sort_keys order = {0};
    LIST_PUSH(arena, &order, (struct sort_key){slicer->found.terms[bound].other, bound == AT_MOST});
    const struct plan *plan = plan_numbered(
        &planning, division_stand_in(&exec, arena, columns, &slicer->shares[RIGHT]), keys, order);
    const struct expr *number = expr_column(arena, plan->output.items[columns.count]), *is_first;
    TRY(expr_operator(&planning, "=", number, expr_integer(arena, number->type->id, 1), &is_first,
                      err));
    plan = plan_project(arena, plan_filter(arena, plan, is_first),
                        assignments_identity(arena, columns));
    return store_side(slicer, &exec, RIGHT, plan, err);
}

/* The ends are likeliest to hold extremes. The last piece may be short, so it gets a neighbor. */
static struct share sample_of(struct arena *arena, const struct share *all)
{
    size_t count = all->end - all->first;
    bool *is_picked = RAW_ARRAY(arena, bool, count);
    for (size_t i = 0; i < count; i++)
        is_picked[i] = i == 0 || i == count / 2 || i + 2 >= count;
    return share_pick(arena, all, is_picked);
}

static bool is_volatile(struct arena *arena, const struct plan *node)
{
    struct expr_list exprs = {0};
    plan_exprs(arena, node, &exprs);
    return exprs_are_volatile(exprs);
}

/* Takes out the left rows that have a sure match in a sample of the right ones. */
static enum status settle_by_sample(struct slicer *slicer, struct error *err)
{
    struct arena *arena = slicer->arena;
    struct exec exec = *slicer->division->exec;
    const struct join *join = &exec.node->join;
    struct share shares[] = {slicer->shares[LEFT], sample_of(arena, &slicer->shares[RIGHT])};
    if (!join_tests_existence(join) || is_volatile(arena, exec.node) ||
        share_row_count(&shares[RIGHT]) * SAMPLE_SHARE >= share_row_count(&slicer->shares[RIGHT]))
        return STATUS_OK;
    const struct plan *inputs[2];
    for (int side = LEFT; side <= RIGHT; side++)
        inputs[side] =
            division_stand_in(&exec, arena, exec.node->inputs.items[side]->output, &shares[side]);
    struct plan node = join_building(slicer->division, RIGHT);
    node.join.keys = (struct join_keys){0};
    for (int i = 0; i < join->keys.count; i++) {
        struct join_key key = join->keys.items[i];
        key.nulls = key.nulls == NULLS_UNKNOWN ? NULLS_DIFFER : key.nulls;
        LIST_PUSH(arena, &node.join.keys, key);
    }
    if (join->type != JOIN_ANTI) {
        struct assignments columns = assignments_identity(arena, exec.node->output);
        if (join->type == JOIN_MARK)
            columns.items[columns.count - 1].expr = expr_boolean(arena, true);
        node.join.type = JOIN_SEMI;
        TRY(exec_produce(&exec,
                         plan_project(arena, plan_with_inputs(arena, &node, inputs), columns),
                         slicer->division->out, err));
    }
    node.join.type = JOIN_ANTI;
    return store_side(slicer, &exec, LEFT, plan_with_inputs(arena, &node, inputs), err);
}

static enum status use_inequalities(struct slicer *slicer, struct error *err)
{
    const struct plan *node = slicer->division->exec->node;
    const struct expr *terms = node->join.condition;
    if (node->join.alternatives.count == 1 && node->join.alternatives.items->bounds)
        terms = expr_and(slicer->arena, EXPRS(node->join.alternatives.items->bounds, terms));
    slicer->found = inequalities_find(slicer->arena, node, terms, true);
    if (slicer->found.has_any && one_term_decides(&node->join)) {
        enum status status = keep_likeliest_rows(slicer, err);
        slicer->found.has_any = false;
        if (!inequality_may_be_guarded(status))
            return status;
    }
    TRY(settle_by_sample(slicer, err));
    for (int side = LEFT; side <= RIGHT && slicer->found.has_any; side++) {
        enum status status = sort_side(slicer, side, err);
        if (!inequality_may_be_guarded(status))
            TRY(status);
        slicer->found.has_any = status == STATUS_OK;
    }
    return STATUS_OK;
}

/* ---- Slicing ---- */

static bool may_be_at_most(const struct zone *low, const struct zone *high)
{
    if (low->all_nulls || high->all_nulls)
        return false;
    return !low->has_bounds || !high->has_bounds || !high->no_nans ||
           value_compare(&low->min, &high->max) <= 0;
}

/* A term that isn't there has zones that say nothing. */
static bool may_meet(const struct extent *left, const struct extent *right)
{
    return may_be_at_most(&left->zones[AT_MOST], &right->zones[AT_MOST]) &&
           may_be_at_most(&right->zones[AT_LEAST], &left->zones[AT_LEAST]);
}

/* The rows of the other side that a slice has to meet. */
static struct share rows_to_meet(const struct slicer *slicer, struct arena *arena, int side,
                                 const struct share *slice)
{
    const struct share *other = &slicer->shares[!side];
    if (!slicer->found.has_any || slice->first == slice->end)
        return *other;
    const struct extent *pieces =
        slicer->extents[side] + (slice->first - slicer->shares[side].first);
    struct extent own = pieces[0];
    for (size_t i = 1; i < slice->end - slice->first; i++)
        for (int bound = 0; bound < BOUND_COUNT; bound++)
            zone_merge(&own.zones[bound], &pieces[i].zones[bound]);
    bool *is_met = RAW_ARRAY(arena, bool, other->end - other->first);
    for (size_t i = 0; i < other->end - other->first; i++) {
        const struct extent *piece = &slicer->extents[!side][i];
        is_met[i] = side == LEFT ? may_meet(&own, piece) : may_meet(piece, &own);
    }
    return share_pick(arena, other, is_met);
}

/* Halves the slice until each part fits. The join must keep no rows of the other side. */
static enum status join_slice(const struct slicer *slicer, const struct plan *node,
                              struct share slice, bool only_unmatched, struct error *err)
{
    int side = node->join.build_left ? LEFT : RIGHT;
    struct arena_mark mark = arena_mark(slicer->arena);
    struct share shares[2];
    shares[side] = slice;
    shares[!side] = rows_to_meet(slicer, slicer->arena, side, &slice);
    struct attempt attempt = {.is_final = slice.end - slice.first <= 1,
                              .gives_only_unmatched_build_rows = only_unmatched};
    TRY(division_attempt(slicer->division, node, shares, &attempt, err));
    arena_rewind(slicer->arena, mark);
    for (size_t half = 0; attempt.is_out_of_room && half < 2; half++)
        TRY(join_slice(slicer, node, share_part(&slice, half, 2), only_unmatched, err));
    return STATUS_OK;
}

enum status join_by_slices(const struct division *division, struct arena *arena,
                           const struct share *shares, int depth, struct error *err)
{
    (void)depth;
    const struct join *join = &division->exec->node->join;
    /* A full join's two passes must agree on which pairs match. */
    if (join->type == JOIN_FULL && join->condition && join->condition->flags & FUNCTION_VOLATILE) {
        struct plan whole = join_building(division, smaller_side(shares));
        return division_attempt(division, &whole, shares, &(struct attempt){.is_final = true}, err);
    }
    exec_note_adapted(division->exec, division->exec->node,
                      "built a slice at a time: the keys do not divide the rows");
    struct slicer slicer = {division, arena, {shares[LEFT], shares[RIGHT]}};
    TRY(use_inequalities(&slicer, err));
    int side = join_keeps_rows(join, true)    ? LEFT
               : join_keeps_rows(join, false) ? RIGHT
                                              : smaller_side(shares);
    struct plan node = join_building(division, side);
    if (join->type != JOIN_FULL)
        return join_slice(&slicer, &node, slicer.shares[side], false, err);
    node.join.type = JOIN_LEFT;
    TRY(join_slice(&slicer, &node, slicer.shares[LEFT], false, err));
    node = join_building(division, RIGHT);
    node.join.type = JOIN_RIGHT;
    return join_slice(&slicer, &node, slicer.shares[RIGHT], true, err);
}
