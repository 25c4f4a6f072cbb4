"""The core needs no method and no piece of evidence."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import rl

PROGRAM = """
import json, sys
import rl

recipe, base = sys.argv[1:]
keys = {"train.steps": 2, "eval.fair": True, "eval.base_tries": 32}
ran = rl.run(recipe, keys, out="run")
compared = rl.compare(base, "run", {"eval.base_tries": 0}, recipe=recipe, out="compared")
print(json.dumps([rl.__file__, ran.verdict, compared.verdict]))
"""


def test_run_and_compare_work_with_methods_and_evidence_deleted(tiny_recipe, adder, tmp_path):
    package = tmp_path / "site" / "rl"
    shutil.copytree(Path(rl.__file__).parent, package)
    for folder in ("methods", "evidence"):
        shutil.rmtree(package / folder)
    registry = package / "study" / "registry.py"
    registry.write_text(re.sub(r' *"rl\.(methods|evidence)\..*\n', "", registry.read_text()))
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, tiny_recipe, adder()],
        env=os.environ | {"PYTHONPATH": str(package.parent)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    imported, *verdicts = json.loads(done.stdout.splitlines()[-1])
    assert Path(imported).parent == package
    assert verdicts == ["inconclusive"] * 2  # six problems settle nothing
