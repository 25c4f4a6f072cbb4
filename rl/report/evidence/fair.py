"""The fair test: each model at the prompt and temperature that a search chose for it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean

from rl.analysis.band import difference
from rl.analysis.passk import pass_at_k
from rl.console import plural
from rl.core import TAGS
from rl.report import wording
from rl.report.evidence import exact, groups, passk, prose
from rl.report.paired import PairedEvaluation, pair_up
from rl.report.report import AT_BEST, Section, Table
from rl.report.warnings import curve_warnings, few_samples, unequal_samples
from rl.results.types import Evaluation, Side
from rl.runs.files import Json

SETTINGS = ("prompt", "template", "stop", "temperature")
SEARCH = ("split", "method", "problems", "k", "prompts", "temperatures", "trials", "lent")
POOR_CHOICE = "The search chose badly"
# The loser and the winner at K.
SIDES: dict[str, tuple[Side, Side]] = {
    "expanded": ("base", "trained"),
    "narrowed": ("trained", "base"),
}


def at_best(pair: PairedEvaluation, k: int | None) -> PairedEvaluation | None:
    """None unless every model was searched: the best of one is no match for the other as it is."""
    best = {role: each.finished_best for role, each in pair.evaluations.items()}
    if not best["base"] or not all(best.values()):
        return None
    results = replace(
        pair.results, base=best["base"], trained=best.get("trained"), controls=(), checkpoints={}
    )
    return pair_up(results, best["base"], pair.margin, k)


def search_warnings(pair: PairedEvaluation) -> Iterator[str]:
    searches = [each.search for each in pair.evaluations.values()]
    lacking = [role for role, each in pair.evaluations.items() if not each.finished_best]
    if any(searches) and lacking:
        which = "neither model has a" if len(lacking) > 1 else f"the {lacking[0]} model has no"
        yield (
            f"There is no fair verdict, as {which} finished prompt search. "
            "Run the command again with eval.fair=true."
        )
    elif any(searches[0].get(key) != searches[-1].get(key) for key in ("prompts", "temperatures")):
        yield (
            "The two searches tried different numbers of prompts, or different temperatures, "
            "which favours the wider one. Search both models with one recipe."
        )


def lent(pair: PairedEvaluation) -> set[str]:
    """The problems that a test set with no validation split gave up to the search."""
    return {id_ for each in pair.evaluations.values() for id_ in each.search.get("lent", ())}


def fair_warnings(pair: PairedEvaluation, best: PairedEvaluation) -> Iterator[str]:
    """Only those on the comparison, as `warnings_for` has covered each evaluation."""
    if missing := len(set(pair.ids) - {*best.ids, *best.short, *lent(pair)}):
        yield f"Left out: {plural(missing, 'problem')} with no samples under a chosen prompt."
    yield from few_samples(best)
    yield from unequal_samples(best.evaluations, best.ids)
    yield from curve_warnings(best)
    yield from poor_choices(pair, best)


def poor_choices(pair: PairedEvaluation, best: PairedEvaluation) -> Iterator[str]:
    """Settings that do clearly worse than the recipe's own, or so much that it decides the verdict.

    A sampled search has few problems, and its small k favours low temperatures.
    """
    ids, k = sorted(set(pair.ids) & set(best.ids)), min(pair.k, best.k)

    def passes(of: PairedEvaluation, role: Side) -> list[float]:
        return list(pass_at_k(of.evaluations[role].counts(ids), k)[:, -1])

    comparison = best.overall.comparison
    loser, winner = SIDES.get(comparison.verdict if comparison else "", (None, None))
    for role in best.evaluations if ids else ():
        chosen, own = passes(best, role), passes(pair, role)
        is_decisive = (
            role == loser
            and winner
            and fmean(own) > fmean(chosen)
            and difference(own, passes(best, winner)).low <= 0
        )
        if is_decisive or difference(chosen, own).low > 0:
            effect = "may rest on that" if is_decisive else "is biased against that model"
            yield (
                f"The {role} model has a pass@{k} of {fmean(chosen):.3f}, but {fmean(own):.3f} "
                f"under the recipe's own settings. {POOR_CHOICE}, and the fair verdict "
                f"{effect}. Raise eval.samples and eval.fair_problems for a more careful search."
            )


def prompts_tried(evaluations: Mapping[Side, Evaluation]) -> int:
    return min(int(each.search["prompts"]) for each in evaluations.values())


def settings_of(choice: Json) -> Json:
    return {key: choice.get(key) for key in SETTINGS}


def choices(pair: PairedEvaluation, best: PairedEvaluation) -> Json:
    """What the search adds to `fair` in report.json."""
    found: Json = {"chosen": {}, "best_at_1": {}, "search": {}}
    for role, each in pair.evaluations.items():
        found["chosen"][role] = settings_of(each.search["best"])
        rate = {"pass_at_1": pass_at_1(each.best_at_1, best)}
        found["best_at_1"][role] = settings_of(each.search["best_at_1"]) | rate
        found["search"][role] = {key: each.search.get(key) for key in SEARCH}
    return found


def pass_at_1(evaluation: Evaluation | None, best: PairedEvaluation) -> float | None:
    """On the problems of the fair verdict, so that it can be set beside those curves."""
    if not evaluation or not evaluation.tallies.keys() >= set(best.ids):
        return None
    counts = evaluation.counts(best.ids)
    return float((counts.correct / counts.samples).mean())


def sections(pair: PairedEvaluation, best: PairedEvaluation) -> list[Section]:
    """The evidence for the fair verdict. Their data belongs under `fair`."""
    data = choices(pair, best)
    split = data["search"]["base"]["split"]
    note = (
        f"Settings are chosen on the {split} split, and these figures are from other problems. "
        "A search shows that a model can do something, and never that it cannot."
    )
    if count := len(lent(pair)):
        note += f" That split is drawn from {plural(count, 'problem')} lent by the test set."
    header = ["model", "chosen for", "prompt", "temperature", "pass@1", f"pass@{best.k}"]
    table = Table("", header, list(chosen_rows(pair, best, data)), note)
    prompts = dict.fromkeys(
        f"The chosen prompt ({each['prompt']}) is {text}."
        for each in data["chosen"].values()
        if (text := wording.template(each))
    )
    # Charts are left to the recipe's prompt: their names are taken, and each is slow to draw.
    by_tags = (groups.by_tag(tag, best) for tag in TAGS)
    more = passk.coverage(best), prose.from_prose(best), passk.tokens(best)
    topics = filter(None, (passk.curves(best), *by_tags, *more))
    return [
        Section("The settings chosen", [*prompts], [table], data=data, headline=True, under=""),
        *(replace(each, charts=(), under=AT_BEST) for each in topics),
        *exact_at_best(pair, best),
    ]


def exact_at_best(pair: PairedEvaluation, best: PairedEvaluation) -> Iterator[Section]:
    """The bounds lie with the trained model's own evaluation, whichever settings were chosen."""
    trained = pair.evaluations.get("trained")
    stored = trained.evidence.get("exact-fair", ()) if trained else ()
    if section := exact.exact_section(best, stored, "exact-fair"):
        yield replace(section, under=AT_BEST)


