"""`rlvr compare BASE FOLDER`, on the folders that TRL and verl leave."""

import json
import os
import shutil
from functools import cache

import peft
import pytest
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import rl
from rl.cli.report import show
from rl.core.store.files import read_rows, write_rows
from rl.study.comparison import load_comparison
from tests.tiny import tiny_model

SUMS = [{"problem": f"{a} + {b}", "answer": a + b} for a in range(1, 6) for b in range(1, 7)]
OFF = ("eval.fair", "eval.exact", "eval.divergence", "eval.reach", "controls.sharpened")
QUICK = {"prompt.template": "{problem} =", "sampling.stop": "\n", "sampling.max_tokens": 4}
QUICK |= {"eval.samples": 8, "eval.temperature": 1.0, "eval.base_tries": 0}
QUICK |= dict.fromkeys(OFF, False)


@pytest.fixture
def keys(tmp_path):
    write_rows(tmp_path / "sums.jsonl", SUMS)
    return QUICK | {"task.path": str(tmp_path / "sums.jsonl"), "out": str(tmp_path / "r")}


@pytest.fixture(scope="module")
def trl_output(adder, tmp_path_factory):
    """What TRL's own trainer leaves after ten steps: three checkpoints and the final model."""

    @cache
    def folder(lora=False):
        config = GRPOConfig(
            str(out := tmp_path_factory.mktemp("trl") / "grpo"),
            max_steps=10,
            save_steps=4,
            learning_rate=1e-3,
            per_device_train_batch_size=4,
            num_generations=4,
            max_completion_length=3,
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            report_to=[],
        )
        trainer = GRPOTrainer(
            str(adder()),
            reward_funcs=lambda completions, **_: list(map(float, range(len(completions)))),
            args=config,
            train_dataset=Dataset.from_list([{"prompt": "9 + 9 ="}] * 4),
            peft_config=peft.LoraConfig(r=2, target_modules="all-linear") if lora else None,
        )
        trainer.train()
        trainer.save_model()
        return out

    return folder


@pytest.fixture
def verl_output(adder, tmp_path):
    """Saves one of verl's steps, with no tokenizer. A model that cannot add has random weights."""

    def save(step, can_add):
        model = tmp_path / f"verl/global_step_{step}/actor/huggingface"
        if can_add:
            shutil.copytree(adder("qwen2"), model, ignore=shutil.ignore_patterns("tokenizer*"))
        else:
            tiny_model("llama", initializer_range=0.2 + step / 1000).save_pretrained(model)
        (model.parent / "model_world_size_1_rank_0.pt").touch()
        (tmp_path / "verl/latest_checkpointed_iteration.txt").write_text(str(step))
        return tmp_path / "verl"

    return save


def problems_in(folder):
    return {row["problem"] for row in read_rows(folder / "problems.jsonl")}


def steps_of(base, models, keys):
    return list(load_comparison([str(base), *map(str, models)], None, keys).checkpoints)


@pytest.mark.parametrize("lora", [False, True])
def test_trls_folder_and_its_glob_give_one_curve(
    lora, trl_output, adder, keys, tmp_path, monkeypatch, evaluated
):
    monkeypatch.chdir(tmp_path)
    del keys["out"]
    folder = trl_output(lora)
    report = rl.compare(adder(), folder, keys).to_json()
    points = report["checkpoints"]
    assert [point["step"] for point in points] == [0, 4, 8, 10]
    assert points[0]["pass_at_k"]["8"] == report["pass_at_k"]["base"]["8"]
    _, best = max((point["validation"], point["step"]) for point in points[1:])
    assert report["chosen_step"] == best
    evaluated.clear()
    assert rl.compare(adder(), sorted(folder.glob("checkpoint-*")), keys).to_json() == report
    assert not evaluated and len(list(tmp_path.glob("runs/*"))) == 1


