/* engine/function/aggregate/extreme.c: min and max. */
#include "base/cpu.h"
#include "engine/function/aggregate/kept.h"
#include "engine/vector/order.h"

/* ---- Values that fit in a word ---- */

/* The rank is the value's ordered bits, inverted for min, so that the greatest always wins and a
 * state of zeros loses to everything. */
struct extreme {
    uint64_t rank, is_set;
};

static ALWAYS_INLINE int64_t signed_rank(const void *values, enum layout layout, size_t row)
{
    if (layout == LAYOUT_F64)
        return ordered_from_double(((const double *)values)[row]);
    if (layout == LAYOUT_BOOL)
        return ((const uint8_t *)values)[row];
    return layout == LAYOUT_I32 ? ((const int32_t *)values)[row] : ((const int64_t *)values)[row];
}

static ALWAYS_INLINE void offer_rank(struct extreme *extreme, int64_t rank, bool counts)
{
    uint64_t bits = ((uint64_t)rank ^ ORDER_SIGN_BIT) & -(uint64_t)counts;
    extreme->rank = MAX(extreme->rank, bits);
    extreme->is_set |= counts;
}

static ALWAYS_INLINE void offer_run(struct extreme *extreme, const void *values, enum layout layout,
                                    int64_t flip, const uint8_t *skip, const uint32_t *rows,
                                    struct row_run run)
{
    int64_t best = INT64_MIN;
    int32_t best_int = INT32_MIN;
    uint8_t all_skipped = 1;
    for (size_t i = run.begin; i < run.end; i++) {
        size_t row = rows ? rows[i] : i;
        int64_t rank = signed_rank(values, layout, row) ^ flip;
        uint8_t skipped = skip ? skip[row] : 0;
        all_skipped &= skipped;
        if (layout <= LAYOUT_I32) {
            int32_t offered = skipped ? INT32_MIN : (int32_t)rank;
            best_int = MAX(best_int, offered);
        } else {
            int64_t offered = skipped ? INT64_MIN : rank;
            best = MAX(best, offered);
        }
    }
    offer_rank(extreme, layout <= LAYOUT_I32 ? best_int : best, !all_skipped);
}

static ALWAYS_INLINE void offer_any_run(struct extreme *extreme, const struct aggregate_input *in,
                                        enum layout layout, int64_t flip, struct row_run run)
{
    const void *values = in->args[0].values;
    if (in->to.rows)
        offer_run(extreme, values, layout, flip, in->skip, in->to.rows, run);
    else if (in->skip)
        offer_run(extreme, values, layout, flip, in->skip, NULL, run);
    else
        offer_run(extreme, values, layout, flip, NULL, NULL, run);
}

static ALWAYS_INLINE void offer_rows(const struct aggregate_input *input, enum layout layout,
                                     int64_t flip)
{
    const struct aggregate_input in = *input;
    const void *values = in.args[0].values;
    if (in.to.groups) {
        for (size_t i = 0; i < in.count; i++)
            offer_rank(state_at(in.to.states, in.to.groups[i]),
                       signed_rank(values, layout, i) ^ flip, !in.skip || !in.skip[i]);
        return;
    }
    for (const struct row_run *run = in.to.runs; run < in.to.runs + in.to.run_count; run++)
        offer_any_run(state_at(in.to.states, run->group), &in, layout, flip, *run);
}

KERNEL(void, update_extreme, (const struct aggregate_input *input, int64_t flip), (input, flip))
{
    enum layout layout = input->args[0].type->layout;
    if (layout == LAYOUT_BOOL)
        offer_rows(input, LAYOUT_BOOL, flip);
    else if (layout == LAYOUT_I32)
        offer_rows(input, LAYOUT_I32, flip);
    else if (layout == LAYOUT_I64)
        offer_rows(input, LAYOUT_I64, flip);
    else
        offer_rows(input, LAYOUT_F64, flip);
}

static void update_min(const struct aggregate_input *input)
{
    update_extreme(input, -1);
}

static void update_max(const struct aggregate_input *input)
{
    update_extreme(input, 0);
}

static ALWAYS_INLINE void merge_extreme_step(const struct aggregate_merge *merge, void *into,
                                             const void *from)
{
    (void)merge;
    struct extreme *extreme = into;
    const struct extreme *other = from;
    extreme->rank = MAX(extreme->rank, other->rank);
    extreme->is_set |= other->is_set;
}