def chosen_rows(pair: PairedEvaluation, best: PairedEvaluation, data: Json) -> Iterator[list[str]]:
    for role, curve in best.overall.curves.items():
        first = data["best_at_1"][role]
        chosen, last = data["chosen"][role], f"pass@{best.k}"
        goals = [(last, chosen, curve[0], curve[-1]), ("pass@1", first, first["pass_at_1"], None)]
        if settings_of(first) == chosen:
            goals = [(f"pass@1 and {last}" if best.k > 1 else last, *goals[0][1:])]
        for goal, choice, *rates in goals:
            cells = ["" if rate is None else f"{rate:.3f}" for rate in rates]
            yield [pair.name(role), goal, choice["prompt"], f"{choice['temperature']:g}", *cells]


def tried(pair: PairedEvaluation) -> Section | None:
    searches = {role: each.search for role, each in pair.evaluations.items() if each.search}
    if not searches:
        return None
    tables = [trials_table(pair.name(role), search) for role, search in searches.items()]
    return Section("What was tried", [], tables, under="")


def trials_table(name: str, search: Json) -> Table:
    rows = [
        [
            str(trial["prompt"]),
            f"{trial['temperature']:g}",
            f"{trial['problems']:,}",
            f"{trial['pass_at_1']:.3f}",
            f"{trial.get('k', search['k']):,}",
            f"{trial['pass_at_k']:.3f}",
        ]
        for trial in search["trials"]
    ]
    how = "the probabilities of right answers" if search["method"] == "exact" else "samples"
    temperatures = ", ".join(f"{each:g}" for each in search["temperatures"])
    note = (
        f"{plural(search['prompts'], 'prompt')} at temperature {temperatures}, scored by {how} on "
        f"the {search['split']} split. Each is shown in the last round that it reached, so rows "
        "with fewer problems are rougher."
    )
    header = ["prompt", "temperature", "problems", "pass@1", "k", "pass@k"]
    return Table(wording.capital(name), header, rows, note)
