"""Resolves the project with its extras on each supported Python. It reads only metadata.

A set of extras only adds requirements, so if all of them resolve together then any subset does.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement

PYTHONS = ("3.11", "3.12", "3.13")
PLATFORM = "x86_64-manylinux_2_31"
PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
OLDEST_VLLM, NEWEST_VLLM = "vllm==0.30.*", "vllm==0.35.*"
BESIDE = ([OLDEST_VLLM], [NEWEST_VLLM, "lm-eval[hf,math,vllm]>=0.4.13"])


def requirements() -> list[str]:
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    extras = (line for lines in project["optional-dependencies"].values() for line in lines)
    lines = [*project["dependencies"], *extras]
    return [line for line in lines if Requirement(line).name != project["name"]]


def resolve(python: str, beside: list[str]) -> bool:
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "-"]
    command += [
        "--python",
        sys.executable,
        "--python-version",
        python,
        "--python-platform",
        PLATFORM,
    ]
    with tempfile.TemporaryDirectory() as folder:  # away from any project's own settings
        done = subprocess.run(
            command,
            input="\n".join(requirements() + beside),
            capture_output=True,
            text=True,
            cwd=folder,
            env={"UV_NATIVE_TLS": "1"} | os.environ,
        )
    status = "FAIL" if done.returncode else "ok"
    print(f"{status:<5} Python {python}, every extra, {', '.join(beside)}\n{done.stderr}".strip())
    return not done.returncode


if __name__ == "__main__":
    cases = [(python, beside) for python in PYTHONS for beside in BESIDE]
    with ThreadPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(lambda case: resolve(*case), cases))))
