"""Test-time scaling: each point of `budgets`, and the plan that `optimal` is fitted to follow."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rl.core.console import say, warn
from rl.core.ranks import on_first_rank
from rl.core.store.files import write_json
from rl.core.store.layout import RunFolder
from rl.core.store.records import note
from rl.core.store.samples import read_samples
from rl.core.types import UserError
from rl.evaluation.budgets import Points, fitted
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.evidence import Finish
from rl.evaluation.identity import in_own_folder
from rl.evaluation.leaks import mark_and_warn
from rl.evaluation.settings import EvaluationSettings
from rl.evaluation.spec import EvalSpec
from rl.methods.test_time.allocation import allocate
from rl.methods.test_time.settings import Bin, BudgetKeys, SearchKeys
from rl.sampling.settings.strategy import Strategy
from rl.verdict.statistics.passk import Floats

NOTHING_MORE = Bin(start=0, name="weighted", samples=0)


def _outcomes(trial: EvalSpec) -> Floats:
    """Returns a row for each sample: its estimate of difficulty, its grade and its tokens."""
    rows = read_samples(trial.folder.samples)
    return np.array([[row.extra["estimate"], row.correct, row.tokens] for row in rows])


@on_first_rank
def _plan(
    settings: SearchKeys, options: Sequence[Bin], trials: Sequence[EvalSpec]
) -> tuple[Bin, ...]:
    assert settings.tokens
    rows = [_outcomes(trial) for trial in trials]
    starts = np.unique(np.quantile(rows[0][:, 0], np.arange(settings.bins) / settings.bins))
    gains, costs = np.zeros((2, len(starts), len(options)))
    for option, (estimate, correct, tokens) in enumerate(each.T for each in rows):
        level = np.maximum(np.searchsorted(starts, estimate, side="right") - 1, 0)
        gains[:, option] = np.bincount(level, correct, len(starts)) / len(level)
        costs[:, option] = np.bincount(level, tokens, len(starts)) / len(level)
    if not costs.any():
        raise UserError("optimal needs token counts, which this server does not give. Use another.")
    if (least := costs[:, 0].sum()) > settings.tokens:
        warn(f"strategy.tokens is {settings.tokens}, and the estimate alone takes {least:.0f}.")
    chosen = allocate(gains, costs, settings.tokens)
    return tuple(
        options[option].model_copy(update={"start": start})
        for start, option in zip(starts.tolist(), chosen, strict=True)
    )


def fit_plan(spec: EvalSpec, recipe: EvaluationSettings, home: Path, finish: Finish) -> EvalSpec:
    """Returns `spec` with a plan for `optimal`. Each option is tried, in a folder of `home`."""
    strategy = spec.strategy.keys_of(SearchKeys)
    options = [NOTHING_MORE]
    for name, sizes in strategy.options.items():
        for size in sizes:
            options.append(Bin(start=0, name=name, samples=size))
    repeats = recipe.eval.keys_of(BudgetKeys).repeats
    # The same for every budget. All options draw the same estimates, so they are paired.
    tuning = replace(spec.for_tuning(), samples=repeats, purpose="tuning")
    alone = (strategy.model_copy(update={"plan": (each,), "tokens": None}) for each in options)
    trials = [in_own_folder(replace(tuning, strategy=each), home) for each in alone]
    for trial in trials:
        finish(trial)
    strategy = strategy.model_copy(update={"plan": _plan(strategy, options, trials)})
    sections = {"task", "prompt", "traces", "sampling", "eval"}
    keys = recipe.model_dump(mode="json", include=sections, exclude_unset=True)
    keys |= {"strategy": strategy.model_dump(mode="json", exclude_unset=True)}
    keys["eval"] = keys.get("eval", {}) | {"samples": spec.samples}
    spec = replace(spec, strategy=strategy)
    folder = spec.folder if spec.is_alone else in_own_folder(spec, home).folder
    on_first_rank(write_json)(folder.root / "fitted.yaml", {"model": spec.model, **keys})
    return spec


def measure_budgets(points: Points, run: RunFolder, evaluator: Evaluator) -> None:
    """All points share their random streams, so a difference between two is not one of luck."""
    listed, ceilings, home = [], set(), run.evaluations
    for point in points:
        say(f"\n{point.line} {point.setting}", "bold")
        recipe, spec = point.recipe, EvalSpec.of(point.recipe, "budget")
        # Plain samples, whose pass@k no choice among samples can beat.
        # They are often a copy of the last stage's, which has a seed of its own.
        ceiling = replace(spec, purpose="ceiling", strategy=Strategy(), any_seed=True)
        ceiling = in_own_folder(ceiling, home)
        if ceiling.folder not in ceilings:
            ceilings.add(ceiling.folder)
            evaluator.finish_or_copy(ceiling)
            mark_and_warn(ceiling)
        spec = replace(spec, samples=recipe.eval.keys_of(BudgetKeys).repeats)
        spec = in_own_folder(fitted(spec, recipe, home, evaluator.finish), home)
        evaluator.finish(spec)
        names = {"samples": spec.folder.root.name, "ceiling": ceiling.folder.root.name}
        listed.append({"line": point.line, "setting": point.setting, **names})
    note(run, {"budgets": listed})
