"""`rlvr report`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from rl.core.console import say
from rl.study import api
from rl.study.result import Result

EncodingOption = Annotated[
    str | None,
    typer.Option(help="The encoding of text files with no BOM, such as cp1252. [default: utf-8]"),
]


def show(result: Result, as_json: bool = False) -> None:
    """The report, or if there is none, what the run made."""
    from rl.verdict.report import print_report

    if result._products:
        print(*result._products, sep="\n")
    elif as_json:
        print(json.dumps(result.to_json(), indent=2))
    else:
        print_report(result._report)


def report(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="A run, a table of counts, or samples with the base's first."
        ),
    ],
    out: Annotated[Path | None, typer.Option(help="Where to write the report.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print report.json.")] = False,
    margin: Annotated[
        float | None, typer.Option(help="A difference too small to matter. [default: 0.03]")
    ] = None,
    k: Annotated[int | None, typer.Option(help="The largest k. [default: n]")] = None,
    problems: Annotated[
        Path | None, typer.Option(help="A table of gold answers and tags, by problem id.")
    ] = None,
    id_pattern: Annotated[
        str | None,
        typer.Option(help="A regex whose group is the problem's id in a batch's custom_id."),
    ] = None,
    regrade: Annotated[
        bool, typer.Option("--regrade", help="Grade the samples again, with this verifier.")
    ] = False,
    first: Annotated[
        bool, typer.Option("--first", help="Regrade by a response's first answer, not its last.")
    ] = False,
    tolerance: Annotated[
        float | None, typer.Option(help="Regrade, allowing a number this relative error.")
    ] = None,
    allow_expressions: Annotated[
        bool, typer.Option("--allow-expressions", help="Regrade, accepting 2^{10} for 1024.")
    ] = False,
    same_form: Annotated[
        bool, typer.Option("--same-form", help="Regrade, refusing 2/4 for 1/2 and the like.")
    ] = False,
    label: Annotated[
        list[str] | None,
        typer.Option(help="A model's name in tables and figures. Give one for each, in order."),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=NAME",
            help="Name a column of your own layout, as in text=output.message. The roles are "
            "id, problem, text, gold, correct, model, step and more. Give it once for each.",
        ),
    ] = None,
    encoding: EncodingOption = None,
) -> None:
    """Compare pass@k, give the verdict and write report.html."""
    from rl.verdict.report import report_folder

    folder = report_folder(paths, out, problems, is_labelled=bool(label))
    result = api.load(
        *paths,
        margin=margin,
        k=k,
        problems=problems,
        id_pattern=id_pattern,
        regrade=regrade,
        first=first,
        tolerance=tolerance,
        allow_expressions=allow_expressions,
        same_form=same_form,
        labels=label or (),
        columns=dict(each.partition("=")[::2] for each in column or ()),
        encoding=encoding,
    )
    page = result.save(folder)
    show(result, as_json)
    say(f"Report: {page}")
