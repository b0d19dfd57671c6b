"""The service as a back end: the rate and latency of lookups under wrk, and long replies."""

import json
import statistics
import subprocess
import threading
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import duckdb
from harness import (
    COMPARISON,
    DATA,
    THREADS,
    Server,
    check_answer,
    connect,
    drain,
    median_seconds,
    print_comparison,
    print_heading,
    print_row,
    serve,
)

LINEITEM = DATA / "tpch-1" / "tables" / "lineitem.parquet"
INCLUDED = ["l_orderkey", "l_quantity", "l_extendedprice", "l_discount", "l_shipdate"]
LOOKUP = "SELECT l_orderkey, l_quantity FROM lineitem WHERE l_partkey = "
KEY_COUNT = 200_000
SCAN = "SELECT count(*) FROM lineitem WHERE l_comment LIKE '%even%pack%'"
LONG_REPLY = f"SELECT {', '.join(INCLUDED)}, l_shipmode FROM lineitem WHERE l_orderkey <= 5000000"
WRK_SECONDS, WRK_ROUNDS = 2, 3
BUSY_CONNECTIONS = 8 * THREADS

# wrk shares the cores, so it makes its requests beforehand, as it does the one for /healthz.
WRK_LOOKUPS = f"""
local requests, sent = {{}}, 0
function init()
  for i = 1, {KEY_COUNT // 4} do
    requests[i] = wrk.format("POST", "/v1/queries", nil, "{LOOKUP}" .. math.random({KEY_COUNT}))
  end
end
function request()
  sent = sent % #requests + 1
  return requests[sent]
end
"""
WRK_REPORT = """
function done(summary, latency)
  local errors = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99),
        errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
"""


class Load(NamedTuple):
    rate: float
    median_us: float
    tail_us: float


def run_wrk(server: Server, requests: str, connections: int) -> Load:
    """With no script for the requests, they go to /healthz."""
    script = server.folder / "wrk.lua"
    script.write_text(requests + WRK_REPORT)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{WRK_SECONDS}s", f"-s{script}"]
    output = subprocess.check_output([*command, f"{server.url}/healthz"], text=True)
    rate, median, tail, failures = map(float, output.splitlines()[-1].split())
    assert failures == 0, output
    return Load(rate, median, tail)


def post(server: Server, path: str, body: object) -> None:
    """From any thread."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(server.url + path, json.dumps(body).encode()) as reply:
        drain(reply)


def build_index(server: Server, name: str, key: str = "l_partkey") -> None:
    columns: dict[str, object] = {"indexed_columns": [key], "included_columns": INCLUDED}
    post(server, "/v1/indexes", dict(columns, name=name, dataset="lineitem"))


@contextmanager
def repeating(action: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


def run_wrk_beside_long_jobs(server: Server) -> Load:
    with repeating(lambda: build_index(server, f"i{uuid.uuid4().hex}", "l_suppkey")):
        with repeating(lambda: post(server, "/v1/queries", {"sql": SCAN})):
            return run_wrk(server, WRK_LOOKUPS, 1)


def time_lookups(server: Server) -> None:
    run_wrk(server, WRK_LOOKUPS, BUSY_CONNECTIONS)
    cases: dict[str, Callable[[], Load]] = {
        "`/healthz`": lambda: run_wrk(server, "", BUSY_CONNECTIONS),
        "lookups": lambda: run_wrk(server, WRK_LOOKUPS, BUSY_CONNECTIONS),
        "lookups, one at a time": lambda: run_wrk(server, WRK_LOOKUPS, 1),
        "the same beside an index build and a scan": lambda: run_wrk_beside_long_jobs(server),
    }
    rounds = [[case() for case in cases.values()] for _ in range(WRK_ROUNDS)]
    medians = [Load._make(map(statistics.median, zip(*runs))) for runs in zip(*rounds)]
    loads, (health, lookups, idle, busy) = dict(zip(cases, medians)), medians
    columns = ("requests", "each second", "median, µs", "99th percentile, µs")
    print_heading(f"Serving on {BUSY_CONNECTIONS} keep-alive connections", columns)
    for name, load in loads.items():
        print_row(name, *(f"{figure:.0f}" for figure in load))
    print(f"\nLookups reach {lookups.rate / health.rate:.0%} of the rate of `/healthz`.", end=" ")
    print(f"Long jobs multiply their 99th percentile by {busy.tail_us / idle.tail_us:.1f}.")


def time_long_replies(server: Server, database: duckdb.DuckDBPyConnection) -> None:
    print_heading("Five million rows in a reply, beside DuckDB writing a file", COMPARISON)
    for form in ("json", "csv", "parquet"):
        route, path = f"/v1/queries?format={form}", server.folder / f"copy.{form}"
        ours = median_seconds(lambda: post(server, route, {"sql": LONG_REPLY}))
        theirs = median_seconds(lambda: database.execute(f"COPY ({LONG_REPLY}) TO '{path}'"))
        path.unlink()
        print_comparison(form, ours, theirs)


def run() -> None:
    database = connect()
    database.execute(f"CREATE VIEW lineitem AS FROM '{LINEITEM}'")
    with serve() as server:
        server.register("lineitem", LINEITEM)
        build_index(server, "by_part")
        sql = f"{LOOKUP}{KEY_COUNT // 3}"
        used = check_answer(server, sql, database.execute(sql).fetchall())["indexes_used"]
        assert used == ["by_part"]
        time_lookups(server)
    with serve() as server:
        server.register("lineitem", LINEITEM)
        time_long_replies(server, database)
