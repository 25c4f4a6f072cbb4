import numpy as np
import pytest

from rl.backends.loading import load_model
from rl.backends.local import batches_within
from rl.backends.text import Codec
from rl.core import Decoding, Rollout, SampleRequest, ScoreRequest, Span, UserError, stable_hash
from rl.strategies.context import StrategyContext
from rl.strategies.scheduler import run_attempts
from rl.strategies.single import single
from tests.tiny import byte_tokenizer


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


def test_waves_count_a_shared_prompt_once():
    contexts = [(1,) * 10, (2,) * 10] * 4
    assert list(batches_within(contexts, [5] * 8, 30, shared=True)) == [[0, 2, 4, 6], [1, 3, 5, 7]]
    assert [len(batch) for batch in batches_within(contexts, [5] * 8, 30, shared=False)] == [2] * 4


def test_a_batch_of_many_distinct_prompts_is_cut_before_its_prefill_outgrows_the_cache():
    contexts = [(1,) * 20 + (n,) * 5 for n in range(50)]
    assert [len(batch) for batch in batches_within(contexts, [1] * 50, 1600, shared=True)] == [
        21,
        21,
        8,
    ]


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
