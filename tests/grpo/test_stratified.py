"""Stratified groups: each sample stays exact, a group varies less, and evaluation is untouched."""

from collections import Counter

import numpy as np
import pytest
import torch

import rl
from rl.core.store.files import read_rows
from rl.core.types import Decoding, stable_hash
from rl.sampling.engine.draw import stratified
from rl.sampling.engine.rows import Job
from rl.sampling.engine.scheduler import Scheduler, sample_all
from rl.sampling.engine.support import put_on_tree
from tests.engine.test_sampling import never
from tests.grpo.both_trainers import build
from tests.tiny import tiny_model


@pytest.mark.parametrize("seed", range(20))
def test_each_source_has_one_number_in_each_of_its_strata(seed):
    random = np.random.default_rng(seed)
    source = random.integers(5, size=random.integers(1, 40))
    spaced = stratified(random.random(len(source)), source)
    for each in set(source):
        own = spaced[source == each]
        assert sorted((own * len(own)).astype(int)) == list(range(len(own)))


def test_a_sample_in_any_place_of_its_group_follows_the_model():
    model, groups, size = tiny_model("llama", vocab_size=4), 1000, 4
    put_on_tree(model)
    with torch.no_grad():
        first = model(torch.tensor([[1, 2]])).logits[0, -1].softmax(0)
        second = model(torch.tensor([[1, 2, a] for a in range(4)])).logits[:, -1].softmax(1)
    counts = torch.zeros(size, 4, 4)
    scheduler = Scheduler(model, 1000, never)
    scheduler.stratifies = True
    for group in range(groups):
        jobs = [Job(at, (1, 2), Decoding(2), stable_hash(group, at)) for at in range(size)]
        drawn = [job.tokens for job in sample_all(scheduler, jobs)]
        for place, tokens in enumerate(drawn):
            counts[place, *tokens] += 1
        starts = Counter(tokens[0] for tokens in drawn)
        assert all(abs(starts[token] - size * first[token]) < 1 for token in range(4))
    expected = first[:, None] * second
    assert ((counts / groups - expected).abs() < 4 * (expected / groups).sqrt() + 1e-3).all()


def test_only_training_is_stratified(tiny_recipe, tmp_path):
    texts = {}
    for is_on in (False, True):
        keys = {"train.stratified": is_on, "train.lr": 1e-30, "train.steps": 1}
        result = rl.run(tiny_recipe, keys, out=(out := tmp_path / str(is_on)))
        evaluated = [row["text"] for row in result.samples("trained")]
        texts[is_on] = evaluated, [row["text"] for row in read_rows(out / "rollouts.jsonl")]
    assert texts[False][0] == texts[True][0]
    assert texts[False][1] != texts[True][1]


def test_a_script_asks_for_it(adder, tmp_path):
    gradients = []
    for asked in ({}, {"stratified": False}, {"stratified": True}):
        trainer = build(rl.GRPOTrainer, adder(), tmp_path, {"max_steps": 1}, **asked)
        trainer.train()
        gradients += trainer.gradients.seen
    assert gradients[0].equal(gradients[1]) and not gradients[0].equal(gradients[2])


def test_it_is_refused_where_another_sampler_draws(adder, tiny_recipe, tmp_path):
    with pytest.raises(rl.UserError, match="stratified=True needs our sampler"):
        build(rl.GRPOTrainer, adder(), tmp_path, {"min_p": 0.1}, stratified=True)
    with pytest.raises(rl.UserError, match="stratified needs the token tree"):
        rl.run(tiny_recipe, ["train.stratified=true", "train.engine=stock"])
    assert not (tmp_path / "run").exists()  # before the base is sampled
