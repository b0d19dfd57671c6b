"""Iceberg tables: which rows they hold, which files a query reads, and what is refused."""

import copy
import gzip
import itertools
import json
import os
import random
import shutil
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from checked import Checked
from iceberg_tables import MARKER, Table
from lakedex import PUBLIC_DATA, Problem
from s3_mock import Mock

COLUMNS = [(1, "id", "long"), (2, "name", "string")]
HOUR = 3600 * 10**6
UUID = "0b1e6a2c-7d3f-4c59-8e10-5a4b3c2d1e0"
NUMBERS = itertools.count()
INDEXES = {
    "covering": {"indexed_columns": ["name"], "included_columns": ["id"]},
    "zorder": {"indexed_columns": ["name", "id"]},
    "skipping": {"sketches": [{"type": "bloom", "expression": "name"}]},
    "lookup": {"indexed_columns": ["name"]},
}


@pytest.fixture(scope="module")
def server():
    with Checked(roots=[PUBLIC_DATA], checks_replies=False) as server:
        yield server


@pytest.fixture
def folder(server):
    return server.folder / f"table{next(NUMBERS)}"


def registered(server, folder, *arguments, **options):
    table = Table(folder, *arguments or [COLUMNS], **options)
    assert server.register("t", folder)["format"] == "iceberg"
    return table


def ids(server, tail=""):
    return [row[0] for row in server.rows(f"SELECT id FROM t {tail} ORDER BY id")]


def numbered(table, *numbers, **options):
    return table.file([(number, f"n{number}") for number in numbers], **options)


def refused(server, code, text, sql="SELECT * FROM t"):
    with pytest.raises(Problem) as caught:
        server.query(sql)
    assert caught.value.body["code"] == code and text in caught.value.body["detail"]


@pytest.mark.skipif(not PUBLIC_DATA.exists(), reason="the public files are absent")
def test_tables_that_spark_and_pyiceberg_wrote(server):
    server.register("t", PUBLIC_DATA / "iceberg/equality_deletes")
    assert ids(server) == [4, 5]
    assert ids(server, "VERSION AS OF 853766660775201079") == [1, 2, 3, 4]
    for name, count in (("hive_partitioned_table", 6), ("partition_timestamptz", 2)):
        server.register("t", PUBLIC_DATA / "iceberg" / name)
        rows = server.rows("SELECT * FROM t")
        assert len(rows) == count and all(None not in row for row in rows)


@pytest.mark.skipif(not PUBLIC_DATA.exists(), reason="the public files are absent")
def test_public_tables_whose_logged_sizes_are_wrong_in_a_bucket():
    counts = {"equality_deletes": 2, "hive_partitioned_table": 6, "partition_timestamptz": 2}
    with Mock() as store, Checked(roots=["s3://lake"], env=store.env) as server:
        for path in filter(Path.is_file, (PUBLIC_DATA / "iceberg").rglob("*")):
            store.objects[f"lake/{path.relative_to(PUBLIC_DATA)}"] = path.read_bytes()
        for name, count in counts.items():
            server.register("t", f"s3://lake/iceberg/{name}")
            assert len(server.rows("SELECT * FROM t")) == count


def test_a_position_delete_reaches_its_own_commit_and_an_equality_delete_does_not(server, folder):
    table = registered(server, folder)
    assert ids(server) == []
    table.commit(numbered(table, 1, 2))
    new = numbered(table, 1, 3, 4)
    table.commit(new, table.position_deletes([(new, 1)]), table.equality_deletes(["id"], [(1,)]))
    assert ids(server) == [1, 2, 4]
    assert server.rows("SELECT count(*), min(id), max(id) FROM t") == [[3, 1, 4]]


@pytest.mark.parametrize("has_metrics", [True, False])
def test_a_null_key_deletes_only_nulls(server, folder, has_metrics):
    table = registered(server, folder)
    table.commit(table.file([(0, "a"), (None, "b"), (7, None), (7, "")], has_metrics=has_metrics))
    table.commit(table.equality_deletes(["id"], [(None,)], has_metrics=has_metrics))
    assert ids(server) == [0, 7, 7]
    table.commit(table.equality_deletes(["name", "id"], [(None, 7), ("a", None)]))
    assert server.rows("SELECT * FROM t ORDER BY id") == [[0, "a"], [7, ""]]


