"""`rlvr grade`: the verifier, over a file of golds and responses."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rewards
from rl.console import plural, printable, warn
from rl.core import UserError
from rl.tables import Row, as_text, read_data
from rl.tasks.layouts import NO_VALUE, Unusable, read_bare_gold, read_gold

GOLD = ("gold", "ground_truth", "gt", "gts", "target", "answer", "solution")
RESPONSE = ("response", "completion", "output", "prediction")
FIX = "Each row needs a gold and a response."
LISTED = 10


@dataclass(frozen=True)
class GradeRow:
    place: str
    id: Any
    gold: str
    response: str


def _gold(row: Row, column: str) -> str:
    """`gold` goes to the verifier as it is. The other names may hold a worked solution."""
    is_bare = column == "gold" and "####" not in str(row.get(column))
    gold = read_bare_gold(row, column) if is_bare else read_gold(row, column)
    if NO_VALUE.fullmatch(gold):
        raise Unusable(f"{column} is {gold or 'empty'}")
    return gold


def _response(row: Row, column: str) -> str:
    value = row.get(column)
    if isinstance(value, list) and value and isinstance(value[-1], Mapping):  # chat messages
        return Row(value[-1], row.place).text("content")
    return value if isinstance(value, str) else row.text(column)


def _columns(first: Row) -> tuple[str, str]:
    gold = first.find(GOLD) or GOLD[0]
    # Beside `answer`, `text` may be the question, or a sample whose own answer that is.
    names = RESPONSE if gold in ("answer", "solution") else (*RESPONSE, "text")
    return gold, first.find(names) or RESPONSE[0]


def _pairs(path: Path) -> Iterator[GradeRow]:
    columns = None
    for row in read_data(path, expect=("id", *GOLD, *RESPONSE)):
        # Once for the file: a row that lacks its gold must not be graded by another column.
        columns = columns or _columns(row)
        for column in columns:
            if not row.find([column]):
                raise row.lacks(column, FIX)
        try:
            gold = _gold(row, columns[0])
        except Unusable as why:
            raise UserError(f"{row.place}: {why}. Fix the row, or remove it.") from None
        id_ = row.get("id")
        id_ = id_ if type(id_) is int else as_text(id_) or None
        yield GradeRow(row.place, id_, gold, _response(row, columns[1]))


def _summary(reasons: Counter[str], timed_out: list[str]) -> str:
    total, correct = reasons.total(), reasons["match"]
    wrong = {reason: n for reason, n in reasons.most_common() if reason not in ("match", "timeout")}
    counts = [("Correct", correct), ("Wrong", sum(wrong.values()))]
    counts += [(f"  {reason}", n) for reason, n in wrong.items()]
    counts += [("Timed out", len(timed_out))]
    lines = [f"{label:<20}{n:>8}{n / total:>8.1%}" for label, n in counts]
    lines += [f"  {printable(place)}" for place in timed_out[:LISTED]]
    return "\n".join([f"{'Responses':<20}{total:>8}", *lines])


def grade_file(
    path: Path,
    *,
    as_json: bool,
    first: bool,
    tolerance: float,
    allow_expressions: bool,
    same_form: bool = False,
) -> None:
    if not 0 <= tolerance < math.inf:
        raise UserError(f"--tolerance cannot be {tolerance}. Give a relative error, such as 0.01.")
    pairs = list(_pairs(path))  # a bad row stops the command before it prints any result
    if not pairs:
        raise UserError(f"{path} has no rows. {FIX}")
    if empty := [pair.place for pair in pairs if not pair.response.strip()]:
        count = plural(len(empty), "empty response")
        warn(f"Counted {count} as wrong. The first is at {empty[0]}.")
    reasons: Counter[str] = Counter()
    timed_out = []
    rules: dict[str, Any] = {"tolerance": tolerance, "allow_expressions": allow_expressions}
    for pair in pairs:
        verdict = rewards.grade(pair.response, pair.gold, first=first, same_form=same_form, **rules)
        reasons[verdict.reason] += 1
        if verdict.reason == "timeout":
            timed_out.append(pair.place)
        if as_json:
            line = {"correct": verdict.correct, "answer": verdict.answer, "reason": verdict.reason}
            print(json.dumps(line if pair.id is None else {"id": pair.id, **line}))
    if not as_json:
        print(_summary(reasons, timed_out))
