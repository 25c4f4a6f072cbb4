"""Time and peak memory of `rlvr report`, on generated data.

python scripts/benchmarks/report.py [--problems 10000] [--samples 256] [--characters 200]

The default writes about 2 GB of samples into a temporary folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RLVR = Path(sys.executable).with_name("rlvr")
STEP = "First add the units, then carry the ten and go on to the next column. "


def rates(problems: int) -> dict[str, np.ndarray]:
    """Many problems near 0 and near 1, and a trained model with three times the odds."""
    base = np.random.default_rng(0).beta(0.4, 0.6, problems)
    return {"base": base, "trained": 3 * base / (1 + 2 * base)}


def write_counts(path: Path, problems: int, n: int) -> Path:
    base, trained = (np.random.default_rng(1).binomial(n, p) for p in rates(problems).values())
    rows = (f"p{i},set {i % 4},{n},{base[i]},{n},{trained[i]}\n" for i in range(problems))
    path.write_text("problem_id,source,base_n,base_correct,rl_n,rl_correct\n" + "".join(rows))
    return path


def write_evaluation(folder: Path, chances: np.ndarray, n: int, characters: int) -> Path:
    """Every text differs from every other, which is the costly case."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(len(folder.name))
    reasoning = (STEP * (characters // len(STEP) + 1))[:characters]
    (folder / "eval.json").write_text(json.dumps({"format": 1, "model": folder.name, "samples": n}))
    with (
        (folder / "problems.jsonl").open("w") as problems,
        (folder / "samples.jsonl").open("w") as samples,
    ):
        for i, chance in enumerate(chances):
            tags = {"difficulty": f"level {i % 5}", "source": f"set {i % 4}"}
            problem = {"problem_id": f"p{i}", "problem": f"{i} + 0", "gold": str(i), "tags": tags}
            problems.write(json.dumps(problem) + "\n")
            errors = (random.random(n) >= chance) * random.integers(1, 40, n)
            samples.writelines(
                f'{{"problem_id": "p{i}", "sample": {s}, '
                f'"text": "Try {s}. {reasoning} It is {i + error}.", '
                f'"correct": {"false" if error else "true"}, "tokens": {characters // 4 + s}, '
                f'"finish": "stop", "answer": "{i + error}", '
                f'"reason": "{"mismatch" if error else "match"}"}}\n'
                for s, error in enumerate(errors.tolist())
            )
    return folder


def measure(name: str, paths: list[Path], out: Path) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([RLVR, "report", *paths, "--out", out], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"The report on {name} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    files = [file for path in paths for file in (path.iterdir() if path.is_dir() else [path])]
    size, page = sum(file.stat().st_size for file in files), (out / "report.html").stat().st_size
    print(
        f"| {name} | {size / 1e6:,.2f} MB | {seconds:.1f} s | {peak / 1e6:.0f} MB "
        f"| {page / 1e6:.1f} MB |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=256)
    parser.add_argument("--characters", type=int, default=200, help="of reasoning in each text")
    args = parser.parse_args()
    print("| Input | On disk | Time | Peak memory | Page |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        counts = write_counts(root / "counts.csv", 1000, 128)
        measure("counts, 1,000 x 128", [counts], root / "out")
        for problems in (args.problems // 10, args.problems):
            paths = [
                write_evaluation(root / str(problems) / name, p, args.samples, args.characters)
                for name, p in rates(problems).items()
            ]
            measure(f"texts, {problems:,} x {args.samples} a model", paths, root / "out")


if __name__ == "__main__":
    main()
