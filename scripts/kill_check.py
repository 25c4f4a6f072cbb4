"""Kills a run with SIGKILL at random moments, and checks that it ends as an unbroken run does.

python scripts/kill_check.py [--kills 20] RECIPE [KEY=VALUE ...]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rl.core.store.files import read_rows
from rl.core.store.layout import RunFolder


def without_times(metrics: dict[str, float]) -> dict[str, float]:
    return {key: value for key, value in metrics.items() if not key.startswith("seconds")}


def outcome(run: RunFolder) -> dict[str, object]:
    files = [*run.root.glob("eval/**/*.jsonl"), *run.root.glob("model/*.safetensors")]
    found: dict[str, object] = {
        str(path.relative_to(run.root)): path.read_bytes() for path in files
    }
    found["metrics"] = [json.dumps(without_times(row)) for row in read_rows(run.metrics)]
    return found


def phase(run: RunFolder) -> str:
    if run.model.exists():
        return "evaluating the trained model"
    if not run.metrics.exists():
        return "evaluating the base"
    return "saving" if any(run.staging.glob("*")) else "training"


def written(run: RunFolder) -> int:
    """Lines of metrics and samples: a measure of progress that ignores start-up time."""
    logs = [run.metrics, *run.root.glob("eval/**/samples.jsonl")]
    return sum(path.read_bytes().count(b"\n") for path in logs if path.exists())


def kill_during(command: list[str], run: RunFolder, wanted: str, rng: random.Random) -> str | None:
    """Kills a moment after the run has made progress in that phase. Says where it then was."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    before = written(run)
    while process.poll() is None and not (phase(run) == wanted and written(run) != before):
        time.sleep(0.002)
    time.sleep(rng.uniform(0, 0.01 if wanted == "saving" else 0.15))
    process.kill()
    return phase(run) if process.wait() == -9 else None


def check(words: list[str], kills: int, folder: Path) -> list[str]:
    """The phase of each kill. Raises if the two runs end differently."""
    unbroken, broken = RunFolder(folder / "unbroken"), RunFolder(folder / "broken")

    def command(run: RunFolder) -> list[str]:
        return [sys.executable, "-m", "rl", "run", *words, f"out={run.root}"]

    subprocess.run(command(unbroken), check=True, capture_output=True)
    rng, each = random.Random(0), kills // 4
    middle = ["training", "saving"] * each
    rng.shuffle(middle)
    plan = ["evaluating the base"] * each + middle
    plan += ["evaluating the trained model"] * (kills - len(plan))
    phases = [hit for wanted in plan if (hit := kill_during(command(broken), broken, wanted, rng))]
    subprocess.run(command(broken), check=True, capture_output=True)
    expected, found = outcome(unbroken), outcome(broken)
    if different := [name for name in expected | found if expected.get(name) != found.get(name)]:
        raise AssertionError(f"After kills while {phases}, these differ: {different}")
    return phases


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("words", nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        hits = check(arguments.words, arguments.kills, Path(scratch))
    counts = {name: hits.count(name) for name in dict.fromkeys(hits)}
    print(f"{len(hits)} kills, {counts}: the same weights, metrics and samples, byte for byte.")
