"""Countdown: reach a target by arithmetic, using each of some numbers once."""

import ast
import operator
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from fractions import Fraction
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator

from rl.core.schema import NonEmpty
from rl.core.types import Problem, Split, stable_hash
from rl.rewards import Verdict
from rl.tasks.base import Generated, round_robin

OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
ALL_SIGNS = "+-*/"
SIGNS = dict(zip(ALL_SIGNS, OPERATIONS.values(), strict=True))
SPELLINGS = {
    r"\\left|\\right|\\[,;!()\[\]]|[$`]|\.\Z": "",
    r"\\times|\\cdot|[x\u00d7\u00b7]": "*",
    r"\\div|\u00f7": "/",
    r"\u2212": "-",
    r"[\[{]": "(",
    r"[\]}]": ")",
}
FRACTION = re.compile(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")
LONGEST_EXPRESSION = 300  # also bounds its depth and the size of its numbers
EXAMPLES = {
    ((2, 5, 9), 19): "2 * 5 + 9",
    ((4, 7, 31), 6): "(31 - 7) / 4",
    ((3, 8, 12, 20), 21): "20 + 12 - 8 - 3",
}


@dataclass(frozen=True)
class Puzzle:
    numbers: tuple[int, ...]
    target: int
    signs: str = ALL_SIGNS


def wording(numbers: Sequence[int], target: int, signs: str = ALL_SIGNS) -> str:
    """Sorted, so that a puzzle has one text, and with it one split."""
    listed = ", ".join(map(str, sorted(numbers)))
    allowed = " ".join(signs)
    return (
        f"Write an expression with {allowed} that uses each of {listed} once and equals {target}."
    )


def puzzle_in(text: str) -> Puzzle:
    """The inverse of `wording`."""
    *numbers, target = [int(number) for number in re.findall(r"[0-9]+", text)] or [0]
    return Puzzle(tuple(numbers), target, "".join(sign for sign in ALL_SIGNS if sign in text))


def _value(node: ast.expr, used: list[int]) -> Fraction:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        used.append(node.value)
        return Fraction(node.value)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_value(node.operand, used)
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATIONS:
        return OPERATIONS[type(node.op)](_value(node.left, used), _value(node.right, used))
    raise ValueError("not one of the four operations")


def solves(answer: str, numbers: Sequence[int], target: int, signs: str = ALL_SIGNS) -> bool:
    """Exact, in rationals. The answer is parsed and never run. It may add `= target`."""
    if len(answer) > LONGEST_EXPRESSION:
        return False
    while FRACTION.search(answer):
        answer = FRACTION.sub(r"((\1)/(\2))", answer)
    for pattern, plain in SPELLINGS.items():
        answer = re.sub(pattern, plain, answer)
    sides = [side.strip() for side in answer.split("=") if side.strip() != str(target)]
    if len(sides) != 1 or not re.fullmatch(rf"[{re.escape(signs)}() 0-9]+", sides[0]):
        return False
    used: list[int] = []
    try:
        value = _value(ast.parse(sides[0], mode="eval").body, used)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return False
    return value == target and sorted(used) == sorted(numbers)


def _combine(rng: random.Random, numbers: Sequence[int], signs: str) -> tuple[Fraction, str]:
    """A random expression over all the numbers, with a whole positive value at each step."""
    parts = [(Fraction(number), str(number)) for number in numbers]
    while len(parts) > 1:
        rng.shuffle(parts)
        (small, right), (large, left) = sorted([parts.pop(), parts.pop()])
        results = [(apply(large, small), sign) for sign, apply in SIGNS.items() if sign in signs]
        value, sign = rng.choice([r for r in results if r[0] > 0 and r[0].denominator == 1])
        parts.append((value, f"({left} {sign} {right})"))
    return parts[0][0], parts[0][1][1:-1]


class Countdown(Generated):
    name: Literal["countdown"] = "countdown"
    operands: NonEmpty[Annotated[int, Field(ge=2, le=8)]] = (3, 4)
    """Numbers in a puzzle, one level for each."""
    operations: NonEmpty[Literal["+", "-", "*", "/"]] = ("+", "-", "*", "/")
    """The operations that a solution may use. They must include + or *."""
    max_number: Annotated[int, Field(ge=2, le=10**6)] = 99
    """The largest of those numbers."""
    max_target: PositiveInt = 100
    """The largest target."""
    size: PositiveInt = 5000
    """Problems in each split. Small levels run out sooner."""

    votes_by_text: ClassVar[bool] = True

    @field_validator("operations")
    @classmethod
    def _can_always_go_on(cls, operations: tuple[str, ...]) -> tuple[str, ...]:
        if not {"+", "*"} & set(operations):
            raise ValueError("must include + or *, or some numbers have no whole, positive result.")
        return operations

    @property
    def few_shot(self) -> str:
        shots = [f"{wording(*puzzle)}\nAnswer: {answer}" for puzzle, answer in EXAMPLES.items()]
        return "\n\n".join([*shots, "{problem}\nAnswer:"])

    def make_split(self, split: Split) -> Sequence[Problem]:
        shots = [wording(*puzzle) for puzzle in EXAMPLES]
        levels = [self._draws(split, operands) for operands in sorted(set(self.operands))]
        return round_robin([self.distinct(draws, split, shots) for draws in levels], self.size)

    def _draws(self, split: Split, operands: int) -> Iterator[Problem | None]:
        rng = random.Random(stable_hash("countdown", split, operands))
        tags = {"difficulty": f"{operands} numbers", "source": "countdown"}
        signs = "".join(sign for sign in ALL_SIGNS if sign in self.operations)
        while True:
            numbers = sorted(rng.randint(1, self.max_number) for _ in range(operands))
            target, solution = _combine(rng, numbers, signs)
            id_ = f"{','.join(map(str, numbers))}={target}"
            text = wording(numbers, int(target), signs)
            yield Problem(id_, text, solution, tags) if target <= self.max_target else None

    def grade(self, response: str, problem: Problem) -> Verdict:
        puzzle = astuple(puzzle_in(problem.text))
        return self.grade_with(lambda answer: solves(answer, *puzzle), response, one_line=True)
