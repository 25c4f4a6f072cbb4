import json
import random

import pytest

import rl
from rl.core.store.files import read_rows
from rl.core.store.layout import OWN_PROMPT
from rl.core.types import Problem
from rl.evaluation.prompt_library import shipped_prompts
from rl.sampling.backends.choose import Backend
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from rl.verdict.report import build_report
from tests.running import run_recipe, train_recipe

# After a new line, the model was only ever taught more of them.
POOR = ['prompt.template="{problem}\\n"', "eval.reach=false", "eval.base_tries=0"]


def search_in(folder):
    return json.loads(folder.fair.read_text())


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_turning_it_on_only_adds_to_a_finished_run(tiny_recipe, monkeypatch):
    run = run_recipe(load_recipe(tiny_recipe, POOR))
    before, plain = contents(run.evaluations), build_report([run.root]).to_json()
    run_recipe(recipe := load_recipe(tiny_recipe, [*POOR, "eval.fair=true"]))
    assert before.items() <= contents(run.evaluations).items()
    report = build_report([run.root]).to_json()
    assert plain["fair"] is None
    assert all(report[key] == plain[key] for key in ("pass_at_k", "band"))
    assert report["fair"]["chosen"]["base"]["prompt"] != OWN_PROMPT
    assert report["fair"]["pass_at_k"]["base"]["16"] > report["pass_at_k"]["base"]["16"]
    base, trained = (search_in(run.eval(role)) for role in ("base", "trained"))
    assert {t["prompt"] for t in base["trials"]} == {t["prompt"] for t in trained["trials"]}
    monkeypatch.setattr(Backend, "local", None)
    run_recipe(recipe)  # with no model to load


def test_the_users_prompts_are_searched_too_and_never_on_test_problems(tiny_recipe):
    keys = ["eval.fair=true", "eval.fair_temperatures=0.5"]
    keys += ['eval.fair_prompts=["{problem} ="]', "eval.samples=8"]
    run = run_recipe(load_recipe(tiny_recipe, [*POOR, *keys]))
    found = search_in(folder := run.eval("base"))
    assert found["temperatures"] == [0.5, 1.0]
    assert "added 1" in {trial["prompt"] for trial in found["trials"]}
    records = [json.loads(path.read_text()) for path in folder.root.glob("search/*/eval.json")]
    yours = [each for each in records if each["asked"]["template"] == "{problem} ="]
    assert {tuple(each["sampling"]["stop"]) for each in yours} == {("\n",)}
    tested = {row["problem_id"] for row in read_rows(folder.problems)}
    trials = list(folder.root.glob("search/*/problems.jsonl"))
    assert len(trials) >= found["prompts"] > 10
    assert not tested & {row["problem_id"] for path in trials for row in read_rows(path)}


def test_seeds_share_the_bases_search_and_more_samples_top_it_up(tiny_recipe, evaluated):
    keys = [*POOR, "eval.fair=true", "seeds=[0, 1]", "eval.fair_temperatures=1"]
    keys += ["eval.base_tries=64", "train.steps=1"]
    run = run_recipe(load_recipe(tiny_recipe, [*keys, "eval.samples=4"]))
    searched = len(list(run.eval("base").root.glob("base-fair-*")))
    assert sum(name.endswith("/base-fair") for name in evaluated) == searched > 0
    run_recipe(load_recipe(tiny_recipe, [*keys, "eval.samples=6"]))
    assert build_report([run.root]).to_json()["fair"]["over_seeds"]["k"] == 6


def test_a_task_too_small_for_validation_is_searched_on_training_problems(tiny_recipe, tmp_path):
    rows = [{"problem": f"1 + {n}", "answer": n + 1} for n in (1, 2, 3)]
    for name, some in {"train": rows[:2], "test": rows[2:]}.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in some))
    task = f"task={{path: {tmp_path}/train.jsonl, test: {tmp_path}/test.jsonl}}"
    recipe = load_recipe(tiny_recipe, [task, "eval.fair=true", "train.prompts=1"])
    assert not recipe.task.problems("validation")
    assert search_in(run_recipe(recipe).eval("base"))["split"] == "train"


