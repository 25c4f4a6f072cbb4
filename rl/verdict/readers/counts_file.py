"""counts.csv: one base and all that was compared with it, small enough to commit.

It is a table of counts whose column names also say what each model is, such as
`arm=dapo/seed=seed-1/step=40_correct`. docs/report.md describes it.
"""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args
from urllib.parse import unquote

from rl.core.store.files import Json
from rl.core.types import TAGS, Problem, UserError
from rl.tasks.tables import Row, as_text
from rl.tasks.tables.rows import fold
from rl.verdict.comparison import why_no_verdict
from rl.verdict.readers import cells, counts_extras, old_counts
from rl.verdict.readers.formats.counts import tally_in
from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.search import CHOICES, is_search
from rl.verdict.readers.steps import is_choice
from rl.verdict.readers.types import Evaluation, MembersAre, RunResults, Tally, singular
from rl.verdict.table import runs_of

MARK, VERSION = "rlvr_counts", "3"  # a column that tells our tables from users' own
EXPECTED = ("problem_id", "n", MARK)
SETTINGS = (MARK, "comparisons", "margin", "k", "base_model", "unfinished", "choice")
KINDS: dict[str, MembersAre] = {singular(each): each for each in get_args(MembersAre)}
COLUMN = re.compile(
    rf"(?:(?:{'|'.join(CHOICES)})/)?"
    rf"((?:(?:{'|'.join(KINDS)})=[^/]+/)*(?:trained(?:=\d+)?|step=\d+)|base|control=[^/]*?)"
    r"(?:#\d+)?_correct"
)
# What could start a formula, also after a semicolon or a tab that a spreadsheet splits at; what
# would be trimmed or taken for a row of totals; and what is no text.
UNSAFE = r"""^[-=+@'"\s]|\s$|^(?=(?i:\W*(grand\W*)?totals?\W*$)).|[%;\x00-\x1f\ud800-\udfff]"""
UNSAFE_IN_NAME = rf"{UNSAFE}|[/#]"
ModelColumn = tuple[list[str], Evaluation]  # the parts of its column's name, and its counts


def escape(text: str, unsafe: str = UNSAFE) -> str:
    """As in a URL. An apostrophe in front would be lost when a spreadsheet saves the table."""

    def encoded(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="replace"))

    return re.sub(unsafe, encoded, text)


def render(results: RunResults, comparisons: int, margin: float, k: int | None) -> str:
    assert results.base
    models = {"base": results.base}
    controls = [(f"control={escape(c.label, UNSAFE_IN_NAME)}", c) for c in results.controls]
    for name, evaluation in (*controls, *trained_models(results)):
        models[distinct(name, list(models))] = evaluation
    searches = {name: each.search for name, each in models.items() if each.best}
    for name in searches:
        models |= {f"{key}/{name}": each for key, each in chosen(models[name]).items()}
    ids = sorted({id_ for each in models.values() for id_ in each.tallies})
    columns = {"problem_id": [escape(id_) for id_ in ids]}
    problems = {id_: p for each in reversed(models.values()) for id_, p in each.problems.items()}
    for tag in TAGS:
        values = [escape(str(problems[i].tags.get(tag, ""))) if i in problems else "" for i in ids]
        if any(values):
            columns[tag] = values
    facts: dict[str, object] = {}
    for name, evaluation in models.items():
        tallies = [evaluation.tallies.get(id_) for id_ in ids]
        samples = [str(tally.samples) if tally else "" for tally in tallies]
        if samples != columns.setdefault("n", samples):
            columns[f"{name}_n"] = samples
        columns[f"{name}_correct"] = [str(tally.correct) if tally else "" for tally in tallies]
        columns |= counts_extras.columns_of(name, evaluation, ids)
        facts |= counts_extras.facts_of(name, evaluation)
        if any(evaluation is run.trained for _, run, _ in runs_of(results)):
            facts[f"{name}_no_verdict"] = why_no_verdict(results.base, evaluation)
    left_out = ", ".join(unfinished(results))
    choice = json.dumps(results.choice) if results.choice else None
    settings = (VERSION, comparisons, margin, k, results.base.model, left_out, choice)
    records = ((f"{name}_search", json.dumps(search)) for name, search in searches.items())
    for name, value in (*zip(SETTINGS, settings, strict=True), *facts.items(), *records):
        if value not in (None, ""):
            columns[name] = [escape(str(value)), *[""] * (len(ids) - 1)]
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    return file.getvalue()


