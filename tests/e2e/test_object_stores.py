"""Datasets in S3 and on web servers, against mocks that can misbehave."""

import gzip
import socket
import ssl
import subprocess
import threading
import time
from collections import Counter
from email.utils import formatdate

import pytest
from checked import Checked, eventually
from lakedex import PUBLIC_DATA, Problem
from object_store import KEY, SECRET, aws_env
from s3_mock import Mock, refusal

COUNT = "SELECT count(*), sum(id) FROM t"
FEW_ATTEMPTS = {"AWS_MAX_ATTEMPTS": "2"}


@pytest.fixture
def store():
    with Mock() as mock:
        yield mock


@pytest.fixture
def server(store):
    with Checked("--cache", 0, roots=["s3://lake", f"{store.url}/lake"], env=store.env) as started:
        yield started


def csv(*ids):
    return "".join(f"{line}\n" for line in ("id", *ids)).encode()


def rendered(server, form, count, first=0):
    """The numbers from `first` on, beside some that don't compress."""
    sql = f"SELECT id, xxhash64(id % {count}) AS h FROM range({first}, {first + count})"
    return server.request("POST", f"/v1/queries?format={form}", sql).content


def totals(count, first=0):
    return [[count, sum(range(first, first + count))]]


def problem(action, *arguments, **fields):
    with pytest.raises(Problem) as caught:
        action(*arguments, **fields)
    body = caught.value.body
    return caught.value.status, body["code"], f"{body['detail']} {body.get('hint', '')}"


@pytest.mark.parametrize("form", ["parquet", "csv", "ndjson", "csv.gz"])
def test_every_format_is_read_over_both_protocols(store, server, form):
    content = rendered(server, form.split(".")[0], 60000)
    store.objects[f"lake/a b+é/f.{form}"] = gzip.compress(content, 1) if "gz" in form else content
    store.is_public = True
    for path in ("s3://lake/a b+é/", "s3a://lake/a b+é/f.", f"{store.url}/lake/a b+é/f."):
        store.requests.clear()
        server.register("t", path + form * path.endswith("."))
        assert server.rows(COUNT) == totals(60000)
        assert {"Authorization" in request[3] for request in store.requests} == {path[0] == "s"}


def test_a_listing_goes_on_past_a_page_and_takes_only_data(store, server):
    store.objects |= {f"lake/t/{i}.csv": csv(i) for i in range(1001)}
    others = [
        "t_old/f.csv",
        "t.csv",
        "t/_SUCCESS",
        "t/.f.crc",
        "t/x_$folder$",
        "t/_temporary/0.csv",
    ]
    store.objects |= {f"lake/{name}": csv(-1) for name in others} | {"lake/t/empty/": b""}
    assert server.register("t", "s3://lake/t")["file_count"] == 1001
    assert server.rows(COUNT) == totals(1001)
    assert store.connection_count <= 128


def test_a_listing_goes_on_past_empty_and_broken_pages(store, server):
    """S3 may give fewer keys than there are, even none, and a 200 may hold malformed XML."""
    store.objects |= {f"lake/t/{i}.csv": csv(i) for i in range(3)}
    server.register("t", "s3://lake/t")
    more = "<IsTruncated>true</IsTruncated><NextContinuationToken>a+b/c==</NextContinuationToken>"
    replies = [
        (200, f"<ListBucketResult>{more}</ListBucketResult>"),
        (200, "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>t/0.c"),
        (200, ""),
        refusal(200, "InternalError"),
    ]
    store.meddle = lambda request: replies.pop(0) if request.query and replies else None
    assert server.rows(COUNT) == totals(3)
    assert not replies


def test_markers_do_not_make_an_index_stale(store, server):
    store.objects["lake/t/f.csv"] = csv(1, 2)
    server.register("t", "s3://lake/t")
    server.create_index("i", "t", ["id"])
    store.objects |= {f"lake/t/{name}": b"x" for name in ("_SUCCESS", ".f.crc", "x_$folder$")}
    store.objects |= {"lake/t/": b"", "lake/t/empty/": b"", "lake/t_$folder$": b""}
    drift = server.call("GET", "/v1/indexes/i")["drift"]
    assert drift == {"appended_files": 0, "deleted_files": 0}


