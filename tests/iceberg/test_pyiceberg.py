"""Tables that pyiceberg writes and changes read as its own scans do, at every snapshot."""

import json
import os
import random
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import iceberg_tables
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakedex import Server
from object_store import KEY, REGION, SECRET, Minio
from pyiceberg import transforms, types
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable

pytestmark = pytest.mark.filterwarnings("ignore")

# Keeps pyarrow's S3 client from asking a cloud's metadata service for settings.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
WORDS = [
    "",
    "a",
    "ice",
    "iceberg",
    "a/b=c%41",
    "ü ß",
    "日本語のとても長い文字列がここにあります。続き",
    "😀",
]
SCHEMA = Schema(
    types.NestedField(1, "id", types.LongType(), required=True),
    types.NestedField(2, "n", types.IntegerType()),
    types.NestedField(3, "word", types.StringType()),
    types.NestedField(4, "moment", types.TimestamptzType()),
    types.NestedField(5, "day", types.DateType()),
    types.NestedField(6, "price", types.DecimalType(9, 2)),
    types.NestedField(7, "ratio", types.FloatType()),
    types.NestedField(8, "flag", types.BooleanType()),
    types.NestedField(9, "data", types.BinaryType()),
    types.NestedField(10, "wall", types.TimestampType()),
    types.NestedField(11, "big", types.DecimalType(30, 4)),
)
VALUES = {
    types.IntegerType: lambda r: r.randrange(-40, 40),
    types.LongType: lambda r: r.randrange(-40, 40),
    types.StringType: lambda r: r.choice(WORDS),
    types.TimestamptzType: lambda r: (
        EPOCH
        + timedelta(days=r.choice([-366, -365, -31, 0, 59]), microseconds=r.choice([-1, 0, 3600e6]))
    ),
    types.TimestampType: lambda r: datetime(1970, 1, 1) + timedelta(hours=r.randrange(-4, 4)),
    types.DateType: lambda r: date(1970, 1, 1) + timedelta(r.choice([-366, -32, -1, 0, 31, 20000])),
    types.DecimalType: lambda r: Decimal(r.choice([-129, -128, -1, 0, 128, 1420, 10**7])) / 100,
    types.FloatType: lambda r: r.randrange(-4, 4) / 4,
    types.DoubleType: lambda r: r.randrange(-4, 4) / 4,
    types.BooleanType: lambda r: r.random() < 0.5,
    types.BinaryType: lambda r: r.choice([b"", b"\0", b"\xff\xff\xff", b"abcde"]),
}
INDEXES = {
    "covering": {"indexed_columns": ["id"], "included_columns": ["day", "flag"]},
    "zorder": {"indexed_columns": ["id", "day"], "included_columns": ["flag"]},
    "skipping": {"sketches": [{"type": "bloom", "expression": "id"}]},
    "lookup": {"indexed_columns": ["id"]},
}


@pytest.fixture(autouse=True)
def transform_row_by_row(monkeypatch):
    """pyiceberg partitions with a Rust library that conda-forge lacks, but has each in Python."""

    def over_arrays(transform, source):
        one = transform.transform(source)

        def apply(array):
            if isinstance(transform, transforms.TruncateTransform):
                return pa.array(map(one, array.to_pylist()), array.type)
            return pa.array(map(one, array.to_pylist()), pa.int32())

        return apply

    for name in ("Bucket", "Truncate", "Year", "Month", "Day", "Hour"):
        monkeypatch.setattr(
            getattr(transforms, f"{name}Transform"), "pyarrow_transform", over_arrays
        )


@pytest.fixture(scope="module")
def server():
    with Server("--cache", 0) as server:
        yield server


