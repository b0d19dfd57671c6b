"""Groups whose keys are nested, and lists whose rows come from many tasks, against Python."""

import json
import random
from collections import Counter, defaultdict

import pytest
from lakedex import Server

ROWS = 150000
NESTED_TYPES = {
    "ARRAY<INT>": [int],
    "ARRAY<ARRAY<STRING>>": [[str]],
    "STRUCT<a: BOOLEAN, b: STRING>": {"a": bool, "b": str},
    "ARRAY<STRUCT<a: ARRAY<BIGINT>, b: STRUCT<c: DOUBLE>>>": [{"a": [int], "b": {"c": float}}],
}
SCALARS = {
    int: [0, 1, 256],
    bool: [False, True],
    float: [0.5, -2.5],
    str: ["", "\x01", "twelve bytes", "a string of more than thirty-six bytes in all"],
}


@pytest.fixture(scope="module")
def server():
    with Server("--threads", 3) as server:
        yield server


def draw(chance, shape):
    if chance.random() < 0.15:
        return None
    if isinstance(shape, list):
        return [draw(chance, shape[0]) for _ in range(chance.randrange(3))]
    if isinstance(shape, dict):
        return {name: draw(chance, field) for name, field in shape.items()}
    return chance.choice(SCALARS[shape])


@pytest.mark.parametrize("kind", NESTED_TYPES)
def test_nested_keys_make_one_group_for_each_value(server, kind):
    chance = random.Random(3)
    keys = [draw(chance, NESTED_TYPES[kind]) for _ in range(5000)]
    path = server.folder / f"keys_{len(kind)}.jsonl"
    path.write_text("\n".join(json.dumps({"k": key}) for key in keys))
    server.register("keys", path, schema=[{"name": "k", "type": kind}])
    groups = server.rows("SELECT k, count(*) FROM keys GROUP BY k")
    expected = Counter(map(json.dumps, keys))
    assert sorted((json.dumps(key), count) for key, count in groups) == sorted(expected.items())


def test_zeros_and_nans_within_a_key_are_each_one_value(server):
    sql = """SELECT count(*) FROM (SELECT array(named_struct('x', x)) AS k
        FROM VALUES (0D), (-0D), (double('nan')), (-double('nan')), (1D) t(x))
        GROUP BY k ORDER BY 1"""
    assert server.rows(sql) == [[1], [2], [2]]


def test_long_keys_are_grouped_a_few_at_a_time(server):
    sql = """SELECT size(k), k[0], count(*) FROM
        (SELECT sequence(id % 3, 40000) AS k FROM range(100)) GROUP BY k ORDER BY 2"""
    assert server.rows(sql) == [[40001, 0, 34], [40000, 1, 33], [39999, 2, 33]]


@pytest.mark.parametrize("group_count", [1, 50, 20011, 140009])
def test_lists_keep_the_order_of_their_rows(server, group_count):
    sql = f"""SELECT k, listagg(s), listagg(s, ', '), collect_list(id),
            listagg(s, '-') WITHIN GROUP (ORDER BY nullif(id % 3, 1) DESC NULLS FIRST)
        FROM (SELECT id, id * 7919 % {group_count} AS k,
                     IF(id % 7 = 0, NULL, repeat(string(id), id % 5)) AS s FROM range({ROWS}))
        GROUP BY k HAVING hash(k) % 20 = 0 OR k = 0"""
    members = defaultdict(list)
    for row in range(ROWS):
        members[row * 7919 % group_count].append(row)

    def joined(rows, separator):
        texts = [str(row) * (row % 5) for row in rows if row % 7]
        return separator.join(texts) if texts else None

    found = server.rows(sql)
    assert found
    for key, *lists in found:
        rows = members[key]
        by_key = sorted(rows, key=lambda row: (1, 2, 0).index(row % 3))
        assert lists == [joined(rows, ""), joined(rows, ", "), rows, joined(by_key, "-")]


@pytest.mark.parametrize("settings", [{}, {"spill_threshold": 1}])
def test_a_window_over_all_rows_keeps_their_order(server, settings):
    sql = """SELECT id, sum(id) OVER (), last(nullif(id % 5, 4)) IGNORE NULLS OVER (),
        max(concat('a long string ', id)) OVER (), collect_set(id % 2) OVER (),
        sum(6 DIV id) FILTER (WHERE id > 0) OVER () FROM range({})"""
    results = [sum(range(20000)), 3, "a long string 9999", [0, 1], 14]
    assert server.rows(sql.format(20000), settings=settings) == [
        [row, *results] for row in range(20000)
    ]
    assert server.rows(sql.format(0), settings=settings) == []


@pytest.mark.parametrize(
    "key",
    [
        "id * 7919 % 30011",
        "id * 7919 % 30011 + IF(id % 9001 = 9000, id, 0)",
        "id * 7919 % (3000 + id DIV 9) - id DIV 20",
        "IF(id DIV 5000 % 3 = 1, id DIV 40, id * 7919 % 20011)",
        "IF(id % 2 = 0, -(id % 5003), id DIV 4096 * 1021 + id * 7 % 1021)",
    ],
)
def test_threads_that_find_the_same_groups_merge_them(server, key):
    """The keys fill a range, leave it now and then, widen it, come in runs at times, or are in
    large part one thread's own."""
    rows = f"SELECT id, {key} AS k FROM range({4 * ROWS})"
    expected = {}
    for row, k in server.rows(rows):
        count, first, _ = expected.get(k, (0, row, row))
        expected[k] = (count + 1, first, row)
    found = server.rows(f"SELECT k, count(*), first(id), last(id) FROM ({rows}) GROUP BY k")
    assert sorted(found) == sorted([k, *group] for k, group in expected.items())


@pytest.mark.parametrize("group_count", [1, 3, 500])
def test_extremes_of_wide_decimals_whose_values_are_small(server, group_count):
    sql = f"""SELECT k, CAST(min(w) AS BIGINT), CAST(max(w) AS BIGINT), max(w) FILTER (WHERE k < 0)
        FROM (SELECT id % {group_count} k, CAST(nullif(id * 7919 % 10007, 0) - 5000 AS DECIMAL(18))
                * CAST(3 AS DECIMAL(9)) AS w FROM range(9000)) GROUP BY k ORDER BY k"""
    groups = [
        [(row * 7919 % 10007 - 5000) * 3 for row in range(k, 9000, group_count) if row]
        for k in range(group_count)
    ]
    assert server.rows(sql) == [[k, min(each), max(each), None] for k, each in enumerate(groups)]
