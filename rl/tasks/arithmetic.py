"""Generated arithmetic: chains of +, -, * and /, with whole, non-negative answers."""

import math
import random
import re
from collections.abc import Iterator, Sequence
from itertools import chain, product
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from rl.core.schema import NonEmpty
from rl.core.types import Problem, Split, stable_hash
from rl.tasks.base import Generated, round_robin

EXAMPLES = {"3 + 4": 7, "25 - 18": 7, "12 * 3": 36}
OPERATION_NAMES = {"+": "addition", "-": "subtraction", "*": "multiplication", "/": "division"}
CHAIN = re.compile(r"\d+(?: [-+*/] \d+)+")


Sign = Literal["+", "-", "*", "/"]
Operation = Annotated[Sign, BeforeValidator(lambda sign: "*" if sign == "x" else sign)]
Digits = NonEmpty[Annotated[int, Field(ge=1, le=30)]]
Operands = NonEmpty[Annotated[int, Field(ge=2, le=20)]]


def canonical(text: str) -> str:
    """The same for every order of the terms, and of the factors within a term."""
    terms = re.findall(r"([-+])([^-+]+)", "+" + text.replace(" ", ""))
    return "".join(
        sorted(sign + "".join(sorted(re.findall(r"[*/]\d+", "*" + term))) for sign, term in terms)
    )


def draw_chain(
    rng: random.Random, operations: Sequence[str], digits: int, operands: int
) -> tuple[str, int]:
    """A term's first number is multiplied by the term's divisors, so each division is exact."""

    def number() -> int:
        return rng.randrange(10 ** (digits - 1), 10**digits)

    terms = [[("+", number())]]
    for operation in rng.choices(operations, k=operands - 1):
        if operation in "+-":
            terms.append([])
        terms[-1].append((operation, number()))
    words, value = [], 0
    for (sign, first), *rest in terms:
        words += [sign, first * math.prod(n for operation, n in rest if operation == "/")]
        words += chain.from_iterable(rest)
        size = first * math.prod(n for operation, n in rest if operation == "*")
        value += size if sign == "+" else -size
    return " ".join(map(str, words[1:])), value


class Arithmetic(Generated):
    name: Literal["arithmetic"] = "arithmetic"
    operations: NonEmpty[Operation] = ("+",)
    """Any of +, -, * (or x) and /."""
    digits: Digits = (2, 3)
    """Digits of each operand, one level for each. A dividend is as long as it needs to be."""
    operands: Operands = (2,)
    """Numbers in a chain, one level for each."""
    test_digits: Digits | None = None
    """Levels for validation and test, if they differ from training's."""
    test_operands: Operands | None = None
    """Likewise."""
    size: PositiveInt = 5000
    """Problems in each split. Small levels run out sooner."""

    few_shot: ClassVar[str] = "".join(f"{q} = {a}\n" for q, a in EXAMPLES.items()) + "{problem} ="

    def identity(self, text: str) -> str:
        return canonical(text) if CHAIN.fullmatch(text) else super().identity(text)

    def make_split(self, split: Split) -> Sequence[Problem]:
        digits, operands = self.digits, self.operands
        if split != "train":
            digits, operands = self.test_digits or digits, self.test_operands or operands
        shapes = product(sorted(set(digits)), sorted(set(operands)))
        levels = [self.distinct(self._draws(split, *shape), split, EXAMPLES) for shape in shapes]
        return round_robin(levels, self.size)

    def _draws(self, split: Split, digits: int, operands: int) -> Iterator[Problem | None]:
        operations = sorted(set(self.operations))
        rng = random.Random(stable_hash(split, operations, digits, operands))
        difficulty = f"{digits} digit{'s' * (digits > 1)}"
        if operands > 2:
            difficulty += f", {operands} operands"
        while True:
            text, value = draw_chain(rng, operations, digits, operands)
            used = {OPERATION_NAMES[operation] for operation in text.split()[1::2]}
            tags = {"difficulty": difficulty, "source": used.pop() if len(used) == 1 else "mixed"}
            yield Problem(text.replace(" ", ""), text, str(value), tags) if value >= 0 else None
