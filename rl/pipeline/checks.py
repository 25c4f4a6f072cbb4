"""All that can be refused is refused here, before a model is loaded or a folder is touched."""

from collections.abc import Sequence

from rl.config.kinds import kind_named
from rl.config.recipe import Recipe
from rl.config.strategy import Strategy
from rl.core import UserError
from rl.evaluation.spec import result_of
from rl.pipeline.plan import Study
from rl.plugins import check_arguments
from rl.ranks import on_first_rank
from rl.results.labels import check_labels
from rl.runs.layout import reward_model_folder
from rl.runs.model_files import check_model_files
from rl.sft.data import check_file
from rl.tools.functions import load_tool
from rl.training.sharding import check_launch


def check_strategy(strategy: Strategy, made: frozenset[str] = frozenset()) -> None:
    """`made` holds the paths that stages will make."""
    if strategy.is_custom:
        check_arguments(strategy.name, "model")
    for spec in strategy.tools if strategy.name == "react" else ():
        if spec != "python":
            load_tool(spec)
    if strategy.scorer and strategy.scorer not in made:
        reward_model_folder(strategy.scorer)


@on_first_rank
def _check_links(runs: Sequence[Recipe]) -> None:
    """What no stage makes has to be there already."""
    made = frozenset(str(path) for run in runs for path in (run.product, run.folder.root))
    for run in runs:
        if run.eval.against and run.eval.against not in made:
            result_of(run.eval.against)
        for key in () if run.product.exists() else run.stage_kind.inputs:
            for path in set(run.paths(key)) - made:
                check_file(path, key)
        check_strategy(run.strategy, made)


@on_first_rank
def _check_models(runs: Sequence[Recipe]) -> None:
    """Or damaged weights would pass for new ones, and their samples be set aside."""
    trained = [run for run in runs if run.makes_model]
    for model in dict.fromkeys(str(each) for run in trained for each in (run.start, run.product)):
        check_model_files(model)


def _labelled_models(study: Study) -> int:
    """Seeds are one model."""
    members = [member for member in study.members.values() if member.compared]
    if study.members_are == "seeds" and members:
        return _labelled_models(members[0])
    return 1 + (len(members) if study.members else len(study.compared))


def check_study(study: Study, all_studies: Sequence[Study]) -> None:
    """`all_studies` are those that will run: its own, and its benchmarks'."""
    if labels := study.recipe.report.labels:
        check_labels(labels, _labelled_models(study), "report.labels")
    runs = [run for each in all_studies for run in each.runs]
    for run in runs:
        if run.makes_model:
            on_first_rank(check_launch)(run.train)
        if run.strategy.is_unfitted:
            raise UserError(
                "strategy.name is optimal, whose plan is fitted by `rlvr eval` or as an entry of "
                "budgets. Move it there, or set strategy.plan."
            )
    for name in dict.fromkeys(run.kind for run in runs):
        kind_named(name).check([run for run in runs if run.kind == name])
    _check_links([*runs, *study.budget_runs])
    _check_models(runs)
