"""Runs rlvr-lab and its peers in turn on the CPU, each in a process of its own.

python -m scripts.benchmarks.speed [WORKLOAD ...] [--only CONTENDER ...] [--word-problems FILE]
"""

import argparse
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

from rl.core.console import results_only_on_stdout
from rl.core.store.records import processor, versions
from rl.sampling.engine.memory import own_the_process
from rl.study.recipes.load import load_recipe
from scripts.benchmarks.workloads import PLAIN_GRPO, WORKLOADS, Draw, Part, Step, Timing

CONTENDERS = {
    Step: ("ours", "ours_in_a_script", "ours_in_fp32", "ours_without_skipping", "stock_trl"),
    Draw: ("ours", "generate", "continuous_batching", "llama_cpp"),
}


def measure(name: str, contender: str, word_problems: str | None) -> Timing | None:
    work = WORKLOADS[name]
    if contender.startswith("ours") and contender != "ours_in_a_script":
        own_the_process()  # as the command line does, before torch is imported
    with results_only_on_stdout(), tempfile.TemporaryDirectory() as out:
        from scripts.benchmarks import draws, steps

        if isinstance(work, Draw):
            part = work.parts.get(contender, Part(1))
            prompts, tokens = work.prompts[: part.prompts], part.max_tokens or work.max_tokens
            timing = getattr(draws, contender)(replace(work, prompts=prompts, max_tokens=tokens))
            timing = timing and replace(timing, seconds=timing.seconds * part.scale)
        else:
            keys = [PLAIN_GRPO, *work.overrides, f"out={out}", f"train.steps={work.steps}"]
            if work.word_problems:
                keys.append(f"task.path={word_problems}" if word_problems else "task.name=svamp")
            timing = getattr(steps, contender)(work, load_recipe("quickstart", keys))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return timing and replace(timing, peak=timing.peak or peak)


def spin() -> None:
    while True:
        pass


def line(contender: str, timing: Timing, ours: Timing | None, part: Part | None) -> str:
    text = f"  {contender:<22} {timing.seconds:8.2f} s {timing.peak / 1e9:5.1f} GB"
    if ours:
        text += f" {timing.seconds / ours.seconds:6.1f} x ours"
    if timing.floor:
        text += f"  {timing.seconds / timing.floor:.2f} x the floor of {timing.floor:.2f} s"
    return f"{text}  from {part}" if part else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--only", nargs="+", help="contenders to run")
    parser.add_argument("--word-problems", help="a local copy of SVAMP, in place of the hub's")
    parser.add_argument("--neighbour", action="store_true", help="run beside one busy process")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - WORKLOADS.keys():
        parser.error(f"no workload {', '.join(unknown)}; choose from {', '.join(WORKLOADS)}")
    os.environ.update(CUDA_VISIBLE_DEVICES="", HF_HUB_DISABLE_TELEMETRY="1")
    print(processor(), versions(), sep="\n")
    if arguments.neighbour:
        get_context("spawn").Process(target=spin, daemon=True).start()
    for name in arguments.workloads or WORKLOADS:
        work, timings = WORKLOADS[name], {}
        print(f"\n{work.title}", flush=True)
        for contender in CONTENDERS[type(work)]:
            if arguments.only and contender not in arguments.only:
                continue
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                job = pool.submit(measure, name, contender, arguments.word_problems)
            if error := job.exception():  # an hour of other figures should not be lost to it
                print(f"  {contender:<22} failed: {error!r}", flush=True)
                continue
            timing = job.result()
            timings[contender], part = timing, getattr(work, "parts", {}).get(contender)
            absent = f"  {contender:<22} not run: it is absent, or does not apply"
            print(
                line(contender, timing, timings.get("ours"), part) if timing else absent, flush=True
            )


if __name__ == "__main__":
    main()
