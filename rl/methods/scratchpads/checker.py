"""The exact checker: which steps of a response are valid, and which behaviours it shows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from rl.methods.scratchpads.blocks import ThinkBlock, find_block, tagged_answer
from rl.methods.scratchpads.columns import read_sum
from rl.methods.scratchpads.countdown import read_puzzle
from rl.methods.scratchpads.lines import CHECK, PAUSE, WAIT, Line, Walk, check_line, squeeze

StepType = Literal["step", "check", "correction", "switch"]
LONGEST_LINE = 1000


@dataclass(frozen=True)
class TraceStep:
    """One line of the trace: `response[start:end]`."""

    start: int
    end: int
    kind: StepType
    valid: bool  # given the lines that stood before it, right or wrong
    standing: bool = True  # False once a correction or a switch has withdrawn it


@dataclass(frozen=True)
class Examined:
    steps: tuple[TraceStep, ...]
    sound: bool  # every standing step is valid, none is missing, and they give the answer
    checks: int
    backtracks: int
    switches: int
    wrong_to_right: int
    right_to_wrong: int


def lines_of(response: str, block: ThinkBlock) -> Iterator[tuple[int, str]]:
    start = block.start
    for line in response[block.start : block.end].split("\n"):
        if (text := line.strip()) not in ("", PAUSE):
            yield start + len(line) - len(line.lstrip()), text
        start += len(line) + 1


def can_examine(problem_text: str) -> bool:
    return bool(read_sum(problem_text) or read_puzzle(problem_text))


def start_walk(problem_text: str, response: str) -> Walk | None:
    """None unless the trace starts in one of our formats, or half of it is in one."""
    if not (problem := read_sum(problem_text) or read_puzzle(problem_text)):
        return None
    lines = [text[:LONGEST_LINE] for _, text in lines_of(response, find_block(response))]
    if lines and (style := problem.style_of(lines[0])):
        return problem.walk(style)
    styles = [style for text in lines if (style := problem.style_of(text))]
    return problem.walk(styles[0]) if styles and 2 * len(styles) >= len(lines) else None


def _is(written: str, right: Line | None) -> bool:
    return right is not None and squeeze(written) == squeeze(right.text)


class _Reader:
    """Holds the latest step back from the walk, because a correction may yet replace it."""

    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self.steps: list[TraceStep] = []
        self.corrections: list[tuple[bool, bool]] = []  # valid before, and valid after
        self._latest: str | None = None
        self._latest_at = self._path_at = 0

    def settle(self) -> None:
        if self._latest is not None:
            self.walk.accept(self._latest)
        self._latest = None

    def read(self, start: int, text: str) -> None:
        kind, valid = self._judge(text[:LONGEST_LINE])
        self.steps.append(TraceStep(start, start + len(text), kind, valid))

    def _withdraw(self, since: int) -> None:
        self.steps[since:] = [replace(step, standing=False) for step in self.steps[since:]]

    def _judge(self, text: str) -> tuple[StepType, bool]:
        if self.walk.compares(text) is not None:
            self.settle()
            return "check", bool(self.walk.compares(text))
        if text.startswith(CHECK):
            if self._latest is None or not (right := self.walk.fix(self._latest)):
                return "check", False
            return "check", squeeze(text) == squeeze(check_line(right, _is(self._latest, right)))
        if text.startswith(WAIT):
            if self._latest is None:
                return "correction", False
            was_valid = self.steps[self._latest_at].valid
            self._withdraw(self._latest_at)
            valid = self._hold(text.removeprefix(WAIT).strip())
            self.corrections.append((was_valid, valid))
            return "correction", valid
        self.settle()
        if (true := self.walk.switch(text)) is not None:
            self._withdraw(self._path_at)
            self._path_at = len(self.steps)
            return "switch", true
        return "step", self._hold(text)

    def _hold(self, text: str) -> bool:
        self._latest, self._latest_at = text, len(self.steps)
        return _is(text, self.walk.fix(text))


def examine(problem_text: str, response: str) -> Examined | None:
    """None if the problem is not one of ours, or the response holds no trace in our formats."""
    if not (walk := start_walk(problem_text, response)):
        return None
    block, reader = find_block(response), _Reader(walk)
    for start, text in lines_of(response, block):
        reader.read(start, text)
    reader.settle()
    answer = tagged_answer(response, block)
    holds = all(step.valid for step in reader.steps if step.standing)
    kinds = [step.kind for step in reader.steps]
    return Examined(
        steps=tuple(reader.steps),
        sound=holds and answer is not None and walk.leads_to(answer),
        checks=kinds.count("check"),
        backtracks=kinds.count("correction"),
        switches=kinds.count("switch"),
        wrong_to_right=reader.corrections.count((False, True)),
        right_to_wrong=reader.corrections.count((True, False)),
    )
