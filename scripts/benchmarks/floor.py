"""The floor: the time of the distinct tokens' weight products, through plain `F.linear`."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F

from rl.sampling.engine import scoring

ROWS = 512  # a batch at which `F.linear` is near its best, whatever shapes the workload has


@contextmanager
def counting_tokens(model: Any) -> Iterator[Counter[str]]:
    """Rows through the body and through the head. With a backward pass, each counts thrice."""
    rows: Counter[str] = Counter()
    chosen_logprobs = scoring.chosen_logprobs

    def count(part: str, tokens: int) -> None:
        rows[part] += tokens * (3 if torch.is_grad_enabled() else 1)

    def scored(head: Any, hidden: torch.Tensor, *rest: Any) -> torch.Tensor:
        count("head", len(hidden))
        return chosen_logprobs(head, hidden, *rest)

    with (
        model.get_input_embeddings().register_forward_pre_hook(
            lambda _, inputs: count("body", inputs[0].numel())
        ),
        model.get_output_embeddings().register_forward_pre_hook(
            lambda _, inputs: count("head", len(inputs[0]) * (inputs[0].dim() == 2))
        ),
        patch.object(scoring, "chosen_logprobs", scored),
    ):
        yield rows


@torch.no_grad()
def floor_seconds(model: Any, rows: Counter[str]) -> float:
    def per_row(part: torch.nn.Module) -> float:
        weights = [m.weight for m in part.modules() if isinstance(m, torch.nn.Linear)]
        inputs = {w.size(1): torch.randn(ROWS, w.size(1)) for w in weights}
        times = []
        for _ in range(3):
            started = time.perf_counter()
            for weight in weights:
                F.linear(inputs[weight.size(1)], weight)
            times.append(time.perf_counter() - started)
        return min(times) / ROWS

    head = model.get_output_embeddings()
    return rows["body"] * per_row(model.base_model) + rows["head"] * per_row(head)
