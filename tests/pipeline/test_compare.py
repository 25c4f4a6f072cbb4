import json
import shutil

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import rl
from rl.core.types import UserError
from rl.study.benchmarks import studies_in
from rl.study.comparison import load_comparison
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from tests.tiny import CHAT_TEMPLATE

SUMS = [{"problem": f"{a} + {b}", "answer": a + b} for a in range(1, 6) for b in range(1, 7)]
KEYS = {"prompt.template": "{problem} =", "sampling": {"max_tokens": 4, "stop": "\n"}}
KEYS |= {"eval.samples": 8, "eval.temperature": 1.0}
OFF = ("eval.fair", "eval.exact", "eval.divergence", "eval.reach", "controls.sharpened")
QUICK = KEYS | dict.fromkeys(OFF, False)


@pytest.fixture
def sums(tmp_path):
    path = tmp_path / "sums.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in SUMS))
    return str(path)


def test_two_checkpoints_get_all_the_evidence_and_lend_problems_to_the_search(
    adder, sums, tmp_path, evaluated
):
    keys, models = KEYS | {"task.path": sums}, (adder(), adder("qwen2"))
    report = rl.compare(*models, keys, out=tmp_path / "ab").to_json()
    lent = report["fair"]["search"]["base"]["lent"]
    assert (report["problems"], len(lent), report["fair"]["problems"]) == (30, 6, 24)
    assert report["fair"]["search"]["trained"]["lent"] == lent
    assert all(report[key] for key in ("verdict", "exact", "controls", "divergence", "methods"))
    assert report["fair"]["exact"] and not report["missing"]
    for choice in report["fair"]["chosen"].values():
        settings = f"{choice['temperature']:g} and the prompt {json.dumps(choice['template'])}"
        assert f"temperature {settings}" in report["methods"]
    assert (tmp_path / "ab/eval/trained/reach.jsonl").exists()
    assert list(report["labels"].values()) == [model.name for model in models]
    assert rl.load(tmp_path / "ab/counts.csv").to_json()["fair"]["band"] == report["fair"]["band"]

    evaluated.clear()
    assert rl.compare(*models, keys, out=tmp_path / "ab").to_json() == report
    assert not evaluated
    before = (tmp_path / "ab/eval/base/samples.jsonl").read_text()
    more = rl.compare(*models, keys | {"eval.samples": 10}, out=tmp_path / "ab")
    assert max(more.pass_at_k["trained"]) == 10
    assert (tmp_path / "ab/eval/base/samples.jsonl").read_text().startswith(before)
    evaluated.clear()
    rl.compare(adder(), adder("gpt2"), keys | {"eval.fair": False}, out=tmp_path / "ab")
    assert evaluated == ["ab/trained"] and (tmp_path / "ab/eval/stale-1-trained").is_dir()


def test_the_search_takes_another_source_and_the_test_set_stays_whole(adder, sums, tmp_path):
    keys = {"task.path": sums, "task.validation": {"name": "arithmetic", "digits": 2, "size": 12}}
    found = rl.compare(adder(), adder("qwen2"), QUICK | keys | {"eval.fair": True}, out=tmp_path)
    assert found.to_json()["fair"]["problems"] == 30


def test_adapters_and_bare_checkpoints_give_the_samples_of_the_whole_model(adder, sums, tmp_path):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(adder()), config)
    model.save_pretrained(adapter := tmp_path / "adapter")
    shutil.copytree(adapter, moved := tmp_path / "from-cluster")
    named = (moved / "adapter_config.json").read_text().replace(str(adder()), "/gone/base")
    (moved / "adapter_config.json").write_text(named)
    model.merge_and_unload().save_pretrained(tmp_path / "global_step_5/actor/huggingface")
    models = [tmp_path / "global_step_5", adapter, moved]
    keys = QUICK | {"task.path": sums, "eval.temperature": 0, "eval.samples": 1}
    with pytest.raises(UserError, match=r"(?s)'/gone/base'.*adapters_on_base=true"):
        rl.compare(adder(), models, keys, out=tmp_path / "r")
    assert not (tmp_path / "r").exists()
    keys |= {"report.labels": list("ABCD"), "adapters_on_base": True}
    found = rl.compare(adder(), models, keys, out=tmp_path / "r")
    assert list(found.members) == list("BCD")
    whole, *others = ([row["text"] for row in each.samples()] for each in found.members.values())
    assert others == [whole, whole]
    assert whole != [row["text"] for row in found.samples("base")]


