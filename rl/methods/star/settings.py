"""The keys of `collect`. Each docstring is that key's entry in the reference."""

from collections.abc import Iterator
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from rl.core.schema import Config
from rl.sampling.settings.strategy import STRATEGIES, StrategyRow
from rl.training.settings import TrainingSettings
from rl.training.sft.settings import Hint


class Collect(Config):
    problems: PositiveInt = 1000
    """A cap on the training problems to sample."""
    samples: PositiveInt = 4
    """How many responses to sample for each problem."""
    keep: PositiveInt = 1
    """The most distinct responses to keep for one problem."""
    temperature: NonNegativeFloat = 1.0
    """The sampling temperature; 0 is greedy. The backend, top-p and top-k are those of `eval`."""
    correct: bool = True
    """Keep only right answers."""
    readable: bool = True
    """Keep only responses that stop by themselves, with no loop, in the problem's script."""
    sound: bool = False
    """Keep only reasoning that passes the [exact step checker](reasoning.md#traces)."""
    revisions: bool = False
    """Put up to four of the problem's wrong samples before each example, to train for `revise`."""
    hint: Hint | None = None
    """Retry unsolved problems under this template, which holds `{problem}` and `{answer}`."""


class CollectSettings(TrainingSettings):
    collect: Collect = Collect()

    def strategies_used(self) -> list[StrategyRow]:
        """Examples of revision are written as the strategy `revise` would ask for them."""
        used = super().strategies_used()
        return [*used, STRATEGIES["revise"]] if self.collect.revisions else used

    @classmethod
    def keys_read(cls) -> Iterator[str]:
        """Nothing is trained, so of `train` it reads only which engine samples."""
        for key in super().keys_read():
            if key == "train.engine" or not key.startswith("train."):
                yield key

    def identity(self) -> dict[str, Any]:
        """Its samples are an evaluation's, under any strategy, but at a temperature of its own."""
        strategy = {f"strategy.{key}": value for key, value in self.strategy.counted_keys().items()}
        decoding = self.decoding_keys() | {
            "eval.temperature": None,
            "eval.backend": self.eval.backend,
        }
        return super().identity() | strategy | decoding

    def user_code(self) -> list[str]:
        return [*self.strategy.user_code(), *self.task.graders()]
