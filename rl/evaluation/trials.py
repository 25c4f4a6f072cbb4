"""Successive halving over prompts, and then over temperatures, within a budget of samples."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rl.core.console import say
from rl.core.ranks import on_first_rank
from rl.core.store.layout import OWN_PROMPT
from rl.core.store.samples import read_samples
from rl.core.types import Sampler
from rl.evaluation.identity import in_own_folder
from rl.evaluation.sampling import evaluate_together
from rl.evaluation.spec import EvalSpec
from rl.sampling.settings.prompt import Prompt
from rl.verdict.statistics.novelty import TRAINED_TRIES
from rl.verdict.statistics.passk import Counts, pass_at_k

ROUNDS = 3
FEWEST_PROBLEMS = 16  # problems differ more than samples do, so samples are given up first
FIRST_ROUND_PROBLEMS = 32  # which is enough to drop the prompts that do not work
SURVIVORS = 4
FINALISTS = 3


@dataclass(frozen=True)
class Trial:
    """How well one prompt did at one temperature."""

    prompt: str  # its name
    temperature: float
    problems: int
    k: int
    pass_at_1: float
    pass_at_k: float


def by_pass_at_k(trial: Trial) -> tuple[float, float]:
    return trial.pass_at_k, trial.pass_at_1


def by_pass_at_1(trial: Trial) -> tuple[float, float]:
    return trial.pass_at_1, trial.pass_at_k


def _sized(tuning: EvalSpec, budget: int) -> EvalSpec:
    """Returns the evaluation with as many problems and samples as `budget` samples allow."""
    samples = budget // min(FEWEST_PROBLEMS, len(tuning.problems))
    samples = max(min(samples, TRAINED_TRIES, tuning.max_k), 1)
    problems = tuning.problems[: max(budget // samples, 1)]
    return replace(tuning, problems=problems, max_problems=len(problems), samples=samples)


@on_first_rank
def _rates(spec: EvalSpec) -> tuple[float, float]:
    """Returns pass@1 and pass@n of a finished evaluation with n samples."""
    right: Counter[str] = Counter()
    for row in read_samples(spec.folder.samples):
        right[row.problem_id] += row.correct
    correct = np.array([right[problem.id] for problem in spec.problems])
    curve = pass_at_k(Counts(np.full_like(correct, spec.samples), correct), spec.samples).mean(0)
    return float(curve[0]), float(curve[-1])


def halve(
    tuning: EvalSpec,
    prompts: Mapping[str, Prompt],
    temperatures: Sequence[float],
    budget: int,
    sampler: Sampler,
) -> list[list[Trial]]:
    """Returns each round's trials. Their samples are kept in the folder of `tuning`, to resume.

    The recipe's prompt and temperature come first in every round, and so win any tie.
    """

    def run(settings: Sequence[tuple[str, float]], on: EvalSpec) -> list[Trial]:
        sized = _sized(on, budget // ROUNDS // len(settings))
        size = f"{len(sized.problems)} {sized.split} problems x {sized.samples}"
        say(f"Searching for the best prompt: {len(settings)} settings on {size}")
        specs = []
        for name, temperature in settings:
            spec = replace(sized, prompt=prompts[name]).at_temperature(temperature)
            specs.append(in_own_folder(spec, tuning.folder.root))
        # Two prompts may come to the same settings, and so to the same folder.
        distinct = {spec.folder: spec for spec in specs}
        evaluate_together(list(distinct.values()), sampler, "Searching")
        trials = []
        for (name, temperature), spec in zip(settings, specs, strict=True):
            at_1, at_k = _rates(spec)
            trials.append(
                Trial(
                    prompt=name,
                    temperature=temperature,
                    problems=len(spec.problems),
                    k=spec.samples,
                    pass_at_1=at_1,
                    pass_at_k=at_k,
                )
            )
        return trials

    def leaders(trials: Sequence[Trial], count: int) -> list[str]:
        """Returns the prompts of the `count` best trials at pass@k, and of the best at pass@1."""
        kept = [
            *sorted(trials, key=by_pass_at_k, reverse=True)[:count],
            max(trials, key=by_pass_at_1),
        ]
        return [trial.prompt for trial in trials if trial in kept]

    # The first round tries all prompts on a few problems.
    few = replace(tuning, problems=tuning.problems[:FIRST_ROUND_PROBLEMS])
    first = run([(name, temperatures[0]) for name in prompts], few)

    # The second tries the survivors on all problems.
    own = [(OWN_PROMPT, temperatures[0])]
    settings = own + [(name, temperatures[0]) for name in leaders(first, SURVIVORS)]
    second = run(list(dict.fromkeys(settings)), tuning)

    # The third tries the leaders at every temperature.
    settings = list(own)
    for name in leaders(second, 1):
        settings += [(name, temperature) for temperature in temperatures]
    third = run(list(dict.fromkeys(settings)), tuning)
    return [first, second, third]


def finalists(rounds: Sequence[Sequence[Trial]]) -> list[str]:
    """Returns the prompts that came close to the best. A base's further tries take them."""
    ranked = sorted(rounds[1], key=by_pass_at_k, reverse=True)[:FINALISTS]
    close = [trial for trial in ranked if 2 * trial.pass_at_k >= ranked[0].pass_at_k]
    winners = max(rounds[-1], key=by_pass_at_k), max(rounds[-1], key=by_pass_at_1)
    return list(dict.fromkeys(trial.prompt for trial in (*winners, *close)))
