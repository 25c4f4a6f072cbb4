"""Our real worker process, around a stand-in for vLLM."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import httpx
import psutil
import pytest
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

from rl.backends import choose, vllm
from rl.config import backends
from rl.config.load import load_recipe
from rl.core import UserError
from rl.runs.files import read_rows
from rl.runs.layout import RunFolder
from tests import running

STAND_INS = Path(__file__).parents[1] / "stand_ins"


@pytest.fixture
def with_vllm(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STAND_INS), prepend=os.pathsep)
    monkeypatch.setattr(choose, "find_spec", lambda name: True)
    yield
    children = [child for child in psutil.Process().children() if child.status() != "zombie"]
    assert not any("rl.backends.vllm_worker" in child.cmdline() for child in children)


def test_a_run_samples_with_vllm_and_scores_reach_locally(with_vllm, tiny_recipe, capfd):
    words = ["eval.backend=vllm", "train.steps=1", "seeds=[0, 1]"]
    run = RunFolder(running.run_recipe(load_recipe(tiny_recipe, words)).root / "seed-1")
    assert capfd.readouterr().err.count("Starting vLLM") == 1
    assert any(row["correct"] for row in read_rows(run.eval("trained").samples))
    rows = list(read_rows(run.eval("base").samples))
    assert len(rows) == 96
    assert any(row["correct"] for row in rows)
    assert len({row["text"] for row in rows[:16]}) > 1
    assert all("\n" not in row["text"] and len(row["token_ids"]) == row["tokens"] for row in rows)
    assert len(list(read_rows(run.eval("trained").reach))) == 6


def test_an_adapter_is_merged_for_vllm(with_vllm, adder, tiny_recipe, tmp_path, capfd):
    base = AutoModelForCausalLM.from_pretrained(adder())
    folder = shutil.copytree(adder(), tmp_path / "step")
    lora = LoraConfig(r=2, lora_alpha=0.01, init_lora_weights=False)
    get_peft_model(base, lora).save_pretrained(folder / "lora_adapter")
    words = ["eval.backend=vllm", f"trained={folder}", "eval.reach=false"]
    run = running.run_recipe(load_recipe(tiny_recipe, words))
    assert any(row["correct"] for row in read_rows(run.eval("trained").samples))
    assert capfd.readouterr().err.count("Starting vLLM") == 1


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("import time; time.sleep(60)", r"vLLM, holding .* did not start in 2 s"),
        ("raise ValueError('no room')", "could not start: ValueError: no room"),
        ("import os; os._exit(1)", "could not start: its process died"),
    ],
)
def test_a_worker_that_fails_is_named(
    with_vllm, tiny_recipe, tmp_path, monkeypatch, source, complaint
):
    (tmp_path / "vllm.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    seconds = 2 if "sleep" in source else 60
    with pytest.raises(UserError, match=complaint):
        running.eval_recipe(
            load_recipe(tiny_recipe, ["eval.backend=vllm", f"vllm.timeout={seconds}"])
        )


def test_a_server_whose_worker_has_died_says_so_and_ends(with_vllm, tiny_recipe):
    command = [sys.executable, "-m", "rl", "serve", tiny_recipe, "eval.backend=vllm", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as up:
        try:
            url = f"{up.stdout.readline().strip()}/completions"
            ask = partial(httpx.post, url, json={"prompt": "3 + 4 ="}, timeout=60, trust_env=False)
            assert ask().status_code == 200
            (worker,) = psutil.Process(up.pid).children()
            worker.kill()
            assert ask().status_code == 500
            said = up.communicate(timeout=60)[1]
        finally:
            up.kill()
    assert up.returncode == 2 and "its process died" in said and "Traceback" not in said


def test_each_ranks_worker_sees_one_gpu_and_no_launcher(monkeypatch):
    monkeypatch.setattr(vllm, "WORLD", 2)
    monkeypatch.setattr(vllm, "LOCAL_RANK", 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setenv("TORCHELASTIC_USE_AGENT_STORE", "True")
    environment = vllm.worker_environment()
    assert environment["CUDA_VISIBLE_DEVICES"] == "6"
    assert "TORCHELASTIC_USE_AGENT_STORE" not in environment


@pytest.mark.parametrize(
    ("command", "word"),
    [
        (running.eval_recipe, "eval.backend=vllm"),
        (running.run_recipe, "eval.backend=vllm"),
        (running.run_recipe, "train.rollouts=vllm-colocate"),
        (running.train_recipe, "train.rollouts=vllm-server"),
    ],
)
def test_a_missing_vllm_is_refused_before_any_work(
    tiny_recipe, tmp_path, monkeypatch, command, word
):
    monkeypatch.setattr(choose, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"vLLM is not installed.*rlvr-lab\[vllm\]"):
        command(load_recipe(tiny_recipe, [word]))
    assert not (tmp_path / "run").exists()


def test_only_models_of_one_shape_share_a_vllm(adder):
    llama, qwen, deeper = adder(), adder("qwen2"), adder(num_hidden_layers=1)
    assert len({vllm.model_shape(str(each)) for each in (llama, llama, qwen, deeper)}) == 3


def test_a_model_shares_a_vllm_with_itself_without_dropout(adder, tmp_path):
    folder = shutil.copytree(adder(), tmp_path / "model")
    AutoConfig.from_pretrained(folder, attention_dropout=0.1).save_pretrained(folder)
    assert vllm.model_shape(str(folder)) == vllm.model_shape(str(adder()))


@pytest.mark.parametrize(
    "name", ["qwen-1.5b-math", "qwen-7b-gsm8k", "r1-zero-full", "distill-full"]
)
@pytest.mark.parametrize(("found", "used"), [(None, "local local"), (1, "vllm vllm-colocate")])
def test_full_size_recipes_use_vllm_where_it_is_installed(name, found, used, monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: found)
    recipe = load_recipe(name)
    assert f"{recipe.eval.backend} {recipe.train.rollouts}" == used


def test_a_temperature_that_vllm_would_refuse_is_refused_first(with_vllm, tiny_recipe):
    words = ["eval.backend=vllm", "eval.fair=true", "eval.fair_temperatures=[1, 2.5]"]
    with pytest.raises(UserError, match=r"eval\.fair_temperatures has 2\.5"):
        running.run_recipe(load_recipe(tiny_recipe, words))
