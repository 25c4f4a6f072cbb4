"""The controller on Countdown: whether each model checks its tries, and tries again on a miss."""

from collections import Counter
from dataclasses import asdict

from rl.analysis.band import difference
from rl.report import wording
from rl.report.paired import PairedEvaluation
from rl.report.report import Section, Table
from rl.traces import try_rates

# For each rate: its title, and what it is a share of. Training logs the same rates at each step.
TRY_LABELS = {
    "checks": ("Samples with a check", "share of samples"),
    "retries": ("Retries after a miss", "share of missed tries"),
    "false_verdicts": ("False verdicts", "share of checks"),
    "repeats": ("Retries that repeat a result", "share of retries"),
    "first_try": ("First try right", "share of samples"),
}
NOTE = (
    "A try is one path from the puzzle's numbers to a result. It is a miss unless its operations "
    "really reach the target, and a verdict is false if it says otherwise."
)


def tries(pair: PairedEvaluation) -> Section | None:
    counts = {
        role: [each.tries for each in known]
        for role in pair.counts
        if (known := pair.known(role, "behaviours"))
    }
    rates = {role: try_rates(sum(each, Counter())) for role, each in counts.items()}
    if not any("checks" in each for each in rates.values()):
        return None
    rows = [
        [title.lower(), *(f"{each[key]:.3f}" if key in each else "none" for each in rates.values())]
        for key, (title, _) in TRY_LABELS.items()
    ]
    first = [[try_rates(c).get("first_try", 0.0) for c in each] for each in counts.values()]
    change = difference(first[0], first[1], pair.comparisons) if len(first) == 2 else None
    paragraphs = []
    if change:
        level = wording.level(pair.comparisons)
        paragraphs.append(
            f"The first try alone changes by {change.mean:+.3f} "
            f"({level} interval {change.low:+.3f} to {change.high:+.3f}). "
            "Any further gain in pass@1 comes from what the model does after it."
        )
    data = {str(role): each for role, each in rates.items()}
    return Section(
        "Tries",
        paragraphs,
        [Table("", ["rate", *map(pair.name, rates)], rows, NOTE)],
        data={"tries": {**data, "first_try_change": change and asdict(change)}},
        headline=True,
    )
