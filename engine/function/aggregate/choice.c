/* engine/function/aggregate/choice.c: aggregates that choose one of their rows: min, max, min_by,
 * max_by, first and last. */
#include "base/cpu.h"
#include "engine/function/aggregate/cell.h"
#include "engine/function/aggregate/counted.h"
#include "engine/function/aggregate/loops.h"
#include "engine/vector/order.h"

/* A function's variant is the sign of the comparison that a better row wins. */
enum { LEAST = -1, GREATEST = 1 };

/* ---- min and max of values that fit in a word ---- */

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

/* ---- min_by and max_by, where the value and the key each fit in a word ---- */

/* As above, the greatest rank wins. Of rows with equal keys the last does, as in Spark. */
struct word_by {
    int64_t value;
    uint64_t rank;
    position_t position;
    bool has_value, is_set;
};

KERNEL(void, rank_keys, (struct vector keys, size_t count, uint64_t flip, uint64_t *restrict ranks),
       (keys, count, flip, ranks))
{
    enum layout layout = keys.type->layout;
    for (size_t i = 0; layout == LAYOUT_I32 && i < count; i++)
        ranks[i] = order_rank(keys.values, LAYOUT_I32, i) ^ flip;
    for (size_t i = 0; layout == LAYOUT_I64 && i < count; i++)
        ranks[i] = order_rank(keys.values, LAYOUT_I64, i) ^ flip;
    for (size_t i = 0; layout == LAYOUT_F64 && i < count; i++)
        ranks[i] = order_rank(keys.values, LAYOUT_F64, i) ^ flip;
}

/* The second argument has the ranks. */
static ALWAYS_INLINE void word_by_step(const struct aggregate_input *input, void *state, size_t row)
{
    struct word_by *kept = state;
    const struct vector *values = &input->args[0];
    uint64_t rank = ((const uint64_t *)input->args[1].values)[row];
    if (rank < kept->rank)
        return;
    kept->value = values->type->layout == LAYOUT_I32 ? ((const int32_t *)values->values)[row]
                                                     : ((const int64_t *)values->values)[row];
    kept->rank = rank;
    kept->position = input->position + row;
    kept->has_value = !values->nulls || !values->nulls[row];
    kept->is_set = true;
}

static void update_word_by(const struct aggregate_input *input)
{
    struct vector args[2] = {input->args[0]};
    rank_keys(input->args[1], input->count,
              input->binding->function->variant == LEAST ? ~ORDER_SIGN_BIT : ORDER_SIGN_BIT,
              vector_alloc(input->scratch, type_of(TYPE_BIGINT), input->count, &args[1]));
    struct aggregate_input ranked = *input;
    ranked.args = args;
    ranked.skip = nulls_union(input->scratch, input->skip, input->args[1].nulls, input->count);
    for_each_row(&ranked, word_by_step);
}

static ALWAYS_INLINE void merge_word_by_step(const struct aggregate_merge *merge, void *into,
                                             const void *from)
{
    (void)merge;
    struct word_by *kept = into;
    const struct word_by *other = from;
    if (other->is_set && (other->rank > kept->rank ||
                          (other->rank == kept->rank && other->position >= kept->position)))
        *kept = *other;
}

static void merge_word_by(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_word_by_step);
}

static ALWAYS_INLINE bool word_by_result(const struct binding *binding, const void *state,
                                         void *value)
{
    const struct word_by *kept = state;
    if (binding->result->layout == LAYOUT_I32)
        *(int32_t *)value = (int32_t)kept->value;
    else
        *(int64_t *)value = kept->value;
    return kept->has_value;
}

static enum status finish_word_by(const struct aggregate_output *output, struct vector *out,
                                  struct error *err)
{
    (void)err;
    return for_each_result(output, word_by_result, out);
}

/* ---- Choices of any type. Each state starts with the value that it gives. ---- */

struct kept {
    union cell cell;
    /* Holds a long string or a nested value. Each uses it again, because an arena frees nothing and
     * every row may be the new choice. */
    char *room;
    size_t room_bytes : 40;
    bool has_value; /* Not NULL. */
    bool is_set;
    bool is_borrowed; /* A nested value is copied only when an update ends with it. */
};

struct kept_at {
    struct kept value;
    position_t position;
};

struct kept_by {
    struct kept value, key;
    position_t position;
};

static ALWAYS_INLINE char *room_for(struct arena *arena, struct kept *kept, size_t bytes)
{
    size_t had = kept->room_bytes;
    if (bytes > had) {
        kept->room_bytes = ROUND_UP(MAX(bytes, had * 3 / 2), 16);
        kept->room = arena_alloc(arena, kept->room_bytes);
    }
    return kept->room;
}

static ALWAYS_INLINE void keep(struct arena *arena, const struct type *type, struct kept *kept,
                               union cell cell, bool has_value)
{
    kept->is_set = true;
    kept->has_value = has_value;
    kept->is_borrowed = has_value && type_is_nested(type);
    if (!has_value)
        return;
    struct string *string = &kept->cell.string;
    kept->cell.i128 = cell.i128;
    if (type->layout == LAYOUT_STRING && string->length > STRING_INLINE_BYTES)
        string->pointer =
            memcpy(room_for(arena, kept, string->length), string->pointer, string->length);
}

