"""Users' tables, as people really save them: JSONL, JSON, CSV, TSV, Excel, Parquet and Arrow."""

import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from rl.core.console import say
from rl.core.types import UserError
from rl.tasks.tables.delimited import delimited_rows
from rl.tasks.tables.documents import json_rows
from rl.tasks.tables.encoding import UTF_8, Encoding
from rl.tasks.tables.files import InputFile, read_text
from rl.tasks.tables.folders import data_files, is_saved_dataset, saved_splits
from rl.tasks.tables.limits import MAX_ROW, MAX_SAMPLES_ROW
from rl.tasks.tables.rows import Row, as_text, fold, nested
from rl.tasks.tables.turns import with_named_columns

__all__ = ["Encoding", "Row", "as_data", "as_text", "nested", "read_data", "read_rows", "read_text"]

PROGRESS_SECONDS = 5
PROGRESS_ROWS = 1000  # between two looks at the clock
SNIFFED_CHARACTERS = 2**16
_JSON_START = re.compile(r"""\s*(?:\[\s*){0,2}(?:\{\s*["'}]|\]\s*\Z)""")


def _saved_rows(folder: Path, max_row: int) -> Iterator[Row]:
    from rl.tasks.tables.arrow import ipc_rows

    if len(splits := saved_splits(folder)) > 1:
        raise UserError(
            f"{folder} holds the splits {', '.join(splits)}. "
            f"Name one, as in {next(iter(splits.values()))}."
        )
    return ipc_rows(map(InputFile.at, data_files(folder)), folder, max_row)


def read_rows(
    path: str | Path,
    expect: Iterable[str] = (),
    verbatim: Iterable[str] = (),
    max_row: int = MAX_SAMPLES_ROW,
    encoding: Encoding = UTF_8,
) -> Iterator[Row]:
    """The rows of a file, one at a time, or a `UserError` with the line, the cause and the fix.

    `expect` names columns that the file may have. They tell a header from a title above it,
    and a row from an object that wraps the rows. None of them is required. The columns in
    `verbatim` hold prose, so a `1,2` in them is never read as a number.
    """
    if is_saved_dataset(path := Path(path).expanduser()):
        return _saved_rows(path, max_row)
    source = InputFile.at(path, max_row, encoding)
    expected = {fold(part) for name in expect for part in (name, name.partition(".")[0])}
    prose = set(map(fold, verbatim))
    # By content, as a pipe has no suffix and a file's is often wrong.
    if source.head.startswith(b"PAR1"):
        from rl.tasks.tables.arrow import parquet_rows

        return parquet_rows(source)
    if source.head.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        from rl.tasks.tables.arrow import ipc_rows

        return ipc_rows([source], path, max_row)
    if source.head.startswith(b"PK\x03\x04"):
        from rl.tasks.tables.workbook import workbook_rows

        return workbook_rows(source, expected, prose)
    named_json = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    if named_json or _JSON_START.match(source.text(SNIFFED_CHARACTERS)):
        return json_rows(source, expected)
    return delimited_rows(source, expected, prose)


def as_data(rows: Iterable[Row]) -> Iterator[Row]:
    """Rows of problems or examples. A long load says how far it has come."""
    last_said = time.monotonic()
    for count, row in enumerate(rows, 1):
        if count % PROGRESS_ROWS == 0 and time.monotonic() - last_said >= PROGRESS_SECONDS:
            last_said = time.monotonic()
            say(f"Reading {row.place} ...")
        yield with_named_columns(row) if "0" in row.values else row


def read_data(
    path: str | Path,
    expect: Iterable[str] = (),
    verbatim: Iterable[str] = (),
    encoding: Encoding = UTF_8,
) -> Iterator[Row]:
    """`read_rows`, for a file with one problem, example or response in each row."""
    return as_data(read_rows(path, expect, verbatim, MAX_ROW, encoding))
