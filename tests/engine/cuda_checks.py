"""`test_cuda.py` runs these, under Triton's interpreter or with its compiler."""

from dataclasses import replace
from functools import partial

import pytest
import torch
import triton
from torch._dynamo.testing import CompileCounter
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from rl.core.types import Decoding
from rl.sampling.engine.cuda import attention, decoder, draw, trials
from rl.sampling.engine.draw import draw as plain_draw
from rl.sampling.engine.scheduler import Scheduler, sample_all
from tests.engine.test_sampling import jobs_for, largest_error, never, on_tree, sample, samples
from tests.tiny import tiny_model


@pytest.mark.parametrize(
    "settings", [(0.0, 1.0, 0), (1.0, 1.0, 0), (0.6, 0.95, 0), (1.5, 1.0, 7), (1.0, 0.5, 40)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])  # bf16 has many ties
def test_the_draw_is_the_plain_one(settings, dtype):
    generator = torch.Generator().manual_seed(0)
    logits = (2 * torch.randn(6, 2500, generator=generator)).to(dtype).float()
    logits[:, :1100] = -torch.inf
    points = torch.tensor([0, 0.1, 0.4, 0.7, 0.97, 1 - 2**-53], dtype=torch.float64)
    tokens, logprobs = draw.fused_draw(logits, torch.tensor([settings] * 6), points)
    expected = plain_draw(logits, torch.arange(6), points, Decoding(1, *settings))
    assert tokens.tolist() == expected[0].tolist()
    assert torch.allclose(logprobs, expected[1].float(), atol=1e-4)


@pytest.mark.parametrize(("programs", "window"), [(1, 0), (12, 0), (12, 70)])
def test_attention_over_scattered_pages_is_the_plain_one(programs, window, monkeypatch):
    monkeypatch.setattr(attention, "PROGRAMS", programs)
    torch.manual_seed(0)
    keys, values = torch.randn(2, 300, 2, 24)
    query, (key, value) = torch.randn(2, 6, 24), torch.randn(2, 2, 2, 24)
    table = torch.randperm(300).int()
    spans = torch.tensor([[0, 90, 90, 190], [0, 90, 200, 91]], dtype=torch.int32)
    paths = [table[:190].long(), torch.cat([table[:90], table[200:201]]).long()]
    tips = torch.stack([path[-1] for path in paths])
    found = attention.paged_attention(
        query, key, value, keys, values, table, spans, tips, 0.3, window
    )
    assert torch.equal(keys[tips], key)
    for row, path in enumerate(paths):
        k, v = (x[path[-window:]].repeat_interleave(3, 1) for x in (keys, values))
        weights = (0.3 * torch.einsum("hd,thd->ht", query[row], k)).softmax(1)
        assert torch.allclose(found[row], torch.einsum("ht,thd->hd", weights, v), atol=1e-5)


@pytest.mark.parametrize("family", ["qwen2", "gemma3_text"])
def test_chunks_give_the_samples_of_the_plain_path(family, monkeypatch):
    """With rows that end in a chunk, unequal decodings, padding, and a pool that overflows."""
    monkeypatch.setattr(attention, "PROGRAMS", 1)
    monkeypatch.setattr(decoder.GraphDecoder, "steps", 4)
    monkeypatch.setattr("rl.sampling.engine.scheduler.HEADROOM", 4)
    monkeypatch.setattr("rl.sampling.engine.scheduler.PREFILL_SHARE", 1)
    model, jobs = on_tree(family), jobs_for([(5, 6, 7), (5, 6, 7), (8,), (5, 9)], Decoding(11))
    jobs[1] = replace(jobs[1], decoding=Decoding(3, 0.5))

    def has_ended(tails, stops):
        return tails[:, -1] % 17 == 0

    monkeypatch.setattr(Scheduler, "_expected_growth", lambda self, limit, drawn: 0 * limit + 1)
    scheduler = Scheduler(model, 18, has_ended, has_turns=True)
    scheduler.make_decoder = trials.graph_decoder
    drawn = sample_all(scheduler, jobs)
    assert scheduler.put_back
    assert not scheduler.pool.holders.any()
    assert samples(drawn) == samples(sample(model, jobs, has_ended))
    assert largest_error(tiny_model(family), drawn) < 1e-4


def test_all_layers_share_one_whole_graph(monkeypatch):
    monkeypatch.setattr(attention, "PROGRAMS", 1)
    scheduler, counter = (
        Scheduler(on_tree("qwen2", num_hidden_layers=3), 99, never),
        CompileCounter(),
    )
    scheduler.make_decoder = partial(decoder.GraphDecoder, backend=counter)
    drawn = sample_all(scheduler, jobs_for([(5, 6, 7)], Decoding(3)))
    assert counter.frame_count == 1
    assert largest_error(tiny_model("qwen2", num_hidden_layers=3), drawn) < 1e-4


def test_the_trial_passes_the_kernels_and_fails_a_faulty_one(monkeypatch):
    monkeypatch.setattr(attention, "PROGRAMS", 1)
    monkeypatch.setattr(trials, "TRIAL_DRAWS", 4)
    assert trials.try_decoder(model := on_tree("llama")) is None
    monkeypatch.setattr(decoder, "paged_attention", lambda query, *_: query)
    assert "off by" in trials.try_decoder(model)


@pytest.mark.parametrize("architecture", [80, 90])
def test_each_kernel_compiles(architecture):
    """At Qwen2.5-1.5B's sizes, in bf16."""
    attending = ["*bf16"] * 3 + ["*i32"] * 2 + ["*fp32"] * 2 + ["fp32", "i32"]
    drawing = ["*bf16", "*fp32", "*fp64", "*i64", "*fp32", "i32"]
    for kernel, types, constants, warps in [
        (attention.attend_kernel, attending, attention.block_sizes(12, 2, 128), 4),
        (draw.draw_kernel, drawing, {"BLOCK": draw.WORDS_AT_ONCE}, 8),
    ]:
        signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
        source, target = (
            ASTSource(kernel, signature, constants),
            GPUTarget("cuda", architecture, 32),
        )
        built = triton.compile(source, target=target, options={"num_warps": warps})
        assert built.asm["cubin"]
        assert built.metadata.shared < 99 * 1024  # what any GPU since Ampere gives a block
