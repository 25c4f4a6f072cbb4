"""A study of seeds alone: the verdict that they share, and their table."""

from collections import Counter
from collections.abc import Mapping
from statistics import fmean, stdev

from rl.console import plural
from rl.report import wording
from rl.report.evidence.study import is_closed, pool, runs_of
from rl.report.report import PassAtK, Pooled, Report, Section, Table, headings
from rl.results.types import had_no_gradient
from rl.runs.files import Json

FEW_SEEDS = 5  # below this, Student's quantile is far above the normal one


def pool_seeds(study: Report) -> Pooled | None:
    """None until every seed has a verdict."""
    if not all(member.verdict for member in study.members.values()):
        return None
    return pool([run for _, run in runs_of(study, name_seeds=False)])


def conclude_seeds(
    members: Mapping[str, Report], pooled: Pooled | None
) -> tuple[str | None, str, str]:
    """The verdict, the headline and the sentence for them all."""
    if not any(member.verdict for member in members.values()):
        return None, "nothing to compare", "No seed has an evaluation of its trained model yet."
    headlines = Counter(m.headline if m.verdict else "unfinished" for m in members.values())
    each = ", ".join(f'"{headline}" for {count}' for headline, count in headlines.most_common())
    if len(headlines) == 1:
        each = f'"{next(iter(headlines))}" for each'
    sentence = f"Seed by seed, the verdict is {each}."
    if not pooled:
        return "inconclusive", "inconclusive", sentence
    changes = " and ".join(
        f"{wording.span(pooled.band, k)} at k = {k}" for k in sorted({1, pooled.k})
    )
    parts = [
        wording.meaning(pooled.verdict, pooled.basis, pooled.margin),
        f"Over {plural(pooled.seeds, 'seed')} and "
        f"{plural(pooled.problems, 'problem')}, the band on the change is {changes}.",
        sentence,
    ]
    if all(had_no_gradient(member.metrics) for member in members.values()):
        parts.insert(0, "No seed ever had a gradient, so training taught the model nothing.")
    elif pooled.is_by_agreement:
        parts.append("That holds for these seeds. The band does not settle it for another.")
    elif pooled.verdict == "inconclusive" and 1 < pooled.seeds < FEW_SEEDS:
        parts.append("So few seeds say little of how seeds vary. More would narrow the band.")
    sentence = " ".join(filter(None, parts))
    if closed := [name for name, member in members.items() if is_closed(member)]:
        sentence += f" A control closes a gap for {', '.join(closed)}."
    return pooled.verdict, pooled.headline, sentence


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
    header = ["seed", *(heading for k in ks for heading in headings(k)), "verdict"]
    rows = [
        [name, *(cell for k in ks for cell in results[name].cells(k)), m.headline]
        if name in results
        else [name, *[""] * (len(header) - 2), m.headline]
        for name, m in members.items()
    ]
    note = (
        f"A change is a {wording.level(study.comparisons)} band on trained minus base. Each seed "
        "has its own, and its verdict is at its own largest k."
    )
    if (pooled := study.pooled) and pooled.seeds > 1:
        cells = [cell for k in (1, pooled.k)[: len(ks)] for cell in pooled_cells(pooled, k)]
        rows.append(["together", *cells, pooled.cell])
        note += " The last row's band is over seeds and problems together."
    tables = [Table("", header, rows, note)]
    if len(results) > 1:
        tables.append(spread_table(spread(members), shared_base=bool(study.overall)))
    return Section("Over seeds", [], tables, [], {"spread": spread(members)}, headline=True)


def pooled_cells(pooled: Pooled, k: int) -> list[str]:
    values = (f"{curve[k - 1]:.3f}" for curve in pooled.curves.values())
    return [*values, wording.span(pooled.band, k)]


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