def create(server, schema=SCHEMA, spec=(), warehouse=None, access=None, **properties):
    catalog = SqlCatalog(
        "test",
        uri=f"sqlite:///{server.folder}/{uuid.uuid4()}.sqlite",
        warehouse=warehouse or f"file://{server.folder}",
        **access or {},
    )
    catalog.create_namespace("db")
    fields = [
        PartitionField(schema.find_field(name).field_id, 1000 + i, transform, f"p{i}")
        for i, (name, transform) in enumerate(spec)
    ]
    table = catalog.create_table(
        f"db.t{uuid.uuid4().hex}",
        schema,
        partition_spec=PartitionSpec(*fields),
        properties={name.replace("_", "-"): value for name, value in properties.items()},
    )
    server.request("DELETE", "/v1/datasets/t?cascade=true")
    server.register("t", table.location().removeprefix("file://"))
    return table


def make_rows(table, chance, ids):
    def value(field):
        return None if chance.random() < 0.1 else VALUES[type(field.field_type)](chance)

    fields = table.schema().fields
    rows = [{field.name: value(field) for field in fields} | {"id": key} for key in ids]
    return pa.Table.from_pylist(rows, table.schema().as_arrow())


def bag(table):
    return Counter(json.dumps(row, default=str) for row in table.to_pylist())


def ours(server, sql, **fields):
    reply = server.request("POST", "/v1/queries?format=parquet", {"sql": sql, **fields})
    assert reply.status == 200, reply.text
    return pq.read_table(pa.BufferReader(reply.content))


def check_present(server, table):
    expected = table.scan().to_arrow()
    assert bag(ours(server, "SELECT * FROM t")) == bag(expected)
    return expected.to_pylist()


def check_history(server, table):
    check_present(server, table)
    for entry in table.history():
        expected = bag(table.scan(snapshot_id=entry.snapshot_id).to_arrow())
        assert bag(ours(server, f"SELECT * FROM t VERSION AS OF {entry.snapshot_id}")) == expected
        moment = EPOCH + timedelta(milliseconds=entry.timestamp_ms)
        if table.snapshot_as_of_timestamp(entry.timestamp_ms).snapshot_id == entry.snapshot_id:
            assert bag(ours(server, f"SELECT * FROM t TIMESTAMP AS OF '{moment}'")) == expected


def literal(value):
    if isinstance(value, datetime):
        return f"TIMESTAMP{'' if value.tzinfo else '_NTZ'} '{value}'"
    if isinstance(value, date):
        return f"DATE '{value}'"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return repr(value) if isinstance(value, str) else str(value)


def check_filters(server, rows, column):
    """Gives the fewest files that a search for one value read."""
    fewest = float("inf")
    tests = {"=": lambda a, b: a == b, "<=": lambda a, b: a <= b, ">=": lambda a, b: a >= b}
    for value in {row[column] for row in rows} - {None}:
        for operator, passes in tests.items():
            reply = server.query(f"SELECT id FROM t WHERE {column} {operator} {literal(value)}")
            expected = [
                [r["id"]] for r in rows if r[column] is not None and passes(r[column], value)
            ]
            assert sorted(reply["rows"]) == sorted(expected), (column, operator, value)
            fewest = min(fewest, reply["stats"]["files_scanned"])
    nulls = sum(row[column] is None for row in rows)
    assert server.rows(f"SELECT count(*) FROM t WHERE {column} IS NULL") == [[nulls]]
    return fewest


def changes(table, chance, size):
    """Changes the table in every way that pyiceberg can, and yields after each."""
    ids = iter(chance.sample(range(10 * size), 10 * size))

    def fresh(count):
        return make_rows(table, chance, [next(ids) for _ in range(count)])

    for _ in range(3):
        table.append(fresh(size))
    yield
    table.append(fresh(20))
    yield
    table.delete("n = 7 AND flag = true")
    yield
    some = table.scan(limit=5).to_arrow()["id"].to_pylist()
    table.upsert(make_rows(table, chance, [*some, next(ids)]), join_cols=["id"])
    yield
    with table.update_schema() as update:
        update.rename_column("word", "title")
        update.delete_column("data")
        update.update_column("n", types.LongType())
        update.update_column("ratio", types.DoubleType())
        update.update_column("price", types.DecimalType(20, 2))
        update.move_first("flag")
    with table.update_schema() as update:
        update.add_column("word", types.IntegerType())
        update.add_column("data", types.StringType())
    yield
    table.append(fresh(20))
    yield
    with table.update_spec() as update:
        update.add_identity("flag")
        update.add_field("n", transforms.BucketTransform(2), "n_bucket")
    table.append(fresh(30))
    yield
    with table.update_spec() as update:
        update.remove_field("flag")
    table.overwrite(fresh(10), overwrite_filter=f"id < {size // 4}")
    yield
    table.overwrite(table.scan().to_arrow())
    yield


