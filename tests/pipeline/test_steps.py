"""One identity decides what is kept, shared, graded again and done again."""

import json
import random
import shutil
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from safetensors.torch import load_file, save_file

import rl
from rl.core.schema import is_within
from rl.core.store.files import read_rows
from rl.core.store.layout import RunFolder
from rl.core.store.records import flattened
from rl.evaluation.identity import draws
from rl.evaluation.spec import EvalSpec
from rl.study.plan import changed
from rl.study.recipes.load import load_recipe
from rl.study.resume import product_identity, product_inputs
from tests.running import eval_recipe, run_recipe, train_recipe

QUICK = ["train.steps=2", "eval.samples=8", "eval.reach=false", "eval.base_tries=0"]
# What a plain GRPO run's steps depend on. Every other key must change neither.
BOTH = ["model", "seed", "task", "prompt", "sampling"]
TRAINING = [*BOTH, "kind", "train", "reward", "traces", "vllm.max_length"]
SAMPLES = [*BOTH, "strategy", "eval.backend", "eval.problems", "eval.samples", "eval.split"]
SAMPLES += ["eval.temperature", "eval.top_p", "eval.top_k"]
OPERATIONAL = ["sampling.batch_tokens", "train.batch_tokens", "train.save_every", "train.sharding"]
OPERATIONAL += ["train.activation_checkpointing", "train.logged_rollouts"]
# Evaluations go by their problems, and these keys leave the test problems as they are.
SAME_PROBLEMS = ["task.weight", "task.size", "task.validation"]
# These lay out other runs or name other models, or need a second key. Other tests change them.
NOT_ALONE = ["trained", "seeds", "train.teacher", "train.reset_patience", "prompt.shots"]
NOT_ALONE += ["strategy.plan", "strategy.reward_model", "sft.data", "sampling.truncated"]
VALUES = {
    "kind": "sft",
    "task.name": "countdown",
    "task.validation": {"name": "arithmetic", "digits": 2},
    "task.test": {"name": "arithmetic", "digits": 2},
    "task.operations": ["-"],
    "task.digits": [2],
    "task.operands": [3],
    "task.test_digits": [2],
    "task.test_operands": [3],
    "prompt.template": "So {problem} =",
    "prompt.stop": ["."],
    "sampling.stop": ["."],
    "sampling.thinking": ["<a>", "</a>"],
    "strategy.name": "vote",
    "strategy.tools": ["python"],
    "strategy.options.weighted": [3],
    "strategy.options.beam": [3],
    "strategy.confidence": 0.9,
    "train.algorithm": "rloo",
    "train.advantage": "statistics:covariance",
    "train.adam_betas": [0.8, 0.9],
    "train.pass_rate": [0.1, 0.9],
    "collect.hint": "{problem} {answer}",
    "new.width": 64,
    "new.heads": 2,
    "eval.base_tries": 1,
    "eval.fair_prompts": ["So {problem}"],
    "controls.prompts": ["So {problem}"],
    "openai.url": "http://127.0.0.1:1/v1",
    "vllm.url": "http://127.0.0.1:1",
    "openai.key_env": "A_KEY",
    "serve.key_env": "A_KEY",
}


def options_of(recipe, key):
    *sections, name = key.split(".")
    for section in sections:
        recipe = getattr(recipe, section)
    annotation = type(recipe).model_fields[name].annotation
    literals = [each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal]
    return get_args(literals[0]) if literals else ()


def with_another_value(recipe, key, value, other_model):
    """Returns the first value that differs and is valid, and the recipe with it."""
    if key in VALUES or key == "model":
        candidates = [VALUES.get(key, other_model)]
    elif isinstance(value, bool):
        candidates = [not value]
    elif isinstance(value, int | float):
        candidates = [value + 1 if isinstance(value, int) else value / 2 or 0.5]
    else:
        candidates = [*options_of(recipe, key), "3", "64", "0.5", "true"]
    for candidate in candidates:
        try:
            other = changed(recipe, {key: candidate}, "The test")
        except rl.UserError:
            continue
        if other.model_dump() != recipe.model_dump():
            return candidate, other
    return None


def each_change(recipe, other_model):
    keys = flattened(recipe.model_dump(mode="json"))
    found = {
        key: with_another_value(recipe, key, value, other_model)
        for key, value in keys.items()
        if key not in NOT_ALONE
    }
    assert [key for key in found if not found[key]] == [], "These need a value in VALUES."
    return [(key, *each) for key, each in found.items()]


