import random

import pytest

from rl.methods.scratchpads import corrupt, cut_short, examine
from tests.traces.written import BUSY, SUM, TASKS, problems, written


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("style", ["nye", "compact"])
def test_corrupting_spoils_the_last_line_alone(name, style):
    for seed, problem in enumerate(problems(name)):
        response = written(problem, seed, style=style, **BUSY)
        edit = corrupt(problem.text, response, random.Random(seed))
        assert response.startswith(edit.intact)
        assert edit.prefix.splitlines()[:-1] == edit.intact.splitlines()[:-1]
        assert not examine(problem.text, edit.prefix).steps[-1].valid
        assert (edit.implied is None) == (name == "countdown")
        assert edit.implied != problem.gold


def test_the_implied_answer_carries_the_error():
    response = written(SUM, style="compact")
    for seed in range(30):
        edit = corrupt(SUM.text, response, random.Random(seed))
        units, *tens = [int(line.partition("=")[2]) for line in edit.prefix.splitlines()[1:]]
        assert int(edit.implied) == (10 * tens[0] + 3 if tens else 110 + units)


def test_free_text_has_a_result_changed():
    response = "She has 48 clips.\nHalf is 48 / 2 = 24 clips.\nThat is all.\nThe answer is 24."
    edit = corrupt("How many?", response, random.Random(0))
    assert edit.intact == "She has 48 clips.\nHalf is 48 / 2 = 24 clips.\n"
    assert edit.prefix.startswith("She has 48 clips.\nHalf is 48 / 2 = ")
    assert edit.prefix.endswith(" clips.\n") and "24" not in edit.prefix
    assert edit.implied is None


@pytest.mark.parametrize(
    ("response", "prefix"),
    [
        (written(SUM, style="compact"), "<scratch>\n8+5+0=13\n</scratch>\n<answer>"),
        (written(SUM, form="dots"), "<scratch>\n......\n</scratch>\n<answer>"),
        ("a\nb\n</think> <answer>1", "a\n</think>\n<answer>"),
        ("<think>a\nb</think>It is \\boxed{1}.", "<think>a\n</think>\n\\boxed{"),
        ("One.\nTwo.\n#### 2", "One.\n####"),
    ],
)
def test_cutting_short(response, prefix):
    assert cut_short(response).prefix == prefix


@pytest.mark.parametrize("form", ["direct", "answer-first"])
def test_nothing_is_edited_where_the_answer_comes_first(form):
    response = written(SUM, form=form)
    assert corrupt(SUM.text, response, random.Random(0)) is None
    assert cut_short(response) is None
