"""Starts the real binary and talks to it over HTTP, for every test and benchmark.

The environment variable LAKEDEX_BINARY names another build than build/lakedex.
"""

import http.client
import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("LAKEDEX_BINARY", ROOT / "build" / "lakedex")).resolve()
PUBLIC_DATA = (ROOT.parent / "shared" / "data").resolve()
DATA = Path(os.environ.get("DATA", ROOT / "build" / "data")).resolve()
PEERS = Path(os.environ.get("PEERS", ROOT / "build" / "peers")).resolve()


class Problem(Exception):
    """A reply that is not a success. Its fields are in `body`."""

    def __init__(self, reply):
        super().__init__(f"{reply.status} {reply.text}")
        self.status = reply.status
        self.body = reply.json()


class Reply:
    def __init__(self, response):
        self.status = response.status
        self.headers = response.headers
        self.content = response.read()

    @property
    def text(self):
        return self.content.decode()

    def json(self, exact=False):
        """With `exact`, numbers with a fraction are Decimal."""
        return json.loads(self.content, parse_float=Decimal if exact else float)


class Server:
    """A service on a free loopback port. Use it in a `with`, from one thread.

    `folder` is a scratch folder that is a data root. It holds the home unless one is given.
    """

    def __init__(self, *flags, roots=(), home=None, env=None, binary=BINARY):
        self.folder = Path(tempfile.mkdtemp(prefix="lakedex-")).resolve()
        self.home = Path(home) if home else self.folder / "home"
        self.flags = [str(flag) for flag in flags]
        for root in (self.folder, *roots):
            if "://" in str(root) or Path(root).exists():
                self.flags += ["--data-root", str(root)]
        self.env = env or {}
        self.binary = binary
        self.log_path = self.folder / ".log"
        self.process = None
        self.start()

    def launcher(self):
        """A command that runs the binary, for a subclass to give."""
        return []

    def start(self):
        command = [*self.launcher(), self.binary, "serve", "--home", self.home]
        command += ["--listen", "127.0.0.1:0", *self.flags]
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, env={**os.environ, **self.env}
            )
        line = self.process.stdout.readline().decode()
        assert line.startswith("listening on "), self.log_tail()
        self.url = line.split()[-1]
        self.port = int(self.url.rsplit(":", 1)[1])
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)

    def stop(self, how=signal.SIGTERM):
        """After SIGTERM the exit must be clean, which also catches a sanitizer's report."""
        process, self.process = self.process, None
        if process:
            self.connection.close()
            process.send_signal(how)
            process.stdout.close()
            assert process.wait(60) == 0 or how != signal.SIGTERM, self.log_tail()

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    def log_tail(self):
        lines = self.log_path.read_text(errors="replace").splitlines()
        return "\n".join([line for line in lines if not line.startswith(("{", "time="))][:60])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)

    def request(self, method, path, body=None, headers=None):
        """Gives the Reply, whatever its status. A dict or list is sent as JSON."""
        if isinstance(body, (dict, list)):
            body = json.dumps(body)
        if isinstance(body, str):
            body = body.encode()
        try:
            self.connection.request(method, path, body, headers or {})
            return Reply(self.connection.getresponse())
        except ConnectionError as error:
            self.connection.close()
            raise ConnectionError(f"{error}\n{self.log_tail()}") from error

    def call(self, method, path, body=None, exact=False):
        """Gives the reply's JSON, or raises Problem."""
        reply = self.request(method, path, body)
        if reply.status >= 300:
            raise Problem(reply)
        return reply.json(exact) if reply.content else None

    def register(self, name, path, **fields):
        path = [str(each) for each in path] if isinstance(path, list) else str(path)
        return self.call("PUT", f"/v1/datasets/{name}", {"path": path, **fields})

    def create_index(self, name, dataset, keys, included=(), **fields):
        fields |= {"indexed_columns": list(keys), "included_columns": list(included)}
        return self.call("POST", "/v1/indexes", {"name": name, "dataset": dataset, **fields})

    def query(self, sql, exact=False, **fields):
        return self.call("POST", "/v1/queries", {"sql": sql, **fields}, exact)

    def rows(self, sql, **fields):
        return self.query(sql, **fields)["rows"]

    def explain(self, sql, **fields):
        return self.call("POST", "/v1/explain", {"sql": sql, **fields})

    def open_paths(self):
        """What its descriptors lead to. One may close while they are being read."""
        paths = []
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                paths.append(os.readlink(link))
        return paths

    def memory_bytes(self, field="VmRSS"):
        return resident_bytes(self.process.pid, field)


def resident_bytes(pid, field="VmRSS"):
    """A process's resident memory now or, with "VmHWM", at its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024


def plan_nodes(plan):
    """Every node of a plan from explain, parents first."""
    yield plan
    for child in plan.get("children", ()):
        yield from plan_nodes(child)
