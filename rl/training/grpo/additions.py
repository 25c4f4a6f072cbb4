"""What a recipe adds to TRL's advantages and loss. A user's own script adds nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rl.core.ranks import WORLD, gather
from rl.core.types import Rollout
from rl.training.grpo.frozen import drawn_logprobs
from rl.training.grpo.step_batch import loss_mask


@dataclass
class Additions:
    loss_scale: float = 1.0  # makes up for filler rows, where the loss is a mean over rows
    entropy_bonus: float = 0.0
    forward_kl: float = 0.0
    # `Rollouts` sets these two for each batch, from this rank's share of it.
    advantages: list[list[float]] = field(default_factory=list)  # what TRL's lack, for each token
    from_base: list[Rollout] = field(default_factory=list)
    measured_kl: float = 0.0  # this rank's part of the latest step's mean forward KL

    def to_advantages(self, batch: dict[str, Any]) -> dict[str, Any]:
        if not self.advantages:
            return batch
        added = torch.zeros(batch["completion_ids"].shape)
        for row, values in enumerate(self.advantages):
            added[row, : len(values)] = torch.tensor(values)
        own = batch["advantages"]
        return batch | {"advantages": own[:, None] + added.to(own)}

    def to_loss(self, loss: Tensor, inputs: dict[str, Any], entropies: Tensor) -> Tensor:
        """TRL's own bonus is a mean over each rank's tokens, and so depends on the ranks."""
        if not self.entropy_bonus:
            return self.loss_scale * loss
        share = WORLD / inputs["num_items_in_batch"].clamp(min=1)  # ranks average their gradients
        bonus = self.entropy_bonus * share * (entropies * loss_mask(inputs)).sum()
        return self.loss_scale * loss - bonus

    def passes(self, trainer: Any, model: Any) -> list[Callable[[], Tensor]]:
        """For forward KL: the negative log-likelihood of the base's samples, pass by pass."""
        if not self.forward_kl:
            return []
        samples = self.from_base
        rows = [(each.prompt.tokens, each.tokens) for each in samples]
        own = len(samples), sum(sum(each.loss_mask) for each in samples)
        count, tokens = map(sum, zip(*gather(own), strict=True))
        # Divided as the policy's loss is, so that the weight is that of KL against reward.
        size = count * trainer.max_completion_length if trainer.loss_type == "dr_grpo" else tokens
        self.measured_kl = 0.0

        def loss(chosen: list[int]) -> Tensor:
            logprobs = trainer.forward_pass(model, [rows[i] for i in chosen])[0]
            drawn = [p for i in chosen for p in drawn_logprobs(samples[i])] or [torch.nan]
            gaps = (torch.tensor(drawn).to(logprobs) - logprobs).nan_to_num().sum()
            self.measured_kl += gaps.item() / max(tokens, 1)
            return self.forward_kl * WORLD * gaps / max(size, 1)

        return [partial(loss, chosen) for chosen in trainer.plan_passes(rows, range(len(rows)))]
