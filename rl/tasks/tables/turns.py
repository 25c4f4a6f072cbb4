"""Chats, in `role` and `content`, or in ShareGPT's and Open-Reasoner-Zero's `from` and `value`."""

from collections.abc import Mapping
from typing import Any

from rl.tasks.tables.rows import Row, fold, nested

ROLES = {"human": "user", "gpt": "assistant"}


def _message(turn: Any) -> Mapping[str, Any] | None:
    if not isinstance(turn, Mapping):
        return None
    if "role" in turn:
        role = str(turn["role"]).strip().lower()
        return {**turn, "role": ROLES.get(role, role)}
    if isinstance(speaker := turn.get("from"), str):
        return {"role": ROLES.get(fold(speaker), fold(speaker)), "content": turn.get("value")}
    return None


def as_messages(value: Any) -> list[Mapping[str, Any]]:
    """Empty unless the value is a list of turns."""
    turns = value if isinstance(value, list | tuple) else ()
    messages = [message for turn in turns if (message := _message(turn))]
    return messages if len(messages) == len(turns) else []


def with_named_columns(row: Row) -> Row:
    """Open-Reasoner-Zero's rows are bare lists of turns, whose columns are thus 0 and 1."""
    turns = [nested(cell) for cell in row.values.values()]
    if not as_messages(turns):
        return row
    last = Row(turns[-1], row.place)
    column = last.find(["ground_truth.value", "ground_truth"])
    return Row({"messages": turns} | ({"answer": last.get(column)} if column else {}), row.place)
