"""What this folder adds to the core."""

from rl.core.schema import ADDED_KEYS
from rl.methods.scratchpads.metrics import try_metrics
from rl.methods.scratchpads.response_format import SourceTraceKeys, TraceKeys
from rl.training.grpo.extra_metrics import EXTRA_METRICS


def register() -> None:
    ADDED_KEYS.extend([TraceKeys, SourceTraceKeys])
    EXTRA_METRICS.append(try_metrics)
