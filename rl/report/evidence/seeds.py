"""The seeds of a study: the verdict that they agree on, and their spread."""

from collections import Counter
from collections.abc import Mapping
from statistics import fmean, stdev

from rl.report import wording
from rl.report.entries import agreed
from rl.report.results import Report, Result
from rl.report.sections import Section, Table
from rl.runs.files import Json


def conclude(members: Mapping[str, Report]) -> tuple[str | None, str, str]:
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


def compared(members: Mapping[str, Report]) -> dict[str, Result]:
    return {name: m.overall for name, m in members.items() if m.overall and m.overall.comparison}


def spread(members: Mapping[str, Report]) -> dict[str, Json]:
    """Of trained minus base, at 1 and at the largest k that all have."""
    results = compared(members).values()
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
    members, results = study.members, compared(study.members)
    ks = sorted({1, min((result.k for result in results.values()), default=1)})
    rows = [
        [name, *(cell(results.get(name), k) for k in ks), member.headline]
        for name, member in members.items()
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


def cell(result: Result | None, k: int) -> str:
    if not result:
        return ""
    return " to ".join(f"{curve[k - 1]:.3f}" for curve in result.curves.values())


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
