"""From the paths that a user gave to the evaluations in them: which reader takes each."""

import filecmp
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from rl.core.console import say
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.types import UserError
from rl.tasks.tables import Row
from rl.tasks.tables.encoding import DecodingError
from rl.verdict.readers import cells, counts_file
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.eval_folder import read_evaluation
from rl.verdict.readers.formats import (
    TOOLS,
    Format,
    counts,
    format_of,
    inspect,
    lists,
    named,
    plain,
)
from rl.verdict.readers.hooks import EVIDENCE_FILES
from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.run_folder import is_run, read_run, warnings_of
from rl.verdict.readers.steps import by_step
from rl.verdict.readers.tags import unify_tags
from rl.verdict.readers.types import Evaluation, RunResults

USAGE = "Give one run folder, a table of counts, or one or more evaluations, the base first."
THEIR_KEYS = ("idx", "doc_id", "doc", "example", "input", "prompt", "custom_id", *lists.TEXTS)
POOLED_SUFFIXES = (".jsonl", ".parquet")
TOOLS_SUFFIXES = (".json", ".eval")  # a folder has many other JSON files, which need no mention
FIX = (
    "Give a row for each sample (problem_id, and correct or text and gold), for each problem "
    "(id, gold and a list of responses), counts (problem_id, n, correct), or files as one of "
    f"these writes them: {', '.join(each.NAME for each in TOOLS)}. For any other layout, "
    "name the columns with --column."
)


def read_results(paths: Sequence[Path], options: ReadOptions | None = None) -> RunResults:
    if not paths:
        raise UserError(f"A report cannot be made of 0 paths. {USAGE}")
    options = replace(options or ReadOptions())  # a copy, which reads --problems afresh
    try:
        if len(paths) == 1 and is_run(paths[0]):
            results = read_run(RunFolder(paths[0]), options)
        # With grading asked for, the general reader refuses it, as it does any counts.
        elif (
            len(paths) == 1 and not options.wants_grading and counts_file.is_ours(paths[0], options)
        ):
            results = counts_file.read(paths[0], options)
        else:
            results = read_evaluations(paths, options)
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions."
        ) from None
    unify_tags(results)
    return results


def _without_evidence_of_pair(evaluation: Evaluation) -> Evaluation:
    """It was measured with the base of the evaluation's own run, and says nothing of another."""
    of_pair = {file.name for file in EVIDENCE_FILES if file.is_of_pair}
    kept = {name: rows for name, rows in evaluation.evidence.items() if name not in of_pair}
    return replace(evaluation, evidence=kept)


def read_evaluations(paths: Sequence[Path], options: ReadOptions) -> RunResults:
    for path in paths:
        if not (path.exists() or path in options.in_memory):
            raise UserError(f"{path} does not exist. {USAGE}")
        if is_run(path):
            raise UserError(
                f"{path} is a whole run. Give it alone, or name one of its evaluations, "
                f"such as {RunFolder(path).eval('trained').root}."
            )
        if len(paths) > 1 and counts_file.is_ours(path, options):
            raise UserError(f"{path} holds the counts of a whole run. Give it alone.")
    evaluations = []
    for path in paths:
        found = read_path(path, options)
        if len(found) > 1 and len(paths) > 1:
            raise UserError(f"{path} holds {len(found)} models. Give it alone.")
        evaluations += found
    base, *others = evaluations
    others = [
        each if side_by_side(base, each) else _without_evidence_of_pair(each) for each in others
    ]
    warnings = warnings_of(*evaluations)
    if len({path.resolve() for path in paths}) < len(paths):
        warnings += ("One path was given twice, so the same samples stand for two models.",)
    if not is_named_base(paths[0]) and (other := next(filter(is_named_base, paths), None)):
        warnings += (f"{paths[0]} is taken as the base. If {other} is the base, give it first.",)
    if any(each.step is not None for each in others):
        return replace(by_step(base, others), warnings=warnings)
    if len(others) < 2:
        return RunResults(base, others[0] if others else None, warnings=warnings, is_imported=True)
    members = {each.label: RunResults(base, each, is_imported=True) for each in others}
    return RunResults(
        base, warnings=warnings, members=members, members_are="models", comparisons=len(members)
    )


def side_by_side(base: Evaluation, trained: Evaluation) -> bool:
    """Whether `base` is `eval/base` of the run that holds `trained`."""
    run = RunFolder(trained.path.resolve().parent.parent.parent)
    return base.path.resolve() == run.eval("base").samples


def read_path(path: Path, options: ReadOptions) -> list[Evaluation]:
    """One evaluation, unless it is rows of several models or steps."""
    ours = EvalFolder(path if path.is_dir() else path.parent)
    if path in (ours.root, ours.samples) and ours.samples.exists() and ours.record.exists():
        return [read_evaluation(ours, options)]
    if options.columns:
        suffixes = (*POOLED_SUFFIXES, ".json", ".csv")
        files = [f for f in sorted(path.glob("*")) if f.suffix.lower() in suffixes] or [path]
        return read_files(path, files, named, options)
    if path.is_dir():
        found, others = files_in(path, options)
        has_company = len(found.get(plain, ())) > 1
        if has_company or not ours.samples.exists():
            return read_folder(path, found, others, options)
        path = ours.samples
    is_file = path.is_file()
    if not (is_file or path in options.in_memory):
        raise UserError(f"{path} is a pipe or a device. Save its content as a file, and name that.")
    if is_file and inspect.is_log(path):
        return read_files(path, [path], inspect, options)
    first = first_row(path, options)
    if first is None:
        raise UserError(f"{path} holds no samples or counts: it has no rows. Check the path.")
    if tool := format_of(first):
        return read_files(path, [path], tool, options)
    if counts.fits(first):
        if options.wants_grading:
            raise UserError(
                f"{path} holds counts, with no text to grade. "
                "Leave out --regrade and the grading options."
            )
        return counts.read(path, first, options)
    if not plain.fits(first):
        raise first.lacks("samples or counts", FIX)
    if path == ours.samples and not first.find([*cells.MODELS, *cells.STEPS]):
        # the files beside it describe it
        return [read_evaluation(ours, options)]
    return read_files(path, [path], plain, options)


