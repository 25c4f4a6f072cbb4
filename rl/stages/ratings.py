"""A reward model's scores of held-out solutions, beside the truth about each."""

from collections.abc import Iterator
from dataclasses import replace

from rl.backends.reward_model import LocalRewardModel
from rl.config.recipe import Recipe
from rl.console import progress
from rl.core import Problem
from rl.lessons.solutions import Solution, exact_labels, rated_solutions
from rl.ranks import distributed_map, on_first_rank
from rl.runs.files import Json, read_rows, write_rows
from rl.runs.layout import EvalFolder, RunFolder, read_record
from rl.streams import split_steps

SAMPLES_OF_A_PROBLEM = 4
SOLUTIONS_IN_BATCH = 256


@on_first_rank
def _sampled(folder: EvalFolder, end: str) -> list[tuple[Solution, bool]]:
    opened = read_record(folder.record)["opened_tag"]
    texts = {row["problem_id"]: row["problem"] for row in read_rows(folder.problems)}

    def solutions() -> Iterator[tuple[Solution, bool]]:
        for row in read_rows(folder.samples):
            if row["sample"] < SAMPLES_OF_A_PROBLEM and row["text"]:
                problem = Problem(row["problem_id"], texts[row["problem_id"]], "")
                solution = Solution(problem, tuple(split_steps(opened + row["text"], end)))
                yield replace(solution, labels=exact_labels(solution)), row["correct"]

    return list(solutions())


def measure_ratings(recipe: Recipe, run: RunFolder) -> None:
    settings = recipe.reward_model
    if settings.test:
        tested = [(s, all(s.labels)) for s in rated_solutions(settings.test, settings.separator)]
    else:
        tested = _sampled(run.eval("base"), settings.separator)
    model = LocalRewardModel(str(run.model))

    def rate(start: int) -> list[Json]:
        batch = tested[start : start + SOLUTIONS_IN_BATCH]
        ratings = model.rate_steps([(each.problem.text, each.steps) for each, _ in batch])
        return [
            {
                "problem_id": solution.problem.id,
                "correct": correct,
                "scores": [round(score, 6) for score in rating.scores],
                "labels": list(map(int, solution.labels)),
            }
            for (solution, correct), rating in zip(batch, ratings, strict=True)
        ]

    rows: list[Json] = []
    with progress("Rating", "solutions", 0, len(tested)) as show:
        for more in distributed_map(rate, range(0, len(tested), SOLUTIONS_IN_BATCH)):
            rows += more
            show(len(rows), "held out")
    on_first_rank(write_rows)(run.ratings, rows)
