"""Warnings, which are only of what could change a verdict or was left out, and lesser notes.

Where it can, a check judges again with the doubt resolved the other way, and warns only if that
gives another verdict.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rl.core.console import plural
from rl.core.store.records import verifiers
from rl.verdict.comparison import SIDES, OverSeeds
from rl.verdict.pairing import cut_off_and_right, truncation_rule
from rl.verdict.readers.eval_folder import other_grader
from rl.verdict.readers.types import Evaluation, Side
from rl.verdict.report import wording
from rl.verdict.report.pair import Pair
from rl.verdict.report.rows import Entry, Row, Selection
from rl.verdict.report.wording import MODELS, quoted
from rl.verdict.what_if import MoreRight, regraded, with_own_settings

OFTEN = 0.01  # of the samples
CEILING = 0.95
GUESSABLE = 0.25  # the pass@k of a guesser
NO_SEARCH = (
    "There was no prompt search, and another prompt may suit the base better. "
    "Compare the models with eval.fair=true."
)


class Remark(NamedTuple):
    text: str
    is_warning: bool = True  # or else a note, which the page folds away


class Doubt(NamedTuple):
    """Samples that count as wrong, and might have been right."""

    count: MoreRight
    what: str
    fix: str


EMPTY = Doubt(lambda t: t.empty, "are empty", "Try prompt.style=chat, or another stop string.")
DOUBTS = (
    Doubt(lambda t: t.truncated, "were truncated at the token limit", "Raise sampling.max_tokens."),
    Doubt(lambda t: t.timeouts, "ran the verifier out of time", "Read them."),
    EMPTY,
)


def remarks_on(selection: Selection) -> list[Remark]:
    """Each is said once, with the names of the entries that it is about unless that is all."""
    found = [Remark(text) for row in selection.own_test for text in row.run.warnings]
    if selection.top.shown and not selection.entries:
        found += [*_on_row(selection.top), *_doubts([selection.top.shown], None)]
    by_entry = {entry.name: list(_on_entry(entry)) for entry in selection.entries}
    found += said_once({name: [r for r in own if r not in found] for name, own in by_entry.items()})
    found += _mixed_verifiers(selection.own_test)
    return list(dict.fromkeys(found))


def said_once(by_name: Mapping[str, Iterable[Remark]]) -> list[Remark]:
    names: dict[Remark, dict[str, None]] = {}
    for name, remarks in by_name.items():
        for remark in remarks:
            names.setdefault(remark, {})[name] = None
    return [
        remark
        if len(who) == len(by_name)
        else Remark(f"{', '.join(who)}: {remark.text}", remark.is_warning)
        for remark, who in names.items()
    ]


def _on_entry(entry: Entry) -> Iterator[Remark]:
    yield from said_once({row.key.seed: _on_row(row) for row in entry.rows})
    yield from _doubts(entry.pairs, entry.pooled)
    if entry.pooled.verdict == "expanded" and not entry.is_searched:
        yield Remark(NO_SEARCH)
    if entry.pooled.verdict and entry.is_searched:
        for side in SIDES:
            yield from _poor_choice(entry, side)


def _on_row(row: Row) -> Iterator[Remark]:
    own, shown = row.own, row.shown
    assert own and shown
    yield from map(Remark, _left_out(own, shown))
    yield from map(Remark, _uneven_searches(shown))
    yield from _never_right(shown)
    yield from _right_though_cut_off(shown)
    yield from _guessable(shown)
    yield from _cut_off_controls(row.run.controls)
    record, has_verdict = row.run.run, bool(shown.judged and shown.judged.verdict)
    # A run that listed the problems that it trained on has left them out of its verdict.
    for text in (*record.get("near_copies", ()), *record.get("leaks", ())):
        yield Remark(text, not shown.paired.trained_on)
    for name, why in record.get("missing", ()):
        yield Remark(f"Missing evidence: {name}. It cannot be measured, as {why}.", False)
    if shown.judged:
        for text in _different_settings(own):
            yield Remark(text, has_verdict and not shown.is_at_best)
        if (reach := shown.overall.curves["base"][-1]) >= CEILING:
            room = "which leaves almost no room to expand. Add harder problems."
            yield Remark(f"The base's pass@{shown.overall.k} is already {reach:.3f}, {room}", False)
    sizes = {int(n) for counts in shown.counts.values() for n in counts.samples}
    if len(sizes) > 1:
        text = (
            f"The numbers of samples are unequal, from {min(sizes):,} to {max(sizes):,} a problem. "
            "pass@k allows for that, but counts of problems that were solved at least once do not."
        )
        yield Remark(text, False)


def _name(pair: Pair, side: Side) -> str:
    return MODELS[side] if pair.judged else "the model"


def _left_out(own: Pair, shown: Pair) -> Iterator[str]:
    paired = shown.paired
    if paired.trained_on and paired.no_verdict != "all trained on":
        yield (
            f"Left out: {plural(len(paired.trained_on), 'problem')} that a model was trained on, "
            "or on a near copy of."
        )
    elif paired.trained_on and not shown.judged:
        yield (
            "The model was trained on every one of these problems, or on a near copy, so its "
            "score is not a held-out one."
        )
    lent = {id_ for each in paired.own.values() for id_ in each.search.get("lent", ())}
    explained = {*own.ids, *own.paired.short, *own.paired.trained_on}
    for side in own.evaluations:
        name, evaluation = _name(own, side), paired.own[side]
        if extra := sorted(evaluation.tallies.keys() - explained):
            yield (
                f"Left out: {plural(len(extra), 'problem')} that only {name} was sampled on, "
                f"such as {quoted(extra[0])}. Evaluate both models on the same problems."
            )
        for each in filter(None, (evaluation.best, evaluation.best_at_1, evaluation.further_tries)):
            yield from each.warnings
        if short := evaluation.unfinished:
            yield (
                f"The evaluation of {name} is unfinished: samples are missing for "
                f"{plural(short, 'problem')}. Run its command again to finish it."
            )
    if missing := set(own.ids) - {*shown.ids, *paired.short, *lent}:
        yield f"Left out: {plural(len(missing), 'problem')} with no samples under a chosen prompt."
    if paired.short:
        models = shown.evaluations.values()
        drawn = {id_: min(each.tallies[id_].samples for each in models) for id_ in paired.short}
        named = wording.some_of([f"{quoted(id_)} has {n}" for id_, n in drawn.items()])
        yield (
            f"Left out: {plural(len(drawn), 'problem')} with too few samples for k = {paired.k} "
            f"({named}). Draw the missing samples, or keep every problem with "
            f"--k {min(drawn.values())}."
        )


def _uneven_searches(pair: Pair) -> Iterator[str]:
    models = {side: pair.paired.own[side] for side in pair.evaluations}
    searches = [each.search for each in models.values()]
    lacking = [_name(pair, side) for side, each in models.items() if not each.finished_best]
    if any(searches) and lacking:
        yield (
            f"The prompt search of {wording.listed(lacking)} is missing or unfinished, so this is "
            "under the recipe's prompt. Run the command again with eval.fair=true."
        )
    elif any(searches[0].get(key) != searches[-1].get(key) for key in ("prompts", "temperatures")):
        yield (
            "The two searches tried different numbers of prompts, or different temperatures, "
            "which favours the wider one. Search both models with one recipe."
        )


def _never_right(pair: Pair) -> Iterator[Remark]:
    never = [side for side, counts in pair.counts.items() if not counts.correct.any()]
    if len(never) == len(pair.counts):
        yield Remark(
            f"Nothing was ever solved: no sample of {'either' if pair.judged else 'the'} model is "
            "right. Check the gold answers, the prompt and the token limit against a few samples, "
            "or use easier problems."
        )
    elif never and pair.paired.verdict:
        yield Remark(
            f"No sample of {MODELS[never[0]]} is right. Read a few, as the cause may be the prompt "
            "or the answer's format, and not the problems."
        )


def _right_though_cut_off(pair: Pair) -> Iterator[Remark]:
    for side, evaluation in pair.evaluations.items():
        share = cut_off_and_right(evaluation, pair.ids) / pair.counts[side].samples.sum()
        if share >= OFTEN and truncation_rule(evaluation) != "wrong":
            text = (
                f"{share:.1%} of the samples of {_name(pair, side)} were truncated and count as "
                "right, some perhaps by a last number that was no answer. With --regrade, only "
                "those that had marked their answer do."
            )
            yield Remark(text, False)


def _guessable(pair: Pair) -> Iterator[Remark]:
    """The verdict guards against guesses, and the curves do not."""
    golds = Counter(problem.gold for problem in pair.problems if problem.gold)
    others, k = golds.total() - 1, pair.overall.k
    if others < 1:
        return
    solved = sum(n * (1 - (1 - (n - 1) / others) ** k) for n in golds.values())
    if (chance := solved / golds.total()) >= GUESSABLE:
        text = (
            f"The answer space is small ({plural(len(golds), 'distinct answer')}): guessing from "
            f"the other problems' answers would reach a pass@{k} of {chance:.2f}. At large k, a "
            "pass may be luck."
        )
        yield Remark(text, False)


def _cut_off_controls(controls: Sequence[Evaluation]) -> Iterator[Remark]:
    for control in controls:
        tallies = control.tallies.values()
        share = sum(each.truncated for each in tallies) / sum(each.samples for each in tallies)
        if share >= OFTEN:
            text = (
                f"{share:.1%} of the samples of a control ({control.label}) were truncated at the "
                "token limit, and count as wrong."
            )
            yield Remark(text, False)


def _doubts(pairs: Sequence[Pair], pooled: OverSeeds | None) -> Iterator[Remark]:
    """One model alone has no verdict to test, so it is warned of whatever is common."""
    for side in pairs[0].evaluations:
        tallies = [tally for pair in pairs for tally in pair.tallies(side)]
        further = (pair.paired.own[side].further_tries for pair in pairs if pooled)
        tallies += [tally for each in further if each for tally in each.tallies.values()]
        for doubt in DOUBTS:
            if not (share := sum(map(doubt.count, tallies)) / sum(t.samples for t in tallies)):
                continue
            amount = f"{share:.1%}" if share >= 0.001 else "Under 0.1%"
            fact = f"{amount} of the samples of {_name(pairs[0], side)} {doubt.what}"
            # Another prompt is the only cure for empty samples, and a search has tried others.
            is_cured = doubt is EMPTY and pooled and pooled.seeds[0].is_searched
            if pooled and pooled.verdict and not is_cured:
                other = OverSeeds([regraded(s, [side], doubt.count) for s in pooled.seeds]).verdict
                if other != pooled.verdict:
                    yield Remark(f"{fact}. Were they right, the verdict would change. {doubt.fix}")
                    continue
            if share >= OFTEN:
                yield Remark(f"{fact}, and count as wrong. {doubt.fix}", not pooled)


def _poor_choice(entry: Entry, side: Side) -> Iterator[Remark]:
    """The recipe's own settings may do better on the test than those that the search chose."""
    seeds = entry.pooled.seeds
    if not all(seed.own[side].tallies.keys() >= set(seed.ids) for seed in seeds):
        return
    k = min(entry.pooled.k, *(seed.own[side].curve_counts(seed.ids).max_k for seed in seeds))
    chosen = entry.pooled
    if k < chosen.k:
        chosen = OverSeeds([replace(seed, k=k) for seed in seeds])
    own = OverSeeds([with_own_settings(seed, side, k) for seed in seeds])
    with_choice, without = chosen.curves[side][-1], own.curves[side][-1]
    if without > with_choice and own.verdict not in (chosen.verdict, entry.pooled.verdict):
        yield Remark(
            f"The search chose badly for {MODELS[side]}: its pass@{k} is {with_choice:.3f}, but "
            f"{without:.3f} under the recipe's own settings, which would change the verdict. "
            "Raise eval.fair_problems for a more careful search."
        )


