"""The commands. Each imports what it needs when it runs, so `--help` and refusals are quick."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from rl.cli.answering import serve, solve
from rl.cli.compare import RecipeOption, split_models
from rl.cli.doctor.command import doctor
from rl.cli.launch.command import launch
from rl.cli.report import EncodingOption, report, show
from rl.core import ranks
from rl.core.console import results_only_on_stdout, say, say_on_any_rank
from rl.core.faults import RESUME, Stopped, exit_after, explain_fault, stop_on_signals
from rl.core.types import UserError
from rl.sampling.engine.memory import own_the_process
from rl.study import api

app = typer.Typer(
    help="Train a model with GRPO, and find out whether RL reweighted or expanded it.",
    epilog="Start with `rlvr run quickstart`, or `rlvr compare BASE TRAINED task.path=FILE`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

TAKES_KEYS = {"ignore_unknown_options": True}  # so that `--out` is answered with `out=`
RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A YAML file, or a name from `rlvr recipes`.")
]
OverrideWords = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the recipe, such as train.steps=50."),
]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"rlvr-lab {version('rlvr-lab')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


@contextmanager
def _working() -> Iterator[None]:
    """Around a call of the Python API. Only rank 0 goes on from here, to give the result."""
    with results_only_on_stdout():
        yield
        ranks.leave()
    if ranks.RANK:
        raise typer.Exit


@app.command(context_settings=TAKES_KEYS)
def run(recipe: RecipeName, overrides: OverrideWords = None) -> None:
    """Train a model, and compare its pass@k with its base's. The same command again resumes."""
    with _working():
        result = api.run(recipe, overrides)
    show(result)


@app.command(context_settings=TAKES_KEYS)
def compare(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="BASE TRAINED [MORE]... [KEY=VALUE]...",
            help="Hub names, or folders of models, LoRA adapters, checkpoints or runs. Then the "
            "problems, as task.path=FILE or benchmarks=math-suite.",
        ),
    ],
    recipe: RecipeOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print report.json.")] = False,
) -> None:
    """Compare finished models by pass@k, each at its best prompt. The same command resumes."""
    (base, *trained), overrides = split_models(words)
    with _working():
        result = api.compare(base, trained, overrides, recipe=recipe)
    show(result, as_json)


@app.command(context_settings=TAKES_KEYS)
def train(recipe: RecipeName, overrides: OverrideWords = None) -> None:
    """Train with no evaluation, and print each trained model's folder."""
    with _working():
        _, products = api.train_all(recipe, overrides)
    for path in products:
        print(path)


@app.command("eval", context_settings=TAKES_KEYS)
def evaluate(
    words: Annotated[
        list[str],
        typer.Argument(metavar="[RECIPE] [KEY=VALUE]...", help="At least a model and a task."),
    ],
) -> None:
    """Sample and grade one model, into OUT/samples.jsonl."""
    from rl.study.recipes.load import split_words

    with _working():
        result = api.evaluate(*split_words(words))
    show(result)


app.command()(report)


@app.command()
def grade(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table with the columns gold and response.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print a line for each row.")] = False,
    first: Annotated[
        bool, typer.Option("--first", help="Take a response's first answer, not its last.")
    ] = False,
    tolerance: Annotated[float, typer.Option(help="The relative error a number may have.")] = 0.0,
    allow_expressions: Annotated[
        bool, typer.Option("--allow-expressions", help="Accept 2^{10} for 1024.")
    ] = False,
    same_form: Annotated[
        bool,
        typer.Option("--same-form", help="Refuse 2/4 for 1/2, or a product for its expansion."),
    ] = False,
    encoding: EncodingOption = None,
) -> None:
    """Grade responses against their gold answers."""
    from rl.cli.grade import grade_file

    grade_file(
        file,
        as_json=as_json,
        first=first,
        tolerance=tolerance,
        allow_expressions=allow_expressions,
        same_form=same_form,
        encoding=encoding,
    )


@app.command()
def recipes(
    name: Annotated[str | None, typer.Argument(help="Print this recipe, to copy and edit.")] = None,
) -> None:
    """List the shipped recipes."""
    from rl.study.recipes.load import find_recipe, shipped_recipes

    if name:
        print(find_recipe(name).read_text(encoding="utf-8"), end="")
        return
    shipped = shipped_recipes()
    for title, path in shipped.items():
        summary = path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        print(f"{title:<{max(map(len, shipped))}}  {summary}")


app.command()(solve)
app.command()(serve)
app.command()(launch)
app.command()(doctor)


def _fail(message: str, status: int) -> NoReturn:
    say_on_any_rank(message, "red")
    sys.exit(status)


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    own_the_process()
    stop_on_signals()
    try:
        app(prog_name="rlvr")
    except Stopped as stop:
        say(f"Stopped. {RESUME}")
        exit_after(stop)
    except ranks.SharedError:
        sys.exit(2)
    except UserError as error:
        _fail(f"Error: {error}", 2)
    except Exception as error:
        if message := explain_fault(error):
            _fail(f"Error: {message}", 1)
        raise
