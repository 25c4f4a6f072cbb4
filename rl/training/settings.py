"""The keys of `train`. Each docstring is that key's entry in the reference."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from rl.core.schema import Config, Operational, Text, key_error, suggest
from rl.core.store.checkpoints import stopped_at
from rl.evaluation.settings import EvaluationSettings
from rl.sampling.settings.backends import auto_as
from rl.training.grpo.algorithms import ALGORITHMS, LOSSES, Algorithm, Loss

T = TypeVar("T")
ForGrpo = Annotated[T, "grpo"]  # marks a key of `train` that supervised training does not read
Share = Annotated[float, Field(ge=0, le=1)]
Beta = Annotated[float, Field(ge=0, lt=1)]


def _preset(key: str, otherwise: float) -> Any:
    """A default that the algorithm may replace."""
    return Field(
        default_factory=lambda keys: ALGORITHMS[keys["algorithm"]].presets.get(key, otherwise)
    )


@dataclass(frozen=True)
class RolloutBackend:
    """Where the samples of a training step are drawn."""

    is_colocated: bool = False
    """vLLM draws them on the trainer's own GPUs."""
    is_remote: bool = False
    """The vLLM server at `vllm.url` draws them."""

    @property
    def uses_vllm(self) -> bool:
        return self.is_colocated or self.is_remote


ROLLOUT_BACKENDS = {
    "local": RolloutBackend(),
    "vllm-colocate": RolloutBackend(is_colocated=True),
    "vllm-server": RolloutBackend(is_remote=True),
}


