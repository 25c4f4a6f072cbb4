"""Reads runs, and other tools' files, into counts. It never loads a model.

`paths` chooses the reader. Our own folders go through `run_folder` and `eval_folder`, and every
other file through `formats`. Samples stream through a `Collector`, which makes an `Evaluation`.
"""

from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.paths import read_results
from rl.verdict.readers.types import Evaluation, RunResults

__all__ = ["Evaluation", "ReadOptions", "RunResults", "read_results"]
