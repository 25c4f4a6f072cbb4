"""Pairs two evaluations by problem id, and refuses those that cannot be compared."""

from collections.abc import Iterable, Sequence

from rl.core.console import plural
from rl.core.types import Problem, UserError
from rl.verdict.readers.types import Evaluation

MOST_LEFT_OUT = 0.2  # the share of the problems that may be left out for having few samples


def short_problems(evaluations: Sequence[Evaluation], ids: Sequence[str]) -> set[str]:
    """Those with under half of the samples that most have."""
    drawn = {id_: min(each.tallies[id_].samples for each in evaluations) for id_ in ids}
    usual = sorted(drawn.values())[int(MOST_LEFT_OUT * len(ids))]
    return {id_ for id_, n in drawn.items() if 2 * n < usual}


def truncation_rule(evaluation: Evaluation) -> str | None:
    """How a sample that was cut off before it marked an answer was graded. None if not by us."""
    if "format" not in evaluation.record:
        return None
    return str(evaluation.settings("grading").get("truncated", "graded"))


def cut_off_and_right(evaluation: Evaluation, ids: Iterable[str]) -> int:
    tallies = (evaluation.tallies[id_] for id_ in ids if id_ in evaluation.tallies)
    return sum(t.samples - t.stopped - t.truncated for t in tallies if t.stopped is not None)


def refuse_mixed_rules(evaluations: Sequence[Evaluation], ids: Sequence[str]) -> None:
    strict = next((each for each in evaluations if truncation_rule(each) == "wrong"), None)
    if not strict:
        return
    for each in evaluations:
        if truncation_rule(each) == "graded" and (right := cut_off_and_right(each, ids)):
            raise UserError(
                f"{each.path} and {strict.path} were graded under different rules. A response "
                "that was cut off before it marked an answer is graded by its last number in the "
                f"first, which has {plural(right, 'sample')} cut off and right, and is wrong in "
                "the second. Run `rlvr report` with --regrade, which counts it as wrong in both."
            )


def choose_k(k: int | None, evaluations: Sequence[Evaluation], ids: Sequence[str]) -> int:
    """By default, the largest that every problem's samples give."""
    reaches = []
    for each in evaluations:
        for id_ in ids:
            tally = each.tallies[id_]
            reaches.append((each.max_k or tally.samples, id_, tally.place or str(each.path)))
    fewest, id_, place = min(reaches)
    if k is not None and not 1 <= k <= fewest:
        raise UserError(
            f"k is {k}, and must be from 1 to {fewest}: problem {id_!r} has "
            f"{plural(fewest, 'sample')} ({place}). Choose a k in that range, or draw more."
        )
    return k or fewest


def shared_problems(base: Evaluation, trained: Evaluation) -> list[Problem]:
    ids = sorted(base.tallies.keys() & trained.tallies.keys())
    if not ids:
        raise UserError(
            f"{base.path} and {trained.path} share no problem id: theirs look like "
            f"{min(base.tallies)!r} and {min(trained.tallies)!r}. "
            "Evaluate both models on the same problems."
        )
    problems = []
    for id_ in ids:
        # A table of counts knows neither text nor gold, which is no disagreement.
        blank = Problem(id_, "", "")
        before, after = base.problems.get(id_, blank), trained.problems.get(id_, blank)
        pairs = ((before.text, after.text), (before.gold, after.gold))
        if any(one and other and one != other for one, other in pairs):
            raise UserError(
                f"Problem {id_!r} has one text or gold answer for {base.path} and another "
                f"for {trained.path}. Evaluate both models on the same problems."
            )
        tags = {**after.tags, **before.tags}
        problems.append(Problem(id_, before.text or after.text, before.gold or after.gold, tags))
    return problems
