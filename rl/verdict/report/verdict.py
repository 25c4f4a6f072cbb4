"""A verdict in words: its two sentences, what it holds for, and what would settle it."""

from itertools import count

from rl.core.console import plural
from rl.core.store.files import Json
from rl.verdict.comparison import OverSeeds
from rl.verdict.readers.types import NoVerdict, had_no_gradient
from rl.verdict.report import wording
from rl.verdict.report.rows import Entry, Selection
from rl.verdict.statistics.novelty import BASE_TRIES, TRAINED_TRIES, Share, share_bounds
from rl.verdict.statistics.verdict import EXPANDED_ABOVE, RULED_OUT_BELOW

NEW_MEANS = (
    f"the trained model solves them within {TRAINED_TRIES} tries, "
    f"and the base fails them {BASE_TRIES:,} times"
)
NEEDS_BOTH = "A verdict needs both a base and a trained model."
NO_GRADIENT = (
    "There was never a gradient, so training taught the model nothing. In RL that happens when "
    "all samples of a problem get one reward: train on problems that the base sometimes solves."
)
WHY_NONE: dict[NoVerdict, str] = {
    "same weights": (
        "Both evaluations are of the same weights, so they say nothing about training: "
        "for a verdict, compare a trained model with its base."
    ),
    "random base": (
        "The base has random weights, so whatever the model learns is new: "
        "for a verdict, train this model further and compare the two."
    ),
    "different grading": (
        "The two models were graded under different rules, which alone can move the curves: "
        "for a verdict, run `rlvr report` with --regrade and one set of grading options, or "
        "evaluate both with one recipe."
    ),
    "all trained on": (
        "A model was trained on every one of these problems, or on a near copy: "
        "for a verdict, evaluate on problems that it has not seen."
    ),
}


def new_ids(pooled: OverSeeds) -> list[str]:
    """The problems that are new in any seed."""
    found = (
        seed.problems[row]
        for seed in pooled.seeds
        for row in seed.novelty.is_new.nonzero()[0].tolist()
    )
    return sorted({problem.id for problem in found})


def open_ids(pooled: OverSeeds) -> list[str]:
    """The problems that are not settled in some seed, and are new in none."""
    found = (
        seed.problems[row]
        for seed in pooled.seeds
        for row in seed.novelty.is_open.nonzero()[0].tolist()
    )
    return sorted({problem.id for problem in found} - set(new_ids(pooled)))


def new_json(pooled: OverSeeds) -> Json | None:
    if not pooled.verdict:
        return None
    further = (seed.own["base"].further_tries for seed in pooled.seeds)
    distinct = {id(each): each for each in further if each}.values()  # seeds may share their base
    return {
        **pooled.judgement.new._asdict(),
        "problems": new_ids(pooled),
        "open": open_ids(pooled),
        "tries": BASE_TRIES,
        "drawn": sum(tally.samples for each in distinct for tally in each.tallies.values()),
    }


def _bound(share: float) -> str:
    """Writes a bound with a second decimal where one would hide its side of a threshold."""
    is_close = round(share, 3) in (EXPANDED_ABOVE, RULED_OUT_BELOW)
    return f"{share:.2%}" if is_close else f"{share:.1%}"


def interval(pooled: OverSeeds) -> str:
    """The share of new problems, for a table's cell."""
    new = pooled.judgement.new
    return f"{_bound(new.low)} to {_bound(new.high)}" if pooled.verdict else ""


def headline(selection: Selection) -> str:
    if entry := selection.only_entry:
        return entry.headline
    if selection.entries:
        return plural(len(selection.entries), noun(selection))
    if selection.pairs:
        return "nothing to compare"
    steps = max(map(max, selection.top.run.metrics.values()), default=0)
    return f"{plural(steps, 'step')} of training"


def noun(study: Selection) -> str:
    """What each of its lines is."""
    return "comparison" if len(study.columns) > 1 else next(iter(study.columns), "seed")


def basis(selection: Selection) -> str:
    """The prompts and seeds that its verdicts rest on."""
    if not selection.entries:
        return ""
    prompts = "under one prompt"
    if selection.prompts:
        prompts = f"with each model at its best of {plural(selection.prompts, 'prompt')}"
    elif any(pair.is_at_best for pair in selection.pairs):
        prompts = "with a prompt search for only some"
    seeds = sorted({len(entry.rows) for entry in selection.entries})
    if seeds == [1]:
        return f"{prompts}, on one seed" + ("" if selection.only_entry else " each")
    return f"{prompts}, over {' to '.join(map(str, sorted({seeds[0], seeds[-1]})))} seeds"


def sentence(selection: Selection) -> str:
    if entry := selection.only_entry:
        pooled = entry.pooled
        if pooled.no_verdict:
            return f"{WHY_NONE[pooled.no_verdict]} {_at_equal_k(pooled)}"
        share = _share(pooled.judgement.new)
        return f"{share} of problems are new: {NEW_MEANS}. {_at_equal_k(pooled)}"
    if selection.entries:
        return _each_verdict(selection)
    if not (pair := selection.top.shown):
        return "No model has been evaluated yet. `rlvr run` with the same recipe gives a verdict."
    passes = {pair.overall.k: pair.overall.curves["base"][-1]}
    passes[1] = pair.paired.best_at_1["base"].mean()
    values = " and ".join(f"pass@{k} is {passes[k]:.3f}" for k in sorted(passes))
    return f"This model's {values}. {NEEDS_BOTH}"


