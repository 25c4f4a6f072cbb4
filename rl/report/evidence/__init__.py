"""The evidence for a verdict: each topic makes a `Section` of a `PairedEvaluation`.

A topic with no data gives None. To add a topic, write such a function and list it in `TOPICS`.
"""

from collections.abc import Callable
from functools import partial

from rl.core import TAGS
from rl.report.evidence.behaviours import reasoning
from rl.report.evidence.calls import calls
from rl.report.evidence.controls import controls
from rl.report.evidence.distribution import accuracy, diversity, reliability
from rl.report.evidence.groups import by_tag
from rl.report.evidence.levels import levels
from rl.report.evidence.passk import coverage, curves, tokens
from rl.report.evidence.probe import probe
from rl.report.evidence.reach import reach
from rl.report.evidence.training import checkpoints, training
from rl.report.paired import PairedEvaluation
from rl.report.sections import Section

TOPICS: tuple[Callable[[PairedEvaluation], Section | None], ...] = (
    controls,
    curves,
    *(partial(by_tag, tag) for tag in TAGS),
    levels,
    calls,
    reasoning,
    probe,
    coverage,
    reach,
    accuracy,
    reliability,
    diversity,
    tokens,
    checkpoints,
    training,
)


def gather(pair: PairedEvaluation) -> list[Section]:
    return [section for topic in TOPICS if (section := topic(pair))]
