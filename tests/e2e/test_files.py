"""Which files a dataset is, and that answers follow them as they change."""

import os
import time

import pytest
from lakedex import Problem, Server


@pytest.fixture(scope="module")
def shared_server():
    with Server() as server:
        yield server


@pytest.fixture
def lake(shared_server, request):
    """The server, with `write` for the files of a folder of this test's own."""
    shared_server.lake = shared_server.folder / request.node.name.replace("[", "-")

    def write(files):
        for name, text in files.items():
            (shared_server.lake / name).parent.mkdir(parents=True, exist_ok=True)
            (shared_server.lake / name).write_text(text)

    shared_server.write = write
    return shared_server


def keys(server, where=""):
    return [key for (key,) in server.rows(f"SELECT k FROM t {where} ORDER BY k")]


def test_folders_globs_and_lists(lake):
    lake.write({"a/1.csv": "k\n1\n", "a/b/2.csv": "k\n2\n", "c/3.csv": "k\n3\n", "4.csv": "k\n4\n"})
    lake.write(
        {name: "k\n9\n" for name in ("_SUCCESS", "a/.1.csv.crc", "_tmp/5.csv", "a_$folder$")}
    )
    cases = {
        "": [1, 2, 3, 4],
        "*.csv": [4],
        "*/*.csv": [1, 3],
        "**/[12].csv": [1, 2],
        "{a,c}/?.csv": [1, 3],
        "a*": [1, 2],
    }
    for pattern, expected in cases.items():
        lake.register("t", f"{lake.lake}/{pattern}")
        assert keys(lake) == expected, pattern
    lake.register("t", [lake.lake / "a", lake.lake / "a/1.csv", lake.lake / "4.csv"])
    assert keys(lake) == [1, 2, 4]


def test_a_link_added_later_cannot_leave_the_roots(lake, tmp_path):
    lake.write({"1.csv": "k\n1\n"})
    (tmp_path / "outside.csv").write_text("k\n2\n")
    lake.register("t", lake.lake)
    (lake.lake / "loop").symlink_to(lake.lake)
    assert keys(lake) == [1]
    (lake.lake / "2.csv").symlink_to(tmp_path / "outside.csv")
    with pytest.raises(Problem, match="403"):
        keys(lake)