def test_globs_match_as_they_do_on_a_disk(store, server):
    names = ["a.csv", "b.csv", "x/a.csv", "x/y/a.csv", "x/y/c.csv", "xy/a.csv", "z/y/x/b.csv"]
    for i, name in enumerate([*names, "x/_h/a.csv", "x/a.csv.bak", "[q].csv"]):
        store.objects[f"lake/g/{name}"] = csv(i)
        (server.folder / "g" / name).parent.mkdir(parents=True, exist_ok=True)
        (server.folder / "g" / name).write_bytes(csv(i))
    globs = "* *.csv ?.csv x*/a.csv **/a.csv x/** **/y/**/*.csv {a,xy}* [a-b].csv */y [q].csv"
    for glob in globs.split():
        server.register("remote", f"s3://lake/g/{glob}")
        server.register("local", f"{server.folder}/g/{glob}")
        assert server.rows("SELECT * FROM remote") == server.rows("SELECT * FROM local"), glob


def test_partitions_that_a_filter_rules_out_are_not_fetched(store, server):
    store.objects |= {f"lake/t.csv/k={k}/c=a%2Fb/f.csv": csv(k) for k in range(3)}
    server.register("t", "s3://lake/t.csv")
    server.query(COUNT)
    store.objects["lake/t.csv/k=1/c=a%2Fb/f.csv"] = csv(7)
    store.requests.clear()
    assert server.rows("SELECT * FROM t WHERE k = 1") == [[7, 1, "a/b"]]
    assert store.reads() == ["lake/t.csv/k=1/c=a%2Fb/f.csv"]


def test_a_lookup_in_a_local_index_only_checks_freshness(store, server):
    store.objects |= {
        f"lake/t/{i}.parquet": rendered(server, "parquet", 9000, 9000 * i) for i in (0, 1)
    }
    server.register("t", "s3://lake/t")
    server.create_index("i", "t", ["id"], ["h"])
    server.restart()
    for key in (5, 17000):
        store.requests.clear()
        reply = server.query(f"SELECT id, h = xxhash64(id % 9000) FROM t WHERE id = {key}")
        assert reply["rows"] == [[key, True]] and reply["stats"]["indexes_used"] == ["i"]
        assert [query["prefix"] for _, _, query, *_ in store.requests] == ["t/"]
    store.objects["lake/t/0.parquet"] = rendered(server, "parquet", 10, 17000)
    assert server.rows("SELECT count(*) FROM t WHERE id = 17000") == [[2]]


def test_planning_leaves_a_dataset_alone_if_a_local_index_can_tell_about_it(store, server):
    for name in "tu":
        store.objects |= {
            f"lake/{name}/{i}.parquet": rendered(server, "parquet", 9000, 9000 * i)
            for i in range(5)
        }
        server.register(name, f"s3://lake/{name}")
    server.create_index("t_id", "t", ["id"], ["h"])
    server.create_index("u_id", "u", ["id"], kind="lookup")
    (server.folder / "keys.csv").write_bytes(csv(5, 17000))
    server.register("keys", server.folder / "keys.csv")

    def reads(sql, rows):
        server.restart()
        store.requests.clear()
        assert server.rows(sql) == rows
        return set(store.reads())

    assert not reads("SELECT sum(id), count(h) FROM t JOIN keys USING (id)", [[17005, 2]])
    twice = "SELECT id FROM t WHERE id = 5 AND h IN (SELECT h FROM t WHERE id = 9005)"
    assert not reads(twice, [[5]])
    assert reads("SELECT count(h) FROM u WHERE id = 17000", [[1]]) == {"lake/u/1.parquet"}
    joined = "SELECT count(*) FROM u LEFT JOIN keys ON h = string(keys.id) WHERE u.id = 17000"
    assert reads(joined, [[1]]) == {"lake/u/1.parquet"}
    store.objects["lake/t/new.parquet"] = rendered(server, "parquet", 10, 17000)
    assert reads("SELECT count(h) FROM t WHERE id = 17000", [[2]]) == {"lake/t/new.parquet"}


