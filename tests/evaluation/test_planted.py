"""Pairs of models whose difference is known, through the whole pipeline to the verdict."""

import copy
import json
import random

import pytest
import torch

import rl
from rl.core.store.files import read_rows
from rl.core.store.layout import EvalFolder
from rl.evaluation import top_up
from rl.sampling.backends.choose import Backend
from rl.tasks.file import File
from tests.tiny import byte_tokenizer, tiny_model

BARE, ODD = "{problem} =", "<<{problem}>> ->"  # the search ships the first, and not the second
NO_DROPOUT = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}


def repeated(number):
    return f"{number} * 1001", f"{number}{number}"


def plus_zero(number):
    return f"{number} + 0", f"{number}"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    path = tmp_path_factory.mktemp("task") / "problems.jsonl"
    rows = (dict(zip(("problem", "answer"), repeated(n), strict=True)) for n in range(100, 1000))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return File(path=str(path))


def taught(model, task, template, operation, steps):
    """A copy that has seen the operation on the numbers of the training problems alone."""
    model, tokenizer, rng = copy.deepcopy(model), byte_tokenizer(), random.Random(0)
    numbers = [problem.text[:3] for problem in task.problems("train")]
    optimiser = torch.optim.AdamW(model.parameters(), lr=5e-3)
    for _ in range(steps):
        pairs = map(operation, rng.choices(numbers, k=24))
        lines = [f"{template.replace('{problem}', text)} {gold}\n" for text, gold in pairs]
        ids = torch.tensor(tokenizer(lines).input_ids)
        model(input_ids=ids, labels=ids).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model


@pytest.fixture(scope="module")
def blank():
    return tiny_model("gpt2", initializer_range=0.05, tie_word_embeddings=False, **NO_DROPOUT)


@pytest.fixture(scope="module")
def able(blank, task):
    return taught(blank, task, BARE, repeated, 150)


def saved(model, folder):
    model.save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return folder


def compared(base, trained, task, folder, template, temperature=0.6, **more):
    """With the default search and the default tries of the base."""
    keys = {
        "task": {"path": task.path},
        "prompt": {"template": template, "stop": ["\n"]},
        "sampling": {"max_tokens": 8},
        "eval": {"problems": 64, "samples": 16, "temperature": temperature, "reach": False},
    }
    more |= {"eval.exact": False, "eval.divergence": False, "controls.sharpened": False}
    return rl.compare(base, trained, more, recipe=keys, out=folder / "run")


def gain_under_the_recipes_prompt(result):
    return result.pass_at_k["trained"][16] - result.pass_at_k["base"][16]


@pytest.fixture(scope="module")
def reworded(able, task):
    return taught(able, task, ODD, repeated, 150)


def test_a_model_that_only_learned_a_new_wording_is_not_expanded(able, reworded, task, tmp_path):
    models = saved(able, tmp_path / "before"), saved(reworded, tmp_path / "after")
    result = compared(*models, task, tmp_path, ODD)
    assert gain_under_the_recipes_prompt(result) > 0.5
    assert result.verdict in ("unchanged", "not expanded", "reweighted")


def test_a_model_that_only_learned_an_answer_format_is_not_expanded(able, task, tmp_path):
    def in_dollars(number):
        text, gold = repeated(number)
        return text, f"${gold}$."

    base = taught(able, task, BARE, in_dollars, 100)
    models = (
        saved(base, tmp_path / "before"),
        saved(taught(base, task, ODD, repeated, 150), tmp_path / "after"),
    )
    result = compared(*models, task, tmp_path, ODD, **{"sampling.max_tokens": 12})
    assert gain_under_the_recipes_prompt(result) > 0.5
    assert result.verdict in ("unchanged", "not expanded", "reweighted")


def test_failures_under_the_recipes_prompt_stop_counting_once_others_are_searched(
    able, reworded, task, tmp_path
):
    models = saved(able, tmp_path / "before"), saved(reworded, tmp_path / "after")
    few = {"eval.problems": 8}
    assert (
        compared(*models, task, tmp_path, ODD, **few, **{"eval.fair": False}).verdict == "expanded"
    )
    result = compared(*models, task, tmp_path, ODD, **few)
    assert result.to_json()["new"]["problems"] == []
    assert list((tmp_path / "run" / "eval" / "base").glob("stale-*-further-tries"))


def test_the_base_with_its_logits_doubled_is_not_expanded(able, task, tmp_path):
    doubled = copy.deepcopy(able)
    doubled.lm_head.weight.data *= 2
    models = saved(able, tmp_path / "before"), saved(doubled, tmp_path / "after")
    result = compared(*models, task, tmp_path, BARE, temperature=2.0)
    assert gain_under_the_recipes_prompt(result) > 0.2
    assert result.verdict in ("unchanged", "not expanded", "reweighted")


@pytest.fixture(scope="module")
def new_operation(blank, task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("operation")
    base = taught(blank, task, BARE, plus_zero, 100)
    trained = taught(base, task, BARE, repeated, 150)
    return saved(base, folder / "before"), saved(trained, folder / "after")


def test_a_new_operation_is_expanded_once_the_base_has_had_its_tries(
    new_operation, task, tmp_path, monkeypatch
):
    def run(**more):
        return compared(*new_operation, task, tmp_path, BARE, **more)

    capped = run(**{"eval.base_tries": 64})
    assert capped.verdict == "inconclusive"
    assert capped.to_json()["new"]["low"] == 0

    draw, rounds = top_up.TopUp.draw, iter(range(4))

    def interrupted(self, more):
        if next(rounds, None) is None:
            raise KeyboardInterrupt
        return draw(self, more)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(top_up.TopUp, "draw", interrupted)
        run()
    tries = EvalFolder(tmp_path / "run" / "eval" / "base").further_tries
    before = tries.samples.read_bytes()

    result = run()
    new = result.to_json()["new"]
    assert result.verdict == "expanded"
    assert tries.samples.read_bytes().startswith(before)
    rows = [(row["problem_id"], row["sample"]) for row in read_rows(tries.samples)]
    assert len(set(rows)) == len(rows)
    # Three new problems of 64 fix the verdict, and so the others stay open.
    assert len(new["problems"]) == 3 and len(new["open"]) > 30
    assert all(sum(id_ == each for id_, _ in rows) == 4096 - 16 for each in new["problems"])
    settings = json.loads(tries.record.read_text())["settings"]
    assert {each["temperature"] for each in settings} == {0.6, 1.0}

    monkeypatch.setattr(Backend, "open", None)
    assert run().verdict == "expanded"  # with no model to load
    with pytest.raises(rl.UserError, match="wrong pass@k"):
        rl.load(tries.root)


def test_a_stage_that_is_compared_against_gets_the_tries(new_operation, task, tmp_path):
    before, after = map(str, new_operation)
    recipe = {
        "model": before,
        "task": {"path": task.path},
        "prompt": {"template": BARE, "stop": ["\n"]},
        "sampling": {"max_tokens": 8},
        "eval": {"problems": 8, "samples": 16, "fair": False},
        "stages": {
            "first": {"kind": "eval"},
            "second": {"kind": "eval", "model": after, "eval.against": "first"},
        },
    }
    assert rl.run(recipe, out=tmp_path).members["second"].verdict == "expanded"
