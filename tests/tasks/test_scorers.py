"""Rewards and graders in each form: what they are given, and how they are called."""

import asyncio
import contextlib
import json
import re
import sqlite3
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from rl.core import calls
from rl.core.dependencies import local_imports
from rl.core.plugins import code_digests, plugins_in_memory, value_digest
from rl.core.types import Problem, Response, UserError
from rl.rewards import accuracy_reward
from rl.tasks.file import File
from rl.tasks.forms import form_of
from rl.tasks.mix import Mix
from rl.tasks.scorers import Scorer, score_all

SUM = Problem("a", "1 + 1", "2")
VERL_ROW = {
    "data_source": "countdown",
    "prompt": [{"role": "user", "content": "Make 3."}],
    "reward_model": {"ground_truth": {"target": 3, "numbers": [1, 2]}},
    "extra_info": {"index": 7, "weight": 0.5},
}


@pytest.fixture
def named():
    with plugins_in_memory() as add:
        yield partial(add, "mine")


@pytest.fixture
def file(tmp_path):
    def write(*rows, name="rows"):
        path = tmp_path / f"{name}.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    return write


@pytest.fixture
def scored(named):
    """Each function's values for the texts, as responses to one problem."""

    def score(functions, texts, problem=SUM):
        scorers = [Scorer.of(named(function), [problem]) for function in functions]
        responses = [Response(problem, text, text, (1, 2)) for text in texts]
        return [[each.value for each in own] for own in score_all(scorers, responses)]

    return score


def with_columns(path):
    return File(path=path).for_custom_rewards(True).everything


@pytest.mark.parametrize(
    ("parameters", "style"),
    [
        ("response, problem", "ours"),
        ("r, p, scale=1", "ours"),
        ("*given", "ours"),
        ("response, problem, ground_truth=None", "ours"),
        ("completions, **kwargs", "trl"),
        ("completions, problem, ground_truth, **kwargs", "trl"),
        ("completion_ids, **kwargs", "trl"),
        ("**kwargs", "trl"),
        ("data_source, solution_str, ground_truth, extra_info=None", "verl"),
        ("solution_str, ground_truth, method='strict'", "verl"),
        ("model_output, ground_truth", "verl"),
        ("response, answer", None),
        ("prompt, completion", None),
        ("a: str, b: str", None),
        ("completions, problem", None),
        ("completions, solution_str", None),
        ("prompt, response, ground_truth", None),
        ("solution_strs, ground_truths", None),
        ("*args, **kwargs", None),
        ("a, b, c", None),
    ],
)
def test_the_parameters_decide_the_form(parameters, style, tmp_path):
    (path := tmp_path / "one_form.py").write_text(f"def f({parameters}): pass")
    if style:
        assert form_of(f"{path}:f").style == style
    else:
        with pytest.raises(UserError, match="does not say how to call it"):
            form_of(f"{path}:f")


def test_a_verl_grader_gets_its_row_as_it_is_and_may_change_it(named, file):
    seen = []

    def compute_score(data_source, solution_str, ground_truth, extra_info):
        seen.append((data_source, solution_str, ground_truth, dict(extra_info)))
        extra_info.clear()
        return {"score": 0.9 if solution_str == "1+2" else -1, "acc": solution_str == "1+2"}

    task = File(path=file(VERL_ROW), grader=named(compute_score))
    right, wrong = (task.grade(text, task.everything[0]) for text in ("1+2", "4"))
    assert (right.correct, right.score, wrong.correct, wrong.score) == (True, 0.9, False, -1)
    assert seen[1] == ("countdown", "4", {"target": 3, "numbers": [1, 2]}, VERL_ROW["extra_info"])


def test_verls_two_arguments_get_the_gold_answer(scored, named, file):
    def exact(solution_str, ground_truth):
        return solution_str == ground_truth

    assert scored([exact], ["2", "3"]) == [[1, 0]]
    task = File(
        path=file({"question": "Name a pet.", "answer": ["cat", "dog"]}),
        grader=named(lambda solution_str, ground_truth: solution_str in ground_truth),
    )
    assert [task.grade(text, task.everything[0]).correct for text in ("dog", "do")] == [True, False]


def test_a_column_does_not_replace_a_default_of_verls(scored):
    def compute_score(solution_str, ground_truth, bonus, score=1.0):
        return score * (solution_str == ground_truth) + bonus

    problem = Problem("a", "1 + 1", "2", columns={"score": 0, "bonus": 0.5})
    assert scored([compute_score], ["2", "3"], problem) == [[1.5, 0.5]]


