"""Files of solutions in steps: responses, or rated steps as PRM800K and TRL have them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from typing import Any

from rl.core.console import plural, warn
from rl.core.streams import split_steps
from rl.core.types import Problem, UserError
from rl.methods.reward_models.settings import RewardModelSettings
from rl.tasks.conversations import Unusable, messages_in, read_conversation, transcript
from rl.tasks.layouts import normalised, read_bare_gold, read_gold
from rl.tasks.table import read_usable
from rl.tasks.tables import Row, read_data
from rl.tasks.tables.folders import training_split
from rl.tasks.tables.rows import as_text, unflattened
from rl.training.sft.held_out import HeldOut

Rated = tuple[str, list[str], list[bool]]  # the problem, its steps, and which of them hold
# In the flat form 0 is false, and not PRM800K's neutral. An empty label leaves a step unrated.
FLAT_RATINGS = {"true": 1, "1": 1, "+": 1, "false": -1, "0": -1, "-1": -1, "-": -1, "": None}
COLUMNS = {
    "problem": ("problem", "question"),
    "gold answer": ("gold", "answer"),
    "response": ("response", "completion", "output"),
}


@dataclass(frozen=True)
class Solution:
    problem: Problem
    steps: tuple[str, ...]
    labels: tuple[float, ...] = ()  # for the bare problem, and then after each step

    @property
    def prefixes(self) -> list[str]:
        """One for each label."""
        return ["", *accumulate(self.steps)]


def _taken(step: dict[str, Any]) -> tuple[Any, Any]:
    """The text and rating of the completion that the solution went on from, or failed at."""
    if (chosen := step.get("chosen_completion")) is not None:
        taken = step["completions"][int(chosen)]
    elif human := step.get("human_completion"):
        return human["text"] if isinstance(human, dict) else human, 1
    else:
        taken = step["completions"][0]
    return taken["text"], taken["rating"]


def _pairs(row: Row) -> list[tuple[Any, Any]]:
    if row.find(["label.steps"]):
        if row.get("label.finish_reason") == "bad_problem":
            raise Unusable("its labeller called it a bad problem")
        return [_taken(step) for step in _listed(row.get("label.steps"))]
    steps, labels = (_listed(row.get(name)) for name in ("completions", "labels"))
    ratings = [FLAT_RATINGS[as_text(label).lower()] for label in labels]
    return list(zip(steps, ratings, strict=True))


def _listed(cell: Any) -> list[Any]:
    if not isinstance(values := unflattened(cell), list):
        raise TypeError
    return values


def _rated(row: Row) -> Rated:
    """Up to the first wrong step, or the last rated one. A neutral step counts as right."""
    steps: list[str] = []
    holds: list[bool] = []
    try:
        for text, rating in _pairs(row):
            if rating is None or not all(holds):
                break
            steps.append(text.strip())
            holds.append(float(rating) >= 0)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Unusable("its steps and their ratings are not in this layout") from None
    problem = row.text("question.problem") or row.text("prompt")
    if not (problem and steps and all(steps)):
        raise Unusable("it has no problem, no rated step, or an empty step")
    return problem, steps, holds


def read_rated_steps(path: str) -> list[Rated]:
    rows = read_data(path, expect=("question", "label", "prompt", "labels"))
    if (first := list(islice(rows, 1))) and not first[0].find(["label.steps", "labels"]):
        raise first[0].lacks("rated steps", "PRM800K has label.steps; its flat form has labels.")
    if not (solutions := read_usable(chain(first, rows), _rated, "rated solution")):
        raise UserError(f"{path} has no rated solution. Give a file in PRM800K's layout.")
    return solutions


def rated_solutions(path: str, end: str) -> list[Solution]:
    return [
        Solution(
            Problem(problem, problem, ""),
            (*(step + end for step in steps[:-1]), steps[-1]),
            (1.0, *map(float, ratings)),
        )
        for problem, steps, ratings in read_rated_steps(path)
    ]


def _columns(row: Row) -> Iterator[str]:
    for what, names in COLUMNS.items():
        if not (name := row.find(names)):
            fix = f"Name it {names[0]}. For rated steps, set reward_model.labels=file."
            raise row.lacks(what, fix)
        yield name


def _response(row: Row, end: str) -> Solution:
    asked, answered, replied = _columns(row)
    messages = messages_in(row, asked)
    chat = read_conversation(messages, "prompt", gold="") if len(messages) > 1 else ()
    text = transcript(chat) if chat else normalised(row.text(asked))
    response = row.text(replied)
    # `gold` is bare already, as `collect` writes it. An `answer` may be a worked one.
    gold = (read_bare_gold if answered == "gold" else read_gold)(row, answered)
    if not (text and gold and response):
        raise Unusable("its problem, answer or response is empty")
    problem = Problem(row.text("problem_id") or text, text, gold, chat=chat)
    return Solution(problem, tuple(split_steps(response, end)))


def _responses(path: str, end: str) -> list[Solution]:
    prose = (*COLUMNS["problem"], *COLUMNS["response"])
    rows = read_data(path, expect=chain(*COLUMNS.values()), verbatim=prose)
    return read_usable(rows, lambda row: _response(row, end), "solution")


def training_solutions(recipe: RewardModelSettings) -> list[Solution]:
    """With labels only where the file has them."""
    settings = recipe.reward_model
    assert settings.data
    read = rated_solutions if settings.labels == "file" else _responses
    given = read(training_split(settings.data), settings.separator)
    tested = rated_solutions(settings.test, settings.separator) if settings.test else []
    held_out = HeldOut(recipe.task, [each.problem for each in tested])
    fair = [each for each in given if not held_out.is_asked_in(each.problem)]
    if leaks := len(given) - len(fair):
        warn(f"Left out {plural(leaks, 'solution')} to validation or test problems.")
    return fair
