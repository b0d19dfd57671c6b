/* engine/function/aggregate/choice.c: aggregates that choose one of their rows: min_by, max_by,
 * first and last. */
#include "base/cpu.h"
#include "engine/function/aggregate/counted.h"
#include "engine/function/aggregate/kept.h"
#include "engine/vector/order.h"

/* ---- Values and keys that fit in a word ---- */

struct word_at {
    int64_t value;
    position_t position;
    bool has_value, is_set;
};

/* The rank is the key's ordered bits, inverted for min_by, so that the greatest wins. Of rows with
 * equal keys the last does, as in Spark. */
struct word_by {
    struct word_at word;
    uint64_t rank;
};

static ALWAYS_INLINE void keep_word(const struct aggregate_input *input, void *state, size_t row)
{
    struct word_at *kept = state;
    const struct vector *values = &input->args[0];
    kept->value = values->type->layout == LAYOUT_I32 ? ((const int32_t *)values->values)[row]
                                                     : ((const int64_t *)values->values)[row];
    kept->position = input->position + row;
    kept->has_value = !values->nulls || !values->nulls[row];
    kept->is_set = true;
}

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
    uint64_t rank = ((const uint64_t *)input->args[1].values)[row];
    if (rank < kept->rank)
        return;
    kept->rank = rank;
    keep_word(input, &kept->word, row);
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
    bool is_later = other->word.position >= kept->word.position;
    if (other->word.is_set && (other->rank > kept->rank || (other->rank == kept->rank && is_later)))
        *kept = *other;
}

static void merge_word_by(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_word_by_step);
}

static ALWAYS_INLINE bool is_nearer_end(const struct binding *binding, position_t position,
                                        position_t other)
{
    return (position > other) == (binding->function->variant == GREATEST);
}

static ALWAYS_INLINE void first_word_step(const struct aggregate_input *input, void *state,
                                          size_t row)
{
    if (UNLIKELY(!((const struct word_at *)state)->is_set))
        keep_word(input, state, row);
}

/* A state's rows come in order, so only a merge has to compare positions. */
static void update_word_end(const struct aggregate_input *input)
{
    if (input->binding->function->variant == LEAST)
        for_each_row(input, first_word_step);
    else
        for_each_row(input, keep_word);
}

/* Either state is as likely to win, so this has no branch. */
static ALWAYS_INLINE void merge_word_end_step(const struct aggregate_merge *merge, void *into,
                                              const void *from)
{
    const struct word_at *kept = into, *other = from, *both[] = {kept, other};
    bool is_nearer = is_nearer_end(merge->binding, other->position, kept->position);
    struct word_at winner = *both[other->is_set & ((!kept->is_set) | is_nearer)];
    *(struct word_at *)into = winner;
}

static void merge_word_end(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_word_end_step);
}

static ALWAYS_INLINE bool word_result(const struct binding *binding, const void *state, void *value)
{
    const struct word_at *kept = state;
    if (binding->result->layout == LAYOUT_I32)
        *(int32_t *)value = (int32_t)kept->value;
    else
        *(int64_t *)value = kept->value;
    return kept->has_value;
}

static enum status finish_word(const struct aggregate_output *output, struct vector *out,
                               struct error *err)
{
    (void)err;
    return for_each_result(output, word_result, out);
}

/* ---- Choices of any type. Each state starts with the value that it gives. ---- */

struct kept_at {
    struct kept value;
    position_t position;
};

struct kept_by {
    struct kept value, key;
    position_t position;
};

static ALWAYS_INLINE void own_key_step(const struct aggregate_input *input, void *state, size_t row)
{
    (void)row;
    struct kept *key = &((struct kept_by *)state)->key;
    if (key->is_borrowed)
        kept_own_nested(input, 1, key);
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
    kept_own_values(input);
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
    kept_own_values(input);
}

static ALWAYS_INLINE void merge_end_step(const struct aggregate_merge *merge, void *into,
                                         const void *from)
{
    struct kept_at *kept = into;
    const struct kept_at *other = from;
    if (other->value.is_set &&
        (!kept->value.is_set || is_nearer_end(merge->binding, other->position, kept->position))) {
        keep_other(merge, 0, &kept->value, &other->value);
        kept->position = other->position;
    }
}

static void merge_end(const struct aggregate_merge *merge)
{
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

static enum status bind_by(struct binding *binding, struct error *err)
{
    static const struct aggregate by = {
        sizeof(struct kept_by), 0, 0, update_by, merge_by, finish_kept};
    static const struct aggregate word_by = {sizeof(struct word_by), 0,          0, update_word_by,
                                             merge_word_by,          finish_word};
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
    static const struct aggregate word_ends[] = {
        {sizeof(struct word_at), 0, 0, update_word_end, merge_word_end, finish_word, slide_end},
        {sizeof(struct word_at), 0, 1, update_word_end, merge_word_end, finish_word, slide_end},
    };
    bool ignores_nulls = false;
    if (binding->arg_count == 2)
        TRY(aggregate_switch(binding, 1, &ignores_nulls, err));
    binding->result = binding->arg_types[0];
    binding->aggregate = &(type_has_ranks(binding->result) ? word_ends : ends)[ignores_nulls];
    return STATUS_OK;
}

static const struct function functions[] = {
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
