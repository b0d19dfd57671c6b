"""What lakedex sends to Spark, refuses to send, and does when Spark fails. No Spark runs here;
tests/interop checks the answers of a real one."""

import json
import re
import signal
import socket
import ssl
import subprocess
import time
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest
from fake_spark import FakeSpark
from lakedex import BINARY, Problem, Server
from s3_mock import Mock

SPARK = {"engine": "spark"}


@pytest.fixture
def spark():
    fake = FakeSpark()
    yield fake
    fake.close()


def add_table(server, name="t", text="k,v\n1,a\n2,b\n3,c\n", file="t.csv", **fields):
    (server.folder / name).mkdir()
    (server.folder / name / file).write_text(text)
    server.register(name, server.folder / name, **fields)


@pytest.fixture
def server(spark):
    with Server("--spark", spark.url) as started:
        add_table(started)
        yield started


def problem_of(action, *arguments, **fields):
    with pytest.raises(Problem) as caught:
        action(*arguments, **fields)
    return caught.value.body


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def leftovers(server):
    return [*server.home.glob("spark-sessions/*"), *server.home.glob("_spark/*")]


def test_without_a_cluster():
    with Server() as server:
        add_table(server)
        for problem in (
            problem_of(server.query, "SELECT 1", **SPARK),
            problem_of(server.create_index, "i", "t", ["k"], **SPARK),
        ):
            assert problem["code"] == "UNSUPPORTED" and "--spark" in problem["hint"]


@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1/;token=hunter2",
        "sc://127.0.0.1:0/;token=hunter2",
        "sc://hunter2@127.0.0.1",
        "sc://127.0.0.1/;hunter2",
        "sc://127.0.0.1/;token=hunter2%0d%0aHost:x",
        "sc://127.0.0.1/;ca_file=hunter2;use_ssl=false",
    ],
)
def test_a_bad_url_is_refused_and_not_shown(url, tmp_path):
    command = [BINARY, "serve", "--home", tmp_path, "--listen", "127.0.0.1:0", "--spark", url]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "--spark" in result.stderr and "hunter2" not in result.stderr


def test_a_certificate_is_checked_against_ca_file(tmp_path):
    for name in ("right", "wrong"):
        command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=spark -addext"
        command += f" subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "right.pem", tmp_path / "right.key")
    context.set_alpn_protocols(["h2"])
    with closing(FakeSpark(context)) as spark:
        for trust in ("use_ssl=true", f"ca_file={tmp_path}/wrong.pem"):
            with Server("--spark", f"{spark.url}/;{trust}") as server:
                problem = problem_of(server.query, "FROM range(0, 9)", **SPARK)
                assert "certificate" in problem["detail"] and not spark.calls
        spark.outcome = "the query arrived"
        with Server("--spark", f"{spark.url}/;ca_file={tmp_path}/right.pem") as server:
            assert spark.outcome in problem_of(server.query, "FROM range(0, 9)", **SPARK)["detail"]


def test_an_unreachable_cluster():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"sc://127.0.0.1:{closed.getsockname()[1]}/;token=hunter2"
        with Server("--spark", url) as server:
            add_table(server)
            for problem in (
                problem_of(server.query, "SELECT * FROM t", **SPARK),
                problem_of(server.create_index, "i", "t", ["k"], **SPARK),
            ):
                assert problem["status"] == 502 and "could not reach Spark" in problem["detail"]
                assert "hunter2" not in str(problem) + server.log_path.read_text()
            assert server.call("GET", "/v1/indexes")["indexes"] == []
            assert not leftovers(server) and not list(server.home.glob("indexes/*/*"))
            assert server.rows("SELECT count(*) FROM t") == [[3]]


def test_names_and_values_stay_names_and_values(server):
    add_table(server, "odd", 'x`) FROM parquet.`/secret --,"*/"\n1,2\n')
    server.query("CREATE TABLE stored AS SELECT * FROM odd")
    sql = "SELECT *, named_struct(:text, `*/`) AS `'; DROP` FROM stored WHERE string(`*/`) > :text"
    text = "\\' OR `secret` ${env:secret}\n--"
    sent = server.explain(sql, params={"text": text}, **SPARK)["spark"]["sql"]
    assert "`x``) FROM parquet.``/secret --`" in sent
    assert r"'\\\' OR `secret` \u0024{env:secret}\u000a--'" in sent
    bare = re.sub(r"'(?:[^'\\]|\\.)*'|`(?:[^`]|``)*`", "", sent)
    assert not re.search(r"secret|DROP|--|\*/|['`]", bare)


