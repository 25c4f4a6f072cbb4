"""A table of counts: for each problem and model, how many samples there were and how many right."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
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
STEP = re.compile(r"(?:[A-Za-z_ ]+[-_ ]?)?([0-9]{1,12})(?:\.0+)?")  # 40, or checkpoint-40
Key = tuple[str, int | None]  # a model, and any training step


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


def _step_column(path: Path, first: Row, is_long: bool, options: ReadOptions) -> str | None:
    """Returns the column of training steps, if it tells the rows of some model apart."""
    column = first.find(cells.STEPS)
    if not column:
        return None
    steps: dict[str, str] = {}  # each model's first
    for row in options.read_rows(path, expect=EXPECTED):
        model = row.text("model") if is_long else ""
        if steps.setdefault(model, row.text(column)) != row.text(column):
            return column
    return None


def _model_and_step(row: Row, model: str, column: str | None) -> tuple[str, int | None]:
    """A model that is named as the base has no step, and neither has any in a table without."""
    if not column or model.lower() in BASES:
        return model, None
    text = row.text(column)
    if text.lower() in BASES:
        return "base", None
    if model and not text:
        return model, None
    if not (found := STEP.fullmatch(text)):
        raise cells.refusal(
            row, f"`{column}` is {text or 'empty'}. Give a whole number, with 0 for the base."
        )
    return model, int(found[1])


def _base_first(path: Path, keys: Sequence[Key]) -> list[Key]:
    """The base is the model that is named so, or else the first one at its earliest step."""
    names = list(dict.fromkeys(name for name, _ in keys))
    for name, step in keys:
        if step is not None and (name, None) in keys:
            raise UserError(f"{path}: some rows of {name} have a step, and some none. Fill it in.")
    order = sorted(
        keys, key=lambda key: (key[0].lower() not in BASES, names.index(key[0]), key[1] or 0)
    )
    name, step = order[0]
    if len(order) > 1 and name.lower() not in BASES and step != 0:
        first = f"{name} step {step}".strip() if step else name
        say(f"{path} has no model named base, so its first, {first}, is taken as the base.")
    return order


def read(path: Path, first: Row, options: ReadOptions) -> list[Evaluation]:
    """An evaluation for each model and step, the base first."""
    id_column, models = first.find(IDS), _models(first)
    if id_column is None:
        raise first.lacks("problem_id", f"Problems are paired by id, never by position. {FIX}")
    # With a row for each model and problem.
    is_long = list(models) == [""] and bool(first.find(["model"]))
    step_column = _step_column(path, first, is_long, options)
    tallies: dict[Key, dict[str, Tally]] = defaultdict(dict)
    if not (is_long or step_column):
        tallies.update({(model, None): {} for model in models})
    problems: dict[str, Problem] = {}
    seen: dict[tuple[Key, str], str] = {}
    text_column = first.find(name for name in ("problem", "question") if name != id_column)
    gold_column = first.find([*cells.GOLDS, "answer"])
    asked: dict[str, Problem] = {}  # only to tell which ids are one problem
    for row in options.read_rows(path, expect=EXPECTED):
        id_, named = cells.id_in(row, id_column), cells.id_in(row, "model") if is_long else ""
        cells.once(seen, (_model_and_step(row, named, step_column), id_), row, f"problem {id_!r}")
        for model, columns in models.items():
            if tally := tally_in(row, *columns):
                own = tallies[_model_and_step(row, named or model, step_column)]
                earlier = own.setdefault(id_, tally)  # a base may stand beside every step
                if (earlier.samples, earlier.correct) != (tally.samples, tally.correct):
                    raise cells.refusal(
                        row, f"the base has other counts at {earlier.place}. Keep one of the two."
                    )
        problem = Problem(id_, "", "", cells.tags_in(row))
        problems.setdefault(id_, options.completed(problem))
        text = row.get(text_column) if text_column else None
        # A number there is a place in some exam, and no text.
        text = text if isinstance(text, str) and not text.strip().isdecimal() else ""
        gold = str(row.get(gold_column)) if gold_column else ""
        asked.setdefault(id_, options.completed(Problem(id_, text, gold)))
    for model, step in tallies or [(model, None) for model in models]:
        if not tallies[model, step]:
            raise UserError(f"{path} holds no counts for {model or 'its model'}. Fill them in.")
    warnings = repeats.merge_counts(path, list(tallies.values()), asked)
    order = _base_first(path, list(tallies))
    evaluations = []
    for model, step in order:
        own = tallies[model, step]
        known = {id_: problems[id_] for id_ in own}
        label = model if len(order) > 1 else str(path)
        evaluations.append(
            Evaluation(path, own, known, label=label, warnings=tuple(warnings), step=step)
        )
    return evaluations