def test_a_nan_key_lies_outside_the_bounds(server, folder):
    table = registered(server, folder, [(1, "id", "long"), (2, "x", "double")])
    table.commit(table.file([(1, 1.0), (2, float("nan"))]))
    assert ids(server, "WHERE x > 5") == [2]
    table.commit(table.equality_deletes(["x"], [(9.0,), (float("nan"),)]))
    assert ids(server) == [1]


def test_deletes_stay_in_their_partition_unless_their_spec_has_none(server, folder):
    table = registered(server, folder, COLUMNS, [(1, "truncate[10]")])
    low, high = table.file([(1, "a"), (2, "b")], [0]), table.file([(11, "a"), (12, "b")], [10])
    table.commit(low, high)
    table.commit(table.equality_deletes(["name"], [("a",)], [0]))
    table.commit(table.position_deletes([(high, 0), (low, 0)], [0]))
    assert ids(server) == [2, 11, 12]
    table.set_spec([(1, "truncate[100]")])
    table.commit(table.equality_deletes(["name"], [("b",)], [0]))
    assert ids(server) == [2, 11, 12]
    table.set_spec([(1, "void")])
    table.commit(table.equality_deletes(["name"], [("b",)], [None]))
    assert ids(server) == [11]


def test_a_position_delete_for_one_file_touches_no_other(server, folder):
    table = registered(server, folder)
    one, other = numbered(table, 1, 2), numbered(table, 3, 4)
    places = [(one, 0), (other, 0)]
    table.commit(one, other, table.position_deletes(places, referenced_data_file=one["file_path"]))
    assert ids(server) == [2, 3, 4]


def test_a_position_delete_for_one_file_reaches_it_under_another_spec(server, folder):
    table = registered(server, folder, COLUMNS, [(1, "truncate[10]")])
    table.commit(old := table.file([(1, "a"), (2, "b"), (3, "c")], [0]))
    table.set_spec([(1, "truncate[100]")])
    table.commit(table.position_deletes([(old, 0)], [0], referenced_data_file=old["file_path"]))
    table.commit(table.position_deletes([(old, 2)], [0]))
    assert ids(server) == [2]


def test_keys_outlive_changes_to_their_columns(server, folder):
    table = registered(server, folder, [(1, "k", "int"), (2, "name", "string")], [(1, "identity")])
    table.commit(table.file([("a",), ("b",), ("c",)], [5], table.columns[1:]))
    table.commit(table.equality_deletes(["name", "k"], [("a", 5)], [5]))
    table.set_columns(COLUMNS)
    table.specs[0] = [(1000, "p1000", ["null", "long"])]
    table.commit(table.equality_deletes(["name"], [("b",)], [5]))
    assert server.rows("SELECT * FROM t") == [[5, "c"]]
    table.set_columns([(1, "id", "long"), (3, "name", "string")])
    table.publish()
    assert server.rows("SELECT * FROM t") == [[5, None]]


