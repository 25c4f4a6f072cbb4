"""The Python API, which the command line calls too. docs/python.md is its manual.

Each function imports what it needs when it is called, so that `import rl` is quick.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rl.core.plugins import plugins_in_memory
from rl.core.ranks import on_first_rank
from rl.core.types import UserError
from rl.study.in_memory import is_model, stand_in, with_copies
from rl.study.result import Result

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from rl.core.tracking import Tracker
    from rl.study.plan import Study
    from rl.study.recipes.recipe import Recipe

PathLike = str | os.PathLike[str]
RecipeLike = PathLike | Mapping[str, Any] | None
Overrides = Mapping[str, Any] | Sequence[str] | None
Rows = Iterable[Mapping[str, Any]]  # or a data frame
Model: TypeAlias = "PathLike | PreTrainedModel"  # one in memory may have a LoRA adapter


def _model_key(keys: RecipeLike | Overrides) -> Any:
    return keys.get("model") if isinstance(keys, Mapping) else None


def _words(overrides: Sequence[str] | None) -> Sequence[str]:
    """Returns overrides of the form KEY=VALUE as a list, after refusing anything else."""
    if overrides is None:
        return []
    words = [overrides] if isinstance(overrides, str) else overrides
    if not (isinstance(words, Sequence) and all(isinstance(word, str) for word in words)):
        raise UserError(
            f"The overrides are of type {type(overrides).__name__}, and hold no recipe keys. Give "
            'a dict, such as {"eval.samples": 16}. Problems go under the key "task".'
        )
    return words


@contextmanager
def loaded(
    recipe: RecipeLike,
    overrides: Overrides,
    out: PathLike | None,
    out_suffix: str = "",
    models: Sequence[PathLike] = (),
) -> Iterator[tuple["Recipe", Mapping[str, Any]]]:
    """Yields the recipe and its overrides for one call. `models` are those to compare."""
    from unittest.mock import patch

    from rl.study.recipes.load import load_recipe, parse_overrides
    from rl.study.recipes.objects import as_recipe_keys, merging_sections

    if is_model(_model_key(recipe)) or is_model(_model_key(overrides)):
        raise UserError(
            "The key model takes a name or a folder. Give a model in memory to rl.evaluate, "
            "rl.compare or rl.GRPOTrainer."
        )
    # Trainers leave settings in the environment, which belongs to the calling program.
    with plugins_in_memory() as add, patch.dict(os.environ):
        if isinstance(overrides, Mapping):
            changes = as_recipe_keys(merging_sections(overrides), add)
        else:
            changes = parse_overrides(_words(overrides))
        if out:
            changes["out"] = os.fspath(out)
        given = as_recipe_keys(recipe, add)
        if models:
            from rl.study.comparison import load_comparison

            yield load_comparison([os.fspath(m) for m in models], given, changes), changes
        else:
            yield load_recipe(given, changes, out_suffix, trains=not out_suffix), changes


def conclude(folder: Path, tracker: "Tracker", labels: Sequence[str] = ()) -> Result:
    """Writes the report of a finished folder, and returns its result."""
    from rl.core.console import say

    result = Result([folder], labels=labels)

    @on_first_rank
    def write() -> None:
        say(f"Report: {result.save(folder)}")
        tracker.report()

    write()
    return result


def _run(study: "Study") -> Result:
    from rl.core.tracking import tracking
    from rl.study.model_card import write_model_cards
    from rl.study.run import run_study

    with tracking(study.recipe, study.runs, study.arms_and_seeds) as tracker:
        folder = run_study(study, tracker).root
        if study.has_report:
            result = conclude(folder, tracker)
            write_model_cards(study)
            return result
    return Result([], products=[each.product for each in study.runs])


def run(recipe: RecipeLike, overrides: Overrides = None, *, out: PathLike | None = None) -> Result:
    """Evaluate the base, train, evaluate again, and write the report. A second call resumes.

    `recipe` is a shipped name, a path or a dict. `overrides` maps dotted keys to values.
    """
    with loaded(recipe, overrides, out) as (settings, _):
        from rl.study.comparison import with_models_checked
        from rl.study.plan import plan
        from rl.study.unused_keys import warn_of_unused_keys

        study = plan(with_models_checked(settings))
        warn_of_unused_keys(study)
        return _run(study)


def compare(
    base: Model,
    trained: "Model | Sequence[Model]",
    overrides: Overrides = None,
    *,
    out: PathLike | None = None,
    recipe: RecipeLike = None,
    tokenizer: Any = None,
) -> Result:
    """Compare finished models, with all the evidence that a run gets. A second call resumes.

    Each is a hub name, or the folder of a model, a LoRA adapter, a checkpoint or a run. Or
    it is in memory, and then takes `tokenizer`, or else that of the name it was loaded from.
    """
    are_several = isinstance(trained, Iterable) and not isinstance(trained, str)
    others: Any = trained if are_several and not is_model(trained) else [trained]
    models, in_memory = [base, *others], {}
    for at, model in enumerate(models):
        if is_model(model):
            name = "base" if not at else "trained" if len(models) == 2 else f"trained-{at}"
            in_memory[name], models[at] = model, stand_in(name)
        elif not isinstance(model, str | os.PathLike):
            raise UserError(f"A {type(model).__name__} is no model. Give a model, name or folder.")
    with loaded(recipe, overrides, out, models=models) as (settings, changes):
        from rl.study.comparison import with_models_checked
        from rl.study.plan import plan
        from rl.study.unused_keys import warn_of_unused_overrides

        warn_of_unused_overrides(settings, changes)
        with with_copies(settings, in_memory, tokenizer) as settings:
            return _run(plan(with_models_checked(settings)))


def train_all(
    recipe: RecipeLike, overrides: Overrides, out: PathLike | None = None
) -> tuple[Path, list[Path]]:
    """Train, and return what `train` returns with every model and data set that was made."""
    with loaded(recipe, overrides, out) as (settings, _):
        from rl.core.tracking import tracking
        from rl.study.model_card import write_model_cards
        from rl.study.plan import plan
        from rl.study.run import train_study
        from rl.study.unused_keys import warn_of_unused_keys

        study = plan(settings)
        warn_of_unused_keys(study)
        with tracking(settings, study.runs, study.arms_and_seeds) as tracker:
            folder = train_study(study, tracker)
        write_model_cards(study)
        products = [each.product for each in study.runs if each.makes != "evaluation"]
        return folder.final_model() or folder.root, products


def train(recipe: RecipeLike, overrides: Overrides = None, *, out: PathLike | None = None) -> Path:
    """Train with no evaluation. Returns the model's folder, or with arms or seeds the study's."""
    return train_all(recipe, overrides, out)[0]


def evaluate(
    recipe: "RecipeLike | PreTrainedModel",
    overrides: Overrides = None,
    *,
    out: PathLike | None = None,
    tokenizer: Any = None,
) -> Result:
    """Sample and grade one model. Its `Result` has no verdict.

    A model in memory takes the place of the recipe, or is the `model` of a dict of keys.
    """
    keys: Any = {"model": recipe} if is_model(recipe) else recipe
    in_memory = {}
    if is_model(_model_key(keys)):
        in_memory["base"], keys = keys["model"], {**keys, "model": stand_in("base")}
    if isinstance(overrides, Mapping) and is_model(overrides.get("model")):
        in_memory["base"], overrides = overrides["model"], {**overrides, "model": stand_in("base")}
    with loaded(keys, overrides, out, "-eval") as (settings, changes):
        from rl.core.tracking import tracking
        from rl.study.run import eval_benchmarks, eval_recipe
        from rl.study.unused_keys import warn_of_unused_overrides

        # The recipe may be one of a comparison, and name more models than this one.
        labels = settings.report.labels[:1]
        settings = settings.model_copy(update={"trained": ()})
        warn_of_unused_overrides(settings, changes)
        evaluated = eval_benchmarks if settings.benchmarks else eval_recipe
        with with_copies(settings, in_memory, tokenizer) as settings, tracking(settings) as tracker:
            return conclude(evaluated(settings, tracker).root, tracker, labels)


def load(
    *paths: PathLike | Rows,
    margin: float | None = None,
    k: int | None = None,
    problems: PathLike | Rows | None = None,
    id_pattern: str | None = None,
    regrade: bool = False,
    first: bool = False,
    tolerance: float | None = None,
    allow_expressions: bool = False,
    same_form: bool = False,
    labels: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Result:
    """Read a run, a table of counts, or samples with the base's first. It writes nothing.

    Rows or a data frame can take the place of a file. The options are those of `rlvr report`.
    """
    from rl.study import registry  # noqa: F401 (it adds to the readers and to the report)
    from rl.verdict.readers.in_memory import as_rows
    from rl.verdict.report import ReadOptions, build_report

    tables = {}

    def path_of(source: PathLike | Rows, name: str) -> Path:
        if isinstance(source, str | os.PathLike):
            return Path(source).expanduser()
        tables[Path(name)] = as_rows(source, name)
        return Path(name)

    given = [path_of(each, f"<table {number}>") for number, each in enumerate(paths, 1)]
    table = None if problems is None else path_of(problems, "<problems>")
    options = ReadOptions(
        regrade=regrade,
        problems=table,
        id_pattern=id_pattern,
        first=first,
        tolerance=tolerance,
        allow_expressions=allow_expressions,
        same_form=same_form,
        columns=columns or {},
        encoding=encoding,
        in_memory=tables,
    )
    return Result(given, build_report(given, margin=margin, k=k, options=options, labels=labels))


def pass_at_k(n: Any, c: Any, k: Any) -> Any:
    """The unbiased estimate 1 - C(n-c, k) / C(n, k), from n samples of which c are correct.

    Numbers give a number. Arrays broadcast, and give an array.
    """
    import numpy as np
    from scipy.stats import hypergeom

    n, c, k = np.broadcast_arrays(*(np.asarray(each, dtype=float) for each in (n, c, k)))
    is_whole = all((each == each.round()).all() for each in (n, c, k))
    in_range = ((c >= 0) & (c <= n) & (k >= 1) & (k <= n)).all()
    if not (is_whole and np.isfinite(n).all() and in_range):
        raise UserError("pass_at_k(n, c, k) needs whole numbers with 0 <= c <= n and 1 <= k <= n.")
    chance = hypergeom.sf(0, n, c, k)  # that k draws without replacement hold a correct one
    return chance if n.ndim else float(chance)
