"""Parquet files on which readers have been known to go wrong, and files that must be refused."""

import math
import random
import struct
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakedex import Problem, Server
from parquet_tables import (
    BINARY, I32, I64, LIST, STRUCT, chunk_metadata, edit_footer, new_path, plain_table,
    query_bytes, query_table, register_table, thrift, with_footer,
)

SMALL_PAGES = {"data_page_size": 1, "write_batch_size": 2, "write_page_index": True}


@pytest.fixture(scope="module", params=["0", "64MB"])
def server(request):
    with Server("--cache", request.param) as running:
        yield running


def column(server, sql):
    return [row[0] for row in server.rows(sql)]


def matches(server, condition):
    return column(server, f"SELECT count(*) FROM t WHERE {condition}")[0]


def refusal(server, path, sql="SELECT * FROM t"):
    """The text of the 422 that registering or, with no path, reading gives."""
    with pytest.raises(Problem) as problem:
        if path:
            server.register("t", path)
        server.query(sql)
    assert problem.value.status == 422
    return str(problem.value)


def write_folder(server, *tables):
    folder = server.folder / uuid.uuid4().hex
    folder.mkdir()
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number:03}.parquet")
    return folder


def duckdb_file(server, select, options=""):
    path = new_path(server)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as peer:
        peer.sql(f"COPY ({select}) TO '{path}' (FORMAT parquet {options})")
    return path


@pytest.mark.parametrize("options", [{}, {"row_group_size": 2}, SMALL_PAGES])
def test_nan_lies_outside_the_bounds(server, options):
    register_table(server, {"x": [3.0, math.nan, 3.0]}, **options)
    for condition in ("x <> 3", "x > 10", "NOT (x < 10)"):
        assert matches(server, condition) == 1


def test_bounds_in_the_wrong_order(server):
    def only_old_fields(footer):
        bounds = [(struct.pack("<I", 4000000000), struct.pack("<I", 7)), ("aé".encode(), b"b")]
        for chunk, (low, high) in zip(chunk_metadata(footer), bounds):
            chunk[12][1] = {1: [BINARY, high], 2: [BINARY, low]}

    table = {"x": pa.array([0, 7, 4000000000], pa.uint32()), "s": ["az", "aé", "b"]}
    for edit in (None, only_old_fields):
        register_table(server, table, edit)
        for condition in ("x = 4000000000", "x = 0", "s = 'az'"):
            assert matches(server, condition) == 1

    def swap_bounds(footer):
        statistics = chunk_metadata(footer)[0][12][1]
        statistics[5], statistics[6] = statistics[6], statistics[5]

    register_table(server, {"x": [1, 5, 9]}, swap_bounds)
    assert matches(server, "x = 5") == 1

    def name_another_order(footer):
        chunk_metadata(footer)[0][12][1][5] = [BINARY, struct.pack("<q", 2)]
        footer[7][1][1][0] = {9: [STRUCT, {}]}

    register_table(server, {"x": [1, 5, 9]}, name_another_order)
    assert matches(server, "x = 5") == 1


def test_a_bound_is_not_a_value(server):
    def cut_or_drop(footer):
        first, second = chunk_metadata(footer)
        first[12][1] = {5: [BINARY, b"n"], 6: [BINARY, b"m"]}
        del second[12]

    table = {"s": ["mango", "melon", "apple", "kiwi"]}
    register_table(server, table, cut_or_drop, row_group_size=2)
    assert server.rows("SELECT min(s), max(s) FROM t") == [["apple", "melon"]]
    assert matches(server, "s = 'apple'") == 1


def test_an_absent_null_count_is_not_zero(server):
    for edit in (None, lambda footer: chunk_metadata(footer)[0][12][1].pop(3)):
        register_table(server, {"x": [None, 100]}, edit)
        assert matches(server, "x IS NULL") == matches(server, "x IS NOT NULL") == 1
        assert column(server, "SELECT x FROM t ORDER BY x NULLS FIRST LIMIT 1") == [None]


