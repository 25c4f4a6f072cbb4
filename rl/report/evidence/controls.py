"""The controls: each against the base, and the trained model against each."""

from dataclasses import dataclass

from rl.analysis.controls import Closure, closure
from rl.report import wording
from rl.report.evaluation import Evaluation
from rl.report.evidence.case import Case
from rl.report.results import Result
from rl.report.sections import Chart, Section, Series, Table
from rl.runs.files import Json

NOTE = (
    "The ranges are {level} bands, each comparison with its own. A control closes a gap where it "
    "clearly moves the base the same way, and the band on what is left reaches zero "
    "and stays below the margin."
)


@dataclass(frozen=True)
class Finding:
    label: str
    against_base: Result  # here the control has the trained model's place
    trained_against: Result | None  # and here the base's
    closures: dict[int, Closure]  # at 1 and at the largest k

    def to_json(self) -> Json:
        return {
            "label": self.label,
            "gap": {str(k): state for k, state in self.closures.items()},
            "against_base": self.against_base.to_json(),
            "trained_against": self.trained_against and self.trained_against.to_json(),
        }


def examine(control: Evaluation, case: Case) -> Finding | None:
    # A longer prompt may not fit every problem, so all three are compared on the control's.
    ids = [id_ for id_ in case.ids if id_ in control.tallies]
    if not ids:
        return None
    own, base = control.counts(ids), case.evaluations["base"].counts(ids)
    k = min(case.k, int(own.samples.min()))
    moved = case.analyse({"base": base, "trained": own}, k)
    if "trained" not in case.evaluations:
        return Finding(control.label, moved, None, {})
    trained = case.evaluations["trained"].counts(ids)
    left = case.analyse({"base": own, "trained": trained}, k)
    gap = case.overall
    if (len(ids), k) != (gap.problems, gap.k):
        gap = case.analyse({"base": base, "trained": trained}, k)
    assert gap.comparison and moved.comparison and left.comparison
    bands = gap.comparison.band, moved.comparison.band, left.comparison.band
    closures = {at: closure(*bands, at, case.margin) for at in sorted({1, k})}
    return Finding(control.label, moved, left, closures)


def controls(case: Case) -> Section | None:
    findings = [found for each in case.inputs.controls if (found := examine(each, case))]
    if not findings:
        return None
    ks = range(1, case.k + 1)
    series = [Series(role, ks, curve.tolist(), role) for role, curve in case.overall.curves.items()]
    paragraphs = []
    for number, finding in enumerate(findings, 1):
        result = finding.against_base
        series.append(
            Series(f"control {number}", ks[: result.k], result.curves["trained"].tolist())
        )
        paragraphs.append(f"Control {number} is {describe(finding, case)}")
    return Section(
        "Controls",
        paragraphs,
        [table(findings, case)],
        [Chart("controls", "pass@k with the controls", "k (tries)", "pass@k", series, log_x=True)],
        {"controls": [finding.to_json() for finding in findings]},
        headline=True,
        clause=" ".join(clause for finding in findings for clause in clauses(finding)),
    )


def describe(finding: Finding, case: Case) -> str:
    result = finding.against_base
    assert result.comparison
    cells = result.comparison.coverage
    fewer = result.problems < len(case.problems)
    only = f", on only {wording.plural(result.problems, 'problem')}" if fewer else ""
    return (
        f"{finding.label}{only}. It solves {wording.plural(cells.trained_only, 'problem')} that "
        f"the base does not, and misses {cells.base_only:,} that the base solves."
    )


def table(findings: list[Finding], case: Case) -> Table:
    rows = []
    for number, finding in enumerate(findings, 1):
        moved, left = finding.against_base, finding.trained_against
        for k in sorted({1, moved.k}):
            row = [str(number), str(k), f"{moved.curves['trained'][k - 1]:.3f}", change(moved, k)]
            rows.append([*row, change(left, k), finding.closures[k]] if left else row)
    header = ["control", "k", "pass@k", "minus base"]
    if not case.overall.comparison:
        return Table("", header, rows)
    note = NOTE.format(level=wording.level(case.comparisons))
    return Table("", [*header, "trained minus it", "gap"], rows, note)


def change(result: Result, k: int) -> str:
    assert result.comparison
    return wording.interval(result.comparison, k)


def clauses(finding: Finding) -> list[str]:
    endings = {
        "closes": "A control closes the gap at {ks}: {label} matches it with no training.",
        "may close": (
            "A control may close the gap at {ks}: {label} moves the same way, and the trained "
            "model cannot be told from it there."
        ),
    }
    return [
        text.format(ks=" and ".join(ks), label=finding.label)
        for state, text in endings.items()
        if (ks := [f"k = {k}" for k, found in finding.closures.items() if found == state])
    ]
