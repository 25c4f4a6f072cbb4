"""The time that a slow reward adds to a recipe's step, in each form that a reward can have.

python -m scripts.benchmarks.rewards [--steps 5]

A step has 32 rollouts of a tiny model, and the reward sleeps 0.1 s for each. TRL's plain form is
called once for the batch, as TRL calls it, and so sleeps once. The command fails if any step
gains a second or more.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import rl
from rl.core.store.files import read_rows
from tests.tiny import byte_tokenizer, tiny_model

SLEEP = 0.1
ALLOWED = 1.0  # seconds


def quick(response: str, problem: rl.Problem) -> float:
    return len(response)


def ours(response: str, problem: rl.Problem) -> float:
    time.sleep(SLEEP)
    return len(response)


async def ours_async(response: str, problem: rl.Problem) -> float:
    await asyncio.sleep(SLEEP)
    return len(response)


def verl(data_source: str, solution_str: str, ground_truth: str, extra_info: Any) -> dict:
    time.sleep(SLEEP)
    return {"score": len(solution_str)}


def verl_short(solution_str: str, ground_truth: str) -> float:
    time.sleep(SLEEP)
    return len(solution_str)


async def verl_async(solution_str: str, ground_truth: str, **_: Any) -> float:
    await asyncio.sleep(SLEEP)
    return len(solution_str)


def trl(completions: list[str], **_: Any) -> list[int]:
    time.sleep(SLEEP)
    return list(map(len, completions))


async def trl_async(completions: list[str], **_: Any) -> list[int]:
    return await asyncio.gather(*(asyncio.sleep(SLEEP, len(text)) for text in completions))


def step_seconds(reward: Callable[..., Any], model: Path, steps: int) -> list[float]:
    with tempfile.TemporaryDirectory() as out:
        recipe = {
            "model": model,
            "task": {"name": "arithmetic", "digits": 1},
            "sampling": {"max_tokens": 8},
            "train": {"steps": steps, "prompts": 4, "samples": 8},
            "reward": {"custom": reward},
        }
        rl.train(recipe, out=out)
        return [row["seconds"] for row in read_rows(Path(out, "metrics.jsonl"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5, help="at least 2")
    steps = max(parser.parse_args().steps, 2)
    added = {}
    with tempfile.TemporaryDirectory() as folder:
        tiny_model("llama").save_pretrained(folder)
        byte_tokenizer().save_pretrained(folder)
        step_seconds(quick, Path(folder), 1)  # the first step of a process is slow
        plain = median(step_seconds(quick, Path(folder), steps))
        for reward in (ours, ours_async, verl, verl_short, verl_async, trl, trl_async):
            seconds = step_seconds(reward, Path(folder), steps)
            added[reward.__name__] = [each - plain for each in seconds]
    print(f"A step with a quick reward takes {plain:.2f} s.\n")
    print("| Form | Added to the first step | To the median later step |\n|---|---|---|")
    for name, (first, *later) in added.items():
        print(f"| {name} | {first:.2f} s | {median(later):.2f} s |")
    if max(map(max, added.values())) >= ALLOWED:
        sys.exit(f"A step gained {ALLOWED:g} s or more.")


if __name__ == "__main__":
    main()
