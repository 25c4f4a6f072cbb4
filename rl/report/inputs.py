"""From the paths that a user gave to the evaluations that they hold, each in its role."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rl.core import UserError
from rl.report import counts_file
from rl.report.detect import is_named_base, read_path
from rl.report.evaluation import Evaluation
from rl.report.formats.cells import read_given_problems
from rl.report.options import ReadOptions
from rl.report.run_folder import Reader, is_run, read_run, warnings_of
from rl.report.study import Inputs
from rl.runs.layout import COUNTS, EvalFolder, RunFolder

USAGE = "Give one run folder, a table of counts, or one or more evaluations, the base first."


def read_inputs(paths: Sequence[Path], options: ReadOptions | None = None) -> Inputs:
    if not paths:
        raise UserError(f"A report cannot be made of 0 paths. {USAGE}")
    options = options or ReadOptions()
    try:
        given = read_given_problems(options.problems) if options.problems else {}
        read = partial(read_path, options=options, given=given)
        if len(paths) == 1 and is_run(paths[0]):
            return read_run(RunFolder(paths[0]), read)
        # With grading asked for, the general reader refuses it, as it does any counts.
        if len(paths) == 1 and not options.wants_grading and counts_file.is_ours(paths[0]):
            return counts_file.read(paths[0], given)
        return read_evaluations(paths, read)
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions."
        ) from None


def report_folder(paths: Sequence[Path], out: Path | None, problems: Path | None = None) -> Path:
    """By default, a run or evaluation of ours keeps its report. Other folders are left alone."""
    if out is None:
        ours = len(paths) == 1 and (is_run(paths[0]) or EvalFolder(paths[0]).record.exists())
        out = paths[0] if ours and os.access(paths[0], os.W_OK) else Path()
    written = {RunFolder(out).report(suffix).resolve() for suffix in ("html", "json", "md")}
    if problems and problems.name == COUNTS and any(map(is_run, paths)):
        # Any member's folder may get a table of that name.
        written |= {path.resolve() for path in out.rglob(COUNTS)}
    for path in [*paths, *filter(None, [problems])]:
        if path.resolve() in written:
            raise UserError(f"The report would overwrite {path}. Choose another folder with --out.")
    return out


def read_evaluations(paths: Sequence[Path], read: Reader) -> Inputs:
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
        found = read(path)
        if len(found) > 1 and len(paths) > 1:
            raise UserError(f"{path} holds the counts of {len(found)} models. Give it alone.")
        evaluations += found
    base, *others = evaluations
    # Reach was scored under the base of the evaluation's own run, and says nothing of another.
    others = [each if side_by_side(base, each) else replace(each, reach=[]) for each in others]
    warnings = warnings_of(*evaluations)
    if len({path.resolve() for path in paths}) < len(paths):
        warnings += ("One path was given twice, so the same samples stand for two models.",)
    if not is_named_base(paths[0]) and (named := next(filter(is_named_base, paths), None)):
        warnings += (f"{paths[0]} is taken as the base. If {named} is the base, give it first.",)
    if len(others) < 2:
        return Inputs(base, others[0] if others else None, warnings=warnings)
    members = {each.label: Inputs(base, each) for each in others}
    return Inputs(
        base, warnings=warnings, members=members, members_are="models", comparisons=len(members)
    )


def side_by_side(base: Evaluation, trained: Evaluation) -> bool:
    """Whether `base` is `eval/base` of the run that holds `trained`."""
    run = RunFolder(trained.path.resolve().parent.parent.parent)
    return base.path.resolve() == run.eval("base").samples
