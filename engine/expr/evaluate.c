/* engine/expr/evaluate.c: compiling expressions to nodes, and evaluating each node once. */
#include <ctype.h>

#include "base/current_work.h"
#include "engine/expr/evaluate_internal.h"
#include "engine/function/cast.h"
#include "engine/vector/builder.h"
#include "engine/vector/gather.h"
#include "engine/vector/weight.h"

/* Repeats are counted once rows are this share of a dictionary's entries, and must reach it too. */
#define REPEATS_SHARE 16

struct result {
    struct node *node;
    const struct scope *scope;
    struct result *outer;         /* The same node's. */
    struct result *next_in_scope; /* Another node's. */
    struct vector vector, decoded;
    bool has_decoded;
};

/* A node's value for every entry of one dictionary. */
struct entry_memo {
    uint64_t input_id;
    size_t rows_seen, repeat_count;
    bool counts_repeats;
    uint8_t *is_used; /* By entry, while it does. */
    size_t used_capacity;
    enum { MEMO_COUNTING, MEMO_READY, MEMO_FAILED } state;
    struct builder *values;
    struct dictionary output;
};

static struct node *compile(struct evaluator *evaluator, const struct expr *expr);

static void compile_lambda(struct evaluator *evaluator, struct node *node)
{
    struct arena *arena = evaluator->arena;
    struct column_list captures = {0}, input = node->expr->parameters;
    expr_columns(arena, node->expr, &captures);
    node->args = NEW_ARRAY(arena, struct node *, captures.count);
    for (int i = 0; i < captures.count; i++)
        node->args[i] = compile(evaluator, expr_column(arena, captures.items[i]));
    /* The expression is shared by threads, so its list must not grow in place. */
    input.room = NULL;
    for (int i = 0; i < captures.count; i++)
        LIST_PUSH(arena, &input, captures.items[i]);
    const struct expr *body = node->expr->args[0];
    node->lambda.body = evaluator_create(arena, (struct expr_list){&body, 1}, input);
    node->lambda.capture_count = captures.count;
    node->lambda.scratch = arena_create(arena->account);
    arena_defer(arena, arena_release, node->lambda.scratch);
}

/* Arithmetic on decoded numbers is as quick as looking its results up. */
static bool is_arithmetic(const struct node *node)
{
    const struct expr *expr = node->expr;
    if (expr->kind != EXPR_CALL)
        return expr->kind == EXPR_CONSTANT ||
               (expr->kind == EXPR_COLUMN && type_is_numeric(expr->type));
    if (!type_is_numeric(expr->type) ||
        (isalpha((uint8_t)expr->binding->function->name[0]) && !expr_is_call(expr, "cast")))
        return false;
    for (int i = 0; i < expr->arg_count; i++) {
        if (node->args[i]->memo || !type_is_numeric(expr->args[i]->type))
            return false;
    }
    return true;
}

static bool sets_size(const struct expr *expr, int arg)
{
    return expr->kind == EXPR_CALL && expr->binding->flags & FUNCTION_SWELLS &&
           type_has_fixed_width(expr->args[arg]->type);
}

static bool calls_any(const struct expr *expr, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (expr_is_call(expr, names[i]))
            return true;
    return false;
}

static bool is_simple_test(const struct expr *expr)
{
    static const char *const names[] = {"=",  "!=",  "<",      "<=",       ">",
                                        ">=", "not", "isnull", "isnotnull"};
    return calls_any(expr, names, COUNT_OF(names));
}

/* Whether an expression's own step is a loop over lanes, like a sum or a comparison of numbers. */
static bool runs_in_lanes(const struct expr *expr)
{
    for (int i = 0; i < expr->arg_count; i++)
        if (!type_has_fixed_width(expr->args[i]->type))
            return false;
    if (expr->kind != EXPR_CALL)
        return expr->kind == EXPR_AND || expr->kind == EXPR_OR;
    static const char *const names[] = {"+", "-", "*", "negative", "abs"};
    if (is_simple_test(expr) || calls_any(expr, names, COUNT_OF(names)))
        return expr->type->id == TYPE_BOOLEAN || type_is_numeric(expr->type);
    return expr_is_call(expr, "cast") && type_widens(expr->args[0]->type, expr->type);
}

static int cost_of(const struct node *node)
{
    const struct expr *expr = node->expr;
    if (expr->kind == EXPR_COLUMN || expr->kind == EXPR_CONSTANT)
        return type_is_nested(expr->type) ? COSTLY : 0;
    int cost = runs_in_lanes(expr) ? 1 : COSTLY;
    for (int i = 0; i < expr->arg_count && cost < COSTLY; i++)
        cost += node->args[i]->cost;
    return MIN(cost, COSTLY);
}

