import pytest

from rl.rewards.truncation import has_marked_answer


@pytest.mark.parametrize(
    "response",
    [
        r"So \boxed{42}, and to check we",
        "<answer>42</answer> and then",
        "The answer is 42. Next we",
        "#### 42\n",
        "<think>a</think>Answer: 42\nBecause",
        r"[THINK]a[/THINK]\boxed{42} since",
        r"analysisHm.assistantfinal\boxed{42} since",
        '{"answer": 42, "why": "six times',
        '```json\n{"answer": "42"',
        "Final answer:\n```\n42\n```",
        "## Answer\n42\nWe",
        r"\boxed{42}. I put it in \boxed{} so th",
    ],
)
def test_a_finished_marker_stands(response):
    assert has_marked_answer(response)


@pytest.mark.parametrize(
    "response",
    [
        "",
        "42",
        "Each pen costs $42 and each pad costs",
        "So she has **42** pens. Then",
        "The answer is 42",
        "The answer is 42.",
        r"So \boxed{42",
        r"So \boxed 42",
        r"\boxed{41}, no: \boxed{4",
        r"\boxed{41}, no: \boxed{} and",
        r"I will use \boxed{} for it. 6 * 7 = 42. Then",
        "<answer>42",
        "<answer>41</answer> Wait. <answer>42",
        r"<think>\boxed{42}. ",
        r"[THINK]\boxed{42}. ",
        r"<|channel|>analysis<|message|>The answer is 42. ",
        '{"answer": 42',
        '{"answer": "42',
        "Final answer:\n```\n42",
        "Let me check the answer: 42. ",
    ],
)
def test_anything_else_could_have_gone_on(response):
    assert not has_marked_answer(response)


def test_where_the_first_answer_counts_a_finished_line_is_enough():
    assert has_marked_answer(" 42\n7 + 1 =", first=True)
    assert has_marked_answer("<answer>42</answer><answer>4", first=True)
    assert not has_marked_answer(" 42", first=True)
    assert not has_marked_answer("Let me see what it comes to.\n42", first=True)
