"""The evidence for a verdict: each topic makes a `Section` of a `PairedEvaluation`.

A topic with no data gives None. To add a topic, write such a function and list it in `TOPICS`.
"""

from collections.abc import Callable
from functools import partial

from rl.core import TAGS
from rl.report.evidence import (
    behaviours,
    calls,
    controls,
    distribution,
    divergence,
    exact,
    groups,
    importance,
    passk,
    probe,
    reach,
    training,
)
from rl.report.paired import PairedEvaluation
from rl.report.report import Section

TOPICS: tuple[Callable[[PairedEvaluation], Section | None], ...] = (
    controls.controls,
    passk.curves,
    *(partial(groups.by_tag, tag) for tag in TAGS),
    groups.levels,
    calls.calls,
    behaviours.reasoning,
    probe.probe,
    passk.coverage,
    exact.exact,
    importance.importance,
    reach.reach,
    divergence.divergence,
    distribution.accuracy,
    distribution.reliability,
    distribution.diversity,
    passk.tokens,
    training.checkpoints,
    training.training,
)


def gather(pair: PairedEvaluation) -> list[Section]:
    return [section for topic in TOPICS if (section := topic(pair))]
