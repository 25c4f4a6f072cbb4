"""The rows of one optimiser step, taken out of TRL's padded micro-batches for the token tree."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from rl.core.types import Tokens

Row = tuple[Tokens, Tokens]  # a prompt and its completion

# Keys that we add to TRL's batch, which it shuffles and splits along with its own.
DRAWN = "drawn_logprobs"
POSITION = "position"  # of a row before that shuffle


class StepBatch:
    """`scores` holds each token's log-probability and entropy, shaped (2, rows, tokens).

    Until a row is scored, it has the sampler's log-probabilities. Their negative stands for the
    entropy, of which it is an unbiased estimate.
    """

    def __init__(self, micro_batches: list[dict[str, Any]]):
        self.micro_batches = micro_batches
        self.has_drawn_logprobs = DRAWN in micro_batches[0]
        self.rows: list[Row] = []
        for inputs in micro_batches:
            ids = torch.cat([inputs["prompt_ids"], inputs["completion_ids"]], 1)
            mask = torch.cat([inputs["prompt_mask"], inputs["completion_mask"]], 1)
            self.rows += unpadded(ids, mask, inputs["completion_ids"].size(1))
        width = max(inputs["completion_ids"].size(1) for inputs in micro_batches)
        self.scores = torch.zeros(2, len(self.rows), width, device=ids.device)
        if self.has_drawn_logprobs:
            for inputs, scores in self.micro_batches_of(self.scores):
                drawn = inputs[DRAWN][:, : scores.size(2)]
                scores.copy_(torch.stack([drawn, -drawn]))

    def micro_batches_of(
        self, scores: Tensor, rows: Sequence[int] | None = None
    ) -> Iterator[tuple[dict[str, Any], Tensor]]:
        """Each micro-batch, or each that holds one of `rows`, with its part of `scores`."""
        start = 0
        for inputs in self.micro_batches:
            size, width = inputs["completion_ids"].shape
            if rows is None or any(start <= row < start + size for row in rows):
                yield inputs, scores[:, start : start + size, :width]
            start += size

    def by_signal(self, all_matter: bool) -> tuple[list[int], list[int]]:
        """The rows that have a gradient, and the others that count in the loss's metrics.

        Both are in the order in which they were sampled, so that no shuffle affects the rounding.
        """
        has_loss: list[bool] = []
        has_advantage: list[bool] = []
        positions: list[int] = []
        for inputs in self.micro_batches:
            advantages = inputs["advantages"]
            has_loss += loss_mask(inputs).any(1).tolist()
            has_advantage += advantages.reshape(len(advantages), -1).ne(0).any(1).tolist()
            # A subclass that makes its own batch gives none.
            positions += inputs.get(POSITION, torch.zeros(len(advantages))).tolist()
        with_signal: list[int] = []
        without: list[int] = []
        for row in sorted(range(len(self.rows)), key=positions.__getitem__):
            if has_loss[row]:
                (with_signal if all_matter or has_advantage[row] else without).append(row)
        return with_signal, without


def loss_mask(inputs: dict[str, Any]) -> Tensor:
    return inputs["completion_mask"] * inputs.get("tool_mask", 1)


def unpadded(ids: Tensor, mask: Tensor, completion_width: int) -> list[Row]:
    cut = ids.size(1) - completion_width
    rows = []
    for row, real in zip(ids.cpu().numpy(), mask.bool().cpu().numpy(), strict=True):
        prompt, completion = row[:cut][real[:cut]], row[cut:][real[cut:]]
        if not len(prompt):  # its completion was drawn after a padding token
            prompt = row[cut - 1 : cut]
        rows.append((tuple(prompt.tolist()), tuple(completion.tolist())))
    return rows


def with_scores(scores: Tensor, rows: list[Row], chosen: list[int], values: Tensor) -> Tensor:
    """A copy of `scores` in which the chosen rows' tokens have `values`, which lie end to end."""
    lengths = torch.tensor([len(rows[i][1]) for i in chosen], device=scores.device)
    is_token = torch.arange(scores.size(2), device=scores.device) < lengths[:, None]
    nth, column = is_token.nonzero().T
    scores = scores.clone()
    scores[:, torch.tensor(chosen, device=scores.device)[nth], column] = values
    return scores
