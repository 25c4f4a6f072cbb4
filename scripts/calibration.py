"""Simulates evaluations from known per-problem rates, and prints the tables in docs/verdict.md.

With the argument `seeds`, it prints only those for the band over seeds. With `suite`, it prints
the figure for five benchmarks in docs/compare.md.
"""

import sys
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.random import Generator

from rl.analysis.band import Band, summarise
from rl.analysis.passk import Counts, Floats, pass_at_k
from rl.analysis.seeds import band_over_seeds
from rl.analysis.verdict import DEFAULT_MARGIN, decide

K = 32
SIZES = (10, 30, 120, 500)
NULL_TRIALS, POWER_TRIALS = 2000, 400
SUITE_SIZES, SUITE_TRIALS = (500, 500, 272, 40, 30), 500
SEEDS = (2, 3, 5, 10)
SEED_NULL_TRIALS, SEED_POWER_TRIALS = 400, 200
SEED_PROBLEMS = 120
TOSS_UP = 1 - 0.5 ** (1 / K)  # the rate at which pass@K is one half

# How to draw the problems' rates, and how many samples the base has.
WORLDS: dict[str, tuple[Callable[[Generator, int], Floats], int]] = {
    "rates of every size": (lambda random, m: random.beta(0.4, 0.8, m), K),
    "every problem a toss-up at K": (lambda _, m: np.full(m, TOSS_UP), K),
    "80% never solved": (lambda random, m: (random.random(m) < 0.2) * random.beta(0.5, 8, m), K),
    "about ten lucky samples in all": (lambda _, m: np.full(m, 5 / K / m), K),
    "rare successes, base has 16 times the samples": (lambda _, m: np.full(m, 0.002), 16 * K),
}


def trial(
    random: Generator, before: Floats, after: Floats, base_samples: int = K, comparisons: int = 1
) -> Band:
    base, trained = (
        Counts(np.full(len(rates), n), random.binomial(n, rates))
        for rates, n in ((before, base_samples), (after, K))
    )
    return summarise(pass_at_k(trained, K) - pass_at_k(base, K), comparisons).band(len(before))


def false_calls(world: str, problems: int, trials: int) -> float:
    """How often a model compared with itself is called expanded or narrowed."""
    random = np.random.default_rng(problems)
    draw, base_samples = WORLDS[world]
    calls = 0
    for _ in range(trials):
        rates = draw(random, problems)
        verdict = decide(trial(random, rates, rates, base_samples), DEFAULT_MARGIN)
        calls += verdict in ("expanded", "narrowed")
    return calls / trials


def false_calls_in_suite(trials: int) -> float:
    """How often any of five benchmarks, one of each world, is called expanded or narrowed."""
    random, calls = np.random.default_rng(0), 0
    for _ in range(trials):
        verdicts = set()
        for (draw, base_samples), problems in zip(WORLDS.values(), SUITE_SIZES, strict=True):
            rates = draw(random, problems)
            band = trial(random, rates, rates, base_samples, comparisons=len(SUITE_SIZES))
            verdicts.add(decide(band, DEFAULT_MARGIN))
        calls += bool(verdicts & {"expanded", "narrowed"})
    return calls / trials


def gain(share: float, problems: int, trials: int) -> tuple[float, float]:
    """`share` of the problems go from never solved to easy. Returns the power and the misses."""
    random = np.random.default_rng(problems)
    truth = share * (1 - 0.5 ** np.arange(1, K + 1))
    found = missed = 0
    for _ in range(trials):
        kind = random.random(problems)
        before = np.where(kind < 0.5, 0, random.beta(2, 2, problems))
        band = trial(random, before, np.where(kind < share, 0.5, before))
        found += decide(band, DEFAULT_MARGIN) == "expanded"
        missed += bool(((truth < band.low) | (truth > band.high)).any())
    return found / trials, missed / trials


def reweighting(toss_ups: float, problems: int, trials: int) -> tuple[float, float]:
    """Half the problems go from easy to nearly sure; `toss_ups` and the unsolvable rest stay put.

    Returns how often the verdict is reweighted, and how often the gain at k = 1 is settled.
    """
    random = np.random.default_rng(problems)
    found = ahead = 0
    for _ in range(trials):
        kind = random.random(problems)
        rest = np.where(kind > 1 - toss_ups, TOSS_UP, 0)
        before = np.where(kind < 0.5, random.uniform(0.2, 0.6, problems), rest)
        band = trial(random, before, np.where(kind < 0.5, 0.9, rest))
        found += decide(band, DEFAULT_MARGIN) == "reweighted"
        ahead += bool(band.low[0] > 0)
    return found / trials, ahead / trials


