"""Exact pass@k: both models' curves to a million tries, from bounds on each problem's chance."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from rl.core.store.files import Json
from rl.core.types import UserError
from rl.evidence.exact.bounds import LARGEST_K, crossings, log_spaced_ks, pass_at_k_of
from rl.evidence.exact.rows import EXACT, EXACT_FAIR
from rl.verdict.comparison import SIDES
from rl.verdict.readers.types import Side
from rl.verdict.report.pair import Pair
from rl.verdict.report.section import Chart, Section, Series, Table, chart_by_k
from rl.verdict.statistics.passk import Floats

Bounds = Mapping[Side, Floats]  # a row of [low, high] for each problem
POWERS = (10, 100, 1000, 10**4, 10**5, LARGEST_K)
CUTS = {"cut": "as sampled", "uncut": "with no top-p or top-k cut"}
NOTE = (
    "Each cell has a lower and an upper bound, with no sampling error. The lower one adds up the "
    "right responses that were found, and is usually close. The upper one counts every response "
    "that was not explored as right, and a larger eval.exact_nodes lowers it."
)


def exact(pair: Pair) -> Section | None:
    file = EXACT_FAIR if pair.is_at_best else EXACT
    by_id = file.of(pair.run.trained) or {}
    if not by_id.keys() >= set(pair.ids):
        return None
    try:
        bounds = {
            cut: {role: bounds_in([by_id[i][role][cut] for i in pair.ids]) for role in pair.counts}
            for cut in CUTS
        }
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{file.name} has a damaged row. Delete it, and run again.") from None
    sampled = pair.overall.k
    ks = [*range(1, sampled + 1), *(k for k in POWERS if k > sampled)]
    found = {cut: findings(each, ks) for cut, each in bounds.items()}
    same = all(np.array_equal(bounds["cut"][role], bounds["uncut"][role]) for role in pair.counts)
    shown = ["cut"] if same else list(CUTS)
    name = file.name.removesuffix(".jsonl")
    sentences = [about_crossings(found[cut], CUTS[cut]) for cut in shown]
    return Section(
        "Exact pass@k",
        [" ".join(sentences)],
        [table({cut: found[cut] for cut in shown}, pair)],
        [chart(f"{name}-{cut}", CUTS[cut], bounds[cut], pair, cut == "cut") for cut in shown],
        {"exact": found["cut"] | {"uncut": found["uncut"]}},
    )


def bounds_in(rows: list[list[float]]) -> Floats:
    bounds = np.array(rows, float).reshape(len(rows), 2)
    if not ((bounds >= 0) & (bounds <= 1)).all():
        raise ValueError
    return bounds


def findings(bounds: Bounds, ks: Sequence[int]) -> Json:
    curves: Json = {
        role: {
            str(k): [low, high]
            for k, low, high in zip(ks, *(pass_at_k_of(end, ks) for end in each.T), strict=True)
        }
        for role, each in bounds.items()
    }
    return {**curves, "crossings": list(map(asdict, crossings(bounds["base"], bounds["trained"])))}


def about_crossings(found: Json, how: str) -> str:
    opening = how[0].upper() + how[1:]
    if not found["crossings"]:
        return f"{opening}, the lower bounds do not cross up to k = {LARGEST_K:,}."
    changes = []
    for each in found["crossings"]:
        who = "the base" if each["leader"] == "base" else "the trained model"
        certain = each["certain_from"]
        proof = f"certain from k = {certain:,}" if certain else "which the upper bounds leave open"
        changes.append(f"{who} takes the lead at k = {each['k']:,} ({proof})")
    return f"{opening}, {', and then '.join(changes)}."


def table(found: Mapping[str, Json], pair: Pair) -> Table:
    columns = [(role, cut) for cut in found for role in SIDES]
    rows = [
        [f"{k:,}", *("[{:.3f}, {:.3f}]".format(*found[cut][role][str(k)]) for role, cut in columns)]
        for k in sorted({1, pair.overall.k, *POWERS})
    ]
    header = [pair.name(role) + ("" if cut == "cut" else ", no cut") for role, cut in columns]
    return Table("", ["k", *header], rows, NOTE)


def chart(name: str, how: str, bounds: Bounds, pair: Pair, sampled: bool) -> Chart:
    ks, series = log_spaced_ks(80), []
    for role, each in bounds.items():
        low, high = (pass_at_k_of(end, ks) for end in each.T)
        series.append(Series(f"{pair.name(role)}, lower bound", ks, low, role, low, high))
        if sampled:
            curve = pair.overall.curves[role].tolist()
            series.append(
                Series(
                    f"{pair.name(role)}, sampled",
                    range(1, len(curve) + 1),
                    curve,
                    role,
                    dashed=True,
                )
            )
    return chart_by_k(name, f"Exact pass@k, {how}", series)
