"""In a GPU's modes, only a training loss keeps a graph, and each stage returns its memory."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("deepspeed"), reason="needs the deepspeed extra")

# What wraps each model that a scenario trains.
ENGINES = {
    "ddp": ["ddp"],
    "zero2": ["zero2", "zero2"],
    "zero3": ["zero3"],
    "reward model": ["zero2", "zero2", "zero2"],
    "compare": [],
    "beside vllm": ["zero2"],
}


@pytest.fixture(scope="module")
def found(adder, tmp_path_factory, rank_environments, pytestconfig):
    folder = tmp_path_factory.mktemp("gpu-modes")
    (environment,) = rank_environments(1)
    command = [sys.executable, "-m", "tests.pipeline.as_on_a_gpu", adder(), folder]
    subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, check=True, timeout=600)
    return json.loads((folder / "found.json").read_text())


@pytest.mark.parametrize("scenario", ENGINES)
def test_only_a_training_loss_keeps_a_graph(found, scenario):
    expected = ["loss"] if ENGINES[scenario] else []
    assert list(found[scenario]["graphs"]) == expected


@pytest.mark.parametrize("scenario", ENGINES)
def test_each_stage_returns_its_memory(found, scenario):
    seen = found[scenario]
    assert seen["engines"] == ENGINES[scenario]
    assert "weight" in seen["followed"]
    if seen["engines"]:
        assert {"trainer", "optimiser", "optimiser state"} <= set(seen["followed"])
    assert seen["alive"] == {stage: {} for stage in seen["alive"]}
    assert len(seen["alive"]) == len(seen["engines"]) + 1  # after each training, and at the end