def power_rows() -> Iterator[tuple[str, Iterable[float]]]:
    for share in (0.05, 0.10):
        found, missed = zip(*(gain(share, m, POWER_TRIALS) for m in SIZES), strict=True)
        yield f"gain of {share:.2f}: `expanded`", found
        yield f"gain of {share:.2f}: the band misses the true D at some k", missed
    for name, toss_ups in (("pure reweighting", 0.0), ("the same, 10% toss-ups at K", 0.1)):
        found, ahead = zip(*(reweighting(toss_ups, m, POWER_TRIALS) for m in SIZES), strict=True)
        yield f"{name}: `reweighted`", found
        yield f"{name}: ahead at k = 1", ahead


def seed_trials(
    seeds: int, gain: float, spread: float, trials: int, problems: int = SEED_PROBLEMS
) -> tuple[float, float, float]:
    """How often the verdict is expanded, is narrowed, and the band misses the true D at some k.

    The seeds share their problems and the base's samples. Of the problems, 30% are never solved
    and 30% are easy. A seed learns a share of the first or forgets a share of the second, which
    moves its pass@K by a normal amount with mean `gain` and standard deviation `spread`.
    """
    random = np.random.default_rng([seeds, problems])
    truth = gain * (1 - 0.5 ** np.arange(1, K + 1))
    samples = np.full(problems, K)
    expanded = narrowed = missed = 0
    for _ in range(trials):
        kind = random.random(problems)
        rest = random.beta(0.4, 0.8, problems)
        before = np.select([kind < 0.3, kind > 0.7], [0, 0.5], rest)
        # A cut that keeps the mean, and stays within the problems that can move.
        room = 0.3 - gain
        effects = gain + np.clip(random.normal(0, spread, (seeds, 1)), -room, room)
        after = np.select([kind < effects, kind > 1 + effects], [0.5, 0], before)
        base, *trained = (
            pass_at_k(Counts(samples, random.binomial(K, rates)), K) for rates in (before, *after)
        )
        band = band_over_seeds(np.array(trained) - base)
        verdict = decide(band, DEFAULT_MARGIN)
        expanded += verdict == "expanded"
        narrowed += verdict == "narrowed"
        missed += bool(((truth < band.low) | (truth > band.high)).any())
    return expanded / trials, narrowed / trials, missed / trials


def seed_rows() -> Iterator[tuple[str, Iterable[float]]]:
    for spread, problems in ((0, 120), (0.03, 120), (0.1, 120), (0.1, 500)):
        found = [seed_trials(seeds, 0, spread, SEED_NULL_TRIALS, problems) for seeds in SEEDS]
        name = f"no gain, spread {spread:g}, {problems} problems"
        yield f"{name}: `expanded` or `narrowed`", [up + down for up, down, _ in found]
        yield f"{name}: the band misses at some k", [missed for *_, missed in found]
    for gain, spread in ((0.1, 0), (0.1, 0.03), (0.2, 0.03)):
        found = [seed_trials(seeds, gain, spread, SEED_POWER_TRIALS) for seeds in SEEDS]
        name = f"gain of {gain:.2f}, spread {spread:g}"
        yield f"{name}: `expanded`", [up for up, *_ in found]
        yield f"{name}: the band misses at some k", [missed for *_, missed in found]


def print_table(
    rows: Iterable[tuple[str, Iterable[float]]],
    title: str = "Problems",
    columns: tuple[int, ...] = SIZES,
) -> None:
    print(f"| {title}", *columns, sep=" | ", end=" |\n")
    print("|---" * (len(columns) + 1) + "|")
    for name, shares in rows:
        print(f"| {name}", *(f"{share:.1%}" for share in shares), sep=" | ", end=" |\n", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["suite"]:
        print(f"Any false call on five benchmarks: {false_calls_in_suite(SUITE_TRIALS):.1%}")
        sys.exit()
    if sys.argv[1:] != ["seeds"]:
        print_table((name, [false_calls(name, m, NULL_TRIALS) for m in SIZES]) for name in WORLDS)
        print()
        print_table(power_rows())
        print()
    print_table(seed_rows(), "Seeds", SEEDS)
