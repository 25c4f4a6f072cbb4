"""Made the folders in `kinds-4/` from its recipes, with the code of release 0.3.0.

It is a record, and the stored folders are never made again. To repeat it elsewhere, put that
release on PYTHONPATH, and run this file in a folder with the recipes.
"""

import multiprocessing
import os
import shutil
import signal
from importlib.metadata import version
from itertools import count
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_post_hook

import rl
import rl.training.grpo.stage  # imported once here, and not by each job
from rl.core.store import records

MODELS = {"early": "base", "middle": "trainer/checkpoint-60", "late": "trainer/checkpoint-120"}


def released_version(library):
    """The folders were made before the release had its number."""
    return "0.3.0" if library == "rlvr-lab" else version(library)


def finished_folders():
    rl.train("models.yaml", out="models")
    for stage, name in MODELS.items():
        shutil.copytree(f"models/{stage}/model", name)
    shutil.rmtree("models")
    rl.run("whole.yaml", out="whole")
    rl.compare("base", "trainer", recipe="steps.yaml", out="steps")


def killed_in_training():
    steps = count(1)

    def die_in_the_fourth_step(*_):
        if next(steps) == 4:
            os.kill(os.getpid(), signal.SIGKILL)

    register_optimizer_step_post_hook(die_in_the_fourth_step)
    rl.run("killed.yaml", out="killed")


def main():
    records.version = released_version
    for job, ending in {finished_folders: 0, killed_in_training: -signal.SIGKILL}.items():
        process = multiprocessing.get_context("fork").Process(target=job)
        process.start()
        process.join()
        assert process.exitcode == ending, job.__name__
    shutil.rmtree("whole/checkpoints")
    for not_kept in ("*.html", "*.png", "*.svg", "*.pdf", "report.md", ".lock"):
        for path in list(Path().rglob(not_kept)):
            path.unlink()


if __name__ == "__main__":
    main()
