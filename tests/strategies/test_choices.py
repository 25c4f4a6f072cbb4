from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl.methods.test_time.parallel import is_safe
from tests.scripted import Scripted, ScriptedRewardModel, attempt


def answers(*values):
    return [f"<answer>{value}</answer>" for value in values]


def test_a_vote_joins_equal_answers_and_gives_none_to_the_unread():
    replies = [*answers("3", "0.5", "3", "1/2"), *["<think>7"] * 4, *answers("\\frac{1}{2}")]
    chosen = attempt(Scripted(replies), name="vote", samples=9)
    assert chosen.text == replies[1]
    assert chosen.generated_tokens == sum(map(len, replies))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 3), min_size=1, max_size=12))
def test_stopping_early_never_changes_the_winner(values):
    model = Scripted(answers(*values))
    winner = Counter(values).most_common(1)[0][0]
    assert [attempt(model, name="vote", samples=len(values)).text] == answers(winner)


@pytest.mark.parametrize(("confidence", "drawn"), [(1, 21), (0.95, 4)])
def test_a_unanimous_vote_stops_as_soon_as_it_is_safe(confidence, drawn):
    model = Scripted(answers(*[7] * 40))
    attempt(model, name="vote", samples=40, confidence=confidence)
    assert model.batches == [drawn]


def test_the_confidence_is_that_of_the_beta_posterior():
    assert is_safe(3, 1, 9, confidence=0.8125) and not is_safe(3, 1, 9, confidence=0.8126)


def test_the_best_sample_and_the_weighted_vote_can_differ():
    replies = answers(1, 2, 2)
    reward_model = ScriptedRewardModel(lambda step: 0.9 if "1" in step else 0.6)
    assert attempt(Scripted(replies), reward_model, name="best-of-n", samples=3).text == replies[0]
    assert attempt(Scripted(replies), reward_model, name="weighted", samples=3).text == replies[1]


@pytest.mark.parametrize(
    ("labels", "score", "best"),
    [("outcome", None, 0), ("exact", None, 1), ("exact", "product", 2)],
)
def test_step_scores_make_one_score(labels, score, best):
    steps = ["0.1\n0.9", "0.6\n0.6", "0.5\n0.8"]
    replies = [f"{each}<answer>{n}</answer>" for n, each in enumerate(steps)]
    reward_model = ScriptedRewardModel(
        lambda step: float(step[:3]) if step[0] == "0" else 1, labels
    )
    chosen = attempt(Scripted(replies), reward_model, name="best-of-n", samples=3, score=score)
    assert chosen.text == replies[best]


def walk(context, seed):
    """Four steps, each a coin, and then the number of heads."""
    if context.count("\n") < 5:
        return "HT"[seed % 2] + "\nmore"
    return f"<answer>{context.count('H')}</answer>"


@pytest.mark.parametrize("lookahead", [0, 1])
def test_a_beam_keeps_the_best_steps_and_counts_them_all(lookahead):
    model, reward_model = (
        Scripted(walk),
        ScriptedRewardModel(lambda step: 0.1 if "T" in step else 0.9, "exact"),
    )
    chosen = attempt(model, reward_model, name="beam", samples=16, lookahead=lookahead)
    if not lookahead:
        assert chosen.text == "H\nH\nH\nH\n<answer>4</answer>"
    looked = 16 * (3 * 2 + 18) * lookahead
    assert chosen.generated_tokens == 16 * (4 * 2 + 18) + looked
    assert chosen.notes["rated_tokens"] > len(chosen.text)


def test_a_revision_sees_the_last_four_and_any_of_the_chain_can_win():
    model = Scripted(replies := answers(1, 2, 3, 4, 5, 6))
    reward_model = ScriptedRewardModel(lambda step: 0.9 if "2" in step else 0.1)
    chosen = attempt(model, reward_model, name="revise", samples=6, revise_text="Again")
    assert (chosen.prompt.text, chosen.text) == ("Q\n", replies[1])
    assert model.contexts[-1] == "Q\n" + "".join(f"{each}\nAgain\n" for each in replies[1:5])


@pytest.mark.parametrize(("estimate", "drawn"), [(0.1, 8), (0.8, 2)])
def test_optimal_allocates_by_its_estimate_and_counts_that_too(estimate, drawn):
    plan = [
        {"start": 0, "name": "weighted", "samples": 6},
        {"start": 0.5, "name": "weighted", "samples": 0},
    ]
    model = Scripted(answers(*range(8)))
    chosen = attempt(
        model, ScriptedRewardModel(lambda _: estimate), name="optimal", samples=2, plan=plan
    )
    assert chosen.generated_tokens == drawn * len(chosen.text)


@pytest.mark.parametrize("name", ["single", "vote", "weighted", "beam", "revise"])
@pytest.mark.parametrize("cap", [1, 7, 50])
def test_no_strategy_exceeds_a_cap(name, cap):
    chosen = attempt(
        Scripted(walk), ScriptedRewardModel(lambda _: 0.5), cap=cap, name=name, samples=4
    )
    assert chosen.generated_tokens <= cap
