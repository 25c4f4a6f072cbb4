import pytest

from rl.rewards import grade


def reason(answer, gold, **options):
    return grade(rf"\boxed{{{answer}}}", gold, **options).reason


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("007", "7"),
        ("-0", "0"),
        (".5", r"\tfrac12"),
        ("1{,}234", "1234"),
        (r"1,\!234.50", "1234.5"),
        (r"1\,234", "1234"),
        ("\N{MINUS SIGN}4", "negative four"),
        (r"-\frac{3}{4}", r"\frac{-6}{8}"),
        (r"-2\frac{1}{2}", "-2.5"),
        ("2½", "two and a half"),
        (r"0.1\overline{6}", "1/6"),
        ("4.2e-3", r"4.2 \cdot 10^{-3}"),
        ("1.5 million", "1,500,000"),
        ("two thousand three hundred and five", "2305"),
        ("three quarters", "0.75"),
        (r"12.5\%", "1/8"),
        ("12.5 percent", "12.5"),
        (r"-\$3.50", "-3.5 dollars"),
        (r"9 \text{ m}^2", "9 square metres"),
        ("55 mph", "55 miles per hour"),
        (r"20^\circ\text{C}", "20 degrees"),
        ("4 boxes", "4"),
        ("3rd", "3"),
        ("7:05 PM", "19:05"),
        ("7 pm", "7:00 p.m."),
        ("n = 4", "4"),
        (r"\left( 1, x^{2} \right)", "(1,x^2)"),
        (r"\text{Tuesday}", "tuesday"),
    ],
)
def test_equal_spellings_match_both_ways(one, other):
    assert reason(one, other) == reason(other, one) == "match"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("0.1", "0.10000000000000001"),
        ("9007199254740993", "9007199254740992"),
        ("0.333...", "0.333"),
        ("1,23", "123"),
        ("1 2", "12"),
        ("three four", "7"),
        ("2m", "2"),
        ("2 x", "2"),
        (r"2\pi", "2"),
        (r"2\text{ million}", "2"),
        ("1/0", "0"),
        ("1:30", "5400"),
        ("7 pm", "7:00 am"),
        ("7:05 am", "19:05"),
        (r"0.5\%", r"50\%"),
        ("x = 4", "y = 4"),
        ("x + 2y = 4", "4"),
        ("X", "x"),
        ("x^{1}2", "x^12"),
    ],
)
def test_different_values_never_match(one, other):
    assert "match" not in (reason(one, other), reason(other, one))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("3 kg", "3 g"),
        ("€3", r"\$3"),
        ("3 ft", "3 sq ft"),
        ("3 km", "3 km/h"),
        ("3 cats", "3 dogs"),
    ],
)
def test_units_conflict(one, other):
    assert reason(one, other) == reason(other, one) == "unit_conflict"


def test_a_unit_outside_the_box_counts():
    assert grade(r"$\boxed{3}$ days", "3 weeks").reason == "unit_conflict"
    assert grade(r"\boxed{3} in a row", "3 cm").correct


@pytest.mark.parametrize(
    "expression",
    ["20+4", "30 - 6", "48/2", r"\frac{72}{3}", "4!", r"2^{3} \cdot 3", r"\binom{4}{2}*4"],
)
def test_expressions_are_a_switch(expression):
    assert reason(expression, "24") == "unevaluated"
    assert reason(expression, "24", allow_expressions=True) == "match"
    assert reason(expression, "25", allow_expressions=True) == "mismatch"


def test_tolerance_is_relative_to_the_gold():
    assert reason("103", "100", tolerance=0.03) == "match"
    assert reason("103.01", "100", tolerance=0.03) == "mismatch"
    assert reason("2e-20", "1e-20", tolerance=0.03) == "mismatch"
    assert reason("8:31", "8:30", tolerance=0.03) == "mismatch"
    assert grade("101", "100", tolerance=0.03).correct