@pytest.mark.parametrize("page_bytes", [1, 8000])
@pytest.mark.parametrize(
    "kind", [pl.Int8, pl.Int64, pl.Float64, pl.String, pl.Decimal(9, 2), pl.Decimal(30, 2)], ids=str
)
def test_statistics_that_polars_gets_wrong(server, kind, page_bytes):
    """It counts a chunk's NULLs once for each page, and orders wide decimals as unsigned."""
    for values in ([None, 3], [None, 3, None, None, 4, 3], [-5, 9] * 2000 + [1, 2, 3] * 2000):
        path = new_path(server)
        frame = pl.DataFrame({"x": pl.Series(values).cast(kind)})
        frame.write_parquet(path, data_page_size=page_bytes)
        server.register("t", path)
        for value in set(values):
            literal = f"'{value}'" if kind == pl.String else value
            condition = "x IS NULL" if value is None else f"x = {literal}"
            assert matches(server, condition) == values.count(value)
        assert matches(server, "x IS NOT NULL") == len(values) - values.count(None)


@pytest.mark.parametrize("value", [7, "seven" * 2000, math.nan], ids=type)
def test_polars_counts_as_many_nulls_as_there_are_rows(server, value):
    """In a short last page, or in a chunk that has no bounds to contradict it."""
    for count in (2, 3, 4, 5, 17, 40):
        for page_bytes in (1, 16):
            path = new_path(server)
            frame = pl.DataFrame({"x": [None] + [value] * (count - 1)})
            frame.write_parquet(path, data_page_size=page_bytes)
            server.register("t", path)
            assert matches(server, "x IS NOT NULL") == count - 1


@pytest.mark.parametrize(
    "writer, trusts_count, trusts_bounds",
    [
        ("parquet-cpp version 1.5.1-SNAPSHOT", False, True),
        ("parquet-cpp-arrow version 5.0.0", False, True),
        ("parquet-cpp-arrow version 10.0.1", False, False),
        ("parquet-cpp-arrow version 11.0.0", True, True),
        ("parquet-mr version 1.8.1 (build 4aba4dae)", False, True),
        ("parquet-mr version 1.10.1 (build a89df8f9)", True, True),
        ("Arrow2 - Native Rust implementation of Arrow", False, False),
    ],
)
def test_statistics_of_writers_with_known_faults(server, writer, trusts_count, trusts_bounds):
    def describe_only_the_first_row(footer):
        footer[6] = [BINARY, writer.encode()]
        chunk_metadata(footer)[0][12][1] = {3: [I64, 0], 5: [BINARY, b"a"], 6: [BINARY, b"a"]}

    for condition, is_trusted in (("s IS NULL", trusts_count), ("s = 'z'", trusts_bounds)):
        register_table(server, {"s": ["a", None, "z"]}, describe_only_the_first_row)
        assert matches(server, condition) == (0 if is_trusted else 1)


def test_bloom_filters_hash_the_stored_bytes(server):
    number = "(range % 3 * 5)"
    path = duckdb_file(server, f"""
        SELECT {number}::TINYINT a, {number}::DECIMAL(19, 2) b, {number}::UBIGINT c,
               {number}::DECIMAL(4, 1) d, {number}::VARCHAR e, -({number}::DOUBLE) f,
               -({number}::FLOAT) g FROM range(30000)""")
    server.register("t", path)
    for condition in ("a = 5", "b = 5", "c = 5", "d = 5", "e = '5'", "f = 0.0", "g = 0", "g = -5"):
        assert matches(server, condition) == 10000
    server.register("t", path, schema=[{"name": "d", "type": "DECIMAL(20,4)"}])
    assert matches(server, "d = 5") == 10000
    absent = server.query("SELECT d FROM t WHERE d = 7")
    assert absent["rows"] == []
    if server.flags[:2] == ["--cache", "0"]:
        assert absent["stats"]["rows_scanned"] == 0


def test_bounds_under_a_function(server):
    register_table(server, {"x": [-5, 0, 5]})
    assert column(server, "SELECT x FROM t WHERE abs(x) < 1") == [0]
    assert column(server, "SELECT x FROM t WHERE 10 - x > 12") == [-5]


