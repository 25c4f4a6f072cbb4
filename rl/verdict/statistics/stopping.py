"""Long pass@k curves from few samples: a problem is sampled only until its eighth success."""

from collections.abc import Sequence

SUCCESSES = 8


def stopped_count(
    samples: int, correct: int, further: Sequence[bool], max_k: int
) -> tuple[int, int] | None:
    """The n and c that make the usual estimator unbiased, or None while more tries are needed.

    A problem had `samples` tries whatever came of them, and then the `further` ones, in order.
    The try that ended its sampling was bound to be a success, so it is left out. Beyond n, the
    estimate is 1.
    """
    if correct >= SUCCESSES or samples >= max_k:
        return samples, correct
    for is_correct in further:
        if is_correct and correct == SUCCESSES - 1:
            return samples, correct
        samples, correct = samples + 1, correct + is_correct
        if samples == max_k:
            return samples, correct
    return None


def next_total(tried: int, max_k: int) -> int:
    """How many tries an unfinished problem has after its next batch."""
    return min(2 ** tried.bit_length(), max_k)
