"""The one thread that holds the model. All requests in hand share its batches."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rl.core import Attempt, BackendLost, RequestGenerator, Rollout
from rl.harness import Harness
from rl.strategies.scheduler import Batcher, answer

GATHER_SECONDS = 0.01  # requests that come together should not be split by who was first


class Busy(Exception):
    """The queue is full."""


@dataclass(frozen=True, eq=False)
class Job:
    """Its functions are called on the desk's thread."""

    start: Callable[[], Attempt]
    finish: Callable[[Rollout | Exception], None]
    is_cancelled: Callable[[], bool]


def _guarded(job: Job) -> RequestGenerator[Rollout | Exception]:
    """One request's fault is no other's."""
    try:
        return (yield from job.start())
    except Exception as error:
        return error


class Desk:
    def __init__(self, harness: Harness, batch: int, queue: int):
        self.harness, self._batch, self.capacity = harness, batch, batch + queue
        self.lost: BackendLost | None = None
        self.on_loss: Callable[[], None] = lambda: None
        self._queue: deque[Job] = deque()
        self._crowd = Batcher[Job, Rollout | Exception]()
        self._in_hand: set[Job] = set()
        self._changed, self._closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, jobs: Sequence[Job]) -> None:
        """All of them, or none."""
        with self._changed:
            self._queue = deque(job for job in self._queue if not job.is_cancelled())
            if len(self._in_hand) + len(self._queue) + len(jobs) > self.capacity:
                raise Busy
            self._queue += jobs
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(5)

    def _work(self) -> None:
        while not self._closed:
            if not self._in_hand:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue or self._closed)
                time.sleep(GATHER_SECONDS)
            self._admit()
            self._round()

    def _admit(self) -> None:
        with self._changed:
            room = min(self._batch - len(self._in_hand), len(self._queue))
            admitted = [self._queue.popleft() for _ in range(room)]
            self._in_hand.update(admitted)
        for job in admitted:
            self._crowd.advance(job, _guarded(job))

    def _one_by_one(self) -> None:
        batcher, harness = self._crowd, self.harness
        waiting, batcher.waiting = batcher.waiting, {}
        for job, (asking, requests) in waiting.items():
            try:
                batcher.advance(
                    job, asking, answer(requests, harness.sampler, harness.reward_model)
                )
            except Exception as error:
                batcher.finished[job] = error

    def _round(self) -> None:
        batcher, harness = self._crowd, self.harness
        batcher.waiting = {
            job: each for job, each in batcher.waiting.items() if not job.is_cancelled()
        }
        try:
            batcher.reply(answer(batcher.requests(), harness.sampler, harness.reward_model))
        except BackendLost as error:
            batcher.finished |= dict.fromkeys(batcher.waiting, error)
            batcher.waiting, self.lost = {}, self.lost or error
            self.on_loss()
        except Exception:  # the server outlives a batch that fails, and so do its sound requests
            self._one_by_one()
        with self._changed:
            self._in_hand = set(batcher.waiting)
        finished, batcher.finished = batcher.finished, {}
        for job, result in finished.items():
            job.finish(result)