def test_files_that_disagree(server):
    server.register("t", write_folder(
        server,
        {"a": pa.array([1], "int32"), "b": [Decimal("1.0")], "s": [{"p": 1.5}]},
        {"B": [Decimal("2.25")], "A": [2**40], "s": [{"q": "x", "P": 7}], "c": [True]},
    ))
    assert server.query("SELECT * FROM t ORDER BY a", exact=True)["rows"] == [
        [1, Decimal("1.00"), {"p": Decimal("1.5"), "q": None}, None],
        [2**40, Decimal("2.25"), {"p": 7, "q": "x"}, True],
    ]
    for condition in ("a = 1", "b = 1", "c IS NULL", "s.q = 'x'"):
        assert matches(server, condition) == 1


def test_types_that_cannot_merge_name_the_file(server):
    text = refusal(server, write_folder(server, *32 * [{"a": [1]}], {"a": ["one"]}))
    assert "032.parquet" in text and "STRING" in text and "BIGINT" in text


@pytest.mark.parametrize("later", [[2**40], ["one"], [1.5], [[1]]])
def test_a_later_file_that_does_not_fit(server, later):
    folder = write_folder(server, {"a": pa.array([1], "int32")})
    server.register("t", folder)
    pq.write_table(pa.table({"a": [2], "new": [0]}), folder / "fits.parquet")
    reply = server.query("SELECT sum(a) FROM t")
    assert reply["rows"] == [[3]] and "new" in str(reply["stats"]["unknown_columns"])
    pq.write_table(pa.table({"a": later}), folder / "later.parquet")
    text = refusal(server, None)
    assert "later.parquet" in text and "PUT" in text


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("encodings", [None, {"n": "DELTA_BINARY_PACKED", "s": "DELTA_BYTE_ARRAY"}])
def test_pages_with_no_values(server, version, encodings):
    table = {"n": [1, 2, None, None, 5, 6], "s": ["a", "b", None, None, "e", "f"]}
    register_table(server, table, data_page_version=version, use_dictionary=not encodings,
                   column_encoding=encodings, max_rows_per_page=2, **SMALL_PAGES)
    assert query_table(server, "SELECT * FROM t").to_pydict() == table
    assert column(server, "SELECT s FROM t WHERE n = 5") == ["e"]


def test_pages_that_differ_within_a_chunk(server):
    """pyarrow leaves a version 2 page uncompressed if the codec doesn't shrink it."""
    chance = random.Random(1)
    table = {"b": 900 * [b"a"] + [chance.randbytes(300) for _ in range(2000)] + 900 * [bytes(99)]}
    table["n"] = 900 * [0] + [chance.getrandbits(64) - 2**63 for _ in range(2000)] + 900 * [1]
    register_table(server, table, compression="zstd", data_page_version="2.0", data_page_size=999,
                   write_batch_size=50, dictionary_pagesize_limit=2000)
    assert query_table(server, "SELECT * FROM t").to_pydict() == table


def test_a_row_group_shared_between_threads(server):
    count = 300000
    table = {"n": range(count), "l": [[n] * (n % 3) for n in range(count)]}
    for has_index in (False, True):
        register_table(server, table, write_page_index=has_index)
        assert query_table(server, "SELECT * FROM t").equals(pa.table(table))
        assert column(server, "SELECT l FROM t WHERE n = 250001") == [[250001, 250001]]


def test_uuids_intervals_and_times(server):
    identifier = str(uuid.UUID(int=2**127 + 12345))
    server.register("t", duckdb_file(
        server, f"SELECT '{identifier}'::UUID u, INTERVAL '2 days 3 hours' i, TIME '10:30:00' c"))
    assert matches(server, f"u = '{identifier}' AND i = INTERVAL '2 03' DAY TO HOUR") == 1
    assert matches(server, "c = INTERVAL '10:30' HOUR TO MINUTE") == 1
    months = duckdb_file(server, "SELECT INTERVAL 14 MONTH i")
    assert "YEAR TO MONTH" in refusal(server, months)
    server.register("t", months, schema=[{"name": "i", "type": "INTERVAL YEAR TO MONTH"}])
    assert matches(server, "i = INTERVAL '1-2' YEAR TO MONTH") == 1