class Model:
    """Random commits, with the rows that the specification says they leave."""

    def __init__(self, table, seed):
        self.table, self.random = table, random.Random(seed)
        self.files, self.next_id = [], 0

    def rows(self):
        return [row for _, rows, _ in self.files for row in rows.values()]

    def add(self, rows, part):
        layout = {"group_rows": self.random.choice([7, 1000])}
        file = self.table.file(rows, [part], layout=layout, has_metrics=self.random.random() < 0.8)
        self.files.append((file, dict(enumerate(rows)), part))
        return file

    def fresh_rows(self, part):
        first, self.next_id = self.next_id, self.next_id + 20
        keys = [*range(first, self.next_id), self.random.randrange(self.next_id), None]
        return [(key, self.random.choice([*"abcdefgh", None]), part) for key in keys]

    def by_value(self, part):
        names = self.random.choice([["id"], ["id"], ["name", "id"]])
        sample = self.random.sample(self.rows(), 4) + [(self.next_id + 1, "a", part)]
        width = len(names)
        keys = {row[:width] for row in sample}
        is_global = self.random.random() < 0.4
        for _, rows, own in self.files:
            for place, row in list(rows.items()):
                if row[:width] in keys and (is_global or own == part):
                    del rows[place]
        scope = {"spec": 0} if is_global else {"partition": [part]}
        return self.table.equality_deletes(names, [key[::-1] for key in keys], **scope)

    def by_position(self, part):
        own = [(file, rows) for file, rows, each in self.files if each == part and rows]
        places = []
        for file, rows in self.random.sample(own, min(len(own), self.random.randint(1, 3))):
            places.append((file, self.random.choice(list(rows))))
            del rows[places[-1][1]]
        return self.table.position_deletes(places, [part])

    def step(self):
        part = self.random.randrange(2)
        if self.files and self.random.random() < 0.15:
            file, rows, part = self.files.pop(self.random.randrange(len(self.files)))
            kept = [self.add(list(rows.values()), part)] if rows else []
            sequence = self.table.metadata["last-sequence-number"]
            return self.table.commit(*kept, removed=[file], sequence=sequence)
        files = [self.by_value(part)] if len(self.rows()) > 4 else []
        files += [self.add(self.fresh_rows(part), part), self.by_position(part)]
        return self.table.commit(*files)


@pytest.mark.parametrize("seed", range(2))
def test_random_commits_leave_the_rows_of_the_model(server, folder, seed):
    table = registered(server, folder, [*COLUMNS, (3, "part", "int")])
    table.set_spec([(3, "identity")])
    model, versions = Model(table, seed), {}
    for _ in range(40):
        snapshot = model.step()
        rows = versions[snapshot] = Counter(model.rows())
        assert Counter(map(tuple, server.rows("SELECT * FROM t"))) == rows
        keys = model.random.sample(range(model.next_id), 12)
        found = server.rows(f"SELECT * FROM t WHERE id IN ({str(keys)[1:-1]})")
        assert Counter(map(tuple, found)) == {r: n for r, n in rows.items() if r[0] in keys}
    for snapshot, rows in versions.items():
        assert Counter(map(tuple, server.rows(f"SELECT * FROM t VERSION AS OF {snapshot}"))) == rows


@pytest.mark.parametrize("kind", INDEXES)
def test_deleted_rows_never_come_back_through_an_index(kind):
    def named(*keys):
        """The names are scattered, so that bounds rule out no file."""
        return [(key, str(key * 7919 % 40000)) for key in keys]

    def check(*expected):
        names = tuple(name for _, name in named(3, 5, 39999))
        reply = server.query(f"SELECT id FROM t WHERE name IN {names}")
        assert sorted(row[0] for row in reply["rows"]) == list(expected)
        assert reply["stats"]["indexes_used"] == ["i"]

    with Checked("--cache", 0) as server:
        table = registered(server, server.folder / "t")
        files = [table.file(named(*range(i, i + 2500))) for i in range(0, 40000, 2500)]
        table.commit(*files)
        table.commit(table.equality_deletes(["id"], [(3,)]))
        server.call(
            "POST", "/v1/indexes", {"name": "i", "dataset": "t", "kind": kind, **INDEXES[kind]}
        )
        check(5, 39999)
        table.commit(table.equality_deletes(["id"], [(39999,)]))
        assert server.get("/v1/indexes/i")["drift"]["deleted_files"] <= 1
        check(5)
        server.call("POST", "/v1/indexes/i/refresh", {"mode": "incremental"})
        places = table.position_deletes([(files[0], 5)])
        table.commit(places, table.file(named(3)))
        check(3)
        server.call("POST", "/v1/indexes/i/refresh", {"mode": "incremental"})
        check(3)
        table.commit(removed=[places])
        check(3, 5)


def test_columns_go_by_field_id(server, folder):
    table = registered(server, folder, [(1, "a", "int"), (2, "b", "int")])
    first = table.commit(table.file([(1, 2)]))
    table.set_columns([(3, "c", "int"), (2, "a", "int"), (1, "b", "long")])
    table.commit(table.file([(7, 8, 2**40)]))
    assert server.rows("SELECT * FROM t WHERE b = 1") == [[None, 2, 1]]
    assert server.rows("SELECT * FROM t WHERE a = 1") == []
    assert server.rows(f"SELECT a, b FROM t VERSION AS OF {first}") == [[1, 2]]


