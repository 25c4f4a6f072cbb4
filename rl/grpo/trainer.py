"""One GRPO step, from top to bottom: 1 sample, 2 reward, 3 advantage, 4 loss, 5 update.

`Rollouts.roll_out` takes the first three and `TreeTrainer.training_step` the last two. The loss is
TRL's own, and it always sees the whole batch: rows outside a pass are masked, never cut out, so
every normaliser stays as it is and so does the gradient. Only this file overrides TRL's private
methods.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor
from trl import GRPOTrainer

from rl.backends.local import LocalSampler
from rl.config.recipe import Recipe
from rl.core import Problem, Rollout, Span, Tokens, stable_hash
from rl.engine.layers import rope_switch
from rl.engine.scoring import tree_logprobs
from rl.engine.support import put_on_tree
from rl.engine.trie import split_by_size
from rl.grpo.algorithms import Group, Loss
from rl.grpo.reward import Rewarded, Term, custom_advantages, reward
from rl.grpo.vllm import VllmRollouts
from rl.harness import Graded, Harness
from rl.ranks import RANK, WORLD, gather
from rl.training.batches import as_many_on_each_rank, backward_in_passes, item_at
from rl.training.validation import sampling_mode

T = TypeVar("T")
FILLER = Rollout((Span("prompt", "", (0,)), Span("forced", "", (0,))), "stop")
# TRL's names for two metrics.
LOGPROB_GAP = "sampling/sampling_logp_difference/mean"
CLIPPED = "clip_ratio/region_mean"


@dataclass
class Rollouts:
    recipe: Recipe
    harness: Harness
    sampler: LocalSampler | VllmRollouts
    problems: Sequence[Problem]
    terms: dict[str, Term]
    drawn: int = 0  # groups so far, over all ranks: the position in the cycle of problems
    latest: list[Rewarded] = field(default_factory=list)  # all that this rank drew for the batch

    @property
    def has_spent_budget(self) -> bool:
        return self.drawn >= self.recipe.train.max_groups

    def roll_out(self, placeholders: list[str], trainer: Any) -> dict[str, Any]:
        """TRL's `rollout_func`: this rank's batch, with what its advantages are made from."""
        train, self.latest = self.recipe.train, []
        groups: list[list[Rewarded]] = []
        with nullcontext() if trainer.use_vllm else sampling_mode(trainer):
            for _ in range(train.rounds):
                # 1. Sample a group of responses to each problem, and grade them.
                graded = self._sample_groups()
                # 2. Reward each: correctness, plus the shaping terms.
                drawn = [[reward(each, self.terms) for each in group] for group in graded]
                self.latest += chain.from_iterable(drawn)
                groups += drawn if train.rounds == 1 else _mixed_groups_of_all_ranks(drawn)
                if len(groups) >= train.prompts or self.has_spent_budget:
                    break
        if train.rounds > 1:
            groups = list(_own_share(groups[: train.prompts], train.prompts))
        # 3. Advantages. TRL takes each group's mean off these scores, and with `scale_rewards`
        # divides by its standard deviation. For GRPO that gives (reward - mean) / (std + 1e-4).
        scores = [score for group in groups for score in self._scores(group)]
        rollouts = [_up_to_its_loss(each.graded.rollout) for group in groups for each in group]
        # TRL needs a full batch on each rank. The filler has no loss, and counts no tokens.
        spare = len(placeholders) - len(rollouts)
        rollouts += [FILLER] * spare
        return {
            "prompt_ids": [list(rollout.prompt.tokens) for rollout in rollouts],
            "completion_ids": [list(rollout.tokens) for rollout in rollouts],
            "env_mask": [rollout.loss_mask for rollout in rollouts],
            "logprobs": list(map(_sampling_logprobs, rollouts)) if trainer.use_vllm else None,
            "score": scores + [0.0] * spare,
        }

    def _sample_groups(self) -> list[list[Graded]]:
        """This rank's groups of a round. Problems and streams are alike on any number of ranks."""
        train, seed, size = self.recipe.train, self.recipe.seed, self.recipe.train.samples
        places = range(self.drawn, min(self.drawn + train.prompts, train.max_groups))
        self.drawn = places.stop
        own = _own_share(places, train.prompts)
        # vLLM needs as many rows from each rank, so a short share draws some in vain.
        spare = groups_per_rank(train.prompts) - len(own) if train.rollouts != "local" else 0
        jobs = [
            (item_at(self.problems, seed, at), stable_hash(seed, "train", at, sample))
            for at in [*own, *[places.start] * spare]
            for sample in range(size)
        ]
        batch = self.harness.attempt(jobs)[: len(own) * size]
        return [batch[start : start + size] for start in range(0, len(batch), size)]

    def _scores(self, samples: Sequence[Rewarded]) -> Sequence[float]:
        """The rewards, or an advantage of the algorithm's own, which already sums to zero."""
        train, rewards = self.recipe.train, [each.reward for each in samples]
        group = Group(rewards, [each.graded.verdict.correct for each in samples])
        if train.advantage:
            return custom_advantages(train.advantage, group)
        return train.method.advantage(group, train.pass_k) if train.method.advantage else rewards