@pytest.mark.parametrize("version", [1, 2])
def test_every_snapshot(server, version):
    merging = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "3"}
    table = create(server, format_version=str(version), **merging)
    for step, _ in enumerate(changes(table, random.Random(version), 50)):
        rows = check_present(server, table)
        for column in ("n", "ratio", "price", "title") if step == 6 else ():
            check_filters(server, rows, column)
    check_history(server, table)


def follow_with_index(server, table, kind):
    chance, uses, before = random.Random(kind), Counter(), []
    for step, _ in enumerate(changes(table, chance, 6000)):
        if step == 0:
            definition = {"name": "i", "dataset": "t", "kind": kind, **INDEXES[kind]}
            server.call("POST", "/v1/indexes", definition)
        rows = table.scan(selected_fields=("id", "day", "flag")).to_arrow()
        rows = rows.select(["id", "day", "flag"])
        known = rows["id"].to_pylist()
        gone = sorted(set(before) - set(known))[:2]
        before = known
        for phase in ("hybrid", "refreshed")[: 1 + (step not in (1, 5))]:
            if phase == "refreshed":
                index = server.call("POST", "/v1/indexes/i/refresh", {"mode": "incremental"})
                assert index["drift"] == {"appended_files": 0, "deleted_files": 0}
            for key in [known[0], known[-1], *chance.sample(known, 2), *gone]:
                sql = f"SELECT id, day, flag FROM t WHERE id = {key}"
                expected = bag(rows.filter(pa.compute.field("id") == key))
                assert bag(ours(server, sql)) == expected
                assert bag(ours(server, sql, use_indexes=False)) == expected
                uses[phase] += server.query(sql)["stats"]["indexes_used"] == ["i"]
    assert uses["hybrid"] and uses["refreshed"]
    first = table.history()[0].snapshot_id
    for row in table.scan(snapshot_id=first, limit=3).to_arrow().to_pylist():
        sql = f"SELECT day, flag FROM t VERSION AS OF {first} WHERE id = {row['id']}"
        assert ours(server, sql).to_pylist() == [{"day": row["day"], "flag": row["flag"]}]


@pytest.mark.parametrize("kind", INDEXES)
def test_indexes_follow_the_log(server, kind):
    follow_with_index(server, create(server), kind)


def test_a_table_in_a_bucket():
    with Minio() as store, Server("--cache", 0, roots=["s3://lake"], env=store.env) as server:
        access = {
            "s3.endpoint": f"http://127.0.0.1:{store.port}",
            "s3.access-key-id": KEY,
            "s3.secret-access-key": SECRET,
            "s3.region": REGION,
        }
        table = create(server, warehouse="s3://lake/warehouse", access=access)
        follow_with_index(server, table, "covering")
        check_present(server, table)
        spec = [("word", transforms.IdentityTransform())]
        table = create(server, spec=spec, warehouse="s3://lake/warehouse", access=access)
        table.append(make_rows(table, random.Random(0), range(40)))
        table.delete("n > 0")
        check_history(server, table)


TRANSFORMS = {
    "identity": "n word moment day price ratio flag data wall big",
    "bucket[5]": "id n word moment day price data wall big",
    "truncate[2]": "word data",
    "truncate[50]": "n price big",
    "year": "moment day wall",
    "month": "moment day",
    "day": "moment day wall",
    "hour": "moment wall",
}


