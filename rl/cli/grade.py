"""`rlvr grade`: the verifier, over a file of golds and responses."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl import rewards
from rl.core.console import plural, printable, warn
from rl.core.types import UserError
from rl.tasks.escapes import EATEN_BACKSLASH
from rl.tasks.layouts import NO_VALUE, Unusable, read_bare_gold, read_gold
from rl.tasks.table import report, warn_of_lost_backslashes
from rl.tasks.tables import Encoding, Row, as_text, read_data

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
    fault: str = ""  # why its gold cannot be used, if it cannot


def _gold(row: Row, column: str) -> str:
    """`gold` goes to the verifier as it is. The other names may hold a worked solution."""
    cell = row.get(column)
    is_bare = column == "gold" and not isinstance(cell, list) and "####" not in str(cell)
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


def _pairs(path: Path, encoding: Encoding) -> Iterator[GradeRow]:
    columns = None
    for row in read_data(path, expect=("id", *GOLD, *RESPONSE), encoding=encoding):
        # Once for the file: a row that lacks its gold must not be graded by another column.
        columns = columns or _columns(row)
        for column in columns:
            if not row.find([column]):
                raise row.lacks(column, FIX)
        try:
            gold, fault = _gold(row, columns[0]), ""
        except Unusable as why:
            gold, fault = "", f"{row.place}: {why}"
        id_ = row.get("id")
        id_ = id_ if type(id_) is int else as_text(id_) or None
        yield GradeRow(row.place, id_, gold, _response(row, columns[1]), fault)


def _summary(reasons: Counter[str], timed_out: list[str], left_out: int) -> str:
    total, correct = reasons.total(), reasons["match"]
    wrong = {reason: n for reason, n in reasons.most_common() if reason not in ("match", "timeout")}
    counts = [("Correct", correct), ("Wrong", sum(wrong.values()))]
    counts += [(f"  {reason}", n) for reason, n in wrong.items()]
    counts += [("Timed out", len(timed_out))]
    lines = [f"{label:<20}{n:>8}{n / total:>8.1%}" for label, n in counts]
    lines += [f"  {printable(place)}" for place in timed_out[:LISTED]]
    if left_out:
        lines.append(f"{'Left out':<20}{left_out:>8}")
    return "\n".join([f"{'Responses':<20}{total:>8}", *lines])


def _print_line(pair: GradeRow, correct: bool | None, answer: str | None, reason: str) -> None:
    line = {"correct": correct, "answer": answer, "reason": reason}
    print(json.dumps(line if pair.id is None else {"id": pair.id, **line}))


def _read(path: Path, encoding: Encoding) -> list[GradeRow]:
    """Read every row, so that a broken file stops the command before it prints any result."""
    pairs = list(_pairs(path, encoding))
    if not pairs:
        raise UserError(f"{path} has no rows. {FIX}")
    usable = [pair for pair in pairs if not pair.fault]
    if not usable:
        raise UserError(f"{pairs[0].fault}. No row has a gold that can be used. Fix the golds.")
    report("with no usable gold", [pair.fault for pair in pairs if pair.fault])
    garbled = [pair.place for pair in usable if EATEN_BACKSLASH.search(pair.response)]
    warn_of_lost_backslashes(garbled)
    if empty := [pair.place for pair in usable if not pair.response.strip()]:
        count = plural(len(empty), "empty response")
        warn(f"Counted {count} as wrong. The first is at {empty[0]}.")
    return pairs


def grade_file(
    path: Path,
    *,
    as_json: bool,
    first: bool,
    tolerance: float,
    allow_expressions: bool,
    same_form: bool = False,
    encoding: str | None = None,
) -> None:
    if not 0 <= tolerance < math.inf:
        raise UserError(f"--tolerance cannot be {tolerance}. Give a relative error, such as 0.01.")
    pairs = _read(path, Encoding(encoding, "--encoding "))
    reasons: Counter[str] = Counter()
    timed_out = []
    rules: dict[str, Any] = {"tolerance": tolerance, "allow_expressions": allow_expressions}
    for pair in pairs:
        if pair.fault:
            if as_json:  # every row has its line, so that they can be matched by position
                _print_line(pair, None, None, "unusable_gold")
            continue
        verdict = rewards.grade(pair.response, pair.gold, first=first, same_form=same_form, **rules)
        reasons[verdict.reason] += 1
        if verdict.reason == "timeout":
            timed_out.append(pair.place)
        if as_json:
            _print_line(pair, verdict.correct, verdict.answer, verdict.reason)
    if not as_json:
        print(_summary(reasons, timed_out, len(pairs) - reasons.total()))
