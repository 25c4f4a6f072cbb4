"""Starts an attempt under any strategy. One scheduler drives them all.

A strategy is a generator from a `StrategyContext` to a `Rollout`. Those that we ship are rows of
`STRATEGIES`, and `custom` runs a user's plugin.
"""

from rl.core.types import Attempt
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.custom import custom
from rl.sampling.strategies.single import single
from rl.sampling.strategies.usage import with_usage


def start_attempt(context: StrategyContext, max_tokens: int | None = None) -> Attempt:
    """Returns an attempt that counts every token that it samples, and stays within `max_tokens`."""
    strategy = context.settings
    strategy.check_sampler(context.sampler, context.can_continue)
    attempt = custom if strategy.is_custom else strategy.row.attempt or single
    return with_usage(attempt(context), max_tokens)