static void merge_extreme(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_extreme_step);
}

static ALWAYS_INLINE bool extreme_step(const struct binding *binding, const void *state,
                                       void *value)
{
    const struct extreme *extreme = state;
    int64_t rank = (int64_t)(extreme->rank ^ ORDER_SIGN_BIT);
    rank = binding->function->variant == LEAST ? ~rank : rank;
    if (binding->result->layout == LAYOUT_BOOL)
        *(uint8_t *)value = rank == 1;
    else if (binding->result->layout == LAYOUT_I32)
        *(int32_t *)value = (int32_t)rank;
    else if (binding->result->layout == LAYOUT_I64)
        *(int64_t *)value = rank;
    else
        *(double *)value = double_from_ordered(rank);
    return extreme->is_set;
}

static enum status finish_extreme(const struct aggregate_output *output, struct vector *out,
                                  struct error *err)
{
    (void)err;
    return for_each_result(output, extreme_step, out);
}

/* ---- Values of any type ---- */

static ALWAYS_INLINE void best_step(const struct aggregate_input *input, void *state, size_t row)
{
    union cell cell = cell_at(&input->args[0], row);
    if (advantage(input->binding, 0, &cell, state) > 0)
        keep_row(input, 0, state, row);
}

/* Whether the first twelve bytes show that the string is the less, or with `flip` the greater. */
static ALWAYS_INLINE bool trails_early(const struct string *string, const struct string *rival,
                                       uint64_t flip)
{
    if (MIN(string->length, rival->length) <= STRING_INLINE_BYTES ||
        string_prefix(string) != string_prefix(rival))
        return false;
    return (__builtin_bswap64(load_u64(string->pointer + 4)) ^ flip) <
           (__builtin_bswap64(load_u64(rival->pointer + 4)) ^ flip);
}

/* Most strings lose by their first bytes. The rest of the others is asked for in good time. */
static void update_best_strings(const struct aggregate_input *input)
{
    const struct aggregate_input in = *input;
    const struct string *strings = in.args[0].values;
    uint32_t flip = in.binding->function->variant == LEAST ? UINT32_MAX : 0;
    uint32_t *rows = RAW_ARRAY(in.scratch, uint32_t, in.count), count = 0;
    for (size_t row = 0; row < in.count; row++) {
        const struct kept *kept = state_at(in.to.states, in.to.groups[row]);
        bool may_win =
            (string_prefix(&strings[row]) ^ flip) >= (string_prefix(&kept->cell.string) ^ flip);
        rows[count] = row;
        count += (may_win | !kept->is_set) & (!in.skip || !in.skip[row]);
    }
    for (size_t i = 0; i < count; i++) {
        size_t soon = rows[MIN(i + PREFETCHED_STATES, count - 1)];
        const struct kept *rival = state_at(in.to.states, in.to.groups[soon]);
        __builtin_prefetch(string_data(&strings[soon]));
        __builtin_prefetch(string_data(&rival->cell.string));
        struct kept *kept = state_at(in.to.states, in.to.groups[rows[i]]);
        if (!trails_early(&strings[rows[i]], &kept->cell.string, flip ? UINT64_MAX : 0))
            best_step(&in, kept, rows[i]);
    }
}

/* Mostly by the views alone, and with one branch, since repeats of the best come at random. */
static ALWAYS_INLINE bool cannot_beat(const struct string *string, const struct string *best,
                                      bool wants_greatest)
{
    uint32_t flip = wants_greatest ? 0 : UINT32_MAX;
    bool is_repeat = ((string->head ^ best->head) | (string->tail ^ best->tail)) == 0;
    return (string_prefix(string) ^ flip) < (uint64_t)(string_prefix(best) ^ flip) + is_repeat ||
           trails_early(string, best, wants_greatest ? 0 : UINT64_MAX);
}

