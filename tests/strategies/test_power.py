import math
from collections import Counter
from dataclasses import replace
from itertools import product

import pytest
import torch

from rl.core.types import Decoding, ScoreRequest, UserError
from rl.methods.test_time import power
from rl.sampling.backends.local import LocalSampler
from rl.sampling.settings.strategy import Strategy
from rl.sampling.strategies.attempts import start_attempt
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import run_attempts
from tests.tiny import byte_tokenizer, tiny_model

# "a" is the likelier first token, but its mass is spread thin, and "bc" is the likeliest response.
TEXTS = ["aaa", "aab", "aba", "abb", "aca", "acb", "bc", "bc", "bc", "bc"]
RUNS = 300


@pytest.fixture(scope="module")
def sampler():
    tokenizer, model = byte_tokenizer(), tiny_model("llama", initializer_range=0.05)
    ids = torch.tensor(tokenizer([f"?{text}".ljust(5, "\n") for text in TEXTS]).input_ids)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(120):
        model(input_ids=ids, labels=ids).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return LocalSampler(model, tokenizer, on_tree=False)


def attempts(sampler, runs, decoding=Decoding(4, stop=("\n",)), budget=None, **keys):  # noqa: B008
    context = StrategyContext(
        "", sampler.prompt("?"), decoding, 0, sampler, Strategy.extended()(**keys)
    )
    return run_attempts([start_attempt(context.turn(run), budget) for run in range(runs)], sampler)


def distance_from_power(sampler, rollouts, exponent):
    texts = ["".join(each) for size in range(4) for each in product("abc", repeat=size)]
    prompt = sampler.prompt("?").tokens
    scores = sampler.score([ScoreRequest(prompt, sampler.forced(f"{t}\n").tokens) for t in texts])
    weights = {t: math.exp(exponent * sum(s)) for t, s in zip(texts, scores, strict=True)}
    counts, total = Counter(rollout.text for rollout in rollouts), sum(weights.values())
    return sum(max(w / total - counts[t] / len(rollouts), 0) for t, w in weights.items())


@pytest.mark.parametrize("block", [1, 2, 8])
def test_frequencies_approach_the_power_of_whole_responses(sampler, block, monkeypatch):
    monkeypatch.setattr(power, "SHORTEST_BLOCK", block)
    rollouts = attempts(sampler, RUNS, name="power", samples=32, exponent=2)
    assert distance_from_power(sampler, rollouts, 2) < 0.1


def test_a_low_temperature_misses_what_power_sampling_finds(sampler, monkeypatch):
    monkeypatch.setattr(power, "SHORTEST_BLOCK", 1)
    cold = attempts(sampler, RUNS, Decoding(4, 0.25, stop=("\n",)))
    assert distance_from_power(sampler, cold, 4) > 0.6
    found = attempts(sampler, 100, name="power", samples=32, exponent=4)
    assert distance_from_power(sampler, found, 4) < 0.1


def test_a_stop_may_lie_across_two_blocks(sampler, monkeypatch):
    monkeypatch.setattr(power, "SHORTEST_BLOCK", 2)
    decoding = Decoding(6, stop=("c\n",))
    rollouts = attempts(sampler, 20, decoding, name="power", samples=1, exponent=1)
    stopped = [rollout for rollout in rollouts if rollout.text == "b"]
    assert stopped
    assert {(r.finish, r.tokens) for r in stopped} == {("stop", sampler.forced("bc\n").tokens)}


def test_every_particle_counts_and_a_budget_holds(sampler, monkeypatch):
    monkeypatch.setattr(power, "SHORTEST_BLOCK", 2)
    keys = {"name": "power", "samples": 4}
    (whole,) = attempts(sampler, 1, Decoding(5), **keys)
    assert (len(whole.tokens), whole.generated_tokens, whole.finish) == (5, 20, "length")
    (short,) = attempts(sampler, 1, Decoding(5), budget=9, **keys)
    assert short.generated_tokens <= 9


def test_it_is_refused_before_any_sample_where_nothing_can_score(sampler, monkeypatch):
    monkeypatch.setattr(sampler, "can_score", False)
    context = StrategyContext("", sampler.prompt("?"), Decoding(4), 0, sampler)
    with pytest.raises(UserError, match=r"eval\.backend=local"):
        start_attempt(replace(context, settings=Strategy(name="power")))
