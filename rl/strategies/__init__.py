"""Controllers at test time. One scheduler drives them all.

A strategy is a generator from a `StrategyContext` to a `Rollout`. To ship one, list it in
`STRATEGIES`, and give its name to `rl.config.strategy`. `custom` runs users' own.
"""

from collections.abc import Callable

from rl.core import Attempt, UserError
from rl.strategies import program, react, recursive
from rl.strategies.beam import beam
from rl.strategies.best_of_n import best_of_n, weighted
from rl.strategies.context import StrategyContext
from rl.strategies.custom import own
from rl.strategies.optimal import optimal
from rl.strategies.revise import revise
from rl.strategies.single import single
from rl.strategies.usage import with_usage
from rl.strategies.vote import vote

STRATEGIES: dict[str, Callable[[StrategyContext], Attempt]] = {
    "single": single,
    "vote": vote,
    "best-of-n": best_of_n,
    "weighted": weighted,
    "beam": beam,
    "revise": revise,
    "optimal": optimal,
    "react": react.react,
    "program": program.program,
    "recursive": recursive.recursive,
}


def check_continuation(ask: StrategyContext) -> None:
    is_closed_turn = ask.prompt.chat and not ask.prompt.text
    if is_closed_turn and (ask.settings.forces or ask.settings.uses_beams):
        raise UserError(
            "A limit on thinking and beam search both continue a reply, which a chat server "
            "cannot. Use another prompt.style, or the local backend."
        )


def start_attempt(ask: StrategyContext, most_tokens: int | None = None) -> Attempt:
    """With all that it draws on its bill, which never exceeds `most_tokens`."""
    check_continuation(ask)
    return with_usage(STRATEGIES.get(ask.settings.name, own)(ask), most_tokens)
