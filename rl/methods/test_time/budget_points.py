"""Reads a run's test-time compute budgets: numbers, and no text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rl.core.store.files import Json
from rl.core.store.layout import EvalFolder, RunFolder, read_record
from rl.core.store.samples import read_samples
from rl.core.types import UserError
from rl.verdict.readers.hooks import RunData
from rl.verdict.statistics.flops import estimate_flops

EXTRAS = ("rated_tokens", "thinking_tokens", "looped", "steps", "flops")


@dataclass(frozen=True)
class BudgetSamples:
    """One evaluation's samples."""

    record: Json
    metrics: Mapping[str, Mapping[str, Sequence[float]]]  # by key, then by problem id

    def by_problem(self, key: str) -> dict[str, float]:
        return {id_: fmean(values) for id_, values in sorted(self.metrics.get(key, {}).items())}

    def mean(self, key: str) -> float | None:
        return fmean(means.values()) if (means := self.by_problem(key)) else None

    def flops(self, samples: int = 1) -> float | None:
        """As counted, or else estimated, with the prompt read once for all `samples`."""
        keys = ("prompt_tokens", "tokens", "rated_tokens")
        prompt, drawn, rated = (self.mean(key) or 0 for key in keys)
        return self.mean("flops") or estimate_flops(self.record, prompt + samples * drawn, rated)


@dataclass(frozen=True)
class BudgetPoint:
    line: str
    setting: str
    samples: BudgetSamples
    ceiling: (
        BudgetSamples  # single samples of the same model; points that share them share the object
    )


def _read(folder: EvalFolder) -> BudgetSamples:
    metrics: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in read_samples(folder.samples):
        values = {"correct": row.correct, "tokens": row.tokens, "prompt_tokens": row.prompt_tokens}
        for key, value in (values | {k: row.extra[k] for k in EXTRAS if k in row.extra}).items():
            metrics[key][row.problem_id].append(float(value))
    if not metrics:
        raise UserError(f"{folder.samples} is gone or empty. Draw it again with `rlvr run`.")
    return BudgetSamples(read_record(folder.record), dict(metrics))


def read_budgets(run: RunFolder, record: Json) -> list[BudgetPoint]:
    listed = record.get("budgets") or []
    names = {point[key] for point in listed for key in ("samples", "ceiling")}
    read = {name: _read(run.eval(name)) for name in names}
    return [
        BudgetPoint(p["line"], p["setting"], read[p["samples"]], read[p["ceiling"]]) for p in listed
    ]


BUDGETS = RunData("budgets", read_budgets)
