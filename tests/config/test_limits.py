import json
import re
from pathlib import Path

import pytest

from rl.core.key_rules import COUNT_LIMITS
from rl.core.schema import Config
from rl.core.types import UserError
from rl.study.plan import plan
from rl.study.recipes import limits
from rl.study.recipes.load import load_recipe
from rl.study.recipes.recipe import Recipe
from rl.study.recipes.yaml_loader import MAX_CHARACTERS, MAX_DEPTH, MAX_VALUES
from rl.tasks.base import NAMED
from tests.running import eval_recipe, run_recipe


def chain(link, first):
    """Twelve anchors, each of which holds ten of the one before."""
    later = [f"&n{n + 1} " + link.replace("ALL", ", ".join([f"*n{n}"] * 10)) for n in range(12)]
    return f"{{mix: [&n0 {first}, {', '.join(later)}]}}"


def nested(levels):
    return "{name: hanoi, test: " * levels + "hanoi" + "}" * levels


TOO_LARGE = {
    "aliases": (chain("{mix: [ALL]}", "hanoi"), "limit of 10,000 values"),
    "merge keys": (chain("{<<: [ALL]}", "{name: hanoi}"), "limit of 10,000 values"),
    "aliases of a long text": (f"[&a {'x' * 20_000}{', *a' * 60}]", "1,000,000 characters"),
    "a long list": (f"[{'1,' * 10_001}]", "limit of 10,000 values"),
    "mappings": (nested(2000), "limit of 32 levels"),
    "lists": ("[" * 600 + "]" * 600, "limit of 32 levels"),
    "depth by aliases": (f"[&a {nested(20)}, {'[' * 20}*a{']' * 20}]", "limit of 32 levels"),
    "a dotted key": (f"{{{'test.' * 99}name: hanoi}}", "limit of 32 levels"),
    "a cyclic mapping": ("{name: hanoi, test: &me {test: *me}}", r"\*me, an alias of what holds"),
    "a cyclic list": ("{mix: &me [*me]}", r"\*me, an alias of what holds"),
    "a cyclic merge": ("{test: &me {<<: *me}}", r"\*me, an alias of what holds"),
}


@pytest.mark.parametrize("kind", TOO_LARGE)
def test_yaml_past_a_limit_is_refused_by_key_in_a_file_and_in_an_override(kind, tmp_path):
    task, complaint = TOO_LARGE[kind]
    (path := tmp_path / "r.yaml").write_text(f"model: m\ntask: {task}\n")
    with pytest.raises(UserError, match=rf"r\.yaml: task.*{complaint}") as refusal:
        load_recipe(str(path))
    assert len(str(refusal.value)) < len(str(path)) + 250
    with pytest.raises(UserError, match=f"command line: task.*{complaint}"):
        load_recipe("quickstart", [f"task={task}"])


def test_a_long_dotted_key_and_a_large_file_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"task\.test.*limit of 32 levels"):
        load_recipe("quickstart", [f"task.{'test.' * 5000}name=hanoi"])
    (path := tmp_path / "r.yaml").write_text("model: " + "m" * MAX_CHARACTERS)
    with pytest.raises(UserError, match="limit of 1,000,000 bytes"):
        load_recipe(str(path))


def test_aliases_and_nesting_within_the_limits_work(tmp_path):
    arms = "{a: &a {train.lr: 0.5}, b: {<<: *a, seed: 3}, c: *a}"
    (path := tmp_path / "r.yaml").write_text(f"model: m\ntask: {nested(31)}\narms: {arms}\n")
    runs = plan(load_recipe(str(path))).runs
    assert [(run.train.lr, run.seed) for run in runs] == [(0.5, 0), (0.5, 3), (0.5, 0)]
    assert json.dumps(runs[0].model_dump(mode="json")).count("hanoi") == 32


def counts_in(section, prefix):
    for name, field in section.model_fields.items():
        if isinstance(field.default, Config):
            yield from counts_in(type(field.default), f"{prefix}{name}.")
        elif re.search(r"\bint\b", str(field.annotation)) and name not in limits.NO_COUNTS:
            yield f"{prefix}{name}"


