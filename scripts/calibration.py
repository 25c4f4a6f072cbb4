"""Simulates evaluations from known rates of success, and prints the tables of docs/verdict.md.

    python scripts/calibration.py [COUNTS.csv]

Every verdict comes from the shipped code. The optional file holds real counts, with the columns
base_n, base_correct, rl_n and rl_correct, and adds two tables.
"""

import argparse
import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import betaln

from rl.verdict.comparison import Comparison, OverSeeds, compare
from rl.verdict.readers.types import Evaluation, Tally
from rl.verdict.statistics.gap import paired_band
from rl.verdict.statistics.novelty import BASE_TRIES, TRAINED_TRIES
from rl.verdict.statistics.passk import Counts, Floats, Ints, pass_at_k
from rl.verdict.statistics.stopping import next_total, stopped_count
from rl.verdict.statistics.verdict import Judgement, next_tries

Truth = Callable[[Generator, Floats], Sequence[Floats]]  # gives the base's rates, then each seed's
Row = Sequence[object]

PROBLEMS, SAMPLES = 120, 32
# Beta distributions of the base's rate of success, from `fit_beta`. The easy one is fitted to
# DeepSeek-R1-Distill-Qwen-1.5B on 1,060 maths problems, and the hard one to the base in
# results/low-rate.csv.
EASY, HARD = (0.3, 0.22), (0.17, 1.34)
SUITE_SIZES = (500, 500, 272, 40, 30)
FIRST_SAMPLES, MAX_K = 16, 256


def fit_beta(counts: Counts) -> Floats:
    """The two parameters of the most likely beta-binomial distribution."""
    right, wrong = counts.correct, counts.samples - counts.correct

    def loss(log_shape: Floats) -> float:
        a, b = np.exp(log_shape)
        return float(np.sum(betaln(a, b) - betaln(a + right, b + wrong)))

    return np.exp(minimize(loss, np.zeros(2), method="Nelder-Mead").x)


def chance_within(rates: Floats | float, tries: Ints | int) -> Floats:
    return 1 - (1 - np.asarray(rates)) ** tries


def odds_times(factor: float) -> Truth:
    return lambda _, rates: (rates, factor * rates / (1 + (factor - 1) * rates))


def sharpened(_: Generator, rates: Floats) -> Sequence[Floats]:
    """Squares each answer's probability, where ten wrong answers are equally likely."""
    right, wrong = rates**2, 10 * ((1 - rates) / 10) ** 2
    return rates, right / (right + wrong)


def taught(share: float, rate: float = 0.5) -> Truth:
    """This share of the problems goes from never solved to `rate`, and the rest stay the same."""

    def truth(random: Generator, rates: Floats) -> Sequence[Floats]:
        is_taught = random.random(len(rates)) < share
        return np.where(is_taught, 0, rates), np.where(is_taught, rate, rates)

    return truth


def exactly_new(share: float, rate: float) -> Truth:
    """Only the taught problems are new: the base solves every other one half of the time."""
    truth = taught(share / float(chance_within(rate, TRAINED_TRIES)), rate)
    return lambda random, rates: truth(random, np.full_like(rates, 0.5))


def seeds_taught(share: float, spread: float, seeds: int) -> Truth:
    """Each seed learns a share of the base's unsolvable problems, drawn from a normal law."""

    def truth(random: Generator, rates: Floats) -> Sequence[Floats]:
        place = random.random(len(rates))
        base = np.where(place < 0.3, 0, rates)
        shares = random.normal(share, spread, seeds)
        return [base, *(np.where(place < each, 0.5, base) for each in shares)]

    return truth


def seeds_reweighted(factor: float, spread: float, seeds: int) -> Truth:
    """Each seed multiplies the odds by its own factor, whose logarithm has this spread."""

    def truth(random: Generator, rates: Floats) -> Sequence[Floats]:
        factors = factor * random.lognormal(0, spread, seeds)
        return [rates, *(odds_times(each)(random, rates)[1] for each in factors)]

    return truth


def sample(random: Generator, rates: Floats, samples: int = SAMPLES) -> Counts:
    return Counts(np.full(len(rates), samples), random.binomial(samples, rates))


def evaluation(counts: Counts, guess_rates: Floats | None = None) -> Evaluation:
    tallies = {}
    for row, (samples, correct) in enumerate(zip(counts.samples, counts.correct, strict=True)):
        guess_rate = 0.0 if guess_rates is None else guess_rates[row]
        tallies[f"{row:06}"] = Tally(int(samples), int(correct), guess_rate=guess_rate)
    return Evaluation(Path("simulated"), tallies)


def settle(
    seeds: Sequence[Comparison], draw: Callable[[Ints], Ints], cap: int = BASE_TRIES
) -> list[Judgement]:
    """Tries the base until each seed's verdict is fixed, and their joint one, which comes last.

    `draw` takes a number of further tries for each problem, and returns the successes.
    """
    judgements = [seed.judgement for seed in seeds]
    if len(seeds) > 1:
        judgements.append(OverSeeds(seeds).judgement)
    while unfixed := next((each for each in judgements if not each.is_fixed(cap)), None):
        tries = np.zeros(len(seeds[0].problems), dtype=np.int64)
        for novelty in unfixed.seeds:
            for row, count in next_tries(novelty, cap).items():
                tries[row] = count
        further = Counts(tries, draw(tries))
        for index, each in enumerate(judgements):
            judgements[index] = replace(each, seeds=[seed.after(further) for seed in each.seeds])
    return judgements


