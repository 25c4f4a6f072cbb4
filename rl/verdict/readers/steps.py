"""Runs whose verdict is for one of several training steps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rl.verdict.readers.types import Evaluation, RunResults


def is_choice(record: Any) -> bool:
    """Returns whether this is a whole record of a checkpoint's choice on validation problems."""
    try:
        scores = record["validation"]
        are_scores = all(step.isdecimal() and 0 <= score <= 1 for step, score in scores.items())
        counts = (record[key] for key in ("step", "problems", "test_sets", "held_out"))
        are_counts = all(isinstance(count, int) for count in counts)
        return are_scores and are_counts and str(record["step"]) in scores
    except (AttributeError, KeyError, TypeError):
        return False


def _named(evaluation: Evaluation) -> Evaluation:
    model = f"{evaluation.label} at " if evaluation.label else ""
    return replace(evaluation, label=f"{model}step {evaluation.step}")


def _run(base: Evaluation, evaluations: Sequence[Evaluation]) -> RunResults:
    """The last step gets the verdict, as a table has no validation problems to choose on."""
    by_step = {each.step: each for each in evaluations if each.step is not None}
    if not by_step:
        return RunResults(base, evaluations[0], is_imported=True)
    last = max(by_step)
    trained = by_step.pop(last)
    return RunResults(
        base,
        _named(trained),
        last_step=last,
        checkpoints=by_step,
        choice={"step": last},
        is_imported=True,
    )


def by_step(base: Evaluation, others: Sequence[Evaluation]) -> RunResults:
    """Arranges a table's steps as one run, or as a study if they are of several models."""
    models: dict[str, list[Evaluation]] = {}
    for each in others:
        models.setdefault(each.label, []).append(each)
    base = base if base.step is None else _named(base)
    runs = {name: _run(base, evaluations) for name, evaluations in models.items()}
    if len(runs) == 1:
        return runs.popitem()[1]
    return RunResults(base, members=runs, members_are="models", comparisons=len(runs))
