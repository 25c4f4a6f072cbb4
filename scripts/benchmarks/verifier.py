"""Score and time `rl.rewards.grade` beside math-verify.

Usage: python scripts/benchmarks/verifier.py DATA_DIR

DATA_DIR holds verifier/{generations,prose,pairs,reports,policy}.jsonl, with `id`, `gold`,
`response` and `correct`, and benchmarks/*.jsonl, with `answer`. Each row of the table comes from a
fresh process, so caches are cold. CPU time leaves out imports and includes our workers.
"""

import hashlib
import json
import logging
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil

from rl.rewards import grade, pool

HALVED = ("generations", "prose")
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
Grader = Callable[[str, str], tuple[bool, bool]]  # accepted, timed out


def ours() -> Grader:
    pool.warm_up()

    def run(response: str, gold: str) -> tuple[bool, bool]:
        verdict = grade(response, gold)
        return verdict.correct, verdict.reason == "timeout"

    return run


def math_verify() -> Grader:
    from math_verify import parse, verify

    messages: list[str] = []  # it reports a time-out only in its log

    class StreamCallback(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    logging.getLogger("math_verify").addHandler(StreamCallback())

    def run(response: str, gold: str) -> tuple[bool, bool]:
        messages.clear()
        accepted = verify(parse(rf"\boxed{{{gold}}}"), parse(response))
        return accepted, any(message.startswith("Timeout during") for message in messages)

    return run


def cpu_seconds() -> float:
    """Of this process and its children, dead or alive."""
    me = psutil.Process()
    times = me.cpu_times()
    living = sum(sum(child.cpu_times()[:2]) for child in me.children())
    return time.process_time() + times.children_user + times.children_system + living


def measure(load: Callable[[], Grader], rows: list[dict]) -> tuple[Counter[str], float]:
    run = load()
    start = cpu_seconds()
    results = [run(row["response"], row["gold"]) for row in rows]
    seconds = cpu_seconds() - start
    counts = Counter[str]()
    for row, (accepted, timed_out) in zip(rows, results, strict=True):
        counts["right" if accepted == row["correct"] else "accepts" if accepted else "rejects"] += 1
        counts["timeouts"] += timed_out
    return counts, len(rows) / seconds


def read(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def is_held_out(row: dict) -> bool:
    """Work on the verifier may look only at the other rows."""
    return hashlib.sha256(row["id"].encode()).digest()[0] % 2 == 1


def bare_numbers(path: Path) -> list[dict]:
    """Each gold as a boxed answer, to its own problem and to the one before."""
    golds = [row["answer"] for row in read(path)]
    return [
        {"response": rf"\boxed{{{answer}}}", "gold": gold, "correct": answer == gold}
        for gold, other in zip(golds, golds[1:] + golds[:1], strict=True)
        for answer in (gold, other)
    ]


def main(data: Path) -> None:
    sets = {}
    for name in (*HALVED, "pairs", "reports", "policy"):
        rows = read(data / f"verifier/{name}.jsonl")
        if name in HALVED:
            sets[f"{name}, held out"] = list(filter(is_held_out, rows))
        sets[name] = rows
    sets["pairs, number golds"] = [row for row in sets["pairs"] if NUMBER.fullmatch(row["gold"])]
    sets["boxed GSM8K golds"] = bare_numbers(data / "benchmarks/gsm8k_test.jsonl")
    print("| Set | Rows | Grader | Right | False accepts | False rejects | Time-outs", end="")
    print(" | Pairs per CPU-second | Ratio |\n| --- | ---: | --- |" + " ---: |" * 6)
    for name, rows in sets.items():
        baseline = 0.0
        for label, load in (("math-verify", math_verify), ("rewards", ours)):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                counts, speed = fresh.submit(measure, load, rows).result()
            baseline = baseline or speed
            cells = [name, len(rows), label, f"{counts['right'] / len(rows):.2%}"]
            right = sum(row["correct"] for row in rows)
            cells += [f"{counts['accepts']} of {len(rows) - right}"]
            cells += [f"{counts['rejects']} of {right}", counts["timeouts"]]
            cells += [f"{speed:,.0f}", f"{speed / baseline:.1f}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    print("\nGold answers that verify against themselves:")
    for path in sorted((data / "benchmarks").glob("*.jsonl")):
        golds = [row["answer"] for row in read(path)]
        passed = sum(grade(rf"\boxed{{{gold}}}", gold).correct for gold in golds)
        print(f"  {path.stem}: {passed} of {len(golds)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]))
