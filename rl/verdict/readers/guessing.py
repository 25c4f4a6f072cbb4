"""How often a model gives a problem's answer to other problems: its rate of guessing that one."""

from collections import Counter
from collections.abc import Iterable

from rl.verdict.readers.accumulator import Accumulator, vote


def note_guess_rates(problems: Iterable[Accumulator]) -> None:
    """Sets `guess_rate` in each finished tally, if the golds and all the answers are known.

    Problems with the same gold are not counted as others, as that answer is no guess there.
    """
    problems = list(problems)
    if not all(each.problem.gold and each.tally.wrong_votes is not None for each in problems):
        return
    samples: Counter[int] = Counter()  # by gold
    for each in problems:
        samples[vote(each.problem.gold)] += each.tally.samples
    misplaced: Counter[int] = Counter()
    for each in problems:
        own = vote(each.problem.gold)
        misplaced.update(answer for answer in each.votes if answer in samples and answer != own)
    total = samples.total()
    for each in problems:
        gold = vote(each.problem.gold)
        each.tally.guess_rate = misplaced[gold] / max(total - samples[gold], 1)
