"""Delta Lake tables: their logs, deletion vectors, column mapping, time travel and indexes."""

import os
import random
import shutil
import threading
import uuid

import pytest
from checked import Checked, eventually
from delta_tables import Table, field, lines, protocol, remove, struct_of
from lakedex import PUBLIC_DATA, Problem, Server
from s3_mock import Mock

K, V = field("k", "long"), field("v", "string")
MAPPED = {"delta.columnMapping.mode": "name"}
INDEXES = {
    "covering": {"indexed_columns": ["k"], "included_columns": ["v"]},
    "zorder": {"indexed_columns": ["k", "v"]},
    "skipping": {"indexed_columns": ["k"]},
    "lookup": {"indexed_columns": ["k"]},
}


@pytest.fixture(scope="module")
def server():
    with Checked(roots=[PUBLIC_DATA], checks_replies=False) as server:
        yield server


@pytest.fixture
def table(server):
    yield Table(server, server.folder / str(uuid.uuid4()))
    server.request("DELETE", "/v1/datasets/t?cascade=true")


def begin(table, *actions, fields=(K,), features=("deletionVectors",), **metadata):
    table.commit(protocol(*features), table.metadata(*fields, **metadata), *actions)
    return table.server.register("t", table.folder)


def add_keys(table, first, end=None):
    return table.add(f"SELECT id AS k FROM range({first}, {end or first + 1})")


def keys(server, rest="", **fields):
    return [key for (key,) in server.rows(f"SELECT k FROM t {rest} ORDER BY k", **fields)]


@pytest.mark.parametrize(
    "name, count",
    [
        ("checkpoint-v2-table", 44),
        ("simple_table_with_checkpoint", 11),
        ("delta-1.2.1-only-struct-stats", 12),
        ("table-with-dv-small", 8),
        ("table_with_column_mapping", 5),
        ("delta-0.8.0-null-partition", 2),
        ("delta-0.8.0-special-partition", 2),
    ],
)
def test_public_tables(server, name, count):
    if not (PUBLIC_DATA / "delta").exists():
        pytest.skip("the public tables are absent")
    assert server.register("public", PUBLIC_DATA / "delta" / name)["format"] == "delta"
    assert server.rows("SELECT count(*) FROM public") == [[count]]
    assert len(server.rows("SELECT * FROM public")) == count
    if "struct-stats" in name:
        reply = server.query("SELECT `integer` FROM public WHERE `integer` = 3")
        assert (reply["rows"], reply["stats"]["files_scanned"]) == ([[3]], 1)


def test_commits_are_followed_and_only_new_ones_are_read(server, table):
    first = add_keys(table, 0)
    begin(table, first)
    table.commit(add_keys(table, 1))
    assert keys(server) == [0, 1]
    table.commit_path(0).write_text("no longer JSON")
    expected = [1]
    table.commit(remove(first))
    for key in range(2, 70):
        table.commit(add_keys(table, key))
        expected.append(key)
        assert keys(server) == expected
    server.checks_replies = True
    shown = server.get("/v1/datasets/t")
    server.checks_replies = False
    assert (shown["version"], shown["file_count"]) == ("70", 69)


def test_a_table_made_again_at_its_path_is_noticed(server, table):
    begin(table, table.add("SELECT 1L AS k, 'a' AS v", name="a.parquet"), fields=(K, V))
    server.create_index("i", "t", ["k"], ["v"])
    for key in (2, 3):
        assert keys(server, "VERSION AS OF 0") == keys(server, "WHERE k > 0") == [key - 1]
        shutil.rmtree(table.folder)
        table = Table(server, table.folder)
        added = table.add(f"SELECT {key}L AS k, 'a' AS v", name="a.parquet")
        table.commit(protocol(), table.metadata(K, V), added)
    assert keys(server) == [3]


@pytest.mark.parametrize(
    "kind, value, low, high",
    [
        ("timestamp", "TIMESTAMP '2024-01-01 10:00:00.0005'", *['"2024-01-01T10:00:00.000Z"'] * 2),
        ("timestamp", "TIMESTAMP '1900-01-01 00:00:00'", *['"1900-01-01T00:19:32.000+00:19"'] * 2),
        ("timestamp_ntz", "TIMESTAMP_NTZ '1960-01-01 1:0:0.0009'", *['"1960-01-01T01:00:00"'] * 2),
        ("decimal(18,0)", "999999999999999999BD", "1e18", "1e18"),
        ("decimal(20,4)", "1234567890123456.7891", *["1234567890123456.8"] * 2),
        ("decimal(30,0)", f"{10**25}BD", *[str(2**63 - 1)] * 2),
        ("string", "'abcdef'", '"abc"', '"abc"'),
        ("string", "'ab😀'", '"ab"', '"ab\\ufffd"'),
        ("double", "CAST(0.1F AS DOUBLE)", "0.1", "0.1"),
        ("double", "CAST('NaN' AS DOUBLE)", "1", "2"),
        ("long", "5L", '"five"', "null"),
    ],
)
def test_statistics_are_approximate(server, table, kind, value, low, high):
    stats = '{"numRecords": 1, "minValues": {"c": %s}, "maxValues": {"c": %s}}' % (low, high)
    begin(table, table.add(f"SELECT {value} AS c", stats=stats), fields=[field("c", kind)])
    for operator in ("=", ">=", "<="):
        assert server.rows(f"SELECT count(*) FROM t WHERE c {operator} {value}") == [[1]]


