"""The memory that training needs, in bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from rl.sampling.backends.local import cache_tokens
from rl.sampling.engine.head import CHUNK_LOGITS
from rl.sampling.engine.layers import kv_widths
from rl.sampling.engine.scheduler import HEAD_ROWS
from rl.training.settings import Train, TrainingSettings

DEFAULT_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
RUNTIME = {"cpu": 0.6e9, "cuda": 1.5e9}  # the libraries; or CUDA's context and NCCL's buffers
PROMPT_TOKENS = 256  # a guess, as the problems are not read
ROOMY = 0.7  # of a GPU. The rest is for the estimate's error, and for fragments
COLOCATED_SHARE = 0.3

Parts = dict[str, float]


@dataclass(frozen=True)
class Shape:
    parameters: int
    trainable: int  # the adapter's, under LoRA
    layers: int
    hidden: int
    intermediate: int
    kv_width: int  # of one token's keys in one layer
    vocabulary: int
    context: int | None


def linear_layers(model: Any, names: Sequence[str] = ()) -> dict[str, Any]:
    """Returns the linear layers below the head: those whose paths end in these names, or all."""
    body = set(model.base_model.modules())
    endings = tuple(f".{name}" for name in names)
    layers = {}
    for path, module in model.named_modules():
        is_linear = module in body and isinstance(module, torch.nn.Linear | Conv1D)
        if is_linear and (not names or f".{path}".endswith(endings)):
            layers[path] = module
    return layers


def shape_of_model(model: Any, train: Train) -> Shape:
    parameters = sum(weight.numel() for weight in model.parameters())
    lora, linear = train.lora, linear_layers(model, train.lora_modules).values()
    config = model.config.get_text_config()
    return Shape(
        parameters=parameters,
        trainable=lora * sum(sum(layer.weight.shape) for layer in linear) if lora else parameters,
        layers=config.num_hidden_layers,
        hidden=config.hidden_size,
        intermediate=getattr(config, "intermediate_size", None) or 4 * config.hidden_size,
        kv_width=sum(kv_widths(config)) // config.num_hidden_layers,
        vocabulary=config.vocab_size,
        context=getattr(config, "max_position_embeddings", None),
    )


@dataclass(frozen=True)
class Device:
    kind: str  # "cpu" or "cuda"
    memory: float
    bf16: bool


@dataclass(frozen=True)
class Workload:
    settings: TrainingSettings
    shape: Shape
    device: Device
    launched: int | None  # ranks, or None for a lone process

    @property
    def ranks(self) -> int:
        return self.launched or 1

    @property
    def sharding(self) -> str:
        return self.settings.train.sharding if self.launched else "ddp"

    @property
    def compute_bytes(self) -> int:
        return 2 if self.device.bf16 else 4

    @property
    def weight_bytes(self) -> int:
        """DeepSpeed trains bf16 weights from an fp32 master. Without it, the weights stay fp32."""
        return 4 if self.sharding == "ddp" else self.compute_bytes

    @property
    def groups(self) -> int:
        return -(-self.settings.train.prompts // self.ranks)


@dataclass(frozen=True)
class Memory:
    """One rank's. Sampling and the update take turns, so only the larger of them counts."""

    held: Parts
    sampling: Parts
    update: Parts
    offloaded: float  # to the host

    @property
    def peak(self) -> float:
        return sum(self.held.values()) + max(sum(self.sampling.values()), sum(self.update.values()))


def _state(plan: Workload) -> Parts:
    train, shape, ranks = plan.settings.train, plan.shape, plan.ranks
    weights = plan.weight_bytes * shape.parameters / (ranks if "zero3" in plan.sharding else 1)
    state: Parts = {"weights": weights, "reference": weights * bool(train.kl and not train.lora)}
    frozen = bool(train.forward_kl) + bool(train.teacher)  # a teacher is taken to be as large
    state["frozen models"] = frozen * plan.compute_bytes * shape.parameters
    if plan.sharding == "ddp":
        buckets = 4 * shape.trainable * (ranks > 1)
        return state | {"optimiser": 8 * shape.trainable, "DDP's buckets": buckets}
    # A shard of the gradients, and its fp32 copy at the step.
    share = shape.trainable / ranks
    return state | {"optimiser": 12 * share, "gradients": (plan.weight_bytes + 4) * share}


