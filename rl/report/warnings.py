"""Warnings: what a reader must know before trusting the verdict. Each check yields its own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rl.analysis.verdict import guessing_pass_at_k
from rl.config.recipe import NEW
from rl.console import plural
from rl.core import TAGS, Problem
from rl.report.evidence.groups import MOST_GROUPS, group_by
from rl.report.paired import PairedEvaluation, cut_off_and_right, truncation_rule
from rl.report.report import PassAtK
from rl.report.wording import quoted
from rl.results.eval_folder import other_grader
from rl.results.types import Evaluation, Side
from rl.runs.files import Json
from rl.runs.records import verifiers

FEW_PROBLEMS = 30
FEW_TRIES = 8
CEILING = 0.95
GUESSABLE = 0.25
OFTEN_TRUNCATED = 0.01
OFTEN_EMPTY = 0.1
STILL_RISING = 0.03  # over the last doubling of k
MOST_NAMED = 5
RAISE_LIMIT = "Raise sampling.max_tokens to see how they would have ended."
EVIDENCE = {"exact": "exact pass@k", "divergence": "KL to the base"}
# By the rule that graded a truncated sample.
WHY_RIGHT = {
    "wrong": ", as they had marked their answer by then.",
    "graded": ", some perhaps by a last number that was no answer: --regrade counts those wrong.",
    None: ". With --regrade, only those that had marked their answer do.",
}


def warnings_for(pair: PairedEvaluation) -> Iterator[str]:
    result, evaluations, ids = pair.overall, pair.evaluations, pair.ids
    yield from no_gradient(result)
    yield from noted(pair.results.run)
    searched = any(each.search for each in evaluations.values())
    cut_off: list[str] = []  # of the best settings and the controls, which share one warning
    for name, evaluation, is_base in named_evaluations(pair):
        own = [id_ for id_ in ids if id_ in evaluation.tallies]  # a long prompt may not fit all
        yield from (each for each in evaluation.warnings if each not in pair.results.warnings)
        yield from left_out(name, evaluation, [*ids, *pair.short])
        yield from unfinished(name, evaluation)
        if own and not (is_base and starts_at_random(pair)):  # nothing is expected of that
            if any(evaluation is each for each in evaluations.values()):
                yield from (f"{each} {RAISE_LIMIT}" for each in truncated(name, evaluation, own))
            else:
                cut_off += truncated(name, evaluation, own)
            yield from empty(name, evaluation, own, searched)
            if is_anything_solved(pair):
                yield from never_right(name, evaluation, own)
        yield from timed_out(name, evaluation, own)
    if cut_off:
        yield " ".join([*cut_off, RAISE_LIMIT])
    named = (evaluation for _, evaluation, _ in named_evaluations(pair))
    yield from mixed_verifiers([*named, *pair.results.checkpoints.values()])
    yield from few_samples(pair)
    yield from unequal_samples(evaluations, ids)
    yield from guessable(pair.problems, result.k)
    yield from too_many_groups(pair.problems)
    if result.comparison:
        yield from different_settings(evaluations["base"], evaluations["trained"])
    yield from curve_warnings(pair)


def curve_warnings(pair: PairedEvaluation) -> Iterator[str]:
    """Those that another prompt may make or unmake."""
    yield from nothing_solved(pair)
    if pair.overall.comparison:
        yield from little_to_see(pair.overall)
        yield from still_rising(pair.overall)


def noted(run: Json) -> Iterator[str]:
    """What only the run itself could see, as it had the training problems and the models."""
    yield from run.get("near_copies", ())
    yield from run.get("leaks", ())
    by_reason: dict[str, list[str]] = {}
    for name, why in run.get("missing", ()):
        by_reason.setdefault(why, []).append(EVIDENCE.get(name, name))
    for why, names in by_reason.items():
        yield f"Missing evidence: {', '.join(names)}. It cannot be measured, as {why}."


def no_gradient(result: PassAtK) -> Iterator[str]:
    if result.is_untrained:
        yield (
            "There was no gradient: grad_norm is 0 at every step. In RL, that happens when all "
            "the samples of each problem get the same reward. Train on problems that the base "
            "solves some of the time."
        )


def named_evaluations(pair: PairedEvaluation) -> Iterator[tuple[str, Evaluation, bool]]:
    """All that a conclusion rests on, each with its name and whether it is of the base."""
    for role, evaluation in pair.evaluations.items():
        name = f"{role} model" if pair.overall.comparison else "model"
        yield f"the {name}", evaluation, role == "base"
        seen = {evaluation.path}  # the search may have chosen the recipe's own settings
        for goal, best in (("", evaluation.best), (" for pass@1", evaluation.best_at_1)):
            if best and best.path not in seen:
                seen.add(best.path)
                yield f"the {name} (at its best settings{goal})", best, role == "base"
    for control in pair.results.controls:
        yield f"a control ({control.label})", control, True


def is_anything_solved(pair: PairedEvaluation) -> bool:
    return any(counts.correct.any() for counts in pair.counts.values())


def nothing_solved(pair: PairedEvaluation) -> Iterator[str]:
    if not is_anything_solved(pair):
        which = "either model" if pair.overall.comparison else "the model"
        yield (
            f"Nothing was ever solved: no sample of {which} is right, so these results say "
            "nothing about training. Check the gold answers, the prompt and the token limit "
            "against a few samples, or use easier problems."
        )


def never_right(name: str, evaluation: Evaluation, ids: Sequence[str]) -> Iterator[str]:
    if any(evaluation.tallies[id_].correct for id_ in ids):
        return
    if evaluation.best and any(tally.correct for tally in evaluation.best.tallies.values()):
        yield (
            f"No sample of {name} is right at the recipe's settings, though some are at its "
            "best. Read a few, as the cause may be the prompt or the answer's format."
        )
    else:
        yield (
            f"No sample of {name} is right. Read a few, as the cause may be the prompt or the "
            "answer's format, and not the problems."
        )


def few_samples(pair: PairedEvaluation) -> Iterator[str]:
    if not pair.short:
        return
    evaluations = pair.evaluations.values()
    drawn = {id_: min(each.tallies[id_].samples for each in evaluations) for id_ in pair.short}
    named = [f"{quoted(id_)} has {drawn[id_]}" for id_ in pair.short[:MOST_NAMED]]
    more = ", ..." if len(drawn) > MOST_NAMED else ""
    fewest = min(drawn.values())
    yield (
        f"Left out: {plural(len(drawn), 'problem')} with too few samples for k = {pair.k} "
        f"({', '.join(named)}{more}). Draw the missing samples, or keep every problem with "
        f"--k {fewest}."
    )


def starts_at_random(pair: PairedEvaluation) -> bool:
    recipe = pair.results.run.get("recipe", {})
    return recipe.get("model") == NEW and not recipe.get("eval", {}).get("against")


def left_out(name: str, evaluation: Evaluation, ids: Sequence[str]) -> Iterator[str]:
    if extra := sorted(evaluation.tallies.keys() - set(ids)):
        yield (
            f"Left out: {plural(len(extra), 'problem')} that only {name} was sampled on, "
            f"such as {quoted(extra[0])}. Evaluate both models on the same problems."
        )


def unfinished(name: str, evaluation: Evaluation) -> Iterator[str]:
    if short := evaluation.unfinished:
        yield (
            f"The evaluation of {name} is unfinished: samples are missing for "
            f"{plural(short, 'problem')}. Run its command again to finish it."
        )


def truncated(name: str, evaluation: Evaluation, ids: Sequence[str]) -> Iterator[str]:
    tallies = [evaluation.tallies[id_] for id_ in ids]
    total = sum(tally.samples for tally in tallies)
    wrong = sum(tally.truncated for tally in tallies) / total
    right = cut_off_and_right(evaluation, ids) / total
    if wrong + right < OFTEN_TRUNCATED:
        return
    wrong, right = round(wrong, 3), round(right, 3)  # a share that prints as 0.0% goes unsaid
    # A name that ends in a bracket cannot take an apostrophe.
    samples = f"the samples of {name}" if name.endswith(")") else f"{name}'s samples"
    cut = f"of {samples} were truncated at the token limit and count as"
    why = WHY_RIGHT.get(truncation_rule(evaluation), WHY_RIGHT[None])
    found = f"{wrong:.1%} {cut} wrong." if wrong else f"{right:.1%} {cut} right{why}"
    if wrong and right:
        found += f" Another {right:.1%} were truncated and count as right{why}"
    yield found


def empty(name: str, evaluation: Evaluation, ids: Sequence[str], searched: bool) -> Iterator[str]:
    tallies = [evaluation.tallies[id_] for id_ in ids]
    share = sum(tally.empty for tally in tallies) / sum(tally.samples for tally in tallies)
    if share >= OFTEN_EMPTY:
        fix = "Try prompt.style=chat, another stop string, or eval.fair=true."
        if searched:
            fix = "The fair test's search has already tried other prompts."
        yield (
            f"{share:.0%} of the samples of {name} are empty, and count as wrong. An instruct "
            "model often ends its turn at once under a raw prompt, and a stop string may match "
            f"at the start of a response. {fix}"
        )


def timed_out(name: str, evaluation: Evaluation, ids: Sequence[str]) -> Iterator[str]:
    if slow := [id_ for id_ in ids if evaluation.tallies[id_].timeouts]:
        count = sum(evaluation.tallies[id_].timeouts for id_ in slow)
        yield (
            f"The verifier ran out of time on {plural(count, 'sample')} of {name}, first in "
            f"problem {quoted(slow[0])}. Such samples count as wrong, and may be right."
        )


def too_many_groups(problems: Sequence[Problem]) -> Iterator[str]:
    for tag in TAGS:
        if (count := len(group_by(problems, tag))) > MOST_GROUPS:
            yield (
                f"The tag `{tag}` has {count} values, too many to break the results down by. "
                f"Bin it into at most {MOST_GROUPS}."
            )


def still_rising(result: PassAtK) -> Iterator[str]:
    if result.k < FEW_TRIES or result.is_untrained:  # those have warnings of their own
        return
    half = result.k // 2
    rises = [
        f"by {rise:.3f} for the {role} model"
        for role, curve in result.curves.items()
        if (rise := curve[-1] - curve[half - 1]) >= STILL_RISING
    ]
    if rises:
        yield (
            f"pass@k is still rising: from k = {half} to {result.k}, {' and '.join(rises)}. "
            "More samples a problem could change the verdict."
        )


def unequal_samples(evaluations: Mapping[Side, Evaluation], ids: Sequence[str]) -> Iterator[str]:
    sizes = {each.tallies[id_].samples for each in evaluations.values() for id_ in ids}
    if len(sizes) > 1:
        yield (
            f"The numbers of samples are unequal, from {min(sizes)} to {max(sizes)} a problem. "
            f"pass@k allows for that, but cannot go past k = {min(sizes)}; counts of problems "
            "solved at least once favour whatever has more samples."
        )


def guessable(problems: Sequence[Problem], k: int) -> Iterator[str]:
    golds = [problem.gold for problem in problems if problem.gold]
    if (chance := guessing_pass_at_k(golds, k)) >= GUESSABLE:
        yield (
            f"The answer space is small ({plural(len(set(golds)), 'distinct answer')}): guessing "
            f"from the other problems' answers would reach a pass@{k} of {chance:.2f}. "
            "At large k, a pass may be luck."
        )


def different_settings(base: Evaluation, trained: Evaluation) -> Iterator[str]:
    for section in ("prompt", "sampling", "grading"):
        before, after = base.settings(section), trained.settings(section)
        for key in sorted(before.keys() & after.keys()):
            # Pairing has refused two rules for truncated samples wherever they could matter.
            if before[key] != after[key] and (section, key) != ("grading", "truncated"):
                yield (
                    f"{section}.{key} differs: {quoted(before[key])} for the base and "
                    f"{quoted(after[key])} for the trained model. That alone can move the curves."
                )


def mixed_verifiers(evaluations: Iterable[Evaluation]) -> Iterator[str]:
    by_version: dict[int, Evaluation] = {}
    for evaluation in evaluations:
        for version in verifiers(evaluation.record):
            by_version.setdefault(version, evaluation)
    if len(by_version) < 2:
        return
    graded = [f"version {number} in {each.path}" for number, each in sorted(by_version.items())]
    fix = "Run `rlvr report` with --regrade to grade them all alike."
    if any(other_grader(each.record.get("task")) for each in by_version.values()):
        fix = "This task's samples cannot be graded again, so evaluate both models in a new folder."
    yield (
        f"Different versions of the verifier graded these samples: {' and '.join(graded)}. "
        f"They read some answers differently, which alone can move the curves. {fix}"
    )


def little_to_see(result: PassAtK) -> Iterator[str]:
    if (reach := result.curves["base"][-1]) >= CEILING:
        yield (
            f"The base's pass@{result.k} is already {reach:.3f}, which leaves almost no room to "
            "expand. Add harder problems."
        )
    if result.problems < FEW_PROBLEMS and not result.is_untrained:
        yield (
            f"With only {plural(result.problems, 'problem')}, the band is wide and only a large "
            "change can show. Evaluate on more problems."
        )
    if result.k < FEW_TRIES:
        yield (
            f"k goes only to {result.k}, too few tries to tell reweighting from expansion. "
            "Compare at a larger k, with as many samples a problem."
        )