def _different_settings(pair: Pair) -> Iterator[str]:
    for section in ("prompt", "sampling"):
        before, after = (each.settings(section) for each in pair.evaluations.values())
        for key in sorted(before.keys() & after.keys()):
            if before[key] != after[key]:
                yield (
                    f"{section}.{key} differs: {quoted(before[key])} for the base and "
                    f"{quoted(after[key])} for the trained model. That alone can move the curves."
                )


def _mixed_verifiers(rows: Sequence[Row]) -> Iterator[Remark]:
    by_version: dict[int, Evaluation] = {}
    for run in (row.run for row in rows):
        models = [each for each in (run.base, run.trained) if each]
        searched = [best for each in models for best in (each.best, each.best_at_1) if best]
        for evaluation in (*models, *searched, *run.controls, *run.checkpoints.values()):
            for version in verifiers(evaluation.record):
                by_version.setdefault(version, evaluation)
    if len(by_version) < 2:
        return
    graded = [f"version {number} in {each.path}" for number, each in sorted(by_version.items())]
    fix = "Run `rlvr report` with --regrade to grade them all alike."
    if any(other_grader(each.record.get("task")) for each in by_version.values()):
        fix = "This task's samples cannot be graded again, so evaluate both models in a new folder."
    yield Remark(
        f"Different versions of the verifier graded these samples: {' and '.join(graded)}. "
        f"They read some answers differently, which alone can move the curves. {fix}"
    )