/* Finds each run's best row in a loop for that layout, and offers only that one. */
static ALWAYS_INLINE void offer_best_rows(const struct aggregate_input *input, enum layout layout)
{
    const struct aggregate_input in = *input;
    const struct vector values = in.args[0];
    bool wants_greatest = in.binding->function->variant == GREATEST;
    for (const struct row_run *run = in.to.runs; run < in.to.runs + in.to.run_count; run++) {
        size_t best = SIZE_MAX;
        for (size_t i = run->begin; i < run->end; i++) {
            size_t row = in.to.rows ? in.to.rows[i] : i;
            if (in.skip && in.skip[row])
                continue;
            if (layout == LAYOUT_STRING && best != SIZE_MAX &&
                LIKELY(cannot_beat((const struct string *)values.values + row,
                                   (const struct string *)values.values + best, wants_greatest)))
                continue;
            int order = best == SIZE_MAX ? in.binding->function->variant
                        : layout >= LAYOUT_LIST
                            ? vector_compare_rows(in.args, row, in.args, best)
                            : scalars_compare(layout, values.values, row, values.values, best);
            if (UNLIKELY(wants_greatest ? order > 0 : order < 0)) {
                /* Unlike a conditional move, a branch lets the next row go ahead. */
                __asm__ volatile("");
                best = row;
            }
        }
        if (best != SIZE_MAX)
            best_step(input, state_at(in.to.states, run->group), best);
    }
}

/* Finds each run's best in lanes of 64 bits. */
KERNEL(void, offer_narrow_runs, (const struct aggregate_input *input), (input))
{
    const struct aggregate_input in = *input;
    int64_t flip = in.binding->function->variant == LEAST ? -1 : 0;
    for (const struct row_run *run = in.to.runs; run < in.to.runs + in.to.run_count; run++) {
        struct extreme best = {0};
        offer_any_run(&best, &in, LAYOUT_I64, flip, *run);
        union cell cell = {.i128 = (int64_t)(best.rank ^ ORDER_SIGN_BIT) ^ flip};
        struct kept *kept = state_at(in.to.states, run->group);
        if (best.is_set && advantage(in.binding, 0, &cell, kept) > 0)
            *kept = (struct kept){cell, .has_value = true, .is_set = true};
    }
}

static void update_best(const struct aggregate_input *given)
{
    struct aggregate_input flat = *given, *input = &flat;
    struct vector values = given->args[0];
    if (values.form == VECTOR_NARROW && !given->to.groups)
        return offer_narrow_runs(given);
    vector_flatten(given->scratch, &values, given->count);
    flat.args = &values;
    enum layout layout = values.type->layout;
    if (input->to.groups && layout == LAYOUT_STRING)
        update_best_strings(input);
    else if (input->to.groups)
        for_each_row(input, best_step);
    else if (layout == LAYOUT_I128)
        offer_best_rows(input, LAYOUT_I128);
    else if (layout == LAYOUT_STRING)
        offer_best_rows(input, LAYOUT_STRING);
    else
        offer_best_rows(input, LAYOUT_LIST);
    kept_own_values(input);
}

static ALWAYS_INLINE void merge_best_step(const struct aggregate_merge *merge, void *into,
                                          const void *from)
{
    const struct kept *other = from;
    if (other->is_set && advantage(merge->binding, 0, &other->cell, into) > 0)
        keep_other(merge, 0, into, other);
}

static void merge_best(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_best_step);
}

/* ---- Binding ---- */

static enum status bind_extreme(struct binding *binding, struct error *err)
{
    static const struct aggregate min = {sizeof(struct extreme), AGGREGATE_EXTREME, 1, update_min,
                                         merge_extreme,          finish_extreme};
    static const struct aggregate max = {sizeof(struct extreme), AGGREGATE_EXTREME, 1, update_max,
                                         merge_extreme,          finish_extreme};
    static const struct aggregate best = {
        sizeof(struct kept), AGGREGATE_EXTREME | AGGREGATE_TAKES_NARROW, 1, update_best, merge_best,
        finish_kept};
    binding->result = binding->arg_types[0];
    if (type_has_ranks(binding->result) || binding->result->layout == LAYOUT_BOOL)
        binding->aggregate = binding->function->variant == LEAST ? &min : &max;
    else
        binding->aggregate = &best;
    return aggregate_expect_ordered(binding, 0, err);
}

static const struct function functions[] = {
    AGGREGATE_ROW("min", NULL, "min(value)", "The least value.", 1, 1, bind_extreme, LEAST),
    AGGREGATE_ROW("max", NULL, "max(value)", "The greatest value.", 1, 1, bind_extreme, GREATEST),
    {0},
};

const struct function_family extreme_family = {"Aggregates: extremes", functions};
