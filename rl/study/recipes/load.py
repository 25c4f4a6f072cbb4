"""From a recipe's name and KEY=VALUE overrides to a valid `Recipe`."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from rl.core.console import warn
from rl.core.schema import as_list, explain, suggest
from rl.core.settings import SHIPPED
from rl.core.store.layout import RunFolder
from rl.core.store.migration import REMOVED_KEYS, without_removed_keys
from rl.core.store.records import stored_record, truncation_rule
from rl.core.types import UserError
from rl.study.recipes.benchmarks import as_changes, as_suite
from rl.study.recipes.limits import check_counts
from rl.study.recipes.overrides import with_command_line
from rl.study.recipes.recipe import Recipe
from rl.study.recipes.yaml_loader import MAX_CHARACTERS, SizeCounter, parse_yaml
from rl.tasks.tables import read_text
from rl.training.other_trainers import our_key

TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".gz", ".arrow")


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}


def find_recipe(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = shipped_recipes()
    if name in shipped:
        return shipped[name]
    record = RunFolder.at(name).record
    if record.is_file():
        raise UserError(
            f"{name} is a run, and no recipe. To resume it, repeat its command, whose keys are in "
            f"{record}. To use its model, write model={shlex.quote(name)}."
        )
    if Path(name).is_dir():
        raise UserError(
            f"{name} is a folder, and no recipe. If it holds a model, write "
            f"model={shlex.quote(name)}."
        )
    raise UserError(f"{name} is neither a file nor a shipped recipe. {suggest(name, shipped)}")


def _read(path: Path) -> dict[str, Any]:
    """Returns the keys in a recipe's file, without those that are null."""
    if path.stat().st_size > MAX_CHARACTERS:
        raise UserError(
            f"{path} is larger than a recipe's limit of {MAX_CHARACTERS:,} bytes. "
            "Problems go in a file of their own, which task.path names."
        )
    # Recipes copied from a web page, and so indented with no-break spaces, have to keep opening.
    text = re.sub(r"(?m)^[ \xa0]+|(?<=:)\xa0", lambda gap: " " * len(gap[0]), read_text(path))
    try:
        keys = parse_yaml(text, SizeCounter(str(path)))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(
            f"{path}{line}: {error.problem}. A recipe is YAML: `key: value`, indented with spaces."
        ) from None
    except yaml.reader.ReaderError as error:
        number = text.count("\n", 0, error.position) + 1
        raise UserError(f"{path}, line {number} has a control character. Remove it.") from None
    if not isinstance(keys, dict):
        raise UserError(f"{path} should hold `key: value` lines, such as `model: ...`.")
    return {key: value for key, value in keys.items() if value is not None}


def _parse_value(key: str, text: str, size: SizeCounter) -> Any:
    """Returns the value that `KEY=text` gives on the command line.

    Lists, mappings and quoted text are YAML. The rest stays text, for its key to convert.
    """
    size.add((key,))
    if text == "null":
        return None
    if not text.startswith(("[", "{", '"', "'")):
        return text
    try:
        value = parse_yaml(text, size, (key,))
    except yaml.YAMLError:
        return text
    is_placeholder = isinstance(value, dict) and None in value.values()
    return text if is_placeholder else value


def split_words(words: Sequence[str]) -> tuple[str | None, Sequence[str]]:
    """Splits `[RECIPE] [KEY=VALUE ...]` into the recipe and the overrides."""
    if words and ("=" not in words[0] or os.path.isfile(words[0])):  # noqa: PTH113 (never raises)
        return words[0], words[1:]
    return None, words


def _model_in(name: str) -> str:
    """Returns the finished model of a run's folder, and any other name as it is."""
    run = RunFolder.at(name)
    if not os.path.isfile(run.record):  # noqa: PTH113 (never raises)
        return name
    model = run.final_model()
    if not model:
        raise UserError(
            f"model is {name}, a run with no one finished model. "
            "Finish it, or name the folder of one of its arms or seeds."
        )
    return str(model)


def _with_models_of_runs(recipe: Recipe) -> Recipe:
    trained = {"trained": tuple(map(_model_in, recipe.trained))} if recipe.trained else {}
    return recipe.model_copy(update={"model": _model_in(recipe.model), **trained})


def _with_a_task(keys: dict[str, Any], trains: bool) -> dict[str, Any]:
    """Returns the keys, with the first benchmark as the task of an evaluation that has none."""
    suite = as_suite(keys.get("benchmarks"))
    first = next(iter(suite.values()), None) if isinstance(suite, dict) else None
    is_lacking = "task" not in keys and (keys.get("trained") or not trains)
    if is_lacking and isinstance(first, dict) and first:
        return keys | {"task": as_changes(first)["task"]}
    return keys


