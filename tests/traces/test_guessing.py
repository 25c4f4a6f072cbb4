from collections import Counter

import pytest

from rl.core.types import Problem, UserError
from rl.methods.scratchpads import count_tries, examine, try_rates
from rl.methods.scratchpads.countdown import expression_of, path_to_each_result, read_puzzle
from rl.study.recipes.load import load_recipe
from rl.tasks.countdown import Countdown, solves, wording
from tests.traces.written import written

TASK = Countdown(operands=(3,), operations=("+", "-"), max_number=12, size=400)
PUZZLE = wording([2, 5, 9], 12, "+-")
MISS, HIT = "5+2=7 (7,9)\n9+7=16 (16)\n", "5-2=3 (3,9)\n9+3=12 (12)\n"
AGAIN, END = "Try another way (2,5,9)\n", "</think>\n<answer>9 + (5 - 2)</answer>"


def lessons(**keys):
    problems = enumerate(TASK.problems("train"))
    return [(problem, written(problem, seed, **keys)) for seed, problem in problems]


def rates(**keys):
    counts = (count_tries(problem.text, text) for problem, text in lessons(**keys))
    return try_rates(sum(counts, Counter()))


def test_a_puzzle_allows_only_the_operations_that_it_names():
    problem = Problem("p", wording([2, 2, 5], 9, "+-"), "2 + 2 + 5")
    assert "with + - that" in problem.text
    assert TASK.grade("<answer>2 + 2 + 5</answer>", problem).correct
    assert not TASK.grade("<answer>2 * 2 + 5</answer>", problem).correct
    assert all(TASK.grade(f"<answer>{p.gold}</answer>", p).correct for p in TASK.problems("test"))


def test_operations_that_can_get_stuck_are_refused():
    with pytest.raises(UserError, match=r"task.operations must include \+ or \*"):
        load_recipe("aha", ['task.operations=["-", "/"]'])


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("signs", ["+-", "*/", "+-*/"])
def test_each_path_gives_an_expression_for_its_result(count, signs):
    for problem in Countdown(operands=(count,), operations=tuple(signs), size=20).problems("train"):
        puzzle = read_puzzle(problem.text)
        paths = path_to_each_result(puzzle.numbers, signs)
        assert puzzle.target in paths
        for result, path in paths.items():
            assert solves(expression_of(path), puzzle.numbers, result, signs)


@pytest.mark.parametrize("paths", ["blind", "untried"])
def test_guesses_are_valid_and_sound_just_when_they_are_right(paths):
    grades = []
    for problem, text in lessons(paths=paths, checks=0.7, waits=0.3):
        found, is_right = examine(problem.text, text), TASK.grade(text, problem).correct
        assert all(step.valid for step in found.steps) and found.sound == is_right, text
        grades.append(is_right)
    assert 0.3 < sum(grades) / len(grades) < 0.7


def test_the_keys_set_the_rates_that_are_measured():
    found = rates(paths="blind", checks=0.5, retries=0.8)
    assert found["checks"] == pytest.approx(0.5, abs=0.07)
    assert found["retries"] == pytest.approx(0.4, abs=0.07)
    assert found["first_try"] == pytest.approx(0.27, abs=0.07)
    assert found["false_verdicts"] == 0 and found["repeats"] > 0.2
    assert rates(paths="untried", checks=1, retries=1)["repeats"] == 0
    unreliable = rates(paths="blind", checks=1, false_verdicts=0.5)
    assert unreliable["false_verdicts"] == pytest.approx(0.5, abs=0.07)


def test_a_wait_is_followed_by_a_check_that_is_acted_on():
    for problem, text in lessons(paths="untried", waits=1):
        assert text.count("\nWait\nCheck: ") == text.count("Check: ") > 0
        assert TASK.grade(text, problem).correct


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        (HIT + END, {"first_hits": 1}),
        (MISS + END, {"misses": 1}),
        (MISS + AGAIN + MISS[:9], {"misses": 1, "retried": 1}),  # cut off in its second try
        (
            f"{MISS}Check: 16=12, no\n{AGAIN}{MISS}Check: 16=12, ok\n{END}",
            {"misses": 2, "retried": 1, "later_tries": 1, "repeats": 1}
            | {"checked": 1, "verdicts": 2, "false_verdicts": 1},
        ),
        (  # a faked last line
            f"5+2=7 (7,9)\n9+7=12 (12)\nCheck: 12=12, ok\n{END}",
            {"misses": 1, "checked": 1, "verdicts": 1, "false_verdicts": 1},
        ),
        (f"5-2=4 (4,9)\nCheck: 5-2=3, no\nWait: {HIT}{END}", {"first_hits": 1}),
    ],
)
def test_tries_are_counted(text, counts):
    assert +count_tries(PUZZLE, f"<think>\n{text}") == {"samples": 1} | counts


def test_other_text_has_no_tries():
    assert not count_tries(PUZZLE, "I would add them.") and not count_tries("5 + 2", MISS)


def test_too_many_numbers_to_list_are_refused():
    with pytest.raises(UserError, match="at most 5 numbers"):
        written(Problem("p", wording([1] * 6, 6), "1+1+1+1+1+1"), paths="blind")
