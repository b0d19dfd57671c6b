"""Operators and results that do not fit in memory give the answers of those that do."""

from collections import Counter

import pytest
from checked import eventually
from lakedex import BINARY, Problem, Server, plan_nodes

# `k` has NULLs and one key with a third of the rows; `u` is unique.
VIEWS = {
    "a": """SELECT id AS u, CASE WHEN id % 11 = 0 THEN NULL WHEN id % 3 = 0 THEN 7
              ELSE id * 31 % 5003 END AS k, concat('a string of some length ', id % 977) AS s,
              IF(id % 5 = 0, NULL, array(named_struct('n', id % 7, 't', repeat('x', id % 20))))
                AS nested, CAST(id AS DECIMAL(30, 2)) * IF(id % 1000 = 0, 1e20BD, 1) AS wide,
              IF(id % 13 = 0, double('nan'), id % 101 - 50.5) AS real
            FROM range(12000)""",
    "b": """SELECT id AS u, IF(id % 17 = 0, NULL, id * 3 % 7001) AS k,
              concat('a string of some length ', id % 1500) AS s, map(id % 3, id) AS nested
            FROM range(9000)""",
    "heavy": "SELECT id AS u, IF(id < 9000, 7, id) AS k FROM range(10000)",
    "long": "SELECT id AS u, nullif(id * 7919 % 5003, 9) AS k FROM range(40000)",
}
JOINS = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "SEMI JOIN", "ANTI JOIN"]
ORDERS = ["ORDER BY k", "PARTITION BY u % 5 = 0 ORDER BY k DESC NULLS FIRST"]
FRAMES = [
    "",
    "ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING",
    "ROWS BETWEEN 5000 PRECEDING AND 2500 PRECEDING",
    "ROWS BETWEEN 3 FOLLOWING AND UNBOUNDED FOLLOWING",
    "RANGE BETWEEN 900 PRECEDING AND 2 FOLLOWING",
    "RANGE BETWEEN CURRENT ROW AND 1 FOLLOWING",
]
RANKS = """row_number() OVER w, rank() OVER w, dense_rank() OVER w, percent_rank() OVER w,
    cume_dist() OVER w, ntile(7) OVER w, ntile(20000) OVER w, lag(s) OVER w, lag(k, 0) OVER w,
    lead(nested, 3000) OVER w, lag(u, 2500, -u) OVER w, lag(nested, 2) IGNORE NULLS OVER w,
    lead(k, 700, 0) IGNORE NULLS OVER w"""
FRAMED = """count(*) OVER w, sum(wide) OVER w, min(s) OVER w, max(real) OVER w, first(u) OVER w,
    last(nested, true) OVER w, count(k) FILTER (WHERE u % 3 = 1) OVER w, median(u) OVER w,
    nth_value(s, 3) OVER w, nth_value(nested, 2) IGNORE NULLS OVER w"""
DISTRIBUTIONS = """count(*), median(real), percentile(k, array(0.9, 0, 0.31, 1), u % 3), mode(s),
    mode(nested), mode() WITHIN GROUP (ORDER BY s DESC), percentile(DISTINCT k, 0.4),
    percentile_approx(wide, 0.7) FILTER (WHERE k > 7), count(DISTINCT s),
    percentile_disc(0.2) WITHIN GROUP (ORDER BY u DESC)"""
