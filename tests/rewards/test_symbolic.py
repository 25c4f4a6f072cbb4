import pytest

from rl.rewards import grade

# One pair a line, set apart by a double bar.
EQUAL = r"""
\sqrt{12} || 2\sqrt3
\frac{1}{\sqrt2} || sqrt(2)/2
√8 || 2^(3/2)
\sqrt[3]{-16} || -2\sqrt[3]{2}
\sqrt{3+2\sqrt2} || 1+\sqrt2
0.25\pi || pi/4
1\frac12\pi || \frac{3\pi}{2}
1,000\pi || 10^3 \pi
exp(2) - 1 || (e-1)(e+1)
2(3)x || 6x
n(n+1) || n**2 + n
d(d+x) || d^2 + dx
\sin 2x || 2\sin x\cos x
\cot t \cdot t || t\cos(t)/\sin(t)
\sin 20^\circ || \cos 70^\circ
\ln 8 || 3 \ln 2
\log_2 6 || 1 + \ln 3/\ln 2
\ln|x| + C || C + \ln(|x|)
np.arctan(1/2) || \tan^{-1} 0.5
\sqrt{x^2} || |x|
\sqrt{ab} || \sqrt a \sqrt b
\lfloor n/2 \rfloor || \lceil (n-1)/2 \rceil
\binom{n}{2} || \frac{n(n-1)}{2}
\sum_{k=1}^{n} k || \frac{n(n+1)}{2}
2^{n+1} || 2 \cdot 2^n
2^{300}\pi || 4^{150}\pi
\frac{v_0}{\omega_{d}} || v_{0}\omega_d^{-1}
(1+i)^3 || -2+2i
2e^{i\pi/3} || 1+\sqrt3 i
2\sqrt3 \text{ cm} || \sqrt{12}
4\pi \text{ m}^2 || 4\pi \text{ square meters}
\frac{\pi}{3} \text{ radians} || \pi/3
\frac34 \text{ m} || 0.75
+\infty || ∞
101_2 || 101_{2}
y = 3x + 1 || 3x - y + 1 = 0
f(x) = x^2 || x \cdot x
x^2/4 + y^2 = 1 || x^2 + 4y^2 = 4
x + y < 1 || 2 - 2x > 2y
(1/2, \sqrt8) || (0.5, 2\sqrt2)
(p, q) = (1, 4) || q = 4, p = 1
x=1, y=2 \text{ or } x=2, y=1 || (2,1), (1,2)
1 \pm \sqrt2 || 1-\sqrt2 \text{ and } 1+\sqrt2
\{3, 1, 2\} || 1, 2, 3
\emptyset || \{\}
1,000, 2,000 || 2000, 1000
x > 2 || (2, +\infty)
3 \ge x > 1 || (1, 3]
x > 1 \text{ and } x \le 3 || x \in (1, 3]
x < 0 \text{ or } x \ge 1 || [1,\infty) \cup (-\infty,0)
x \ne 1 || \mathbb{R} \setminus \{1\}
\{x \mid x \le 2\} || (-\infty, 2]
\begin{pmatrix}1/2\\2\end{pmatrix} || (0.5, 2)
\begin{bmatrix}1&2\\3&4\end{bmatrix} || [[1, 2], [3, 4]]
\text{(C)} || C
The red team. || \text{red team}
"""

DIFFERENT = r"""
\sqrt2 || 1.4142135623730950488016887242096980785696718753769
\sqrt2 + 10^{-900} || \sqrt2
\pi + e^{-5000} || \pi
\pi\tanh(1000) || \pi
\sqrt{10^{900}+1}\pi || 10^{450}\pi
\sqrt{x^2} || x
|x| || x
|x - 20| || 20 - x
|xy| || xy
\lfloor n/2 \rfloor || n/2
\lfloor x \rfloor || x
\lfloor n/50 \rfloor + n || n
\lfloor n/2 \rfloor || \lceil n/2 \rceil
(-1)^n || -1
n!! || (n!)!
2(3)x || 5x
I(0) x || 0
x_1 || x_2
R || r
\log x || \ln x
\frac{x}{0} || \frac{y}{0}
\tan(\pi/2) || 2\tan(\pi/2)
\infty || -\infty
\infty + x || \infty
101_2 || 101_3
2\sqrt3 \text{ cm} || 2\sqrt3 \text{ m}
\frac12 mgh || \frac12
\frac12 a h || \frac12
\frac34 m || \frac34
2\pi mg || 2\pi
30^\circ || \pi/6
y = 2x || x = 2y
x + y = 1 || 0 = 0
x + y = 1 || x(x + y) = x
x + y < 1 || x + y > 1
x + y < 1 || x + y \le 1
x > 2 || y > 2
x > 2 || [2, \infty)
x < 0 \text{ or } x > 1 || x < 0 \text{ and } x > 1
(1, 2) || (2, 1)
(1, 2) || [1, 2]
(1, 2) || 1, 2
(1, 2) || \{1, 2\}
(1, 2), (3, 4) || (1, 2) \cup (3, 4)
(1, 2) || y = 1, x = 2
a = 1, b = 2 || a = 2, b = 1
x=1, y=2 \text{ or } x=2, y=1 || x=1, y=1 \text{ or } x=2, y=2
1, 2 || 1, 2, 3
1 \pm \sqrt2 || 1 + \sqrt2
\begin{pmatrix}1&2\\3&4\end{pmatrix} || \begin{pmatrix}1&3\\2&4\end{pmatrix}
\begin{vmatrix}1&2\\3&4\end{vmatrix} || \begin{pmatrix}1&2\\3&4\end{pmatrix}
\text{east} || \text{seat}
no || on
\text{not even} || \text{even}
(A) || (B)
2:3 || 3:2
"""