static bool is_brief(const struct node *node)
{
    static const char *const names[] = {"length", "octet_length", "startswith", "endswith"};
    const struct expr *expr = node->expr;
    if (expr->kind == EXPR_COLUMN || expr->kind == EXPR_CONSTANT)
        return !type_is_nested(expr->type);
    if (expr->kind != EXPR_IN && !runs_in_lanes(expr) && !is_simple_test(expr) &&
        !calls_any(expr, names, COUNT_OF(names)))
        return false;
    for (int i = 0; i < expr->arg_count; i++)
        if (!node->args[i]->is_brief)
            return false;
    return true;
}

static void compile_args(struct evaluator *evaluator, struct node *node)
{
    const struct expr *expr = node->expr;
    int count = expr->arg_count;
    if (expr->kind == EXPR_LAMBDA) {
        compile_lambda(evaluator, node);
        count = node->lambda.capture_count;
    } else {
        node->args = NEW_ARRAY(evaluator->arena, struct node *, count);
        for (int i = 0; i < count; i++)
            node->args[i] = compile(evaluator, expr->args[i]);
    }
    node->column = expr->flags & FUNCTION_VOLATILE ? SEVERAL_COLUMNS : NO_COLUMN;
    for (int i = 0; i < count; i++) {
        int column = node->args[i]->column;
        node->may_swell |= node->args[i]->may_swell || (column != NO_COLUMN && sets_size(expr, i));
        if (column != NO_COLUMN && column != node->column)
            node->column = node->column == NO_COLUMN ? column : SEVERAL_COLUMNS;
    }
    /* An entry that no row uses must not cost much more than the others. */
    if (node->column >= 0 && !is_arithmetic(node) && !node->may_swell)
        node->memo = NEW(evaluator->arena, struct entry_memo);
}

static struct node *compile(struct evaluator *evaluator, const struct expr *expr)
{
    /* Two volatile calls are different values, unless they are one object. */
    struct node *known = map_get(&evaluator->nodes_by_hash, &expr->hash, sizeof expr->hash);
    if (known &&
        (expr->flags & FUNCTION_VOLATILE ? known->expr == expr : expr_equal(known->expr, expr)))
        return known;
    struct node *node = NEW(evaluator->arena, struct node);
    node->expr = expr;
    if (expr->kind == EXPR_COLUMN) {
        node->column = columns_find(evaluator->input, expr->column->id);
        assert(node->column >= 0);
    } else {
        compile_args(evaluator, node);
    }
    node->cost = cost_of(node);
    node->is_brief = is_brief(node);
    if (expr->kind == EXPR_CONSTANT) {
        node->constant = vector_constant(evaluator->arena, &expr->constant);
        node->has_constant = true;
    }
    *map_slot(&evaluator->nodes_by_hash, &expr->hash, sizeof expr->hash) = node;
    return node;
}

struct evaluator *evaluator_create(struct arena *arena, struct expr_list exprs,
                                   struct column_list input)
{
    struct evaluator *evaluator = NEW(arena, struct evaluator);
    *evaluator = (struct evaluator){.arena = arena,
                                    .input = input,
                                    .roots = NEW_ARRAY(arena, struct node *, exprs.count),
                                    .root_count = exprs.count,
                                    .nodes_by_hash = {.arena = arena}};
    for (int i = 0; i < exprs.count; i++)
        evaluator->roots[i] = compile(evaluator, exprs.items[i]);
    return evaluator;
}

static void open_root(struct scope *scope, struct evaluator *evaluator, struct arena *scratch,
                      struct vector *columns, size_t count)
{
    *scope = (struct scope){.evaluator = evaluator,
                            .scratch = scratch,
                            .count = count,
                            .columns = columns,
                            .root = scope};
}

static enum status close_scope(struct scope *scope, enum status status)
{
    for (struct result *result = scope->results; result; result = result->next_in_scope)
        result->node->results = result->outer;
    return status;
}

/* Takes this scope's rows from a vector that belongs to a scope around it. */
static struct vector narrow_to(const struct scope *scope, const struct scope *owner,
                               struct vector vector)
{
    if (scope == owner)
        return vector;
    vector = narrow_to(scope->outer, owner, vector);
    return vector_select(scope->scratch, &vector, scope->outer->count, scope->rows, scope->count);
}

