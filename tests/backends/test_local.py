import numpy as np
import pytest

from rl.core.types import (
    Decoding,
    Rollout,
    SampleRequest,
    ScoreRequest,
    Span,
    UserError,
    stable_hash,
)
from rl.sampling.backends.loading import load_model
from rl.sampling.backends.local import LocalSampler
from rl.sampling.backends.text import Codec
from rl.sampling.engine.rows import Job
from rl.sampling.engine.stock import padded_batches
from rl.sampling.engine.support import try_tree
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import run_attempts
from rl.sampling.strategies.single import single
from tests.tiny import byte_tokenizer, tiny_model


@pytest.mark.parametrize(
    ("drawn", "stop", "text", "finish"),
    [
        (" 12\n", "\n", " 12", "stop"),
        ("ab→Q", "→Q", "ab", "stop"),
        ("7</answer>", "</answer>", "7</answer>", "stop"),
        ("7<|endoftext|>", "\n", "7", "stop"),
        ("123", "\n", "123", "length"),
    ],
)
def test_the_stop_rule(drawn, stop, text, finish):
    codec = Codec(byte_tokenizer(), [0])
    tokens = codec.prompt(drawn).tokens
    ends = [codec.has_ended(np.array([tokens[: i + 1]]), [stop])[0] for i in range(len(tokens))]
    assert ends == [False] * (len(tokens) - 1) + [finish == "stop"]
    completion = codec.completion(tokens, (), Decoding(9, stop=(stop,)))
    assert (completion.span.text, completion.span.tokens, completion.finish) == (
        text,
        tokens,
        finish,
    )


def test_the_stock_path_pads_batches_of_one_decoding_within_the_budget():
    jobs = [Job(i, (1,) * 10, Decoding(5 if i < 5 else 20), i) for i in range(7)]
    assert [len(batch) for batch in padded_batches(jobs, 30)] == [2, 2, 1, 1, 1]


def test_longrope_samples_and_scores_each_row_as_if_it_were_alone():
    """Phi-4-mini encodes all positions in another way once the input passes a length."""
    factors = {"short_factor": [1.0] * 4, "long_factor": [9.0] * 4, "rope_theta": 100.0}
    rope = {"rope_type": "longrope", "original_max_position_embeddings": 12, **factors}
    model = tiny_model("phi3", rope_parameters=rope, original_max_position_embeddings=12)
    assert try_tree(model) is None
    tree, stock = (LocalSampler(model, byte_tokenizer(), on_tree) for on_tree in (True, False))
    asked = [SampleRequest((tree.prompt("ab" * n),), Decoding(4), n) for n in (2, 9)]
    alone = [stock.sample([request])[0].span for request in asked]
    scored = [
        ScoreRequest(r.context[0].tokens, s.tokens) for r, s in zip(asked, alone, strict=True)
    ]
    for span, reply, score in zip(alone, tree.sample(asked), tree.score(scored), strict=True):
        assert reply.span.logprobs == pytest.approx(span.logprobs, abs=1e-4)
        assert score == pytest.approx(span.logprobs, abs=1e-4)


def test_the_token_budget_changes_no_sample_and_scores_agree_with_them(adder):
    loaded = load_model(str(adder()), tree=True)
    roomy, tight = loaded.sampler(None), loaded.sampler(30)
    requests = [
        SampleRequest(
            (roomy.prompt(f"{i % 3} + 4 ="),), Decoding(4 + i % 2, stop=("\n",)), stable_hash(i)
        )
        for i in range(30)
    ]
    spans = [completion.span for completion in roomy.sample(requests)]
    assert [c.span.text for c in tight.sample(requests)] == [span.text for span in spans]
    asked = [
        ScoreRequest(r.context[0].tokens, s.tokens) for r, s in zip(requests, spans, strict=True)
    ]
    for span, score in zip(spans, tight.score(asked), strict=True):
        assert score == pytest.approx(span.logprobs, abs=1e-4)


def test_the_scheduler_serves_strategies_of_several_turns_beside_plain_ones(adder):
    def twice(ask):
        first = yield from single(ask)
        context = (*first.spans, Span("forced", "!", (1,)))
        second, score = yield [
            SampleRequest(context, ask.decoding, 8),
            ScoreRequest(ask.prompt.tokens, (1, 2)),
        ]
        assert len(score) == 2
        return Rollout((*context, second.span), second.finish)

    sampler = load_model(str(adder()), tree=True).sampler(None)
    ask = StrategyContext("1 + 2", sampler.prompt("1 + 2 ="), Decoding(2), 7, sampler)
    long, short = run_attempts([twice(ask), single(ask)], sampler)
    assert long.tokens[:2] == short.tokens
    assert (long.loss_mask, long.generated_tokens) == ([1, 1, 0, 1, 1], 4)


def test_a_folder_with_no_model_is_explained(tmp_path):
    with pytest.raises(UserError, match="save_pretrained"):
        load_model(str(tmp_path), tree=True)
