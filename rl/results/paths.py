"""From the paths that a user gave to the evaluations in them: which reader takes each."""

import filecmp
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from rl.console import say
from rl.core import UserError
from rl.results import counts_file
from rl.results.collector import Collector
from rl.results.eval_folder import read_evaluation
from rl.results.formats import TOOLS, Format, counts, format_of, lists, plain
from rl.results.options import ReadOptions
from rl.results.run_folder import is_run, read_run, warnings_of
from rl.results.types import Evaluation, RunResults
from rl.runs.layout import EvalFolder, RunFolder
from rl.tables import Row, read_rows

USAGE = "Give one run folder, a table of counts, or one or more evaluations, the base first."
THEIR_KEYS = ("idx", "doc_id", "doc", "example", "input", "prompt", "custom_id", *lists.TEXTS)
POOLED_SUFFIXES = (".jsonl", ".parquet")
FIX = (
    "Give a row for each sample (problem_id, and correct or text and gold), for each problem "
    "(id, gold and a list of responses), counts (problem_id, n, correct), or files as one of "
    f"these writes them: {', '.join(each.NAME for each in TOOLS)}."
)


def read_results(paths: Sequence[Path], options: ReadOptions | None = None) -> RunResults:
    if not paths:
        raise UserError(f"A report cannot be made of 0 paths. {USAGE}")
    options = replace(options or ReadOptions())  # a copy, which reads --problems afresh
    try:
        if len(paths) == 1 and is_run(paths[0]):
            return read_run(RunFolder(paths[0]), options)
        # With grading asked for, the general reader refuses it, as it does any counts.
        if len(paths) == 1 and not options.wants_grading and counts_file.is_ours(paths[0]):
            return counts_file.read(paths[0], options)
        return read_evaluations(paths, options)
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions."
        ) from None


def read_evaluations(paths: Sequence[Path], options: ReadOptions) -> RunResults:
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. {USAGE}")
        if is_run(path):
            raise UserError(
                f"{path} is a whole run. Give it alone, or name one of its evaluations, "
                f"such as {RunFolder(path).eval('trained').root}."
            )
        if len(paths) > 1 and counts_file.is_ours(path):
            raise UserError(f"{path} holds the counts of a whole run. Give it alone.")
    evaluations = []
    for path in paths:
        found = read_path(path, options)
        if len(found) > 1 and len(paths) > 1:
            raise UserError(f"{path} holds the counts of {len(found)} models. Give it alone.")
        evaluations += found
    base, *others = evaluations
    # Reach was scored under the base of the evaluation's own run, and says nothing of another.
    others = [each if side_by_side(base, each) else replace(each, evidence={}) for each in others]
    warnings = warnings_of(*evaluations)
    if len({path.resolve() for path in paths}) < len(paths):
        warnings += ("One path was given twice, so the same samples stand for two models.",)
    if not is_named_base(paths[0]) and (named := next(filter(is_named_base, paths), None)):
        warnings += (f"{paths[0]} is taken as the base. If {named} is the base, give it first.",)
    if len(others) < 2:
        return RunResults(base, others[0] if others else None, warnings=warnings)
    members = {each.label: RunResults(base, each) for each in others}
    return RunResults(
        base, warnings=warnings, members=members, members_are="models", comparisons=len(members)
    )


def side_by_side(base: Evaluation, trained: Evaluation) -> bool:
    """Whether `base` is `eval/base` of the run that holds `trained`."""
    run = RunFolder(trained.path.resolve().parent.parent.parent)
    return base.path.resolve() == run.eval("base").samples


def read_path(path: Path, options: ReadOptions) -> list[Evaluation]:
    """One evaluation, unless it is a table of several models' counts."""
    ours = EvalFolder(path if path.is_dir() else path.parent)
    if path in (ours.root, ours.samples) and ours.samples.exists() and ours.record.exists():
        return [read_evaluation(ours, options)]
    if path.is_dir():
        found, others = files_in(path)
        has_company = len(found.get(plain, ())) > 1
        if has_company or not ours.samples.exists():
            return [read_folder(path, found, others, options)]
        path = ours.samples
    if not path.is_file():
        raise UserError(f"{path} is a pipe or a device. Save its content as a file, and name that.")
    first = first_row(path)
    if first is None:
        raise UserError(f"{path} holds no samples or counts: it has no rows. Check the path.")
    if tool := format_of(first):
        return [read_files(path, [path], tool, options)]
    if counts.fits(first):
        if options.wants_grading:
            raise UserError(
                f"{path} holds counts, with no text to grade. "
                "Leave out --regrade and the grading options."
            )
        return counts.read(path, first, options)
    if not plain.fits(first):
        raise first.lacks("samples or counts", FIX)
    if path == ours.samples:  # the files beside it describe it
        return [read_evaluation(ours, options)]
    return [read_files(path, [path], plain, options)]


def is_named_base(path: Path) -> bool:
    return path.stem.lower() in counts.BASES


def first_row(path: Path) -> Row | None:
    return next(read_rows(path, expect=(*counts.EXPECTED, *plain.EXPECTED, *THEIR_KEYS)), None)


def _format_in_folder(file: Path, folder: Path) -> Format | None:
    if (first := first_row(file)) is None:
        return None
    # Plain tables name no model, so those of a subfolder may as well be another's.
    is_plain = file.parent == folder and plain.holds_samples(first) and not counts.fits(first)
    return format_of(first) or (plain if is_plain else None)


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
        others += found.pop(plain, [])
    return found, others


def read_folder(
    folder: Path,
    found: Mapping[Format, Sequence[Path]],
    others: Sequence[Path],
    options: ReadOptions,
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
    return read_files(folder, files, tool, options, others)


def read_files(
    path: Path,
    files: Sequence[Path],
    tool: Format,
    options: ReadOptions,
    left_out: Sequence[Path] = (),
) -> Evaluation:
    pooled = f", pooling {len(files)} files as one model's" if len(files) > 1 else ""
    if tool is not plain or path.is_dir():
        say(f"Reading {path} as {tool.NAME} samples{pooled}.")
    into = Collector(path, options)
    tool.read(files, into)
    if left_out:
        more = f" and {len(left_out) - 1} more" if len(left_out) > 1 else ""
        into.warnings.append(f"Left out, as not {tool.NAME} samples: {left_out[0]}{more}.")
    return into.finish()