def test_nanoseconds(server):
    path = register_table(server, {"x": pa.array([-1, 1999], pa.timestamp("ns"))})
    assert "BIGINT" in server.call("GET", "/v1/datasets/t")["schema"][0]["note"]
    for sql in ("SELECT x FROM t", "SELECT count(*) FROM t WHERE x <= '1970-01-01 0:0:0.000001'"):
        assert "has nanoseconds" in refusal(server, path, sql)
    server.register("t", path, options={"allow_rounding": True})
    assert plain_table(query_table(server, "SELECT x FROM t")) == {"x": [-1, 1]}
    server.register("t", path, schema=[{"name": "x", "type": "BIGINT"}])
    assert column(server, "SELECT x FROM t") == [-1, 1999]
    for options in ({}, {"use_deprecated_int96_timestamps": True}):
        register_table(server, {"x": pa.array([-1000, 2000], pa.timestamp("ns"))}, **options)
        assert plain_table(query_table(server, "SELECT x FROM t")) == {"x": [-1, 2]}
        path = register_table(server, {"x": pa.array([2001], pa.timestamp("ns"))}, **options)
        assert "has nanoseconds" in refusal(server, path)


@pytest.mark.parametrize("name, wrapped", [("array", True), ("l_tuple", True), ("bag", False)])
def test_older_list_layouts(server, name, wrapped):
    def rename(footer):
        footer[2][1][1][2][4][1] = name.encode()

    register_table(server, {"l": [[1, None], [], None]}, rename)
    first = [{"element": 1}, {"element": None}] if wrapped else [1, None]
    assert column(server, "SELECT l FROM t") == [first, [], None]


def test_levels_in_the_oldest_packing(server):
    body = bytes([0b10110000]) + struct.pack("<3i", 7, 8, 9)
    page = {1: [I32, 5], 2: [I32, 0], 3: [I32, 4], 4: [I32, 4]}
    size = [I32, len(body)]
    data = thrift(STRUCT, {1: [I32, 0], 2: size, 3: size, 5: [STRUCT, page]}) + body
    chunk = {1: [I32, 1], 4: [I32, 0], 5: [I64, 5], 7: [I64, len(data)], 9: [I64, 4]}
    group = {1: [LIST, [STRUCT, [{3: [STRUCT, chunk]}]]], 3: [I64, 5]}
    schema = [{4: [BINARY, b"root"], 5: [I32, 1]}, {1: [I32, 1], 3: [I32, 1], 4: [BINARY, b"x"]}]
    path = new_path(server)
    footer = {2: [LIST, [STRUCT, schema]], 4: [LIST, [STRUCT, [group]]]}
    path.write_bytes(with_footer(b"PAR1" + data, footer))
    server.register("t", path)
    assert column(server, "SELECT x FROM t") == [7, None, 8, 9, None]


@pytest.mark.parametrize("use_dictionary", [False, True])
@pytest.mark.parametrize("texts", [[b"fine", b"caf\xe9"], [b"a\xc3", b"b" * 0xA9]])
def test_strings_that_are_not_utf8(server, use_dictionary, texts):
    strings = pa.array(texts).view(pa.string())
    path = register_table(server, {"s": strings}, use_dictionary=use_dictionary)
    text = refusal(server, None)
    assert path.name in text and "UTF-8" in text and "BINARY" in text
    server.register("t", path, schema=[{"name": "s", "type": "BINARY"}])
    assert query_table(server, "SELECT s FROM t")["s"].to_pylist() == texts


