"""Choosing among responses with no gold answer: by their answers, and by a reward model."""

import re
from collections.abc import Sequence
from functools import lru_cache
from operator import eq

from rl.core.types import RequestGenerator, Rollout
from rl.rewards import grade
from rl.rewards.thinking import after_thinking
from rl.rewards.truncation import has_marked_answer
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scoring import score_responses
from rl.tasks.marks import same_answer, stated


@lru_cache(maxsize=2**14)
def _answer_in(response: str, first: bool) -> str | None:
    """The grader reads an answer whatever the gold is. One that it refuses has no vote."""
    verdict = grade(response, "0", first=first)
    return verdict.answer if verdict.reason not in ("hedged", "negated", "timeout") else None


def _text_in(response: str, first: bool) -> str | None:
    text = after_thinking(response)
    return " ".join(re.findall(r"\w+|[^\s,;]", stated(text or "", first, one_line=False))) or None


def _is_cut_short(context: StrategyContext, rollout: Rollout) -> bool:
    """Such a response is wrong whatever its last number, so it must not stand for that number."""
    if rollout.finish != "length" or context.truncated == "graded":
        return False
    return not has_marked_answer(context.response(rollout.text), context.first_answer_counts)


def group_by_answer(context: StrategyContext, rollouts: Sequence[Rollout]) -> list[list[int]]:
    """Their indices, grouped by answers that the verifier holds equal, in order of arrival."""
    groups: dict[str, list[int]] = {}
    read, same = (_text_in, eq) if context.votes_by_text else (_answer_in, same_answer)
    for index, rollout in enumerate(rollouts):
        answer = read(context.response(rollout.text), context.first_answer_counts)
        if answer is not None and not _is_cut_short(context, rollout):
            known = next((each for each in groups if same(answer, each)), answer)
            groups.setdefault(known, []).append(index)
    return list(groups.values())


def weighted_vote(
    context: StrategyContext, rollouts: Sequence[Rollout], weights: Sequence[float]
) -> Rollout:
    """The best response with the answer of the largest total weight. The earlier wins a tie."""
    groups = group_by_answer(context, rollouts) or [[0]]
    winners = max(groups, key=lambda group: sum(weights[index] for index in group))
    return rollouts[max(winners, key=weights.__getitem__)]


def reward_weighted_vote(
    context: StrategyContext, rollouts: Sequence[Rollout]
) -> RequestGenerator[Rollout]:
    scores = yield from score_responses(context, [rollout.text for rollout in rollouts])
    return weighted_vote(context, rollouts, scores)
