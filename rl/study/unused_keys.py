"""Warns of keys that are spelled rightly, and that nothing will read."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from rl.core.console import warn
from rl.core.key_rules import NEEDS, Need
from rl.core.schema import is_within
from rl.core.settings import NEW
from rl.evaluation.evidence import EVIDENCE
from rl.sampling.settings.strategy import CUSTOM, STRATEGIES, StrategyRow
from rl.study.plan import Study
from rl.study.recipes.recipe import Recipe
from rl.training.kinds import is_read

# The needs of the core's keys. Methods and evidence add theirs to `NEEDS`.
CORE_NEEDS = (
    Need("train.pass_k", "train.algorithm=pass-at-k", lambda r: r.train.algorithm == "pass-at-k"),
    Need("train.pass_rate_problems", "train.pass_rate", lambda r: r.train.pass_rate),
    Need("train.lora_alpha train.lora_modules", "train.lora", lambda r: r.train.lora),
    Need("train.clip_low train.clip_high", "train.updates above 1", lambda r: r.train.updates > 1),
    Need(
        "train.validate_problems train.validate_samples",
        "train.validate_every",
        lambda r: r.train.validate_every,
    ),
    Need("reward", "an algorithm that is no control", lambda r: not r.train.method.spurious_reward),
    Need("new", "model=new", lambda r: r.model == NEW),
    Need("openai", "eval.backend=openai", lambda r: r.eval.capabilities.needs_url),
    Need(
        "eval.fair_prompts eval.fair_temperatures eval.fair_problems",
        "eval.fair",
        lambda r: r.eval.fair,
    ),
    Need("adapters_on_base", "models to compare, as in `rlvr compare`", lambda r: r.trained),
    Need("eval.every", "a run that trains", lambda r: r.makes_model),
)


def _is_own_key(key: str, strategies: Iterable[StrategyRow]) -> bool:
    """Returns whether any of these strategies lists the dotted key among its own."""
    return any(is_within(key, [f"strategy.{own}" for own in row.keys]) for row in strategies)


def _why_unused(key: str, run: Recipe) -> str | None:
    """Returns why the key has no effect in this run, or None if it has one."""
    if not is_read(key, run.stage_kind):
        return f"the kind {run.kind} does not read it"
    is_a_strategys = _is_own_key(key, [*STRATEGIES.values(), CUSTOM])
    if is_a_strategys and not _is_own_key(key, run.strategies_used()):
        return f"the strategy {run.strategy.name} does not read it"
    for need in (*CORE_NEEDS, *NEEDS):
        if is_within(key, need.keys.split()) and not need.is_met(run):
            return f"it needs {need.what}"
    return None


def _unused(keys: Iterable[str], runs: Sequence[Recipe], where: str) -> Iterator[str]:
    """Yields a warning for each of the keys that none of the runs reads."""
    for key in keys:
        reasons = [_why_unused(key, run) for run in runs]
        if all(reasons):
            yield f"{key} has no effect{where}: {reasons[0]}."


def _in_members(study: Study) -> Iterator[str]:
    """Yields the warnings for keys that arms, stages and budgets set, at any depth."""
    recipe = study.recipe
    for name, member in study.members.items():
        keys = recipe.arms.get(name) or recipe.stages.get(name) or ()
        yield from _unused(keys, [*member.runs, *member.budget_runs], f" in {name}")
        yield from _in_members(member)
    for point in study.points:
        yield from _unused(recipe.budgets[point.line], [point.recipe], f" in {point.line}")
        # A skipped stage stands for the user's model, which is wrong for one of another size.
        stage = recipe.budgets[point.line].get("model", "")
        keys = recipe.stages.get(stage, {}) if stage not in study.members else {}
        if any(is_within(key, ["new"]) for key in keys):
            yield (
                f"The budget {point.line} tests {recipe.model} again, because the stage {stage}, "
                f"which trains a model of another size, is skipped. Name such a model with "
                f"budgets.{point.line}.model=MODEL."
            )


def warn_of_unused_keys(study: Study) -> None:
    """Warns of keys with no effect. A key at the top has one if any run below reads it."""
    at_top = _unused(study.recipe.keys_set(), [*study.runs, *study.budget_runs], "")
    for message in dict.fromkeys([*at_top, *_in_members(study)]):
        warn(message)


def warn_of_unused_overrides(recipe: Recipe, overrides: Iterable[str]) -> None:
    """Warns of overrides with no effect in `eval` and `compare`.

    The keys of the recipe's file are left alone, as that file may also serve for training.
    """
    keys = [key for key in recipe.keys_set() if is_within(key, list(overrides))]
    for message in _unused(keys, [recipe.model_copy(update={"kind": "eval"})], ""):
        warn(message)
    need_two_models = {"eval.fair"}
    for evidence in EVIDENCE.values():
        if evidence.of_pair:
            need_two_models.update(evidence.on_in_compare)
    for key in sorted(need_two_models.intersection(keys)):
        if attrgetter(key)(recipe) and not recipe.trained:
            warn(f"{key} has no effect: it needs two models to compare, as in `rlvr compare`.")
