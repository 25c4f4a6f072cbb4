"""Countdown: reach a target with + - * /, using each of some numbers once."""

import ast
import operator
import random
import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from rewards import Verdict
from rl.core import Problem, Split, stable_hash
from rl.schema import NonEmpty
from rl.tasks.base import Generated, round_robin

OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
SIGNS = dict(zip("+-*/", OPERATIONS.values(), strict=True))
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


def wording(numbers: Sequence[int], target: int) -> str:
    """Sorted, so that a puzzle has one text, and with it one split."""
    listed = ", ".join(map(str, sorted(numbers)))
    return f"Write an expression with + - * / that uses each of {listed} once and equals {target}."


def _value(node: ast.expr, used: list[int]) -> Fraction:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        used.append(node.value)
        return Fraction(node.value)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_value(node.operand, used)
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATIONS:
        return OPERATIONS[type(node.op)](_value(node.left, used), _value(node.right, used))
    raise ValueError("not one of the four operations")


def solves(answer: str, numbers: Sequence[int], target: int) -> bool:
    """Exact, in rationals. The answer is parsed and never run. It may add `= target`."""
    if len(answer) > LONGEST_EXPRESSION:
        return False
    while FRACTION.search(answer):
        answer = FRACTION.sub(r"((\1)/(\2))", answer)
    for pattern, plain in SPELLINGS.items():
        answer = re.sub(pattern, plain, answer)
    sides = [side.strip() for side in answer.split("=") if side.strip() != str(target)]
    if len(sides) != 1 or not re.fullmatch(r"[-+*/() 0-9]+", sides[0]):
        return False
    used: list[int] = []
    try:
        value = _value(ast.parse(sides[0], mode="eval").body, used)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return False
    return value == target and sorted(used) == sorted(numbers)


def _combine(rng: random.Random, numbers: Sequence[int]) -> tuple[Fraction, str]:
    """A random expression over all the numbers, with a whole positive value at each step."""
    parts = [(Fraction(number), str(number)) for number in numbers]
    while len(parts) > 1:
        rng.shuffle(parts)
        (small, right), (large, left) = sorted([parts.pop(), parts.pop()])
        results = [(apply(large, small), sign) for sign, apply in SIGNS.items()]
        value, sign = rng.choice([r for r in results if r[0] > 0 and r[0].denominator == 1])
        parts.append((value, f"({left} {sign} {right})"))
    return parts[0][0], parts[0][1][1:-1]


class Countdown(Generated):
    name: Literal["countdown"] = "countdown"
    operands: NonEmpty[Annotated[int, Field(ge=2, le=8)]] = (3, 4)
    """Numbers in a puzzle, one level for each."""
    max_number: Annotated[int, Field(ge=2, le=10**6)] = 99
    """The largest of those numbers."""
    max_target: PositiveInt = 100
    """The largest target."""
    size: PositiveInt = 5000
    """Problems in each split. Small levels run out sooner."""

    votes_by_text: ClassVar[bool] = True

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
        while True:
            numbers = sorted(rng.randint(1, self.max_number) for _ in range(operands))
            target, solution = _combine(rng, numbers)
            id_, text = f"{','.join(map(str, numbers))}={target}", wording(numbers, int(target))
            yield Problem(id_, text, solution, tags) if target <= self.max_target else None

    def grade(self, response: str, problem: Problem) -> Verdict:
        *numbers, target = map(int, re.findall(r"\d+", problem.text))
        return self.grade_with(lambda a: solves(a, numbers, target), response, one_line=True)
