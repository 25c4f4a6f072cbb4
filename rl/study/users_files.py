"""Refuses an output folder in which a command would replace a file of the user's."""

from pathlib import Path

from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.store.ownership import (
    foreign_to_evaluation,
    foreign_to_run,
    not_ours,
    refuse_to_replace,
)
from rl.core.store.report_files import foreign_to_report
from rl.study.plan import Study
from rl.study.recipes.benchmarks import folder_name
from rl.study.recipes.recipe import Recipe

LOCK = ".lock"


def _foreign_to_any_command(folder: Path) -> list[Path]:
    """Returns the user's files under the names of a report, of wandb or of an evaluation."""
    run, evaluation, lock = RunFolder(folder), EvalFolder(folder), folder / LOCK
    found = foreign_to_report(run, map(run.report, ("json", "md", "html")))
    found += not_ours([run.tracking])
    if not run.record.exists():
        found += foreign_to_evaluation(evaluation, was_begun=lock.exists())
    if lock.exists() and lock.stat().st_size:  # ours is empty
        found.append(lock)
    return found


def _foreign_to_tables(recipe: Recipe) -> list[Path]:
    """Returns the user's files under the names of the tables that this recipe's report has."""
    run = recipe.folder
    tables = [*map(run.table, ("csv", "md", "tex")), run.methods]
    return foreign_to_report(run, tables) if recipe.benchmarks or recipe.report.labels else []


def refuse_foreign_files(study: Study) -> None:
    """Refuses a folder in which this study would replace a file of the user's."""
    recipe, run = study.recipe, study.recipe.folder
    written = []
    if recipe.makes_model and not study.members:
        written += [run.metrics, run.rollouts, run.failed_batch]
        written += [run.root / name for name in recipe.stage_kind.files]
    found = foreign_to_run(run, written)
    refuse_to_replace(found + _foreign_to_any_command(run.root) + _foreign_to_tables(recipe))


def refuse_foreign_files_of_suite(suite: Recipe) -> None:
    """Refuses a folder in which a suite of benchmarks would replace a file of the user's."""
    found = not_ours([suite.folder.record]) + _foreign_to_tables(suite)
    for label in suite.benchmarks:
        found += _foreign_to_any_command(suite.folder.benchmark(folder_name(label)).root)
    refuse_to_replace(found)


def check_output(folder: Path) -> None:
    """Refuses an `out` in which any command would replace a file of the user's."""
    refuse_to_replace(_foreign_to_any_command(folder))