UNORDERED = [
    *(f"SELECT * FROM a {join} b ON a.k = b.k" for join in JOINS),
    *(f"SELECT * FROM a {join} b ON a.s = b.s AND a.u + 5000 < b.u" for join in JOINS),
    *(
        f"SELECT * FROM heavy x {join} (SELECT * FROM heavy WHERE u % 4 = 0 OR u > 9500) y "
        "ON x.k = y.k AND x.u BETWEEN y.u + 9 AND y.u + 10"
        for join in JOINS
    ),
    *(
        f"SELECT * FROM a {join} b ON {condition}"
        for join in JOINS
        for condition in (
            "a.k = b.k AND a.u < 9000 OR a.u = b.u + 70 OR a.s = b.s AND a.u > b.u + 9000",
            "a.u BETWEEN b.k AND b.k + 1 OR a.k <=> b.u AND b.u > 9 OR a.u = 5 AND b.k IS NULL",
        )
    ),
    "SELECT x.u, y.u FROM heavy x FULL JOIN heavy y ON x.k = y.k AND x.u IN (y.u * 2, y.u - 9)",
    "SELECT u, EXISTS (FROM b WHERE b.k = a.u OR b.u = a.k + 5000) FROM a",
    "SELECT u, (SELECT s FROM b WHERE b.u = a.u - 6000 OR b.u = 5999 - a.u) FROM a",
    *(
        f"SELECT u, k FROM long x {join} JOIN long y ON {condition}"
        for join in ("SEMI", "ANTI")
        for condition in (
            "x.u < y.u AND x.k < y.k",
            "x.u % 2 = y.u % 2 AND x.k <> y.k AND x.u + 20000 < y.u",
            "y.k > 0 AND x.u > 99000000 DIV y.k",
        )
    ),
    "SELECT u, k IN (SELECT k FROM long WHERE u > x.u + 9 AND k % 2 <= x.u % 2) FROM long x",
    *(
        f"SELECT a.u, b.u FROM a {join} b ON string(a.k) BETWEEN string(b.k) AND b.k || '0'"
        for join in ("JOIN", "FULL JOIN")
    ),
    "SELECT u FROM a x SEMI JOIN (SELECT IF(u = 9000, real, 0) r FROM a) y ON x.real < y.r",
    "SELECT u FROM a x ANTI JOIN (SELECT IF(u = 9100, real, 0) r FROM a) y ON x.real <= y.r",
    "SELECT u FROM heavy x SEMI JOIN heavy y ON x.k = y.k AND x.u > y.u + 4000",
    "SELECT u, EXISTS (FROM b WHERE string(b.k) >= string(a.k + 8)) FROM a",
    "SELECT u FROM heavy x WHERE k NOT IN (SELECT nullif(k, 9990) FROM heavy WHERE u < x.u - 9)",
    "SELECT a.u, b.u FROM a JOIN b ON a.u * b.u > 0 AND 9000 DIV a.u > b.u * 900",
    "SELECT count(*), sum(a.u + b.u) FROM a JOIN b ON a.k <=> b.k",
    "SELECT /*+ SHUFFLE_HASH(b) */ * FROM a FULL JOIN b ON a.k = b.k",
    "SELECT /*+ MERGE(b) */ * FROM a LEFT JOIN b ON a.k = b.k",
    "SELECT u FROM a WHERE k NOT IN (SELECT k FROM b WHERE k IS NOT NULL)",
    "SELECT u, k IN (SELECT k FROM b) FROM a",
    "SELECT u, (SELECT b.s FROM b WHERE b.u = a.k) FROM a",
    "SELECT count(*) FROM range(3000) x JOIN range(2500) y ON x.id % 1000 > y.id + 990",
    "SELECT k, count(*), sum(wide), min(s), first(u), last(nested) FROM a GROUP BY k",
    "SELECT s, collect_list(u), median(u), count(DISTINCT k) FROM a GROUP BY s",
    "SELECT nested, real, count(*) FROM a GROUP BY ALL",
    "SELECT k, s, sum(u) FROM a GROUP BY ROLLUP (k, s)",
    "SELECT DISTINCT k, s FROM a",
    "SELECT count(DISTINCT k), count(DISTINCT s) FILTER (WHERE u > 11500), max(u) FROM a",
    "SELECT u % 2, count(DISTINCT k), sum(DISTINCT u), count(*) FROM a GROUP BY 1",
    "SELECT k FROM a EXCEPT ALL SELECT k FROM b",
    "SELECT *, rank() OVER w, sum(u) OVER w FROM a WINDOW w AS (PARTITION BY k ORDER BY s)",
    "SELECT * FROM (SELECT u, row_number() OVER (PARTITION BY s ORDER BY u) n FROM a) WHERE n < 3",
    *(f"SELECT u, {RANKS} FROM a WINDOW w AS ({over})" for over in ORDERS),
    *(
        f"SELECT u, {FRAMED} FROM a WINDOW w AS ({over} {frame})"
        for over in ORDERS
        for frame in FRAMES
    ),
    "SELECT *, count(*) OVER (), median(u) OVER (), hash(collect_set(u % 9) OVER ()) FROM a",
    "SELECT u, hash(collect_list(s) OVER (ORDER BY k ROWS 3 PRECEDING)) FROM a",
    "SELECT u, mode(s) FILTER (WHERE u > 99) OVER (PARTITION BY u < 0, real > 1e9) FROM a",
    f"SELECT {DISTRIBUTIONS} FROM a",
    f"SELECT {DISTRIBUTIONS} FROM a GROUP BY CASE WHEN u < 5 THEN u WHEN u % 2 = 0 THEN -1 END",
    "SELECT median(IF(u < 0, u, NULL)), mode(k) FILTER (WHERE u < 0) FROM a GROUP BY u < 0",
    "WITH c AS (SELECT k, max(s) m FROM a GROUP BY k) SELECT * FROM c x JOIN c y ON x.k = y.k + 1",
]
ORDERED = [
    "SELECT * FROM a ORDER BY k",
    "SELECT * FROM a ORDER BY k DESC, s",
    "SELECT u FROM a ORDER BY s DESC, k NULLS LAST",
    "SELECT u FROM a ORDER BY real DESC NULLS FIRST, wide",
    "SELECT u FROM a ORDER BY wide DESC",
    "SELECT u FROM a ORDER BY nested",
    "SELECT u, s FROM a ORDER BY k DESC NULLS FIRST LIMIT 9000 OFFSET 100",
]
BIG = "SELECT id, concat('row number ', id * 7919 % 400009) AS s FROM range(400000)"


