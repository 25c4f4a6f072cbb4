"""pass@k, the paired difference, and where each model is ahead."""

from rl.report import wording
from rl.report.evidence.case import Case
from rl.report.plain import capital
from rl.report.sections import Section, Table


def curves(case: Case) -> Section:
    result, comparison = case.overall, case.overall.comparison
    rows = []
    for k in wording.shown_ks(case.k):
        row = [str(k), *(f"{curve[k - 1]:.3f}" for curve in result.curves.values())]
        if comparison:
            row += [f"{comparison.band.mean[k - 1]:+.3f}", wording.interval(comparison, k)]
        rows.append(row)
    if not comparison:
        return Section("pass@k", tables=[Table("", ["k", "pass@k"], rows)], headline=True)
    note = f"The band holds for all k at once. The margin is {comparison.margin:g}."
    band = f"{wording.level(case.comparisons)} band"
    claims = "; ".join(wording.leads(comparison)) or "neither model is clearly ahead at any k"
    gaps = {role: float(result.curves["base"][-1] - c[0]) for role, c in result.curves.items()}
    return Section(
        "pass@k",
        [
            f"{capital(claims)}.",
            f"The sampling-efficiency gap, the base's pass@{case.k} minus a model's pass@1, is "
            f"{gaps['base']:.3f} for the base and {gaps['trained']:.3f} for the trained model.",
        ],
        [Table("", ["k", "base", "trained", "change", band], rows, note)],
        data={"sampling_efficiency_gap": gaps},
        headline=True,
    )
