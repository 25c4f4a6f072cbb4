"""How each model steers its working: checks, backtracks, switches, loops and stops."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean

from rl.analysis.rates import Estimate, difference
from rl.report import wording
from rl.report.conduct import SAMPLES_READ, Conduct
from rl.report.evidence.case import Case
from rl.report.evidence.sound import sound_passes
from rl.report.evidence.thinking import thinking_length
from rl.report.sections import Role, Section, Table
from rl.runs.files import Json

FEWEST_WITH_WORKING = 0.05  # of some model's samples; fewer are stray text after bare answers
RATES = {
    "worked": "write working",
    "checks": "check",
    "backtracks": "backtrack",
    "switches": "switch path",
    "loops": "loop",
    "stops": "stop by themselves",
}
OUTCOMES = {"wrong_to_right": "turn wrong into right", "right_to_wrong": "turn right into wrong"}


def controller(case: Case) -> Section | None:
    conducts = {
        role: known
        for role in case.counts
        if len(known := [t.conduct for t in case.tallies(role) if t.conduct]) == len(case.problems)
    }
    shares = {role: shares_of(case, role, each) for role, each in conducts.items()}
    if not any(fmean(each["worked"]) >= FEWEST_WITH_WORKING for each in shares.values()):
        return None
    models = {role: summary(conducts[role], shares[role]) for role in conducts}
    changes = {
        key: difference(before, shares["trained"][key], case.comparisons)
        for key, before in shares.get("base", {}).items()
        if key in shares.get("trained", {})
    }
    sound_table, sound = sound_passes(case, conducts)
    chart, lengths = thinking_length(case, conducts)
    tables = [rates_table(case, models, changes), corrections_table(case, models), sound_table]
    data = {
        **{str(role): figures for role, figures in models.items()},
        "change": {key: asdict(change) for key, change in changes.items()},
        "sound": sound,
        "thinking_length": lengths,
    }
    return Section(
        "The controller",
        [how_read(case, models)],
        [table for table in tables if table],
        [chart],
        {"controller": data},
        headline=True,
    )


def shares_of(case: Case, role: Role, conducts: Sequence[Conduct]) -> dict[str, list[float]]:
    """For each rate, each problem's share of samples."""
    shares = {
        key: [getattr(each, key) / each.read for each in conducts]
        for key in RATES
        if key != "stops"
    }
    stops = [t.stopped / t.samples for t in case.tallies(role) if t.stopped is not None]
    return shares | ({"stops": stops} if len(stops) == len(conducts) else {})


def summary(conducts: Sequence[Conduct], shares: Mapping[str, Sequence[float]]) -> Json:
    def total(key: str) -> int:
        return sum(getattr(each, key) for each in conducts)

    return {
        **{key: fmean(shares[key]) if key in shares else None for key in RATES},
        "exact": total("exact") / total("worked") if total("worked") else None,
        **{key: total(key) for key in ("corrections", *OUTCOMES)},
    }


def how_read(case: Case, models: Mapping[Role, Json]) -> str:
    exact = {role: each["exact"] for role, each in models.items() if each["exact"] is not None}
    if all(share == 1 for share in exact.values()):
        return "Every step was checked exactly."
    by_phrase = 'read by its phrases, such as "wait" and "let me check"'
    if not any(exact.values()):
        return f"The working is free text, {by_phrase}, so these figures are approximate."
    parts = ", ".join(f"{share:.1%} ({case.name(role)})" for role, share in exact.items())
    return (
        f"The share of working that was checked exactly is {parts}. "
        f"The rest was {by_phrase}, which is approximate."
    )


def rates_table(case: Case, models: Mapping[Role, Json], changes: Mapping[str, Estimate]) -> Table:
    header = ["samples that", *map(case.name, models)]
    rows = []
    for key, label in RATES.items():
        row = [label, *("unknown" if m[key] is None else f"{m[key]:.3f}" for m in models.values())]
        if found := changes.get(key):
            row += [f"{found.mean:+.3f}", f"{found.low:+.3f} to {found.high:+.3f}"]
        elif changes:
            row += ["", ""]
        rows.append(row)
    notes = ["A sample stops by itself if it ends before the token limit."]
    if any(counts.samples.max() > SAMPLES_READ for counts in case.counts.values()):
        notes.append(f"The other rates are of each problem's first {SAMPLES_READ} samples.")
    if changes:
        header += ["change", f"{wording.level(case.comparisons)} interval"]
        notes.append("Each change is paired by problem, and has its own interval.")
    return Table("Moves", header, rows, " ".join(notes))


def corrections_table(case: Case, models: Mapping[Role, Json]) -> Table | None:
    if not any(each["corrections"] for each in models.values()):
        return None

    def share(model: Json, key: str) -> str:
        return f"{model[key] / model['corrections']:.3f}" if model["corrections"] else "none"

    rows = [[label, *(share(m, key) for m in models.values())] for key, label in OUTCOMES.items()]
    rows.append(["were counted", *(f"{each['corrections']:,}" for each in models.values())])
    note = "The others leave a right step right, or a wrong one wrong."
    if any(each["exact"] not in (1, None) for each in models.values()):
        note += " In free text, a number stated as the answer is compared with the final answer."
    return Table("Corrections", ["corrections that", *map(case.name, models)], rows, note)
