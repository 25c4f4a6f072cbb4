"""report.html: one file that loads nothing, and runs no script but its own."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

from rl.verdict.report.charts import verdict_panels
from rl.verdict.report.markdown import benchmark_links
from rl.verdict.report.new_problems import new_problems
from rl.verdict.report.problem_table import ProblemTable, problem_table
from rl.verdict.report.report import Report
from rl.verdict.report.section import Table
from rl.verdict.report.wording import capital, encodable, shorten

PAGE_BYTES = 9_500_000


def _title(report: Report) -> str:
    is_alone = report.pairs and not report.entries
    return "pass@k of one model" if is_alone else capital(report.headline)


def render_page(report: Report, svgs: Mapping[str, bytes], links: Mapping[str, str]) -> str:
    """`svgs` is keyed by chart name. `links` has the address of each member's folder."""
    style, script = _asset("report.css") + _asset("tokens.css"), _asset("report.js")

    def render(problems: ProblemTable | None) -> str:
        page = _template().render(
            report=report,
            title=_title(report),
            verdict_charts=verdict_panels(report),
            new=new_problems(report),
            # In an image, an SVG can neither run a script nor clash with another's ids.
            images={name: base64.b64encode(svg).decode() for name, svg in svgs.items()},
            links=links,
            benchmark_links=benchmark_links(report),
            problems=problems,
            style=style,
            script=script,
            policy=(
                f"default-src 'none'; img-src data:; style-src {_digest(style)}; "
                f"script-src {_digest(script)}; base-uri 'none'; form-action 'none'"
            ),
        )
        return encodable(page)

    page, pair = render(None), report.top.shown
    if report.members or not pair:  # their own pages have the problems
        return page
    marks = {key: each for section in report.sections for key, each in section.marks.items()}
    return render(problem_table(pair, marks, PAGE_BYTES - len(page.encode())))


def render_summary(report: Report) -> str:
    """The verdict and its figure, for a notebook's cell."""
    from rl.verdict.report.figures import draw  # matplotlib is slow to import
    from rl.verdict.report.panels import draw_panels

    if report.is_suite and report.paper:
        drawing = draw_panels(report.paper.panels)
    else:
        drawing = draw(verdict_panels(report) or report.sections[0].charts[:1])
    image = base64.b64encode(drawing["svg"]).decode()
    title = f"{_title(report)} {report.basis}".strip()
    sentences = f"{report.sentence} {report.next_step}".strip()
    warnings = "".join(f"<br>{escape(text)}" for text in report.warnings)
    return encodable(
        f"<h3>{escape(title)}</h3><p>{escape(sentences)}</p>"
        f'<img alt="pass@k" src="data:image/svg+xml;base64,{image}">'
        f"<p><small>{escape(report.scope)}{warnings}</small></p>"
    )


def _asset(name: str) -> str:
    return (Path(__file__).parent / "templates" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@cache
def _template() -> Any:
    import jinja2  # only the page needs it

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(shorten=shorten, numeric=Table.numeric_columns)
    return environment.from_string(_asset("report.html.j2"))
