"""Cells that several formats have: ids, grades, counts, gold answers, tags and lists."""

import re
from collections.abc import Hashable
from typing import Any

from rl.core.types import UserError, stable_hash
from rl.tasks.layouts import NO_VALUE, USUAL, Columns, Unusable, read_gold, read_problem
from rl.tasks.tables import Row, as_text, nested

IDS = ("problem_id", "id", "unique_id", "uuid", "idx", "doc_id", "task_id", "question_id", "qid")
MOST_SAMPLES = 2**20  # of one problem
GOLDS = ("gold", "ground_truth", "gt", "target")
MODELS = ("model", "model_name", "model_id", "model_path", "model_name_or_path", "policy")
STEPS = ("step", "global_step", "training_step", "checkpoint", "ckpt", "epoch")
GRADES = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def refusal(row: Row, message: str) -> UserError:
    return UserError(f"{row.place}: {message}")


def has(row: Row, *names: str) -> bool:
    return all(row.find([name]) for name in names)


def id_in(row: Row, column: str) -> str:
    if not (id_ := row.text(column)):
        raise refusal(row, f"no `{column}`. Give each row one.")
    return id_


def id_of_text(text: str) -> str:
    """For files without ids. It is the id that a task gives the same problem."""
    return f"{stable_hash(''.join(text.casefold().split())):016x}"


def reward_as_grade(row: Row, column: str, regrade: bool) -> bool | None:
    """None for an empty cell, or for a shaped reward if the samples are to be graded anyway."""
    text = row.text(column)
    grade = False if text == "-1" else GRADES.get(text)
    if grade is None and text and not regrade:
        raise refusal(
            row, f"`{column}` is {text:.40}, which is neither right nor wrong. Add --regrade."
        )
    return grade


def once(seen: dict[Any, str], key: Hashable, row: Row, what: str) -> None:
    if key in seen:
        raise refusal(row, f"{what} appears twice, first at {seen[key]}. Delete one of the two.")
    seen[key] = row.place


def numbering_fault(seen: dict[str, int], id_: str, number: int) -> str | None:
    """`seen` has a bit for each sample of a problem, as sets of millions are large."""
    if not 0 <= number < MOST_SAMPLES:
        return f"`sample` is {number}. Number a problem's samples 0, 1, 2, ..."
    if (bits := seen.get(id_, 0)) >> number & 1:
        fix = "Delete the copy, or give it a number of its own."
        return f"sample {number} of problem {id_!r} appears twice. {fix}"
    seen[id_] = bits | 1 << number
    return None


def grade_in(value: Any, row: Row, column: str) -> bool:
    grade = GRADES.get(as_text(value).lower())
    if grade is None:
        found = "missing" if value in (None, "") else f"{value!r:.40}"
        raise refusal(row, f"`{column}` is {found}. Set it to true or false.")
    return grade


def count_in(row: Row, column: str) -> int | None:
    """None for an empty cell."""
    text = row.text(column)
    if NO_VALUE.fullmatch(text):
        return None
    if re.fullmatch(r"[1-9]\d{0,2}(?:[,' \xa0\u202f]\d{3})+(?:\.0+)?", text):
        text = re.sub(r"\D", "", text.partition(".")[0])
    if not re.fullmatch(r"\+?[0-9]{1,18}", text):
        raise refusal(row, f"`{column}` is {text:.40}. Give a whole number, 0 or more.")
    return int(text)


def list_in(row: Row, column: str, length: int | None = None) -> list[Any]:
    """Given `length`, the list runs beside the samples, and may be absent."""
    value = nested(row.get(column))
    if value is None and length is not None:
        return [None] * length
    if not isinstance(value, list):
        raise refusal(row, f"`{column}` is not a list. Give it an entry for each sample.")
    if length not in (None, len(value)):
        raise refusal(
            row, f"`{column}` has {len(value)} entries for {length} samples. Give one for each."
        )
    return value


def text_of(value: Any, row: Row, column: str) -> str:
    if isinstance(value, list | dict):
        raise refusal(row, f"`{column}` holds {value!r:.40}. Give each sample as text.")
    return value if isinstance(value, str) else as_text(value)


def gold_in(row: Row, column: str | None) -> str:
    """Empty if there is no plain one, which matters only if the samples have to be graded."""
    if column is None or isinstance(nested(row.get(column)), dict):
        return ""
    try:
        gold = read_gold(row, column)
    except Unusable:
        return ""
    return "" if NO_VALUE.fullmatch(gold) else gold


def question_in(row: Row) -> str:
    columns = Columns(answer="(none)", id="hash")
    try:
        return read_problem(row, columns, needs_gold=False).text
    except Unusable:
        return ""


def tags_in(row: Row) -> dict[str, str]:
    names = {
        "difficulty": USUAL["difficulty"],
        "source": ("source", "benchmark", "dataset", *USUAL["source"]),
    }
    found = ((tag, row.find(each) or row.find([f"tags.{tag}"])) for tag, each in names.items())
    return {tag: text for tag, column in found if column and (text := as_text(row.get(column)))}
