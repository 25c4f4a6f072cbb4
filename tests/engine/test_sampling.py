import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from rl.core.types import Decoding, stable_hash
from rl.sampling.engine import branches, kernels, paged
from rl.sampling.engine.draw import draw
from rl.sampling.engine.rows import Job
from rl.sampling.engine.scheduler import Scheduler, sample_all
from rl.sampling.engine.stock import sample_stock, stock_logprobs
from rl.sampling.engine.support import try_tree
from tests.tiny import TREE_FAMILIES, WINDOWED_FAMILIES, tiny_model

DECODINGS = [
    Decoding(2),
    Decoding(2, temperature=0.6),
    Decoding(2, top_p=0.7),
    Decoding(2, top_k=3),
    Decoding(2, temperature=1.5, top_p=0.9, top_k=6),
]


def jobs_for(contexts, decoding):
    return [Job(i, context, decoding, stable_hash(i)) for i, context in enumerate(contexts)]


def never(tokens, stops):
    return np.zeros(len(tokens), bool)


def sometimes(tokens, stops):
    return tokens[:, -1] % 9 == 0


def sample(model, jobs, has_ended, pages=100_000):
    return sample_all(Scheduler(model, pages, has_ended), jobs)


def largest_error(plain, jobs):
    """Of the jobs' log-probabilities, against a plain pass over each."""
    with torch.no_grad():
        return max(
            float(
                (
                    stock_logprobs(plain, [(j.context, j.tokens)], j.decoding.temperature)[0]
                    - torch.tensor(j.logprobs)
                )
                .abs()
                .max()
            )
            for j in jobs
        )


def on_tree(family, **changes):
    model = tiny_model(family, **changes)
    assert try_tree(model) is None
    return model


def samples(jobs):
    return [job.tokens for job in jobs]


def exact_distribution(logits, decoding):
    logits = TemperatureLogitsWarper(float(decoding.temperature))(None, logits)
    if decoding.top_k:
        logits = TopKLogitsWarper(decoding.top_k)(None, logits)
    return TopPLogitsWarper(decoding.top_p)(None, logits).softmax(-1)[0].detach()


@pytest.mark.parametrize("family", TREE_FAMILIES)
@pytest.mark.parametrize("decoding", DECODINGS)
def test_frequencies_match_the_exact_distribution(family, decoding):
    """Five standard errors on about 2,000 cells: one false alarm in a thousand sets of seeds."""
    plain, context, n = tiny_model(family, vocab_size=10), (3, 1, 4), 40_000
    scheduler = Scheduler(on_tree(family, vocab_size=10), 100_000, never)
    counts = Counter(samples(sample_all(scheduler, jobs_for([context] * n, decoding))))

    def after(*tokens):
        return exact_distribution(plain(torch.tensor([context + tokens])).logits[:, -1], decoding)

    first, second = after(), [after(a) for a in range(10)]
    for a, b in itertools.product(range(10), repeat=2):
        p = float(first[a] * second[a][b])
        slack = 5 * (n * p * (1 - p)) ** 0.5 + 3 * (p > 0)
        assert abs(counts[a, b] - n * p) <= slack
    assert scheduler.computed <= len(context) + 10


@pytest.mark.parametrize("top_p", [0.05, 0.5, 0.99, 1.0])
def test_evenly_spaced_draws_trace_a_large_vocabulary_exactly(top_p):
    logits = torch.randn(1, 3000, generator=torch.Generator().manual_seed(0))
    decoding, n = Decoding(1, top_p=top_p), 50_000
    points = (torch.arange(n, dtype=torch.float64) + 0.5) / n
    token, logprob = draw(logits.clone(), torch.zeros(n, dtype=torch.long), points, decoding)
    exact = exact_distribution(logits, decoding)
    assert (token.bincount(minlength=3000) - n * exact).abs().max() < 1.1
    assert torch.allclose(logprob, exact[token].log(), atol=1e-4)


def test_the_ends_of_the_unit_interval_draw_possible_tokens():
    logits = torch.full((1, 600), -torch.inf)
    logits[0, [300, 310]] = 0
    points = torch.tensor([0, 1 - 2**-53], dtype=torch.float64)
    assert draw(logits, torch.tensor([0, 0]), points, Decoding(1))[0].tolist() == [300, 310]


@pytest.mark.parametrize("family", [*TREE_FAMILIES, *WINDOWED_FAMILIES])
@pytest.mark.parametrize(
    "reading", ["in place", "shared prompts", "unfused", "blocks, as on a GPU"]
)
def test_branches_that_fork_and_retire_keep_their_own_history(family, reading, monkeypatch):
    if reading != "in place":
        monkeypatch.setattr(branches, "WORTH_SHARING", 12)
    if reading == "unfused":
        monkeypatch.setattr(kernels, "_fused_attention", None)
    if reading == "blocks, as on a GPU":
        monkeypatch.setattr(paged, "has_sparse_kernels", lambda _: False)
        monkeypatch.setitem(paged.BLOCK_NODES, "cpu", 5)
    contexts = [(5, 6, 7, 8), (5, 6), (5, 6, 9, 9, 9, 2, 4, 4, 3), (1,)] * 12
    jobs, plain = jobs_for(contexts, Decoding(25, temperature=0.5)), tiny_model(family)
    drawn = sample(on_tree(family), jobs, sometimes)
    assert len({len(tokens) for tokens in samples(drawn)}) > 5
    assert largest_error(plain, drawn) < 1e-4
    assert samples(sample_stock(plain, jobs, sometimes)) == samples(drawn)


def test_a_sample_does_not_depend_on_its_batch_or_on_packed_weights(monkeypatch):
    monkeypatch.setattr(kernels, "SMALL_WEIGHT", 0)
    model, jobs = on_tree("llama"), jobs_for([(5, 6, 7), (8,)] * 6, Decoding(8))
    together = samples(sample(model, jobs, sometimes))
    with kernels.packed_weights(model):
        assert [sample(model, [job], sometimes)[0].tokens for job in jobs] == together
    assert len(set(together)) > 6


def test_greedy_is_what_generate_gives():
    model = on_tree("qwen3")
    expected = model.generate(torch.tensor([[4, 5, 6]]), max_new_tokens=12, eos_token_id=None)
    (drawn,) = sample(model, jobs_for([(4, 5, 6)], Decoding(12, temperature=0)), never)
    assert list(drawn.tokens) == expected[0, 3:].tolist()
