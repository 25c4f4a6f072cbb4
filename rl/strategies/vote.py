"""Self-consistency (Wang et al.): the commonest answer, with no more samples than settle it."""

from math import comb

from rl.core import Attempt, Rollout
from rl.strategies.choosing import by_answer, heaviest
from rl.strategies.context import StrategyContext
from rl.strategies.single import several


def is_safe(leader: int, rival: int, left: int, confidence: float) -> bool:
    """Below 1, this is Aggarwal et al.'s rule: P(p > 1/2) for p ~ Beta(leader + 1, rival + 1)."""
    if not left or leader - rival > left:
        return True
    n = leader + rival + 1
    return confidence < 1 and sum(comb(n, k) for k in range(leader + 1)) / 2**n >= confidence


def vote(ask: StrategyContext) -> Attempt:
    drawn: list[Rollout] = []
    while True:
        leader, rival = sorted([*map(len, by_answer(ask, drawn)), 0, 0], reverse=True)[:2]
        left, confidence = ask.settings.samples - len(drawn), ask.settings.confidence
        # The fewest that could settle it, if they all went to the leader.
        more = next(n for n in range(left + 1) if is_safe(leader + n, rival, left - n, confidence))
        if not more:
            return heaviest(ask, drawn, [1] * len(drawn))
        drawn += yield from several(ask, more, start=len(drawn))
