"""N samples, and a reward model to choose: the best one, or the answer with the most weight."""

from rl.core import Attempt
from rl.strategies.choosing import by_answer, by_weight, rated
from rl.strategies.context import StrategyContext
from rl.strategies.single import several


def best_of_n(ask: StrategyContext) -> Attempt:
    rollouts = yield from several(ask, ask.settings.samples)
    scores = yield from rated(ask, [rollout.text for rollout in rollouts])
    answered = [place for group in by_answer(ask, rollouts) for place in group] or [0]
    return rollouts[max(answered, key=scores.__getitem__)]


def weighted(ask: StrategyContext) -> Attempt:
    return (yield from by_weight(ask, (yield from several(ask, ask.settings.samples))))
