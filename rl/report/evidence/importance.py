"""For long responses: the base's importance-sampled chances, and its further samples."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from rl.analysis.importance import implied_pass_at_k, unseen_rate
from rl.console import plural
from rl.report.evidence.reach import is_number
from rl.report.paired import PairedEvaluation
from rl.report.report import Section, Series, Table, chart_by_k
from rl.report.wording import shown_ks
from rl.runs.files import Json

MULTIPLES = (10, 100, 1000)  # of K
DOMINANT = 0.5  # a term with more than this share of its estimate
METHOD = (
    "The base's chance on each problem is estimated from the distinct right samples of both "
    "models, scored under both at the evaluation's temperature, top-p and top-k. The estimate is "
    "unbiased, but on long responses it usually falls short, as most of its mean lies in texts "
    "that were not drawn. The pass@k that it implies is too low on average, and is no part of "
    "the verdict."
)


def importance(pair: PairedEvaluation) -> Section | None:
    trained = pair.evaluations.get("trained")
    stored = trained.evidence.get("importance", ()) if trained else ()
    by_id = {str(row.get("problem_id")): row for row in stored}
    if not (rows := [by_id[id_] for id_ in pair.ids if id_ in by_id]):
        return None
    further, found = further_samples(rows), estimate(rows, pair.k)
    summary = about_further(further) if further else ""
    paragraphs = [summary] if summary else []
    tables, charts = [], []
    if found:
        paragraphs += [METHOD, diagnostic(found)]
        if len(rows) < len(pair.problems):
            paragraphs.append(f"Only {len(rows):,} of {len(pair.problems):,} problems are scored.")
        tables.append(table(found["pass_at_k"], pair))
        ks, passes = list(map(int, found["pass_at_k"])), list(found["pass_at_k"].values())
        series = [pair.overall.series(f"{role}, sampled", role, role) for role in pair.counts]
        series.append(Series("base, importance-sampled", ks, passes, "base", dashed=True))
        charts.append(chart_by_k("importance", "The base's pass@k beyond its samples", series))
    else:
        paragraphs.append("There is no importance-sampled estimate: the two tokenizers differ.")
    comparison = pair.overall.comparison
    return Section(
        "The base beyond its samples",
        paragraphs,
        tables,
        charts,
        {"importance": {"estimate": found, "extra": further}},
        clause=summary if comparison and comparison.verdict == "expanded" else "",
    )


def estimate(rows: Sequence[Json], k: int) -> Json | None:
    if any(row.get("texts") is None for row in rows):
        return None
    logs = [row["log_chance"] if is_number(row.get("log_chance")) else -math.inf for row in rows]
    shares = [row["largest_share"] for row in rows if is_number(row.get("largest_share"))]
    ks = [*shown_ks(k), *(multiple * k for multiple in MULTIPLES)]
    keys = ("problem_id", "texts", "log_chance", "largest_share")
    return {
        "mean_chance": fmean(map(math.exp, logs)),
        "pass_at_k": {str(each): implied_pass_at_k(logs, each) for each in ks},
        "above_zero": len(shares),
        "median_largest_share": median(shares) if shares else None,
        "dominated": sum(share > DOMINANT for share in shares),
        "problems": [{key: row.get(key) for key in keys} for row in rows],
    }


def diagnostic(found: Json) -> str:
    if not found["above_zero"]:
        return "No right sample is one that the base could write, so every estimate is zero."
    return (
        f"The estimate is above zero on {plural(found['above_zero'], 'problem')}. The largest "
        f"term's share of it has a median of {found['median_largest_share']:.0%}, and is over "
        f"half on {found['dominated']:,}. Such an estimate rests on one text: it is sound if the "
        "problem has few right texts, and may be far too low if it has many."
    )


def table(implied: dict[str, float], pair: PairedEvaluation) -> Table:
    def sampled(k: int) -> list[str]:
        return [f"{c[k - 1]:.3f}" if k <= pair.k else "" for c in pair.overall.curves.values()]

    rows = [[f"{int(k):,}", f"{value:.3f}", *sampled(int(k))] for k, value in implied.items()]
    return Table("", ["k", "base, importance-sampled", "base, sampled", "trained, sampled"], rows)


def further_samples(rows: Sequence[Json]) -> Json | None:
    keys = ("extra_samples", "extra_correct")
    rows = [row for row in rows if all(is_number(row.get(key)) for key in keys)]
    if not rows or (samples := min(row["extra_samples"] for row in rows)) < 1:
        return None
    return {
        "samples": samples,
        "problems": len(rows),
        "solved": sum(row["extra_correct"] > 0 for row in rows),
        "unsolved_rate_below": unseen_rate(samples),
        "correct": {row["problem_id"]: row["extra_correct"] for row in rows},
    }


def about_further(further: Json) -> str:
    found = (
        f"On the {plural(further['problems'], 'problem')} that only the trained model solved, the "
        f"base drew {plural(further['samples'], 'more sample')} each, and solved "
        f"{further['solved']:,}."
    )
    if further["solved"] == further["problems"]:
        return found
    return (
        f"{found} On each one that it did not solve, its chance is below "
        f"{further['unsolved_rate_below']:.2g}, at 95% confidence."
    )
