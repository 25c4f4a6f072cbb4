"""The backend for a latent model: it recurses until it halts, and then writes all cells at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from rl.core import (
    Chat,
    Completion,
    Decoding,
    Sampler,
    SampleRequest,
    ScoreRequest,
    Span,
    Tokens,
    UserError,
)
from rl.engine.draw import draw, uniforms
from rl.latent.grid import Grid
from rl.latent.network import LatentModel

CELLS_IN_BATCH = 2**14


class LatentSampler(Sampler):
    can_score = can_recurse = True

    def __init__(self, model: LatentModel, grid: Grid):
        self.model, self.grid = model, grid
        self.parameters = sum(weight.numel() for weight in model.average.parameters())

    def prompt(self, content: str | Chat) -> Span:
        if not isinstance(content, str):
            raise UserError("A latent model reads no chat. Use another prompt.style.")
        return Span("prompt", content, self.grid.question(content))

    def forced(self, text: str) -> Span:
        raise UserError(
            "A latent model writes its whole answer at once, and cannot go on from a text. "
            "Use the strategy single or vote, and set its budget with strategy.steps."
        )

    @cached_property
    def flops_in_step(self) -> int:
        cells = torch.zeros(1, self.model.config.cells, dtype=torch.long, device=self.model.device)
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as count:
            self.model.average(cells, self.model.start(1))
        return count.get_total_flops()

    @torch.no_grad()
    def _think(
        self, questions: Sequence[Tokens], fixed: int | None
    ) -> Iterator[tuple[Tokens, Tensor, int]]:
        """Each with its answer's logits and the steps taken. Those that halt leave the batch."""
        model, distinct = self.model, list(dict.fromkeys(questions))
        size, most = max(CELLS_IN_BATCH // model.config.cells, 1), fixed or model.config.steps
        for start in range(0, len(distinct), size):
            cells = torch.tensor(distinct[start : start + size], device=model.device)
            state, steps = model.start(len(cells)), 0
            while len(cells):
                step, steps = model.average(cells, state), steps + 1
                ends = (step.halts & (not fixed)) | (steps == most)
                for question, logits in zip(cells[ends].tolist(), step.logits[ends], strict=True):
                    yield tuple(question), logits.cpu(), steps
                cells, state = cells[~ends], step.state[~ends]

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]:
        alike: dict[Decoding, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            alike[request.decoding].append(index)
        replies: dict[int, Completion] = {}
        for decoding, indices in alike.items():
            completions = self._sample_alike([requests[i] for i in indices], decoding)
            replies |= zip(indices, completions, strict=True)
        return [replies[index] for index in range(len(requests))]

    def _sample_alike(
        self, requests: Sequence[SampleRequest], decoding: Decoding
    ) -> Iterator[Completion]:
        if decoding.max_tokens < self.model.config.answer_cells:  # there is no part of an answer
            yield from [Completion(Span("model", ""), "length")] * len(requests)
            return
        questions = [request.context[0].tokens for request in requests]
        thought = {
            q: (logits, steps) for q, logits, steps in self._think(questions, decoding.steps)
        }
        logits = torch.stack([thought[question][0] for question in questions])
        seeds, rows = np.array([r.seed for r in requests], np.uint64), torch.arange(len(requests))
        columns = [
            draw(logits[:, cell].clone(), rows, torch.from_numpy(uniforms(seeds, cell)), decoding)[
                0
            ]
            for cell in range(logits.size(1))
        ]
        for question, cells in zip(questions, torch.stack(columns, 1).tolist(), strict=True):
            steps = thought[question][1]
            span = Span("model", f"<answer>{self.grid.read(cells)}</answer>", tuple(cells))
            yield Completion(
                span, "stop", notes={"steps": steps, "flops": steps * self.flops_in_step}
            )

    def score(self, requests: Sequence[ScoreRequest]) -> list[tuple[float, ...]]:
        logits = {q: each for q, each, _ in self._think([r.context for r in requests], None)}
        tables = [(logits[r.context] / r.temperature).log_softmax(1) for r in requests]
        return [
            tuple(table[range(len(r.tokens)), list(r.tokens)].tolist())
            for table, r in zip(tables, requests, strict=True)
        ]
