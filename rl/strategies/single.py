"""The plainest strategy, from which the others are built: one sample."""

from rl.core import Attempt, RequestGenerator, Rollout
from rl.strategies.context import StrategyContext
from rl.strategies.forcing import within_budget
from rl.strategies.scheduler import together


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