def test_a_replacement_of_equal_size_and_time_is_seen(lake):
    lake.write({"1.csv": "k,v\n1,1\n"})
    path = lake.lake / "1.csv"
    lake.register("t", path)
    lake.create_index("replaced", "t", ["k"])
    for key in range(2, 8):
        assert keys(lake) == keys(lake, "WHERE k > 0") == [key - 1]
        before = path.stat()
        path.write_text(f"k,v\n{key},1\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        time.sleep(0.03 * (key % 2))
    lake.call("DELETE", "/v1/datasets/t?cascade=true")


def test_folders_that_swap_names_are_seen(lake):
    lake.write({"now/f.csv": "k\n1\n", "next/f.csv": "k\n2\n"})
    lake.register("t", lake.lake / "now")
    lake.create_index("swapped", "t", ["k"])
    assert keys(lake) == keys(lake, "WHERE k > 0") == [1]
    (lake.lake / "now").rename(lake.lake / "old")
    (lake.lake / "next").rename(lake.lake / "now")
    assert keys(lake) == keys(lake, "WHERE k > 0") == [2]
    lake.call("DELETE", "/v1/datasets/t?cascade=true")


def test_partition_values_are_decoded_once(lake):
    folders = {"a%2Fb": "a/b", "10%3A30": "10:30", "%252F": "%2F"}
    lake.write({f"p={name}/f.csv": f"k\n{i}\n" for i, name in enumerate(folders)})
    lake.register("t", lake.lake)
    for i, value in enumerate(folders.values()):
        assert keys(lake, f"WHERE p = '{value}'") == [i]


def test_partition_values_have_types(lake):
    days = ("06", "__HIVE_DEFAULT_PARTITION__", "", "7")
    lake.write({f"on=2024-02-29/day={day}/f.csv": f"k\n{i}\n" for i, day in enumerate(days)})
    dataset = lake.register("t", lake.lake)
    assert [column["type"] for column in dataset["schema"][1:]] == ["DATE", "INT"]
    assert keys(lake, "WHERE day = 6 AND year(`on`) = 2024") == [0]
    assert keys(lake, "WHERE day IS NULL") == [1, 2]
    lake.write({"on=2024-03-01/day=x/f.csv": "k\n9\n"})
    with pytest.raises(Problem, match="day=x"):
        keys(lake)


def test_a_partition_column_may_be_in_the_files_too(lake):
    lake.write({"d=1/f.csv": "k,d\n5,1\n", "d=2/f.csv": "k,d\n6,2\n"})
    assert [column["name"] for column in lake.register("t", lake.lake)["schema"]] == ["k", "d"]
    assert keys(lake, "WHERE d = 2") == [6]
    lake.write({"d=3/f.csv": "k\n7\n"})
    assert lake.rows("SELECT * FROM t") == [[5, 1], [6, 2], [7, 3]]


def test_pruned_partitions_are_not_read(lake):
    lake.write({"d=1/f.csv": "k\n5\n", "d=2/f.csv": "k\n6\n"})
    lake.register("t", lake.lake)
    lake.write({"d=1/f.csv": "k\nnot a number\n"})
    reply = lake.query("SELECT k FROM t WHERE d % 2 = 0")
    assert (reply["rows"], reply["stats"]["files_scanned"]) == ([[6]], 1)


def test_documents_and_backups_beside_the_data_are_left_out(lake):
    lake.write({"a.csv": "k\n1\n", "README.txt": "About k\n", "notes.md": "# k\n"})
    lake.register("t", lake.lake)
    lake.write({name: "k\n2\n" for name in ("a.csv.bak", "a.csv~", "b.csv.crdownload")})
    for ending in ("part", "old", "download", "backup", "filepart", "1f2e3d4c.partial"):
        lake.write({f"a.csv.{ending}": "k\n2\n"})
    for extension in "parquet parq pq tsv tab psv tbl dat txt ndjson csv.gzip csv.zstd".split():
        lake.write({f"a.{extension}.old": "k\n2\n"})
    lake.write({"license.csv": "k\n3\n", "000000_0": "k\n4\n"})
    lake.write({"0001.part": "k\n5\n", "sales.2024.part": "k\n6\n", "sales.east.part": "k\n7\n"})
    assert keys(lake) == [1, 3, 4, 5, 6, 7]
    lake.register("t", f"{lake.lake}/*.bak", format="csv")
    assert keys(lake) == [2]


def test_files_without_extensions_are_known_by_how_they_start(lake):
    lake.write({"json/part-0": '{"k": 1}\n', "text/part-0": "k\n1\n", "hive/_SUCCESS": ""})
    reply = lake.request("POST", "/v1/queries?format=parquet", {"sql": "SELECT 1 AS k"})
    (lake.lake / "hive/000000_0").write_bytes(reply.content)
    for folder, name in (("json", "json"), ("hive", "parquet")):
        assert lake.register("t", lake.lake / folder)["format"] == name
        assert keys(lake) == [1]
    with pytest.raises(Problem, match="doesn't tell its format"):
        lake.register("t", lake.lake / "text")


@pytest.mark.parametrize(
    "log, name",
    [
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
    ids=["delta", "iceberg", "hudi"],
)
def test_the_folders_of_tables_are_not_read_as_plain_files(lake, log, name):
    lake.write({f"t/{log}": "{}"})
    data = lake.lake / "t/data/p=1/a.parquet"
    data.parent.mkdir(parents=True)
    data.write_bytes(lake.request("POST", "/v1/queries?format=parquet", "SELECT 1 AS k").content)
    for path in ("", "t", "t/data", "t/data/p=1", "t/**/*.parquet"):
        is_read_by_its_log = path == "t" and name != "Hudi"
        for fields in ({"format": "parquet"}, {})[: 2 - is_read_by_its_log]:
            with pytest.raises(Problem, match=f"{name} table"):
                lake.register("t", f"{lake.lake}/{path}", **fields)
    lake.register("t", [data])
    assert keys(lake) == [1]
    # Writers also make folders of random prefixes, hashes and bare partition values.
    lake.write({"t/data/0101/xY/a.csv": "k\n2\n", "t/_notes/2024/a.csv": "k\n3\n"})
    for path in ("t/data/0101", "t/data/0101/xY"):
        with pytest.raises(Problem, match=f"{name} table"):
            lake.register("t", lake.lake / path)
    lake.register("t", lake.lake / "t/_notes/2024")
    assert keys(lake) == [3]


def test_markers_and_strays_do_not_make_an_index_stale(lake):
    lake.write({"a.csv": "k\n1\n2\n"})
    lake.register("marked", lake.lake)
    lake.create_index("marked_k", "marked", ["k"])
    lake.write({name: "k\n1\n" for name in ("_SUCCESS", ".a.csv.crc", "x_$folder$", "README")})
    lake.write({"empty": ""})
    drift = lake.call("GET", "/v1/indexes/marked_k")["drift"]
    assert (drift["appended_files"], drift["deleted_files"]) == (0, 0)
    assert lake.rows("SELECT k FROM marked WHERE k = 1") == [[1]]
