"""Time and peak memory of loading a large task file and making its three splits.

python scripts/benchmarks/loading.py [--rows 1800000] [--distinct 18000] [FORMAT ...]

The rows are generated in the layout of DAPO-Math-17k, which repeats each problem 100 times. Here
every row also has an index of its own, so no two are equal as a whole. The default writes about
1.3 GB at a time into a temporary folder.
"""

import argparse
import csv
import gzip
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

FORMATS = ("parquet", "jsonl", "jsonl.gz", "csv")
PROBLEM = (
    "Solve the following math problem step by step. The last line of your response should be of "
    "the form Answer: $Answer (without quotes) where $Answer is the answer to the problem.\n\n"
    "In triangle $ABC$, $\\sin \\angle A = \\frac{{4}}{{5}}$ and $AB = {}$. Let $D$ be a point "
    "outside the triangle such that $\\angle BAD = \\angle DAC$. If $AB + AC$ can be written as "
    "$\\frac{{a\\sqrt{{b}}}}{{c}}$ in lowest terms, find $a + b + c$.\n\n"
    'Remember to put your answer on its own line after "Answer:".'
)
LOAD = """
import sys
from rl.tasks.file import File
task = File(path=sys.argv[1])
print(sum(len(task.problems(split)) for split in ("train", "validation", "test")))
"""


def generate(rows: int, distinct: int) -> Iterator[dict]:
    for index in range(rows):
        number = index % distinct
        yield {
            "data_source": "math_dapo",
            "prompt": [{"content": PROBLEM.format(number), "role": "user"}],
            "ability": "MATH",
            "reward_model": {"ground_truth": str(number % 997), "style": "rule-lighteval/MATH_v2"},
            "extra_info": {"index": f"{index:032x}"},
        }


def write(path: Path, count: int, distinct: int) -> None:
    rows = generate(count, distinct)
    if path.suffix == ".parquet":
        import pyarrow.parquet

        table = pyarrow.Table.from_pylist(list(islice(rows, 20_000)))
        with pyarrow.parquet.ParquetWriter(path, table.schema) as writer:
            while table:
                writer.write_table(table)
                table = pyarrow.Table.from_pylist(list(islice(rows, 20_000)))
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["problem", "answer"])
            writer.writerows(
                (row["prompt"][0]["content"], row["reward_model"]["ground_truth"]) for row in rows
            )
    else:
        with gzip.open(path, "wt", 1) if path.suffix == ".gz" else path.open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def measure(path: Path) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-c", LOAD, path]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"Loading {path.name} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"{path.stat().st_size / 1e6:,.0f} MB | {int(process.stdout.read()):,} | {seconds:.0f} s "
        f"| {usage.ru_utime + usage.ru_stime:.0f} s | {peak / 1e6:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    parser.add_argument("--rows", type=int, default=1_800_000)
    parser.add_argument("--distinct", type=int, default=18_000)
    args = parser.parse_args()
    if unknown := set(args.formats) - set(FORMATS):
        parser.error(f"{unknown.pop()} is none of {', '.join(FORMATS)}")
    print("| Format | On disk | Problems | Time | CPU time | Peak memory |\n" + "|---" * 6 + "|")
    for name in args.formats:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, f"task.{name}")
            with multiprocessing.Pool(1) as pool:  # or its memory would count as the load's
                pool.apply(write, (path, args.rows, args.distinct))
            print(f"| {name} | {measure(path)} |", flush=True)


if __name__ == "__main__":
    main()
