/* engine/exec/join/alternatives.c: a join on an OR, of stored inputs that do not fit in memory.
 *
 * Each alternative runs as a join of its own, which its keys divide or its bounds sort. If the type
 * of join keeps a side's rows, those are numbered, and a bit for each tells in the end whether any
 * alternative matched it. */
#include "engine/exec/join/join_internal.h"
#include "engine/exec/join/stored.h"
#include "engine/expr/make.h"

struct splitter {
    struct consumer consumer;
    const struct plan *node;
    struct consumer *out;
    struct share shares[2];
    uint64_t *matched[2]; /* By row number, for a side whose rows are kept. */
    int kept_side;        /* The one that is being passed on. */
};

/* After any columns of the output, the batch has the row numbers of each kept side. */
static enum status push_matches(struct consumer *consumer, struct lane *lane, struct batch *batch,
                                struct error *err)
{
    const struct splitter *splitter = (struct splitter *)consumer;
    const struct join *join = &splitter->node->join;
    for (int side = RIGHT; side >= LEFT; side--) {
        if (!splitter->matched[side])
            continue;
        struct vector *column = &batch->columns[--batch->column_count];
        vector_flatten(lane->scratch, column, batch->row_count);
        const int64_t *numbers = column->values;
        for (uint32_t i = 0; i < batch->row_count; i++) {
            uint64_t *word = &splitter->matched[side][numbers[i] / 64];
            uint64_t bit = (uint64_t)1 << numbers[i] % 64;
            if (__atomic_fetch_or(word, bit, __ATOMIC_RELAXED) & bit && join->type == JOIN_SINGLE)
                return join_refuse_second_match(err);
        }
    }
    return join_tests_existence(join) ? STATUS_OK
                                      : splitter->out->push(splitter->out, lane, batch, err);
}

static enum status push_kept_rows(struct consumer *consumer, struct lane *lane, struct batch *batch,
                                  struct error *err)
{
    const struct splitter *splitter = (struct splitter *)consumer;
    struct arena *scratch = lane->scratch;
    struct column_list columns = splitter->node->output;
    enum join_type type = splitter->node->join.type;
    const int64_t *numbers = batch->columns[--batch->column_count].values;
    const uint64_t *matched = splitter->matched[splitter->kept_side];
    bool wants_matched = type == JOIN_SEMI || type == JOIN_MARK;
    uint8_t *mask = arena_alloc(scratch, batch->row_count);
    for (uint32_t i = 0; i < batch->row_count; i++)
        mask[i] = (matched[numbers[i] / 64] >> numbers[i] % 64 & 1) == wants_matched;
    if (type != JOIN_MARK) {
        uint32_t *rows = RAW_ARRAY(scratch, uint32_t, batch->row_count + 16);
        uint32_t count = rows_from_mask(mask, batch->row_count, rows);
        if (!count)
            return STATUS_OK;
        batch_select(scratch, batch, rows, count);
    }
    struct batch output = {batch->row_count, columns.count,
                           RAW_ARRAY(scratch, struct vector, columns.count)};
    int first = splitter->kept_side == LEFT ? 0 : columns.count - batch->column_count;
    for (int i = 0; i < columns.count; i++)
        output.columns[i] = i >= first && i < first + batch->column_count
                                ? batch->columns[i - first]
                                : vector_null(scratch, columns.items[i]->type);
    if (type == JOIN_MARK)
        output.columns[columns.count - 1] = vector_flat(type_of(TYPE_BOOLEAN), mask, NULL);
    return splitter->out->push(splitter->out, lane, &output, err);
}

/* Appends a term that passes the pairs which the alternative does not find. */
static enum status exclude_pairs_of(struct planning *planning, struct join_alternative alternative,
                                    struct expr_list *terms, struct error *err)
{
    struct arena *arena = planning->arena;
    struct expr_list tests = {0};
    for (int i = 0; i < alternative.keys.count; i++) {
        struct join_key key = alternative.keys.items[i];
        const struct expr *test;
        TRY(expr_operator(planning, key.nulls == NULLS_EQUAL ? "<=>" : "=", key.left, key.right,
                          &test, err));
        LIST_PUSH(arena, &tests, test);
    }
    if (alternative.bounds)
        LIST_PUSH(arena, &tests, expr_try(arena, alternative.bounds));
    LIST_PUSH(arena, terms,
              expr_node(arena, EXPR_CASE, type_of(TYPE_BOOLEAN),
                        EXPRS(expr_and(arena, tests), expr_boolean(arena, false),
                              expr_boolean(arena, true))));
    return STATUS_OK;
}

