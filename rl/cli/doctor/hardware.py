"""Devices, memory and disk: what this machine has, against what the run needs."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from rl.cli.doctor.check import Check, gigabytes
from rl.cli.doctor.disk import disk_of
from rl.cli.doctor.shape import shape_of
from rl.core.store.layout import RunFolder
from rl.sampling.backends.local import uses_bf16
from rl.sampling.backends.model_types import LANGUAGE
from rl.study.recipes.recipe import Recipe
from rl.training.memory import Device, Parts, Shape, Workload, memory_of
from rl.training.settings import TrainingSettings

TIGHT = 0.85
LARGE_GPU = Device("cuda", 80e9, bf16=True)
LESS_MEMORY = (
    "Launch on more ranks with train.sharding=zero2 or zero3-offload, set train.lora, or lower "
    "train.batch_tokens and sampling.batch_tokens."
)


@dataclass(frozen=True)
class Machine:
    name: str
    gpus: int
    device: Device  # the smallest GPU, or the CPU
    host_memory: float


def this_machine() -> Machine:
    host = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # a container's limit
        host = min(host, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if not torch.cuda.is_available():
        return Machine(f"{os.cpu_count()} CPU cores", 0, Device("cpu", host, False), host)
    gpus = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    least = min(gpus, key=lambda gpu: gpu.total_memory)
    device = Device("cuda", least.total_memory, uses_bf16(torch.device("cuda")))
    return Machine(f"{len(gpus)} x {least.name}", len(gpus), device, host)


def devices(machine: Machine, recipe: Recipe | None, launched: int | None) -> Iterator[Check]:
    device = machine.device
    precision = "bf16" if device.bf16 else "fp32"
    yield Check("ok", "devices", f"{machine.name}, {gigabytes(device.memory)}, in {precision}.")
    if not machine.gpus and shutil.which("nvidia-smi"):
        fix = "Install a build of torch for your CUDA driver, and check CUDA_VISIBLE_DEVICES."
        yield Check("warn", "devices", "An NVIDIA driver is here, but torch sees no GPU.", fix)
    if launched and 0 < machine.gpus < launched:
        nodes = -(-launched // machine.gpus)
        fix = f"Launch with --nodes {nodes} --ranks {machine.gpus}, or ask for fewer."
        yield Check("warn", "devices", f"{launched} ranks are more than this node's GPUs.", fix)
    if recipe and not machine.gpus and recipe.train.rollout_backend.uses_vllm:
        fix = "Run on a GPU, or set train.rollouts=local."
        yield Check("FAIL", "devices", f"{recipe.train.rollouts} needs a GPU.", fix)


def model(recipe: Recipe, shape: Shape) -> Check:
    length = recipe.sampling.max_tokens
    if shape.context and length >= shape.context:
        finding = f"{length} new tokens leave no room for a prompt in a context of {shape.context}."
        return Check("FAIL", "model", finding, "Lower sampling.max_tokens.")
    adapter = f", and an adapter of {shape.trainable / 1e6:,.1f} M" if recipe.train.lora else ""
    return Check("ok", "model", f"{shape.parameters / 1e6:,.1f} M parameters{adapter}.")


def _listed(parts: Parts) -> str:
    shown = [f"{name} {size / 1e9:.1f}" for name, size in parts.items() if size >= 0.05e9]
    return ", ".join(shown) or "next to nothing"


def _against(topic: str, need: float, have: float, finding: str, fix: str) -> Check:
    if need <= TIGHT * have:
        return Check("ok", topic, finding)
    return Check("FAIL" if need > have else "warn", topic, finding, fix)


def _breakdown(plan: Workload) -> str:
    need = memory_of(plan)
    layout = f"{plan.ranks} x {plan.sharding}" if plan.launched else "one process"
    return (
        f"({layout})\nalways: {_listed(need.held)}\n"
        f"to sample: {_listed(need.sampling)}\nor to update: {_listed(need.update)}"
    )


def memory(
    machine: Machine, recipe: TrainingSettings, shape: Shape, launched: int | None
) -> Iterator[Check]:
    plan = Workload(recipe, shape, machine.device, launched)
    need, have = memory_of(plan), machine.device.memory
    peak, place = (need.peak, "on each GPU") if machine.gpus else (need.peak * plan.ranks, "in all")
    finding = f"About {gigabytes(peak)} of {gigabytes(have)} {place} {_breakdown(plan)}"
    fix = LESS_MEMORY if machine.gpus else "Run on GPUs, set train.lora, or take a smaller model."
    yield _against("memory", peak, have, finding, fix)
    if offloaded := need.offloaded * min(plan.ranks, machine.gpus):
        have = machine.host_memory
        finding = f"About {gigabytes(offloaded)} of the host's {gigabytes(have)}, offloaded."
        yield _against("memory", offloaded, have, finding, "Use more nodes, or set train.lora.")
    if not machine.gpus and (launched or peak > TIGHT * have):  # perhaps a cluster's login node
        plan = Workload(recipe, shape, LARGE_GPU, launched)
        each = f"{gigabytes(memory_of(plan).peak)} on each GPU of {LARGE_GPU.memory / 1e9:.0f} GB"
        yield Check("note", "memory", f"It would take about {each} {_breakdown(plan)}")


def offloaded_bytes(runs: Sequence[Recipe], ranks: int) -> float:
    """Estimates the most training state that one of `ranks` ranks keeps in the host's memory."""
    origins: dict[str, Recipe] = {}  # of the models that stages will make
    most = 0.0
    for run in runs:
        first = origins[str(run.product)] = origins.get(run.model, run)
        is_estimated = first.stage_kind.model_type == LANGUAGE
        if run.makes_model and run.train.sharding == "zero3-offload" and is_estimated:
            shape = shape_of(run.model_copy(update={"model": first.model, "new": first.new}))
            most = max(most, memory_of(Workload(run, shape, LARGE_GPU, ranks)).offloaded)
    return most


def disk(recipe: Recipe, plans: Sequence[Workload]) -> Check:
    out = recipe.folder.root.absolute()
    nearest = next(path for path in (out, *out.parents) if os.path.exists(path))  # noqa: PTH110
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        return Check("FAIL", "disk", f"Cannot write in {nearest}.", "Set out to another folder.")
    each = list(map(disk_of, plans))
    parts = {name: sum(of_run[name] for of_run in each) for name in each[0]}
    resumed = out.rglob("*") if RunFolder(out).record.exists() else ()
    written = sum(path.stat().st_size for path in resumed if path.is_file())
    need, free = max(sum(parts.values()) - written, 0), shutil.disk_usage(nearest).free
    finding = f"Up to {gigabytes(need)} more, of {gigabytes(free)} free in {nearest}"
    fix = "Free some space, set out to a larger disk, raise eval.every, or set train.lora."
    return _against("disk", need, free, f"{finding}\n{_listed(parts)}", fix)
