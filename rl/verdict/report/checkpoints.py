"""pass@k against the training step, and which step has the verdict."""

from collections.abc import Sequence

from rl.core.console import plural
from rl.core.store.files import Json
from rl.verdict.readers.types import Side
from rl.verdict.report import wording
from rl.verdict.report.pair import Pair
from rl.verdict.report.rows import Selection
from rl.verdict.report.section import Chart, Section, Series, Table, intervals

TITLE = "Checkpoints"


def checkpoints(pair: Pair) -> list[Json]:
    """Each evaluated step's pass@1 and pass@K, with its band against the base, which is first."""
    run, base = pair.run, pair.evaluations["base"]
    if not (run.checkpoints or run.choice):
        return []
    first = base.step or 0
    fewest = 1 if run.choice else pair.k  # in a run of ours, fewer samples mean unfinished work
    models = {first: base}
    for step, each in run.checkpoints.items():
        if all(id_ in each.tallies and each.tallies[id_].samples >= fewest for id_ in pair.ids):
            models.setdefault(step, each)
    if pair.judged and run.last_step:
        models[run.last_step] = pair.evaluations["trained"]
    k = min(pair.overall.k, *(each.curve_counts(pair.ids).max_k for each in models.values()))
    ks, rows = sorted({1, k}), []
    for step in sorted(models):
        side: Side = "base" if step == first else "trained"
        found = pair.curves_of({"base": base, side: models[step]}, pair.ids, k)
        passes = {str(at): float(found.curves[side][at - 1]) for at in ks}
        band = found.band and {str(at): intervals(found.band)[at - 1] for at in ks}
        rows.append({"step": step, "pass_at_k": passes, "band": band})
        if "validation" in run.choice:
            rows[-1]["validation"] = run.choice["validation"].get(str(step))
    return rows


def choice_of(selection: Selection) -> Json:
    """Its record of the step that has the verdict. All of a comparison's benchmarks share one."""
    if selection.is_suite:
        return next(iter(selection.benchmarks.values())).top.run.choice
    return selection.top.run.choice


def how_chosen(selection: Selection) -> str:
    """One sentence, or none where there was no step to choose."""
    choice = choice_of(selection)
    if any(member.top.run.choice for member in selection.members.values()):
        return "Each model is taken at its last step, as there are no validation problems."
    if not choice:
        return ""
    opening = f"The verdict is for step {choice['step']}"
    if "validation" not in choice:
        return f"{opening}, the last, as there are no validation problems to choose on."
    count = len(choice["validation"])
    if count == 1:
        return f"{opening}, the only checkpoint."
    problems = plural(choice["problems"], "validation problem")
    return f"{opening}, which had the best pass@1 of {count} checkpoints on {problems}."


def about_validation(choice: Json) -> list[str]:
    """What a reader needs to repeat the choice, beyond `how_chosen`."""
    if len(choice.get("validation", ())) < 2:
        return []
    sentences = ["The validation problems are not reported, and the later step wins a tie."]
    if choice["held_out"] and choice["test_sets"] == 1:
        sentences.append("They were held out of the test set.")
    elif choice["held_out"]:
        sentences.append("Where a benchmark had none, they were held out of its test set.")
    if choice["test_sets"] > 1:
        sentences.append("One step was chosen for all benchmarks, by the mean over them.")
    return sentences


def steps_table(pair: Pair, rows: Sequence[Json], is_brief: bool = False) -> Table:
    """`rows` are those of `checkpoints`. The brief table has no bands."""
    ks, choice = list(rows[0]["pass_at_k"]), pair.run.choice
    has_validation = "validation" in choice
    header = ["step", *["validation pass@1"] * has_validation]
    for k in ks:
        header += [f"pass@{k}"] if is_brief else [f"pass@{k}", f"change at {k}"]
    lines = []
    for row in rows:
        cells = [str(row["step"])]
        if has_validation:
            cells[0] += " (chosen)" * (row["step"] == choice["step"])
            cells.append("" if row["validation"] is None else f"{row['validation']:.3f}")
        for k in ks:
            cells.append(f"{row['pass_at_k'][k]:.3f}")
            if not is_brief:
                cells.append("{:+.3f} to {:+.3f}".format(*row["band"][k]) if row["band"] else "")
        lines.append(cells)
    under = "" if pair.run.is_imported else "All are under the recipe's prompt. "
    note = (
        f"{under}Step {(pair.evaluations['base'].step or 0)} is the base. Picking the best step "
        "on the test problems would flatter it."
    )
    return Table(TITLE, header, lines, note)


def _chart(name: str, title: str, pair: Pair, rows: Sequence[Json]) -> Chart:
    steps = [row["step"] for row in rows]
    series = []
    for k in rows[0]["pass_at_k"]:
        series.append(Series(f"pass@{k}", steps, [row["pass_at_k"][k] for row in rows]))
    marks = [pair.run.choice["step"]] if "validation" in pair.run.choice else []
    axis = f"training step (dotted: step {marks[0]}, chosen)" if marks else "training step"
    return Chart(name, title, axis, "pass@k", series, x_marks=marks)


def checkpoints_section(selection: Selection) -> Section | None:
    """Of one run, or of a comparison's benchmarks, which get a chart each."""
    about = about_validation(choice_of(selection))
    paragraphs = [" ".join(about)] if about else []
    if selection.is_suite:
        charts = []
        for number, (label, test) in enumerate(selection.benchmarks.items(), 1):
            if test.top.own and (rows := checkpoints(test.top.own)):
                charts.append(_chart(f"checkpoints-{number}", label, test.top.own, rows))
        return Section(TITLE, paragraphs, charts=charts, is_folded=False)
    pair = selection.top.own
    if not pair or not (rows := checkpoints(pair)):
        return None
    shown = {row["step"] for row in rows}
    if left_out := [str(step) for step in pair.run.checkpoints if step not in shown]:
        paragraphs.append(f"Left out, as unfinished: step {wording.listed(left_out)}.")
    chart = _chart("checkpoints", "pass@k during training", pair, rows)
    table = steps_table(pair, rows)
    return Section(TITLE, paragraphs, [table], [chart], {"checkpoints": rows}, is_folded=False)
