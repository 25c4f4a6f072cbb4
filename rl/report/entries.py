"""A study's runs as the rows of a comparison: one for each arm or stage, with its seeds pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rl.report.report import PassAtK, Report

Route = tuple[str, ...]  # members' names, from the top down


@dataclass(frozen=True)
class Entry:
    name: str
    runs: Sequence[Report]  # one for each seed, and each with a comparison
    style: int  # its colour in every chart

    @property
    def results(self) -> list[PassAtK]:
        return [run.overall for run in self.runs if run.overall]

    @property
    def k(self) -> int:
        return min(result.k for result in self.results)


def has_only_seeds(report: Report) -> bool:
    """Then it has one verdict. Arms, stages and models have one each."""
    members = report.members.values()
    return not members or (report.members_are == "seeds" and all(map(has_only_seeds, members)))


def entries(report: Report) -> list[Entry]:
    """Seeds are pooled whether they lie above or below the arms, unless there is nothing else."""
    pooled: dict[Route, list[Report]] = {}
    for route, run in runs_of(report, name_seeds=has_only_seeds(report)):
        pooled.setdefault(route, []).append(run)
    return [Entry("/".join(route), runs, i) for i, (route, runs) in enumerate(pooled.items())]


def runs_of(report: Report, name_seeds: bool, route: Route = ()) -> Iterator[tuple[Route, Report]]:
    if not report.members and report.compares:
        yield route, report
    is_named = name_seeds or report.members_are != "seeds"
    for name, member in report.members.items():
        yield from runs_of(member, name_seeds, (*route, name) if is_named else route)


def kinds_compared(report: Report) -> set[str]:
    """Which of arms, stages and models it has, at any depth."""
    below = {kind for member in report.members.values() for kind in kinds_compared(member)}
    return below | {report.members_are} - {"seeds"} if report.members else below


def agreed(runs: Sequence[Report]) -> tuple[str, str]:
    """The verdict and the headline of seeds."""
    verdicts, headlines = {run.verdict for run in runs}, {run.headline for run in runs}
    if len(verdicts) > 1:
        return "inconclusive", "inconclusive"
    verdict = str(verdicts.pop())
    return verdict, headlines.pop() if len(headlines) == 1 else verdict


def by_base(compared: Sequence[Entry]) -> list[list[Entry]]:
    """For each distinct base, the entries with those of their runs that started from it."""
    groups: dict[object, dict[int, list[Report]]] = {}
    for place, entry in enumerate(compared):
        for run in entry.runs:
            # Copies of one evaluation lie in different folders, so only their content can tell.
            base = run.evaluations["base"]
            counts = frozenset((id_, t.samples, t.correct) for id_, t in base.tallies.items())
            key = (str(base.record.get("model")), str(base.settings("prompt")), counts)
            groups.setdefault(key, {}).setdefault(place, []).append(run)
    return [
        [Entry(compared[place].name, runs, compared[place].style) for place, runs in group.items()]
        for group in groups.values()
    ]
