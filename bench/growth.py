"""Routes, formats and ugly data at a usual size and at ten times that, with no cache.

CASES is a regular expression that picks some of the scenes below by name.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet
from formats import TOTALS, events, view_of
from harness import (
    Server,
    check_answer,
    connect,
    copied,
    generated,
    median_seconds,
    ms,
    print_heading,
    print_row,
    seconds,
    send,
    serve,
    time_peer,
)
from instructions import LINEAR, CountedServer


class Case(NamedTuple):
    name: str
    action: Callable[[], object]
    peer: Callable[[], float] | None = None  # Times DuckDB, where it has the feature.
    runs_once: bool = False  # It changes what the next case finds.


class Timing(NamedTuple):
    name: str
    ours: float
    theirs: float | None


Cases = Iterator[Case]
Scene = Callable[[Server, int], Cases]
READERS = {"parquet": "read_parquet", "csv": "read_csv", "tsv": "read_csv", "jsonl": "read_json"}


def get(server: Server, path: str) -> None:
    assert server.request("GET", path).status == 200


def compare(server: Server, path: Path, statements: dict[str, str]) -> Cases:
    database = connect()
    database.execute("SET enable_external_file_cache = false")
    view_of(database, "t", READERS[path.name.split(".")[1]], str(path))
    server.register("t", path)
    for name, sql in statements.items():
        check_answer(server, sql, database.execute(sql).fetchall())
        yield Case(name, partial(send, server, sql), partial(time_peer, database, sql))


def events_file(rows: int, suffix: str = "parquet", options: str = "", tag: str = "") -> Path:
    return copied(f"growth_{rows}{tag}.{suffix}", events(rows), options)


def columns(server: Server, count: int) -> Cases:
    cells = ("(hash(i, {0}) % 1000)::INT", "'w' || hash(i, {0}) % 50")
    select = ", ".join(f"{cells[c % 2].format(c)} AS c{c}" for c in range(count))
    path = copied(f"growth_wide_{count}.parquet", f"SELECT i, {select} FROM range(20000) t(i)")
    statements = {
        "one column": "SELECT sum(c2) FROM t",
        "each max": f"SELECT {', '.join(f'max(c{c})' for c in range(count))} FROM t WHERE c0 > 5",
        "the top ten rows": "SELECT * FROM t ORDER BY c0, i LIMIT 10",
        "DISTINCT": "SELECT count(*) FROM (SELECT DISTINCT * FROM t) u",
    }
    yield from compare(server, path, statements)


def long_statements(server: Server, count: int) -> Cases:
    """The tables are tiny, so the time is that of planning."""

    def each(text: str, separator: str = ", ", share: int = 1) -> str:
        return separator.join(text.format(i, i + 1) for i in range(count // share))

    wide = server.folder / "wide.csv"
    wide.write_text(each("c{}", ",") + "\n" + each("{}", ",") + "\n")
    server.register("w", wide)
    server.register("t", copied("growth_tiny.parquet", "SELECT i k, i % 7 x FROM range(100) t(i)"))
    totals = "SELECT count(*) FROM t"
    statements = {
        "columns, joined": "SELECT count(*) FROM w a NATURAL JOIN w b",
        "columns of a CTE": f"WITH s AS (SELECT c0, {each('sum(c{0}) s{0}')} FROM w GROUP BY c0)"
        " SELECT * FROM s a JOIN s b ON a.c0 = b.c0",
        "IN values": f"{totals} WHERE k IN ({each('{}')})",
        "OR terms": f"{totals} WHERE {each('k = {} AND x = {}', ' OR ')}",
        "CASE arms": f"SELECT CASE {each('WHEN k = {} THEN {}', ' ')} END FROM t",
        "VALUES rows": f"{totals} JOIN (VALUES {each('({}, {})')}) v(k, y) USING (k)",
        "UNION branches": each(totals + " WHERE x > {}", " UNION ALL "),
        "CTEs": f"WITH {each('q{0} AS (FROM t WHERE x = {0})')} {each('FROM q{}', ' UNION ALL ')}",
        "a tenth as many subqueries": f"{totals} a WHERE "
        + each("NOT EXISTS (FROM t WHERE k = a.k AND x = {})", " AND ", 10),
        "a tenth as many correlated sums": "SELECT "
        + each("(SELECT sum(x) FROM t WHERE k = a.k AND x < {})", ", ", 10)
        + " FROM t a",
        "a 20th as many arms with subqueries": "SELECT CASE "
        + each("WHEN k = {0} THEN (SELECT sum(x) FROM t WHERE x = a.x AND k < {0})", " ", 20)
        + " END FROM t a",
        "a 200th as many joins": totals + each(" JOIN t t{} USING (k)", "", 200),
    }
    for name, sql in statements.items():
        yield Case(name, partial(send, server, sql))


def tiny_row_groups(server: Server, count: int) -> Cases:
    def write(path: Path) -> None:
        table = connect().execute(events(count * 50)).to_arrow_table()
        pyarrow.parquet.write_table(table, path, row_group_size=50)

    statements = {"GROUP BY": TOTALS.format("t"), "one row": "SELECT * FROM t WHERE id = 777"}
    yield from compare(server, generated(f"growth_groups_{count}.parquet", write), statements)


def long_strings(server: Server, rows: int) -> Cases:
    select = f"SELECT i, repeat(md5(i::STRING) || ' ', 300) AS body FROM range({rows}) t(i)"
    sql = "SELECT count(DISTINCT body), count_if(body LIKE '%abcd%') FROM t"
    for suffix in ("parquet", "csv", "jsonl"):
        yield from compare(server, copied(f"growth_long_{rows}.{suffix}", select), {suffix: sql})


def mostly_null(server: Server, rows: int) -> Cases:
    select = f"""SELECT if(hash(id) % 100 = 0, quantity, NULL) AS a,
                 if(id % 77 = 0, email, NULL) AS b FROM ({events(rows)})"""
    statements = {
        "totals": "SELECT sum(a), count(b), max(b) FROM t",
        "GROUP BY": "SELECT a, count(b) FROM t GROUP BY a",
    }
    yield from compare(server, copied(f"growth_null_{rows}.parquet", select), statements)


def spilled_joins(server: Server, rows: int) -> Cases:
    """An operator may hold 256 KB: so little that both sizes are divided in the same way."""
    select = f"SELECT i, hash(i) % {rows} AS x, hash(-i) % {rows} AS y FROM range({rows}) t(i)"
    path = copied(f"growth_joins_{rows}.parquet", f"SELECT COLUMNS(*)::BIGINT FROM ({select})")
    server.register("t", path)
    joins = {
        "on an OR": "JOIN t b ON a.x = b.i OR a.y = b.x",
        "full, on an OR": "FULL JOIN t b ON a.x = b.i OR a.y = b.x",
        "anti, on an OR": "ANTI JOIN t b ON a.x = b.y OR a.y = b.x",
        "on an OR of ranges": "JOIN t b ON a.x BETWEEN b.i AND b.i + 1 OR a.y = b.x",
        "semi, on two inequalities": "SEMI JOIN t b ON a.x < b.x AND a.y < b.y",
        "anti, on a huge key": "ANTI JOIN t b ON a.i % 2 = b.i % 2 AND a.x <> b.y",
    }
    for name, join in joins.items():
        sql = f"SELECT count(*), sum(a.i) FROM t a {join}"
        spilled = partial(check_answer, server, sql, server.rows(sql))
        yield Case(name, partial(spilled, settings={"spill_threshold": 1 << 18}))


def sources(server: Server, rows: int) -> Cases:
    sql = "SELECT kind, sum(quantity), max(email), min(day) FROM t GROUP BY kind"
    for codec in ("uncompressed", "zstd", "gzip", "lz4_raw", "brotli"):
        path = events_file(rows, options=f"(COMPRESSION {codec})", tag=f"_{codec}")
        yield from compare(server, path, {f"Parquet, {codec}": sql})
    path = events_file(rows, options="(PARQUET_VERSION v2)", tag="_v2")
    yield from compare(server, path, {"Parquet, delta encodings": sql})
    for suffix in ("csv", "csv.zst", "jsonl", "jsonl.gz"):
        yield from compare(server, events_file(rows, suffix), {suffix: sql})


def results(server: Server, rows: int) -> Cases:
    source, database = events_file(rows), connect()
    server.register("t", source)
    peers = {"json": "json", "objects": "json", "ndjson": "json", "csv": "csv"}
    for form, peer in (peers | {"parquet": "parquet", "xlsx": "", "table": ""}).items():
        copy = f"COPY (FROM '{source}') TO '{server.folder}/copy' (FORMAT {peer})"
        ours = partial(send, server, "SELECT * FROM t", form)
        yield Case(form, ours, partial(time_peer, database, copy) if peer else None)
    pages = server.call("POST", "/v1/queries?page_size=100", "SELECT * FROM t")
    yield Case("a later page", partial(get, server, pages["next"]))


def uploads(server: Server, rows: int) -> Cases:
    database = connect()
    for suffix in ("csv", "jsonl", "parquet"):
        path = events_file(rows, suffix)
        route = f"/v1/datasets/from_{suffix}/files/{path.name}"
        load = partial(time_peer, database, f"CREATE OR REPLACE TABLE t AS FROM '{path}'")
        yield Case(suffix, partial(server.call, "PUT", route, path.read_bytes()), load)
    analyze = partial(server.call, "POST", "/v1/datasets/from_parquet/analyze")
    yield Case("analyze", analyze, partial(time_peer, database, f"SUMMARIZE FROM '{path}'"))


def index_actions(server: Server, rows: int) -> Cases:
    def act(kind: str, verb: str, when: str = "") -> Case:
        action = partial(server.call, "POST", f"/v1/indexes/{kind}/{verb}")
        return Case(f"{kind}: {verb}{when}", action, runs_once=True)

    folder = server.folder / "events"
    folder.mkdir()
    shutil.copy(events_file(rows), folder / "first.parquet")
    server.register("t", folder)
    sorted_copy = f"""COPY (SELECT email, day, price FROM '{folder}/first.parquet' ORDER BY 1, 2)
                      TO '{server.folder}/copy.parquet'"""
    for kind in ("covering", "zorder", "lookup", "skipping"):
        copies = kind in ("covering", "zorder")
        create = partial(server.create_index, kind, "t", ["email", "day"], ["price"] * copies)
        peer = partial(time_peer, connect(), sorted_copy) if copies else None
        yield Case(f"{kind}: create", partial(create, kind=kind), peer, runs_once=True)
        added = shutil.copy(events_file(rows // 10), folder / "second.parquet")
        yield act(kind, "refresh")
        yield act(kind, "optimize")
        os.unlink(added)
        yield act(kind, "refresh", " after a deletion")
        yield act(kind, "vacuum")


def datasets_and_indexes(server: Server, count: int) -> Cases:
    path = events_file(1000)
    for number in range(count):
        server.register(f"d{number}", path)
        server.create_index(f"i{number}", f"d{number}", ["email"], ["price"])
    lookup = "SELECT price FROM d7 WHERE email = 'user5@example.com'"
    for name, sql in {"a lookup": lookup, "SHOW INDEXES": "SHOW INDEXES"}.items():
        yield Case(name, partial(send, server, sql))
    for route in ("/v1/datasets?limit=1000", "/v1/indexes?limit=1000", "/metrics"):
        yield Case(f"`{route}`", partial(get, server, route))
    yield Case("registering", partial(server.register, "one_more", path))
    yield Case("a restart", server.restart, runs_once=True)


def finished_jobs(server: Server, count: int) -> Cases:
    first = server.query("SELECT 1")["job"]
    urls = f"{server.url}/v1/queries?sql=SELECT+[2-{count}]"
    subprocess.run(["curl", "-sf", "--noproxy", "*", urls], check=True, stdout=subprocess.DEVNULL)
    yield Case("a restart", server.restart, runs_once=True)
    for route in ("", "?state=FAILED", "?kind=create_index"):
        yield Case(f"`/v1/jobs{route}`", partial(get, server, f"/v1/jobs{route}"))
    yield Case("the oldest", partial(get, server, f"/v1/jobs/{first}"))
    keys = ({"Idempotency-Key": str(number)} for number in range(count))
    post = partial(server.request, "POST", "/v1/queries", "SELECT 1")
    yield Case("a query with a key", lambda: post(next(keys)))


# Each with the larger size, and what that counts.
SCENES: list[tuple[Scene, int, str]] = [
    (columns, 1000, "columns"),
    (long_statements, 10_000, "parts of a statement"),
    (tiny_row_groups, 10_000, "row groups of 50 rows"),
    (long_strings, 10_000, "strings of 10 KB"),
    (mostly_null, 5_000_000, "rows, mostly NULL"),
    (spilled_joins, 3_000_000, "rows joined on disk"),
    (sources, 1_000_000, "rows read"),
    (results, 200_000, "rows sent"),
    (uploads, 1_000_000, "rows uploaded"),
    (index_actions, 1_000_000, "rows indexed"),
    (datasets_and_indexes, 1000, "datasets and indexes"),
    (finished_jobs, 100_000, "finished jobs"),
]


def time_scene(scene: Scene, size: int) -> list[Timing]:
    with serve("--cache", 0) as server:
        return [
            Timing(name, seconds(act) if once else median_seconds(act), peer() if peer else None)
            for name, act, peer, once in scene(server, size)
        ]


def count_scene(scene: Scene, size: int, names: set[str]) -> dict[str, int]:
    counts: dict[str, int] = {}
    with CountedServer("--cache", 0) as server:
        for case in scene(server, size):
            if case.name in names:
                if not case.runs_once:
                    case.action()
                counts[case.name] = server.instructions(case.action)
            elif case.runs_once:
                case.action()
            if len(counts) == len(names):
                break
    return counts


def run() -> None:
    heading = ("with", "case", "ms", "DuckDB, ms", "speed-up", "at a tenth", "time for 10x")
    print_heading("Growth, with `--cache 0`", (*heading, "instructions"))
    for scene, size, unit in SCENES:
        if not re.search(os.environ.get("CASES", ""), scene.__name__):
            continue
        sizes = size // 10, size
        pairs = list(zip(*(time_scene(scene, each) for each in sizes)))
        steep = {large.name for small, large in pairs if large.ours > LINEAR * small.ours}
        few, many = (count_scene(scene, each, steep) if steep else {} for each in sizes)
        for small, (name, ours, theirs) in pairs:
            cells = [ms(ours), "", "", "", f"{ours / small.ours:.1f}x", ""]
            if theirs and small.theirs:
                ratios = theirs / ours, small.theirs / small.ours
                cells[1:4] = ms(theirs), *(f"{ratio:.1f}x" for ratio in ratios)
            if name in steep:
                cells[-1] = f"{many[name] / few[name]:.1f}x"
            print_row(f"{size:,} {unit}", name, *cells)
