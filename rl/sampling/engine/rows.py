"""The samples that are being drawn. Each has a row in these arrays until it ends."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rl.core.types import Decoding, Tokens
from rl.sampling.engine.branches import Branches

COUNTS = np.dtype(
    [
        ("seed", np.uint64),
        ("limit", np.int64),
        ("drawn", np.int64),  # tokens. The last of them is not computed yet
        ("resumed", np.int64),  # those drawn before it was put back, which are now in its prompt
        ("pages", np.int64),  # that it holds beyond its prompt
        ("prompt", np.int64),  # the last page of its prompt
        ("rule", np.int64),  # equal where the decodings are, but for their limits
        ("has_listener", np.bool_),
    ]
)


@dataclass(frozen=True)
class Job:
    """One sample, before it is drawn and after."""

    key: Hashable
    context: Tokens
    decoding: Decoding
    seed: int
    # It is told the tokens so far, and says whether the sample should end there.
    listener: Callable[[Tokens], bool] | None = None
    tokens: Tokens = ()
    logprobs: tuple[float, ...] = ()


class Rows:
    def __init__(self) -> None:
        self.live = np.empty(0, np.int64)  # the rows in use, oldest first
        self.jobs: dict[int, Job] = {}
        self.prompts: dict[int, np.ndarray] = {}  # each one's pages, by the last of them
        self.counts = np.zeros(0, COUNTS)
        self.tokens = np.zeros((0, 0), np.int32)
        self.logprobs = np.zeros((0, 0), np.float32)
        self.pages = np.zeros((0, 0), np.int32)

    def _grow(self, rows: int, width: int) -> None:
        """By doubling, so that copies are rare."""
        have = self.tokens.shape
        more = [
            (0, max(new - old, old) * (new > old))
            for new, old in zip((rows, width), have, strict=True)
        ]
        if more[0][1] or more[1][1]:
            self.counts = np.append(self.counts, np.zeros(more[0][1], COUNTS))
            self.tokens, self.pages = np.pad(self.tokens, more), np.pad(self.pages, more)
            self.logprobs = np.pad(self.logprobs, more)

    def add(self, jobs: Sequence[Job], prompt: np.ndarray) -> np.ndarray:
        """Jobs with one context and the same tokens so far. Returns their rows."""
        drawn = len(jobs[0].tokens)
        self._grow(len(self.live) + len(jobs), drawn)
        is_free = np.ones(len(self.counts), bool)
        is_free[self.live] = False
        rows = np.flatnonzero(is_free)[: len(jobs)]
        rules = {each: hash(replace(each, max_tokens=0)) for each in {j.decoding for j in jobs}}
        self.counts[rows] = [
            (
                j.seed,
                j.decoding.max_tokens,
                drawn,
                drawn,
                0,
                prompt[-1],
                rules[j.decoding],
                bool(j.listener),
            )
            for j in jobs
        ]
        self.tokens[rows, :drawn] = jobs[0].tokens
        self.logprobs[rows, :drawn] = [job.logprobs for job in jobs]
        self.jobs |= zip(rows.tolist(), jobs, strict=True)
        self.prompts[int(prompt[-1])] = prompt
        self.live = np.append(self.live, rows)
        return rows

    def remove(self, rows: np.ndarray) -> tuple[list[Job], list[np.ndarray]]:
        """Their jobs with what they drew, and the prompts that no row reads any more."""
        self.live = self.live[~np.isin(self.live, rows)]
        jobs = [
            replace(
                self.jobs.pop(row),
                tokens=tuple(self.tokens[row, :drawn].tolist()),
                logprobs=tuple(self.logprobs[row, :drawn].tolist()),
            )
            for row, drawn in zip(rows.tolist(), self.counts["drawn"][rows].tolist(), strict=True)
        ]
        unread = np.setdiff1d(self.counts["prompt"][rows], self.counts["prompt"][self.live])
        return jobs, [self.prompts.pop(end) for end in unread.tolist()]

    def pages_of(self, rows: np.ndarray) -> np.ndarray:
        """Those beyond their prompts, end to end."""
        held = self.counts["pages"][rows]
        return self.pages[rows, : held.max()][np.arange(held.max()) < held[:, None]]

    def add_pages(self, rows: np.ndarray, pages: np.ndarray) -> None:
        columns = self.counts["pages"][rows, None] + np.arange(pages.shape[1])
        self._grow(0, columns.max() + 1)
        self.pages[rows[:, None], columns] = pages
        self.counts["pages"][rows] += pages.shape[1]

    def add_tokens(self, rows: np.ndarray, tokens: np.ndarray, logprobs: np.ndarray) -> None:
        column = self.counts["drawn"][rows]
        self._grow(0, column.max() + 1)
        self.tokens[rows, column], self.logprobs[rows, column] = tokens, logprobs
        self.counts["drawn"][rows] += 1

    def tails(self, rows: np.ndarray, length: int) -> np.ndarray:
        """The last tokens of each, with -1 before its first."""
        columns = self.counts["drawn"][rows, None] + np.arange(-length, 0)
        return np.where(columns < 0, -1, self.tokens[rows[:, None], columns.clip(0)])

    def merged(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows that have drawn the same tokens are one branch: a row of each, and each row's."""
        counts = self.counts[rows]
        last_page = np.where(
            counts["pages"], self.pages[rows, counts["pages"] - 1], counts["prompt"]
        )
        keys = last_page.astype(np.int64) << 32 | self.tails(rows, 1)[:, 0]
        _, first, branch = np.unique(keys, return_index=True, return_inverse=True)
        return rows[first], branch

    def branches(self, rows: np.ndarray) -> Branches:
        counts = self.counts[rows]
        ends, prompt = np.unique(counts["prompt"], return_inverse=True)
        prompts = [self.prompts[end] for end in ends.tolist()]
        own = self.pages[rows, : counts["pages"].max()]
        token = self.tails(rows, 1)[:, 0].astype(np.int64)
        return Branches(token, prompts, prompt, own, counts["drawn"] - counts["resumed"])
