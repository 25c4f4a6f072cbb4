"""Sequential revision (Snell et al.): each attempt sees those before it."""

from collections.abc import Sequence
from dataclasses import replace

from rewards.thinking import opened_tag
from rl.core import Attempt, Chat, RequestGenerator, Rollout
from rl.strategies.choosing import by_weight, heaviest
from rl.strategies.context import StrategyContext
from rl.strategies.single import single

IN_CONTEXT = 4


def revision_prompt(prompt: str | Chat, attempts: Sequence[str], request: str) -> str | Chat:
    if isinstance(prompt, str):
        return prompt + "".join(f"{text}\n{request}\n{opened_tag(prompt)}" for text in attempts)
    again = {"role": "user", "content": request}
    turns = [turn for text in attempts for turn in ({"role": "assistant", "content": text}, again)]
    return (*prompt, *turns)


def revisions(ask: StrategyContext, count: int) -> RequestGenerator[list[Rollout]]:
    chain: list[Rollout] = []
    for number in range(count):
        earlier = [rollout.text for rollout in chain[-IN_CONTEXT:]]
        content = revision_prompt(
            ask.prompt.chat or ask.prompt.text, earlier, ask.settings.revise_text
        )
        rollout = yield from single(replace(ask.fork(number), prompt=ask.sampler.prompt(content)))
        chain.append(replace(rollout, spans=(ask.prompt, *rollout.spans[1:])))
    return chain


def revise(ask: StrategyContext) -> Attempt:
    """A revision often spoils a right answer, so the choice is over the whole chain."""
    chain = yield from revisions(ask, ask.settings.samples)
    if ask.reward_model:
        return (yield from by_weight(ask, chain))
    return heaviest(ask, chain[::-1], [1] * len(chain))
