"""A stand-in for a Spark Connect server that runs nothing: just enough HTTP/2 to record calls."""

import contextlib
import glob
import re
import socket
import struct
import threading
import urllib.parse

PREFACE_BYTES = 24
DATA, HEADERS, SETTINGS, WINDOW_UPDATE = 0, 1, 4, 8
END_STREAM, END_HEADERS = 1, 4
STATUS_200 = b"\x88"


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def header(name, value):
    assert len(value) < 127
    return bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()


def fields(message):
    """Of a Protocol Buffers message that has only varints and bytes, by number."""
    rest, found = iter(message), {}

    def varint():
        number = shift = 0
        for byte in rest:
            number, shift = number | (byte & 127) << shift, shift + 7
            if byte < 128:
                return number

    while tag := varint():
        value = varint()
        found[tag >> 3] = bytes(next(rest) for _ in range(value)) if tag & 7 else value
    return found


def field(number, content):
    """One of fewer than 16,384 bytes."""
    return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content


class Call:
    def __init__(self, message):
        self.message = message
        self.session = fields(message)[1].decode()
        self.is_release = fields(message).keys() == {1, 2}
        self.clone = 4 in fields(message)
        self.writes = b"count(1) AS row_count" in message
        self.counts = b"HAVING count(*)" in message
        self.lists = 9 in fields(message)


class FakeSpark:
    """Every call succeeds, but for a statement that writes. That does as `outcome` says: "hang",
    "hang up", "succeed", or else it fails with that message. First `write` gets its folder.
    It claims `row_count` rows, under 128, but tells so only when asked again if `is_late`.
    If the query `varies`, it has one more by then, unless its rows were kept.
    `tls` is an SSLContext."""

    def __init__(self, tls=None):
        self.listener, self.tls = socket.create_server(("127.0.0.1", 0)), tls
        self.url = f"sc://127.0.0.1:{self.listener.getsockname()[1]}"
        self.calls, self.outcome, self.write = [], "succeed", lambda folder: None
        self.refuses_clone, self.clone_status = lambda session: False, "13"
        self.row_count, self.is_late, self.varies = 0, False, False
        self.file_counts, self.unseen_file_count = {}, 0
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    @property
    def writer(self):
        """The session of the first statement that wrote."""
        return next(call.session for call in self.calls if call.writes)

    def accept(self):
        with contextlib.suppress(OSError):
            while connection := self.listener.accept()[0]:
                threading.Thread(target=self.greet, args=[connection], daemon=True).start()

    def greet(self, connection):
        with contextlib.suppress(OSError):
            self.serve(self.tls.wrap_socket(connection, True) if self.tls else connection)

    def serve(self, connection):
        with connection, connection.makefile("rb") as incoming:
            incoming.read(PREFACE_BYTES)
            connection.sendall(frame(SETTINGS, 0, 0))
            body = b""
            while len(head := incoming.read(9)) == 9:
                kind, flags, stream = struct.unpack(">BBI", head[3:])
                payload = incoming.read(int.from_bytes(head[:3], "big"))
                if kind != DATA:
                    continue
                body += payload
                if flags & END_STREAM and not self.answer(connection, stream, Call(body[5:])):
                    return
                if payload and not flags & END_STREAM:
                    more = struct.pack(">I", len(payload))
                    for window in (0, stream):
                        connection.sendall(frame(WINDOW_UPDATE, 0, window, more))

    def reply_to(self, call):
        if call.writes:
            self.write(re.search(rb"(?:file|s3a):/[ -~]*/(?:kept_)?rows", call.message)[0].decode())
            value = b"" if self.is_late else field(2, bytes([7 << 3, self.row_count]))
            return field(6, value)
        if call.counts:
            count = self.row_count + (self.varies and b"lakedex_kept" not in call.message)
            return field(2, bytes([1 << 3, call.message.count(b"(*) = %dL" % count)]))
        view = re.search(rb"lakedex_[a-z]+_[0-9a-f]{32}|$", call.message)[0]
        if call.lists:
            return field(7, field(1, b"path") * (self.file_counts[view] - self.unseen_file_count))
        if table := re.search(rb"CREATE TABLE .* LOCATION 'file:(.*)'", call.message):
            self.file_counts[view] = len(glob.glob(table[1] + b"/*.parquet"))
        elif paths := re.findall(rb"file:/|s3a:/", call.message):
            self.file_counts[view] = len(paths)
        return b""

    def answer(self, connection, stream, call):
        outcome, status = self.outcome if call.writes else "succeed", "13"
        if call.clone and self.refuses_clone(call.session):
            outcome, status = "[INVALID_HANDLE.SESSION_NOT_FOUND]", self.clone_status
        self.calls.append(call)
        reply = self.reply_to(call)
        connection.sendall(frame(HEADERS, END_HEADERS, stream, STATUS_200))
        connection.sendall(frame(DATA, 0, stream, len(reply).to_bytes(5, "big") + reply))
        if outcome not in ("hang", "hang up"):
            trailers = header("grpc-status", "0" if outcome == "succeed" else status)
            trailers += header("grpc-message", urllib.parse.quote(outcome))
            connection.sendall(frame(HEADERS, END_HEADERS | END_STREAM, stream, trailers))
        return outcome != "hang up"
