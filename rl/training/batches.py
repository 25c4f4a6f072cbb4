"""Which items a step takes, and its gradient over as many passes as their tokens need."""

import random
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, TypeVar

from torch import Tensor

from rl.core.ranks import gather
from rl.core.types import stable_hash

T = TypeVar("T")


@lru_cache(maxsize=2)
def _epoch_order(size: int, seed: int, epoch: int) -> list[int]:
    return random.Random(stable_hash(seed, "order", epoch)).sample(range(size), size)


def item_at(items: Sequence[T], seed: int, position: int) -> T:
    """Training cycles through them, shuffled anew each time. It needs no saved state."""
    epoch, index = divmod(position, len(items))
    return items[_epoch_order(len(items), seed, epoch)[index]]


def as_many_on_each_rank(passes: list[list[int]]) -> list[list[int]]:
    """Ranks wait for each other in every pass, so those with fewer add empty ones."""
    most = max(1, *gather(len(passes)))
    return passes + [[] for _ in range(most - len(passes))]


def backward_in_passes(
    trainer: Any, model: Any, passes: Sequence[T], loss_of: Callable[[T], Tensor]
) -> list[Tensor]:
    """Each pass's loss. Ranks exchange their gradients, and DeepSpeed steps, in the last pass."""
    accelerator, losses = trainer.accelerator, []
    # The losses are scaled already, which DeepSpeed would do again.
    options = {"scale_wrt_gas": False} if trainer.is_deepspeed_enabled else {}
    for number, rows in enumerate(passes, 1):
        last = number == len(passes)
        accelerator.gradient_state._set_sync_gradients(last)
        with nullcontext() if last or trainer.is_deepspeed_enabled else accelerator.no_sync(model):
            loss = loss_of(rows)
            accelerator.backward(loss, **options)
        losses.append(loss.detach())
    return losses
