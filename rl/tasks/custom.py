"""A custom task: a function that gives the problems."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rl.core.plugins import FAILURES, check_arguments, describe, load_plugin
from rl.core.types import Problem, UserError
from rl.core.watchdog import watched
from rl.tasks.table import RowTask
from rl.tasks.tables import Row, as_data
from rl.tasks.tables.limits import MAX_ROW, check_limits

# Holds a `Problem`'s columns in its row, where none can be taken for the problem or its answer.
OWN_COLUMNS = "columns of the problem"


class CustomTask(RowTask):
    name: str
    """`module:function` or `file.py:function`, which returns `rl.Problem`s or rows as dicts."""

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        function = load_plugin(self.name)
        check_arguments(self.name)
        try:
            with watched(self.name, "its problems"):
                items = function()
                items = list(items) if isinstance(items, Iterable) else [items]
        except FAILURES as error:
            raise UserError(f"{self.name}() failed with {describe(error)}.") from None
        has_golds = any(item.gold for item in items if isinstance(item, Problem))
        rows = (self._row(item, number, has_golds) for number, item in enumerate(items, 1))
        yield self.name, as_data(rows)

    def cells_of(self, row: Row) -> dict[str, Any]:
        cells = super().cells_of(row)
        own = cells.pop(OWN_COLUMNS, {})
        return {**cells, **own}

    def _row(self, item: Any, number: int, has_golds: bool) -> Row:
        place = f"{self.name}, problem {number}"
        if isinstance(item, Problem):
            worked = {"rationale": item.solution} if item.solution else {}
            asked = {"prompt": list(item.chat)} if item.chat else {"problem": item.text}
            gold = {"answer": item.gold} if has_golds else {}
            item = {
                **item.tags,
                "id": item.id,
                **asked,
                **gold,
                **worked,
                OWN_COLUMNS: item.columns,
            }
        if not isinstance(item, Mapping):
            raise UserError(
                f"{place} is of type {type(item).__name__}. Return a list of rl.Problem, "
                'or of dicts like {"problem": "...", "answer": "..."}.'
            )
        check_limits(item, place, MAX_ROW)
        return Row(item, place)
