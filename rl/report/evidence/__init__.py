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
    fair,
    groups,
    importance,
    passk,
    probe,
    prose,
    reach,
    training,
    tries,
)
from rl.report.paired import PairedEvaluation
from rl.report.report import Section

TOPICS: tuple[Callable[[PairedEvaluation], Section | None], ...] = (
    fair.tried,
    controls.controls,
    passk.curves,
    *(partial(groups.by_tag, tag) for tag in TAGS),
    groups.levels,
    calls.calls,
    tries.tries,
    behaviours.reasoning,
    probe.probe,
    passk.coverage,
    prose.from_prose,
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
