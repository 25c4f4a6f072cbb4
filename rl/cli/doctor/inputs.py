"""The user's own files and functions, checked as a run would check them."""

from collections.abc import Iterator

from rl.cli.doctor.check import Check
from rl.core.plugins import check_arguments
from rl.core.types import UserError
from rl.evaluation.spec import reported_problems
from rl.study.benchmarks import studies_in
from rl.study.plan import plan
from rl.study.recipes.recipe import Recipe
from rl.study.users_files import check_output
from rl.tasks.custom import CustomTask
from rl.tasks.file import File
from rl.training.grpo.stage import check_extensions


def inputs(recipe: Recipe) -> Iterator[Check]:
    """Data on the hub is left to the pilot, as a login node may have no network."""
    try:
        check_output(recipe.folder.root)
        for run in (run for study in studies_in(plan(recipe)) for run in study.runs):
            if run.kind == "grpo":
                check_extensions(run)
            if run.strategy.is_custom:
                check_arguments(run.strategy.name, "model")
            if isinstance(run.task, File | CustomTask):
                reported_problems(run)
    except UserError as error:
        yield Check("FAIL", "inputs", str(error))
