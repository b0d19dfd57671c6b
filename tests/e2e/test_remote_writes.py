"""Query output and index files in a bucket, or in a folder outside the home."""

import shutil
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest
from checked import Checked, eventually
from s3_mock import refusal
from test_object_stores import csv, problem, rendered, store  # noqa: F401

# A little over two parts.
LARGE = "SELECT repeat(string(id % 10), 999) AS s FROM range(17000)"
LARGE_CSV = ("s\n" + "".join(f"{str(i % 10) * 999}\n" for i in range(17000))).encode()


@pytest.fixture
def writer(store):  # noqa: F811
    env = store.env | {"AWS_MAX_ATTEMPTS": "3"}
    with Checked("--write-root", "s3://lake/out", env=env) as server:
        yield server, store


def test_output_goes_only_under_the_write_root_and_replaces_only_if_asked(writer):
    server, bucket = writer
    output = {"path": "s3://lake/out/a b/f.csv"}
    assert server.query("SELECT 1 AS id", output=output)["files"] == [output["path"]]
    assert problem(server.query, "SELECT 2 AS id", output=output)[0] == 409
    bucket.meddle = lambda request: (404, "") if request.command == "HEAD" else None
    assert problem(server.query, "SELECT 2 AS id", output=output)[0] == 409
    assert bucket.objects == {"lake/out/a b/f.csv": csv(1)}
    server.query("SELECT 3 AS id", output=output | {"mode": "overwrite"})
    for path in ("s3://lake/out2/f.csv", "s3://lake/out/../f.csv", f"{bucket.url}/lake/out/f.csv"):
        assert problem(server.query, "SELECT 1", output={"path": path})[0] == 403
    assert bucket.objects == {"lake/out/a b/f.csv": csv(3)}
    assert not list((server.home / "spill").iterdir())


def test_a_part_is_sent_again_whole_and_a_200_may_be_a_failure(writer):
    server, bucket = writer
    tries = Counter()

    def fail_once(request):
        tries[request.command, request.path] += 1
        if "uploadId" in request.query and tries[request.command, request.path] == 1:
            return refusal(200 if request.command == "POST" else 500, "InternalError")

    bucket.meddle = fail_once
    server.query(LARGE, output={"path": "s3://lake/out/f.csv"})
    assert bucket.objects["lake/out/f.csv"] == LARGE_CSV
    sent = Counter(
        (query["partNumber"], body)
        for method, _, query, _, body in bucket.requests
        if method == "PUT"
    )
    assert list(sent.values()) == [2, 2, 2]

    def never_complete(request):
        if request.command == "POST" and "uploadId" in request.query:
            return refusal(200, "InternalError")

    bucket.meddle = never_complete
    assert problem(server.query, LARGE, output={"path": "s3://lake/out/g.csv"})[0] == 502
    assert list(bucket.objects) == ["lake/out/f.csv"]
    eventually(lambda: not bucket.uploads, 20)


def test_a_part_whose_reply_lacks_its_etag_is_sent_again(writer):
    server, bucket = writer
    replies = [(200, "")]
    bucket.meddle = lambda request: "partNumber" in request.query and replies and replies.pop()
    server.query(LARGE, output={"path": "s3://lake/out/f.csv"})
    assert bucket.objects["lake/out/f.csv"] == LARGE_CSV


@pytest.mark.parametrize("sql", ["SELECT 1 AS id", LARGE], ids=["whole", "parts"])
def test_a_write_whose_reply_is_lost_has_still_succeeded(writer, sql):
    server, bucket = writer

    def lose_reply(request):
        if request.headers["If-None-Match"] and not bucket.objects:
            request.answer()
            return 200, "", {"Content-Length": 9}

    bucket.meddle = lose_reply
    server.query(sql, output={"path": "s3://lake/out/f.csv"})
    assert bucket.objects == {"lake/out/f.csv": LARGE_CSV if sql == LARGE else csv(1)}

    def lose_race(request):
        if request.headers["If-None-Match"]:
            bucket.objects[request.name] = csv(2)

    bucket.meddle = lose_race
    assert problem(server.query, sql, output={"path": "s3://lake/out/g.csv"})[0] == 409


