"""Starts a real Spark Connect server on loopback, and a service that hands its work to one."""

import contextlib
import copy
import http.client
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from lakedex import PEERS, Server

TWO_EXECUTORS = "local-cluster[2,1,1024]"
# Small jobs never repay an optimizing compiler.
SHORT_JOBS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=400m"
START_SECONDS = 600
TPCH_KEYS = {
    "lineitem": ["l_orderkey", "l_partkey", "l_suppkey", "l_partkey l_suppkey"]
    + ["l_shipdate", "l_receiptdate", "l_shipinstruct l_shipmode"],
    "orders": ["o_orderkey", "o_custkey"],
    "partsupp": ["ps_partkey", "ps_suppkey"],
    "part": ["p_partkey"],
    "customer": ["c_custkey", "c_nationkey"],
    "supplier": ["s_suppkey", "s_nationkey"],
    "nation": ["n_nationkey", "n_regionkey"],
    "region": ["r_regionkey"],
}


def free_port():
    """Below those that the system hands out, or another server could get it while Spark starts."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Cluster:
    """Use it in a `with`. `settings` are Spark's, and go over those here."""

    def __init__(self, master=TWO_EXECUTORS, java_options=SHORT_JOBS, settings=None):
        self.folder = Path(tempfile.mkdtemp(prefix="spark-"))
        self.port = free_port()
        self.url = f"sc://127.0.0.1:{self.port}"
        self.settings = {
            "spark.master": master,
            "spark.driver.memory": "3g",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.extraJavaOptions": java_options,
            "spark.executor.extraJavaOptions": java_options,
            "spark.ui.enabled": "false",
            "spark.master.rest.enabled": "false",
            "spark.local.dir": self.folder,
            "spark.log.level": "ERROR",
            "spark.sql.shuffle.partitions": 2,
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": self.port,
        } | (settings or {})
        self.process = None
        self.start()

    def start(self):
        home = next(PEERS.glob("spark/lib/python3*/site-packages/pyspark")).resolve()
        command = [home / "bin" / "spark-submit"]
        command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
        for name, value in self.settings.items():
            command += ["--conf", f"{name}={value}"]
        env = {"SPARK_HOME": home, "JAVA_HOME": PEERS / "spark/lib/jvm"}
        env |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={**os.environ, **env},
                stdout=log,
                stderr=log,
                process_group=0,
            )
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.2)
        self.kill()
        raise RuntimeError(f"Spark did not start: see {self.folder}/log")

    def kill(self):
        """Ends the driver and its executors at once, as a power cut would."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


@contextlib.contextmanager
def spark_url(**options):
    """That of SPARK_URL, which saves starting a cluster while developing, or of a new one."""
    if "SPARK_URL" in os.environ:
        yield os.environ["SPARK_URL"]
        return
    with Cluster(**options) as cluster:
        yield cluster.url


class SparkServer(Server):
    """Its queries go to Spark unless they name an engine."""

    def __init__(self, url, *flags, **options):
        # The tests' connection lies idle while a cluster starts.
        super().__init__("--spark", url, "--idle-seconds", 2 * START_SECONDS, *flags, **options)

    def query(self, sql, exact=False, **fields):
        return super().query(sql, exact, **{"engine": "spark"} | fields)

    def explain(self, sql, **fields):
        return super().explain(sql, **{"engine": "spark"} | fields)

    def for_thread(self):
        """The same service, through a connection of its own."""
        other = copy.copy(self)
        other.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=3600)
        return other


def create_tpch_indexes(server, folder):
    """One on each key by which the tables are joined or most narrowed, with all the columns
    that some query reads. They have as many buckets as each other."""
    queries = "".join(path.read_text() for path in (folder / "queries").iterdir())
    for table, keys in TPCH_KEYS.items():
        columns = [row[0] for row in server.rows(f"DESCRIBE {table}", engine="local")]
        for key in map(str.split, keys):
            included = [name for name in columns if name not in key and name in queries]
            server.create_index("_".join(key), table, key, included, num_buckets=4)
