"""The plainest strategy, from which the others are built: one sample."""

from collections.abc import Callable

from rl.core.types import Attempt, RequestGenerator, Rollout
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import together

# Other ways to draw one sample. Each returns None unless the keys of `strategy` ask for it.
SAMPLE_VARIANTS: list[Callable[[StrategyContext], Attempt | None]] = []


def single(context: StrategyContext) -> Attempt:
    for variant in SAMPLE_VARIANTS:
        attempt = variant(context)
        if attempt is not None:
            return (yield from attempt)
    (completion,) = yield [context.request()]
    return Rollout((context.prompt, completion.span), completion.finish, notes=completion.notes)


def sample_n(
    context: StrategyContext, count: int, start: int = 0
) -> RequestGenerator[list[Rollout]]:
    """Sample number i is the same one in every strategy, and at every N."""
    return together([single(context.fork(number)) for number in range(start, start + count)])
