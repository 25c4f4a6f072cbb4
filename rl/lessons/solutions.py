"""Solutions in steps, with a label for each: what a reward model learns from, and is tested on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from rl.config.recipe import Recipe
from rl.console import warn
from rl.core import Problem, UserError, stable_hash
from rl.lessons.examples import held_out_identities
from rl.lessons.step_files import read_rated_steps
from rl.runs.files import read_rows as read_our_rows
from rl.runs.layout import RunFolder
from rl.streams import split_steps
from rl.tables import Row, read_rows
from rl.tasks.layouts import Unusable, read_gold
from rl.tasks.table import report
from rl.traces import examine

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


def prefix_key(problem: Problem, prefix: str) -> str:
    return f"{stable_hash(problem.text, problem.gold, prefix):016x}"


def exact_labels(solution: Solution) -> tuple[float, ...]:
    """Whether all that stands so far is valid, and at the end sound. Empty if none can tell."""
    *partial, whole = (examine(solution.problem.text, prefix) for prefix in solution.prefixes)
    if not whole:
        return ()
    holds = [not each or all(s.valid for s in each.steps if s.standing) for each in partial]
    return tuple(map(float, [*holds, whole.sound]))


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
    text, response = row.text(asked), row.text(replied)
    # `gold` is bare already, as `collect` writes it. An `answer` may be a worked one.
    gold = row.text(answered) if answered == "gold" else read_gold(row, answered)
    if not (text and gold and response):
        raise Unusable("its problem, answer or response is empty")
    problem = Problem(row.text("problem_id") or text, text, gold)
    return Solution(problem, tuple(split_steps(response, end)))


def _responses(path: str, end: str) -> Iterator[Solution]:
    unusable = []
    for row in read_rows(path, expect=[name for names in COLUMNS.values() for name in names]):
        try:
            yield _response(row, end)
        except Unusable as why:
            unusable.append(f"{row.place}: {why}")
    report("rows that are no solution", unusable)


def training_solutions(recipe: Recipe) -> list[Solution]:
    """With labels only where the file has them."""
    settings, held_out = recipe.reward_model, held_out_identities(recipe)
    assert settings.data
    read = rated_solutions if settings.labels == "file" else _responses
    given = list(read(settings.data, settings.separator))
    if settings.test:
        tested = rated_solutions(settings.test, settings.separator)
        held_out |= {recipe.task.identity(each.problem.text) for each in tested}
    fair = [each for each in given if recipe.task.identity(each.problem.text) not in held_out]
    if leaks := len(given) - len(fair):
        warn(f"Left out {leaks} solutions whose problems are validation or test ones.")
    return fair


def _labeller(recipe: Recipe) -> Callable[[Solution], Sequence[float]]:
    settings = recipe.reward_model
    shares = {row["key"]: row["share"] for row in read_our_rows(RunFolder.at(recipe.out).labels)}

    def outcome(solution: Solution) -> float:
        return float(recipe.task.grade("".join(solution.steps), solution.problem).correct)

    def by_rollouts(solution: Solution) -> list[float]:
        found = [shares[prefix_key(solution.problem, p)] for p in solution.prefixes[:-1]]
        return [
            *(share if settings.soft else float(share > 0) for share in found),
            outcome(solution),
        ]

    labellers: dict[str, Callable[[Solution], Sequence[float]]] = {
        "outcome": lambda solution: [outcome(solution)] * (len(solution.steps) + 1),
        "rollouts": by_rollouts,
        "exact": exact_labels,
        "file": lambda solution: solution.labels,
    }
    return labellers[settings.labels]


def labelled_solutions(recipe: Recipe) -> list[Solution]:
    label, solutions = _labeller(recipe), training_solutions(recipe)
    labelled = [replace(s, labels=tuple(labels)) for s in solutions if (labels := label(s))]
    if not labelled:
        raise UserError(
            f"{recipe.reward_model.data} gives no solution to learn from. Exact labels need "
            "working in one of our own formats; for other text, set reward_model.labels=rollouts."
        )
    if unread := len(solutions) - len(labelled):
        warn(f"Left out {unread} solutions that the step checker cannot read.")
    if len({solution.labels[-1] for solution in labelled}) == 1:
        warn("All solutions have the same outcome. To keep wrong ones, set collect.correct=false.")
    return labelled
