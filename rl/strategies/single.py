"""The plainest strategy, from which the others are built: one sample."""

from rl.core import Attempt, RequestGenerator, Rollout
from rl.strategies.context import StrategyContext
from rl.strategies.forcing import within_budget
from rl.strategies.scheduler import together


def single(ask: StrategyContext) -> Attempt:
    if ask.settings.forces:
        return (yield from within_budget(ask))
    (completion,) = yield [ask.request()]
    return Rollout((ask.prompt, completion.span), completion.finish, notes=completion.notes)


def several(ask: StrategyContext, count: int, start: int = 0) -> RequestGenerator[list[Rollout]]:
    """Sample number i is the same one in every strategy, and at every N."""
    return together([single(ask.fork(number)) for number in range(start, start + count)])
