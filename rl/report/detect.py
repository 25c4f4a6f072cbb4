"""From one path to the evaluations in it. A file's content, not its name, says what it is."""

import filecmp
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from rl.console import say
from rl.core import Problem, UserError
from rl.report import samples
from rl.report.collector import Collector
from rl.report.evaluation import Evaluation
from rl.report.formats import TOOLS, Format, counts, format_of, lists
from rl.report.options import ReadOptions
from rl.runs.layout import EvalFolder
from rl.tables import Row, read_rows

THEIR_KEYS = ("idx", "doc_id", "doc", "example", "input", "prompt", "custom_id", *lists.TEXTS)
POOLED_SUFFIXES = (".jsonl", ".parquet")
FIX = (
    "Give a row for each sample (problem_id, and correct or text and gold), for each problem "
    "(id, gold and a list of responses), counts (problem_id, n, correct), or files as one of "
    f"these writes them: {', '.join(each.NAME for each in TOOLS)}."
)


def read_path(path: Path, options: ReadOptions, given: Mapping[str, Problem]) -> list[Evaluation]:
    """One evaluation, unless it is a table of several models' counts."""
    ours = EvalFolder(path if path.is_dir() else path.parent)
    if path in (ours.root, ours.samples) and ours.samples.exists() and ours.record.exists():
        return [samples.read_samples(ours.samples, options, given)]
    if path.is_dir():
        found, others = files_in(path)
        has_company = len(found.get(samples, ())) > 1
        if has_company or not ours.samples.exists():
            return [read_folder(path, found, others, options, given)]
        path = ours.samples
    if not path.is_file():
        raise UserError(f"{path} is a pipe or a device. Save its content as a file, and name that.")
    first = first_row(path)
    if first is None:
        raise UserError(f"{path} holds no samples or counts: it has no rows. Check the path.")
    if tool := format_of(first):
        return [read_files(path, [path], tool, options, given)]
    if counts.fits(first):
        if options.wants_grading:
            raise UserError(
                f"{path} holds counts, with no text to grade. "
                "Leave out --regrade and the grading options."
            )
        return counts.read(path, first, given)
    if samples.fits(first):
        return [samples.read_samples(path, options, given)]
    raise first.lacks("samples or counts", FIX)


def is_named_base(path: Path) -> bool:
    return path.stem.lower() in counts.BASES


def first_row(path: Path) -> Row | None:
    return next(read_rows(path, expect=(*counts.EXPECTED, *samples.EXPECTED, *THEIR_KEYS)), None)


def _format_in_folder(file: Path, folder: Path) -> Format | None:
    if (first := first_row(file)) is None:
        return None
    # Plain tables name no model, so those of a subfolder may as well be another's.
    is_plain = file.parent == folder and samples.holds_samples(first) and not counts.fits(first)
    return format_of(first) or (samples if is_plain else None)


def files_in(folder: Path) -> tuple[dict[Format, list[Path]], list[Path]]:
    """The files of samples by their format, and the other tables."""
    found: dict[Format, list[Path]] = {}
    others: list[Path] = []
    for file in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if file.suffix.lower() in POOLED_SUFFIXES and file.is_file() and not hidden:
            tool = None
            with suppress(UserError):  # it is named later, with all that is left out
                tool = _format_in_folder(file, folder)
            (found.setdefault(tool, []) if tool else others).append(file)
    if len(found) > 1:  # beside a tool's files, a plain table is likely made from them
        others += found.pop(samples, [])
    return found, others


def read_folder(
    folder: Path,
    found: Mapping[Format, Sequence[Path]],
    others: Sequence[Path],
    options: ReadOptions,
    given: Mapping[str, Problem],
) -> Evaluation:
    """Other tools spread one evaluation over a file for each benchmark, seed or shard."""
    if not found:
        raise UserError(
            f"{folder} holds neither a run nor samples in JSONL or Parquet. "
            f"Name a run, an evaluation or a file. {FIX}"
        )
    if len(found) > 1:
        kinds = " and ".join(f"{tool.NAME} ({files[0]})" for tool, files in found.items())
        raise UserError(f"{folder} holds files of {kinds}. Give each tool's as a path of its own.")
    [(tool, files)] = found.items()
    if len(files) > 1 and (base := next(filter(is_named_base, files), None)):
        raise UserError(
            f"{folder} holds {base.name} beside other samples, which would be pooled as one "
            "model's. Give each model's as a path of its own, the base first."
        )
    for one, other in combinations(files, 2):
        if filecmp.cmp(one, other, shallow=False):
            raise UserError(
                f"{other} is a copy of {one}, and its samples would count twice. Remove it."
            )
    others = [file for file in others if not (options.problems and file.samefile(options.problems))]
    return read_files(folder, files, tool, options, given, others)


def read_files(
    path: Path,
    files: Sequence[Path],
    tool: Format,
    options: ReadOptions,
    given: Mapping[str, Problem],
    left_out: Sequence[Path] = (),
) -> Evaluation:
    pooled = f", pooling {len(files)} files as one model's" if len(files) > 1 else ""
    say(f"Reading {path} as {tool.NAME} samples{pooled}.")
    into = Collector(path, options, given)
    tool.read(files, into)
    if left_out:
        more = f" and {len(left_out) - 1} more" if len(left_out) > 1 else ""
        into.warnings.append(f"Left out, as not {tool.NAME} samples: {left_out[0]}{more}.")
    return into.finish()