@pytest.mark.parametrize(
    "text, options, named",
    [
        ("a;b\n1,5;2\n", {"delimiter": ";", "decimal_mark": ","}, "decimal_mark"),
        ("a,b\n1,2\n", {"on_error": "skip"}, "on_error"),
        ("a,b\n1,2\n", {"encoding": "latin1"}, "encoding"),
        ("title\na,b\n1,2\n", {"skip_rows": 1}, "skip_rows"),
        ("a,b\n31/1/2024,2\n", {"date_format": "d/M/yyyy"}, "date_format"),
        ('a,b\n"x\\"y",2\n', {"escape": "\\"}, "escape"),
    ],
)
def test_options_that_spark_lacks(server, spark, text, options, named):
    add_table(server, "u", text, options=options)
    problem = problem_of(server.query, "SELECT * FROM u", **SPARK)
    assert problem["code"] == "UNSUPPORTED" and f'"{named}"' in problem["detail"]
    assert not spark.calls
    server.create_index("i", "u", ["b"], ["a"])
    assert server.explain("SELECT * FROM u", **SPARK)["indexes_used"] == ["i"]


def test_other_refusals(server, spark):
    add_table(server, "nested", '{"a": {"b": 1}}\n', "n.json")
    add_table(server, "moved")
    (server.folder / "moved" / "u.csv").write_text("v,k\nd,4\n")
    for sql, named in [
        ("SELECT * FROM nested", "nested JSON"),
        ("SELECT * FROM moved", "u.csv"),
        ("SELECT rand(1) FROM t", "rand with a seed"),
        ("SELECT k FROM t WHERE rand(1) < 0.5", "rand with a seed"),
        ("SELECT k FROM t TABLESAMPLE (50 PERCENT) REPEATABLE (3)", "rand with a seed"),
        ("SELECT k FROM t ORDER BY rand(1)", "rand with a seed"),
        ("SELECT randn(1) FROM (SELECT * FROM t ORDER BY k)", "randn with a seed"),
        ("SELECT approx_count_distinct(k) FROM t", "approx_count_distinct"),
        ("SELECT collect_list(v) FROM (SELECT * FROM t ORDER BY k DESC)", "collect_list"),
        ("SELECT k, last(v) FROM (SELECT * FROM t ORDER BY v LIMIT 2) GROUP BY k", "last"),
        ("SELECT v RLIKE '(?i)É' FROM t", "rlike"),
        (r"SELECT v RLIKE r'\\(?ui)É' FROM t", "rlike"),
    ]:
        problem = problem_of(server.query, sql, **SPARK)
        assert problem["code"] == "UNSUPPORTED" and named in problem["detail"]
    problem = problem_of(server.create_index, "z", "t", ["k"], kind="zorder", **SPARK)
    assert "zorder" in problem["detail"]
    assert not spark.calls


def test_indexes_are_bucketed_tables_or_left_out(server):
    server.create_index("covering", "t", ["k"], ["v"], num_buckets=8)
    server.create_index("lookup", "t", ["k"], kind="lookup")
    explained = server.explain("SELECT * FROM t WHERE k = 2", **SPARK)
    assert explained["indexes_used"] == ["covering"]
    assert [(each["index"], each["code"]) for each in explained["why_not"]] == [
        ("lookup", "NOT_ON_SPARK")
    ]
    (declared,) = explained["spark"]["inputs"]
    assert "CLUSTERED BY (`k`) SORTED BY (`k`) INTO 8 BUCKETS" in declared["sql"]
    assert not leftovers(server)


@pytest.mark.parametrize(
    "outcome, status, detail",
    [
        ("[SOME_CLASS] No executors.", 502, "[SOME_CLASS] No executors."),
        ("[DIVIDE_BY_ZERO] No. SQLSTATE: 22012", 422, "[DIVIDE_BY_ZERO] No."),
        ("hang up", 502, "lost the connection"),
        ("hang", 504, ""),
    ],
)
def test_failures(server, spark, outcome, status, detail):
    spark.outcome = outcome
    timeout = 1 if outcome == "hang" else 60
    problem = problem_of(server.query, "SELECT * FROM t", timeout_seconds=timeout, **SPARK)
    assert problem["status"] == status and detail in problem["detail"]
    assert any(call.is_release and call.session == spark.writer for call in spark.calls)


@pytest.mark.parametrize("is_late", [False, True])
def test_rows_that_an_executor_wrote_elsewhere_are_missed(server, spark, is_late):
    sql = "SELECT k AS c0, k, 0L AS _data_file_id FROM t"
    rows = server.request("POST", "/v1/queries?format=parquet", sql).content

    def write(folder):
        path = Path(folder.removeprefix("file:"), "part-00000-a_00000.c000.parquet")
        path.parent.mkdir(parents=True)
        path.write_bytes(rows)

    spark.write, spark.row_count, spark.is_late = write, 4, is_late
    for problem in (
        problem_of(server.query, "SELECT k FROM t", **SPARK),
        problem_of(server.create_index, "i", "t", ["k"], **SPARK),
    ):
        assert problem["status"] == 502 and "the 3 rows in folder" in problem["detail"]
    assert server.call("GET", "/v1/indexes")["indexes"] == []
    spark.row_count = 3
    assert server.rows("SELECT k FROM t", **SPARK) == [[1], [2], [3]]
    assert any(call.counts for call in spark.calls) == is_late
    spark.varies = True
    assert server.rows("SELECT k FROM t WHERE rand() < 0.9", **SPARK) == [[1], [2], [3]]
    spark.write = lambda folder: None
    assert "the 0 rows" in problem_of(server.query, "SELECT k FROM t", **SPARK)["detail"]


