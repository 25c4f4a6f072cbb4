import pytest

from rl.rewards import grade, thinking

HARMONY = (
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant<|channel|>final<|message|>",
)
KNOWN = [
    ("<think>", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    HARMONY,
]
OWN = ("<|muse|>", "<|speak|>")


@pytest.mark.parametrize(("opening", "closing"), [*KNOWN, ("analysis", "assistantfinal")])
def test_only_what_follows_the_thinking_counts(opening, closing):
    thought = opening + r"Surely \boxed{8}"
    assert grade(f"{thought}{closing}9", "9").correct
    assert grade(f"{thought}{closing}It is 9.<|return|>", "8").reason == "mismatch"
    assert grade(thought + closing, "8").reason == "no_answer"
    assert grade(thought, "8").reason == "unclosed_thinking"
    assert grade(rf"Surely \boxed{{8}}{closing}9", "9").correct  # the prompt opened it


@pytest.mark.parametrize(("opening", "closing"), KNOWN)
def test_an_open_block_is_seen_and_closed_in_its_own_markup(opening, closing):
    assert thinking.opened_marker(f"Q: 4 + 5?\n{opening}\n") == opening
    assert thinking.opened_marker(f"Q: 4 + 5?\n{opening}{closing}") == ""
    assert thinking.left_open(f"{opening} so") == closing
    assert thinking.left_open(f"{opening} so{closing}") == ""


def test_harmony_needs_its_final_channel():
    thought = f"{HARMONY[0]}It is 9.<|end|>"
    call = "<|start|>assistant<|channel|>commentary to=python<|message|>9<|call|>"
    in_json = '<|start|>assistant<|channel|>final <|constrain|>json<|message|>{"answer": 9}'
    assert grade(thought, "9").reason == grade(thought + call, "9").reason == "unclosed_thinking"
    assert grade(thought + in_json, "9").correct


@pytest.mark.parametrize("response", ["analysis shows that it is 9.", "Analysis: it is 9."])
def test_the_word_analysis_is_no_marker(response):
    assert grade(response, "9").correct


def test_a_models_own_markers_become_think_tags():
    assert thinking.in_known_markup("<|muse|>8<|speak|>9", OWN) == "<think>8</think>9"
    assert thinking.in_known_markup("HMM 8 HMM OK 9", ("HMM", "HMM OK")) == "<think> 8 </think> 9"
    assert thinking.in_known_markup("[THINK]8", ("[THINK]", "[/THINK]")) == "[THINK]8"
    assert thinking.opened_marker("Q\n<|muse|>\n", OWN) == "<|muse|>"
    assert thinking.left_open("<|muse|>so", OWN) == "<|speak|>"


@pytest.mark.parametrize(
    "pair",
    [
        ("<|think|>", "<|/think|>"),
        ("<|reason_start|>", "<|reason_end|>"),
        ("[BEGIN THOUGHT]", "[END THOUGHT]"),
        ("<|thinking|>", "<|end_thinking|>"),
    ],
)
def test_markers_are_found_among_a_tokenizers_added_tokens(pair):
    others = ["<|im_start|>", "<|im_end|>", "<tool>", "</tool>", "/nothink"]
    assert thinking.markers_among([*others, *reversed(pair)]) == pair
    assert thinking.markers_among([*others, pair[0]]) == ()
