"""Pairs of models whose difference is known, through the whole pipeline to the fair verdict."""

import copy
import json
import random

import pytest
import torch

import rl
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


def compared(base, trained, task, folder, template, temperature=0.6):
    for name, model in {"before": base, "after": trained}.items():
        model.save_pretrained(folder / name)
        byte_tokenizer().save_pretrained(folder / name)
    recipe = {
        "model": str(folder / "before"),
        "task": {"path": task.path},
        "prompt": {"template": template, "stop": ["\n"]},
        "sampling": {"max_tokens": 8},
        "eval": {"problems": 40, "samples": 16, "temperature": temperature},
        "stages": {
            "first": {"kind": "eval"},
            "second": {"kind": "eval", "model": str(folder / "after"), "eval.against": "first"},
        },
    }
    rl.run(recipe, {"eval.fair": True, "eval.fair_problems": 32}, out=folder / "run")
    return rl.load(folder / "run" / "second")


def test_a_model_that_only_learned_the_format_is_not_fairly_expanded(able, task, tmp_path):
    result = compared(able, taught(able, task, ODD, repeated, 150), task, tmp_path, ODD)
    assert result.verdict == "expanded"
    assert result.fair_verdict in ("unchanged", "inconclusive")


def test_the_base_with_its_logits_doubled_is_not_fairly_expanded(able, task, tmp_path):
    doubled = copy.deepcopy(able)
    doubled.lm_head.weight.data *= 2
    result = compared(able, doubled, task, tmp_path, BARE, temperature=2.0)
    assert result.verdict == "expanded"
    assert result.fair_verdict in ("unchanged", "inconclusive")


def test_a_model_that_was_taught_a_new_operation_is_fairly_expanded(blank, task, tmp_path):
    base = taught(blank, task, BARE, plus_zero, 100)
    result = compared(base, taught(base, task, BARE, repeated, 150), task, tmp_path, BARE)
    assert result.fair_verdict == "expanded"
