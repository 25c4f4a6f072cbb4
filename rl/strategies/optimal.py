"""Compute-optimal allocation (Snell et al.): estimate the difficulty, then follow a fitted plan."""

from dataclasses import replace
from statistics import fmean

from rl.core import Attempt
from rl.strategies.beam import beams
from rl.strategies.choosing import by_weight, rated
from rl.strategies.context import StrategyContext
from rl.strategies.revise import revisions
from rl.strategies.single import several

SEARCHES = {"weighted": several, "beam": beams, "revise": revisions}


def optimal(ask: StrategyContext) -> Attempt:
    """The estimate's samples are on the bill, and so they also stand in the final choice."""
    first = yield from several(ask, ask.settings.samples)
    estimate = fmean((yield from rated(ask, [rollout.text for rollout in first])))
    plan = sorted(ask.settings.plan, key=lambda each: each.start)
    choice = next((each for each in reversed(plan) if each.start <= estimate), plan[0])
    more = yield from SEARCHES[choice.name](ask.fork("more"), choice.samples)
    chosen = yield from by_weight(ask, first + more)
    return replace(chosen, notes={**chosen.notes, "estimate": estimate})