def test_files_are_ruled_out_by_the_log_alone(server, table):
    def add(key, nulls):
        stats = {"numRecords": 1, "nullCount": {"k": 0, "v": nulls}}
        stats |= {"minValues": {"k": key}, "maxValues": {"k": key}}
        sql = f"SELECT {key}L AS k, if({nulls} = 1, NULL, 'a') AS v"
        return table.add(sql, {"d": f"202{key}-01-01"}, stats)

    gone = add(2, 1)
    begin(table, add(1, 0), gone, fields=(K, field("d", "date"), V), partitions=["d"])
    (table.folder / gone["add"]["path"]).unlink()
    for condition in ("k < 2", "k IN (0, 1)", "v IS NOT NULL", "year(d) = 2021", "k = 1 OR v = ''"):
        assert server.rows(f"SELECT * FROM t WHERE {condition}") == [[1, "2021-01-01", "a"]]
    assert server.rows("SELECT count(*), max(d) FROM t") == [[2, "2022-01-01"]]
    with pytest.raises(Problem, match=gone["add"]["path"]) as raised:
        keys(server)
    assert raised.value.status == 422


def test_partition_values(server, table):
    cases = {
        "string": ("a/b é", "'a/b é'"),
        "byte": ("-8", "-8Y"),
        "long": ("9223372036854775807", "9223372036854775807L"),
        "float": ("0.1", "0.1F"),
        "double": ("-Infinity", "double('-inf')"),
        "decimal(9,2)": ("1.5E+2", "150.00"),
        "boolean": ("true", "true"),
        "binary": ("\x01\x00\x02", "X'010002'"),
        "date": ("1969-12-31", "DATE '1969-12-31'"),
        "timestamp": ("2024-02-29T01:02:03.000004Z", "TIMESTAMP '2024-02-29 01:02:03.000004'"),
        "timestamp_ntz": ("2024-02-29 01:02:03", "TIMESTAMP_NTZ '2024-02-29 01:02:03'"),
    }
    names = [f"p{i}" for i in range(len(cases))]
    texts = [text for text, _ in cases.values()]
    begin(
        table,
        table.add("SELECT 1L AS k, 'stale' AS p0", dict(zip(names, texts))),
        table.add("SELECT 2L AS k", dict.fromkeys(names, "")),
        table.add("SELECT 3L AS k", dict.fromkeys(names)),
        fields=[*map(field, names, cases), K],
        partitions=names,
    )
    for name, (_, value) in zip(names, cases.values()):
        assert keys(server, f"WHERE {name} = {value}") == [1]
        assert keys(server, f"WHERE {name} IS NULL") == [2, 3]
    table.commit(table.add("SELECT 4L AS k", {"p1": "300"}))
    with pytest.raises(Problem, match="300.*p1.*is not of type TINYINT"):
        keys(server)


def test_partition_times_that_name_no_zone(server, table):
    """The protocol puts them in the writer's zone. New York is 5 hours behind UTC in January."""

    def hours(zone):
        sql = "SELECT unix_seconds(p) DIV 3600 FROM t WHERE k > 0 ORDER BY k"
        return [hour for (hour,) in server.rows(sql, settings={"time_zone": zone})]

    zoned = table.add("SELECT 1L AS k", {"p": "1970-01-01T01:00:00.000000Z"})
    begin(table, zoned, fields=[field("p", "timestamp"), K], partitions=["p"])
    assert hours("Asia/Tokyo") == [1]
    table.commit(table.add("SELECT 2L AS k", {"p": "1970-01-01 02:00:00"}))
    server.create_index("by_k", "t", ["k"], ["p"])
    assert hours("UTC") == [1, 2]
    with pytest.raises(Problem, match="column .+p.+ are in UTC or in Asia/Tokyo"):
        hours("Asia/Tokyo")
    for zone, hour in (("America/New_York", 7), ("UTC", 2)):
        options = {"time_zone": zone}
        assert server.register("t", table.folder, options=options)["options"] == options
        assert hours("UTC") == hours("Asia/Tokyo") == [1, hour]
    with pytest.raises(Problem, match="Mars/Olympus.+ is unknown"):
        server.register("t", table.folder, options={"time_zone": "Mars/Olympus"})


