"""A trained model carries what it was trained on, so that a later evaluation can warn of leaks."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from rl.config.recipe import Recipe
from rl.console import warn
from rl.core import Problem, stable_hash
from rl.prompts import PromptFormat, choose_format
from rl.runs.files import Json, write_json
from rl.runs.layout import FORMAT, read_record, training_record
from rl.stages.evaluate import Evaluation


def _fingerprint(recipe: Recipe, text: str) -> str:
    return f"{stable_hash(recipe.task.identity(text)):016x}"


def _as_json(prompt_format: PromptFormat) -> Json:
    return asdict(prompt_format) | {"stop": list(prompt_format.stop)}


def _record_of(model: str) -> Json:
    path = training_record(Path(model))
    return read_record(path) if path.exists() else {}


def record_training(
    model: Path, recipe: Recipe, prompt_format: PromptFormat, seen: Iterable[Problem]
) -> None:
    """With what the starting model had seen, which this one has not forgotten."""
    own = {_fingerprint(recipe, text) for text in {problem.text for problem in seen}}
    problems = sorted(own.union(_record_of(recipe.start).get("problems", ())))
    about = {
        "format": FORMAT,
        "prompt": _as_json(prompt_format),
        "max_tokens": recipe.sampling.max_tokens,
    }
    if recipe.strategy.uses_tools:
        about["strategy"] = recipe.strategy.model_dump(mode="json", exclude_unset=True)
        about["tag"] = recipe.traces.tag
    write_json(training_record(model), about | {"problems": problems})


def warn_of_leaks(job: Evaluation) -> None:
    problems = job.problems[: job.recipe.eval.problems]
    seen = set(_record_of(job.model).get("problems", ()))
    if leaked := sum(_fingerprint(job.recipe, problem.text) in seen for problem in problems):
        warn(
            f"{job.model} was trained on {leaked} of these {len(problems)} problems, "
            "so its score is not a held-out one."
        )


def warn_of_other_prompt(job: Evaluation, has_chat_template: bool) -> None:
    trained_with = _record_of(job.model).get("prompt")
    if trained_with and _as_json(choose_format(job.recipe, has_chat_template)) != trained_with:
        path = training_record(Path(job.model))
        warn(f"{job.model} was trained with another prompt or stop rule, which {path} gives.")
