"""report.html: one file that loads nothing, and runs no script but its own."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from rl.report.charts import verdict_panels
from rl.report.plain import capital, encodable, numeric_columns
from rl.report.problem_table import ProblemTable, problem_table
from rl.report.report import Report
from rl.report.sections import Section

PAGE_BYTES = 9_500_000


def render_page(report: Report, svgs: Mapping[str, bytes], links: Mapping[str, str]) -> str:
    """`svgs` is keyed by chart name. `links` has the address of each member's folder."""
    style, script = _asset("report.css"), _asset("report.js")
    # A study's sections are in order, and its main figure needs the width for its many lines.
    beside, below = ([], report.sections) if report.members else _arrange(report.sections)

    def render(problems: ProblemTable | None) -> str:
        page = _template().render(
            report=report,
            verdict_charts=[panel.chart for panel in verdict_panels(report)],
            beside=beside,
            sections=below,
            # In an image, an SVG can neither run a script nor clash with another's ids.
            images={name: base64.b64encode(svg).decode() for name, svg in svgs.items()},
            links=links,
            problems=problems,
            style=style,
            script=script,
            policy=(
                f"default-src 'none'; img-src data:; style-src {_digest(style)}; "
                f"script-src {_digest(script)}; base-uri 'none'; form-action 'none'"
            ),
        )
        return encodable(page)

    page = render(None)
    if report.members:  # their own pages have the problems
        return page
    return render(problem_table(report, PAGE_BYTES - len(page.encode())))


def _arrange(sections: Sequence[Section]) -> tuple[list[Section], list[Section]]:
    """The controls go beside the verdict, but for their charts, which open the evidence."""
    beside = [section for section in sections if "controls" in section.data]
    below = [section for section in sections if "controls" not in section.data]
    below.sort(key=lambda section: not section.headline)
    if not below:
        return beside, below
    charts = [chart for section in (below[0], *beside) for chart in section.charts]
    below[0] = replace(below[0], charts=charts)
    return [replace(section, charts=()) for section in beside], below


def _asset(name: str) -> str:
    return (files("rl.report") / "templates" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@cache
def _template() -> Any:
    import jinja2  # only the page needs it

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(capital=capital, numeric=numeric_columns)
    return environment.from_string(_asset("report.html.j2"))