class TreeTrainer(GRPOTrainer):
    def __init__(
        self, *, batch_tokens: int, updates: int, loss: Loss, rows_per_sample: float, **options: Any
    ):
        """`rows_per_sample` is above 1 where there are filler rows."""
        super().__init__(**options)
        self.batch_tokens, self.updates, self.clips_ratio = batch_tokens, updates, loss.clips_ratio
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
            self._batch = self._generate_and_score_completions(inputs)  # calls `roll_out`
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
            own = self._compute_loss(model, batch | {"tool_mask": loss_mask * inside})
            return own * self.loss_scale

        # 5. The gradient. On return, the trainer clips it and the optimiser updates the weights.
        total = backward_in_passes(self, model, passes, loss)
        self._pass = None
        if fresh:
            # TRL's `num_iterations` would spend a forward pass on what the first update has seen.
            batch.setdefault("old_per_token_logps", self._scored.nan_to_num())
        if self.clips_ratio:
            self._log_clipping(batch["old_per_token_logps"], batch["advantages"], loss_mask)
        if self.use_vllm:
            self._log_gap(batch["sampling_per_token_logps"], loss_mask, fresh)
        return total

    def _log_clipping(self, old: Tensor, advantages: Tensor, mask: Tensor) -> None:
        """The share of all the batch's tokens. TRL's would be a mean over our passes."""
        ratio, sign = (self._scored - old).exp(), advantages[:, None]
        low = (ratio < 1 - self.epsilon_low) & (sign < 0)
        high = (ratio > 1 + self.epsilon_high) & (sign > 0)
        own = int(((low | high) * mask).sum()), int(mask.sum())
        clipped, tokens = map(sum, zip(*gather(own), strict=True))
        self._metrics["train"][CLIPPED] = [clipped / max(tokens, 1)]

    def _log_gap(self, sampled: Tensor, mask: Tensor, fresh: bool) -> None:
        """The mean over all trained tokens. TRL's is over passes, with an empty one as no gap."""
        gaps = (self._scored - sampled).abs()[mask.bool()]
        sums, counts = zip(*gather((gaps.nansum().item(), int(gaps.isfinite().sum()))), strict=True)
        del self._metrics["train"][LOGPROB_GAP]
        if fresh and sum(counts):
            self._metrics["train"][LOGPROB_GAP] = [sum(sums) / sum(counts)]

    def _rows_with_signal(self, advantages: Tensor, loss_mask: Tensor) -> list[int]:
        if self.beta:
            return loss_mask.any(1).nonzero().flatten().tolist()
        # Equal rewards such as 0.7 leave a rounding error for an advantage, the same in each row.
        groups = advantages.view(-1, self.num_generations)
        varied = (groups != groups[:, :1]).any(1, keepdim=True)
        return (varied & (groups != 0)).flatten().nonzero().flatten().tolist()

    def _plan(self, rows: list[tuple[Tokens, Tokens]], wanted: list[int]) -> list[list[int]]:
        sequences = {i: rows[i][0] + rows[i][1][:-1] for i in wanted if rows[i][1]}
        return as_many_on_each_rank(split_by_size(sequences, self.batch_tokens, self.rope_switch))

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Tensor, attention_mask: Tensor, logits_to_keep: int, **_: Any
    ) -> tuple[Tensor, Tensor, None]:
        rows = _unpad(input_ids, attention_mask, logits_to_keep)
        passes = self._plan(rows, list(range(len(rows)))) if self._pass is None else [self._pass]
        logps = torch.zeros(len(rows), logits_to_keep, device=input_ids.device)
        for chosen in passes:
            # An empty pass still runs, on one token: other ranks wait for its gradient of zero.
            scored = [rows[i] for i in chosen] or [((0,), (0,))]
            with self.accelerator.autocast():
                values, computed = tree_logprobs(model, scored, self.temperature)
            self.computed += computed * torch.is_grad_enabled()
            if chosen:
                row, column = attention_mask[chosen, -logits_to_keep:].nonzero().T
                logps = logps.index_put((torch.tensor(chosen).to(row)[row], column), values)
            else:
                logps = logps + 0 * values
        if self._pass and torch.is_grad_enabled():
            self._scored[self._pass] = logps.detach()[self._pass]
        # Entropy is logged from the sampler, which also sees the rows that are skipped here.
        return logps, torch.zeros_like(logps), None


def groups_per_rank(prompts: int) -> int:
    return -(-prompts // WORLD)


def _own_share(groups: Sequence[T], prompts: int) -> Sequence[T]:
    return groups[RANK * groups_per_rank(prompts) : (RANK + 1) * groups_per_rank(prompts)]


def _mixed_groups_of_all_ranks(groups: list[list[Rewarded]]) -> list[list[Rewarded]]:
    """Dynamic sampling goes by correctness, as shaping would make nearly every group look alive."""
    mixed = [g for g in groups if len({each.graded.verdict.correct for each in g}) > 1]
    return list(chain.from_iterable(gather(mixed)))


def _sampling_logprobs(rollout: Rollout) -> list[float]:
    """One for each token after the prompt. TRL reads NaN as unknown, and corrects nothing there."""
    return [p for span in rollout.spans[1:] for p in span.logprobs or [math.nan] * len(span.tokens)]


def _up_to_its_loss(rollout: Rollout) -> Rollout:
    """What follows the model's last token teaches nothing, and may overrun its context."""
    own = [at for at, span in enumerate(rollout.spans) if span.role == "model" and span.tokens]
    return replace(rollout, spans=rollout.spans[: own[-1] + 1]) if own else FILLER


def _unpad(ids: Tensor, mask: Tensor, completion_width: int) -> list[tuple[Tokens, Tokens]]:
    """Each row's prompt and completion."""
    cut = ids.size(1) - completion_width
    return [
        (tuple(row[:cut][real[:cut]].tolist()), tuple(row[cut:][real[cut:]].tolist()))
        for row, real in zip(ids.cpu().numpy(), mask.bool().cpu().numpy(), strict=True)
    ]
