"""All that can be refused is refused here, before a model is loaded or a folder is touched."""

from collections.abc import Iterable, Sequence

from rl.core.plugins import check_arguments
from rl.core.ranks import on_first_rank
from rl.core.settings import NEW
from rl.core.store.layout import reward_model_folder
from rl.core.store.model_files import check_model_files
from rl.core.types import Problem, UserError
from rl.evaluation.leaks import trained_on
from rl.evaluation.spec import EvalSpec, result_of
from rl.sampling.backends.adapters import is_available
from rl.sampling.backends.checkpoints import check_model
from rl.sampling.settings.strategy import Strategy
from rl.study.benchmarks import studies_in
from rl.study.checkpoints import validations_of
from rl.study.plan import Study
from rl.study.recipes.recipe import Recipe
from rl.study.resume import has_work
from rl.training.kinds import KINDS
from rl.training.sft.data import check_file
from rl.training.sharding import check_launch
from rl.verdict.readers.labels import check_labels


def _paths_made(runs: Sequence[Recipe]) -> set[str]:
    """Returns the paths of the runs' products and folders, which need not exist yet."""
    made = set()
    for run in runs:
        made.add(str(run.product))
        made.add(str(run.folder.root))
    return made


def check_strategy(strategy: Strategy, made: frozenset[str] = frozenset()) -> None:
    """Refuses a strategy that cannot run. `made` holds the paths that stages will make."""
    if strategy.is_custom:
        check_arguments(strategy.name, "model")
    if strategy.row.check:
        strategy.row.check(strategy)
    if strategy.scorer and strategy.scorer not in made:
        reward_model_folder(strategy.scorer)


@on_first_rank
def _check_links(runs: Sequence[Recipe]) -> None:
    """Refuses a run that names a file or a result which is missing, and which no stage makes."""
    made = frozenset(_paths_made(runs))
    for run in runs:
        if run.eval.against and run.eval.against not in made:
            result_of(run.eval.against)
        if not run.product.exists():  # a finished stage no longer needs its inputs
            for key in run.stage_kind.inputs:
                for path in set(run.paths(key)) - made:
                    check_file(path, key)
        check_strategy(run.strategy, made)


def _models_loaded(run: Recipe) -> list[str]:
    """Lists the models that a run loads, other than those in `trained`."""
    is_served = not run.eval.capabilities.holds_weights and not run.makes_model
    models = [] if is_served or run.model == NEW else [run.model]
    for key in run.stage_kind.models:
        models += run.paths(key)
    return models


@on_first_rank
def _check_models(runs: Sequence[Recipe]) -> None:
    """Refuses a broken model now, so that it is not found after the others were sampled."""
    # Damaged weights would pass for new ones, and their samples be set aside.
    for run in runs:
        if run.makes_model:
            check_model_files(run.start)
            check_model_files(str(run.product))
    made = _paths_made(runs) | {str(run.folder.start) for run in runs}
    checked = set(made)
    for run in runs:
        models = _models_loaded(run)
        if run.strategy.scorer and run.strategy.scorer not in made:
            models.append(str(reward_model_folder(run.strategy.scorer)))
        compared = run.compared_models if run.eval.capabilities.holds_weights else ()
        for model in (*models, *compared):
            # Work that is finished can be reported on after its models have gone.
            if model in checked or (has_work(run.folder) and not is_available(model)):
                continue
            checked.add(model)
            if model in compared:
                check_model(model, run.model, put_on_base=run.adapters_on_base)
            else:
                check_model(model)


@on_first_rank
def _check_lora_modules(runs: Sequence[Recipe]) -> None:
    """A model that a stage has yet to make has the layers of the one that it is made from."""
    origins: dict[str, Recipe] = {}
    for run in runs:
        origin = origins.get(run.model, run)
        if run.product.exists():
            continue
        origins[str(run.product)] = origin
        if run.makes_model and run.train.lora and run.train.lora_modules:
            from rl.study.empty_model import empty_model
            from rl.training.lora import check_lora_modules

            check_lora_modules(empty_model(origin), run.train)


@on_first_rank
def refuse_if_all_trained_on(runs: Iterable[Recipe]) -> None:
    """Refuses to train a model if no problem would be left for its verdict."""
    for run in runs:
        if not run.trains or run.product.exists() or run.folder.checkpoint_steps():
            continue
        spec = EvalSpec.of(run, "base")
        training: list[Problem] = []
        is_sft = "sft.data" in run.stage_kind.inputs
        uses_task = not is_sft or any(not (each.path or each.task) for each in run.sft.data)
        if uses_task and spec.grader is not run.task:  # one source's splits are apart already
            training += run.task.problems("train")
        tested = spec.problems[: spec.max_problems]
        if len(trained_on(spec, tested, training)) == len(tested):
            raise UserError(
                f"All {len(tested)} {spec.split} problems are copies or near copies of problems "
                f"that the model of {run.out} has been or would be trained on, so none is left "
                f"for a verdict. Name other problems in task.{spec.split}."
            )


def _labelled_models(study: Study) -> int:
    """Counts the models that `report.labels` must name. All seeds of a model count as one."""
    members = [member for member in study.members.values() if member.compared]
    if study.members_are == "seeds" and members:
        return _labelled_models(members[0])
    return 1 + (len(members) if study.members else len(study.compared))


def check_study(study: Study, all_studies: Sequence[Study]) -> None:
    """Refuses a study that cannot run. `all_studies` are its own and its benchmarks'."""
    if study.recipe.report.labels:
        check_labels(study.recipe.report.labels, _labelled_models(study), "report.labels")
    runs: list[Recipe] = []
    for each in all_studies:
        runs.extend(each.runs)
    for run in runs:
        if run.makes_model:
            on_first_rank(check_launch)(run.train)
        if run.strategy.is_unfitted:
            raise UserError(
                f"strategy.name is {run.strategy.name}, whose plan is fitted by `rlvr eval` or as "
                "an entry of budgets. Move it there, or take the keys of a fitted.yaml."
            )
    for name in dict.fromkeys(run.kind for run in runs):
        KINDS[name].check([run.stage_settings for run in runs if run.kind == name])
    _check_links([*runs, *study.budget_runs])
    _check_models([*runs, *study.budget_runs])
    if study.recipe.checkpoints:
        validations_of(studies_in(study))
    _check_lora_modules(runs)
