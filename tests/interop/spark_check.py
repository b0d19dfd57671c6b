"""Work handed to a real Spark with two executors gives the local engine's answers.

It needs pyarrow. `-k quick` is a short form, and SPARK_URL names a cluster that runs already.
"""

import datetime
import gzip
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from answers import difference, has_order, tolerances_of
from lakedex import DATA, PUBLIC_DATA, Problem
from parquet_tables import I64, chunk_metadata, register_table
from spark_cluster import SparkServer, create_tpch_indexes, spark_url
from tpc_check import create_advised_indexes, register_tables

NO_BROADCAST = {"broadcast_threshold": -1}
QUERIES_AT_ONCE = 4


@pytest.fixture(scope="module")
def url():
    with spark_url() as address:
        yield address


@pytest.fixture
def server(url, tmp_path):
    with SparkServer(url, "--index-root", tmp_path, roots=[DATA, PUBLIC_DATA]) as started:
        yield started


def compare(server, sql, **fields):
    """Gives the indexes that Spark used."""
    ours = server.query(sql, exact=True, engine="local", use_indexes=False)
    theirs = server.query(sql, exact=True, **fields)
    assert theirs["columns"] == ours["columns"]
    tolerances = tolerances_of([column["type"] for column in ours["columns"]])
    fault = difference(theirs["rows"], ours["rows"], tolerances, has_order(sql))
    # Rows that tie in a benchmark's ORDER BY may come in any order.
    if fault and "ORDER BY id" not in sql:
        fault = difference(theirs["rows"], ours["rows"], tolerances)
    assert not fault, f"{fault}\n{sql}"
    return theirs["stats"]["indexes_used"]


def refusal(server, sql):
    with pytest.raises(Problem) as caught:
        server.query(sql)
    assert caught.value.body["code"] == "UNSUPPORTED", caught.value
    return caught.value.body["detail"]