@pytest.fixture(scope="module")
def roomy():
    with Server("--threads", 3) as server:
        for name, sql in VIEWS.items():
            server.query(f"CREATE VIEW {name} AS {sql}")
        yield server


@pytest.fixture(scope="module")
def cramped():
    with Server("--threads", 2, "--memory", "16M") as server:
        yield server


def lines(server, sql, **settings):
    reply = server.request("POST", "/v1/queries?format=ndjson", {"sql": sql, "settings": settings})
    assert reply.status == 200, reply.text
    return reply.text.splitlines()


def spills(server, sql, **settings):
    plan = server.explain(sql, analyze=True, settings=settings)["physical"]
    return any("disk" in note for node in plan_nodes(plan) for note in node.get("adapted", ()))


def open_spill_files(server):
    return [path for path in server.open_paths() if "/spill/" in path]


@pytest.mark.parametrize("sql", UNORDERED + ORDERED)
def test_spilling_changes_no_answer(roomy, sql):
    arrange = list if sql in ORDERED else Counter
    assert arrange(lines(roomy, sql, spill_threshold=1)) == arrange(lines(roomy, sql))
    assert spills(roomy, sql, spill_threshold=1)


def test_partitions_that_an_index_orders_otherwise_get_their_own_results(roomy):
    """Some of these pairs have one hash, and so reach the disk together."""
    keys = "id % 100 AS a, 99 - id % 100 AS b, id % 100 AS v"
    roomy.query(f"CREATE TABLE pairs AS SELECT {keys} FROM range(110000)")
    roomy.create_index("by_b_a", "pairs", ["b", "a"], ["v"], num_buckets=1)
    for b in range(99):
        sql = f"""SELECT count_if(m = v) FROM (SELECT v, median(v) OVER (PARTITION BY a, b) AS m
            FROM pairs WHERE b BETWEEN {b} AND {b + 1})"""
        reply = roomy.query(sql, settings={"spill_threshold": 1})
        assert (reply["rows"], reply["stats"]["indexes_used"]) == ([[2200]], ["by_b_a"])


