"""The paged KV cache. A page holds one token, so any prefix can be shared and none is copied."""

import numpy as np
from torch import Tensor

from rl.core.types import Tokens

ROOT = -1
DEEPEST = 2**22  # tokens


class Pool:
    """Pages that samples hold, and pages that are only cached, which give way when it is full."""

    def __init__(self, capacity: int):
        self.capacity = capacity
        self.spare_page = capacity  # never handed out: padding may write there
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}  # keys and values: (page, head, dim)
        self.holders = np.zeros(capacity, np.int32)
        self._cached: dict[tuple[int, int], int] = {}  # a trie, by the page before and the token
        self._key = np.zeros((capacity, 2), np.int64)
        self._last_used = np.zeros(capacity)  # 0 for a page that is not cached
        self._clock = 0

    @property
    def available(self) -> int:
        return self.capacity - int(np.count_nonzero(self.holders))

    def write(self, layer: int, pages: Tensor, key: Tensor, value: Tensor) -> None:
        if layer not in self.layers:  # on a CPU, pages take no memory until they are written
            keys, values = (x.new_empty(self.spare_page + 1, *x.shape[1:]) for x in (key, value))
            self.layers[layer] = keys, values
        for kept, new in zip(self.layers[layer], (key, value), strict=True):
            kept.index_copy_(0, pages, new)

    def take(self, count: int) -> np.ndarray:
        """The lowest free pages, for the caller to hold. At most `available` may be asked for."""
        unheld = self.holders == 0
        free = np.flatnonzero(unheld & (self._last_used == 0))[:count]
        if short := count - len(free):
            cached = np.flatnonzero(unheld & (self._last_used > 0))
            oldest = cached[np.argpartition(self._last_used[cached], short - 1)[:short]]
            for before, token in self._key[oldest].tolist():
                del self._cached[before, token]
            self._last_used[oldest] = 0
            free = np.concatenate([free, oldest])
        return free

    def hold(self, pages: np.ndarray) -> None:
        np.add.at(self.holders, pages, np.int32(1))

    def release(self, pages: np.ndarray) -> None:
        np.subtract.at(self.holders, pages, np.int32(1))

    def find(self, tokens: Tokens) -> np.ndarray:
        """The pages of the longest cached prefix."""
        path = [ROOT]
        for token in tokens:
            if (page := self._cached.get((path[-1], token))) is None:
                break
            path.append(page)
        return np.array(path[1:], np.int64)

    def open(self, tokens: Tokens) -> tuple[np.ndarray, int]:
        """Holds and caches a page for each token. Also says how many of them are written."""
        found = self.find(tokens)
        self.hold(found)
        self.hold(new := self.take(len(tokens) - len(found)))
        self.remember(path := np.concatenate([found, new]), tokens[len(found) :])
        return path, len(found)

    def remember(self, path: np.ndarray, tokens: Tokens) -> None:
        """Caches the end of `path`, which holds `tokens`. The pages before them are cached."""
        start = len(path) - len(tokens)
        before = np.append(ROOT, path)[start:-1].tolist()
        end = start
        for key, page in zip(zip(before, tokens, strict=True), path[start:].tolist(), strict=True):
            if self._cached.setdefault(key, page) != page:
                break  # another sample has written the same text to other pages
            end += 1
        self._key[path[start:end]] = np.array([before, tokens]).T[: end - start]
        # A page counts as older than the one before it, and so is evicted first.
        self._clock += 1
        self._last_used[path[:end]] = self._clock - np.arange(end) / DEEPEST
