import pytest
from tokenizers.processors import TemplateProcessing

from rl.sampling.backends.text import Codec
from rl.training.sft.new_model import new_tokenizer
from tests.tiny import byte_tokenizer


def codec(adds_bos):
    tokenizer = new_tokenizer()
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    tokenizer.chat_template = "<s>{% for m in messages %}[{{ m.content }}]{% endfor %}"
    if adds_bos:
        bos = [("<s>", tokenizer.bos_token_id)]
        tokenizer.backend_tokenizer.post_processor = TemplateProcessing("<s> $A", None, bos)
    return Codec(tokenizer, [0])


@pytest.mark.parametrize(
    ("adds_bos", "prompt", "shown"),
    [
        (True, "1 + 1", "<s>1 + 1"),
        (True, "<s>1 + 1", "<s>1 + 1"),
        (True, "\n<s>1 + 1", "\n<s>1 + 1"),
        (True, "Is <s> a tag?", "<s>Is <s> a tag?"),
        (False, "<s>1 + 1", "<s>1 + 1"),
        (False, "1 + 1", "1 + 1"),
        (True, ({"role": "user", "content": "1 + 1"},), "<s>[1 + 1]"),
        (True, ({"role": "user", "content": "<s>1 + 1"},), "<s>[1 + 1]"),
    ],
)
def test_a_prompt_gets_no_second_bos_token(adds_bos, prompt, shown):
    made = codec(adds_bos)
    assert made.decode(made.prompt(prompt).tokens) == shown


def test_a_chat_template_that_prints_the_date_gives_one_prompt_on_any_day():
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = "{{ strftime_now('%d %b %Y') }}: {{ messages[0].content }}"
    assert (
        Codec(tokenizer, [0]).prompt(({"role": "user", "content": "a"},)).text == "01 Jan 2025: a"
    )
