"""The controller in a Countdown response: its tries, their checks, and what followed a miss."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rl.methods.scratchpads.blocks import find_block
from rl.methods.scratchpads.checker import lines_of
from rl.methods.scratchpads.countdown import BinaryOp, operation_in, read_puzzle, verdict_in
from rl.methods.scratchpads.lines import WAIT

# Each rate, and the two counts that it is the ratio of.
TRY_RATES = {
    "checks": ("checked", "samples"),
    "retries": ("retried", "misses"),
    "false_verdicts": ("false_verdicts", "verdicts"),
    "repeats": ("repeats", "later_tries"),
    "first_try": ("first_hits", "samples"),
}


@dataclass
class Try:
    path: list[BinaryOp] = field(default_factory=list)
    verdicts: list[bool] = field(default_factory=list)


def _tries(lines: Iterator[str]) -> list[Try]:
    tries = [Try()]
    for line in lines:
        if line.startswith("Try another way"):
            tries.append(Try())
        elif (verdict := verdict_in(line)) is not None:
            tries[-1].verdicts.append(verdict)
        elif op := operation_in(line.removeprefix(WAIT)):
            if line.startswith(WAIT):
                del tries[-1].path[-1:]
            tries[-1].path.append(op)
    return tries


def count_tries(problem_text: str, response: str) -> Counter[str]:
    """Empty unless the response is a trace of a Countdown puzzle.

    A try hits if its operations really reach the target, whatever results it wrote for them.
    """
    if not (puzzle := read_puzzle(problem_text)):
        return Counter()
    block = find_block(response)
    tries = _tries(text for _, text in lines_of(response, block))
    if not tries[0].path:
        return Counter()
    results = [puzzle.result_of(each.path) for each in tries]
    hits = [result == puzzle.target for result in results]
    verdicts = [
        said == hit for each, hit in zip(tries, hits, strict=True) for said in each.verdicts
    ]
    # Nobody knows what would have followed a try that the token limit cut off.
    ended = hits[:-1] if block.end == len(response) else hits
    later = [(result, results[:at]) for at, result in enumerate(results) if at and result]
    return Counter(
        samples=1,
        checked=int(bool(verdicts)),
        first_hits=int(hits[0]),
        misses=ended.count(False),
        retried=hits[:-1].count(False),
        verdicts=len(verdicts),
        false_verdicts=verdicts.count(False),
        later_tries=len(later),
        repeats=sum(result in earlier for result, earlier in later),
    )


def try_rates(counts: Mapping[str, int]) -> dict[str, float]:
    """Those rates that had anything to count."""
    known = {name: pair for name, pair in TRY_RATES.items() if counts.get(pair[1])}
    return {name: counts.get(part, 0) / counts[whole] for name, (part, whole) in known.items()}