/* For a cell that is its vector's only row. */
static void move_into_room(struct arena *arena, struct kept *kept)
{
    const struct vector *row = kept->cell.nested.vector;
    kept->cell.nested.vector = row_place(row, room_for(arena, kept, row_placed_bytes(row)));
    kept->is_borrowed = false;
}

static void own_nested(const struct aggregate_input *input, int arg, struct kept *kept)
{
    struct arena_mark mark = arena_mark(input->scratch);
    cell_own(input->scratch, input->args[arg].type, &kept->cell);
    move_into_room(input->to.arena, kept);
    arena_rewind(input->scratch, mark);
}

static ALWAYS_INLINE void own_value_step(const struct aggregate_input *input, void *state,
                                         size_t row)
{
    (void)row;
    if (((const struct kept *)state)->is_borrowed)
        own_nested(input, 0, state);
}

static ALWAYS_INLINE void own_key_step(const struct aggregate_input *input, void *state, size_t row)
{
    (void)row;
    struct kept *key = &((struct kept_by *)state)->key;
    if (key->is_borrowed)
        own_nested(input, 1, key);
}

/* Ends every update that calls keep_row. */
static void own_values(const struct aggregate_input *input)
{
    if (type_is_nested(input->args[0].type))
        for_each_row(input, own_value_step);
}

static ALWAYS_INLINE void keep_row(const struct aggregate_input *input, int arg, struct kept *kept,
                                   size_t row)
{
    const struct vector *vector = &input->args[arg];
    keep(input->to.arena, vector->type, kept, cell_at(vector, row),
         !vector->nulls || !vector->nulls[row]);
}

static ALWAYS_INLINE void keep_other(const struct aggregate_merge *merge, int arg,
                                     struct kept *kept, const struct kept *other)
{
    keep(merge->arena, merge->binding->arg_types[arg], kept, other->cell, other->has_value);
    if (kept->is_borrowed)
        move_into_room(merge->arena, kept);
}

/* Positive if the cell beats what is kept, and 0 for a tie. */
static ALWAYS_INLINE int advantage(const struct binding *binding, int arg, const union cell *cell,
                                   const struct kept *kept)
{
    if (!kept->is_set)
        return 1;
    int order = cell_compare(binding->arg_types[arg], cell, &kept->cell);
    return ((order > 0) - (order < 0)) * binding->function->variant;
}

static enum status finish_kept(const struct aggregate_output *output, struct vector *out,
                               struct error *err)
{
    (void)err;
    uint8_t *nulls = arena_alloc(output->arena, output->count);
    for (size_t i = 0; i < output->count; i++)
        nulls[i] = !((const struct kept *)state_at(output->states, i))->has_value;
    *out = cells_vector(output->arena, output->binding->result, output->states.base,
                        output->states.stride, nulls, output->count);
    return STATUS_OK;
}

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
    own_values(input);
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

/* Of rows with equal keys the last wins, as in Spark. */
static ALWAYS_INLINE void by_step(const struct aggregate_input *input, void *state, size_t row)
{
    struct kept_by *kept = state;
    const struct vector *keys = &input->args[1];
    if (keys->nulls && keys->nulls[row])
        return;
    union cell key = cell_at(keys, row);
    if (advantage(input->binding, 1, &key, &kept->key) < 0)
        return;
    keep_row(input, 0, &kept->value, row);
    keep_row(input, 1, &kept->key, row);
    kept->position = input->position + row;
}

static void update_by(const struct aggregate_input *input)
{
    for_each_row(input, by_step);
    own_values(input);
    if (type_is_nested(input->args[1].type))
        for_each_row(input, own_key_step);
}

static ALWAYS_INLINE void merge_by_step(const struct aggregate_merge *merge, void *into,
                                        const void *from)
{
    struct kept_by *kept = into;
    const struct kept_by *other = from;
    if (!other->key.is_set)
        return;
    int lead = advantage(merge->binding, 1, &other->key.cell, &kept->key);
    if (lead < 0 || (lead == 0 && other->position < kept->position))
        return;
    keep_other(merge, 0, &kept->value, &other->value);
    keep_other(merge, 1, &kept->key, &other->key);
    kept->position = other->position;
}

static void merge_by(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_by_step);
}

static ALWAYS_INLINE bool is_nearer_end(const struct binding *binding, position_t position,
                                        const struct kept_at *kept)
{
    return (!kept->value.is_set) |
           ((position > kept->position) == (binding->function->variant == GREATEST));
}

/* A state's rows come in order, so only a merge has to compare positions. */
static ALWAYS_INLINE void last_step(const struct aggregate_input *input, void *state, size_t row)
{
    struct kept_at *kept = state;
    keep_row(input, 0, &kept->value, row);
    kept->position = input->position + row;
}