def test_odd_keys_are_listed_signed_and_read(store, server):
    names = ["a+b c", "100%", "%2F", "q?x=1&y#z", "é~(!'*)", "a//b", "t\tab", "semi;:@,$", '<&">\\']
    store.objects |= {f"lake/o +%&/{name}.csv": csv(i) for i, name in enumerate(names)}
    server.register("t", "s3://lake/o +%&")
    assert server.rows(COUNT) == totals(len(names))


def test_a_failing_store_is_not_taken_for_a_missing_file(store):
    store.objects["lake/[t]"] = b'{"id": 5}'
    with Checked(roots=["s3://lake"], env=store.env | FEW_ATTEMPTS) as server:
        server.register("t", "s3://lake/[t]")
        store.meddle = lambda request: None if request.query else refusal(503, "SlowDown")
        assert problem(server.query, COUNT)[:2] == (502, "REMOTE_ERROR")


def test_a_folder_with_a_dot_needs_rights_only_below_it(store, server):
    store.objects["lake/t.csv/f.csv"] = csv(4)
    store.meddle = lambda request: request.name == "lake/t.csv" and refusal(403, "AccessDenied")
    server.register("t", "s3://lake/t.csv")
    assert server.rows(COUNT) == [[1, 4]]


def test_planning_fetches_no_column_that_is_only_passed_on(store, server):
    store.objects["lake/t.parquet"] = rendered(server, "parquet", 100000)
    server.register("t", "s3://lake/t.parquet")
    server.restart()
    store.requests.clear()
    server.explain("SELECT * FROM t LIMIT 5")
    assert store.reads() == ["lake/t.parquet"]


def test_the_datasets_of_a_query_are_checked_at_the_same_time(store, server):
    for name in "abc":
        store.objects[f"lake/{name}/f.csv"] = csv(1)
        server.register(name, f"s3://lake/{name}")
    server.query("CREATE VIEW v AS SELECT * FROM c")
    meeting = threading.Barrier(3, timeout=60)
    store.meddle = lambda request: meeting.wait() and None if request.query else None
    assert server.rows("SELECT * FROM a, b WHERE a.id IN (SELECT id FROM v)") == [[1, 1]]
    assert not meeting.broken


@pytest.mark.parametrize("ignored", [(), ("If-Match",)])
def test_an_object_replaced_during_a_scan_is_never_mixed(store, server, ignored):
    versions = [rendered(server, "csv", 100000, first) for first in (100000, 300000)]
    assert len(versions[0]) == len(versions[1])
    store.objects["lake/t.csv"], store.ignored_headers = versions[0], ignored
    server.register("t", "s3://lake/t.csv")
    server.restart()
    store.requests.clear()

    def replace(_):
        if len(store.reads()) == 2:
            store.objects["lake/t.csv"] = versions[1]

    store.meddle = replace
    assert server.rows(COUNT) == totals(100000, 300000)
    server.restart()

    def flip(request):
        if request.command == "HEAD":
            answer = request.answer()
            versions.reverse()
            store.objects["lake/t.csv"] = versions[1]
            return answer

    store.meddle = flip
    assert problem(server.query, COUNT)[:2] == (409, "FILE_CHANGED")


def test_passing_failures_are_retried(store, server):
    store.objects["lake/t/f.parquet"] = rendered(server, "parquet", 100000)
    tries = Counter()

    def fail_twice(request):
        tries[key := (request.path, request.headers["Range"])] += 1
        if tries[key] == 2:
            status, body, *more = request.answer()
            return status, body[:9], {**(more[0] if more else {}), "Content-Length": len(body)}
        return refusal(503, "SlowDown") if tries[key] == 1 else None

    store.meddle = fail_twice
    server.register("t", "s3://lake/t")
    assert server.rows(COUNT) == totals(100000)


@pytest.mark.parametrize(
    "reply",
    [
        refusal(400, "Throttling"),
        refusal(307, "TemporaryRedirect"),
        (200, '<?xml version="1.0" encoding="UTF-8"?>\n'),
    ],
)
def test_a_listing_is_asked_for_again(store, server, reply):
    store.objects["lake/t/f.csv"] = csv(0, 1)
    server.register("t", "s3://lake/t")
    replies = [reply]
    store.meddle = lambda request: replies and replies.pop()
    assert server.rows(COUNT) == totals(2) and not replies


