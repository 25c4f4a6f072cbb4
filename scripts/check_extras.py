"""Resolves the project with its extras, and its lock, on each Python. It reads only metadata.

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
OTHER_PLATFORMS = ("aarch64-manylinux_2_31", "aarch64-apple-darwin")
PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
LOCK = PYPROJECT.with_name("constraints.txt")
OLDEST_VLLM, NEWEST_VLLM = "vllm==0.30.*", "vllm==0.35.*"
BESIDE = ([OLDEST_VLLM], [NEWEST_VLLM, "lm-eval[hf,math,vllm]>=0.4.13"])


def requirements() -> list[str]:
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    extras = (line for lines in project["optional-dependencies"].values() for line in lines)
    lines = [*project["dependencies"], *extras]
    return [line for line in lines if Requirement(line).name != project["name"]]


def resolve(python: str, platform: str, beside: list[str]) -> bool:
    """With nothing `beside`, it resolves as scripts/install does: to the lock, without vLLM."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "-"]
    command += ["--python", sys.executable, "--python-version", python]
    command += ["--python-platform", platform]
    lines = requirements() + beside
    if not beside:
        command += ["--constraint", str(LOCK)]
        lines = [line for line in lines if "vllm" not in line]
    with tempfile.TemporaryDirectory() as folder:  # away from any project's own settings
        done = subprocess.run(
            command,
            input="\n".join(lines),
            capture_output=True,
            text=True,
            cwd=folder,
            env={"UV_NATIVE_TLS": "1", "MACOSX_DEPLOYMENT_TARGET": "14.0"} | os.environ,
        )
    status = "FAIL" if done.returncode else "ok"
    what = f"every extra, {', '.join(beside)}" if beside else LOCK.name
    print(f"{status:<5} Python {python}, {platform}, {what}\n{done.stderr}".strip())
    return not done.returncode


if __name__ == "__main__":
    cases = [(python, PLATFORM, beside) for python in PYTHONS for beside in ([], *BESIDE)]
    cases += [(PYTHONS[-1], platform, []) for platform in OTHER_PLATFORMS]
    with ThreadPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(lambda case: resolve(*case), cases))))
