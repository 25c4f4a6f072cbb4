"""Runs short recipes with the code of two commits, and checks that the results are the same.

python scripts/compare_commits.py OLD [NEW] [--keep DIR] [--both KEY=VALUE] [--new KEY=VALUE]

It exits with 1 if they differ, and with 2 if a side could not be run.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetensors import deserialize

ROOT = Path(__file__).resolve().parent.parent
WORKING_TREE = "working-tree"
OUT = "run"  # relative, so that the paths in both sides' files agree
SHORT = {
    "quickstart": ["train={steps: 4}", "eval.problems=12", "eval.samples=16"],
    # Short sums, which a brief pretraining gets partly right: RL and `collect` need both kinds.
    "r1": [
        *("task.digits=[1, 2]", "task.size=400", "sampling.max_tokens=64"),
        *("eval.problems=12", "eval.samples=8"),
        "stages.pretrain.train.steps=120",
        "stages.cold-start.train.steps=30",
        "stages.reasoning-rl.train.steps=4",
        "stages.rejection-sampling.collect.problems=100",
        "stages.sft.sft.epochs=1",
        "stages.mixed-rl.train.steps=3",
    ],
}
VERDICTS = {"verdict", "gap"}  # the only text in a report that is not prose or a name


@dataclass
class Outcome:
    """Of one file. Only `differences` fail the comparison."""

    compared: str = ""
    differences: list[str] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)


def _shared_keys(old: dict, new: dict, notes: set[str]) -> list[str]:
    notes.update(f"only old has {key}" for key in old.keys() - new.keys())
    notes.update(f"only new has {key}" for key in new.keys() - old.keys())
    return [key for key in old if key in new]


def _same(old: Any, new: Any) -> bool:
    return old == new or json.dumps(old) == json.dumps(new)  # NaN is not equal to itself


def _tensors(path: Path) -> dict[str, tuple]:
    return {
        name: (tensor["dtype"], tensor["shape"], hashlib.sha256(tensor["data"]).digest())
        for name, tensor in deserialize(path.read_bytes())
    }


def compare_weights(old: Path, new: Path) -> Outcome:
    """By tensor, as a file's header and order may change while its weights do not."""
    before, after = _tensors(old), _tensors(new)
    changed = [name for name in sorted(before | after) if before.get(name) != after.get(name)]
    return Outcome(f"{len(before)} tensors", changed)


def compare_rows(old: Path, new: Path) -> Outcome:
    before, after = (list(map(json.loads, p.read_bytes().splitlines())) for p in (old, new))
    outcome, is_metrics = Outcome(f"{len(before)} rows"), old.name == "metrics.jsonl"
    if is_metrics:  # two runs that learn nothing agree, and prove little
        outcome.compared += f", {sum(bool(r.get('grad_norm')) for r in before)} with a gradient"
    if len(before) != len(after):
        outcome.differences.append(f"{len(before)} rows, then {len(after)}")
    for number, (was, now) in enumerate(zip(before, after, strict=False), 1):
        if is_metrics:
            keys = [key for key in was | now if not key.startswith("seconds")]
        else:
            keys = _shared_keys(was, now, outcome.notes)
        for key in keys:
            a, b = was.get(key, "absent"), now.get(key, "absent")
            if not _same(a, b):
                outcome.differences.append(f"row {number}, {key}: {a!r}, then {b!r}")
    return outcome


def _is_prose(value: Any) -> bool:
    return all(map(_is_prose, value)) if isinstance(value, list) else isinstance(value, str | None)