def chosen(evaluation: Evaluation) -> dict[str, Evaluation]:
    """Those of its best evaluations that need columns: neither the recipe's own, nor a repeat."""
    first, second = (evaluation.search[key]["folder"] for key in CHOICES)
    found = {"best": first and evaluation.best}
    found["best_at_1"] = second and second != first and evaluation.best_at_1
    return {key: each for key, each in found.items() if each}


def trained_models(results: RunResults, prefix: str = "") -> Iterator[tuple[str, Evaluation]]:
    for step, evaluation in results.checkpoints.items():
        yield f"{prefix}step={step}", evaluation
    if results.trained:
        has_steps = results.checkpoints or results.choice
        step_part = f"={results.last_step}" if has_steps and results.last_step else ""
        yield f"{prefix}trained{step_part}", results.trained
    for name, member in results.members.items():
        part = f"{singular(results.members_are)}={escape(name, UNSAFE_IN_NAME)}"
        yield from trained_models(member, f"{prefix}{part}/")


def unfinished(results: RunResults) -> Iterator[str]:
    yield from results.unfinished
    for name, member in results.members.items():
        yield from (f"{name}/{inner}" for inner in unfinished(member))


def distinct(name: str, taken: Sequence[str]) -> str:
    """Tables are read without regard to punctuation, which makes `kl-0.1` and `kl-01` one name."""
    folded, found, number = set(map(fold, taken)), name, 1
    while fold(found) in folded:
        number += 1
        found = f"{name}#{number}"
    return found


def is_ours(path: Path, options: ReadOptions | None = None) -> bool:
    is_table = path.is_file() and path.suffix.lower() in (".csv", ".tsv")
    if not (is_table or (options and path in options.in_memory)):
        return False
    try:
        first = next((options or ReadOptions()).read_rows(path, expect=EXPECTED), None)
    except UserError:  # whoever reads it next says what is wrong
        return False
    return first is not None and MARK in first.values


def read(path: Path, options: ReadOptions) -> RunResults:
    rows = list(options.read_rows(path, expect=EXPECTED))
    if path in options.in_memory:  # pandas has made numbers of the file's text
        rows = [Row({key: as_text(row.get(key)) for key in row.values}, row.place) for row in rows]
    # From any row, so that the table can be sorted.
    settings = {key: next((row for row in rows if row.get(key)), None) for key in SETTINGS}
    text = {key: unquote(row.get(key)) for key, row in settings.items() if row}
    if text.get(MARK) not in (*old_counts.OLD_VERSIONS, VERSION):
        raise UserError(
            f"{path}: `{MARK}` is {text.get(MARK, 'empty')}, and this rlvr-lab reads up to "
            f"{VERSION}. Restore the row that holds the settings, or upgrade rlvr-lab."
        )
    models = read_models(path, rows, options)
    base = next((each for parts, each in models if parts == ["base"]), None)
    if base is None:
        raise rows[0].lacks("base_correct", "Restore the table from a copy.")
    controls = [each for parts, each in models if parts[0].startswith("control=")]
    shared = RunResults(replace(base, label=text.get("base_model", "base")), controls=controls)
    if text[MARK] != VERSION:
        shared = old_counts.upgraded(shared)
    try:
        comparisons, k = int(text["comparisons"]), int(text["k"]) if "k" in text else None
        margin = float(text["margin"].replace(",", "."))
        if comparisons < 1:
            raise ValueError(comparisons)
    except (KeyError, ValueError):
        raise UserError(
            f"{path} needs a number in `margin`, and a whole number from 1 in `comparisons` "
            "and in any `k`. Restore the row that holds the settings."
        ) from None
    left_out = text.get("unfinished")
    return replace(
        assemble(shared, models),
        warnings=(f"Left out, as unfinished: {left_out}.",) if left_out else (),
        comparisons=comparisons,
        margin=margin,
        k=k,
        choice=_read_choice(path, text["choice"]) if "choice" in text else {},
    )


