"""A user's own strategy. docs/extending.md shows one, and names all that it may rely on."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from rl.core import Attempt, RequestGenerator, Rollout, UserError
from rl.plugins import describe, load_plugin
from rl.strategies.choosing import rated
from rl.strategies.context import StrategyContext
from rl.strategies.scheduler import together
from rl.strategies.single import single


def _continued(ask: StrategyContext, start: str) -> Attempt:
    (completion,) = yield [ask.request(start)]
    return Rollout((ask.prompt, ask.sampler.forced(start), completion.span), completion.finish)


@dataclass
class Model:
    """What the user's function is given. Its methods go after `yield from`."""

    _ask: StrategyContext
    _drawn: int = 0

    @property
    def problem(self) -> str:
        return self._ask.problem

    @property
    def n(self) -> int:
        return self._ask.settings.samples

    def sample(self, count: int = 1, start: str = "") -> RequestGenerator[list[Rollout]]:
        if start and not self._ask.prompt.text:
            raise UserError("A chat server cannot continue a reply. Use another prompt.style.")
        first, self._drawn = self._drawn, self._drawn + count
        asks = map(self._ask.fork, range(first, self._drawn))
        return together([_continued(ask, start) if start else single(ask) for ask in asks])

    def rate(self, responses: Sequence[Rollout]) -> RequestGenerator[list[float]]:
        if not self._ask.reward_model:
            raise UserError("This strategy rates responses. Set strategy.reward_model.")
        return rated(self._ask, [response.text for response in responses])


def _checked(asking: RequestGenerator[Any]) -> RequestGenerator[Any]:
    replies: Any = None
    try:
        while isinstance(requests := asking.send(replies), list):
            replies = yield requests
    except StopIteration as end:
        return end.value
    raise TypeError("it has a bare `yield`, and needs `yield from`")


def own(ask: StrategyContext) -> Attempt:
    name = ask.settings.name
    try:
        asking = load_plugin(name)(Model(ask))
        chosen = (yield from _checked(asking)) if isinstance(asking, Generator) else asking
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
