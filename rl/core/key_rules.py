"""Tables in which a method or a piece of evidence states the rules for its own recipe keys."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Need:
    """A condition without which some keys have no effect, so that setting them earns a warning."""

    keys: str  # dotted keys or whole sections, with spaces between them
    what: str  # completes the warning's "it needs ..."
    is_met: Callable[[Any], object]  # given the whole recipe of one run


NEEDS: list[Need] = []
# The highest value of a count, by the last two parts of its key or else by the last part alone.
COUNT_LIMITS: dict[str, int] = {}
