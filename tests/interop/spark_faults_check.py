"""A real Spark that wants a token, sits behind TLS, is cancelled, is abandoned and is killed."""

import contextlib
import select
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
import uuid

import pytest
from lakedex import PEERS, Problem
from spark_cluster import Cluster, SparkServer

TOKEN = "sesame+1"
# These take hours, after one task that ends at once.
ENDLESS = "SELECT sum(hash(id, most)) FROM range(10000000000000), (SELECT max(k) AS most FROM t)"
SLOW_KEY = "aggregate(sequence(1, 10000), 0L, (total, x) -> total + x * k)"


@pytest.fixture(scope="module")
def cluster():
    with Cluster(settings={"spark.connect.authenticate.token": TOKEN}) as started:
        yield started


@pytest.fixture
def server(cluster):
    with SparkServer(f"{cluster.url}/;token={TOKEN}") as started:
        started.query("CREATE TABLE t AS SELECT id AS k FROM range(999999)", engine="local")
        started.query("INSERT INTO t VALUES (-1)", engine="local")
        yield started


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def start(server, path, body):
    """Gives the job's path once Spark is at work on it."""
    job = server.call("POST", f"{path}?wait=0", body | {"engine": "spark"})["id"]
    wait_until(lambda: server.call("GET", f"/v1/jobs/{job}")["progress"] > 0)
    assert server.rows("SELECT count(*) FROM t", engine="local") == [[1000000]]
    return f"/v1/jobs/{job}"


def start_build(server):
    definition = {"name": "i", "dataset": "t", "indexed_columns": [SLOW_KEY]}
    return start(server, "/v1/indexes", definition)


def assert_nothing_is_left(server):
    wait_until(lambda: not any(server.home.glob("spark-sessions/*")))
    assert not any(server.home.glob("_spark/*")) and not any(server.home.glob("indexes/*/*"))
    assert server.call("GET", "/v1/indexes")["indexes"] == []
    assert server.rows("SELECT count(*) FROM t", timeout_seconds=300) == [[1000000]]


@contextlib.contextmanager
def tls_proxy(port, certificate, key):
    """Gives a loopback port that passes what it decrypts to the other."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])

    def relay(connection):
        with contextlib.suppress(OSError), context.wrap_socket(connection, True) as outer:
            with socket.create_connection(("127.0.0.1", port)) as inner:
                while True:
                    source = select.select([outer, inner], [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    (inner if source is outer else outer).sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def test_tls_and_the_token(cluster, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=spark"
    command += f" -addext subjectAltName=IP:127.0.0.1 -out {certificate} -keyout {key}"
    subprocess.run(command.split(), check=True, capture_output=True)
    with tls_proxy(cluster.port, certificate, key) as port:
        url = f"sc://127.0.0.1:{port}/;use_ssl=true"
        with SparkServer(f"{url};ca_file={certificate};token={TOKEN}") as server:
            assert server.rows("SELECT max(id) FROM range(5)") == [[4]]
        for parameters, fault in [
            (f"ca_file={certificate};token=wrong", "did not accept the credentials"),
            (f"token={TOKEN}", "certificate"),
        ]:
            with SparkServer(f"{url};{parameters}") as server:
                with pytest.raises(Problem, match=f"502.*{fault}") as caught:
                    server.rows("SELECT 1")
                assert TOKEN not in str(caught.value) + server.log_path.read_text()


def test_progress_and_cancel(server):
    job = start(server, "/v1/queries", {"sql": ENDLESS})
    server.call("POST", f"{job}/cancel")
    assert server.call("GET", f"{job}?wait=60")["state"] == "CANCELLED"
    # That query had both executors, so this build gets on only if its tasks have stopped.
    job = start_build(server)
    server.call("POST", f"{job}/cancel")
    assert server.call("GET", f"{job}?wait=60")["state"] == "CANCELLED"
    assert_nothing_is_left(server)


def test_a_restart_of_the_service(server):
    job = start_build(server)
    (abandoned,) = server.home.glob("spark-sessions/*")
    server.restart(signal.SIGKILL)
    wait_until(lambda: not abandoned.exists())
    assert server.call("GET", job)["state"] == "RUNNING"
    server.call("POST", f"{job}/cancel")
    assert server.call("GET", f"{job}?wait=60")["state"] == "CANCELLED"
    assert_nothing_is_left(server)


def test_a_task_whose_files_do_not_arrive(server):
    """To the driver, that is how an executor looks that doesn't share the folder."""
    settings = {"shuffle_partitions": 64, "adaptive": False, "optional_rules": False}
    for path, body in [
        ("/v1/queries", {"sql": "SELECT k FROM t ORDER BY k", "settings": settings}),
        ("/v1/indexes", {"name": "i", "dataset": "t", "indexed_columns": ["k"], "num_buckets": 64}),
    ]:
        job = server.call("POST", f"{path}?wait=0", body | {"engine": "spark"})["id"]
        finished = "_spark/*/rows/_temporary/0/task_*"
        wait_until(lambda: any(server.home.glob(finished)))
        shutil.rmtree(next(server.home.glob(finished)))
        ended = server.call("GET", f"/v1/jobs/{job}?wait=60")
        assert ended["state"] == "FAILED" and "not all that Spark wrote" in ended["error"]["detail"]
        assert_nothing_is_left(server)


