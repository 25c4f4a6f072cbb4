"""How the model is split over ranks: DDP, or one of DeepSpeed's ZeRO stages.

Its checks come before any model loads, and so torch is imported late.
"""

import os
from importlib.util import find_spec
from typing import Any

from rl.core.extras import how_to_install
from rl.core.ranks import LAUNCHED, WORLD, join
from rl.core.settings import SHIPPED
from rl.core.types import UserError
from rl.training.settings import Train


def uses_deepspeed(train: Train) -> bool:
    """Without a launcher there is nothing to shard over, so a cluster's recipe runs on a laptop."""
    return LAUNCHED and train.sharding != "ddp"


def check_whole_groups(train: Train) -> None:
    if spare := -train.prompts % WORLD:
        raise UserError(
            f"On the stock path, train.prompts ({train.prompts}) must be a multiple of the "
            f"{WORLD} ranks. Set it to {train.prompts + spare}."
        )


def check_launch(train: Train) -> None:
    if uses_deepspeed(train) and not find_spec("deepspeed"):
        raise UserError(
            f"train.sharding is {train.sharding}, which needs DeepSpeed. "
            f"{how_to_install('deepspeed')}, or set train.sharding=ddp."
        )


def checkpoint_layout(train: Train) -> str:
    """Only a launch with the same layout can resume from a checkpoint."""
    return f"as {train.sharding} on {WORLD} ranks" if uses_deepspeed(train) else "unsharded"


def start_deepspeed(train: Train) -> str | None:
    """The path of DeepSpeed's config, if this run uses it."""
    if not uses_deepspeed(train):
        return None
    import torch

    on_gpu = torch.cuda.is_available()
    if not on_gpu:
        os.environ["DS_ACCELERATOR"] = "cpu"
    import deepspeed

    # Or it spends a minute compiling a shared-memory transport that gloo makes needless.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    join()
    deepspeed.init_distributed("nccl" if on_gpu else "gloo", auto_mpi_discovery=False)
    return str(SHIPPED / "deepspeed" / f"{train.sharding}.json")


def finish_deepspeed(trainer: Any) -> None:
    """Undo what DeepSpeed has set up in this process. `trainer` is None if none was built."""
    from transformers.integrations.deepspeed import unset_hf_deepspeed_config

    # The hooks of an engine keep its weights and its optimiser alive until it is destroyed.
    for name in ("model_wrapped", "ref_model"):
        if destroy := getattr(getattr(trainer, name, None), "destroy", None):
            destroy()
    # While its config is set, transformers would shard every model that is loaded later.
    unset_hf_deepspeed_config()
    os.environ.pop("ACCELERATE_USE_DEEPSPEED", None)
