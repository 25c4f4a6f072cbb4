"""Deep supervision: every recursion step has a loss, and a problem stays until the network halts.

The batch is a row of slots. A slot's problems depend on its number alone, and not on the ranks.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rl.core.types import Tokens, stable_hash
from rl.methods.latent.network import LatentModel, Step

HALTING_WEIGHT = 0.5
EXPLORE_ONE_IN = 10


@dataclass
class BatchSlot:
    place: int  # of its problem, in the order of training
    steps: int = 0  # spent on it
    state: Tensor | None = None


@dataclass
class Supervision:
    model: LatentModel
    example_at: Callable[[int], tuple[Tokens, Tokens]]
    size: int  # slots over all ranks
    seed: int
    slots: list[BatchSlot] = field(default_factory=list)  # this rank's

    def loss(self, forward: Any) -> Tensor:
        """Summed over the slots, which move on. `forward` is the model, as the trainer wraps it."""
        model, first = self.model, self.model.start(1)[0]
        examples = zip(*(self.example_at(slot.place) for slot in self.slots), strict=True)
        cells, answers = (torch.tensor(each, device=model.device) for each in examples)
        states = [first if slot.state is None else slot.state for slot in self.slots]
        step = Step(*forward(cells, torch.stack(states)))
        is_right = (step.logits.argmax(2) == answers).all(1).float()
        halting = F.binary_cross_entropy_with_logits(step.halting[:, 0], is_right, reduction="sum")
        if model.config.network == "hrm":
            halting = halting + self._going_on(cells, step)
        self._move_on(step)
        answering = F.cross_entropy(step.logits.mT, answers, reduction="none").mean(1).sum()
        return answering + HALTING_WEIGHT * halting * (model.config.steps > 1)

    def _going_on(self, cells: Tensor, step: Step) -> Tensor:
        """HRM's Q-learning: to go on is worth the better choice at the next step."""
        with torch.no_grad():
            following = self.model(cells, step.state).halting
        is_last = [slot.steps + 2 >= self.model.config.steps for slot in self.slots]
        best = following[:, 0].where(torch.tensor(is_last).to(cells.device), following.amax(1))
        worth = best.sigmoid()
        return F.binary_cross_entropy_with_logits(step.halting[:, 1], worth, reduction="sum")

    def _move_on(self, step: Step) -> None:
        most = self.model.config.steps
        for at, (slot, halts) in enumerate(zip(self.slots, step.halts.tolist(), strict=True)):
            # Now and then it may not halt early, and so learns what more steps would bring.
            draw, luck = divmod(stable_hash(self.seed, "explore", slot.place), EXPLORE_ONE_IN)
            least, steps = 1 if luck else 1 + draw % most, slot.steps + 1
            if steps >= most or (halts and steps >= least):
                self.slots[at] = BatchSlot(slot.place + self.size)
            else:
                self.slots[at] = BatchSlot(slot.place, steps, step.state[at])
