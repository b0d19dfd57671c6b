/* engine/spark/block.c: the clauses of a SELECT. Filters, joins and scans become the FROM and WHERE
 * of the node above them. */
#include "engine/spark/block.h"

#include "engine/optimize/properties.h"

void put_columns(struct script *script, struct column_list columns)
{
    for (int i = 0; i < columns.count; i++) {
        put(script, i ? ", " : "");
        quote_column(&script->sql, columns.items[i]);
    }
    put(script, columns.count ? "" : "`nothing`");
}

void put_alias(struct script *script, const struct column *column)
{
    put(script, " AS ");
    quote_column(&script->sql, column);
}

void put_passed(struct script *script, struct column_list columns, int *count)
{
    for (int i = 0; i < columns.count; i++) {
        put(script, (*count)++ ? ", " : "");
        quote_column(&script->sql, columns.items[i]);
    }
}

void put_assigned(struct script *script, struct assignments assignments, int *count)
{
    for (int i = 0; i < assignments.count; i++) {
        struct assignment assignment = assignments.items[i];
        put(script, (*count)++ ? ", " : "");
        put_expr(script, assignment.expr);
        if (!expr_is_column(assignment.expr, assignment.column))
            put_alias(script, assignment.column);
    }
}

void end_items(struct script *script, int count)
{
    put(script, count ? "" : "true AS `nothing`");
}

void put_subquery(struct script *script, const struct plan *plan)
{
    put(script, "(");
    put_query(script, plan);
    put(script, ")");
}

/* Joins */

bool is_written_as_join(const struct plan *plan)
{
    return plan->kind == PLAN_JOIN && plan->join.type != JOIN_MARK &&
           plan->join.type != JOIN_SINGLE;
}

enum unknown_keys { UNKNOWN_LEFT_OUT, UNKNOWN_EQUAL, UNKNOWN_POSSIBLE };

static void put_key(struct script *script, struct join_key key)
{
    /* Spark's joins never match two values of type VOID. */
    if (key.left->type->id == TYPE_NULL && key.nulls == NULLS_EQUAL)
        return put(script, "true");
    put_expr(script, key.left);
    put(script, key.nulls == NULLS_EQUAL ? " <=> " : " = ");
    put_expr(script, key.right);
}

/* The possible match is written as Spark writes NOT IN, so that it picks its join for that. */
static void put_match(struct script *script, const struct join *join, enum unknown_keys unknown)
{
    int count = 0;
    for (int i = 0; i < join->keys.count; i++) {
        struct join_key key = join->keys.items[i];
        if (key.nulls == NULLS_UNKNOWN && unknown == UNKNOWN_LEFT_OUT)
            continue;
        put(script, count++ ? " AND (" : "(");
        put_key(script, key);
        if (key.nulls == NULLS_UNKNOWN && unknown == UNKNOWN_POSSIBLE) {
            put(script, " OR isnull(");
            put_key(script, key);
            put(script, ")");
        }
        put(script, ")");
    }
    put(script, join->condition ? (count ? " AND " : "") : (count ? "" : "true"));
    if (join->condition)
        put_expr(script, join->condition);
}

/* A side of one row is a subquery's value, which Spark would not shuffle for either. */
static void put_join_hints(struct script *script, const struct plan *plan)
{
    static const char *const names[] = {NULL, "BROADCAST", "SHUFFLE_HASH", "MERGE",
                                        "SHUFFLE_REPLICATE_NL"};
    for (int side = 0; side < 2; side++) {
        enum join_hint hint = plan->join.hints[side];
        if (hint == HINT_NONE && plan_has_one_row(plan->inputs.items[side]))
            hint = HINT_BROADCAST;
        if (hint != HINT_NONE)
            buffer_printf(&script->sql, "/*+ %s(%s) */ ", names[hint], side ? "r" : "l");
    }
}

/* Gives the join without those terms of its condition that are better put in WHERE: all from the
 * first that can fail and that Spark would move into one input. */
static struct join split_condition(struct arena *arena, const struct plan *plan,
                                   struct expr_list *later)
{
    struct join join = plan->join;
    if (join.type != JOIN_INNER || !join.condition)
        return join;
    struct column_set left = column_set_of(arena, input_of(plan)->output);
    struct expr_list terms = conjuncts_of(arena, join.condition), first = {0};
    for (int i = 0; i < terms.count; i++) {
        const struct expr *term = terms.items[i];
        bool is_later = later->count || term->flags & FUNCTION_VOLATILE ||
                        (!expr_is_safe(term) && expr_sides(arena, term, left) != SIDES_BOTH);
        LIST_PUSH(arena, is_later ? later : &first, term);
    }
    join.condition = condition_of(arena, first);
    return join;
}

static void put_join(struct script *script, const struct plan *plan)
{
    static const char *const names[] = {
        [JOIN_INNER] = "INNER", [JOIN_LEFT] = "LEFT",      [JOIN_RIGHT] = "RIGHT",
        [JOIN_FULL] = "FULL",   [JOIN_SEMI] = "LEFT SEMI", [JOIN_ANTI] = "LEFT ANTI"};
    put_subquery(script, input_of(plan));
    buffer_printf(&script->sql, " l\n%s JOIN ", names[plan->join.type]);
    put_subquery(script, right_of(plan));
    put(script, " r\nON ");
    struct join join = split_condition(script->arena, plan, &(struct expr_list){0});
    put_match(script, &join, UNKNOWN_POSSIBLE);
}

