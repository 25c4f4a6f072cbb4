"""Builds a model from its weights and adapters, and refuses one whose tensors do not all fit.

transformers and PEFT fill a missing tensor with random numbers, and pass over an unused one.
"""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    GenerationConfig,
)

from rl.core.faults import is_out_of_room, model_error
from rl.core.store.adapter_folders import ADAPTER_CONFIG
from rl.core.types import UserError
from rl.sampling.backends.adapters import Parts, adapter_tensors, parts_of
from rl.sampling.backends.tensors import (
    model_file,
    read_tensors,
    refuse_misfits,
    unwrapped,
    weight_files,
)
from rl.sampling.engine.precision import dithered, release_dither

# Older releases of transformers stored these constants with the weights.
_BUFFER = re.compile(
    r"\.(inv_freq|masked_bias|causal_mask|attn\.(attention\.)?bias|attention\.bias)$"
)
_OTHER_MODALITY = re.compile(r"vision|visual|audio|multi_?modal|mm_projector")
_DRAFT_HEAD = re.compile(r"(^|\.)mtp[._]")


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Without its notices and progress bars, which a program that calls us gets back."""
    settings = transformers.logging
    verbosity, had_bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        settings.set_verbosity(verbosity)
        if had_bars:
            settings.enable_progress_bar()


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Turns what the libraries raise about a model's files into one message."""
    try:
        with quiet_transformers():
            yield
    except Exception as error:  # each library beneath has its own, and tokenizers a bare one
        if is_out_of_room(error) or isinstance(error, UserError):
            raise
        needs = "a causal language model and its tokenizer, from save_pretrained"
        raise model_error("load the model", model, error, needs) from None


def auto_class(config: Any) -> Any:
    """Some language models, such as Mistral 3, load only together with their vision tower."""
    is_composite = config.get_text_config() is not config
    is_apart = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or not is_composite
    return AutoModelForCausalLM if is_apart else AutoModelForImageTextToText


def _config(weights: str) -> Any:
    return AutoConfig.from_pretrained(weights, trust_remote_code=False)


def _unused(names: Iterable[str], config: Any) -> list[str]:
    """Leaves out of `names` the tensors that play no part in writing text."""
    text = config.get_text_config()
    # A head for multi-token prediction is often stored as one more layer.
    first = getattr(text, "num_hidden_layers", 0)
    count = getattr(text, "num_nextn_predict_layers", None) or 0
    draft_layers = tuple(f"model.layers.{first + at}." for at in range(count))
    unused = []
    for name in names:
        is_draft = _DRAFT_HEAD.search(name) or name.startswith(draft_layers)
        is_other_modality = text is not config and _OTHER_MODALITY.search(name)
        if not (_BUFFER.search(name) or is_draft or is_other_modality):
            unused.append(name)
    return unused


def _has_own_head(tensors: dict[str, torch.Tensor]) -> bool:
    """Sharded training can part a head from the embeddings that the config ties it to."""
    head = tensors.get("lm_head.weight")
    inputs = [each for name, each in tensors.items() if name.endswith("embed_tokens.weight")]
    return head is not None and len(inputs) == 1 and not torch.equal(head, inputs[0])


def _class_for(parts: Parts, config: Any) -> Any:
    """An adapter of a whole vision model has other names than one of its text part."""
    if config.get_text_config() is not config:
        for adapter in parts.adapters:
            if any(".language_model." in name for name in adapter_tensors(adapter)):
                return AutoModelForImageTextToText
    return auto_class(config)


def _whole_model(parts: Parts, dtype: Any, on_meta: bool) -> Any:
    weights = parts.weights
    config, files = _config(weights), weight_files(weights)
    if not files:
        raise UserError(f"{weights} holds no weights: it has no model.safetensors. Restore it.")
    stored = read_tensors(files)
    tensors = unwrapped(stored)
    options = {"dtype": dtype, "output_loading_info": True, "ignore_mismatched_sizes": True}
    # Given a folder's name, transformers would itself apply an adapter that lies in it.
    if not on_meta and tensors.keys() == stored.keys() and not model_file(weights, ADAPTER_CONFIG):
        model, found = _class_for(parts, config).from_pretrained(weights, **options)
    else:
        with torch.device("meta"):
            empty = _class_for(parts, config).from_config(config)
        if on_meta:
            tensors = {name: tensor.to("meta") for name, tensor in tensors.items()}
            options |= {"device_map": "meta", "use_kernels": False}
        options |= {"config": empty.config, "state_dict": tensors}
        model, found = type(empty).from_pretrained(None, **options)
        model.name_or_path = model.config.name_or_path = weights
    shapes = [f"{name} {list(has)}, not {list(due)}" for name, has, due in found["mismatched_keys"]]
    unused = _unused(found["unexpected_keys"], config)
    faults = {"Missing": found["missing_keys"], "Unused": unused, "Of another shape": shapes}
    refuse_misfits(weights, "its config.json", faults)
    return model