def _read_choice(path: Path, text: str) -> Json:
    with suppress(ValueError):
        if is_choice(choice := json.loads(text)):
            return choice
    raise UserError(f"{path}: the record in `choice` is damaged. Restore the table from a copy.")


def read_models(path: Path, rows: Sequence[Row], options: ReadOptions) -> list[ModelColumn]:
    by_id: dict[str, Row] = {}
    problems: dict[str, Problem] = {}
    seen: dict[str, str] = {}
    for row in rows:
        # The cell as it is: `Row.text` would refuse an id such as 1,5 as an ambiguous number.
        id_ = unquote(row.get("problem_id") or cells.id_in(row, "problem_id"))
        cells.once(seen, id_, row, f"problem {id_!r}")
        problem = Problem(id_, "", "", {tag: unquote(row.get(tag)) for tag in TAGS if row.get(tag)})
        by_id[id_] = row
        problems[id_] = options.completed(problem)
    models: dict[str, ModelColumn] = {}
    for column in (name for name in rows[0].values if name.endswith("_correct")):
        if not (found := COLUMN.fullmatch(column)):
            raise UserError(
                f"{path}: the column `{column}` names no model. Name it like base_correct, "
                "control=LABEL_correct, step=40_correct or arm=NAME/trained_correct."
            )
        own = f"{column.removesuffix('_correct')}_n"
        total = own if own in rows[0].values else "n"
        tallies: dict[str, Tally] = {
            id_: tally
            for id_, row in by_id.items()
            if (row.get(column) or total == own) and (tally := tally_in(row, total, column))
        }
        if not tallies:
            raise UserError(f"{path} holds no counts in `{column}`. Fill them in.")
        parts = found[1].split("/")
        label = "/".join(map(value_of, parts[:-1])) or value_of(parts[0])
        known = {id_: problems[id_] for id_ in tallies}
        label = "trained" if parts[0].startswith("trained") else label
        name = column.removesuffix("_correct")
        evaluation = Evaluation(path, tallies, known, label=label)
        models[name] = parts, counts_extras.read(name, evaluation, by_id, problems)
    evaluations = {name: evaluation for name, (_, evaluation) in models.items()}
    return [
        (parts, with_search(name, evaluations, rows))
        for name, (parts, _) in models.items()
        if name.partition("/")[0] not in CHOICES
    ]


def with_search(name: str, models: Mapping[str, Evaluation], rows: Sequence[Row]) -> Evaluation:
    column, own = f"{name}_search", models[name]
    row = next((row for row in rows if row.get(column)), None)
    if row is None and f"best/{name}" not in models:
        return own
    try:
        search = json.loads(unquote(row.get(column)) if row else "")
        if not is_search(search):
            raise ValueError(search)
        first, second = (search[key]["folder"] for key in CHOICES)
        best = models[f"best/{name}"] if first else own
        at_1 = best if second == first else models.get(f"best_at_1/{name}") if second else own
    except (KeyError, ValueError):
        raise UserError(
            f"{own.path}: the prompt search in `{column}`, or a column of counts that it chose, "
            "is missing or damaged. Restore the table from a copy."
        ) from None
    return own.with_search(search, best, at_1)


def value_of(part: str) -> str:
    return unquote(part.split("=", 1)[-1])


def assemble(shared: RunResults, models: Sequence[ModelColumn]) -> RunResults:
    """The tree that `trained_models` flattened."""
    results, checkpoints = shared, {}
    below: dict[str, list[ModelColumn]] = {}
    for (first, *rest), evaluation in models:
        kind, _, number = first.partition("=")
        if rest:
            below.setdefault(value_of(first), []).append((rest, evaluation))
            results = replace(results, members_are=KINDS[kind])
        elif kind == "step":
            checkpoints[int(number)] = evaluation
        elif kind == "trained":
            results = replace(
                results, trained=evaluation, last_step=int(number) if number else None
            )
    members = {name: assemble(shared, each) for name, each in below.items()}
    return replace(results, checkpoints=checkpoints, members=members)
