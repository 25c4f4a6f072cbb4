import pytest

from rl.rewards import grade


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("6/8", "3/4"),
        (r"\dfrac{-6}{8}", r"$-\frac{3}{4}$"),
        ("1,500/2,000", "3/4"),
        ("0.75", "3/4"),
        (r"2\frac{2}{4}", r"2\frac{1}{2}"),
        (r"\frac{2\pi}{6}", r"\frac{\pi}{3}"),
        ("(2/4, 1)", "(1/2, 1)"),
        (r"\sqrt{12}", r"2\sqrt{3}"),
        ("(x+1)(x+2)", "x^2+3x+2"),
        ("(x + 1)**2", "x**2 + 2*x + 1"),
        ("x(x+3)", "x^2+3x"),
        ("x^2 + x + 2x + 2", "x^2+3x+2"),
        ("x*x*3 + 2*4*x", "3*x**2 + 8*x"),
        ("x^2+3x+2", "(x+1)(x+2)"),
        ("(x^2-1)(x+2)", "(x-1)(x+1)(x+2)"),
    ],
)
def test_an_equal_value_in_another_form_is_refused_on_request(answer, gold):
    response = rf"\boxed{{{answer}}}"
    assert grade(response, gold).correct
    assert grade(response, gold, same_form=True).reason == "wrong_form"


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("3/4", r"\dfrac{3}{4}"),
        ("6/8 = 3/4", "3/4"),
        ("3/4", "0.75"),
        ("6/8", "6/8"),
        ("12.0", "12"),
        ("2*sqrt(3)", r"2\sqrt{3}"),
        ("2 + 3*x + x**2", "x^2+3x+2"),
        ("y = x^{2} + 3x + 2", "x**2 + 3*x + 2"),
        ("x**2 + -3*x", "x^2 - 3x"),
        ("(x+2)*(1+x)", "(x+1)(x+2)"),
        ("(x+1)(x+1)", "(x+1)^2"),
        ("(x+1)/2", r"\frac{x+1}{2}"),
        ("(2.0 - 3.0i)", "2 - 3i"),
    ],
)
def test_spelling_and_order_are_not_form(answer, gold):
    assert grade(rf"\boxed{{{answer}}}", gold, same_form=True).correct


def test_a_wrong_value_is_still_a_mismatch():
    assert grade("2/8", "3/4", same_form=True).reason == "mismatch"
