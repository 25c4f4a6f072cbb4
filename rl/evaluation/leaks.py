"""A trained model carries what it was trained on, so that a later evaluation can warn of leaks."""

from collections.abc import Iterable
from pathlib import Path

from rl.config.recipe import Recipe
from rl.console import warn
from rl.core import Problem, stable_hash
from rl.evaluation.spec import EvalSpec
from rl.prompts import PromptFormat, choose_format
from rl.runs.files import Json, write_json
from rl.runs.layout import FORMAT, training_record
from rl.runs.records import stored_record
from rl.tasks.near_copies import near_copies

SHOWN = 200  # characters of a problem


def _fingerprint(identity: str) -> str:
    return f"{stable_hash(identity):016x}"


def _as_json(prompt: PromptFormat) -> Json:
    texts = {"style": prompt.style, "template": prompt.template, "system": prompt.system}
    return texts | {"stop": list(prompt.stop)}


def _record_of(model: str) -> Json:
    return stored_record(training_record(Path(model)))


def record_training(
    model: Path, recipe: Recipe, has_chat_template: bool, seen: Iterable[Problem]
) -> None:
    """With what the starting model had seen, which this one has not forgotten."""
    distinct = {problem.text: problem for problem in seen}.values()
    own = {_fingerprint(each) for problem in distinct for each in recipe.task.identities(problem)}
    problems = sorted(own.union(_record_of(recipe.start).get("problems", ())))
    prompt = _as_json(choose_format(recipe, has_chat_template))
    about = {"format": FORMAT, "prompt": prompt, "max_tokens": recipe.sampling.max_tokens}
    if recipe.strategy.uses_tools:
        about["strategy"] = recipe.strategy.model_dump(mode="json", exclude_unset=True)
        about["tag"] = recipe.traces.tag
    write_json(training_record(model), about | {"problems": problems})


def warn_of_leaks(spec: EvalSpec) -> list[str]:
    """Returns the warning too, for the report."""
    problems = spec.problems[: spec.max_problems]
    seen = set(_record_of(spec.model).get("problems", ()))
    identities = (spec.task.identity(problem.user_text) for problem in problems)
    if not (leaked := sum(_fingerprint(identity) in seen for identity in identities)):
        return []
    warn(
        message := f"{spec.model} was trained on {leaked} of these {len(problems)} problems, "
        "so its score is not a held-out one."
    )
    return [message]


def near_copy_warnings(spec: EvalSpec, training: Iterable[Problem]) -> list[str]:
    """Generated problems all follow a template, and their splits are disjoint by construction."""
    if spec.grader.is_generated:
        return []
    problems, training = spec.problems[: spec.max_problems], list(training)
    if not (found := near_copies(problems, training)):
        return []
    questions = {problem.text: problem.user_text for problem in (*problems, *training)}
    test, trained = (questions[text] for text in next(iter(found.items())))
    return [
        f"{len(found)} of {len(problems)} test problems are copies or near copies of "
        f"training problems, so a gain on them may be memorised. For example, {test[:SHOWN]!r} is "
        f"like {trained[:SHOWN]!r}. Remove one of each pair, or name other problems in task.test."
    ]


def warn_of_other_prompt(spec: EvalSpec, has_chat_template: bool) -> None:
    trained_with = _record_of(spec.model).get("prompt")
    if trained_with and _as_json(choose_format(spec, has_chat_template)) != trained_with:
        path = training_record(Path(spec.model))
        warn(f"{spec.model} was trained with another prompt or stop rule, which {path} gives.")
