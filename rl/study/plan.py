"""A recipe with arms, seeds, stages or models is a study: each member has its own subfolder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from rl.core.schema import explain, suggest
from rl.core.settings import NEW
from rl.core.store.layout import RESERVED_NAMES
from rl.core.types import Problem, UserError, stable_hash
from rl.evaluation.budgets import BUDGET_MEASURES, BudgetRun
from rl.evaluation.checks import check_scoring
from rl.sampling.settings.strategy import swept_keys
from rl.study.recipes.benchmarks import folder_name
from rl.study.recipes.limits import check_counts
from rl.study.recipes.overrides import overridden
from rl.study.recipes.recipe import BASE, Recipe
from rl.training.kinds import KINDS, Product
from rl.training.other_trainers import our_key

ONE_RUN: dict[str, Any] = {"stages": {}, "budgets": {}, "benchmarks": {}}
NO_TRAINING = {"kind": "eval", "arms": {}, "seeds": (), "stages": {}, "budgets": {}}


@dataclass(frozen=True)
class Study:
    """A recipe with the members that it expands to. With no members, it is a single run."""

    recipe: Recipe
    members: Mapping[str, "Study"] = field(default_factory=dict)
    members_are: Literal["arms", "seeds", "stages", "models"] | None = None
    needs: frozenset[str] = frozenset()  # a stage's earlier stages, whose results it uses
    points: tuple[BudgetRun[Recipe], ...] = ()
    depth: int = 0  # of a benchmark's folder, below the run whose models it tests
    trained_on: Callable[[], Sequence[Problem]] | None = None  # for a benchmark's models

    @property
    def runs(self) -> list[Recipe]:
        if not self.members:
            return [self.recipe]
        runs = []
        for member in self.members.values():
            runs.extend(member.runs)
        return runs

    @property
    def arms_and_seeds(self) -> list[Recipe]:
        """The recipe of each seed of each arm, with any stages not yet taken apart."""
        recipes = []
        if self.members_are in ("arms", "seeds"):
            for member in self.members.values():
                recipes.extend(member.arms_and_seeds or [member.recipe])
        return recipes

    @property
    def compared(self) -> list[Recipe]:
        """The runs that end in a verdict."""
        compared = []
        for run in self.runs:
            if run.trains or (run.makes == "evaluation" and (run.eval.against or run.trained)):
                compared.append(run)
        return compared

    @property
    def budget_runs(self) -> list[Recipe]:
        """The recipes of all points of `budgets`, in this study and in its members."""
        runs = []
        for member in self.members.values():
            runs.extend(member.budget_runs)
        runs.extend(point.recipe for point in self.points)
        return runs

    @property
    def has_report(self) -> bool:
        has_reward_model = any(run.makes == "reward model" for run in self.runs)
        return bool(self.compared or self.budget_runs or has_reward_model)


def changed(recipe: Recipe, changes: Mapping[str, Any], origin: str) -> Recipe:
    """Returns the recipe with these dotted keys changed. An error names `origin` as its source."""
    touched = {key.partition(".")[0] for key in changes}
    # Only what was set, so that an arm's algorithm brings its own presets.
    given = recipe.model_dump(include=touched, exclude_unset=True)
    # The rest is shared as it is, and so a task loads its problems once.
    kept = {key: getattr(recipe, key) for key in recipe.model_fields_set - touched}
    try:
        result = Recipe.model_validate(kept | overridden(given, changes))
    except ValidationError as error:
        raise UserError(explain(error, lambda _: origin, our_key)) from None
    check_counts(result, lambda _: origin)
    return result


def _linked(
    recipe: Recipe, changes: Mapping[str, Any], earlier: Mapping[str, Study], origin: str
) -> Study:
    """Returns a run in which each name of an earlier stage is the path of what that makes."""
    trained = [other for other, study in earlier.items() if study.recipe.trains]
    start = {"model": trained[-1] if trained else BASE}
    run = changed(recipe, {**start, **changes, **ONE_RUN}, origin)
    left_out = recipe.stages.keys() - _kept_stages(recipe)
    needs = set()
    scorers = ["strategy.reward_model"] if run.strategy.scorer else []
    # The keys that may name a stage, each with what such a stage has to make.
    links: dict[str, tuple[Product, ...]] = {
        "model": ("policy",),
        "eval.against": ("policy", "evaluation"),
        **dict.fromkeys(run.stage_kind.models, ("policy",)),
        **dict.fromkeys(scorers, ("reward model",)),
        **dict.fromkeys(run.stage_kind.inputs, ("data",)),
    }

    def resolved(key: str, name: str) -> str | None:
        if key in ("model", *run.stage_kind.models) and (name == BASE or name in left_out):
            return recipe.model
        if key == "eval.against" and name in left_out:
            return None
        if name not in recipe.stages:
            return name
        fitting = [other for other in earlier if earlier[other].recipe.makes in links[key]]
        if name not in fitting:
            kinds = " or ".join(kind for kind in KINDS if KINDS[kind].makes in links[key])
            raise UserError(
                f"{origin}: {key} is {name}, which is no earlier stage of kind {kinds}. "
                + (suggest("", fitting) if fitting else "Add one before it.")
            )
        needs.add(name)
        stage = earlier[name].recipe
        return str(stage.folder.root if key == "eval.against" else stage.product)

    return Study(_validated(run.with_paths(links, resolved)), needs=frozenset(needs))


def _kept_stages(recipe: Recipe) -> list[str]:
    """Lists the stages that run. Those with `if_new` are skipped for a pretrained model."""
    kept = []
    for name, keys in recipe.stages.items():
        flag = {"if_new": keys["if_new"]} if "if_new" in keys else {}
        # The flag may still be text, which only the recipe's model can read.
        if recipe.model == NEW or not changed(recipe, flag, f"The stage {name}").if_new:
            kept.append(name)
    return kept


def _stage(recipe: Recipe, name: str, earlier: Mapping[str, Study]) -> Study:
    # With one seed, each round would draw the samples of the one before.
    seed = stable_hash(recipe.seed, name) % 2**31
    changes = {"seed": seed, **recipe.stages[name], "out": str(Path(recipe.out, name))}
    return _linked(recipe, changes, earlier, f"The stage {name}")


def _sweep(keys: Mapping[str, Any], origin: str) -> list[tuple[str, dict[str, Any]]]:
    """Lists the points of one entry of `budgets`, each as its label and the key that it sets."""
    swept = [key for key in swept_keys() if isinstance(keys.get(key), list)]
    if not swept:
        return [("", {})]
    key = swept[-1]
    if len(swept) > 1 or not keys[key]:
        raise UserError(f"{origin}: one key takes a list, which cannot be empty. Fix {key}.")
    return [(f"{key.partition('.')[2]} {value}", {key: value}) for value in keys[key]]


def _points(recipe: Recipe, stages: Mapping[str, Study]) -> Iterator[BudgetRun[Recipe]]:
    """Yields the run's extra evaluations, each under the keys of one entry of `budgets`."""
    if recipe.budgets and not BUDGET_MEASURES:
        raise UserError("budgets is set, and no method here measures them. Remove it.")
    start = {"model": str(recipe.product)} if recipe.trains and not recipe.stages else {}
    for line, keys in recipe.budgets.items():
        origin = f"The budget {line}"
        for label, setting in _sweep(keys, origin):
            point = _linked(recipe, {**start, **keys, **setting, "kind": "eval"}, stages, origin)
            yield BudgetRun(line, label, point.recipe)