@pytest.mark.parametrize(
    "reply", [refusal(301, "PermanentRedirect"), refusal(400, "IllegalLocationConstraintException")]
)
def test_a_bucket_is_asked_for_its_region_if_a_refusal_names_none(store, reply):
    def redirect(request):
        if f"/{store.region}/" in request.headers["Authorization"]:
            return None
        is_about_bucket = (request.command, request.name) == ("HEAD", "lake")
        return (301, "", {"x-amz-bucket-region": store.region}) if is_about_bucket else reply

    store.objects["lake/t.csv"] = csv(0, 1)
    store.region, store.meddle = "ap-east-1", redirect
    with Checked(roots=["s3://lake"], env=store.env | FEW_ATTEMPTS | {"AWS_REGION": ""}) as server:
        server.register("t", "s3://lake/t.csv")
        assert server.rows(COUNT) == totals(2)
        store.meddle = lambda request: reply
        assert "names no other region" in problem(server.query, COUNT)[2]


def test_a_server_may_send_less_of_a_range_than_was_asked_for(store, server):
    """RFC 9110, section 15.3.7."""
    store.objects["lake/t.parquet"] = rendered(server, "parquet", 100000)
    store.most_range_bytes = 50000
    server.register("t", "s3://lake/t.parquet")
    assert server.rows(COUNT) == totals(100000)
    assert any(headers["Range"] for *_, headers, _ in store.requests)


def test_a_store_that_keeps_failing_is_given_up_on(store):
    store.objects |= {f"lake/t/{i}.csv": csv(i) for i in range(20)}
    with Checked(roots=["s3://lake"], env=store.env | FEW_ATTEMPTS) as server:
        server.register("t", "s3://lake/t")
        server.restart()
        store.requests.clear()
        store.meddle = lambda request: None if request.query else refusal(500, "InternalError")
        status, code, text = problem(server.query, "SELECT * FROM t a JOIN t b USING (id)")
        assert (status, code) == (502, "REMOTE_ERROR") and "500 InternalError" in text
        assert len(store.reads()) <= 2 * 20
        store.meddle = lambda request: None
        assert server.rows(COUNT) == totals(20)


@pytest.mark.parametrize("stalled", ["HEAD", "GET"])
def test_a_query_that_waits_for_the_store_can_be_cancelled(store, server, stalled):
    store.objects["lake/t.csv"] = csv(1)
    server.register("t", "s3://lake/t.csv")
    server.restart()
    arrived, released = threading.Event(), threading.Event()

    def stall(request):
        if request.command == stalled:
            arrived.set()
            released.wait()

    store.meddle = stall
    job = server.call("POST", "/v1/queries?wait=0", {"sql": COUNT})
    assert arrived.wait(60)
    server.call("POST", f"/v1/jobs/{job['id']}/cancel")
    eventually(lambda: server.call("GET", f"/v1/jobs/{job['id']}")["state"] == "CANCELLED", 20)
    released.set()


@pytest.mark.parametrize("name", ["t", "t.csv"])
@pytest.mark.parametrize(
    "change, words",
    [
        ({"AWS_ACCESS_KEY_ID": "other"}, "access key id is unknown"),
        ({"AWS_SECRET_ACCESS_KEY": "hush-hush"}, "secret key is wrong"),
        ({"AWS_SESSION_TOKEN": "hush-hush"}, "token has expired"),
        ({"AWS_REGION": "eu-west-1"}, 'region "us-east-1", not "eu-west-1"'),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "No credentials were found"),
    ],
)
def test_an_error_says_which_setting_is_wrong(store, name, change, words):
    with Checked(roots=["s3://lake"], env=store.env | change) as server:
        status, code, text = problem(server.register, "t", f"s3://lake/{name}")
        assert (status, code) == (502, "REMOTE_ERROR") and words in text
        assert "hush" not in text + server.log_path.read_text()


