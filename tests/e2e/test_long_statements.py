"""Statements that are long or deep are answered, or refused with a 400, by the whole engine."""

import pytest

from lakedex import Problem, Server


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


def doubling_ctes(count):
    steps = (f", c{i + 1} AS (SELECT id FROM c{i} x JOIN c{i} y USING (id))" for i in range(count))
    return f"WITH c0 AS (FROM range(3)){''.join(steps)} SELECT count(*) FROM c{count}"


def wide(item):
    return ", ".join(item.format(i) for i in range(5000))


WIDE = f"(SELECT {wide('id + {0} AS c{0}')} FROM range(3))"
COUNT = "SELECT count(*) FROM "
ANSWERS = {
    "in": (COUNT + f"range(-5, 100) WHERE id IN {tuple(range(10000))}", 100),
    "or": (COUNT + "range(-5, 100) WHERE " + " OR ".join(f"id = {i}" for i in range(5000)), 100),
    "terms after a subquery": (
        COUNT + "range(5) WHERE id IN (FROM range(1, 3))"
        + "".join(f" AND 2 / id < {i}" for i in range(2, 25000)),
        1,
    ),
    "union": (COUNT + "(" + " UNION ALL ".join(["FROM range(2)"] * 1000) + ")", 2000),
    "joins": (COUNT + "range(9)" + " JOIN range(7) USING (id)" * 30, 7),
    "sum": ("SELECT id" + " + id" * 900 + " FROM range(1, 2)", 901),
    "subqueries": ("SELECT * FROM (" * 150 + "SELECT 1" + ")" * 150, 1),
    "ctes": (doubling_ctes(40), 3),
    "nullifs": ("SELECT sum(" + "nullif(" * 60 + "id" + ", 5)" * 60 + ") FROM range(7)", 16),
    "nested cases": (
        "SELECT sum(" + "CASE " * 31 + "id" + " WHEN 0 THEN 1 WHEN 1 THEN 0 END" * 31 + ")"
        " FROM range(3)",
        1,
    ),
    "wide join": (COUNT + f"{WIDE} NATURAL JOIN {WIDE}", 3),
    "wide except": (COUNT + f"({WIDE} EXCEPT {WIDE})", 0),
    "wide aggregate": (f"SELECT greatest({wide('max(id + {})')}) FROM range(3)", 5001),
    "guarded key": (
        "SELECT count(b.id) FROM range(300000) a LEFT JOIN range(300000) b"
        " ON a.id > 0 AND 300000 DIV a.id = b.id",
        299998,
    ),
    "repeated long array": (
        "SELECT sum(size(if(id > 0, sequence(1, 1000000), array()))) FROM range(2048)",
        2047000000,
    ),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_answered(server, name):
    sql, answer = ANSWERS[name]
    assert server.rows(sql) == [[answer]]


@pytest.mark.parametrize("start", ["0L", "id"])
def test_one_endless_expression_obeys_the_time_limit(server, start):
    numbers = "sequence(1, 100000)"
    inner = f"aggregate({numbers}, a, (b, y) -> b + x - y)"
    sql = f"SELECT aggregate({numbers}, {start}, (a, x) -> {inner}) FROM range(1)"
    with pytest.raises(Problem) as caught:
        server.rows(sql, timeout_seconds=0.2)
    assert caught.value.body["code"] == "TIMED_OUT"


@pytest.mark.parametrize("before, after", [("(", ")"), ("", " + 1"), ("(SELECT ", ")")])
def test_too_deep(server, before, after):
    with pytest.raises(Problem) as caught:
        server.rows("SELECT " + before * 50000 + "1" + after * 50000)
    assert (caught.value.status, caught.value.body["code"]) == (400, "NESTING_TOO_DEEP")


def test_too_many_subqueries(server):
    terms = (f"EXISTS (FROM range({i + 1}))" for i in range(20000))
    with pytest.raises(Problem, match="more than 1000 subqueries") as caught:
        server.rows(COUNT + "range(3) WHERE " + " AND ".join(terms))
    assert caught.value.status == 413


def stacked_subqueries(levels):
    terms = " AND ".join(f"EXISTS (FROM range(5) r WHERE r.id >= t.id - {i})" for i in range(1000))
    return COUNT + "(FROM " * levels + "range(3)" + f" t WHERE {terms})" * levels


def test_the_subqueries_of_nested_queries_add_up(server):
    assert server.rows(stacked_subqueries(9)) == [[3]]
    with pytest.raises(Problem, match="more than 20000 operators deep") as caught:
        server.rows(stacked_subqueries(80))
    assert (caught.value.status, caught.value.body["code"]) == (400, "NESTING_TOO_DEEP")
