"""pass@k: against k, against tokens, and as the problems that each model solved at all."""

from dataclasses import astuple

from rl.analysis.equal_tokens import EqualTokens, at_equal_tokens
from rl.console import plural
from rl.report import wording
from rl.report.paired import PairedEvaluation
from rl.report.report import Chart, Section, Series, Table
from rl.report.wording import capital, shown_ks
from rl.results.types import Side
from rl.runs.files import Json

NAMES: dict[Side, str] = {"base": "the base", "trained": "the trained model"}
MUCH_LONGER = 1.5  # from this ratio of lengths on, the verdict's sentence gives the comparison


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
    note = (
        "pass@k is the chance that at least one of k tries is right. The band holds for all k at "
        f"once. The margin is {comparison.margin:g}: a change within it counts as none."
    )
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
    data: Json = {
        role: {"per_sample": cost, "k": ks, "spent": used[role], "pass_at_k": passes[role]}
        for role, cost in costs.items()
    }
    table = Table("", ["k", *map(pair.name, costs)], rows, note)
    title = "Accuracy against tokens"
    if len(costs) < 2:
        return Section(title, [], [table], [chart], {"tokens": data})
    equal = at_equal_tokens(
        pair.counts["base"],
        pair.counts["trained"],
        costs["base"],
        costs["trained"],
        pair.comparisons,
    )
    ratio = max(costs.values()) / min(costs.values())
    data |= {"ratio": costs["trained"] / costs["base"], "equal": equal and equal_json(equal)}
    sentence = equal_sentence(equal, costs)
    return Section(
        title,
        [sentence],
        [table, equal_table(equal, pair)] if equal else [table],
        [chart, equal_chart(equal, pair)] if equal else [chart],
        {"tokens": data},
        clause=sentence if ratio >= MUCH_LONGER else "",
    )


def equal_sentence(equal: EqualTokens | None, costs: dict[Side, float]) -> str:
    shorter, longer = sorted(costs, key=costs.__getitem__)
    ratio = f"{costs[longer] / costs[shorter]:,.1f}"
    lengths = f"{capital(NAMES[longer])} writes {ratio} times as many tokens as {NAMES[shorter]}."
    if ratio == "1.0":
        lengths = "The two models write about as many tokens."
    if not equal:
        return (
            f"{lengths} One of its samples costs more than all of the other's, so they cannot be "
            "compared at equal tokens. Draw more samples."
        )
    band, found = equal.band, []
    for at in sorted({0, len(equal.budgets) - 1}):
        lead = "neither is clearly ahead"
        if band.low[at] > 0 or band.high[at] < 0:
            lead = f"{NAMES['trained' if band.low[at] > 0 else 'base']} is ahead"
        found.append(
            f"{lead} with {tries(equal.base_k[at])} of the base against "
            f"{tries(equal.trained_k[at])} of the trained model (the difference is between "
            f"{band.low[at]:+.3f} and {band.high[at]:+.3f})"
        )
    return f"{lengths} At equal tokens, {', and '.join(found)}."


def rounded(k: float) -> str:
    return f"{k:,.1f}".removesuffix(".0")


def tries(k: float) -> str:
    return f"{rounded(k)} {'sample' if rounded(k) == '1' else 'samples'}"


def equal_json(equal: EqualTokens) -> Json:
    band = equal.band
    return {
        "budget": equal.budgets.tolist(),
        "k": {"base": equal.base_k.tolist(), "trained": equal.trained_k.tolist()},
        "pass_at_k": {"base": equal.base.tolist(), "trained": equal.trained.tolist()},
        "difference": band.mean.tolist(),
        "band": [[float(low), float(high)] for low, high in zip(band.low, band.high, strict=True)],
    }


def equal_table(equal: EqualTokens, pair: PairedEvaluation) -> Table:
    band = equal.band
    rows = [
        [
            f"{equal.budgets[at]:,.0f}",
            f"{equal.base[at]:.3f} (k = {rounded(equal.base_k[at])})",
            f"{equal.trained[at]:.3f} (k = {rounded(equal.trained_k[at])})",
            f"{band.mean[at]:+.3f}",
            f"{band.low[at]:+.3f} to {band.high[at]:+.3f}",
        ]
        for at in (k - 1 for k in shown_ks(len(equal.budgets)))
    ]
    header = ["tokens", "base", "trained", "change", f"{wording.level(pair.comparisons)} band"]
    note = (
        "Each model gets the samples that the tokens buy at its mean length. A k of 2.5 is 2 or 3 "
        "samples, with even odds. The band holds for all budgets at once, and takes the mean "
        "lengths as known."
    )
    return Table("At equal tokens", header, rows, note)


def equal_chart(equal: EqualTokens, pair: PairedEvaluation) -> Chart:
    mean, low, high = (each.tolist() for each in astuple(equal.band))
    label = f"difference, {wording.level(pair.comparisons)} band"
    return Chart(
        "equal-tokens",
        "The difference in pass@k at equal tokens",
        "mean tokens used on a problem",
        "pass@k, trained minus base",
        [Series(label, equal.budgets.tolist(), mean, "trained", low, high)],
        log_x=True,
        margin=pair.margin,
    )
