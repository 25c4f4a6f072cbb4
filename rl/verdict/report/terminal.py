"""The summary on standard output. The verdict comes last, where the eye lands."""

from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from rl.core.console import plural, printable
from rl.verdict.report import curves, study
from rl.verdict.report.checkpoints import checkpoints, steps_table
from rl.verdict.report.report import Report
from rl.verdict.report.section import Table
from rl.verdict.report.wording import one_line
from rl.verdict.statistics.novelty import TRAINED_TRIES

PIPE_WIDTH = 160
MOST_WORDS = 185  # with the lines that say where the rest is, under 200


class Line(NamedTuple):
    text: str
    style: str | None = None


Part = Line | Table


def _words(*parts: Part) -> int:
    texts = []
    for part in parts:
        if isinstance(part, Line):
            texts.append(part.text)
        else:  # the rule under the header counts as one
            texts += ["-", *part.header, *(cell for row in part.rows for cell in row)]
    return sum(len(text.split()) for text in texts)


def _summary(report: Report) -> list[Part]:
    """The verdict and a table of members or steps are always there. The rest needs room."""
    title = f"{report.headline} {report.basis}".strip()
    ending = [Line(text) for text in (report.sentence, report.next_step) if text]
    if report.basis:
        ending.insert(0, Line(f"{'Verdict' if report.verdict else 'Compared'}: {title}", "bold"))
    figures: list[Part] = [study.table(report, is_brief=True)] if report.members else []
    if report.benchmarks and report.paper:
        table = report.paper.table
        kept = [at for at, name in enumerate(table.header) if not name.startswith("change")]
        header, *rows = ([row[at] for at in kept] for row in (table.header, *table.rows))
        figures.append(Table("", header, rows))
    room = MOST_WORDS - _words(*figures, *ending)

    def fitting(*parts: Part) -> list[Part]:
        nonlocal room
        if _words(*parts) > room:
            return []
        room -= _words(*parts)
        return list(parts)

    warnings: list[Part] = []
    for text in report.warnings:
        warnings += fitting(Line(f"Warning: {text}", "yellow"))
    if unsaid := len(report.warnings) - len(warnings):
        warnings.append(Line(f"The report has {plural(unsaid, 'other warning')}.", "yellow"))
    models: list[Part] = []
    for side, evaluation in report.evaluations.items():
        name, model = report.model(side), evaluation.model
        known_as = one_line(model if model.endswith(name) else f"{name} ({model})")
        models += fitting(Line(f"{side.capitalize() if report.entries else 'Model'}: {known_as}"))
    for section in report.sections:
        if section.in_terminal:
            figures += fitting(Line(section.title, "bold"), *section.tables[:1])
            figures += fitting(*map(Line, section.paragraphs[:1]))
    if (pair := report.top.shown) and not report.members:
        k = pair.overall.k
        figures[:0] = fitting(curves.passes_table(pair, sorted({1, min(TRAINED_TRIES, k), k})))
    if (own := report.top.own) and own.run.choice:  # the curve that the user asked for
        figures.insert(0, steps_table(own, checkpoints(own), is_brief=True))
        if report.prompts:  # the next table is at the search's choices
            figures.insert(0, Line("Checkpoints, under the recipe's prompt", "bold"))
    return [*models, *figures, *warnings, *fitting(Line(report.scope, "dim")), *ending]


def print_report(report: Report) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        # In a file or a pipe a sentence or a row stays on one line, for grep.
        console.width = max(console.width, PIPE_WIDTH)

    def fit(text: str) -> str:
        return printable(text).encode(console.encoding, "replace").decode(console.encoding)

    for part in _summary(report):
        if isinstance(part, Line):
            console.print(fit(part.text), style=part.style, soft_wrap=not console.is_terminal)
            continue
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading, numeric in zip(part.header, part.numeric_columns(), strict=True):
            grid.add_column(fit(heading), justify="right" if numeric else "left", overflow="fold")
        for row in part.rows:
            grid.add_row(*(fit(one_line(cell)) for cell in row))
        console.print("", grid, "")
