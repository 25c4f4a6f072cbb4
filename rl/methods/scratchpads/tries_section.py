"""The controller on Countdown: whether each model checks its tries, and tries again on a miss."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from rl.methods.scratchpads import try_rates
from rl.methods.scratchpads.counting import BEHAVIOURS
from rl.verdict.report import wording
from rl.verdict.report.pair import Pair
from rl.verdict.report.rows import Entry
from rl.verdict.report.section import Section, Table
from rl.verdict.statistics.band import difference

# For each rate: its title, and its axis. Training logs the same rates at each step.
TRY_LABELS = {
    "checks": ("Samples with a check", "share of samples with a check"),
    "retries": ("Retries after a miss", "share of misses that are retried"),
    "false_verdicts": ("False verdicts", "share of checks that are false"),
    "repeats": ("Retries that repeat a result", "share of retries that repeat"),
    "first_try": ("First try right", "share of first tries that hit"),
}
NOTE = (
    "A try is one path from the puzzle's numbers to a result. It is a miss unless its operations "
    "really reach the target, and a verdict is false if it says otherwise."
)


def tries(pair: Pair) -> Section | None:
    counts = {
        role: [each.tries for each in known]
        for role in pair.counts
        if (known := pair.counted(role, BEHAVIOURS))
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
    )


def side_by_side(lines: Sequence[Entry]) -> Section | None:
    """A study's lines, so that a control which never checks stands beside one that does."""

    def cell(seeds: Sequence[Section], key: str) -> str:
        means = []
        for side in ("base", "trained"):
            rates = [seed.data["tries"].get(side, {}) for seed in seeds]
            known = [each[key] for each in rates if key in each]
            means.append(f"{fmean(known):.2f}" if known else "none")
        return " to ".join(means)

    rows = []
    for entry in lines:
        if seeds := list(filter(None, map(tries, entry.pairs))):
            rows.append([entry.name, *(cell(seeds, key) for key in TRY_LABELS)])
    if not rows:
        return None
    heads = ["", *(title.lower() for title, _ in TRY_LABELS.values())]
    note = f"Each cell is before and after training, as a mean over any seeds. {NOTE}"
    return Section("Tries", tables=[Table("", heads, rows, note)])
