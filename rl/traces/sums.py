"""Two-operand problems: recognising one, and walking its column method."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rl.traces.columns import COMPACT_ROW, NYE_ROW, method
from rl.traces.lines import Line, Style, squeeze

_PROBLEM = re.compile(r"(?:What is )?([0-9]{1,30}) ?([-+*x\u00d7]) ?([0-9]{1,30}) ?[=?]?")


@dataclass(frozen=True)
class Sum:
    top: int
    sign: str
    bottom: int

    def style_of(self, written: str) -> Style | None:
        if NYE_ROW.fullmatch(squeeze(written)):
            return "nye"
        return "compact" if COMPACT_ROW.fullmatch(squeeze(written)) else None

    def walk(self, style: Style) -> "ColumnWalk":
        return ColumnWalk(self, style)


def read_sum(text: str) -> Sum | None:
    if not (found := _PROBLEM.fullmatch(text.strip())):
        return None
    top, sign, bottom = int(found[1]), found[2] if found[2] in "+-" else "*", int(found[3])
    return None if sign == "-" and top < bottom else Sum(top, sign, bottom)


class ColumnWalk:
    def __init__(self, problem: Sum, style: Style) -> None:
        self._method = method(problem.top, problem.sign, problem.bottom, style)
        self._next: Line | None = next(self._method)
        self._answer: str | None = None

    def fix(self, written: str) -> Line | None:
        return self._next

    def accept(self, written: str) -> None:
        if self._next is not None:
            try:
                self._next = self._method.send(written)
            except StopIteration as end:
                self._next, self._answer = None, end.value

    def switch(self, written: str) -> bool | None:
        return None

    def compares(self, written: str) -> bool | None:
        return None

    def leads_to(self, answer: str) -> bool:
        return squeeze(answer).replace(",", "") == self._answer

    def remaining(self) -> Iterator[Line]:
        while line := self._next:
            yield line
            self.accept(line.text)

    def carry_on(self) -> str | None:
        while self._next:
            self.accept(self._next.text)
        return self._answer
