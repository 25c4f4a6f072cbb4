"""Each advantage against its paper's formula."""

import random
from itertools import combinations
from statistics import fmean, pstdev

import pytest

from rl.training.grpo.algorithms import (
    ALGORITHMS,
    Group,
    for_pass_at_k,
    leave_one_out,
    max_likelihood,
)


def group(right, size):
    flags = [True] * right + [False] * (size - right)
    return Group([float(flag) for flag in flags], flags)


def test_rloo_takes_off_the_mean_of_the_others():
    assert leave_one_out(Group([1.0, 0.0, 0.5, 0.0], []), 1) == pytest.approx(
        [1 - 0.5 / 3, -1.5 / 3, 0.5 - 1 / 3, -1.5 / 3]
    )


def test_maxrl_divides_the_whole_reward_by_the_success_rate():
    assert max_likelihood(group(1, 4), 1) == pytest.approx([3, -1, -1, -1], rel=1e-5)
    shaped = Group([1.3, 0.2, 0.0, -0.5], [True, False, False, False])
    assert max_likelihood(shaped, 1) == pytest.approx([4.2, -0.2, -1, -3], rel=1e-5)
    all_wrong = Group([0.4, 0.0, 0.0, 0.0], [False] * 4)
    assert max_likelihood(all_wrong, 1) == pytest.approx([1.2, -0.4, -0.4, -0.4], rel=1e-5)
    assert max_likelihood(group(0, 4), 1) == [0] * 4


def test_pass_at_k_gives_the_papers_example():
    assert for_pass_at_k(group(2, 8), 4) == pytest.approx([0.5222] * 2 + [-0.1741] * 6, abs=1e-4)


@pytest.mark.parametrize("k", [1, 2, 3, 6])
@pytest.mark.parametrize("right", range(8))
def test_pass_at_k_is_the_mean_over_all_subsets(right, k):
    samples = group(right, 7)
    passes = {s: any(samples.correct[i] for i in s) for s in combinations(range(7), k)}
    mean, spread = fmean(passes.values()), pstdev(map(float, passes.values())) + 1e-6
    expected = [fmean((p - mean) / spread for s, p in passes.items() if i in s) for i in range(7)]
    assert for_pass_at_k(samples, k) == pytest.approx(expected, abs=1e-9)


def test_every_centred_advantage_sums_to_zero_so_that_trl_leaves_it_alone():
    rng = random.Random(0)
    for _ in range(200):
        size = rng.randint(2, 40)
        right = group(rng.randint(0, size), size).correct
        samples = Group([flag + rng.random() for flag in right], right)
        for advantage in filter(None, (a.advantage for a in ALGORITHMS.values() if a.centred)):
            assert sum(advantage(samples, rng.randint(1, size - 1))) == pytest.approx(0, abs=1e-9)