def test_an_identity_partition_fills_a_column_that_files_lack(server, folder):
    table = registered(server, folder, COLUMNS, [(2, "identity")])
    table.commit(
        *[table.file([(n,)], [name], COLUMNS[:1]) for n, name in enumerate(["x", None, ""])]
    )
    table.set_spec([])
    table.commit(table.file([(3, "x"), (4, "y")]))
    assert server.rows("SELECT name FROM t ORDER BY id") == [["x"], [None], [""], ["x"], ["y"]]
    assert ids(server, "WHERE name = 'x'") == [0, 3]
    assert ids(server, "WHERE name IS NULL") == [1]


@pytest.mark.parametrize("spec", [[(2, "identity")], [(2, "identity"), (1, "truncate[10]")]])
def test_manifests_written_after_a_partition_column_was_dropped(server, folder, spec):
    """Java's and Go's libraries then give the field Avro's type null."""
    table = registered(server, folder, COLUMNS, spec)
    first = table.file([(1, "a"), (2, "a")], ["a", 0])
    second = table.file([(1, "b"), (3, "b")], ["b", 0])
    third = table.file([(4, "c")], ["c", 0])
    table.commit(first, second, third, table.position_deletes([(first, 1)], ["a", 0]))
    table.set_spec([])
    table.set_columns(COLUMNS[:1])
    table.specs[0][0] = (*table.specs[0][0][:2], "null")
    table.commit(table.file([(5,)]), removed=[third])
    assert ids(server) == [1, 1, 3, 5]
    assert ids(server, "WHERE id = 3") == [3]
    table.commit(table.equality_deletes(["id"], [(1,)], ["a", 0], spec=0))
    refused(server, "UNSUPPORTED", "values of a dropped column")


def test_files_without_field_ids_need_the_name_mapping(server, folder):
    table = registered(server, folder)
    old = [(0, "title", "string"), (0, "key", "long")]
    table.commit(table.file([("a", 1)], (), old, False, {"has_ids": False}))
    refused(server, "BAD_FILE", "no name mapping")
    mapping = [{"field-id": 1, "names": ["id", "key"]}, {"field-id": 2, "names": ["title"]}]
    table.metadata["properties"]["schema.name-mapping.default"] = json.dumps(mapping)
    table.publish()
    assert server.rows("SELECT * FROM t") == [[1, "a"]]


def moment(micros):
    return f"TIMESTAMP '{datetime(1970, 1, 1) + timedelta(microseconds=micros)}'"


# Each has a value with its partition, and another with another. Buckets are from the hashes in
# Iceberg's specification: 2017239379 for 34, 1210000089 for "iceberg", -653330422 for the date.
PARTITIONS = [
    ("timestamptz", "hour", moment, (-HOUR, -1), (HOUR, 1)),
    ("timestamptz", "day", moment, (-HOUR, -1), (24 * HOUR, 1)),
    ("timestamptz", "day", moment, (-1, 0), (24 * HOUR, 1)),
    ("timestamptz", "month", moment, (-HOUR, -1), (31 * 24 * HOUR, 1)),
    ("timestamptz", "year", moment, (-365 * 24 * HOUR - 1, -2), (-365 * 24 * HOUR * 9, -9)),
    ("date", "month", "date_from_unix_date({})".format, (58, 1), (59, 2)),
    ("date", "year", "date_from_unix_date({})".format, (-1, -1), (365, 1)),
    ("date", "day", "date_from_unix_date({})".format, (-1, -1), (1, 1)),
    ("int", "truncate[10]", str, (-1, -10), (0, 0)),
    ("long", "truncate[10]", str, (2**63 - 1, 2**63 - 8), (9, 0)),
    ("int", "truncate[10]", str, (1 - 2**31, 2**31 - 2), (None, None)),
    ("string", "truncate[3]", repr, ("ice\U0010ffff\U0010ffff", "ice"), ("id", "id")),
    ("string", "truncate[2]", repr, ("aÿz", "aÿ"), ("c", "c")),
    ("int", "bucket[16]", str, (34, 3), (1, 4)),
    ("long", "bucket[16]", str, (34, 3), (1, 4)),
    ("string", "bucket[16]", repr, ("iceberg", 9), (None, None)),
    ("date", "bucket[16]", "date_from_unix_date({})".format, (17486, 10), (1, 4)),
]


