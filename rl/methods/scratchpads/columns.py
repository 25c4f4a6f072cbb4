"""Addition, subtraction and multiplication, a column of digits at a time.

A method is a coroutine. It yields the right next line, is sent the line that stands in its place,
and goes on from that. So one definition writes traces, checks them, and follows a wrong step.
"""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

from rl.methods.scratchpads.lines import Line, Style, Walk, near, squeeze

Method = Generator[Line, str, str]

CARRY_NAMES = {"+": "C", "*": "C", "-": "B"}
NYE_ROW = re.compile(r"(?:([0-9]{0,70})[-+*]([0-9]{1,70}))?,([0-9]{0,70})[CB]:([0-9])")
COMPACT_ROW = re.compile(r"([0-9]{1,2})[-+*][0-9][-+][0-9]=([0-9]{1,2})")
_TOTAL = re.compile(r"(?:.*=)?([0-9]{1,70})")
_PROBLEM = re.compile(r"(?:What is )?([0-9]{1,30}) ?([-+*x\u00d7]) ?([0-9]{1,30}) ?[=?]?")


@dataclass(frozen=True)
class ColumnState:
    """The digits still to work on, the result so far, and the carry or borrow."""

    top: str
    sign: str
    bottom: str
    done: str = ""
    carry: int = 0

    def after(self, column: int) -> "ColumnState":
        """`column` has the next carry in its tens and the next digit in its units."""
        bottom = self.bottom if self.sign == "*" else self.bottom[:-1]
        done = f"{column % 10}{self.done}"
        return ColumnState(self.top[:-1], self.sign, bottom, done, column // 10)

    @property
    def digits(self) -> tuple[int, int]:
        return int(self.top[-1]), int(self.bottom[-1:] or 0)

    @property
    def column(self) -> int:
        x, y = self.digits
        if self.sign == "-":
            difference = x - y - self.carry
            return difference % 10 + 10 * (difference < 0)
        return (x * y if self.sign == "*" else x + y) + self.carry

    @property
    def wrong_columns(self) -> list[int]:
        if self.sign == "-":  # the last borrow is never used, so only the digit can be wrong
            tens = self.column // 10 * 10
            return near(self.column, tens, tens + 9)
        uncarried = [self.column - self.carry] if self.carry else []
        return near(self.column, 0, 89 if self.sign == "*" else 19) + uncarried

    def equation(self, column: int) -> str:
        x, y = self.digits
        if self.sign == "-":
            return f"{column // 10 * 10 + x}-{y}-{self.carry}={column % 10}"
        return f"{x}{self.sign}{y}+{self.carry}={column}"

    @property
    def spaced(self) -> str:
        ahead = f"{self.top}{self.sign}{self.bottom}" if self.top else ""
        return f"{' '.join(f'{ahead},{self.done}')} {CARRY_NAMES[self.sign]}: {self.carry}"

    @property
    def total(self) -> str:
        return self.done if self.sign == "-" else f"{self.carry}{self.done}"


def _copied(text: str) -> Line:
    return Line(text, text)


def _read_total(written: str, otherwise: int) -> int:
    found = _TOTAL.fullmatch(squeeze(written))
    return int(found[1]) if found else otherwise


def _read_row(written: str, expected: ColumnState) -> ColumnState:
    if not (found := NYE_ROW.fullmatch(squeeze(written))):
        return expected
    top, bottom, done, carry = found.groups("")
    return replace(expected, top=top, bottom=bottom, done=done, carry=int(carry))


def _nye(row: ColumnState) -> Generator[Line, str, int]:
    row = _read_row((yield _copied(row.spaced)), row)
    while row.top:
        right = row.after(row.column)
        errors = tuple(row.after(wrong).spaced for wrong in row.wrong_columns)
        written = yield Line(right.spaced, " ".join(row.equation(row.column)), errors)
        row = _read_row(written, right)
    return _read_total((yield _copied(" ".join(row.total))), int(row.total or 0))


def _compact(row: ColumnState) -> Generator[Line, str, int]:
    while row.top:
        column, right = row.column, row.equation(row.column)
        written = yield Line(right, right, tuple(map(row.equation, row.wrong_columns)))
        if found := COMPACT_ROW.fullmatch(squeeze(written)):
            borrowed = 10 * (int(found[1]) > 9)
            column = borrowed + int(found[2]) % 10 if row.sign == "-" else int(found[2])
        row = row.after(column)
    return int(row.total)


def _columns(top: int, sign: str, bottom: int, style: Style) -> Generator[Line, str, int]:
    width = 0 if sign == "*" else len(str(max(top, bottom)))
    row = ColumnState(str(top).zfill(width), sign, str(bottom).zfill(width))
    return _nye(row) if style == "nye" else _compact(row)


def _part(top: int, sign: str, bottom: int, style: Style) -> Generator[Line, str, int]:
    """One product or sum of a long multiplication. Compact columns don't name theirs."""
    if style == "nye":
        return (yield from _columns(top, sign, bottom, style))
    if sign == "+":
        yield _copied(f"{top}+{bottom}")
    total = yield from _columns(top, sign, bottom, style)
    return _read_total((yield _copied(f"{top}{sign}{bottom}={total}")), total)


def method(top: int, sign: str, bottom: int, style: Style) -> Method:
    if sign != "*":
        return str((yield from _columns(top, sign, bottom, style)))
    total = 0
    for place, digit in enumerate(reversed(str(bottom))):
        partial = (yield from _part(top, "*", int(digit), style)) * 10**place
        total = (yield from _part(total, "+", partial, style)) if place else partial
    return str(total)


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


class ColumnWalk(Walk):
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

    def leads_to(self, answer: str) -> bool:
        return squeeze(answer).replace(",", "") == self._answer

    def remaining(self) -> Iterator[Line]:
        while line := self._next:
            yield line
            self.accept(line.text)

    def final_answer(self) -> str | None:
        while self._next:
            self.accept(self._next.text)
        return self._answer
