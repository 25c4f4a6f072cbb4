"""Problems from a user's files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rl.core import UserError
from rl.schema import NonEmpty
from rl.tables import Row, read_rows
from rl.tasks.table import RowTask


class File(RowTask):
    path: NonEmpty[str]
    """A JSONL, JSON, CSV, TSV or Parquet file, or a list of them, with a problem in each row."""

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        for path in self.path:
            if not Path(path).expanduser().exists():
                raise UserError(
                    f"There is no file {path} (the current folder is {Path.cwd()}). "
                    "Check task.path; a data set on the hub goes in task.hub."
                )
            yield path, read_rows(path, expect=self.columns.expected())