def trial(
    random: Generator,
    truth: Truth,
    shape: tuple[float, float] = HARD,
    problems: int = PROBLEMS,
    guess: float = 0.0,
    comparisons: int = 1,
) -> Judgement:
    """One study from start to end. A model that fails a problem guesses it at the rate `guess`."""
    models = [rates + guess * (1 - rates) for rates in truth(random, random.beta(*shape, problems))]
    evaluations = []
    for rates in models:
        # A model's rate of guessing is known only from its samples of the other problems.
        others = sample(random, np.full(problems, guess), SAMPLES * (problems - 1))
        evaluations.append(evaluation(sample(random, rates), others.correct / others.samples))
    base, *trained = evaluations
    seeds = [compare(base, each, comparisons=comparisons) for each in trained]
    return settle(seeds, partial(random.binomial, p=models[0]))[-1]


def trials(count: int, truth: Truth, **settings) -> list[Judgement]:
    random = np.random.default_rng(0)
    return [trial(random, truth, **settings) for _ in range(count)]


def share_called(judgements: Sequence[Judgement], *verdicts: str) -> float:
    return float(np.mean([each.verdict in verdicts for each in judgements]))


def verdict_mix(verdicts: Iterable[str | None]) -> str:
    seen = Counter(verdicts)
    return ", ".join(f"`{name}` {n / seen.total():.0%}" for name, n in seen.most_common())


def truth_rows(shape: tuple[float, float]) -> Iterator[Row]:
    truths = {
        "no change": odds_times(1),
        "odds times 3": odds_times(3),
        "odds times 10": odds_times(10),
        "odds times 100": odds_times(100),
        "sharpened": sharpened,
        "5% go from 0 to 0.5": taught(0.05),
        "10% go from 0 to 0.5": taught(0.1),
        "10% go from 0 to 0.01": taught(0.1, 0.01),
    }
    for name, truth in truths.items():
        random = np.random.default_rng(0)
        base, trained = truth(random, random.beta(*shape, 200_000))
        new = np.mean(chance_within(trained, TRAINED_TRIES) * (1 - base) ** BASE_TRIES)
        found = trials(200, truth, shape=shape)
        calls = [share_called(found, each) for each in ("expanded", "reweighted", "inconclusive")]
        tries = np.mean([each.seeds[0].base.samples.sum() for each in found]) - PROBLEMS * SAMPLES
        yield name, new, *calls, f"{round(tries, -2):,.0f}"


def threshold_rows() -> Iterator[Row]:
    for rate in (1.0, 0.1):
        at_1, at_5 = (trials(500, exactly_new(share, rate)) for share in (0.01, 0.05))
        ruled_out = share_called(at_5, "reweighted", "unchanged", "not expanded")
        yield f"{rate:g}", share_called(at_1, "expanded"), ruled_out


def guessing_rows() -> Iterator[Row]:
    for guess in (0.001, 0.25):
        for name, truth in (
            ("10% go from 0 to 0.5", taught(0.1)),
            ("odds times 10", odds_times(10)),
        ):
            found = trials(100, truth, shape=EASY, guess=guess)
            yield f"{guess:g}", name, verdict_mix(each.verdict for each in found)


def seed_rows() -> Iterator[Row]:
    truths = {
        "no change": partial(seeds_reweighted, 1, 0),
        "odds times 10, spread by a factor of e": partial(seeds_reweighted, 10, 1),
        "10% new": partial(seeds_taught, 0.1, 0),
        "10% new, spread by 3 points": partial(seeds_taught, 0.1, 0.03),
    }
    for name, truth in truths.items():
        cells = []
        for seeds in (2, 3, 5):
            found = trials(50, truth(seeds))
            calls = [share_called(found, each) for each in ("expanded", "inconclusive")]
            cells.append(" / ".join(f"{share:.0%}" for share in calls))
        yield name, *cells


def suite_rows() -> Iterator[Row]:
    random, suites = np.random.default_rng(0), []
    for _ in range(100):
        verdicts = set()
        for problems in SUITE_SIZES:
            found = trial(random, odds_times(1), problems=problems, comparisons=len(SUITE_SIZES))
            verdicts.add(found.verdict)
        suites.append(verdicts)
    yield [np.mean([name in each for each in suites]) for name in ("expanded", "narrowed")]


def band_misses(rates: Callable[[Generator, int], Floats], problems: int, count: int) -> float:
    """How often the band of a model against itself excludes zero at any k."""
    random, misses = np.random.default_rng(problems), 0
    for _ in range(count):
        shared = rates(random, problems)
        band = paired_band(sample(random, shared), sample(random, shared), SAMPLES)
        misses += bool((band.low > 0).any() or (band.high < 0).any())
    return misses / count


