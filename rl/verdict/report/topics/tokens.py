"""pass@k against the tokens that it takes, and the two models at equal tokens."""

from dataclasses import astuple

from rl.core.store.files import Json
from rl.verdict.readers.types import Side
from rl.verdict.report import wording
from rl.verdict.report.pair import Pair
from rl.verdict.report.section import Chart, Section, Series, Table
from rl.verdict.report.wording import MODELS, capital, shown_ks
from rl.verdict.statistics.equal_tokens import EqualTokens, at_equal_tokens
from rl.verdict.statistics.passk import pass_at_k


def mean_tokens(pair: Pair, role: Side) -> float | None:
    means = [t.tokens / t.samples for t in pair.tallies(role) if t.tokens is not None]
    return sum(means) / len(means) if len(means) == len(pair.problems) else None


def tokens(pair: Pair) -> Section | None:
    costs = {role: cost for role in pair.counts if (cost := mean_tokens(pair, role))}
    if not costs:
        return None
    ks = shown_ks(pair.k)
    curves = {role: pass_at_k(pair.counts[role], pair.k).mean(axis=0) for role in costs}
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
    data |= {"ratio": costs["trained"] / costs["base"], "equal": equal and equal_json(equal)}
    sentence = equal_sentence(equal, costs)
    return Section(
        title,
        [sentence],
        [table, equal_table(equal, pair)] if equal else [table],
        [chart, equal_chart(equal, pair)] if equal else [chart],
        {"tokens": data},
    )


def equal_sentence(equal: EqualTokens | None, costs: dict[Side, float]) -> str:
    shorter, longer = sorted(costs, key=costs.__getitem__)
    ratio = f"{costs[longer] / costs[shorter]:,.1f}"
    lengths = f"{capital(MODELS[longer])} writes {ratio} times as many tokens as {MODELS[shorter]}."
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
            lead = f"{MODELS['trained' if band.low[at] > 0 else 'base']} is ahead"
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


def equal_table(equal: EqualTokens, pair: Pair) -> Table:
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
    header = ["tokens", *map(pair.name, pair.counts), "change"]
    header.append(f"{wording.level(pair.comparisons)} band")
    note = (
        "Each model gets the samples that the tokens buy at its mean length. A k of 2.5 is 2 or 3 "
        "samples, with even odds. The band holds for all budgets at once, and takes the mean "
        "lengths as known."
    )
    return Table("At equal tokens", header, rows, note)


def equal_chart(equal: EqualTokens, pair: Pair) -> Chart:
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
