"""The user's own files and functions, checked as a run would check them."""

from collections.abc import Iterator

from rl.config.recipe import Recipe
from rl.core import UserError
from rl.doctor.check import Check
from rl.evaluation.spec import reported_problems
from rl.grpo.stage import check_extensions
from rl.pipeline.benchmarks import studies_in
from rl.pipeline.folders import check_output
from rl.pipeline.plan import plan
from rl.plugins import check_arguments
from rl.tasks.custom import CustomTask
from rl.tasks.file import File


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
