"""The table of metrics that methods add to each GRPO step. It is apart so as to need no torch."""

from collections.abc import Callable, Mapping, Sequence

from rl.sampling.harness import Graded

# Every rank calls each one with its own samples of the step, and gets the metrics of all ranks.
EXTRA_METRICS: list[Callable[[Sequence[Graded]], Mapping[str, float]]] = []
