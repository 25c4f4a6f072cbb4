"""lm-eval's `--log_samples`: a row for each document and filter, all with the same samples."""

import re
from collections.abc import Sequence
from pathlib import Path

from rl.core.types import Problem
from rl.tasks.tables import Row, nested
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "lm-eval"
FILE_NAME = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT")
SETTINGS = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_gen_toks"}
ARGUMENTS = "arguments.gen_args_0"


def fits(row: Row) -> bool:
    return cells.has(row, "doc_id", "resps")


def read(files: Sequence[Path], into: Collector) -> None:
    tasks = {file: named[1] if (named := FILE_NAME.match(file.name)) else "" for file in files}
    one_task = len(set(tasks.values())) == 1  # each task has settings of its own
    for file in files:
        if "__" in file.parent.name:  # how it spells a hub name
            into.setting("model", file.parent.name.replace("__", "/"), str(file))
        seen: dict[tuple[str, str], str] = {}
        taken: dict[str, int] = {}
        for row in into.options.read_rows(file, expect=("doc_id", "resps")):
            id_ = cells.id_in(row, "doc_id")
            texts = _texts(row)
            # Older versions do not name the filter, and then only equal samples show a repeat.
            if row.text("filter") or taken.get(id_) != hash(tuple(texts)):
                cells.once(seen, (id_, row.text("filter")), row, f"doc_id {id_}")
            if id_ in taken:
                continue
            taken[id_] = hash(tuple(texts))
            for ours, theirs in SETTINGS.items() if one_task else ():
                into.setting(f"sampling.{ours}", row.get(f"{ARGUMENTS}.arg_1.{theirs}"), row.place)
            doc = Row(nested(row.get("doc")) or {}, row.place)
            gold = cells.gold_in(row, "target")
            problem = Problem(id_, cells.question_in(doc), gold, cells.tags_in(doc))
            asked = row.get(f"{ARGUMENTS}.arg_0")
            prompt = asked if isinstance(asked, str) else ""  # a chat API's is a list of messages
            into.add(into.accumulator(problem, row.place, tasks[file], prompt), *map(Sample, texts))


def _texts(row: Row) -> list[str]:
    requests = cells.list_in(row, "resps")
    texts = requests[0] if len(requests) == 1 else None
    # A request for a likelihood has a continuation where a generation has its settings.
    continuation = isinstance(nested(row.get(f"{ARGUMENTS}.arg_1")), str)
    if continuation or not isinstance(texts, list) or not all(isinstance(t, str) for t in texts):
        raise cells.refusal(
            row,
            "`resps` holds log-likelihoods, not samples. "
            "Run a generate_until task, with `repeats` for the number of samples.",
        )
    return texts
