"""A study's summary, with a row for each arm, stage or model. A row pools its seeds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from rl.analysis.band import Band
from rl.analysis.passk import pass_at_k
from rl.analysis.seeds import band_over_seeds
from rl.console import plural
from rl.report import wording
from rl.report.report import PassAtK, Pooled, Report, Section, Table, headings
from rl.runs.files import Json

Route = tuple[str, ...]  # members' names, from the top down
FINAL_SHARE = 0.1  # of the steps
# Columns that appear if any row has a value: the key in the summary, the heading and the format.
OPTIONAL = (("final_entropy", "final entropy", ".3f"), ("rollouts", "rollouts", ",.0f"))


@dataclass(frozen=True)
class Entry:
    """An arm, stage or model, with its seeds pooled."""

    name: str
    runs: Sequence[Report]  # one for each seed, and each with a comparison
    style: int  # its colour in every chart

    @property
    def results(self) -> list[PassAtK]:
        return [run.overall for run in self.runs if run.overall]

    @property
    def k(self) -> int:
        return min(result.k for result in self.results)

    @cached_property
    def pooled(self) -> Pooled:
        return pool(self.runs)

    @cached_property
    def fair(self) -> "Entry | None":
        runs = [run.fair for run in self.runs if run.fair]
        return Entry(self.name, runs, self.style) if len(runs) == len(self.runs) else None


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


def pool(runs: Sequence[Report]) -> Pooled:
    """Of seeds that each have a comparison, on the problems and the k that all of them have."""
    results = [run.overall for run in runs if run.overall]
    each = [result.comparison for result in results if result.comparison]
    first, k = each[0], min(result.k for result in results)
    is_agreed = {found.verdict for found in each} == {first.verdict} - {"inconclusive"}
    agreed = first.verdict if is_agreed else None
    if len(runs) == 1:
        problems, curves = results[0].problems, results[0].curves
        return Pooled(1, problems, curves, first.band, first.band, first.margin, agreed)
    ids = sorted(set.intersection(*({problem.id for problem in run.problems} for run in runs)))
    if len(ids) > 1:
        passes = {
            role: np.array([pass_at_k(run.evaluations[role].counts(ids), k) for run in runs])
            for role in results[0].curves
        }
    else:  # with nothing to pair, each seed's mean stands as one problem, and the band is [-1, 1]
        passes = {
            role: np.array([[result.curves[role][:k]] for result in results])
            for role in results[0].curves
        }
    band = band_over_seeds(passes["trained"] - passes["base"], runs[0].comparisons)
    curves = {role: values.mean(axis=(0, 1)) for role, values in passes.items()}
    low = np.min([found.band.low[:k] for found in each], axis=0)
    high = np.max([found.band.high[:k] for found in each], axis=0)
    envelope = Band(band.mean, low, high)
    return Pooled(len(runs), len(ids), curves, band, envelope, first.margin, agreed)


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


def is_closed(member: Report) -> bool:
    controls = (each for section in member.sections for each in section.data.get("controls", ()))
    return any("closes" in control["gap"].values() for control in controls)


def noun(study: Report) -> str:
    kinds = kinds_compared(study)
    return kinds.pop().removesuffix("s") if len(kinds) == 1 else "comparison"


def conclude_entries(study: Report) -> tuple[None, str, str]:
    """The verdict, the headline and the sentence."""
    compared = entries(study)
    against = "Against the base" if study.overall else "Each against its own base"
    if any(entry.runs[0].against for entry in compared):
        against = "Each against what the table names"
    sentence = f"{against}, the verdict is {verdicts_of(compared)}."
    if closed := [entry.name for entry in compared if any(map(is_closed, entry.runs))]:
        sentence += f" A control closes a gap for {', '.join(closed)}."
    return None, plural(len(compared), noun(study)), sentence


def verdicts_of(compared: Sequence[Entry]) -> str:
    names: dict[str, list[str]] = {}
    for entry in compared:
        names.setdefault(entry.pooled.headline, []).append(entry.name)
    return "; ".join(f'"{headline}" for {", ".join(who)}' for headline, who in names.items())


def at_the_ends(pooled: Pooled) -> Json:
    ks = sorted({1, pooled.k})

    def ends(band: Band) -> Json:
        return {str(k): [float(band.low[k - 1]), float(band.high[k - 1])] for k in ks}

    return {
        "verdict": pooled.verdict,
        "headline": pooled.headline,
        "k": pooled.k,
        "pass_at_k": {
            role: {str(k): float(curve[k - 1]) for k in ks} for role, curve in pooled.curves.items()
        },
        "band": ends(pooled.envelope),
        "band_over_seeds": ends(pooled.band) if pooled.seeds > 1 else None,
    }


def band_of(row: Json, k: str) -> list[float]:
    """The band that tables and charts show for a row of the summary."""
    return list((row["band_over_seeds"] or row["band"])[k])


def summarise(entry: Entry) -> Json:
    fair = entry.fair
    return {
        "name": entry.name,
        "seeds": len(entry.runs),
        "against": entry.runs[0].against,
        **at_the_ends(entry.pooled),
        "fair": fair and at_the_ends(fair.pooled),
        "final_entropy": mean_of_known([final_entropy(run) for run in entry.runs]),
        "rollouts": mean_of_known(
            [max(run.metrics.get("sampled", {}).values(), default=None) for run in entry.runs]
        ),
    }


def final_entropy(run: Report) -> float | None:
    values = list(run.metrics.get("entropy", {}).values())
    return mean_of_known(values[-math.ceil(len(values) * FINAL_SHARE) :])


def mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def side_by_side(study: Report) -> Section:
    compared = entries(study)
    summary = [summarise(entry) for entry in compared]
    columns = {noun(study): [row["name"] for row in summary]}
    rival = "the base" if study.overall else "its own base"
    if any(row["against"] for row in summary):
        columns["against"] = [row["against"] or "its start" for row in summary]
        rival = "what it is against"
    if has_seeds := any(row["seeds"] > 1 for row in summary):
        columns["seeds"] = [str(row["seeds"]) for row in summary]
    largest = [str(row["k"]) for row in summary]
    if len(set(largest)) > 1:
        columns["K"] = largest
    last = "K" if "K" in columns else largest[0]
    for name, ks in {"1": ["1"] * len(summary), last: largest}.items():
        cells = list(zip(summary, ks, strict=True))
        before, after, change = headings(name)
        for heading, role in ((before, "base"), (after, "trained")):
            columns[heading] = [f"{row['pass_at_k'][role][k]:.3f}" for row, k in cells]
        columns[change] = [" to ".join(f"{end:+.3f}" for end in band_of(*cell)) for cell in cells]
    for key, heading, spec in OPTIONAL:
        if any(row[key] is not None for row in summary):
            columns[heading] = ["" if r[key] is None else format(r[key], spec) for r in summary]
    columns["verdict"] = [entry.pooled.cell for entry in compared]
    notes = [
        f"A change is a {wording.level(study.comparisons)} band on trained minus base. The bands "
        f"compare each row with {rival}, and with nothing else."
    ]
    if len({row["fair"] is None for row in summary}) > 1:  # if all have one, it has its own table
        columns["fair verdict"] = [
            row["fair"]["headline"] if row["fair"] else "no search" for row in summary
        ]
        notes.append("Only the fair verdict has each model at its best prompt and temperature.")
    if has_seeds:
        notes.append("With seeds, values are means, and a band is over seeds and problems.")
    if any(entry.pooled.is_by_agreement for entry in compared):
        notes.append('"In each seed" means that the seeds agree, though that band is too wide.')
    if "final entropy" in columns:
        notes.append("The final entropy is the mean over the last tenth of the steps.")
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    table = Table("", list(columns), rows, " ".join(notes))
    return Section("Side by side", tables=[table], data={"summary": summary}, headline=True)
