"""The controls: each against the base, and the trained model against each."""

from dataclasses import dataclass
from typing import Literal

from rl.core.console import plural
from rl.core.store.files import Json
from rl.verdict.readers.types import Evaluation
from rl.verdict.report import wording
from rl.verdict.report.pair import Curves, Pair
from rl.verdict.report.section import Section, Table, chart_by_k
from rl.verdict.statistics.gap import Closure, closure, coverage

NOTE = (
    "The ranges are {level} bands, each comparison with its own. A control closes a gap where it "
    "clearly moves the base the same way, and the band on what is left reaches zero "
    "and stays below the margin."
)
SHARPENED = ("greedy", "power")  # the kinds of control that only sharpen the base

Sharpening = Literal["no gain", "only sharpened", "more than sharpened", "not settled"]


@dataclass(frozen=True)
class ControlResult:
    label: str
    is_sharpened: bool
    against_base: Curves  # here the control has the trained model's place
    trained_against: Curves | None  # and here the base's
    closures: dict[int, Closure]  # at 1 and at the largest k

    def to_json(self) -> Json:
        return {
            "label": self.label,
            "gap": {str(k): state for k, state in self.closures.items()},
            "against_base": self.against_base.to_json(),
            "trained_against": self.trained_against and self.trained_against.to_json(),
        }


def examine(control: Evaluation, pair: Pair) -> ControlResult | None:
    # A longer prompt may not fit every problem, so all three are compared on the control's.
    ids = [id_ for id_ in pair.ids if id_ in control.tallies]
    if not ids:
        return None
    is_sharpened = control.settings("control").get("kind") in SHARPENED
    k = 1 if is_sharpened else min(pair.overall.k, control.curve_counts(ids).max_k)
    moved = pair.curves_of({"base": pair.evaluations["base"], "trained": control}, ids, k)
    if not pair.judged:
        return ControlResult(control.label, is_sharpened, moved, None, {})
    left = pair.curves_of({"base": control, "trained": pair.evaluations["trained"]}, ids, k)
    gap = pair.overall
    if (len(ids), k) != (gap.problems, gap.k):
        gap = pair.curves_of(pair.evaluations, ids, k)
    assert gap.band and moved.band and left.band
    bands = gap.band, moved.band, left.band
    closures = {at: closure(*bands, at, pair.margin) for at in sorted({1, k})}
    return ControlResult(control.label, is_sharpened, moved, left, closures)


def controls(pair: Pair) -> Section | None:
    if pair.is_at_best:  # they vary the recipe's settings
        return None
    results = [found for each in pair.run.controls if (found := examine(each, pair))]
    if not results:
        return None
    series = [pair.overall.series(pair.name(role), role, role) for role in pair.counts]
    paragraphs = []
    for number, control in enumerate(results, 1):
        series.append(control.against_base.series(f"control {number}", "trained"))
        paragraphs.append(f"Control {number} is {describe(control, pair)}")
    data: Json = {"controls": [control.to_json() for control in results]}
    said = [text for control in results if not control.is_sharpened for text in clauses(control)]
    if sharpened := [each for each in results if each.is_sharpened and each.trained_against]:
        outcome = sharpening(sharpened)
        sentence = describe_sharpening(outcome, sharpened, pair)
        data["sharpened"] = {
            "verdict": outcome,
            "sentence": sentence,
            "controls": [at_one(control) for control in sharpened],
        }
        said.append(sentence)
    return Section(
        "Controls",
        [*said, *paragraphs],
        [table(results, pair)],
        [chart_by_k("controls", "pass@k with the controls", series)],
        data,
    )


def at_one(control: ControlResult) -> Json:
    left = control.trained_against
    assert left and left.band
    band = left.band
    return {
        "label": control.label,
        "pass_at_1": float(left.curves["base"][0]),
        "trained_pass_at_1": float(left.curves["trained"][0]),
        "band": [float(band.low[0]), float(band.high[0])],
    }


def sharpening(sharpened: list[ControlResult]) -> Sharpening:
    """One way of sharpening that matches is enough. To do more, training must beat them all."""
    gained = [
        control
        for control in sharpened
        if control.closures[1] != "no gap"
        and at_one(control)["trained_pass_at_1"] > control.against_base.curves["base"][0]
    ]
    if not gained:
        return "no gain"
    if any(control.closures[1] == "closes" for control in gained):
        return "only sharpened"
    is_ahead = all(at_one(control)["band"][0] > 0 for control in sharpened)
    return "more than sharpened" if is_ahead else "not settled"


def describe_sharpening(outcome: Sharpening, sharpened: list[ControlResult], pair: Pair) -> str:
    if outcome == "no gain":
        return "pass@1 did not clearly rise, so there is no gain for sharpening to explain."
    # The control that decides: one that matches, or else the one that is hardest to beat.
    closing = [each for each in sharpened if each.closures[1] == "closes"]
    found = min(map(at_one, closing or sharpened), key=lambda each: each["band"][0])
    opening = {
        "only sharpened": "At k = 1, training did no more than sharpening the base does",
        "more than sharpened": "At k = 1, training did more than sharpen the base",
        "not settled": "Whether training only sharpened the base is not settled",
    }[outcome]
    low, high = found["band"]
    return (
        f"{opening}: {found['label']} has pass@1 {found['pass_at_1']:.3f} against the trained "
        f"model's {found['trained_pass_at_1']:.3f} (trained minus it, "
        f"{wording.level(pair.comparisons)} band: {low:+.3f} to {high:+.3f})."
    )


def describe(control: ControlResult, pair: Pair) -> str:
    result = control.against_base
    cells = coverage(result.counts["base"], result.counts["trained"])
    fewer = result.problems < len(pair.problems)
    only = f", on only {plural(result.problems, 'problem')}" if fewer else ""
    if control.is_sharpened:  # with so few samples, what it misses says nothing
        return f"{control.label}{only}. It is compared at k = 1 alone."
    return (
        f"{control.label}{only}. It solves {plural(cells.trained_only, 'problem')} that "
        f"the base does not, and misses {cells.base_only:,} that the base solves."
    )


def table(results: list[ControlResult], pair: Pair) -> Table:
    rows = []
    for number, control in enumerate(results, 1):
        moved, left = control.against_base, control.trained_against
        for k in sorted({1, moved.k}):
            row = [str(number), str(k), f"{moved.curves['trained'][k - 1]:.3f}", change(moved, k)]
            rows.append([*row, change(left, k), control.closures[k]] if left else row)
    header = ["control", "k", "pass@k", "minus base"]
    if not pair.judged:
        return Table("", header, rows)
    note = NOTE.format(level=wording.level(pair.comparisons))
    return Table("", [*header, "trained minus it", "gap"], rows, note)


def change(result: Curves, k: int) -> str:
    assert result.band
    return wording.span(result.band, k)


def clauses(control: ControlResult) -> list[str]:
    endings = {
        "closes": "A control closes the gap at {ks}: {label} matches it with no training.",
        "may close": (
            "A control may close the gap at {ks}: {label} moves the same way, and the trained "
            "model cannot be told from it there."
        ),
    }
    return [
        text.format(ks=" and ".join(ks), label=control.label)
        for state, text in endings.items()
        if (ks := [f"k = {k}" for k, found in control.closures.items() if found == state])
    ]
