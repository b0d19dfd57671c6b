"""Fails the Nth allocation, read, write or sync of each main path, in tests/faults/inject.c's
build of the service. `make test-faults` tries every N, and `make test` one of them."""

import errno
import http.client
import mmap
import random
import signal
import struct
from contextlib import contextmanager
from functools import partial

import pytest
from checked import Checked, eventually
from lakedex import BINARY
from workload import (
    FULL_SIZE,
    QUERIES,
    SEED,
    Change,
    Subject,
    await_quiet,
    check_no_strays,
    expect,
    totals,
)

ALLOCATION, READ, WRITE, SYNC = 1, 2, 4, 8
FOR_EVER, KILL = 2**31 - 1, 0
# The operations that are counted, the reason, whether later ones fail too, and the allowed codes.
# With a dead disk, the process is then killed before it can put anything right.
FAULTS = {
    "allocation": (ALLOCATION, errno.ENOMEM, False, {"OUT_OF_MEMORY"}),
    "read": (READ, errno.EIO, False, {"IO_ERROR"}),
    "write": (WRITE, errno.EIO, False, {"IO_ERROR", "DISK_FULL"}),
    "sync": (SYNC, errno.EIO, False, {"IO_ERROR", "DISK_FULL"}),
    "full disk": (WRITE, errno.ENOSPC, True, {"DISK_FULL"}),
    "dead disk": (WRITE | SYNC, errno.EIO, True, {"IO_ERROR", "DISK_FULL"}),
    "crash": (WRITE | SYNC, KILL, False, set()),
}


def statement(subject, sql, options=""):
    return Change(subject.state, "POST", QUERIES + options, sql)


def grouping(subject):
    return statement(subject, subject.totals_sql())


def lookup(subject):
    return statement(subject, subject.totals_sql(7))


def paging(subject):
    return statement(subject, subject.totals_sql(), "?page_size=100")


def joining(subject):
    """Takes the long way, through a window, DISTINCT, a join and a sort, to the same totals."""
    ranked = "SELECT *, row_number() OVER (PARTITION BY batch ORDER BY v DESC) AS n FROM t"
    texts = "SELECT DISTINCT batch AS b, 'a long value ' || v AS text FROM t"
    sql = f"SELECT batch, count(n), sum(v) FROM ({ranked}) JOIN ({texts})"
    sql += " ON batch = b AND text = 'a long value ' || v GROUP BY 1 ORDER BY 1"
    return statement(subject, sql)


def export(subject):
    output = {"path": f"{subject.folder}/out/rows.parquet", "mode": "overwrite"}
    return statement(subject, {"sql": "SELECT * FROM t", "output": output})


def refresh(subject):
    return subject.act("refresh", "auto")


def later(subject):
    change = subject.add()
    return change._replace(path=change.path + "?wait=0")


ADD, INDEX = Subject.add, Subject.create_index
# The kind of dataset, the steps that prepare it, and the step that meets the fault.
PATHS = {
    "register": ("registered", [], ADD),
    "upload": ("uploads", [], ADD),
    "replace an upload": ("uploads", [ADD], Subject.replace_upload),
    "create a table": ("table", [], ADD),
    "insert with a 202": ("table", [ADD], later),
    "overwrite": ("table", [ADD, ADD], Subject.shrink),
    "drop": ("table", [ADD, INDEX], Subject.drop),
    "analyze": ("table", [ADD], Subject.analyze),
    "create an index": ("uploads", [ADD], INDEX),
    "refresh": ("table", [ADD, INDEX, ADD], refresh),
    "group CSV": ("registered", [ADD, ADD], grouping),
    "look up": ("uploads", [ADD, INDEX], lookup),
    "join Parquet": ("table", [ADD, ADD], joining),
    "page": ("table", [ADD], paging),
    "export": ("table", [ADD], export),
}


class Faulty(Checked):
    def __init__(self, folder):
        self.root = folder
        (folder / "plan").write_bytes(bytes(28))
        with open(folder / "plan", "r+b") as file:
            self.plan = mmap.mmap(file.fileno(), 0)
        super().__init__(
            *("--threads", 2, "--cache", 0, "--write-root", folder),
            roots=[folder],
            env={"LAKEDEX_FAULT_PLAN": str(folder / "plan")},
            binary=f"{BINARY}-faulty",
            checks_replies=False,
        )

    def under_fault(self, fault, number, change):
        """Gives the reply, or None if it was cut off, and the count of operations."""
        operations, reason, lasts, _ = FAULTS[fault]
        self.plan[4:20] = struct.pack("4i", 0, number, FOR_EVER if lasts else number, reason)
        self.plan[:4] = struct.pack("i", operations)
        job = None
        try:
            reply = self.request(*change.request())
            if reply.status == 202:
                job = reply.headers["Location"]
                reply = self.request("GET", job + "/result")
        except http.client.IncompleteRead:
            # A reply that comes from disk shows a failed read by ending short of its length.
            assert fault in ("read", "crash")
            self.connection.close()
            reply = None
        except (ConnectionError, http.client.HTTPException):
            if reason != KILL:
                raise
            reply = None
        if fault in ("dead disk", "crash"):
            self.stop(signal.SIGKILL)
        self.plan[:4] = bytes(4)
        if not self.process:
            self.start()
        if job:
            expect(self.request("GET", job), 200)
        return reply, struct.unpack_from("i", self.plan, 4)[0]

    @contextmanager
    def cramped(self):
        """Whatever can spill does, and something must."""
        self.plan[20:] = struct.pack("2i", 1, 0)
        yield
        spill_count = struct.unpack_from("i", self.plan, 24)[0]
        self.plan[20:] = bytes(8)
        assert spill_count

    def open_files(self):
        paths = self.open_paths()
        return [path for path in paths if path.startswith((f"{self.home}/", str(self.root)))]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Faulty(tmp_path_factory.mktemp("faults")) as started:
        yield started