@pytest.mark.parametrize(
    "transform, column",
    [
        (transform, column)
        for transform, columns in TRANSFORMS.items()
        for column in columns.split()
    ],
)
def test_partitions_alone_prune_and_lose_nothing(server, transform, column):
    spec = [(column, transforms.parse_transform(transform))]
    table = create(server, spec=spec, **{"write.metadata.metrics.default": "none"})
    table.append(make_rows(table, random.Random(column), range(40)))
    fewest = check_filters(server, check_present(server, table), column)
    assert fewest <= (1 if transform.startswith("bucket") else 2)


def test_logged_bounds_lose_nothing(server):
    table = create(server, **{"write.avro.compression-codec": "zstd"})
    for first in range(0, 24, 2):
        table.append(make_rows(table, random.Random(first), [first, first + 1]))
    rows = check_present(server, table)
    assert all(check_filters(server, rows, field.name) < 12 for field in SCHEMA.fields)


def test_nested_fields_go_by_id(server):
    point = pa.struct([("x", pa.int32()), ("y", pa.string())])
    schema = pa.schema({"s": point, "l": pa.list_(point), "m": pa.map_(pa.string(), point)})
    table, value = create(server, schema), {"x": 1, "y": "a"}
    rows = [{"s": value, "l": [value, value], "m": [("k", value)]}, {"l": [], "m": []}]
    table.append(pa.Table.from_pylist(rows, schema))
    for parent in (("s",), ("l", "element"), ("m", "value")):
        with table.update_schema() as update:
            update.rename_column((*parent, "x"), "z")
            update.delete_column((*parent, "y"))
        with table.update_schema() as update:
            update.update_column((*parent, "z"), types.LongType())
            update.add_column((*parent, "y"), types.StringType())
    value = {"z": 2**40, "y": "b"}
    rows = [{"s": value, "l": [value], "m": [("k", value)]}]
    table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()))
    check_history(server, table)
    assert server.rows("SELECT s.y FROM t WHERE s.z = 1") == [[None]]


def test_times_uuids_and_fixed_bytes(server):
    kinds = {"t": types.TimeType(), "u": types.UUIDType(), "f": types.FixedType(2)}
    schema = Schema(*[types.NestedField(i, *each) for i, each in enumerate(kinds.items(), 1)])
    table = create(server, schema, [("t", transforms.IdentityTransform())])
    keys = [uuid.UUID(int=number << 120) for number in (1, 200)]
    rows = [{"t": time(22, 31, 8), "u": key.bytes, "f": b"ab"} for key in keys]
    table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()))
    for key in keys:
        sql = f"SELECT u, hex(f), t = INTERVAL '22:31:08' HOUR TO SECOND FROM t WHERE u = '{key}'"
        assert server.rows(sql) == [[str(key), "6162", True]]


def test_imported_files_branches_and_expiry(server):
    table = create(server, pa.schema({"id": pa.int64(), "name": pa.string()}))
    pq.write_table(pa.table({"name": ["a"], "id": [1]}), server.folder / "imported.parquet")
    table.add_files([f"file://{server.folder}/imported.parquet"])
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as update:
        update.rename_column("name", "title")
    table.append(pa.table({"id": [2], "title": ["b"]}))
    second = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "first").create_branch(second, "side").commit()
    table.append(pa.table({"id": [3], "title": ["c"]}), branch="side")
    table.append(pa.table({"id": [4], "title": ["d"]}))
    check_history(server, table)
    for name in ("first", "side"):
        expected = bag(table.scan().use_ref(name).to_arrow())
        assert bag(ours(server, f"SELECT * FROM t VERSION AS OF '{name}'")) == expected
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert server.rows("SELECT * FROM t") == [[1, "a"]]
    table.maintenance.expire_snapshots().by_id(second).commit()
    reply = server.request("POST", "/v1/queries", f"SELECT * FROM t VERSION AS OF {second}")
    assert reply.json()["code"] == "INVALID_QUERY"


