import pytest

from rl.core.types import Span, UserError
from tests.scripted import Scripted, attempt

WHOLE = "<think>\none two\n</think>\n<answer>3</answer>"


def forced_texts(rollout):
    return [span.text for span in rollout.spans if span.role == "forced"]


def test_thinking_is_cut_at_its_maximum_and_an_answer_is_forced():
    rollout = attempt(Scripted([WHOLE, "4</answer>"]), max_thinking=11)
    assert rollout.text == "<think>\none\n</think>\n<answer>4</answer>"
    assert (rollout.notes["thinking_tokens"], rollout.generated_tokens) == (11, 21)


@pytest.mark.parametrize("whole", [WHOLE, f"Sure.\n{WHOLE}", WHOLE.replace("think", "thinking")])
def test_thinking_within_its_limits_is_left_as_it_was(whole):
    model = Scripted([whole, "\n<answer>3</answer>"])
    assert attempt(model, max_thinking=99, min_thinking=5).text == whole


def test_wait_takes_the_place_of_the_end_of_thinking():
    model = Scripted([WHOLE, ", a\n</think>", ", b\n</think>", "\n<answer>5</answer>"])
    rollout = attempt(model, waits=2)
    assert rollout.text == "<think>\none two\nWait, a\nWait, b\n</think>\n<answer>5</answer>"
    assert forced_texts(rollout) == ["Wait", "Wait", "</think>"]
    assert (rollout.notes["waits"], rollout.notes["looped"]) == (2, False)


@pytest.mark.parametrize("more", ["</think>", ", the same\n</think>"])
def test_a_model_with_nothing_to_add_reaches_the_minimum_and_is_called_a_loop(more):
    model = Scripted(lambda context, _: WHOLE if context == "Q\n" else more)
    notes = attempt(model, min_thinking=90, max_thinking=120).notes
    assert 90 <= notes["thinking_tokens"] <= 120 and notes["looped"]


def test_a_chat_server_says_that_it_cannot_continue_a_reply():
    model = Scripted([])
    model.prompt = lambda text: Span("prompt", "", chat=({"role": "user"},))
    model.can_continue_chat = False
    with pytest.raises(UserError, match="which a chat server cannot"):
        attempt(model, waits=1)
