"""Sudoku of side 4, 6 or 9. Every puzzle has exactly one solution."""

import random
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, PositiveInt, model_validator

from rl.core.schema import NonEmpty, key_error
from rl.core.types import Problem, Split, stable_hash
from rl.rewards import Verdict
from rl.tasks.base import Generated, round_robin, split_of

Cells = list[int]  # row after row, with 0 for a blank
BOX_HEIGHT = {4: 2, 6: 2, 9: 3}
MOST_BLANKS = {4: 12, 6: 26, 9: 57}  # removing digits at random seldom gets further


@cache
def _units(side: int) -> list[tuple[int, int, int]]:
    """For each cell: its row, column and box, all numbered apart."""
    height = BOX_HEIGHT[side]
    places = (divmod(cell, side) for cell in range(side * side))
    return [(r, side + c, 2 * side + r // height * height + c * height // side) for r, c in places]


def solutions(
    cells: Cells, side: int, rng: random.Random | None = None
) -> Iterator[list[tuple[int, int]]]:
    """Each as its (cell, digit) in order, always taking the first cell with the fewest choices."""
    units, used = _units(side), [0] * 3 * side
    for cell, digit in enumerate(cells):
        for unit in units[cell] if digit else ():
            used[unit] |= 1 << digit

    def fill(blanks: list[int]) -> Iterator[list[tuple[int, int]]]:
        if not blanks:
            yield []
            return
        cell, taken = blanks[0], 0
        for each in blanks:
            row, column, box = units[each]
            if (in_use := used[row] | used[column] | used[box]).bit_count() > taken.bit_count():
                cell, taken = each, in_use
                if taken.bit_count() >= side - 1:
                    break
        digits = [digit for digit in range(1, side + 1) if not taken >> digit & 1]
        for digit in rng.sample(digits, len(digits)) if rng else digits:
            for unit in units[cell]:
                used[unit] ^= 1 << digit
            yield from ([(cell, digit), *rest] for rest in fill([b for b in blanks if b != cell]))
            for unit in units[cell]:
                used[unit] ^= 1 << digit

    return fill([cell for cell, digit in enumerate(cells) if not digit])


def _remove_digits(side: int, blanks: int, rng: random.Random) -> Cells | None:
    cells = [digit for _, digit in sorted(next(solutions([0] * side**2, side, rng)))]
    for cell in rng.sample(range(side**2), side**2):
        digit, cells[cell] = cells[cell], 0
        if len(list(islice(solutions(cells, side), 2))) > 1:
            cells[cell] = digit
        elif cells.count(0) == blanks:
            return cells
    return None


def _shuffled(cells: Cells, side: int, rng: random.Random) -> Cells:
    """The same puzzle, with other digits, and its rows and columns in another legal order."""

    def order(size: int) -> list[int]:
        bands = rng.sample(range(0, side, size), side // size)
        return [band + line for band in bands for line in rng.sample(range(size), size)]

    rows, columns = order(BOX_HEIGHT[side]), order(side // BOX_HEIGHT[side])
    digits = [0, *rng.sample(range(1, side + 1), side)]
    return [digits[cells[row * side + column]] for row in rows for column in columns]


def _written(cells: Cells, side: int) -> str:
    return "\n".join(re.findall("." * side, "".join(map(str, cells)).replace("0", ".")))


def _as_number(given: Any) -> Any:
    return int(given) if isinstance(given, str) and given.isdecimal() else given


class Sudoku(Generated):
    name: Literal["sudoku"] = "sudoku"
    side: Annotated[Literal[4, 6, 9], BeforeValidator(_as_number)] = 6
    """Cells in a row. The boxes of side 6 are 2 high and 3 wide."""
    blanks: NonEmpty[PositiveInt] = (6, 12)
    """Empty cells, one level for each."""
    shuffles: PositiveInt = 1
    """Training problems to make of each puzzle, by its symmetries: far quicker than new ones."""
    size: PositiveInt = 1000
    """Problems in each split, before the shuffles."""

    max_misses: ClassVar[int] = 300
    votes_by_text: ClassVar[bool] = True
    few_shot: ClassVar[str] = (
        "Solve this Sudoku, where a dot is a blank.\n{problem}\nIts rows, on one line:"
    )

    @model_validator(mode="after")
    def _check_blanks(self) -> Self:
        if max(self.blanks) > (most := MOST_BLANKS[self.side]):
            raise key_error("blanks", f"can be at most {most} at side {self.side}. Lower it.")
        return self

    def make_split(self, split: Split) -> Sequence[Problem]:
        copies = self.shuffles if split == "train" else 1
        levels = [self._level(split, blanks, copies) for blanks in sorted(set(self.blanks))]
        return round_robin(levels, self.size * copies)

    def _level(self, split: Split, blanks: int, copies: int) -> Iterator[Problem]:
        rng, seen, misses = random.Random(stable_hash("sudoku", split, blanks)), set(), 0
        while (misses := misses + 1) < self.max_misses:
            puzzle, made = _remove_digits(self.side, blanks, rng), 0
            for _ in range(50 * copies if puzzle else 0):
                cells = _shuffled(puzzle or [], self.side, rng)
                text = _written(cells, self.side)
                if text not in seen and split_of(self.identity(text)) == split:
                    seen.add(text)
                    misses, made = 0, made + 1
                    yield self._problem(cells, text)
                    if made == copies:
                        break

    def _problem(self, cells: Cells, text: str) -> Problem:
        side, steps = self.side, next(solutions(cells, self.side))
        filled = dict(enumerate(cells)) | dict(steps)
        trace = "\n".join(f"{cell // side + 1}{cell % side + 1}={digit}" for cell, digit in steps)
        tags = {"difficulty": f"{len(steps)} blanks"}
        gold = _written(list(filled.values()), side)
        return Problem(text.replace("\n", "/"), text, gold, tags, trace)

    def grade(self, response: str, problem: Problem) -> Verdict:
        """There is one solution, so the check is that every digit agrees with it."""
        digits = re.findall(r"\d", problem.gold)
        return self.grade_with(lambda a: re.findall(r"\d", a) == digits, response, one_line=False)