@pytest.mark.parametrize("kind, transform, literal, one, other", PARTITIONS)
def test_partitions_rule_out_only_the_other_files(
    server, folder, kind, transform, literal, one, other
):
    table = registered(server, folder, [(1, "id", "long"), (2, "v", kind)], [(2, transform)])
    pairs = enumerate([one, other])
    files = [table.file([(n, value)], [part], has_metrics=False) for n, (value, part) in pairs]
    table.commit(*files)
    for operator in ("<=", ">="):
        assert 0 in ids(server, f"WHERE v {operator} {literal(one[0])}")
    assert ids(server, "WHERE v IS NULL") == ([1] if other[0] is None else [])
    table.path_of(files[1]["file_path"]).write_bytes(b"\0" * files[1]["file_size_in_bytes"])
    reply = server.query(f"SELECT id FROM t WHERE v = {literal(one[0])}")
    assert reply["rows"] == [[0]] and reply["stats"]["files_scanned"] == 1


def test_time_travel(server, folder):
    table = registered(server, folder)
    first, second = table.commit(numbered(table, 1)), table.commit(numbered(table, 2))
    table.set_columns([*COLUMNS, (3, "extra", "int")])
    for name, kind in (("old", "tag"), ("side", "branch"), ("2024", "tag")):
        table.metadata["refs"][name] = {"snapshot-id": first, "type": kind}
    table.metadata["current-snapshot-id"] = table.metadata["refs"]["main"]["snapshot-id"] = first
    table.metadata["snapshot-log"].append({"snapshot-id": first, "timestamp-ms": 1700000005000})
    table.publish()
    assert ids(server) == ids(server, "VERSION AS OF 'main'") == [1]
    assert (
        ids(server, f"VERSION AS OF {second}") == ids(server, f"VERSION AS OF '{second}'") == [1, 2]
    )
    assert server.rows("SELECT * FROM t VERSION AS OF 'old'") == [[1, "n1"]]
    assert server.rows("SELECT * FROM t VERSION AS OF '2024'") == [[1, "n1"]]
    assert server.rows("SELECT * FROM t VERSION AS OF 'side'") == [[1, "n1", None]]
    for seconds, expected in (("20", [1]), ("20.999999", [1]), ("21", [1, 2]), ("25", [1])):
        assert ids(server, f"TIMESTAMP AS OF '2023-11-14 22:13:{seconds}'") == expected
    for point, text in (
        ("VERSION AS OF 7", "no snapshot 7"),
        ("VERSION AS OF 'other'", 'no branch or tag "other"'),
        ("TIMESTAMP AS OF '2023-11-14 22:13:19.999'", "no snapshot from that time"),
    ):
        refused(server, "INVALID_QUERY", text, f"SELECT * FROM t {point}")


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_manifests_of_every_codec(server, folder, codec):
    table = registered(server, folder, codec=codec)
    table.commit(*[numbered(table, number) for number in range(120)])
    assert ids(server) == list(range(120))


def test_version_1_in_its_oldest_form_and_after_an_upgrade(server, folder):
    table = registered(server, folder, COLUMNS, [(1, "identity")], version=1)
    table.commit(numbered(table, 1, partition=[1]), numbered(table, 2, partition=[2]))
    whole = copy.deepcopy(table.metadata)
    old = table.metadata
    old["schema"] = {"type": "struct", "fields": old.pop("schemas")[0]["fields"]}
    old["partition-spec"] = old.pop("partition-specs")[0]["fields"]
    old["snapshots"][0]["manifests"] = [table.manifests[0]["manifest_path"]]
    del old["table-uuid"], old["refs"], old["current-schema-id"], old["default-spec-id"]
    del old["partition-spec"][0]["field-id"], old["snapshots"][0]["manifest-list"]
    table.publish()
    assert ids(server) == [1, 2]
    table.metadata, table.version = whole | {"format-version": 2}, 2
    table.commit(table.equality_deletes(["name"], [("n1",)], [1]))
    assert ids(server) == [2]


