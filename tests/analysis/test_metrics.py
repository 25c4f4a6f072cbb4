from collections import Counter
from itertools import combinations
from math import log

import numpy as np
import pytest

from rl.evidence.likelihood.bounds import log10_tries, probably_solved
from rl.verdict.statistics.band import Band
from rl.verdict.statistics.gap import closure, stretches
from rl.verdict.statistics.passk import ACCURACY_BINS, Counts, accuracy_histogram, cover, pass_hat_k
from rl.verdict.statistics.voting import Votes, answer_entropy, majority_at_k


def counts(correct, samples):
    return Counts(np.full(len(correct), samples), np.array(correct))


@pytest.mark.parametrize("correct", range(7))
def test_pass_hat_k_is_the_share_of_subsets_that_are_all_right(correct):
    samples = [i < correct for i in range(6)]
    exact = [np.mean([all(s) for s in combinations(samples, k)]) for k in range(1, 7)]
    assert pass_hat_k(counts([correct], 6), 6) == pytest.approx(exact)


def test_cover_includes_its_threshold():
    found = [cover(counts([0, 2, 3, 15], 15), tau) for tau in (0.1, 0.2, 0.21, 1)]
    assert found == [0.75, 0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    ("correct", "name"),
    [
        (0, "0"),
        (1, "(0, 0.1]"),
        (30, "(0.2, 0.3]"),
        (31, "(0.3, 0.4]"),
        (90, "(0.8, 0.9]"),
        (99, "(0.9, 1)"),
        (100, "1"),
    ],
)
def test_the_histograms_edges(correct, name):
    found = accuracy_histogram(counts([correct], 100))
    assert found.tolist() == [each == name for each in ACCURACY_BINS]


def credit(subset):
    ballots = Counter(answer for answer in subset if answer != "-")
    leaders = [answer for answer, n in ballots.items() if n == max(ballots.values())]
    return 1 / len(leaders) if "R" in leaders else 0


@pytest.mark.parametrize("answers", ["RRRaabc--", "RRRRaaaa", "R-------", "Rabcdefg", "aab-----"])
def test_majority_matches_every_subset_tried(answers):
    wrong = Counter(answer for answer in answers if answer.islower())
    votes = Votes(answers.count("R"), tuple(wrong.values()), answers.count("-"))
    ks = [1, 2, 4, 7, 8]
    exact = [np.mean([credit(subset) for subset in combinations(answers, k)]) for k in ks]
    assert majority_at_k([votes], ks) == pytest.approx(exact, abs=0.008)


def test_answer_entropy():
    assert answer_entropy(Votes(2, (1, 1), 9)) == pytest.approx(1.5)
    assert answer_entropy(Votes(0, (), 9)) == 0


def test_tries_from_a_probability():
    assert log10_tries(log(0.001)) == pytest.approx(3)
    assert log10_tries(-1e6) == pytest.approx(434294.48)
    assert log10_tries(1e-7) == 0
    # 0.99 ** 69 is just under one half.
    assert [probably_solved(log(0.01), tries) for tries in (68, 69)] == [False, True]


def test_stretches():
    assert stretches(np.array([1, 1, 0, 1, 0, 0, 1], dtype=bool)) == [[1, 2], [4, 4], [7, 7]]
    assert stretches(np.zeros(3, dtype=bool)) == []


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("gap", "moved", "left", "expected"),
    [
        ((-0.01, 0.2), (0.1, 0.2), (-0.1, 0.0), "no gap"),
        ((0.01, 0.2), (-0.1, 0.3), (-0.2, 0.02), "no clear effect"),
        ((0.2, 0.3), (0.1, 0.2), (0.05, 0.15), "closes part"),
        ((0.2, 0.3), (0.1, 0.3), (-0.05, 0.15), "may close"),
        ((0.2, 0.3), (0.2, 0.3), (-0.05, 0.03), "closes"),
        ((0.2, 0.3), (0.5, 0.6), (-0.4, -0.2), "closes"),
    ],
)
def test_closure(sign, gap, moved, left, expected):
    def band(ends):
        low, high = sorted(sign * end for end in ends)
        return Band(*(np.array([value]) for value in ((low + high) / 2, low, high)))

    assert closure(band(gap), band(moved), band(left), 1, 0.03) == expected
