"""Drives many strategies at once, and hands their requests to the models in batches."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Generic, TypeVar

from rl.core import (
    Completion,
    Request,
    RequestGenerator,
    RewardModel,
    RewardRequest,
    Sampler,
    SampleRequest,
    ScoreRequest,
    Span,
    ToolCall,
    UserError,
)

K = TypeVar("K")
T = TypeVar("T")


class Batcher(Generic[K, T]):
    """Generators whose requests go out as one list. More may join between rounds."""

    def __init__(self) -> None:
        self.waiting: dict[K, tuple[RequestGenerator[T], Sequence[Request]]] = {}
        self.finished: dict[K, T] = {}

    def advance(self, key: K, generator: RequestGenerator[T], replies: Any = None) -> None:
        try:
            self.waiting[key] = generator, generator.send(replies)
        except StopIteration as end:
            self.finished[key] = end.value

    def requests(self) -> list[Request]:
        return [request for _, requests in self.waiting.values() for request in requests]

    def reply(self, replies: Iterable[Any]) -> None:
        waiting, self.waiting, each = self.waiting, {}, iter(replies)
        for key, (generator, requests) in waiting.items():
            self.advance(key, generator, [next(each) for _ in requests])


def together(generators: Sequence[RequestGenerator[T]]) -> RequestGenerator[list[T]]:
    batcher = Batcher[int, T]()
    for index, generator in enumerate(generators):
        batcher.advance(index, generator)
    while batcher.waiting:
        batcher.reply((yield batcher.requests()))
    return [batcher.finished[index] for index in range(len(generators))]


def with_room(request: SampleRequest, room: int) -> SampleRequest:
    if room >= request.decoding.max_tokens:
        return request
    return replace(request, decoding=replace(request.decoding, max_tokens=room))


def _sample(requests: Sequence[SampleRequest], sampler: Sampler) -> list[Completion]:
    """A sample ends at the end of the model's context. One with no room at all is empty."""
    if limit := sampler.context_length:
        requests = [with_room(r, limit - sum(span.length for span in r.context)) for r in requests]
    possible = [request for request in requests if request.decoding.max_tokens > 0]
    drawn = iter(sampler.sample(possible) if possible else ())
    empty = Completion(Span("model", ""), "length")
    return [next(drawn) if request.decoding.max_tokens > 0 else empty for request in requests]


def _call(calls: Sequence[ToolCall]) -> list[Any]:
    """In threads, so that one runaway program does not make the others wait."""
    if len(calls) < 2:
        return [call.run() for call in calls]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda call: call.run(), calls))


def dispatch(
    requests: Sequence[Request], sampler: Sampler, reward_model: RewardModel | None
) -> list[Any]:
    """Runs each kind of request as one batch. Replies come in the order of the requests."""
    batches: dict[type, list[Any]] = defaultdict(list)
    for request in requests:
        batches[type(request)].append(request)
    scores, rewards = batches[ScoreRequest], batches[RewardRequest]
    if scores and not sampler.can_score:
        raise UserError("This strategy scores text, which this backend cannot. Use the local one.")
    replies: dict[type, Any] = {
        SampleRequest: iter(_sample(batches[SampleRequest], sampler)),
        ToolCall: iter(_call(batches[ToolCall])),
        ScoreRequest: iter(sampler.score(scores) if scores else ()),
        RewardRequest: iter(reward_model.score(rewards) if rewards and reward_model else ()),
    }
    return [next(replies[type(request)]) for request in requests]


def run_attempts(
    attempts: Sequence[RequestGenerator[T]],
    sampler: Sampler,
    reward_model: RewardModel | None = None,
) -> list[T]:
    batcher = Batcher[None, list[T]]()
    batcher.advance(None, together(attempts))
    while batcher.waiting:
        batcher.reply(dispatch(batcher.requests(), sampler, reward_model))
    return batcher.finished[None]
