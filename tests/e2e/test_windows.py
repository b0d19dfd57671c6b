"""Windows over partitions that are large enough to be cut into parts, against SQLite."""

import random
import sqlite3

import pytest
from lakedex import Server

ROWS = 90000
BY_ROWS = "PARTITION BY p ORDER BY k, id"
BY_RANGE = "PARTITION BY p ORDER BY k DESC NULLS LAST"
FRAMES = [
    f"{BY_ROWS} ROWS UNBOUNDED PRECEDING",
    f"{BY_ROWS} ROWS BETWEEN UNBOUNDED PRECEDING AND 300 PRECEDING",
    f"{BY_ROWS} ROWS BETWEEN 9 FOLLOWING AND UNBOUNDED FOLLOWING",
    f"{BY_ROWS} ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    f"{BY_ROWS} ROWS BETWEEN 700 FOLLOWING AND 900 FOLLOWING",
    f"{BY_ROWS} ROWS 6000 PRECEDING",
    BY_RANGE,
    f"{BY_RANGE} RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    f"{BY_RANGE} RANGE BETWEEN UNBOUNDED PRECEDING AND 40 FOLLOWING",
    f"{BY_RANGE} RANGE BETWEEN 90 PRECEDING AND 3 PRECEDING",
    "ORDER BY k RANGE BETWEEN CURRENT ROW AND 25 FOLLOWING",
    "ORDER BY id % 7001 DESC RANGE BETWEEN 5 PRECEDING AND 2 PRECEDING",
    "PARTITION BY p ORDER BY id % 7001 RANGE BETWEEN 1 FOLLOWING AND 30 FOLLOWING",
    "ORDER BY p",
]


@pytest.fixture(scope="module")
def both():
    chance = random.Random(5)

    def sometimes(value):
        return None if chance.random() < 0.01 else value

    # Small partitions lie on both sides of the large one.
    rows = [
        (i, i % 7 if i % 9 == 0 else 3, *(sometimes(chance.randrange(n)) for n in (9000, 10**6)))
        for i in range(ROWS)
    ]
    peer = sqlite3.connect(":memory:")
    peer.execute("CREATE TABLE t (id, p, k, v)")
    peer.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
    with Server("--threads", 3) as server:
        lines = (",".join(map(str, row)).replace("None", "") for row in rows)
        (server.folder / "t.csv").write_text("\n".join(["id,p,k,v", *lines]))
        server.register("t", server.folder / "t.csv")
        yield server, peer


def check(both, calls, window):
    server, peer = both
    sql = f"SELECT {', '.join(f'{call} OVER w' for call in calls)} FROM t WINDOW w AS ({window})"
    sql += " ORDER BY id"
    assert server.rows(sql) == [list(row) for row in peer.execute(sql)]


@pytest.mark.parametrize("window", FRAMES)
def test_frames_reach_across_parts(both, window):
    calls = ["sum(v)", "count(*) FILTER (WHERE v > 99999)"]
    if "ROWS" in window:
        calls += ["first_value(v)", "nth_value(v, 2)"]
    if "UNBOUNDED PRECEDING" in window:  # SQLite 3.40 gets these wrong when rows leave a frame.
        calls += ["min(v)", "max('a long string ' || v)"]
    check(both, calls, window)


def test_offsets_reach_across_parts(both):
    calls = ["lag(v)", "lead('row ' || id, 3000)", "lag(id, 30000, -id)", "lead(v, 0)", "rank()"]
    check(both, calls, BY_ROWS)


def test_the_last_of_equal_keys_wins_across_parts(both):
    sql = """SELECT count_if(back = id), count_if(ahead = 89999) FROM (SELECT id,
        max_by(id, 0) OVER (ORDER BY id) AS back,
        max_by(id, 0) OVER (ORDER BY id ROWS BETWEEN 0 PRECEDING AND UNBOUNDED FOLLOWING) AS ahead
        FROM t)"""
    assert both[0].rows(sql) == [[ROWS, ROWS]]


@pytest.mark.parametrize("key", ["m", "array(struct(map(1, m)))"])
def test_the_order_of_a_maps_entries_does_not_divide_a_partition(both, key):
    """Rows are partitioned as they are grouped, and Spark makes groups of 3 and 2 here."""
    sql = f"""SELECT count(*) OVER (PARTITION BY {key}), map_keys(m)[0] FROM (SELECT id, CASE
        WHEN id = 0 THEN map('a', 1, 'b', 2) WHEN id < 3 THEN map('b', 2, 'a', 1)
        ELSE map('c', 1) END AS m FROM range(5)) ORDER BY id"""
    assert both[0].rows(sql) == [[3, "a"], [3, "b"], [3, "b"], [2, "c"], [2, "c"]]