/* The bounds stay an alternative, since as terms they could fail where the condition doesn't. */
static struct join narrowed(struct arena *arena, struct join join,
                            struct join_alternative alternative, struct expr_list terms)
{
    join.type = join_tests_existence(&join) ? JOIN_SEMI : JOIN_INNER;
    join.keys.room = NULL; /* Other threads may have the same list. */
    for (int i = 0; i < alternative.keys.count; i++)
        LIST_PUSH(arena, &join.keys, alternative.keys.items[i]);
    LIST_PUSH(arena, &terms, join.condition);
    join.alternatives = (struct join_alternatives){0};
    if (alternative.bounds) {
        LIST_PUSH(arena, &terms, expr_try(arena, alternative.bounds));
        LIST_PUSH(arena, &join.alternatives,
                  (struct join_alternative){.bounds = alternative.bounds});
    }
    join.condition = expr_and(arena, terms);
    return join;
}

static struct assignments needed_pair_columns(const struct exec *exec, struct arena *arena)
{
    if (join_tests_existence(&exec->node->join))
        return (struct assignments){0};
    struct assignments columns = assignments_identity(arena, exec->node->output);
    const bool *is_needed = exec_needed_columns(exec, arena);
    for (int i = 0; i < columns.count; i++)
        if (!is_needed[i])
            columns.items[i].expr = expr_null(arena, columns.items[i].column->type);
    return columns;
}

enum status join_by_alternatives(const struct division *division, struct arena *arena,
                                 const struct share *shares, int depth, struct error *err)
{
    (void)depth;
    struct exec exec = *division->exec;
    const struct join *join = &exec.node->join;
    exec_note_adapted(&exec, exec.node, "joined on each of %d alternatives in turn",
                      join->alternatives.count);
    struct planning planning = join_planning(&exec, arena);
    struct splitter splitter = {{push_matches}, exec.node, division->out, {shares[0], shares[1]}};
    struct assignments passed = needed_pair_columns(&exec, arena);
    const struct plan *inputs[2];
    for (int side = LEFT; side <= RIGHT; side++) {
        struct column_list columns = exec.node->inputs.items[side]->output;
        if (join_keeps_rows(join, side == LEFT)) {
            const struct column *number = column_create(&planning, "", type_of(TYPE_BIGINT));
            columns.room = NULL;
            LIST_PUSH(arena, &columns, number);
            LIST_PUSH(arena, &passed, (struct assignment){number, expr_column(arena, number)});
            splitter.shares[side] = share_numbered(arena, &shares[side]);
            TRY(join_alloc_zeroed(arena, &splitter.matched[side],
                                  rows_count(partitions_rows(shares[side].partitions)) / 64,
                                  sizeof(uint64_t), err));
        }
        inputs[side] = division_stand_in(&exec, arena, columns, &splitter.shares[side]);
    }
    struct expr_list unfound = {0};
    for (int i = 0; i < join->alternatives.count; i++) {
        struct join_alternative alternative = join->alternatives.items[i];
        struct plan node = join_building(division, smaller_side(shares));
        node.join = narrowed(arena, node.join, alternative, unfound);
        TRY(exec_produce(&exec, plan_project(arena, plan_with_inputs(arena, &node, inputs), passed),
                         &splitter.consumer, err));
        if (!join_tests_existence(join))
            TRY(exclude_pairs_of(&planning, alternative, &unfound, err));
    }
    splitter.consumer.push = push_kept_rows;
    for (splitter.kept_side = LEFT; splitter.kept_side <= RIGHT; splitter.kept_side++)
        if (splitter.matched[splitter.kept_side])
            TRY(share_push(&exec, &splitter.shares[splitter.kept_side], &splitter.consumer, err));
    return STATUS_OK;
}
