"""The plainest strategy, from which the others are built: one sample."""

from rl.core.types import Attempt, RequestGenerator, Rollout
from rl.methods.test_time.forcing import within_budget
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import together


def single(context: StrategyContext) -> Attempt:
    if context.settings.forces:
        return (yield from within_budget(context))
    (completion,) = yield [context.request()]
    return Rollout((context.prompt, completion.span), completion.finish, notes=completion.notes)


def sample_n(
    context: StrategyContext, count: int, start: int = 0
) -> RequestGenerator[list[Rollout]]:
    """Sample number i is the same one in every strategy, and at every N."""
    return together([single(context.fork(number)) for number in range(start, start + count)])
