"""The problems on which one of several checkpoints is chosen, and a checkpoint's score on them."""

from collections.abc import Sequence
from dataclasses import replace

from rl.core.ranks import on_first_rank
from rl.core.store.samples import read_samples
from rl.core.types import Problem, UserError
from rl.evaluation.fair import SAMPLES_FOR_PASS_AT_1
from rl.evaluation.leaks import trained_on
from rl.evaluation.settings import EvaluationSettings
from rl.evaluation.spec import EvalSpec, has_unseen_validation


def validation_of(settings: EvaluationSettings, taken: Sequence[Problem]) -> EvalSpec:
    """Returns the evaluation that checkpoints are chosen by, with the last of them as its model.

    `taken` are the test and training problems, whose copies and near copies it leaves out.
    """
    spec = EvalSpec.of(settings, "validation", settings.compared_models[-1])
    pool = spec.held_out
    if has_unseen_validation(settings):
        spec, pool = replace(spec, split="validation"), settings.task.problems("validation")
    seen = on_first_rank(trained_on)(spec, pool, taken) if pool else set()
    problems = [problem for problem in pool if problem.id not in seen]
    if not problems:
        why = "all are among the test or training problems" if pool else "there are none to spare"
        raise UserError(
            f"A checkpoint is chosen on validation problems, and for {spec.task.label} {why}. "
            "Name others in task.validation (for a benchmark, benchmarks.LABEL.validation), "
            "or name one checkpoint."
        )
    samples = min(spec.samples, SAMPLES_FOR_PASS_AT_1)
    most = settings.eval.fair_problems
    return replace(spec, problems=problems, max_problems=most, samples=samples, max_k=samples)


@on_first_rank
def rates_of(spec: EvalSpec) -> dict[str, float]:
    """Returns each problem's pass@1 in a finished evaluation, from its first n samples."""
    right: dict[str, int] = {}
    for row in read_samples(spec.folder.samples):
        if row.sample < spec.samples:
            right[row.problem_id] = right.get(row.problem_id, 0) + row.correct
    return {id_: count / spec.samples for id_, count in right.items()}