static enum status evaluate_call(struct node *node, struct scope *scope, struct vector *out,
                                 struct error *err)
{
    const struct expr *expr = node->expr;
    const struct lambda **lambdas = NULL;
    struct call call = {.binding = expr->binding,
                        .args = RAW_ARRAY(scope->scratch, struct vector, expr->arg_count),
                        .arg_count = expr->arg_count,
                        .count = scope->count,
                        .arena = scope->scratch,
                        .local_arena = scope->evaluator->arena,
                        .local = &node->local};
    for (int i = 0; i < expr->arg_count; i++) {
        const struct expr *arg = expr->args[i];
        if (arg->kind == EXPR_LAMBDA) {
            if (!lambdas)
                lambdas = NEW_ARRAY(scope->scratch, const struct lambda *, expr->arg_count);
            TRY(lambda_bind(node->args[i], scope, &lambdas[i], err));
            call.args[i] = vector_null(scope->scratch, arg->type);
        } else if (type_is_nested(arg->type)) {
            TRY(node_evaluate(node->args[i], scope, &call.args[i], err));
        } else {
            TRY(node_evaluate_decoded(node->args[i], scope, &call.args[i], err));
        }
    }
    call.lambdas = lambdas;
    /* Only strings and collections let one batch take any time or memory. */
    if (!type_has_fixed_width(expr->type))
        TRY(work_check_current(err));
    return function_call(&call, out, err);
}

static enum status evaluate_by_kind(struct node *node, struct scope *scope, struct vector *out,
                                    struct error *err)
{
    switch (node->expr->kind) {
    case EXPR_CALL:
        return evaluate_call(node, scope, out, err);
    case EXPR_AND:
    case EXPR_OR:
        return evaluate_connective(node, scope, out, err);
    case EXPR_CASE:
        return evaluate_case(node, scope, out, err);
    case EXPR_COALESCE:
        return evaluate_coalesce(node, scope, out, err);
    case EXPR_IN:
        return evaluate_in(node, scope, out, err);
    case EXPR_TRY:
        return evaluate_try(node, scope, out, err);
    default:
        return error_set(err, STATUS_INTERNAL, NULL, "cannot evaluate %s in this place",
                         expr_text(scope->scratch, node->expr, true));
    }
}

/* Evaluates a node that reads at most one column, for other rows than the batch's. */
static enum status evaluate_apart(struct node *node, const struct scope *scope,
                                  const struct vector *column, size_t count, struct vector *out,
                                  struct error *err)
{
    struct vector *columns = RAW_ARRAY(scope->scratch, struct vector, node->column + 1);
    if (column)
        columns[node->column] = *column;
    struct scope apart;
    open_root(&apart, scope->evaluator, scope->scratch, columns, count);
    return close_scope(&apart, evaluate_by_kind(node, &apart, out, err));
}

static enum status evaluate_one_row(struct node *node, const struct scope *scope,
                                    const struct vector *column, struct vector *out,
                                    struct error *err)
{
    TRY(evaluate_apart(node, scope, column, 1, out, err));
    vector_flatten(scope->scratch, out, 1);
    out->form = VECTOR_CONSTANT;
    return STATUS_OK;
}

static enum status fill_memo(struct node *node, const struct scope *scope,
                             const struct dictionary *input, struct error *err)
{
    struct entry_memo *memo = node->memo;
    if (!memo->values)
        memo->values = builder_create(scope->evaluator->arena, node->expr->type);
    builder_clear(memo->values);
    struct arena_mark mark = arena_mark(scope->scratch);
    for (size_t at = 0; at < input->count; at += BATCH_ROWS) {
        size_t count = MIN(input->count - at, BATCH_ROWS);
        struct vector entries = vector_slice(scope->scratch, &input->entries, at), values;
        TRY(evaluate_apart(node, scope, &entries, count, &values, err));
        TRY(builder_append(memo->values, &values, NULL, count, err));
        arena_rewind(scope->scratch, mark);
    }
    memo->output =
        (struct dictionary){builder_vector(memo->values), input->count, dictionary_new_id()};
    return STATUS_OK;
}

/* A dictionary of strings may have an entry for each row that isn't NULL, and far more entries than
 * one thread's rows use. Computing them all would then only add work, unless the node is brief. */
