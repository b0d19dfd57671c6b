"""Starting, access, the form of requests and errors, and the specification."""

import json
import os
import re
import sqlite3
import ssl
import subprocess
import urllib.request
from contextlib import closing

import pytest
from checked import SPEC, Checked, follow, receive
from lakedex import BINARY, ROOT


@pytest.fixture(scope="module")
def server():
    with Checked("--cors-origin", "https://app.example") as started:
        yield started


def failed_start(*flags):
    done = subprocess.run([BINARY, "serve", *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode in (1, 2) and not done.stdout
    return done.stderr


def test_every_route_and_parameter_is_in_the_specification(server):
    documented = {
        f"{method.upper()} {path}": item.get("parameters", []) + operation.get("parameters", [])
        for path, item in SPEC["paths"].items()
        for method, operation in item.items()
        if method != "parameters"
    }
    assert sorted(server.get("/v1")["routes"]) == sorted(documented)
    formats = SPEC["components"]["schemas"]["DatasetDefinition"]["properties"]["format"]["enum"]
    assert server.get("/v1")["formats"] == formats
    kinds = SPEC["components"]["schemas"]["IndexDefinition"]["properties"]["kind"]["enum"]
    assert sorted(kind["name"] for kind in server.get("/v1")["index_kinds"]) == sorted(kinds)
    assert server.request("GET", "/openapi.yaml").text == (ROOT / "openapi.yaml").read_text()
    for route, parameters in documented.items():
        method, path = route.split()
        if path.startswith("/v1/"):
            problem = server.request(method, re.sub(r"{\w+}", "x", path) + "?zzz=1").json()
            listed = problem["hint"].split(".")[0].partition(":")[2]
            known = set(re.findall(r"\w+", listed)) - {"param_NAME"}
            assert known == {p["name"] for p in map(follow, parameters) if p["in"] == "query"}


@pytest.mark.parametrize(
    "method, path, body, status, words",
    [
        ("POST", "/v1/queries", {"sql": "SELECT 1", "use_index": True}, 400, '"use_indexes"'),
        ("POST", "/v1/queries", {"sql": 1}, 400, "must be a string"),
        ("POST", "/v1/queries", "", 400, '"sql" is missing'),
        ("POST", "/v1/queries", '{"sql": ', 400, "not valid JSON"),
        ("POST", "/v1/queries", b"SELECT '\xff'", 400, "byte 9"),
        ("POST", "/v1/queries?fromat=csv", "SELECT 1", 400, '"format"'),
        ("POST", "/v1/queries?format=xml", "SELECT 1", 400, "parquet"),
        ("POST", "/v1/queries?wait=soon", "SELECT 1", 400, "seconds"),
        ("POST", "/v1/queries", "SELECT 1 / 0", 422, "DIVIDE_BY_ZERO"),
        ("GET", "/v1/queries?sql=CREATE+VIEW+v+AS+SELECT+1", None, 405, "POST"),
        ("POST", "/v1/datasets", {"name": "a/b", "path": "x"}, 400, "cannot be the name"),
        ("POST", "/v1/indexes", {"name": "..", "dataset": "x"}, 400, "cannot be the name"),
        ("GET", "/v1/datasets/a%00b", None, 400, "UTF-8"),
        ("GET", "/v1/dataset", None, 404, "/v1/datasets"),
        ("GET", "/v1/jobs/none", None, 404, "does not exist"),
        ("PATCH", "/v1/datasets", None, 405, "POST, GET"),
    ],
)
def test_problems_name_the_cause(server, method, path, body, status, words):
    reply = server.request(method, path, body)
    assert reply.status == reply.json()["status"] == status
    assert words in " ".join(map(str, reply.json().values()))


def test_a_syntax_error_has_its_place(server):
    problem = server.request("POST", "/v1/queries", "SELECT 1\n  + )").json()
    assert (problem["code"], problem["line"], problem["column"]) == ("SYNTAX_ERROR", 2, 5)


def test_a_body_over_the_limit_is_refused(server):
    assert server.refusal("POST", "/v1/queries", b" " * (17 << 20)) == (413, "LIMIT_EXCEEDED")


def test_a_body_in_pieces_runs_once(server):
    body = f"SELECT length('{'x' * 100_000}')".encode()
    before = server.metric('jobs_total{state="SUCCEEDED"}')
    connection = server.send("POST", "/v1/queries", length=len(body))
    for start in range(0, len(body), 37):
        connection.sendall(body[start:][:37])
    assert receive(connection)[1]["rows"] == [[100_000]]
    assert server.metric('jobs_total{state="SUCCEEDED"}') == before + 1


def test_other_sites_are_refused(server):
    assert server.refusal("GET", "/v1/jobs", None, {"Host": "other.example"})[0] == 403
    assert server.refusal("GET", "/v1/jobs", None, {"Origin": "https://other.example"})[0] == 403
    assert server.request("GET", "/v1/jobs", None, {"Origin": server.url}).status == 200
    allowed = {"Origin": "https://app.example"}
    for method, status in (("OPTIONS", 204), ("POST", 400)):
        reply = server.request(method, "/v1/queries", None, allowed)
        assert reply.status == status
        assert reply.headers["Access-Control-Allow-Origin"] == allowed["Origin"]
        assert "Retry-After" in reply.headers["Access-Control-Expose-Headers"]


def test_paths_stay_inside_the_data_roots(server, tmp_path):
    outside = tmp_path / "outside.csv"
    outside.write_text("a\n1\n")
    (server.folder / "link.csv").symlink_to(outside)
    for path in (outside, server.folder / "link.csv", server.home / "catalog.db"):
        body = {"name": "d", "path": str(path), "format": "csv"}
        assert server.refusal("POST", "/v1/datasets", body) == (403, "FORBIDDEN")


def test_tokens():
    with Checked(env={"LAKEDEX_TOKEN": "full-secret", "LAKEDEX_READ_TOKEN": "read-secret"}) as s:
        full, read = ({"Authorization": f"Bearer {kind}-secret"} for kind in ("full", "read"))
        assert s.request("GET", "/readyz").status == 200
        for wrong in ("", "Bearer ", "Bearer full", "Bearer full-secretfull-secret"):
            assert s.refusal("GET", "/v1/jobs", None, {"Authorization": wrong})[0] == 401
        assert s.request("POST", "/v1/queries", "CREATE TABLE t AS SELECT 1 a", full).status == 200
        assert s.request("POST", "/v1/queries", "SELECT * FROM t", read).json()["rows"] == [[1]]
        assert s.request("POST", "/v1/explain", "SELECT * FROM t", read).status == 200
        export = {"sql": "SELECT 1", "output": {"path": "x.csv"}}
        for body in ("DROP TABLE t", "INSERT INTO t SELECT 2", "CREATE INDEX i ON t (a)", export):
            assert s.refusal("POST", "/v1/queries", body, read)[0] == 403
        for route in s.get("/v1")["routes"]:
            method, path = route.split()
            if method != "GET" and path.startswith(("/v1/datasets", "/v1/indexes")):
                assert s.refusal(method, re.sub(r"{\w+}", "t", path), None, read)[0] == 403
        s.stop()
        assert "secret" not in s.log_path.read_text()


def test_the_log_has_a_line_for_each_request_and_job():
    with Checked() as server:
        job = server.query("SELECT 'private'")["job"]
        server.stop()
        text = server.log_path.read_text()
    lines = {line["event"]: line for line in map(json.loads, text.splitlines())}
    assert (lines["request"]["job"], lines["request"]["status"]) == (job, 200)
    assert (lines["job"]["job"], lines["job"]["state"]) == (job, "SUCCEEDED")
    assert "private" not in text


def test_a_home_is_private_and_has_one_process(server):
    assert os.stat(server.home).st_mode & 0o777 == 0o700
    assert "in use" in failed_start("--home", server.home, "--listen", "127.0.0.1:0")


def test_starts_that_are_refused(tmp_path):
    home = ("--home", tmp_path, "--listen", "127.0.0.1:0")
    assert "--threads" in failed_start(*home, "--thread", "2")
    assert "512M" in failed_start(*home, "--memory", "lots")
    assert "without a token" in failed_start("--home", tmp_path, "--listen", "0.0.0.0:0")
    (tmp_path / "datasets" / "mine").mkdir(parents=True)
    assert "no catalog" in failed_start(*home)
    with closing(sqlite3.connect(tmp_path / "catalog.db")) as catalog:
        catalog.execute("PRAGMA user_version = 999")
    assert "newer" in failed_start(*home)
    assert (tmp_path / "datasets" / "mine").exists()


def test_a_copy_of_the_home_restores_everything(tmp_path):
    with Checked() as server:
        server.query("CREATE TABLE t AS SELECT id, id * 2 AS twice FROM range(200000)")
        server.call("PUT", "/v1/datasets/up/files/a.csv", "k\n5\n")
        job = server.begin("/v1/queries", "SELECT k FROM up")
        server.create_index("by_id", "t", ["id"], ["twice"])
        server.query("CREATE VIEW v AS SELECT twice FROM t WHERE id = 21")
        server.stop()
        subprocess.run(["cp", "-a", server.home, tmp_path / "copy"], check=True)
    assert not server.home.exists()
    with Checked(home=tmp_path / "copy") as restored:
        assert restored.rows("SELECT * FROM v") == [[42]]
        assert restored.rows("SELECT k FROM up") == restored.get(job + "/result")["rows"] == [[5]]
        index = restored.get("/v1/indexes/by_id")
        assert (index["rows"], index["drift"]["appended_files"]) == (200000, 0)
        assert index["index_location"].startswith(str(restored.home))
        assert os.listdir(index["index_location"]) and "warning" not in index


def test_tls(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True)
    with Checked("--tls-cert", certificate, "--tls-key", key) as server:
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
        with opener.open(server.url + "/v1/queries", b"SELECT id FROM range(50000)") as reply:
            assert json.load(reply)["rows"] == [[i] for i in range(50000)]


def test_a_list_that_several_threads_describe_keeps_its_order():
    with Checked("--threads", 2, checks_replies=False) as server:
        texts = {f"d{number:03}": "k\n" + "1\n" * (number + 1) for number in range(80)}
        for name, text in texts.items():
            server.write(f"{name}.csv", text)
            server.register(name, f"{name}.csv")
        listed = [(each["name"], each["bytes"]) for each in server.get("/v1/datasets")["datasets"]]
        assert listed == [(name, len(text)) for name, text in texts.items()]
