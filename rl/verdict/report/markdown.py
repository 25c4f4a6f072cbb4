"""report.md, for a pull request or a lab notebook. Its images are those in figures/."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from rl.core.store.layout import RunFolder
from rl.verdict.report.charts import ACROSS, MAIN, verdict_panels
from rl.verdict.report.new_problems import new_problems
from rl.verdict.report.report import Report
from rl.verdict.report.section import Table
from rl.verdict.report.wording import capital, one_line, shorten

LONGEST_TEXT = 160
# Inline markup, GitHub's mathematics, mentions and bare links, and what starts a list.
MARKUP = re.compile(
    r"[\\`*\[\]<>|&~$#]|(?<![^\W_])[_@]|_(?![^\W_])|:(?=//)|(?<=www)\.|@(?=[\w-]+\.[a-z])"
    r"|^[-+=](?!\d)",
    re.IGNORECASE,
)


def escape(text: str) -> str:
    escaped = MARKUP.sub(r"\\\g<0>", one_line(text))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)


def render_markdown(report: Report, images: Mapping[str, str], links: Mapping[str, str]) -> str:
    """`images` has each chart's address, and `links` that of each member's folder."""
    return "\n\n".join(_blocks(report, images, links)) + "\n"


def _blocks(report: Report, images: Mapping[str, str], links: Mapping[str, str]) -> Iterator[str]:
    yield f"# {escape(capital(f'{report.headline} {report.basis}'))}"
    yield from (escape(text) for text in (report.sentence, report.next_step) if text)
    for panel in verdict_panels(report)[:1]:
        yield f"![{escape(panel.title)}]({images[MAIN]})"
    yield escape(report.scope)
    if report.evaluations:
        yield "\n".join(
            f"- {capital(role) if report.entries else 'Model'}: {escape(report.model(role))}"
            for role in report.evaluations
        )
    if report.benchmarks and (paper := report.paper):
        yield "## Benchmarks"
        yield from (render_table(paper.table), escape(paper.table.note))
        yield f"![pass@k on each benchmark]({images[ACROSS]})"
        yield ", ".join(
            f"[{escape(label)}]({link}/report.md)"
            for label, link in benchmark_links(report).items()
        )
    if links:
        yield "## Reports"
        yield "\n".join(
            f"- [{escape(name)}]({link}/report.md): {escape(report.members[name].headline)}"
            for name, link in links.items()
        )
    if report.warnings:
        yield "## Warnings"
        yield "\n".join(f"- {escape(warning)}" for warning in report.warnings)
    if new := new_problems(report):
        yield from (f"## {new.title}", escape(new.about))
        header, rows = ["problem", *(each.name for each in new.shown[0][1])], []
        for problem, models in new.shown:
            rows.append([shorten(problem.text or problem.id, LONGEST_TEXT)])
            for each in models:
                sample = f": {shorten(each.example.text, LONGEST_TEXT)}" if each.example else ""
                rows[-1].append(f"{each.correct:,} of {each.tries:,} correct{sample}")
        yield render_table(Table("", header, rows))
    for section in report.sections:
        yield f"## {escape(section.title)}"
        yield from map(escape, section.paragraphs)
        for table in section.tables:
            if table.title and table.title != section.title:
                yield f"### {escape(table.title)}"
            yield render_table(table)
            if table.note:
                yield escape(table.note)
        for chart in section.charts:
            yield f"![{escape(chart.title)}]({images[chart.name]})"
    if report.notes:
        yield from ("## Notes", "\n".join(f"- {escape(note)}" for note in report.notes))
    if report.paper:
        yield from ("## Methods", escape(report.paper.methods))


def benchmark_links(report: Report) -> dict[str, str]:
    here = RunFolder.at("")
    return {
        label: quote(here.benchmark(each.top.run.folder).root.as_posix())
        for label, each in report.benchmarks.items()
    }


def render_table(table: Table) -> str:
    rule = ["--:" if numeric else "---" for numeric in table.numeric_columns()]
    header, *rows = ([escape(cell) for cell in row] for row in (table.header, *table.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
