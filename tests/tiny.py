"""Tiny real models, with a tokenizer of single bytes. Nothing is downloaded."""

import random

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

TREE_FAMILIES = ["llama", "qwen2", "qwen3", "gpt2"]
MIXED = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
WINDOWED_FAMILIES = {
    "mistral": {"sliding_window": 5},
    "phi3": {"sliding_window": 5},
    "olmo3": MIXED,
    "gemma3_text": MIXED,
    "gemma4_text": MIXED
    | {
        "global_head_dim": 16,
        "final_logit_softcapping": 3.0,
        "vocab_size_per_layer_input": 257,
        "hidden_size_per_layer_input": 8,
    },
}
CHAT_TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)


def byte_tokenizer():
    words = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({word: i for i, word in enumerate(words)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=words[0])


def tiny_model(family, **changes):
    sizes = {
        "vocab_size": 257,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 2048,
        "bos_token_id": 0,
        "eos_token_id": 0,
        "pad_token_id": None,
        "initializer_range": 0.2,  # large, so that attending to a wrong token shows
    }
    if family not in ("gpt2", "bloom"):
        sizes |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
    sizes |= WINDOWED_FAMILIES.get(family, {})
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **sizes | changes)).eval()


def save_adder(folder, family, **changes):
    """A model taught the form of one-digit sums: it is right often enough to earn real rewards."""
    tokenizer, rng = byte_tokenizer(), random.Random(0)
    model = tiny_model(family, initializer_range=0.05, **changes)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(100):
        pairs = [(rng.randint(1, 9), rng.randint(1, 9)) for _ in range(32)]
        lines = [f"{a} + {b} = {a + b}\n".ljust(11, "\n") for a, b in pairs]
        ids = torch.tensor(tokenizer(lines).input_ids)
        model(input_ids=ids, labels=ids).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