def _refuse_no_change(adapter: Path, config: Any, tensors: dict[str, torch.Tensor]) -> None:
    if not config.lora_alpha and not any(config.alpha_pattern.values()):
        raise UserError(
            f"The adapter {adapter} changes nothing, as lora_alpha is 0 in its {ADAPTER_CONFIG}. "
            "verl's merger can leave it so. Set it to the value that was used in training."
        )
    starts_at_zero = [each for name, each in tensors.items() if not re.search(r"lora_A\b", name)]
    if not any(tensor.any() for tensor in starts_at_zero):
        raise UserError(
            f"The adapter {adapter} changes nothing, as all its lora_B tensors are 0 or absent. "
            "Name one that was saved after training."
        )


def _with_adapter(model: Any, adapter: Path, whole_config: Any) -> Any:
    from peft import LoraConfig, PeftConfig, PeftModel, set_peft_model_state_dict

    config, tensors = PeftConfig.from_pretrained(str(adapter)), adapter_tensors(adapter)
    if not isinstance(config, LoraConfig):
        raise UserError(f"{adapter} is no LoRA adapter. Merge it into its base, and name that.")
    _refuse_no_change(adapter, config, tensors)
    if model.device.type == "meta":
        tensors = {name: tensor.to("meta") for name, tensor in tensors.items()}
        config.init_lora_weights = True  # some other kinds need the base's values
    config.inference_mode = True
    try:
        with warnings.catch_warnings(action="ignore"):
            adapted = PeftModel(model, config)
            found = set_peft_model_state_dict(adapted, tensors)
    except (KeyError, RuntimeError, ValueError) as error:
        if is_out_of_room(error):
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise UserError(
            f"The adapter {adapter} does not fit {model.name_or_path}: "
            f"{' '.join(cause.splitlines()[:2])}\nPut it on the model that it was trained on."
        ) from None
    faults = {
        "Missing": [name for name in found.missing_keys if ".lora_" in name],
        "Unused": _unused(found.unexpected_keys, whole_config),
    }
    as_stored = {
        fault: [n.replace(".default", "") for n in names] for fault, names in faults.items()
    }
    refuse_misfits(str(adapter), f"its {ADAPTER_CONFIG} and {model.name_or_path}", as_stored)
    return adapted


def _merged(adapted: Any) -> Any:
    """PEFT would merge a change of the head into the embeddings that it is tied to, and back."""
    from peft.tuners.lora import LoraLayer

    ends = adapted.get_input_embeddings(), adapted.get_output_embeddings()
    if any(isinstance(end, LoraLayer) for end in ends) and ends[0].weight is ends[1].weight:
        head = getattr(ends[1], "base_layer", ends[1])
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
    with warnings.catch_warnings(action="ignore"):
        return adapted.merge_and_unload()


def check_weights(parts: Parts) -> None:
    """Loads the model on the meta device, which reads only its tensors' names and shapes."""
    with loading(parts.weights):
        config = _config(parts.weights)
        if getattr(config, "quantization_config", None):
            return  # its tensors depend on the quantizer, and are checked as they are loaded
        model = _whole_model(parts, torch.float32, on_meta=True)
        for adapter in parts.adapters:
            model = _with_adapter(model, adapter, config).unload()


def load_weights(parts: Parts, dtype: Any, *, merge: bool = True) -> Any:
    """Returns the model on the CPU. Without `merge`, the last adapter keeps its own layers."""
    with loading(parts.weights):
        model = _whole_model(parts, dtype, on_meta=False)
        for at, adapter in enumerate(parts.adapters, 1):
            adapted = _with_adapter(model, adapter, _config(parts.weights))
            is_kept = not merge and at == len(parts.adapters)
            model = adapted.get_base_model() if is_kept else _merged(adapted)
            vars(model).pop("peft_config", None)  # or a trainer would take it for a PEFT model
        if parts.adapters:
            model.requires_grad_(merge)
        for source in (parts.weights, *map(str, parts.adapters)):
            if model_file(source, "generation_config.json"):
                model.generation_config = GenerationConfig.from_pretrained(source)
    if merge and model.get_output_embeddings().weight is not model.get_input_embeddings().weight:
        model.config.tie_word_embeddings = False  # or vLLM would drop the head of a saved copy
    return model.eval()


def is_on_bf16(parts: Parts) -> bool:
    """Says whether this is an adapter on weights that are stored in bf16."""
    if not parts.adapters:
        return False
    config = _config(parts.weights)  # a quantised model's dtype is only that of its activations
    return config.dtype == torch.bfloat16 and not getattr(config, "quantization_config", None)


def merged_weights(parts: Parts) -> Any:
    """Returns the model in its stored precision. A plain merge in bf16 would lose small updates."""
    if not is_on_bf16(parts):
        return load_weights(parts, "auto")
    model = load_weights(parts, torch.float32)
    for weight in model.parameters():
        is_unchanged = weight.bfloat16().float().equal(weight)
        weight.data = weight.data.bfloat16() if is_unchanged else dithered(weight.data)
    release_dither()
    model.config.dtype = torch.bfloat16
    return model


def is_plain(model: str) -> bool:
    """Says whether other libraries, given this name, would load the model that we do."""
    with loading(model):
        if parts_of(model).adapters or model_file(model, ADAPTER_CONFIG):
            return False
        stored = read_tensors(weight_files(model))
        is_tied = getattr(_config(model), "tie_word_embeddings", False)
        return unwrapped(stored).keys() == stored.keys() and not (is_tied and _has_own_head(stored))