def test_an_offset_in_winter_does_not_place_a_time_in_summer(server, table):
    """London keeps UTC in January, and is an hour ahead in July."""

    def add(month):
        stats = {"minValues": {"at": "2024-01-01T00:00:00.000Z"}}
        return table.add("SELECT 1L AS k", {"p": f"2024-{month}-01 12:00:00"}, stats)

    def hours():
        sql = "SELECT unix_seconds(p) DIV 3600 % 24 FROM t"
        return server.rows(sql, settings={"time_zone": "Europe/London"})

    columns = [field("p", "timestamp"), K, field("at", "timestamp")]
    begin(table, add("01"), fields=columns, partitions=["p"])
    assert hours() == [[12]]
    table.commit(add("07"))
    with pytest.raises(Problem, match="are in UTC or in Europe/London"):
        hours()


@pytest.mark.parametrize("clue", ["bounds", "checkpoint"])
def test_the_log_may_show_the_zone_of_partition_times(server, table, clue):
    """Paris is 2 hours ahead of UTC in July, and Tokyo 9."""

    def write(offset):
        stats = clue == "bounds" and {"minValues": {"at": f"2024-07-01T12:30:00.000{offset}"}}
        add = table.add("SELECT 1L AS k", {"p": "2024-07-01 12:00:00"}, stats)
        columns = field("p", "timestamp"), K, field("at", "timestamp")
        actions = [protocol(), table.metadata(*columns, partitions=["p"]), add]
        table.commit(*actions, *map(remove, written))
        written.append(add)
        if clue == "checkpoint":
            add["add"]["partitionValues_parsed"] = {"p": f"2024-07-01T12:00:00{offset}"}
            table.write_actions(f"{table.version:020}.checkpoint.parquet", actions, "p: TIMESTAMP")
            server.restart()
        server.register("t", table.folder)

    def hour(zone):
        sql = "SELECT unix_seconds(p) DIV 3600 % 24 FROM t"
        return server.rows(sql, settings={"time_zone": zone})[0][0]

    written = []
    write("Z")
    assert hour("UTC") == hour("Asia/Tokyo") == 12
    write("+02:00")
    assert hour("Europe/Paris") == 10
    assert [row[0] for row in server.rows("DESCRIBE t")] == ["p", "k", "at"]
    for zone in ("UTC", "Asia/Tokyo"):
        with pytest.raises(Problem, match=rf"parquet.+ was written at \+02:00, not in {zone}"):
            hour(zone)
    server.register("t", table.folder, options={"time_zone": "Europe/Paris"})
    assert hour("UTC") == hour("Asia/Tokyo") == 10


@pytest.mark.parametrize("storage, as_runs", [("u", False), ("p", True), ("i", False)])
def test_deletion_vectors_count_from_the_start_of_the_file(server, table, storage, as_runs):
    count = 300_000
    whole = add_keys(table, 0, count)
    begin(table, whole)
    assert server.rows("SELECT count(*), min(k), max(k) FROM t") == [[count, 0, count - 1]]
    deleted = {0, 2047, 2048, 131071, count - 1, *range(70000, 80000, 2), *range(196000, 263000)}
    table.commit(table.without(whole, deleted, storage, as_runs), remove(whole))
    left = [key for key in range(count) if key not in deleted]
    for _ in range(2):
        assert server.rows("SELECT count(*) FROM t") == [[len(left)]]
        assert server.rows("SELECT min(k), max(k), sum(k) FROM t") == [[1, count - 2, sum(left)]]
        assert keys(server, "WHERE k BETWEEN 262998 AND 263001") == [263000, 263001]
        assert keys(server, "WHERE 1 / k > 0.4") == [1, 2]
    assert server.rows("SELECT count(*) FROM t VERSION AS OF 0") == [[count]]


def test_the_inline_vector_of_the_protocol(server, table):
    added = add_keys(table, 0, 30)
    text = "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": 40, "cardinality": 6}
    begin(table, {"add": {**added["add"], "deletionVector": vector}})
    assert set(range(30)) - set(keys(server)) == {3, 4, 7, 11, 18, 29}


def test_a_damaged_or_missing_vector_is_an_error(server, table):
    begin(table, table.without(add_keys(table, 0, 4), [1, 2]))
    (path,) = (table.folder / "xy").iterdir()
    data = path.read_bytes()
    for damaged in (data[:-6] + b"\3\0" + data[-4:], data[:20]):
        path.write_bytes(damaged)
        with pytest.raises(Problem, match=path.name):
            keys(server)
    path.unlink()
    with pytest.raises(Problem, match=path.name):
        keys(server)
    path.write_bytes(data)
    assert keys(server) == [0, 3]


