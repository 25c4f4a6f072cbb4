"""The backend for a latent model: it recurses until it halts, and then writes all cells at once."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from rl.core.types import (
    Chat,
    Completion,
    Decoding,
    SampleRequest,
    ScoreRequest,
    Span,
    Tokens,
    UserError,
)
from rl.methods.latent.grid import Grid
from rl.methods.latent.network import LatentModel
from rl.methods.latent.strategy_keys import LatentDecoding, RecursingSampler
from rl.sampling.engine.draw import draw, uniforms

CELLS_IN_BATCH = 2**14
Thought = tuple[Tensor, int]  # an answer's logits, and the steps taken


class LatentSampler(RecursingSampler):
    can_score = True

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
    def _think(self, asked: Sequence[Tokens], fixed: int | None) -> dict[Tokens, Thought]:
        """Those that halt leave the batch."""
        model, distinct, thought = self.model, list(dict.fromkeys(asked)), {}
        size, most = max(CELLS_IN_BATCH // model.config.cells, 1), fixed or model.config.steps
        for start in range(0, len(distinct), size):
            cells = torch.tensor(distinct[start : start + size], device=model.device)
            state, steps = model.start(len(cells)), 0
            while len(cells):
                step, steps = model.average(cells, state), steps + 1
                ends = (step.halts & (not fixed)) | (steps == most)
                for question, logits in zip(cells[ends].tolist(), step.logits[ends], strict=True):
                    thought[tuple(question)] = logits.cpu(), steps
                cells, state = cells[~ends], step.state[~ends]
        return thought

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]:
        decodings = dict.fromkeys(request.decoding for request in requests)
        alike = {each: [r for r in requests if r.decoding == each] for each in decodings}
        drawn = {each: self._sample_alike(group, each) for each, group in alike.items()}
        return [next(drawn[request.decoding]) for request in requests]

    def _sample_alike(
        self, requests: Sequence[SampleRequest], decoding: Decoding
    ) -> Iterator[Completion]:
        if decoding.max_tokens < self.model.config.answer_cells:  # there is no part of an answer
            yield from [Completion(Span("model", ""), "length")] * len(requests)
            return
        questions = [request.context[0].tokens for request in requests]
        fixed = decoding.steps if isinstance(decoding, LatentDecoding) else None
        thought = self._think(questions, fixed)
        logits = torch.stack([thought[question][0] for question in questions])
        seeds, rows = np.array([r.seed for r in requests], np.uint64), torch.arange(len(requests))
        points = (torch.from_numpy(uniforms(seeds, cell)) for cell in range(logits.size(1)))
        columns = [draw(logits[:, at].clone(), rows, p, decoding)[0] for at, p in enumerate(points)]
        for question, cells in zip(questions, torch.stack(columns, 1).tolist(), strict=True):
            steps = thought[question][1]
            span = Span("model", f"<answer>{self.grid.read(cells)}</answer>", tuple(cells))
            notes = {"steps": steps, "flops": steps * self.flops_in_step}
            yield Completion(span, "stop", notes=notes)

    def score(self, requests: Sequence[ScoreRequest]) -> list[tuple[float, ...]]:
        thought = self._think([r.context for r in requests], None)
        tables = [(thought[r.context][0] / r.temperature).log_softmax(1) for r in requests]
        return [
            tuple(table[range(len(r.tokens)), list(r.tokens)].tolist())
            for table, r in zip(tables, requests, strict=True)
        ]
