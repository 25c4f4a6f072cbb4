"""What the writers and the checker share: a line of a trace, and the words of its behaviours."""

from dataclasses import dataclass
from typing import Literal, Protocol

Style = Literal["nye", "compact"]

CHECK = "Check:"
WAIT = "Wait:"
PAUSE = "Wait"  # as budget forcing writes it. On a line of its own, it withdraws nothing


@dataclass(frozen=True)
class Line:
    text: str
    recomputed: str  # what a check of the line writes
    errors: tuple[str, ...] = ()  # plausible wrong versions; none for a line that only copies


class Walk(Protocol):
    """Follows a response's standing lines, right or wrong, and knows what may come next."""

    def fix(self, written: str) -> Line | None:
        """The right line in the place of `written`, or None if there is none like it."""

    def accept(self, written: str) -> None: ...

    def switch(self, written: str) -> bool | None:
        """If `written` gives up the path: start afresh, and say whether the line is true."""
        return None

    def compares(self, written: str) -> bool | None:
        """If `written` holds the path's result against the target: whether the line is true."""
        return None

    def leads_to(self, answer: str) -> bool: ...

    def final_answer(self) -> str | None:
        """The answer that faultless reasoning from here gives, where there is just one."""
        return None


def squeeze(text: str) -> str:
    """Spacing is never what makes a line wrong."""
    return "".join(text.split())


def check_line(line: Line, passed: bool) -> str:
    return f"{CHECK} {line.recomputed}, {'ok' if passed else 'no'}"


def near(value: int, lowest: int, highest: int) -> list[int]:
    """What an injected error turns `value` into: a miscount, or a ten lost or gained."""
    return [value + by for by in (-10, -2, -1, 1, 2, 10) if lowest <= value + by <= highest]