@pytest.mark.parametrize("encoding", ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"])
def test_a_character_split_between_strings(server, encoding):
    options = {"use_dictionary": False, "column_encoding": encoding}
    register_table(server, {"s": ["é", "", "aé"]}, **options)
    assert column(server, "SELECT s FROM t") == ["é", "", "aé"]
    for texts in ([b"a\xc3", b"\xa9b"], [b"a\xc3", b"", b"\xa9"], [b"a", b"\xff"]):
        register_table(server, {"s": pa.array(texts).view(pa.string())}, **options)
        assert "UTF-8" in refusal(server, None)


@pytest.mark.parametrize("winner", [0, 2500, 30000, 99997])
def test_a_few_rows_of_large_pages(server, winner):
    """Pages are expanded as far as the rows seem to lie, but here the long strings come first."""
    select = f"""SELECT i, if(i BETWEEN {winner} AND {winner} + 2, -1, (hash(i) % 9999)::INT) AS k,
                 repeat(i::STRING, if(i < 3000, 200, 1)) AS s, nullif(i, 2501) AS n, i / 7 AS d
                 FROM range(100000) t(i)"""
    server.register("t", duckdb_file(server, select))
    expected = [[i, -1, str(i) * (200 if i < 3000 else 1), None if i == 2501 else i, i / 7]
                for i in range(winner, winner + 3)]
    assert server.rows("SELECT * FROM t ORDER BY k LIMIT 3") == expected


@pytest.mark.parametrize("ties", [1, 3, 40, 2000])
def test_later_keys_settle_ties_of_a_top_n(server, ties):
    select = f"""SELECT i, if(i % 37 = 0 AND i < 37 * {ties}, -1, i * 7919 % 100003) AS k,
                 i + 1 AS a, i + 2 AS b, i + 3 AS c FROM range(100000) t(i)"""
    path = duckdb_file(server, select, ", ROW_GROUP_SIZE 10000")
    server.register("t", path)
    table = sorted(pq.read_table(path).to_pylist(), key=lambda row: (row["k"], -row["i"]))
    expected = [list(row.values()) for row in table[:3]]
    assert server.rows("SELECT * FROM t ORDER BY k, i DESC LIMIT 3") == expected


@pytest.mark.parametrize("order, first", [
    ("x DESC", "NaN"), ("x", None), ("x NULLS LAST", -1.0), ("x DESC NULLS FIRST", None)])
def test_a_cut_off_skips_no_nan_or_null(server, order, first):
    values = [-1.0, 99.0] + [5.0] * 38
    values[25], values[35] = math.nan, None
    register_table(server, {"x": values}, row_group_size=4)
    assert column(server, f"SELECT x FROM t ORDER BY {order} LIMIT 1") == [first]


def test_extremes_of_the_used_dictionary_entries(server):
    words = [None if i % 5 == 0 else f"word number {i % 50:02}" for i in range(9000)]
    numbers = [None if i % 5 == 0 else i % 50 for i in range(9000)]
    register_table(server, {"w": words, "n": numbers, "k": [i % 50 for i in range(9000)]})
    sql = "SELECT min(w), max(w), min(n), max(n) FROM t WHERE "
    expected = ["word number 11", "word number 39", 11, 39]
    assert server.rows(sql + "k BETWEEN 10 AND 40") == [expected]
    assert server.rows(sql + "k % 5 = 0") == [[None] * 4]


def test_encrypted_files(server):
    path = register_table(server, {"x": [1]})
    whole = path.read_bytes()
    edit_footer(path, lambda footer: footer.update({8: [STRUCT, {1: [STRUCT, {}]}]}))
    assert "is encrypted" in refusal(server, path)
    path.write_bytes(b"PARE" + whole[4:-4] + b"PARE")
    assert "is encrypted" in refusal(server, path)


def test_names_that_differ_only_in_case(server):
    path = write_folder(server, {"a": [1], "A": [2], "b": [3]})
    assert "letter case" in refusal(server, path)
    server.register("t", path, schema=[{"name": "b", "type": "INT"}])
    assert column(server, "SELECT * FROM t") == [3]


def test_damaged_files_are_named(server):
    table = {"n": range(3000), "s": [f"text {n}" for n in range(3000)]}
    path = register_table(server, table, write_page_checksum=True)
    whole = path.read_bytes()
    damages = [whole[:length] for length in (1, 11, 1000, len(whole) - 1)]
    damages += [whole[:-8] + b"\xff\xff\xff\x7fPAR1", whole[:4] + bytes(50) + whole[54:]]
    damages += [whole[:5000] + b"damage" + whole[5006:], whole[:100] + whole[9000:]]
    for damaged in damages:
        path.write_bytes(damaged)
        assert path.name in refusal(server, path)
    for field, value in [(5, 2**40), (7, 2**40), (11, 2**40), (4, 3), (1, 5)]:
        path.write_bytes(whole)
        edit_footer(path, lambda footer: chunk_metadata(footer)[0][field].__setitem__(1, value))
        assert path.name in refusal(server, path)


def test_types_with_no_values_are_written(server):
    sql = "SELECT NULL n, array() a, array(NULL) b, map() m, named_struct('x', NULL) s"
    expected = {"n": [None], "a": [[]], "b": [[None]], "m": [[]], "s": [{"x": None}]}
    assert plain_table(query_table(server, sql)) == expected
    path = new_path(server)
    path.write_bytes(query_bytes(server, sql))
    server.register("t", path)
    assert server.rows("SELECT * FROM t") == [[None, [], [None], {}, {"x": None}]]


def test_local_timestamps_have_both_annotations(server):
    path = new_path(server)
    path.write_bytes(query_bytes(server, "SELECT TIMESTAMP_NTZ '2020-01-02 03:04:05' t"))
    leaves = f"SELECT converted_type FROM parquet_schema('{path}') WHERE name = 't'"
    assert duckdb.sql(leaves).fetchall() == [("TIMESTAMP_MICROS",)]
    assert pq.read_schema(path).types == [pa.timestamp("us")]
    assert duckdb.sql(f"SELECT typeof(t) FROM '{path}'").fetchall() == [("TIMESTAMP",)]


SPARK = "org.apache.spark."


@pytest.mark.parametrize(
    "marks, root, expected",
    [
        ({}, "schema", "0000-12-30"),
        ({SPARK + "version": "3.5.1"}, "schema", "0000-12-30"),
        ({SPARK + "version": "2.4.8"}, "schema", "0001-01-01"),
        ({SPARK + "version": "3.5.1", SPARK + "legacyDateTime": ""}, "schema", "0001-01-01"),
        ({"writer.date.proleptic": "false"}, "hive_schema", "0001-01-01"),
        ({"writer.date.proleptic": "true"}, "hive_schema", "0000-12-30"),
        ({}, "hive_schema", None),
    ],
)
def test_the_julian_calendar(server, marks, root, expected):
    def mark(footer):
        pairs = [{1: [BINARY, k.encode()], 2: [BINARY, v.encode()]} for k, v in marks.items()]
        footer[5] = [LIST, [STRUCT, pairs]]
        footer[2][1][1][0][4][1] = root.encode()

    # The Julian 0001-01-01 is Julian day number 1721424, and 1970-01-01 is 2440588.
    register_table(server, {"d": pa.array([1721424 - 2440588, 0], pa.date32())}, mark)
    if expected:
        assert column(server, "SELECT string(d) FROM t") == [expected, "1970-01-01"]
        assert matches(server, f"d = DATE'{expected}'") == 1
    else:
        assert "Julian" in refusal(server, None)


@pytest.mark.parametrize("compression", ["snappy", "zstd", "none"])
@pytest.mark.parametrize("page_bytes", [100_000, 10**8])
def test_a_lone_row_group_whose_columns_are_expanded_side_by_side(server, compression, page_bytes):
    draw = random.Random(7)
    rows = [
        [i, draw.getrandbits(60), f"{draw.getrandbits(90):x}" if i % 7 else None, draw.random()]
        for i in range(60_000)
    ]
    table = dict(zip(("k", "n", "s", "x"), zip(*rows)))
    path = register_table(
        server, table, compression=compression, data_page_size=page_bytes,
        use_dictionary=["n"], write_page_checksum=True,
    )
    assert server.rows("SELECT * FROM t WHERE k = 41234") == [rows[41234]]
    assert server.rows("SELECT * FROM t ORDER BY x LIMIT 3") == sorted(rows, key=lambda r: r[3])[:3]
    assert server.rows("SELECT * FROM t") == rows

    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(0).column(2).data_page_offset + 1000] ^= 1
    damaged = new_path(server)
    damaged.write_bytes(content)
    assert "checksum" in refusal(server, damaged)
    assert server.rows("SELECT n, x FROM t WHERE k = 3") == [rows[3][1::2]]