def _share(new: Share) -> str:
    if new.low < 0.0005:  # it would print as 0.0%
        return f"At most {_bound(new.high)}"
    return f"Between {_bound(new.low)} and {_bound(new.high)}"


def _at_equal_k(pooled: OverSeeds) -> str:
    if pooled.no_verdict == "same weights":  # neither is a trained model
        leads = wording.leads(pooled.band, {"base": "the first", "trained": "the second"})
        rates = "{base:.3f} for the first and {trained:.3f} for the second"
        return f"{wording.capital(leads)}; pass@1 is {rates.format(**pooled.pass_at_1)}."
    leads = wording.leads(pooled.band)
    if pooled.judgement.trend.base_ahead and pooled.band.high[-1] >= 0:
        leads = f"the base is ahead at k = {pooled.k} in each seed"
    return f"{wording.capital(leads)}; pass@1 is {wording.before_and_after(**pooled.pass_at_1)}."


def _each_verdict(study: Selection) -> str:
    against = "Against the base" if study.top.shown else "Each against its own base"
    if any(entry.rows[0].against for entry in study.entries):
        against = "Each against what the table names"
    names: dict[str | None, list[str]] = {}
    for entry in study.entries:
        names.setdefault(entry.pooled.verdict, []).append(entry.name)
    each = "; ".join(
        f"""{f'the verdict is "{verdict}"' if verdict else "there is no verdict"} """
        f"for {', '.join(who)}"
        for verdict, who in names.items()
    )
    return f"{against}, {each}. Problems are new if {NEW_MEANS}."


def scope(selection: Selection) -> str:
    """The problems and the settings that its findings hold for."""
    pair, allowance = selection.top.shown, wording.allowance(selection.comparisons)
    if selection.is_suite:
        return f"Each benchmark's own page has its evidence and its settings. {allowance}".strip()
    if not pair:
        own = "Each has a base of its own, and its page names its settings."
        return f"{own} {allowance}".strip() if selection.entries else ""
    under = wording.conditions(pair.evaluations)
    if pair.is_at_best:
        searches = {side: pair.paired.own[side].search for side in pair.evaluations}
        chosen = {side: wording.chosen(search["best"]) for side, search in searches.items()}
        split = searches["base"]["split"]
        under = f"the settings that were best on the {split} split: {wording.each_side(chosen)}"
    problems = plural(len(pair.problems), "problem")
    parts = [f"The curves hold for k up to {pair.overall.k}, on {problems}, with {under}."]
    if pair.is_at_best:
        parts.append("A pass@1 in the text or a table is at the model's best settings for it.")
    if against := selection.top.against:
        parts.append(f"The base here is {against}, and not the model that this run started from.")
    return " ".join(filter(None, [*parts, allowance]))


def problems_needed(entry: Entry) -> int | None:
    if not entry.pooled.verdict or _never_trained(entry):
        return None
    return entry.pooled.judgement.problems_needed


def _never_trained(entry: Entry) -> bool:
    return all(had_no_gradient(row.run.metrics) for row in entry.rows)


def next_step(selection: Selection) -> str:
    """What would settle an inconclusive verdict. It is empty for a verdict that is settled."""
    if entry := selection.only_entry:
        if _never_trained(entry):
            return NO_GRADIENT
        return _to_settle(entry) if entry.pooled.verdict == "inconclusive" else ""
    tests = selection.benchmarks.values() if selection.is_suite else [selection]
    verdicts = {entry.pooled.verdict for test in tests for entry in test.entries}
    if verdicts & {None, "inconclusive"}:
        return "Where a verdict is missing or inconclusive, its own page says how to get one."
    return ""


def _to_settle(entry: Entry) -> str:
    judgement, parts = entry.pooled.judgement, []
    if ids := open_ids(entry.pooled):
        names = wording.some_of([wording.shorten(wording.one_line(id_), 24) for id_ in ids])
        parts.append(f"{plural(len(ids), 'problem')} {'are' if ids[1:] else 'is'} open: {names}.")
    if not judgement.is_fixed():
        if entry.rows[0].run.is_imported:
            parts.append(
                "To settle that, run `rlvr compare BASE TRAINED task.path=PROBLEMS`, or bring the "
                f"base's samples of each open problem up to {BASE_TRIES:,}."
            )
        else:
            parts.append(
                "To settle that, repeat the `rlvr run` or `rlvr compare` that drew these samples, "
                f"with eval.base_tries={BASE_TRIES}."
            )
    elif any((seed.is_open & ~seed.wants_tries()).any() for seed in judgement.seeds):
        parts.append(
            "Some successes may be guesses, so more tries at these problems will not help. "
            "Answers that are harder to guess would."
        )
    if any(seed.weight_k < TRAINED_TRIES for seed in judgement.seeds):
        parts.append(f"The trained model needs at least {TRAINED_TRIES} samples of each problem.")
    fewest = next(
        n for n in count(1) if share_bounds(0, 0, n, judgement.comparisons).high < RULED_OUT_BELOW
    )
    if needed := problems_needed(entry):
        parts.append(f"About {needed:,} problems in all would settle it, if they are like these.")
    elif len(judgement.seeds[0]) < fewest:
        parts.append(f"Ruling out {RULED_OUT_BELOW:.0%} takes at least {fewest} problems.")
    elif len(judgement.seeds) > 1 and any(s.verdict == "expanded" for s in entry.pooled.seeds):
        parts.append('The seeds disagree: only some of them are "expanded".')
    return " ".join(parts)
