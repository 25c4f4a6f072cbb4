"""One GRPO step, from top to bottom: 1 sample, 2 reward, 3 advantage, 4 loss, 5 update.

`Rollouts.roll_out` takes the first three and `TreeTrainer.training_step` the last two. The loss is
TRL's own, and it always sees the whole batch: rows outside a pass are masked, never cut out, so
every normaliser stays as it is and so does the gradient. Only this file overrides TRL's private
methods.
"""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

import torch
from torch import Tensor
from trl import GRPOTrainer

from rl.core.ranks import WORLD, gather
from rl.core.types import Tokens
from rl.sampling.engine.layers import rope_switch
from rl.sampling.engine.scoring import tree_logprobs, tree_logprobs_and_entropies
from rl.sampling.engine.support import put_on_tree
from rl.sampling.engine.trie import split_by_size
from rl.training.batches import as_many_on_each_rank, backward_in_passes
from rl.training.grpo.frozen import drawn_logprobs
from rl.training.grpo.rollouts import Rollouts

EMPTY_PASS: list[tuple[Tokens, Tokens]] = [((0,), (0,))]
# TRL's names for two metrics.
LOGPROB_GAP = "sampling/sampling_logp_difference/mean"
CLIPPED = "clip_ratio/region_mean"


class StockTrainer(GRPOTrainer):
    """TRL's trainer, which can also take advantages that are not centred, or differ by token."""

    def __init__(self, *, rollouts: Rollouts, **options: Any):
        super().__init__(rollout_func=rollouts.roll_out, **options)
        self.rollouts = rollouts

    def _generate_and_score_completions(self, inputs: Any) -> dict[str, Any]:
        batch = super()._generate_and_score_completions(inputs)  # calls `roll_out`
        method = self.rollouts.settings.train.method
        if method.has_teacher or not method.centred:
            added = torch.zeros(batch["completion_ids"].shape)
            for row, values in enumerate(self.rollouts.added_advantages):
                added[row, : len(values)] = torch.tensor(values)
            batch["advantages"] = batch["advantages"][:, None] + added.to(batch["advantages"])
        return batch

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Tensor:
        """TRL trims a micro-batch's padding from all but the advantages."""
        if (advantages := inputs["advantages"]).ndim > 1:
            inputs = inputs | {"advantages": advantages[:, : inputs["completion_ids"].size(1)]}
        return super()._compute_loss(model, inputs)


