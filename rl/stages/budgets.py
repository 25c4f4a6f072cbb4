"""Evaluates each point of `budgets`, and the plain samples that give its model's ceiling."""

from dataclasses import replace

from rl.config.recipe import Recipe
from rl.config.strategy import Strategy
from rl.config.study import Study
from rl.console import say
from rl.runs.layout import RunFolder
from rl.stages.allocate import fitted
from rl.stages.evaluate import Evaluation, in_run
from rl.stages.folder import note
from rl.stages.leaks import warn_of_leaks
from rl.stages.measure import Evaluator, named_after_settings


def _job(recipe: Recipe, run: RunFolder, purpose: str) -> Evaluation:
    job = replace(in_run(recipe, run, purpose), model=recipe.model)
    return named_after_settings(job, run.evaluations)


def measure_budgets(study: Study, measurer: Evaluator) -> None:
    """All points share their random streams, so a difference between two is not one of luck."""
    run, listed, ceilings = RunFolder.at(study.recipe.out), [], set()
    for point in study.points:
        say(f"\n{point.line} {point.setting}", "bold")
        recipe = point.recipe
        ceiling = _job(recipe.model_copy(update={"strategy": Strategy()}), run, "ceiling")
        if ceiling.folder not in ceilings:
            ceilings.add(ceiling.folder)
            warn_of_leaks(ceiling)
            measurer.measure(ceiling)
        repeated = recipe.eval.model_copy(update={"samples": recipe.eval.repeats})
        job = _job(recipe.model_copy(update={"eval": repeated}), run, "budget")
        job = fitted(job, run.evaluations, measurer.finish)
        measurer.finish(job)
        names = {"samples": job.folder.root.name, "ceiling": ceiling.folder.root.name}
        listed.append({"line": point.line, "setting": point.setting, **names})
    note(run, {"budgets": listed})
