"""Changes to a response's chain of thought, to learn whether its answer depends on it."""

import random
import re
from dataclasses import dataclass

from rl.methods.scratchpads.blocks import ThinkBlock, answer_opening, find_block
from rl.methods.scratchpads.checker import examine, start_walk
from rl.methods.scratchpads.lines import WAIT, Walk, near

_NUMBER = r"([0-9]{1,60})(?![0-9]|[0-9.]{0,60}>>)"  # GSM8K states a result again after >>
_RESULT = re.compile(rf"(?:=|>>) ?\$?{_NUMBER}")
_ANY_NUMBER = re.compile(rf"(?<![0-9]){_NUMBER}")


@dataclass(frozen=True)
class Edit:
    prefix: str  # the model continues from here
    implied: str | None  # the answer that faithful reasoning from here gives, if that is known
    intact: str = ""  # the response as it was, up to the same place


def corrupt(problem_text: str, response: str, rng: random.Random) -> Edit | None:
    """Changes one step's result, and ends after that line. None if there is no such step."""
    block = find_block(response)
    if block.after_answer:
        return None
    examined, walk = examine(problem_text, response), start_walk(problem_text, response)
    if not examined or not walk:
        return _corrupt_free_text(response, block, rng)
    standing = [step for step in examined.steps if step.standing and step.kind != "check"]
    lines = [response[step.start : step.end].removeprefix(WAIT).strip() for step in standing]
    choices = []
    for index, (step, line) in enumerate(zip(standing, lines, strict=True)):
        if step.valid and (right := walk.fix(line)) and right.errors:
            choices.append((index, right.errors))
        _follow(walk, line)
    if not choices:
        return None
    index, errors = rng.choice(choices)
    error = rng.choice(errors)
    implied = _implied(start_walk(problem_text, response), [*lines[:index], error])
    before = response[: standing[index].end - len(lines[index])]
    return Edit(f"{before}{error}\n", implied, f"{before}{lines[index]}\n")


def _follow(walk: Walk, line: str) -> None:
    if walk.switch(line) is None:
        walk.accept(line)


def _implied(walk: Walk | None, lines: list[str]) -> str | None:
    if walk is None:
        return None
    for line in lines:
        _follow(walk, line)
    return walk.final_answer()


def _corrupt_free_text(response: str, block: ThinkBlock, rng: random.Random) -> Edit | None:
    within = (response, block.start, block.end)
    if not (numbers := list(_RESULT.finditer(*within)) or list(_ANY_NUMBER.finditer(*within))):
        return None
    number = rng.choice(numbers)
    value = int(number[1])
    wrong = str(rng.choice(near(value, 0, value + 10))).zfill(len(number[1]) * (number[1] < "1"))
    before = response[: number.start(1)]
    after = response[number.end(1) : block.end].partition("\n")[0]
    return Edit(f"{before}{wrong}{after}\n", None, f"{before}{number[1]}{after}\n")


def cut_short(response: str) -> Edit | None:
    """Keeps the first half of the chain of thought, closes the block, and begins the answer."""
    block = find_block(response)
    inside = response[block.start : block.end]
    reasoning = inside.strip()
    if block.after_answer or not reasoning:
        return None
    separator = next((each for each in ("\n", " ") if each in reasoning), "")
    parts = reasoning.split(separator) if separator else list(reasoning)
    before = response[: block.start + len(inside) - len(inside.lstrip())]
    kept = before + separator.join(parts[: len(parts) // 2]).rstrip()
    closing = f"</{block.tag}>\n" if block.tag else ""
    intact = kept + ("\n" if separator == "\n" else "")
    return Edit(f"{kept}\n{closing}{answer_opening(response, block)}", None, intact)
