"""Tells whether a response has fallen into repeating itself."""

import re

from rl.core.streams import unclosed

REPEATS = 4
SHORTEST_LOOP = 150  # characters; the longest run of equal digits in our traces is shorter
LONGEST_UNIT = 1500
ANCHOR, STRIDE = 48, 16
MOST_COLUMNS = 64
_FILLER = re.compile(r"(?<!\.)\.{4,2000}(?!\.)")  # the dots form
_COLUMN = re.compile(r"[0-9][-+*][0-9][-+][0-9]=[0-9]")


def _repeats(text: str, start: int, unit: int, length: int) -> bool:
    end = start + length
    return end <= len(text) and text[start : end - unit] == text[start + unit : end]


def has_loop(text: str) -> bool:
    """Whether some stretch comes four times running, over at least 150 characters."""
    finished = not unclosed(text)
    if finished:
        text = _FILLER.sub("...", text)
    for start in range(0, len(text) - SHORTEST_LOOP + 1, STRIDE):
        anchor = text[start : start + ANCHOR]
        unit = text.find(anchor, start + 1, start + LONGEST_UNIT + ANCHOR) - start
        if unit > 0 and _repeats(text, start, unit, max(REPEATS * unit, SHORTEST_LOOP)):
            # 9999999 + 9999999 has the same column many times over.
            columns = finished and _COLUMN.search(text, start, start + 2 * unit)
            if not columns or _repeats(text, start, unit, MOST_COLUMNS * unit):
                return True
    return False