@pytest.mark.parametrize("threshold", [1, 30_000, 300_000])
@pytest.mark.parametrize(
    "above",
    [
        "SELECT /*+ MERGE(y) */ x.nested FROM j x JOIN j y ON x.u = y.u AND x.nested = y.nested",
        "SELECT nested, count(*) OVER () FROM j",
        "SELECT max(nested), min(nested) FROM j GROUP BY u % 3",
    ],
)
def test_nested_values_outlast_the_spilled_join_that_they_came_from(roomy, above, threshold):
    sql = f"WITH j AS (SELECT b.u, a.nested FROM b JOIN a ON a.u = b.k) {above}"
    assert Counter(lines(roomy, sql, spill_threshold=threshold)) == Counter(lines(roomy, sql))


def test_nothing_spills_when_there_is_room(roomy):
    assert not spills(roomy, UNORDERED[0])


@pytest.mark.parametrize("condition", ["b.s = a.s", "b.u = a.u OR b.u = a.u + 8999"])
def test_a_second_match_is_still_an_error(roomy, condition):
    with pytest.raises(Problem, match="TOO_MANY_ROWS"):
        sql = f"SELECT (SELECT b.u FROM b WHERE {condition}) FROM a"
        roomy.query(sql, settings={"spill_threshold": 1})


@pytest.mark.parametrize(
    "join, count",
    [
        ("JOIN {} ON a.id = b.id OR a.id + 1 = b.id", 199_999),
        ("FULL JOIN {} ON a.id = b.id * 2 OR b.id = -a.id", 150_000),
        ("ANTI JOIN {} ON a.id IN (b.id * 2, b.id * 3)", 33_333),
    ],
)
def test_a_join_on_an_or_is_divided_by_each_branch(roomy, join, count):
    sql = "SELECT count(*) FROM range(100000) a " + join.format("range(100000) b")
    settings = {"spill_threshold": 100_000}
    assert roomy.rows(sql, settings=settings) == [[count]]
    assert "alternatives in turn" in roomy.explain(sql, analyze=True, settings=settings)["text"]


@pytest.mark.parametrize("keys", ["int(rand() * 50)", "u % 3, rand() < 0.5"])
def test_all_calls_see_a_row_in_the_same_random_group(roomy, keys):
    sql = f"SELECT count(*), count(DISTINCT u) FROM a GROUP BY {keys}"
    rows, distinct = zip(*roomy.rows(sql, settings={"spill_threshold": 1}))
    assert rows == distinct and sum(rows) == 12000


def test_a_full_join_on_a_random_condition_has_each_row_matched_or_not(roomy):
    sql = "SELECT * FROM range(2500) x FULL JOIN range(2500) y ON rand() * 3e6 < x.id % 9 + y.id"
    pairs = roomy.rows(sql, settings={"spill_threshold": 1})
    for side in (0, 1):
        matched = {pair[side] for pair in pairs if None not in pair}
        unmatched = [pair[side] for pair in pairs if pair[1 - side] is None]
        assert sorted([*matched, *unmatched]) == list(range(2500))


def test_bad_rows_that_are_read_again_count_once(roomy):
    path = roomy.folder / "bad.csv"
    path.write_text("n\n" + "".join("x\n" if i % 100 == 0 else f"{i}\n" for i in range(5000)))
    roomy.register("bad", path, schema=[{"name": "n", "type": "INT"}], options={"on_error": "skip"})
    reply = roomy.query("SELECT n FROM bad ORDER BY n", settings={"spill_threshold": 1})
    assert (reply["row_count"], reply["stats"]["bad_rows"]) == (4950, 50)


