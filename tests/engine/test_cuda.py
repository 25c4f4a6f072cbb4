"""The tuned path, as far as a CPU can take it. Triton picks its interpreter when it is imported,
so the kernels' tests are in `cuda_checks.py`, and run in processes of their own."""

import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from rl.sampling.engine.attention import FLEX_TREE
from rl.sampling.engine.cuda import flex, trials
from rl.sampling.engine.scoring import tree_logprobs
from rl.sampling.engine.stock import stock_logprobs
from rl.sampling.engine.trie import build_trie
from tests.engine.test_sampling import on_tree
from tests.engine.test_scoring import branching_rows
from tests.tiny import tiny_model


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is for Linux alone")
@pytest.mark.parametrize(
    ("interpret", "chosen"),
    [pytest.param("1", "not compiles", marks=pytest.mark.slow), ("0", "compiles")],
)
def test_the_kernels(interpret, chosen, tmp_path):
    checks = Path(__file__).with_name("cuda_checks.py")
    environment = os.environ | {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", str(checks), "-k", chosen]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("window", [None, 3, 40])
def test_the_flex_mask_skips_and_trusts_only_the_blocks_that_it_may(window, monkeypatch):
    monkeypatch.setattr(flex, "BLOCK", 8)
    trie = build_trie([context + tokens for context, tokens in branching_rows(60)])
    mask, size = flex.trie_mask(trie, window, torch.device("cpu")), -(-len(trie) // 8)
    visible = np.eye(8 * size, dtype=bool)
    for path in trie.paths:
        for depth, node in enumerate(path):
            visible[node, path[: depth + 1][-(window or 0) :]] = True
    nodes = torch.arange(8 * size)
    assert np.array_equal(mask.mask_mod(0, 0, nodes[:, None], nodes), visible)
    blocks, listed = visible.reshape(size, 8, size, 8), mask.to_dense()[0, 0].bool().numpy()
    assert listed[blocks.any((1, 3))].all()
    assert listed.mean() < 0.25
    for row, count in enumerate(mask.full_kv_num_blocks[0, 0]):
        assert blocks[row][:, mask.full_kv_indices[0, 0, row, :count].numpy()].all()
    assert bool(mask.full_kv_num_blocks.any()) == (window != 3)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@torch.no_grad()
def test_one_flex_mask_gives_the_logprobs_of_a_plain_pass():
    model, rows = on_tree("gemma3_text"), branching_rows(30)
    model.set_attn_implementation(FLEX_TREE)
    plain, _ = stock_logprobs(tiny_model("gemma3_text"), rows, 0.7)
    assert (tree_logprobs(model, rows, 0.7)[0] - plain).abs().max() < 1e-4


@pytest.fixture
def compiled_flex(monkeypatch):
    """Attends as on a GPU, with Dynamo alone. Returns whether the call needed a compilation."""
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    kernel = flex._kernel.__wrapped__(is_cuda=True)
    monkeypatch.setattr(flex, "_kernel", lambda is_cuda: kernel)

    def attend(nodes, heads=12):
        mask = flex.trie_mask(build_trie([tuple(range(nodes))]), None, torch.device("cpu"))
        q, k, v = (torch.zeros(1, nodes, n, 128).transpose(1, 2) for n in (heads, 2, 2))
        before = len(graphs)
        assert flex.attend_under(mask, q, k, v, 0.1).shape == q.shape
        return len(graphs) > before

    yield attend
    torch.compiler.reset()


def test_flex_attention_compiles_once_for_passes_of_any_size(compiled_flex):
    sizes = 217, 1, 128, 256, 384, 400, 512
    assert [nodes for nodes in sizes if compiled_flex(nodes)] == [217]


def test_flex_attention_stays_compiled_past_torchs_own_limit(compiled_flex):
    with torch._dynamo.config.patch(recompile_limit=1):
        assert compiled_flex(5, heads=2) and compiled_flex(5, heads=4)


def test_flex_attention_that_fails_its_trial_is_named_and_not_used(monkeypatch):
    model = on_tree("llama")
    monkeypatch.setattr(flex, "attend_under", lambda mask, q, k, v, scale: q)
    assert "off by" in trials.try_flex(model)
    assert model.config._attn_implementation != FLEX_TREE
