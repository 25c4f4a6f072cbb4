import gc
import os
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import yaml

from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from tests import running

os.environ.update(
    WANDB_MODE="disabled",
    WANDB_ERROR_REPORTING="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    OMP_NUM_THREADS="1",  # tests run side by side
    CUDA_VISIBLE_DEVICES="",  # the tolerances are fp32's
)
if os.environ.get("VLLM_TARGET_DEVICE") == "cpu":
    # This hides the GPUs too. vLLM takes an empty list for GPUs to come, and would use Triton.
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Each model that loads first collects garbage. Spare it a walk over all the libraries."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Drawing is most of a report's time. Only a test that asks for `figures` pays for it."""
    if "figures" not in request.fixturenames:
        monkeypatch.setattr(
            "rl.verdict.report.figures.files_of", lambda *_: {"svg": b"", "pdf": b""}
        )


@pytest.fixture
def figures():
    """Figures are really drawn."""


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports its frozen objects as leaks, at exit


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside data is absent")
    return folder


@pytest.fixture(scope="session")
def adder(tmp_path_factory):
    """The folder of a tiny model, by family, that gets some one-digit sums right."""
    from tests.tiny import save_adder

    @cache
    def folder(family="llama", **changes):
        return save_adder(tmp_path_factory.mktemp(family), family, **changes)

    return folder


@pytest.fixture(scope="session")
def thinker(tmp_path_factory):
    """The path of a recipe whose model works two-digit sums in a scratchpad, often rightly."""
    folder = tmp_path_factory.mktemp("thinker")
    recipe = {
        "model": str(folder / "taught"),
        "task": {"name": "arithmetic", "digits": 2, "size": 1500},
        "prompt": {"style": "scratchpad"},
        "traces": {"style": "compact"},
        "sampling": {"max_tokens": 40},
        "new": {"layers": 2, "width": 32, "context": 256},
        "eval": {"problems": 8, "samples": 4, "temperature": 1.0, "reach": False, "fair": False},
    }
    path = folder / "thinker.yaml"
    path.write_text(yaml.safe_dump(recipe))
    teaching = "train={optimizer: muon, steps: 200, prompts: 16, lr: 0.02, save_every: 200}"
    running.train_recipe(
        load_recipe(str(path), ["model=new", "kind=sft", teaching, f"out={folder}/taught"])
    )
    return str(path)


@pytest.fixture
def evaluated(monkeypatch):
    """Each evaluation that draws samples, as `run/purpose`."""
    from rl.evaluation import evaluator

    folders, evaluate = [], evaluator.evaluate

    def spy(spec, *rest):
        folders.append(f"{spec.folder.root.parts[-3]}/{spec.purpose}")
        evaluate(spec, *rest)

    monkeypatch.setattr(evaluator, "evaluate", spy)
    return folders


@pytest.fixture
def tiny_recipe(adder, tmp_path):
    """The path of a recipe that runs in a second or two."""
    recipe = {
        "model": str(adder()),
        "out": str(tmp_path / "run"),
        "task": {"name": "arithmetic", "digits": 1},
        "prompt": {"template": "{problem} ="},
        "sampling": {"max_tokens": 5, "stop": ["\n"]},
        "train": {"steps": 4, "prompts": 4, "samples": 8, "lr": 1e-3, "save_every": 2},
        "eval": {"problems": 6, "samples": 16, "temperature": 1.0, "fair": False},
    }
    recipe["eval"]["base_tries"] = 64
    path = tmp_path / "tiny.yaml"
    path.write_text(yaml.safe_dump(recipe))
    return str(path)


@pytest.fixture
def tiny_with(tiny_recipe):
    """Loads the tiny recipe with more keys in its file, and then with overrides."""

    def load(keys, *overrides):
        path = Path(tiny_recipe)
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | keys, sort_keys=False))
        return plan(load_recipe(tiny_recipe, overrides)).recipe

    return load


@pytest.fixture(scope="session")
def rank_environments():
    """For a number of ranks, the environment that a launcher would give each on this machine."""

    def environments(world):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        shared = {"WORLD_SIZE": str(world), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
        if sys.platform == "linux":
            shared["GLOO_SOCKET_IFNAME"] = "lo"
        return [os.environ | shared | {"RANK": str(n), "LOCAL_RANK": str(n)} for n in range(world)]

    return environments


@pytest.fixture
def rlvr(tmp_path):
    """Runs the real command in a scratch folder."""

    def run(*words, **options):
        command = [sys.executable, "-m", "rl", *map(str, words)]
        return subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, timeout=600, **options
        )

    return run
