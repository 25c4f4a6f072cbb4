"""Splits one batch of work evenly over the ranks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from rl.core.ranks import RANK, WORLD, gather

T = TypeVar("T")
R = TypeVar("R")


def map_in_shares(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """Each rank gives `work` its share of `items`, and every rank gets all results, in order.

    A share is a run of neighbours, as the samples of one problem share their prompt.
    """
    share = items[RANK * len(items) // WORLD : (RANK + 1) * len(items) // WORLD]
    results = []
    for of_rank in gather(work(share) if share else []):
        results += of_rank
    return results
