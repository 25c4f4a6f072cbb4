"""A folder of benchmarks, with made-up samples."""

import random

from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import RunFolder
from rl.study.recipes.benchmarks import folder_name

BENCHMARKS = ("GSM8K", "MATH-500", "Minerva", "OlympiadBench", "AIME24")
SETTINGS = {"temperature": 0.6, "top_p": 0.95, "top_k": 0, "max_tokens": 99, "stop": []}


def write_suite(root, labels, benchmarks=BENCHMARKS, problems=30, samples=16):
    rng, top = random.Random(0), RunFolder(root)
    folders = {label: folder_name(label) for label in benchmarks}
    recipe = {"report": {"labels": labels}}
    write_json(top.record, {"format": 1, "benchmarks": folders, "recipe": recipe})
    for name in folders.values():
        write_json((run := top.benchmark(name)).record, {"format": 1})
        rates = [rng.betavariate(0.4, 2) for _ in range(problems)]
        for role, chances in (("base", rates), ("trained", [0.9 * (p > 0.1) for p in rates])):
            about = {"model": role, "sampling": SETTINGS, "prompt": {"template": "Q: {problem}"}}
            write_json(run.eval(role).record, {"format": 1, "backend": "vllm"} | about)
            row = {"text": "", "tokens": 5, "finish": "stop"}
            write_rows(
                run.eval(role).samples,
                (
                    row | {"problem_id": str(at), "sample": n, "correct": rng.random() < p}
                    for at, p in enumerate(chances)
                    for n in range(samples)
                ),
            )
    return root
