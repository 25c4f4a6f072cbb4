from dataclasses import replace

import pytest

from rl.core.types import Decoding, Problem, UserError
from rl.sampling.backends.local import LocalSampler
from rl.sampling.harness import Harness
from rl.sampling.prompts import choose_format
from rl.study.recipes.load import load_recipe
from tests.scripted import Scripted
from tests.tiny import CHAT_TEMPLATE, byte_tokenizer, tiny_model

SUM = Problem("a", "2 + 5", "7")


def harness(*overrides, chat_template=None, max_tokens=8):
    recipe, tokenizer = load_recipe("quickstart", overrides), byte_tokenizer()
    tokenizer.chat_template = chat_template
    sampler = LocalSampler(tiny_model("llama"), tokenizer, on_tree=False)
    prompt_format = choose_format(recipe, sampler.has_chat_template)
    return Harness(recipe.task, prompt_format, Decoding(max_tokens), sampler)


def test_a_base_model_gets_examples_and_stops_at_the_new_line():
    base = harness("prompt.style=auto")
    assert base.prompt(SUM).text == "3 + 4 = 7\n25 - 18 = 7\n12 * 3 = 36\n2 + 5 ="
    assert base.prompt_format.stop == ("\n",)


def test_an_instruction_model_gets_its_chat_template():
    text = (
        harness("prompt.style=auto", "prompt.system=Hi", chat_template=CHAT_TEMPLATE)
        .prompt(SUM)
        .text
    )
    assert text.startswith("[system]Hi[user]2 + 5\n")
    assert text.endswith("\\boxed{}.[assistant]")
    with pytest.raises(UserError, match="no chat template"):
        harness("prompt.style=chat").prompt(SUM)


@pytest.mark.parametrize(
    ("text", "correct"), [("It is \\boxed{7}", False), ("hm</think><answer>7</answer>", True)]
)
def test_a_think_block_that_the_prompt_opened_has_to_close(text, correct):
    r1 = replace(harness("prompt.style=r1-zero", max_tokens=99), sampler=Scripted([text]))
    assert r1.attempt([(SUM, 0)])[0].verdict.correct is correct


def test_prompts_that_are_too_long_are_named_and_left_out(capsys):
    assert harness().that_fit([Problem("long", "1" * 3000, "1"), SUM]) == [SUM]
    assert "(long)" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"sampling\.max_tokens"):
        harness(max_tokens=5000).that_fit([SUM])
