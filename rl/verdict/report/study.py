"""A study's summary, with a line for each arm, stage, model or seed."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from rl.core.store.files import Json
from rl.verdict.comparison import SIDES, OverSeeds
from rl.verdict.report import verdict, wording
from rl.verdict.report.charts import curves_chart, largest_k
from rl.verdict.report.rows import Entry, Selection, by_base
from rl.verdict.report.section import Section, Table, by_k, curves_json, intervals

FINAL_SHARE = 0.1  # of the steps
# Columns that appear if any line has a value: the key in the summary, the heading and the format.
OPTIONAL = (("final_entropy", "final entropy", ".3f"), ("rollouts", "rollouts", ",.0f"))


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _training(entry: Entry) -> Json:
    entropies, rollouts = [], []
    for metrics in (row.run.metrics for row in entry.rows):
        if entropy := list(metrics.get("entropy", {}).values()):
            entropies.append(fmean(entropy[-math.ceil(len(entropy) * FINAL_SHARE) :]))
        if sampled := metrics.get("sampled"):
            rollouts.append(max(sampled.values()))
    return {"final_entropy": _mean(entropies), "rollouts": _mean(rollouts)}


def table(study: Selection, is_brief: bool = False) -> Table:
    """A brief one fits the terminal's summary."""
    lines = list(study.lines)
    if study.only_entry and len(lines) > 1:
        lines.append(Entry("together", study.only_entry.rows))
    columns = {verdict.noun(study): [entry.name for entry in lines]}
    if any(entry.rows[0].against for entry in lines):
        columns["against"] = [entry.rows[0].against or "its start" for entry in lines]
    has_seeds = any(len(entry.rows) > 1 for entry in lines)
    if has_seeds and not study.only_entry and not is_brief:
        columns["seeds"] = [str(len(entry.rows)) for entry in lines]
    if (last := largest_k(lines)) == "K":
        columns["K"] = [str(entry.pooled.k) for entry in lines]
    names = {"base": study.labels.get("base", "base"), "trained": "trained"}
    for side in SIDES:
        columns[f"{names[side]} pass@1"] = [f"{e.pooled.pass_at_1[side]:.3f}" for e in lines]
    if not is_brief:
        columns["change at 1"] = [wording.span(entry.band_at_1, 1) for entry in lines]
    for side in SIDES if last != "1" else ():
        columns[f"{names[side]} pass@{last}"] = [f"{e.pooled.curves[side][-1]:.3f}" for e in lines]
    if not is_brief:
        columns[f"change at {last}"] = [wording.span(e.pooled.band, e.pooled.k) for e in lines]
        for key, heading, spec in OPTIONAL:
            values = [_training(entry)[key] for entry in lines]
            if any(value is not None for value in values):
                columns[heading] = ["" if each is None else format(each, spec) for each in values]
    if len({entry.is_searched for entry in lines}) > 1:
        columns["prompt"] = ["best" if entry.is_searched else "recipe's" for entry in lines]
    columns["new"] = [verdict.interval(entry.pooled) for entry in lines]
    columns["verdict"] = [entry.headline for entry in lines]

    notes = [
        f"A change is a {wording.level(study.comparisons)} band on trained minus base. Each line "
        "is compared with its base, and with no other line."
    ]
    if has_seeds:
        notes.append(
            "With seeds, values are means, a band is over seeds and problems, and the share of new "
            "problems takes in every seed's interval."
        )
    if "final entropy" in columns:
        notes.append("The final entropy is the mean over the last tenth of the steps.")
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table("", list(columns), rows, " ".join(notes))


def side_by_side(study: Selection) -> Section:
    return Section("Side by side", tables=[table(study)], is_folded=False)


def each_base(study: Selection) -> Section | None:
    """The curves, where the main figure cannot have them as there is no one base."""
    if study.top.shown or study.only_entry:
        return None
    charts = []
    for number, entries in enumerate(by_base(study.entries), 1):
        if entries[0].pooled.k > 1:  # or there is no curve, and the table says it all
            models = dict.fromkeys(seed.own["base"].model for seed in entries[0].pooled.seeds)
            title = f"From {wording.some_of(list(models))}"
            charts.append(curves_chart(f"base-{number}", title, "base", entries))
    return Section("pass@k, for each base", charts=charts, is_folded=False)


def _at_the_ends(entry: Entry, pooled: OverSeeds) -> Json:
    """`pooled` gives the figures, and the verdict is always the entry's own."""
    ks, bands = sorted({1, pooled.k}), [seed.band for seed in pooled.seeds]
    over_seeds = {str(k): intervals(pooled.band)[k - 1] for k in ks}
    return {
        "verdict": entry.pooled.verdict,
        "headline": entry.headline,
        "k": pooled.k,
        "pass_at_k": {
            side: {str(k): float(curve[k - 1]) for k in ks} for side, curve in pooled.curves.items()
        },
        "band": {
            str(k): [
                float(min(b.low[k - 1] for b in bands)),
                float(max(b.high[k - 1] for b in bands)),
            ]
            for k in ks
        },
        "band_over_seeds": over_seeds if len(bands) > 1 else None,
    }


def _spread(pooled: OverSeeds) -> Json:
    """Of trained minus base, at 1 and at the largest k that all seeds have."""
    found = {}
    for k in sorted({1, pooled.k}):
        changes = [
            float(s.curves["trained"][k - 1] - s.curves["base"][k - 1]) for s in pooled.seeds
        ]
        found[str(k)] = {
            "mean": fmean(changes),
            "sd": stdev(changes) if len(changes) > 1 else None,
            "min": min(changes),
            "max": max(changes),
        }
    return found


def to_json(study: Selection, is_at_best: bool) -> Json:
    """Its figures are at the search's choices, or else under the recipe's prompt."""
    if entry := study.only_entry:
        pooled = entry.pooled if is_at_best else entry.own_pooled
        together = {
            "verdict": entry.pooled.verdict,
            "seeds": len(pooled.seeds),
            "problems": len(pooled.ids),
            "k": pooled.k,
            "pass_at_k": curves_json(pooled.curves),
            "band": by_k(intervals(pooled.band)),
        }
        return {"over_seeds": together, "spread": _spread(pooled)}
    summary = []
    for entry in study.entries:
        has_fair = entry.is_searched and not is_at_best
        summary.append(
            {
                "name": entry.name,
                "seeds": len(entry.rows),
                "against": entry.rows[0].against,
                **_at_the_ends(entry, entry.pooled if is_at_best else entry.own_pooled),
                "new": verdict.new_json(entry.pooled),
                "best_pass_at_1": entry.pooled.pass_at_1,
                "fair": _at_the_ends(entry, entry.pooled) if has_fair else None,
                **_training(entry),
            }
        )
    return {"summary": summary}
