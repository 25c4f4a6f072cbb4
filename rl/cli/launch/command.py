"""`rlvr launch`."""

import shlex
import sys
from typing import Annotated

import typer

from rl.cli.compare import RecipeOption, recipe_in
from rl.core.console import warn
from rl.core.types import UserError

COMMANDS = ("run", "train", "eval", "compare")


def _gpus() -> int:
    import torch

    return max(torch.cuda.device_count(), 1)


def launch(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[run|train|eval|compare] WORDS...",
            help="What to launch, as that command takes it. It is run by default.",
        ),
    ],
    ranks: Annotated[
        int | None,
        typer.Option(min=1, help="Processes on each node, on CPUs too. [default: its GPUs]"),
    ] = None,
    nodes: Annotated[int, typer.Option(min=1, help="Nodes in all.")] = 1,
    node: Annotated[
        int | None, typer.Option(min=0, envvar="SLURM_NODEID", help="This node's number, from 0.")
    ] = None,
    address: Annotated[str | None, typer.Option(help="Node 0, as HOST or HOST:PORT.")] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit a job that requeues.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the command.")] = False,
    cpu: Annotated[bool, typer.Option("--cpu", help="Use no GPU, and ask Slurm for none.")] = False,
    margin: Annotated[
        int, typer.Option(min=10, help="Under Slurm, seconds before the time limit for saving.")
    ] = 600,
    recipe: RecipeOption = None,
) -> None:
    """Run a recipe on several GPUs, on several nodes, or under Slurm."""
    from rl.cli.launch.slurm import NO_CUDA, batch_script, has_cuda_build, submit
    from rl.cli.launch.torchrun import Cluster, start, torchrun_arguments
    from rl.study.benchmarks import studies_in
    from rl.study.plan import plan
    from rl.study.recipes.load import split_words
    from rl.training.grpo.trl_options import trl_options

    words = words if words[0] in COMMANDS else ["run", *words]
    trains = words[0] in ("run", "train")
    if trains and not split_words(words[1:])[0]:
        raise UserError("Name a recipe: a YAML file, or one from `rlvr recipes`.")
    settings = recipe_in(words[trains:], recipe)  # refuse a mistake once, and before any queue
    if words[0] != "eval":
        for run in (run for study in studies_in(plan(settings)) for run in study.runs):
            trl_options(run.train)
    words += ["--recipe", recipe] if recipe else []
    if slurm and not ranks:
        raise UserError("Say how many GPUs each node should have, as in --ranks 8.")
    if nodes > 1 and not slurm and (node is None or node >= nodes or not address):
        raise UserError(
            f"On {nodes} nodes, give each its own --node from 0 to {nodes - 1}, "
            "and all the same --address of node 0."
        )
    cluster = Cluster(
        ranks or (1 if cpu else _gpus()), nodes, node or 0, address or Cluster.address
    )
    if not cluster.port.isdigit():
        raise UserError(f"Cannot read --address {address}. Write HOST or HOST:PORT.")
    script = ""
    if slurm:
        from rl.cli.doctor.hardware import offloaded_bytes
        from rl.cli.launch.inputs import check_job

        check_job(settings, words[0])
        offloaded = offloaded_bytes(plan(settings).runs, nodes * cluster.ranks) if trains else 0
        script = batch_script(cluster, words, margin, cpu, settings.folder.root.name, offloaded)
    if not dry_run:
        raise typer.Exit(submit(script, cpu) if slurm else start(cluster, words, cpu))
    if slurm and not (cpu or has_cuda_build()):
        warn(NO_CUDA)
    python = ["env", "CUDA_VISIBLE_DEVICES=", sys.executable] if cpu else [sys.executable]
    torchrun = [*python, "-m", "torch.distributed.run", *torchrun_arguments(cluster, words)]
    print(script.rstrip() if slurm else shlex.join(torchrun))
