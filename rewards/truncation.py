"""Whether a response that ran into the token limit had given its answer by then."""

import re

from rl.rewards.extract import read_answer
from rl.rewards.markers import find_markers, without_mentions
from rl.rewards.thinking import after_thinking
from rl.rewards.wrappers import unwrapped

_ANSWER_TAG = re.compile(r"<(/?)answer>", re.IGNORECASE)
_STATEMENT_END = re.compile(r"\n|\.[*$]{0,2}\s")


def has_marked_answer(response: str, first: bool = False) -> bool:
    """A closed tag or box, or a finished JSON field or statement such as "The answer is 4. ".

    A number at the very end could have had more digits. Where the `first` answer counts, a finished
    line needs no marker, as nothing after it can change the grade.
    """
    if (text := after_thinking(response)) is None:
        return False
    text = without_mentions(unwrapped(text))
    if closes := [bool(slash) for slash in _ANSWER_TAG.findall(text)]:
        return any(closes) if first else closes[-1]
    if markers := find_markers(text, first):
        marker = markers[0 if first else -1]
        is_closed = marker.boxed and "}" in text[marker.opening : marker.found.end]
        is_finished = is_closed or _STATEMENT_END.search(text, marker.found.end - 1)
        return bool(marker.found.text and is_finished)
    return first and read_answer(text.rpartition("\n")[0], first=True) is not None
