"""The keys of `eval` and `new`. Each docstring is an entry in the reference."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from rl.core.schema import Config, OneOrMore, Operational, Text, key_error
from rl.core.settings import NEW
from rl.core.types import Decoding
from rl.sampling.backends.choose import BACKENDS, Backend, Capabilities
from rl.sampling.settings import SamplingSettings
from rl.sampling.settings.backends import auto_as
from rl.sampling.settings.prompt import Prompts

FIRST_SAMPLES = 16


class Eval(Config):
    backend: Annotated[Literal["local", "vllm", "openai", "auto"], auto_as("vllm")] = "local"
    """What samples. `openai` is any compatible server, and `auto` is `vllm` wherever that is
    installed. See [backends.md](backends.md)."""
    problems: PositiveInt = 500
    """A cap on the number of problems."""
    samples: PositiveInt = 128
    """Samples of every problem, n. With `eval.max_k`, it is 16 unless you set it."""
    max_k: PositiveInt | None = None
    """Carry the curves [on to this k](verdict.md#long-curves), by sampling each problem only until
    its eighth success. Unset, it is `eval.samples`."""
    base_tries: Annotated[int, Field(ge=0, le=4096)] = 4096
    """A cap on [the base's tries](verdict.md#the-bases-further-tries) at an open problem. A lower
    cap saves time, and can never give `expanded`."""
    temperature: NonNegativeFloat = 0.6
    """The sampling temperature of evaluations; 0 is greedy decoding."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.95
    """Nucleus sampling in evaluations; 1 turns it off."""
    top_k: NonNegativeInt = 0
    """Top-k sampling in evaluations; 0 turns it off."""
    split: Literal["test", "validation"] = "test"
    """The split to evaluate on. Choose settings on `validation`, and run `test` once."""
    every: PositiveInt | None = None
    """Also keep and evaluate the model at every so many steps."""
    against: Text | None = None
    """Compare with this earlier stage or finished run, and not with the starting model."""
    fair: bool = True
    """Give each model [its best prompt and temperature](verdict.md#the-fair-test). With
    `model: new`, it is off unless you set it."""
    fair_prompts: Prompts = ()
    """More prompts for the fair search, as templates or with the keys of `prompt`."""
    fair_temperatures: OneOrMore[PositiveFloat] = (0.25, 0.5, 1.0, 1.5)
    """The temperatures that the fair search tries, besides `eval.temperature`."""
    fair_problems: PositiveInt = 96
    """The most validation problems that the fair search, or the choice of a checkpoint, uses."""

    @property
    def capabilities(self) -> Capabilities:
        """What the chosen backend can do."""
        return BACKENDS[self.backend].capabilities

    @model_validator(mode="before")
    @classmethod
    def _few_samples_before_max_k(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("max_k"):
            return {"samples": FIRST_SAMPLES} | given
        return given


class NewModel(Config):
    layers: PositiveInt = 4
    """The number of layers in the Llama that `model: new` starts from random weights."""
    width: PositiveInt = 128
    """The hidden size of that model."""
    heads: PositiveInt = 4
    """The number of attention heads in that model."""
    context: PositiveInt = 2048
    """The context length of that model, in tokens."""

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (2 * self.heads):  # rotary positions turn pairs of numbers
            raise key_error("width", f"must be a multiple of {2 * self.heads}, twice the heads.")
        return self


class EvaluationSettings(SamplingSettings):
    """What a step needs to evaluate a model. `EvalSpec` takes from it what one evaluation is."""

    trained: OneOrMore[Text] = ()
    """Finished models to compare with `model`, in place of training one. `rlvr compare` sets it."""
    checkpoints: Operational[dict[NonNegativeInt, Text]] = Field(default={})
    """The models in [the folder](compare.md#a-folder-of-checkpoints) that `trained` names, by
    step. `rlvr compare` sets it."""
    new: NewModel = NewModel()
    eval: Operational[Eval] = Eval()

    def identity(self) -> dict[str, Any]:
        keys = super().identity()
        if self.model != NEW:
            keys = {key: value for key, value in keys.items() if not key.startswith("new.")}
        return keys

    def decoding_keys(self) -> dict[str, Any]:
        """Returns the keys of `eval` that count for a stage which samples as evaluations do."""
        names = ("temperature", "top_p", "top_k")
        return {f"eval.{name}": getattr(self.eval, name) for name in names}

    @property
    def compared_models(self) -> tuple[str, ...]:
        """The finished models that are sampled beside the base."""
        return tuple(self.checkpoints.values()) or self.trained

    @property
    def uses_tree(self) -> bool:
        """Whether our engine shares prefixes. The settings of a training can turn that off."""
        return True

    @property
    def backend(self) -> Backend:
        return Backend(
            name=self.eval.backend,
            tree=self.uses_tree,
            batch_tokens=self.sampling.batch_tokens,
            server=self.openai,
            vllm=self.vllm,
        )

    @property
    def new_model(self) -> dict[str, Any]:
        """The keys that shape `model: new`."""
        return self.model_dump(include={"new"})

    @property
    def eval_decoding(self) -> Decoding:
        return Decoding(
            max_tokens=self.sampling.max_tokens,
            temperature=self.eval.temperature,
            top_p=self.eval.top_p,
            top_k=self.eval.top_k,
        )
