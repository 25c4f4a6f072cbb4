"""The GRPO family. Each member is an advantage, a loss and the keys that it presets.

docs/algorithms.md has the formulas and their papers.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal


@dataclass(frozen=True)
class Group:
    """The samples of one problem."""

    rewards: Sequence[float]
    correct: Sequence[bool]


# (group, train.pass_k) to one advantage a sample. They reach TRL as rewards, and so lose their
# group's mean, unless the algorithm is not `centred`.
Advantage = Callable[[Group, int], Sequence[float]]


def leave_one_out(group: Group, _: int) -> list[float]:
    total, others = sum(group.rewards), len(group.rewards) - 1
    return [reward - (total - reward) / others for reward in group.rewards]


def max_likelihood(group: Group, _: int) -> list[float]:
    """Divides by the pass rate. Any shaping in a group with no right sample counts as with one."""
    mean, rate = fmean(group.rewards), max(fmean(group.correct), 1 / len(group.correct))
    return [(reward - mean) / (rate + 1e-6) for reward in group.rewards]


def for_pass_at_k(group: Group, k: int) -> list[float]:
    """A sample's mean advantage over all the subsets of k that hold it, in closed form."""
    size, wrong = len(group.correct), group.correct.count(False)
    if wrong == size or wrong < k:  # every subset fails, or every subset passes
        return [0.0] * size
    fails = math.comb(wrong, k) / math.comb(size, k)
    fails_given_wrong = math.comb(wrong - 1, k - 1) / math.comb(size - 1, k - 1)
    std = math.sqrt(fails * (1 - fails)) + 1e-6
    return [(fails - (0 if correct else fails_given_wrong)) / std for correct in group.correct]


def mostly_punishing(group: Group, _: int) -> list[float]:
    return [0.1 if correct else -1.0 for correct in group.correct]


def no_advantage(group: Group, _: int) -> list[float]:
    return [0.0] * len(group.rewards)


@dataclass(frozen=True)
class Loss:
    """One of TRL's losses."""

    options: Mapping[str, object]  # of `GRPOConfig`
    # What it divides by. Filler rows add no tokens, but they do count among the rows.
    normaliser: Literal["rows", "tokens"]


LOSSES = {
    "grpo": Loss({"loss_type": "grpo"}, "rows"),  # a mean for each sample
    "dr_grpo": Loss({"loss_type": "dr_grpo"}, "rows"),  # a sum over a constant
    "dapo": Loss({"loss_type": "dapo"}, "tokens"),  # a mean over all tokens
    "cispo": Loss({"loss_type": "cispo"}, "tokens"),
    "gspo": Loss({"loss_type": "grpo", "importance_sampling_level": "sequence"}, "rows"),
    "sapo": Loss({"loss_type": "sapo"}, "rows"),
    "luspo": Loss({"loss_type": "luspo"}, "rows"),
    "vespo": Loss({"loss_type": "vespo"}, "tokens"),
}


@dataclass(frozen=True)
class Algorithm:
    loss: str  # a key of `LOSSES`
    advantage: Advantage | None = None  # None is TRL's: the reward less its group's mean
    scale_rewards: bool = False  # divide by the group's standard deviation
    presets: Mapping[str, float] = field(default_factory=dict)  # keys of `train`
    overlong: float = 0.0  # presets `reward.overlong`
    spurious_reward: Literal["random", "format"] | None = None  # a control ignores `reward`
    centred: bool = True  # each group's advantages sum to zero
    has_teacher: bool = False  # each token's advantage is log teacher - log policy


ALGORITHMS = {
    "grpo": Algorithm("grpo", scale_rewards=True),
    "dr-grpo": Algorithm("dr_grpo"),
    "rloo": Algorithm("dr_grpo", leave_one_out),
    "dapo": Algorithm(
        "dapo", scale_rewards=True, presets={"clip_high": 0.28, "rounds": 4}, overlong=1.0
    ),
    "prorl": Algorithm(
        "dapo",
        scale_rewards=True,
        presets={
            "clip_high": 0.4,
            "rounds": 4,
            "updates": 4,
            "temperature": 1.2,
            "kl": 1e-4,
            "validate_every": 40,
            "reset_patience": 2,
        },
        overlong=1.0,
    ),
    "pass-at-k": Algorithm("dapo", for_pass_at_k),
    "maxrl": Algorithm("dapo", max_likelihood),
    # These three differ from plain policy gradient only from a batch's second update on.
    "cispo": Algorithm("cispo", scale_rewards=True, presets={"clip_high": 4.0, "updates": 4}),
    "gspo": Algorithm(
        "gspo", scale_rewards=True, presets={"clip_low": 3e-4, "clip_high": 4e-4, "updates": 4}
    ),
    "sapo": Algorithm("sapo", scale_rewards=True, presets={"updates": 4}),
    "w-reinforce": Algorithm("dapo", mostly_punishing, centred=False),
    "distill": Algorithm("dapo", no_advantage, has_teacher=True),
    "random-reward": Algorithm("grpo", scale_rewards=True, spurious_reward="random"),
    "format-reward": Algorithm("grpo", scale_rewards=True, spurious_reward="format"),
}