static bool entries_repeat(struct entry_memo *memo, const struct scope *scope,
                           const struct vector *column)
{
    const struct dictionary *input = column->dictionary;
    if (type_has_fixed_width(column->type) || input->count <= BATCH_ROWS)
        return true;
    if (REPEATS_SHARE * memo->rows_seen < input->count)
        return false;
    if (memo->used_capacity < input->count) {
        memo->is_used =
            arena_try_alloc(scope->evaluator->arena, power_of_two_above(input->count), 1, NULL);
        memo->used_capacity = memo->is_used ? power_of_two_above(input->count) : 0;
        if (!memo->is_used)
            return false;
    }
    if (!memo->counts_repeats)
        memset(memo->is_used, 0, input->count);
    memo->counts_repeats = true;
    const uint32_t *codes = narrow_to(scope, scope->root, *column).codes;
    const uint8_t *nulls = input->entries.nulls;
    uint8_t *used = memo->is_used;
    size_t repeat_count = memo->repeat_count;
    for (size_t i = 0, count = scope->count; i < count; i++) {
        uint32_t code = codes[i];
        repeat_count += used[code] > (nulls ? nulls[code] : 0);
        used[code] = 1;
    }
    memo->repeat_count = repeat_count;
    return REPEATS_SHARE * repeat_count >= input->count;
}

/* The entries are computed once the rows that used the dictionary have cost about as much. If that
 * fails, the entry may be one that no row uses, so the rows are computed as usual. */
static bool memo_is_ready(struct node *node, const struct scope *scope, const struct vector *column)
{
    const struct dictionary *input = column->dictionary;
    struct entry_memo *memo = node->memo;
    if (memo->input_id != input->id)
        *memo = (struct entry_memo){.input_id = input->id,
                                    .is_used = memo->is_used,
                                    .used_capacity = memo->used_capacity,
                                    .values = memo->values};
    memo->rows_seen += scope->count;
    if (memo->state == MEMO_COUNTING && (node->is_brief || entries_repeat(memo, scope, column)) &&
        2 * memo->rows_seen >= input->count) {
        struct error ignored;
        memo->state = fill_memo(node, scope, input, &ignored) ? MEMO_FAILED : MEMO_READY;
    }
    return memo->state == MEMO_READY;
}

static enum status compute(struct node *node, struct scope *scope, struct vector *out,
                           struct error *err)
{
    if (node->column == SEVERAL_COLUMNS)
        return evaluate_by_kind(node, scope, out, err);
    const struct vector *column = &scope->root->columns[node->column];
    if (node->expr->kind == EXPR_COLUMN) {
        *out = narrow_to(scope, scope->root, *column);
        return STATUS_OK;
    }
    if (column->form == VECTOR_CONSTANT && scope->count > 1)
        return evaluate_one_row(node, scope, column, out, err);
    if (column->form == VECTOR_DICTIONARY && column->dictionary->id && node->memo &&
        memo_is_ready(node, scope, column)) {
        *out = narrow_to(scope, scope->root, vector_coded(&node->memo->output, column->codes));
        return STATUS_OK;
    }
    return evaluate_by_kind(node, scope, out, err);
}

static enum status find_result(struct node *node, struct scope *scope, struct result **found,
                               struct error *err)
{
    const struct result *known = node->results;
    if (known && known->scope == scope) {
        *found = node->results;
        return STATUS_OK;
    }
    struct vector vector;
    if (known && known->scope->root == scope->root)
        vector = narrow_to(scope, known->scope, known->vector);
    else
        TRY(compute(node, scope, &vector, err));
    *found = RAW_ARRAY(scope->scratch, struct result, 1);
    **found = (struct result){node, scope, node->results, scope->results, vector};
    node->results = scope->results = *found;
    return STATUS_OK;
}

/* A node that reads no column is computed when a row first reaches it, and kept. */
static enum status evaluate_constant(struct node *node, const struct scope *scope,
                                     struct vector *out, struct error *err)
{
    if (!node->has_constant) {
        TRY(evaluate_one_row(node, scope, NULL, out, err));
        TRY(vector_try_copy(scope->evaluator->arena, out, 1, &node->constant, err));
        node->has_constant = true;
    }
    *out = node->constant;
    return STATUS_OK;
}

enum status node_evaluate(struct node *node, struct scope *scope, struct vector *out,
                          struct error *err)
{
    if (node->column == NO_COLUMN)
        return evaluate_constant(node, scope, out, err);
    struct result *result;
    TRY(find_result(node, scope, &result, err));
    *out = result->vector;
    return STATUS_OK;
}

enum status node_evaluate_decoded(struct node *node, struct scope *scope, struct vector *out,
                                  struct error *err)
{
    TRY(node_evaluate(node, scope, out, err));
    if (out->form != VECTOR_DICTIONARY)
        return STATUS_OK;
    struct result *result = node->results;
    if (!result->has_decoded) {
        result->decoded = *out;
        vector_decode(scope->scratch, &result->decoded, scope->count);
        result->has_decoded = true;
    }
    /* A mere selection is of no more use to anyone. */
    if (!out->dictionary->id) {
        result->vector = result->decoded;
        if (node->expr->kind == EXPR_COLUMN && !scope->outer)
            scope->columns[node->column] = result->decoded;
    }
    *out = result->decoded;
    return STATUS_OK;
}

