"""The cells of a row, as a user's reward or grader is given them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from rl.core.plugins import value_digest
from rl.core.types import Problem, stable_hash
from rl.tasks.tables.rows import unflattened

# Not 007, which is an id or a code.
NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
BOOLEANS = {"true": True, "false": False}


def plain_copy(cell: Any) -> Any:
    """Returns a copy that a function may change, without the types that only our readers use."""
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, Mapping):
        return {key: plain_copy(each) for key, each in cell.items()}
    if isinstance(cell, list):
        return list(map(plain_copy, cell))
    return float(cell) if isinstance(cell, Decimal) else cell


def _parsed(text: str) -> Any:
    """Returns the number, boolean, list or dict that the text spells, or else the text."""
    bare = text.strip()
    if NUMBER.fullmatch(bare):
        return json.loads(bare)
    if bare.startswith(("[", "{")) and isinstance(value := unflattened(bare), list | dict):
        return value
    return BOOLEANS.get(bare.lower(), text)


def infer_types(rows: Sequence[dict[str, Any]]) -> None:
    """Gives types to the columns of a CSV or a workbook in which no cell is mere text.

    `ground_truth` keeps its numbers as text, which is what verl's functions compare.
    """
    for name in rows[0] if rows else ():
        cells = [_parsed(row[name]) if row[name] else None for row in rows]
        as_text = (str, int, float) if name == "ground_truth" else str
        if not any(isinstance(cell, as_text) for cell in cells):
            for row, cell in zip(rows, cells, strict=True):
                row[name] = cell


def columns_of(problem: Problem) -> Mapping[str, Any]:
    """Returns the problem's row. A generated problem has none, and so its own parts stand in."""
    return problem.columns or {**problem.tags, "problem": problem.text, "answer": problem.gold}


def columns_digest(problems: Iterable[Problem]) -> str:
    digests = [value_digest(problem.columns) for problem in problems]
    return f"{stable_hash(digests):016x}"
