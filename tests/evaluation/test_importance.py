import math
from dataclasses import replace

import numpy as np
import pytest

from rl.analysis.importance import log_terms
from rl.backends.choose import Backend
from rl.config.load import load_recipe
from rl.core import SampleRequest
from rl.evaluation.cut_scoring import response_logprobs
from rl.evaluation.spec import EvalSpec
from rl.report import build_report, write_report
from rl.runs.files import read_rows
from tests.running import run_recipe

KEYS = ["sampling.max_tokens=17", "eval.exact=true", "eval.reach=false", "eval.problems=8"]


@pytest.mark.parametrize(
    ("family", "cut"),
    [("llama", {}), ("llama", {"top_p": 0.7}), ("llama", {"top_k": 3}), ("bloom", {"top_p": 0.7})],
)
def test_the_estimate_is_unbiased_on_real_models(tiny_recipe, adder, family, cut):
    """The second model is the first under another sum, so that the two cut different tokens."""
    spec = EvalSpec.of(load_recipe(tiny_recipe, [f"model={adder(family)}"]), "base")
    sampler = spec.backend.local(spec.model)
    decoding = replace(spec.decoding, **{"top_p": 1.0, "temperature": 1.3, "stop": ("\n",)} | cut)
    prompts, n, trials = [sampler.prompt(text) for text in ("3 + 4 =", "5 + 6 =")], 3, 500
    drawn = []
    for side, prompt in enumerate(prompts):
        asked = [SampleRequest((prompt,), decoding, 10**6 * side + s) for s in range(n * trials)]
        drawn.append([reply.span for reply in sampler.sample(asked)])
    texts = sorted({span.tokens for spans in drawn for span in spans})
    base, other = (
        np.array(response_logprobs(sampler, p.tokens, texts, decoding, set())) for p in prompts
    )
    for span in drawn[0][:50]:
        assert base[texts.index(span.tokens)] == pytest.approx(sum(span.logprobs), abs=1e-3)
    right = {s.tokens for spans in drawn for s in spans if s.text.strip() in ("7", "8", "9", "11")}
    terms = dict(zip(texts, np.exp(log_terms(base, other, n, n)), strict=True))
    estimates = [
        sum(terms[t] for t in right & {s.tokens for spans in drawn for s in spans[at : at + n]})
        for at in range(0, n * trials, n)
    ]
    exact = sum(math.exp(base[texts.index(tokens)]) for tokens in right)
    assert exact > 0.1
    assert np.mean(estimates) == pytest.approx(exact, abs=4 * np.std(estimates) / trials**0.5)


def test_vanishing_and_certain_chances():
    terms = log_terms(np.array([-5000, 0, -np.inf]), np.array([-4000, -1, -np.inf]), 8, 8)
    assert terms.tolist() == pytest.approx([-1000 - math.log(8), 0, -math.inf])


def test_a_run_measures_resumes_and_tops_up(tiny_recipe, monkeypatch):
    def run(*more):
        return run_recipe(load_recipe(tiny_recipe, [*KEYS, "eval.samples=4", *more]))

    folder = run()
    path = folder.eval("trained").of_pair("importance")
    report = build_report([folder.root])
    write_report(report, folder.root)
    found, whole = report.data["importance"], path.read_bytes()
    assert found["extra"]["problems"] == report.overall.comparison.coverage.trained_only > 0
    assert found["extra"]["samples"] == 16 and report.overall.k == 4
    assert 0 < found["estimate"]["pass_at_k"]["1"] < found["estimate"]["pass_at_k"]["40"]

    with monkeypatch.context() as patch:
        patch.setattr(Backend, "local", None)  # no model may be loaded
        run()
    path.write_bytes(whole[: len(whole) // 2])
    run()
    assert path.read_bytes() == whole
    assert not path.with_suffix(".partial").exists()

    run("eval.extra_samples=20")
    [extra] = folder.evaluations.glob("extra-*")
    assert len(list(read_rows(extra / "samples.jsonl"))) == 20 * found["extra"]["problems"]
    run("eval.samples=8")
    assert {row["samples"] for row in read_rows(path)} == {8}
