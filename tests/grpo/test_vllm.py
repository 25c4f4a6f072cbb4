"""TRL's real trainer and `VLLMGeneration`, over stand-ins for vLLM and for its server's client.

A stand-in has its own copy of the model, so a gap near 0 shows that the weights reach it.
"""

import os
import shutil
from unittest import mock

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoConfig
from trl.generation import vllm_generation
from trl.generation.vllm_client import VLLMClient

from rl.backends import choose
from rl.config.load import load_recipe
from rl.core import UserError
from rl.grpo import vllm as rollouts
from rl.runs.files import read_rows
from tests.running import train_recipe
from tests.stand_ins.vllm import LLM, SamplingParams

COLOCATE = ["train.rollouts=vllm-colocate"]
SERVER = ["train.rollouts=vllm-server", "vllm.url=http://127.0.0.1:9"]  # never connected to


@pytest.fixture
def client(monkeypatch, adder):
    llm = LLM(str(adder()))

    def generate(prompts, features, structured_outputs_regex, return_sampling_mask, **options):
        assert len(prompts) == len(set(map(tuple, prompts))) <= rollouts.SERVER_PROMPTS
        rows = [{"prompt_token_ids": ids} for ids in prompts for _ in range(options["n"])]
        asked = SamplingParams(**options.pop("generation_kwargs"), **options | {"n": 1})
        outputs = llm.generate(rows, asked)
        return {
            "prompt_ids": prompts,
            "completion_ids": [output.outputs[0].token_ids for output in outputs],
            "logprobs": vllm_generation.extract_logprobs(outputs)[0],
        }

    kind = mock.create_autospec(VLLMClient)
    client = kind.return_value
    client.generate.side_effect = generate
    client.update_named_params.side_effect = lambda metadata, weights: llm.load_weights(weights)
    client.get_server_info.return_value = {"model_config": {"logprobs_mode": "processed_logprobs"}}
    names = {"VLLMClient": kind, "LLM": LLM, "SamplingParams": SamplingParams}
    names["is_vllm_available"] = lambda min_version="0": min_version <= "0.30.0"
    for name, value in names.items():
        monkeypatch.setattr(vllm_generation, name, value, raising=False)
    monkeypatch.setattr(choose, "find_spec", lambda name: True)
    monkeypatch.setattr(rollouts, "_colocated", {})
    monkeypatch.setattr(rollouts, "SERVER_PROMPTS", 3)
    with mock.patch.dict(os.environ):  # colocating sets RANK and its kin
        yield client


def train(recipe, *words):
    return list(read_rows(train_recipe(load_recipe(recipe, words)).metrics))


@pytest.mark.parametrize(
    "words",
    [
        [*COLOCATE, "train.batch_tokens=16", "train.temperature=0.8"],
        [*COLOCATE, "train.lora=4", "train.kl=0.1"],
        [*COLOCATE, "train.engine=stock"],
        SERVER,
    ],
)
def test_vllm_samples_from_the_weights_being_trained(client, tiny_recipe, words):
    rows = train(tiny_recipe, *words)
    assert any(row["grad_norm"] > 0 for row in rows[:-1])
    assert max(row["logprob_gap"] for row in rows if row["grad_norm"]) < 1e-4
    assert all(row["truncated"] < 0.5 and row["entropy"] > 0 for row in rows)
    assert all(0 <= row["tokens_saved"] <= 0.5 for row in rows)  # none of sampling's half


def test_seeds_take_turns_in_one_colocated_vllm(client, tiny_recipe, adder):
    run = train_recipe(load_recipe(tiny_recipe, [*COLOCATE, "seeds=[1, 2]"]))
    rows = read_rows(run.root / "seed-2" / "metrics.jsonl")
    assert max(row["logprob_gap"] for row in rows if row["grad_norm"]) < 1e-4
    assert len(rollouts._colocated) == 1
    with pytest.raises(UserError, match="cannot start a second"):
        train(tiny_recipe, *COLOCATE, f"model={adder('qwen2')}", f"out={run.root}-other")


def test_the_text_part_of_a_checkpoint_is_sent_under_the_whole_models_names(tmp_path):
    whole = AutoConfig.for_model("qwen3_5")
    whole.save_pretrained(tmp_path)
    for config, prefix in [(whole.text_config, "model.language_model."), (whole, "model.")]:
        assert rollouts._text_prefix(mock.Mock(name_or_path=tmp_path, config=config)) == prefix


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


def test_a_wait_has_a_deadline_and_names_the_peer(client, tiny_recipe, monkeypatch):
    monkeypatch.setenv("STAND_IN_DELAY", "60")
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
        ([*COLOCATE, "vllm.memory=0.99"], "could not start.*\n.*vllm.memory"),
    ],
)
def test_what_cannot_work_is_refused(client, tiny_recipe, words, complaint):
    with pytest.raises(UserError, match=complaint):
        train(tiny_recipe, *words)


def test_a_colocated_vllm_starts_from_a_compiled_models_checkpoint(
    client, adder, tiny_recipe, tmp_path
):
    folder = shutil.copytree(adder(), tmp_path / "compiled")
    tensors = load_file(adder() / "model.safetensors")
    save_file({f"_orig_mod.{k}": v for k, v in tensors.items()}, folder / "model.safetensors")
    (step,) = train(tiny_recipe, *COLOCATE, f"model={folder}", "train.steps=1")
    assert step["reward"] > 0
