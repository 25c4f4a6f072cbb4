"""A custom strategy. docs/python.md shows one, and names all that it may rely on."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from rl.core.plugins import FAILURES, describe, load_plugin
from rl.core.types import Attempt, RequestGenerator, Rollout, UserError
from rl.core.watchdog import watched
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import together
from rl.sampling.strategies.scoring import score_responses
from rl.sampling.strategies.single import single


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


def _checked(generator: RequestGenerator[Any], name: str, on: str) -> RequestGenerator[Any]:
    """Only the user's own turns are watched, and not the sampling between them."""
    replies: Any = None
    while True:
        try:
            with watched(name, on):
                requests = generator.send(replies)
        except StopIteration as end:
            return end.value
        if not isinstance(requests, list):
            raise TypeError("it has a bare `yield`, and needs `yield from`")
        replies = yield requests


def custom(context: StrategyContext) -> Attempt:
    name, on = context.settings.name, f"the problem {context.problem[:60]!r}"
    try:
        function = load_plugin(name)
        with watched(name, on):
            chosen = function(ModelHandle(context))
        if isinstance(chosen, Generator):
            chosen = yield from _checked(chosen, name, on)
    except UserError:
        raise
    except FAILURES as error:
        raise UserError(f"The strategy {name} failed with {describe(error)}.") from None
    if not isinstance(chosen, Rollout):
        raise UserError(
            f"The strategy {name} returned {type(chosen).__name__}. "
            "Return one of the responses from `yield from model.sample(...)`."
        )
    return chosen
