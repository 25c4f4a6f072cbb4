"""Users' tables, as people really save them: JSONL, JSON, CSV, TSV and Parquet."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from rl.tables.delimited import delimited_rows
from rl.tables.documents import json_rows
from rl.tables.files import InputFile, read_text
from rl.tables.rows import Row, as_text, fold, nested

__all__ = ["Row", "as_text", "nested", "read_rows", "read_text"]


def read_rows(
    path: str | Path, expect: Iterable[str] = (), verbatim: Iterable[str] = ()
) -> Iterator[Row]:
    """The rows of a file, one at a time, or a `UserError` with the line, the cause and the fix.

    `expect` names columns that the file may have. They tell a header from a title above it,
    and a row from an object that wraps the rows. None of them is required. The columns in
    `verbatim` hold prose, so a CSV's `1,2` in them is never read as a number.
    """
    source = InputFile.at(path)
    # By content, as a pipe has no suffix and a file's is often wrong.
    if source.head.startswith(b"PAR1"):
        from rl.tables.parquet import parquet_rows

        return parquet_rows(source)
    expected = {fold(part) for name in expect for part in (name, name.partition(".")[0])}
    start = "".join(line[:200] for line in islice(filter(str.strip, source.lines()), 3))
    is_json = re.match(r"""\s*(?:\[\s*)?(?:\{\s*["'}]|\]\s*\Z)""", start)
    if is_json or source.path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return json_rows(source, expected)
    return delimited_rows(source, expected, set(map(fold, verbatim)))