def test_a_csv_gives_typed_columns(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        'problem,n,tests,code,ground_truth\nA,1,"[1, 2]",007,5\nB,2.5,"{""k"": 1}",8,6\n'
    )
    assert sorted((p.columns for p in with_columns(str(path))), key=str) == [
        {"problem": "A", "n": 1, "tests": [1, 2], "code": "007", "ground_truth": "5"},
        {"problem": "B", "n": 2.5, "tests": {"k": 1}, "code": "8", "ground_truth": "6"},
    ]


def test_columns_change_no_problem_and_are_kept_only_to_be_read(file):
    path = file(*({"problem": f"{n} + 1", "answer": str(n + 1), "n": [n]} for n in range(9)))
    assert with_columns(path) == File(path=path).everything
    assert all(problem.columns["answer"] == problem.gold for problem in with_columns(path))
    assert not any(problem.columns for problem in File(path=path).everything)


def test_trls_own_rewards_and_ours_for_trl_take_problems_with_no_prompt_column(scored):
    from trl.rewards import get_soft_overlong_punishment, think_format_reward

    from rl.rewards import accuracy_reward

    def as_text(completions, solution):
        return [text.endswith(f"{gold}") for text, gold in zip(completions, solution, strict=True)]

    lenient = partial(accuracy_reward, tolerance=0.5)
    functions = [think_format_reward, accuracy_reward, lenient, as_text]
    values = scored(
        [*functions, get_soft_overlong_punishment(1, 1)], ["<think>a</think>2", "3", ""]
    )
    assert values == [[1, 0, 0], [1, 0, 0], [1, 1, 0], [1, 0, 0], [-1] * 3]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda completions, tests, **_: [], "needs the column tests, .* only problem, answer"),
        (lambda completions, **_: [1], r"returned \[1\] for a batch of 2 completions"),
        (lambda completions, **_: 1.0, "Return a list"),
        (lambda completions, **_: [1, "2"], "returned '2'"),
        (lambda solution_str, ground_truth: {"reward": 1}, "a dict with one as its score"),
        (lambda solution_str, ground_truth: None, "returned None"),
    ],
)
def test_a_mistake_is_explained(function, message, scored):
    with pytest.raises(UserError, match=message):
        scored([function], ["a", "b"])


def test_held_out_files_inherit_a_grader_or_have_their_own(named, file):
    always, never = named(lambda response, problem: 1), named(lambda completions: [None])
    train, test = file({"problem": "A"}), file({"problem": "B", "answer": 1}, name="test")
    for own, text, correct in [({}, "0", True), ({"grader": never}, "1", False)]:
        task = File(path=train, grader=always, test={"path": test, **own})
        assert task.source("test").grade(text, task.problems("test")[0]).correct is correct
    task = File(
        path=train, grader=always, test="math-500", validation={"path": test, "grader": None}
    )
    assert task.source("test").graders() == task.source("validation").graders() == []
    with pytest.raises(UserError, match="a grader must judge alike"):
        File(path=train, grader=named(lambda completions, trainer_state: [])).load()


def test_a_mix_gives_each_grader_its_own_batch(named, file):
    batches = []

    def grader(completions, word):
        batches.append(list(completions))
        return [text == each for text, each in zip(completions, word, strict=True)]

    parts = [{"path": file({"problem": "A", "word": "a"}), "grader": named(grader)}]
    mix = Mix(mix=[*parts, file({"problem": "B", "answer": 1}, name="sums")])
    a, b = mix.everything
    asked = [(a, "a", False), (b, "1", False), (a, "a", False), (a, "a", True), (a, "b", False)]
    verdicts = mix.grade_all([Response(p, text, text, is_cut_off=cut) for p, text, cut in asked])
    assert [each.reason for each in verdicts] == [*["match"] * 3, "truncated", "mismatch"]
    assert batches == [["a", "a", "b"]]


@dataclass
class Judge:
    barrier: asyncio.Barrier

    async def __call__(self, completions, **_):
        await asyncio.wait_for(self.barrier.wait(), 20)
        return [None, float("nan"), 1]


@pytest.mark.parametrize("in_notebook", [False, True])
def test_async_functions_run_side_by_side(in_notebook, scored):
    barrier = asyncio.Barrier(5)

    async def each(solution_str, ground_truth):
        await asyncio.wait_for(barrier.wait(), 20)
        return int(solution_str)

    score = partial(scored, [Judge(barrier), partial(Judge(barrier)), each], "123")

    async def cell():
        return score()

    assert (asyncio.run(cell()) if in_notebook else score()) == [*[[None, None, 1]] * 2, [1, 2, 3]]


def test_an_async_failure_is_named(scored):
    async def broken(response, problem):
        return 1 / 0

    with pytest.raises(UserError, match=r"mine failed on problem a .* ZeroDivisionError"):
        scored([broken], "x" * 100)


def test_the_code_of_a_partial_and_of_an_object_counts(named):
    names = [named(partial(with_columns, n)) for n in (1, 2)] + [named(Judge(None))]
    assert len(set(code_digests(names).values())) == 3