def pairs(table):
    return [line.split(" || ") for line in table.strip().splitlines()]


def reason(answer, gold, **options):
    return grade(rf"\boxed{{{answer}}}", gold, **options).reason


@pytest.mark.parametrize(("one", "other"), pairs(EQUAL))
def test_equal_spellings_match_both_ways(one, other):
    assert reason(one, other) == reason(other, one) == "match"


@pytest.mark.parametrize(("one", "other"), pairs(DIFFERENT))
@pytest.mark.parametrize("allow_expressions", [False, True])
def test_different_values_never_match(one, other, allow_expressions):
    assert reason(one, other, allow_expressions=allow_expressions) != "match"
    assert reason(other, one, allow_expressions=allow_expressions) != "match"


@pytest.mark.parametrize(
    ("answer", "gold", "expected"),
    [
        (r"\textbf{(B)}\ 12", "B", "match"),
        ("Option B", "(B)", "match"),
        (r"(B) \text{ or } (C)", "B", "hedged"),
        ("1 or 2 or 3", "(1, 2, 3)", "hedged"),
        ("B, C", "B", "hedged"),
        (r"\sqrt2 \text{ or } \sqrt3", r"\sqrt2", "hedged"),
        (r"x = \sqrt3 = \sqrt2", r"\sqrt2", "mismatch"),
        (r"x = \frac{2}{\sqrt2} = \sqrt2 \approx 1.41", r"\sqrt2", "match"),
        (r"2x = 2\sqrt2", r"x = \sqrt2", "mismatch"),
        ("(1+1, 3)", "(2, 3)", "mismatch"),
        ("2, 1", "a = 1, b = 2", "mismatch"),
        ("1, 2, 1", "1, 2", "match"),
        ("1, 2", "1, 1, 2", "mismatch"),
        ("101", "101_2", "match"),
    ],
)
def test_policy(answer, gold, expected):
    assert reason(answer, gold) == expected


@pytest.mark.parametrize("answer", [r"\sqrt{9}", r"\log_2 8", r"6\sin(\pi/6)"])
def test_expressions_for_a_plain_number_are_a_switch(answer):
    assert reason(answer, "3") != "match"
    assert reason(answer, "3", allow_expressions=True) == "match"


def test_tolerance_reaches_constants_and_parts():
    assert reason("3.14", r"\pi", tolerance=0.01) == "match"
    assert reason("3.2", r"\pi", tolerance=0.01) == "mismatch"
    assert reason("(1.414, 2)", r"(\sqrt2, 2)", tolerance=0.01) == "match"
    assert reason("x + 1000", "2x + 1000", tolerance=0.1) == "mismatch"


@pytest.mark.parametrize(
    ("response", "gold"),
    [
        ("**Final Answer:** $2\\sqrt{3}$", r"\sqrt{12}"),
        ("### Answer\n\nThe area is **\\(9\\pi\\)** square units.", r"9\pi"),
        ("Therefore the vertex is at $(2, -3)$.", "(2,-3)"),
        ("The solutions are $x = 2$ and $x = -3$.", "-3, 2"),
        ("So the domain is \\( [0, \\infty) \\).", r"x \ge 0"),
        ("The answer is (B).", "B"),
        ("The answer is **B**.", r"\text{(B)}"),
        ("**Answer: B) 12 apples**", "B"),
        ("She ran 5 km and he ran 3.\nThe answer is Maria.", "Maria"),
        ("Answer: Yes", "yes"),
        (r"So $2x + 1 = 7$, or $x = \boxed{3}$.", "3"),
        (r"It takes 2 hours, or \boxed{120} minutes.", "120"),
        ("\\[\n\\boxed{\\,y = -\\tfrac12 x + 3\\,}\n\\]", "x + 2y = 6"),
        ("✅ **Final Answer:**\n$$\n\\boxed{\\dfrac{\\sqrt{3}}{2}}\n$$", r"\frac{\sqrt3}{2}"),
        ("<answer>x^2 + 2x + 1</answer>", "(x+1)^2"),
        ("The answer is 3 - 4i.", "-4i+3"),
    ],
)
def test_whole_responses(response, gold):
    assert grade(response, gold).correct


@pytest.mark.parametrize("gold", ["", " ", r"\frac{1}{2", "1}{2", r"\text{}"])
def test_a_broken_gold_fails_against_itself(gold):
    assert reason(gold, gold) != "match"
