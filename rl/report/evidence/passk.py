"""pass@k: against k, against tokens, and as the problems that each model solved at all."""

from dataclasses import astuple

from rl.report import wording
from rl.report.paired import PairedEvaluation
from rl.report.report import Chart, Section, Series, Table
from rl.report.wording import capital, plural, shown_ks
from rl.results.types import Side


def curves(pair: PairedEvaluation) -> Section:
    result, comparison = pair.overall, pair.overall.comparison
    rows = []
    for k in wording.shown_ks(pair.k):
        row = [str(k), *(f"{curve[k - 1]:.3f}" for curve in result.curves.values())]
        if comparison:
            row += [f"{comparison.band.mean[k - 1]:+.3f}", wording.interval(comparison, k)]
        rows.append(row)
    if not comparison:
        return Section("pass@k", tables=[Table("", ["k", "pass@k"], rows)], headline=True)
    note = f"The band holds for all k at once. The margin is {comparison.margin:g}."
    band = f"{wording.level(pair.comparisons)} band"
    claims = "; ".join(wording.leads(comparison)) or "neither model is clearly ahead at any k"
    gaps = {role: float(result.curves["base"][-1] - c[0]) for role, c in result.curves.items()}
    return Section(
        "pass@k",
        [
            f"{capital(claims)}.",
            f"The sampling-efficiency gap, the base's pass@{pair.k} minus a model's pass@1, is "
            f"{gaps['base']:.3f} for the base and {gaps['trained']:.3f} for the trained model.",
        ],
        [Table("", ["k", "base", "trained", "change", band], rows, note)],
        data={"sampling_efficiency_gap": gaps},
        headline=True,
    )


def coverage(pair: PairedEvaluation) -> Section | None:
    if not (comparison := pair.overall.comparison):
        return None
    samples = int(pair.counts["base"].samples.min())
    unseen = 1 - 0.05 ** (1 / samples)
    note = f"No success in {plural(samples, 'sample')} only puts a rate below {unseen:.1%}."
    if floor := comparison.noise_floor:
        note += (
            f" Noise floor: split the base's own samples into halves of {floor.samples}, and one "
            f'half "newly solves" {floor.problems:.1f} problems on average.'
        )
    cells = [f"{count:,}" for count in astuple(comparison.coverage)]
    table = Table("", ["both", "base only", "trained only", "neither"], [cells], note)
    return Section("Problems solved at least once", tables=[table], headline=True)


def mean_tokens(pair: PairedEvaluation, role: Side) -> float | None:
    means = [t.tokens / t.samples for t in pair.tallies(role) if t.tokens is not None]
    return sum(means) / len(means) if len(means) == len(pair.problems) else None


def tokens(pair: PairedEvaluation) -> Section | None:
    costs = {role: cost for role in pair.counts if (cost := mean_tokens(pair, role))}
    if not costs:
        return None
    ks, curves = shown_ks(pair.k), pair.overall.curves
    used = {role: [k * cost for k in ks] for role, cost in costs.items()}
    passes = {role: [float(curves[role][k - 1]) for k in ks] for role in costs}
    chart = Chart(
        "tokens",
        "pass@k against tokens",
        "mean tokens used on a problem",
        "pass@k",
        [Series(pair.name(role), used[role], passes[role], role) for role in costs],
        log_x=True,
    )
    rows = [
        [str(k), *(f"{passes[role][i]:.3f} for {used[role][i]:,.1f}" for role in costs)]
        for i, k in enumerate(ks)
    ]
    note = "pass@k, for the mean tokens that k samples take. Prompts are not counted."
    data = {
        role: {"per_sample": cost, "k": ks, "spent": used[role], "pass_at_k": passes[role]}
        for role, cost in costs.items()
    }
    table = Table("", ["k", *map(pair.name, costs)], rows, note)
    return Section("Accuracy against tokens", [], [table], [chart], {"tokens": data})