def test_an_error_says_which_place_is_wrong(store):
    with Checked(roots=["s3://lake", "s3://pond"], env=store.env) as server:
        for name in ("t", "t.csv"):
            assert "bucket does not exist" in problem(server.register, "t", f"s3://pond/{name}")[2]
            assert problem(server.register, "t", f"s3://lake/{name}")[1] == "PATH_NOT_FOUND"
        store.meddle = lambda request: (200, "<html>Welcome</html>")
        assert "does not answer as S3 does" in problem(server.register, "t", "s3://lake/t")[2]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        with Checked(roots=["s3://lake"], env=aws_env(port, **FEW_ATTEMPTS)) as server:
            status, _, text = problem(server.register, "t", "s3://lake/t")
            assert status == 502 and f"no answer from endpoint http://127.0.0.1:{port}" in text


def test_a_profile_gives_the_keys_the_endpoint_and_the_style(store, tmp_path):
    store.objects["lake/t/f.csv"], store.token, store.region = csv(4), "a/b+c=", "eu-north-1"
    (tmp_path / "keys").write_text(
        f"[default]\naws_access_key_id = other\n[work]\n# Renewed daily.\naws_access_key_id={KEY}\n"
        f"aws_secret_access_key = {SECRET}\r\naws_session_token = {store.token}\n"
    )
    (tmp_path / "config").write_text(
        "[profile work]\ns3 =\n  addressing_style = virtual\nsts =\n  region = none\n"
    )
    env = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_REGION": ""}
    env |= {"AWS_PROFILE": "work", "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys")}
    env |= {"AWS_CONFIG_FILE": str(tmp_path / "config")}
    env |= {"AWS_ENDPOINT_URL": f"http://localhost:{store.port}"}
    with Checked(roots=["s3://lake"], env=store.env | env) as server:
        server.register("t", "s3://lake/t")
        assert server.rows(COUNT) == [[1, 4]]
    assert {request[3]["Host"] for request in store.requests} == {f"lake.localhost:{store.port}"}


def test_the_endpoint_in_a_services_section_wins(store, tmp_path):
    store.objects["lake/t/f.csv"] = csv(4)
    with Mock() as other:
        (tmp_path / "config").write_text(
            f"[default]\nendpoint_url = {other.url}\nservices = own\n[services own]\n"
            f"s3 =\n  endpoint_url = {store.url}\nsqs =\n  endpoint_url = {other.url}\n"
        )
        env = {"AWS_ENDPOINT_URL": "", "AWS_CONFIG_FILE": str(tmp_path / "config")}
        with Checked(roots=["s3://lake"], env=store.env | env) as server:
            server.register("t", "s3://lake/t")
            assert server.rows(COUNT) == [[1, 4]] and not other.requests


def test_a_proxys_password_is_never_shown(store):
    env = {"no_proxy": "", "NO_PROXY": "", "http_proxy": f"htp://me:hush@127.0.0.1:{store.port}"}
    with Checked(roots=["s3://lake"], env=store.env | FEW_ATTEMPTS | env) as server:
        status, _, text = problem(server.register, "t", "s3://lake/t")
        assert status == 502 and "proxy" in text
        assert "hush" not in text + server.log_path.read_text()


