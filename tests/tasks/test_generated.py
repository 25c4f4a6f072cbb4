import pytest

from rl.core.types import UserError
from rl.tasks.countdown import EXAMPLES, Countdown, solves
from rl.tasks.gym import ReasoningGym

SPLITS = ("train", "validation", "test")


@pytest.mark.parametrize(
    "task", [Countdown(size=60), ReasoningGym(dataset="chain_sum", size=60)], ids=lambda t: t.name
)
def test_splits_are_disjoint_and_every_gold_is_accepted(task):
    problems = [problem for split in SPLITS for problem in task.problems(split)]
    assert len({p.text for p in problems}) == len({p.id for p in problems}) == 180
    for form in ("{}", "So \\boxed{{{}}}.", "<think>1</think><answer> {} </answer>"):
        assert all(task.grade(form.format(p.gold), p).correct for p in problems)
    assert task.grade(f"<think>{problems[0].gold}", problems[0]).reason == "unclosed_thinking"
    assert task.with_keys(size=9).problems("test") == task.problems("test")[:9]


def test_a_small_level_runs_out():
    assert len(Countdown(operands=2, max_number=3).problems("train")) < 24


def test_the_examples_are_right():
    assert all(solves(answer, *puzzle) for puzzle, answer in EXAMPLES.items())


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("8 / (3 - 8 / 3)", True),  # 23.99999999999999 in floats
        (r"\frac{8}{3 - \frac{8}{3}} = 24", True),
        (r"$8 \div \left[3 - 8 \div 3\right]$", True),
        ("8 / (3 - 8 / 3) = 25", False),
        ("24", False),
        ("8 * 3", False),
        ("8 * 3 + 8 - 8 + 3 - 3", False),
        ("8 * 3 * (8 // 8)", False),
        ("8 / (3 - 3) + 8", False),
        ("8 ** 8 ** 33", False),
        ("(" * 290, False),
        ("-" * 290 + "8", False),
        ("8 * 3 or 8 + 3", False),
    ],
)
def test_the_countdown_checker(answer, right):
    assert solves(answer, [3, 3, 8, 8], 24) == right


def test_partial_credit_is_not_correct():
    task = ReasoningGym(dataset="leg_counting", size=3, options={"max_animals": "4"})
    for problem in task.problems("test"):
        verdict = task.grade(problem.gold + "0", problem)
        assert (verdict.correct, verdict.score) == (False, 0)


@pytest.mark.parametrize("dataset", ["game_of_life_halting", "complex_arithmetic"])
def test_a_lax_checker_does_not_pay_for_nonsense(dataset):
    task = ReasoningGym(dataset=dataset, size=3)
    for problem in task.problems("train"):
        assert task.grade(problem.gold, problem).correct
        assert not task.grade("nan", problem).correct
        assert not task.grade("maybe", problem).correct


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"dataset": "leg_countin"}, "Did you mean leg_counting"),
        ({"dataset": "leg_counting", "options": {"max_animal": 3}}, "Did you mean max_animals"),
        ({"dataset": "leg_counting", "options": {"max_animals": 0}}, "refuses task.options"),
        ({"dataset": "spiral_matrix"}, "as code"),
        ({"dataset": "countdown"}, "as code"),
    ],
)
def test_reasoning_gym_refusals(keys, expected):
    with pytest.raises(UserError, match=expected):
        ReasoningGym(**keys).problems("test")