@pytest.mark.parametrize("kind", INDEXES)
def test_deleted_rows_never_come_back_through_an_index(server, table, kind):
    def add(part):
        rows = f"SELECT id * 7919 % 60000 * 4 + {part} AS k, md5(string(id)) AS v FROM range(60000)"
        return table.add(rows)

    def check(rest, expected, is_used=True):
        sql = f"SELECT count(*), count(v) FROM t {rest} WHERE k = 31676"
        reply = server.query(sql)
        assert reply["rows"] == [[expected, expected]]
        assert reply["stats"]["indexes_used"] == ["i"] or not is_used

    def refresh():
        server.call("POST", "/v1/indexes/i/refresh", {"mode": "incremental"})
        assert set(server.get("/v1/indexes/i")["drift"].values()) == {0}

    files = [add(part) for part in range(4)]
    begin(table, *files, fields=(K, V))
    server.call("POST", "/v1/indexes", {"name": "i", "dataset": "t", "kind": kind, **INDEXES[kind]})
    check("", 1)
    thinned = table.without(files[0], [1, 5])
    table.commit(remove(files[0]), thinned)
    check("", 0)
    check("VERSION AS OF 0", 1)
    refresh()
    check("", 0)
    check("VERSION AS OF 0", 1)
    table.commit(remove(thinned), files[0], table.metadata(field("more", "date"), K, V))
    check("", 1)
    table.commit(table.add("SELECT 31676L AS k, 'new' AS v"), remove(files[3]))
    refresh()
    check("", 2)
    check("VERSION AS OF 1", 0, is_used=False)
    both = "t JOIN t VERSION AS OF 0 old USING (k) WHERE k = 31676"
    reply = server.query(f"SELECT count(t.v), count(DISTINCT old.v) FROM {both}")
    assert (reply["rows"], reply["stats"]["indexes_used"]) == ([[2, 1]], ["i"])


def test_an_index_follows_the_log_by_itself(server, table):
    whole = add_keys(table, 0, 4)
    begin(table, whole)
    server.create_index("i", "t", ["k"], auto_refresh=True)
    table.commit(remove(whole), table.without(whole, [0, 3]))
    eventually(lambda: server.get("/v1/indexes/i")["rows"] == 2)
    assert server.rows("SELECT count(*) FROM t WHERE k >= 0") == [[2]]


def test_columns_that_are_renamed_dropped_and_widened(server, table):
    def columns(first, second, kind, inner):
        nested = {"type": "array", "elementType": struct_of(*inner), "containsNull": True}
        return field(first, kind, "c1"), field(second, kind, "c2"), field("s", nested, "c3")

    stats = {"minValues": {"c1": 1, "c2": 2}, "maxValues": {"c1": 1, "c2": 2}}
    added = table.add("SELECT 1 AS c1, 2 AS c2, array(struct(3 AS c4), NULL) AS c3", stats=stats)
    fields = columns("a", "b", "integer", [field("x", "integer", "c4")])
    features = ("columnMapping", "typeWidening")
    begin(table, added, fields=fields, features=features, settings=MAPPED)
    server.create_index("i", "t", ["a"], ["b"])
    assert server.rows("SELECT * FROM t WHERE a = 1") == [[1, 2, [{"x": 3}, None]]]
    fields = columns("b", "a", "integer", [field("x", "integer", "c5")])
    table.commit(table.metadata(*fields, settings=MAPPED))
    assert server.rows("SELECT * FROM t WHERE b = 1") == [[1, 2, [{"x": None}, None]]]
    assert server.rows("SELECT b FROM t WHERE a = 2") == [[1]]
    assert "DEFINITION_CHANGED" in server.explain("SELECT b FROM t WHERE a = 2")["text"]
    fields = columns("c", "d", "decimal(12,2)", [field("y", "double", "c4")])
    change = {"fromType": "integer", "toType": "decimal(12,2)"}
    fields[0]["metadata"]["delta.typeChanges"] = [change]
    table.commit(table.metadata(*fields, settings=MAPPED))
    assert server.rows("SELECT string(c), s[0].y FROM t WHERE d = 2") == [["1.00", 3.0]]
    assert [row[0] for row in server.rows("DESCRIBE t")] == ["c", "d", "s"]
    assert [column["name"] for column in server.get("/v1/datasets/t")["schema"]] == ["c", "d", "s"]
    assert server.rows("SELECT a, b FROM t VERSION AS OF 0 WHERE a = 1") == [[1, 2]]


@pytest.mark.parametrize(
    "old, new, value, text",
    [
        ("byte", "long", "-3Y", "-3"),
        ("short", "double", "-3S", "-3.0"),
        ("integer", "double", "16777217", "1.6777217E7"),
        ("float", "double", "0.1F", "0.10000000149011612"),
        ("byte", "decimal(10,0)", "-3Y", "-3"),
        ("long", "decimal(22,2)", f"{2**63 - 1}L", f"{2**63 - 1}.00"),
        ("decimal(2,1)", "decimal(30,3)", "1.5", "1.500"),
        ("date", "timestamp_ntz", "DATE '1969-12-31'", "1969-12-31 00:00:00"),
    ],
)
def test_each_widening_of_the_protocol(server, table, old, new, value, text):
    added = table.add(f"SELECT {value} AS k")
    begin(table, added, fields=[field("k", old)], features=["typeWidening"])
    assert len(keys(server)) == 1
    changes = {"delta.typeChanges": [{"fromType": old, "toType": new}]}
    table.commit(table.metadata(field("k", new, **changes)))
    assert server.rows(f"SELECT string(k) FROM t WHERE k = CAST('{text}' AS {new})") == [[text]]


