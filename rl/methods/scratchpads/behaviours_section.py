"""What each model's chain of thought shows: its behaviours, its soundness and its length."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean

import numpy as np

from rl.core.console import plural
from rl.core.store.files import Json
from rl.methods.scratchpads import can_examine
from rl.methods.scratchpads.counting import BEHAVIOURS, SAMPLES_READ, Behaviours
from rl.verdict.readers.types import Side
from rl.verdict.report import wording
from rl.verdict.report.groups import MOST_GROUPS, group_by
from rl.verdict.report.pair import Pair
from rl.verdict.report.section import Chart, Section, Series, Table, by_k, intervals
from rl.verdict.statistics.band import Estimate, difference
from rl.verdict.statistics.gap import paired_band
from rl.verdict.statistics.passk import Counts, pass_at_k

FEWEST_REASONING = 0.05  # of some model's samples; fewer are stray text after bare answers
RATES = {
    "worked": "have a chain of thought",
    "checks": "check",
    "backtracks": "backtrack",
    "switches": "switch path",
    "loops": "loop",
    "stops": "stop by themselves",
}
OUTCOMES = {"wrong_to_right": "turn wrong into right", "right_to_wrong": "turn right into wrong"}
SOUND_NOTE = "Each cell has pass@k for sound reasoning, and in brackets for any right answer."
HOW_OFTEN_RIGHT = ("always", "mostly", "sometimes", "never")


def reasoning(pair: Pair) -> Section | None:
    behaviours = {role: known for role in pair.counts if (known := pair.counted(role, BEHAVIOURS))}
    shares = {role: shares_of(pair, role, each) for role, each in behaviours.items()}
    if not any(fmean(each["worked"]) >= FEWEST_REASONING for each in shares.values()):
        return None
    models = {role: summary(behaviours[role], shares[role]) for role in behaviours}
    changes = {
        key: difference(before, shares["trained"][key], pair.comparisons)
        for key, before in shares.get("base", {}).items()
        if key in shares.get("trained", {})
    }
    sound_table, sound = sound_passes(pair, behaviours)
    chart, lengths = thinking_length(pair, behaviours)
    tables = [rates_table(pair, models, changes), corrections_table(pair, models), sound_table]
    data = {
        **{str(role): rates for role, rates in models.items()},
        "change": {key: asdict(change) for key, change in changes.items()},
        "sound": sound,
        "thinking_length": lengths,
    }
    return Section(
        "Reasoning behaviours",
        [how_read(pair, models)],
        [table for table in tables if table],
        [chart],
        {"controller": data},
    )


def shares_of(pair: Pair, role: Side, behaviours: Sequence[Behaviours]) -> dict[str, list[float]]:
    """For each rate, each problem's share of samples."""
    shares = {
        key: [getattr(each, key) / each.read for each in behaviours]
        for key in RATES
        if key != "stops"
    }
    if stopped := pair.known(role, "stopped"):
        shares["stops"] = (stopped / pair.counts[role].samples).tolist()
    return shares


def summary(behaviours: Sequence[Behaviours], shares: Mapping[str, Sequence[float]]) -> Json:
    def total(key: str) -> int:
        return sum(getattr(each, key) for each in behaviours)

    return {
        **{key: fmean(shares[key]) if key in shares else None for key in RATES},
        "exact": total("exact") / total("worked") if total("worked") else None,
        **{key: total(key) for key in ("corrections", *OUTCOMES)},
    }


def how_read(pair: Pair, models: Mapping[Side, Json]) -> str:
    exact = {role: each["exact"] for role, each in models.items() if each["exact"] is not None}
    if all(share == 1 for share in exact.values()):
        return "Every step was checked exactly."
    by_phrase = 'read by its phrases, such as "wait" and "let me check"'
    if not any(exact.values()):
        return f"The reasoning is free text, {by_phrase}, so these rates are approximate."
    parts = ", ".join(f"{share:.1%} ({pair.name(role)})" for role, share in exact.items())
    return (
        f"The share of reasoning that was checked exactly is {parts}. "
        f"The rest was {by_phrase}, which is approximate."
    )


def rates_table(pair: Pair, models: Mapping[Side, Json], changes: Mapping[str, Estimate]) -> Table:
    header = ["samples that", *map(pair.name, models)]
    rows = []
    for key, label in RATES.items():
        row = [label, *("unknown" if m[key] is None else f"{m[key]:.3f}" for m in models.values())]
        if found := changes.get(key):
            row += [f"{found.mean:+.3f}", f"{found.low:+.3f} to {found.high:+.3f}"]
        elif changes:
            row += ["", ""]
        rows.append(row)
    notes = ["A sample stops by itself if it ends before the token limit."]
    if any(counts.samples.max() > SAMPLES_READ for counts in pair.counts.values()):
        notes.append(f"The other rates are of each problem's first {SAMPLES_READ} samples.")
    if changes:
        header += ["change", f"{wording.level(pair.comparisons)} interval"]
        notes.append("Each change is paired by problem, and has its own interval.")
    return Table("Behaviours", header, rows, " ".join(notes))


