"""All that can be refused is refused here, before a model is loaded or a folder is touched."""

from collections.abc import Sequence

from rl.backends.choose import check_evaluation, check_rollouts
from rl.config.recipe import Recipe
from rl.config.strategy import Strategy
from rl.config.study import Study
from rl.core import UserError
from rl.launch_checks import check_launch, check_whole_groups
from rl.lessons.examples import check_file
from rl.plugins import check_arguments
from rl.ranks import on_first_rank
from rl.runs.layout import RunFolder, reward_model_folder
from rl.stages.measure import result_of
from rl.tools.functions import load_tool


def check_strategy(strategy: Strategy, made: frozenset[str] = frozenset()) -> None:
    """`made` holds the paths that stages will make."""
    if strategy.is_custom:
        check_arguments(strategy.name, "model")
    for spec in strategy.tools if strategy.name == "react" else ():
        if spec != "python":
            load_tool(spec)
    if strategy.rates and (name := strategy.reward_model) and name not in made:
        reward_model_folder(name)


def _check_run(recipe: Recipe) -> None:
    if recipe.kind == "collect":
        check_evaluation(recipe, after_training=False)
    if recipe.makes_model:
        on_first_rank(check_launch)(recipe.train)
    if recipe.kind == "grpo" and recipe.train.engine == "stock":
        on_first_rank(check_whole_groups)(recipe.train)
    if recipe.strategy.is_unfitted:
        raise UserError(
            "strategy.name is optimal, whose plan is fitted by `rlvr eval` or as an entry of "
            "budgets. Move it there, or set strategy.plan."
        )
    if recipe.reward.call and recipe.kind == "grpo" and not recipe.strategy.uses_tools:
        raise UserError("reward.call prices tools, and there are none. Set strategy.name=react.")
    for name in recipe.reward.custom:
        check_arguments(name, "response", "problem")
    if recipe.train.advantage:
        check_arguments(recipe.train.advantage, "rewards", "correct")
    if recipe.kind in ("grpo", "collect", "latent") and not recipe.task.problems("train"):
        raise UserError("The task has no training problems. Add problems, or set task.test.")


@on_first_rank
def _check_links(runs: Sequence[Recipe]) -> None:
    """What no stage makes has to be there already."""
    made = frozenset(str(path) for r in runs for path in (r.product, RunFolder.at(r.out).root))
    for run in runs:
        if run.eval.against and run.eval.against not in made:
            result_of(run.eval.against)
        for source in run.sft.data if run.kind == "sft" and not run.product.exists() else ():
            if source.path and source.path not in made:
                check_file(source.path)
        for key in ("data", "test") if run.kind == "reward-model" else ():
            if (path := getattr(run.reward_model, key)) and path not in made:
                check_file(path, f"reward_model.{key}")
        check_strategy(run.strategy, made)


def check_study(study: Study) -> None:
    check_rollouts([run for run in study.runs if run.kind == "grpo"])
    for recipe in study.runs:
        _check_run(recipe)
    _check_links([*study.runs, *study.spends])