def is_named_base(path: Path) -> bool:
    return path.stem.lower() in counts.BASES


def first_row(path: Path, options: ReadOptions) -> Row | None:
    expect = (*counts.EXPECTED, *plain.EXPECTED, *THEIR_KEYS)
    return next(options.read_rows(path, expect), None)


def _format_in_folder(file: Path, folder: Path, options: ReadOptions) -> Format | None:
    if inspect.is_log(file):
        return inspect
    if (first := first_row(file, options)) is None:
        return None
    # Plain tables name no model, so those of a subfolder may as well be another's.
    is_plain = file.parent == folder and plain.holds_samples(first) and not counts.fits(first)
    if file.suffix.lower() in TOOLS_SUFFIXES:
        return tool if (tool := format_of(first)) in TOOLS else None
    return format_of(first) or (plain if is_plain else None)


def files_in(folder: Path, options: ReadOptions) -> tuple[dict[Format, list[Path]], list[Path]]:
    """The files of samples by their format, and the other tables."""
    found: dict[Format, list[Path]] = {}
    others: list[Path] = []
    for file in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if (
            file.suffix.lower() in POOLED_SUFFIXES + TOOLS_SUFFIXES
            and file.is_file()
            and not hidden
        ):
            try:
                tool = _format_in_folder(file, folder, options)
            except UserError as error:
                if isinstance(error, DecodingError) and file.suffix.lower() in POOLED_SUFFIXES:
                    raise  # it may well hold samples
                tool = None  # it is named later, with all that is left out
            if tool or file.suffix.lower() in POOLED_SUFFIXES:
                (found.setdefault(tool, []) if tool else others).append(file)
    if len(found) > 1:  # beside a tool's files, a plain table is likely made from them
        others += found.pop(plain, [])
    return found, others


def names_models(file: Path, tool: Format, options: ReadOptions) -> bool:
    first = first_row(file, options) if tool in (plain, lists) else None
    return bool(first and first.find(cells.MODELS))


def read_folder(
    folder: Path,
    found: Mapping[Format, Sequence[Path]],
    others: Sequence[Path],
    options: ReadOptions,
) -> list[Evaluation]:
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
    base = next(filter(is_named_base, files), None) if len(files) > 1 else None
    if base and not names_models(base, tool, options):
        raise UserError(
            f"{folder} holds {base.name} beside other samples, which would be pooled as one "
            "model's. Give each model's as a path of its own, the base first."
        )
    for one, other in combinations(files, 2):
        if filecmp.cmp(one, other, shallow=False):
            raise UserError(
                f"{other} is a copy of {one}, and its samples would count twice. Remove it."
            )
    if options.problems and options.problems not in options.in_memory:
        others = [file for file in others if not file.samefile(options.problems)]
    return read_files(folder, files, tool, options, others)


def read_files(
    path: Path,
    files: Sequence[Path],
    tool: Format,
    options: ReadOptions,
    left_out: Sequence[Path] = (),
) -> list[Evaluation]:
    into = Collector(path, options)
    tool.read(files, into)
    if tool not in (plain, named) or path.is_dir():
        is_pooled = len(files) > 1 and len(into.models) < 2
        pooled = f", pooling {len(files)} files as one model's" if is_pooled else ""
        say(f"Reading {path} as {tool.NAME} samples{pooled}.")
    if left_out:
        more = f" and {len(left_out) - 1} more" if len(left_out) > 1 else ""
        into.warnings.append(f"Left out, as not {tool.NAME} samples: {left_out[0]}{more}.")
    return list(each_model(into)) if len(into.models) > 1 else [into.finish()]


def each_model(into: Collector) -> Iterator[Evaluation]:
    """The one named base comes first, or else the first in the file at its earliest step."""
    names = list(dict.fromkeys(name for name, _ in into.models))
    has_steps = len(into.models) > len(names)

    def order(key: tuple[str, str]) -> tuple[bool, int, list[int]]:
        is_base = any(part.lower() in counts.BASES for part in key)
        return not is_base, names.index(key[0]), list(map(int, re.findall(r"\d+", key[1])))

    for at, key in enumerate(sorted(into.models, key=order)):
        name, step = key[0] * (len(names) > 1), key[1] * has_steps
        label = ", ".join(filter(None, [name, f"step {step}" if step.isdecimal() else step]))
        found = into.models[key].finish()
        if not at and order(key)[0]:
            why = f"{into.path} has no model named base, so {label} is taken as the base."
            found = replace(found, warnings=(*found.warnings, why))
        label = label or "unnamed"
        yield replace(found, label=label, record=found.record | {"model": label})
