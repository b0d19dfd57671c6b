"""Generated tables that pyarrow, DuckDB and polars write read back equal, and they read ours."""

import io
import os
import random
from decimal import Context, Decimal

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lakedex import Server
from parquet_tables import new_path, plain_table, query_bytes, query_table

EXAMPLES = settings(
    max_examples=int(os.environ.get("EXAMPLES", 20)),
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
CODECS = ["snappy", "zstd", "gzip", "brotli", "lz4"]
INTEGERS = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
TIMESTAMPS = [pa.timestamp(unit, zone) for unit in ("ms", "us", "ns") for zone in (None, "UTC")]
DECIMALS = [pa.decimal128(*size) for size in [(1, 0), (9, 2), (10, 10), (18, 3), (19, 2), (38, 9)]]
COMMON_TYPES = INTEGERS + TIMESTAMPS + DECIMALS + 3 * [pa.string()]
COMMON_TYPES += [pa.bool_(), pa.float32(), pa.float64(), pa.binary(), pa.date32(), pa.time64("us")]
ARROW_TYPES = [pa.float16(), pa.binary(3), pa.binary(20), pa.time32("ms"), pa.time64("ns")]


@pytest.fixture(scope="module")
def server():
    with Server("--cache", 0) as running:
        yield running


def types(leaves, maps=True):
    def nest(inner):
        fields = st.lists(inner, min_size=1, max_size=3)
        structs = fields.map(lambda kinds: pa.struct(zip("abc", kinds)))
        choices = inner.map(pa.list_) | structs
        return choices | inner.map(lambda kind: pa.map_(pa.string(), kind)) if maps else choices

    return st.sampled_from(leaves) | st.recursive(st.sampled_from(leaves), nest, max_leaves=4)


def values(kind):
    if pa.types.is_map(kind):
        return st.dictionaries(st.text(), optional(kind.item_type), max_size=3).map(
            lambda entries: list(entries.items())
        )
    if pa.types.is_list(kind):
        return st.lists(optional(kind.value_type), max_size=4)
    if pa.types.is_struct(kind):
        return st.fixed_dictionaries({field.name: optional(field.type) for field in kind})
    if pa.types.is_integer(kind):
        low = 0 if pa.types.is_unsigned_integer(kind) else -(2 ** (kind.bit_width - 1))
        return st.integers(low, low + 2**kind.bit_width - 1)
    if pa.types.is_decimal(kind):
        digits = st.integers(1 - 10**kind.precision, 10**kind.precision - 1)
        return digits.map(lambda number: Decimal(number).scaleb(-kind.scale, Context(prec=38)))
    if pa.types.is_floating(kind):
        return st.floats(width=kind.bit_width)
    if pa.types.is_timestamp(kind):
        # DuckDB writes zoned nanoseconds as microseconds, rounded its own way.
        step = 1000 if kind == pa.timestamp("ns", "UTC") else 1
        return st.integers(-(10**13), 10**13).map(lambda number: number * step)
    if pa.types.is_temporal(kind):
        return st.integers(-700000, 700000) if kind == pa.date32() else st.integers(0, 86399999)
    if pa.types.is_fixed_size_binary(kind):
        return st.binary(min_size=kind.byte_width, max_size=kind.byte_width)
    texts = st.text() | st.text(max_size=5).map(lambda text: text * 60)
    return {pa.bool_(): st.booleans(), pa.binary(): st.binary(), pa.string(): texts}[kind]


def optional(kind):
    return st.one_of(st.none(), values(kind), values(kind))


@st.composite
def tables(draw, kinds):
    """Drawn values, repeated at random or in runs to fill several pages and batches."""
    row_count = draw(st.sampled_from([0, 1, 9, 70, 70, 2500]))
    chance = random.Random(draw(st.integers(0, 999)))
    columns = {"id": pa.array(range(row_count), pa.int32())}
    for name in "xyz":
        kind = draw(kinds)
        pool = pa.array(draw(st.lists(optional(kind), min_size=1, max_size=12)), kind)
        picks = chance.choices(range(len(pool)), k=row_count)
        picks = sorted(picks) if draw(st.booleans()) else picks
        columns[name] = pool.take(pa.array(picks, "int32"))
    return pa.table(columns)


def check_file(server, path, expected):
    """Reads it whole and through filters that leave gaps. Gives our copy of it."""
    server.register("t", path, options={"allow_rounding": True})
    copy = query_bytes(server, "SELECT * FROM t")
    assert plain_table(pq.read_table(io.BytesIO(copy))) == expected
    for step in (3, 83):
        ours = plain_table(query_table(server, f"SELECT * FROM t WHERE id % {step} = 0"))
        assert ours == {name: column[::step] for name, column in expected.items()}
    return copy


def check_pruning(server, table):
    """A value that is there is found, whatever the statistics and bloom filters say."""
    for name in "xyz":
        kind, column = table[name].type, table[name].drop_null()
        is_exact = pa.types.is_integer(kind) or pa.types.is_decimal(kind) or kind == pa.string()
        if is_exact and len(column):
            value = column[len(column) // 2].as_py()
            text = f"{value:f}" if isinstance(value, Decimal) else str(value)
            found = server.rows(f"SELECT count(*) FROM t WHERE {name} = ?", params=[text])
            assert found == [[column.to_pylist().count(value)]]
        nulls = server.rows(f"SELECT count(*) FROM t WHERE {name} IS NULL")
        assert nulls == [[table[name].null_count]]


ENCODINGS = {
    "BOOLEAN": ["RLE"],
    "INT32": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["BYTE_STREAM_SPLIT"],
    "DOUBLE": ["BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}
ARROW_OPTIONS = st.fixed_dictionaries({
    "compression": st.sampled_from(["none", *CODECS]),
    "data_page_version": st.sampled_from(["1.0", "2.0"]),
    "data_page_size": st.sampled_from([1, 200, 1 << 20]),
    "write_batch_size": st.sampled_from([7, 1024]),
    "row_group_size": st.sampled_from([1000, 1 << 20]),
    "dictionary_pagesize_limit": st.sampled_from([16, 1 << 20]),
    "write_statistics": st.booleans(),
    "write_page_index": st.booleans(),
    "write_page_checksum": st.booleans(),
    "store_decimal_as_integer": st.booleans(),
    "use_compliant_nested_type": st.booleans(),
})


@EXAMPLES
@given(tables(types(COMMON_TYPES + ARROW_TYPES)), ARROW_OPTIONS, st.data())
def test_pyarrow_files(server, table, options, data):
    path = new_path(server)
    pq.write_table(table, path, **options)
    if data.draw(st.booleans()):
        encodings = {
            leaf.path: data.draw(st.sampled_from([*ENCODINGS[leaf.physical_type], "PLAIN"]))
            for leaf in pq.ParquetFile(path).schema
        }
        pq.write_table(table, path, use_dictionary=False, column_encoding=encodings, **options)
    check_file(server, path, plain_table(table))
    check_pruning(server, table)


@EXAMPLES
@given(tables(types(COMMON_TYPES)), st.sampled_from(["uncompressed", *CODECS]),
       st.sampled_from(["V1", "V2"]), st.sampled_from([0, 3, 10000]))
def test_duckdb_files(server, table, codec, version, dictionary_limit):
    path, expected = new_path(server), plain_table(table)
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as peer:
        peer.register("source", table)
        peer.sql(f"COPY source TO '{path}' (COMPRESSION {codec}, PARQUET_VERSION {version}, "
                 f"DICTIONARY_SIZE_LIMIT {dictionary_limit})")
        copy = new_path(server)
        copy.write_bytes(check_file(server, path, expected))
        assert plain_table(peer.read_parquet(str(copy)).to_arrow_table()) == expected
    check_pruning(server, table)


@EXAMPLES
@given(tables(types(COMMON_TYPES, maps=False)), st.sampled_from(["uncompressed", *CODECS]),
       st.sampled_from([100, 1 << 20]))
def test_polars_files(server, table, codec, page_bytes):
    path, expected = new_path(server), plain_table(table)
    polars.from_arrow(table).write_parquet(path, compression=codec, data_page_size=page_bytes)
    copy = check_file(server, path, expected)
    assert plain_table(polars.read_parquet(copy).to_arrow()) == expected
    check_pruning(server, table)
