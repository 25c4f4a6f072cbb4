"""Models that diverge, whose files are cut short, or that cannot be written."""

import resource
import shutil
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file, save_file

from rl.core.faults import explain_fault
from rl.core.store.files import write_rows, write_text
from rl.core.store.layout import RunFolder
from rl.core.types import UserError
from rl.sampling.backends.loading import load_model
from rl.study.recipes.load import load_recipe
from rl.training import health
from rl.verdict.report import build_report
from rl.verdict.report.write import write_report
from scripts import kill_check
from tests.running import eval_recipe, run_recipe, train_recipe
from tests.tiny import byte_tokenizer

SMALL = ["train.steps=1", "eval.problems=2", "eval.samples=2"]
NEW = ["model=new", "new={layers: 1, width: 16}", "traces.form=direct"]
TRAINERS = {
    "grpo": [],
    "stock": ["train.engine=stock"],
    "lora": ["train.lora=2"],
    "spent budget": ["train={steps: 9, prompts: 4, rounds: 2, max_samples: 64}"],
    "snapshot": ["train.steps=2", "eval.every=1"],
    "sft": [*NEW, "kind=sft", "train.optimizer=muon"],
    "latent": [*NEW, "kind=latent", "latent={updates: 1, cycles: 1, steps: 2}"],
    "reward model": ["kind=reward-model", "reward_model.data=solutions.jsonl"],
}


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_model_that_diverges_on_its_last_step_is_not_kept(
    trainer, tiny_recipe, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rows = [{"problem": "One?", "answer": "1", "response": text} for text in "12"]
    write_rows(tmp_path / "solutions.jsonl", rows)
    words = dict(word.split("=", 1) for word in [*SMALL, *TRAINERS[trainer], "train.lr=1e30"])
    if "train" in words:
        del words["train.steps"]
    with pytest.raises(UserError, match=r"step 1, as the model has diverged.*Lower train\.lr"):
        run_recipe(load_recipe(tiny_recipe, list(map("=".join, words.items()))))
    run = RunFolder(tmp_path / "run")
    assert not (run.checkpoint_steps() or run.snapshot_steps())
    assert not (run.model.exists() or run.eval("trained").root.exists())


def test_outputs_are_checked_too_and_a_lower_rate_then_works(tiny_recipe, monkeypatch):
    monkeypatch.setattr(health, "LARGEST_WEIGHT", torch.inf)
    with pytest.raises(UserError, match="its outputs are not finite"):
        train_recipe(load_recipe(tiny_recipe, [*SMALL, "train.lr=1e30"]))
    assert train_recipe(load_recipe(tiny_recipe, SMALL)).model.exists()


def cut(file, share=0.6):
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])


@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_any_file_of_a_model_that_is_cut_short_is_named(share, adder, tmp_path):
    names = [file.name for file in adder().iterdir()]
    assert {"model.safetensors", "config.json", "tokenizer.json"} < set(names)
    for name in [*names, "pytorch_model.bin"]:
        folder = shutil.copytree(adder(), tmp_path / name)
        if name not in names:
            torch.save(load_file(folder / "model.safetensors"), folder / name)
            (folder / "model.safetensors").unlink()
            assert load_model(str(folder), tree=False).model
        cut(folder / name, share)
        with pytest.raises(UserError, match=f"{name} is cut short"):
            load_model(str(folder), tree=False)


def test_so_is_a_chat_template_and_a_fault_that_only_a_library_sees(adder, tmp_path):
    folder = shutil.copytree(adder(), tmp_path / "model")
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.con")
    sampler = load_model(str(folder), tree=False).sampler(None)
    with pytest.raises(UserError, match=r"chat template .* is cut short"):
        sampler.prompt(({"role": "user", "content": "1 + 1"},))
    (folder / "tokenizer.json").write_text("{}")
    with pytest.raises(UserError, match="Cannot load the model"):
        load_model(str(folder), tree=False)


def test_a_runs_own_files_that_are_cut_short_cost_it_nothing(tiny_recipe, tmp_path):
    recipe = load_recipe(tiny_recipe, SMALL[1:])
    run = run_recipe(recipe)
    unbroken = kill_check.outcome(run)
    cut(run.model / "model.safetensors")
    with pytest.raises(UserError, match=f"is cut short.*delete {run.model} and repeat"):
        run_recipe(recipe)
    assert run.eval("trained").samples.exists()

    cut(run.checkpoint(4) / "model.safetensors")
    with pytest.raises(UserError, match=r"step-4/model\.safetensors is cut short"):
        eval_recipe(load_recipe(tiny_recipe, [f"model={run.checkpoint(4)}", f"out={tmp_path}/e"]))
    shutil.rmtree(run.model)
    assert kill_check.outcome(run_recipe(recipe)).items() >= unbroken.items()


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def explained(work, *arguments):
    try:
        work(*arguments)
    except Exception as error:
        return explain_fault(error)
    pytest.fail("nothing failed")


WRITERS = {
    "python": lambda path: write_text(path, "x" * 10**5),
    "torch": lambda path: torch.save(torch.zeros(10**5), path),
    "safetensors": lambda path: save_file({"a": torch.zeros(10**5)}, path),
    "tokenizers": lambda path: byte_tokenizer().backend_tokenizer.save(str(path)),
    "shutil": lambda path: shutil.copytree(path.parent / "source", path),
    "report": lambda path: write_report(build_report([path.parent / "counts.csv"]), path),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_size_limit_is_explained_whichever_library_meets_it(writer, tmp_path):
    write_text(tmp_path / "source" / "file", "x" * 10**5)
    write_text(tmp_path / "counts.csv", "problem_id,n,base_correct,rl_correct\na,4,1,2\nb,4,0,3\n")
    with file_size_limit(2000):
        message = explained(WRITERS[writer], tmp_path / "out")
    assert "file-size limit of 2,000 bytes (ulimit -f)" in message


def test_a_run_that_meets_the_limit_resumes_without_it(tiny_recipe):
    recipe = load_recipe(tiny_recipe, SMALL)
    with file_size_limit(200_000):
        assert "file-size limit" in explained(train_recipe, recipe)
    assert not recipe.folder.checkpoint_steps() and not recipe.folder.staging.exists()
    assert train_recipe(recipe).model.exists()
