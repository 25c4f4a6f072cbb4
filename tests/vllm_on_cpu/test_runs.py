"""Whole runs on vLLM's real engine: `scripts/with_vllm pytest tests/vllm_on_cpu`.

vLLM has its own copy of the model, so a `logprob_gap` near 0 shows that the trainer's weights reach
it. A process can hold only one colocated vLLM, and so these tests train one model, and share it.
"""

import os
import shutil
import subprocess
import sys
from multiprocessing.connection import Connection
from unittest import mock

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM
from trl.generation.vllm_generation import VLLMGeneration

from rl.cli.main import app
from rl.core.store.files import read_rows
from rl.core.store.layout import RunFolder
from rl.core.types import UserError
from rl.sampling.backends.vllm_worker import PROGRESS
from rl.training.grpo import vllm as rollouts
from tests.tiny import byte_tokenizer

pytest.importorskip("vllm_on_cpu", reason="these run under scripts/with_vllm")

from vllm import envs
from vllm.usage.usage_lib import is_usage_stats_enabled

COLOCATE = "train.rollouts=vllm-colocate"
CONTEXT = 32_768  # more than the colocated vLLM's cache holds, and less than the evaluation's
ROUNDING = 1e-4


@pytest.fixture
def model(adder):
    return adder("qwen2", max_position_embeddings=CONTEXT, tie_word_embeddings=True)


@pytest.fixture
def colocated(tiny_recipe, model):
    """The arguments of a command that trains with colocated rollouts."""
    return [tiny_recipe, f"model={model}", COLOCATE]


@pytest.fixture(autouse=True, scope="module")
def own_environment():
    """Colocating sets RANK and its kin, which a later test's command would take for a launch."""
    with mock.patch.dict(os.environ):
        yield


def rlvr(*words):
    """Runs a command in this process, which has imported vLLM already."""
    assert not app(list(map(str, words)), standalone_mode=False)


def assert_rollouts_came_from_the_trained_weights(folder):
    rows = list(read_rows(RunFolder(folder).metrics))
    gaps = [row["logprob_gap"] for row in rows if row["grad_norm"]]
    assert len(gaps) > 1  # so one step at least follows an update
    assert all(gap < ROUNDING for gap in gaps), f"vLLM has other weights: the gaps are {gaps}"
    assert all(row["truncated"] < 0.5 and row["entropy"] > 0 for row in rows)
    assert all(0 <= row["tokens_saved"] <= 0.5 for row in rows if "tokens_saved" in row)


def assert_greedy_samples_are_those_of(model, evaluation):
    """Checks every token of an evaluation with `top_k` 1 against transformers."""
    tokenizer = byte_tokenizer()
    problems = {row["problem_id"]: row["problem"] for row in read_rows(evaluation.problems)}
    rows = list(read_rows(evaluation.samples))
    assert rows
    for row in rows:
        prompt = tokenizer(f"{problems[row['problem_id']]} =").input_ids
        logits = model(torch.tensor([prompt + row["token_ids"]])).logits[0, len(prompt) - 1 : -1]
        assert logits.argmax(-1).tolist() == row["token_ids"]


@pytest.mark.slow
def test_it_starts_from_a_compiled_models_checkpoint(colocated, model, tmp_path):
    """This test comes first, as only the first trainer of a process starts vLLM."""
    folder = shutil.copytree(model, tmp_path / "compiled")
    tensors = load_file(model / "model.safetensors")
    save_file({f"_orig_mod.{k}": v for k, v in tensors.items()}, folder / "model.safetensors")
    rlvr("train", *colocated, f"model={folder}")
    assert_rollouts_came_from_the_trained_weights(tmp_path / "run")