def _pairs(old: Any, new: Any, path: tuple, notes: set[str]) -> Iterator[tuple[tuple, Any, Any]]:
    """The numbers and verdicts that both sides have, each with its place."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in _shared_keys(old, new, notes):
            yield from _pairs(old[key], new[key], (*path, key), notes)
    elif _is_prose(old) and _is_prose(new) and VERDICTS.isdisjoint(path):
        if old != new:
            notes.add(f"other text in {path[-1]}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (was, now) in enumerate(zip(old, new, strict=True)):
            yield from _pairs(was, now, (*path, index), notes)
    else:
        yield path, old, new


def compare_reports(old: Path, new: Path) -> Outcome:
    notes: set[str] = set()
    pairs = list(_pairs(json.loads(old.read_bytes()), json.loads(new.read_bytes()), (), notes))
    changed = [
        f"{'.'.join(map(str, path))}: {was!r}, then {now!r}"
        for path, was, now in pairs
        if not _same(was, now)
    ]
    return Outcome(f"{len(pairs)} figures", changed, notes)


COMPARISONS = {
    "*.safetensors": compare_weights,
    "*.jsonl": compare_rows,
    "report.json": compare_reports,
}


def compare_runs(old: Path, new: Path) -> Iterator[tuple[Path, Outcome]]:
    for pattern, compare in COMPARISONS.items():
        found = {path.relative_to(run) for run in (old, new) for path in run.rglob(pattern)}
        for name in sorted(name for name in found if "checkpoints" not in name.parts):
            if not (new / name).exists():
                yield name, Outcome("the file", ["only old has it"])
            elif not (old / name).exists():
                yield name, Outcome("the file", ["only new has it"])
            else:
                yield name, compare(old / name, new / name)


def describe(name: Path, outcome: Outcome) -> str:
    line = f"{'DIFFERS' if outcome.differences else 'same':8}{name} ({outcome.compared})"
    if outcome.differences:
        line += f": {len(outcome.differences)} in all, first {outcome.differences[0][:200]}"
    return line + (f" [{'; '.join(sorted(outcome.notes))}]" if outcome.notes else "")


def _git(*words: str) -> bytes:
    return subprocess.run(["git", *words], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


def resolve(name: str) -> str:
    return _git("rev-parse", "--verify", "--short=12", f"{name}^{{commit}}").decode().strip()


def export(commit: str, folder: Path) -> None:
    """The working tree is copied too, so that an edit during a run cannot reach it."""
    folder.mkdir(parents=True)
    if commit != WORKING_TREE:
        subprocess.run(["tar", "-x"], input=_git("archive", commit), cwd=folder, check=True)
        return
    listed = _git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in map(os.fsdecode, listed.split(b"\0")):
        if (ROOT / name).is_file() or (ROOT / name).is_symlink():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)


def run_side(commit: str, words: Sequence[str], code: Path, runs: Path) -> Path:
    """The run's folder. A commit's finished run is reused if all that decides its bits agrees."""
    threads = os.environ.get("OMP_NUM_THREADS", "1")
    libraries = [version(name) for name in ("torch", "transformers", "trl")]
    settings = json.dumps({"words": words, "threads": threads, "libraries": libraries})
    digest = hashlib.sha256(settings.encode()).hexdigest()[:8]
    home = runs / commit / f"{Path(words[0]).stem}-{digest}"
    finished = home / "finished.json"
    if finished.exists() and commit != WORKING_TREE:
        print(f"{commit}: reusing {home}", file=sys.stderr)
        return home / OUT
    if not code.exists():
        export(commit, code)
    shutil.rmtree(home, ignore_errors=True)  # or it would resume
    home.mkdir(parents=True)
    # PYTHONPATH comes before any installed copy of the package.
    environment = os.environ | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": threads}
    command = [sys.executable, "-m", "rl", "run", *words, f"out={OUT}", "wandb.mode=disabled"]
    start, log = time.monotonic(), home / "log.txt"
    with log.open("w") as file:
        done = subprocess.run(command, cwd=home, env=environment, stdout=file, stderr=file)
    if done.returncode:
        print(log.read_text()[-3000:], file=sys.stderr)
        done.check_returncode()
    finished.write_text(settings)
    print(f"{commit}: ran {words[0]} in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return home / OUT


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    many = {"action": "append", "default": []}
    parser.add_argument("old_commit", metavar="OLD")
    parser.add_argument("new_commit", metavar="NEW", nargs="?", help="unset, the working tree")
    parser.add_argument("--recipe", **many, help=f"a name or a file; unset, {' and '.join(SHORT)}")
    parser.add_argument("--both", **many, metavar="KEY=VALUE", help="an override for both sides")
    parser.add_argument("--new", **many, metavar="KEY=VALUE", help="one for the new side alone")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep runs here, and reuse them")
    return parser.parse_args()


def compare_commits(args: argparse.Namespace, scratch: Path) -> int:
    """How many files differ."""
    old = resolve(args.old_commit)
    new = resolve(args.new_commit) if args.new_commit else WORKING_TREE
    runs, differing = args.keep or scratch / "runs", 0
    for recipe in args.recipe or SHORT:
        source = str(Path(recipe).resolve()) if Path(recipe).is_file() else recipe
        words = [source, *SHORT.get(recipe, []), *args.both]
        before = run_side(old, words, scratch / old, runs)
        after = run_side(new, [*words, *args.new], scratch / new, runs)
        for name, outcome in compare_runs(before, after):
            print(describe(Path(recipe).stem / name, outcome), flush=True)
            differing += bool(outcome.differences)
    return differing


def main() -> int:
    args = _parse()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            differing = compare_commits(args, Path(scratch))
    except subprocess.CalledProcessError as error:
        print(error, file=sys.stderr)
        return 2
    print(f"Files that differ: {differing}.")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
