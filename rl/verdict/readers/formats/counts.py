"""A table of counts: for each problem and model, how many samples there were and how many right."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rl.core.console import say
from rl.core.types import Problem, UserError
from rl.tasks.tables import Row
from rl.verdict.readers import cells, repeats
from rl.verdict.readers.cells import MOST_SAMPLES
from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.types import Evaluation, Tally

RIGHT = {"c", "correct", "right", "successes", "passed"}
TOTAL = {"n", "samples", "total", "trials", "attempts"}
FILLER = {"num", "number", "count", "of"}
NOT_COUNTS = {"pct", "percent", "rate", "fraction", "frac", "share", "ratio", "mean", "tokens"}
BASES = ("base", "baseline", "base model", "before")
IDS = (*cells.IDS, "problem", "question")
EXPECTED = (*IDS, *RIGHT, *TOTAL, "base_n", "base_correct")
FIX = "Name the columns like problem_id, base_n, base_correct, rl_n, rl_correct, or id, n, c."


def _words(column: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.replace("%", " pct "))
    return re.findall(r"[^\W_]+(?:\.\d[^\W_]*)*", spaced.lower())


def _columns(names: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The columns of totals and of successes, by model: `base_n` and `n_base` are base's."""
    totals: dict[str, str] = {}
    rights: dict[str, str] = {}
    for name in names:
        words = _words(name)
        if NOT_COUNTS.isdisjoint(words) and not (RIGHT | TOTAL).isdisjoint(words):
            model = " ".join(word for word in words if word not in RIGHT | TOTAL | FILLER)
            (totals if RIGHT.isdisjoint(words) else rights).setdefault(model, name)
    return totals, rights


def fits(row: Row) -> bool:
    totals, rights = _columns(row.values)
    return any(model in totals or "" in totals for model in rights) and not row.find(["sample"])


def _models(row: Row) -> dict[str, tuple[str, str]]:
    totals, rights = _columns(row.values)
    for model in rights:
        if model not in totals and "" not in totals:
            raise row.lacks(f"number of samples for `{rights[model]}`", FIX)
    for model in totals:
        if model and model not in rights and "" not in rights:
            raise row.lacks(f"number of correct samples for `{totals[model]}`", FIX)
    return {model: (totals.get(model) or totals[""], right) for model, right in rights.items()}


def tally_in(row: Row, total: str, right: str) -> Tally | None:
    """None where both cells are empty: that model was not sampled on this problem."""
    n, c = cells.count_in(row, total), cells.count_in(row, right)
    if n is None and c is None:
        return None
    if n is None or c is None:
        column = total if n is None else right
        raise cells.refusal(row, f"`{column}` is {row.text(column) or 'empty'}. Fill in the count.")
    if not 1 <= n <= MOST_SAMPLES:
        raise cells.refusal(
            row, f"`{total}` is {n}. Give from 1 to {MOST_SAMPLES:,} samples, or remove the row."
        )
    if c > n:
        raise cells.refusal(
            row, f"`{right}` is {c}, more than the {n} samples in `{total}`. Are they swapped?"
        )
    return Tally(n, c, place=row.place)


def read(path: Path, first: Row, options: ReadOptions) -> list[Evaluation]:
    """An evaluation for each model, the base first."""
    id_column, models = first.find(IDS), _models(first)
    if id_column is None:
        raise first.lacks("problem_id", f"Problems are paired by id, never by position. {FIX}")
    is_long = list(models) == [""] and first.find(["model"])  # a row for each model and problem
    tallies: dict[str, dict[str, Tally]] = defaultdict(dict, {m: {} for m in models if not is_long})
    problems: dict[str, Problem] = {}
    seen: dict[tuple[str, str], str] = {}
    text_column = first.find(name for name in ("problem", "question") if name != id_column)
    gold_column = first.find([*cells.GOLDS, "answer"])
    asked: dict[str, Problem] = {}  # only to tell which ids are one problem
    for row in options.read_rows(path, expect=EXPECTED):
        id_, named = cells.id_in(row, id_column), cells.id_in(row, "model") if is_long else ""
        cells.once(seen, (named, id_), row, f"problem {id_!r}")
        for model, columns in models.items():
            if tally := tally_in(row, *columns):
                tallies[named or model][id_] = tally
        problem = Problem(id_, "", "", cells.tags_in(row))
        problems.setdefault(id_, options.completed(problem))
        text = row.get(text_column) if text_column else None
        # A number there is a place in some exam, and no text.
        text = text if isinstance(text, str) and not text.strip().isdecimal() else ""
        gold = str(row.get(gold_column)) if gold_column else ""
        asked.setdefault(id_, options.completed(Problem(id_, text, gold)))
    for model in tallies or models:
        if not tallies[model]:
            raise UserError(f"{path} holds no counts for {model or 'its model'}. Fill them in.")
    warnings = repeats.merge_counts(path, list(tallies.values()), asked)
    order = sorted(tallies, key=lambda model: model.lower() not in BASES)
    if len(order) > 1 and order[0].lower() not in BASES:
        say(f"{path} has no model named base, so its first, {order[0]}, is taken as the base.")
    return [
        Evaluation(
            path,
            tallies[model],
            {id_: problems[id_] for id_ in tallies[model]},
            label=model if len(order) > 1 else str(path),
            warnings=tuple(warnings),
        )
        for model in order
    ]