def test_a_run_trains_and_evaluates_on_vllm_in_full_and_with_lora(colocated, tmp_path, capfd):
    full = "full: {train: {batch_tokens: 16, temperature: 0.8}}"
    lora = "lora: {train: {lora: 4, kl: 0.1, lr: 0.01}}"
    rlvr("run", *colocated, "eval.backend=vllm", f"arms={{{full}, {lora}}}")

    assert capfd.readouterr().err.count("Starting vLLM") == 1
    assert len(rollouts._colocated) == 1
    assert RunFolder(tmp_path / "run").report("html").exists()
    for arm in ("full", "lora"):
        assert_rollouts_came_from_the_trained_weights(tmp_path / "run" / arm)
        evaluation = RunFolder(tmp_path / "run" / arm).eval("trained")
        rows = list(read_rows(evaluation.samples))
        assert len(rows) == 96
        assert any(row["correct"] for row in rows)
        assert len({row["text"] for row in rows[:16]}) > 1
        assert all("\n" not in row["text"] for row in rows)
        assert all(len(row["token_ids"]) == row["tokens"] for row in rows)
        assert len(list(read_rows(evaluation.root / "reach.jsonl"))) == 6


def test_the_stock_trainer_samples_from_its_weights(colocated, tmp_path):
    rlvr("train", *colocated, "train.engine=stock")
    assert_rollouts_came_from_the_trained_weights(tmp_path / "run")


def test_the_colocated_vllm_sends_no_statistics_and_needs_no_compiler(colocated):
    rlvr("train", *colocated, "train.steps=1")
    assert not is_usage_stats_enabled()
    assert not envs.VLLM_USE_FLASHINFER_SAMPLER


def test_a_missed_weight_sync_is_noticed(colocated, tmp_path, monkeypatch):
    current, first = VLLMGeneration._iter_named_params, []

    def stale(generation):
        if not first:
            first.extend((name, weight.clone()) for name, weight in current(generation))
        return iter(first)

    monkeypatch.setattr(VLLMGeneration, "_iter_named_params", stale)
    rlvr("train", *colocated)
    with pytest.raises(AssertionError, match="vLLM has other weights"):
        assert_rollouts_came_from_the_trained_weights(tmp_path / "run")


def test_a_response_that_the_cache_cannot_hold_is_refused(colocated):
    with pytest.raises(UserError, match=r"may take 30,007 tokens.* room for 19,.*vllm\.memory"):
        rlvr("train", *colocated, "sampling.max_tokens=30000")


def test_a_second_colocated_vllm_is_refused(colocated, adder, tmp_path):
    rlvr("train", *colocated, "train.steps=1")
    with pytest.raises(UserError, match="cannot start a second"):
        rlvr("train", *colocated, f"model={adder()}", f"out={tmp_path / 'other'}")


def test_a_run_under_zero2(colocated, tmp_path):
    words = ["run", *colocated, "train.sharding=zero2", "train.save_every=4"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=1"]
    done = subprocess.run(
        [*launcher, "-m", "rl", *words], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert list((tmp_path / "run").rglob("*zero_pp_rank_0*"))
    assert_rollouts_came_from_the_trained_weights(tmp_path / "run")
    assert RunFolder(tmp_path / "run").report("html").exists()


def test_compare_samples_each_model_with_its_own_weights(
    model, tiny_recipe, tmp_path, monkeypatch, capfd
):
    torch.manual_seed(0)
    random_adapter = LoraConfig(r=4, lora_alpha=16, init_lora_weights=False)
    adapted = get_peft_model(AutoModelForCausalLM.from_pretrained(model), random_adapter)
    beside_its_base = shutil.copytree(model, tmp_path / "step")
    adapted.save_pretrained(beside_its_base / "lora_adapter")
    words = ["--recipe", tiny_recipe, "eval.backend=vllm", "eval.top_k=1", "eval.samples=2"]
    words += ["eval.fair=false", "eval.exact=false", f"out={tmp_path / 'run'}"]

    received, receive = [], Connection.recv

    def recording(pipe):
        received.append(receive(pipe))
        return received[-1]

    monkeypatch.setattr(Connection, "recv", recording)
    rlvr("compare", model, beside_its_base, *words)

    run = RunFolder(tmp_path / "run")
    assert capfd.readouterr().err.count("Starting vLLM") == 1
    assert PROGRESS in received
    assert run.report("html").exists()
    assert_greedy_samples_are_those_of(adapted, run.eval("trained"))
    with adapted.disable_adapter():
        assert_greedy_samples_are_those_of(adapted, run.eval("base"))
        with pytest.raises(AssertionError):  # the two models differ enough to be told apart
            assert_greedy_samples_are_those_of(adapted, run.eval("trained"))