def test_both_get_one_prompt_and_what_another_tokenizer_rules_out_is_named(adder, sums, tmp_path):
    shutil.copytree(adder("qwen2"), other := tmp_path / "chat")
    tokenizer = AutoTokenizer.from_pretrained(other)
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.add_tokens(["<new>"])
    tokenizer.save_pretrained(other)
    keys = {"task.path": sums, "sampling.max_tokens": 4, "eval.samples": 2, "eval.fair": False}
    report = rl.compare(adder(), other, keys, out=tmp_path / "r").to_json()
    base, trained = (each["prompt"] for each in report["evaluations"].values())
    assert base == trained
    assert list(report["missing"]) == ["reach", "divergence"] and report["exact"]
    assert any("reach" in each and "different tokenizers" in each for each in report["notes"])


@pytest.mark.parametrize(
    ("file", "says"), [("actor/model_world_size_8_rank_0.pt", "model_merger"), ("x", "no weights")]
)
def test_a_folder_with_no_model_is_refused_before_any_sampling(file, says, adder, sums, tmp_path):
    (path := tmp_path / "step" / file).parent.mkdir(parents=True)
    path.touch()
    with pytest.raises(rl.UserError, match=says):
        rl.compare(adder(), tmp_path / "step", {"task.path": sums}, out=tmp_path / "r")
    assert not (tmp_path / "r").exists()


def suite(sums):
    generated = {"name": "arithmetic", "digits": 1, "eval": {"samples": 4, "problems": 5}}
    return {"My sums, v1.0": {"path": sums, "sampling": {"max_tokens": 3}}, "Made": generated}


def test_each_benchmark_has_its_own_settings_and_their_number_is_allowed_for(
    adder, sums, tmp_path, evaluated
):
    keys = QUICK | {"benchmarks": suite(sums), "report.labels": ["Q", "Q + GRPO"]}
    found = rl.compare(adder(), adder("qwen2"), keys, out=tmp_path / "r")
    mine, made = found.to_json()["benchmarks"].values()
    assert list(found.benchmarks) == list(suite(sums)) and found.verdict is None
    assert [(each["problems"], each["k"]) for each in (mine, made)] == [(30, 8), (5, 4)]
    assert mine["evaluations"]["trained"]["sampling"]["max_tokens"] == 3
    assert mine["allowed_for"] == made["allowed_for"] == 2
    assert [row["model"] for row in found.to_json()["table"]] == ["Q", "Q + GRPO"] * 2
    assert (
        "5 problems, with 4 samples of up to 4 tokens" in (tmp_path / "r/methods.txt").read_text()
    )

    evaluated.clear()
    keys["benchmarks"] = {"New": {"path": sums, "answer": "first"}} | suite(sums)
    again = rl.compare(adder(), adder("qwen2"), keys, out=tmp_path / "r").to_json()
    assert evaluated == ["New/base", "New/trained"]
    assert again["benchmarks"]["Made"]["allowed_for"] == 3


def test_one_model_on_benchmarks(adder, sums, tmp_path):
    keys = KEYS | {"model": adder(), "benchmarks": suite(sums), "report.labels": "Mine"}
    found = rl.evaluate(None, keys, out=tmp_path / "r")
    assert [max(each.pass_at_k["base"]) for each in found.benchmarks.values()] == [8, 4]
    assert {row["model"] for row in rl.load(tmp_path / "r").to_json()["table"]} == {"Mine"}


