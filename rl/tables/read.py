"""Chooses the reader. A file's content has the say, since its suffix is often wrong."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from rl.tables.delimited import delimited_rows
from rl.tables.documents import json_rows
from rl.tables.rows import Row, fold
from rl.tables.source import Source


def read_rows(path: str | Path, expect: Iterable[str] = ()) -> Iterator[Row]:
    """The rows of a file, one at a time, or a `UserError` with the line, the cause and the fix.

    `expect` names columns that the file may have. They tell a header from a title above it,
    and a row from an object that wraps the rows. None of them is required.
    """
    source = Source.at(path)
    if source.head.startswith(b"PAR1"):
        from rl.tables.parquet import parquet_rows

        return parquet_rows(source)
    expected = {fold(part) for name in expect for part in (name, name.partition(".")[0])}
    start = "".join(line[:200] for line in islice(filter(str.strip, source.lines()), 3))
    is_json = re.match(r"""\s*(?:\[\s*)?(?:\{\s*["'}]|\]\s*\Z)""", start)
    if is_json or source.path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return json_rows(source, expected)
    return delimited_rows(source, expected)