enum status node_evaluate_rows(struct node *node, struct scope *scope, const uint32_t *rows,
                               size_t count, struct vector *out, struct error *err)
{
    if (count == scope->count)
        return node_evaluate(node, scope, out, err);
    struct scope inner = {.evaluator = scope->evaluator,
                          .scratch = scope->scratch,
                          .count = count,
                          .outer = scope,
                          .rows = rows,
                          .root = scope->root};
    return close_scope(&inner, node_evaluate(node, &inner, out, err));
}

enum status evaluator_run(struct evaluator *evaluator, struct batch *batch, struct arena *scratch,
                          struct vector *out, struct error *err)
{
    struct scope scope;
    open_root(&scope, evaluator, scratch, batch->columns, batch->row_count);
    enum status status = STATUS_OK;
    for (int i = 0; i < evaluator->root_count && status == STATUS_OK; i++)
        status = node_evaluate(evaluator->roots[i], &scope, &out[i], err);
    /* A later expression may have decoded an earlier one's value. */
    for (int i = 0; i < evaluator->root_count && status == STATUS_OK; i++)
        out[i] = evaluator->roots[i]->results ? evaluator->roots[i]->results->vector : out[i];
    return close_scope(&scope, status);
}

enum status evaluator_filter(struct evaluator *evaluator, struct batch *batch,
                             struct arena *scratch, const uint32_t **rows, uint32_t *count,
                             struct error *err)
{
    struct scope scope;
    open_root(&scope, evaluator, scratch, batch->columns, batch->row_count);
    *rows = all_rows;
    *count = batch->row_count;
    for (int i = 0; (i < evaluator->root_count) && *count; i++) {
        struct vector truth;
        enum status status =
            node_evaluate_rows(evaluator->roots[i], &scope, *rows, *count, &truth, err);
        if (status != STATUS_OK)
            return close_scope(&scope, status);
        size_t kept_count;
        const uint32_t *kept = vector_true_rows(scratch, &truth, *count, &kept_count);
        if (*count < batch->row_count) {
            uint32_t *composed = RAW_ARRAY(scratch, uint32_t, kept_count);
            values_gather(sizeof *composed, *rows, kept, kept_count, composed);
            kept = composed;
        }
        *rows = kept;
        *count = (uint32_t)kept_count;
    }
    return close_scope(&scope, STATUS_OK);
}

static bool reads_only_parameters(const struct expr *expr)
{
    struct arena *arena = arena_create(NULL);
    struct column_list columns = {0};
    expr_columns(arena, expr, &columns);
    arena_destroy(arena);
    return columns.count == 0;
}

static bool has_lambda_argument(const struct expr *expr)
{
    for (int i = 0; i < expr->arg_count; i++) {
        if (expr->args[i]->kind == EXPR_LAMBDA)
            return true;
    }
    return false;
}

bool expr_is_foldable(const struct expr *expr)
{
    if (expr->kind == EXPR_LAMBDA || expr->flags & (EXPR_HAS_AGGREGATE | EXPR_HAS_WINDOW |
                                                    EXPR_HAS_SUBQUERY | FUNCTION_VOLATILE))
        return false;
    return !(expr->flags & EXPR_HAS_COLUMN) ||
           (has_lambda_argument(expr) && reads_only_parameters(expr));
}

enum status expr_fold(struct arena *arena, const struct expr *expr, struct value *out,
                      struct error *err)
{
    if (expr->kind == EXPR_CONSTANT) {
        *out = expr->constant;
        return STATUS_OK;
    }
    struct arena *own = arena_create(arena->account), *scratch = arena_create(arena->account);
    struct evaluator *evaluator =
        evaluator_create(own, (struct expr_list){&expr, 1}, (struct column_list){0});
    struct vector vector;
    enum status status =
        evaluator_run(evaluator, &(struct batch){.row_count = 1}, scratch, &vector, err);
    /* The value is copied here, and again into the constant that the caller makes of it. */
    if (status == STATUS_OK)
        status = weight_check(2 * vector_weight(&vector, 0, 1, true), err);
    if (status == STATUS_OK) {
        struct value value = vector_value(&vector, 0);
        *out = value_copy(arena, &value);
        out->type = expr->type;
    }
    /* Callers take a failure to mean that this is no constant, which memory must not decide. */
    if (status == STATUS_OUT_OF_MEMORY && arena->account)
        arena->account->overdrawn = true;
    arena_destroy(scratch);
    arena_destroy(own);
    return status;
}
