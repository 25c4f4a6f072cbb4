import math

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from rl.backends.choose import Backend
from rl.config.load import load_recipe
from rl.report import build_report
from rl.report.page import problem_table
from rl.runs.files import read_rows
from tests.running import run_recipe

KEYS = ["eval.divergence=true", "eval.reach=false", "eval.temperature=0.8", "train.lr=1e-2"]


def test_ratios_ranks_and_marks_are_those_of_plain_forward_passes(tiny_recipe):
    run = run_recipe(recipe := load_recipe(tiny_recipe, KEYS))
    models = [AutoModelForCausalLM.from_pretrained(name) for name in (recipe.model, run.model)]
    tokenizer = AutoTokenizer.from_pretrained(recipe.model)
    samples = list(read_rows(run.eval("trained").samples))
    rows = list(read_rows(run.eval("trained").of_pair("divergence")))
    assert len(rows) == 6 and any(row["ranked"] for row in rows)
    for row in rows:
        prompt = tokenizer.encode(row["problem_id"].replace("+", " + ") + " =")
        ratios, ranked = [], []
        for sample in [each for each in samples if each["problem_id"] == row["problem_id"]][:4]:
            tokens, text = sample["token_ids"], sample["text"]
            logits = (m(torch.tensor([prompt + tokens])).logits[0] / 0.8 for m in models)
            base, trained = (each[len(prompt) - 1 : -1].log_softmax(-1).detach() for each in logits)
            gains = (trained - base)[range(len(tokens)), tokens].tolist()
            places = [at for at, gain in enumerate(gains) if gain >= math.log(2)]
            ratios.append(sum(gains))
            for at in places:
                own = base[at, tokens[at]]
                ranked += [own.exp().item(), 1 + (base[at] > own).sum().item()]
            if text in row["shown"] and text.isascii():  # a token is then a character
                spans = [mark[:2] for mark in row["shown"][text]]
                assert spans == [[at, min(at + 1, len(text))] for at in places]
        assert row["log_ratios"] == pytest.approx(ratios, abs=1e-3)
        assert [x for pair in row["ranked"] for x in pair] == pytest.approx(ranked, rel=0.01)
    report = build_report([run.root])
    assert report.to_json()["divergence"]["kl"]["mean"] > 0
    marks = next(section.marks for section in report.sections if section.marks)
    assert "]]]" in problem_table(report.top.shown, marks, 10**6).json


def test_it_resumes_and_follows_a_top_up(tiny_recipe, monkeypatch):
    path = run_recipe(load_recipe(tiny_recipe, KEYS)).eval("trained").of_pair("divergence")
    whole = list(read_rows(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    run_recipe(load_recipe(tiny_recipe, KEYS))
    for now, then in zip(read_rows(path), whole, strict=True):
        assert now["log_ratios"] == pytest.approx(then["log_ratios"], abs=1e-3)
    topped_up = load_recipe(tiny_recipe, [*KEYS, "eval.samples=20"])
    run_recipe(topped_up)
    assert [row["samples"] for row in read_rows(path)] == [20] * 6
    monkeypatch.setattr(Backend, "local", None)  # nothing is left to load a model for
    run_recipe(topped_up)
