"""What each GRPO step logs of the tries in its Countdown traces."""

from collections import Counter
from collections.abc import Sequence

from rl.core.ranks import gather
from rl.methods.scratchpads.tries import count_tries, try_rates
from rl.sampling.harness import Graded


def try_metrics(samples: Sequence[Graded]) -> dict[str, float]:
    """Returns the rates over the samples of all ranks, so every rank must call it."""
    counts: Counter[str] = Counter()
    for sample in samples:
        counts += count_tries(sample.problem.text, sample.rollout.text)
    return try_rates(sum(gather(counts), Counter()))