@pytest.mark.parametrize("location", [None, "s3a://bucket/db/t", "hdfs://host:8020/t/", "db/t"])
def test_a_copied_table_reads_its_own_files(server, folder, location):
    table = Table(folder, COLUMNS, location=location)
    file = numbered(table, 1, 2)
    table.commit(file, table.position_deletes([(file, 0)]))
    copied = shutil.copytree(folder, f"{folder} copy")
    shutil.rmtree(folder / "data")
    for path in (copied, f"{copied}/metadata/{table.current.name}"):
        server.register("t", path)
        assert ids(server) == [2]


def test_paths_in_metadata_must_lie_in_a_data_root(server, folder, tmp_path):
    table = registered(server, folder)
    file = numbered(table, 1)
    shutil.copy(table.path_of(file["file_path"]), tmp_path / "a.parquet")
    (folder / "data/link.parquet").symlink_to(tmp_path / "a.parquet")
    for path in (
        f"file://{tmp_path}/a.parquet",
        f"{table.location}/{'../' * len(folder.parts)}{tmp_path}/a.parquet",
        f"{table.location}/data/link.parquet",
    ):
        table.manifests = []
        table.commit(file | {"file_path": path})
        refused(server, "FORBIDDEN", "outside")
    beside = shutil.copy(tmp_path / "a.parquet", f"{folder}_old.parquet")
    table.manifests = []
    table.commit(file | {"file_path": f"file:{beside}"})
    assert ids(server) == [1]
    table.metadata["snapshots"][-1]["manifest-list"] = str(tmp_path / "a.parquet")
    table.publish()
    refused(server, "FORBIDDEN", "outside")


def test_later_queries_read_only_new_manifests(server, folder):
    table = registered(server, folder)
    table.commit(numbered(table, 1))
    assert ids(server) == [1]
    table.path_of(table.manifests[0]["manifest_path"]).unlink()
    table.commit(numbered(table, 2))
    assert ids(server) == [1, 2]


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_remote_table_fetches_each_file_once(tmp_path, scheme):
    def upload():
        for path in tmp_path.glob("*/*"):
            store.objects[f"lake/t/{path.relative_to(tmp_path)}"] = path.read_bytes()
        store.objects["lake/t/metadata/version-hint.text"] = b"2"
        store.requests.clear()

    table = Table(tmp_path, COLUMNS, location="s3a://elsewhere/t")
    for first in range(0, 40, 4):
        file = numbered(table, first, first + 1, first + 2)
        places = table.position_deletes([(file, 0)])
        table.commit(file, places, table.equality_deletes(["id"], [(first - 3,)]))
    with Mock() as store, Checked(roots=["s3://lake", store.url], env=store.env) as server:
        store.is_public = True
        upload()
        server.register("t", "s3://lake/t" if scheme == "s3" else f"{store.url}/lake/t")
        assert ids(server) == [*range(2, 36, 4), 37, 38]
        assert max(Counter(store.reads()).values()) == 1
        known = set(store.objects)
        table.commit(numbered(table, 50))
        upload()
        assert ids(server)[-1] == 50
        assert set(store.reads()) == set(store.objects) - known
        upload()
        assert ids(server)[-1] == 50 and store.reads() == []
        assert scheme == "http" or len(store.requests) == 1
        table.commit(numbered(table, 60, file_path="s3://other/a.parquet"))
        upload()
        refused(server, "FORBIDDEN", "s3://other/a.parquet")


