"""The stage kind `grpo`."""

from collections.abc import Sequence
from functools import partial

from rl.core.plugins import check_arguments, check_scorer
from rl.core.ranks import on_first_rank
from rl.core.types import UserError
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.spec import check_training_problems
from rl.sampling.backends.choose import check_rollouts
from rl.study.kinds import Kind
from rl.study.recipes.recipe import Recipe
from rl.training.grpo.problems import chosen_problems
from rl.training.grpo.trl_options import trl_options
from rl.training.sharding import check_whole_groups


def check_extensions(run: Recipe) -> None:
    """The user's functions and TRL options, which do not depend on the machine or its ranks."""
    trl_options(run.train)
    for name in run.reward.custom:
        check_scorer(name)
    if run.train.advantage:
        check_arguments(run.train.advantage, "rewards", "correct")


def _check(runs: Sequence[Recipe]) -> None:
    check_rollouts(runs)
    for run in runs:
        if run.train.engine == "stock":
            on_first_rank(check_whole_groups)(run.train)
        if run.reward.call and not run.strategy.uses_tools:
            raise UserError(
                "reward.call prices tools, and there are none. Set strategy.name=react."
            )
        check_extensions(run)
    check_training_problems(runs)


def _make(recipe: Recipe, evaluator: Evaluator) -> None:
    from rl.training.grpo.setup import prepare
    from rl.training.loop import train_model

    train_model(recipe, partial(prepare, chosen_problems(recipe, evaluator)), evaluator.tracker)


# The base's samples show early whether RL has a chance.
GRPO = Kind(
    "policy",
    _make,
    reads=("train", "reward"),
    models=("train.teacher",),
    check=_check,
    base_first=True,
)
