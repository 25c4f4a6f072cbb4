"""Models with random weights, so that nothing is downloaded."""

import copy
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

LOGIT_SPREAD = 4.7
TINY = {
    "vocab_size": 1000,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 2048,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "initializer_range": 0.15,  # large, so that attending to a wrong token shows
}
GROUPED = TINY | {"intermediate_size": 128, "num_key_value_heads": 2, "head_dim": 16}
# Large query and key biases add a constant to all scores, which swamps them if they are bf16.
BIASED = GROUPED | {"rope_parameters": {"rope_type": "default", "rope_theta": 1e12}}
WINDOWED = GROUPED | {"sliding_window": 20}
FAMILIES = {"llama": GROUPED, "qwen2": BIASED, "qwen3": GROUPED, "gpt2": TINY, "mistral": WINDOWED}
QWEN_1_5B = {
    "vocab_size": 151936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": True,
}


def random_model(family: str, sizes: dict[str, Any], device: torch.device) -> Any:
    torch.manual_seed(0)
    with device:
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **sizes))
    if sizes is BIASED:
        for name, layer in model.named_modules():
            if name.endswith(("q_proj", "k_proj")):  # in each head's slowest rotation
                layer.weight.data[7::8], layer.bias.data[7::16] = 0, 32
    return model.float().eval()


def in_bf16(model: Any) -> Any:
    """A copy as evaluation and DeepSpeed hold it: the rotary frequencies stay fp32."""
    halved = copy.deepcopy(model)
    for weight in halved.parameters():
        weight.data = weight.data.bfloat16()
    return halved


def save_with_tokenizer(model: Any, folder: Path) -> None:
    """Bytes, and a made-up word for each further token. The weights are made about as sure of
    the next token as a trained model's, which is what top-p sampling's cost depends on."""
    words = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    words += [f"w{index}" for index in range(len(words), model.config.vocab_size)]
    backend = Tokenizer(models.BPE({word: index for index, word in enumerate(words)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=words[0]).save_pretrained(folder)
    spread = model.get_output_embeddings().weight.detach().float().norm(dim=1).mean()
    model.model.norm.weight.data.fill_(LOGIT_SPREAD / spread)
    model.save_pretrained(folder)