def test_every_count_has_a_limit_and_every_limit_a_count():
    cases = [(key, "arithmetic") for key in (*counts_in(Recipe, ""), "sft.epochs")]
    cases += [(key, name) for name in NAMED for key in counts_in(NAMED[name], "task.")]
    cases += [("sft.data.draws", "arithmetic")]
    holders = {"strategy.options": "{beam: [%d]}", "serve.efforts": "{low: %d}"}
    for key, task in cases:
        word = f"{key}={holders.get(key, '%d') % 2**40}"
        more = ["task.dataset=d"] * (task == "reasoning-gym")
        # Too many heads do not fit the width, which is said first.
        with pytest.raises(UserError, match="heads" if key == "new.heads" else re.escape(key)):
            load_recipe({"model": "m", "task": task}, ["prompt.style=scratchpad", *more, word])
    assert all(
        any(f".{key}".endswith(f".{n}") for key, _ in cases) for n in limits.LIMITS | COUNT_LIMITS
    )


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["eval.samples=1000000000"], "eval.samples is above its limit of 1,000,000."),
        (["arms.big.train.steps=10000001"], "The arm big: train.steps is above"),
        (["stages.one.task.size=1000000000"], "The stage one: task.size is above"),
        (["budgets.b.strategy.samples=[2, 100001]"], "The budget b: strategy.samples is above"),
        (["task={mix: [{name: hanoi, size: 1000000000}]}"], "task.mix.size is above"),
        (["train.prompts=2000", "train.samples=2000"], "train.samples make 4,000,000 samples"),
        (["new={layers: 100, width: 8192}"], "new.width and new.layers make"),
        ([f"seeds={[*range(200)]}", *(f"arms.a{n}.seed=1" for n in range(51))], "10,200 runs"),
    ],
)
def test_a_count_is_refused_wherever_it_is_set(words, complaint):
    with pytest.raises(UserError, match=complaint):
        plan(load_recipe("quickstart", words))


def test_a_large_cap_still_means_no_cap_and_a_stored_recipe_still_opens():
    words = ["eval.problems=1000000000", "train.save_every=999999999", "seed=2000000000"]
    stored = load_recipe("quickstart", [*words, "eval.samples=1000000"]).model_dump(mode="json")
    stored["eval"]["samples"] = 10**9
    assert Recipe(**stored).eval.samples == 10**9


@pytest.mark.parametrize("command", [run_recipe, eval_recipe])
def test_too_many_samples_in_all_are_refused_before_a_model_is_loaded(command, tmp_path):
    words = ["model=absent", "task={name: arithmetic, size: 1001}", f"out={tmp_path / 'run'}"]
    with pytest.raises(UserError, match=r"eval\.samples is 1,000,000 for each of 1,001 problems"):
        command(load_recipe(None, [*words, "eval={problems: 9999, samples: 1000000}"]))


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[2] / "docs/runs.md").read_text().partition("## Limits")[2]
    for key, limit in (limits.LIMITS | COUNT_LIMITS).items():
        assert re.search(rf"\| {limit:,} \|.*`{key}`", page)
    others = (limits.ANY_COUNT, limits.NEW_PARAMETERS, MAX_DEPTH, MAX_VALUES, MAX_CHARACTERS)
    assert all(f"{limit:,} " in page for limit in others)


@pytest.mark.parametrize(
    "words",
    [
        ["strategy.name=power", "eval.backend=vllm"],
        ["strategy.name=power", "arms.far.eval.backend=openai"],
        ["budgets.sharp.strategy.name=power", "eval.backend=vllm"],
        ["strategy.name=power", "kind=latent", "model=new"],
        ["budgets.sharp.strategy.name=power", "kind=latent", "model=new"],
    ],
)
def test_power_sampling_with_no_scores_is_refused_before_any_work(words, tmp_path):
    with pytest.raises(UserError, match=r"strategy\.name is power"):
        run_recipe(load_recipe("quickstart", [*words, f"out={tmp_path / 'run'}"]))
    assert not (tmp_path / "run").exists()
