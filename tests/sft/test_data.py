import json

import pytest

from rl.core.types import UserError
from rl.methods.reward_models.data import training_solutions
from rl.methods.reward_models.labels import labelled_solutions
from rl.sampling.backends.text import Codec
from rl.sampling.prompts import choose_format
from rl.study.recipes.load import load_recipe
from rl.training.sft.data import gather_examples
from rl.training.sft.new_model import new_tokenizer
from rl.training.sft.tokens import tokenize_examples
from tests.tiny import CHAT_TEMPLATE


def recipe_with(*keys):
    usual = ["model=new", "kind=sft", "task.name=arithmetic", "task.size=30"]
    return load_recipe(None, [*usual, "prompt.style=scratchpad", *keys])


def taught(*keys, chat=False, context=None):
    """Each lesson as its prompt, the text that carries loss, and the text that does not."""
    recipe, tokenizer = recipe_with(*keys), new_tokenizer()
    tokenizer.chat_template = CHAT_TEMPLATE if chat else None
    codec = Codec(tokenizer, [0])
    lessons = tokenize_examples(
        gather_examples(recipe), choose_format(recipe, chat), codec, context, 999
    )
    parts = ((*divide(lesson), lesson.loss_mask) for lesson in lessons)
    return [
        tuple(map(codec.decode, (prompt, response[learned], response[~learned])))
        for prompt, response, learned in parts
    ]


def divide(lesson):
    return lesson.tokens[: lesson.prompt_length], lesson.tokens[lesson.prompt_length :]


@pytest.fixture
def data(tmp_path):
    def write(*rows):
        path = tmp_path / "data.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return f"sft.data={path}"

    return write


def test_the_loss_is_on_the_response_and_its_end_but_never_on_a_slip():
    for prompt, learned, context in taught("traces={style: compact, slips: 1}", "task.digits=2"):
        assert prompt.endswith("\n") and "<" not in prompt
        assert learned.startswith("<scratch>\nCheck: ")
        assert learned.endswith("</answer><|endoftext|>")
        slips, corrections = context.splitlines(), learned.count("Wait: ")
        assert len(slips) == corrections == 2
        assert not any(f"Wait: {slip}\n" in learned for slip in slips)


def test_a_tag_that_the_prompt_opens_is_not_written_again():
    prompt, learned, _ = taught("prompt.style=r1-zero", "traces.tag=think")[0]
    assert prompt.endswith("<think>") and "<think>" not in learned and "</think>" in learned
    with pytest.raises(UserError, match=r"Set traces\.tag=think"):
        taught("prompt.style=r1-zero")


def test_a_stop_string_that_would_cut_the_working_is_refused():
    with pytest.raises(UserError, match="would cut the response"):
        taught("prompt.style=few-shot")
    assert "</answer>\n<scratch>" in taught("traces.form=answer-first")[0][1]


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Pins?", "answer": "6+6 = <<6+6=12>>12\n#### 12"},
        {"problem": "Pins?", "rationale": "6+6 = 12", "answer": 12},
    ],
)
def test_a_worked_solution_goes_between_the_tags(row, data):
    response = "<scratch>\n6+6 = 12\n</scratch>\n<answer>12</answer><|endoftext|>"
    assert taught(data(row)) == [("Pins?\n", response, "")]


def test_whole_responses_are_learned_as_they_stand(data):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    rows = data(
        {"messages": turns},
        {"prompt": turns[:1], "completion": turns[1:]},
        {"prompt": "Sky: ", "completion": " blue"},
        {"instruction": "Reverse", "input": "ab", "output": "ba"},
        {"messages": turns[:1]},
        {"messages": [{"role": "user", "content": None}, turns[1]]},
        {"prompt": "Empty", "completion": " "},
    )
    for chat, greeting in [(True, "[user]Hi[assistant]"), (False, "Hi\n")]:
        pairs = [(p, r.removesuffix("<|endoftext|>")) for p, r, _ in taught(rows, chat=chat)]
        assert pairs == [*[(greeting, "Hello")] * 2, ("Sky: ", " blue"), ("Reverse\n\nab\n", "ba")]


