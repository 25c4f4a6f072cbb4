"""TRL's real trainer in server mode, with a mock of its client, as `vllm serve` needs NCCL.

The mock has its own copy of the model, so a gap near 0 shows that the weights reach it.
`tests/vllm_on_cpu` tests the colocated mode on a real vLLM.
"""

import itertools
import time
from unittest import mock

import pytest
from transformers import AutoConfig
from trl.generation import vllm_generation
from trl.generation.vllm_client import VLLMClient

from rl.core.store.files import read_rows
from rl.core.types import Decoding, SampleRequest, Span, UserError
from rl.sampling.backends import choose
from rl.sampling.backends.loading import load_model
from rl.study.recipes.load import load_recipe
from rl.training.grpo import vllm as rollouts
from tests.running import train_recipe

COLOCATE = ["train.rollouts=vllm-colocate"]
SERVER = ["train.rollouts=vllm-server", "vllm.url=http://127.0.0.1:9"]  # never connected to


@pytest.fixture
def client(monkeypatch, adder):
    sampler, seeds = load_model(str(adder()), tree=True).sampler(None), itertools.count()

    def generate(prompts, n, max_tokens, temperature, generation_kwargs, **others):
        assert len(prompts) == len(set(map(tuple, prompts))) <= rollouts.SERVER_PROMPTS
        decoding = Decoding(max_tokens, temperature, stop=tuple(generation_kwargs["stop"]))
        requests = []
        for ids in prompts:
            context = (Span("prompt", "", tuple(ids)),)
            requests += [SampleRequest(context, decoding, next(seeds)) for _ in range(n)]
        spans = [reply.span for reply in sampler.sample(requests)]
        return {
            "prompt_ids": prompts,
            "completion_ids": [list(span.tokens) for span in spans],
            "logprobs": [[[logprob] for logprob in span.logprobs] for span in spans],
        }

    def load_weights(metadata, weights):
        for name, weight in weights:
            sampler.model.get_parameter(name).data.copy_(weight)

    kind = mock.create_autospec(VLLMClient)
    client = kind.return_value
    client.generate.side_effect = generate
    client.update_named_params.side_effect = load_weights
    client.get_server_info.return_value = {"model_config": {"logprobs_mode": "processed_logprobs"}}
    monkeypatch.setattr(vllm_generation, "VLLMClient", kind)
    monkeypatch.setattr(
        vllm_generation, "is_vllm_available", lambda min_version="0": min_version <= "0.30.0"
    )
    monkeypatch.setattr(choose, "find_spec", lambda name: True)
    monkeypatch.setattr(rollouts, "SERVER_PROMPTS", 3)
    return client


def train(recipe, *words):
    return list(read_rows(train_recipe(load_recipe(recipe, words)).metrics))


def test_the_server_samples_from_the_weights_being_trained(client, tiny_recipe):
    rows = train(tiny_recipe, *SERVER)
    assert any(row["grad_norm"] > 0 for row in rows[:-1])
    assert max(row["logprob_gap"] for row in rows if row["grad_norm"]) < 1e-4
    assert all(row["truncated"] < 0.5 and row["entropy"] > 0 for row in rows)
    assert all(0 <= row["tokens_saved"] <= 0.5 for row in rows)  # none of sampling's half


def test_the_text_part_of_a_checkpoint_is_sent_under_the_whole_models_names(tmp_path):
    whole = AutoConfig.for_model("qwen3_5")
    whole.save_pretrained(tmp_path)
    for config, prefix in [(whole.text_config, "model.language_model."), (whole, "model.")]:
        assert rollouts._text_prefix(mock.Mock(name_or_path=tmp_path, config=config)) == prefix


@pytest.mark.parametrize("given", ["model.norm.weight", "model.language_model.norm.weight"])
def test_a_weights_name_gets_the_prefix_once(given):
    generation = mock.Mock(_iter_named_params=lambda: [(given, 1), ("lm_head.weight", 2)])
    rollouts.VllmRollouts.attach(mock.Mock(prefix="model.language_model."), generation)
    sent = dict(generation._iter_named_params())
    assert sent == {"model.language_model.norm.weight": 1, "lm_head.weight": 2}


def test_a_server_that_takes_adapters_gets_merged_weights_all_the_same(client, tiny_recipe):
    client.get_server_info.return_value |= {
        "lora_config": {"max_lora_rank": 8, "max_loras": 2},
        "parallel_config": {"data_parallel_size": 1},
    }
    rows = train(tiny_recipe, *SERVER, "train.lora=4", "train.lr=0.01")
    assert client.update_named_params.call_count == len(rows)
    assert max(row["logprob_gap"] for row in rows if row["grad_norm"]) < 1e-4


def test_the_gap_is_a_mean_over_the_trained_tokens(client, tiny_recipe):
    honest = client.generate.side_effect

    def biased(**options):
        reply = honest(**options)
        rows = [[[None], *([top[0] - 0.25] for top in row[1:])] for row in reply["logprobs"]]
        return reply | {"logprobs": rows}

    client.generate.side_effect = biased
    rows = train(tiny_recipe, *SERVER, "train.batch_tokens=16")
    gaps = [row["logprob_gap"] for row in rows if row["grad_norm"]]
    assert gaps
    assert gaps == pytest.approx([0.25] * len(gaps), abs=1e-4)


def test_a_wait_has_a_deadline_and_names_the_peer(client, tiny_recipe):
    client.generate.side_effect = lambda **options: time.sleep(60)
    with pytest.raises(UserError, match=r"server at http://127\.0\.0\.1:9 did not sample .* 3 s"):
        train(tiny_recipe, *SERVER, "vllm.timeout=3")


def test_a_lost_server_is_named(client, tiny_recipe):
    client.update_named_params.side_effect = Exception("Request failed: 500")
    with pytest.raises(UserError, match="could not take the new weights: Request failed: 500"):
        train(tiny_recipe, *SERVER)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["train.rollouts=vllm-server"], "vllm.url is not set"),
        ([*COLOCATE, "vllm.tensor_parallel=2"], "must divide the number of ranks"),
        ([*SERVER, "sampling.stop=[a, b, c, d, e]"], "a vLLM server takes 4"),
    ],
)
def test_what_cannot_work_is_refused(client, tiny_recipe, words, complaint):
    with pytest.raises(UserError, match=complaint):
        train(tiny_recipe, *words)
