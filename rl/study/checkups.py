"""The comparison that `PassAtK` makes of a model with its own start, while that model trains.

The base is measured first, then some steps, and then the rest is an ordinary `rlvr compare`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from rl.core.ranks import on_first_rank
from rl.core.store.evaluations import move_aside
from rl.core.store.layout import EvalFolder
from rl.core.store.records import stored_record
from rl.core.store.report_files import discard_report_files
from rl.core.store.samples import stored_grades
from rl.core.tracking import UNTRACKED
from rl.core.types import Problem, UserError
from rl.evaluation.checks import check_evaluation
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.leaks import trained_on
from rl.evaluation.refresh import refresh
from rl.evaluation.spec import EvalSpec
from rl.study.api import conclude, pass_at_k
from rl.study.checks import check_study
from rl.study.folders import open_folders
from rl.study.length import pilots_of, with_length
from rl.study.lock import locked
from rl.study.plan import changed, plan
from rl.study.recipes.limits import check_evaluation_size
from rl.study.recipes.recipe import Recipe
from rl.study.result import Result
from rl.study.run import run_study


@on_first_rank
def _left_out(base: EvalSpec, training: Sequence[Problem]) -> set[str]:
    """Returns the ids of the test problems that are trained on, unless none would be left."""
    ids = trained_on(base, base.problems, training)
    tested = base.problems[: base.max_problems]
    if all(problem.id in ids for problem in tested):
        raise UserError(
            f"All {len(tested)} of PassAtK's problems are copies or near copies of problems in "
            "the trainer's data set, so none is left for a verdict. Give it held-out problems."
        )
    return ids


@on_first_rank
def _keep_earlier_steps(recipe: Recipe, step: int, ended_at: int | None) -> None:
    """Leaves the evaluations that belong to a training which now goes on from `step`.

    `ended_at` is the last step of the folder's earlier training, if there was one.
    """
    run = recipe.folder
    final, on_the_way = run.eval("trained"), run.eval(f"step-{ended_at}").root
    if not ended_at or ended_at > step:
        move_aside(final, "holds samples of an earlier training")
    elif ended_at < recipe.train.steps and final.root.exists() and not on_the_way.exists():
        final.root.rename(on_the_way)
    for earlier in run.evaluated_steps():
        folder = run.eval(f"step-{earlier}")
        if earlier > step:
            move_aside(folder, "holds samples of an earlier training")
        else:  # its weights are gone, so under other settings it cannot be sampled again
            model = stored_record(folder.record).get("model")
            refresh(EvalSpec.of(recipe, folder.root.name, model))
    discard_report_files(run)


@dataclass(frozen=True)
class Checkups:
    recipe: Recipe  # a comparison, whose `model` is the copy of the base
    training: Sequence[Problem]
    left_out: set[str]

    @classmethod
    def begin(cls, recipe: Recipe, training: Sequence[Problem], step: int) -> Self:
        """Takes the folder and measures the base, so that whatever fails does so before training.

        `step` is 0, or that of the checkpoint from which training resumes.
        """
        study = plan(changed(recipe, {"trained": [recipe.model]}, "PassAtK"))
        recipe, base = study.recipe, EvalSpec.of(study.recipe, "base")
        check_evaluation(recipe, after_training=True)
        check_evaluation_size(recipe, len(base.problems))
        check_study(study, [study])
        left_out = _left_out(base, training)
        with locked(recipe.folder.root):
            recipe = with_length(recipe, list(pilots_of([recipe])))
            earlier = on_first_rank(stored_record)(recipe.folder.record).get("recipe")
            open_folders([plan(recipe)])
            _keep_earlier_steps(recipe, step, earlier and earlier["train"]["steps"])
            Evaluator().base(recipe, is_compared=True)
        return cls(recipe, training, left_out)

    def evaluate(self, name: str, model: str) -> None:
        with locked(self.recipe.folder.root):
            Evaluator().finish(EvalSpec.of(self.recipe, name, model))

    def scores(self, name: str) -> dict[int, float]:
        """Returns pass@1 and pass@n of an evaluation, as the report's figure will have them."""
        return on_first_rank(self._scores)(self.recipe.folder.eval(name))

    def _scores(self, folder: EvalFolder) -> dict[int, float]:
        samples, correct = [], []
        for id_, grades in stored_grades(folder.samples).items():
            if id_ not in self.left_out:
                samples.append(len(grades))
                correct.append(sum(grades.values()))
        return {k: float(pass_at_k(samples, correct, k).mean()) for k in (1, min(samples))}

    def conclude(self, model: str, step: int) -> Result:
        """Compares the final model, which is that of `step`, with the base."""
        recipe = changed(self.recipe, {"trained": [model], "train.steps": step}, "PassAtK")
        study = replace(plan(recipe), trained_on=lambda: self.training)
        return conclude(run_study(study).root, UNTRACKED)
