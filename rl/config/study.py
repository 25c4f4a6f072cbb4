"""A recipe with arms, seeds or stages is a study: each member is a recipe, in a subfolder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from rl.config.overrides import overridden
from rl.config.recipe import BASE, NEW, SOLVERS, Recipe
from rl.core import UserError, stable_hash
from rl.runs.layout import RunFolder
from rl.schema import explain, suggest

SWEPT = tuple(
    f"strategy.{key}"
    for key in ("samples", "max_thinking", "min_thinking", "waits", "tokens", "depth", "steps")
)


@dataclass(frozen=True)
class Point:
    """One entry of `budgets`, at one value of its list."""

    line: str
    setting: str
    recipe: Recipe


@dataclass(frozen=True)
class Study:
    """With no members, it is a single run."""

    recipe: Recipe
    members: Mapping[str, "Study"]
    members_are: Literal["arms", "seeds", "stages"] | None = None
    needs: frozenset[str] = frozenset()  # a stage's earlier stages, whose results it uses
    points: tuple[Point, ...] = ()

    @property
    def runs(self) -> list[Recipe]:
        return [run for member in self.members.values() for run in member.runs] or [self.recipe]

    @property
    def compared(self) -> list[Recipe]:
        """The runs that end in a verdict."""
        return [run for run in self.runs if run.trains or (run.kind == "eval" and run.eval.against)]

    @property
    def spends(self) -> list[Recipe]:
        """Those of all points, at any depth."""
        below = (recipe for member in self.members.values() for recipe in member.spends)
        return [*below, *(point.recipe for point in self.points)]

    @property
    def has_report(self) -> bool:
        rates = any(run.kind == "reward-model" for run in self.runs)
        return bool(self.compared or self.spends or rates)


def _changed(recipe: Recipe, changes: Mapping[str, Any], origin: str) -> Recipe:
    touched = {key.partition(".")[0] for key in changes}
    # Only what was set, so that an arm's algorithm brings its own presets.
    given = recipe.model_dump(include=touched, exclude_unset=True)
    # The rest is shared as it is, and so a task loads its problems once.
    kept = {key: getattr(recipe, key) for key in recipe.model_fields_set - touched}
    try:
        return Recipe.model_validate(kept | overridden(given, changes))
    except ValidationError as error:
        raise UserError(explain(error, lambda _: origin)) from None


def _linked(
    recipe: Recipe, changes: Mapping[str, Any], earlier: Mapping[str, Study], origin: str
) -> tuple[Recipe, frozenset[str]]:
    """With each name of an earlier stage turned into the path of what that makes, and the names."""
    trained = [other for other, study in earlier.items() if study.recipe.trains]
    start = {"model": trained[-1] if trained else BASE}
    own = _changed(recipe, {**start, **changes, "stages": {}, "budgets": {}}, origin)
    left_out, needs = recipe.stages.keys() - _kept_stages(recipe), set()

    def resolved(key: str, value: Any, kinds: tuple[str, ...], part: str) -> Any:
        if value not in recipe.stages:
            return value
        if value in left_out and key in ("model", "eval.against"):
            return BASE if key == "model" else None
        fitting = [other for other in earlier if earlier[other].recipe.kind in kinds]
        if value not in fitting:
            raise UserError(
                f"{origin}: {key} is {value}, which is no earlier stage of kind "
                f"{' or '.join(kinds)}. {suggest('', fitting) if fitting else 'Add one before it.'}"
            )
        needs.add(value)
        return str(getattr(RunFolder.at(f"{recipe.out}/{value}"), part))

    def section(key: str, kinds: tuple[str, ...], part: str) -> Any:
        name, _, inner = key.partition(".")
        given = getattr(own, name)
        value = getattr(given, inner)
        return (
            given.model_copy(update={inner: resolved(key, value, kinds, part)}) if value else given
        )

    model = resolved("model", own.model, SOLVERS, "model")
    paths = {
        "model": recipe.model if model == BASE else model,
        "eval": section("eval.against", (*SOLVERS, "eval"), "root"),
    }
    if own.strategy.rates:
        paths["strategy"] = section("strategy.reward_model", ("reward-model",), "model")
    if own.kind == "reward-model":
        paths["reward_model"] = section("reward_model.data", ("collect",), "data")
    if own.kind == "sft":
        data = tuple(
            each.model_copy(update={"path": resolved("sft.data", each.path, ("collect",), "data")})
            for each in own.sft.data
        )
        paths["sft"] = own.sft.model_copy(update={"data": data})
    return own.model_copy(update=paths), frozenset(needs)


def _kept_stages(recipe: Recipe) -> list[str]:
    def is_kept(name: str) -> bool:
        flag = {key: value for key, value in recipe.stages[name].items() if key == "if_new"}
        return recipe.model == NEW or not _changed(recipe, flag, f"The stage {name}").if_new

    return list(filter(is_kept, recipe.stages))


def _stage(recipe: Recipe, name: str, earlier: Mapping[str, Study]) -> Study:
    # With one seed, each round would draw the samples of the one before.
    seed = stable_hash(recipe.seed, name) % 2**31
    changes = {"seed": seed, **recipe.stages[name], "out": str(Path(recipe.out, name))}
    stage, needs = _linked(recipe, changes, earlier, f"The stage {name}")
    return replace(_run(stage), needs=needs)


def _points(recipe: Recipe, stages: Mapping[str, Study]) -> Iterator[Point]:
    start = {"model": str(recipe.product)} if recipe.trains and not recipe.stages else {}
    for line, keys in recipe.budgets.items():
        origin = f"The budget {line}"
        swept = [key for key in SWEPT if isinstance(keys.get(key), list)]
        if len(swept) > 1 or (swept and not keys[swept[0]]):
            raise UserError(
                f"{origin}: one key takes a list, which cannot be empty. Fix {swept[-1]}."
            )
        for setting in [{key: value} for key in swept for value in keys[key]] or [{}]:
            own, _ = _linked(recipe, {**start, **keys, **setting, "kind": "eval"}, stages, origin)
            label = "".join(f"{key.partition('.')[2]} {value}" for key, value in setting.items())
            yield Point(line, label, _run(own).recipe)


def _run(recipe: Recipe) -> Study:
    if recipe.kind == "latent" and (recipe.train.lora or recipe.train.sharding != "ddp"):
        raise UserError(
            f"{recipe.out}: a latent model is small, and is trained whole on each rank. "
            "Unset train.lora and train.sharding."
        )
    if recipe.model == NEW and (recipe.kind in ("grpo", "collect", "eval") or recipe.train.lora):
        raise UserError(
            f"{recipe.out}: model is {NEW}, and random weights have to be taught first. "
            "Begin with a run or stage of kind sft, with no train.lora."
        )
    if recipe.kind == "reward-model" and not recipe.reward_model.data:
        raise UserError(
            f"{recipe.out}: reward_model.data is missing. Set it to a file of solutions, or to a "
            "collect stage with collect.correct=false."
        )
    return Study(recipe, {})


def plan(recipe: Recipe) -> Study:
    def member(name: str, changes: Mapping[str, Any]) -> Study:
        place = {"out": str(Path(recipe.out, name))}
        return plan(_changed(recipe, {**changes, **place}, f"The arm {name}"))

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
    if recipe.kind == "eval" and not points:
        raise UserError("kind is eval, which is for a stage. For one model, use `rlvr eval`.")
    return replace(_run(recipe), points=points)