def test_mapping_by_id_refuses_a_file_without_ids(server, table):
    column = field("k", "long", "k", **{"delta.columnMapping.id": 1})
    by_id = {"delta.columnMapping.mode": "id"}
    begin(table, add_keys(table, 1), fields=[column], features=["columnMapping"], settings=by_id)
    with pytest.raises(Problem, match="no field ids"):
        keys(server)


def test_a_seeded_sample_depends_only_on_the_version(server, table):
    files = [add_keys(table, first, first + 100) for first in (0, 100, 200)]
    begin(table, *files)
    table.commit(remove(files[0]), table.without(files[0], range(50)))
    sample = "TABLESAMPLE (50 PERCENT) REPEATABLE (7)"
    followed = keys(server, sample)
    assert followed == keys(server, f"VERSION AS OF 1 {sample}")
    assert 80 < len(followed) < 170 and min(followed) >= 50


def test_a_folder_that_becomes_a_table_is_no_longer_read_as_plain_files(server, table):
    added = add_keys(table, 0, 2)
    table.log.rmdir()
    assert server.register("t", table.folder)["format"] == "parquet"
    assert keys(server) == [0, 1]
    table.log.mkdir()
    table.commit(protocol("deletionVectors"), table.metadata(K), table.without(added, [0], "i"))
    with pytest.raises(Problem, match="is a Delta Lake table"):
        keys(server)
    server.register("t", table.folder)
    assert keys(server) == [1]


def test_a_log_larger_than_the_metadata_cache_is_read_once(table):
    added = add_keys(table, 0)["add"] | {"stats": f'{{"numRecords": 1, "x": "{"x" * 4000}"}}'}
    table.commit(protocol(), table.metadata(K))
    table.commit(*({"add": added | {"path": f"{number}.parquet"}} for number in range(3000)))
    table.commit()
    with Server("--memory", "128M", roots=[table.folder]) as small:
        small.register("t", table.folder)
        table.commit_path(1).write_text("no longer JSON")
        for number in range(3):
            (small.folder / f"{number}.csv").write_text("k\n1\n")
            small.register("other", small.folder / f"{number}.csv")
            assert small.rows("SELECT k FROM other") == [[1]]
            assert small.rows("SELECT count(*) FROM t") == [[3000]]


def checkpointed(table):
    """Versions 0 to 4, where version n adds the key n. Gives the state of each."""
    state = [protocol("v2Checkpoint"), table.metadata(K), add_keys(table, 0)]
    table.commit(*state)
    for key in range(1, 5):
        state.append(add_keys(table, key))
        table.commit(state[-1])
    return [state[: version + 3] for version in range(5)]


def part_name(version, part, count):
    return f"{version:020}.checkpoint.{part:010}.{count:010}.parquet"


@pytest.mark.parametrize("form", ["classic", "parts", "v2.json", "v2.parquet"])
def test_checkpoints(server, table, form):
    state = checkpointed(table)[3] + [{"remove": {"path": "long gone"}}]
    if form == "classic":
        table.write_actions(f"{3:020}.checkpoint.parquet", state)
    elif form == "parts":
        for part in range(3):
            table.write_actions(part_name(3, part + 1, 3), state[part::3])
    else:
        size = table.write_actions("_sidecars/a b.parquet", state[3:])
        top = state[:3] + [{"sidecar": {"path": "a%20b.parquet", "sizeInBytes": size}}]
        name = f"{3:020}.checkpoint.{uuid.uuid4()}{form[2:]}"
        (table.log / name).write_text(lines(top))
        if form == "v2.parquet":
            table.write_actions(name, top)
    for version in range(4):
        table.commit_path(version).unlink()
    server.register("t", table.folder)
    assert (keys(server), keys(server, "VERSION AS OF 3")) == ([0, 1, 2, 3, 4], [0, 1, 2, 3])
    with pytest.raises(Problem, match="no version 2 any more"):
        keys(server, "VERSION AS OF 2")


@pytest.mark.parametrize("fault", ["missing", "part missing", "empty", "cut short", "bad hint"])
def test_an_older_checkpoint_stands_in_for_one_that_is_not_whole(server, table, fault):
    states = checkpointed(table)
    table.write_actions(f"{1:020}.checkpoint.parquet", states[1])
    table.commit_path(0).unlink()
    table.hint(3)
    if fault == "part missing":
        table.write_actions(part_name(3, 1, 2), states[3][:3])
        table.write_actions(part_name(3, 2, 3), states[3][3:4])
    elif fault == "bad hint":
        (table.log / "_last_checkpoint").write_text('{"vers')
    elif fault != "missing":
        (table.log / f"{3:020}.checkpoint.parquet").write_text("" if fault == "empty" else "PAR1")
    for name in (f"{5:020}.crc", f".{5:020}.json.crc", f"{2:020}.{4:020}.compacted.json"):
        (table.log / name).write_text("{}")
    server.register("t", table.folder)
    assert keys(server) == [0, 1, 2, 3, 4]