def depends(key):
    """Says whether the training, and whether the base's samples, depend on the key."""
    counts = key not in OPERATIONAL
    samples = is_within(key, SAMPLES) and key not in SAME_PROBLEMS
    return counts and is_within(key, TRAINING), counts and samples


def test_each_key_changes_the_identity_of_just_the_steps_that_depend_on_it(tiny_recipe, adder):
    def identities(recipe):
        training = product_identity(recipe, product_inputs(recipe)).hash
        return training, draws(EvalSpec.of(recipe, "base"))

    recipe = load_recipe(tiny_recipe, QUICK)
    before, wrong, count = identities(recipe), {}, 0
    for key, _, other in each_change(recipe, str(adder("qwen2"))):
        found = tuple(old != new for old, new in zip(before, identities(other), strict=True))
        count += 1
        if found != depends(key):
            wrong[key] = found
    assert not wrong
    assert count > 150


def work(run):
    paths = [run.model / "model.safetensors", run.eval("base").samples, run.eval("trained").samples]
    return [(path.read_bytes(), path.stat().st_mtime_ns) for path in paths]


def test_a_finished_run_redoes_just_the_steps_that_a_changed_key_bears_on(
    tiny_recipe, adder, tmp_path
):
    recipe = load_recipe(tiny_recipe, QUICK)
    first = shutil.copytree(run_recipe(recipe).root, tmp_path / "first")
    by_kind = {}
    for key, _, other in each_change(recipe, str(adder("qwen2"))):
        needs_more = ["out", "strategy", "controls", "eval.backend", "eval.against", "eval.fair"]
        if not is_within(key, needs_more):
            by_kind.setdefault(depends(key), []).append((key, other))
    rng = random.Random(0)
    for (trains, samples), changes in by_kind.items():
        for key, other in rng.sample(changes, 4):
            shutil.rmtree(recipe.out)
            run = RunFolder(shutil.copytree(first, Path(recipe.out)))
            before = work(run)
            if trains:  # a model is never replaced
                with pytest.raises(rl.UserError):
                    run_recipe(other)
                assert work(run) == before, key
                continue
            redone = [old != new for old, new in zip(before, work(run_recipe(other)), strict=True)]
            assert redone == [False, samples, samples], key
            if samples:
                fresh = eval_recipe(changed(other, {"out": str(tmp_path / key)}, "The test"))
                settings = json.loads(run.eval("base").record.read_text())["sampling"]
                assert settings == json.loads(fresh.record.read_text())["sampling"]
                kept = [path.read_bytes() for path in run.evaluations.glob("*base/samples.jsonl")]
                assert any(each.startswith(before[1][0]) for each in kept), key


TASK = """
def problems():
    return [{"problem": f"{a} + {b}", "answer": a + b} for a in range(1, 10) for b in range(1, 10)]
"""
STRICT = "def grade(response, problem):\n    return response == problem.gold\n"
FIXED = "def grade(response, problem):\n    return response.strip() == problem.gold\n"


@pytest.fixture
def own_code(tiny_recipe, tmp_path):
    """Runs the tiny recipe with a grader and a reward in files, which a test may edit."""
    (tmp_path / "task.py").write_text(TASK)
    (tmp_path / "grader.py").write_text(STRICT)
    (tmp_path / "reward.py").write_text("def bonus(response, problem):\n    return len(response)\n")
    task = f"task={{name: {tmp_path}/task.py:problems, grader: {tmp_path}/grader.py:grade}}"
    reward = f"reward.custom={tmp_path}/reward.py:bonus"
    return lambda *more: rl.run(tiny_recipe, [*QUICK, task, reward, "train.lr=1e-9", *more])


def test_an_edited_grader_grades_the_stored_texts_again(own_code, tmp_path, evaluated):
    run = RunFolder(tmp_path / "run")
    assert own_code().pass_at_k["base"][8] == 0
    model, texts = work(run)[0], [row["text"] for row in read_rows(run.eval("base").samples)]
    (tmp_path / "grader.py").write_text(FIXED)
    result = own_code()
    assert result.pass_at_k["base"][8] > 0 < result.pass_at_k["trained"][8]
    assert result.verdict != "expanded"
    assert [row["text"] for row in read_rows(run.eval("base").samples)] == texts
    assert evaluated == ["run/base", "run/trained"]
    assert work(run)[0] == model


