"""Opens the run folders of a recipe: new ones, or old ones that the recipe can continue."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl.core.console import warn
from rl.core.ranks import on_first_rank
from rl.core.settings import NEW
from rl.core.store.checkpoints import stopped_at
from rl.core.store.evaluations import move_into_stale
from rl.core.store.files import Json, discard, write_json
from rl.core.store.layout import COUNTS, PREPARED, EvalFolder, RunFolder, read_record
from rl.core.store.migration import FORMAT
from rl.core.store.ownership import (
    not_ours,
)
from rl.core.store.records import (
    Changes,
    processor,
    stored_record,
    versions,
)
from rl.core.store.report_files import discard_report_files
from rl.core.types import UserError
from rl.study import resume
from rl.study.plan import Study
from rl.study.recipes.benchmarks import folder_name
from rl.study.recipes.recipe import Recipe
from rl.study.users_files import refuse_foreign_files, refuse_foreign_files_of_suite
from rl.training.grpo.trl_options import obstacle_to
from rl.verdict.readers import counts_file


def _moved(value: Any, old: Path, new: Path) -> Any:
    """Returns `value` with its paths under `old` moved to `new`.

    A stage's recipe holds paths to earlier stages, which move with the study's folder.
    """
    if isinstance(value, dict):
        return {key: _moved(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        return [_moved(each, old, new) for each in value]
    if isinstance(value, str) and value.startswith(f"{old}/"):
        return str(new / Path(value).relative_to(old))
    return value


def keep_stored_splits(studies: Iterable[Study]) -> None:
    """Splits tasks row by row where their folders were begun so, as they must be to resume."""
    for study in studies:
        stored = on_first_rank(stored_record)(study.recipe.folder.record)
        if not stored.get("groups_near_copies", True):
            sources = [source.task for source in study.recipe.sft.data]
            for task in filter(None, [study.recipe.task, *sources]):
                task.split_row_by_row()
        keep_stored_splits(study.members.values())


@dataclass(frozen=True)
class Difference:
    """How a run's product differs from that of the run which its folder holds."""

    keys: Changes = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)


def _stored_recipe(study: Study, record: Json) -> Recipe:
    """Returns the recipe in a stored record, in a form that compares with today's."""
    recipe, keys = study.recipe, record["recipe"]
    # The number of folders between this run and the top of its study, if it has paths to move.
    depth = study.depth or (1 if study.needs else 0)
    if depth:
        old_top = Path(*RunFolder.at(keys["out"]).root.parts[:-depth])
        new_top = Path(*recipe.folder.root.parts[:-depth])
        keys = _moved(keys, old_top, new_top)
    # Through the model, so that keys added since then take their defaults.
    stored = Recipe(**keys)
    # Removing an option that had no effect changes nothing.
    options = {}
    for name, value in stored.train.trl.items():
        if name in recipe.train.trl or not obstacle_to(name, value, stored.train):
            options[name] = value
    return stored.model_copy(update={"train": stored.train.model_copy(update={"trl": options})})


def _refuse_other_layout(recipe: Recipe, stored: Recipe) -> None:
    """Refuses a recipe that would lay its folder out otherwise than the stored one did.

    Arms, stages and seeds decide which subfolders there are, and `trained` what they hold.
    """
    for key in ("arms", "stages", "trained", "checkpoints", "seeds"):
        has_them = bool(getattr(recipe, key))
        if has_them != bool(getattr(stored, key)) and not (key == "seeds" and recipe.arms):
            raise UserError(
                f"{recipe.folder.root} was started {'without' if has_them else 'with'} {key}. "
                "Set out to a new folder."
            )


def _check_earlier(study: Study, run: RunFolder, is_built_on: bool) -> Difference:
    """Refuses a stored run that the study cannot continue, or returns how the two differ."""
    recipe, record = study.recipe, read_record(run.record)
    if record.get("is_suite"):
        raise UserError(f"{run.root} holds only benchmarks. Set out to a new folder.")
    stored = _stored_recipe(study, record)
    if resume.has_work(run):
        _refuse_other_layout(recipe, stored)
    if recipe.trained:
        return Difference()
    keys, inputs = resume.product_changes(recipe, stored, record)
    if resume.has_begun_product(run):
        resume.refuse_stale_product(recipe, keys, inputs, is_built_on)
    return Difference(keys, inputs)


