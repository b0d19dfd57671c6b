"""Homes that earlier builds wrote open whole, and go on working.

When the form of anything in a home changes, add one to homes/ with the new build:

    PYTHONPATH=tests python3 tests/e2e/test_upgrade.py tests/e2e/homes/NAME.tar.xz
"""

import sqlite3
import sys
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from checked import Checked

HOMES = sorted(Path(__file__).with_name("homes").glob("*.tar.xz"))
INDEXES = {
    "covering": {"indexed_columns": ["k"], "included_columns": ["s"], "num_buckets": 2},
    "zorder": {"indexed_columns": ["id", "k"]},
    "skipping": {"sketches": [{"type": "minmax", "expression": "id"}]},
    "lookup": {"indexed_columns": ["s"]},
}
REVISION = "$.content.reading.revision"
WITH_MAP = [{"name": "n", "type": "INT"}, {"name": "m", "type": "MAP<STRING, INT>"}]
ROWS = [[i, i % 100, f"s{i}"] for i in range(3000)]
# A column of each way that a kept result is stored.
KEPT = """SELECT id, int(id) i, id / 2 d, nullif(id > 1, true) b, decimal(id) * 1e20BD wide,
    'a string beyond twelve bytes ' || id s, array(id, 7) a FROM range(3) ORDER BY id"""
KEPT_ROWS = [
    [i, i, i / 2, (i > 1) and None, i * 10**20, f"a string beyond twelve bytes {i}", [i, 7]]
    for i in range(3)
]


def upload(server, name, rows):
    text = "id,k,s\n" + "".join(f"{i},{k},{s}\n" for i, k, s in rows)
    server.call("PUT", f"/v1/datasets/up/files/{name}", text)


def ask_kept(server):
    return server.request("POST", "/v1/queries", KEPT, {"Idempotency-Key": "kept"})


def write_home(archive):
    with Checked(checks_replies=False) as server:
        upload(server, "a.csv", ROWS)
        server.query("CREATE TABLE t AS SELECT * FROM up WHERE id < 3")
        server.query("CREATE VIEW v (n) AS SELECT s FROM t")
        server.call("POST", "/v1/datasets/t/analyze")
        for kind, fields in INDEXES.items():
            server.call("POST", "/v1/indexes", dict(name=kind, dataset="up", kind=kind, **fields))
        assert ask_kept(server).json()["rows"] == KEPT_ROWS
        server.stop()
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(server.home, ".")


def unpack(archive, home):
    """As if it had been written just now, so that nothing in it expires or waits for a refresh."""
    with tarfile.open(archive) as tar:
        tar.extractall(home)
    for result in (home / "results").iterdir():
        result.touch()
    with closing(sqlite3.connect(home / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE jobs SET ended_us = ?", [int(time.time() * 1e6)])
        for name in ("covering", "lookup"):
            revise = "UPDATE entries SET body = json_set(body, ?, 1) WHERE name = ?"
            catalog.execute(revise, [REVISION, name])


def check_answers(server, rows):
    assert server.rows("FROM up ORDER BY id") == rows
    by_key = "SELECT s FROM up WHERE k = 7 ORDER BY s"
    assert server.rows(by_key) == sorted([s] for _, k, s in rows if k == 7)
    assert server.rows("SELECT k FROM up WHERE id = 1234") == [[34]]
    assert server.rows("FROM up WHERE s = 's77'") == [rows[77]]


@pytest.mark.parametrize("archive", HOMES, ids=lambda path: path.name)
def test_an_earlier_home(archive, tmp_path):
    unpack(archive, tmp_path)
    with Checked("--cache", 0, home=tmp_path) as server:
        assert len(server.get("/v1/jobs?kind=create_index&state=SUCCEEDED")["jobs"]) == len(INDEXES)
        assert server.get("/v1/jobs?state=FAILED")["jobs"] == []
        assert server.rows("FROM v ORDER BY n") == [["s0"], ["s1"], ["s2"]]
        assert server.get("/v1/datasets/t")["statistics"]["rows"] == 3
        kept = ask_kept(server).json()
        assert kept.get("rows") == KEPT_ROWS or "another version" in kept["detail"]
        assert server.query("SELECT s FROM up WHERE k = 7")["stats"]["indexes_used"] == ["covering"]
        check_answers(server, ROWS)
        more = [[3007, 7, "s3007"]]
        upload(server, "b.csv", more)
        for kind in INDEXES:
            server.call("POST", f"/v1/indexes/{kind}/refresh", {"mode": "incremental"})
            index = server.call("POST", f"/v1/indexes/{kind}/optimize", {"mode": "full"})
            assert index["state"] == "ACTIVE"
            assert kind == "skipping" or index["rows"] == len(ROWS + more)
        server.restart()
        check_answers(server, ROWS + more)


@pytest.mark.parametrize(
    "name, text, key, included, condition",
    [
        ("a.csv", 's\n""\n' + "word\n" * 3000, "s", [], "s IS NULL"),
        ("a.csv", "m,n\n-1,1\n" + "5,2\n" * 3000, "abs(m)", ["n", "m"], "abs(m) = 1"),
        ("a.json", '{"n":1,"m":{"a":1,"a":2}}\n' + '{"n":2}\n' * 3000, "n", ["m"], "n = 1"),
        ("a.csv", "n,t\n1,2020 EST\n" + "2,2020 UTC\n" * 3000, "n", ["t"], "n = 1"),
        ("a.csv", "n,s\n1,\n" + "2,word\n" * 3000, "n", ["s"], "n = 1"),
        ("a.json", '{"n":1,"a":["2020-01-01 10:00:00"]}\n' + '{"n":2}\n' * 3000, "n", ["a"], "n=1"),
    ],
    ids=["lone quotes", "expression", "map", "zone", "string of a wider file", "nested time"],
)
def test_an_index_of_revised_values_waits_for_a_refresh(name, text, key, included, condition):
    count = f"SELECT count(*) FROM t WHERE {condition}"
    schema = {"schema": WITH_MAP} if included == ["m"] else {}
    options = {"options": {"timestamp_format": {"t": "yyyy z"}}} if included == ["t"] else {}
    with Checked("--cache", 0) as server:
        (server.folder / name).write_text(text)
        server.register("t", server.folder / name, **schema, **options)
        server.create_index("i", "t", [key], included)
        server.stop()
        with closing(sqlite3.connect(server.home / "catalog.db")) as catalog, catalog:
            catalog.execute("UPDATE entries SET body = json_remove(body, ?)", [REVISION])
        server.start()
        assert [why["code"] for why in server.explain(count)["why_not"]] == ["DEFINITION_CHANGED"]
        server.call("POST", "/v1/indexes/i/refresh")
        assert server.explain(count)["indexes_used"] == ["i"]
        assert server.rows(count) == [[1]]


if __name__ == "__main__":
    write_home(sys.argv[1])