def test_the_constants_and_helpers_that_a_function_reads_count(named):
    def within(limit):
        def is_short(response):
            return len(response) < limit

        def short(response, problem):
            return is_short(response)

        return short

    names = [named(within(limit)) for limit in (5, 5, 6)]
    first, same, other = code_digests(names).values()
    assert first == same != other


def test_a_counter_or_a_cache_does_not_count(named):
    count, seen = 0, {}

    def counting(response, problem):
        nonlocal count
        count += 1
        return seen.setdefault(response, count)

    before = code_digests([named(counting)])
    counting("a", SUM)
    assert code_digests(before) == before


def test_the_files_that_a_function_imports_from_beside_it_count(tmp_path, monkeypatch):
    def digest(name, limit):
        (folder := tmp_path / name).mkdir()
        (folder / "reward_limits.py").write_text(limit)
        (folder / "mine.py").write_text(
            "import json\nfrom reward_limits import LIMIT\n"
            "def short(response, problem):\n    return len(response) < LIMIT\n"
        )
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            (found,) = code_digests([f"{folder}/mine.py:short"]).values()
        del sys.modules["reward_limits"]
        return found

    assert digest("a", "LIMIT = 5") == digest("b", "LIMIT = 5  # moved") != digest("c", "LIMIT = 6")


def test_a_python_that_is_installed_below_the_users_folder_does_not_count():
    above = Path(json.__file__).parents[2]
    assert not list(local_imports(calls, "import json\nfrom re import compile", above))


def test_the_end_of_a_long_pattern_counts():
    assert len({value_digest(re.compile("a" * 300 + end)) for end in "bbc"}) == 2


def test_our_reward_for_trl_sees_the_thinking_that_a_runs_prompt_opened(named):
    problem, texts = Problem("a", "3 + 4", "7"), ["Maybe 7", "Hm.</think>7"]
    responses = [Response(problem, f"<think>{text}", text) for text in texts]
    (scores,) = score_all([Scorer.of(named(accuracy_reward), [problem])], responses)
    assert [each.value for each in scores] == [0, 1]


def wait_in_first_calls(text):
    """Makes a function's first two calls show that it waits."""
    if text == "0":
        time.sleep(0.05)


SLOW_START = ["0", "0", *map(str, range(1, 33))]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(calls, "WAITED_SECONDS", 0.01)
    monkeypatch.setattr(calls, "BUSY_SHARE", 1.0)


def test_a_function_that_waits_runs_side_by_side(scored, impatient):
    barrier = threading.Barrier(32, timeout=20)

    def judge(response, problem):
        wait_in_first_calls(response)
        if response != "0":
            with tempfile.NamedTemporaryFile("w") as own, Path(own.name).open("w"):
                barrier.wait()
        return int(response)

    assert scored([judge], SLOW_START) == [list(map(int, SLOW_START))]


def test_a_quick_function_is_called_in_order_on_the_main_thread(scored):
    seen = []
    scored([lambda response, problem: seen.append((response, threading.get_ident())) or 0], "abc")
    assert seen == [(text, threading.get_ident()) for text in "abc"]


def test_a_waiting_function_that_hides_math_verifys_error_is_still_right(scored, impatient):
    math_verify = pytest.importorskip("math_verify")

    def compute_score(solution_str, ground_truth):
        wait_in_first_calls(solution_str)
        try:
            return solution_str != "0" and math_verify.verify(
                math_verify.parse(ground_truth), math_verify.parse(solution_str)
            )
        except Exception:
            return 0

    assert scored([compute_score], SLOW_START[:6]) == [[0, 0, 0, 1, 0, 0]]


@pytest.mark.parametrize("shared", ["file", "working folder"])
def test_so_is_one_whose_calls_would_read_each_others_files(shared, scored, impatient, tmp_path):
    def run_program(response, problem):
        wait_in_first_calls(response)
        (folder := tmp_path / response).mkdir(exist_ok=True)
        path = tmp_path / "solution.py" if shared == "file" else Path("solution.py")
        try:
            with contextlib.nullcontext() if shared == "file" else contextlib.chdir(folder):
                path.write_text(response)
                time.sleep(0.02)
                return int(path.read_text())
        except Exception:
            return 0

    assert scored([run_program], SLOW_START[:8]) == [list(map(int, SLOW_START[:8]))]


def test_so_is_one_that_fails_in_a_thread_and_a_real_error_is_named(scored, impatient):
    database = sqlite3.connect(":memory:")

    def look_up(response, problem):
        wait_in_first_calls(response)
        return database.execute(f"select {response}").fetchone()[0]

    assert scored([look_up], SLOW_START) == [list(map(int, SLOW_START))]
    with pytest.raises(UserError, match="no such column: x"):
        scored([look_up], [*SLOW_START, "x"])