static ALWAYS_INLINE void first_step(const struct aggregate_input *input, void *state, size_t row)
{
    if (UNLIKELY(!((const struct kept *)state)->is_set))
        last_step(input, state, row);
}

static void update_end(const struct aggregate_input *input)
{
    if (input->binding->function->variant == LEAST)
        for_each_row(input, first_step);
    else
        for_each_row(input, last_step);
    own_values(input);
}

static ALWAYS_INLINE void merge_end_step(const struct aggregate_merge *merge, void *into,
                                         const void *from)
{
    struct kept_at *kept = into;
    const struct kept_at *other = from;
    if (other->value.is_set && is_nearer_end(merge->binding, other->position, kept)) {
        keep_other(merge, 0, &kept->value, &other->value);
        kept->position = other->position;
    }
}

/* Either state is as likely to win, so this has no branch. */
static ALWAYS_INLINE void merge_fixed_end_step(const struct aggregate_merge *merge, void *into,
                                               const void *from)
{
    const struct kept_at *both[] = {into, from};
    const char *winner = (const char *)
        both[both[1]->value.is_set & is_nearer_end(merge->binding, both[1]->position, both[0])];
    for (size_t at = 0; at < sizeof(struct kept_at); at += sizeof(uint64_t))
        memcpy((char *)into + at, &(uint64_t){load_u64(winner + at)}, sizeof(uint64_t));
}

static void merge_end(const struct aggregate_merge *merge)
{
    if (type_has_fixed_width(merge->binding->result))
        for_each_merge(merge, merge_fixed_end_step);
    else
        for_each_merge(merge, merge_end_step);
}

static enum status slide_end(const struct aggregate_input *input, struct work *work,
                             struct vector *out, struct error *err)
{
    struct arena *arena = input->to.arena;
    size_t count = input->to.run_count;
    bool takes_last = input->binding->function->variant == GREATEST;
    struct counted counted = counted_rows(arena, input->skip, input->count);
    uint32_t *rows = RAW_ARRAY(arena, uint32_t, count);
    uint8_t *is_empty = arena_alloc(arena, count);
    for (size_t i = 0; i < count; i++) {
        int64_t first = counted_before(counted, input->to.runs[i].begin);
        int64_t end = counted_before(counted, input->to.runs[i].end);
        is_empty[i] = first == end;
        rows[i] = first == end ? 0 : counted_row(counted, takes_last ? end - 1 : first);
    }
    *out = vector_gather(arena, input->args, rows, count);
    out->nulls = nulls_union(arena, out->nulls, is_empty, count);
    return work_check(work, err);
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

static enum status bind_by(struct binding *binding, struct error *err)
{
    static const struct aggregate by = {
        sizeof(struct kept_by), 0, 0, update_by, merge_by, finish_kept};
    static const struct aggregate word_by = {
        sizeof(struct word_by), 0, 0, update_word_by, merge_word_by, finish_word_by};
    binding->result = binding->arg_types[0];
    bool are_words = type_has_ranks(binding->result) && type_has_ranks(binding->arg_types[1]);
    binding->aggregate = are_words ? &word_by : &by;
    return aggregate_expect_ordered(binding, 1, err);
}

static enum status bind_end(struct binding *binding, struct error *err)
{
    static const struct aggregate ends[] = {
        {sizeof(struct kept_at), 0, 0, update_end, merge_end, finish_kept, slide_end},
        {sizeof(struct kept_at), 0, 1, update_end, merge_end, finish_kept, slide_end},
    };
    bool ignores_nulls = false;
    if (binding->arg_count == 2)
        TRY(aggregate_switch(binding, 1, &ignores_nulls, err));
    binding->result = binding->arg_types[0];
    binding->aggregate = &ends[ignores_nulls];
    return STATUS_OK;
}

static const struct function functions[] = {
    AGGREGATE_ROW("min", NULL, "min(value)", "The least value.", 1, 1, bind_extreme, LEAST),
    AGGREGATE_ROW("max", NULL, "max(value)", "The greatest value.", 1, 1, bind_extreme, GREATEST),
    AGGREGATE_ROW("min_by", NULL, "min_by(value, key)", "The value of the row with the least key.",
                  2, 2, bind_by, LEAST),
    AGGREGATE_ROW("max_by", NULL, "max_by(value, key)",
                  "The value of the row with the greatest key.", 2, 2, bind_by, GREATEST),
    AGGREGATE_ROW("first", "first_value", "first(value[, ignore_nulls])",
                  "The value of the first row.", 1, 2, bind_end, LEAST),
    AGGREGATE_ROW("last", "last_value", "last(value[, ignore_nulls])", "The value of the last row.",
                  1, 2, bind_end, GREATEST),
    AGGREGATE_ROW("any_value", NULL, "any_value(value[, ignore_nulls])", "The value of some row.",
                  1, 2, bind_end, LEAST),
    {0},
};

const struct function_family choice_family = {"Aggregates: choosing a row", functions};
