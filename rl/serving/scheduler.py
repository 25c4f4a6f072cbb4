"""The one thread that holds the model. All running requests share its batches."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rl.core import Attempt, BackendLost, Request, RequestGenerator, Rollout
from rl.harness import Harness
from rl.strategies.scheduler import Batcher, dispatch

GATHER_SECONDS = 0.01  # requests that come together should not be split by who was first


class ShuttingDown(Exception):
    """What an attempt ends in when the server will wait for it no longer."""


@dataclass(frozen=True, eq=False)
class QueuedAttempt:
    """Its functions are called on the scheduler's thread, and `finish` also by `abandon`."""

    start: Callable[[], Attempt]
    finish: Callable[[Rollout | Exception], None]
    is_cancelled: Callable[[], bool]


def _guarded(attempt: QueuedAttempt) -> RequestGenerator[Rollout | Exception]:
    """One request's fault is no other's."""
    try:
        return (yield from attempt.start())
    except Exception as error:
        return error


class Scheduler:
    def __init__(self, harness: Harness, batch: int, queue: int):
        self.harness, self._batch, self.capacity = harness, batch, batch + queue
        self.lost: BackendLost | None = None
        self.on_loss: Callable[[], None] = lambda: None
        self._waiting: deque[QueuedAttempt] = deque()
        self._batcher = Batcher[QueuedAttempt, Rollout | Exception]()
        self._running: set[QueuedAttempt] = set()
        self._changed, self._closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, attempts: Sequence[QueuedAttempt]) -> bool:
        """Queues all of them, or none if there is no room. Says which."""
        with self._changed:
            self._waiting = deque(each for each in self._waiting if not each.is_cancelled())
            if len(self._running) + len(self._waiting) + len(attempts) > self.capacity:
                return False
            self._waiting += attempts
            self._changed.notify()
        if self._closed:
            self.abandon()
        return True

    def abandon(self) -> None:
        """Ends every attempt that is unfinished, and takes no more."""
        with self._changed:
            unfinished = [*self._running, *self._waiting]
            self._closed, self._waiting = True, deque()
            self._changed.notify()
        for attempt in unfinished:
            attempt.finish(ShuttingDown())

    def close(self) -> None:
        self.abandon()
        self._thread.join(5)

    def _work(self) -> None:
        while not self._closed:
            if not self._running:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting or self._closed)
                time.sleep(GATHER_SECONDS)
            self._admit()
            self._step()

    def _admit(self) -> None:
        with self._changed:
            room = min(self._batch - len(self._running), len(self._waiting))
            admitted = [self._waiting.popleft() for _ in range(room)]
            self._running.update(admitted)
        for attempt in admitted:
            self._batcher.advance(attempt, _guarded(attempt))

    def _dispatch(self, requests: Sequence[Request]) -> list[Any]:
        return dispatch(requests, self.harness.sampler, self.harness.reward_model)

    def _one_by_one(self) -> None:
        waiting, self._batcher.waiting = self._batcher.waiting, {}
        for attempt, (generator, requests) in waiting.items():
            try:
                self._batcher.advance(attempt, generator, self._dispatch(requests))
            except Exception as error:
                self._batcher.finished[attempt] = error

    def _step(self) -> None:
        batcher = self._batcher
        batcher.waiting = {a: each for a, each in batcher.waiting.items() if not a.is_cancelled()}
        try:
            batcher.reply(self._dispatch(batcher.requests()))
        except BackendLost as error:
            batcher.finished |= dict.fromkeys(batcher.waiting, error)
            batcher.waiting, self.lost = {}, self.lost or error
            self.on_loss()
        except Exception:  # the server outlives a batch that fails, and so do its sound requests
            self._one_by_one()
        with self._changed:
            self._running = set(batcher.waiting)
        finished, batcher.finished = batcher.finished, {}
        for attempt, result in finished.items():
            attempt.finish(result)