@pytest.mark.parametrize(
    "sql, expected",
    [
        (f"SELECT count(*) FROM ({BIG}) x JOIN ({BIG}) y ON x.s = y.s", 400000),
        (f"SELECT count(DISTINCT s) FROM ({BIG})", 400000),
        (f"SELECT sum(n) FROM (SELECT count(s) OVER (PARTITION BY id DIV 2) n FROM ({BIG}))", 8e5),
        (f"SELECT sum(n) FROM (SELECT rank() OVER (ORDER BY s) n FROM ({BIG}))", 400001 * 200000),
        (f"SELECT max(n) FROM (SELECT count(s) OVER (ORDER BY s) n FROM ({BIG}))", 400000),
        ("SELECT median(id) + percentile_approx(id, 1) FROM range(1500001)", 2250000),
        (f"SELECT mode(IF(id = 5, 'row number 0', s)) FROM ({BIG})", "row number 0"),
    ],
)
def test_a_small_budget_spills_by_itself(cramped, sql, expected):
    assert cramped.rows(sql) == [[expected]]
    eventually(lambda: not open_spill_files(cramped))


def test_an_operator_that_is_not_expected_to_fit_reads_its_input_once(cramped):
    cramped.query("CREATE TABLE many AS SELECT id AS n FROM range(700000)")
    texts = ", ".join(f"max(concat('a string of some length ', n + {i}))" for i in range(4))
    sql = f"SELECT n, {texts} FROM many JOIN range(0, 700000, 10) ON n = id GROUP BY n"
    reply = cramped.query(f"{sql} ORDER BY 2, 3, 4, 5 LIMIT 1")
    assert (reply["rows"][0][0], reply["stats"]["rows_scanned"]) == (0, 700000)


@pytest.mark.parametrize(
    "step, count",
    [
        ("(SELECT n FROM {} t SEMI JOIN range(50000) ON n = id)", 100),
        ("(SELECT n + 1 AS n FROM {} t GROUP BY n)", 100),
        ("(SELECT rank() OVER (ORDER BY n DESC) AS n FROM {} t)", 100),
        ("(SELECT n FROM {} t ORDER BY -n LIMIT 1000)", 100),
        ("(SELECT n FROM {} t ORDER BY -n OFFSET 1)", 60),
        ("(SELECT explode(array(n, n)) AS n FROM {} t GROUP BY n)", 200),
        ("(SELECT n + 1 AS n FROM {} t GROUP BY n UNION ALL SELECT 0)", 140),
    ],
)
def test_a_chain_of_spills_does_not_start_again_for_each(roomy, step, count):
    roomy.query("CREATE OR REPLACE TABLE few AS SELECT id AS n FROM range(100)")
    source = "few"
    for _ in range(40):
        source = step.format(source)
    reply = roomy.query(f"SELECT count(n) FROM {source}", settings={"spill_threshold": 1})
    assert reply["rows"] == [[count]]
    assert reply["stats"]["rows_scanned"] <= 15 * 100


def test_a_reply_larger_than_memory(cramped):
    expected = sorted((f"row number {i * 7919 % 400009}", i) for i in range(400000))
    reply = cramped.call("POST", "/v1/queries?format=objects", {"sql": f"{BIG} ORDER BY s"})
    assert [(row["s"], row["id"]) for row in reply] == expected


def test_a_parquet_reply_and_an_index_larger_than_memory(cramped):
    path = cramped.folder / "big.parquet"
    path.write_bytes(cramped.request("POST", "/v1/queries?format=parquet", {"sql": BIG}).content)
    cramped.register("big", path)
    cramped.create_index("by_s", "big", ["s"], ["id"], num_buckets=2)
    reply = cramped.query(f"SELECT id FROM big WHERE s = 'row number {1234 * 7919 % 400009}'")
    assert (reply["rows"], reply["stats"]["indexes_used"]) == ([[1234]], ["by_s"])


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT size(collect_list(id)) FROM range(4000000) GROUP BY id < 0",
        "SELECT max(m) FROM (SELECT median(id) OVER (ORDER BY id) m FROM range(1500000))",
        "SELECT max(m) FROM (SELECT mode(id) OVER (ORDER BY id) m FROM range(1500000))",
        "SELECT max(m) FROM (SELECT collect_list(id) OVER (ORDER BY id) m FROM range(9000))",
    ],
)
def test_a_group_or_a_frame_that_cannot_fit_fails_alone(cramped, sql):
    with pytest.raises(Problem) as refusal:
        cramped.query(sql)
    assert (refusal.value.status, refusal.value.body["code"]) == (507, "OUT_OF_MEMORY")
    assert cramped.rows("SELECT 1") == [[1]]


