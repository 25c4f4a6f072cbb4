"""How a model was trained, and the metrics that were logged at each step."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from rl.core.console import plural
from rl.core.store.files import Json
from rl.verdict.alerts import Alert, alerts_of
from rl.verdict.readers.types import RunResults
from rl.verdict.report.charts import MOST_SHADED, Points, line
from rl.verdict.report.checkpoints import checkpoints
from rl.verdict.report.rows import Entry, Row
from rl.verdict.report.section import Chart, Section, Series, Table
from rl.verdict.report.wording import shorten

SMOOTH_OVER = 0.05  # of the steps
LONGEST_TEXT = 600
CONTROLS = ("random-reward", "format-reward")  # algorithms whose reward ignores accuracy
Logged = Mapping[str, tuple[str, str]]
# For each key of metrics.jsonl that has a chart: its title, and its axis.
LOGGED = {
    "reward": ("Training reward", "mean reward"),
    "loss": ("Training loss", "loss"),
    "validation": ("Validation pass@1", "pass@1 on the validation split"),
    "entropy": ("Entropy", "entropy"),
    "length": ("Response length", "mean tokens"),
    "forward_kl": ("KL(base, policy)", "nats a token"),
}


def about(run: RunResults) -> Iterator[str]:
    """What the recipe says of the training, which a reader needs to weigh the verdict."""
    recipe = run.run.get("recipe", {})
    train, kind = recipe.get("train", {}), recipe.get("kind") or "grpo"
    if not run.metrics or not train:
        return
    algorithm = train.get("algorithm", kind) if kind == "grpo" else kind
    if kind == "grpo" and train.get("advantage"):
        algorithm += f" and the advantage {train['advantage']}"
    rate = f" at a learning rate of {train['lr']:g}" if train.get("lr") is not None else ""
    yield f"Trained with {algorithm}{rate}, for {plural(run.last_step or 0, 'step')}."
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


def alerts(run: RunResults) -> list[Alert]:
    """The alerts that the run raised while it trained, found again from its metrics."""
    rows = []
    for step in run.metrics.get("reward", ()):
        row = {key: values[step] for key, values in run.metrics.items() if step in values}
        rows.append(row | {"step": step})
    algorithm = run.run.get("recipe", {}).get("train", {}).get("algorithm")
    return alerts_of(rows, is_control=algorithm in CONTROLS)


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


def _rollouts_table(rollouts: Sequence[Json]) -> Table:
    def cells(row: Json) -> list[str]:
        texts = [shorten(str(row.get(key)), LONGEST_TEXT) for key in ("step", "problem", "text")]
        if "correct" not in row:  # its problem has no answer
            return [*texts, f"reward {row.get('reward')}"]
        return [*texts, "right" if row["correct"] else "wrong"]

    note = "From the first step and the latest. rollouts.jsonl has some from each step."
    return Table(
        "Rollouts", ["step", "problem", "response", "grade"], list(map(cells, rollouts)), note
    )


def training_section(row: Row, logged: Logged) -> Section:
    metrics = row.run.metrics
    # Where there is a reward, the loss is a surrogate that says nothing of progress.
    keys = [key for key in logged if key in metrics and (key != "loss" or "reward" not in metrics)]
    resets = [step for step, flag in metrics.get("reset", {}).items() if flag]
    paragraphs, charts = list(about(row.run)), []
    data: Json = {key: {str(step): value for step, value in metrics[key].items()} for key in keys}
    if keys or resets:
        data["resets"] = resets
    if raised := alerts(row.run):
        paragraphs += map(str, raised)
        data["alerts"] = list(map(asdict, raised))
    for key in keys:
        title, axis = logged[key]
        series = with_trend(metrics[key], smooth=key != "validation")
        charts.append(Chart(key, title, "training step", axis, series, x_marks=resets))
    if resets:
        paragraphs.append(
            f"The reference model and the optimiser were reset {plural(len(resets), 'time')} "
            f"(dotted lines): after step {', '.join(map(str, resets))}."
        )
    return Section("Training", paragraphs, charts=charts, data=data, is_folded=False)


def rollouts_section(run: RunResults) -> Section:
    return Section("Rollouts", tables=[_rollouts_table(run.rollouts)] if run.rollouts else [])


def side_by_side(lines: Sequence[Entry], logged: Logged) -> Section:
    """A study's training, with a line for each entry in every chart."""
    series: dict[tuple[str, str, str], list[Series]] = {}  # by a chart's name, title and axis
    for entry in lines:
        points: dict[tuple[str, str, str], list[Points]] = {}
        for pair in entry.own_pairs:
            for key, values in pair.run.metrics.items():
                if key in logged and key not in ("loss", "forward_kl"):
                    window = 1 if key == "validation" else smoothing_window(len(values))
                    points.setdefault((key, *logged[key]), []).append(smoothed(values, window))
            rows = checkpoints(pair)
            for name, k, at in (("1", "1", 0), ("k", "K", -1)) if rows else ():
                values = {row["step"]: list(row["pass_at_k"].values())[at] for row in rows}
                chart = f"checkpoints-{name}", f"pass@{k} during training", f"pass@{k}"
                points.setdefault(chart, []).append(values)
        for chart, seeds in points.items():
            series.setdefault(chart, []).append(line(entry, seeds, len(lines)))
    charts = [
        Chart(name, title, "training step", axis, each)
        for (name, title, axis), each in series.items()
    ]
    said = {entry.name: " ".join(about(entry.rows[0].run)) for entry in lines}
    paragraphs = [f"{name}: {text}" for name, text in said.items() if text]
    if paragraphs and len(set(said.values())) == 1:
        paragraphs = [said[lines[0].name]]
    for entry in lines:
        for row in entry.rows:
            seed = row.key.seed if len(entry.rows) > 1 else ""
            name = ", ".join(filter(None, [entry.name, seed]))
            paragraphs += [f"{name}: {alert}" if name else str(alert) for alert in alerts(row.run)]
    if charts:
        note = "What is measured at each step is a running mean over a twentieth of the steps."
        if any(len(entry.rows) > 1 for entry in lines):
            shade = ", and its shade their range" if len(lines) <= MOST_SHADED else ""
            note += f" A line is the mean over seeds{shade}."
        paragraphs.append(note)
    return Section("Training", paragraphs, charts=charts, is_folded=False)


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