def test_a_log_that_was_cleaned_up_meanwhile(server, table):
    state = [protocol(), table.metadata(K), add_keys(table, 0), add_keys(table, 1)]
    begin(table, state[2])
    table.commit(state[3])
    table.commit()
    table.write_actions(f"{2:020}.checkpoint.parquet", state)
    table.hint(2)
    table.commit_path(1).unlink()
    assert keys(server) == [0, 1]


def test_time_travel(server, table):
    begin(table, add_keys(table, 0))
    table.commit(add_keys(table, 1))
    table.commit(add_keys(table, 2))
    # The second writer's clock is behind.
    for version, seconds in enumerate((3600, 60, 7200)):
        os.utime(table.commit_path(version), (seconds, seconds))
    assert keys(server, "TIMESTAMP AS OF '1970-01-01 02:00:00'") == [0, 1, 2]
    with pytest.raises(Problem, match="use VERSION AS OF 2"):
        keys(server, "TIMESTAMP AS OF current_date()")
    timed = {
        "delta.enableInCommitTimestamps": "true",
        "delta.inCommitTimestampEnablementVersion": "3",
        "delta.inCommitTimestampEnablementTimestamp": "10800000",
    }
    for key in (3, 4, 5):
        info = {"commitInfo": {"inCommitTimestamp": key * 3600_000}}
        table.commit(info, table.metadata(K, settings=timed), add_keys(table, key))
    versions = {
        "VERSION AS OF 1": 1,
        "FOR SYSTEM_VERSION AS OF '2' AS old": 2,
        "TIMESTAMP AS OF '1970-01-01 01:00:00'": 0,
        "TIMESTAMP AS OF '1970-01-01 01:00:00.001' old": 1,
        "FOR SYSTEM_TIME AS OF TIMESTAMP '1970-01-01 03:00:00' - INTERVAL 1 MICROSECOND": 2,
        "TIMESTAMP AS OF '1970-01-01 05:00:00+02:00'": 3,
        "TIMESTAMP AS OF '1970-01-01 04:59:59'": 4,
        "TIMESTAMP AS OF '1970-01-01 05:00:00.0009'": 5,
    }
    for clause, version in versions.items():
        assert keys(server, clause) == list(range(version + 1)), clause
    assert keys(server, "VERSION AS OF :v", params={"v": 1}) == [0, 1]
    assert server.rows("SELECT k FROM t EXCEPT SELECT k FROM t VERSION AS OF 4") == [[5]]
    refusals = {
        "VERSION AS OF 6": "no version 6",
        "VERSION AS OF 'main'": "no version",
        "VERSION AS OF 1.5": "needs a whole number",
        "VERSION AS OF k": "does not exist",
        "TIMESTAMP AS OF NULL": "cannot be NULL",
        "TIMESTAMP AS OF '1970-01-01'": "earliest is of 1970-01-01 01:00:00.000",
        "TIMESTAMP AS OF '1970-01-01 05:00:00.001'": "last is of 1970-01-01 05:00:00.000",
    }
    for clause, message in refusals.items():
        with pytest.raises(Problem, match=message):
            keys(server, clause)


def test_only_tables_have_versions(server):
    server.register("plain", server.write("plain.csv", "k\n1\n"))
    server.query("CREATE VIEW seen AS SELECT * FROM plain")
    for name in ("plain", "seen", "c"):
        with pytest.raises(Problem, match="no earlier versions"):
            server.query(f"WITH c AS (SELECT 1) SELECT * FROM {name} VERSION AS OF 0")


def test_what_is_not_understood_is_refused_by_name(server, table):
    added = add_keys(table, 0)
    begin(table, added)
    change = {"fromType": "long", "toType": "integer"}
    changed = field("k", "integer", **{"delta.typeChanges": [change]})
    faults = {
        "catalogManaged": protocol("deletionVectors", "catalogManaged"),
        "reader version 4": {"protocol": {"minReaderVersion": 4}},
        "variant": table.metadata(K, field("v", "variant")),
        "from long to integer": table.metadata(changed),
        "partition columns": table.metadata(K, partitions=["absent"]),
        "storage type": {"add": {**added["add"], "deletionVector": {"storageType": "z"}}},
        "path or size": {"add": {"path": "a.parquet"}},
        "abfss": {"add": {**added["add"], "path": "abfss://container/a.parquet"}},
    }
    for message, action in faults.items():
        table.commit_path(1).write_text(lines([action]))
        with pytest.raises(Problem, match=message):
            keys(server)
        assert keys(server, "VERSION AS OF 0") == [0]
    table.commit_path(1).write_text('{"txn": {}}\n{"add": {"path": "a')
    with pytest.raises(Problem, match="1.json") as raised:
        keys(server)
    assert raised.value.body["line"] == 2
    for fields in ({"options": {"version": 0}}, {"schema": [{"name": "k", "type": "INT"}]}):
        table.commit_path(1).write_text(lines([{"someFutureAction": {}}]))
        with pytest.raises(Problem, match="a Delta Lake table"):
            server.register("t", table.folder, **fields)


