import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from rl.core.faults import explain_fault
from rl.core.store.files import read_rows
from rl.core.store.layout import RunFolder
from rl.core.types import Decoding, SampleRequest, UserError
from rl.sampling.backends import loading
from rl.study.recipes.load import load_recipe
from rl.training.grpo import trainer
from scripts import kill_check
from tests.running import train_recipe


@pytest.mark.slow
def test_a_run_killed_in_each_phase_ends_as_an_unbroken_one(tiny_recipe, tmp_path):
    words = [tiny_recipe, "train.steps=30", "eval.samples=4000"]
    assert len(set(kill_check.check(words, 4, tmp_path))) >= 3


def test_ctrl_c_saves_and_a_second_process_is_refused(tiny_recipe, tmp_path):
    keys, run = ["train.steps=9999", "train.save_every=9999"], RunFolder(tmp_path / "run")
    command = [sys.executable, "-m", "rl", "train", tiny_recipe, *keys]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not list(read_rows(run.metrics)):
                time.sleep(0.05)
            with pytest.raises(UserError, match="Another process is working in"):
                train_recipe(load_recipe(tiny_recipe, keys))
        finally:
            process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "the same command resumes" in said
    assert "Traceback" not in said
    assert run.checkpoint_steps() == [len(list(read_rows(run.metrics)))]


def test_a_damaged_checkpoint_and_a_torn_line_cost_only_the_steps_since(tiny_recipe, capsys):
    recipe = load_recipe(tiny_recipe, ["train.steps=6"])
    run = train_recipe(recipe)
    unbroken = kill_check.outcome(run)
    assert run.checkpoint_steps() == [4, 6]

    def damage(step):
        with (run.checkpoint(step) / "optimizer.pt").open("rb+") as file:
            file.seek(5000)
            file.write(b"rot")

    shutil.rmtree(run.model)
    damage(6)
    run.metrics.write_text(run.metrics.read_text()[:-20])
    train_recipe(recipe)
    assert "optimizer.pt has changed). Going back to step 4" in capsys.readouterr().err
    assert kill_check.outcome(run) == unbroken

    shutil.rmtree(run.model)
    train_recipe(recipe)  # from the last step's checkpoint, with nothing left to train
    assert kill_check.outcome(run) == unbroken

    shutil.rmtree(run.model)
    damage(4), damage(6)
    with pytest.raises(UserError, match="Every checkpoint"):
        train_recipe(recipe)
    assert len(list(read_rows(run.metrics))) == 6


def test_a_non_finite_loss_keeps_the_last_good_checkpoint_and_the_batch(
    tiny_recipe, tmp_path, monkeypatch
):
    run, sound = RunFolder(tmp_path / "run"), trainer.tree_logprobs

    def poisoned_at_step_4(*arguments):
        logprobs, size = sound(*arguments)
        return logprobs * (torch.nan if len(list(read_rows(run.metrics))) == 3 else 1), size

    monkeypatch.setattr(trainer, "tree_logprobs", poisoned_at_step_4)
    with pytest.raises(UserError, match=r"step 4, where .*not finite.*step-2"):
        train_recipe(load_recipe(tiny_recipe))
    assert run.checkpoint_steps() == [2]
    assert len(list(read_rows(run.failed_batch))) == 32
    kept = AutoModelForCausalLM.from_pretrained(run.checkpoint(2))
    assert all(parameter.isfinite().all() for parameter in kept.parameters())


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=700k", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", "-l", folder], check=True)


def test_a_full_disk_is_explained_and_the_run_resumes_elsewhere(
    small_disk, rlvr, tiny_recipe, tmp_path
):
    result = rlvr("train", tiny_recipe, f"out={small_disk}/run")
    assert result.returncode == 1
    assert "The disk is full" in result.stderr
    assert "Traceback" not in result.stderr
    moved = RunFolder(shutil.copytree(small_disk / "run", tmp_path / "moved"))
    assert moved.checkpoint_steps() == [2]
    train_recipe(load_recipe(tiny_recipe, [f"out={moved.root}"]))
    assert kill_check.outcome(moved) == kill_check.outcome(train_recipe(load_recipe(tiny_recipe)))


def test_running_out_of_memory_names_the_keys_to_lower():
    with pytest.raises(RuntimeError) as real:
        torch.empty(2**60, dtype=torch.uint8)
    for error in (real.value, MemoryError(), torch.OutOfMemoryError("CUDA out of memory.")):
        assert "train.batch_tokens" in explain_fault(error)
    assert explain_fault(RuntimeError("a bug of ours")) is None


def test_lora_leaves_the_base_frozen_and_exports_it_merged_and_alone(tiny_recipe, adder, tmp_path):
    train_recipe(load_recipe(tiny_recipe, ["train.lora=4", "train.steps=2"]))
    run = train_recipe(load_recipe(tiny_recipe, ["train.lora=4"]))
    at_once = train_recipe(load_recipe(tiny_recipe, ["train.lora=4", f"out={tmp_path / 'b'}"]))
    assert kill_check.outcome(run) == kill_check.outcome(at_once)
    ids = torch.arange(20, 30)[None]
    base, merged = (AutoModelForCausalLM.from_pretrained(path) for path in (adder(), run.model))
    assert torch.equal(base.lm_head.weight, merged.lm_head.weight)
    assert not torch.allclose(base(ids).logits, merged(ids).logits, atol=1e-2)
    adapted = PeftModel.from_pretrained(base, run.model / "adapter")
    assert torch.allclose(adapted(ids).logits, merged(ids).logits, atol=1e-4)


def test_in_bf16_a_lora_run_is_evaluated_with_its_adapter_apart(tiny_recipe, monkeypatch):
    run = train_recipe(load_recipe(tiny_recipe, ["train.lora=4"]))
    monkeypatch.setattr(loading, "uses_bf16", lambda device: True)
    loaded = loading.load_model(str(run.model), tree=True, unmerged=True)
    assert loaded.on_tree
    assert any(p.any() for name, p in loaded.model.named_parameters() if "lora_B" in name)
    sampler = loaded.frozen_sampler(None)
    assert (
        sampler.sample([SampleRequest((sampler.prompt("1 + 2 ="),), Decoding(1, 0), 0)])[
            0
        ].span.text
        == " "
    )
