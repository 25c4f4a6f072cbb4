"""Finds the checkpoints that TRL and verl leave in their output folders."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from rl.core.console import warn
from rl.core.store.adapter_folders import VERL_ADAPTER
from rl.core.store.digests import weight_files, weights_digest
from rl.core.store.files import read_json
from rl.core.store.model_files import check_model_files
from rl.core.types import UserError

CHECKPOINT = re.compile(r"(?:checkpoint-|global_step_)([0-9]+)")
# Each trainer writes its file once the rest of a checkpoint is on disk.
TRL_STATE, VERL_LATEST = "trainer_state.json", "latest_checkpointed_iteration.txt"
VERL_SHARDS = {"fsdp": "model_world_size_*.pt", "megatron": "dist_ckpt"}  # by backend


def _steps_in(folder: Path) -> dict[int, Path]:
    steps: dict[int, Path] = {}
    for path in sorted(folder.iterdir()):
        named = CHECKPOINT.fullmatch(path.name)
        if named and path.is_dir() and steps.setdefault(int(named[1]), path) != path:
            raise UserError(
                f"{steps[int(named[1])]} and {path} are of one step. Move one of them out."
            )
    return steps


def place_of(model: Path) -> tuple[Path, int] | None:
    """Returns the trainer's folder and the step of a checkpoint, or of a folder within one."""
    for path in (model, *model.parents):
        if named := CHECKPOINT.fullmatch(path.name):
            return path.parent, int(named[1])
    return None


def series_in(models: Sequence[str]) -> tuple[Path, dict[int, Path]] | None:
    """Returns a trainer's folder and its checkpoints by step, if that is what `models` name.

    They may name the folder, or several of its checkpoints, as a shell's glob does.
    """
    paths = [Path(model).expanduser() for model in models]
    if not all(map(os.path.isdir, paths)):
        return None
    if len(paths) == 1:
        steps = _steps_in(paths[0])
        return (paths[0], steps) if steps else None
    folders, steps = set(), {}
    for path in paths:
        place = place_of(path)
        if not place:
            return None
        folders.add(place[0])
        steps[place[1]] = path
    return (folders.pop(), steps) if len(folders) == 1 and len(steps) == len(paths) else None


def _actor(checkpoint: Path) -> Path:
    if checkpoint.name == "huggingface":
        return checkpoint.parent
    return checkpoint / "actor" if (checkpoint / "actor").is_dir() else checkpoint


def _model_in(checkpoint: Path) -> Path | None:
    actor = _actor(checkpoint)
    for folder in (checkpoint, actor / "huggingface", actor / VERL_ADAPTER):
        if folder.is_dir() and weight_files(str(folder)):
            return folder
    return None


def _is_being_written(folder: Path, step: int) -> bool:
    """Returns whether the trainer has marked earlier checkpoints as whole, and not this one."""
    if (folder / VERL_LATEST).is_file():
        latest = (folder / VERL_LATEST).read_bytes().strip()
        return latest.isdigit() and step > int(latest)
    steps = _steps_in(folder)
    whole = [each for each, path in steps.items() if (path / TRL_STATE).is_file()]
    return bool(whole) and step == max(steps) and step not in whole


def _refuse_shards(checkpoints: Sequence[Path]) -> None:
    """Refuses checkpoints that verl left as shards, with one command that merges them all."""
    for backend, pattern in VERL_SHARDS.items():
        actors = [_actor(each) for each in checkpoints if any(_actor(each).glob(pattern))]
        if actors:
            raise UserError(
                f"{actors[0]} holds verl's shards, and no whole model. Merge each such checkpoint "
                f"first: for actor in {shlex.join(map(str, actors))}; do python -m "
                f'verl.model_merger merge --backend {backend} --local_dir "$actor" '
                '--target_dir "$actor/huggingface"; done'
            )


def _why_unusable(model: Path | None) -> str | None:
    if not model:
        return "holds no weights"
    try:
        check_model_files(str(model))
    except UserError:
        return "has a file that is cut short or damaged"
    return None


def _saved_at(model: str) -> float:
    return max(path.stat().st_mtime for path in weight_files(model))


def _final_model(folder: Path, models: Mapping[int, str]) -> dict[int, str]:
    """Returns the model in TRL's folder itself by its step, unless a checkpoint stands for it."""
    last = max(models)
    if not weight_files(str(folder)):
        return {}
    own, of_last = folder / TRL_STATE, Path(models[last], TRL_STATE)
    step = None
    if own.is_file():
        step = read_json(own).get("global_step")
    elif of_last.is_file():
        step = read_json(of_last).get("max_steps")
    if isinstance(step, int) and step <= last:
        return {}
    if weights_digest(str(folder)) in map(weights_digest, reversed(list(models.values()))):
        return {}
    # A training that is resumed or repeated in this folder leaves the earlier final model there.
    is_later = own.is_file() or _saved_at(str(folder)) >= _saved_at(models[last])
    if isinstance(step, int) and is_later:
        return {step: str(folder)}
    warn(
        f"The model in {folder} itself is left out, as its step is not known. "
        f"To add it, move its files to {folder / 'checkpoint-STEP'}."
    )
    return {}


def whole_checkpoints(folder: Path, steps: Mapping[int, Path]) -> dict[int, str]:
    """Returns the models of these checkpoints by step, in order. It warns of any that it skips."""
    models, left_out, bare = {}, [], []
    for step, checkpoint in sorted(steps.items()):
        if not step:
            left_out.append(f"{checkpoint} is of step 0, which is the base's")
            continue
        if _is_being_written(folder, step):
            left_out.append(f"{checkpoint} is half-written")
            continue
        model = _model_in(checkpoint)
        if not model:
            bare.append(checkpoint)
        if why := _why_unusable(model):
            left_out.append(f"{checkpoint} {why}")
        else:
            models[step] = str(model)
    _refuse_shards(bare)
    if not models:
        raise UserError(
            f"{folder} has no whole checkpoint: {left_out[-1]}. Wait for the trainer to save one."
        )
    for why in left_out:
        warn(f"{why}, and is left out.")
    is_all = steps.keys() == _steps_in(folder).keys()
    return models | _final_model(folder, models) if is_all else models
