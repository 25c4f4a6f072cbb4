"""A study as one table: a row for each comparison, whatever its arms, seeds and stages."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from rl.verdict.comparison import Comparison, OverSeeds, compare
from rl.verdict.readers.types import RunResults, singular


@dataclass(frozen=True)
class Key:
    """A row's place in its study. A column that the study lacks is empty."""

    benchmark: str = ""
    arm: str = ""
    seed: str = ""
    stage: str = ""
    model: str = ""


def runs_of(results: RunResults) -> Iterator[tuple[Key, RunResults, int]]:
    """Every run and study, with the number of verdicts that share its chance of an error."""
    return _runs(results, Key(), results.comparisons)


def _runs(results: RunResults, key: Key, comparisons: int) -> Iterator[tuple[Key, RunResults, int]]:
    yield key, results, comparisons
    for name, member in results.members.items():
        yield from _runs(member, replace(key, **{singular(results.members_are): name}), comparisons)
    for label, benchmark in results.benchmarks.items():
        yield from _runs(benchmark, replace(key, benchmark=label), benchmark.comparisons)


def comparisons_of(
    results: RunResults, margin: float, k: int | None = None
) -> dict[Key, Comparison]:
    table = {}
    for key, run, comparisons in runs_of(results):
        if run.base and run.trained:
            table[key] = compare(run.base, run.trained, margin, k, comparisons)
    return table


def over_seeds(table: Mapping[Key, Comparison]) -> dict[Key, OverSeeds]:
    """Groups the rows that differ only in their seed. Each group has one verdict."""
    groups: dict[Key, list[Comparison]] = {}
    for key, comparison in table.items():
        groups.setdefault(replace(key, seed=""), []).append(comparison)
    return {key: OverSeeds(seeds) for key, seeds in groups.items()}
