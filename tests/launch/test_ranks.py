"""Real ranks, on the CPU, through the real launch scripts."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from rl.core.store.files import read_rows
from rl.core.store.layout import RunFolder
from rl.study.recipes.load import load_recipe
from tests.running import run_recipe, train_recipe

SCRIPTS = Path(__file__).parents[2] / "scripts"
# Three groups on two ranks, in several passes: the ranks get unequal work, and at times none.
UNEVEN = ["train.prompts=3", "train.batch_tokens=12", "train.steps=6", "eval.samples=400"]
# Dynamic sampling, two updates a batch, a KL term, validation and resets.
PRORL = ["train.algorithm=prorl", "train.kl=0.05", "train.updates=2"]
PRORL += ["train.validate_every=2", "train.validate_samples=2", "train.reset_every=2"]
MORE_TERMS = ["train.forward_kl=0.2", "train.entropy=0.05"]


def start(script, *words, cwd=None):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.Popen(
        [SCRIPTS / script, *map(str, words)],
        env=os.environ | {"PATH": path},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, status=0):
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output


def weights(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def assert_same_training(alone, spread, base):
    ours, theirs = list(read_rows(spread.metrics)), list(read_rows(alone.metrics))
    assert sum(row["grad_norm"] > 0.01 for row in theirs) >= 2
    for key in ("step", "reward", "grad_norm", "kl", "entropy", "sampled", "validation", "reset"):
        expected = pytest.approx([row.get(key, 0) for row in theirs], rel=1e-3, abs=1e-5)
        assert [row.get(key, 0) for row in ours] == expected, key
    moved = (weights(alone.model) - weights(base)).norm()
    assert (weights(spread.model) - weights(alone.model)).norm() < 0.01 * moved


@pytest.mark.parametrize(
    ("sharding", "extra"),
    [
        ("zero2", [*PRORL, "train.max_samples=160", *MORE_TERMS]),
        *(
            pytest.param(sharding, [*keys, "eval.samples=8"], marks=pytest.mark.slow)
            for sharding, keys in [
                ("ddp", ["train.algorithm=gspo", "train.updates=2", *MORE_TERMS]),
                ("ddp", ["train.algorithm=cispo", "train.updates=2"]),
                ("zero3", ["train.algorithm=sapo", "train.updates=2", *MORE_TERMS]),
            ]
        ),
        pytest.param(
            "zero3-offload",
            ["train.lora=4", *PRORL, "eval.every=3", "eval.samples=8"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_two_ranks_match_one_process(sharding, extra, tiny_recipe, adder, tmp_path):
    keys = [*UNEVEN, f"train.sharding={sharding}", *extra]
    alone = run_recipe(load_recipe(tiny_recipe, keys))
    spread = RunFolder(tmp_path / "spread")
    output = finish(start("launch", "--ranks", 2, tiny_recipe, *keys, f"out={spread.root}"))
    assert output.count("Verdict: ") == 1
    assert_same_training(alone, spread, adder())
    assert spread.eval("base").samples.read_text() == alone.eval("base").samples.read_text()


CHAIN = """stages={
    samples: {kind: collect, collect: {samples: 64, keep: 2}},
    stock: {kind: sft, sft.data: samples, train.engine: stock},
    tree: {kind: sft, sft.data: samples, model: base, eval.probe: true},
    rl: {}}"""


def assert_same_chain(alone, spread, base):
    one, other = (RunFolder(top / "samples").data.read_text() for top in (alone, spread))
    assert one == other
    for name in ("stock", "tree", "rl"):
        assert_same_training(RunFolder(alone / name), RunFolder(spread / name), base)


@pytest.mark.slow
def test_two_ranks_match_one_process_through_a_sharded_chain(tiny_recipe, adder, tmp_path):
    keys = [*UNEVEN[:3], CHAIN, "train.sharding=zero3", "eval.reach=false"]
    keys += [f"stages.rl.train.{key}" for key in ("engine=stock", "prompts=4", "steps=3")]
    alone, spread = run_recipe(load_recipe(tiny_recipe, keys)).root, tmp_path / "spread"
    finish(start("launch", "--ranks", 2, tiny_recipe, *keys, f"out={spread}"))
    assert_same_chain(alone, spread, adder())


@pytest.mark.slow
def test_two_launchers_run_every_kind_of_stage_as_two_nodes(tiny_recipe, adder, tmp_path):
    keys = [*UNEVEN[:3], CHAIN, "eval.reach=false"]
    keys += ["stages.rater={kind: reward-model, reward_model: {data: samples, labels: rollouts}}"]
    keys += ["stages.latent={kind: latent, model: new, new.width: 16, latent.cycles: 1}"]
    alone, spread = train_recipe(load_recipe(tiny_recipe, keys)).root, tmp_path / "spread"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    words = ["--nodes", 2, "--address", address, "train", tiny_recipe, *keys, f"out={spread}"]
    for node in [start("launch", "--node", number, *words) for number in (0, 1)]:
        finish(node)
    assert '"ranks": 2' in RunFolder(spread / "rl").record.read_text()
    assert_same_chain(alone, spread, adder())
    for top in (alone, spread):  # one process goes on from the two ranks' checkpoint
        train_recipe(load_recipe(tiny_recipe, [*keys, "stages.latent.train.steps=8", f"out={top}"]))
    for name in ("rater", "latent"):
        ours, theirs = (read_rows(RunFolder(top / name).metrics) for top in (spread, alone))
        assert [r["grad_norm"] for r in ours] == pytest.approx(
            [r["grad_norm"] for r in theirs], rel=1e-2
        )


@pytest.mark.slow
def test_sigterm_saves_a_sharded_run_and_the_same_command_resumes(tiny_recipe, adder, tmp_path):
    keys = ["train.steps=14", "train.save_every=99", "train.sharding=zero3", "train.lr=1e-4"]
    keys += PRORL
    alone, spread = train_recipe(load_recipe(tiny_recipe, keys)), RunFolder(tmp_path / "spread")
    words = ["--ranks", 2, "train", tiny_recipe, *keys, f"out={spread.root}"]
    process = start("launch", *words)
    while process.poll() is None and not list(read_rows(spread.metrics)):
        time.sleep(0.01)
    process.terminate()
    assert "the same command resumes" in finish(process, 128 + signal.SIGTERM)
    assert spread.checkpoint_steps() == [len(list(read_rows(spread.metrics)))] != [14]
    assert "resuming at step" in finish(start("launch", *words))
    assert_same_training(alone, spread, adder())


@pytest.mark.slow
def test_a_refusal_is_said_once_even_beside_a_module_named_like_a_library(tiny_recipe, tmp_path):
    (tmp_path / "typer.py").write_text("")
    train_recipe(load_recipe(tiny_recipe))
    output = finish(start("launch", "--ranks", 2, tiny_recipe, "train.lr=0.5", cwd=tmp_path), 2)
    assert output.count("train.lr: was") == 1