def test_the_choice_goes_by_validation_problems_and_not_by_the_test(
    adder, verl_output, keys, tmp_path, capsys
):
    verl_output(5, can_add=False)
    folder = verl_output(20, can_add=True)
    # By this grader any response to a validation problem is right, unless it is a number.
    (tmp_path / "odd.py").write_text(
        "def problems():\n"
        "    return [{'problem': f'{a} + 7', 'answer': '0'} for a in range(1, 9)]\n"
        "def grade(response, problem):\n"
        "    return not response.strip().isdigit()\n"
    )
    source = {"name": f"{tmp_path}/odd.py:problems", "grader": f"{tmp_path}/odd.py:grade"}
    result = rl.compare(adder(), folder, keys | {"task.validation": source})
    report = result.to_json()
    _, early, late = report["checkpoints"]
    assert late["pass_at_k"]["1"] > early["pass_at_k"]["1"] == result.pass_at_k["trained"][1]
    assert (report["chosen_step"], report["problems"]) == (5, 30)
    said = "step 5, which had the best pass@1 of 2 checkpoints on 8 validation problems"
    show(result)
    assert said in capsys.readouterr().out
    for name in ("report.html", "report.md", "methods.txt"):
        assert said in (tmp_path / "r" / name).read_text()
    rl.load(tmp_path / "r").save(tmp_path / "again")
    assert (tmp_path / "again/report.html").read_text() == (tmp_path / "r/report.html").read_text()
    from_counts = rl.load(tmp_path / "r/counts.csv").to_json()
    assert all(from_counts[key] == report[key] for key in ("checkpoints", "chosen_step", "verdict"))


def test_only_the_chosen_one_gets_the_costly_parts_and_the_search_sees_no_test_problem(
    adder, verl_output, keys, tmp_path
):
    verl_output(5, can_add=False)
    costly = {"eval.fair": True, "eval.divergence": True, "eval.fair_temperatures": []}
    report = rl.compare(adder(), verl_output(20, can_add=True), keys | costly).to_json()
    assert (report["chosen_step"], report["problems"], report["fair"]["problems"]) == (20, 24, 24)
    evaluations = tmp_path / "r/eval"
    searched = {path.parent.name for path in evaluations.glob("*/fair.json")}
    assert searched == {"base", "trained"} and report["divergence"]
    held_out, tested = problems_in(evaluations / "validation-5"), problems_in(evaluations / "base")
    assert len(held_out) == 6 and not held_out & tested
    assert problems_in(evaluations / "step-20") == problems_in(evaluations / "trained") == tested
    trials = list(evaluations.glob("*/search/search-*"))
    assert trials and all(problems_in(trial) <= held_out for trial in trials)


def test_a_later_checkpoint_costs_only_its_own_samples_and_may_take_the_verdict(
    adder, verl_output, keys, tmp_path, evaluated, capsys
):
    del keys["sampling.max_tokens"]  # so it is measured, once for each model
    keys |= {"sampling.stop": ["\n", "\ufffd"], "eval.problems": 6}
    first = rl.compare(adder(), verl_output(5, can_add=False), keys).to_json()
    assert first["chosen_step"] == 5 and "the only checkpoint" in first["sentence"]
    evaluated.clear()
    capsys.readouterr()
    folder = verl_output(20, can_add=True)
    again = rl.compare(adder(), folder, keys).to_json()
    assert evaluated == ["r/validation", "r/step-20"]
    assert capsys.readouterr().err.count("Measuring how long") == 1
    assert again["chosen_step"] == 20 and again["checkpoints"][:2] == first["checkpoints"]
    trained, step = (tmp_path / f"r/eval/{name}/samples.jsonl" for name in ("trained", "step-20"))
    assert trained.read_text() == step.read_text()

    shutil.rmtree(folder)
    with pytest.raises(rl.UserError, match="rlvr report"):
        rl.compare(adder(), folder, keys)
    assert rl.load(tmp_path / "r").to_json() == again


def test_a_stopped_command_shows_no_mix_of_settings_and_resumes(
    adder, trl_output, keys, tmp_path, monkeypatch
):
    rl.compare(adder(), trl_output(), keys)
    keys["eval.temperature"] = 0.7
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("rl.study.checkpoints.rates_of", lambda spec: 1 / 0)
        rl.compare(adder(), trl_output(), keys)
    stopped = rl.load(tmp_path / "r").to_json()
    assert not any(map(stopped.get, ("verdict", "checkpoints", "chosen_step")))
    resumed = rl.compare(adder(), trl_output(), keys).to_json()
    assert resumed == rl.compare(adder(), trl_output(), keys, out=tmp_path / "new").to_json()


