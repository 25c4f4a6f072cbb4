"""A custom strategy. docs/extending.md shows one, and names all that it may rely on."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from rl.core import Attempt, RequestGenerator, Rollout, UserError
from rl.plugins import describe, load_plugin
from rl.strategies.choosing import score_responses
from rl.strategies.context import StrategyContext
from rl.strategies.scheduler import together
from rl.strategies.single import single


def _continued(context: StrategyContext, start: str) -> Attempt:
    (completion,) = yield [context.request(start)]
    spans = context.prompt, context.sampler.forced(start), completion.span
    return Rollout(spans, completion.finish)


@dataclass
class ModelHandle:
    """What the user's function is given. Its methods go after `yield from`."""

    _context: StrategyContext
    _drawn: int = 0

    @property
    def problem(self) -> str:
        return self._context.problem

    @property
    def n(self) -> int:
        return self._context.settings.samples

    def sample(self, count: int = 1, start: str = "") -> RequestGenerator[list[Rollout]]:
        if start and not self._context.can_continue:
            raise UserError("A chat server cannot continue a reply. Use another prompt.style.")
        first, self._drawn = self._drawn, self._drawn + count
        forks = map(self._context.fork, range(first, self._drawn))
        return together([_continued(fork, start) if start else single(fork) for fork in forks])

    def rate(self, responses: Sequence[Rollout]) -> RequestGenerator[list[float]]:
        if not self._context.reward_model:
            raise UserError("This strategy scores responses. Set strategy.reward_model.")
        return score_responses(self._context, [response.text for response in responses])


def _checked(generator: RequestGenerator[Any]) -> RequestGenerator[Any]:
    replies: Any = None
    try:
        while isinstance(requests := generator.send(replies), list):
            replies = yield requests
    except StopIteration as end:
        return end.value
    raise TypeError("it has a bare `yield`, and needs `yield from`")


def custom(context: StrategyContext) -> Attempt:
    name = context.settings.name
    try:
        generator = load_plugin(name)(ModelHandle(context))
        chosen = (yield from _checked(generator)) if isinstance(generator, Generator) else generator
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The strategy {name} failed with {describe(error)}.") from None
    if not isinstance(chosen, Rollout):
        raise UserError(
            f"The strategy {name} returned {type(chosen).__name__}. "
            "Return one of the responses from `yield from model.sample(...)`."
        )
    return chosen
