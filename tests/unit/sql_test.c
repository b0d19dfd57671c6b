/* tests/unit/sql_test.c: the parser: statements, types, the places of errors, and its limits. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "engine/sql/ast.h"
#include "engine/sql/sql.h"
#include "tests/unit/statements.h"

static struct arena *arena;
static struct error err;

static enum status try_parse(const char *text, struct statement *statement)
{
    return sql_parse(arena, text, strlen(text), statement, &err);
}

static struct statement parse(const char *text)
{
    struct statement statement;
    if (try_parse(text, &statement) != STATUS_OK)
        fail_msg("%.200s: %s", text, err.message);
    return statement;
}

static void expect_error(const char *text, enum status code, int line, int column, const char *part)
{
    struct statement statement;
    assert_int_equal(try_parse(text, &statement), code);
    if (err.line != line || err.column != column || !strstr(err.message, part))
        fail_msg("%s: %d:%d %s", text, (int)err.line, (int)err.column, err.message);
}

static void operators_bind_as_in_spark(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a + b * c - d", "((a + (b * c)) - d)"},
        {"a | b ^ c & d << e + f", "(a | (b ^ (c & (d << (e + f)))))"},
        {"NOT a = b OR c AND d", "((NOT (a = b)) OR (c AND d))"},
        {"a || b || c + d", "(concat(a, b, c) + d)"},
        {"-a.b[1]::INT", "(- CAST(a.b[1] AS INT))"},
        {"a BETWEEN b AND c AND d", "(between(a, b, c) AND d)"},
        {"a NOT IN (1, -2)", "(NOT (a IN (1, -2)))"},
        {"a<-1", "(a < -1)"},
        {"((SELECT 1) + 2)", "(scalarsubquery() + 2)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct ast_expr *expr;
        assert_int_equal(sql_parse_expression(arena, cases[i][0], &expr, &err), STATUS_OK);
        assert_string_equal(ast_text(arena, expr), cases[i][1]);
    }
}

static void statements_give_their_parts(void **state)
{
    (void)state;
    struct statement view = parse("create or replace view `v``1` (a, b) as select 1, ';' ; -- x");
    assert_true(view.kind == STATEMENT_CREATE_VIEW && view.or_replace && view.columns.count == 2);
    assert_string_equal(view.name, "v`1");
    assert_string_equal(view.query_text, "select 1, ';'");

    struct statement index =
        parse("CREATE INDEX IF NOT EXISTS i ON t USING zorder (\"a b\", lower( c )) INCLUDE (d)");
    assert_true(index.kind == STATEMENT_CREATE_INDEX && index.if_clause);
    assert_string_equal(index.mode, "zorder");
    assert_string_equal(index.columns.items[0], "a b");
    assert_string_equal(index.columns.items[1], "lower( c )");
    assert_string_equal(index.included.items[0], "d");

    struct statement insert = parse("INSERT OVERWRITE TABLE t (a) (SELECT 1)");
    assert_true(insert.overwrite && insert.columns.count == 1 && insert.query);
    assert_int_equal(parse("INSERT INTO t (SELECT 1)").columns.count, 0);
    assert_int_equal(parse("CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 p").partition_by.count,
                     1);
    assert_true(parse("EXPLAIN ANALYZE SELECT 1").analyze);
    assert_string_equal(parse("DESCRIBE TABLE t").name, "t");
    assert_non_null(parse("DESC QUERY SELECT 1").query);
    assert_string_equal(parse("SHOW FUNCTIONS LIKE 'a*'").pattern, "a*");
    assert_string_equal(parse("SHOW INDEXES ON t").table, "t");
    assert_string_equal(parse("REFRESH INDEX i quick").mode, "quick");
    assert_true(parse("DROP VIEW IF EXISTS v").if_clause);
}

static void type_names_read_back(void **state)
{
    (void)state;
    static const char *const names[] = {"DECIMAL(15,2)", "TIMESTAMP_NTZ", "INTERVAL DAY TO SECOND",
                                        "MAP<STRING, ARRAY<STRUCT<a: INT, b: DATE>>>"};
    const struct type *type;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(sql_parse_type(arena, names[i], &type, &err), STATUS_OK);
        assert_string_equal(type_name(arena, type), names[i]);
    }
    assert_int_equal(sql_parse_type(arena, "date date, b long", &type, &err), STATUS_OK);
    assert_string_equal(type_name(arena, type), "STRUCT<date: DATE, b: BIGINT>");
    assert_int_equal(sql_parse_type(arena, "BIGIMT", &type, &err), STATUS_SYNTAX_ERROR);
    assert_string_equal(err.hint, "Did you mean BIGINT?");
    assert_int_equal(
        sql_parse_type(arena, nested(arena, "", "ARRAY<", "INT", ">", 101), &type, &err),
        STATUS_NESTING_TOO_DEEP);
}

static void errors_give_the_line_and_the_character(void **state)
{
    (void)state;
    expect_error("", STATUS_SYNTAX_ERROR, 1, 1, "the text ends");
    expect_error("SELEC 1", STATUS_SYNTAX_ERROR, 1, 1, "\"SELEC\"");
    expect_error("SELECT 'é',\n  FROM t", STATUS_SYNTAX_ERROR, 2, 3, "expected an expression");
    expect_error("SELECT 'éé' a b", STATUS_SYNTAX_ERROR, 1, 15, "\"b\"");
    expect_error("SELECT 1,\r\n 'open", STATUS_SYNTAX_ERROR, 2, 2, "never closed");
    expect_error("SELECT /* /* */ 1", STATUS_SYNTAX_ERROR, 1, 8, "never closed");
    expect_error("SELECT '\xff'", STATUS_SYNTAX_ERROR, 1, 9, "UTF-8");
    expect_error("SELECT (a b)", STATUS_SYNTAX_ERROR, 1, 11, "an operator");
    expect_error("SELECT 1; SELECT 2", STATUS_UNSUPPORTED, 1, 11, "second statement");
    expect_error("UPDATE t SET a = 1", STATUS_UNSUPPORTED, 1, 1, "UPDATE");
    expect_error("SELECT * FROM 'a.csv'", STATUS_UNSUPPORTED, 1, 15, "path");
    expect_error("SELECT a COLLATE x", STATUS_UNSUPPORTED, 1, 10, "COLLATE");
    expect_error("CREATE VIEW v AS SELECT :p", STATUS_UNSUPPORTED, 1, 18, "parameters");
}