def test_benchmarks_share_one_choice_and_lend_it_none_of_their_test_problems(
    adder, verl_output, keys, tmp_path
):
    verl_output(5, can_add=False)
    verl_output(20, can_add=True)
    made = {"name": "arithmetic", "digits": 1}
    (tmp_path / "own.py").write_text("def same(text, problem):\n    return problem.gold in text\n")
    mine = {"path": keys.pop("task.path"), "grader": f"{tmp_path}/own.py:same"}
    keys["benchmarks"] = {"Mine": mine, "Made": made}
    report = rl.compare(adder(), verl_output(100, can_add=False), keys).to_json()
    assert report["chosen_step"] == 20 and "One step was chosen for all" in report["methods"]
    graded = "on Mine were graded by the custom grader same. Any other answers were graded by rule"
    assert graded in report["methods"]
    for benchmark in report["benchmarks"].values():
        assert [point["step"] for point in benchmark["checkpoints"]] == [0, 5, 20, 100]
        assert (benchmark["chosen_step"], benchmark["allowed_for"]) == (20, 2)
    tested, validated = (
        set().union(*map(problems_in, tmp_path.glob(f"r/benchmarks/*/eval/{name}")))
        for name in ("trained", "validation-20")
    )
    assert validated and not validated & tested
    assert (tmp_path / "r/figures/checkpoints-2.svg").exists()


@pytest.mark.parametrize("lost", ["trainer_state.json", "model.safetensors", "half the weights"])
def test_a_half_written_checkpoint_is_left_out(lost, adder, trl_output, keys, tmp_path, capsys):
    shutil.copytree(trl_output(), folder := tmp_path / "live")
    (folder / "model.safetensors").unlink()
    weights = folder / "checkpoint-10/model.safetensors"
    if lost == "half the weights":
        weights.write_bytes(weights.read_bytes()[:5000])
    else:
        weights.with_name(lost).unlink()
    assert steps_of(adder(), [folder], keys) == [4, 8]
    assert "checkpoint-10" in capsys.readouterr().err


def test_the_final_model_joins_where_no_checkpoint_stands_for_it(adder, trl_output, keys, tmp_path):
    shutil.copytree(trl_output(), folder := tmp_path / "pruned")
    assert steps_of(adder(), [folder / "checkpoint-8", folder / "checkpoint-4"], keys) == [4, 8]
    shutil.rmtree(folder / "checkpoint-10")
    recipe = load_comparison([str(adder()), str(folder)], None, keys)
    assert recipe.checkpoints[10] == str(folder)
    assert steps_of(adder(), folder.glob("checkpoint-*"), keys) == [4, 8, 10]
    # Once training has gone on, the model in the folder is that of an earlier, unknown step.
    os.utime(folder / "model.safetensors", (0, 0))
    assert steps_of(adder(), [folder], keys) == [4, 8]


def test_verls_shards_get_the_command_that_merges_them(adder, verl_output, keys, tmp_path):
    verl_output(5, can_add=True)
    folder = verl_output(20, can_add=True)
    (folder / "global_step_20/actor/huggingface/model.safetensors").unlink()
    with pytest.raises(rl.UserError, match=r"in \S+step_20/actor; do python -m verl.model_merger"):
        rl.compare(adder(), folder, keys)
    assert not (tmp_path / "r").exists()
    (folder / "latest_checkpointed_iteration.txt").write_text("5")  # step 20 is being written
    assert steps_of(adder(), folder.glob("global_step_*/actor"), keys) == [5]


def test_what_cannot_be_chosen_among_is_refused_before_any_work(
    adder, verl_output, trl_output, keys, tmp_path
):
    folder = trl_output()
    write_rows(few := tmp_path / "few.jsonl", SUMS[:4])
    base, *others = sorted(folder.glob("checkpoint-*"))
    for models, changes, says in [
        ((adder(), folder), {"task.path": str(few)}, "none to spare.*task.validation"),
        ((adder(), folder), {"task.validation": {"path": str(few)}}, "among the test"),
        ((base, others), {}, "not earlier"),
        ((adder(), [verl_output(5, can_add=True), adder("qwen2")]), {}, "compared alone"),
    ]:
        with pytest.raises(rl.UserError, match=says):
            rl.compare(*models, keys | changes)
    assert not (tmp_path / "r").exists()


def test_checkpoints_that_began_as_separate_models_stay_so(adder, trl_output, keys, tmp_path):
    models = [trl_output() / "checkpoint-4", trl_output() / "checkpoint-8"]
    labelled = rl.compare(adder(), models, keys | {"report.labels": list("ABC")})
    assert list(labelled.members) == ["B", "C"]
    record = json.loads((path := tmp_path / "r/run.json").read_text())
    del record["recipe"]["checkpoints"]  # as the last release wrote it
    path.write_text(json.dumps(record))
    assert list(rl.compare(adder(), models, keys).members) == ["checkpoint-4", "checkpoint-8"]
    with pytest.raises(rl.UserError, match="started without checkpoints"):
        rl.compare(adder(), trl_output(), keys)
