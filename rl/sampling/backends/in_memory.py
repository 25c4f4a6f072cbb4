"""Writes a model that is in memory to a folder that every backend can load.

The model is only read. So it makes no difference how a trainer has wrapped or patched it.
"""

import re
import shutil
from copy import copy, deepcopy
from pathlib import Path
from typing import Any

from peft import LoraConfig, PeftModel, get_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from safetensors.torch import save_file
from torch import Tensor
from torch.distributed.tensor import DTensor
from transformers import GenerationConfig, PreTrainedModel
from transformers.modeling_utils import unwrap_model

from rl.core.store.digests import weights_digest
from rl.core.store.layout import training_record
from rl.core.types import UserError, stable_hash
from rl.sampling.backends.checkpoints import load_tokenizer
from rl.sampling.backends.text import end_tokens, vocabulary_hash
from rl.sampling.backends.weights import quiet_transformers

# In the name of a tensor: what marks it as an adapter's, and what PEFT adds to one of the base's.
_OF_ADAPTER = re.compile(r"\.(lora_|modules_to_save\.|trainable_tokens_)")
_PEFT_WRAPPER = re.compile(r"\.(base_layer|original_module|token_adapter)\b")
SAVE_AND_COMPARE = "Save the model, and give its folder to `rlvr compare`."


def _unwrapped(model: Any) -> Any:
    """Returns the transformers model within DDP, `torch.compile` and PEFT."""
    model = unwrap_model(model)
    model = getattr(model, "_orig_mod", model)
    return model.get_base_model() if isinstance(model, PeftModel) else model


def check_in_memory(model: Any) -> None:
    """Refuses a model that cannot be written as it is."""
    for parameter in model.parameters():
        if isinstance(parameter, DTensor) or hasattr(parameter, "ds_id") or parameter.is_meta:
            raise UserError(f"The model's weights are sharded or offloaded. {SAVE_AND_COMPARE}")
    inner = _unwrapped(model)
    if not isinstance(inner, PreTrainedModel) or not inner.can_generate():
        raise UserError(
            f"A {type(inner).__name__} is no language model of transformers. "
            "Give one from AutoModelForCausalLM, with or without LoRA."
        )
    if getattr(inner, "hf_quantizer", None):
        raise UserError(f"A quantized model cannot be read from memory. {SAVE_AND_COMPARE}")
    configs = getattr(model, "peft_config", None) or getattr(inner, "peft_config", {})
    if not all(isinstance(config, LoraConfig) for config in configs.values()):
        raise UserError("The model has an adapter that is no LoRA. Merge it into its base first.")
    _active_adapter(inner)


def _active_adapter(model: Any) -> str | None:
    """Returns the name of the adapter that a forward pass adds to the weights, if any."""
    names = set()
    for layer in model.modules():
        if isinstance(layer, LoraLayer) and not (layer.disable_adapters or layer.merged):
            names.update(layer.active_adapters)
    if len(names) > 1:
        raise UserError(
            f"The model has several active adapters ({', '.join(sorted(names))}). "
            "Choose one with set_adapter, or merge them."
        )
    return names.pop() if names else None


def _save_adapter(model: Any, name: str, folder: Path) -> None:
    """Saves it apart from the weights, as merging in bf16 would round a small change away."""
    stored = get_peft_model_state_dict(model, adapter_name=name, save_embedding_layers=False)
    tensors: dict[str, Tensor] = {}
    for key, tensor in stored.items():
        tensors[f"base_model.model.{key}"] = tensor.to("cpu", copy=True).contiguous()
    if not any(tensor.any() for key, tensor in tensors.items() if ".lora_A." not in key):
        return  # it is untrained, and so the weights alone are the model
    save_file(tensors, folder / "adapter_model.safetensors")
    config = deepcopy(model.peft_config[name])
    config.base_model_name_or_path = None  # its base is the weights beside it
    config.init_lora_weights = True  # kinds such as PiSSA would change that base a second time
    for key, value in vars(config).items():
        if isinstance(value, set):  # whose order, and so the digest, differs between processes
            setattr(config, key, sorted(value))
    config.save_pretrained(folder)


@quiet_transformers()
def save_in_memory(model: Any, tokenizer: Any, folder: Path) -> str:
    """Writes the model, and returns a digest of its weights and of how it reads and ends a text.

    With no `tokenizer`, it takes that of the folder or hub name that it was loaded from.
    """
    model = _unwrapped(model)
    if tokenizer is None and not model.name_or_path:
        raise UserError("The model was not loaded from a folder or the hub. Give its tokenizer=.")
    tokenizer = load_tokenizer(model.name_or_path) if tokenizer is None else tokenizer
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # within a processor
    weights = {}
    for name, tensor in model.state_dict().items():
        if not _OF_ADAPTER.search(name):
            weights[_PEFT_WRAPPER.sub("", name)] = tensor
    # `save_pretrained` edits the config, refuses some sampling settings, and may save only LoRA.
    twin = copy(model)
    twin.config = deepcopy(model.config)
    twin.config.use_cache = True
    twin.generation_config = GenerationConfig(eos_token_id=model.generation_config.eos_token_id)
    twin._hf_peft_config_loaded = False
    twin.save_pretrained(folder, state_dict=weights)
    tokenizer.save_pretrained(folder)
    if adapter := _active_adapter(model):
        _save_adapter(model, adapter, folder)
    earlier_training = training_record(Path(model.name_or_path))
    if model.name_or_path and earlier_training.is_file():
        shutil.copyfile(earlier_training, training_record(folder))
    ends = end_tokens(tokenizer, model.generation_config)
    reading = vocabulary_hash(tokenizer), tokenizer.chat_template, ends
    return f"{stable_hash(weights_digest(str(folder)), reading):016x}"
