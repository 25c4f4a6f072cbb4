"""A small model with random weights: the one base whose training data we know in full."""

import string
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from rl.evaluation.settings import NewModel
from rl.sampling.backends.loading import quiet_transformers

END = "<|endoftext|>"
TAGS = [f"<{slash}{name}>" for name in ("scratch", "think", "answer") for slash in ("", "/")]
# What our prompts and traces say again and again. Spelled out, it is a third of their tokens.
WORDS = ["Check", "Wait", " ok", " no", "Try another way", " once", " and", " equals"]
SPACE = "\u0120"  # as byte-level vocabularies spell it


def new_tokenizer() -> PreTrainedTokenizerFast:
    """Bytes, a space with the character after it, the tags and a few words. It depends on no
    data, and each digit is a token of its own."""
    merges = [(SPACE, char) for char in string.ascii_letters + string.digits + string.punctuation]
    words = [END, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    backend = Tokenizer(models.BPE({word: index for index, word in enumerate(words)}, merges))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_tokens(TAGS + WORDS)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END)


def new_config(size: NewModel) -> LlamaConfig:
    return LlamaConfig(
        vocab_size=len(new_tokenizer()),
        hidden_size=size.width,
        intermediate_size=3 * size.width,
        num_hidden_layers=size.layers,
        num_attention_heads=size.heads,
        max_position_embeddings=size.context,
        # The usual 0.02 suits a width of thousands, and leaves a narrow model slow to start.
        initializer_range=(2.5 * size.width) ** -0.5,
        bos_token_id=None,
        eos_token_id=0,
    )


@quiet_transformers()
def save_new_model(size: NewModel, seed: int, folder: Path) -> None:
    torch.manual_seed(seed)
    LlamaForCausalLM(new_config(size)).save_pretrained(folder)
    new_tokenizer().save_pretrained(folder)
