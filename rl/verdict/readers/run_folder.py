"""Reads a run's folder, or a study's with its members at any depth."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import get_args

from rl.core.store.files import Json, read_rows
from rl.core.store.layout import EvalFolder, RunFolder, read_record
from rl.core.types import UserError
from rl.verdict.readers.eval_folder import has_samples, read_evaluation
from rl.verdict.readers.hooks import RUN_DATA
from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.search import is_subfolder
from rl.verdict.readers.steps import is_choice
from rl.verdict.readers.types import Evaluation, MembersAre, RunResults, TrainingMetrics

ROLLOUTS_SHOWN = 4  # of the first step, and of the latest


def is_run(path: Path) -> bool:
    run = RunFolder(path)
    if run.eval("base").samples.exists():
        return True
    return run.record.exists() and not EvalFolder(path).samples.exists()


def warnings_of(*evaluations: Evaluation | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for each in evaluations if each for text in each.warnings))


def read_run(run: RunFolder, options: ReadOptions) -> RunResults:
    results = with_benchmarks(read_tree(run, options, shared=None), run, options)
    if not (results.base or results.members or results.benchmarks):
        if metrics := read_metrics(run.metrics):  # `rlvr train` evaluates nothing
            return replace(results, metrics=metrics, rollouts=read_rollouts(run.rollouts))
        missing = "finished member" if results.unfinished else "evaluation of its base model"
        raise UserError(
            f"{run.root} has no {missing} yet. Finish it with `rlvr run` and the same recipe."
        )
    margin = results.run.get("recipe", {}).get("report", {}).get("margin")
    return replace(results, comparisons=planned_comparisons(run), margin=margin)


def is_finished(results: RunResults) -> bool:
    return bool(results.members or (results.trained and not results.trained.unfinished))


def read_benchmark(run: RunFolder, options: ReadOptions) -> RunResults | None:
    if run.record.exists():
        return results if is_finished(results := read_tree(run, options, shared=None)) else None
    if not has_samples(lone := EvalFolder(run.root)):
        return None
    evaluation = read_evaluation(lone, options)
    return RunResults(evaluation, warnings=evaluation.warnings)


def with_benchmarks(results: RunResults, run: RunFolder, options: ReadOptions) -> RunResults:
    """Together they share the chance of a false verdict, whether they are finished or not."""
    names = results.run.get("benchmarks") or {}
    if not isinstance(names, dict) or not all(map(is_subfolder, names.values())):
        raise UserError(f"{run.record}: `benchmarks` should give each label's folder. Restore it.")
    comparisons = sum(planned_comparisons(run.benchmark(name)) for name in names.values())
    benchmarks = {
        label: replace(found, comparisons=comparisons, folder=name)
        for label, name in names.items()
        if (found := read_benchmark(run.benchmark(name), options))
    }
    unfinished = tuple(label for label in names if label not in benchmarks)
    left_out = [f"Left out: {label} is unfinished. Repeat its command." for label in unfinished]
    return replace(
        results,
        benchmarks=benchmarks,
        unfinished=(*results.unfinished, *unfinished),
        warnings=(*results.warnings, *left_out),
    )


def record_of(run: RunFolder) -> Json:
    return read_record(run.record) if run.record.exists() else {}


def planned_members(run: RunFolder) -> tuple[list[str], MembersAre]:
    record = record_of(run)
    names = record.get("members") or []
    members_are: MembersAre = record.get("members_are") or "seeds"
    if members_are not in get_args(MembersAre):
        raise UserError(
            f"{run.record}: `members_are` is {members_are!r}. Set it to seeds, arms or stages."
        )
    if not isinstance(names, list) or not all(map(is_subfolder, names)):
        raise UserError(f"{run.record}: `members` is {names!r}. List the names of subfolders.")
    return names, members_are


def planned_comparisons(run: RunFolder) -> int:
    """Unfinished members count, so that a verdict does not change as the others finish."""
    names, members_are = planned_members(run)
    each = [planned_comparisons(RunFolder(run.root / name)) for name in names] or [1]
    # Seeds share one band and one verdict, so more seeds add no chance of a false one.
    return max(each) if members_are == "seeds" else sum(each)


def read_tree(run: RunFolder, options: ReadOptions, shared: RunResults | None) -> RunResults:
    """`shared` is a study above that has a base. This folder's is then a copy, and is not read."""
    record = record_of(run)
    if shared:
        results = RunResults(shared.base, run=record, controls=shared.controls)
    else:
        results = read_base(run, record, options)
    results = replace(results, added={each.name: each.read(run, record) for each in RUN_DATA})
    names, members_are = planned_members(run)
    if not names:
        has_trained = results.base and record.get("compares", True)
        return with_training(results, run, options) if has_trained else results
    members = {}
    for name in names:
        member = read_tree(RunFolder(run.root / name), options, results if results.base else None)
        if is_finished(member):
            members[name] = member
    unfinished = tuple(name for name in names if name not in members)
    left_out = (
        f"Left out: {name} is unfinished. Finish the run with `rlvr run`." for name in unfinished
    )
    return replace(
        results,
        warnings=(*results.warnings, *left_out),
        members=members,
        members_are=members_are,
        unfinished=unfinished,
    )


