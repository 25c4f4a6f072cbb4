"""maj@k: how often the commonest answer among k samples is right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from rl.verdict.statistics.passk import Floats

SUBSETS = 40_000  # over all problems, which keeps the simulation's standard error below 0.0025
DRAWS_AT_ONCE = 2**19  # or few problems with many samples would take gigabytes


@dataclass(frozen=True)
class Votes:
    """One problem's samples, by their answer."""

    right: int
    wrong: tuple[int, ...]  # a count for each wrong answer
    unparsed: int  # these use up a try, and get no vote

    @property
    def samples(self) -> int:
        return self.right + sum(self.wrong) + self.unparsed


def majority_at_k(problems: Sequence[Votes], ks: Sequence[int]) -> Floats:
    """The mean over problems and over random subsets of their samples. `ks` must increase."""
    random = np.random.default_rng(0)
    subsets = -(-SUBSETS // len(problems))
    curve = np.mean([wins(votes, ks, subsets, random) for votes in problems], axis=0)
    if ks[0] == 1:  # known exactly, and it should match pass@1 to the last digit
        curve[0] = np.mean([votes.right / votes.samples for votes in problems])
    return curve


def wins(votes: Votes, ks: Sequence[int], subsets: int, random: np.random.Generator) -> Floats:
    if votes.right in (0, votes.samples):
        return np.full(len(ks), float(votes.right > 0))
    most = max(DRAWS_AT_ONCE // votes.samples, 1)
    if subsets > most:
        parts = [min(most, subsets - start) for start in range(0, subsets, most)]
        return np.average([wins(votes, ks, part, random) for part in parts], axis=0, weights=parts)
    sizes = (votes.unparsed, votes.right, *votes.wrong)
    answers = np.repeat(np.arange(len(sizes)), sizes)
    drawn = random.permuted(np.tile(answers, (subsets, 1)), axis=1)[:, : ks[-1]]
    # One count of each subset's answers between one k and the next, then summed up to each k.
    stretch = np.searchsorted(ks, np.arange(ks[-1]), side="right")
    cells = (np.arange(subsets)[:, None] * len(ks) + stretch) * len(sizes) + drawn
    counted = np.bincount(cells.ravel(), minlength=subsets * len(ks) * len(sizes))
    ballots = counted.reshape(subsets, len(ks), len(sizes)).cumsum(axis=1)[..., 1:]
    leading = (ballots == ballots.max(axis=2, keepdims=True)) & (ballots > 0)
    # A tie is a fair draw among the leaders: the gold answer never breaks it.
    return (leading[..., 0] / np.maximum(leading.sum(axis=2), 1)).mean(axis=0)


def answer_entropy(votes: Votes) -> float:
    """In bits, over the samples that have an answer."""
    sizes = np.array([size for size in (votes.right, *votes.wrong) if size])
    return float(entr(sizes / sizes.sum()).sum() / np.log(2)) if sizes.size else 0.0