def _validated(run: Recipe) -> Recipe:
    """Returns the run, after refusing settings that its kind of stage cannot work with."""
    run.stage_kind.validate(run.stage_settings)
    if run.makes != "data":
        check_scoring(run, run.stage_kind.model_type)
    if run.model == NEW and (run.train.lora or not run.stage_kind.new_model):
        raise UserError(
            f"{run.out}: model is {NEW}, and random weights have to be trained on examples first. "
            "Begin with a run or stage of kind sft, with no train.lora."
        )
    return run


def _member(recipe: Recipe, name: str, changes: Mapping[str, Any]) -> Study:
    place = {"out": str(Path(recipe.out, name)), "benchmarks": {}}
    return plan(changed(recipe, {**changes, **place}, f"The arm {name}"))


def _comparison(recipe: Recipe) -> Study:
    """Returns the study that compares finished models.

    The recipe may be one that trains, and then only its evaluation is taken.
    """
    if recipe.eval.against:
        raise UserError("eval.against cannot be set in a comparison, whose base is `model`.")
    recipe = _validated(recipe.model_copy(update=NO_TRAINING))
    if len(recipe.trained) == 1:
        return Study(recipe)
    models = {}
    for model in recipe.trained:
        # The slash makes `folder_name` add a hash, and so avoid the reserved name.
        name = f"{model}/" if model.lower() in RESERVED_NAMES else model
        models[folder_name(name)] = model
    if len(models) < len(recipe.trained):
        raise UserError("One trained model is given twice. Name each once.")
    members = {name: _member(recipe, name, {"trained": [model]}) for name, model in models.items()}
    return Study(recipe, members, "models")


def plan(recipe: Recipe) -> Study:
    """Expands a recipe's models, arms, seeds or stages into a study."""
    if recipe.model == NEW and "fair" not in recipe.eval.model_fields_set:
        # A model that we train from scratch knows no other prompts than those that we teach it.
        recipe = changed(recipe, {"eval.fair": False}, "The recipe")
    member = partial(_member, recipe)
    if recipe.checkpoints and len(recipe.trained) != 1:
        raise UserError("checkpoints is set by `rlvr compare BASE FOLDER`. Remove the key.")
    if recipe.trained:
        return _comparison(recipe)
    if recipe.arms:
        arms = {name: member(name, keys | {"arms": {}}) for name, keys in recipe.arms.items()}
        return Study(recipe, arms, "arms")
    if recipe.seeds:
        seeds = {f"seed-{n}": member(f"seed-{n}", {"seed": n, "seeds": ()}) for n in recipe.seeds}
        return Study(recipe, seeds, "seeds")
    stages: dict[str, Study] = {}
    for name in _kept_stages(recipe):
        stages[name] = _stage(recipe, name, stages)
    points = tuple(_points(recipe, stages))
    if stages:
        return Study(recipe, stages, "stages", points=points)
    if recipe.stages:  # all are left out
        recipe = recipe.model_copy(update={"kind": "eval"})
    if recipe.makes == "evaluation" and not points:
        raise UserError("kind is eval, which is for a stage. For one model, use `rlvr eval`.")
    return Study(_validated(recipe), points=points)
