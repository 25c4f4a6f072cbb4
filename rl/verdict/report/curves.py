"""The figures behind the curves: pass@k at each doubling of k, and what each model solved."""

from collections.abc import Sequence
from dataclasses import astuple

from rl.verdict.report import wording
from rl.verdict.report.pair import Pair
from rl.verdict.report.section import Section, Table
from rl.verdict.statistics.gap import coverage, noise_floor


def passes_table(pair: Pair, ks: Sequence[int]) -> Table:
    overall, paired, rows = pair.overall, pair.paired, []
    for k in ks:
        values, band = [curve[k - 1] for curve in overall.curves.values()], overall.band
        if k == 1 and pair.is_at_best:
            values = [paired.best_at_1[side].mean() for side in pair.evaluations]
            band = band and paired.band_at_1
        change = [f"{band.mean[k - 1]:+.3f}", wording.span(band, k)] if band else []
        rows.append([str(k), *(f"{value:.3f}" for value in values), *change])
    if not pair.judged:
        return Table("", ["k", "pass@k"], rows)
    level = wording.level(pair.comparisons)
    note = (
        "pass@k is the chance that at least one of k tries is right. The band holds for all k at "
        f"once. The margin is {pair.margin:g}: a change within it counts as none."
    )
    if pair.is_at_best:
        note += " The first row has each model's best settings for pass@1, and its own interval."
    return Table("", ["k", *map(pair.name, pair.counts), "change", f"{level} band"], rows, note)


def _coverage_table(pair: Pair) -> Table:
    note = "These count only the samples that every problem got, and not the base's further tries."
    if floor := noise_floor(pair.counts["base"]):
        note += (
            f" Noise floor: split the base's own samples into halves of {floor.samples}, and one "
            f"half alone solves {floor.problems:.1f} problems on average."
        )
    cells = [f"{count:,}" for count in astuple(coverage(*pair.counts.values()))]
    header = ["both", *(f"{pair.name(side)} only" for side in pair.counts), "neither"]
    return Table("Problems solved at least once", header, [cells], note)


def curves_section(pair: Pair) -> Section:
    k, curves = pair.overall.k, pair.overall.curves
    table = passes_table(pair, wording.shown_ks(k))
    if not pair.judged:
        return Section("pass@k in figures", tables=[table])
    gaps = {side: float(curves["base"][-1] - curve[0]) for side, curve in curves.items()}
    about = (
        f"The sampling-efficiency gap, the base's pass@{k} minus a model's pass@1 on the same "
        f"curves, is {wording.before_and_after(**gaps)}."
    )
    tables = [table, _coverage_table(pair)]
    return Section("pass@k in figures", [about], tables, data={"sampling_efficiency_gap": gaps})
