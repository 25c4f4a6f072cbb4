import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from rl.evaluation.spec import EvalSpec
from rl.evidence.exact.bounds import crossings, pass_at_k_of
from rl.evidence.exact.token_tree import run_walks, spellings, start_walk
from rl.sampling.backends.choose import Backend
from rl.sampling.engine.scoring import tree_logits
from rl.study.recipes.load import load_recipe
from rl.verdict.report import build_report, write_report
from tests.running import run_recipe

DRAWS = 1500


def harness_for(recipe, model, **decoding):
    spec = EvalSpec.of(load_recipe(recipe, [f"model={model}"]), "base")
    spec = replace(spec, decoding=replace(spec.decoding, **{"top_p": 1.0} | decoding))
    return spec.harness(spec.backend.local(spec.model)), spec.problems[:3]


def bounds_of(harness, problems, nodes, knows_gold=True):
    texts = [spellings(harness, problem) if knows_gold else () for problem in problems]
    walks = [start_walk(harness, *each, (), 1) for each in zip(problems, texts, strict=True)]
    run_walks(walks, harness, [harness.decoding], nodes)
    return np.array([walk.bounds[0] for walk in walks])


@pytest.mark.parametrize(
    ("family", "decoding"),
    [
        ("llama", {"temperature": 0.5}),
        ("llama", {"temperature": 1.4}),
        ("llama", {"top_p": 0.7}),
        ("llama", {"top_k": 3}),
        ("llama", {"temperature": 0.0}),
        ("bloom", {"top_p": 0.8, "top_k": 5}),  # off the tree
    ],
)
def test_the_bounds_contain_the_sampled_rates(tiny_recipe, adder, family, decoding):
    harness, problems = harness_for(tiny_recipe, adder(family), **decoding)
    low, high = bounds_of(harness, problems, nodes=40).T
    jobs = [(problem, seed) for problem in problems for seed in range(DRAWS)]
    rates = np.reshape([each.verdict.correct for each in harness.attempt(jobs)], (3, -1)).mean(1)
    error = 4 * np.sqrt(np.maximum(low * (1 - low), 1e-6) / DRAWS)
    assert np.all((low - error <= rates) & (rates <= high + error))
    assert np.all(rates - low <= error + 0.01)  # the lower bound alone is close
    assert np.all(high - low < (0.3 if decoding.get("temperature") else 1e-6))


def test_a_larger_budget_only_tightens_and_finds_answers_by_itself(tiny_recipe, adder):
    harness, problems = harness_for(tiny_recipe, adder())
    none, some, many = (bounds_of(harness, problems, n, knows_gold=False) for n in (0, 6, 60))
    assert none[:, 0].max() == 0
    assert np.all(np.diff([none[:, 0], some[:, 0], many[:, 0]], axis=0) >= 0)
    assert np.all(np.diff([none[:, 1], some[:, 1], many[:, 1]], axis=0) <= 1e-6)
    assert many[:, 0] == pytest.approx(bounds_of(harness, problems, 0)[:, 0], abs=0.01)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_growing_tree_gives_the_logits_of_a_whole_pass(tiny_recipe, adder, family):
    sampler = harness_for(tiny_recipe, adder(family))[0].sampler
    read, rng = sampler.tree_reader(49), np.random.default_rng(0)
    contexts = [(5,)]
    with torch.no_grad():
        for _ in range(6):
            picks = rng.integers(len(contexts), size=4)
            contexts += [(*contexts[at], *rng.integers(3, size=2).tolist()) for at in picks]
            grown = torch.cat(list(read(contexts)))
            assert torch.allclose(grown, tree_logits(sampler.model, contexts), atol=1e-4)


def test_curves_and_their_crossing():
    assert pass_at_k_of(np.array([0, 1, 1e-12]), [1, 10**6]) == pytest.approx([1 / 3, 1.000001 / 3])
    base, trained = np.full((2, 2), 0.01), np.array([[1.0, 1.0], [0.0, 0.001]])
    (found,) = crossings(base, trained)
    assert (found.leader, found.k) == ("base", 69)  # 0.99^69 is a half
    assert found.certain_from == 77
    assert crossings(base, base) == []


def test_a_run_reports_the_curves_and_measures_them_once(tiny_recipe, monkeypatch):
    recipe = load_recipe(tiny_recipe, ["eval.exact=true", "eval.fair=true", "eval.reach=false"])
    root = run_recipe(recipe).root
    write_report(build_report([root]), root)
    report = json.loads((root / "report.json").read_text())
    for found in (report, report["fair"]):
        for role in ("base", "trained"):
            curve = found["exact"][role]
            assert list(curve) == [*found["pass_at_k"][role], *(str(10**n) for n in range(2, 7))]
            assert curve["1"][0] == pytest.approx(found["pass_at_k"][role]["1"], abs=0.12)
            assert all(low <= high for low, high in curve.values())
        assert found["exact"]["uncut"]["base"]["1000000"][0] == pytest.approx(1)
    assert "Exact pass@k" in (root / "report.html").read_text()
    monkeypatch.setattr(Backend, "local", None)
    run_recipe(recipe)
