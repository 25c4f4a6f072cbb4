"""Problems from a user's files."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from rl.core.schema import NonEmpty
from rl.core.types import Split, UserError
from rl.tasks.base import BaseTask
from rl.tasks.table import RowTask
from rl.tasks.tables import Encoding, Row, read_data
from rl.tasks.tables.folders import saved_splits, training_split


class File(RowTask):
    path: NonEmpty[str]
    """A table with a problem in each row, such as JSONL, CSV, Excel or Parquet, or a list."""
    encoding: str | None = None
    """The encoding of text files that are not UTF-8 and have no BOM, such as `cp1252`."""

    @property
    def label(self) -> str:
        return Path(self.path[0]).stem

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        encoding = Encoding(self.encoding, "task.encoding=")
        for path in self.path:
            if not Path(path).expanduser().exists():
                raise UserError(
                    f"There is no file {path} (the current folder is {Path.cwd()}). "
                    "Check task.path; a data set on the hub goes in task.hub."
                )
            table = training_split(path) if len(self.path) == 1 else path
            yield table, read_data(table, expect=self.columns.expected(), encoding=encoding)

    @cached_property
    def _held_out(self) -> dict[str, BaseTask]:
        """The splits of a saved `DatasetDict` keep their roles, as those of a hub set do."""
        splits = saved_splits(self.path[0]) if len(self.path) == 1 else {}
        return {
            role: self.with_keys(path=(str(folder),), validation=None, test=None)
            for role, folder in splits.items()
            if "train" in splits and role in ("validation", "test")
        }

    def source(self, split: Split) -> BaseTask:
        if split == "train" or getattr(self, split):
            return super().source(split)
        return self._held_out.get(split, self)
