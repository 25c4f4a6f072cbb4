"""Writes a report's files without replacing any of the user's.

A report often lies among the user's own files, and they may edit its tables. So each folder
keeps the digests of what was written into it, and only a file that still matches is replaced.
"""

import hashlib
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from rl.core.console import say
from rl.core.store.evaluations import free_stale_name
from rl.core.store.files import Json, atomic, discard, read_json, write_json
from rl.core.store.layout import RunFolder
from rl.core.types import UserError

PAGE_POLICY = '"Content-Security-Policy" content="default-src &#39;none&#39;; img-src data:;'
Digests = dict[str, list[str]]  # for each path within the folder, the contents that are ours


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _name(path: Path, folder: RunFolder) -> str:
    return path.relative_to(folder.root).as_posix()


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _letters(text: str) -> str:
    """Returns text without its markup and capitals, so that two renderings can be compared."""
    return re.sub(r"&#?\w+;|[\W_]", "", text).casefold()


def _stored_report(folder: RunFolder) -> Json:
    report: Json = {}
    with suppress(OSError, UserError):
        report = read_json(folder.report("json"))
    return report if report.keys() >= {"verdict", "headline", "pass_at_k"} else {}


def _recognised(folder: RunFolder) -> list[Path]:
    """Returns the files that go with `report.json`, for a folder that keeps no digests.

    Releases up to 0.2.0 kept none, and `cp *` leaves them behind.
    """
    report = _stored_report(folder)
    if not report:
        return []
    headlines = tuple(_letters(each["headline"]) for each in (report, report.get("fair")) if each)
    markdown, page = _text(folder.report("md")), _text(folder.report("html"))
    found = [folder.report("json")]
    title = page.partition("<title>")[2][:1000]
    if PAGE_POLICY in page[:300] or _letters(title).startswith(headlines):
        found.append(folder.report("html"))
    if _letters(markdown.partition("\n")[0]).startswith(headlines):
        found.append(folder.report("md"))
    if report.get("table"):
        beginnings = {
            folder.table("csv"): '"benchmark","problems",',
            folder.table("md"): "| benchmark | problems |",
            folder.table("tex"): "% It needs \\usepackage{booktabs}.\n\\begin{table*}",
            folder.methods: report["methods"][:20],
        }
        found += [path for path, start in beginnings.items() if _text(path).startswith(start)]
    for figure in folder.figures.glob("*.*"):
        svg = _text(figure.with_suffix(".svg"))
        if 'id="figure_1"' in svg and "<metadata>" not in svg:  # matplotlib's, as we save it
            found.append(figure)
    return found


def _known(folder: RunFolder) -> Digests:
    if folder.report_digests.exists():
        return read_json(folder.report_digests)
    return {_name(path, folder): [_digest(path.read_bytes())] for path in _recognised(folder)}


def own_report_files(folder: RunFolder) -> list[Path]:
    """Returns the files that a report wrote into this folder, and that nobody has changed."""
    found = []
    for name, digests in _known(folder).items():
        path = folder.root / name
        if path.is_file() and _digest(path.read_bytes()) in digests:
            found.append(path)
    return found


def foreign_to_report(folder: RunFolder, written: Iterable[Path]) -> list[Path]:
    """Returns those of the `written` paths that now hold something of the user's."""
    ours = own_report_files(folder)
    return [path for path in written if path.exists() and path not in ours]


def _keep_possible_edits(folder: RunFolder) -> None:
    """Copies aside a report that has no digests, as nothing shows whether it was edited."""
    paths = [] if folder.report_digests.exists() else _recognised(folder)
    editable = [path for path in paths if path != folder.report("json")]
    if not editable:
        return
    aside = free_stale_name(folder.root, "report")
    for path in editable:
        copy = aside / _name(path, folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
    say(f"The earlier report is kept in {aside}.")


def discard_report_files(folder: RunFolder) -> None:
    _keep_possible_edits(folder)
    for path in own_report_files(folder):
        discard(path)


def write_report_files(folder: RunFolder, contents: Mapping[Path, bytes]) -> None:
    """Writes the files in order. Until the last is written, the old contents stay ours too."""
    _keep_possible_edits(folder)
    old = _known(folder)
    new = {_name(path, folder): [_digest(content)] for path, content in contents.items()}
    either = {name: old.get(name, []) + digests for name, digests in new.items()}
    write_json(folder.report_digests, old | either)
    for path, content in contents.items():
        with atomic(path) as draft:
            draft.write_bytes(content)
    write_json(folder.report_digests, dict(sorted((old | new).items())))