def corrections_table(pair: Pair, models: Mapping[Side, Json]) -> Table | None:
    if not any(each["corrections"] for each in models.values()):
        return None

    def share(model: Json, key: str) -> str:
        return f"{model[key] / model['corrections']:.3f}" if model["corrections"] else "none"

    rows = [[label, *(share(m, key) for m in models.values())] for key, label in OUTCOMES.items()]
    rows.append(["were counted", *(f"{each['corrections']:,}" for each in models.values())])
    note = "The others leave a right step right, or a wrong one wrong."
    if any(each["exact"] not in (1, None) for each in models.values()):
        note += " In free text, a number stated as the answer is compared with the final answer."
    return Table("Corrections", ["corrections that", *map(pair.name, models)], rows, note)


def is_checkable(behaviours: Sequence[Behaviours]) -> bool:
    """Reasoning in another format may well be sound, so a model that mostly writes it gets no 0."""
    return 2 * sum(each.exact for each in behaviours) >= max(
        sum(each.worked for each in behaviours), 1
    )


def sound_passes(
    pair: Pair, behaviours: Mapping[Side, Sequence[Behaviours]]
) -> tuple[Table | None, Json | None]:
    rows = [row for row, problem in enumerate(pair.problems) if can_examine(problem.text)]
    counts = {
        role: Counts(pair.counts[role].samples[rows], np.array([each.sound for each in ours]))
        for role, every in behaviours.items()
        if is_checkable(ours := [every[row] for row in rows])
    }
    if not counts:
        return None, None
    sound = {role: pass_at_k(each, pair.k).mean(axis=0) for role, each in counts.items()}
    right = {
        role: pass_at_k(pair.counts[role].take(np.array(rows)), pair.k).mean(axis=0)
        for role in counts
    }
    band = None
    if len(counts) == 2:
        band = paired_band(counts["base"], counts["trained"], pair.k, pair.comparisons)
    header = ["k", *map(pair.name, counts)]
    if band:
        header += ["change", f"{wording.level(pair.comparisons)} band"]
    cells = []
    for k in sorted({1, pair.k}):
        row = [str(k), *(f"{sound[role][k - 1]:.3f} ({right[role][k - 1]:.3f})" for role in counts)]
        if band:
            row += [f"{band.mean[k - 1]:+.3f}", wording.span(band, k)]
        cells.append(row)
    notes = [SOUND_NOTE]
    if len(rows) < len(pair.problems):
        notes.append(f"Both are over the {plural(len(rows), 'problem')} with a checker.")
    if len(counts) < len(pair.counts):
        notes.append("The other model does not write reasoning in a format that can be checked.")
    data = {
        "problems": len(rows),
        "pass_at_k": {role: by_k(curve.tolist()) for role, curve in sound.items()},
        "band": band and by_k(intervals(band)),
    }
    return Table("Sound reasoning", header, cells, " ".join(notes)), data


def by_base_accuracy(pair: Pair) -> dict[str, list[int]]:
    share = pair.counts["base"].correct / pair.counts["base"].samples
    places = np.select([share == 1, share > 0.5, share > 0], [0, 1, 2], 3)
    groups = (np.flatnonzero(places == place).tolist() for place in range(len(HOW_OFTEN_RIGHT)))
    return {name: rows for name, rows in zip(HOW_OFTEN_RIGHT, groups, strict=True) if rows}


def thinking_length(
    pair: Pair, behaviours: Mapping[Side, Sequence[Behaviours]]
) -> tuple[Chart, Json]:
    groups, by, label = group_by(pair.problems, "difficulty"), "difficulty", "difficulty"
    if not 2 <= len(groups) <= MOST_GROUPS:
        groups, by = by_base_accuracy(pair), "accuracy"
        label = f"how often the {pair.name('base')} is right"
    lengths = {
        role: {
            name: fmean(each[row].characters / each[row].read for row in rows)
            for name, rows in groups.items()
        }
        for role, each in behaviours.items()
    }
    chart = Chart(
        "thinking-length",
        "Thinking length against difficulty",
        label,
        "mean characters of reasoning",
        [
            Series(pair.name(role), range(len(groups)), list(means.values()), role)
            for role, means in lengths.items()
        ],
        kind="bar",
        x_ticks=list(groups),
    )
    return chart, {"by": by} | {str(role): means for role, means in lengths.items()}
