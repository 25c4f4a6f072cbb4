"""Sequential revision (Snell et al.): each attempt sees those before it."""

from collections.abc import Sequence
from dataclasses import replace

from rewards.thinking import opened_tag
from rl.core import Attempt, Chat, RequestGenerator, Rollout
from rl.strategies.choosing import reward_weighted_vote, weighted_vote
from rl.strategies.context import StrategyContext
from rl.strategies.single import single

IN_CONTEXT = 4


def revision_prompt(prompt: str | Chat, attempts: Sequence[str], request: str) -> str | Chat:
    if isinstance(prompt, str):
        return prompt + "".join(f"{text}\n{request}\n{opened_tag(prompt)}" for text in attempts)
    again = {"role": "user", "content": request}
    turns = [turn for text in attempts for turn in ({"role": "assistant", "content": text}, again)]
    return (*prompt, *turns)


def revisions(context: StrategyContext, count: int) -> RequestGenerator[list[Rollout]]:
    chain: list[Rollout] = []
    first = context.prompt.chat or context.prompt.text
    for number in range(count):
        earlier = [rollout.text for rollout in chain[-IN_CONTEXT:]]
        content = revision_prompt(first, earlier, context.settings.revise_text)
        fork = replace(context.fork(number), prompt=context.sampler.prompt(content))
        rollout = yield from single(fork)
        chain.append(replace(rollout, spans=(context.prompt, *rollout.spans[1:])))
    return chain


def revise(context: StrategyContext) -> Attempt:
    """A revision often spoils a correct answer, so the choice is over the whole chain."""
    chain = yield from revisions(context, context.settings.samples)
    if context.reward_model:
        return (yield from reward_weighted_vote(context, chain))
    return weighted_vote(context, chain[::-1], [1] * len(chain))
