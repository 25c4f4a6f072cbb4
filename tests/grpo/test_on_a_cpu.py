"""GRPO on a CPU: its precision, under faked flags, and its threads."""

import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import rl
from rl.core.store.files import read_rows
from rl.core.types import Decoding
from rl.sampling.engine import kernels, precision
from rl.sampling.engine.scoring import tree_logprobs
from tests.engine.test_sampling import jobs_for, largest_error, never, on_tree, sample
from tests.grpo.both_trainers import flat
from tests.tiny import tiny_model

pytestmark = pytest.mark.skipif(not kernels.has_onednn(), reason="it needs oneDNN")
can_pack_bf16 = pytest.mark.skipif(
    not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="oneDNN has no bf16 on this processor"
)


@pytest.fixture
def flags(monkeypatch):
    """The processor's flags, to fill in. Tiny models count as wide."""
    monkeypatch.setattr(precision, "WIDE_ENOUGH", 32)
    monkeypatch.setattr(kernels, "SMALL_WEIGHT", 1)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: faked)
    return (faked := {})


def recorded(folder):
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
    assert precision.gains_from_bf16(tiny_model("llama", hidden_size=width)) is gains


@can_pack_bf16
@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_samples_in_bf16_follow_the_model_to_within_its_rounding(flags, family):
    model, plain = on_tree(family), tiny_model(family)
    contexts = [(1, 2, 3), (1, 2, 4, 5)] * 4
    with kernels.packed_weights(model, in_bf16=True):
        jobs = sample(model, jobs_for(contexts, Decoding(6)), never)
    assert 1e-4 < largest_error(plain, jobs) < 0.2
    assert largest_error(plain, sample(model, jobs_for(contexts, Decoding(6)), never)) < 1e-4


@pytest.mark.parametrize("size", [1e-6, 1e-5, 1e-3])
def test_rounding_keeps_published_weights_and_on_average_any_update(size):
    generator = torch.Generator().manual_seed(0)
    published = (0.2 * torch.randn(1000, 1000, generator=generator)).bfloat16()
    published[0] = 0
    assert precision.dithered(published.float()).equal(published)
    update = size * torch.randn(published.shape, generator=generator)
    seen = precision.dithered(published + update).float() - published
    assert (seen * update).sum() / update.square().sum() == pytest.approx(1, abs=0.1)


@can_pack_bf16
@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_the_gradient_in_bf16_is_that_in_fp32_to_within_rounding(flags, family):
    model, gradients = on_tree(family), []
    for is_on in (False, True):
        kernels.use_bf16_products(model, is_on)
        total = tree_logprobs(model, [((1, 2, 3), (4, 5)), ((1, 2, 3), (6,))], 1.0)[0].sum()
        gradients.append(flat(torch.autograd.grad(total, list(model.parameters()))))
    assert 1e-4 < (gradients[0] - gradients[1]).norm() / gradients[0].norm() < 0.05


@can_pack_bf16
def test_a_run_records_its_precision_and_keeps_its_weights_in_fp32(flags, tiny_recipe, tmp_path):
    flags["avx512_bf16"] = True
    fast = rl.train(tiny_recipe, ["train.kl=0.1"], out=tmp_path / "fast")
    assert not precision._dither.cache_info().currsize
    exact = rl.train(tiny_recipe, ["train.kl=0.1", "train.trl.bf16=false"], out=tmp_path / "exact")
    assert next(read_rows(tmp_path / "fast/metrics.jsonl"))["kl"] == 0  # the reference rounds alike
    assert recorded(tmp_path / "fast") == "bf16" and recorded(tmp_path / "exact") == "fp32"
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (fast, exact))
    assert {weight.dtype for weight in ours.values()} == {torch.float32}
    assert not all(ours[name].equal(theirs[name]) for name in ours)


@pytest.mark.parametrize("value", ["true", "y", "null"])
def test_bf16_can_only_be_turned_off(value, tiny_recipe):
    with pytest.raises(rl.UserError, match="bf16 has no effect without the value false"):
        rl.train(tiny_recipe, [f"train.trl.bf16={value}"])


def test_a_run_that_began_in_fp32_resumes_in_it(flags, tiny_recipe, tmp_path):
    calls = []

    def crashes_once(response, problem):
        calls.append(response)
        if len(calls) == 100:  # in the fourth step, after a checkpoint
            raise ValueError
        return 0

    keys = {"reward.custom": crashes_once}
    with pytest.raises(rl.UserError):
        rl.train(tiny_recipe, keys)
    flags["avx512_bf16"] = True
    assert recorded(rl.train(tiny_recipe, keys).parent) == "fp32"


@pytest.mark.parametrize(
    ("load", "given", "spins"),
    [(100, {}, "400"), (0, {}, "300000"), (100, {"OMP_WAIT_POLICY": "PASSIVE"}, "0")],
)
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the settings of GNU's OpenMP")
def test_threads_do_not_spin_on_a_busy_machine(load, given, spins):
    code = f"import psutil; psutil.cpu_percent = lambda interval: {load}\n"
    code += "import rl.cli.main as cli; cli.own_the_process(); import torch"
    own = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment = own | given | {"OMP_DISPLAY_ENV": "VERBOSE"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr.decode()