def test_no_source_brings_a_held_out_problem_in(data, capsys):
    task = recipe_with().task
    texts = [task.problems(split)[0].text for split in ("train", "validation", "test")]
    turned = [" + ".join(reversed(text.split(" + "))) for text in texts]
    rows = data(*({"problem": text, "response": "1"} for text in turned))
    assert [prompt for prompt, *_ in taught(rows)] == [f"{turned[0]}\n"]
    assert "Left out 2 examples" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("prompt", "is_kept"),
    [
        ("Solve this in 2 steps.\nQ: Tom has 3 pens and buys 4.\nHow many now?\nA:", False),
        ("<|im_start|>user\nWhat is 12+34?<|im_end|>\n<|im_start|>assistant\n", False),
        ("1 + 1 = 2\n12 + 34 =", False),
        ("Q: Tom has 3 pens and buys 40. How many now?", True),
        ("What is 112 + 34?", True),
        ("What is 12 + 34.5?", True),
        ("What is 12 + 34 + 5?", True),
        ("What is 2 * (12 + 34)?", True),
    ],
)
def test_a_held_out_problem_is_found_within_a_whole_prompt(prompt, is_kept, data, tmp_path):
    tested = tmp_path / "test.csv"
    tested.write_text("problem,answer\nTom has 3 pens and buys 4. How many now?,7\n12 + 34,46\n")
    rows = data(*({"prompt": text, "completion": "x"} for text in ("Hello", prompt)))
    examples = gather_examples(recipe_with(f"task.test.path={tested}", rows))
    assert [each.prompt for each in examples] == ["Hello", *[prompt] * is_kept]


def test_a_reward_model_of_right_solutions_alone_is_refused(tmp_path):
    path = tmp_path / "solutions.csv"
    recipe = recipe_with("kind=reward-model", f"reward_model.data={path}")
    path.write_text("problem,answer,response\nA,5,It is 5\nB,6,It is 6\n")
    with pytest.raises(UserError, match=r"collect\.correct=false"):
        labelled_solutions(recipe)
    path.write_text("problem,answer,response\nA,5,It is 5\nB,6,It is 7\n")
    assert [each.labels[-1] for each in labelled_solutions(recipe)] == [1, 0]


def test_a_reward_models_file_gives_bare_answers(tmp_path):
    path = tmp_path / "solutions.csv"
    rows = ["question;answer;response", 'A;"2 + 3\n#### 5";x', "B;1\xa0245;y", "C;;z"]
    path.write_text("\n".join(rows), encoding="utf-8")
    recipe = recipe_with("kind=reward-model", f"reward_model.data={path}")
    assert [each.problem.gold for each in training_solutions(recipe)] == ["5", "1245"]


def test_each_source_has_its_own_task_traces_and_cap():
    sources = "[{examples: 2, traces: {form: direct}}, {task: countdown, examples: 3}]"
    lessons = taught(f"sft.data={sources}", "traces.tag=think")
    assert [learned[:7] for _, learned, _ in lessons] == ["<answer"] * 2 + ["<think>"] * 3


def test_an_example_is_left_out_and_never_cut(capsys):
    lessons = taught("task.digits=[1, 9]", context=60)
    assert len(lessons) == 15 and all("</answer>" in learned for _, learned, _ in lessons)
    assert "Left out 15 examples" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "message"),
    [({"problem": "Why?", "answer": "3"}, "no worked solution"), ({"a": 1}, "no problem column")],
)
def test_a_file_with_nothing_to_teach_is_refused(row, message, data):
    with pytest.raises(UserError, match=message):
        taught(data(row))


def test_every_gsm8k_solution_is_taught(shared_data):
    path = shared_data / "benchmarks" / "gsm8k_test.jsonl"
    examples = gather_examples(recipe_with(f"sft.data={path}"))
    texts = ["".join(piece.text for piece in example.response) for example in examples]
    assert len(texts) == 1319 and not any("####" in text or "<<" in text for text in texts)


def test_shots_are_training_problems_and_only_a_hint_shows_the_answer():
    recipe = recipe_with("prompt.shots=2", "traces.form=direct")
    (one, two, *_), asked = recipe.task.problems("train"), recipe.task.problems("test")[0]
    shots = f"{one.text}\n<answer>{one.gold}</answer>\n\n{two.text}\n<answer>{two.gold}</answer>"
    assert choose_format(recipe, False).render(asked) == f"{shots}\n\n{asked.text}\n"
    hinted = choose_format(recipe, False, "{problem} = {answer}\n").render(asked)
    assert hinted.startswith(f"{one.text} = {one.gold}\n")
    assert hinted.endswith(f"{asked.text} = {asked.gold}\n")
    plain = choose_format(recipe_with("prompt.template={problem} {answer}"), False)
    assert plain.render(asked) == f"{asked.text} {{answer}}"