def attempt(server, path, fault, number):
    """Gives the count of operations that the path made."""
    kind, preparation, step = PATHS[path]
    subject = Subject("t", kind, server.root)
    server.request(*subject.drop().request())
    for each in preparation:
        subject.apply(server, each(subject))
    change, before = step(subject), subject.state
    reply, count = server.under_fault(fault, number, change)
    if reply and reply.status < 300:
        states = [change.after]
        if step in (grouping, lookup, joining, paging):
            assert reply.json()["rows"] == totals(before.batches, 7 if step == lookup else None)
    else:
        assert number <= count
        assert not reply or reply.json()["code"] in FAULTS[fault][3], reply.text
        states = [before, change.after] if fault in ("dead disk", "crash") else [before]
    await_quiet(server)
    # An index that a full disk left in between is put right once there is room.
    eventually(lambda: 'ING"' not in server.request("GET", subject.index_path).text)
    subject.settle(server, *states)
    subject.apply(server, subject.add())
    check_no_strays(server.home, server)
    assert not list(server.root.glob("out/.*"))
    eventually(lambda: all("catalog.db" in each for each in server.open_files()), seconds=20)
    return count


def try_faults(server, name, faults, attempt_at):
    choices = random.Random(f"{SEED} {name}")
    for fault in faults if FULL_SIZE else ["allocation", choices.choice(faults[1:])]:
        count = attempt_at(fault, FOR_EVER)
        assert count > 0 or fault != "allocation", "the allocator is not wrapped"
        numbers = range(1, count + 1)
        for number in numbers if FULL_SIZE else choices.sample(numbers, min(count, 1)):
            print(f"{fault}: {number} of {count}")
            attempt_at(fault, number)
        # A clean exit shows that nothing leaked.
        server.restart()


@pytest.mark.parametrize("path", PATHS)
def test_a_fault_gives_a_clean_error(server, path):
    try_faults(server, path, list(FAULTS), partial(attempt, server, path))


def test_a_spent_quota_is_a_full_disk(server, monkeypatch):
    monkeypatch.setitem(FAULTS, "quota", (WRITE, errno.EDQUOT, True, {"DISK_FULL"}))
    assert attempt(server, "analyze", "quota", 1) > 0


SPILL_FAULTS = ["allocation", "read", "write", "full disk"]
IDS = range(4500)
NUMBERS = f"(SELECT id, id % 3 AS k, 'a long value ' || id AS s FROM range({len(IDS)}))"
# Three keys keep the partitions few, and so the operations to fail.
SPILLING = {
    "join": (
        f"SELECT count(a.s) FROM {NUMBERS} a JOIN {NUMBERS} b ON a.k = b.k AND a.s = b.s || ''",
        [[len(IDS)]],
    ),
    "join on an OR": (
        f"SELECT count(*) FROM {NUMBERS} a LEFT JOIN {NUMBERS} b ON a.s = b.s OR a.id = -b.id",
        [[len(IDS)]],
    ),
    "aggregate": (
        f"SELECT k, count(DISTINCT s), median(id) FROM {NUMBERS} WHERE k = 1 GROUP BY k",
        [[1, 1500, 2249.5]],
    ),
    "sort": (f"SELECT id FROM {NUMBERS} ORDER BY k DESC OFFSET 4499", [[4497]]),
    "window": (
        "SELECT sum(total), max(before) FROM (SELECT count(s) OVER w AS total, lag(id) OVER w AS"
        f" before FROM {NUMBERS} WINDOW w AS (ORDER BY k))",
        [[1500 * (1500 + 3000 + 4500), 4498]],
    ),
    "result": (f"SELECT id, s FROM {NUMBERS}", [[i, f"a long value {i}"] for i in IDS]),
}


def attempt_query(server, sql, expected, fault, number):
    reply, count = server.under_fault(fault, number, Change(None, "POST", QUERIES, sql))
    if reply and reply.status == 200:
        assert reply.json()["rows"] == expected
    else:
        assert number <= count
        assert not reply or reply.json()["code"] in FAULTS[fault][3], reply.text
    eventually(lambda: server.metric("spill_bytes") == 0)
    eventually(lambda: all("catalog.db" in each for each in server.open_files()), seconds=20)
    return count


@pytest.mark.parametrize("path", SPILLING)
def test_a_fault_in_a_spilling_query_gives_a_clean_error(server, path):
    with server.cramped():
        try_faults(server, path, SPILL_FAULTS, partial(attempt_query, server, *SPILLING[path]))


@pytest.mark.parametrize("path", ["create an index", "create a table", "page"])
def test_a_fault_in_other_spilling_jobs_gives_a_clean_error(server, path):
    with server.cramped():
        try_faults(server, path, SPILL_FAULTS, partial(attempt, server, path))