def test_the_highest_number_is_current_whatever_an_older_hint_says(server, folder):
    table = registered(server, folder)
    for number in range(10):
        table.commit(numbered(table, number))
    hint = folder / "metadata/version-hint.text"
    (folder / "metadata/99999999-7d3f-4c59-8e10-5a4b3c2d1e0f.metadata.json").write_text("{")
    for text in ("3", "11\n", ""):
        hint.write_text(text)
        assert ids(server) == list(range(10))
    for name in ("v11.gz.metadata.json", "v11.metadata.json.gz"):
        table.current = table.current.rename(folder / "metadata" / name)
        table.current.write_bytes(gzip.compress(json.dumps(table.metadata).encode()))
        assert len(ids(server)) == 10
    hint.write_text("12")
    refused(server, "BAD_FILE", '"12", which is missing')
    server.register("t", folder / "metadata/v3.metadata.json")
    assert ids(server) == [0, 1]


def catalog_commit(table, number, suffix, *numbers):
    table.commit(numbered(table, *numbers))
    name = f"{number:05}-{UUID}{suffix}.metadata.json"
    table.metadata["metadata-log"][-1]["metadata-file"] = f"{table.location}/metadata/{name}"
    return table.current.rename(table.folder / "metadata" / name)


def test_two_attempts_at_one_commit_are_not_guessed_between(server, folder):
    table = registered(server, folder)
    catalog_commit(table, 0, "a", 1)
    assert ids(server) == [1]
    loser = copy.deepcopy(table)
    won = catalog_commit(table, 1, "a", 2)
    catalog_commit(loser, 1, "b", 3)
    refused(server, "BAD_FILE", "cannot tell whether")
    (folder / "metadata/version-hint.text").write_text(won.name)
    assert ids(server) == [1, 2]
    catalog_commit(table, 2, "a", 4)
    refused(server, "BAD_FILE", "names the older")
    (folder / "metadata/version-hint.text").unlink()
    assert ids(server) == [1, 2, 4]


def test_an_attempt_whose_manifest_list_was_removed_has_lost(server, folder):
    table = registered(server, folder)
    (folder / "metadata/v1.metadata.json").unlink()
    catalog_commit(table, 0, "a", 1)
    loser = copy.deepcopy(table)
    lost = catalog_commit(loser, 1, "a", 3)
    assert ids(server) == [1, 3]
    loser.path_of(loser.metadata["snapshots"][-1]["manifest-list"]).unlink()
    refused(server, "BAD_FILE", f'{lost.name}" was committed: its manifest list is missing')
    catalog_commit(table, 1, "b", 2)
    assert ids(server) == [1, 2]


def test_a_higher_number_from_another_line_of_commits_is_refused(server, folder):
    table = registered(server, folder)
    (folder / "metadata/v1.metadata.json").unlink()
    catalog_commit(table, 0, "a", 1)
    branch = copy.deepcopy(table)
    catalog_commit(table, 1, "a", 2)
    branch.number = 50
    catalog_commit(branch, 1, "b", 3).unlink()
    catalog_commit(branch, 2, "b", 4)
    refused(server, "BAD_FILE", "neither follows from the other")
    branch.metadata["metadata-log"] = []
    branch.publish(f"00003-{UUID}b.metadata.json")
    assert ids(server) == [1, 3, 4]
    branch.metadata["properties"]["nessie.commit.id"] = "2e1cfa82"
    path = branch.publish(f"00004-{UUID}b.metadata.json")
    refused(server, "BAD_FILE", "Nessie keeps all in one folder")
    server.register("t", path)
    assert ids(server) == [1, 3, 4]


def test_a_writer_may_pass_on_the_log_of_metadata_files_unchanged(server, folder):
    """As pyiceberg once did, with a table that Spark had made."""
    table = registered(server, folder)
    (folder / "metadata/v1.metadata.json").unlink()
    catalog_commit(table, 0, "a", 1)
    log = copy.deepcopy(table.metadata["metadata-log"])
    for number in (1, 2):
        table.metadata["metadata-log"] = copy.deepcopy(log)
        catalog_commit(table, number, "a", number + 1)
    assert ids(server) == [1, 2, 3]


def test_a_new_table_is_noticed_in_a_copy_that_lost_its_times(server, folder):
    old = registered(server, folder)
    paths = [catalog_commit(old, number, "a", number) for number in (7, 8)]
    new = Table(folder, COLUMNS)
    new.number = 50
    paths.append(catalog_commit(new, 0, "b", 9))
    (folder / "metadata/v1.metadata.json").unlink()
    for path in paths:
        os.utime(path, (1, 1))
    refused(server, "BAD_FILE", "different tables")