/* Blocks */

static const struct plan *below_filters(const struct plan *plan)
{
    while (plan->kind == PLAN_FILTER)
        plan = input_of(plan);
    return plan;
}

void begin_select(struct script *script, const struct plan *input)
{
    put(script, "SELECT ");
    if (is_written_as_join(below_filters(input)))
        put_join_hints(script, below_filters(input));
}

/* Spark moves a term below joins, and copies it across them, though it may fail on the rows there.
 * It leaves in place one that looks random. */
static void put_pinned(struct script *script, const struct expr *term)
{
    bool can_fail = term->flags & FUNCTION_CAN_FAIL;
    put(script, can_fail ? "if(spark_partition_id() < 0, NULL, " : "");
    put_expr(script, term);
    put(script, can_fail ? ")" : "");
}

/* Writes the conditions at the top of the plan, the lowest first, and counts them. */
static int put_where(struct script *script, const struct plan *plan)
{
    struct expr_list terms = plan->kind == PLAN_SCAN ? plan->scan.filters : (struct expr_list){0};
    if (is_written_as_join(plan))
        split_condition(script->arena, plan, &terms);
    int count = 0;
    if (plan->kind == PLAN_FILTER) {
        count = put_where(script, input_of(plan));
        terms = conjuncts_of(script->arena, plan->condition);
    }
    for (int i = 0; i < terms.count; i++) {
        put(script, count++ ? " AND " : "\nWHERE ");
        put_pinned(script, terms.items[i]);
    }
    return count;
}

void put_from(struct script *script, const struct plan *input)
{
    const struct plan *source = below_filters(input);
    put(script, "\nFROM ");
    if (is_written_as_join(source)) {
        put_join(script, source);
    } else if (source->kind == PLAN_SCAN) {
        put(script, "(");
        put_scan(script, source);
        put(script, ")");
    } else {
        put_subquery(script, source);
    }
    put_where(script, input);
}

void put_select(struct script *script, struct assignments items, const struct plan *input)
{
    int count = 0;
    begin_select(script, input);
    put_assigned(script, items, &count);
    end_items(script, count);
    put_from(script, input);
}

void put_all_of(struct script *script, const struct plan *input)
{
    put_select(script, assignments_identity(script->arena, input->output), input);
}

int begin_passing(struct script *script, const struct plan *input)
{
    int count = 0;
    begin_select(script, input);
    put_passed(script, input->output, &count);
    return count;
}

/* Joins that Spark has only as subqueries */

static void put_exists(struct script *script, const struct plan *plan, enum unknown_keys unknown)
{
    buffer_printf(&script->sql, "EXISTS (SELECT 1 FROM marking_%d WHERE ", plan->join.mark->id);
    put_match(script, &plan->join, unknown);
}

/* With one key, a possible match is found without comparing every pair of rows. */
static void put_possible_match(struct script *script, const struct plan *plan)
{
    struct join_keys unknown = {0};
    for (int i = 0; i < plan->join.keys.count; i++)
        if (plan->join.keys.items[i].nulls == NULLS_UNKNOWN)
            LIST_PUSH(script->arena, &unknown, plan->join.keys.items[i]);
    put_exists(script, plan, unknown.count == 1 ? UNKNOWN_LEFT_OUT : UNKNOWN_POSSIBLE);
    if (unknown.count == 1) {
        put(script, " AND isnull(");
        put_expr(script, unknown.items[0].right);
        put(script, ")) OR isnull(");
        put_expr(script, unknown.items[0].left);
        put(script, ") AND ");
        put_exists(script, plan, UNKNOWN_LEFT_OUT);
    }
    put(script, ")");
}

void put_mark_join(struct script *script, const struct plan *plan)
{
    buffer_printf(&script->sql, "WITH marking_%d AS ", plan->join.mark->id);
    put_subquery(script, right_of(plan));
    put(script, "\n");
    put(script, begin_passing(script, input_of(plan)) ? ", CASE WHEN " : "CASE WHEN ");
    put_exists(script, plan, UNKNOWN_EQUAL);
    put(script, ") THEN true");
    if (join_is_null_aware(&plan->join)) {
        put(script, " WHEN ");
        put_possible_match(script, plan);
        put(script, " THEN NULL");
    }
    put(script, " ELSE false END");
    put_alias(script, plan->join.mark);
    put_from(script, input_of(plan));
}

/* A scalar subquery gives the one matching row as a struct, and fails if there are two. */
void put_single_join(struct script *script, const struct plan *plan)
{
    struct column_list right = right_of(plan)->output;
    int count = 0;
    put(script, "SELECT ");
    put_passed(script, input_of(plan)->output, &count);
    for (int i = 0; i < right.count; i++) {
        put(script, count++ ? ", `match`." : "`match`.");
        quote_column(&script->sql, right.items[i]);
    }
    end_items(script, count);
    put(script, "\nFROM (");
    put(script, begin_passing(script, input_of(plan)) ? ", (SELECT struct(" : "(SELECT struct(");
    put_columns(script, right);
    put(script, ") FROM ");
    put_subquery(script, right_of(plan));
    put(script, " WHERE ");
    put_match(script, &plan->join, UNKNOWN_EQUAL);
    put(script, ") AS `match`");
    put_from(script, input_of(plan));
    put(script, ")");
}
