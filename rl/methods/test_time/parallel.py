"""Parallel sampling: N independent samples, chosen among by a vote or by a reward model."""

from math import comb

from rl.core.types import Attempt, Rollout
from rl.methods.test_time.choosing import (
    group_by_answer,
    reward_weighted_vote,
    weighted_vote,
)
from rl.methods.test_time.settings import SearchKeys
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scoring import score_responses
from rl.sampling.strategies.single import sample_n


def is_safe(leader: int, rival: int, left: int, confidence: float) -> bool:
    """Below 1, this is Aggarwal et al.'s rule: P(p > 1/2) for p ~ Beta(leader + 1, rival + 1)."""
    if not left or leader - rival > left:
        return True
    n = leader + rival + 1
    return confidence < 1 and sum(comb(n, k) for k in range(leader + 1)) / 2**n >= confidence


def vote(context: StrategyContext) -> Attempt:
    """Self-consistency (Wang et al.): the majority answer, with early stopping."""
    confidence = context.settings.keys_of(SearchKeys).confidence
    drawn: list[Rollout] = []
    while True:
        leader, rival = sorted([*map(len, group_by_answer(context, drawn)), 0, 0], reverse=True)[:2]
        left = context.settings.samples - len(drawn)
        # The fewest that could settle it, if they all went to the leader.
        more = next(n for n in range(left + 1) if is_safe(leader + n, rival, left - n, confidence))
        if not more:
            return weighted_vote(context, drawn, [1] * len(drawn))
        drawn += yield from sample_n(context, more, start=len(drawn))


def best_of_n(context: StrategyContext) -> Attempt:
    rollouts = yield from sample_n(context, context.settings.samples)
    scores = yield from score_responses(context, [rollout.text for rollout in rollouts])
    answered = [index for group in group_by_answer(context, rollouts) for index in group] or [0]
    return rollouts[max(answered, key=scores.__getitem__)]


def weighted(context: StrategyContext) -> Attempt:
    rollouts = yield from sample_n(context, context.settings.samples)
    return (yield from reward_weighted_vote(context, rollouts))
