"""Reads back the files that wandb itself wrote offline."""

import json
import struct
from dataclasses import dataclass

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7
WHOLE, LAST = 1, 4


def _records(data):
    at, payload = HEADER, b""
    while at + HEADER <= len(data):
        if (left := -at % BLOCK) and left < HEADER:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        payload += data[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (WHOLE, LAST):
            yield Record.FromString(payload)
            payload = b""


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


@dataclass
class Segment:
    """One command's part of a run."""

    folder: object
    records: list

    def of(self, kind):
        return [getattr(each, kind) for each in self.records if each.HasField(kind)]

    @property
    def config(self):
        changes = [self.of("run")[0].config, *self.of("config")]
        return _values(item for each in changes for item in each.update)

    @property
    def summary(self):
        return _values(item for each in self.of("summary") for item in each.update)

    def column(self, key):
        return [row[key] for each in self.of("history") if key in (row := _values(each.item))]

    def table(self, key):
        table = json.loads((self.folder / "files" / self.column(f"{key}.path")[-1]).read_text())
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def segments(out):
    files = sorted(out.glob("wandb/offline-run-*/run-*.wandb"))
    return [Segment(path.parent, list(_records(path.read_bytes()))) for path in files]
