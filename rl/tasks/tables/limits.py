"""The limits on one row. They lie far above real use, and far below what exhausts memory."""

from collections.abc import Mapping
from typing import Any

from rl.core.types import UserError

MAX_ROW = 16_000_000  # characters: four million tokens, for which a tokenizer needs 2 GB
MAX_SAMPLES_ROW = 200_000_000  # other tools put all of a problem's samples in one row
MAX_DEPTH = 100


def too_large(place: str, limit: int) -> UserError:
    return UserError(
        f"{place} is larger than the limit for one row, {limit:,} characters. "
        "Shorten or remove the row, or check that each quote in it closes."
    )


def too_deep(place: str) -> UserError:
    return UserError(
        f"{place} has lists or objects nested deeper than the limit, {MAX_DEPTH} levels. "
        "Flatten or remove the row."
    )


def check_limits(row: Any, place: str, limit: int) -> None:
    """For a row that is parsed already. It goes a level at a time, so that nothing recurses."""
    level, size = [row], 0
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, str | bytes):
                size += len(value)
            elif isinstance(value, list | tuple | Mapping):
                size += len(value)
                below += value.values() if isinstance(value, Mapping) else value
            if size > limit:
                raise too_large(place, limit)
        if not (level := below):
            return
    raise too_deep(place)
