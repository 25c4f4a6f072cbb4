"""Sequential revision (Snell et al.): each attempt sees those before it."""

from collections.abc import Sequence
from dataclasses import replace

from rl.core.types import Attempt, Chat, RequestGenerator, Rollout, split_opening
from rl.methods.test_time.choosing import reward_weighted_vote, weighted_vote
from rl.methods.test_time.settings import SearchKeys
from rl.rewards.thinking import opened_tag
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.single import single

IN_CONTEXT = 4


def revision_prompt(
    prompt: str | Chat, attempts: Sequence[str], request: str, opening: str = ""
) -> str | Chat:
    """Each attempt starts with the assistant's `opening` words, with which `prompt` ends."""
    if isinstance(prompt, str):
        start = opening or opened_tag(prompt)
        return prompt + "".join(f"{text}\n{request}\n{start}" for text in attempts)
    asked, _ = split_opening(prompt)
    turns = list(asked)
    for text in attempts:
        turns.append({"role": "assistant", "content": opening + text})
        turns.append({"role": "user", "content": request})
    return (*turns, *prompt[len(asked) :])


def revisions(context: StrategyContext, count: int) -> RequestGenerator[list[Rollout]]:
    chain: list[Rollout] = []
    first, opening = context.prompt.chat or context.prompt.text, context.prompt.opening
    request = context.settings.keys_of(SearchKeys).revise_text
    for number in range(count):
        earlier = [rollout.text for rollout in chain[-IN_CONTEXT:]]
        content = revision_prompt(first, earlier, request, opening)
        prompt = replace(context.sampler.prompt(content), opening=opening)
        rollout = yield from single(replace(context.fork(number), prompt=prompt))
        chain.append(replace(rollout, spans=(context.prompt, *rollout.spans[1:])))
    return chain


def revise(context: StrategyContext) -> Attempt:
    """A revision often spoils a correct answer, so the choice is over the whole chain."""
    chain = yield from revisions(context, context.settings.samples)
    if context.reward_model:
        return (yield from reward_weighted_vote(context, chain))
    return weighted_vote(context, chain[::-1], [1] * len(chain))
