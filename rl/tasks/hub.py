"""Problems from a data set on the Hugging Face hub, and the standard benchmarks by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic import model_validator

from rl.core.schema import Text, suggest
from rl.core.types import Problem, Split, UserError
from rl.tasks.base import BaseTask
from rl.tasks.table import RowTask
from rl.tasks.tables import Row, as_data
from rl.tasks.tables.folders import is_saved_dataset
from rl.tasks.tables.limits import MAX_ROW


@cache
def _load(where: str, subset: str | None, revision: str | None) -> Mapping[str, Any]:
    """`datasets` takes seconds to import, so it waits until the problems are wanted."""
    import datasets

    try:
        if is_saved_dataset(Path(where)):
            saved = datasets.load_from_disk(where)
            return saved if isinstance(saved, Mapping) else {"train": saved}
        return datasets.load_dataset(where, subset, revision=revision)
    except Exception as error:  # it raises many kinds, its HTTP client's among them
        cause = " ".join(f"{error} {error.__cause__ or ''}".split())[:400].rstrip(".")
        raise UserError(
            f"Cannot load the data set {where}: {cause}. Check task.hub, task.subset and the "
            "connection. A gated set needs `hf auth login`. With no connection, set task.hub to a "
            "folder with a copy."
        ) from None


class Hub(RowTask):
    hub: Text
    """A data set's name on the hub, or a folder with a copy of it."""
    subset: str | None = None
    """Its configuration, if it has several."""
    split: str | None = None
    """Take this split alone, as if it were a file. Unset, its own splits keep their roles."""
    revision: str | None = None
    """A commit, tag or branch."""

    @property
    def label(self) -> str:
        return str(getattr(self, "name", None) or Path(self.hub).name)

    @property
    def has_training_split(self) -> bool:
        return super().has_training_split and bool(self.split or "train" in self.official())

    @property
    def _splits(self) -> Mapping[str, Any]:
        folder = Path(self.hub).expanduser()
        if folder.is_file():
            raise UserError(f"{self.hub} is a file. Give it as task.path.")
        where = str(folder.resolve()) if folder.is_dir() else self.hub
        return _load(where, self.subset, self.revision)

    def official(self) -> Mapping[str, str]:
        """The data set's split for each of ours that it has."""
        if len(self._splits) == 1 and "test" not in self._splits:
            return {"train": next(iter(self._splits))}
        return {name: name for name in ("train", "validation", "test") if name in self._splits}

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        from rl.tasks.tables.arrow import BATCH_ROWS, arrow_rows

        split = self.split or next(iter(self.official().values()), None)
        if split not in self._splits or split is None:
            advice = suggest(split or "", map(str, self._splits))
            raise UserError(f"{self.hub} has no split {split or 'train'}. Set task.split. {advice}")
        name = f"{self.hub} ({split})"
        batches = self._splits[split].with_format("arrow").iter(BATCH_ROWS)
        yield name, as_data(arrow_rows(batches, name, MAX_ROW))

    @cached_property
    def _held_out(self) -> dict[str, BaseTask]:
        official = {} if self.split else self.official()
        return {
            role: self.with_keys(split=split, validation=None, test=None)
            for role, split in official.items()
            if role != "train"
        }

    def source(self, split: Split) -> BaseTask:
        if split == "train" or getattr(self, split):
            return super().source(split)
        return self._held_out.get(split, self)

    def make_split(self, split: Split) -> Sequence[Problem]:
        if not self.split and self.official() and "train" not in self.official():
            raise UserError(
                f"{self.hub} is a test set, with no {split} problems. Give it as task.test beside "
                f"another task, or set task.split to {next(iter(self.official().values()))} "
                "to divide it like a file."
            )
        return super().make_split(split)


@dataclass(frozen=True)
class Preset:
    hub: str
    splits: Mapping[str, str]
    subset: str | None = None
    competition: bool = True  # where 2^{10} is a fair answer
    tolerance: float | None = None  # where the golds are rounded


BOTH = {"train": "train", "test": "test"}
TEST = {"test": "test"}
PRESETS = {
    "gsm8k": Preset("openai/gsm8k", BOTH, "main", competition=False),
    "svamp": Preset("ChilleD/SVAMP", BOTH, competition=False),
    "math": Preset("DigitalLearningGmbH/MATH-lighteval", BOTH),
    "math-500": Preset("HuggingFaceH4/MATH-500", TEST),
    "aime": Preset("HuggingFaceH4/aime_2024", {"test": "train"}),
    "amc": Preset("math-ai/amc23", TEST),
    # Its golds mostly have two or three significant figures.
    "minerva": Preset("math-ai/minervamath", TEST, tolerance=0.01),
    "olympiadbench": Preset("math-ai/olympiadbench", TEST),
}


class Benchmark(Hub):
    name: str
    takes_outer_grader: ClassVar[bool] = False

    @property
    def needs_gold(self) -> bool:
        """Its problems and answers are the same under any grader."""
        return True

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        preset = PRESETS[given["name"]]
        keys = {"hub": preset.hub, "subset": preset.subset, "allow_expressions": preset.competition}
        return keys | ({"tolerance": preset.tolerance} if preset.tolerance else {}) | given

    def official(self) -> Mapping[str, str]:
        return PRESETS[self.name].splits
