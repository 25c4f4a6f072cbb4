"""Countdown, one operation a line, each with the numbers that are left."""

import ast
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import combinations, product

from rl.methods.scratchpads.lines import CHECK, Line, Style, Walk, near, squeeze
from rl.tasks.countdown import LONGEST_EXPRESSION, Puzzle, puzzle_in, solves, wording

BinaryOp = tuple[int, str, int]

_SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_NUMBER = r"-?[0-9]{1,60}"
_LEFT = rf"\((left:)?({_NUMBER}(?:,{_NUMBER}){{0,20}})\)"
_STEP = re.compile(rf"({_NUMBER})([-+*/])({_NUMBER})=({_NUMBER}){_LEFT}")
_SWITCH = re.compile(rf"Tryanotherway{_LEFT}")
_COMPARISON = re.compile(rf"{CHECK}{_NUMBER}={_NUMBER},(?:ok|no)")


def _value(op: BinaryOp) -> int | None:
    x, sign, y = op
    if sign == "/":
        return x // y if y and x % y == 0 else None
    return {"+": x + y, "-": x - y, "*": x * y}[sign]


def _without(numbers: Sequence[int], op: BinaryOp) -> list[int] | None:
    used, rest = Counter(op[::2]), Counter(numbers)
    return list((rest - used).elements()) if used <= rest else None


def _listed(numbers: Sequence[int], style: Style) -> str:
    if style == "nye":
        return f"(left: {', '.join(map(str, numbers))})"
    return f"({','.join(map(str, numbers))})"


def _line(op: BinaryOp, value: int, rest: Sequence[int], style: Style) -> Line:
    def equation(result: int) -> str:
        return (" " if style == "nye" else "").join(map(str, (*op, "=", result)))

    # The result leads the list, so that no line needs sorting.
    def text(result: int) -> str:
        return f"{equation(result)} {_listed([result, *rest], style)}"

    return Line(text(value), equation(value), tuple(map(text, near(value, 1, value + 10))))


def _gather(node: ast.expr, ops: list[BinaryOp]) -> int:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.BinOp) and type(node.op) in _SIGNS:
        op = (_gather(node.left, ops), _SIGNS[type(node.op)], _gather(node.right, ops))
        if (value := _value(op)) is not None:
            ops.append(op)
            return value
    raise ValueError("not an operation on whole numbers")


def operations_of(expression: str) -> list[BinaryOp]:
    """Its operations, innermost first. Empty unless each has a whole result."""
    expression = expression.partition("=")[0].strip()
    ops: list[BinaryOp] = []
    if len(expression) > LONGEST_EXPRESSION or not re.fullmatch(r"[-+*/() 0-9]+", expression):
        return []
    try:
        _gather(ast.parse(expression, mode="eval").body, ops)
    except (SyntaxError, ValueError):
        return []
    return ops


def _unordered(ops: Sequence[BinaryOp]) -> Counter[BinaryOp]:
    return Counter((y, sign, x) if sign in "+*" and x < y else (x, sign, y) for x, sign, y in ops)


class CountdownProblem(Puzzle):
    def style_of(self, written: str) -> Style | None:
        found = _STEP.fullmatch(squeeze(written))
        return None if found is None else "nye" if found[5] else "compact"

    def walk(self, style: Style) -> "CountdownWalk":
        return CountdownWalk(self, style)

    def lines(self, ops: Sequence[BinaryOp], style: Style) -> Iterator[Line]:
        left = list(self.numbers)
        for op in ops:
            value, rest = _value(op) or 0, _without(left, op) or []
            yield _line(op, value, rest, style)
            left = [value, *rest]

    def comparison(self, reached: int | None, is_false: bool = False) -> str:
        """Written out, as a small model never learns to make it in its head."""
        verdict = "ok" if (reached == self.target) != is_false else "no"
        return f"{CHECK} {reached}={self.target}, {verdict}"

    def starting_again(self, style: Style) -> str:
        return f"Try another way {_listed(self.numbers, style)}"

    def giving_up(self, path: Sequence[BinaryOp], style: Style) -> list[str]:
        return [self.comparison(_value(path[-1])), self.starting_again(style)]

    def result_of(self, path: Sequence[BinaryOp]) -> int | None:
        """None unless each operation is allowed, and together they use up the numbers."""
        left = list(self.numbers)
        for op in path:
            value, rest = _value(op), _without(left, op)
            if value is None or rest is None or op[1] not in self.signs:
                return None
            left = [value, *rest]
        return left[0] if len(left) == 1 else None

    def dead_end(self, rng: random.Random) -> list[BinaryOp] | None:
        """A random path with whole, positive results, or None if it happens to hit the target."""
        left, ops = list(self.numbers), []
        while len(left) > 1:
            rng.shuffle(left)
            small, large = sorted([left.pop(), left.pop()])
            options = [(large, sign, small) for sign in self.signs]
            ops.append(rng.choice([op for op in options if _value(op)]))
            left.append(_value(ops[-1]) or 0)
        return None if left == [self.target] else ops


