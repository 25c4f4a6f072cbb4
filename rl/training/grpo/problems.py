"""Which problems GRPO trains on: those with a useful pass rate, and a curriculum over levels."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rl.core.console import say
from rl.core.ranks import on_first_rank
from rl.core.store.samples import read_samples
from rl.core.types import Decoding, Problem, UserError, stable_hash
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.identity import in_own_folder
from rl.evaluation.spec import EvalSpec
from rl.sampling.prompts import distinct_training_problems
from rl.training.grpo.settings import GrpoSettings

MEMORY = 0.9  # of a level's running pass rate, at each group
FLOOR = 0.01  # beside p (1 - p), so that a level that is too hard or mastered is still tried


@on_first_rank
def _pass_rates(spec: EvalSpec) -> dict[str, float]:
    right: Counter[str] = Counter()
    for row in read_samples(spec.folder.samples):
        right[row.problem_id] += row.correct
    return {id_: count / spec.samples for id_, count in right.items()}


def chosen_problems(settings: GrpoSettings, evaluator: Evaluator) -> Sequence[Problem]:
    """Measuring is an evaluation, so it resumes and spreads over ranks. A problem that has no
    difficulty gets its measured rate as one, to the nearest quarter, for a curriculum."""
    train, problems = settings.train, settings.task.problems("train")
    if not train.pass_rate:
        return problems
    spec = replace(
        EvalSpec.of(settings, "pass-rate", problems=distinct_training_problems(settings)),
        split="train",
        max_problems=train.pass_rate_problems,
        samples=train.samples,
        decoding=Decoding(settings.sampling.max_tokens, train.temperature),
    )
    evaluator.finish(spec := in_own_folder(spec, settings.folder.evaluations))
    rates, (low, high) = _pass_rates(spec), train.pass_rate
    kept = [problem for problem in problems if low <= rates.get(problem.id, -1) <= high]
    if not kept:
        raise UserError(
            f"None of {len(rates)} problems has a pass rate from {low:g} to {high:g}: theirs go "
            f"from {min(rates.values()):g} to {max(rates.values()):g}. Widen train.pass_rate."
        )
    say(f"{len({p.id for p in kept})} of {len(rates)} problems have a pass rate in range.")
    return [
        replace(p, tags={"difficulty": f"rate {round(4 * rates[p.id]) / 4:g}", **p.tags})
        for p in kept
    ]


@dataclass
class Curriculum:
    """A level's weight is p (1 - p), as only outcomes that vary give a gradient."""

    levels: dict[str, list[Problem]]
    rates: dict[str, float]  # all of its state, and the same on every rank

    @classmethod
    def over(cls, problems: Sequence[Problem]) -> "Curriculum":
        levels = defaultdict(list)
        for problem in problems:
            levels[level_of(problem)].append(problem)
        if len(levels) < 2:
            raise UserError(
                "train.curriculum needs problems of several levels. Give them a column named "
                "difficulty, or set train.pass_rate=[0, 1] to measure one."
            )
        return cls(dict(levels), dict.fromkeys(levels, 0.5))

    def problem_at(self, seed: int, position: int) -> Problem:
        rng = random.Random(stable_hash(seed, "curriculum", position))
        weights = [rate * (1 - rate) + FLOOR for rate in self.rates.values()]
        return rng.choice(self.levels[rng.choices(list(self.rates), weights)[0]])

    def learn(self, groups: Iterable[tuple[str, float]]) -> None:
        """From each group's level and pass rate."""
        for level, rate in groups:
            self.rates[level] = MEMORY * self.rates[level] + (1 - MEMORY) * rate


def level_of(problem: Problem) -> str:
    return problem.tags.get("difficulty", "")