class TreeTrainer(StockTrainer):
    def __init__(self, *, batch_tokens: int, rows_per_sample: float, **options: Any):
        """`rows_per_sample` is above 1 where there are filler rows."""
        super().__init__(**options)
        self.keys = self.rollouts.settings.train
        loss, self.batch_tokens, self.updates = self.keys.loss, batch_tokens, self.keys.updates
        self.clips_ratio = loss.clips_ratio and self.importance_sampling_level == "token"
        self.loss_scale = rows_per_sample if loss.normaliser == "rows" else 1.0
        self.rope_switch = rope_switch(self.model.config)
        self.computed = 0  # tokens that training has put through the model
        self._pass: list[int] | None = None  # the rows of the backward pass under way
        if self.ref_model is not None:
            reference = getattr(self.ref_model, "module", self.ref_model)
            put_on_tree(reference, self.model.config._attn_implementation)

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any) -> Tensor:
        """One optimiser step's gradient, in as few passes as the rows that carry signal need."""
        model.train()
        if fresh := self.state.global_step % self.updates == 0:
            self._batch = self._generate_and_score_completions(inputs)
        batch = self._batch
        ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], 1)
        mask = torch.cat([batch["prompt_mask"], batch["completion_mask"]], 1)
        rows = _unpad(ids, mask, batch["completion_ids"].size(1))
        loss_mask = batch.get("tool_mask", batch["completion_mask"]) * batch["completion_mask"]
        passes = self._plan(rows, self._rows_with_signal(batch["advantages"], loss_mask))
        self._scored = torch.full(loss_mask.shape, torch.nan, device=ids.device)

        # 4. The loss of one pass: minus the clipped ratio times the advantage, plus any KL term.
        def loss(chosen: list[int]) -> Tensor:
            self._pass, inside = chosen, torch.zeros_like(loss_mask[:, :1])
            inside[chosen] = 1
            own = self.loss_scale * self._compute_loss(
                model, batch | {"tool_mask": loss_mask * inside}
            )
            if not self.keys.entropy:
                return own
            # TRL's own bonus would be a mean over each pass. Ranks' gradients are averaged.
            share = WORLD / batch["num_items_in_batch"].clamp(min=1)
            return own - self.keys.entropy * share * (self._entropies * loss_mask).sum()

        # 5. The gradient. On return, the trainer clips it and the optimiser updates the weights.
        losses: list[Callable[[], Tensor]] = [partial(loss, chosen) for chosen in passes]
        total = backward_in_passes(self, model, losses + self._forward_kl_passes(model), call)
        self._pass = None
        if fresh:
            # TRL's `num_iterations` would spend a forward pass on what the first update has seen.
            batch.setdefault("old_per_token_logps", self._scored.nan_to_num())
        if self.clips_ratio:
            self._log_clipping(batch["old_per_token_logps"], batch["advantages"], loss_mask)
        if self.beta:
            self._log_kl(batch["ref_per_token_logps"], loss_mask)
        if self.keys.forward_kl:
            self._metrics["train"]["forward_kl"] = [sum(gather(self.forward_kl))]
        if self.use_vllm:
            self._log_gap(batch["sampling_per_token_logps"], loss_mask, fresh)
        return total

    def _forward_kl_passes(self, model: Any) -> list[Callable[[], Tensor]]:
        """The negative log-likelihood of the base's samples, summed over their tokens."""
        if not self.keys.forward_kl:
            return []
        samples = self.rollouts.from_base
        rows = [(each.prompt.tokens, each.tokens) for each in samples]
        own = len(samples), sum(sum(each.loss_mask) for each in samples)
        count, tokens = map(sum, zip(*gather(own), strict=True))
        # Divided as the policy's loss is, so that the weight is that of KL against reward.
        size = count * self.max_completion_length if self.loss_type == "dr_grpo" else tokens
        self.forward_kl = 0.0  # this rank's part of the mean over tokens

        def loss(chosen: list[int]) -> Tensor:
            with self.accelerator.autocast():
                scored = [rows[i] for i in chosen] or EMPTY_PASS
                logps, computed = tree_logprobs(model, scored, self.temperature)
            drawn = [p for i in chosen for p in drawn_logprobs(samples[i])] or [torch.nan]
            gaps = (torch.tensor(drawn).to(logps) - logps).nan_to_num().sum()
            self.computed += computed
            self.forward_kl += gaps.item() / max(tokens, 1)
            return self.keys.forward_kl * WORLD * gaps / max(size, 1)

        return [partial(loss, chosen) for chosen in self._plan(rows, list(range(len(rows))))]

    def _log_clipping(self, old: Tensor, advantages: Tensor, mask: Tensor) -> None:
        """The share of all the batch's tokens. TRL's would be a mean over our passes."""
        ratio, sign = (self._scored - old).exp(), advantages.view(len(old), -1)
        low = (ratio < 1 - self.epsilon_low) & (sign < 0)
        high = (ratio > 1 + self.epsilon_high) & (sign > 0)
        self._metrics["train"][CLIPPED] = [_mean_over_ranks((low | high)[mask.bool()]) or 0.0]

    def _log_kl(self, reference: Tensor, mask: Tensor) -> None:
        """The k3 estimate over all the batch's tokens. TRL's would be a mean over our passes."""
        gaps = (reference - self._scored)[mask.bool()]
        self._metrics["train"]["kl"] = [_mean_over_ranks(gaps.exp() - gaps - 1) or 0.0]

    def _log_gap(self, sampled: Tensor, mask: Tensor, fresh: bool) -> None:
        """The mean over all trained tokens. TRL's is over passes, with an empty one as no gap."""
        gaps = (self._scored - sampled).abs()[mask.bool()]
        gap = _mean_over_ranks(gaps[~gaps.isnan()])
        del self._metrics["train"][LOGPROB_GAP]
        if fresh and gap is not None:
            self._metrics["train"][LOGPROB_GAP] = [gap]

    def _rows_with_signal(self, advantages: Tensor, loss_mask: Tensor) -> list[int]:
        if self.beta or self.keys.entropy or advantages.ndim > 1:
            return loss_mask.any(1).nonzero().flatten().tolist()
        # Equal rewards such as 0.7 leave a rounding error for an advantage, the same in each row.
        groups = advantages.view(-1, self.num_generations)
        varied = (groups != groups[:, :1]).any(1, keepdim=True)
        return ((varied & (groups != 0)).flatten() & loss_mask.any(1)).nonzero().flatten().tolist()

    def _plan(self, rows: list[tuple[Tokens, Tokens]], wanted: list[int]) -> list[list[int]]:
        sequences = {i: rows[i][0] + rows[i][1][:-1] for i in wanted if rows[i][1]}
        return as_many_on_each_rank(split_by_size(sequences, self.batch_tokens, self.rope_switch))

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Tensor, attention_mask: Tensor, logits_to_keep: int, **_: Any
    ) -> tuple[Tensor, Tensor, None]:
        rows = _unpad(input_ids, attention_mask, logits_to_keep)
        passes = self._plan(rows, list(range(len(rows)))) if self._pass is None else [self._pass]
        logps = torch.zeros(len(rows), logits_to_keep, device=input_ids.device)
        self._entropies = torch.zeros_like(logps)
        for chosen in passes:
            # An empty pass still runs, on one token: other ranks wait for its gradient of zero.
            scored = [rows[i] for i in chosen] or EMPTY_PASS
            with self.accelerator.autocast():
                if self.keys.entropy and self._pass is not None:
                    values, entropies, computed = tree_logprobs_and_entropies(
                        model, scored, self.temperature
                    )
                else:
                    values, computed = tree_logprobs(model, scored, self.temperature)
                    entropies = torch.zeros_like(values)
            self.computed += computed * torch.is_grad_enabled()
            if chosen:
                row, column = attention_mask[chosen, -logits_to_keep:].nonzero().T
                at = torch.tensor(chosen).to(row)[row], column
                logps = logps.index_put(at, values)
                self._entropies = self._entropies.index_put(at, entropies)
            else:
                logps = logps + 0 * values
        if self._pass and torch.is_grad_enabled():
            self._scored[self._pass] = logps.detach()[self._pass]
        # Entropy is logged from the sampler, which also sees the rows that are skipped here.
        return logps, torch.zeros_like(logps), None


def _mean_over_ranks(values: Tensor) -> float | None:
    total, count = map(sum, zip(*gather((values.sum().item(), len(values))), strict=True))
    return total / count if count else None


def _unpad(ids: Tensor, mask: Tensor, completion_width: int) -> list[tuple[Tokens, Tokens]]:
    """Each row's prompt and completion."""
    cut = ids.size(1) - completion_width
    return [
        (tuple(row[:cut][real[:cut]].tolist()), tuple(row[cut:][real[cut:]].tolist()))
        for row, real in zip(ids.cpu().numpy(), mask.bool().cpu().numpy(), strict=True)
    ]
