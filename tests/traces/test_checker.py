import random
import re

import pytest

from rl.core.loops import has_loop
from rl.methods.scratchpads import corrupt, cut_short, examine, reasoning_of
from rl.tasks.countdown import wording
from tests.traces.written import BUSY, SUM, TASKS, problems, written

PUZZLE = wording([2, 5, 9], 19)


def block(*lines, answer=123):
    return "\n".join(["<scratch>", *lines, "</scratch>", f"<answer>{answer}</answer>"])


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("style", ["nye", "compact"])
def test_any_changed_digit_of_a_standing_step_is_found(name, style):
    rng = random.Random(0)
    for problem in problems(name)[:3]:
        response = written(problem, style=style, **BUSY)
        for index, step in enumerate(examine(problem.text, response).steps):
            digits = re.compile(r"\d").finditer(response, step.start, step.end)
            for digit in digits if step.standing else ():
                other = rng.choice("0123456789".replace(digit[0], ""))
                changed = response[: digit.start()] + other + response[digit.end() :]
                found = examine(problem.text, changed)
                assert not found.sound and not found.steps[index].valid, changed


@pytest.mark.parametrize(
    "lines",
    [
        ("8+5+0=14", "4+7+1=12"),
        ("4 8 + 7 5 , C: 0", "4 + 7 , 4 C: 1", ", 2 4 C: 1", "1 2 4"),
        ("4 8 + 7 6 , C: 0", "4 + 7 , 4 C: 1", ", 2 4 C: 1", "1 2 4"),
    ],
)
def test_a_step_is_judged_from_the_lines_before_it(lines):
    found = examine(SUM.text, block(*lines, answer=124))
    assert [step.valid for step in found.steps].count(False) == 1
    assert not found.sound


@pytest.mark.parametrize(
    "response",
    [
        block("8+5+0=13"),
        block("8+5+0=13", "4+7+1=12", "0+0+1=1"),
        block("8+5+0=13", "4+7+1=12", answer=124),
        block("8+5+0=13", "Check: 8+5+0=12, ok", "4+7+1=12"),
        block("8+5+0=13", "and so on", "4+7+1=12"),
        "<scratch>\n8+5+0=13\n4+7+1=12\n",
    ],
)
def test_unsound_reasoning(response):
    assert not examine(SUM.text, response).sound


def test_the_prompt_may_open_the_block_and_the_stop_may_cut_the_answer():
    assert examine(SUM.text, "\n8 + 5 + 0 = 13\n4+7+1=12\n</think> <answer>123").sound


def test_a_correction_can_spoil_a_right_line():
    found = examine(SUM.text, block("8+5+0=13", "Wait: 8+5+0=12", "4+7+1=12", answer=122))
    assert (found.wrong_to_right, found.right_to_wrong, found.sound) == (0, 1, False)
    assert [step.standing for step in found.steps] == [False, True, True]


def test_a_countdown_answer_must_be_the_path_taken():
    path = ("2*5=10 (9,10)", "9+10=19 (19)")
    assert examine(PUZZLE, block(*path, answer="5 * 2 + 9")).sound
    assert not examine(PUZZLE, block("5+2=7 (7,9)", "9+7=16 (16)", answer="5 * 2 + 9")).sound
    assert not examine(PUZZLE, block("10+9=19 (19)", answer="5 * 2 + 9")).steps[0].valid


def test_other_reasoning_is_not_examined():
    for form in ("direct", "equation", "dots"):
        assert examine(SUM.text, written(SUM, form=form)) is None
    assert examine(SUM.text, "Add the units.\nThen the tens.\n8+5+0=13\nThe answer is 123") is None
    assert examine("How many clips?", written(SUM)) is None


@pytest.mark.parametrize("name", TASKS)
def test_garbage_is_survived(name):
    rng = random.Random(0)
    junk = ["\n", "Wait: ", "Check: ", "9" * 5000, "\u0663", "/0=0 (0)\n", "</think>", "<answer>"]
    junk += [
        "(" * 250,
        "-",
        ",",
        "*",
        "\n, C: 9\n",
        "\n* 5 , B: 0\n",
        "\x00",
        "0",
        " ",
        "<scratch>",
    ]
    for seed in range(300):
        problem = rng.choice(problems(name))
        text = written(problem, seed, style=rng.choice(["nye", "compact"]), **BUSY)
        for _ in range(rng.randint(1, 5)):
            start, end = sorted(rng.choices(range(len(text) + 1), k=2))
            middle = rng.choice([rng.choice(junk), text[start:end] * 3, ""])
            text = text[:start] + middle + text[rng.choice([start, end]) :]
        found = examine(problem.text, text)
        for step in found.steps if found else ():
            line = text[step.start : step.end]
            assert line and line == line.strip() and "\n" not in line
        for edit in filter(None, [corrupt(problem.text, text, rng), cut_short(text)]):
            assert text.startswith(edit.intact.rstrip())
        assert reasoning_of(text) in text
        assert has_loop(text) in (True, False)
