import pytest
import torch

from rl.sampling.engine.stock import stock_logprobs
from rl.sampling.engine.support import try_tree
from tests.tiny import tiny_model


@pytest.mark.parametrize(
    ("family", "changes", "reason"),
    [
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, "conv layers"),
        ("bloom", {}, "attention cannot be replaced"),
        ("granite", {"logits_scaling": 4.0}, "off by"),  # only the probe can see this one
    ],
)
def test_a_model_that_does_not_fit_is_named_and_left_as_it_was(family, changes, reason):
    model, ids = tiny_model(family, **changes), torch.arange(1, 12)[None]
    before = model(ids).logits
    assert reason in try_tree(model)
    assert torch.equal(model(ids).logits, before)


def test_a_model_on_the_tree_still_honours_padding_in_ordinary_calls():
    model = tiny_model("llama")
    inputs = {
        "input_ids": torch.tensor([[7, 7, 1, 2]]),
        "attention_mask": torch.tensor([[0, 0, 1, 1]]),
    }
    before = model(**inputs).logits[:, 2:]
    assert try_tree(model) is None
    assert torch.allclose(model(**inputs).logits[:, 2:], before, atol=1e-5)


@pytest.mark.parametrize(("spoiled", "fits"), [({5}, True), (range(99), False)])
def test_a_gap_counts_only_if_other_tokens_show_it_too(spoiled, fits, monkeypatch):
    def rounded(model, rows, temperature):
        values, count = stock_logprobs(model, rows, temperature)
        return values + 0.002 * (rows[0][0][0] in spoiled), count

    monkeypatch.setattr("rl.sampling.engine.support.stock_logprobs", rounded)
    assert (try_tree(tiny_model("llama")) is None) == fits
