"""The keys of `reward`, and the settings of GRPO. Each docstring is an entry in the reference."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from rl.core.schema import Config, as_list
from rl.training.settings import TrainingSettings


class Reward(Config):
    correct: NonNegativeFloat = 1.0
    """The weight of a right answer. [algorithms.md](algorithms.md#rewards) defines each term."""
    format: NonNegativeFloat = 0.0
    """The weight of keeping to the form that the prompt asks for."""
    length: NonNegativeFloat = 0.0
    """The weight of a penalty on every token."""
    overlong: NonNegativeFloat | None = None
    """The weight of a penalty on nearing `sampling.max_tokens`. Unset, the algorithm's own."""
    overlong_buffer: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The share of `sampling.max_tokens` over which that penalty grows."""
    repetition: NonNegativeFloat = 0.0
    """The weight of a penalty on repeated runs of words."""
    language: NonNegativeFloat = 0.0
    """The weight of staying in the problem's script."""
    custom: dict[str, float] = Field(default={})
    """[Your own functions](python.md#a-reward) and weights, as `{file.py:function: weight}`."""

    @field_validator("custom", mode="before")
    @classmethod
    def _a_bare_name_weighs_one(cls, given: object) -> object:
        names = as_list(given)
        return dict.fromkeys(names, 1.0) if all(isinstance(each, str) for each in names) else given

    @model_validator(mode="after")
    def _pays_for_something(self) -> Self:
        weights = self.model_dump(exclude={"overlong_buffer", "custom"}) | self.custom
        if not any(weights.values()):
            raise ValueError("has only weights of 0, so there is nothing to learn. Raise one.")
        return self


class GrpoSettings(TrainingSettings):
    reward: Reward = Reward()

    @model_validator(mode="after")
    def _tell_the_task_of_custom_rewards(self) -> Self:
        has_them = self.kind == "grpo" and bool(self.reward.custom)
        vars(self)["task"] = self.task.for_custom_rewards(has_them)
        return self

    def user_code(self) -> list[str]:
        advantage = [self.train.advantage] if self.train.advantage else []
        return [*super().user_code(), *self.reward.custom, *advantage, *self.task.graders()]
