"""The report on standard output. The verdict comes last, where the eye lands."""

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from rl.console import printable
from rl.report.report import Report, Table
from rl.report.wording import one_line

PIPE_WIDTH = 160


def print_report(report: Report) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        # In a file or a pipe a sentence or a row stays on one line, for grep.
        console.width = max(console.width, PIPE_WIDTH)

    def fit(text: str) -> str:
        return printable(text).encode(console.encoding, "replace").decode(console.encoding)

    def line(text: str = "", style: str | None = None) -> None:
        console.print(fit(text), style=style, soft_wrap=not console.is_terminal)

    def grid(table: Table) -> Grid:
        drawn = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading, numeric in zip(table.header, table.numeric_columns(), strict=True):
            drawn.add_column(fit(heading), justify="right" if numeric else "left", overflow="fold")
        for row in table.rows:
            drawn.add_row(*(fit(one_line(cell)) for cell in row))
        return drawn

    for role, evaluation in report.evaluations.items():
        name, model = report.model(role), evaluation.model
        known_as = one_line(model if model.endswith(name) else f"{name} ({model})")
        line(f"{role.capitalize() if report.compares else 'Model'}: {known_as}")
    for section in report.sections:
        if not section.headline:
            continue
        line()
        line(report.title_of(section), "bold")
        for paragraph in section.paragraphs:
            line(paragraph)
        for table in section.tables:
            if len(section.tables) > 1 and table.title not in ("", section.title):
                line()
                line(table.title, "italic")
            console.print(grid(table))
            if table.note:
                line(table.note, "dim")
    line()
    shown = report.shown
    for warning in shown.warnings:
        line(f"Warning: {warning}", "yellow")
    if shown.warnings:
        line()
    if report.benchmarks and (paper := report.paper):
        line(paper.headline, "bold")
        console.print(grid(paper.table))
        line(paper.table.note, "dim")
        if not report.is_suite:
            line(f"{paper.sentence}\n")
    for text in (*report.about, shown.scope):
        line(text, "dim")
    if report.compares:
        line(f"{'Verdict:' if shown.verdict else 'Compared:'} {shown.headline}", "bold")
    line(shown.sentence)