def test_files_that_an_executor_does_not_see_are_missed(server, spark):
    server.create_index("i", "t", ["k"], ["v"], num_buckets=1)
    spark.unseen_file_count = 1
    for use_indexes, named in [(False, 'dataset "t"'), (True, 'index "i"')] * 2:
        sql = "SELECT v FROM t WHERE k = 1"
        problem = problem_of(server.query, sql, use_indexes=use_indexes, **SPARK)
        assert problem["status"] == 502 and f"0 of the 1 files of {named}" in problem["detail"]
    assert not any(call.writes for call in spark.calls)


def test_a_spark_that_cannot_clone_is_too_old(server, spark):
    spark.refuses_clone, spark.clone_status = lambda session: True, "12"
    problem = problem_of(server.query, "SELECT * FROM t", **SPARK)
    assert problem["code"] == "UNSUPPORTED" and "Spark 4.1" in problem["hint"]
    assert not any(call.writes for call in spark.calls)


def test_sessions_are_clones_of_one_that_is_replaced_when_lost(server, spark):
    def cloned_from():
        del spark.calls[:]
        server.explain("SELECT 1", **SPARK)
        return [call.session for call in spark.calls if call.clone]

    (first,) = cloned_from()
    assert cloned_from() == [first]
    spark.refuses_clone = first.__eq__
    assert cloned_from() == [first]
    assert any(call.is_release and call.session == first for call in spark.calls)
    (second,) = cloned_from()
    assert cloned_from() == [second] != [first]
    server.stop()
    assert spark.calls[-1].is_release and spark.calls[-1].session == second


def test_files_are_declared_once_until_they_change(server, spark):
    def declarations():
        del spark.calls[:]
        server.explain("SELECT v FROM t", **SPARK)
        return sum(b"t.csv" in call.message for call in spark.calls)

    assert [declarations(), declarations()] == [1, 0]
    (server.folder / "t/t.csv").write_text("k,v\n1,a\n")
    assert [declarations(), declarations()] == [1, 0]
    spark.refuses_clone = lambda session: True
    assert declarations() == 1


def test_a_long_statement_keeps_its_session_alive(server, spark):
    spark.outcome = "hang"
    job = server.call("POST", "/v1/queries?wait=0", {"sql": "SELECT * FROM t"} | SPARK)["id"]
    wait_until(lambda: any(call.writes for call in spark.calls[:-1]))
    assert spark.calls[-1].session == spark.writer and not spark.calls[-1].is_release
    server.call("POST", f"/v1/jobs/{job}/cancel")


def test_a_restart_releases_the_session_and_drops_its_database(server, spark):
    spark.outcome = "hang"
    definition = {"name": "i", "dataset": "t", "indexed_columns": ["k"]} | SPARK
    job = server.call("POST", "/v1/indexes?wait=0", definition)["id"]
    wait_until(lambda: any(call.writes for call in spark.calls))
    session = spark.writer
    (server.home / "_spark" / session).mkdir(parents=True)
    spark.outcome = "[SOME_CLASS] Not again."
    server.restart(signal.SIGKILL)
    assert server.call("GET", f"/v1/jobs/{job}?wait=60")["state"] == "FAILED"
    wait_until(lambda: not leftovers(server))
    assert any(call.is_release and call.session == session for call in spark.calls)
    drop = f"DROP DATABASE IF EXISTS spark_catalog.lakedex_{session.replace('-', '_')} CASCADE"
    assert any(drop.encode() in call.message for call in spark.calls)
    assert server.call("GET", "/v1/indexes")["indexes"] == []


@pytest.mark.parametrize("file_count", [1, 20])
def test_files_and_results_in_a_bucket(spark, file_count):
    """The first try's file is replaced while Spark has it, so the statement is sent again."""
    flags = ("--spark", spark.url, "--index-root", "s3://lake/indexes")
    with Mock() as store, Server(*flags, roots=["s3://lake"], env=store.env) as server:
        files = {f"lake/t/{number}.csv": b"k\n1\n" for number in range(file_count)}
        store.objects |= files
        server.register("t", "s3://lake/t")

        def write(folder):
            assert folder.startswith("s3a://lake/indexes/_spark/")
            folder = folder.removeprefix("s3a://")
            for part in (100000, 99999):
                sql = f"SELECT {part} + max(k) AS c0 FROM t"
                rows = server.request("POST", "/v1/queries?format=parquet", sql).content
                store.objects[f"{folder}/part-{part}.parquet"] = rows
            store.objects |= {"lake/t/0.csv": b"k\n2\n"}

        spark.write, spark.row_count = write, 2
        body = json.dumps({"sql": "SELECT k FROM t"} | SPARK).encode()
        with urllib.request.urlopen(f"{server.url}/v1/queries", body) as reply:
            assert json.load(reply)["rows"] == [[100001], [100002]]
        assert any(b"s3a://lake/t/0.csv" in call.message for call in spark.calls)
        wait_until(lambda: set(store.objects) == set(files))
