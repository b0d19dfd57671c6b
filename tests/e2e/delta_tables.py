"""Writes Delta Lake tables action by action, as the protocol lays them out.

The service itself encodes the Parquet files.
"""

import json
import struct
import sys
import uuid
import zlib
from itertools import groupby
from pathlib import Path

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
VECTOR = "STRUCT<storageType: STRING, pathOrInlineDv: STRING, offset: INT, sizeInBytes: INT>"
ACTION = f"""STRUCT<
    add: STRUCT<path: STRING, partitionValues: MAP<STRING, STRING>, size: BIGINT,
        modificationTime: BIGINT, stats: STRING, deletionVector: {VECTOR}>,
    remove: STRUCT<path: STRING>,
    metaData: STRUCT<id: STRING, schemaString: STRING, partitionColumns: ARRAY<STRING>,
        configuration: MAP<STRING, STRING>>,
    protocol: STRUCT<minReaderVersion: INT, readerFeatures: ARRAY<STRING>>,
    sidecar: STRUCT<path: STRING, sizeInBytes: BIGINT>>"""


def z85(data):
    data += bytes(-len(data) % 4)
    words = struct.unpack(f">{len(data) // 4}I", data)
    return "".join(Z85[word // 85**place % 85] for word in words for place in range(4, -1, -1))


def container(numbers, as_runs):
    if as_runs:
        grouped = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
        runs = [[number for _, number in run] for _, run in grouped]
        pairs = [number for run in runs for number in (run[0], len(run) - 1)]
        return struct.pack(f"<{len(pairs) + 1}H", len(runs), *pairs)
    if len(numbers) > 4096:
        return sum(1 << number for number in numbers).to_bytes(8192, "little")
    return struct.pack(f"<{len(numbers)}H", *numbers)


def bitmap(rows, as_runs=False):
    """A deletion vector's bytes: the magic number and one 32-bit Roaring bitmap."""
    grouped = groupby(sorted(rows), lambda row: row >> 16)
    groups = [(key, [row & 65535 for row in group]) for key, group in grouped]
    if as_runs:
        head = struct.pack("<HH", 12347, len(groups) - 1) + b"\xff" * ((len(groups) + 7) // 8)
    else:
        head = struct.pack("<II", 12346, len(groups))
    head += b"".join(struct.pack("<HH", key, len(numbers) - 1) for key, numbers in groups)
    bodies = [container(numbers, as_runs) for _, numbers in groups]
    if not as_runs or len(groups) >= 4:
        start = len(head) + 4 * len(groups)
        for i in range(len(groups)):
            head += struct.pack("<I", start + sum(map(len, bodies[:i])))
    return struct.pack("<IQI", 1681511377, 1, 0) + head + b"".join(bodies)


def field(name, kind, stored=None, **notes):
    """A column. With `stored` it has a physical name."""
    if stored:
        notes["delta.columnMapping.physicalName"] = stored
    return {"name": name, "type": kind, "nullable": True, "metadata": notes}


def struct_of(*fields):
    return {"type": "struct", "fields": list(fields)}


def protocol(*features):
    features = list(features)
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    return {"protocol": {**versions, "readerFeatures": features, "writerFeatures": features}}


def remove(add):
    kept = {key: add["add"][key] for key in ("path", "deletionVector") if key in add["add"]}
    return {"remove": {**kept, "dataChange": True}}


def lines(actions):
    return "".join(json.dumps(action) + "\n" for action in actions)


class Table:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.log = folder / "_delta_log"
        self.log.mkdir(parents=True)
        self.id = str(uuid.uuid4())
        self.version = -1

    def metadata(self, *fields, partitions=(), settings=None):
        action = {
            "id": self.id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps(struct_of(*fields)),
            "partitionColumns": list(partitions),
            "configuration": settings or {},
        }
        return {"metaData": action}

    def parquet(self, path, sql, **fields):
        reply = self.server.request("POST", "/v1/queries?format=parquet", {"sql": sql, **fields})
        assert reply.status == 200, reply.text
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.write_bytes(reply.content)

    def add(self, sql, partition=None, stats=None, name=None):
        """Writes a data file, and gives its action."""
        name = name or f"{uuid.uuid4()}.parquet"
        action = {"path": name, "size": self.parquet(self.folder / name, sql)}
        action |= {"partitionValues": partition or {}, "modificationTime": 1, "dataChange": True}
        if stats:
            action["stats"] = stats if isinstance(stats, str) else json.dumps(stats)
        return {"add": action}

    def without(self, add, rows, storage="u", as_runs=False):
        """The same file with a deletion vector."""
        data, name = bitmap(rows, as_runs), uuid.uuid4()
        vector = {"storageType": storage, "sizeInBytes": len(data), "cardinality": len(rows)}
        if storage == "i":
            vector["pathOrInlineDv"] = z85(data)
        else:
            path = self.folder / "xy" / f"deletion_vector_{name}.bin"
            path.parent.mkdir(exist_ok=True)
            frame = struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
            path.write_bytes(b"\1" + frame)
            vector["offset"] = 1
            vector["pathOrInlineDv"] = "xy" + z85(name.bytes) if storage == "u" else path.as_uri()
        return {"add": {**add["add"], "deletionVector": vector}}

    def commit_path(self, version):
        return self.log / f"{version:020}.json"

    def commit(self, *actions):
        self.version += 1
        (self.log / ".next").write_text(lines(actions))
        (self.log / ".next").rename(self.commit_path(self.version))

    def write_actions(self, name, actions, typed_values=None):
        """Writes a checkpoint, a part of one or a sidecar, and gives its size."""
        more = f"partitionValues_parsed: STRUCT<{typed_values}>, " if typed_values else ""
        kind = ACTION.replace("stats:", f"{more}stats:")
        sql = f"SELECT inline(from_json(:actions, 'ARRAY<{kind}>'))"
        return self.parquet(self.log / name, sql, params={"actions": json.dumps(actions)})

    def hint(self, version, **fields):
        (self.log / "_last_checkpoint").write_text(json.dumps({"version": version, **fields}))


def write_fuzz_inputs(folder):
    table = Table(None, folder)
    table.log.rmdir()
    for name, rows in (("array", [1, 5, 70000]), ("bits", range(0, 9000, 2))):
        (folder / name).write_bytes(bitmap(rows))
    (folder / "runs").write_bytes(bitmap(range(65000, 66000), as_runs=True))
    values = {"long": 1, "string": "a", "decimal(9,2)": 1.5, "double": 0.5, "boolean": True}
    values |= {"date": "2024-01-01", "timestamp": "2024-01-01T10:00:00.000Z"}
    columns = [field(kind, kind, kind, **{"delta.columnMapping.id": 1}) for kind in values]
    pairs = {"type": "map", "keyType": "byte", "valueType": struct_of(columns[0])}
    changes = {"delta.typeChanges": [{"fromType": "short", "toType": "long"}]}
    more = field("m", pairs, "m"), field("w", "long", "w", **changes)
    stats = {"numRecords": 9, "minValues": values, "maxValues": values, "nullCount": {"long": 0}}
    added = {"path": "a%20b", "size": 1, "partitionValues": values, "stats": json.dumps(stats)}
    inline = table.without({"add": added}, [3], "i")
    vector = {"storageType": "u", "pathOrInlineDv": "xy" + z85(bytes(16)), "sizeInBytes": 9}
    stored = {"add": added | {"path": "c", "deletionVector": vector}}
    for mode, partitions in (("none", []), ("name", values)):
        settings = {"delta.columnMapping.mode": mode}
        metadata = table.metadata(*columns, *more, partitions=partitions, settings=settings)
        actions = [protocol("columnMapping"), metadata, inline, remove({"add": added}), stored]
        (folder / mode).write_text(lines(actions))


if __name__ == "__main__":
    write_fuzz_inputs(Path(sys.argv[1]))
