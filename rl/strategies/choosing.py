"""Choosing among responses with no gold answer: by their answers, and by a reward model."""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import eq

from rewards import grade
from rewards.thinking import after_thinking
from rl.core import RequestGenerator, RewardRequest, Rollout
from rl.strategies.context import StrategyContext
from rl.tasks.marks import stated

AGGREGATES: dict[str, Callable[[Sequence[float]], float]] = {
    "min": min,
    "product": math.prod,
    "last": lambda scores: scores[-1],
}


@lru_cache(maxsize=2**14)
def _answer_in(response: str, first: bool) -> str | None:
    """The grader reads an answer whatever the gold is. One that it refuses has no vote."""
    verdict = grade(response, "0", first=first)
    return verdict.answer if verdict.reason not in ("hedged", "negated", "timeout") else None


def _text_in(response: str, first: bool) -> str | None:
    text = after_thinking(response)
    return " ".join(re.findall(r"\w+|[^\s,;]", stated(text or "", first, one_line=False))) or None


@lru_cache(maxsize=2**14)
def same_answer(answer: str, other: str) -> bool:
    return answer == other or grade(f"\\boxed{{{answer}}}", other).correct


def by_answer(ask: StrategyContext, rollouts: Sequence[Rollout]) -> list[list[int]]:
    """Their places, grouped by answers that the verifier holds equal, in order of arrival."""
    groups: dict[str, list[int]] = {}
    read, same = (_text_in, eq) if ask.votes_by_text else (_answer_in, same_answer)
    for place, rollout in enumerate(rollouts):
        answer = read(ask.response(rollout.text), ask.first_answer_counts)
        if answer is not None:
            known = next((each for each in groups if same(answer, each)), answer)
            groups.setdefault(known, []).append(place)
    return list(groups.values())


def heaviest(
    ask: StrategyContext, rollouts: Sequence[Rollout], weights: Sequence[float]
) -> Rollout:
    """The best response with the answer of the largest total weight. The earlier wins a tie."""
    groups = by_answer(ask, rollouts) or [[0]]
    winners = max(groups, key=lambda group: sum(weights[place] for place in group))
    return rollouts[max(winners, key=weights.__getitem__)]


def rated(ask: StrategyContext, texts: Sequence[str]) -> RequestGenerator[list[float]]:
    # A value already allows for the steps before it. A step's own rightness does not.
    judges_steps = ask.reward_model and ask.reward_model.labels in ("exact", "file")
    aggregate = AGGREGATES[ask.settings.score or ("min" if judges_steps else "last")]
    ratings = yield [RewardRequest(ask.problem, ask.response(text)) for text in texts]
    return [aggregate(rating.scores[1:] or [0.0]) for rating in ratings]


def by_weight(ask: StrategyContext, rollouts: Sequence[Rollout]) -> RequestGenerator[Rollout]:
    scores = yield from rated(ask, [rollout.text for rollout in rollouts])
    return heaviest(ask, rollouts, scores)
