import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import rl
from rl.core.store.files import read_rows
from rl.core.types import UserError
from rl.study.recipes.load import load_recipe
from scripts.kill_check import without_times
from tests.running import eval_recipe, run_recipe, train_recipe


def outcome(run):
    weights = load_file(run.model / "model.safetensors")
    metrics = list(map(without_times, read_rows(run.metrics)))
    samples = sorted(map(json.dumps, read_rows(run.eval("trained").samples)))
    return {name: tensor.tolist() for name, tensor in weights.items()}, metrics, samples


def test_training_raises_the_reward_and_plain_generate_does_the_sums(tiny_recipe):
    recipe = load_recipe(
        tiny_recipe, ["train.steps=100", "train.prompts=16", "train.save_every=100"]
    )
    run = train_recipe(recipe)
    rewards = [row["reward"] for row in read_rows(run.metrics)]
    assert sum(rewards[-10:]) > 2 * sum(rewards[:10]) > 0

    def greedy_right(folder):
        model, tokenizer = (
            AutoModelForCausalLM.from_pretrained(folder),
            AutoTokenizer.from_pretrained(folder),
        )
        problems = recipe.task.problems("train")
        ids = torch.tensor(tokenizer([f"{p.text} =" for p in problems]).input_ids)
        texts = tokenizer.batch_decode(model.generate(ids, max_new_tokens=4)[:, ids.size(1) :])
        return sum(t.split()[0] == p.gold for t, p in zip(texts, problems, strict=True))

    assert greedy_right(run.model) > greedy_right(recipe.model)


@pytest.mark.parametrize("engine", ["tree", "stock"])
def test_more_steps_and_samples_give_the_run_that_asked_for_them_at_once(
    engine, tiny_recipe, tmp_path
):
    def run(*overrides):
        return run_recipe(load_recipe(tiny_recipe, [f"train.engine={engine}", *overrides]))

    run("train.steps=2", "eval.samples=8")
    assert outcome(run()) == outcome(run(f"out={tmp_path / 'at-once'}"))


def test_resuming_rolls_the_metrics_back_to_the_checkpoint(tiny_recipe):
    run = run_recipe(load_recipe(tiny_recipe))
    unbroken = outcome(run)
    for lost in (run.model, run.checkpoints / "step-4", run.eval("trained").root):
        shutil.rmtree(lost)
    assert outcome(run_recipe(load_recipe(tiny_recipe))) == unbroken


def test_a_changed_recipe_is_refused_with_the_keys_that_differ(tiny_recipe):
    train_recipe(load_recipe(tiny_recipe))
    with pytest.raises(
        UserError, match=r"(?s)train\.steps: was 4, is now 3.*train\.lr: was 0\.001"
    ):
        train_recipe(load_recipe(tiny_recipe, ["train.lr=0.5", "train.steps=3"]))


def test_a_typo_that_did_no_work_does_not_claim_the_folder(tiny_recipe, tmp_path):
    with pytest.raises(UserError, match="Cannot load"):
        run_recipe(load_recipe(tiny_recipe, [f"model={tmp_path}"]))
    assert run_recipe(load_recipe(tiny_recipe)).model.exists()


def test_a_model_that_the_tree_cannot_serve_runs_and_says_so(tiny_recipe, adder, capsys):
    run = run_recipe(load_recipe(tiny_recipe, [f"model={adder('gemma2')}"]))
    assert "attention cannot be replaced. Taking the slower stock path" in capsys.readouterr().err
    assert json.loads(run.record.read_text())["kernels"]["engine"] == "stock"
    assert any(row["grad_norm"] > 0 for row in read_rows(run.metrics))


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["sampling.max_tokens=1"], "truncated at 1 tokens"),
        (['sampling.stop=" "'], "no answer could be read"),
        (["task.digits=9", "task.size=20", "prompt.template={problem}\n1 + 1 ="], "too hard"),
    ],
)
def test_no_reward_is_explained(overrides, cause, tiny_recipe, capsys):
    train_recipe(load_recipe(tiny_recipe, overrides))
    assert cause in capsys.readouterr().err


def test_eval_takes_the_whole_file_and_scores_the_unseen_problems(tiny_recipe, tmp_path, capsys):
    rows = [{"problem": f"{a} + {b}", "answer": a + b} for a in range(1, 6) for b in range(1, 5)]
    (tmp_path / "p.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    source = f"task.path={tmp_path / 'p.jsonl'}"
    run = train_recipe(load_recipe(tiny_recipe, [source, "train.steps=1"]))
    overrides = [source, f"model={run.model}", f"out={tmp_path / 'e'}", "eval.problems=99"]
    folder = eval_recipe(load_recipe(tiny_recipe, overrides))
    assert len(list(read_rows(folder.samples))) == 20 * 16
    seen = {row["problem_id"] for row in read_rows(folder.trained_on)}
    right = [row["correct"] for row in read_rows(folder.samples) if row["problem_id"] not in seen]
    found = rl.load(folder.root).to_json()
    assert (found["problems"], found["trained_on"]) == (16, 4)
    assert found["pass_at_k"]["base"]["1"] == pytest.approx(sum(right) / len(right))
    eval_recipe(load_recipe(tiny_recipe, [*overrides, "eval.temperature=0.1"]))
    assert "before a change to sampling.temperature" in " ".join(capsys.readouterr().err.split())


def test_edited_problems_are_noticed_and_more_steps_keep_the_old_evaluation(tiny_recipe, tmp_path):
    def write(name, answer):
        rows = [{"problem": f"{a} + {len(name)}", "answer": answer(a)} for a in range(1, 9)]
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    keys = [f"task.path={write('a.jsonl', lambda a: a + 7)}"]
    keys += [f"task.test={write('bb.jsonl', lambda a: a + 8)}"]
    run = run_recipe(load_recipe(tiny_recipe, keys))
    finished = run.eval("trained").samples.read_bytes()
    keys.append("train.steps=5")
    run_recipe(load_recipe(tiny_recipe, keys))
    assert run.eval("step-4").samples.read_bytes() == finished
    write("bb.jsonl", lambda a: a)
    run_recipe(load_recipe(tiny_recipe, keys))
    for role in ("base", "trained"):
        assert all(int(row["gold"]) < 9 for row in read_rows(run.eval(role).problems))
    write("a.jsonl", lambda a: a)
    with pytest.raises(UserError, match="The train problems have changed"):
        run_recipe(load_recipe(tiny_recipe, keys))