@pytest.mark.parametrize("answer", [(200, "  "), refusal(200, "ServiceUnavailable")])
def test_parts_are_joined_again_if_the_answer_breaks_off(writer, answer):
    (server, bucket), answers = writer, [answer]
    bucket.meddle = lambda request: request.body.startswith(b"<") and answers and answers.pop()
    server.query(LARGE, output={"path": "s3://lake/out/f.csv"})
    assert not answers and bucket.objects["lake/out/f.csv"] == LARGE_CSV


@pytest.mark.parametrize("sql", ["SELECT 1 AS id", LARGE], ids=["whole", "parts"])
def test_a_write_that_meets_another_on_its_key_is_made_again(writer, sql):
    (server, bucket), answers = writer, [refusal(409, "ConditionalRequestConflict")]

    def conflict(request):
        if request.headers["If-None-Match"] and answers:
            bucket.uploads.clear()
            return answers.pop()

    bucket.meddle = conflict
    server.query(sql, output={"path": "s3://lake/out/f.csv"})
    assert bucket.objects == {"lake/out/f.csv": LARGE_CSV if sql == LARGE else csv(1)}


def test_an_upload_that_a_crash_left_is_aborted(writer):
    server, bucket = writer
    arrived, released = threading.Event(), threading.Event()

    def stall(request):
        if request.command == "POST" and "uploadId" in request.query:
            arrived.set()
            released.wait()
            return refusal(500, "InternalError")

    server.query(LARGE, output={"path": "s3://lake/out/whole.csv"})
    assert not any(server.home.glob("claims/**/*-*"))
    (server.home / "uploading").mkdir()
    (server.home / "uploading/theirs.csv").touch()
    bucket.uploads["other"] = ("lake/out/a b.csv", {})
    bucket.meddle = stall
    output = {"path": "s3://lake/out/a b.csv"}
    server.call("POST", "/v1/queries?wait=0", {"sql": LARGE, "output": output})
    assert arrived.wait(60) and len(bucket.uploads) == 2
    server.stop(signal.SIGKILL)
    released.set()
    server.start()
    eventually(lambda: not any(server.home.glob("claims/*")), 20)
    assert (server.home / "uploading/theirs.csv").exists()
    assert list(bucket.uploads) == ["other"] and list(bucket.objects) == ["lake/out/whole.csv"]


class Root:
    """An index root of either kind, with a file that is someone else's."""

    def __init__(self, bucket, folder):
        self.bucket, self.folder = bucket, folder
        self.path = str(folder) if folder else "s3://lake/ix"
        self.foreign = f"{self.path}/_lakedex/i-0-foreign/part-0.parquet"
        if folder:
            Path(self.foreign).parent.mkdir(parents=True)
            Path(self.foreign).write_bytes(b"x")
        else:
            bucket.objects[self.foreign[5:]] = b"x"

    def files(self):
        if self.folder:
            return {str(path) for path in self.folder.glob("*/*/*")}
        return {f"s3://{name}" for name in list(self.bucket.objects)}

    def holds_only(self, *indexes):
        wanted = {index["index_location"] for index in indexes} | {self.foreign.rsplit("/", 1)[0]}
        return eventually(lambda: {name.rsplit("/", 1)[0] for name in self.files()} == wanted, 20)


def add_file(server, first):
    (server.folder / "t").mkdir(exist_ok=True)
    (server.folder / "t" / f"{first}.csv").write_bytes(csv(*range(first, first + 20000)))


def looks_up(server, key):
    reply = server.query(f"SELECT id FROM t WHERE id = {key}")
    return reply["rows"] == [[key]] and reply["stats"]["indexes_used"] == ["i"]