def test_a_certificate_is_checked_against_the_bundle(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    command += f" subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}"
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = Mock()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    secure.objects["lake/t/f.csv"] = csv(4)
    env = secure.env | {"AWS_ENDPOINT_URL": f"https://127.0.0.1:{secure.port}"}
    with secure, Checked(roots=["s3://lake"], env=env) as server:
        status, _, text = problem(server.register, "t", "s3://lake/t")
        assert status == 502 and "AWS_CA_BUNDLE" in text and not secure.requests
        server.env["AWS_CA_BUNDLE"] = str(certificate)
        server.restart()
        server.register("t", "s3://lake/t")
        assert server.rows(COUNT) == [[1, 4]]


def test_public_objects_need_no_keys_and_no_right_to_list(store):
    store.objects |= {"lake/t.csv": csv(4), "lake/plain": b'{"id": 5}'}
    store.is_public = True
    store.meddle = lambda request: refusal(403, "AccessDenied") if request.query else None
    env = store.env | {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    with Checked(roots=["s3://lake"], env=env) as server:
        for name, total in (("t.csv", 4), ("plain", 5)):
            server.register("t", f"s3://lake/{name}")
            assert server.rows(COUNT) == [[1, total]]
    assert not any("Authorization" in request[3] for request in store.requests)


def test_nothing_outside_the_roots_is_contacted(store):
    web = f"{store.url}/lake/t"
    store.is_public = True
    store.objects |= {"lake/t/f.csv": csv(1), "lake/t_old/f.csv": csv(2)}
    env = store.env | {"LAKEDEX_DATA_ROOT": f"{web}:s3://lake/t/"}
    with Checked(env=env) as server:
        server.flags = []
        server.restart()
        outside = ["s3://lake", "s3://lake/t_old", "s3://lake/t*", "s3://lake/t/../t_old"]
        outside += ["s3://lake2/t", "s3://lake/t/../../lake/t_old", f"{web}_old/f.csv"]
        outside += [f"{web}/{step}t_old/f.csv" for step in ("../", "%2e%2E/", "..%2f", "%252e./")]
        outside += [f"{web}/..\\t_old/f.csv", f"{web}/..;/t_old/f.csv", f"{web}/f.csv?token=hush"]
        outside += [f"http://me:hush@127.0.0.1:{store.port}/lake/t/f.csv", "s3://me:hush@lake/t"]
        for path in outside:
            status, _, text = problem(server.register, "t", path)
            assert status in (400, 403) and "hush" not in text, path
        assert store.requests == []
        for path in ("s3://lake/t/x/../f.csv", f"{web}/./f.csv"):
            server.register("t", path)
            assert server.rows(COUNT) == [[1, 1]]


def test_redirects_are_followed_only_within_the_roots(store):
    with Mock() as other:
        store.is_public = other.is_public = True
        other.objects |= {"lake/in/f.csv": csv(1), "lake/out/f.csv": csv(2)}
        roots = [store.url, f"{other.url}/lake/in", "s3://lake"]
        with Checked(roots=roots, env=store.env) as server:

            def redirect_to(location):
                store.meddle = lambda request: (307, "", {"Location": location})

            redirect_to(f"{other.url}/lake/in/f.csv?Signature=hush")
            server.register("t", f"{store.url}/f.csv")
            assert server.rows(COUNT) == [[1, 1]]
            other.requests.clear()
            assert problem(server.register, "u", "s3://lake/in/f.csv")[0] == 502
            (server.folder / "f.csv").write_bytes(csv(3))
            for location in (
                f"{other.url}/lake/out/f.csv?Signature=hush",
                f"{other.url}/lake/in/%2e%2e/out/f.csv",
                f"file://{server.folder}/f.csv",
                "s3://lake/in/f.csv",
            ):
                redirect_to(location)
                status, _, text = problem(server.query, COUNT)
                assert status == 403 and "hush" not in text, location
            assert other.requests == []
            redirect_to("/f.csv")
            assert "redirects too often" in problem(server.query, COUNT)[2]


@pytest.mark.parametrize("ignored", [("Range",), ("ETag", "Last-Modified"), ("HEAD",)])
def test_a_plain_web_server_will_do(store, server, ignored):
    store.is_public, store.ignored_headers = True, ignored
    store.meddle = lambda request: (405, "") if request.command in ignored else None
    for first in (100000, 300000):
        store.objects["lake/t.csv"] = rendered(server, "csv", 100000, first)
        if first == 100000:
            server.register("t", f"{store.url}/lake/t.csv")
        assert server.rows(COUNT) == totals(100000, first)


def test_a_file_with_no_version_is_never_pieced_together(store, server):
    store.is_public, store.ignored_headers = True, ("ETag", "Last-Modified")
    versions = [rendered(server, "csv", 100000, first) for first in (100000, 300000)]
    size = max(map(len, versions))
    versions = [content.ljust(size, b"\n") for content in versions]
    store.objects["lake/t.csv"] = versions[0]
    server.register("t", f"{store.url}/lake/t.csv")
    server.create_index("i", "t", ["id"])

    def change(request):
        if request.command == "GET":
            versions.reverse()
            store.objects["lake/t.csv"] = versions[0]

    store.meddle = change
    for first in (300000, 100000):
        store.requests.clear()
        assert server.rows(COUNT) == totals(100000, first) and len(store.reads()) == 1
    store.meddle = lambda request: (200, "", {"Content-Length": 2**50})
    assert "no ETag or Last-Modified" in problem(server.query, COUNT)[2]


def test_a_large_file_that_changes_twice_in_a_second_is_not_pieced_together(store):
    """RFC 9110, 8.8.2.2: a time tells versions apart only once its second has passed."""
    store.is_public, store.ignored_headers = True, ("ETag",)
    old, new = (csv(digit * 9) + b"%s\n" % (digit * 9).encode() * 1_799_999 for digit in "12")
    store.objects["lake/t.csv"] = old

    def change_after_the_first_range(request):
        status, body, headers = request.answer()
        if request.command == "HEAD":
            stamps.append(time.time())
        elif time.time() < stamps[-1] + 1:
            store.objects["lake/t.csv"] = new
        return status, body, headers | {"Last-Modified": formatdate(stamps[-1], usegmt=True)}

    with Checked("--memory", "64M", roots=[f"{store.url}/lake"], env=store.env) as server:
        server.register("t", f"{store.url}/lake/t.csv")
        stamps, store.meddle = [], change_after_the_first_range
        assert server.rows("SELECT count(DISTINCT id), count(*) FROM t") == [[1, 1_800_000]]


def test_a_cache_on_the_way_is_told_to_ask_the_server(store, server):
    store.is_public, store.objects["lake/t.csv"], kept = True, csv(1), {}

    def cache(request):
        key = request.command, request.headers["Range"]
        if key not in kept or request.headers["Cache-Control"] == "no-cache":
            kept[key] = request.answer()
        return kept[key]

    store.meddle = cache
    server.register("t", f"{store.url}/lake/t.csv")
    assert server.rows(COUNT) == [[1, 1]]
    store.objects["lake/t.csv"] = csv(2)
    assert server.rows(COUNT) == [[1, 2]]


def test_a_range_without_an_etag_is_checked_by_its_time(store, server):
    store.is_public, store.ignored_headers = True, ("If-Match",)
    store.objects["lake/t.csv"] = csv(1)
    server.register("t", f"{store.url}/lake/t.csv")
    server.restart()
    newer = 200, csv(2), {"Last-Modified": "Tue, 07 May 2024 07:08:09 GMT"}
    store.meddle = lambda request: request.command == "GET" and newer
    assert problem(server.query, COUNT)[:2] == (409, "FILE_CHANGED")


def test_a_hudi_table_is_not_taken_for_plain_files(store, server):
    store.objects |= {"lake/t/k=1/f.csv": csv(1), "lake/t/.hoodie/hoodie.properties": b"x"}
    store.objects["lake/t/2024/05/f.csv"] = csv(1)
    for path in ("t", "t/k=1", "*/*/*.csv", "t/2024/05"):
        assert "Hudi" in problem(server.register, "t", f"s3://lake/{path}")[2]


def test_a_log_that_cannot_be_listed_now_is_not_taken_to_be_absent(store):
    store.objects |= {"lake/t/f.csv": csv(1), "lake/t/.hoodie/hoodie.properties": b"x"}
    failure = refusal(500, "InternalError")
    store.meddle = lambda request: ".hoodie" in request.query.get("prefix", "") and failure
    with Checked(roots=["s3://lake"], env=store.env | FEW_ATTEMPTS) as server:
        assert problem(server.register, "t", "s3://lake/t")[:2] == (502, "REMOTE_ERROR")


@pytest.mark.parametrize(
    "folder",
    [path for kind in ("delta", "iceberg") for path in sorted(PUBLIC_DATA.glob(f"{kind}/*/"))],
    ids=lambda path: path.name,
)
def test_tables_with_a_log_read_as_they_do_on_a_disk(store, folder):
    for path in folder.rglob("*"):
        if path.is_file():
            store.objects[f"lake/t/{path.relative_to(folder)}"] = path.read_bytes()
    with Checked(roots=["s3://lake/t", folder], env=store.env) as server:
        assert server.register("t", "s3://lake/t")["format"] == folder.parent.name
        server.register("local", folder)
        assert server.rows("SELECT * FROM t") == server.rows("SELECT * FROM local")