TEXT = "IF(id % 4 < 2, 'short', concat(repeat('z', 200), id))"


@pytest.mark.parametrize(
    "call, value",
    [
        ("last(array(id, NULL))", lambda n: [n, None]),
        (f"last({TEXT})", lambda n: "z" * 200 + str(n)),
        (f"max_by(map('k', array({TEXT})), id)", lambda n: {"k": ["z" * 200 + str(n)]}),
        ("min_by(id, struct(-id, 'a string of some length'))", lambda n: n),
        (f"max(struct(id, {TEXT} AS t))", lambda n: {"id": n, "t": "z" * 200 + str(n)}),
    ],
    ids=range(5),
)
def test_a_choice_that_every_row_replaces_takes_the_room_of_one(cramped, call, value):
    rows = 400000
    assert cramped.rows(f"SELECT {call} FROM range({rows})") == [[value(rows - 1)]]
    sql = f"SELECT {call} FROM range({rows}) GROUP BY id % 2 ORDER BY id % 2"
    assert cramped.rows(sql) == [[value(rows - 2)], [value(rows - 1)]]


# One batch, which takes little memory until its rows are copied, and then twice the budget.
LONG = """(SELECT a.id, s FROM range(1000) a JOIN
    (SELECT id, concat(id, repeat('z', 63999)) s FROM range(2)) b ON a.id % 2 = b.id)"""


@pytest.mark.parametrize(
    "sql, expected",
    [
        (f"SELECT sum(length(s) + id) FROM (SELECT DISTINCT id, s FROM {LONG})", 64499500),
        (f"SELECT sum(length(m)) FROM (SELECT max(s) m FROM {LONG} GROUP BY id)", 64000000),
        (f"SELECT sum(length(m)) FROM (SELECT lag(s) OVER (ORDER BY id) m FROM {LONG})", 63936000),
        (f"SELECT count(DISTINCT s) FROM (SELECT s FROM {LONG} LIMIT 999)", 2),
        (
            f"SELECT /*+ MERGE(x) */ sum(length(s)) FROM {LONG} x JOIN range(999) USING (id)",
            63936000,
        ),
        (f"SELECT size(collect_list(s)) FROM {LONG}", None),
        (
            f"SELECT min(m) FROM (SELECT max(s) OVER (ORDER BY id ROWS 1 PRECEDING) m FROM {LONG})",
            "0" + "z" * 63999,
        ),
        (f"SELECT max(transform(array(id, 0), x -> IF(x < 0, '', s))) FROM {LONG}", None),
        ("SELECT length(repeat('x', 25000000)) + id FROM range(3)", None),
        (
            """SELECT max(from_json(concat('["', repeat('z', 14000), id, '"]'), 'array<string>'))
            FROM range(2000)""",
            None,
        ),
    ],
    ids=range(10),
)
def test_long_values_keep_within_the_budget(sql, expected):
    with Server("--threads", 2, "--memory", "32M") as server:
        idle_bytes = server.memory_bytes()
        if expected is None:
            with pytest.raises(Problem, match="OUT_OF_MEMORY"):
                server.query(sql)
        else:
            assert server.rows(sql) == [[expected]]
        if b"__asan_init" not in BINARY.read_bytes():  # The sanitizer holds on to what is freed.
            assert server.memory_bytes("VmHWM") <= idle_bytes + 1.25 * (32 << 20)


@pytest.mark.parametrize("space, code", [("256K", "DISK_FULL"), ("0", "OUT_OF_MEMORY")])
def test_spill_space_is_limited(space, code):
    with Server("--threads", 2, "--memory", "16M", "--spill-space", space) as server:
        with pytest.raises(Problem) as refusal:
            server.query(f"{BIG} ORDER BY s")
        assert (refusal.value.status, refusal.value.body["code"]) == (507, code)
        eventually(lambda: not open_spill_files(server))
        assert server.rows("SELECT 1") == [[1]]
