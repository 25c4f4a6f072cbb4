import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rl.sampling.engine import attention, head, kernels
from rl.sampling.engine.scoring import tree_logprobs
from rl.sampling.engine.stock import stock_logprobs
from rl.sampling.engine.support import try_tree
from rl.sampling.engine.trie import build_trie, split_by_size
from tests.tiny import TREE_FAMILIES, WINDOWED_FAMILIES, tiny_model

SEQUENCES = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6).map(tuple), min_size=1)


def branching_rows(longest):
    """Shared heads, repeated rows, and rows that are prefixes of others."""
    rng = random.Random(0)

    def tokens(most):
        return tuple(rng.choices(range(1, 4), k=rng.randint(1, most)))

    contexts = [(9, 8, 7, *tokens(6)) for _ in range(3)] + [(200,)]
    rows = [(context, (*tokens(longest), 256)) for context in contexts for _ in range(4)]
    return [*rows, rows[0], (rows[1][0], rows[1][1][:1])]


def logprobs_and_gradient(logprobs_of, model, rows):
    model.zero_grad()
    logprobs, _ = logprobs_of(model, rows, 0.7)
    (logprobs * torch.linspace(-1, 1, len(logprobs))).sum().backward()
    return logprobs.detach(), torch.cat([p.grad.flatten() for p in model.parameters()])


def assert_tree_is_exact(model, rows):
    plain, plain_gradient = logprobs_and_gradient(stock_logprobs, model, rows)
    assert try_tree(model) is None
    logprobs, gradient = logprobs_and_gradient(tree_logprobs, model, rows)
    assert (logprobs - plain).abs().max() < 1e-4
    assert (gradient - plain_gradient).norm() < 1e-4 * plain_gradient.norm()


@settings(derandomize=True, deadline=None)
@given(SEQUENCES)
def test_the_trie_has_one_node_for_each_prefix_and_knows_its_ancestors(sequences):
    trie = build_trie(sequences)
    assert len(trie) == len({s[: i + 1] for s in sequences for i in range(len(s))})
    for sequence, path in zip(sequences, trie.paths, strict=True):
        assert tuple(trie.token[path]) == sequence
        assert list(trie.depth[path]) == list(range(len(sequence)))
        assert [j for j in range(path[-1] + 1) if path[-1] < trie.end[j]] == list(path)


@settings(derandomize=True, deadline=None)
@given(SEQUENCES, st.integers(6, 20))
def test_splitting_keeps_every_sequence_and_the_budget(sequences, budget):
    groups = split_by_size(dict(enumerate(sequences)), budget)
    assert sorted(i for group in groups for i in group) == list(range(len(sequences)))
    assert all(len(build_trie([sequences[i] for i in group])) <= budget for group in groups)


@pytest.mark.parametrize("family", [*TREE_FAMILIES, *WINDOWED_FAMILIES])
@pytest.mark.parametrize(("longest", "block"), [(5, 256), (60, 16)])
def test_logprobs_and_gradient_match_a_plain_pass(family, longest, block, monkeypatch):
    monkeypatch.setitem(attention.BLOCK_NODES, "cpu", block)
    assert_tree_is_exact(tiny_model(family), branching_rows(longest))


def test_fast_kernels_and_a_chunked_head_with_a_bias_are_exact(monkeypatch):
    monkeypatch.setattr(kernels, "SMALL_WEIGHT", 0)
    monkeypatch.setitem(head.CHUNK_LOGITS, "cpu", 1)
    model = tiny_model("qwen2", vocab_size=1300)
    model.lm_head.bias = torch.nn.Parameter(torch.randn(1300))
    assert_tree_is_exact(model, [*branching_rows(5), ((1, 2), (511, 512, 1299))])


def test_activation_checkpointing_is_exact():
    model = tiny_model("llama").train()
    model.activation_checkpointing_enable()
    assert_tree_is_exact(model, branching_rows(5))


def test_entropies_and_their_gradient_over_slices_of_the_vocabulary(monkeypatch):
    monkeypatch.setitem(head.CHUNK_LOGITS, "cpu", 1)
    torch.manual_seed(0)
    layer, hidden = torch.nn.Linear(8, 1500), (4 * torch.randn(3, 8)).requires_grad_()
    node, token, mix = torch.tensor([0, 2, 2, 1]), torch.tensor([5, 700, 1499, 5]), torch.randn(8)
    ours = head.chosen_logprobs(layer, hidden, node, token, 0.7, with_entropy=True)
    plain = torch.distributions.Categorical(logits=layer(hidden)[node] / 0.7)
    expected = torch.cat([plain.log_prob(token), plain.entropy()])
    assert torch.allclose(ours, expected, atol=1e-4)
    found, wanted = (torch.autograd.grad(x @ mix, (hidden, layer.weight)) for x in (ours, expected))
    assert all(torch.allclose(a, b, atol=1e-4) for a, b in zip(found, wanted, strict=True))
