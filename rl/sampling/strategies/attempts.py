"""Strategies for test-time compute. One scheduler drives them all.

A strategy is a generator from a `StrategyContext` to a `Rollout`. To ship one, list it in
`STRATEGIES`, and give its name to `rl.sampling.settings.strategy`. `custom` runs a user's plugin.
"""

from collections.abc import Callable

from rl.core.types import Attempt, UserError
from rl.methods.test_time.beam import beam
from rl.methods.test_time.optimal import optimal
from rl.methods.test_time.parallel import best_of_n, vote, weighted
from rl.methods.test_time.power import check_scoring, power
from rl.methods.test_time.revise import revise
from rl.methods.tools import program, react, recursive
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.custom import custom
from rl.sampling.strategies.single import single
from rl.sampling.strategies.usage import with_usage

STRATEGIES: dict[str, Callable[[StrategyContext], Attempt]] = {
    "single": single,
    "vote": vote,
    "best-of-n": best_of_n,
    "weighted": weighted,
    "beam": beam,
    "revise": revise,
    "optimal": optimal,
    "power": power,
    "react": react.react,
    "program": program.program,
    "recursive": recursive.recursive,
}


def check_continuation(context: StrategyContext) -> None:
    check_scoring(context)
    if not context.can_continue and (context.settings.forces or context.settings.uses_beams):
        raise UserError(
            "A limit on thinking and beam search both continue a reply, which a chat server "
            "cannot. Use another prompt.style, or the local backend."
        )


def start_attempt(context: StrategyContext, max_tokens: int | None = None) -> Attempt:
    """Its usage counts every token that it samples, and never exceeds `max_tokens`."""
    check_continuation(context)
    return with_usage(STRATEGIES.get(context.settings.name, custom)(context), max_tokens)
