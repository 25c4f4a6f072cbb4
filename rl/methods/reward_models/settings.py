"""The keys of `reward_model`. Each docstring is that key's entry in the reference."""

from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveInt

from rl.core.schema import Config, Text
from rl.training.sft.settings import SupervisedSettings


class RewardModelConfig(Config):
    labels: Literal["outcome", "rollouts", "exact", "file"] = "outcome"
    """What each step is to predict. See [reasoning.md](reasoning.md#reward-models)."""
    data: Text | None = None
    """The solutions to learn from: a file, or the name of an earlier `collect` stage."""
    test: Text | None = None
    """A file in PRM800K's layout to measure it on. Unset, `model`'s own held-out samples."""
    rollouts: PositiveInt = 8
    """Completions of each step, for the labels `rollouts`."""
    soft: bool = True
    """A rollout label is the share of completions that end right. If off, it is whether any
    does."""
    likelihood: NonNegativeFloat = 0.0
    """The weight with which the log-probability of the solution so far joins each step's log-odds.
    Without it, a tiny model learns only how hard the problem is."""
    separator: Text = "\n"
    """The text that ends a step."""


class RewardModelSettings(SupervisedSettings):
    reward_model: RewardModelConfig = RewardModelConfig()

    validates: ClassVar[bool] = False

    def identity(self) -> dict[str, Any]:
        samples = self.reward_model.labels == "rollouts"
        return super().identity() | (self.decoding_keys() if samples else {})

    def user_code(self) -> list[str]:
        is_graded = self.reward_model.labels in ("outcome", "rollouts")
        return self.task.graders() if is_graded else []