def test_metadata_that_may_never_have_been_committed_is_refused(server, folder):
    table = registered(server, folder)
    (folder / "metadata/v1.metadata.json").unlink()
    catalog_commit(table, 1, "a", 1)
    set_back = copy.deepcopy(table)
    catalog_commit(table, 2, "a", 2)
    last = catalog_commit(table, 3, "a", 3)
    hint = folder / "metadata/version-hint.text"
    hint.write_text("2")
    refused(server, "BAD_FILE", "names the older version 2")
    hint.write_text("3")
    assert ids(server) == [1, 2, 3]
    hint.unlink()
    set_back.number = 50
    catalog_commit(set_back, 2, "b", 9)
    refused(server, "BAD_FILE", "the lower number is the later")
    last.write_text("{")
    with pytest.raises(Problem) as caught:
        ids(server)
    assert "If its writer died" in caught.value.body["hint"]


def test_a_new_table_in_the_folder_of_a_longer_one_is_noticed(server, folder):
    old = registered(server, folder)
    for number in range(3):
        catalog_commit(old, number, "a", number)
    assert ids(server) == [0, 1, 2]
    new = Table(folder, COLUMNS)
    new.number = 50
    path = catalog_commit(new, 0, "b", 9)
    (folder / "metadata/v1.metadata.json").unlink()
    refused(server, "BAD_FILE", "different tables")
    server.register("t", path)
    assert ids(server) == [9]


def schema_field(metadata):
    return metadata["schemas"][0]["fields"][1]


@pytest.mark.parametrize(
    "change, text",
    [
        (lambda m: m.update({"format-version": 3}), "format version 3"),
        (lambda m: m["properties"].update({"encryption.key-id": "k"}), "encryption"),
        (lambda m: schema_field(m).update(type="timestamp_ns"), "timestamp_ns"),
        (lambda m: schema_field(m).update(type="variant"), "variant"),
        (lambda m: schema_field(m).update({"initial-default": "x"}), "initial-default"),
        (lambda m: m["partition-specs"][0]["fields"][0].update(transform="zorder"), "zorder"),
    ],
)
def test_unknown_table_features_are_refused_by_name(server, folder, change, text):
    table = registered(server, folder, COLUMNS, [(1, "identity")])
    change(table.metadata)
    table.publish()
    refused(server, "UNSUPPORTED", text)


@pytest.mark.parametrize(
    "fields, text",
    [
        ({"file_format": "ORC"}, "ORC"),
        ({"file_format": "AVRO"}, "AVRO"),
        ({"file_format": "PUFFIN", "content": 1}, "PUFFIN"),
        ({"key_metadata": b"k"}, "encryption"),
        ({"content": 5}, "content type 5"),
        ({"file_path": "gs://bucket/a.parquet"}, "gs://"),
    ],
)
def test_unknown_kinds_of_file_are_refused_by_name(server, folder, fields, text):
    table = registered(server, folder)
    file = numbered(table, 1, **fields)
    table.commit(file)
    refused(server, "UNSUPPORTED", text)
    table.commit(numbered(table, 2), removed=[file])
    assert ids(server) == [2]


def test_damage_is_an_error_that_names_the_file(server, folder):
    table = registered(server, folder)
    file = numbered(table, 1)
    table.commit(file)
    manifest = table.path_of(table.manifests[0]["manifest_path"])
    whole = manifest.read_bytes()
    for length in (0, 3, 100, whole.index(MARKER) + 16, len(whole) - 20, len(whole) - 1):
        manifest.write_bytes(whole[:length])
        refused(server, "BAD_FILE", manifest.name)
    manifest.write_bytes(whole.replace(b"deflate", b"unknown"))
    refused(server, "UNSUPPORTED", 'codec "unknown"')
    manifest.unlink()
    refused(server, "IO_ERROR", manifest.name)
    manifest.write_bytes(whole)
    table.commit(file)
    refused(server, "BAD_FILE", "twice")
    table.current.write_text(table.current.read_text()[:-9])
    refused(server, "BAD_FILE", table.current.name)