def test_a_gap_in_the_log_is_an_error(server, table):
    checkpointed(table)
    table.commit_path(2).unlink()
    with pytest.raises(Problem, match="lacks commit 2"):
        server.register("t", table.folder)
    with pytest.raises(Problem, match="no Delta Lake table"):
        server.register("t", table.log, format="delta")


def test_paths_in_the_log_stay_within_the_roots(server, table, tmp_path):
    added = table.add("SELECT 7L AS k", name="a b%.parquet")
    inside, outside = table.folder / "a b%.parquet", tmp_path / "a.parquet"
    shutil.copy(inside, outside)
    (table.folder / "link.parquet").symlink_to(outside)
    begin(table, {"add": {**added["add"], "path": inside.as_uri()}})
    assert keys(server) == [7]
    paths = [outside.as_uri(), str(outside), os.path.relpath(outside, table.folder), "link.parquet"]
    actions = [{"add": {**added["add"], "path": path}} for path in paths]
    vector = {"storageType": "p", "pathOrInlineDv": outside.as_uri(), "sizeInBytes": 8}
    actions.append({"add": {**added["add"], "path": "a%20b%25.parquet", "deletionVector": vector}})
    for action in actions:
        table.commit_path(1).write_text(lines([action]))
        assert server.refusal("POST", "/v1/queries", "SELECT k FROM t") == (403, "FORBIDDEN")


def test_a_table_is_a_dataset_like_any_other(server, table):
    begin(table, fields=(K, V))
    assert server.rows("SELECT count(*), max(k) FROM t") == [[0, None]]
    server.create_index("i", "t", ["k"])
    table.commit(table.add("SELECT id AS k, 'a' AS v FROM range(50000)"))
    table.commit(table.metadata(V))
    server.query("CREATE VIEW before AS SELECT * FROM t VERSION AS OF 1")
    assert server.rows("SELECT v FROM before WHERE k = 7") == [["a"]]
    assert "DEFINITION_CHANGED" in server.explain("SELECT * FROM t WHERE v = 'b'")["text"]
    assert "version" in server.explain("SELECT * FROM before")["text"]
    assert server.refusal("POST", "/v1/indexes/i/refresh", {})[1] == "UNDEFINED_COLUMN"
    queries = [{"sql": "SELECT * FROM t JOIN before USING (v) WHERE k = 7 AND v = 'b'"}]
    assert server.call("POST", "/v1/advice", {"queries": queries})["failed_queries"] == []
    server.call("POST", "/v1/datasets/t/analyze")
    assert server.get("/v1/datasets/t")["statistics"]["rows"] == 50000
    assert server.refusal("POST", "/v1/queries", "INSERT INTO t VALUES ('b')")[0] in (400, 409)
    server.query("DROP VIEW before")


def test_a_damaged_commit_gives_rows_or_an_error(server, table):
    stats = {"numRecords": 4, "minValues": {"c1": "a"}, "maxValues": {"c1": "b"}}
    added = table.add("SELECT string(id) AS c1 FROM range(4)", {"c2": "1.5"}, stats)
    fields = field("v", "string", "c1"), field("k", "decimal(3,1)", "c2")
    metadata = {"partitions": ["k"], "settings": MAPPED, "features": ["columnMapping"]}
    begin(table, table.without(added, [1], "i"), fields=fields, **metadata)
    whole, chance, statuses = table.commit_path(0).read_bytes(), random.Random(0), set()
    for _ in range(400):
        at = chance.randrange(len(whole))
        piece = chance.choice([b"", b"9", b'"', b"\\", b"\0", b"\xff", b"-", b"null", b"{}", b"%"])
        end = at + chance.randrange(4)
        table.commit_path(0).write_bytes(whole[:at] + piece + whole[end:])
        statuses.add(server.request("POST", "/v1/queries", "SELECT * FROM t WHERE v > '0'").status)
    assert {200, 422} <= statuses <= {200, 400, 403, 422}


def upload(table, store):
    for path in table.folder.rglob("*"):
        if path.is_file():
            store.objects.setdefault(f"lake/t/{path.relative_to(table.folder)}", path.read_bytes())
    store.requests.clear()


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_table_behind_a_url(table, scheme):
    state = checkpointed(table)[3]
    for part in range(2):
        table.write_actions(part_name(3, part + 1, 2), state[part::2])
    table.hint(3, parts=2)
    table.commit_path(0).unlink()
    added = table.add("SELECT id AS k FROM range(5, 8)", name="a b.parquet")
    added["add"]["path"] = "a%20b.parquet"
    with Mock() as store:
        store.is_public = True
        root = "s3://lake" if scheme == "s3" else f"{store.url}/lake"
        with Server("--data-root", root, env=store.env) as remote:
            upload(table, store)
            assert remote.register("t", f"{root}/t")["format"] == "delta"
            assert keys(remote) == [0, 1, 2, 3, 4]
            table.commit(table.without(added, [1]))
            upload(table, store)
            assert keys(remote) == [0, 1, 2, 3, 4, 5, 7]
            read_from_log = [name for name in store.reads() if "_delta_log" in name]
            assert read_from_log == [f"lake/t/_delta_log/{5:020}.json"]
            upload(table, store)
            assert keys(remote, "WHERE k > 4") == [5, 7]
            assert len(store.requests) == (1 if scheme == "s3" else 2)
            assert keys(remote, "VERSION AS OF 3") == [0, 1, 2, 3]
            store.requests.clear()
            assert keys(remote, "VERSION AS OF 3") == [0, 1, 2, 3]
            assert len(store.requests) == 1


