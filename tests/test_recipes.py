"""Every recipe with stages, and `r1-zero`, from end to end at a size of seconds."""

import json

import pytest

from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from rl.study.unused_keys import warn_of_unused_keys
from rl.verdict.report import build_report
from tests.running import run_recipe

TINY = [
    *("train.steps=1", "train.prompts=2", "train.samples=2", "train.warmup_steps=0"),
    *("sft.epochs=null", "new={layers: 1, width: 16, heads: 2}", "sampling.max_tokens=4"),
    *("eval.problems=2", "eval.samples=2", "eval.base_tries=8", "eval.fair=false"),
    # An untaught model is never right, and the stages after it still need examples.
    "collect={problems: 2, samples: 1, correct: false, readable: false}",
]
FEW = ["task.size=12"]
SUMS = "{name: arithmetic, size: 12}"
LATENT = ["task={name: sudoku, side: 4, blanks: [2, 4], size: 4}", "sampling.max_tokens=16"]
SMALLER = {
    "r1": [*FEW, f"stages.mixed-rl.task={{mix: [{SUMS}], test: {SUMS}}}"],
    "recursive": [*FEW, "stages.pretrain.sft.data={}", "stages.pretrain.task.records=2"],
    "compute-optimal": [*FEW, "stages.rater.reward_model.labels=outcome"],
    "process-reward": [*FEW, "stages.exact.reward_model.labels=outcome"],
    **{name: [*FEW, "seeds=[]", "sft.data={}"] for name in ("aha", "aha-search", "wait-checks")},
    "aha-pretrained": [*FEW, "seeds=[]", "sft.data={}"],
    "r1-checks": [*FEW, "seeds=[]", "stages.pretrain.sft.data={}"],
    "curriculum": [*FEW, "seeds=[]", f"stages.pretrain.sft.data={{task: {SUMS}}}"],
    "keep-coverage": [*FEW, "seeds=[]"],
    "latent": LATENT,
    "latent-full": [*LATENT, "latent.steps=2"],
}
SMALLER["recursive"] += [
    "new.context=320",
    "stages.direct.sft.data=[{strategy: {name: recursive}}]",
]
STAGED = [
    *("scratchpad", "ablation", "star", "r1-zero", "r1", "controller", "distill", "aha"),
    *("vote", "wait", "process-reward", "compute-optimal", "keep-coverage", "curriculum"),
    *("aha-search", "aha-pretrained", "r1-checks", "wait-checks"),
    *("hanoi", "offload", "recursive", "latent", "latent-full"),
]


def runs_through(name, *keys):
    recipe = load_recipe(name, [*TINY, *keys])
    study, report = plan(recipe), build_report([run_recipe(recipe).root]).to_json()
    comparisons = report["comparisons"] or [report]
    assert len(comparisons) == len(study.compared)
    for each in comparisons:  # one step with no reward leaves the weights as they were
        assert each["verdict"] or each["no_verdict"] in ("random base", "same weights")
    lines = report.get("budgets", {}).get("lines", [])
    assert sum(len(line["points"]) for line in lines) == len(study.points)


@pytest.mark.parametrize("name", STAGED)
def test_a_recipe(name, adder, tmp_path):
    model = [f"model={adder()}"] * (load_recipe(name).model != "new")
    runs_through(name, *SMALLER.get(name, FEW), *model, f"out={tmp_path}")


@pytest.mark.parametrize("name", ["vote", "wait", "process-reward", "compute-optimal"])
def test_a_finished_run_takes_the_place_of_the_teaching(name, thinker):
    model = load_recipe(thinker).model
    study = plan(load_recipe(name, [f"model={model}"]))
    assert not any(run.trains for run in study.runs)
    assert {point.recipe.model for point in study.points} == {model}


def test_a_rival_whose_training_is_skipped_is_named(thinker, adder, capsys):
    own = f"model={load_recipe(thinker).model}"
    for keys, warns in (
        ([], False),
        ([own], True),
        ([own, f"budgets.larger.model={adder()}"], False),
    ):
        warn_of_unused_keys(plan(load_recipe("compute-optimal", keys)))
        assert ("budgets.larger.model=MODEL" in capsys.readouterr().err) == warns


@pytest.mark.parametrize("name", ["r1-zero-full", "r1-full", "distill-full"])
def test_a_full_size_recipe(name, adder, tmp_path):
    rows = [{"problem": f"{n} + 1?", "solution": f"It is \\boxed{{{n + 1}}}."} for n in range(30)]
    file = tmp_path / "math.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    local = {
        "r1-full": [f"stages.sft.sft.data=[rejection-sampling, {file}]"],
        "distill-full": [f"stages.samples.model={adder()}", "prompt.style=r1-zero"],
    }
    keys = [f"model={adder()}", f"task={file}", f"out={tmp_path / 'run'}", *local.get(name, [])]
    runs_through(name, *keys)
