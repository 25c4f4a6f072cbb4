"""Reads what a run's `budgets` and reward models left: small sums, and no text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rl.core import UserError
from rl.runs.files import Json, read_rows
from rl.runs.layout import EvalFolder, RunFolder, read_record

FIGURES = (
    "correct",
    "tokens",
    "prompt_tokens",
    "rated_tokens",
    "thinking_tokens",
    "looped",
    "steps",
    "flops",
)


@dataclass(frozen=True)
class Attempts:
    """One evaluation's samples."""

    record: Json
    figures: Mapping[str, Mapping[str, Sequence[float]]]  # by key, then by problem id

    def by_problem(self, key: str) -> dict[str, float]:
        return {id_: fmean(values) for id_, values in sorted(self.figures.get(key, {}).items())}

    def mean(self, key: str) -> float | None:
        return fmean(means.values()) if (means := self.by_problem(key)) else None

    def flops(self, samples: int = 1) -> float | None:
        """Two for each parameter and token, with the prompt read once, unless they were counted."""
        if counted := self.mean("flops"):
            return counted
        if not (parameters := self.record.get("parameters")):
            return None
        keys = ("prompt_tokens", "tokens", "rated_tokens")
        prompt, drawn, rated = (self.mean(key) or 0 for key in keys)
        rating = (self.record.get("reward_model_parameters") or 0) * rated
        return 2 * (parameters * (prompt + samples * drawn) + rating)


@dataclass(frozen=True)
class Spent:
    line: str
    setting: str
    attempts: Attempts
    ceiling: Attempts  # single samples of the same model; points that share them share the object


def _read(folder: EvalFolder) -> Attempts:
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in read_rows(folder.samples):
        for key in row.keys() & FIGURES:
            figures[key][row["problem_id"]].append(float(row[key]))
    if not figures:
        raise UserError(f"{folder.samples} is gone or empty. Draw it again with `rlvr run`.")
    return Attempts(read_record(folder.record), dict(figures))


def read_budgets(run: RunFolder, record: Json) -> list[Spent]:
    listed = record.get("budgets") or []
    names = {point[key] for point in listed for key in ("samples", "ceiling")}
    read = {name: _read(run.eval(name)) for name in names}
    return [Spent(p["line"], p["setting"], read[p["samples"]], read[p["ceiling"]]) for p in listed]


def read_ratings(run: RunFolder, record: Json) -> dict[str, list[Json]]:
    """A stage's are under its name, and the run's own under none."""
    files = {name: RunFolder(run.root / name).ratings for name in record.get("reward_models", ())}
    return {name: rows for name, file in files.items() if (rows := list(read_rows(file)))}
