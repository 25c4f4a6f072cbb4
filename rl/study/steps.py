"""Lays a study out as a flat list of steps, in the order in which they run."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from rl.core.console import say
from rl.core.ranks import on_first_rank
from rl.core.schema import is_within
from rl.core.settings import NEW
from rl.core.steps import Step
from rl.core.store.files import atomic, discard
from rl.core.store.layout import RunFolder, read_record
from rl.core.store.records import flattened, note
from rl.core.types import stable_hash
from rl.evaluation.budgets import BUDGET_MEASURES
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.evidence import EVIDENCE
from rl.evaluation.identity import distribution
from rl.evaluation.spec import EvalSpec
from rl.study.benchmarks import known_training, studies_in
from rl.study.checkpoints import compare_checkpoints
from rl.study.plan import Study
from rl.study.recipes.recipe import Recipe
from rl.study.resume import has_begun_product, product_identity, product_inputs
from rl.study.settle import settle_verdicts
from rl.training.sft.stage import new_language_model


@on_first_rank
def _start_new_model(recipe: Recipe) -> None:
    """Writes the random weights of `model: new`, unless they exist."""
    if recipe.model == NEW and not recipe.folder.start.exists():
        with atomic(recipe.folder.start) as draft:
            # The top of a study, whose base its members share, may be of any kind.
            (recipe.stage_kind.new_model or new_language_model)(recipe, draft)


def _copy_work(source: RunFolder, target: RunFolder) -> None:
    """Copies a run's work in the order in which it was written, so that half a copy resumes."""
    for path in filter(Path.exists, source.work):
        with atomic(target.root / path.relative_to(source.root)) as draft:
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft)


def _shares_a_base(study: Study) -> bool:
    """Returns whether all members would measure their bases just as the study itself would."""
    of_base: list[str] = []
    for evidence in EVIDENCE.values():
        if evidence.of_base:
            of_base.extend(evidence.keys)

    def measured(recipe: Recipe) -> int:
        keys = {}
        for key, value in flattened(recipe.model_dump(mode="json")).items():
            if key.startswith("eval.fair") or is_within(key, ["eval.against", *of_base]):
                keys[key] = value
        base = EvalSpec.of(recipe, "base")
        return stable_hash(distribution(base), base.max_k, keys)

    return {measured(part) for part in study.compared} == {measured(study.recipe)}


@dataclass
class Planner:
    """Makes the steps of one command. They share what they have in common through this object."""

    evaluator: Evaluator
    made: dict[tuple[str, int | None], Recipe] = field(default_factory=dict)

    def make(self, recipe: Recipe) -> None:
        """Makes a model or a data set, or copies it from a run with the same identity."""
        run, inputs = recipe.folder, on_first_rank(product_inputs)(recipe)
        # A run can lend only the snapshots that it kept.
        key = product_identity(recipe, inputs).hash, recipe.eval.every
        first = self.made.setdefault(key, recipe)
        if on_first_rank(recipe.product.exists)():
            doing = "Training" if recipe.makes_model else "Collecting"
            say(f"{doing} is finished: {recipe.product}")
            return
        note(run, {"inputs": inputs})
        if first is recipe or on_first_rank(has_begun_product)(run):
            recipe.stage_kind.make(recipe.stage_settings, self.evaluator)
            return
        say(f"This is the same work as {first.out}, so its result is copied.")
        facts = on_first_rank(read_record)(first.folder.record)
        note(run, {key: facts[key] for key in ("kernels", "ranks", "collected") if key in facts})
        on_first_rank(_copy_work)(first.folder, run)

    def product_steps(self, recipe: Recipe) -> Iterator[Step[Any]]:
        """Yields the steps of `rlvr train`: any random weights to start from, and the product."""
        if recipe.model == NEW:
            yield Step("start", recipe, recipe.folder.start, _start_new_model)
        if recipe.makes != "evaluation":
            yield Step("product", recipe, recipe.product, self.make)

    def base_step(self, recipe: Recipe, is_compared: bool) -> Step[Any]:
        work = partial(self.evaluator.base, is_compared=is_compared)
        return Step("base", recipe, recipe.folder.eval("base").root, work)

    def _steps_of_run(self, study: Study) -> Iterator[Step[Any]]:
        recipe, kind = study.recipe, study.recipe.stage_kind
        # A stage that only evaluates is there for a later one to be compared with.
        is_compared = bool(study.compared) or (recipe.makes == "evaluation" and not study.points)
        if kind.base_first:
            yield self.base_step(recipe, is_compared)
        yield from self.product_steps(recipe)
        if recipe.makes_model and not kind.base_first:
            yield self.base_step(recipe, is_compared)
        yield Step("assess", recipe.stage_settings, recipe.folder.root, kind.assess)
        if study.compared:
            work = partial(self.evaluator.trained, training=known_training(study))
            yield Step("trained", recipe, recipe.folder.eval("trained").root, work)

    def steps(self, study: Study) -> Iterator[Step[Any]]:
        """Yields the steps of `rlvr run`, but for the base's further tries, which come last."""
        recipe, run = study.recipe, study.recipe.folder
        if not study.members:
            yield from self._steps_of_run(study)
        elif _shares_a_base(study) or (study.has_report and not study.compared):
            yield Step("start", recipe, run.start, _start_new_model)
            yield self.base_step(recipe, bool(study.compared))
        else:  # a member with another base may have joined, and the earlier ones have their copies
            yield Step("unshare", recipe, run.root, _drop_shared_base)
        for member in study.members.values():
            yield from self.steps(member)
        if BUDGET_MEASURES:
            yield Step("budgets", recipe, run.evaluations, partial(self._budgets, study))

    def _budgets(self, study: Study, recipe: Recipe) -> None:
        for measure in BUDGET_MEASURES:
            measure(study.points, recipe.folder, self.evaluator)


@on_first_rank
def _drop_shared_base(recipe: Recipe) -> None:
    discard(recipe.folder.eval("base").root)


def steps_of(study: Study, evaluator: Evaluator) -> list[Step[Any]]:
    """Returns all steps of a run or a comparison, and of its benchmarks."""
    planner = Planner(evaluator)
    studies = studies_in(study)
    steps: list[Step[Any]] = []
    if study.recipe.checkpoints:
        steps.extend(planner.base_step(each.recipe, is_compared=True) for each in studies)
        work = partial(compare_checkpoints, studies=studies, evaluator=evaluator)
        steps.append(Step("checkpoints", study.recipe, study.recipe.folder.root, work))
    else:
        for each in studies:
            steps.extend(planner.steps(each))
    settle = partial(settle_verdicts, studies=studies)
    return [*steps, Step("further tries", study.recipe, study.recipe.folder.root, settle)]