@pytest.mark.parametrize(("samples", "most"), [(4, 512), (128, 6 * 128)])
def test_a_search_draws_no_more_than_the_evaluation_or_a_floor(samples, most, tiny_recipe):
    keys = [*POOR, "eval.fair=true", f"eval.samples={samples}", "train.steps=1"]
    folder = run_recipe(load_recipe(tiny_recipe, keys)).eval("base")
    drawn = sum(len(list(read_rows(path))) for path in folder.root.glob("search/*/samples.jsonl"))
    assert most / 2 < drawn <= most


def test_benchmarks_with_one_validation_set_share_a_search(tiny_recipe, adder, tmp_path):
    for name, first in {"validation": (1, 2), "a": (3,), "b": (4,)}.items():
        rows = [{"problem": f"{a} + {b}", "answer": a + b} for a in first for b in range(1, 7)]
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    suite = {
        name: {"path": f"{tmp_path}/{name}.jsonl", "validation": f"{tmp_path}/validation.jsonl"}
        for name in "ab"
    }
    keys = {"benchmarks": suite, "eval.fair": True, "eval.base_tries": 0, "eval.reach": False}
    keys |= {"eval.exact": False, "eval.divergence": False, "controls.sharpened": False}
    result = rl.compare(adder(), adder("qwen2"), keys, recipe=tiny_recipe, out=tmp_path / "out")
    searched = {path.parts[-4:-1] for path in (tmp_path / "out").rglob("search")}
    assert searched == {("a", "eval", "base"), ("a", "eval", "trained")}
    assert all(each.to_json()["fair"] for each in result.benchmarks.values())


def test_it_is_on_for_a_pretrained_base_and_off_for_a_new_one():
    task = ["task.name=arithmetic", "kind=sft"]
    assert plan(load_recipe(None, ["model=some/model", *task])).recipe.eval.fair
    assert not plan(load_recipe(None, ["model=new", *task])).recipe.eval.fair
    assert plan(load_recipe(None, ["model=new", "eval.fair=true", *task])).recipe.eval.fair


def test_training_alone_does_not_search(tiny_recipe):
    assert not train_recipe(load_recipe(tiny_recipe, ["eval.fair=true"])).evaluations.exists()


@pytest.mark.parametrize("text", ["{a} + {b}", "Ann has {a} pens and buys {b}. How many now?"])
@pytest.mark.parametrize("max_tokens", [8, 256])
def test_each_shipped_prompt_is_its_own_and_can_end(text, max_tokens):
    rng = random.Random(0)
    pairs = [(rng.randrange(99), rng.randrange(99)) for _ in range(12)]
    problems = [
        Problem("", text.format(a=a, b=b), f"{a + b}", {}, f"So {a + b}.") for a, b in pairs
    ]
    plain, chat = (shipped_prompts(problems[8:], problems[:8], max_tokens, c) for c in (0, 1))
    assert plain.keys() == chat.keys()
    assert len(set(plain.values())) == len(plain) >= 8
    assert all(prompt.stop for prompt in plain.values())
    assert chat["chat"].style == "chat"
    assert ("step by step" in plain) == (max_tokens > 8)
    assert problems[0].text in plain["few-shot questions"].template


def test_an_added_prompt_that_is_the_recipes_own_is_not_tried_twice(tiny_recipe):
    keys = ["eval.fair=true", "eval.fair_problems=2", "train.steps=1", "eval.reach=false"]
    keys += ['eval.fair_prompts=["{problem} =", "So {problem} ="]']
    found = search_in(run_recipe(load_recipe(tiny_recipe, keys)).eval("base"))
    assert {each["prompt"] for each in found["trials"]} & {"added 1", "added 2"} == {"added 2"}
