"""Every kind of function and operator, at three sizes, beside DuckDB on its own loaded table.

CASES is a regular expression that picks some cases by family or name, and prints each of them.
"""

import os
import re
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import duckdb
from harness import (
    Server,
    check_answer,
    connect,
    copied,
    geometric_mean,
    median_seconds,
    ms,
    print_heading,
    print_row,
    send,
    serve,
    time_peer,
)
from instructions import LINEAR, CountedServer
from width_cases import Case, cases, table

ROW_COUNTS = SMALL, MEDIUM, LARGE = 1_000, 100_000, 1_000_000
WORST_COUNT = 10


class Timing(NamedTuple):
    case: Case
    ours: dict[int, float]
    theirs: dict[int, float]

    def title(self) -> str:
        return f"{self.case.family}: {self.case.name}".replace("|", "\\|")

    def speed_up(self, rows: int = LARGE) -> float:
        return self.theirs[rows] / self.ours[rows]

    def growth(self) -> float:
        return self.ours[LARGE] / self.ours[MEDIUM]


def time_case(server: Server, database: duckdb.DuckDBPyConnection, rows: int, of: Timing) -> None:
    case = of.case
    if case.compared:
        check_answer(server, case.ours, database.execute(case.theirs).fetchall())
    of.ours[rows] = median_seconds(lambda: send(server, case.ours))
    of.theirs[rows] = time_peer(database, case.theirs)


def print_cases(title: str, timings: list[Timing]) -> None:
    columns = ("lakedex, ms", "DuckDB, ms", "speed-up", "on 1,000 rows", "time for 10x the rows")
    print_heading(title, ("case", *columns))
    for of in timings:
        print_row(
            of.title(),
            ms(of.ours[LARGE]),
            ms(of.theirs[LARGE]),
            *(f"{ratio:.1f}x" for ratio in (of.speed_up(), of.speed_up(SMALL), of.growth())),
        )


def table_file(rows: int) -> Path:
    return copied(f"width_{rows}.parquet", table(rows))


def count_instructions(timings: list[Timing], rows: int) -> list[int]:
    with CountedServer() as server:
        server.register("t", table_file(rows))
        actions = [partial(send, server, of.case.ours) for of in timings]
        for action in actions * 2:
            action()
        return [server.instructions(action) for action in actions]


def print_steep_cases(timings: list[Timing]) -> None:
    steep = sorted((of for of in timings if of.growth() > LINEAR), key=Timing.growth, reverse=True)
    columns = ("case", "speed-up", "time for 10x the rows", "instructions")
    print_heading("Time that grows faster than the rows", columns)
    for of, few, many in zip(steep, *(count_instructions(steep, rows) for rows in (MEDIUM, LARGE))):
        print_row(of.title(), *(f"{x:.1f}x" for x in (of.speed_up(), of.growth(), many / few)))


def print_families(timings: list[Timing]) -> None:
    columns = ("family", "cases", "a million rows", "worst", "1,000 rows", "worst")
    print_heading("Speed-ups over DuckDB's own table, by family", columns)
    for family, group in groupby(timings, lambda of: of.case.family):
        members = list(group)
        ratios = [[of.speed_up(rows) for of in members] for rows in (LARGE, SMALL)]
        cells = [f"{geometric_mean(each):.1f}x | {min(each):.1f}x" for each in ratios]
        print_row(family, len(members), *cells)


def run() -> None:
    wanted = os.environ.get("CASES", "")
    timings = [Timing(c, {}, {}) for c in cases() if re.search(wanted, f"{c.family}: {c.name}")]
    for rows in ROW_COUNTS:
        path = table_file(rows)
        database = connect()
        database.execute(f"CREATE TABLE t AS FROM '{path}'")
        with serve() as server:
            server.register("t", path)
            for timing in timings:
                time_case(server, database, rows, timing)
    if wanted:
        print_cases("A million rows", sorted(timings, key=Timing.speed_up))
        return
    print_families(timings)
    print_cases("The worst ratios", sorted(timings, key=Timing.speed_up)[:WORST_COUNT])
    print_steep_cases(timings)