def test_time_travel_over_http_in_a_log_that_was_cleaned_up(table):
    states = checkpointed(table)
    for version in (1, 3):
        table.write_actions(f"{version:020}.checkpoint.parquet", states[version])
    table.hint(3)
    table.commit_path(0).unlink()
    with Mock() as store, Server(roots=[f"{store.url}/lake"], env=store.env) as remote:
        store.is_public = True
        upload(table, store)
        remote.register("t", f"{store.url}/lake/t")
        for version in range(1, 5):
            # Commits whose files have one time count as a millisecond apart.
            time = f"TIMESTAMP AS OF '2024-05-06 07:08:09.00{version - 1}'"
            expected = list(range(version + 1))
            assert keys(remote, f"VERSION AS OF {version}") == keys(remote, time) == expected
        with pytest.raises(Problem, match="no version 0 any more"):
            keys(remote, "VERSION AS OF 0")


@pytest.mark.parametrize("part", ["p=1", "p=1/q=2", "p=1/*/*.parquet", "p=*", "p*/*/a.parquet"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_part_of_a_folder_that_becomes_a_table_is_refused(table, part, is_remote):
    """By the protocol the table has no rows, though its removed file is still there."""
    added = table.add("SELECT 1L AS k", name="p=1/q=2/a.parquet")
    root = "s3://lake/t" if is_remote else table.folder
    table.log.rmdir()
    with Mock() as store, Server(roots=[root], env=store.env) as reader:
        upload(table, store)
        reader.register("t", f"{root}/{part}")
        reader.register("named", f"{root}/p=1/q=2/a.parquet")
        assert keys(reader) == [1]
        table.log.mkdir()
        table.commit(protocol(), table.metadata(K), added)
        table.commit(remove(added))
        upload(table, store)
        with pytest.raises(Problem, match="is a Delta Lake table"):
            keys(reader)
        assert reader.rows("SELECT k FROM named") == [[1]]


def test_remote_deletion_vectors_are_fetched_together(table):
    def hold_until_all_are_asked_for(handler):
        if "deletion_vector" in handler.name:
            together.wait()

    files = [add_keys(table, first, first + 2) for first in range(0, 16, 2)]
    thinned = [table.without(added, [1]) for added in files]
    together = threading.Barrier(len(files), timeout=20)
    with Mock() as store, Server("--threads", 1, roots=["s3://lake"], env=store.env) as remote:
        upload(table, store)
        assert remote.register("plain", "s3://lake/t/*.parquet")["format"] == "parquet"
        table.commit(protocol("deletionVectors"), table.metadata(K), *thinned)
        upload(table, store)
        with pytest.raises(Problem, match="is a Delta Lake table"):
            remote.rows("SELECT * FROM plain")
        remote.register("t", "s3://lake/t")
        store.meddle = hold_until_all_are_asked_for
        assert keys(remote) == list(range(0, 16, 2))
        assert not together.broken
        store.meddle = lambda handler: None
        table.commit(remove(thinned[0]), table.without(files[0], [0]))
        known = set(store.objects)
        upload(table, store)
        (name,) = (name for name in set(store.objects) - known if name.endswith(".bin"))
        del store.objects[name]
        with pytest.raises(Problem, match=name):
            keys(remote)


def test_the_first_of_wide_rows_leave_out_deleted_ones(server, table):
    """A top-N over this many rows finds their places first, and then fetches the other columns."""
    rows = "SELECT id AS k, id % 7 AS a, id % 11 AS b, string(id) AS v FROM range({}, {})"
    low, high = (table.add(rows.format(first, first + 30000)) for first in (0, 30000))
    fields = (K, field("a", "long"), field("b", "long"), V)
    begin(table, table.without(low, [0, 7]), table.without(high, [29999, 29997]), fields=fields)
    kept = sorted(set(range(60000)) - {0, 7, 59999, 59997})
    for order, key in (("a, k", lambda k: (k % 7, k)), ("k DESC", lambda k: -k)):
        expected = [[k, k % 7, k % 11, str(k)] for k in sorted(kept, key=key)[:3]]
        assert server.rows(f"SELECT * FROM t ORDER BY {order} LIMIT 3") == expected
