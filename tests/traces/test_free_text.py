import pytest

from rl.core.loops import has_loop
from rl.methods.scratchpads import Moves, count_phrases, doubted_answer, reasoning_of


@pytest.mark.parametrize(
    ("response", "reasoning"),
    [
        ("<think> a </think> b <answer>1</answer>", "a"),
        ("a </think> <answer>1", "a"),
        ("<answer>1</answer>\n<scratch>\na\n</scratch>", "a"),
        ("<scratch>\na\nb", "a\nb"),
        ("3 + 4 = 7. So the final answer is $\\boxed{7}$.", "3 + 4 = 7."),
        ("3 + 4 = 7\n#### 7", "3 + 4 = 7"),
        ("<answer>7</answer>", ""),
        ("The answer is 7.", ""),
        (" 7\n", ""),
    ],
)
def test_reasoning(response, reasoning):
    assert reasoning_of(response) == reasoning


@pytest.mark.parametrize(
    "text",
    [
        "So " + "I must add them again. " * 10 + "The answer is 7.",
        "1" * 200,
        "<scratch>\n" + "9+9+1=19\n" * 25,
        "<scratch>\n" + "9+9+1=19\n" * 90 + "</scratch>",
        "<scratch>\n" + "." * 300,
        ("".join(f"Step {n} is to think harder. " for n in range(12)) + "\n") * 5,
    ],
)
def test_loops(text):
    assert has_loop(text)


def test_counting_is_no_loop():
    assert not has_loop("".join(f"On day {day} she has {2 * day} apples.\n" for day in range(99)))


@pytest.mark.parametrize(
    ("text", "behaviours"),
    [
        ("Let me double-check: 3 + 4 = 7.", Moves(1, 0, 0)),
        ("So 8. Wait, that's wrong. It is 7.", Moves(0, 1, 0)),
        ("Alternatively, try another way. Let's verify it.", Moves(1, 0, 1)),
        ("They wait 5 minutes, and she pays with a check.", Moves(0, 0, 0)),
    ],
)
def test_phrases(text, behaviours):
    assert count_phrases(text) == behaviours


def test_an_answer_is_doubted_only_by_a_later_backtrack():
    assert doubted_answer("The answer is 1,200. Wait, no. The answer is 7.") == "1,200"
    assert doubted_answer("It is 8. Wait, no. The answer is 7.") is None
