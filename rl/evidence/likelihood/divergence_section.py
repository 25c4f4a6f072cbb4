"""Where the models part: the KL to the base, and what the base made of the trained tokens."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, median, stdev

from rl.core.console import plural
from rl.core.store.files import Json
from rl.evidence.likelihood.rows import DIVERGENCE, DivergenceRow
from rl.verdict.report import wording
from rl.verdict.report.pair import Pair
from rl.verdict.report.section import Section, Table
from rl.verdict.statistics.band import ALPHA, pointwise_critical, student

RANKS = {"1": (1, 1), "2 or 3": (2, 3), "4 to 10": (4, 10), "over 10": (11, math.inf)}
RARE = 0.01
KL_ROWS = {"kl": "KL to the base", "least": "the least needed", "excess": "excess"}


@dataclass(frozen=True)
class Nats:
    """A mean over problems. One problem gives no interval."""

    mean: float
    low: float | None
    high: float | None
    problems: int

    @property
    def interval(self) -> str:
        return "none" if self.low is None else f"{self.low:.3f} to {self.high:.3f}"


def least_kl(before: float, after: float) -> float:
    """The KL of a model that only rescales right against wrong, between these success rates."""
    sides = (after, before), (1 - after, 1 - before)
    return sum(p * math.log(p / q) if q else math.inf for p, q in sides if p)


def mean_of(values: Sequence[float], comparisons: int, is_floor: bool) -> Nats:
    mean, count = fmean(values), len(values)
    if count < 2:
        return Nats(mean, None, None, count)
    critical = float(student(pointwise_critical(ALPHA / comparisons), count - 1))
    width = critical * stdev(values) / math.sqrt(count)
    low = max(mean - width, 0.0) if is_floor else mean - width
    return Nats(mean, low, mean + width, count)


def estimates(rows: Sequence[DivergenceRow], pair: Pair) -> dict[str, Nats]:
    def floor(id_: str) -> float:
        tallies = (pair.evaluations[role].tallies[id_] for role in ("base", "trained"))
        return least_kl(*(tally.correct / tally.samples for tally in tallies))

    both = [(fmean(row.log_ratios), floor(row.problem_id)) for row in rows]
    # A base that never succeeded may be any distance away, so its counts set no floor.
    bounded = [(kl, least) for kl, least in both if math.isfinite(least)]
    values = {
        "kl": [kl for kl, _ in both],
        "least": [least for _, least in bounded],
        "excess": [kl - least for kl, least in bounded],
    }
    return {
        name: mean_of(each, pair.comparisons, name == "least")
        for name, each in values.items()
        if each
    }


def divergence(pair: Pair) -> Section | None:
    if pair.is_at_best:  # it is measured under the recipe's prompt
        return None
    scored, trained = DIVERGENCE.of(pair.run.trained) or {}, pair.evaluations.get("trained")
    rows = [scored[id_] for id_ in pair.ids if id_ in scored]
    if not trained or not rows:
        return None
    sampling = trained.settings("sampling")
    is_cut = sampling.get("top_p", 1) < 1 or bool(sampling.get("top_k"))
    found = {} if sampling.get("temperature") == 0 else estimates(rows, pair)
    tokens = token_summary(rows)
    paragraphs = [describe_kl(found), describe_tokens(tokens), limits(rows, bool(found), is_cut)]
    if len(rows) < len(pair.problems):
        paragraphs.append(f"Only {len(rows):,} of {len(pair.problems):,} problems are scored.")
    tables = [kl_table(found, pair)] if found else []
    data = {
        "temperature": rows[0].temperature,
        "cut": is_cut,
        **{name: asdict(found[name]) if name in found else None for name in KL_ROWS},
        **tokens,
    }
    tables += [rank_table(rows)] if tokens["ranked"] else []
    marks = {(row.problem_id, text): each for row in rows for text, each in row.shown.items()}
    if pair.judged and pair.judged.at_best["trained"].path == trained.path:
        paragraphs.append("The page marks the tokens where they part in each problem's samples.")
    title = "Where the models part"
    return Section(title, paragraphs, tables, data={"divergence": data}, marks=marks)


def describe_kl(found: dict[str, Nats]) -> str:
    if not found:
        return "Greedy samples are no draws from the trained model, so they give no KL."
    text = f"The trained model's KL to the base is {found['kl'].mean:.3f} nats a response."
    if not (excess := found.get("excess")):
        return f"{text} On no problem do the base's samples say how much of that success needs."
    meaning = (
        "So training also changed which right answers, or which wrong ones, the model gives."
        if excess.low is not None and excess.low > 0
        else "That is not clearly more than rescaling right answers against wrong ones would take."
    )
    return (
        f"{text} On the {plural(excess.problems, 'problem')} where the counts set a floor, "
        f"the change in success needs at least {found['least'].mean:.3f}, and the excess over "
        f"that is {excess.mean:.3f}. {meaning}"
    )


def kl_table(found: dict[str, Nats], pair: Pair) -> Table:
    return Table(
        "KL, in nats a response",
        ["measure", "problems", "mean", f"{wording.level(pair.comparisons)} interval"],
        [
            [KL_ROWS[name], f"{each.problems:,}", f"{each.mean:.3f}", each.interval]
            for name, each in found.items()
        ],
        "A problem sets no floor if the base was never right and the trained model was, or never "
        "wrong and the trained model was.",
    )


def token_summary(rows: Sequence[DivergenceRow]) -> Json:
    ranked = [each for row in rows for each in row.ranked]
    return {
        "tokens": sum(row.tokens for row in rows),
        "parting": sum(row.parting for row in rows),
        "ranked": len(ranked),
        "in_top_3": fmean(rank <= 3 for _, rank in ranked) if ranked else None,
        "rare": fmean(probability < RARE for probability, _ in ranked) if ranked else None,
    }


def describe_tokens(found: Json) -> str:
    if not found["ranked"]:
        return "Training made none of the scored tokens twice as likely."
    return (
        f"The models part at {found['parting']:,} of {plural(found['tokens'], 'token')}: "
        f"training made those at least twice as likely. Of the {found['ranked']:,} that were "
        f"ranked, {found['in_top_3']:.0%} were among the base's top three, and {found['rare']:.0%} "
        f"had a probability under {RARE}."
    )


def limits(rows: Sequence[DivergenceRow], has_kl: bool, is_cut: bool) -> str:
    samples = plural(max(len(row.log_ratios) for row in rows), "sample")
    text = (
        f"Both models score the first {samples} of each problem, at temperature "
        f"{rows[0].temperature:g} with no top-p or top-k cut."
    )
    approximate = (
        " The samples and the success rates were drawn with a cut, so the KL and its excess are "
        "approximate. Evaluate with eval.top_p=1 and eval.top_k=0 to remove that."
    )
    return text + approximate if has_kl and is_cut else text


def rank_table(rows: Sequence[DivergenceRow]) -> Table:
    ranked = [each for row in rows for each in row.ranked]
    cells = []
    for name, (best, worst) in RANKS.items():
        if chances := [probability for probability, rank in ranked if best <= rank <= worst]:
            share = len(chances) / len(ranked)
            cells.append([name, f"{len(chances):,}", f"{share:.1%}", f"{median(chances):.2g}"])
    header = ["the base's rank", "tokens", "share", "median probability"]
    return Table("The tokens where they part", header, cells)