BAND_CASES: dict[str, Callable[[Generator, int], Floats]] = {
    "the hard base": lambda random, problems: random.beta(*HARD, problems),
    "pass@K is 0.5 on every problem": lambda _, problems: np.full(
        problems, 1 - 0.5 ** (1 / SAMPLES)
    ),
    "about ten successes in all": lambda _, problems: np.full(problems, 5 / SAMPLES / problems),
}


def band_rows() -> Iterator[Row]:
    for name, rates in BAND_CASES.items():
        yield name, *(band_misses(rates, problems, 500) for problems in (30, 120, 500))


def read_counts(path: Path) -> list[Counts]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    models = []
    for model in ("base", "rl"):
        columns = np.array([(int(row[f"{model}_n"]), int(row[f"{model}_correct"])) for row in rows])
        models.append(Counts(*columns.T))
    return models


def subsample_rows(models: Sequence[Counts]) -> Iterator[Row]:
    """The verdict from counts alone, with no further tries."""
    random, everything, most = np.random.default_rng(0), len(models[0]), models[0].max_k
    for problems in (30, 120, everything):
        for samples in (8, 32, most):
            verdicts = []
            for _ in range(1 if (problems, samples) == (everything, most) else 25):
                rows, pair = random.permutation(everything)[:problems], []
                for counts in (model.take(rows) for model in models):
                    wrong = counts.samples - counts.correct
                    correct = random.hypergeometric(counts.correct, wrong, samples)
                    pair.append(evaluation(Counts(np.full(len(rows), samples), correct)))
                verdicts.append(compare(*pair).verdict)
            yield f"{problems:,}", samples, verdict_mix(verdicts)


def sample_to_max_k(random: Generator, rates: Floats) -> tuple[Counts, int]:
    """The stopped counts, and the number of samples that were drawn for them."""
    stopped, drawn = [], 0
    for rate in rates:
        correct, further = int(random.binomial(FIRST_SAMPLES, rate)), []
        while (count := stopped_count(FIRST_SAMPLES, correct, further, MAX_K)) is None:
            tried = FIRST_SAMPLES + len(further)
            further += (random.random(next_total(tried, MAX_K) - tried) < rate).tolist()
        stopped.append(count)
        drawn += FIRST_SAMPLES + len(further)
    return Counts(*np.array(stopped).T, stopped_at=MAX_K), drawn


def max_k_rows(models: Sequence[Counts]) -> Iterator[Row]:
    """Each problem's rate is drawn from its posterior, as the counts stop short of `MAX_K`."""
    random, ks = np.random.default_rng(0), np.array([1, 16, MAX_K])
    for name, counts in zip(("base", "trained"), models, strict=True):
        a, b = fit_beta(counts)
        errors, shares = [], []
        for _ in range(200):
            rates = random.beta(a + counts.correct, b + counts.samples - counts.correct)
            stopped, drawn = sample_to_max_k(random, rates)
            truth = chance_within(rates[:, None], ks)
            errors.append(np.mean(pass_at_k(stopped, MAX_K)[:, ks - 1] - truth, axis=0))
            shares.append(drawn / (MAX_K * len(rates)))
        biases = []
        for at_k in np.transpose(errors):
            biases.append(f"{at_k.mean():+.4f} ± {at_k.std() / len(at_k) ** 0.5:.4f}")
        yield f"{name}, Beta({a:.2f}, {b:.2f})", np.mean(shares), *biases


def print_table(title: str, header: Row, rows: Iterable[Row]) -> None:
    def print_row(row: Row) -> None:
        cells = [f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)

    print(f"\n{title}\n")
    print_row(header)
    print("|---" * len(header) + "|")
    for row in rows:
        print_row(row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="?", type=Path)
    path = parser.parse_args().counts
    if path and not path.is_file():
        parser.error(f"{path} is not a file. Name a CSV file of counts.")
    real = read_counts(path) if path else None

    calls = "Truly new", "`expanded`", "`reweighted`", "`inconclusive`", "Further tries"
    for name, shape in (("Hard base", HARD), ("Easy base", EASY)):
        print_table(f"{name}, Beta{shape}", (name, *calls), truth_rows(shape))
    header = "Trained rate", "1% new, called `expanded`", "5% new, ruled out"
    print_table("Errors at the two thresholds", header, threshold_rows())
    print_table("Models that guess", ("Guess rate", "Truth", "Verdicts"), guessing_rows())
    print_table("`expanded` / `inconclusive` over seeds", ("Seeds", 2, 3, 5), seed_rows())
    print_table("No change on five benchmarks", ("Any `expanded`", "Any `narrowed`"), suite_rows())
    if real:
        print_table("Subsampled counts", ("Problems", "Samples", "Verdicts"), subsample_rows(real))
        header = "Model", "Samples drawn", "Bias at k = 1", "At 16", f"At {MAX_K}"
        print_table(f"eval.max_k={MAX_K}", header, max_k_rows(real))
    print_table("Misses of the band", ("Problems", 30, 120, 500), band_rows())


if __name__ == "__main__":
    main()
