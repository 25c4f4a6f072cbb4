"""The stage kind `reward-model`: label, train, and score held-out solutions."""

from collections.abc import Sequence
from dataclasses import replace

from rl.core.console import progress
from rl.core.ranks import distributed_map, on_first_rank
from rl.core.store.files import Json, discard, read_rows, write_rows
from rl.core.store.layout import EvalFolder, read_record
from rl.core.store.samples import read_samples
from rl.core.streams import split_steps
from rl.core.types import Problem, UserError
from rl.evaluation.evaluator import Evaluator
from rl.methods.reward_models.data import Solution, rated_solutions
from rl.methods.reward_models.files import LABELS, RATINGS
from rl.methods.reward_models.labels import exact_labels, label_by_rollouts
from rl.methods.reward_models.settings import RewardModelSettings
from rl.training.kinds import Kind
from rl.training.sft.data import check_file
from rl.training.sft.stage import new_language_model

SAMPLES_OF_A_PROBLEM = 4
SOLUTIONS_IN_BATCH = 256


def _validate(recipe: RewardModelSettings) -> None:
    if not recipe.reward_model.data:
        raise UserError(
            f"{recipe.out}: reward_model.data is missing. Set it to a file of solutions, or to a "
            "collect stage with collect.correct=false."
        )


@on_first_rank
def _check(runs: Sequence[RewardModelSettings]) -> None:
    for path in filter(None, (run.reward_model.test for run in runs)):
        check_file(path, "reward_model.test")


def _make(recipe: RewardModelSettings, evaluator: Evaluator) -> None:
    from rl.methods.reward_models.trainer import prepare
    from rl.training.loop import train_model

    if recipe.reward_model.labels == "rollouts":
        label_by_rollouts(recipe)
    on_first_rank(discard)(recipe.folder.root / RATINGS)  # they are those of other weights
    train_model(recipe, prepare, evaluator.tracker)


@on_first_rank
def _sampled(folder: EvalFolder, end: str) -> list[tuple[Solution, bool]]:
    opened = read_record(folder.record)["opened_tag"]
    texts = {row["problem_id"]: row["problem"] for row in read_rows(folder.problems)}
    solutions = []
    for row in read_samples(folder.samples):
        if row.sample < SAMPLES_OF_A_PROBLEM and row.text:
            problem = Problem(row.problem_id, texts[row.problem_id], "")
            solution = Solution(problem, tuple(split_steps(opened + row.text, end)))
            solutions.append((replace(solution, labels=exact_labels(solution)), row.correct))
    return solutions


def _score_held_out(recipe: RewardModelSettings) -> None:
    """Writes the model's scores of held-out solutions, beside the truth about each."""
    settings, run = recipe.reward_model, recipe.folder
    if on_first_rank((run.root / RATINGS).exists)():
        return
    from rl.methods.reward_models.scorer import LocalRewardModel

    if settings.test:
        tested = [(s, all(s.labels)) for s in rated_solutions(settings.test, settings.separator)]
    else:
        tested = _sampled(run.eval("base"), settings.separator)
    model = LocalRewardModel(str(run.model))

    def score(start: int) -> list[Json]:
        batch = tested[start : start + SOLUTIONS_IN_BATCH]
        scored = model.score_steps([(each.problem.text, each.steps) for each, _ in batch])
        return [
            {
                "problem_id": solution.problem.id,
                "correct": correct,
                "scores": [round(score, 6) for score in steps.scores],
                "labels": list(map(int, solution.labels)),
            }
            for (solution, correct), steps in zip(batch, scored, strict=True)
        ]

    rows: list[Json] = []
    with progress("Scoring", "solutions", 0, len(tested)) as show:
        for more in distributed_map(score, range(0, len(tested), SOLUTIONS_IN_BATCH)):
            rows += more
            show(len(rows), "held out")
    on_first_rank(write_rows)(run.root / RATINGS, rows)


REWARD_MODEL = Kind(
    "reward model",
    RewardModelSettings,
    _make,
    inputs=("reward_model.data",),
    validate=_validate,
    check=_check,
    new_model=new_language_model,
    assess=_score_held_out,
    files=(LABELS, RATINGS),
)
