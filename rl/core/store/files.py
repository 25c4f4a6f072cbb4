"""Reading and writing that a kill at any moment cannot corrupt."""

import filecmp
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rl.core.types import UserError

Json = dict[str, Any]


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def publish(path: Path) -> None:
    """Puts the finished draft in place. Its bytes reach the disk before its name does."""
    draft = draft_of(path)
    for file in draft.rglob("*") if draft.is_dir() else [draft]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
    if path.is_dir():
        discard(path)
    draft.replace(path)


def discard(path: Path) -> None:
    """Removes a file or folder so that no half of it is ever seen under its name."""
    if path.exists():
        trash = path.with_name(".rlvr-trash")
        remove(trash)
        remove(path.replace(trash))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a draft path to write a file or a folder to. `path` appears whole or not at all."""
    draft = draft_of(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(draft)
    try:
        yield draft
        publish(path)
    finally:
        remove(draft)


def copy_folder(
    source: Path, target: Path, but_for: Sequence[str] = (), keep: Sequence[str] = ()
) -> None:
    """Replaces `target` unless it has all of `source`.

    `but_for` names files or folders to leave out, and `keep` subfolders of `target` that stay.
    """
    files = (path.relative_to(source) for path in source.rglob("*") if path.is_file())
    names = [str(file) for file in files if set(file.parts).isdisjoint(but_for)]
    matching, _, _ = filecmp.cmpfiles(source, target, names)
    if matching != names:
        with atomic(target) as draft:
            shutil.copytree(source, draft, ignore=lambda *_: but_for)
            for name in keep:
                if (target / name).exists():
                    shutil.copytree(target / name, draft / name)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Json:
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Restore it from a copy.") from None
    if not isinstance(value, dict):
        raise UserError(f"{path} should hold one JSON object. Restore it from a copy.")
    return value


def write_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def append_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(json.dumps(row) + "\n" for row in rows))
        file.flush()
        os.fsync(file.fileno())


def read_rows(path: Path) -> Iterator[Json]:
    """Yields the rows of a file that we append to. An unfinished last line is skipped."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                yield json.loads(line)
            except ValueError:
                if line.endswith(b"\n"):
                    raise UserError(
                        f"{path}, line {number} is not valid JSON. Delete that line and run again."
                    ) from None


def drop_torn_line(path: Path) -> bool:
    """Cuts off an unfinished last line, so that appending can go on. Returns whether it did."""
    if not path.exists():
        return False
    with path.open("rb+") as file:
        whole = sum(len(line) for line in file if line.endswith(b"\n"))
        torn = whole < file.tell()
        if torn:
            file.truncate(whole)
    return torn