def test_metadata_files_that_are_deleted_after_each_commit(server):
    """The first ones stay, below a gap in the numbers, since no log names them any more."""
    table = create(server, pa.schema({"id": pa.int64()}))
    with table.transaction() as change:
        change.set_properties({"write.metadata.previous-versions-max": "1"})
    for number in range(6):
        if number == 2:
            with table.transaction() as change:
                change.set_properties({"write.metadata.delete-after-commit.enabled": "true"})
        table.append(pa.table({"id": [number]}))
        check_present(server, table)
    table.manage_snapshots().rollback_to_snapshot(table.snapshots()[1].snapshot_id).commit()
    assert server.rows("SELECT id FROM t ORDER BY id") == [[0], [1]]


def test_a_timestamp_is_in_microseconds_whatever_its_file_holds(server):
    table = create(server, pa.schema({"at": pa.timestamp("us")}))
    table.append(pa.table({"at": pa.array([1], pa.timestamp("us"))}))
    (path,) = (task.file.file_path.removeprefix("file://") for task in table.scan().plan_files())
    schema = pq.read_schema(path)
    finer = pa.schema([schema.field("at").with_type(pa.timestamp("ns"))])
    pq.write_table(pa.table({"at": [1999]}, finer), path)
    assert server.rows("SELECT string(at) FROM t") == [["1970-01-01 00:00:00.000001"]]


def test_position_deletes_as_pyiceberg_reads_them(server):
    columns = [(1, "id", "long"), (2, "part", "int")]
    made = iceberg_tables.Table(server.folder / "made", columns, [(2, "identity")])
    chance, files = random.Random(0), {0: [], 1: []}
    for step in range(8):
        part = step % 2
        rows = [(step * 10000 + row, part) for row in range(5000)]
        files[part].append(made.file(rows, [part], layout={"group_rows": 2100}))
        places = {(chance.randrange(len(files[part])), chance.randrange(5000)) for _ in range(900)}
        places = [(files[part][file], row) for file, row in places]
        made.commit(files[part][-1], made.position_deletes(places, [part]))
    server.request("DELETE", "/v1/datasets/t?cascade=true")
    server.register("t", made.folder)
    table = StaticTable.from_metadata(str(made.current))
    for snapshot in table.snapshots():
        expected = table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().sort_by("id")
        sql = f"SELECT * FROM t VERSION AS OF {snapshot.snapshot_id} ORDER BY id"
        assert ours(server, sql).to_pydict() == expected.to_pydict()


def test_queries_beside_a_writer_see_every_finished_commit(server):
    table, finished = create(server, pa.schema({"id": pa.int64()})), []

    def write():
        for key in range(25):
            table.append(pa.table({"id": [key]}))
            finished.append(key)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        while not wait([writer], 0.002).done:
            least = len(finished)
            [[count, total]] = server.rows("SELECT count(*), coalesce(sum(id), 0) FROM t")
            assert count >= least and total == sum(range(count))
        writer.result()


def test_an_equality_key_inside_a_struct(server):
    """pyiceberg can't read this, so the rows are those that the specification leaves."""
    point = types.StructType(
        types.NestedField(3, "x", types.LongType()), types.NestedField(4, "y", types.StringType())
    )
    schema = Schema(types.NestedField(1, "id", types.LongType()), types.NestedField(2, "s", point))
    made = iceberg_tables.Table(server.folder / "nested", [(1, "id", "long")])
    made.metadata["schemas"] = [json.loads(schema.model_dump_json())]

    def file(rows, schema, **fields):
        entry = made.file([(0,)] * len(rows), has_metrics=False, **fields)
        pq.write_table(
            pa.Table.from_pylist(rows, schema.as_arrow()), made.path_of(entry["file_path"])
        )
        return entry

    points = [{"x": 1, "y": "a"}, {"x": 2, "y": "a"}, {"x": 1, "y": "b"}, {"y": None}]
    made.commit(file([{"id": i, "s": each} for i, each in enumerate(points)], schema))
    keys = [{"s": {"y": "a"}}, {"s": {"y": None}}]
    made.commit(file(keys, schema.select("s.y"), content=iceberg_tables.EQUALITY, equality_ids=[4]))
    server.request("DELETE", "/v1/datasets/t?cascade=true")
    server.register("t", made.folder)
    assert server.rows("SELECT id FROM t") == [[2]]
