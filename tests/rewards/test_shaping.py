import pytest

from rl.rewards import shaping


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("<think>a</think> <answer>7</answer>\n", True),
        ("<scratch>a\nb</scratch>So \\boxed{7}.", True),
        ("<think> </think><answer>7</answer>", False),
        ("<think>a</think><answer> </answer>", False),
        ("<think>a</think><answer>7</answer><answer>8</answer>", False),
        ("<think>a</think><think>b</think><answer>7</answer>", False),
        ("<think>a</think><answer>7</answer> or 8", False),
        ("<think>a</think>\\boxed{7} \\boxed{8}", False),
        ("<think>a <answer>7</answer>", False),
        ("Hi <think>a</think><answer>7</answer>", False),
    ],
)
def test_format(response, expected):
    assert shaping.thinks_then_answers(response) is expected


def test_the_overlong_penalty_is_dapos():
    penalties = [shaping.overlong_penalty(n, 20480, 4096) for n in (1, 16384, 18432, 20480, 30000)]
    assert penalties == [0, 0, -0.5, -1, -1]


def test_repetition_is_the_share_of_repeated_runs_with_or_without_spaces():
    assert shaping.repetition_penalty("") == shaping.repetition_penalty("a b c d e f") == 0
    assert shaping.repetition_penalty("a b c d a b c d") == pytest.approx(-1 / 5)
    assert shaping.repetition_penalty("等一下" * 50) < -0.95


def test_language_follows_the_problem_and_ignores_mathematics():
    assert shaping.language_consistency("so we get 所以", "What is it?") == 3 / 5
    assert shaping.language_consistency("<think>所以 \\frac{x}{π}</think>", "求 x 的值") == 1
    assert shaping.language_consistency("12", "3 * 4") == 1