def test_a_count_that_comes_late(tmp_path):
    """Spark learns its count from a queue of events, which this listener holds up."""
    (tmp_path / "Slow.java").write_text("""
        import org.apache.spark.scheduler.*;
        public class Slow extends SparkListener {
            public void onJobEnd(SparkListenerJobEnd end) {
                java.util.concurrent.locks.LockSupport.parkNanos(3000000000L);
            }
        }""")
    jars = next(PEERS.glob("spark/lib/python3*/site-packages/pyspark/jars"))
    javac = [PEERS / "spark/lib/jvm/bin/javac", "-proc:none", "-cp", f"{jars}/*", "Slow.java"]
    subprocess.run(javac, cwd=tmp_path, check=True)
    settings = {"spark.extraListeners": "Slow", "spark.driver.extraClassPath": tmp_path}
    with Cluster("local[2]", settings=settings) as slow, SparkServer(slow.url) as server:
        rows = server.rows("SELECT id FROM range(1000000) WHERE rand() < 0.005 ORDER BY id DESC")
        assert 4000 < len(rows) < 6000 and rows == sorted(rows, reverse=True)
        assert server.rows("SELECT count(*) FROM range(9)") == [[9]]


def ask_directly(cluster, sql):
    """Gives Spark's reply as it comes, with the rows in Arrow's format."""

    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    message = field(1, str(uuid.uuid4()).encode()) + field(2, field(1, b"test"))
    message += field(3, field(1, field(10, field(1, sql.encode()))))
    url = f"http://127.0.0.1:{cluster.port}/spark.connect.SparkConnectService/ExecutePlan"
    command = ["curl", url, *"-sS --noproxy * --http2-prior-knowledge --data-binary @-".split()]
    for header in ("content-type: application/grpc", f"authorization: Bearer {TOKEN}"):
        command += ["-H", header]
    return subprocess.check_output(command, input=len(message).to_bytes(5, "big") + message)


def test_the_metastore_is_as_it_was(cluster, server):
    server.create_index("i", "t", ["k"], engine="spark")
    assert server.query("SELECT k FROM t WHERE k = 5")["stats"]["indexes_used"] == ["i"]
    databases = ask_directly(cluster, "SHOW DATABASES")
    assert b"default" in databases and b"lakedex" not in databases
    tables = ask_directly(cluster, "SHOW TABLES")
    assert b"tableName" in tables and b"lakedex" not in tables and b"written" not in tables


def test_a_cluster_that_is_killed(cluster, server):
    job = start_build(server)
    cluster.kill()
    ended = server.call("GET", f"{job}?wait=60")
    assert ended["state"] == "FAILED" and "lost the connection" in ended["error"]["detail"]
    with pytest.raises(Problem, match="502.*could not reach Spark"):
        server.rows("SELECT 1")
    assert server.rows("SELECT count(*) FROM t", engine="local") == [[1000000]]
    cluster.start()
    assert_nothing_is_left(server)
