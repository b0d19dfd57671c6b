"""TPC-H under other conditions: threads, instruction sets, allocators, writers; peak memory."""

import ctypes.util
import multiprocessing
import os
import subprocess
from functools import partial
from pathlib import Path

from harness import (
    DATA,
    THREADS,
    Server,
    check_answer,
    generated,
    geometric_mean,
    interleaved_seconds,
    print_heading,
    print_row,
    send,
    time_peer,
    time_query,
)
from lakedex import PEERS, ROOT, resident_bytes
from tpc import open_peer, open_server, read_queries

SOURCE: Path = DATA / "tpch-1"
UNCACHED = ("--cache", 0)
CACHES: dict[str, tuple[object, ...]] = {"warm": (), "`--cache 0`": UNCACHED}
# By the value of --isa: the name, and the processor's flag for it.
INSTRUCTION_SETS = {
    "base": ("the baseline", ""),
    "avx2": ("AVX2", "avx2"),
    "avx512": ("AVX-512", "avx512bw"),
}


def write_with_pyarrow(folder: Path) -> None:
    import pyarrow.parquet

    (folder / "tables").mkdir(parents=True)
    for path in (SOURCE / "tables").iterdir():
        table = pyarrow.parquet.read_table(path)
        pyarrow.parquet.write_table(table, folder / "tables" / path.name, compression="zstd")


def write_with_spark(folder: Path) -> None:
    script = ROOT / "tests" / "interop" / "spark_rewrite.py"
    python = PEERS / "spark" / "bin" / "python"
    subprocess.run([python, script, SOURCE / "tables", folder / "tables"], check=True)


def time_suite(folder: Path, *flags: object) -> list[float]:
    with open_server(folder, *flags) as server:
        return [time_query(server, sql) for sql in read_queries(SOURCE).values()]


def time_in_turns(
    usual: Server, *flags: object, preload: str | None = None, folder: Path = SOURCE
) -> tuple[list[float], list[float]]:
    """The times of a variant of the service, and those of the usual one at the same moments."""
    with open_server(folder, *flags) as variant:
        if preload:
            variant.env = {"LD_PRELOAD": preload}
            variant.restart()
        pairs = [
            interleaved_seconds([partial(send, server, sql) for server in (variant, usual)])
            for sql in read_queries(folder).values()
        ]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def print_ratios(label: str, ours: list[float], theirs: list[float]) -> None:
    ratios = [b / a for a, b in zip(ours, theirs)]
    print_row(label, f"{geometric_mean(ratios):.2f}x", f"{min(ratios):.2f}x")


def compare_writer(name: str, folder: Path) -> None:
    database, queries = open_peer(folder, "VIEW"), read_queries(SOURCE).values()
    with open_server(folder, *UNCACHED) as server:
        for sql in queries:
            check_answer(server, sql, database.execute(sql).fetchall())
    theirs = [time_peer(database, sql) for sql in queries]
    print_ratios(f"{name}, warm, against DuckDB", time_suite(folder), theirs)
    print_ratios(f"{name}, `--cache 0`, against DuckDB", time_suite(folder, *UNCACHED), theirs)


def peer_peak_bytes(folder: Path) -> int:
    """Beyond what Python and the library take when idle."""
    idle, database = resident_bytes(os.getpid()), open_peer(folder, "VIEW")
    for sql in read_queries(folder).values():
        database.execute(sql).fetchall()
    return int(resident_bytes(os.getpid(), "VmHWM") - idle)


def compare_peaks(folder: Path) -> None:
    with open_server(folder, *UNCACHED) as server:
        for sql in read_queries(folder).values():
            send(server, sql)
        ours = server.memory_bytes("VmHWM")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print_row(folder.name, ours // 10**6, pool.apply(peer_peak_bytes, [folder]) // 10**6)


def compare_threads(label: str, folder: Path, flags: tuple[object, ...]) -> None:
    with open_server(folder, *flags) as usual:
        one, several = time_in_turns(usual, *flags, "--threads", 1, folder=folder)
    print_ratios(f"{THREADS} threads against one, {label}", several, one)


def compare_variants(cache: str, flags: tuple[object, ...], usual: Server) -> None:
    present = ["", *Path("/proc/cpuinfo").read_text().split()]
    *lower, best = (isa for isa, (_, flag) in INSTRUCTION_SETS.items() if flag in present)
    for isa in lower:
        label = f"{INSTRUCTION_SETS[isa][0]} against {INSTRUCTION_SETS[best][0]}, {cache}"
        print_ratios(label, *time_in_turns(usual, *flags, "--isa", isa))
    for name in ("jemalloc", "mimalloc"):
        if library := ctypes.util.find_library(name):
            times = time_in_turns(usual, *flags, preload=library)
            print_ratios(f"{name} against glibc's malloc, {cache}", *times)


def run() -> None:
    print_heading("TPC-H, scale 1, other conditions", ("case", "geometric mean", "worst query"))
    for cache, flags in CACHES.items():
        compare_threads(cache, SOURCE, flags)
        compare_threads(f"TPC-DS, {cache}", DATA / "tpcds-1", flags)
        with open_server(SOURCE, *flags) as usual:
            compare_variants(cache, flags, usual)
    compare_writer("pyarrow's files (zstd)", generated("tpch_pyarrow", write_with_pyarrow))
    compare_writer("Spark's files", generated("tpch_spark", write_with_spark))
    print_heading("Peak memory, MB", ("suite", "`--cache 0`", "DuckDB"))
    compare_peaks(SOURCE)
    compare_peaks(DATA / "tpcds-1")