def _grades_truncated(keys: Any) -> bool:
    """Returns whether `sampling.truncated=graded` is set anywhere, even in one stage or arm."""
    if not isinstance(keys, dict):
        return False
    for key, value in keys.items():
        if (str(key).endswith("truncated") and value == "graded") or _grades_truncated(value):
            return True
    return False


def _refuse_grading_truncated(recipe: Recipe) -> None:
    """Refuses the rule `graded`, except for a folder that was begun with it."""
    if not _grades_truncated(recipe.model_dump()):
        return
    folder = recipe.folder
    if truncation_rule(folder.root) == "graded" or _grades_truncated(stored_record(folder.record)):
        return
    raise UserError(
        "sampling.truncated is graded, which only a folder that was begun with that rule may "
        f"keep, and {folder.root} was not. Remove the key. A response that is cut off before it "
        "marks an answer is then wrong, so raise sampling.max_tokens if many are."
    )


def _with_rule_of_folder(recipe: Recipe) -> Recipe:
    """Returns the recipe with its folder's rule for responses that are cut off.

    A folder keeps the rule that it was started with, so that the same command resumes it.
    """
    if "truncated" in recipe.sampling.model_fields_set:
        return recipe
    rule = truncation_rule(recipe.folder.root)
    if rule in (None, recipe.sampling.truncated):
        return recipe
    sampling = recipe.sampling.model_copy(update={"truncated": rule})
    return recipe.model_copy(update={"sampling": sampling})


def _refuse_misplaced(word: str) -> None:
    if word.startswith("-"):
        key, _, value = word.lstrip("-").partition("=")
        raise UserError(f"There is no option {word}. Write a key as {key}={value or 'VALUE'}.")
    if word.lower().endswith(TABLES) and "=" not in word:
        raise UserError(
            f"{word} looks like a table of problems. Give it after a recipe, in one word: "
            f"my-problems {shlex.quote(f'task.path={word}')}"
        )


def _refuse_split_path(words: Sequence[str]) -> None:
    """Refuses a path that the shell has split at a space, as in `task.path=My Math.xlsx`."""
    rest = list(takewhile(lambda word: "=" not in word, words[1:]))
    whole = " ".join([words[0], *rest])
    if rest and os.path.exists(whole.partition("=")[2]):  # noqa: PTH110 (never raises)
        raise UserError(f"A path with a space needs quotes. Write {shlex.quote(whole)}.")


def _without_stale_labels(keys: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys without `report.labels`, if the command line names other models.

    A recipe's labels name its own models, and would misname those that replace them.
    """
    replaced = (key for key in ("model", "trained") if key in keys and key in typed)
    if any(as_list(keys[key]) != as_list(typed[key]) for key in replaced):
        report = keys.get("report")
        if isinstance(report, dict):
            return {**keys, "report": {k: v for k, v in report.items() if k != "labels"}}
    return dict(keys)


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    values, size = {}, SizeCounter("The command line")
    for at, word in enumerate(words):
        _refuse_split_path(words[at:])
        _refuse_misplaced(word)
        key, equals, text = word.partition("=")
        if not (key and equals):
            raise UserError(
                f"Cannot read {word!r}. Write KEY=VALUE with no spaces around the =, such as "
                "train.steps=100. Put a value in quotes if it has a space."
            )
        values[key] = _parse_value(key, text, size)
    return values


def load_recipe(
    source: str | Mapping[str, Any] | None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    out_suffix: str = "",
    defaults: Mapping[str, Any] | None = None,
    trains: bool = True,
) -> Recipe:
    """Returns the valid recipe in `source`: a shipped name, a file or the keys themselves."""
    if isinstance(source, str):
        _refuse_misplaced(source)
    values = overrides if isinstance(overrides, Mapping) else parse_overrides(overrides)
    path = find_recipe(source) if source and isinstance(source, str) else None
    given: Mapping[str, Any] = {}
    if isinstance(source, Mapping):
        given = source
    elif path:
        given = _read(path)
    keys = _without_stale_labels({**(defaults or {}), **given}, values)
    if path:
        name = f"{path.stem}{out_suffix}"
    elif given:
        name = f"run{out_suffix}"
    else:
        name = "eval"
    keys.setdefault("out", f"runs/{name}")

    def origin_of(key: str) -> str:
        if not path:
            return "The recipe" if given else "The command line"
        typed = any(f"{k}.".startswith(f"{key}.") or key.startswith(f"{k}.") for k in values)
        return f"{path}, as overridden" if typed else str(path)

    keys, removed = without_removed_keys(with_command_line(keys, values))
    for key in removed:
        warn(f"{key} is no longer a recipe key, and has no effect. {REMOVED_KEYS[key]}")
    try:
        recipe = Recipe.model_validate(_with_a_task(keys, trains))
    except ValidationError as error:
        raise UserError(explain(error, origin_of, our_key)) from None
    check_counts(recipe, origin_of)
    _refuse_grading_truncated(recipe)
    return _with_models_of_runs(_with_rule_of_folder(recipe))
