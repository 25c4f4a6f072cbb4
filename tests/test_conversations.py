"""The model is asked what the data says, under one chat template, and stops at its end of turn."""

import json
from dataclasses import replace

import pytest
import torch

import rl
from rl.core.types import Decoding, Problem, Rollout, Span, UserError
from rl.sampling.backends.local import LocalSampler
from rl.sampling.harness import Graded, make_harness
from rl.study.recipes.load import load_recipe
from rl.training.grpo.reward import reward_terms
from rl.training.sft.files import read_examples
from rl.training.sft.tokens import tokenize_examples
from tests.scripted import Scripted
from tests.tiny import byte_tokenizer, tiny_model

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}"
    "{% if enable_thinking is true %}<think>{% endif %}{% endif %}"
)
HEADER = "<|im_start|>assistant\n"
SUM = ("user", "2 + 5")


def messages(*turns):
    return [{"role": role, "content": content} for role, content in turns]


def marked_up(*turns):
    return "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in turns) + HEADER


@pytest.fixture
def asking(tmp_path):
    """Give the recipe, the harness and the problems of a file with these prompts."""

    def load(*prompts, keys=(), column="prompt", template=CHATML, added=("<|im_end|>",)):
        path = tmp_path / "rows.jsonl"
        path.write_text("".join(json.dumps({column: each, "answer": 7}) + "\n" for each in prompts))
        recipe = load_recipe(None, ["model=m", f"task.path={path}", *keys])
        tokenizer = byte_tokenizer()
        tokenizer.add_tokens(list(added), special_tokens=True)
        tokenizer.chat_template = template
        model = tiny_model("llama", vocab_size=len(tokenizer))
        sampler = LocalSampler(model, tokenizer, on_tree=False)
        return recipe, make_harness(recipe, recipe.task, Decoding(40), sampler), recipe.task.load()

    return load


SYSTEM, EARLIER = ("system", "Be brief."), (("user", "1 + 1"), ("assistant", "2"))
AS_WRITTEN = {
    "system": (messages(SYSTEM, SUM), marked_up(SYSTEM, SUM)),
    "turns": (messages(*EARLIER, SUM), marked_up(*EARLIER, SUM)),
    "opening": (messages(SUM, ("assistant", "It is")), marked_up(SUM) + "It is"),
    "thinking": (messages(SUM, ("assistant", "<think>\n")), marked_up(SUM) + "<think>\n"),
    "markup": (marked_up(SUM), marked_up(SUM)),
    "markup in a message": (messages(("user", marked_up(SUM))), marked_up(SUM)),
}


@pytest.mark.parametrize("case", AS_WRITTEN)
def test_a_conversation_is_asked_as_it_is_written(case, asking):
    prompt, expected = AS_WRITTEN[case]
    _, harness, (problem,) = asking(prompt)
    assert harness.prompt(problem).text == expected


@pytest.mark.parametrize("case", ["system", "turns", "opening", "markup"])
def test_sft_trains_on_the_same_prompt(case, asking, tmp_path):
    prompt, expected = AS_WRITTEN[case]
    _, harness, _ = asking(prompt)
    path = tmp_path / "examples.jsonl"
    path.write_text(json.dumps({"problem": prompt, "response": " 7"}))
    codec = harness.sampler.codec
    (example,) = tokenize_examples(read_examples(str(path)), harness.prompt_format, codec, None, 9)
    assert codec.decode(example.tokens[:-1].tolist()) == f"{expected} 7"


def test_one_user_message_is_a_plain_problem(asking):
    assert asking(messages(SUM))[2] == asking("2 + 5")[2]


def test_a_whole_reply_is_not_shown_to_the_model(asking):
    chat = messages(SUM, ("assistant", "Five and two make 7."))
    assert asking(chat, column="messages")[2] == asking("2 + 5")[2]


