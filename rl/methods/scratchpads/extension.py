"""What this folder adds to the core."""

from rl.core.schema import ADDED_KEYS
from rl.methods.scratchpads.behaviours_section import reasoning
from rl.methods.scratchpads.counting import BEHAVIOURS
from rl.methods.scratchpads.metrics import try_metrics
from rl.methods.scratchpads.response_format import SourceTraceKeys, TraceKeys
from rl.methods.scratchpads.tries_section import TRY_LABELS, side_by_side, tries
from rl.training.grpo.extra_metrics import EXTRA_METRICS
from rl.verdict.readers.hooks import SAMPLE_COUNTS
from rl.verdict.report.topic import TOPICS, Topic


def register() -> None:
    ADDED_KEYS.extend([TraceKeys, SourceTraceKeys])
    EXTRA_METRICS.append(try_metrics)
    SAMPLE_COUNTS.append(BEHAVIOURS)
    TOPICS.append(Topic(tries, of_study=side_by_side, logged=TRY_LABELS))
    TOPICS.append(Topic(reasoning))