def write(server, name, content):
    path = server.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        pq.write_table(pa.table(content), path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("indexed", [False, True], ids=["plain", "indexed"])
@pytest.mark.parametrize("suite", ["tpch", "tpcds"])
def test_suite(server, suite, indexed):
    folder = DATA / f"{suite}-0.05"
    register_tables(server, folder)
    if indexed and suite == "tpch":
        create_tpch_indexes(server, folder)
    elif indexed:
        create_advised_indexes(server, folder)

    def run(path):
        settings = NO_BROADCAST if indexed else {}
        try:
            return compare(server.for_thread(), path.read_text(), settings=settings), None
        except (AssertionError, Problem) as fault:
            print(f"{path.name}: {str(fault)[:600]}", flush=True)
            return [], path.name

    with ThreadPoolExecutor(QUERIES_AT_ONCE) as pool:
        used, faults = zip(*pool.map(run, sorted((folder / "queries").iterdir())))
    assert not list(filter(None, faults))
    assert any(used) == indexed


def test_quick_join_of_each_engines_index(server):
    register_tables(server, DATA / "tpch-0.05")
    included = ["o_orderpriority", "o_orderdate"]
    server.create_index("theirs", "orders", ["o_orderkey"], included, engine="spark")
    included = ["l_shipmode", "l_commitdate", "l_receiptdate", "l_shipdate"]
    server.create_index("ours", "lineitem", ["l_orderkey"], included)
    sql = (DATA / "tpch-0.05/queries/12.sql").read_text()
    assert sorted(compare(server, sql, settings=NO_BROADCAST)) == ["ours", "theirs"]
    sql = "SELECT o_orderdate, l_shipmode FROM orders JOIN lineitem ON o_orderkey = l_orderkey"
    plan = server.explain(sql, settings=NO_BROADCAST)["spark"]["plan"]
    assert "SortMergeJoin" in plan and not re.search(r"Exchange|Sort \[", plan), plan
    assert "Exchange" in server.explain(sql, settings=NO_BROADCAST, use_indexes=False)["text"]
    sql = "SELECT o_orderdate FROM orders WHERE o_orderkey = 4961"
    assert "SelectedBucketsCount: 1 out of" in server.explain(sql)["spark"]["plan"]
    reply = server.query(sql, engine="local")
    assert reply["stats"]["indexes_used"] == ["theirs"] and len(reply["rows"]) == 1
    assert reply["rows"] == server.rows(sql, engine="local", use_indexes=False)


def test_either_engine_refreshes_what_the_other_wrote(server):
    def add(part):
        keys = range(part * 20000, (part + 1) * 20000)
        write(server, f"t/p={part}/f.parquet", {"k": [f"K{k % 9000}" for k in keys], "v": keys})

    def check():
        sql = "SELECT v, p FROM t WHERE lower(k) IN ('k7', 'k8999') ORDER BY v"
        assert compare(server, sql) == ["i"]
        index = server.call("GET", "/v1/indexes/i")
        stored = pq.read_table(index["index_location"], partitioning=None)
        assert stored.num_rows == index["rows"]
        local = server.query(sql, engine="local")
        assert local["stats"]["indexes_used"] == ["i"]
        assert local["rows"] == server.rows(sql, engine="local", use_indexes=False)

    for part in range(8):
        add(part)
    server.register("t", server.folder / "t")
    server.create_index("i", "t", ["lower(k)"], ["v", "p"], engine="spark", compression="zstd")
    check()
    for part, engine in [(8, "local"), (9, "spark")]:
        add(part)
        assert compare(server, "SELECT v, p FROM t WHERE lower(k) = 'k7'") == ["i"]
        server.call("POST", "/v1/indexes/i/refresh", {"mode": "incremental", "engine": engine})
    (server.folder / "t/p=1/f.parquet").unlink()
    check()
    index = server.call("POST", "/v1/indexes/i/refresh", {"engine": "spark"})
    assert index["rows"] == 9 * 20000 and not any(index["drift"].values())
    check()
    assert len(list(server.folder.glob("t/*/*"))) == 9


def test_a_view_does_not_outlast_its_files(server):
    for count in (3, 3000):
        server.register("t", write(server, "t.parquet", {"k": range(count)}))
        assert server.rows("SELECT count(k) FROM t") == [[count]]
        server.create_index("i", "t", ["k"], num_buckets=1)
        assert compare(server, f"SELECT k FROM t WHERE k = {count - 1}") == ["i"]
        server.call("DELETE", "/v1/indexes/i")
        server.call("POST", "/v1/indexes/i/vacuum")


@pytest.mark.parametrize("name", ["a b%20é#'", "[a]{b,c}*"])
def test_odd_names_of_the_index_root_and_a_key(url, tmp_path, name):
    (tmp_path / name).mkdir()
    with SparkServer(url, "--index-root", tmp_path / name) as server:
        server.register("t", write(server, "t.parquet", {"k.1, b": range(9000), "v": range(9000)}))
        index = server.create_index("i", "t", ["k.1, b"], ["v"], num_buckets=3, engine="spark")
        assert index["rows"] == 9000
        assert compare(server, "SELECT v FROM t WHERE `k.1, b` = 77") == ["i"]


def test_an_index_of_no_rows(server):
    server.register("t", write(server, "t.parquet", {"k": pa.array([], pa.int32())}))
    assert server.create_index("i", "t", ["k"], engine="spark")["rows"] == 0
    compare(server, "SELECT count(*) FROM t WHERE k = 1")


def test_results_keep_their_order_and_can_be_stored(server):
    sql = "SELECT id, -id AS ID2, id % 7 FROM range(200000) ORDER BY id DESC"
    for is_ours in (True, False):
        settings = {"shuffle_partitions": 12, "adaptive": False, "optional_rules": is_ours}
        assert ("ORDER BY" in server.explain(sql, settings=settings)["spark"]["sql"]) != is_ours
        compare(server, sql, settings=settings)
        compare(server, f"{sql} OFFSET 150000", settings=settings)
    server.query("CREATE TABLE stored AS SELECT id, INTERVAL 1 DAY * id AS d FROM range(9)")
    compare(server, "SELECT * FROM stored ORDER BY id")
    reply = server.request("GET", "/v1/queries?format=csv&engine=spark&sql=SELECT+1+a")
    assert reply.text.split() == ["a", "1"]
    sql = "SELECT string(timestamp_seconds(id)) FROM range(1)"
    assert server.rows(sql, settings={"time_zone": "Asia/Tokyo"}) == [["1970-01-01 09:00:00"]]


def test_parquet_files_that_differ(server):
    nan = float("nan")
    first = {"id": pa.array([1, 2, 3], pa.int32()), "x": [3.0, nan, 3.0], "s": [{"a": 1}] * 3}
    first["d"] = pa.array([Decimal("1.5")] * 3, pa.decimal128(2, 1))
    second = {"X": pa.array([-0.0], pa.float32()), "ID": [4], "s": [{"b": "z"}], "late": [True]}
    second["d"] = pa.array([Decimal("123.25")], pa.decimal128(20, 2))
    write(server, "t/k=a%2Fb/day=06/[1] {x}.parquet", first)
    write(server, "t/k=%C3%A9 +#?/day=__HIVE_DEFAULT_PARTITION__/f*.parquet", second)
    server.register("t", server.folder / "t")
    compare(server, "SELECT * FROM t ORDER BY id")
    for condition in ["x > 10", "x = 0", "day = 6", "k = 'é +#?'", "day = 7", "s IS NULL"]:
        compare(server, f"SELECT id, s.b, k FROM t WHERE {condition}")
    times = pa.array([datetime.datetime(2024, 1, 1)], pa.timestamp("ns"))
    server.register("n", write(server, "n.parquet", {"id": [1], "at": times}))
    assert '"at" is stored as nanoseconds' in refusal(server, "SELECT * FROM n")
    compare(server, "SELECT id FROM n")
    times = {"at": pa.array([1999], pa.timestamp("ns"))}
    path = register_table(server, times, use_deprecated_int96_timestamps=True)
    assert '"at" may have nanoseconds' in refusal(server, "SELECT * FROM t")
    server.register("t", path, options={"allow_rounding": True})
    assert server.rows("SELECT unix_micros(at) FROM t") == [[1]]


def test_bounds_in_another_unit_than_the_filter(server):
    second = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    columns = {"id": [1], "at": pa.array([second], pa.timestamp("ms", "UTC"))}
    columns["small"] = pa.array([5], pa.int32())
    columns["d"] = pa.array([Decimal("1.50")], pa.decimal128(4, 2))
    write(server, "t/narrow.parquet", columns)
    wide = {"id": [2], "small": [2**40], "d": pa.array([Decimal("1.25")], pa.decimal128(20, 2))}
    write(server, "t/wide.parquet", wide)
    server.register("t", server.folder / "t")
    for condition in [
        "at < TIMESTAMP '2024-01-01 00:00:00.0005Z'",
        "at != TIMESTAMP '2024-01-01 00:00:00.0005Z'",
        "at > TIMESTAMP '2023-12-31 23:59:59.9995Z'",
        "d < 655.36",
        "small < 4294967296",
    ]:
        assert server.rows(f"SELECT min(id) FROM t WHERE {condition}") == [[1]], condition
    plan = server.explain("SELECT id FROM t WHERE at < TIMESTAMP '2025-01-01'")["spark"]["plan"]
    assert "LessThanOrEqual(at," in plan, plan


def test_statistics_that_the_writer_got_wrong(server):
    def claim_only_nulls(footer):
        chunk_metadata(footer)[0][12][1][3] = [I64, 2]

    register_table(server, {"x": [None, 3]}, claim_only_nulls)
    assert server.rows("SELECT x FROM t WHERE x = 3") == [[3]]


def test_averages_of_decimals_that_tie(server):
    value = "CAST(if(id < 500, id * 2 + 1, 0) / 100 AS DECIMAL(7, 2))"
    server.query(f"CREATE TABLE t AS SELECT id, {value} AS d FROM range(32 * 500)", engine="local")
    compare(server, "SELECT id % 500 AS id, avg(d) FROM t GROUP BY 1 ORDER BY id")


@pytest.mark.parametrize("kind", ["FLOAT", "DOUBLE"])
def test_a_float_is_read_two_subqueries_down(server, kind):
    inner = "SELECT count(*) FROM range(3) c WHERE c.id > b.id + a.x OR string(a.x) = '-0.0'"
    outer = f"SELECT id, CAST(t AS {kind}) x FROM VALUES (1, '0'), (2, '-0'), (3, '1.5') v(id, t)"
    sql = f"SELECT id, (SELECT max(({inner})) FROM range(3) b) FROM ({outer}) a ORDER BY id"
    assert server.rows(sql) == [[1, 2], [2, 3], [3, 1]]


def test_constants_and_patterns(server):
    texts = ["a special request", "request special", "specialrequest", "é_é", "", None]
    server.register("t", write(server, "t.parquet", {"id": range(len(texts)), "s": texts}))
    for pattern in ["%special%request%", "%special_request", "%é_é", "%é\\_é%", "%'%%"]:
        sql = "SELECT s LIKE :p, s NOT LIKE :p FROM t ORDER BY id"
        fields = {"params": {"p": pattern}}
        assert server.rows(sql, **fields) == server.rows(sql, engine="local", **fields)
    compare(server, "SELECT hex(s || CAST(X'FF' AS STRING)) FROM t ORDER BY id")


def test_json_tuple(server):
    texts = [
        '{"a": 1, "a": 2, "a": null}',
        """{"*": "star", " a": 1, "a?": 2, "a'": 3, "": 4, "a": [1.50, {"b" : "\\u00e9"}]}""",
        "{'a': 'tab\t', 'A': 1e2} and more",
        '{"a": 1, "b": {"c": }}',
        '{"a": 1, "b": NaN}',
        '[{"a": 1}]',
        "",
        None,
    ]
    columns = {"id": range(len(texts)), "j": texts, "k": ["a", None] * 4}
    server.register("t", write(server, "t.parquet", columns))
    keys = "'a', 'A', '*', ' a', 'a?', 'a\\'', '', k"
    compare(server, f"SELECT id, json_tuple(j, {keys}) FROM t ORDER BY id")


def test_many_files_that_several_jobs_declare_at_once(server):
    for number in range(40):
        write(server, f"t/{number}.csv", f"k\n{number}\n" if number else "")
    server.register("t", server.folder / "t")
    with ThreadPoolExecutor(QUERIES_AT_ONCE) as pool:
        sqls = ["SELECT sum(k) FROM t"] * QUERIES_AT_ONCE
        assert list(pool.map(lambda sql: server.for_thread().rows(sql), sqls)) == [[[780]]] * 4


def test_an_aggregate_is_narrowed_to_the_keys_of_a_join(server):
    rows = "SELECT nullif(id % 50000, 7) AS k, id AS v FROM range(1000000)"
    server.query(f"CREATE TABLE facts AS {rows}", engine="local")
    rows = "SELECT nullif(id DIV 2, 9) AS k, id FROM range(100000)"
    server.query(f"CREATE TABLE names AS {rows}", engine="local")
    server.create_index("i", "facts", ["k"], ["v"], num_buckets=2)
    names = "(SELECT * FROM names WHERE id < 40) n"
    sums = "(SELECT k, sum(v) AS total FROM facts GROUP BY k) s"
    for join, is_narrowed in [
        ("JOIN {} ON n.k = s.k", True),
        ("LEFT JOIN {} ON n.k = s.k", True),
        ("ANTI JOIN {} ON n.k = s.k AND total > 9500100", True),
        ("JOIN {} ON n.k <=> s.k", False),
        ("RIGHT JOIN {} ON n.k = s.k", False),
    ]:
        sql = f"SELECT count(*), sum(hash(*)) FROM {names} {join.format(sums)}"
        assert ("narrow_aggregates" in server.explain(sql)["rules"]) == is_narrowed, sql
        compare(server, sql)


TEXTS = {
    "typed.csv": '\ufeffid,s,d,t,z,x,b\r\n1,"a,""b""",2024-02-29,2024-02-29 01:02:03.5,'
    '2024-02-29T01:02:03+02:00,1.5e3,TRUE\r\n\r\n2,"",,,2024-02-29 01:02:03,NaN,false\n'
    '3, 5" nail ,,,,,\n4,,"2024-01-01",,,-0.0,',
    "repeated.csv": "name,city\nann,oslo\nname,city\n#bob,\\N\n",
    "blank.tsv": "a\tb\n1\tx\n\t\n2\t\n",
    "single.csv": "word\nx\n \ny\n",
    "single_null.csv": 'word\nx\n""\n"y"\n',
    "row_names.csv": '"a","b"\n"one",1,"x"\n"two",2,"y"\n',
    "trailing.tbl": "1|a|\n2|b|\n",
    "packed.csv.gz": gzip.compress(b"a,b\n1,x\n2,y\n"),
    "flat.jsonl": '{"a": 1, "s": "\\u00e9\\"\\n", "d": "2024-02-29", "a": 2}\n\n{}\n'
    '{"s": 1.50, "x": NaN, "a": null}\n{"s": "null", "x": 1e2, "other key": true}\n',
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_files(server, name):
    server.register("t", write(server, name, TEXTS[name]))
    compare(server, "SELECT *, count(*) OVER () FROM t")


@pytest.mark.parametrize("options", [{}, {"time_zone": "Europe/Paris"}, {"time_zone": "-08:00"}])
def test_times_that_name_no_zone(server, options):
    text = "t\n2024-03-31 02:30:00\n2024-10-27T02:30:00.5\n2024-01-31 12:00:00+05:00\n"
    server.register("t", write(server, "t.csv", text), options=options)
    for zone in ("UTC", "Europe/Paris"):
        sql, settings = "SELECT t FROM t ORDER BY t", {"time_zone": zone}
        ours = server.rows(sql, settings=settings, engine="local")
        assert server.rows(sql, settings=settings) == ours


def test_rows_that_spark_would_misread(server):
    options = {"null_value": "NA"}
    server.register("t", write(server, "t.csv", 'a,b\nNA,NA\n1,"NA"\n'), options=options)
    compare(server, "SELECT * FROM t")
    write(server, "t.csv", 'a,b\n1,"x\n2,y\n3,z"\n')
    assert "line break" in refusal(server, "SELECT count(*) FROM t")
    write(server, "t.csv", "a,b\n1.0,x\n")
    assert 'column "a"' in refusal(server, "SELECT a FROM t")
    server.register("n", write(server, "n.csv", "a\n2024-01-01 00:00:00.123456000\n"))
    compare(server, "SELECT a FROM n")
    write(server, "n.csv", "a\n2024-01-01 00:00:00.123456001\n")
    assert 'column "a"' in refusal(server, "SELECT a FROM n")
    server.register("j", write(server, "j.json", '{"a": 1}\n'))
    write(server, "j.json", '{"A": 1}\n')
    assert "letter case" in refusal(server, "SELECT a FROM j")
    write(server, "j.json", '{"a": 1} {"a": 2}\n')
    assert "one object" in refusal(server, "SELECT count(*) FROM j")


def test_values_that_java_treats_differently(server):
    columns = {"id": [1, 2, 3, 4], "s": ["a\nb", "axb", None, "a\u2028b"]}
    columns["d"] = [0.1 + 0.2, 1e10 / 3, None, 2e23]
    columns["f"] = pa.array([0.1, 1e10, None, 123456792.0], pa.float32())
    server.register("t", write(server, "t.parquet", columns))
    for item, named in [
        ("string(d)", "digits"),
        ("string(-f)", "digits"),
        ("string(array(d))", "digits"),
        ("to_json(struct(f))", "digits"),
        ("CAST(d AS DECIMAL(38, 2))", "digits"),
        ("format_string('%.1f', d)", "digits"),
    ]:
        compare(server, f"SELECT {item} FROM t WHERE id < 4 ORDER BY id")
        assert named in refusal(server, f"SELECT {item} FROM t")
    compare(server, "SELECT s RLIKE 'a.b', split(s || 'x', '.b') FROM t ORDER BY id")
    compare(server, "SELECT collect_set(id * 7919 % 101) FILTER (WHERE id > 2) FROM range(50)")
    compare(server, "SELECT collect_set(id * 7919 % 101) OVER () FROM range(50)")


def test_text_that_spark_reads_differently(server):
    columns = {"id": [1, 2, 3], "s": ["2020-01-02 12:30", None, " 12:30"]}
    columns["b"] = [b"a", None, b"\xff"]
    server.register("t", write(server, "t.parquet", columns))
    for item, named in [("TRY_CAST(s AS TIMESTAMP)", "no date"), ("string(b)", "UTF-8")]:
        compare(server, f"SELECT {item} FROM t WHERE id < 3 ORDER BY id")
        assert named in refusal(server, f"SELECT {item} FROM t")
    assert "letter z" in refusal(server, "SELECT try_to_timestamp(s, 'HH z') FROM t")
    assert "TINYINT" in refusal(server, "SELECT from_json(s, 'a TINYINT') FROM t")
    zoned = "from_json(s, 'a TIMESTAMP', map('timestampFormat', 'HH z'))"
    assert "zone" in refusal(server, f"SELECT {zoned} FROM t")
    options = "map('dateFormat', 'd/M/yyyy')"
    dated = f"""from_json('{{"a": "' || id || '/2/2020"}}', 'a DATE', {options})"""
    compare(server, f"SELECT {dated}, to_json({dated}, {options}) FROM t ORDER BY id")
    compare(server, r"SELECT try_to_timestamp(s, 'yyyy-MM-dd HH:mm[\'Z\']') FROM t ORDER BY id")
    assert "'epoch'" in refusal(server, "SELECT CAST('Epoch' AS DATE) FROM t")
    assert "'epoch'" in refusal(server, "SELECT to_timestamp_ntz('today') FROM t")
    assert "-0.0" in refusal(server, "SELECT transform_keys(map(id, 1), (k, v) -> -0D * k) FROM t")
    assert "each part" in refusal(server, "SELECT CAST(array(s) AS ARRAY<TIMESTAMP>) FROM t")
    assert "each part" in refusal(server, "SELECT CAST(struct(s) AS STRUCT<d DECIMAL>) FROM t")
    at, half = "2020-01-02 03:04", r'{"a": ["\ude00"]}'
    offsets = [at + end for end in ("", ":05Z", ":05.1+1:2", ":05 -0130", ":05+01:02:03", ":05-08")]
    objects = [r'{"a": "x\ud83d\ude00"}', '{"a": "1.5"}']
    repeats = ['{"a": 1, "a": 1.5, "b": [1], "b": ["x"]}', '{"a": 1, "a": null, "b": [], "b": [2]}']
    times = [f'{{"n": -123, "a": "{time}"}}' for time in offsets]
    cases = [
        ("from_json(s, 'a TIMESTAMP')", times, '{"a": "12:30"}', "no date"),
        ("from_json(s, 'a TIMESTAMP')", times, f'{{"a": "{at}:05+123"}}', "offset"),
        ("from_json(s, 'a DECIMAL')", [r'{"b": "Zo\u00eb"}'], r'{"a": "\u0661"}', "ASCII"),
        ("regexp_extract(s, '(?<!^).', 0)", ["ab"], "😀", "emoji"),
        (
            "try_to_timestamp(s, 'yyyy-MM-dd HH:mmXXX')",
            [at + "+01:00", "n/a"],
            at + "+0100",
            "offset",
        ),
        ("try_to_timestamp('2020', s)", ["yyyy", "yyyy['z']"], "yyyy[z]", "zone"),
        ("TRY_CAST(s AS TIMESTAMP)", offsets, at + ":05+123", "offset"),
        ("try_to_timestamp(s)", offsets, at + ":05+01:0203", "offset"),
        ("TRY_CAST(s AS DECIMAL(5, 1))", ["12", "é"], "١٢", "ASCII"),
        ("try_to_number(s, '99')", ["12", "é"], "١٢", "ASCII"),
        ("from_json(s, 'a DECIMAL(5, 1)')", objects, '{"a": "١٢"}', "ASCII"),
        ("from_json(s, 'a INT, b ARRAY<INT>')", repeats, half, "surrogate"),
        ("get_json_object(s, '$.a')", objects, r'{"a": "x\ud83dy"}', "surrogate"),
        ("json_tuple(s, 'a')", objects, half, "surrogate"),
        ("map_keys(map(double(nvl(s, '1')), -0D))", ["0", "-0.01"], "-0.0", "-0.0"),
        ("map_keys(map_from_entries(array((double(nvl(s, '1')), -0D))))", ["0"], "-0.0", "-0.0"),
        (
            "size(map_concat(map_from_arrays(array(double(nvl(s, '1'))), array(1))))",
            ["0"],
            "-0.0",
            "-0.0",
        ),
        (
            "regexp_replace(s, '(?<!b)x*', '-'), split(s, ' *,'), split(s, '')",
            ["a?é"],
            "a😀",
            "emoji",
        ),
        ("regexp_count(s, '^x*|b*$'), split(s, ' *,'), split(s, '')", ["a😀 ,b"], None, None),
    ]
    for number, (item, alike, differing, named) in enumerate(cases):
        columns = {"id": range(len(alike) + 2), "s": [differing, None, *alike]}
        server.register(f"t{number}", write(server, f"t{number}.parquet", columns))
        compare(server, f"SELECT id, {item} FROM t{number} WHERE id > 0 ORDER BY id")
        if named:
            assert named in refusal(server, f"SELECT {item} FROM t{number}")


@pytest.mark.skipif(not PUBLIC_DATA.exists(), reason="the public files are absent")
@pytest.mark.parametrize(
    "table, refused",
    [
        ("delta/simple_table_with_checkpoint", None),
        ("delta/delta-0.8.0-special-partition", None),
        ("delta/table-with-dv-small", "deleted rows"),
        ("delta/table_with_column_mapping", "mapped to other names"),
        ("iceberg/partition_timestamptz", None),
        ("iceberg/equality_deletes", "deleted rows"),
    ],
)
def test_tables_with_a_log(server, table, refused):
    schema = server.register("t", PUBLIC_DATA / table)["schema"]
    if refused:
        assert refused in refusal(server, "SELECT * FROM t")
        first, *others = (column["name"] for column in schema)
        server.create_index("i", "t", [first], others)
    assert compare(server, "SELECT * FROM t") == (["i"] if refused else [])


def test_rows_know_their_file(server):
    folder = server.folder / "named"
    folder.mkdir()
    for name in ("a.csv", "b c.csv", "d%.csv"):
        (folder / name).write_text("id\n1\n2\n")
    server.register("t", folder)
    compare(server, "SELECT input_file_name(), sum(id) FROM t GROUP BY 1")
    compare(server, "SELECT input_file_name(), id FROM t WHERE input_file_name() LIKE '% c.csv'")