def test_the_recipes_template_and_system_message_are_added(asking):
    keys = ["prompt.style=chat", "prompt.system=Hi.", "prompt.template=Add {problem}"]
    _, harness, (problem,) = asking(messages(SYSTEM, *EARLIER, SUM), keys=keys)
    expected = marked_up(("system", "Hi.\n\nBe brief."), *EARLIER, ("user", "Add 2 + 5"))
    assert harness.prompt(problem).text == expected


def test_one_question_under_many_system_messages_stays_in_one_split(asking):
    recipe, _, problems = asking(*(messages(("system", f"Be {n}."), SUM) for n in range(40)))
    assert len({problem.text for problem in problems}) == 40
    assert len(set(recipe.task._drawn_splits)) == 1


def test_the_opening_words_are_graded_with_the_response(asking):
    _, harness, (problem,) = asking(messages(SUM, ("assistant", "\\boxed{")))
    rollout = Rollout((harness.prompt(problem), Span("model", "7}, from 2 and 5")), "stop")
    assert harness.grade(problem, rollout).correct


def test_an_end_of_turn_that_is_no_eos_token_stops_the_response(asking):
    template = CHATML.replace("<|im_end|>", "<|over|>")
    _, harness, (problem,) = asking("2 + 5", template=template, added=["<|over|>"])
    over = harness.sampler.codec.tokenizer.convert_tokens_to_ids("<|over|>")
    head = harness.sampler.model.lm_head
    head.bias = torch.nn.Parameter(100.0 * (torch.arange(head.out_features) == over))
    (rollout,) = harness.roll_out([(problem, 0)])
    assert (rollout.text, rollout.finish, rollout.generated_tokens) == ("", "stop", 1)


def test_an_end_of_turn_of_several_tokens_stops_the_response(asking):
    template = CHATML.replace("<|im_end|>", "<|over|>")
    _, harness, _ = asking("2 + 5", template=template, keys=["prompt.template={problem}"])
    scripted = replace(harness, sampler=Scripted(["7<|over|>8"]))
    assert scripted.roll_out([(Problem("a", "2 + 5", "7"), 0)])[0].text == "7"


def test_an_argument_that_the_template_does_not_read_is_refused(asking):
    keys = ["sampling.chat_template_kwargs={enable_thinkng: false}"]
    _, harness, (problem,) = asking("2 + 5", keys=keys)
    with pytest.raises(UserError, match=r"enable_thinkng\. Did you mean enable_thinking"):
        harness.prompt(problem)


@pytest.mark.parametrize(
    ("thinking", "text", "reward"),
    [
        ("false", "\\boxed{7}", 1),
        ("false", "<think>Hm.</think>\\boxed{7}", 0),
        ("true", "Hm.</think>\\boxed{7}", 1),
        ("true", "\\boxed{7}", 0),
    ],
)
def test_the_format_reward_follows_the_thinking_mode(thinking, text, reward, asking):
    keys = ["reward.format=1", f"sampling.chat_template_kwargs={{enable_thinking: {thinking}}}"]
    recipe, harness, (problem,) = asking("2 + 5", keys=keys)
    rollout = Rollout((harness.prompt(problem), Span("model", text)), "stop")
    graded = Graded(problem, rollout, harness.grade(problem, rollout), 0)
    assert reward_terms(recipe)["format"].value(graded) == reward


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": messages(SUM, ("assistant", "It is")), "answer": 7},
        {"question": "2 + 5", "choices": [6, 7], "answer": "B"},
    ],
)
def test_a_report_does_not_regrade_without_the_options_or_opening(row, adder, tmp_path):
    path, out = tmp_path / "rows.jsonl", tmp_path / "eval"
    path.write_text(json.dumps(row))
    keys = {"task.path": str(path), "sampling.max_tokens": 4, "eval.samples": 2}
    rl.evaluate(None, keys | {"model": str(adder())}, out=out)
    with pytest.raises(UserError, match="options or opening words"):
        rl.load(out, regrade=True)
