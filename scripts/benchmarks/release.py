"""The first release as a contender. It is read from this checkout's history."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts.benchmarks.workloads import Timing

COMMIT = "0c65925"
ROOT = Path(__file__).parents[2]


@contextmanager
def checkout() -> Iterator[Path]:
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder)


def python_in(root: Path, *words: str, given: str = "") -> str:
    """What Python prints, with `rl` imported from `root`."""
    variables = os.environ | {"PYTHONPATH": str(root)}
    options = {"cwd": root, "env": variables, "input": given, "text": True}
    return subprocess.check_output([sys.executable, "-P", *words], **options)


def own_benchmark(workload: str, word_problems: str | None) -> Timing:
    data = ["--word-problems", str(Path(word_problems).resolve())] if word_problems else []
    with checkout() as root:
        printed = python_in(
            root, "-m", "scripts.benchmarks.speed", workload, *data, "--only", "ours"
        )
    seconds, gigabytes = re.findall(r"ours +([\d.]+) s +([\d.]+) GB", printed)[0]
    return Timing(float(seconds), peak=int(float(gigabytes) * 1e9))
