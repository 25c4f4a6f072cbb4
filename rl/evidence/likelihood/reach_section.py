"""Reach: how likely the base itself was to write the trained model's right samples."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from rl.core.console import plural
from rl.evidence.likelihood.bounds import log10_tries, probably_solved
from rl.evidence.likelihood.rows import REACH, ReachRow
from rl.verdict.readers.types import Side
from rl.verdict.report.pair import Pair
from rl.verdict.report.section import Chart, Section, Series, Table

MULTIPLES = (10, 100)  # of K
PERCENTILES = (10, 25, 50, 75, 90)
MOST_ROWS = 50
SAMPLES: dict[Side, str] = {"base": "the base's own", "trained": "trained, right"}


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def reach(pair: Pair) -> Section | None:
    if pair.is_at_best:  # it is measured under the recipe's prompt
        return None
    scored = REACH.of(pair.run.trained) or {}
    rows = [scored[id_] for id_ in pair.ids if id_ in scored]
    if not rows:
        return None
    is_new = (pair.counts["base"].correct == 0) & (pair.counts["trained"].correct > 0)
    new = [id_ for id_, flag in zip(pair.ids, is_new, strict=True) if flag]
    masses = {}
    for id_ in new:
        mass = scored[id_].get("log_mass") if id_ in scored else None
        if mass is not None and is_number(mass):
            masses[id_] = mass
    masses = dict(sorted(masses.items(), key=lambda item: -item[1]))
    within = {
        tries: sum(probably_solved(mass, tries) for mass in masses.values())
        for tries in (multiple * pair.k for multiple in MULTIPLES)
    }
    perplexity = perplexities(rows)
    summary = newly_solved(len(new), within) if masses else ""
    paragraphs = [summary, limits(rows[0].get("temperature"))] if masses else []
    if not new:
        paragraphs.append("The trained model solved no problem that the base did not.")
    if len(rows) < len(pair.problems):
        paragraphs.append(f"Only {len(rows):,} of {len(pair.problems):,} problems are scored.")
    tables = [perplexity_table(perplexity)] if perplexity else []
    data = {
        "temperature": rows[0].get("temperature"),
        "perplexity": {role: percentiles(values) for role, values in perplexity.items()},
        "newly_solved": len(new),
        "probably_solved_within": {str(tries): count for tries, count in within.items()},
        "problems": [
            {"problem_id": id_, "log_mass": mass, "log10_tries_at_most": log10_tries(mass)}
            for id_, mass in masses.items()
        ],
    }
    return Section(
        "Reach",
        paragraphs,
        tables + ([tries_table(masses, pair)] if masses else []),
        [perplexity_chart(perplexity)] if perplexity else [],
        {"reach": data},
    )


def newly_solved(count: int, within: Mapping[int, int]) -> str:
    shares = " and ".join(f"at least {n:,} in {tries:,} tries" for tries, n in within.items())
    return (
        f"Of the {plural(count, 'problem')} that only the trained model's samples solve, the base "
        f"would probably solve {shares}, with no top-p or top-k cut."
    )


def limits(temperature: object) -> str:
    at = f"temperature {temperature}" if temperature else "the evaluation's temperature"
    return (
        "The base's summed probability of the trained model's distinct right texts is a lower "
        f"bound on its success rate. It is taken at {at} with no top-p or top-k cut, and a cut "
        'can remove such a text altogether. "Probably" is an even chance or better. The bound '
        "can show that a path was there, never that none was."
    )


def perplexities(rows: Sequence[ReachRow]) -> dict[Side, list[float]]:
    """Only on problems that the trained model solves, so that both are of the same problems."""
    found: dict[Side, list[float]] = {"base": [], "trained": []}
    for row in rows:
        if row.get("trained_perplexity"):
            found["base"] += filter(is_number, row.get("base_perplexity") or ())
            found["trained"] += filter(is_number, row["trained_perplexity"])
    return found if all(found.values()) else {}


def percentiles(values: Sequence[float]) -> dict[str, float]:
    found = np.percentile(values, PERCENTILES).tolist()
    return dict(zip(map(str, PERCENTILES), found, strict=True))


def perplexity_table(perplexity: Mapping[Side, list[float]]) -> Table:
    return Table(
        "Perplexity under the base, by percentile",
        ["samples", "count", *(f"{p}%" for p in PERCENTILES)],
        [
            [SAMPLES[role], f"{len(values):,}", *(f"{v:.2f}" for v in percentiles(values).values())]
            for role, values in perplexity.items()
        ],
        "At temperature 1, on the problems that the trained model solves. If training only "
        "reweights, its right samples lie within the range of the base's own.",
    )


def perplexity_chart(perplexity: Mapping[Side, list[float]]) -> Chart:
    points = list(range(1, 100))
    series = [
        Series(SAMPLES[role], points, np.percentile(values, points).tolist(), role)
        for role, values in perplexity.items()
    ]
    return Chart("reach", "Perplexity under the base", "percentile", "perplexity", series)


def tries_table(masses: Mapping[str, float], pair: Pair) -> Table:
    tallies = pair.evaluations["trained"].tallies
    rows = [
        [id_, f"{tallies[id_].correct} of {tallies[id_].samples}", at_most(mass)]
        for id_, mass in list(masses.items())[:MOST_ROWS]
    ]
    return Table(
        "Problems that only the trained model's samples solve",
        ["problem", "trained is right", "the base's expected tries, at most"],
        rows,
        f"The nearest {MOST_ROWS}. report.json has them all." if len(masses) > MOST_ROWS else "",
    )


def at_most(log_mass: float) -> str:
    power = log10_tries(log_mass)
    return f"{math.ceil(10**power):,}" if power < 9 else f"10^{math.ceil(power)}"
