"""Continuous batching: a sample that ends gives its place to the next one that waits.

A step draws one token for every live sample, in one forward pass that also prefills the prompts of
those that join. Nothing depends on the clock, so the same jobs always give the same bits.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from rl.core.types import Decoding
from rl.sampling.engine.branches import Branches
from rl.sampling.engine.draw import draw, stratified, uniforms
from rl.sampling.engine.layers import head_of
from rl.sampling.engine.paged import Prefill, forward
from rl.sampling.engine.pool import Pool
from rl.sampling.engine.rows import Job, Rows

HEAD_ROWS = {"cpu": 128, "cuda": 2048}
# A step's prompts take one forward pass, whose activations would otherwise outweigh the pool.
PREFILL_SHARE = 1 / 16
FIRST_GUESS_SHARE, LEAST_GUESS, HEADROOM = 1 / 8, 64, 16  # of a sample's length, in tokens
MERGING_PAYS = 0.75  # tokens computed for each one drawn

# Given each row's last tokens, with -1 before its first, and the stop strings: which have ended.
HasEnded = Callable[[np.ndarray, Sequence[str]], np.ndarray]


Chunk = Callable[[], tuple[np.ndarray, np.ndarray]]  # waits for tokens and their log-probabilities


class Decoder(Protocol):
    """Draws several tokens for each row with no word from the host. Rows do not merge there."""

    steps: int
    pool: Pool

    def launch(
        self,
        branches: Branches,
        left: np.ndarray,
        uniforms: np.ndarray,
        decodings: Sequence[Decoding],
    ) -> Chunk: ...


class Scheduler:
    def __init__(self, model: Any, capacity: int, has_ended: HasEnded, has_turns: bool = False):
        """With `has_turns`, finished responses stay cached for later contexts to go on from."""
        self.model, self.has_ended, self.has_turns = model, has_ended, has_turns
        self.pool, self.rows = Pool(capacity), Rows()
        self.waiting: deque[list[Job]] = deque()  # in groups that share a context
        self.make_decoder: Callable[[Any, Pool], Decoder] | None = None  # for the tuned path
        self.stratifies = False  # samples that are alike so far then draw as a stratified set
        self.computed = 0  # tokens that went through the model
        self.put_back = 0  # times that a sample had to give way
        self._decoded = self._drawn = self._finished = 0
        self._decoder: Decoder | None = None
        self._chunk: Chunk | None = None  # under way, for all live rows

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting or len(self.rows.live))

    def add(self, jobs: Iterable[Job]) -> None:
        context = attrgetter("context")
        self.waiting += [list(group) for _, group in groupby(sorted(jobs, key=context), context)]

    @torch.no_grad()
    def step(self) -> list[Job]:
        """The samples that have ended. A GPU goes on with the others while the caller has these."""
        if not self.make_decoder:
            self._make_room(1)
            return self._draw_one_token(self.rows.live)
        ended = self._record(self.rows.live, *self._chunk()) if self._chunk else []
        ended += self._draw_one_token(self.rows.live[:0])
        if not self._decoder or self._decoder.pool is not self.pool:
            self._decoder = self.make_decoder(self.model, self.pool)
        self._make_room(self._decoder.steps)
        self._chunk = self._launch(self._decoder) if len(self.rows.live) else None
        return ended

    def _draw_one_token(self, running: np.ndarray) -> list[Job]:
        """For `running`, and for the samples that there is room to admit."""
        rows, branches, branch = self.rows, None, np.empty(0, np.int64)
        if len(running):
            leaders, branch = rows.merged(running)
            self.pool.hold(pages := self.pool.take(len(leaders))[branch])
            rows.add_pages(running, pages[:, None])
            branches = rows.branches(leaders)
            self._decoded += len(leaders)
        before, admitted = len(rows.live), list(self._admit())
        if not (branches or admitted):
            return []
        hidden, computed = forward(self.model, self.pool, [each for each, _ in admitted], branches)
        self.computed += computed
        joined = np.repeat(np.arange(len(admitted)), [count for _, count in admitted])
        source = np.concatenate([branch, len(hidden) - len(admitted) + joined])
        drawing = np.concatenate([running, rows.live[before:]])
        tokens, logprobs = self._draw(hidden, source, drawing)
        return self._record(drawing, tokens[:, None], logprobs[:, None])

    def _launch(self, decoder: Decoder) -> Chunk:
        rows, live, steps = self.rows, self.rows.live, decoder.steps
        self.pool.hold(pages := self.pool.take(len(live) * steps))
        rows.add_pages(live, pages.reshape(-1, steps))
        counts = rows.counts[live]
        left = counts["limit"] - counts["drawn"]
        self.computed += (decoded := int(np.minimum(left, steps).sum()))
        self._decoded += decoded
        points = uniforms(counts["seed"][:, None], counts["drawn"][:, None] + np.arange(steps))
        decodings = [rows.jobs[row].decoding for row in live.tolist()]
        return decoder.launch(rows.branches(live), left, points, decodings)

    def _expected_growth(self, limit: Any, drawn: Any) -> Any:
        """The pages that a sample is likely to need yet, going by the lengths seen so far."""
        typical = max(self._drawn / max(self._finished, 1), LEAST_GUESS)
        guess = np.maximum(typical, FIRST_GUESS_SHARE * limit)
        return np.minimum(np.maximum(guess - drawn, HEADROOM), limit - drawn)

    def _admit(self) -> Iterator[tuple[Prefill, int]]:
        """Contexts that join in this step, and how many samples each brings."""
        if not self.waiting:
            return
        counts = self.rows.counts[self.rows.live]
        promised = self._expected_growth(counts["limit"], counts["drawn"]).sum()
        prefill_left = PREFILL_SHARE * self.pool.capacity
        while self.waiting and prefill_left > 0:
            group = self.waiting[0]
            tokens = group[0].context + group[0].tokens
            limit = max(job.decoding.max_tokens for job in group)
            growth = self._expected_growth(limit, len(group[0].tokens))
            is_alone = not len(self.rows.live)
            if is_alone and (most := len(group[0].context) + limit + HEADROOM) > self.pool.capacity:
                self.pool = Pool(most)  # the budget gives way to a single long sample
            needed = len(tokens) - np.count_nonzero(self.pool.holders[self.pool.find(tokens)])
            count = min(int((self.pool.available - promised - needed) // growth), len(group))
            # Only samples that start together can merge.
            merging_pays = self._decoded < MERGING_PAYS * (self._drawn - self._finished)
            together = min(len(group), self.pool.capacity // 4 // growth) if merging_pays else 1
            if count < max(together, 1) and not is_alone:
                return
            path, start = self.pool.open(tokens)
            if int(path[-1]) in self.rows.prompts:
                self.pool.release(path)  # one hold serves all the rows that read it
            self.rows.add(group[:count], path)
            del group[:count]
            if not group:
                self.waiting.popleft()
            promised, prefill_left = promised + count * growth, prefill_left - len(tokens) + start
            yield Prefill(tokens, path, start), count

    def _make_room(self, steps: int) -> None:
        """Puts the newest samples back. Their own streams let them go on as if nothing happened."""
        while self.pool.available < steps * len(self.rows.live):
            self.waiting.appendleft(self._retire(self.rows.live[-1:], keep=True))
            self.put_back += 1

    def _retire(self, leaving: np.ndarray, keep: bool) -> list[Job]:
        rows = self.rows
        for row in leaving if keep else ():
            counts = rows.counts[row]
            computed = tuple(rows.tokens[row, counts["resumed"] : counts["drawn"] - 1].tolist())
            path = rows.prompts[int(counts["prompt"])], rows.pages[row, : len(computed)]
            self.pool.remember(np.concatenate(path), computed)
        own = rows.pages_of(leaving)
        jobs, prompts = rows.remove(leaving)
        self.pool.release(np.concatenate([own, *prompts]))
        return jobs

    def _by_rule(self, rows: np.ndarray) -> list[tuple[Decoding, np.ndarray]]:
        """Each decoding among `rows`, and which of them have it."""
        rule = self.rows.counts["rule"][rows]
        rules, first = np.unique(rule, return_index=True)
        return [
            (self.rows.jobs[rows[at]].decoding, rule == each)
            for each, at in zip(rules, first, strict=True)
        ]

    def _draw(
        self, hidden: Tensor, source: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's draw from the distribution at its source, with few logits held at a time."""
        counts, head, rules = self.rows.counts[rows], head_of(self.model), self._by_rule(rows)
        uniform = uniforms(counts["seed"], counts["drawn"])
        if self.stratifies:
            uniform = stratified(uniform, source)
        token, logprob = np.empty(len(rows), np.int64), np.empty(len(rows), np.float32)
        size = HEAD_ROWS.get(hidden.device.type, 128)
        for start in range(0, len(hidden), size):
            logits = head(hidden[start : start + size])
            for decoding, has_rule in rules:
                if (here := has_rule & (start <= source) & (source < start + size)).any():
                    used, row = np.unique(source[here] - start, return_inverse=True)
                    own = logits[used] if len(rules) > 1 else logits
                    at, points = (
                        torch.as_tensor(x, device=own.device) for x in (row, uniform[here])
                    )
                    drawn = draw(own, at, points, decoding)
                    token[here], logprob[here] = (x.cpu().numpy() for x in drawn)
        return token, logprob

    def _record(self, going: np.ndarray, tokens: np.ndarray, logprobs: np.ndarray) -> list[Job]:
        """Adds a column of tokens at a time, and none to a sample after its end."""
        rows, ended = self.rows, np.zeros(len(going), bool)
        rules = self._by_rule(going)
        for column in range(tokens.shape[1]):
            if ended.all():
                break
            rows.add_tokens(going[~ended], tokens[~ended, column], logprobs[~ended, column])
            self._drawn += int((~ended).sum())
            for decoding, has_rule in rules:
                # A token is at least a byte. One more, as some decoders drop a leading space.
                reach = max((len(stop.encode()) for stop in decoding.endings), default=0) + 1
                here = has_rule & ~ended
                ended[here] = self.has_ended(rows.tails(going[here], reach), decoding.endings)
            ended |= rows.counts["drawn"][going] >= rows.counts["limit"][going]
        for at in np.flatnonzero(rows.counts["has_listener"][going]):
            listener, drawn = rows.jobs[going[at]].listener, rows.counts["drawn"][going[at]]
            assert listener
            ended[at] |= listener(tuple(rows.tokens[going[at], :drawn].tolist()))
        self._finished += int(ended.sum())
        return self._retire(going[ended], self.has_turns) if ended.any() else []


def sample_all(scheduler: Scheduler, jobs: Sequence[Job]) -> list[Job]:
    """The finished jobs, in their order."""
    scheduler.add(jobs)
    finished: dict[Hashable, Job] = {}
    while scheduler.is_busy:
        finished |= {job.key: job for job in scheduler.step()}
    return [finished[job.key] for job in jobs]