static void every_kind_of_nesting_is_limited(void **state)
{
    (void)state;
    static const char *const shapes[][4] = {
        {"SELECT ", "(", "1", ")"},
        {"SELECT ", "", "1", " + 1"},
        {"SELECT ", "NOT ", "a", ""},
        {"SELECT ", "- ", "a", ""},
        {"SELECT ", "", "a", "[0]"},
        {"SELECT ", "", "a", ".b"},
        {"SELECT ", "", "a", "::INT"},
        {"SELECT ", "x -> ", "a", ""},
        {"SELECT ", "CASE WHEN a THEN ", "1", " END"},
        {"", "SELECT * FROM (", "SELECT 1", ")"},
        {"", "", "SELECT 1", " EXCEPT SELECT 1"},
        {"", "", "SELECT * FROM t", " JOIN t"},
        {"SELECT 1 GROUP BY ", "GROUPING SETS (", "a", ")"},
    };
    struct statement statement;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const char *const *shape = shapes[i];
        parse(nested(arena, shape[0], shape[1], shape[2], shape[3], 100));
        assert_int_equal(
            try_parse(nested(arena, shape[0], shape[1], shape[2], shape[3], 5000), &statement),
            STATUS_NESTING_TOO_DEEP);
    }
    /* Short chains still add up when each is the first term of the next. */
    const char *chain = nested(arena, "", "", ")", " + 1", 100);
    assert_int_equal(try_parse(nested(arena, "SELECT ", "(", "1", chain, 100), &statement),
                     STATUS_NESTING_TOO_DEEP);
}

static void long_lists_are_flat(void **state)
{
    (void)state;
    const struct ast_query *query =
        parse(nested(arena, "", "", "SELECT 1", " UNION ALL SELECT 1", 5000)).query;
    assert_int_equal(query->operands.count, 5001);
    query = parse(nested(arena, "SELECT ", "", "a", " OR a = 1 AND b", 5000)).query;
    assert_int_equal(query->items.items[0]->args.count, 5001);
}

static void a_query_prints_as_a_tree(void **state)
{
    (void)state;
    json_t *tree = sql_query_to_json(parse("SELECT a AS b FROM t WHERE a > 1").query);
    json_t *expected =
        json_loads("{\"op\": \"Project\", \"columns\": [\"a AS b\"], \"children\": ["
                   " {\"op\": \"Filter\", \"condition\": \"(a > 1)\", \"children\": ["
                   "  {\"op\": \"Table\", \"name\": \"t\", \"children\": []}]}]}",
                   0, NULL);
    assert_true(json_equal(tree, expected));
    json_release(tree);
    json_release(expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_bind_as_in_spark),
        cmocka_unit_test(statements_give_their_parts),
        cmocka_unit_test(type_names_read_back),
        cmocka_unit_test(errors_give_the_line_and_the_character),
        cmocka_unit_test(every_kind_of_nesting_is_limited),
        cmocka_unit_test(long_lists_are_flat),
        cmocka_unit_test(a_query_prints_as_a_tree),
    };
    arena = arena_create(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_destroy(arena);
    return failures;
}
