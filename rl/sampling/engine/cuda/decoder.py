"""Decoding as a CUDA graph that is replayed for several tokens, with nothing sent to the host."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import triton
from torch import Tensor
from transformers import GradientCheckpointingLayer

from rl.core.types import Decoding
from rl.sampling.engine.attention import packed_inputs
from rl.sampling.engine.branches import Branches
from rl.sampling.engine.cuda.attention import paged_attention
from rl.sampling.engine.cuda.draw import fused_draw
from rl.sampling.engine.layers import attention_windows, head_of
from rl.sampling.engine.pool import Pool
from rl.sampling.engine.scheduler import Chunk

STEPS = 16  # a sample that ends in a chunk wastes the rest of it
ROWS_APART = 64  # graphs are made for powers of two up to this, and for its multiples beyond


@cache
def _compiled(forward: Callable[..., Any], backend: str) -> Callable[..., Any]:
    """All layers of a class share one compiled graph, as their weights and pages are its inputs."""
    return torch.compile(forward, backend=backend, dynamic=True)


def _attend(
    state: tuple[Tensor, Tensor, Tensor], module: Any, q: Tensor, k: Tensor, v: Tensor, scale: float
) -> Tensor:
    """It finds the pages on the module: to look at a layer's number would compile each one anew."""
    query, key, value = (x[0].transpose(0, 1) for x in (q, k, v))
    keys, values, window = module.pages
    output = paged_attention(query, key, value, keys, values, *state, scale, window)
    return output.transpose(0, 1)[None]


class GraphDecoder:
    """Its graphs read the weights and the pool in place, so it lasts no longer than the pool."""

    steps = STEPS

    def __init__(self, model: Any, pool: Pool, backend: str | None = "inductor"):
        self.model, self.pool, self.backend = model, pool, backend
        self._state: dict[str, Tensor] = {}
        self._replays: dict[int, Callable[[], None]] = {}  # by number of rows
        self._memory = torch.cuda.graph_pool_handle() if model.device.type == "cuda" else None

    def _upload(self, arrays: dict[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            new = torch.from_numpy(array)
            if name not in self._state or len(self._state[name]) < len(new):
                shape = (triton.next_power_of_2(len(new)), *new.shape[1:])
                self._state[name] = new.new_zeros(shape, device=self.model.device)
                self._replays.clear()  # they hold the old address
            self._state[name][: len(new)] = new

    @contextmanager
    def _layers(self) -> Iterator[None]:
        """Compiled, and with their pages at hand. A captured graph needs neither any more."""
        windows = attention_windows(self.model.config)
        with ExitStack() as patches:
            for module in self.model.base_model.modules():
                if (index := getattr(module, "layer_idx", None)) in self.pool.layers:
                    pages = *self.pool.layers[index], windows[index] or 0
                    patches.enter_context(patch.object(module, "pages", pages, create=True))
                if self.backend and isinstance(module, GradientCheckpointingLayer):
                    forward = partial(_compiled(type(module).forward, self.backend), module)
                    patches.enter_context(patch.object(module, "forward", forward))
            yield

    def _step(self, rows: int) -> None:
        own = {name: each[:rows] for name, each in self._state.items()}
        table, spans, step = self._state["table"], own["spans"], self._state["step"]
        position = spans[:, 3] - 1
        tips = table[spans[:, 2] + position - spans[:, 1]].long()
        attend = partial(_attend, (table, spans, tips))
        inputs = packed_inputs(own["token"], position.long(), attend, self.model.device)
        with self._layers():
            hidden = self.model.base_model(**inputs).last_hidden_state[0]
        uniform = own["uniforms"].index_select(1, step)[:, 0]
        token, logprob = fused_draw(head_of(self.model)(hidden), own["settings"], uniform)
        own["tokens"].index_copy_(1, step, token[:, None])
        own["logprobs"].index_copy_(1, step, logprob[:, None])
        step += 1
        # A row at its limit stays where it is, as the model may have no later position.
        goes_on = step < own["left"]
        own["token"].copy_(torch.where(goes_on, token, own["token"]))
        spans[:, 3] += goes_on

    def _capture(self, rows: int) -> Callable[[], None]:
        if self._memory is None:  # under Triton's interpreter
            return partial(self._step, rows)
        before = {name: each.clone() for name, each in self._state.items()}
        graph, is_cast = torch.cuda.CUDAGraph(), torch.is_autocast_enabled("cuda")
        # A cast that autocast has cached would be freed under the graph.
        with torch.autocast("cuda", torch.bfloat16, is_cast, cache_enabled=False):
            self._step(rows)  # compiles, and writes the pages that the first replay writes again
            with torch.cuda.graph(graph, self._memory, capture_error_mode="thread_local"):
                self._step(rows)
        for name, each in before.items():
            self._state[name].copy_(each)
        return graph.replay

    def launch(
        self,
        branches: Branches,
        left: np.ndarray,
        uniforms: np.ndarray,
        decodings: Sequence[Decoding],
    ) -> Chunk:
        """Starts to draw `steps` tokens for each row, or the `left` that it may still draw."""
        count, lengths = len(branches), branches.prompt_lengths
        rows = max(triton.next_power_of_2(count), 2)
        rows = rows if rows <= ROWS_APART else triton.cdiv(count, ROWS_APART) * ROWS_APART
        held = branches.count + self.steps - 1
        own = branches.own[np.arange(branches.own.shape[1]) < held[:, None]]
        # Rows that only fill the graph have one token, on the pool's spare page.
        table = np.concatenate([[self.pool.spare_page], *branches.prompts, own]).astype(np.int32)
        spans = np.tile(np.array([0, 0, 0, 1], np.int32), (rows, 1))
        spans[:count, 0] = (1 + lengths.cumsum() - lengths)[branches.prompt]
        spans[:count, 1] = lengths[branches.prompt]
        spans[:count, 2] = 1 + lengths.sum() + held.cumsum() - held
        spans[:count, 3] = branches.position + 1
        settings = [(each.temperature, each.top_p, each.top_k) for each in decodings]
        by_row = {
            "token": branches.token,
            "left": left,
            "uniforms": uniforms,
            "settings": np.array(settings, np.float32),
            "tokens": np.zeros(uniforms.shape, np.int64),
            "logprobs": np.zeros(uniforms.shape, np.float32),
        }
        filled = {
            name: np.concatenate([each, np.zeros((rows - count, *each.shape[1:]), each.dtype)])
            for name, each in by_row.items()
        }
        self._upload({"table": table, "spans": spans, "step": np.zeros(1, np.int64), **filled})
        if rows not in self._replays:
            self._replays[rows] = self._capture(rows)
        steps = min(self.steps, int(left.max()))
        for _ in range(steps):
            self._replays[rows]()

        def wait() -> tuple[np.ndarray, np.ndarray]:
            tokens, logprobs = (
                self._state[name][:count, :steps] for name in ("tokens", "logprobs")
            )
            return tokens.cpu().numpy(), logprobs.cpu().numpy()

        return wait
