"""Other tools' samples, a file for each tool. Each has `NAME`, `fits(row)` and `read(files, into)`.

`counts` reads tables that hold no samples.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from rl.tasks.tables import Row
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.formats import (
    evalscope,
    inspect,
    lighteval,
    lists,
    lm_eval,
    nemo_gym,
    nemo_skills,
    openai_batch,
    opencompass,
    qwen,
    trl,
    verl,
)


class Format(Protocol):
    NAME: str

    def fits(self, row: Row) -> bool: ...

    def read(self, files: Sequence[Path], into: Collector) -> None: ...


TOOLS: tuple[Format, ...] = (
    *(qwen, lm_eval, lighteval, verl, trl, inspect, nemo_skills, nemo_gym, evalscope),
    *(opencompass, openai_batch),
)


def format_of(row: Row) -> Format | None:
    return next((each for each in (*TOOLS, lists) if each.fits(row)), None)
