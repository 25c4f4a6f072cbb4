"""How we meet a vLLM that is missing, slow or broken. `tests/vllm_on_cpu` has one that works."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import httpx
import psutil
import pytest
from transformers import AutoConfig

from rl.core.types import BackendLost, UserError
from rl.sampling.backends import choose, vllm
from rl.sampling.settings import backends
from rl.study.recipes.load import load_recipe
from tests import running

# A vLLM that starts. Each step of its engine runs the line that is put in for STEP, and then
# finishes a sample if its `max_tokens` is above 0.
STARTING_VLLM = """
import os, time
from types import SimpleNamespace as Bag

SamplingParams = Bag

class LLM:
    def __init__(self, **options):
        self.llm_engine = Bag(step=self.step, model_config=Bag(max_model_len=2048))

    def step(self):
        STEP
        return [Bag(finished=self.asked.max_tokens > 0, outputs=[Bag(token_ids=[7])])]

    def generate(self, prompts, settings, use_tqdm):
        return [self.llm_engine.step()[0] for self.asked in settings]
"""


@pytest.fixture
def fake_vllm(monkeypatch, tmp_path):
    """Makes the given source the module `vllm` of child processes."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(choose, "find_spec", lambda name: True)
    yield (tmp_path / "vllm.py").write_text
    children = [child for child in psutil.Process().children() if child.status() != "zombie"]
    assert not any("rl.sampling.backends.vllm_worker" in child.cmdline() for child in children)


def test_the_deadline_runs_from_the_last_finished_sample(fake_vllm):
    fake_vllm(STARTING_VLLM.replace("STEP", "time.sleep(0.05)"))
    with closing(vllm.Worker("model", timeout=60)) as worker:
        worker.ask({}, "start")
        worker.timeout = 1.5  # less than the 40 steps of a batch take
        assert len(worker.ask(("sample", [[1]] * 40, [{"max_tokens": 1}] * 40), "sample")) == 40
        worker.timeout = 0.2
        with pytest.raises(BackendLost, match=r"did not sample in 0\.2 s"):
            worker.ask(("sample", [[1]] * 40, [{"max_tokens": 0}] * 40), "sample")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("import time; time.sleep(60)", r"vLLM, holding .* did not start in 2 s"),
        ("raise ValueError('no room')", "could not start: ValueError: no room"),
        ("import os; os._exit(1)", "could not start: its process died"),
    ],
)
def test_a_worker_that_fails_is_named(fake_vllm, tiny_recipe, source, complaint):
    fake_vllm(source)
    seconds = 2 if "sleep" in source else 60
    with pytest.raises(UserError, match=complaint):
        running.eval_recipe(
            load_recipe(tiny_recipe, ["eval.backend=vllm", f"vllm.timeout={seconds}"])
        )


@pytest.mark.slow
def test_a_server_whose_worker_has_died_says_so_and_ends(fake_vllm, tiny_recipe):
    fake_vllm(STARTING_VLLM.replace("STEP", "os._exit(1)"))
    command = [sys.executable, "-m", "rl", "serve", tiny_recipe, "eval.backend=vllm", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as up:
        try:
            url = f"{up.stdout.readline().strip()}/completions"
            asked = {"prompt": "3 + 4 ="}
            assert httpx.post(url, json=asked, timeout=60, trust_env=False).status_code == 500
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


def test_the_worker_sends_no_statistics_and_needs_no_compiler():
    environment = vllm.worker_environment()
    assert environment["VLLM_NO_USAGE_STATS"] == "1"
    assert environment["VLLM_USE_FLASHINFER_SAMPLER"] == "0"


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
    with pytest.raises(UserError, match=r"vllm is not installed.*Run `.*install.*vllm"):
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


def test_a_temperature_that_vllm_would_refuse_is_refused_first(fake_vllm, tiny_recipe):
    words = ["eval.backend=vllm", "eval.fair=true", "eval.fair_temperatures=[1, 2.5]"]
    with pytest.raises(UserError, match=r"eval\.fair_temperatures has 2\.5"):
        running.run_recipe(load_recipe(tiny_recipe, words))
