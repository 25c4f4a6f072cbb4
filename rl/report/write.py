"""Puts a report's files in a folder, and each member's in a folder below it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from rl.console import say
from rl.core import UserError
from rl.faults import is_out_of_room
from rl.report.charts import ACROSS, figure_panels
from rl.report.markdown import render_markdown, render_table
from rl.report.page import render_page
from rl.report.paper_tables import render_csv, render_latex
from rl.report.report import Paper, Report
from rl.report.wording import encodable
from rl.results import counts_file
from rl.results.run_folder import is_run
from rl.runs.files import atomic, write_json, write_text
from rl.runs.layout import COUNTS, EvalFolder, RunFolder

UNSAFE = re.compile(r"\.(jsonl?|csv|parquet)$|[^\w.=+,@ -]+")


def write_report(report: Report, out: Path) -> Path:
    """Writes the page, JSON, Markdown and figures into `out`, and returns the page's path."""
    try:
        _write(report, RunFolder(out))
    except OSError as error:
        if is_out_of_room(error):
            raise
        raise UserError(
            f"Cannot write the report into {out}: {error.strerror}. "
            "Choose another folder with --out."
        ) from None
    return RunFolder(out).report("html")


def _write(report: Report, folder: RunFolder) -> None:
    write_json(folder.report("json"), report.to_json())
    if report.counts_csv:
        _write_counts(report.counts_csv, folder.root / COUNTS)
    from rl.report.figures import draw  # matplotlib is slow to import

    panels = figure_panels(report)
    svgs, images = {}, {}
    # File by file: figures/ may be a paper's own folder, with the user's files in it.
    for name, stem in file_names(panels).items():
        drawing = draw(panels[name])
        svgs[name], images[name] = drawing["svg"], _write_figure(drawing, stem, folder)
    if report.paper:
        images[ACROSS] = _write_paper(report.paper, folder)
        svgs |= _for_screens(report.paper) if report.benchmarks else {}
    for benchmark in report.benchmarks.values():
        _write(benchmark, folder.benchmark(benchmark.folder))
    taken = [folder.figures.name, *(folder.report(kind).name for kind in ("html", "json", "md"))]
    taken += [path.name for path in folder.root.iterdir() if not path.is_dir()]
    folders = {name: member.folder or name for name, member in report.members.items()}
    safe = file_names(folders.values(), taken)
    places = {name: safe[own] for name, own in folders.items()}
    for name, place in places.items():
        _write(report.members[name], RunFolder(folder.root / place))
    links = {name: quote(place) for name, place in places.items()}
    write_text(folder.report("md"), render_markdown(report, images, links))
    write_text(folder.report("html"), render_page(report, svgs, links))


def _write_figure(drawing: Mapping[str, bytes], stem: str, folder: RunFolder) -> str:
    """Returns the address of its SVG."""
    for suffix, content in drawing.items():
        with atomic(folder.figure(stem, suffix)) as draft:
            draft.write_bytes(content)
    return quote(folder.figure(stem, "svg").relative_to(folder.root).as_posix())


def _write_paper(paper: Paper, folder: RunFolder) -> str:
    from rl.report.panels import draw_panels

    write_text(folder.table("csv"), render_csv(paper))
    write_text(folder.table("md"), render_table(paper.table) + "\n")
    write_text(folder.table("tex"), render_latex(paper))
    write_text(folder.methods, encodable(paper.methods) + "\n")
    return _write_figure(draw_panels(paper.panels), ACROSS, folder)


def _for_screens(paper: Paper) -> dict[str, bytes]:
    """The panels in as few rows as a laptop and a phone can show."""
    from rl.report.panels import draw_panels

    columns = {"wide": 7, "narrow": 3}
    return {name: draw_panels(paper.panels, most, ["svg"])["svg"] for name, most in columns.items()}


def _write_counts(table: str, path: Path) -> None:
    if path.exists() and not counts_file.is_ours(path):
        say(f"{path} is not from a report, and is kept. Move it to get this run's counts there.")
    else:
        write_text(path, table)


def file_names(names: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """For each name, one of its own that cannot lead out of a folder. Plain names are kept."""
    used = set(taken)
    found = {}
    for name in names:
        stem = UNSAFE.sub("-", name)[-60:].strip("-. ") or "model"
        place, number = stem, 1
        while place.casefold() in used:
            number += 1
            place = f"{stem}-{number}"
        used.add(place.casefold())
        found[name] = place
    return found


def report_folder(
    paths: Sequence[Path], out: Path | None, problems: Path | None = None, is_labelled: bool = False
) -> Path:
    """By default, a run or evaluation of ours keeps its report. Other folders are left alone."""
    if out is None:
        ours = len(paths) == 1 and (is_run(paths[0]) or EvalFolder(paths[0]).record.exists())
        out = paths[0] if ours and os.access(paths[0], os.W_OK) else Path()
    written = {RunFolder(out).report(suffix).resolve() for suffix in ("html", "json", "md")}
    written |= {RunFolder(out).table("csv").resolve()} if is_labelled else set()
    if problems and problems.name == COUNTS and any(map(is_run, paths)):
        # Any member's folder may get a table of that name.
        written |= {path.resolve() for path in out.rglob(COUNTS)}
    for path in [*paths, *filter(None, [problems])]:
        if path.resolve() in written:
            raise UserError(f"The report would overwrite {path}. Choose another folder with --out.")
    return out
