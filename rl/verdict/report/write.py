"""Puts a report's files in a folder, and each member's in a folder below it."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from rl.core.console import say
from rl.core.faults import is_out_of_room
from rl.core.store.files import write_text
from rl.core.store.layout import COUNTS, EvalFolder, RunFolder
from rl.core.store.ownership import refuse_to_replace
from rl.core.store.report_files import foreign_to_report, write_report_files
from rl.core.types import UserError
from rl.verdict.readers import counts_file
from rl.verdict.readers.run_folder import is_run
from rl.verdict.report.charts import ACROSS, MAIN, verdict_panels
from rl.verdict.report.markdown import render_markdown, render_table
from rl.verdict.report.page import render_page
from rl.verdict.report.paper import Paper
from rl.verdict.report.paper_tables import render_csv, render_latex
from rl.verdict.report.report import Report
from rl.verdict.report.wording import encodable

UNSAFE = re.compile(r"\.(jsonl?|csv|parquet)$|[^\w.=+,@ -]+")
Files = dict[Path, bytes]


def write_report(report: Report, out: Path) -> Path:
    """Writes the page, JSON, Markdown and figures into `out`, and returns the page's path.

    If any of them would replace a file of the user's, it refuses and writes none.
    """
    try:
        rendered = list(_render(report, RunFolder(out)))
        foreign = []
        for _, folder, files in rendered:
            foreign += foreign_to_report(folder, files)
        refuse_to_replace(foreign, "write the report into another folder with `rlvr report --out`")
        for each, folder, files in rendered:
            write_report_files(folder, files)
            if table := each.counts_csv:
                _write_counts(table, folder.root / COUNTS)
    except OSError as error:
        if is_out_of_room(error):
            raise
        raise UserError(
            f"Cannot write the report into {out}: {error.strerror}. "
            "Choose another folder with --out."
        ) from None
    return RunFolder(out).report("html")


def _render(report: Report, folder: RunFolder) -> Iterator[tuple[Report, RunFolder, Files]]:
    """Yields each benchmark and member with its folder and its files, and then the report."""
    from rl.verdict.report.figures import draw  # matplotlib is slow to import
    from rl.verdict.report.panels import draw_panels

    files = {folder.report("json"): (json.dumps(report.to_json(), indent=2) + "\n").encode()}
    main = verdict_panels(report)
    singles = [*main, *(chart for section in report.sections for chart in section.charts)]
    panels = ({MAIN: main} if main else {}) | {chart.name: [chart] for chart in singles}
    svgs, images = {}, {}
    for name, stem in file_names(panels).items():
        drawing = draw(panels[name])
        svgs[name], images[name] = drawing["svg"], _add_figure(files, drawing, stem, folder)
    if report.paper:
        files |= _paper_files(report.paper, folder)
        images[ACROSS] = _add_figure(files, draw_panels(report.paper.panels), ACROSS, folder)
        svgs |= _for_screens(report.paper) if report.benchmarks else {}
    for benchmark in report.benchmarks.values():
        yield from _render(benchmark, folder.benchmark(benchmark.top.run.folder))
    taken = [folder.figures.name, COUNTS, *(folder.report(kind).name for kind in ("html", "md"))]
    taken += [path.name for path in files if path.parent == folder.root]
    taken += [path.name for path in folder.root.glob("*") if not path.is_dir()]
    folders = {name: member.top.run.folder or name for name, member in report.members.items()}
    safe = file_names(folders.values(), taken)
    places = {name: safe[own] for name, own in folders.items()}
    for name, place in places.items():
        yield from _render(report.members[name], RunFolder(folder.root / place))
    links = {name: quote(place) for name, place in places.items()}
    files[folder.report("md")] = render_markdown(report, images, links).encode()
    files[folder.report("html")] = render_page(report, svgs, links).encode()
    yield report, folder, files


def _add_figure(files: Files, drawing: Mapping[str, bytes], stem: str, folder: RunFolder) -> str:
    """Adds the figure to `files` in each format, and returns the address of its SVG."""
    for suffix, content in drawing.items():
        files[folder.figure(stem, suffix)] = content
    return quote(folder.figure(stem, "svg").relative_to(folder.root).as_posix())


def _paper_files(paper: Paper, folder: RunFolder) -> Files:
    texts = {
        folder.table("csv"): render_csv(paper),
        folder.table("md"): render_table(paper.table) + "\n",
        folder.table("tex"): render_latex(paper),
        folder.methods: encodable(paper.methods) + "\n",
    }
    return {path: text.encode() for path, text in texts.items()}


def _for_screens(paper: Paper) -> dict[str, bytes]:
    """The panels in as few rows as a laptop and a phone can show."""
    from rl.verdict.report.panels import draw_panels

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