def test_benchmarks_are_added_to_a_finished_study_that_has_moved(
    tiny_recipe, sums, tmp_path, evaluated
):
    keys = {"seeds": [0, 1], "train.steps": 1, "eval.reach": False}
    before = rl.run(tiny_recipe, keys).to_json()
    evaluated.clear()
    report = rl.run(tiny_recipe, keys | {"benchmarks": {"S": sums}}).to_json()
    assert evaluated == ["S/base", "seed-0/trained", "seed-1/trained"]
    assert report["over_seeds"] == before["over_seeds"]
    assert report["benchmarks"]["S"]["over_seeds"]["seeds"] == 2
    assert [row["model"] for row in report["table"]] == ["base", "trained"]
    evaluated.clear()
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    rl.run(tiny_recipe, keys | {"benchmarks": {"S": sums}}, out=moved)
    assert not evaluated


def test_a_typed_key_holds_in_a_shipped_suite_but_not_over_benchmarks_that_are_typed():
    def samples(*words):
        studies = studies_in(plan(load_recipe("math-suite", words)))
        return [study.recipe.eval.samples for study in studies]

    assert samples() == [128] * 4 + [1024] * 2
    assert samples("eval.samples=8", "benchmarks.AMC23.eval.samples=9") == [8] * 5 + [9]
    assert (
        samples("benchmarks.GSM8K=null")[0:2] == [128] * 2 and len(samples("benchmarks=amc")) == 1
    )
    assert samples("eval.samples=8", "benchmarks={A: {name: amc, eval: {samples: 2}}}") == [2]
    with pytest.raises(rl.UserError, match=r"benchmark A: eval\.sample is not"):
        samples("benchmarks={A: {name: amc, eval: {sample: 2}}}")


@pytest.mark.slow
def test_the_command_on_two_ranks(adder, sums, rlvr, tiny_recipe):
    words = [adder(), adder("qwen2"), f"benchmarks={{S: {sums}}}", "eval.fair=false", "out=r"]
    done = rlvr("launch", "--ranks", 2, "compare", *words, "--recipe", tiny_recipe)
    assert done.returncode == 0, done.stderr
    assert "1 benchmark, under one prompt" in done.stdout and adder("qwen2").name in done.stdout


def test_a_local_file_replaces_a_benchmarks_source_and_leaves_its_settings():
    typed = ["benchmarks.AMC23.path=amc.jsonl", "benchmarks.AMC23.validation.path=other.jsonl"]
    assert load_recipe("math-suite", typed).benchmarks["AMC23"] == {
        "path": "amc.jsonl",
        "eval.samples": 1024,
        "validation": {"path": "other.jsonl"},
    }


@pytest.mark.parametrize(("models", "labels"), [(["a", "b"], ("A", "B")), (["a", "c"], ())])
def test_a_recipes_labels_go_with_its_models(models, labels):
    recipe = {"model": "a", "trained": "b", "task": "arithmetic", "report": {"labels": ["A", "B"]}}
    assert load_comparison(models, recipe, {}).report.labels == labels


def test_a_new_comparison_takes_vllm_where_that_can_do_the_work(adder, sums, tmp_path, monkeypatch):
    for module in ("rl.sampling.settings.backends", "rl.sampling.backends.choose"):
        monkeypatch.setattr(f"{module}.find_spec", lambda name: True)

    def backend(trained, keys):
        keys = {"task.path": str(sums), "out": str(tmp_path / "r"), **keys}
        return load_comparison([str(adder()), str(trained)], None, keys).eval.backend

    assert backend(adder(), {}) == "vllm"
    for keys in ({"eval.backend": "local"}, {"strategy.name": "power"}, {"eval.temperature": 3}):
        assert backend(adder(), keys) == "local"
    (latent := tmp_path / "latent").mkdir()
    (latent / "grid.json").write_text("{}")
    assert backend(latent, {}) == "local"
    keys = QUICK | {"task.path": sums, "eval.backend": "local"}
    rl.compare(adder(), adder(), keys, out=tmp_path / "r")
    assert backend(adder(), {}) == "local"
