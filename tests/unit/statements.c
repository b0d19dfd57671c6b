/* tests/unit/statements.c: see statements.h. */
#include "tests/unit/statements.h"

#include "base/text.h"
#include "engine/sql/sql.h"

static void append_repeated(struct buffer *out, const char *part, int count)
{
    for (int i = 1; i <= count; i++) {
        for (const char *at = part; *at; at++) {
            if (*at == '#' || *at == '@')
                buffer_printf(out, "%d", i - (*at == '@'));
            else
                buffer_append_char(out, *at);
        }
    }
}

const char *nested(struct arena *arena, const char *start, const char *before, const char *middle,
                   const char *after, int count)
{
    struct buffer out = {0};
    buffer_append_text(&out, start);
    append_repeated(&out, before, count);
    buffer_append_text(&out, middle);
    append_repeated(&out, after, count);
    return buffer_finish(&out, arena);
}

static const char *const tables[][2] = {
    {"t",
     "a INT, b STRING, c DECIMAL(9,2), d DATE, v ARRAY<INT>, m MAP<STRING, INT>, s STRUCT<x: INT>"},
    {"emp", "id INT, name STRING, dept INT, pay DECIMAL(5,2), boss INT"},
    {"dept", "dept INT, title STRING"},
    {"sales", "year INT, q INT, region STRING, amount INT"},
    {"wide", "id INT, x INT, y DECIMAL(2,1), s STRING, u STRING"},
    {"g", "id INT, v ARRAY<INT>, m MAP<STRING, INT>"},
    {"n", "id INT, s STRUCT<a: INT, b: STRUCT<c: STRING, d: INT>>, r ARRAY<STRUCT<k: INT>>, m "
          "MAP<STRING, INT>, v ARRAY<INT>"},
    {"l", "x INT"},
    {"r", "y BIGINT"},
};

static enum status find_relation(void *state, const char *name, struct log_point point,
                                 struct relation *relation, struct error *err)
{
    (void)point;
    static const char *const views[][2] = {{"good", "SELECT a, b FROM t WHERE a > 0"},
                                           {"broken", "SELECT gone FROM t"},
                                           {"circular", "SELECT * FROM circular"}};
    struct arena *arena = state;
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if (name_equal(name, views[i][0])) {
            relation->view_sql = views[i][1];
            return STATUS_OK;
        }
    }
    const char *fields = NULL;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (name_equal(name, tables[i][0]))
            fields = tables[i][1];
    if (name_equal(name, "many"))
        fields = nested(arena, "c0 INT", ", c# INT", "", "", MANY_COLUMNS - 1);
    if (!fields)
        return error_set(err, STATUS_UNDEFINED_TABLE, NULL, "table \"%s\" does not exist", name);
    const struct type *row;
    TRY(sql_parse_type(arena, fields, &row, err));
    struct table *table = NEW(arena, struct table);
    table->dataset = name;
    table->schema = (struct schema){(struct field *)row->fields, row->field_count};
    relation->table = table;
    return STATUS_OK;
}

/* By column id. */
struct checker {
    struct arena *arena;
    bool *defined;
    int *visible; /* How many of the enclosing nodes and lambdas offer it. */
};

static void check_plan(struct checker *checker, const struct plan *plan);

static void offer(struct checker *checker, struct column_list columns, int change)
{
    for (int i = 0; i < columns.count; i++)
        checker->visible[columns.items[i]->id] += change;
}

static void check_expr(struct checker *checker, const struct expr *expr)
{
    assert(expr->kind != EXPR_COLUMN || checker->visible[expr->column->id]);
    if (expr->kind == EXPR_SUBQUERY)
        check_plan(checker, expr->subquery.plan);
    struct column_list parameters =
        expr->kind == EXPR_LAMBDA ? expr->parameters : (struct column_list){0};
    offer(checker, parameters, 1);
    for (int i = 0; i < expr->arg_count; i++)
        check_expr(checker, expr->args[i]);
    offer(checker, parameters, -1);
}

static void check_plan(struct checker *checker, const struct plan *plan)
{
    bool is_lateral = plan->kind == PLAN_JOIN && plan->join.lateral;
    for (int i = 0; i < plan->inputs.count; i++) {
        check_plan(checker, plan->inputs.items[i]);
        if (is_lateral)
            offer(checker, plan->inputs.items[i]->output, 1);
    }
    for (int i = 0; !is_lateral && i < plan->inputs.count; i++)
        offer(checker, plan->inputs.items[i]->output, 1);
    struct expr_list exprs = {0};
    plan_exprs(checker->arena, plan, &exprs);
    for (int i = 0; i < exprs.count; i++)
        check_expr(checker, exprs.items[i]);
    for (int i = 0; i < plan->output.count; i++) {
        int id = plan->output.items[i]->id;
        assert(checker->visible[id] || !checker->defined[id]);
        checker->defined[id] = true;
    }
    for (int i = 0; i < plan->inputs.count; i++)
        offer(checker, plan->inputs.items[i]->output, -1);
}

enum status analyze_text(struct arena *arena, const char *text, size_t length,
                         struct parameters parameters, const struct plan **plan, struct error *err)
{
    static const struct session session = {.parse_type = sql_parse_type};
    struct statement statement;
    *plan = NULL;
    TRY(sql_parse(arena, text, length, &statement, err));
    if (!statement.query)
        return STATUS_OK;
    json_release(sql_query_to_json(statement.query));
    struct planning planning = {arena, &session};
    struct analyzer_input input = {find_relation, arena, parameters};
    TRY(analyze_query(&planning, &input, statement.query, plan, err));
    check_plan(&(struct checker){arena, NEW_ARRAY(arena, bool, planning.next_id),
                                 NEW_ARRAY(arena, int, planning.next_id)},
               *plan);
    return STATUS_OK;
}