def _autocast_copy(plan: Workload) -> float:
    """Autocast keeps its bf16 copy of each fp32 weight that trains."""
    return 2 * plan.shape.trainable * (plan.weight_bytes > plan.compute_bytes)


def _sampling(plan: Workload) -> Parts:
    settings, shape, device = plan.settings, plan.shape, plan.device
    gathered = {"gathered copy": plan.weight_bytes * shape.parameters * ("zero3" in plan.sharding)}
    if settings.train.rollout_backend.is_colocated:  # it sleeps during the update
        return {"vLLM": (settings.vllm.memory or COLOCATED_SHARE) * device.memory}
    if settings.train.rollout_backend.uses_vllm:
        return {}  # weights go to vLLM a layer at a time
    per_token = 2 * shape.layers * shape.kv_width * plan.compute_bytes
    on_gpu = device.memory if device.kind == "cuda" else None
    rows, length = plan.groups * settings.train.samples, settings.sampling.max_tokens
    budget = settings.sampling.batch_tokens or cache_tokens(per_token, on_gpu)
    tokens = max(min(budget, rows * length + plan.groups * PROMPT_TOKENS), length)
    logits = 3 * 4 * shape.vocabulary * min(rows, tokens // length, HEAD_ROWS[device.kind])
    own = {"KV cache": tokens * per_token, "logits": logits, "bf16 copy": _autocast_copy(plan)}
    return {**gathered, **own}


def _update(plan: Workload, checkpoints: bool) -> Parts:
    settings, shape, kind = plan.settings, plan.shape, plan.device.kind
    budget = settings.train.batch_tokens or DEFAULT_BATCH_TOKENS[kind]
    length = settings.sampling.max_tokens
    in_step = plan.groups * settings.train.samples * length
    tokens = max(min(budget, in_step), length)  # a pass holds at least one whole row
    layer = (8 * shape.hidden + 4 * shape.kv_width + 4 * shape.intermediate) * plan.compute_bytes
    # Checkpointing keeps each layer's input, and one layer's values and their gradients.
    checkpointed = shape.layers * shape.hidden * plan.weight_bytes + 2 * layer
    activations = tokens * (checkpointed if checkpoints else shape.layers * layer)
    gradients = 4 * shape.trainable * (plan.sharding == "ddp")
    if in_step <= budget:  # in a step of one pass, gradients come as activations go
        activations = max(activations - gradients, 0)
    return {
        "gradients": gradients,
        "activations": activations,
        "logits": 3 * 4 * min(CHUNK_LOGITS[kind], tokens * shape.vocabulary),
        "bf16 copy": _autocast_copy(plan),
    }


def _memory(plan: Workload, checkpoints: bool) -> Memory:
    device, state = plan.device, _state(plan)
    offloads = plan.sharding == "zero3-offload" and device.kind == "cuda"
    held = ({} if offloads else state) | {"runtime": RUNTIME[device.kind]}
    return Memory(held, _sampling(plan), _update(plan, checkpoints), sum(state.values()) * offloads)


def checkpoints_activations(plan: Workload) -> bool:
    """It costs a third more arithmetic, so it is on only where the update would not fit without."""
    if (asked := plan.settings.train.activation_checkpointing) is not None:
        return asked
    need = _memory(plan, checkpoints=False)
    while_updating = sum(need.held.values()) + sum(need.update.values())
    return plan.device.kind == "cuda" and while_updating > ROOMY * plan.device.memory


def memory_of(plan: Workload) -> Memory:
    return _memory(plan, checkpoints_activations(plan))
