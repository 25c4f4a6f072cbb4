import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl.rewards import grade
from rl.rewards.extract import Extraction, read_answer
from rl.rewards.fast_path import plain_answer
from rl.rewards.polynomial import coefficients
from rl.rewards.thinking import after_thinking

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

FRAMES = ["@", r"So $\boxed{@}$.", "<answer>@</answer>", "Add 2.\n#### @", "The answer is @."]
PIECES = [
    *[
        r"\boxed{",
        r"{",
        r"}",
        r"(",
        r")",
        r"$",
        r"\frac",
        r"\text{",
        r"\overline{",
        r"\binom",
        r"\times",
        r"\approx",
        r"\[",
        r"\]",
        r"^",
        r"!",
        r"/",
        r"-",
        r"+",
        r"=",
        r",",
        r".",
        r":",
    ],
    *[
        "0",
        "1",
        "12",
        "000",
        "e9",
        "%",
        "²",
        "٣",
        "İ",
        "pm",
        "cm",
        "per",
        "one",
        "hundred",
        "point",
        "half",
        "and",
        "or",
        "not",
        "wait",
    ],
    *["<answer>", "</answer>", "</think>", "####", "answer is ", " ", " ", "\n", "\\", "*"],
]
soup = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def spellings(n):
    return [str(n), f"{n:,}", f"{n}.00", f"{n * 10}e-1", f"{n} kg", rf"{n} \times 10^{{0}}"]


@seeded
@given(st.integers(-(10**20), 10**20), st.integers(1, 1000), st.sampled_from(FRAMES))
def test_every_spelling_matches_its_value_alone(n, step, frame):
    for spelling in spellings(n):
        response = frame.replace("@", spelling)
        assert grade(response, str(n)).correct
        assert not grade(response, str(n + step)).correct


@seeded
@given(st.integers(0, 999), st.integers(1, 999), st.sampled_from("+-*/"), st.sampled_from(FRAMES))
def test_copying_the_question_never_pays(a, b, operator, frame):
    for gold in (a, b, a + b, a - b, a * b, a // b):
        assert not grade(frame.replace("@", f"{a} {operator} {b}"), str(gold)).correct


@seeded
@given(soup | st.text(), soup, st.booleans(), st.booleans())
def test_never_raises(response, gold, first, allow_expressions):
    verdict = grade(response, gold, first=first, allow_expressions=allow_expressions)
    assert verdict.correct == (verdict.reason == "match") == (verdict.score == 1)


@pytest.mark.parametrize(
    "piece",
    [
        "9",
        " ",
        "{",
        "(",
        "1,",
        "1+",
        "9^",
        "$",
        "one ",
        r"\boxed{",
        "<answer>",
        "answer is ",
        "or 1 ",
        "is 1. ",
        "**1** ",
        "```",
        '{"a":',
        '{"answer":"',
        "in \\boxed",
        "[THINK]",
        "1\n",
        "check ",
    ],
)
@pytest.mark.parametrize("length", [1900, 200_000])
def test_long_responses_are_quick(piece, length):
    text = piece * (length // len(piece))
    start = time.process_time()
    for response in (text, rf"\boxed{{{text}}}", f"The answer is {text}x"):
        assert not grade(response, "5", allow_expressions=True).correct
    assert time.process_time() - start < 1


@pytest.mark.parametrize("answer", ["1e999999999", "9^{9^{9^9}}", "99999999!", "(9^{999})^{999}"])
def test_huge_values_are_not_computed(answer):
    assert not grade(answer, "5", allow_expressions=True).correct


def test_imports_the_standard_library_alone():
    code = (
        "import sys; before = set(sys.modules); import rl.rewards;"
        "new = [m for m in set(sys.modules) - before if not m.startswith('rl.rewards')];"
        "print([m for m in new if m.split('.')[0] not in sys.stdlib_module_names])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['rl']\n"


@settings(seeded, max_examples=500)
@given(soup, st.sampled_from([r"\boxed{7}", r" $\boxed{7}$.", "\n#### 7", "\nA: 7"]), st.booleans())
def test_the_shortcut_agrees_with_full_extraction(lead, ending, first):
    text = (lead + ending).strip()
    if plain_answer(text, first):
        assert read_answer(after_thinking(text), first=first) == Extraction("7", ("7",))


def matches(answer, gold):
    return grade(rf"\boxed{{{answer}}}", gold).correct


terms = st.lists(
    st.tuples(st.integers(-3, 3), st.sampled_from(["", "x", "x**2", "y", "i"])),
    min_size=2,
    max_size=4,
)


@settings(seeded, max_examples=40)
@given(terms, terms)
def test_expanded_polynomials_are_compared_as_a_worker_would(one, other):
    def written(terms):
        return " ".join(f"{c:+}{'*' * bool(power)}{power}" for c, power in [*terms, (1, "z")])

    assert coefficients(written(one)) is not None
    assert matches(written(one[::-1]), written(one))
    assert matches(written(one), written(other)) == matches(f"1({written(one)})", written(other))


small = st.integers(2, 40)


@settings(seeded, max_examples=25)
@given(small, small, small)
def test_symbolic_spellings_match_their_value_alone(a, b, step):
    def pairs(b):
        return [
            (rf"\sqrt{{{a * a * b}}}\pi", f"{a}*sqrt({b})*pi"),
            (f"(x+{a})(x-{b})", f"x^2 + {a}x - {b}x - {a * b}"),
            (f"({a}+{b}i)i", f"{a}i - {b}"),
            (f"y = {a}x + {b}", f"{2 * a}x - 2y + {2 * b} = 0"),
            (rf"-{a} < t \le {b}", f"(-{a}, {b}]"),
            (rf"\{{{b}\pi, {a}\}}", rf"{a}, \pi \cdot {b}"),
            (rf"\begin{{pmatrix}}{a}\\{b}/100\end{{pmatrix}}", f"({a}, {b / 100})"),
        ]

    for (answer, gold), (_, changed) in zip(pairs(b), pairs(b + step), strict=True):
        assert matches(answer, gold)
        assert not matches(answer, changed)
