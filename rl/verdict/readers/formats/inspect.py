"""Inspect's logs: a zip of JSON files named `.eval`, or one JSON document. An epoch is a sample."""

import json
import re
import struct
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rl.core.store.files import read_json
from rl.core.types import Problem, UserError
from rl.tasks.tables import Row, as_text
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "Inspect"
JSON_START = re.compile(rb'\s*\{\s*"version":\s*\d+,\s*"status":')
GRADES = {"C": True, "I": False, "N": False, "P": False}  # N is no answer, and P partly right
ZSTANDARD, LOCAL_HEADER = 93, struct.Struct("<26xHH")


def fits(row: Row) -> bool:
    """A log is no table, so `is_log` tells."""
    return False


def is_log(file: Path) -> bool:
    with file.open("rb") as handle:
        return file.suffix == ".eval" or bool(JSON_START.match(handle.read(200)))


def _member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Any:
    if info.compress_type != ZSTANDARD:
        return json.loads(archive.read(info))
    import pyarrow  # zipfile has Zstandard only from Python 3.14 on

    assert archive.fp
    archive.fp.seek(info.header_offset)
    archive.fp.seek(sum(LOCAL_HEADER.unpack(archive.fp.read(LOCAL_HEADER.size))), 1)
    packed = pyarrow.BufferReader(archive.fp.read(info.compress_size))
    return json.loads(pyarrow.CompressedInputStream(packed, "zstd").read())


def _parts(file: Path) -> Iterator[Row]:
    """The header, and then each sample."""
    if file.suffix != ".eval":
        yield Row(log := read_json(file), str(file))
        for number, sample in enumerate(log.get("samples") or (), 1):
            yield Row(sample, f"{file}, sample {number}")
        return
    try:
        with zipfile.ZipFile(file) as archive:
            members = {info.filename: info for info in archive.infolist()}  # a retry comes later
            header = members.get("header.json") or members["_journal/start.json"]
            yield Row(_member(archive, header), str(file))
            for name, info in members.items():
                if name.startswith("samples/") and name.endswith(".json"):
                    yield Row(_member(archive, info), f"{file}, {name}")
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise UserError(f"{file} is no whole log of Inspect ({error}). Copy it again.") from None


def read(files: Sequence[Path], into: Collector) -> None:
    failed = 0
    for file in files:
        header = next(parts := _parts(file))
        into.setting("model", header.get("eval.model"), str(file))
        task = as_text(header.get("eval.task")) if len(files) > 1 else ""
        seen: dict[tuple[str, str], str] = {}
        for row in parts:
            if row.get("error"):
                failed += 1
                continue
            target = row.get("target")
            golds = list(map(as_text, target if isinstance(target, list) else [target]))
            text = row.get("input") if isinstance(row.get("input"), str) else ""
            problem = Problem(cells.id_in(row, "id"), text, golds[0] if golds else "")
            if epoch := row.text("epoch"):
                what = f"epoch {epoch} of sample {problem.id!r}"
                cells.once(seen, (problem.id, epoch), row, what)
            accumulator = into.accumulator(
                problem, row.place, task, golds=list(filter(None, golds))
            )
            into.add(accumulator, _sample(row))
    into.note_failed_samples(failed)


def _sample(row: Row) -> Sample:
    content = row.get("output.choices.0.message.content")
    if isinstance(content, list):  # of reasoning and text
        content = "".join(as_text(Row(part, row.place).get("text")) for part in content)
    score = Row(next(iter((row.get("scores") or {}).values()), {}), row.place)
    value, stop = as_text(score.get("value")), row.get("output.choices.0.stop_reason")
    return Sample(
        cells.text_of(content or row.get("output.completion"), row, "output"),
        GRADES.get(value, cells.GRADES.get(value)),  # any other score is left to our verifier
        None if score.get("answer") is None else as_text(score.get("answer")),
        cells.count_in(row, "output.usage.output_tokens"),
        stop in ("max_tokens", "model_length") if stop else None,
    )
