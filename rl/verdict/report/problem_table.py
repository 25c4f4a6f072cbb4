"""The page's table of problems, as JSON that fits a number of bytes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl.core.types import TAGS, Problem
from rl.verdict.readers.accumulator import shortened
from rl.verdict.readers.types import Example, Tally
from rl.verdict.report.pair import Pair
from rl.verdict.report.section import Mark, Marks
from rl.verdict.report.wording import encodable, shorten

MOST_PROBLEMS = 20_000
SAMPLES_SHOWN = (4, 2, 1)  # for each model and problem: fewer are shown before any gets too short
READABLE_BYTES = 400
MARKS_SHARE = 0.2  # of the table's bytes, at most


@dataclass(frozen=True)
class ProblemTable:
    json: str  # safe inside a script element
    note: str  # what was left out, if anything


def problem_table(pair: Pair, marked: Marks, budget: int) -> ProblemTable:
    """As JSON that fits `budget` bytes."""
    problems = _chosen(pair)
    notes = []
    if len(problems) < len(pair.problems):
        notes.append(f"it lists the {len(problems):,} problems that changed most")
    tallies = [each.tallies[p.id] for each in pair.evaluations.values() for p in problems]
    stored = max((len(tally.examples) for tally in tallies), default=0)
    marks, most = _fitting_marks(_shortened(marked), int(MARKS_SHARE * budget))
    budget -= _marks_size(marks)
    if most is not None:
        notes.append(f"it marks at most {most} token{'s' * (most != 1)} in a sample")
    for shown in SAMPLES_SHOWN:
        cap = _fair_cap(pair, problems, shown, budget)
        if cap is None or cap >= READABLE_BYTES:
            break
    if shown < stored:
        notes.append(f"it shows {shown} sample{'s' * (shown > 1)} of each model for a problem")
    if cap is not None:
        notes.append(f"texts are cut in the middle to about {cap:,} bytes")
    data = _data(pair, problems, shown, lambda t: t if cap is None else _cut(t, cap), marks)
    note = f"To keep this page small, {', and '.join(notes)}. The input files hold everything."
    return ProblemTable(_encode(data), note if notes else "")


def _chosen(pair: Pair) -> Sequence[Problem]:
    if len(pair.problems) <= MOST_PROBLEMS:
        return pair.problems

    def change(problem: Problem) -> tuple[bool, float]:
        tallies = [each.tallies[problem.id] for each in pair.evaluations.values()]
        first, last = (tally.correct / tally.samples for tally in (tallies[0], tallies[-1]))
        return (first > 0) != (last > 0), abs(last - first)

    return sorted(pair.problems, key=change, reverse=True)[:MOST_PROBLEMS]


def _shortened(marked: Marks) -> Marks:
    """By the texts as an example keeps them."""
    return {
        (id_, shortened(text)): _moved(marks, text, shortened(text))
        for (id_, text), marks in marked.items()
    }


def _shared(a: str, b: str) -> int:
    differences = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _moved(marks: Sequence[Mark], text: str, cut: str) -> Sequence[Mark]:
    """From `text` to `cut`, which lacks its middle. Marks in that middle go."""
    if cut == text:
        return marks
    head = _shared(text, cut)
    tail = _shared(text[head:][::-1], cut[head:][::-1])
    shift = len(cut) - len(text)
    return [mark for mark in marks if mark[1] <= head] + [
        (start + shift, end + shift, probability, rank)
        for start, end, probability, rank in marks
        if end > head and start >= len(text) - tail
    ]


def _marks_size(marks: Marks) -> int:
    return sum(len(_encode(each)) + 1 for each in marks.values())


def _fitting_marks(marks: Marks, budget: int) -> tuple[Marks, int | None]:
    """With the most that a sample keeps, if not all. Those that the base least expected stay."""
    most = None
    while marks and _marks_size(marks) > budget:
        most = max(map(len, marks.values())) // 2
        rarest = {key: sorted(each, key=lambda m: m[2])[:most] for key, each in marks.items()}
        marks = {key: sorted(each, key=lambda m: m[0]) for key, each in rarest.items() if most}
    return marks, most


def _data(
    pair: Pair,
    problems: Sequence[Problem],
    shown: int,
    fit: Callable[[str], str],
    marks: Marks,
) -> dict[str, Any]:
    """Rows are lists, since keys would take a tenth of the page. report.js names their parts."""
    tags = [tag for tag in TAGS if len({problem.tags.get(tag) for problem in problems}) > 1]

    def example(each: Example, marked: Sequence[Mark] | None) -> list[Any]:
        parts: list[Any] = [int(each.correct), text := fit(each.text), fit(each.answer or "")]
        return parts if marked is None else [*parts, _moved(marked, each.text, text)]

    def side(role: str, id_: str, tally: Tally) -> list[Any]:
        own = marks if role == "trained" else {}
        examples = [example(each, own.get((id_, each.text))) for each in _mixed(tally)[:shown]]
        return [tally.correct, tally.samples, examples]

    states = _states(pair)
    rows = [
        [
            fit(problem.id),
            fit(problem.text),
            fit(problem.gold),
            [fit(str(problem.tags.get(tag, ""))) for tag in tags],
            [
                side(role, problem.id, each.tallies[problem.id])
                for role, each in pair.evaluations.items()
            ],
            *states.get(problem.id, ()),
        ]
        for problem in problems
    ]
    roles = list(pair.evaluations) if len(pair.evaluations) > 1 else ["model"]
    names = [pair.name(role) for role in pair.evaluations]
    return {"roles": roles, "names": names, "tags": tags, "rows": rows}


def _states(pair: Pair) -> dict[str, tuple[str, int, int]]:
    """Whether a problem is new or open, and the base's successes in all its tries at it."""
    if not (pair.judged and pair.judged.verdict):
        return {}
    novelty, states = pair.judged.novelty, {}
    kinds = np.select([novelty.is_new, novelty.is_open], ["new", "open"], "")
    for row in np.flatnonzero((kinds != "") | (pair.counts["base"].correct == 0)):
        tried = int(novelty.base.correct[row]), int(novelty.base.samples[row])
        states[pair.ids[row]] = str(kinds[row]), *tried
    return states


def _mixed(tally: Tally) -> list[Example]:
    """Right and wrong in turn, so that the first two show both."""
    right = [each for each in tally.examples if each.correct]
    wrong = [each for each in tally.examples if not each.correct]
    return right[:1] + wrong[:1] + right[1:] + wrong[1:]


def _fair_cap(pair: Pair, problems: Sequence[Problem], shown: int, budget: int) -> int | None:
    """The most bytes that a text may take, such that short ones stay whole. None if all fit."""
    measured: list[int] = []

    def measure(text: str) -> str:
        measured.append(_size(text))
        return ""

    budget -= len(_encode(_data(pair, problems, shown, measure, {})))
    sizes = np.sort(measured)
    if sizes.sum() <= budget:
        return None
    caps = (budget - (sizes.cumsum() - sizes)) // np.arange(len(sizes), 0, -1)
    return max(int(caps[np.argmax(caps < sizes)]), 8)


def _cut(text: str, cap: int) -> str:
    cut = shorten(text, cap)
    while (size := _size(cut)) > cap:
        cut = shorten(text, min(len(cut) - 1, len(cut) * cap // size))
    return cut


def _size(text: str) -> int:
    return len(_encode(text).encode()) - 2


_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _encode(value: Any) -> str:
    # With no `<`, neither `</script>` nor `<!--` can reach the HTML parser.
    return encodable(_to_json(value)).replace("<", "\\u003c")
