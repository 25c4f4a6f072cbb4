"""Which changes a run folder can take: a key or an input may change until work depends on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl.core.console import warn
from rl.core.plugins import code_digest
from rl.core.schema import is_within
from rl.core.store.digests import file_digests, model_digests
from rl.core.store.layout import RunFolder
from rl.core.store.records import Changes, describe_differences
from rl.core.types import Problem, Split, UserError, stable_hash
from rl.evaluation.spec import changes_samples, reported_problems
from rl.sampling.settings.strategy import STRATEGIES
from rl.study.recipes.recipe import Recipe
from rl.tasks.tables.folders import data_files
from rl.training.kinds import is_read

# These leave a model or a data set as it is. Members and budget points have their own records.
FREE_KEYS = (
    *("out", "arms", "stages", "budgets", "if_new", "serve", "report", "wandb", "controls", "eval"),
    *("train.save_every", "train.sharding", "train.batch_tokens", "sampling.batch_tokens"),
    *("train.activation_checkpointing", "benchmarks"),
    "adapters_on_base",
    *("openai", "vllm.url", "vllm.memory", "vllm.tensor_parallel", "vllm.timeout"),
)
TRAINING_KEYS = ("train", "reward", "sft", "traces", "reward_model", "interpolate")
FILTERS = ("keep", "correct", "readable", "sound", "revisions", "hint")  # of `collect`


@dataclass(frozen=True)
class Progress:
    """What a folder holds."""

    trained: bool
    evaluated: bool
    collected: bool

    @classmethod
    def of(cls, run: RunFolder) -> "Progress":
        trained = bool(run.checkpoint_steps()) or run.model.exists()
        return cls(trained, *(run.eval(name).samples.exists() for name in ("base", "collect")))

    @property
    def has_begun_product(self) -> bool:
        return self.trained or self.collected

    def __bool__(self) -> bool:
        return self.has_begun_product or self.evaluated


def problem_digests(recipe: Recipe) -> dict[Split, str]:
    training = () if recipe.trained else recipe.task.problems("train")
    split = recipe.eval.split
    tested = reported_problems(recipe) if recipe.trained else recipe.task.problems(split)
    splits: dict[Split, Sequence[Problem]] = {"train": training, split: tested}
    reads_solutions = "sft.data" in recipe.stage_kind.inputs or recipe.prompt.shots > 0

    def facts(problem: Problem) -> tuple[str, ...]:
        return problem.id, problem.text, problem.gold, *[problem.solution] * reads_solutions

    return {
        split: f"{stable_hash(list(map(facts, problems))):016x}"
        for split, problems in splits.items()
    }


def input_digests(recipe: Recipe) -> dict[str, str]:
    """Of the local files that a run starts from, by the key that names them."""
    inputs = recipe.stage_kind.inputs
    files = {
        key: [file for path in recipe.paths(key) for file in data_files(Path(path).expanduser())]
        for key in inputs
    }
    return model_digests(recipe.model, recipe.strategy.scorer) | file_digests(files)


def _graders(task: Any) -> Iterator[str]:
    if isinstance(task, dict) and task.get("grader"):
        yield task["grader"]
    for part in task.values() if isinstance(task, dict) else task:
        if isinstance(part, dict | list):
            yield from _graders(part)


def code_digests(recipe: Recipe, earlier: dict[str, str]) -> dict[str, str]:
    """Of the user's functions, as first seen. A task's is left out, as its problems are compared.

    An edit gets no refusal, or a function that crashed in mid-run could never be fixed.
    """
    named = [*recipe.reward.custom, recipe.train.advantage, *recipe.strategy.user_code()]
    named += _graders(recipe.task.model_dump(mode="json"))
    now = {spec: digest for spec in named if spec and ":" in spec and (digest := code_digest(spec))}
    if edited := [spec for spec, digest in now.items() if earlier.get(spec, digest) != digest]:
        warn(
            f"The code of {' and '.join(edited)} has changed since {recipe.folder.root} was "
            "started, and the work so far is kept. If the function now gives other values, set "
            "out to a new folder."
        )
    return now | earlier


def refuse_changed_inputs(recipe: Recipe, old: dict[str, str]) -> None:
    progress, new = Progress.of(recipe.folder), input_digests(recipe)
    for key, digest in old.items():
        used = progress.trained if key in recipe.stage_kind.inputs else bool(progress)
        if used and new.get(key, digest) != digest:
            raise UserError(
                f"What {key} names has changed since {recipe.folder.root} was started. "
                "Restore it, or delete that folder to do its work again."
            )


def refuse_changed_problems(run: RunFolder, old: dict[str, str], new: dict[Split, str]) -> None:
    progress = Progress.of(run)
    uses = progress.has_begun_product, progress.evaluated
    for (split, digest), used in zip(new.items(), uses, strict=True):
        if used and old.get(split, digest) != digest:
            raise UserError(
                f"The {split} problems have changed since {run.root} was started. "
                "Restore them, or set out to a new folder."
            )


def _can_train_on(old: int, new: int, recipe: Recipe) -> bool:
    saved = recipe.folder.checkpoint_steps()
    is_resumable = old in saved or not recipe.folder.model.exists()
    counts_epochs = recipe.sft.epochs and is_read("sft.epochs", recipe.stage_kind)
    goes_on = bool(saved) and new > saved[-1] and not counts_epochs
    return is_resumable and goes_on and recipe.train.schedule == "constant"


def _changes_product(key: str, old: Any, new: Any, recipe: Recipe, progress: Progress) -> bool:
    section, _, name = key.partition(".")
    if is_within(key, FREE_KEYS) or not is_read(key, recipe.stage_kind):
        return False
    if key == "trained":  # each of several models has a folder of its own
        is_swapped = len(old) == len(new) == 1 and recipe.folder.eval("trained").samples.exists()
        return is_swapped or not (old and new)
    if section == "traces" and changes_samples(key, old, new, recipe):
        return True
    if section in TRAINING_KEYS:
        return progress.trained and not (key == "train.steps" and _can_train_on(old, new, recipe))
    if section == "collect":
        is_later = name in FILTERS or (name == "samples" and new > old)
        return progress.collected and not (is_later and not recipe.folder.data.exists())
    if section == "strategy":  # tools are part of the policy
        used_tools = name == "name" and old in STRATEGIES and STRATEGIES[old].uses_tools
        return progress.collected or recipe.strategy.uses_tools or used_tools
    return not (key == "seeds" and (recipe.arms or (old and new)))


def refuse_changed_keys(changes: Changes, recipe: Recipe, is_built_on: bool) -> None:
    """`is_built_on` says that a later stage has used this one's model."""
    progress = Progress.of(recipe.folder)
    refused = {
        key: values
        for key, values in changes.items()
        if (progress and _changes_product(key, *values, recipe, progress))
        or (progress.evaluated and changes_samples(key, *values, recipe))
        or (is_built_on and key == "train.steps" and recipe.makes_model)
    }
    if refused:
        raise UserError(
            f"{recipe.folder.root} holds a run of another recipe:{describe_differences(refused)}\n"
            "Set out to a new folder, or put these keys back."
        )