def _checked(study: Study, is_built_on: bool = False) -> Iterator[tuple[Study, Difference]]:
    """Checks the folders of a study and its members, and yields each with its difference."""
    begun = [each for each in study.members.values() if resume.has_work(each.recipe.folder)]
    for name, member in study.members.items():
        yield from _checked(member, any(name in later.needs for later in begun))
    run = study.recipe.folder
    refuse_foreign_files(study)
    if is_built_on and not study.recipe.product.exists():
        raise UserError(
            f"{study.recipe.product} is gone, and later stages were built on it. "
            "Restore it, or delete their folders too."
        )
    if run.record.exists():
        yield study, _check_earlier(study, run, is_built_on)
    else:
        yield study, Difference()


def check_folders(studies: Sequence[Study], suite: Recipe | None) -> list[tuple[Study, Difference]]:
    """Refuses folders that cannot take these studies. Returns each member with its changes.

    `suite` is the recipe of a folder that holds benchmarks and nothing else.
    """
    if suite:
        refuse_foreign_files_of_suite(suite)
        earlier, lone = stored_record(suite.folder.record), EvalFolder(suite.folder.root).record
        if lone.exists() or (earlier and not earlier.get("is_suite")):
            raise UserError(f"{suite.out} was started without benchmarks. Set out to a new folder.")
    checked: list[tuple[Study, Difference]] = []
    for study in studies:
        checked.extend(_checked(study))
    return checked


def _record(recipe: Recipe) -> dict[str, Any]:
    """Returns `run.json` with today's recipe. It keeps the versions that the run began with."""
    first = {"format": FORMAT, "versions": versions(), "hardware": processor()}
    benchmarks = {label: folder_name(label) for label in recipe.benchmarks}
    now: dict[str, Any] = {"recipe": recipe.model_dump(mode="json"), "benchmarks": benchmarks}
    now["groups_near_copies"] = recipe.task.groups_near_copies
    stored = stored_record(recipe.folder.record)
    stored.pop("choice", None)  # of a checkpoint, which each command makes anew
    return first | stored | now


def _clear_the_way(recipe: Recipe, difference: Difference) -> None:
    """Deals with the stored work that a change which was not refused has made stale."""
    run = recipe.folder
    if resume.has_begun_product(run):
        if difference.inputs and not recipe.product.exists():
            aside = move_into_stale(run.root, "training", run.record, run.work)
            warn(
                f"The code of {' and '.join(difference.inputs)} has changed, so training starts "
                f"again. The earlier steps are moved to {aside}."
            )
        elif "train.stop_without_gradient" in difference.keys and (stop := stopped_at(run)):
            _reopen_training(run, stop)
        elif "train.steps" in difference.keys:
            _reopen_training(run, difference.keys["train.steps"][0])
    elif difference.keys or difference.inputs:
        prepared = [run.root / name for name in PREPARED if (run.root / name).is_file()]
        is_training_alone = all(key.startswith("train.") for key in difference.keys)
        if prepared and (difference.inputs or not is_training_alone) and not not_ours(prepared):
            aside = move_into_stale(run.root, "data", run.record, prepared)
            warn(f"What was prepared for training is out of date, and is moved to {aside}.")
        if recipe.model == NEW:
            discard(run.start)


def _open(study: Study, difference: Difference) -> None:
    """Sets stale work aside, and writes the record of one study or member."""
    recipe, run = study.recipe, study.recipe.folder
    _clear_the_way(recipe, difference)
    record = _record(recipe)
    if study.members:
        reported = [name for name, member in study.members.items() if member.compared]
        record |= {"members": reported, "members_are": study.members_are}
    else:
        record.pop("members", None)  # a comparison may go from several models to one
    own = {"": study}  # the empty name stands for this folder itself
    if study.members_are == "stages":
        own.update(study.members)
    reward_models = []
    for name, each in own.items():
        if not each.members and each.recipe.makes == "reward model":
            reward_models.append(name)
    record["reward_models"] = reward_models
    record["compares"] = bool(study.compared)
    write_json(run.record, record)


@on_first_rank
def open_folders(studies: Sequence[Study], suite: Recipe | None = None) -> None:
    """Makes the folders of these studies ready for work.

    All are checked before any is changed, so that a refusal leaves them as they were.
    """
    for member, difference in check_folders(studies, suite):
        _open(member, difference)
    if suite:
        write_json(suite.folder.record, _record(suite) | {"is_suite": True, "compares": False})


def _reopen_training(run: RunFolder, steps: int) -> None:
    """Prepares a run that ended at `steps` to train for longer.

    The model that was final is now a snapshot on the way, and so is its evaluation.
    """
    if run.eval("trained").root.exists():
        run.eval("trained").root.rename(run.eval(f"step-{steps}").root)
    discard_report_files(run)
    if counts_file.is_ours(run.root / COUNTS):
        discard(run.root / COUNTS)
    if run.model.exists():
        run.snapshot(steps).parent.mkdir(exist_ok=True)
        run.model.rename(run.snapshot(steps))
