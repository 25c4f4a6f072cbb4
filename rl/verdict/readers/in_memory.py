"""Rows that a Python program holds: a list of dicts, a `datasets.Dataset` or a data frame."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rl.core.types import UserError

FIX = "Give a list of dicts, a datasets.Dataset or a pandas DataFrame."


def _plain(value: Any) -> Any:
    """Returns a cell without numpy's types, in which pandas holds lists and numbers."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def as_rows(given: Any, name: str) -> list[Mapping[str, Any]]:
    """Returns the rows as plain dicts. `name` is what a refusal calls them."""
    if hasattr(given, "columns") and hasattr(given, "iloc"):
        # After `groupby`, the ids are in the index.
        in_index = [each for each in given.index.names if each and each not in given.columns]
        frame = given.reset_index(in_index) if in_index else given
        given = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if isinstance(given, str | os.PathLike | Mapping) or not isinstance(given, Iterable):
        raise UserError(f"Cannot read a {type(given).__name__} as {name}. {FIX}")
    rows: list[Mapping[str, Any]] = []
    for number, row in enumerate(given, 1):
        if not isinstance(row, Mapping):
            raise UserError(f"Row {number} of {name} is a {type(row).__name__}. {FIX}")
        rows.append({str(column): _plain(cell) for column, cell in row.items()})
    if not rows:
        raise UserError(f"There are no rows in {name}. Give at least one.")
    return rows
