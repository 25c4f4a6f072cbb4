"""Drives many strategies at once, and hands their requests to the models in batches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Generic, TypeVar

from rl.core.types import (
    Completion,
    Request,
    RequestGenerator,
    RewardModel,
    RewardRequest,
    SampleQueue,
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


def _call(calls: Sequence[ToolCall]) -> list[Any]:
    """In threads, so that one runaway program does not make the others wait."""
    if len(calls) < 2:
        return [call.run() for call in calls]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda call: call.run(), calls))


def _answer(
    requests: Sequence[Request], sampler: Sampler, reward_model: RewardModel | None
) -> list[Any]:
    """Any requests but samples. Each kind is one batch, and replies come in the requests' order."""
    batches: dict[type, list[Any]] = defaultdict(list)
    for request in requests:
        batches[type(request)].append(request)
    scores, rewards = batches[ScoreRequest], batches[RewardRequest]
    if scores and not sampler.can_score:
        raise UserError("This strategy scores text, which this backend cannot. Use the local one.")
    replies: dict[type, Any] = {
        ToolCall: iter(_call(batches[ToolCall])),
        ScoreRequest: iter(sampler.score(scores) if scores else ()),
        RewardRequest: iter(reward_model.score(rewards) if rewards and reward_model else ()),
    }
    return [next(replies[type(request)]) for request in requests]


class Driver(Generic[K, T]):
    """Runs attempts side by side. Each goes on as soon as its own replies are in."""

    def __init__(self, sampler: Sampler, reward_model: RewardModel | None):
        self.sampler, self.reward_model = sampler, reward_model
        self.batcher = Batcher[K, T]()
        self._replies: dict[K, dict[int, Any]] = {}  # of attempts whose requests have gone out
        self._sampling = 0

    def drop(self, key: K) -> None:
        del self.batcher.waiting[key]
        self._replies.pop(key, None)

    def forget_queue(self) -> None:
        """After a step that failed: the next one sends all open requests again."""
        self._replies, self._sampling = {}, 0

    def _send(self, keys: Iterable[K], queue: SampleQueue) -> dict[tuple[K, int], Any]:
        """Queues the samples, and answers all else at once."""
        limit, empty = self.sampler.context_length, Completion(Span("model", ""), "length")
        samples, others, replies = {}, {}, {}
        for key in keys:
            self._replies[key] = {}
            for at, request in enumerate(self.batcher.waiting[key][1]):
                if not isinstance(request, SampleRequest):
                    others[key, at] = request
                    continue
                if limit:  # a sample ends at the end of the model's context
                    request = with_room(request, limit - sum(s.length for s in request.context))
                if request.decoding.max_tokens > 0:
                    samples[key, at] = request
                else:
                    replies[key, at] = empty
        queue.add(samples)
        self._sampling += len(samples)
        answers = _answer(list(others.values()), self.sampler, self.reward_model)
        return replies | dict(zip(others, answers, strict=True))

    def step(self, queue: SampleQueue, only: K | None = None) -> None:
        """With `only`, no other attempt's requests go out."""
        waiting = self.batcher.waiting
        new = [key for key in waiting if key not in self._replies and only in (None, key)]
        replies = self._send(new, queue)
        if self._sampling:
            replies |= (drawn := queue.step())
            self._sampling -= len(drawn)
        for (key, at), reply in replies.items():
            self._replies.get(key, {})[at] = reply
        for key in dict.fromkeys([*new, *(key for key, _ in replies)]):
            if key in waiting and len(self._replies[key]) == len(waiting[key][1]):
                (generator, _), own = waiting.pop(key), self._replies.pop(key)
                self.batcher.advance(key, generator, [own[at] for at in sorted(own)])


def run_attempts(
    attempts: Sequence[RequestGenerator[T]],
    sampler: Sampler,
    reward_model: RewardModel | None = None,
    on_finish: Callable[[int, T], object] = lambda index, result: None,
    has_turns: bool = True,
) -> list[T]:
    """`on_finish` is given each attempt's index and result, while the others go on."""
    driver = Driver[int, T](sampler, reward_model)
    batcher = driver.batcher
    results: dict[int, T] = {}
    for index, attempt in enumerate(attempts):
        batcher.advance(index, attempt)
    with sampler.queue(has_turns) as queue:
        while batcher.waiting or batcher.finished:
            driver.step(queue)
            finished, batcher.finished = batcher.finished, {}
            results |= finished
            for index, result in finished.items():
                on_finish(index, result)
    return [results[index] for index in range(len(attempts))]
