"""Strategies for test-time compute. One scheduler drives them all.

A strategy is a generator from a `StrategyContext` to a `Rollout`. To ship one, list it in
`STRATEGIES`, and give its name to `rl.config.strategy`. `custom` runs a user's plugin.
"""

from collections.abc import Callable

from rl.core import Attempt, UserError
from rl.strategies import program, react, recursive
from rl.strategies.beam import beam
from rl.strategies.context import StrategyContext
from rl.strategies.custom import custom
from rl.strategies.optimal import optimal
from rl.strategies.parallel import best_of_n, vote, weighted
from rl.strategies.power import check_scoring, power
from rl.strategies.revise import revise
from rl.strategies.single import single
from rl.strategies.usage import with_usage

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
