"""Compute-optimal allocation (Snell et al.): estimate the difficulty, then follow a fitted plan."""

from dataclasses import replace
from statistics import fmean

from rl.core.types import Attempt
from rl.methods.test_time.beam import beams
from rl.methods.test_time.choosing import reward_weighted_vote
from rl.methods.test_time.revise import revisions
from rl.methods.test_time.settings import SearchKeys
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scoring import score_responses
from rl.sampling.strategies.single import sample_n

SEARCHES = {"weighted": sample_n, "beam": beams, "revise": revisions}


def optimal(context: StrategyContext) -> Attempt:
    """The estimate's samples count towards usage, so they are candidates in the final vote too."""
    first = yield from sample_n(context, context.settings.samples)
    estimate = fmean((yield from score_responses(context, [rollout.text for rollout in first])))
    plan = sorted(context.settings.keys_of(SearchKeys).plan, key=lambda each: each.start)
    choice = next((each for each in reversed(plan) if each.start <= estimate), plan[0])
    more = yield from SEARCHES[choice.name](context.fork("more"), choice.samples)
    chosen = yield from reward_weighted_vote(context, first + more)
    return replace(chosen, notes={**chosen.notes, "estimate": estimate})
