"""What a covering index serves. Each answer must equal the one without indexes."""

import pytest
from checked import Checked
from lakedex import plan_nodes

ROWS = 400000
NO_BROADCAST = {"settings": {"broadcast_threshold": -1}}


def select(first, end):
    return (
        "SELECT CAST(nullif(id * 7919 % 100003, 5) AS INT) AS k, id * 13 % 3 AS a, "
        f"id * 104729 % 1000003 AS b, 'n' || (id * 31 % 9973) AS s, id FROM range({first}, {end})"
    )


def add_file(server, name, first, end):
    reply = server.request("POST", "/v1/queries?format=parquet", select(first, end))
    server.call("PUT", f"/v1/datasets/{name}/files/{first}.parquet", reply.content)


def load(server, name, *keys):
    add_file(server, name, 0, ROWS - 1000)
    add_file(server, name, ROWS - 1000, ROWS)
    for key in keys:
        server.create_index(f"{name}_{key}", name, key, ["id"], num_buckets=4)


@pytest.fixture(scope="module", params=["0", "1G"])
def server(request):
    with Checked("--cache", request.param, "--threads", 2, checks_replies=False) as started:
        load(started, "t", "k", "s", "ab")
        load(started, "u", "k", "ba")
        started.query("CREATE TABLE wide AS SELECT CAST(k AS BIGINT) AS k, id FROM t")
        started.create_index("wide_k", "wide", ["k"], ["id"], num_buckets=4)
        started.query("CREATE TABLE few AS SELECT id * 20011 AS k FROM range(4)")
        yield started


def run(server, sql, **fields):
    """Gives the statistics and the plan's nodes."""
    reply = server.query(sql, **fields)
    assert reply["rows"] and reply["rows"] == server.rows(sql, use_indexes=False)
    return reply["stats"], list(plan_nodes(server.explain(sql, **fields)["physical"]))


def of_kind(nodes, op):
    return [node for node in nodes if node["op"] == op]


def strategies(nodes):
    return [node["strategy"] for node in nodes if "strategy" in node]


@pytest.mark.parametrize(
    "sql, index",
    [
        ("SELECT sum(id) FROM t WHERE k = 7", "t_k"),
        ("SELECT sum(id) FROM t WHERE k IN (7, 50000)", "t_k"),
        ("SELECT sum(id) FROM t WHERE k BETWEEN 700 AND 900", "t_k"),
        ("SELECT sum(id) FROM t WHERE s LIKE 'n77%'", "t_s"),
        ("SELECT sum(id) FROM t WHERE a = 1 AND b < 5000", "t_ab"),
        ("SELECT sum(id) FROM t WHERE b BETWEEN 5000 AND 5100", "t_ab"),
        ("SELECT sum(id) FROM t JOIN few USING (k)", "t_k"),
        ("SELECT sum(id) FROM t WHERE k IN (SELECT k FROM few)", "t_k"),
        ("SELECT k FROM t ORDER BY k LIMIT 20", "t_k"),
        ("SELECT k + 1 FROM t WHERE id % 3 = 0 ORDER BY k DESC LIMIT 5 OFFSET 2", "t_k"),
        ("SELECT a, b FROM t ORDER BY a DESC, b DESC LIMIT 3000", "t_ab"),
        ("SELECT min(k), max(k) FROM t", "t_k"),
        ("SELECT max(s) FROM t", "t_s"),
        ("SELECT max(b) FROM t WHERE a = 2", "t_ab"),
    ],
)
def test_little_is_read(server, sql, index):
    server.restart()
    stats, _ = run(server, sql)
    assert stats["indexes_used"] == [index]
    assert stats["rows_scanned"] < ROWS / 4


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k FROM t ORDER BY k NULLS LAST LIMIT 9",
        "SELECT k FROM t ORDER BY k DESC NULLS FIRST LIMIT 9",
        "SELECT a, b FROM t ORDER BY a, b DESC LIMIT 9",
        "SELECT k, id FROM t ORDER BY k DESC, id LIMIT 9",
        "SELECT k FROM t WHERE id % 100000 = 1 ORDER BY k DESC LIMIT 9",
        "SELECT min(b) FROM t WHERE a IN (1, 2)",
        "SELECT min(k), count(k) FROM t",
        "SELECT max(k) FILTER (WHERE id < 9) FROM t",
        "SELECT max(k) FROM t WHERE id < 0",
    ],
)
def test_orders_that_the_ends_do_not_settle(server, sql):
    run(server, sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT max(n) FROM (SELECT k, sum(id) AS n FROM t GROUP BY k)",
        "SELECT sum(b) FROM (SELECT DISTINCT a, b FROM t)",
    ],
)
def test_grouping_needs_no_table(server, sql):
    assert of_kind(run(server, sql)[1], "StreamAggregate")


