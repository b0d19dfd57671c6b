"""input_file_name(): the file that each row came from, wherever a query may ask for it."""

import pytest
from delta_tables import Table, field, protocol
from lakedex import Server
from text_files import refusal

STEM = "regexp_extract(input_file_name(), '([^/]+)[.]csv$')"
COUNTS = {"a": 3000, "b é": 2, "c": 1}


@pytest.fixture(scope="module")
def server():
    with Server("--threads", 3) as running:
        folder = running.folder / "t" / "year=2024"
        folder.mkdir(parents=True)
        for stem, count in COUNTS.items():
            rows = "".join(f"{k},{stem}\n" for k in range(count))
            (folder / f"{stem}.csv").write_text("k,stem\n" + rows)
        running.register("t", folder.parent)
        running.query("CREATE INDEX by_k ON t (k) INCLUDE (stem)")
        for kind in ("lookup", "skipping"):
            index = {"name": kind, "dataset": "t", "kind": kind, "indexed_columns": ["k"]}
            running.call("POST", "/v1/indexes", index)
        running.query("CREATE VIEW v AS SELECT k + 1 AS n FROM t")
        yield running


@pytest.mark.parametrize(
    "sql, rows",
    [
        (f"SELECT {STEM}, count(*) FROM t GROUP BY 1 ORDER BY 1", [*map(list, COUNTS.items())]),
        (f"SELECT count(*) FROM t WHERE stem = {STEM}", [[3003]]),
        (f"SELECT {STEM} FROM t WHERE k = 1 ORDER BY input_file_name() DESC", [["b é"], ["a"]]),
        (f"SELECT * FROM t WHERE {STEM} = 'c'", [[0, "c", 2024]]),
        (f"SELECT *, {STEM} FROM t ORDER BY k DESC LIMIT 1", [[2999, "a", 2024, "a"]]),
        (f"SELECT min({STEM}), count(DISTINCT input_file_name()) FROM t", [["a", 3]]),
        ("SELECT max(input_file_name()) LIKE '%/c.csv' FROM t", [[True]]),
        (f"SELECT {STEM} FROM t GROUP BY input_file_name() HAVING count(*) = 2", [["b é"]]),
        (f"SELECT * FROM v WHERE {STEM} = 'c'", [[1]]),
        (f"SELECT {STEM}, s FROM (SELECT {STEM} s FROM t ORDER BY 1 DESC LIMIT 1)", [["c", "c"]]),
        (f"WITH w AS (FROM t) SELECT k FROM w WHERE {STEM} = 'c'", [[0]]),
        (f"SELECT n FROM t LATERAL VIEW inline(array(struct(7))) x AS n WHERE {STEM} = 'c'", [[7]]),
        (f"SELECT transform(array(1), x -> {STEM}) FROM t WHERE k = 9", [[["a"]]]),
        (f"SELECT count(*) OVER (PARTITION BY {STEM}) FROM t ORDER BY 1 LIMIT 2", [[1], [2]]),
        (f"SELECT count(*) FROM (SELECT {STEM} s FROM t) JOIN t ON s = stem AND k = 1", [[3002]]),
        (f"SELECT count(*) FROM t WHERE stem IN (SELECT {STEM} FROM t WHERE k = 2)", [[3000]]),
        ("SELECT input_file_name() FROM range(1)", [[""]]),
        ("SELECT (SELECT input_file_name()) FROM range(1)", [[""]]),
        (f"SELECT count(*) FROM t WHERE stem = (SELECT {STEM})", [[3003]]),
        (f"SELECT (SELECT (SELECT {STEM} || k)) FROM t WHERE k = 1 ORDER BY 1", [["a1"], ["b é1"]]),
        (f"SELECT stem FROM t WHERE EXISTS (FROM range(2) WHERE {STEM} = 'c')", [["c"]]),
    ],
)
def test_rows_know_their_file(server, sql, rows):
    for _ in range(3):
        assert server.rows(sql) == rows
    assert server.call("POST", "/v1/advice", {"queries": [sql]})["failed_queries"] == []


def test_a_filter_on_the_name_skips_files(server):
    reply = server.query("SELECT input_file_name() FROM t WHERE input_file_name() LIKE '%/c.csv'")
    assert reply["rows"] == [[str(server.folder / "t" / "year=2024" / "c.csv")]]
    assert reply["stats"]["files_scanned"] == 1


@pytest.mark.parametrize(
    "rest",
    [
        "FROM t JOIN t u USING (k)",
        "FROM (SELECT k FROM t GROUP BY k)",
        "FROM (FROM t UNION ALL FROM t)",
        "FROM t JOIN t u ON input_file_name() = ''",
        "FROM (WITH w AS (SELECT rand() FROM t) FROM w)",
    ],
)
def test_rows_with_no_single_file_are_refused(server, rest):
    assert "subquery" in refusal(400, server.query, f"SELECT input_file_name() {rest}")["hint"]


def test_it_is_refused_in_a_lateral_subquery_with_no_dataset(server):
    sql = "SELECT name FROM t, LATERAL (SELECT input_file_name() AS name)"
    assert "subquery" in refusal(400, server.query, sql)["hint"]


@pytest.mark.parametrize("item", ["input_file_name()", "(SELECT input_file_name())"])
def test_it_must_be_grouped_like_a_column(server, item):
    problem = refusal(400, server.query, f"SELECT {item} FROM t GROUP BY k")
    assert "input_file_name()" in problem["detail"]


def test_a_table_with_a_log_names_its_data_files(server):
    table = Table(server, server.folder / "delta")
    adds = [table.add(f"SELECT id AS k FROM range({n})", name=f"{n}.parquet") for n in (1, 2)]
    table.commit(protocol(), table.metadata(field("k", "long")), *adds)
    server.register("d", table.folder)
    assert server.rows("SELECT count(*) FROM d WHERE input_file_name() LIKE '%/2.parquet'") == [[2]]
