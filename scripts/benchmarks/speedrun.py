"""The time and rollouts that a recipe needs before its pass@1 clearly passes a fixed target.

python -m scripts.benchmarks.speedrun [KEY=VALUE ...] [--arms ARM ...] [--seeds N ...]

The clock runs only during training steps. To tune an arm, add eval.split=validation.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from statistics import fmean

from rl.core.console import results_only_on_stdout
from rl.core.store.records import processor
from rl.sampling.engine.memory import own_the_process
from rl.study.recipes.load import load_recipe

# The lower bound that plain GRPO reaches on validation sums in 160 steps, at a rate of 1e-5.
TARGET = 0.55
ARMS = {
    "baseline": ["train={algorithm: grpo, prompts: 8, samples: 16, lr: 2.0e-5}"],
    "speedrun": [],
}


@dataclass(frozen=True)
class Finish:
    """Where a run stopped: at the target, or at its last step if it never got there."""

    is_reached: bool
    steps: int
    seconds: float
    rollouts: int
    pass_at_1: float
    pass_at_256: float | None


def race(keys: list[str], target: float, most_steps: int, coverage: bool) -> Finish:
    own_the_process()  # as the command line does, before torch is imported
    from scripts.benchmarks.finish_line import FinishLine
    from scripts.benchmarks.steps import recipe_trainer, time_steps

    with results_only_on_stdout(), tempfile.TemporaryDirectory() as out:
        recipe = load_recipe("speedrun", [*keys, f"train.steps={most_steps}", f"out={out}"])
        loaded, trainer = recipe_trainer(recipe)
        line = FinishLine(recipe, loaded, trainer, target)
        trainer.add_callback(line)
        seconds = time_steps(trainer)
        drawn = len(seconds) // recipe.train.updates * recipe.train.prompts * recipe.train.samples
        pass_at_256 = line.pass_at(256) if coverage else None
    return Finish(line.is_reached, len(seconds), sum(seconds), drawn, line.pass_at_1, pass_at_256)


def describe(finishes: list[Finish]) -> str:
    def mean(name: str) -> float:
        return fmean(getattr(finish, name) or 0 for finish in finishes)

    reached = sum(finish.is_reached for finish in finishes)
    text = f"reached in {reached} of {len(finishes)}: {mean('steps'):.0f} steps, "
    text += f"{mean('seconds'):.0f} s, {mean('rollouts'):,.0f} rollouts, "
    text += f"pass@1 {mean('pass_at_1'):.3f}"
    if finishes[0].pass_at_256 is not None:
        text += f", pass@256 {mean('pass_at_256'):.3f}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="*", help="changes to the recipe, for every arm")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--target", type=float, default=TARGET)
    parser.add_argument("--most-steps", type=int, default=300)
    parser.add_argument("--no-coverage", action="store_true", help="leave out pass@256")
    arguments = parser.parse_args()
    print(processor(), flush=True)
    finishes: dict[str, list[Finish]] = {arm: [] for arm in arguments.arms}
    for seed in arguments.seeds:
        for arm in arguments.arms:  # in turn, so that a drift in the machine's speed hits all
            keys = [*ARMS[arm], *arguments.keys, f"seed={seed}"]
            limits = arguments.target, arguments.most_steps, not arguments.no_coverage
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                finishes[arm].append(pool.submit(race, keys, *limits).result())
            print(f"{arm}, seed {seed}, {describe(finishes[arm][-1:])}", flush=True)
    for arm, each in finishes.items():
        print(f"{arm}, mean of seeds, {describe(each)}")


if __name__ == "__main__":
    main()
