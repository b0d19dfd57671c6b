"""Times lakedex over HTTP beside DuckDB in this process, on the same threads."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from http.client import HTTPResponse
from pathlib import Path
from typing import Any

import duckdb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from answers import difference, tolerances_of  # noqa: E402
from lakedex import DATA, Problem, Reply, Server  # noqa: E402

THREADS = len(os.sched_getaffinity(0))
RUNS = int(os.environ.get("RUNS", 5))
MIN_TIMED_SECONDS, MAX_RUNS = 0.06, 25
CLOSE_RATIO, CLOSE_TIMED_SECONDS, CLOSE_RUN_FACTOR = 1.3, 0.1, 12
FOLDER: Path = DATA / "bench"
SCRAP = bytearray(1 << 18)
Rows = list[Any]


def connect(**settings: bool) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "threads": THREADS, **settings}
    )
    database.execute("SET parquet_metadata_cache = true; SET enable_progress_bar = false")
    database.execute("SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
    return database


def serve(*flags: object) -> Server:
    return Server("--threads", THREADS, *flags, roots=[DATA])


def generated(name: str, make: Callable[[Path], object]) -> Path:
    """A file or folder that `make` writes the first time that it is asked for."""
    path = FOLDER / name
    if not path.exists():
        (FOLDER / "partial").mkdir(parents=True, exist_ok=True)
        make(FOLDER / "partial" / name)
        (FOLDER / "partial" / name).rename(path)
        os.sync()
    return path


def copied(name: str, select: str, options: str = "") -> Path:
    """The rows of a query, as DuckDB writes them to a file of that name."""
    return generated(name, lambda path: connect().execute(f"COPY ({select}) TO '{path}' {options}"))


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def median_seconds(action: Callable[[], object], warm_ups: int = 1) -> float:
    """Of RUNS runs, or of more if they are so short that a few would be mostly noise."""
    for _ in range(warm_ups):
        action()
    times = [seconds(action) for _ in range(RUNS)]
    while sum(times) < MIN_TIMED_SECONDS and len(times) < MAX_RUNS:
        times.append(seconds(action))
    return statistics.median(times)


def interleaved_seconds(actions: Sequence[Callable[[], object]], warm_ups: int = 2) -> list[float]:
    """The median of each. They take turns, and in turn go first, so that the machine's slow spells
    fall on all alike. Times that are a tenth apart need more runs to tell than those far apart."""
    for action in [*actions] * warm_ups:
        action()
    times: list[list[float]] = [[] for _ in actions]
    for run in range(CLOSE_RUN_FACTOR * RUNS):
        for i in range(len(actions))[:: -1 if run % 2 else 1]:
            times[i].append(seconds(actions[i]))
        medians = sorted(statistics.median(each) for each in times)
        is_close = any(high < CLOSE_RATIO * low for low, high in zip(medians, medians[1:]))
        enough = CLOSE_TIMED_SECONDS * RUNS if is_close else MIN_TIMED_SECONDS
        if run + 1 >= RUNS and max(sum(each) for each in times) >= enough:
            break
    return [statistics.median(each) for each in times]


def drain(response: HTTPResponse) -> None:
    """Reads to the last byte and keeps none: Python would spend as long on fresh pages for a long
    reply as the service does on making it."""
    while response.readinto(SCRAP):
        pass


def send(server: Server, sql: str, form: str = "json", **fields: object) -> None:
    body = json.dumps(dict(fields, sql=sql)).encode()
    server.connection.request("POST", f"/v1/queries?format={form}", body)
    response = server.connection.getresponse()
    if response.status >= 300:
        raise Problem(Reply(response))
    drain(response)


def time_query(server: Server, sql: str, **fields: Any) -> float:
    return median_seconds(lambda: send(server, sql, "json", **fields), warm_ups=2)


def time_peer(database: duckdb.DuckDBPyConnection, sql: str) -> float:
    return median_seconds(lambda: database.execute(sql).fetchall())


def check_answer(server: Server, sql: str, expected: Rows, **fields: Any) -> dict[str, Any]:
    """Stops the run unless lakedex gives those rows. Returns the reply's statistics."""
    reply = server.query(sql, exact=True, **fields)
    types = [column["type"] for column in reply["columns"]]
    # DuckDB divides and averages decimals as doubles, where Spark rounds to a scale.
    tolerances = [
        1e-4 if "DECIMAL" in name and any(type(row[i]) is float for row in expected) else tolerance
        for i, (name, tolerance) in enumerate(zip(types, tolerances_of(types)))
    ]
    fault = difference(reply["rows"], expected, tolerances)
    if fault:
        sys.exit(f"the answers differ: {fault}\n{sql}")
    return dict(reply["stats"])


def geometric_mean(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(ratios)


def print_heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}", flush=True)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def ms(duration: float) -> str:
    return f"{duration * 1000:.{2 if duration < 0.001 else 1 if duration < 0.1 else 0}f}"


def print_comparison(name: str, ours: float, theirs: float) -> float:
    print_row(name, ms(ours), ms(theirs), f"{theirs / ours:.1f}x")
    return theirs / ours


COMPARISON = ("case", "lakedex, ms", "DuckDB, ms", "speed-up")
