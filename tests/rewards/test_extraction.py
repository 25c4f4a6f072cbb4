import pytest

from rl.rewards import Verdict, grade


def test_a_verdict_says_what_was_read_and_why():
    assert grade(" 57", "57") == Verdict(True, 1.0, "57", "match")
    assert grade("So \\boxed{58}.", "57") == Verdict(False, 0.0, "58", "mismatch")
    assert grade("  ", "57") == Verdict(False, 0.0, None, "no_answer")


@pytest.mark.parametrize(
    "response",
    [
        "57.",
        "**57**",
        "23 + 34 = 57",
        r"Step 2 gives $\boxed{57}$, as 3 checks show.",
        r"\fbox{57}",
        r"$\boxed 57$",
        r"\boxed{\boxed{57}}",
        r"Put it in \boxed{}. Here: \boxed{57}",
        r"\boxed{x = 57}",
        r"\boxed{57}. This answer is correct for all 4 cases.",
        "<think>12</think> <answer> 57 </answer>",
        "<think>12</think> <answer>57",
        r"<answer>We add 23 to get \boxed{57}.</answer> Then 9 more.",
        "She has 23 + 34 = <<23+34=57>>57 pens.\n#### 57",
        "#### 1. Add the tens\n20 + 30 = 50\n#### 2. Add the ones\nThat makes 57.",
        "**Final Answer:** 57",
        "The answer is:\n\\[\n57\n\\]",
        "The answer is 57 because 23 and 34 add up to it.",
        "The answer is therefore 57 pens, from 2 boxes.",
        "The answer is 57, not 58.",
        "It is 57, not 58.",
        r"It is \boxed{57}, not \boxed{58}.",
        "The answer is not 58. The answer is 57.",
        "With 23 red and 34 blue, she has 57 pens in all.",
        "She has fifty-seven pens.",
        "She has 57 pens, and no one has more.",
        "答案是57。",
        "57<|endoftext|>",
        r"\boxed{57} or \boxed{57.0}",
        r"\boxed{47}. Oops, I forgot to carry: \boxed{57}",
        r"\boxed{47}. No, that is wrong. It comes to 57.",
        r"The tens give \boxed{50}. Adding the ones to this, the total comes to \boxed{57}.",
        "<answer>47</answer> Wait, I forgot to carry. <answer>57</answer>",
    ],
)
def test_reads_the_answer_and_no_other_number(response):
    assert grade(response, "57").correct
    for other in ("2", "5", "7", "12", "23", "34", "47", "50", "58", "-57"):
        assert not grade(response, other).correct


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ("<think>57", "unclosed_thinking"),
        ("<think>a</think>57<think>or", "unclosed_thinking"),
        ("<scratchpad>57</scratchpad>", "no_answer"),
        (r"\boxed{57", "no_answer"),
        ("57 <answer></answer>", "no_answer"),
        ("56 or 57", "hedged"),
        ("57 or 58", "hedged"),
        ("56, 57", "hedged"),
        ("#### 57 or 58", "hedged"),
        ("The answer is 57 (or 58).", "hedged"),
        ("The answer is 57 pens or maybe 58 pens.", "hedged"),
        ("The answer is 57. Or perhaps 58.", "hedged"),
        ("The answer is 57 or fifty-eight.", "hedged"),
        ("The answer is 56. The answer is 57.", "hedged"),
        ("The answer is 57 and 58.", "hedged"),
        ("The answer is 57 or more.", "hedged"),
        ("It lies between 50 and 57.", "hedged"),
        ("The answer is less than 57.", "hedged"),
        ("It is the square root of 57.", "hedged"),
        (r"\boxed{57} or 58", "hedged"),
        (r"56 or \boxed{57}", "hedged"),
        (r"\boxed{56}, \boxed{57}", "hedged"),
        (r"\boxed{56}. Wait, or maybe \boxed{57}", "hedged"),
        (r"\boxed{x = 56, x = 57}", "hedged"),
        ("<answer>56</answer><answer>57</answer>", "hedged"),
        ("<answer>57</answer> or 58", "hedged"),
        ("The answer isn't 57.", "negated"),
        ("It cannot be 57.", "negated"),
        ("I don't think the answer is 57.", "negated"),
        ("57 is not the answer.", "negated"),
        (r"The answer is not $\boxed{57}$.", "negated"),
        (r"\boxed{57}. Hmm, that's wrong.", "negated"),
        ("So it is 0 + 57", "unevaluated"),
        ("The answer is 57 plus 1.", "unevaluated"),
        ("It is 3 times 57.", "unevaluated"),
    ],
)
def test_refuses_with_a_reason(response, reason):
    verdict = grade(response, "57")
    assert (verdict.correct, verdict.reason) == (False, reason)


@pytest.mark.parametrize(
    "response",
    [
        "x < 57",
        "x >= 57",
        "x != 57",
        r"x \neq 57",
        "So 2x = 57",
        "It is 57 million.",
        "It is 57 and a half.",
        "She gets 57 thirds.",
        "It is 57 squared.",
        "It is negative 57.",
        "The answer is 57!",
        "The answer is 57k",
        "It takes 50-57 days.",
        "The answer is 57 pens + 3 pens.",
        "The answer is 57 pens plus 3 more.",
        "See page A57.",
        "56 57",
        "55\n56\n57",
        r"\boxed{56 = 57}",
        r"\boxed{\pm 57}",
    ],
)
def test_a_number_inside_something_else_is_not_the_answer(response):
    assert not grade(response, "57").correct


@pytest.mark.parametrize(
    "response",
    [
        " 57\n12 + 3 = 15",
        " 57\n\nQ: And 12 + 3?\nA: The answer is 15.",
        "The answer is 57.\n\nQ: What is 12 plus 3?\nA: The answer is 15.",
        "The answer is 57.\nQ: Is it 3 or 15?\nA: The answer is 15.",
        "<answer>57</answer>\nUser: And 12 + 3?\nAssistant: <answer>15</answer>",
        "She has 57 pens. Later on she buys 15 more.",
    ],
)
def test_first_ignores_what_the_model_runs_on_into(response):
    assert grade(response, "57", first=True).correct
    assert not grade(response, "15", first=True).correct


@pytest.mark.parametrize("response", [r"\boxed{57} or \boxed{58}", "57\nor 58", "57 or 58"])
def test_first_still_refuses_a_hedge(response):
    assert grade(response, "57", first=True).reason == "hedged"


def test_several_boxes_may_make_up_a_list():
    assert grade(r"\boxed{2} and \boxed{500}", "2, 500").correct
    assert not grade(r"\boxed{2} and \boxed{500}", "2,500").correct