@pytest.mark.parametrize(
    "tasks",
    [
        [
            {"name": "task.py:problems", "grader": f"graders.py:{each}"}
            for each in ("never", "always")
        ],
        [{"mix": [{"name": "task.py:problems", "tolerance": each}]} for each in (0, 1000)],
    ],
)
def test_any_other_rule_grades_the_stored_texts_again(tasks, tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("task.py").write_text(TASK)
    Path("graders.py").write_text("never = lambda *_: False\nalways = lambda *_: True\n")
    strict, lenient = (
        list(read_rows(eval_recipe(load_recipe(tiny_recipe, {"task": task})).samples))
        for task in tasks
    )
    assert [row["text"] for row in strict] == [row["text"] for row in lenient]
    assert sum(row["correct"] for row in strict) < sum(row["correct"] for row in lenient)
    assert not list(tmp_path.glob("run/stale-*"))


def test_a_comparison_with_another_seed_draws_other_samples(tiny_recipe, adder):
    def compared(seed):
        keys = {"trained": str(adder("qwen2")), "seed": seed, "eval.base_tries": 0}
        return run_recipe(load_recipe(tiny_recipe, keys)).eval("base").samples.read_bytes()

    assert compared(0) != compared(1)


def test_edited_code_starts_an_unfinished_training_again_and_never_replaces_a_model(
    own_code, tmp_path
):
    run, reward = RunFolder(tmp_path / "run"), tmp_path / "reward.py"
    own_code()
    reward.write_text(f"# Only a comment is new.\n{reward.read_text()}")
    own_code()
    reward.write_text("def bonus(response, problem):\n    return 100\n")
    with pytest.raises(rl.UserError, match=r"code of .*bonus has changed"):
        own_code()
    shutil.rmtree(run.model)  # as if it had been killed
    own_code()
    assert all(row["reward"] >= 100 for row in read_rows(run.metrics))
    assert (run.root / "stale-1-training" / "checkpoints" / "step-2").is_dir()


def test_an_adapter_whose_base_was_replaced_is_sampled_again(tiny_recipe, adder, tmp_path):
    base = shutil.copytree(adder(), tmp_path / "base")
    trained = train_recipe(load_recipe(tiny_recipe, [*QUICK, f"model={base}", "train.lora=2"]))
    keys = [f"model={trained.model / 'adapter'}", f"out={tmp_path / 'eval'}"]
    old = eval_recipe(load_recipe(tiny_recipe, keys)).samples.read_bytes()
    weights = load_file(base / "model.safetensors")
    halved = {name: tensor / 2 for name, tensor in weights.items()}
    save_file(halved, base / "model.safetensors", {"format": "pt"})
    assert eval_recipe(load_recipe(tiny_recipe, keys)).samples.read_bytes() != old
    assert (tmp_path / "eval" / "stale-1-eval" / "samples.jsonl").read_bytes() == old


def test_arms_that_differ_only_in_how_they_are_evaluated_train_once(tiny_recipe, capsys):
    arms = "arms={cold: {eval.temperature: 0.5}, warm: {train.save_every: 1}}"
    run_recipe(load_recipe(tiny_recipe, [*QUICK, arms]))
    assert capsys.readouterr().err.count("Training on") == 1


def test_smaller_batches_draw_no_budget_again(tiny_recipe, evaluated):
    keys = [*QUICK, "budgets={vote: {strategy: {name: vote, samples: 3}}}"]
    run_recipe(load_recipe(tiny_recipe, keys))
    drawn = len(evaluated)
    run_recipe(load_recipe(tiny_recipe, [*keys, "sampling.batch_tokens=512"]))
    assert len(evaluated) == drawn


def test_sft_that_was_killed_after_its_last_checkpoint_takes_no_further_step(tiny_recipe):
    recipe = load_recipe(tiny_recipe, ["kind=sft", "traces.form=direct", "train.steps=4"])
    weights = (run := train_recipe(recipe)).model / "model.safetensors"
    whole = weights.read_bytes()
    shutil.rmtree(run.model)
    train_recipe(recipe)
    assert [row["step"] for row in read_rows(run.metrics)] == [1, 2, 3, 4]
    assert weights.read_bytes() == whole
