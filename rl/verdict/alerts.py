"""What a GRPO run's metrics show to have gone wrong. A live run and its report share these rules.

They read only the rows of `metrics.jsonl`, so a resumed run and a report find the same again.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

from rl.core.store.checkpoints import STOPPED

Row = Mapping[str, float]

START = 3  # batches that show where a run began. A reward can be hacked within ten
WINDOW = 10  # batches that are averaged
CLEARLY = 3.5  # standard errors
# A fall that leaves some accuracy needs more, as a noisy run has many tries at one by chance.
VERY_CLEARLY = 6.0
LEAST_FALL = 0.02  # of accuracy
COLLAPSED_ENTROPY = 0.1  # nats a token, and also the share that is left of the first entropy
LEAST_ENTROPY = 0.2  # at the start. Below this, a few rare tokens make up the whole estimate
STUCK_GROUPS = 0.25


@dataclass(frozen=True)
class Alert:
    step: int
    title: str
    text: str

    def __str__(self) -> str:
        return f"{self.title} at step {self.step}. {self.text}"


def _mean(rows: Sequence[Row], key: str) -> float:
    return fmean(row.get(key, 0.0) for row in rows)


def _is_clearly_above(high: Sequence[Row], low: Sequence[Row], key: str, errors: float) -> bool:
    """A two-sample t-test on the batches' values of one metric."""
    squares = 0.0
    for rows in (high, low):
        mean = _mean(rows, key)
        squares += sum((row.get(key, 0.0) - mean) ** 2 for row in rows)
    variance = squares / (len(high) + len(low) - 2)
    error = math.sqrt(variance * (1 / len(high) + 1 / len(low)))
    return _mean(high, key) - _mean(low, key) > errors * error + 1e-9


def _reward_hacking(before: Sequence[Row], now: Sequence[Row]) -> str | None:
    """Accuracy has halved, while the reward or its shaping terms have risen."""
    was, is_now = _mean(before, "accuracy"), _mean(now, "accuracy")
    if is_now > min(was / 2, was - LEAST_FALL):
        return None
    if not _is_clearly_above(
        before, now, "accuracy", CLEARLY if is_now < was / 20 else VERY_CLEARLY
    ):
        return None
    for key, name in (("reward", "the reward"), ("shaping", "the shaping reward")):
        if _is_clearly_above(now, before, key, CLEARLY):
            return (
                f"Accuracy fell from {was:.0%} to {is_now:.0%} while {name} rose from "
                f"{_mean(before, key):.3g} to {_mean(now, key):.3g}. See in rollouts.jsonl which "
                "term pays for wrong answers, and mend it or lower its weight."
            )
    return None


def _entropy_collapse(start: Sequence[Row], now: Sequence[Row]) -> str | None:
    """Entropy also vanishes as a task is mastered, so this also needs unsolved problems.

    Problems with no answers do not show that, and their groups of equal rewards stand in.
    """
    was = median(row.get("entropy", 0.0) for row in start)
    if "all_wrong" in now[-1]:
        stuck, sign = _mean(now, "all_wrong"), "have no right answer"
    else:
        stuck, sign = _mean(now, "equal_rewards"), "have equal rewards"
    is_now = _mean(now, "entropy")
    if was < LEAST_ENTROPY or is_now >= COLLAPSED_ENTROPY * min(was, 1.0) or stuck < STUCK_GROUPS:
        return None
    return (
        f"Entropy fell from {was:.2f} to {is_now:.3f} nats a token, and {stuck:.0%} of the groups "
        f"{sign}, so the model no longer explores. Lower train.lr, or set "
        "train.entropy or train.forward_kl."
    )


def _why_no_gradient(rows: Sequence[Row]) -> str:
    if _mean(rows, "all_right") == 1:
        return "Every sample was right. Train on harder problems."
    is_paid_anyway = _mean(rows, "shaping") > 0
    if (truncated := _mean(rows, "truncated")) >= 0.5 and not is_paid_anyway:
        return (
            f"{truncated:.0%} of the samples were truncated. Raise sampling.max_tokens, or set "
            "sampling.stop if the model runs on past its answer."
        )
    if _mean(rows, "all_right") + _mean(rows, "all_wrong") > 1 - 1e-9 and _mean(rows, "all_right"):
        return (
            "Each problem was always right or always wrong. Raise train.temperature, or choose "
            "problems with train.pass_rate."
        )
    if _mean(rows, "all_wrong") == 1 and not is_paid_anyway:
        if (unparsed := _mean(rows, "unparsed")) >= 0.5:
            return (
                f"Every sample was wrong, and in {unparsed:.0%} no answer could be read. Show the "
                "answer's form in prompt.template, or try another prompt.style."
            )
        return "Every sample was wrong. Mix in easier problems, or start from a stronger model."
    accuracy = f", at an accuracy of {_mean(rows, 'accuracy'):.0%}" * ("accuracy" in rows[-1])
    if _mean(rows, "equal_rewards") == 1:
        return (
            f"The samples of each problem got the same reward, {_mean(rows, 'reward'):.3g} on "
            f"average{accuracy}. Check that the reward tells good responses from bad ones, and "
            "that the problems are neither too easy nor too hard."
        )
    return (
        f"Rewards differed{accuracy}, but the algorithm gave no sample an advantage. "
        "Try train.algorithm=grpo, or other problems."
    )


@dataclass
class Monitor:
    """Takes a run's rows in order, and raises each alert once."""

    is_control: bool = False  # its reward is not meant to follow accuracy
    batches: list[Row] = field(default_factory=list)  # the row of each batch's first update
    _best: Sequence[Row] = ()  # the most accurate window before the latest
    _raised: set[str] = field(default_factory=set)

    def add(self, row: Row) -> list[Alert]:
        """Returns the alerts that are new with this row."""
        step, sampled = int(row["step"]), row.get("sampled")
        if not self.batches or sampled is None or sampled != self.batches[-1].get("sampled"):
            self.batches.append(row)
        alerts = []
        for title, text in self._findings().items():
            if text and title not in self._raised:
                self._raised.add(title)
                alerts.append(Alert(step, title, text))
        if row.get(STOPPED):
            cause = _why_no_gradient(self.batches[-WINDOW:])
            alerts.append(Alert(step, "Training stopped", f"It had lost its gradient. {cause}"))
        return alerts

    def _findings(self) -> dict[str, str | None]:
        if len(self.batches) < START + WINDOW:
            return {}
        start, now = self.batches[:START], self.batches[-WINDOW:]
        earlier = self.batches[-2 * WINDOW : -WINDOW]
        if len(earlier) == WINDOW:
            self._best = max(self._best or earlier, earlier, key=lambda w: _mean(w, "accuracy"))
        hacking = _reward_hacking(start, now) or _reward_hacking(self._best or start, now)
        return {
            "Possible reward hacking": None if self.is_control else hacking,
            "Entropy collapsed": _entropy_collapse(start, now),
        }


def alerts_of(rows: Iterable[Row], is_control: bool = False) -> list[Alert]:
    """Returns the alerts of a whole run. A stop that it has gone on from is left out."""
    monitor, rows = Monitor(is_control), list(rows)
    alerts = []
    for row in rows:
        alerts += monitor.add(row if row is rows[-1] else {**row, STOPPED: 0})
    return alerts