@pytest.mark.parametrize("is_bucket", [False, True])
def test_index_files_live_and_die_under_the_index_root(store, tmp_path, is_bucket):  # noqa: F811
    root = Root(store, None if is_bucket else tmp_path)
    with Checked("--index-root", root.path, "--cache", 0, env=store.env) as server:
        add_file(server, 0)
        server.register("t", server.folder / "t")
        first = server.create_index("i", "t", ["id"])
        assert f"{first['index_location']}/_SUCCESS" in root.files() and looks_up(server, 7)
        add_file(server, 20000)
        second = server.call("POST", "/v1/indexes/i/refresh", {"mode": "incremental"})
        copies = [request for request in store.requests if request[3]["x-amz-copy-source"]]
        assert len(copies) == is_bucket * first["num_buckets"]
        assert root.holds_only(first, second) and not list(server.home.rglob("*.parquet"))
        server.call("POST", "/v1/indexes/i/vacuum")
        assert root.holds_only(second) and looks_up(server, 7) and looks_up(server, 20007)

        # Without the flag, the index is still read, and its next version comes home.
        server.flags = server.flags[:2] + server.flags[4:]
        server.restart()
        assert looks_up(server, 7)
        add_file(server, 40000)
        third = server.call("POST", "/v1/indexes/i/refresh", {"mode": "incremental"})
        server.call("POST", "/v1/indexes/i/vacuum")
        assert third["index_location"].startswith(str(server.home))
        assert root.holds_only() and looks_up(server, 7)


def test_an_index_in_a_bucket_is_compressed_more_readily(store):  # noqa: F811
    sizes = []
    for flags in ((), ("--index-root", "s3://lake/ix")):
        with Checked(*flags, env=store.env) as server:
            text = "concat(md5(string(id)), repeat('-', 32))"
            server.query(f"CREATE TABLE t AS SELECT id, {text} AS s FROM range(20000)")
            sizes.append(server.create_index("i", "t", ["id"], ["s"])["bytes"])
    assert sizes[1] < 0.75 * sizes[0]


def test_what_a_crash_or_a_failure_left_in_the_bucket_is_swept(store):  # noqa: F811
    root, arrived, released = Root(store, None), threading.Event(), threading.Event()
    left_count = 1001  # More than a page.
    with Checked("--index-root", root.path, env=store.env) as server:
        add_file(server, 0)
        server.register("t", server.folder / "t")
        kept = server.create_index("kept", "t", ["id"])

        def refuse_marker(request):
            if request.command == "PUT" and request.name.endswith("_SUCCESS"):
                store.uploads |= {f"+/={i}": (request.name, {}) for i in range(left_count)}
                arrived.set()
                released.wait()
                return refusal(403, "AccessDenied")

        store.meddle = refuse_marker
        definition = {"name": "i", "dataset": "t", "indexed_columns": ["id"]}
        server.call("POST", "/v1/indexes?wait=0", definition)
        assert arrived.wait(60)
        server.stop(signal.SIGKILL)
        released.set()
        server.start()
        assert root.holds_only(kept) and eventually(lambda: not store.uploads, 20)
        left_count = 1
        assert problem(server.create_index, "j", "t", ["id"])[0] == 502
        assert root.holds_only(kept) and eventually(lambda: not store.uploads, 20)


def test_lost_index_objects_are_noticed_and_written_again(store):  # noqa: F811
    with Checked("--index-root", "s3://lake", "--cache", 0, env=store.env) as server:
        add_file(server, 0)
        server.register("t", server.folder / "t")
        server.create_index("i", "t", ["id"])
        store.objects.clear()
        server.restart()
        assert server.rows("SELECT id FROM t WHERE id = 7") == [[7]]
        server.restart()
        server.call("POST", "/v1/indexes/i/refresh", {"mode": "auto"})
        assert looks_up(server, 7)