class Train(Config):
    algorithm: ForGrpo[str] = "grpo"
    """One of those in [algorithms.md](algorithms.md). It presets the keys marked \\*."""
    advantage: ForGrpo[Text | None] = None
    """[Your own](python.md#an-advantage) `module:function`, in the place of the algorithm's."""
    engine: Literal["tree", "stock"] = "tree"
    """`stock` is TRL's own trainer and transformers' `generate`, with no sharing."""
    rollouts: ForGrpo[
        Annotated[
            Literal["local", "vllm-colocate", "vllm-server", "auto"], auto_as("vllm-colocate")
        ]
    ] = "local"
    """What samples during training. `auto` is `vllm-colocate` wherever vLLM is installed. See
    [backends.md](backends.md)."""
    steps: PositiveInt = 160
    """Optimiser steps."""
    max_samples: ForGrpo[PositiveInt | None] = None
    """A sampling budget: stop before `steps` once this many samples are drawn, kept or not."""
    prompts: PositiveInt = 8
    """The batch size over all ranks: problems in a GRPO step, or examples in an SFT step."""
    samples: ForGrpo[Annotated[int, Field(ge=2)]] = 16
    """The group size: how many samples each problem gets, TRL's `num_generations`."""
    stratified: ForGrpo[bool] = False
    """Spread a group's samples evenly over the policy's distribution, which
    [saves rollouts](algorithms.md#stratified-groups)."""
    rounds: ForGrpo[PositiveInt] = _preset("rounds", 1)
    """Dynamic sampling: above 1, drop all-right and all-wrong groups, and draw up to this many
    batches to fill one."""
    updates: ForGrpo[PositiveInt] = _preset("updates", 1)
    """Optimiser steps on each batch, TRL's `num_iterations`. Clipping acts from the second on."""
    clip_low: ForGrpo[Annotated[float, Field(gt=0, lt=1)]] = _preset("clip_low", 0.2)
    """A token's probability ratio is clipped below at 1 minus this value, TRL's `epsilon`."""
    clip_high: ForGrpo[PositiveFloat] = _preset("clip_high", 0.2)
    """The ratio is clipped above at 1 plus this value, TRL's `epsilon_high`."""
    pass_k: ForGrpo[PositiveInt] = 4
    """The k that `pass-at-k` trains for."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """`muon` suits a [small new model](runs.md#a-new-model). It cannot be sharded."""
    lr: PositiveFloat = 1e-5
    """The learning rate."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay, as in AdamW."""
    adam_betas: tuple[Beta, Beta] = (0.9, 0.999)
    """The decay rates of Adam's two moments."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """How the learning rate decays."""
    warmup_steps: NonNegativeInt = 0
    """Steps over which the learning rate rises from 0."""
    temperature: ForGrpo[PositiveFloat] = _preset("temperature", 1.0)
    """The temperature of the rollouts. They use no top-p or top-k, which would bias the
    gradient."""
    kl: ForGrpo[NonNegativeFloat] = _preset("kl", 0.0)
    """The weight of the KL penalty, TRL's `beta`. The reference is the starting model, until a
    reset."""
    forward_kl: ForGrpo[NonNegativeFloat] = 0.0
    """The weight of KL(base, policy), to [keep its coverage](algorithms.md#forward-kl)."""
    entropy: ForGrpo[NonNegativeFloat] = 0.0
    """The weight of an entropy bonus, TRL's `entropy_coef`."""
    mask_truncated: ForGrpo[bool] = False
    """Give no loss to samples that reach `sampling.max_tokens`. They still count in their group."""
    teacher: ForGrpo[Text | None] = None
    """For the algorithm `distill`: a model, or an earlier stage, with the policy's tokenizer."""
    pass_rate: ForGrpo[tuple[Share, Share] | None] = None
    """Train only on problems whose measured pass rate lies in `[low, high]`."""
    pass_rate_problems: ForGrpo[PositiveInt] = 2000
    """A cap on the problems that are measured, each with `train.samples` samples."""
    curriculum: ForGrpo[bool] = False
    """Draw most from the [levels of difficulty](algorithms.md#choosing-problems) that the policy
    now solves about half of the time."""
    trl: ForGrpo[dict[str, JsonValue]] = Field(default={})
    """Further options of TRL's `GRPOConfig`, as `{name: value}`. One that would have no effect is
    refused."""
    validate_every: NonNegativeInt = _preset("validate_every", 0)
    """Steps between measures of pass@1 on the validation split. 0 is never."""
    validate_problems: PositiveInt = 128
    """The most validation problems to sample each time."""
    validate_samples: PositiveInt = 4
    """Samples of each validation problem, drawn with the settings of `eval`."""
    reset_every: ForGrpo[NonNegativeInt] = 0
    """Steps between resets of the reference and the optimiser. 0 is never."""
    reset_patience: ForGrpo[NonNegativeInt] = _preset("reset_patience", 0)
    """Also reset after this many validations in a row with no new best. 0 is never."""
    stop_without_gradient: ForGrpo[bool] = True
    """Stop early once the run has [lost its gradient](runs.md#alerts)."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are clipped to this norm."""
    batch_tokens: Operational[PositiveInt | None] = None
    """Tokens in one forward and backward pass. Unset: 1,024 on a CPU, 8,192 on a GPU."""
    activation_checkpointing: Operational[bool | None] = None
    """Compute activations again in the backward pass (gradient checkpointing). Unset, it is on
    where a GPU's memory needs it."""
    sharding: Operational[Literal["ddp", "zero2", "zero3", "zero3-offload"]] = "ddp"
    """How the model is split under `rlvr launch`. A lone process ignores it."""
    lora: PositiveInt | None = None
    """Train a LoRA adapter of this rank, with the base frozen."""
    lora_modules: tuple[Text, ...] = ()
    """The layers that LoRA adapts, as in `[q_proj, v_proj]`. Unset, all linear layers but the
    head."""
    lora_alpha: PositiveInt = 32
    """LoRA's alpha. Keeping it fixed keeps the best learning rate about the same at any rank."""
    save_every: Operational[PositiveInt] = 40
    """Steps between checkpoints."""

    @field_validator("algorithm")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in ALGORITHMS:
            raise ValueError(f"cannot be {name!r}. {suggest(name, ALGORITHMS)}")
        return name

    @field_validator("lora_modules", mode="before")
    @classmethod
    def _a_bare_name_is_a_list(cls, given: object) -> object:
        if given in (None, "all-linear", ["all-linear"]):  # PEFT's name for the default
            return ()
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.algorithm == "pass-at-k" and self.pass_k >= self.samples:
            raise key_error("pass_k", f"must be below train.samples ({self.samples}). Lower it.")
        if ALGORITHMS[self.algorithm].has_teacher != bool(self.teacher):
            raise key_error("teacher", "and train.algorithm=distill need each other. Set both.")
        if self.pass_rate and self.pass_rate[0] > self.pass_rate[1]:
            raise key_error("pass_rate", "is [low, high]. Swap its two numbers.")
        if self.reset_patience and not self.validate_every:
            raise key_error(
                "reset_patience", "needs validation. Set train.validate_every, or set this to 0."
            )
        if self.optimizer == "muon" and self.sharding != "ddp":
            raise key_error(
                "optimizer",
                f"is muon, which needs whole matrices, and {self.sharding} cuts them up. "
                "Set it to adamw, or set train.sharding=ddp.",
            )
        if self.max_samples and self.max_samples < self.samples:
            raise key_error("max_samples", f"is less than one group of {self.samples}. Raise it.")
        if self.max_samples and self.rounds > 1 and self.schedule != "constant":
            raise key_error(
                "schedule",
                "cannot decay when dynamic sampling under train.max_samples leaves the number "
                "of steps open. Set it to constant.",
            )
        return self

    @property
    def rollout_backend(self) -> RolloutBackend:
        return ROLLOUT_BACKENDS[self.rollouts]

    @property
    def method(self) -> Algorithm:
        method = ALGORITHMS[self.algorithm]
        return replace(method, scale_rewards=False) if self.advantage else method

    @property
    def loss(self) -> Loss:
        """The algorithm's, unless `trl` names another."""
        return LOSSES.get(str(self.trl.get("loss_type"))) or LOSSES[self.method.loss]

    @property
    def resets(self) -> bool:
        return bool(self.reset_every or self.reset_patience)

    @property
    def max_groups(self) -> int:
        return self.max_samples // self.samples if self.max_samples else 2**62

    @property
    def most_steps(self) -> int:
        """With `rounds` above 1, the budget may run out sooner."""
        return min(self.steps, -(-self.max_groups // self.prompts) * self.updates)

    def is_due(self, step: int, every: int) -> bool:
        """What falls due within a batch's updates waits for their end: a batch is never saved."""
        at_end = step % self.updates == 0
        return bool(every) and at_end and step // every > (step - self.updates) // every


GRPO_KEYS = {name for name, field in Train.model_fields.items() if "grpo" in field.metadata}


class TrainingSettings(EvaluationSettings):
    """What every kind of training reads."""

    train: Train = Train()

    validates: ClassVar[bool] = True  # its model solves problems, which a reward model does not

    @property
    def uses_tree(self) -> bool:
        return self.train.engine == "tree"

    def identity(self) -> dict[str, Any]:
        keys = super().identity()
        if not self.strategy.uses_tools:  # any other strategy only chooses among finished samples
            keys = {key: value for key, value in keys.items() if not key.startswith("strategy.")}
        if self.train.validate_every and self.validates:
            keys |= self.decoding_keys()
        return keys

    def user_code(self) -> list[str]:
        return [*self.strategy.user_code()] if self.strategy.uses_tools else []

    def can_continue(self, key: str, old: Any, new: Any) -> bool:
        """From its last checkpoint, a training can go on past an early stop, and at a constant
        rate to more steps."""
        if key == "train.stop_without_gradient":
            stop = stopped_at(self.folder)
            return (
                not (stop and self.folder.model.exists()) or stop in self.folder.checkpoint_steps()
            )
        if key != "train.steps" or self.train.schedule != "constant":
            return False
        saved = self.folder.checkpoint_steps()
        is_resumable = old in saved or not self.folder.model.exists()
        return is_resumable and bool(saved) and new > saved[-1]
