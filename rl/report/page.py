"""report.html: one file that loads nothing, and runs no script but its own."""

import base64
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from rl.core import TAGS, Problem
from rl.report.charts import verdict_panels
from rl.report.evidence.divergence import Mark, scored_problems
from rl.report.markdown import benchmark_links
from rl.report.report import OWN_PROMPT, Report, Section, Table
from rl.report.wording import capital, encodable, shorten
from rl.results.accumulator import shortened
from rl.results.types import Example, Tally

PAGE_BYTES = 9_500_000
MOST_PROBLEMS = 20_000
SAMPLES_SHOWN = (4, 2, 1)  # for each model and problem: fewer are shown before any gets too short
READABLE_BYTES = 400
MARKS_SHARE = 0.2  # of the table's bytes, at most

Marks = Mapping[tuple[str, str], list[Mark]]  # by a problem's id and an example's text


@dataclass(frozen=True)
class ProblemTable:
    json: str  # safe inside a script element
    note: str  # what was left out, if anything


def render_page(report: Report, svgs: Mapping[str, bytes], links: Mapping[str, str]) -> str:
    """`svgs` is keyed by chart name. `links` has the address of each member's folder."""
    style, script = _asset("report.css") + _asset("tokens.css"), _asset("report.js")
    # A study's sections are in order, and its main figure needs the width for its many lines.
    beside, below = ([], report.sections) if report.members else _arrange(report.sections)

    def render(problems: ProblemTable | None) -> str:
        page = _template().render(
            report=report,
            verdict_charts=verdict_panels(report),
            beside=beside,
            sections=below,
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

    page = render(None)
    if report.members or not report.overall:  # their own pages have the problems
        return page
    return render(problem_table(report, PAGE_BYTES - len(page.encode())))


def render_summary(report: Report) -> str:
    """The verdict and its figure, for a notebook's cell."""
    from rl.report.figures import draw  # matplotlib is slow to import
    from rl.report.panels import draw_panels

    across = report.paper.panels if report.is_suite and report.paper else None
    drawing = (
        draw_panels(across)
        if across
        else draw(verdict_panels(report) or report.sections[0].charts[:1])
    )
    image = base64.b64encode(drawing["svg"]).decode()
    title = (
        capital(report.headline) if report.compares or not report.overall else "pass@k of one model"
    )
    notes = "".join(f"<br>{escape(text)}" for text in report.warnings)
    return encodable(
        f"<h3>{escape(title)}</h3><p>{escape(report.sentence)}</p>"
        f'<img alt="pass@k" src="data:image/svg+xml;base64,{image}">'
        f"<p><small>{escape(' '.join([report.scope, *report.about]))}{notes}</small></p>"
    )


def _arrange(sections: Sequence[Section]) -> tuple[list[Section], list[Section]]:
    """The controls go beside the verdict, but for their charts, which go with their prompt."""
    beside = [section for section in sections if "controls" in section.data]
    below = [section for section in sections if "controls" not in section.data]
    below.sort(key=lambda section: not section.headline)
    at = next((at for at, section in enumerate(below) if section.under == OWN_PROMPT), None)
    if at is None:
        return beside, below
    charts = [chart for section in (below[at], *beside) for chart in section.charts]
    below[at] = replace(below[at], charts=charts)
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
    environment.filters.update(capital=capital, numeric=Table.numeric_columns)
    return environment.from_string(_asset("report.html.j2"))


def problem_table(report: Report, budget: int) -> ProblemTable:
    """As JSON that fits `budget` bytes."""
    problems = _chosen(report)
    notes = []
    if len(problems) < len(report.problems):
        notes.append(f"it lists the {len(problems):,} problems that changed most")
    tallies = [each.tallies[p.id] for each in report.evaluations.values() for p in problems]
    stored = max((len(tally.examples) for tally in tallies), default=0)
    marks, most = _fitting_marks(_marks(report, problems), int(MARKS_SHARE * budget))
    budget -= _marks_size(marks)
    if most is not None:
        notes.append(f"it marks at most {most} token{'s' * (most != 1)} in a sample")
    for shown in SAMPLES_SHOWN:
        cap = _fair_cap(report, problems, shown, budget)
        if cap is None or cap >= READABLE_BYTES:
            break
    if shown < stored:
        notes.append(f"it shows {shown} sample{'s' * (shown > 1)} of each model for a problem")
    if cap is not None:
        notes.append(f"texts are cut in the middle to about {cap:,} bytes")
    data = _data(report, problems, shown, lambda t: t if cap is None else _cut(t, cap), marks)
    note = f"To keep this page small, {', and '.join(notes)}. The input files hold everything."
    return ProblemTable(_encode(data), note if notes else "")


def _chosen(report: Report) -> Sequence[Problem]:
    if len(report.problems) <= MOST_PROBLEMS:
        return report.problems

    def change(problem: Problem) -> tuple[bool, float]:
        tallies = [each.tallies[problem.id] for each in report.evaluations.values()]
        first, last = (tally.correct / tally.samples for tally in (tallies[0], tallies[-1]))
        return (first > 0) != (last > 0), abs(last - first)

    return sorted(report.problems, key=change, reverse=True)[:MOST_PROBLEMS]


def _marks(report: Report, problems: Sequence[Problem]) -> Marks:
    """The tokens where the models part, in the trained model's examples."""
    scored = scored_problems(report.evaluations.get("trained"))
    return {
        (problem.id, shortened(text)): _moved(marks, text, shortened(text))
        for problem in problems
        if problem.id in scored
        for text, marks in scored[problem.id].shown.items()
    }


def _shared(a: str, b: str) -> int:
    differences = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _moved(marks: list[Mark], text: str, cut: str) -> list[Mark]:
    """From `text` to `cut`, which lacks its middle. Marks in that middle go."""
    if cut == text:
        return marks
    head = _shared(text, cut)
    tail = _shared(text[head:][::-1], cut[head:][::-1])
    shift = len(cut) - len(text)
    return [mark for mark in marks if mark[1] <= head] + [
        (start + shift, end + shift, probability, rank)
        for start, end, probability, rank in marks
        if end > head and start >= len(text) - tail
    ]


def _marks_size(marks: Marks) -> int:
    return sum(len(_encode(each)) + 1 for each in marks.values())


def _fitting_marks(marks: Marks, budget: int) -> tuple[Marks, int | None]:
    """With the most that a sample keeps, if not all. Those that the base least expected stay."""
    most = None
    while marks and _marks_size(marks) > budget:
        most = max(map(len, marks.values())) // 2
        rarest = {key: sorted(each, key=lambda m: m[2])[:most] for key, each in marks.items()}
        marks = {key: sorted(each, key=lambda m: m[0]) for key, each in rarest.items() if most}
    return marks, most


def _data(
    report: Report,
    problems: Sequence[Problem],
    shown: int,
    fit: Callable[[str], str],
    marks: Marks,
) -> dict[str, Any]:
    """Rows are lists, since keys would take a tenth of the page. report.js names their parts."""
    tags = [tag for tag in TAGS if len({problem.tags.get(tag) for problem in problems}) > 1]

    def example(each: Example, marked: list[Mark] | None) -> list[Any]:
        parts: list[Any] = [int(each.correct), text := fit(each.text), fit(each.answer or "")]
        return parts if marked is None else [*parts, _moved(marked, each.text, text)]

    def side(role: str, id_: str, tally: Tally) -> list[Any]:
        own = marks if role == "trained" else {}
        examples = [example(each, own.get((id_, each.text))) for each in _mixed(tally)[:shown]]
        return [tally.correct, tally.samples, examples]

    rows = [
        [
            fit(problem.id),
            fit(problem.text),
            fit(problem.gold),
            [fit(str(problem.tags.get(tag, ""))) for tag in tags],
            [
                side(role, problem.id, each.tallies[problem.id])
                for role, each in report.evaluations.items()
            ],
        ]
        for problem in problems
    ]
    roles = list(report.evaluations) if len(report.evaluations) > 1 else ["model"]
    names = [report.labels.get(role, role) for role in report.evaluations]
    return {"roles": roles, "names": names, "tags": tags, "rows": rows}


def _mixed(tally: Tally) -> list[Example]:
    """Right and wrong in turn, so that the first two show both."""
    right = [each for each in tally.examples if each.correct]
    wrong = [each for each in tally.examples if not each.correct]
    return right[:1] + wrong[:1] + right[1:] + wrong[1:]


def _fair_cap(report: Report, problems: Sequence[Problem], shown: int, budget: int) -> int | None:
    """The most bytes that a text may take, such that short ones stay whole. None if all fit."""
    measured: list[int] = []

    def measure(text: str) -> str:
        measured.append(_size(text))
        return ""

    budget -= len(_encode(_data(report, problems, shown, measure, {})))
    sizes = np.sort(measured)
    if sizes.sum() <= budget:
        return None
    caps = (budget - (sizes.cumsum() - sizes)) // np.arange(len(sizes), 0, -1)
    return max(int(caps[np.argmax(caps < sizes)]), 8)


def _cut(text: str, cap: int) -> str:
    cut = shorten(text, cap)
    while (size := _size(cut)) > cap:
        cut = shorten(text, min(len(cut) - 1, len(cut) * cap // size))
    return cut


def _size(text: str) -> int:
    return len(_encode(text).encode()) - 2


_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _encode(value: Any) -> str:
    # With no `<`, neither `</script>` nor `<!--` can reach the HTML parser.
    return encodable(_to_json(value)).replace("<", "\\u003c")
