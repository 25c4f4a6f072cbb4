"""GRPO on a CPU: its precision, under faked flags, and its threads."""

import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import rl
from rl.core.types import Decoding
from rl.sampling.engine import kernels
from tests.engine.test_sampling import jobs_for, largest_error, never, on_tree, sample
from tests.tiny import tiny_model

pytestmark = pytest.mark.skipif(not kernels.has_onednn(), reason="it needs oneDNN")
can_pack_bf16 = pytest.mark.skipif(
    not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="oneDNN has no bf16 on this processor"
)


@pytest.fixture
def flags(monkeypatch):
    """The processor's flags, to fill in. Tiny models count as wide."""
    monkeypatch.setattr(kernels, "WIDE_ENOUGH_FOR_BF16", 32)
    monkeypatch.setattr(kernels, "SMALL_WEIGHT", 1)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: faked)
    return (faked := {})


def precision(folder):
    return json.loads((folder / "run.json").read_text())["kernels"]["precision"]


@pytest.mark.parametrize(
    ("flag", "width", "gains"),
    [
        ("avx2", 32, False),
        ("avx512_bf16", 32, True),
        ("amx_bf16", 32, True),
        ("amx_bf16", 8, False),
    ],
)
def test_the_flags_and_the_width_decide(flags, flag, width, gains):
    flags[flag] = True
    assert kernels.gains_from_bf16(tiny_model("llama", hidden_size=width)) is gains


@can_pack_bf16
@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_samples_in_bf16_follow_the_model_to_within_its_rounding(flags, family):
    model, plain = on_tree(family), tiny_model(family)
    contexts = [(1, 2, 3), (1, 2, 4, 5)] * 4
    with kernels.packed_weights(model, in_bf16=True):
        jobs = sample(model, jobs_for(contexts, Decoding(6)), never)
    assert 1e-4 < largest_error(plain, jobs) < 0.2
    assert largest_error(plain, sample(model, jobs_for(contexts, Decoding(6)), never)) < 1e-4


@can_pack_bf16
def test_a_run_records_its_precision_and_keeps_its_weights_in_fp32(flags, tiny_recipe, tmp_path):
    flags["avx512_bf16"] = True
    fast = rl.train(tiny_recipe, out=tmp_path / "fast")
    exact = rl.train(tiny_recipe, {"train.trl.bf16": False}, out=tmp_path / "exact")
    assert precision(tmp_path / "fast") == "bf16" and precision(tmp_path / "exact") == "fp32"
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (fast, exact))
    assert {weight.dtype for weight in ours.values()} == {torch.float32}
    assert not all(ours[name].equal(theirs[name]) for name in ours)


@pytest.mark.parametrize(
    ("given", "spins"),
    [({}, "400"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "PASSIVE"}, "0")],
)
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the settings of GNU's OpenMP")
def test_the_command_line_keeps_threads_from_spinning(given, spins):
    code = "import rl.cli.main as cli; cli.own_the_process(); import torch"
    own = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment = own | given | {"OMP_DISPLAY_ENV": "VERBOSE"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr.decode()
