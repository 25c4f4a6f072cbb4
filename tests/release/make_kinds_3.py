"""Made the folders in `kinds-3/` from its recipes, with the code of release 0.2.0.

It is a record, and the stored folders are never made again. To repeat it elsewhere, unpack
`git archive 9005b77`, put that on PYTHONPATH, and run this file in a folder with the recipes.
"""

import multiprocessing
import os
import shutil
import signal
from itertools import count
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_post_hook

import rl
import rl.training.grpo.stage  # imported once here, and not by each job
from rl.evaluation import sampling


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def finished_folders():
    rl.train("models.yaml", out="models")
    for stage, name in {"early": "base", "late": "trained"}.items():
        shutil.copytree(f"models/{stage}/model", name)
    shutil.rmtree("models")
    for name in ("short", "long", "suite"):
        rl.compare("base", "trained", recipe=f"{name}.yaml", out=name)
    rl.evaluate("lone-suite.yaml", out="lone-suite")


def killed_in_training():
    steps = count(1)

    def die_in_the_fourth_step(*_):
        if next(steps) == 4:
            die()

    register_optimizer_step_post_hook(die_in_the_fourth_step)
    rl.run("killed.yaml", out="killed")


def killed_while_writing_samples():
    append = sampling.append_samples

    def write_half_and_die(path, rows):
        append(path, rows)
        if path.parent.name == "trained":
            os.truncate(path, path.stat().st_size // 2)
            die()

    sampling.append_samples = write_half_and_die
    rl.run("torn.yaml", out="torn")


def main():
    endings = {
        finished_folders: 0,
        killed_in_training: -signal.SIGKILL,
        killed_while_writing_samples: -signal.SIGKILL,
    }
    for job, ending in endings.items():
        process = multiprocessing.get_context("fork").Process(target=job)
        process.start()
        process.join()
        assert process.exitcode == ending, job.__name__
    shutil.rmtree("torn/checkpoints")
    for not_kept in ("*.html", "*.png", "*.svg", "*.pdf", "report.md", ".lock"):
        for path in list(Path().rglob(not_kept)):
            path.unlink()


if __name__ == "__main__":
    main()
