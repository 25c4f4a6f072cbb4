"""The one thread that holds the model. A request joins the running ones at their next token."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rl.core.types import Attempt, BackendLost, RequestGenerator, Rollout, SampleQueue
from rl.sampling.harness import Harness
from rl.sampling.strategies.scheduler import Driver

QUEUE = 256  # completions that may wait for a place in the batch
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
    def __init__(self, harness: Harness, batch: int, queue: int = QUEUE):
        self.harness, self._batch, self.capacity = harness, batch, batch + queue
        self.lost: BackendLost | None = None
        self.on_loss: Callable[[], None] = lambda: None
        self._waiting: deque[QueuedAttempt] = deque()
        self._driver = Driver[QueuedAttempt, Rollout | Exception](
            harness.sampler, harness.reward_model
        )
        self._batcher = self._driver.batcher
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
            try:
                with self.harness.sampler.queue(has_turns=True) as queue:
                    self._serve(queue)
            except BackendLost as error:
                self._fail(list(self._batcher.waiting), error)
                self.lost = self.lost or error
                self.on_loss()
            except Exception:  # the server outlives a step that fails, and so do its sound requests
                self._one_by_one()
            self._driver.forget_queue()
            self._hand_back()

    def _serve(self, queue: SampleQueue) -> None:
        while not self._closed:
            if not self._running:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting or self._closed)
                time.sleep(GATHER_SECONDS)
            self._admit()
            for attempt in [each for each in self._batcher.waiting if each.is_cancelled()]:
                self._driver.drop(attempt)
            self._driver.step(queue)
            self._hand_back()

    def _admit(self) -> None:
        with self._changed:
            room = min(self._batch - len(self._running), len(self._waiting))
            admitted = [self._waiting.popleft() for _ in range(room)]
            self._running.update(admitted)
        for attempt in admitted:
            self._batcher.advance(attempt, _guarded(attempt))

    def _fail(self, attempts: Sequence[QueuedAttempt], error: Exception) -> None:
        for attempt in attempts:
            self._driver.drop(attempt)
            self._batcher.finished[attempt] = error

    def _one_by_one(self) -> None:
        """Finishes each attempt alone, which shows whose fault it was."""
        for attempt in list(self._batcher.waiting):
            self._driver.forget_queue()
            try:
                with self.harness.sampler.queue(has_turns=True) as queue:
                    while attempt in self._batcher.waiting:
                        self._driver.step(queue, only=attempt)
            except Exception as error:
                self._fail([attempt], error)

    def _hand_back(self) -> None:
        with self._changed:
            self._running = set(self._batcher.waiting)
        finished, self._batcher.finished = self._batcher.finished, {}
        for attempt, result in finished.items():
            attempt.finish(result)
