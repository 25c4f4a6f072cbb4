"""The prompt search: what it chose for each model, what it tried, and the recipe's own curves."""

from collections.abc import Iterator

from rl.console import plural
from rl.report import wording
from rl.report.pair import Pair
from rl.report.section import Section, Table, chart_by_k
from rl.results.types import Evaluation, Side
from rl.runs.files import Json

SETTINGS = ("prompt", "template", "stop", "temperature")
SEARCH = ("split", "method", "problems", "k", "prompts", "temperatures", "trials", "lent")


def search(pair: Pair) -> Section | None:
    if not pair.is_at_best:
        return None
    models = {side: pair.paired.own[side] for side in pair.evaluations}
    data: Json = {"chosen": {}, "best_at_1": {}, "search": {}}
    for side, each in models.items():
        data["chosen"][side] = settings_of(each.search["best"])
        rate = {"pass_at_1": pass_at_1(each.best_at_1, pair)}
        data["best_at_1"][side] = settings_of(each.search["best_at_1"]) | rate
        data["search"][side] = {key: each.search.get(key) for key in SEARCH}
    note = (
        f"Settings are chosen on the {models['base'].search['split']} split, and these figures are "
        "from other problems. A search shows that a model can do something, and never that it "
        "cannot."
    )
    if lent := {id_ for each in models.values() for id_ in each.search.get("lent", ())}:
        note += f" That split is drawn from {plural(len(lent), 'problem')} lent by the test set."
    header = ["model", "chosen for", "prompt", "temperature", "pass@1"]
    tables = [Table("The settings chosen", header, list(chosen_rows(pair, data)), note)]
    paragraphs = list(
        dict.fromkeys(
            f"The chosen prompt ({each['prompt']}) is {text}."
            for each in data["chosen"].values()
            if (text := wording.template(each))
        )
    )
    charts = []
    ids = [i for i in pair.ids if all(i in each.tallies for each in models.values())]
    # Where the search kept the recipe's settings, the main figure has these curves already.
    if ids and any(each.search["best"]["folder"] for each in models.values()):
        k = min(pair.overall.k, *(each.curve_counts(ids).max_k for each in models.values()))
        own = pair.curves_of(models, ids, k)
        rows = []
        for at in sorted({1, k}):
            change = [wording.span(own.band, at)] if own.band else []
            rows.append([str(at), *(f"{c[at - 1]:.3f}" for c in own.curves.values()), *change])
        header = ["k", *map(pair.name, models), *(["change"] if own.band else [])]
        title = "pass@k under the recipe's prompt"
        tables.append(Table(title, header, rows))
        series = [own.series(pair.name(side), side, side) for side in models]
        charts.append(chart_by_k("recipe-prompt", title, series))
    tables += [trials_table(pair.name(side), each.search) for side, each in models.items()]
    return Section("The prompt search", paragraphs, tables, charts, data)


def settings_of(choice: Json) -> Json:
    return {key: choice.get(key) for key in SETTINGS}


def pass_at_1(evaluation: Evaluation | None, pair: Pair) -> float | None:
    """On the problems of the verdict, so that it can be set beside its curves."""
    if not evaluation or not evaluation.tallies.keys() >= set(pair.ids):
        return None
    counts = evaluation.counts(pair.ids)
    return float((counts.correct / counts.samples).mean())


def chosen_rows(pair: Pair, data: Json) -> Iterator[list[str]]:
    def row(side: Side, goal: str, choice: Json, rate: float | None) -> list[str]:
        cell = "" if rate is None else f"{rate:.3f}"
        return [pair.name(side), goal, choice["prompt"], f"{choice['temperature']:g}", cell]

    for side, curve in pair.overall.curves.items():
        chosen, first = data["chosen"][side], data["best_at_1"][side]
        if settings_of(first) == chosen:
            yield row(side, "the curves and pass@1", chosen, curve[0])
        else:
            yield row(side, "the curves", chosen, curve[0])
            yield row(side, "pass@1", first, first["pass_at_1"])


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
    return Table(f"What was tried for {name}", header, rows, note)
