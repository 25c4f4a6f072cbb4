"""How each model's answers are distributed: accuracy by problem, maj@k, pass^k and diversity."""

from statistics import fmean

from rl.verdict.readers.types import Side
from rl.verdict.report.pair import Pair
from rl.verdict.report.section import Chart, Section, Series, Table, chart_by_k, data_of
from rl.verdict.report.wording import shown_ks
from rl.verdict.statistics.passk import ACCURACY_BINS, accuracy_histogram, cover, pass_hat_k
from rl.verdict.statistics.voting import Votes, answer_entropy, majority_at_k

TAUS = (0.1, 0.2, 0.5, 0.8, 1.0)
DIVERSITY = {
    "distinct_answers": "distinct answers",
    "answer_entropy": "entropy of the answers (bits)",
    "distinct_texts": "distinct texts",
    "unparsed": "samples with no answer",
    "samples": "samples",
}


def distribution(pair: Pair) -> Section:
    parts = [part for part in (accuracy(pair), reliability(pair), diversity(pair)) if part]
    return Section(
        "Accuracy by problem, reliability and diversity",
        [text for part in parts for text in part.paragraphs],
        [table for part in parts for table in part.tables],
        [chart for part in parts for chart in part.charts],
        data_of(parts),
    )


def accuracy(pair: Pair) -> Section:
    bins = {role: accuracy_histogram(counts).tolist() for role, counts in pair.counts.items()}
    covers = {
        role: {f"{tau:g}": cover(counts, tau) for tau in TAUS}
        for role, counts in pair.counts.items()
    }
    histogram = Chart(
        "accuracy",
        "Problems by their share of right samples",
        "share of samples that are right",
        "problems",
        [Series(pair.name(role), range(len(sizes)), sizes, role) for role, sizes in bins.items()],
        kind="bar",
        x_ticks=["0", *(f"≤.{tenth}" for tenth in range(1, 10)), "<1", "1"],
    )
    table = Table(
        "Cover@τ",
        ["τ", *map(pair.name, covers)],
        [[tau, *(f"{shares[tau]:.3f}" for shares in covers.values())] for tau in covers["base"]],
        "The share of problems on which at least τ of the samples are right. "
        "Unlike pass@k, it gives little credit for a lucky guess.",
    )
    return Section(
        "Accuracy by problem",
        ["Reweighting tends to move problems out of the middle, to always right or never right."]
        if pair.judged
        else [],
        [table],
        [histogram],
        {"accuracy_histogram": {"bins": list(ACCURACY_BINS), **bins}, "cover_at_tau": covers},
    )


def votes(pair: Pair, role: Side) -> list[Votes]:
    """Empty unless the answers to every problem are known."""
    known = zip(pair.tallies(role), pair.known(role, "wrong_votes"), strict=False)
    return [Votes(tally.correct, wrong, tally.unparsed) for tally, wrong in known]


def reliability(pair: Pair) -> Section:
    ks = shown_ks(pair.k)
    majority = {
        role: majority_at_k(known, ks).tolist()
        for role in pair.counts
        if (known := votes(pair, role))
    }
    every = {
        role: pass_hat_k(counts, pair.k)[[k - 1 for k in ks]].tolist()
        for role, counts in pair.counts.items()
    }
    columns = {
        f"{metric} {pair.name(role)}": curve
        for metric, curves in (("maj@k", majority), ("pass^k", every))
        for role, curve in curves.items()
    }
    rows = [[str(k), *(f"{c[i]:.3f}" for c in columns.values())] for i, k in enumerate(ks)]
    note = "pass^k is the chance that all k tries are right."
    if majority:
        note += (
            " maj@k is the chance that their commonest answer is. A tie is a fair draw, and a "
            "sample with no answer has no vote."
        )
    charts = [
        chart_by_k(name, title, [Series(pair.name(r), ks, c, r) for r, c in curves.items()], metric)
        for name, title, metric, curves in (
            ("majority", "A majority vote is right", "maj@k", majority),
            ("pass-hat-k", "All k tries are right", "pass^k", every),
        )
        if curves
    ]
    data = {
        key: {role: dict(zip(map(str, ks), c, strict=True)) for role, c in curves.items()}
        for key, curves in (("maj_at_k", majority), ("pass_hat_k", every))
    }
    return Section(
        "Reliability", [], [Table("Reliability", ["k", *columns], rows, note)], charts, data
    )


def diversity_of(pair: Pair, role: Side) -> dict[str, float]:
    found = {}
    if known := votes(pair, role):
        found["distinct_answers"] = fmean(bool(each.right) + len(each.wrong) for each in known)
        found["answer_entropy"] = fmean(map(answer_entropy, known))
        found["unparsed"] = fmean(each.unparsed for each in known)
    if texts := pair.known(role, "distinct_texts"):
        found["distinct_texts"] = fmean(texts)
    return found and found | {"samples": float(pair.counts[role].samples.mean())}


def diversity(pair: Pair) -> Section | None:
    found = {role: measures for role in pair.counts if (measures := diversity_of(pair, role))}
    if not found:
        return None
    rows = [
        [label, *(f"{each[key]:.2f}" if key in each else "unknown" for each in found.values())]
        for key, label in DIVERSITY.items()
        if any(key in each for each in found.values())
    ]
    note = "All right answers count as one. More samples show more distinct answers and texts."
    table = Table("Answer diversity", ["mean for a problem", *map(pair.name, found)], rows, note)
    return Section("Answer diversity", tables=[table], data={"diversity": found})