def test_a_window_uses_the_order(server):
    sql = "SELECT sum(n) FROM (SELECT sum(id) OVER (PARTITION BY k) AS n FROM t)"
    assert run(server, sql)[0]["indexes_used"] == ["t_k"]


@pytest.mark.parametrize("kind", ["INNER", "LEFT", "FULL"])
@pytest.mark.parametrize(
    "other, condition, strategy",
    [
        ("u", "t.k = u.k", "bucketed"),
        ("wide", "t.k = u.k", "shuffle"),
        ("u", "t.a = u.a AND t.b = u.b", "shuffle"),
        ("u", "t.a = u.b AND t.b = u.a", "bucketed"),
    ],
)
def test_buckets_are_joined_only_where_they_line_up(server, kind, other, condition, strategy):
    sql = f"SELECT count(*), sum(t.id), sum(u.id) FROM t {kind} JOIN {other} u ON {condition}"
    _, nodes = run(server, sql, **NO_BROADCAST)
    assert strategies(nodes) == [strategy]
    assert len(of_kind(nodes, "Exchange")) == (strategy == "shuffle")


def test_drift_keeps_a_bucketed_join(server):
    load(server, "h", "k")
    join = "SELECT count(*), sum(h.id), sum(u.id) FROM h LEFT JOIN u USING (k)"
    ends = "SELECT min(k), max(k) FROM h"
    add_file(server, "h", 10**6, 10**6 + 500)
    server.call("DELETE", f"/v1/datasets/h/files/{ROWS - 1000}.parquet")
    _, nodes = run(server, join, **NO_BROADCAST)
    assert strategies(nodes) == ["bucketed"]
    assert [node["estimated_rows"] for node in of_kind(nodes, "Exchange")] == [500]
    assert run(server, ends)[0]["rows_scanned"] < ROWS / 4

    server.call("POST", "/v1/indexes/h_k/refresh", {"mode": "incremental"})
    add_file(server, "h", 2 * 10**6, 2 * 10**6 + 500)
    server.call("POST", "/v1/indexes/h_k/refresh", {"mode": "incremental"})
    _, nodes = run(server, join, **NO_BROADCAST)
    assert strategies(nodes) == ["bucketed"] and not of_kind(nodes, "Exchange")
    assert run(server, ends)[0]["rows_scanned"] < ROWS / 4


def test_every_other_index_says_why_not(server):
    server.create_index("t_id", "t", ["id"], ["k", "a"])
    server.create_index("t_k_wide", "t", ["k"], ["id", "s"], num_buckets=64)
    explanation = server.explain("SELECT sum(id) FROM t WHERE k < 100")
    assert explanation["indexes_used"] == ["t_k"]
    assert {each["index"]: each["code"] for each in explanation["why_not"]} == {
        "t_ab": "MISSING_COLUMN",
        "t_s": "MISSING_COLUMN",
        "t_id": "ANOTHER_INDEX_CHOSEN",
        "t_k_wide": "ANOTHER_INDEX_CHOSEN",
    }
    assert all(each["detail"].endswith(".") for each in explanation["why_not"])


def test_a_join_costs_the_same_on_any_column_that_the_files_follow(server):
    server.query(
        "CREATE TABLE sales AS SELECT id DIV 1000 AS ordered, id DIV 1000 AS shipped,"
        " xxhash64(id) AS price FROM range(2000000)"
    )
    server.query("CREATE TABLE days AS SELECT id AS day FROM range(500, 700)")
    costs = []
    for key, other in (("ordered", "shipped"), ("shipped", "ordered")):
        sql = f"SELECT max(ordered), max(shipped), max(price) FROM sales JOIN days ON {key} = day"
        index = {"name": "by_day", "dataset": "sales", "indexed_columns": [key]}
        index["included_columns"] = [other, "price"]
        candidates = server.explain(sql, hypothetical_indexes=[index])["candidates"]
        costs += [each["cost"] for each in candidates if not each["indexes"]]
    assert costs[1] == pytest.approx(costs[0], rel=0.05)
