"""What changed over the training steps: the checkpoints' pass@k, and the logged metrics."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rl.analysis.passk import pass_at_k
from rl.console import plural
from rl.report.evidence.tries import TRY_LABELS
from rl.report.paired import PairedEvaluation
from rl.report.report import Chart, Section, Series, Table
from rl.report.wording import shorten
from rl.results.types import Evaluation, RunResults
from rl.runs.files import Json

SMOOTH_OVER = 0.05  # of the steps
LONGEST_TEXT = 600
# For each key of metrics.jsonl that has a chart: its title, and its axis.
LABELS = {
    "reward": ("Training reward", "mean reward"),
    "loss": ("Training loss", "loss"),
    "validation": ("Validation pass@1", "pass@1 on the validation split"),
    "entropy": ("Entropy", "entropy"),
    "length": ("Response length", "mean tokens"),
    "forward_kl": ("KL(base, policy)", "nats a token"),
    **TRY_LABELS,
}


def about(pair: PairedEvaluation) -> Iterator[str]:
    """What the recipe says of the training, which a reader needs to weigh the verdict."""
    recipe = pair.results.run.get("recipe", {})
    train, kind = recipe.get("train", {}), recipe.get("kind") or "grpo"
    if not pair.results.metrics or not train:
        return
    algorithm = train.get("algorithm", kind) if kind == "grpo" else kind
    if kind == "grpo" and train.get("advantage"):
        algorithm += f" and the advantage {train['advantage']}"
    rate = f" at a learning rate of {train['lr']:g}" if train.get("lr") is not None else ""
    yield f"Trained with {algorithm}{rate}, for {plural(pair.results.last_step or 0, 'step')}."
    sources = recipe.get("sft", {}).get("data") or () if kind == "sft" else ()
    if any(source.get("path") or source.get("task") for source in sources):
        return  # the task's levels do not say what such data holds
    task = recipe.get("task")
    seen = set(levels(task, "train"))
    unseen: dict[str, list[str]] = {}
    for name, key, value in dict.fromkeys(levels(task, "test")):
        if (name, key, value) not in seen:
            unseen.setdefault(key, []).append(value)
    if unseen:
        each = "; ".join(f"{' or '.join(values)} {key}" for key, values in unseen.items())
        yield f"The test has levels that this training never saw: {each}."


def levels(task: Json | None, split: str) -> Iterator[tuple[str, str, str]]:
    """The task's name, the key and the value, for each key that has a `test_` twin."""
    if not isinstance(task, dict):
        return
    if split == "test" and task.get("test"):
        yield from levels(task["test"], split)
        return
    for part in task.get("mix") or ():
        yield from levels(part, split)
    for key in task:
        if (twin := f"test_{key}") in task:
            values = (task[twin] if split == "test" else None) or task[key]
            for value in values if isinstance(values, list) else [values]:
                yield str(task.get("name")), key, str(value)


def is_complete(evaluation: Evaluation, pair: PairedEvaluation) -> bool:
    tallies = evaluation.tallies
    return all(id_ in tallies and tallies[id_].samples >= pair.k for id_ in pair.ids)


def checkpoints(pair: PairedEvaluation) -> Section | None:
    if not pair.results.checkpoints:
        return None
    curves = {0: pair.overall.curves["base"]}
    notes = []
    for step, evaluation in pair.results.checkpoints.items():
        if is_complete(evaluation, pair):
            curves[step] = pass_at_k(evaluation.counts(pair.ids), pair.k).mean(axis=0)
        else:
            notes.append(f"Step {step} is left out: its evaluation is unfinished.")
    if pair.overall.comparison and (last := pair.results.last_step):
        curves[last] = pair.overall.curves["trained"]
    steps, ks = sorted(curves), sorted({1, pair.k})
    passes = {step: {str(k): float(curves[step][k - 1]) for k in ks} for step in steps}
    series = [Series(f"pass@{k}", steps, [passes[step][str(k)] for step in steps]) for k in ks]
    table = Table(
        "",
        ["step", *(f"pass@{k}" for k in ks)],
        [[str(step), *(f"{value:.3f}" for value in passes[step].values())] for step in steps],
        "Step 0 is the base. Picking the best step on these problems would flatter it.",
    )
    return Section(
        "Over checkpoints",
        notes,
        [table],
        [Chart("checkpoints", "pass@k during training", "training step", "pass@k", series)],
        {"checkpoints": [{"step": step, "pass_at_k": passes[step]} for step in steps]},
    )


def _rollouts_table(rollouts: Sequence[Json]) -> Table:
    def cells(row: Json) -> list[str]:
        texts = [shorten(str(row.get(key)), LONGEST_TEXT) for key in ("step", "problem", "text")]
        return [*texts, "right" if row.get("correct") else "wrong"]

    note = "From the first step and the latest. rollouts.jsonl has some from each step."
    return Table(
        "Rollouts", ["step", "problem", "response", "grade"], list(map(cells, rollouts)), note
    )


def training(pair: PairedEvaluation) -> Section | None:
    return training_section(pair.results)


def training_section(results: RunResults) -> Section | None:
    metrics = results.metrics
    # Where there is a reward, the loss is a surrogate that says nothing of progress.
    keys = [key for key in LABELS if key in metrics and (key != "loss" or "reward" not in metrics)]
    resets = [step for step, flag in metrics.get("reset", {}).items() if flag]
    if not keys and not resets:
        return None
    charts = []
    for key in keys:
        title, axis = LABELS[key]
        series = with_trend(metrics[key], smooth=key != "validation")
        charts.append(Chart(key, title, "training step", axis, series, x_marks=resets))
    paragraphs = [
        f"The reference model and the optimiser were reset {plural(len(resets), 'time')} "
        f"(dotted lines): after step {', '.join(map(str, resets))}."
    ]
    tables = [_rollouts_table(results.rollouts)] if results.rollouts else []
    data = {key: {str(step): value for step, value in metrics[key].items()} for key in keys}
    return Section(
        "Training", paragraphs if resets else [], tables, charts, {**data, "resets": resets}
    )


def with_trend(values: Mapping[int, float], smooth: bool) -> list[Series]:
    steps, window = list(values), smoothing_window(len(values))
    if not smooth or window < 2:
        return [Series("each step" if smooth else "", steps, list(values.values()), "trained")]
    trend = smoothed(values, window)
    return [
        Series("each step", steps, list(values.values())),
        Series(f"mean of the last {window}", list(trend), list(trend.values()), "trained"),
    ]


def smoothing_window(steps: int) -> int:
    return max(int(steps * SMOOTH_OVER), 1)


def smoothed(values: Mapping[int, float], window: int) -> dict[int, float]:
    means = np.convolve(list(values.values()), np.full(window, 1 / window), mode="valid")
    return dict(zip(list(values)[window - 1 :], means.tolist(), strict=True))