def read_puzzle(text: str) -> CountdownProblem | None:
    if not text.startswith("Write an expression") or len(text) > LONGEST_EXPRESSION:
        return None
    puzzle = astuple(puzzle_in(text))
    return CountdownProblem(*puzzle) if text == wording(*puzzle) else None


def operation_in(written: str) -> BinaryOp | None:
    found = _STEP.fullmatch(squeeze(written))
    return (int(found[1]), found[2], int(found[3])) if found else None


def verdict_in(written: str) -> bool | None:
    """Whether a comparison with the target says "ok". None for any other line."""
    return written.endswith("ok") if _COMPARISON.fullmatch(squeeze(written)) else None


def path_to_each_result(numbers: Sequence[int], signs: str) -> dict[int, list[BinaryOp]]:
    """Of the paths to one result, the first, which takes the numbers most nearly in order."""
    if len(numbers) == 1:
        return {numbers[0]: []}
    paths: dict[int, list[BinaryOp]] = {}
    for pair, sign in product(combinations(numbers, 2), signs):
        if value := _value(op := (max(pair), sign, min(pair))):
            left = [value, *(_without(numbers, op) or [])]
            for result, rest in path_to_each_result(left, signs).items():
                paths.setdefault(result, [op, *rest])
    return paths


def expression_of(path: Sequence[BinaryOp]) -> str:
    """The inverse of `operations_of`."""
    made: dict[int | None, list[str]] = defaultdict(list)
    for op in path:
        x, y = (made[number].pop() if made[number] else number for number in op[::2])
        made[_value(op)].append(f"({x} {op[1]} {y})")
    return made[_value(path[-1])][-1][1:-1]


class CountdownWalk(Walk):
    def __init__(self, puzzle: CountdownProblem, style: Style) -> None:
        self._puzzle, self._style = puzzle, style
        self._left = list(puzzle.numbers)
        self._path: list[BinaryOp] = []

    def fix(self, written: str) -> Line | None:
        if not (found := _STEP.fullmatch(squeeze(written))):
            return None
        op = (int(found[1]), found[2], int(found[3]))
        value, rest = _value(op), _without(self._left, op)
        if value is None or rest is None or op[1] not in self._puzzle.signs:
            return None
        line = _line(op, value, rest, self._style)
        in_any_order = sorted(map(int, found[6].split(","))) == sorted([value, *rest])
        right = in_any_order and found[4] == str(value)
        return Line(written, line.recomputed, line.errors) if right else line

    def accept(self, written: str) -> None:
        if found := _STEP.fullmatch(squeeze(written)):
            self._path.append((int(found[1]), found[2], int(found[3])))
            self._left = [int(number) for number in found[6].split(",")]

    def switch(self, written: str) -> bool | None:
        if not (found := _SWITCH.fullmatch(squeeze(written))):
            return None
        missed = self._left != [self._puzzle.target]
        self._left, self._path = [int(number) for number in found[2].split(",")], []
        return missed and tuple(sorted(self._left)) == self._puzzle.numbers

    def compares(self, written: str) -> bool | None:
        if not _COMPARISON.fullmatch(squeeze(written)):
            return None
        reached = self._left[0] if len(self._left) == 1 else None
        return squeeze(written) == squeeze(self._puzzle.comparison(reached))

    def leads_to(self, answer: str) -> bool:
        if _unordered(operations_of(answer)) != _unordered(self._path):
            return False
        return solves(answer, *astuple(self._puzzle))
