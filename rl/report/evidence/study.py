"""A study's summary. Seeds share one verdict; arms, stages and models have a row each."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from rl.report import wording
from rl.report.report import PassAtK, Report, Section, Table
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


def conclude_seeds(members: Mapping[str, Report]) -> tuple[str | None, str, str]:
    """The verdict, the headline and the sentence for them all."""
    verdicts = {member.verdict for member in members.values()}
    if verdicts == {None}:
        return None, "nothing to compare", "No seed has an evaluation of its trained model yet."
    headlines = Counter(m.headline if m.verdict else "unfinished" for m in members.values())
    verdict, headline = agreed(list(members.values()))
    if len(verdicts) > 1:
        each = "; ".join(f"{count} {headline}" for headline, count in headlines.most_common())
        sentence = f"The seeds do not agree: {each}."
    else:
        who = f"Each of the {len(members)} seeds" if len(members) > 1 else "The only seed"
        sentence = f'{who} has the verdict "{verdict}".'
    moves = [
        f"pass@{k} changes by {found['min']:+.3f} to {found['max']:+.3f}"
        for k, found in spread(members).items()
    ]
    if moves:
        sentence += f" Over seeds, {', and '.join(moves)}."
    if closed := [name for name, member in members.items() if is_closed(member)]:
        sentence += f" A control closes a gap for {', '.join(closed)}."
    return verdict, headline, sentence


def is_closed(member: Report) -> bool:
    controls = (each for section in member.sections for each in section.data.get("controls", ()))
    return any("closes" in control["gap"].values() for control in controls)


def with_verdicts(members: Mapping[str, Report]) -> dict[str, PassAtK]:
    return {name: m.overall for name, m in members.items() if m.overall and m.overall.comparison}


def spread(members: Mapping[str, Report]) -> dict[str, Json]:
    """Of trained minus base, at 1 and at the largest k that all have."""
    results = with_verdicts(members).values()
    found = {}
    for k in sorted({1, min(result.k for result in results)}) if results else ():
        changes = [float(r.curves["trained"][k - 1] - r.curves["base"][k - 1]) for r in results]
        found[str(k)] = {
            "mean": fmean(changes),
            "sd": stdev(changes) if len(changes) > 1 else None,
            "min": min(changes),
            "max": max(changes),
        }
    return found


def over_seeds(study: Report) -> Section:
    members, results = study.members, with_verdicts(study.members)
    ks = sorted({1, min((result.k for result in results.values()), default=1)})
    rows = [
        [name, *(results[name].before_and_after(k) if m.verdict else "" for k in ks), m.headline]
        for name, m in members.items()
    ]
    note = (
        f"Each row has its own {wording.level(study.comparisons)} band, "
        "and its verdict is at its own largest k."
    )
    tables = [Table("", ["seed", *(f"pass@{k}" for k in ks), "verdict"], rows, note)]
    if len(results) > 1:
        tables.append(spread_table(spread(members), shared_base=bool(study.overall)))
    paragraphs = [f"{name}: {member.sentence}" for name, member in members.items()]
    return Section("Over seeds", paragraphs, tables, [], {"spread": spread(members)}, headline=True)


def spread_table(found: Mapping[str, Json], shared_base: bool) -> Table:
    return Table(
        "Trained minus base, over seeds",
        ["k", "mean", "standard deviation", "least", "most"],
        [
            [k, f"{s['mean']:+.3f}", f"{s['sd']:.3f}", f"{s['min']:+.3f}", f"{s['max']:+.3f}"]
            for k, s in found.items()
        ],
        "The seeds share their problems and the base's samples, so this spread leaves those out."
        if shared_base
        else "",
    )


def noun(study: Report) -> str:
    kinds = kinds_compared(study)
    return kinds.pop().removesuffix("s") if len(kinds) == 1 else "comparison"


def conclude_entries(study: Report) -> tuple[None, str, str]:
    """The verdict, the headline and the sentence."""
    compared = entries(study)
    names: dict[str, list[str]] = {}
    for entry in compared:
        names.setdefault(agreed(entry.runs)[1], []).append(entry.name)
    each = "; ".join(f'"{headline}" for {", ".join(who)}' for headline, who in names.items())
    against = "Against the base" if study.overall else "Each against its own base"
    if any(entry.runs[0].against for entry in compared):
        against = "Each against what the table names"
    sentence = f"{against}, the verdict is {each}."
    if closed := [entry.name for entry in compared if any(map(is_closed, entry.runs))]:
        sentence += f" A control closes a gap for {', '.join(closed)}."
    return None, wording.plural(len(compared), noun(study)), sentence


def summarise(entry: Entry) -> Json:
    verdict, headline = agreed(entry.runs)
    results, ks = entry.results, sorted({1, entry.k})
    bands = [result.comparison.band for result in results if result.comparison]
    return {
        "name": entry.name,
        "seeds": len(entry.runs),
        "against": entry.runs[0].against,
        "verdict": verdict,
        "headline": headline,
        "k": entry.k,
        "pass_at_k": {
            role: {str(k): fmean(result.curves[role][k - 1] for result in results) for k in ks}
            for role in results[0].curves
        },
        "band": {
            str(k): [
                float(min(band.low[k - 1] for band in bands)),
                float(max(band.high[k - 1] for band in bands)),
            ]
            for k in ks
        },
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
    summary = [summarise(entry) for entry in entries(study)]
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
        columns[f"pass@{name}"] = [
            " to ".join(f"{curve[k]:.3f}" for curve in row["pass_at_k"].values())
            for row, k in cells
        ]
        columns[f"change at {name}"] = [
            " to ".join(f"{end:+.3f}" for end in row["band"][k]) for row, k in cells
        ]
    for key, heading, spec in OPTIONAL:
        if any(row[key] is not None for row in summary):
            columns[heading] = ["" if r[key] is None else format(r[key], spec) for r in summary]
    columns["verdict"] = [row["headline"] for row in summary]
    notes = [
        "pass@k is given before and after, and its change as a "
        f"{wording.level(study.comparisons)} band. The bands compare each row with "
        f"{rival}, and with nothing else."
    ]
    if has_seeds:
        notes.append(
            "With seeds, values are means, the band spans all the seeds' bands, "
            "and a verdict needs them all to agree."
        )
    if "final entropy" in columns:
        notes.append("The final entropy is the mean over the last tenth of the steps.")
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    table = Table("", list(columns), rows, " ".join(notes))
    return Section("Side by side", tables=[table], data={"summary": summary}, headline=True)