@pytest.mark.parametrize("kind", ["covering", "lookup", "skipping"])
def test_a_query_goes_without_an_index_whose_store_is_down(store, kind):  # noqa: F811
    with Checked("--index-root", "s3://lake", env=store.env | {"AWS_MAX_ATTEMPTS": "2"}) as server:
        for first in (0, 20000):
            add_file(server, first)
        server.register("t", server.folder / "t")
        keys = {"sketches": [{"type": "minmax", "expression": "id"}]}
        keys = keys if kind == "skipping" else {"indexed_columns": ["id"]}
        server.call("POST", "/v1/indexes", {"name": "i", "dataset": "t", "kind": kind} | keys)
        server.restart()
        store.meddle = lambda request: refusal(503, "SlowDown")
        sql = "SELECT id FROM t WHERE id = 7"
        assert server.rows(sql) == [[7]]
        store.requests.clear()
        (reason,) = server.explain(sql)["why_not"]
        assert reason["code"] == "INDEX_UNREACHABLE" and "503 SlowDown" in reason["detail"]
        assert server.rows(sql) == [[7]] and not store.requests
        store.meddle = lambda request: None
        assert "problem" not in server.call("GET", "/v1/indexes/i")


@pytest.mark.parametrize("fault", ["down", "gone"])
def test_a_query_outlasts_any_number_of_failed_indexes(store, fault):  # noqa: F811
    with Checked("--index-root", "s3://lake", env=store.env | {"AWS_MAX_ATTEMPTS": "2"}) as server:
        add_file(server, 0)
        for number in range(7):
            server.register(f"t{number}", server.folder / "t")
            server.create_index(f"i{number}", f"t{number}", ["id"])
        server.restart()
        store.objects.clear()
        store.meddle = lambda request: fault == "down" and refusal(503, "SlowDown")
        sql = " UNION ALL ".join(f"SELECT id FROM t{number} WHERE id = 7" for number in range(7))
        assert server.rows(sql) == [[7]] * 7


@pytest.mark.parametrize("keeps_inodes", [False, True], ids=["copy", "snapshot"])
def test_a_copy_of_a_home_removes_only_what_it_wrote(store, keeps_inodes):  # noqa: F811
    root = Root(store, None)
    with Checked("--index-root", root.path, env=store.env) as server:
        add_file(server, 0)
        server.register("t", server.folder / "t")
        first = server.create_index("i", "t", ["id"])
        server.stop()
        server.home.rename(server.folder / "original")
        if keeps_inodes:
            server.home.symlink_to(server.folder / "original")
        else:
            shutil.copytree(server.folder / "original", server.home)
        server.start()
        for start in (20000, 40000):
            add_file(server, start)
            last = server.call("POST", "/v1/indexes/i/refresh", {"mode": "incremental"})
        server.call("POST", "/v1/indexes/i/vacuum")
        eventually(lambda: len(list((server.home / "claims").iterdir())) == 1, 20)
        assert root.holds_only(first, last) and looks_up(server, 7)


def test_the_buckets_of_a_remote_index_are_fetched_together(store):  # noqa: F811
    flags = ("--index-root", "s3://lake", "--threads", 1, "--cache", 0)
    with Checked(*flags, env=store.env) as server:
        path = server.folder / "t.csv"
        path.write_bytes(rendered(server, "csv", 200000))
        server.register("t", path)
        server.create_index("i", "t", ["id"], ["h"], num_buckets=4)
        server.restart()
        sql = "SELECT count(*) FROM t a JOIN t b USING (id) WHERE a.h >= b.h"
        # This fetches the footers.
        assert server.explain(sql)["indexes_used"] == ["i"]
        asked, complete, waits = set(), threading.Event(), []

        def hold_until_all_are_asked_for(request):
            asked.add(request.name)
            if len(asked) == 4:
                complete.set()
            waits.append(complete.wait(20))

        store.meddle = hold_until_all_are_asked_for
        assert server.rows(sql) == [[200000]]
        assert waits and all(waits)