def read_base(run: RunFolder, record: Json, options: ReadOptions) -> RunResults:
    if not has_samples(run.eval("base")):
        return RunResults(None, run=record)
    base = read_evaluation(run.eval("base"), options)
    controls, unfinished = read_finished(run, record.get("controls") or [], options)
    warnings = (*warnings_of(base, *controls.values()), *unfinished)
    return RunResults(
        base, run=record, warnings=warnings, controls=list(controls.values()), owns_base=True
    )


def with_training(results: RunResults, run: RunFolder, options: ReadOptions) -> RunResults:
    if results.run.get("recipe", {}).get("checkpoints"):
        return with_chosen_checkpoint(results, run, options)
    steps = {f"step-{step}": step for step in run.evaluated_steps()}
    finished, warnings = read_finished(run, list(steps), options)
    folder = run.eval("trained")
    trained = read_evaluation(folder, options) if has_samples(folder) else None
    if trained is None:
        waiting = "The trained model has no samples yet."
        warnings.insert(0, f"{waiting} Finish the run with `rlvr run` for a verdict.")
    metrics = read_metrics(run.metrics)
    planned = results.run.get("recipe", {}).get("train", {}).get("steps")
    return replace(
        results,
        trained=trained,
        metrics=metrics,
        rollouts=read_rollouts(run.rollouts),
        last_step=max(
            map(max, metrics.values()), default=planned if isinstance(planned, int) else None
        ),
        checkpoints={steps[name]: each for name, each in finished.items()},
        warnings=(*results.warnings, *warnings, *warnings_of(trained, *finished.values())),
    )


def with_chosen_checkpoint(results: RunResults, run: RunFolder, options: ReadOptions) -> RunResults:
    """Reads only the steps that the choice was made among. Others may have other settings."""
    choice = results.run.get("choice")
    if not choice or not has_samples(run.eval("trained")):
        waiting = "No checkpoint has been chosen yet. Repeat the `rlvr compare` for a verdict."
        return replace(results, warnings=(*results.warnings, waiting))
    if not is_choice(choice):
        raise UserError(f"{run.record}: `choice` is damaged. Repeat the `rlvr compare`.")
    steps = {f"step-{step}": int(step) for step in choice["validation"]}
    del steps[f"step-{choice['step']}"]
    finished, warnings = read_finished(run, list(steps), options)
    trained = read_evaluation(run.eval("trained"), options)
    return replace(
        results,
        trained=trained,
        last_step=choice["step"],
        choice=choice,
        checkpoints={steps[name]: each for name, each in finished.items()},
        warnings=(*results.warnings, *warnings, *warnings_of(trained, *finished.values())),
    )


def read_finished(
    run: RunFolder, names: Sequence[str], options: ReadOptions
) -> tuple[dict[str, Evaluation], list[str]]:
    """Controls or checkpoints by name, and a warning for each that is unfinished."""
    finished, warnings = {}, []
    for name in names:
        folder = run.eval(name)
        if has_samples(folder) and not (evaluation := read_evaluation(folder, options)).unfinished:
            for tally in evaluation.tallies.values():
                tally.examples.clear()  # never shown, and most of an evaluation's memory
            finished[name] = evaluation
        else:
            warnings.append(f"Left out: {folder.root} is unfinished. Finish it with `rlvr run`.")
    return finished, warnings


def read_rollouts(path: Path) -> list[Json]:
    shown: list[list[Json]] = []
    rows = (row for row in read_rows(path) if isinstance(row, dict))
    for _, of_step in groupby(rows, lambda row: row.get("step")):
        own = list(of_step)
        shown[1:] = [own[:: -(-len(own) // ROLLOUTS_SHOWN)]]
    return [row for own in shown for row in own]


def read_metrics(path: Path) -> TrainingMetrics:
    found: dict[str, dict[int, float]] = defaultdict(dict)
    for row in read_rows(path):
        if isinstance(row, dict) and isinstance(step := row.get("step"), int):
            for key, value in row.items():
                if key != "step" and isinstance(value, int | float) and math.isfinite(value):
                    found[key][step] = value
    return {key: dict(sorted(values.items())) for key, values in found.items()}
