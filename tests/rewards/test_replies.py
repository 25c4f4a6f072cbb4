"""Whole replies, as chat and reasoning models write them. The cases are model-labelled."""

import re

import pytest

from rl.rewards import grade


def numbers_in(text):
    return set(re.findall(r"\d+(?:\.\d+)?", text))


def assert_reads(response, answer):
    """`answer` is right, and no other number of the response is."""
    verdict = grade(response, answer)
    assert verdict.correct, verdict
    for other in numbers_in(response) - numbers_in(answer):
        assert not grade(response, other).correct, other


WRAPPED = [
    "Nine rows of 7.\n```\n63\n```",
    "```text\n63\n```",
    "Final answer:\n```\n63\n```\nThat took 2 steps.",
    "The answer is ```63```",
    "The answer is `63`.",
    "**Answer:**\n```python\n63\n```",
    "```latex\n\\boxed{63}\n```",
    "```answer\n63\n```\nI used 2 methods.",
    "```python\nprint(9 * 7)\n```\n```output\n63\n```",
    "There are 63 seats.\n```python\nrows = 9\nprint(rows * 7)\n```",
    '{"answer": 63}',
    '{"answer": "63"}',
    '{"answer":63,"confidence":0.9}',
    "{'answer': '63', 'steps': 2}",
    '{"reasoning": "9 rows of 7, so the answer is 9 * 7", "final_answer": 63}',
    '{"answer": 63, "explanation": "The answer is 9 times 7, and not \\"56\\"."}',
    '{"steps": [{"result": 56}, {"result": 7}], "answer": "63 seats"}',
    '{"result": {"answer": 63, "unit": "seats"}, "tries": 2}',
    '{"answer": {"value": 63, "unit": "seats"}}',
    '{"Final Answer": "\\\\boxed{63}"}',
    '{"answer": ["63"]}',
    '{"result": 63}',
    'Here it is:\n```json\n{\n  "work": "9 x 7",\n  "answer": 63\n}\n```\nAsk me 1 more!',
    'Final Answer:\n```json\n{"answer": "63"}\n```',
    '<answer>{"answer": 63}</answer>',
    "<answer>\n```\n63\n```\n</answer>",
    "## Final Answer\n\n63\n\nIt took 2 steps, and 9 rows.",
    "**Final Answer**\n$$63$$",
    "The gap is 70 - 7.\n\n**Answer: 63**",
    "**Answer**: **63** seats (9 rows of 7)",
    "__Answer:__ 63",
    '{"seats": 63}',
    "Final answer:\n~~~\n63\n~~~",
    "<final_answer>63</final_answer> after 2 tries",
    "<|begin_of_box|>63<|end_of_box|> after 2 tries",
]
FOLLOWED = [
    "The answer is 63. Check: 63 / 9 = 7.",
    "The answer is 63 (9 \u00d7 7).",
    "The answer is 63 (since 63 / 9 = 7).",
    "x = 63. Check: 63 - 3 = 60.",
    "x = 63\n\nCheck: 2(63) + 4 = 130 ✓",
    "So x = 63.\n\n**Verification:**\n- 63 / 9 = 7\n- 7 + 2 = 9",
    "We get x = 63. Let's verify. Half of 126 is 63, and adding 1 gives 64.",
    "The number is 63. To double-check, 63 + 7 = 70, which matches.",
    "The result is 63. I checked it 3 times.",
    "x = 63\n\n### Step 4: Verify\n\nThe sum:\n$$\n63 + 7 = 70\n$$",
    "The greatest is 63.\n\nI can confirm this:\n- The sum is 99\n- The gap is 9",
    "The number is 63. Indeed, 63 + 7 = 70.",
    "The number is 63.\n63 + 7 = 70 ✓",
    "x = 63. Substituting back gives 2 * 63 = 126, so it works.",
    "x = 63. Plugging this in, 63 + 7 = 70, as required.",
    "x = 63. Let me check the answer: 63 + 7 = 70. The answer is correct.",
    "She has 63 stamps. (Her brother has 40.)",
    "She has 63 stamps (her brother has 40).",
    "She has 63 stamps. That is 5 more than last year.",
    "She has 63 stamps, which is 5 more than Tom.",
    "She has 63 stamps, while Tom has 40.",
    "She has 63 stamps. Note that the album holds 100.",
    "She has 63 stamps. If she sold 3, she would have 60.",
    "She has 63 stamps. Let me know if you want the other 2 parts!",
    "She has 63 stamps — 40 are foreign.",
    "The hall has **63 seats**. The balcony has 20.",
    "The hall has **63** seats. The balcony, for comparison, is 20 seats.",
    "The hall has 63 seats. A bus has 50.",
    "The hall has 63 seats. In other years it had 60 seats.",
    "The hall has 63 seats instead of the usual 60.",
    "The hall has 63 seats rather than 60 seats.",
    "The hall has 63 seats, not 60 seats.",
    "The hall has 63 seats. This is because each row is 7 seats long.",
    "The hall has 63 seats. They are cleaned every 4 days.",
    "The hall has 63 seats.\n\nExplanation:\n- There are 9 rows.\n- Each is 7 seats long.",
    "**The hall has 63 seats.**\n\n### Why?\n- A row has **7 seats**.\n- There are **9 rows**.",
    "63 seats.\n\nThe hall has 9 rows, and the rows have 7 seats.",
    "63\n\nThere are 9 rows of 7.",
    "9 * 7 = 63, so there are 63 seats. There are two ways to see this.",
    "Therefore the sum is 63. This uses all 6 terms.",
    "The total is 63, of which 40 are red.",
    "It's **63**! 🎉 Fun fact: 64 is a square.",
    r"So $x = \boxed{63}$. To check the answer: 63 + 7 = 70.",
    r"So $x = \boxed{63}$. If the answer was 64, the sum would be 71.",
    "So the gap is 63.\n\n| Town | 2019 |\n|:--|--:|\n| Ayr | 70 |\n| Ely | 7 |",
    "The gap is **63**.\r\n\r\nTown | Shops\r\n--- | ---\r\nAyr | **70**\r\nEly | 7",
    "Ayr has 70. Thus the gap is 63.\n\nn | f\n--|--\n" + "5 | 12\n" * 20,
    "The minimum is **63**. It occurs at **x = 2**.",
    "The record is **63**. It was set in round **4**.",
]
SENTENCES = [
    "63 buses are needed to carry 3000 fans.",
    "Sixty-three buses are needed for 3000 fans.",
    "They need 63 buses for the 3000 fans.",
    "She reads 63 pages in 3 days.",
    "In 3 days she reads 63 pages.",
    "After 4 years, the tree is 63 feet tall.",
    "It takes 63 minutes to walk 5 km.",
    "Tom will be 63 in 2030.",
    "There are 63 ways to choose from 6 toppings.",
    "There are 63 subsets of a 6-element set.",
    "63 is the largest multiple of 9 below 70.",
    "The largest multiple of 9 below 70 is 63.",
    "The remainder when 2063 is divided by 1000 is 63.",
    "The sum of 23 and 40 is 63.",
    "Since 2x is 126, x is 63.",
    "x is 63 because 2x is 126.",
    "If she buys 9 packs, she gets 63 cards.",
    "y = 63 when x = 9.",
    "The first is 23 and the second is 40, so together they weigh 63.",
    "So 9 pens cost $63.",
    "So she needs to save $63 over 9 weeks.",
    "The two brothers have 63 marbles.",
    "She pays 40 + 23, which is 63.",
    "We take away the 2 repeats, which leaves 63.",
    "Tom has 40 pens. He buys 23 more. He has 63 pens.",
    "The side is 21. We want the perimeter of all 3 sides.\nIt is 63.",
    "The speed is **21 km/h**. Distance = 21 km/h * 3 h = 63 km.",
    "It is 53. Wait, I forgot to carry, so it is 63.",
    "A = 40.\nB = 23.\nTotal = 40 + 23 = 63 ✓",
    "Note that 9 rows hold 7 each. The product is 63.",
    "There are 64 subsets. However, 1 is empty, so we keep 63.",
    "1. Rows: 9\n2. Seats in each: 7\n3. Seats in all: 63",
    "2x = 126 ⇒ x = 63",
    "Ann has 84 and Bo has 21.\nAnn has 84 - 21 = 63 more than Bo.",
    "He had 100 and spent 37, leaving him with $100 - $37 = $63",
    "If the 2 bags are full, then he pays 9 * 7 = $63 to make 4 pies.",
    "The total is 40 (rows) + 23 (columns) = 63.",
    "x = 9\n\n2. **Check:**\n   - 9 + 1 = 10\n\n3. **Multiply:**\n   9 * 7 = 63",
    "b = 23 and a + b = 63.",
    "So a box has 9.\n\nBox | Pens\n--|--\nred | 54\nblue | 9\n\nThe sum is 63.",
    "The speed is **21**. It arrives in **63** hours.",
    "The product ends in 63 zeros.",
    "So she rolled 63 fives.",
    "She did not sell 63 cakes.",
    "The pupils who do not play a sport fill 63 seats.",
    "If she does not buy the hat she keeps 63 coins.",
    "She does not have enough money so she borrows 63 coins.",
    "The tank is not full because it holds only 63 litres.",
]
WORKING = [
    "It covers 21 km/h \u00d7 3 h = 63 km.",
    "9 m * 7 m = 63 m²",
    "40 apples + 23 apples = 63 apples",
    "Answer: 126 miles / 2 hours = 63 mph",
    "Answer: $9 per hour x 7 hours = $63",
    r"\boxed{21 \text{ km/h} \times 3 \text{ h} = 63 \text{ km}}",
    r"\boxed{\frac{126 \text{ kg}}{2} = 63 \text{ kg}}",
    r"\boxed{50\% \text{ of } 126 = 63}",
    "2063 mod 1000 = 63",
    "2063 modulo 1000 is 63.",
    "2063 % 1000 = 63",
    r"So $2063 \bmod 1000 = 63$.",
    r"Hence $N \equiv 63 \pmod{1000}$.",
    "N = 2063, and therefore\n\nN≡2063≡63 (mod 1000).",
    "So N = 2063 and N mod 1000 = 63.",
    "The answer is 63 (mod 1000).",
    r"\boxed{2063 \equiv 63 \pmod{1000}}",
    r"\boxed{2^{6} - 1 \equiv 63 \mod 100}",
    "9 times 7 equals 63.",
    "Answer: 9 x 7 is 63.",
    "Answer: 40 plus 23 makes 63.",
    "Answer: 126 divided by 2 gives 63.",
    "Answer: 9 * 7 is equal to 63 in base 10.",
    "The answer is 40 + 23, which is 63.",
    "Answer: 50% of 126 is 63.",
    "Answer: 9 rows of 7 come to 63.",
    "Answer: There are 63 seats in the 9 rows.",
    "The answer is 63 and the remainder is 2.",
    r"\boxed{9 \times 7 \text{ equals } 63}",
    r"\boxed{2a + b = 63}",
    r"\boxed{\frac{a}{b} = 63}",
    r"\boxed{63 - 0i}",
    r"\boxed{m + n = 63}",
    r"\boxed{a^2 + b^2 - c = 63}",
    r"\boxed{AB + CD = 63}",
    r"\boxed{θ = 63°}",
    r"\boxed{\angle ABC = 63^\circ}",
]
CLEAN_BOXES = [
    r"The number of codes that 6 switches could make is \boxed{63}.",
    r"The number of ways to pick 1 or more is \boxed{63}.",
    r"The count of multiples of 2 or 3 is \boxed{63}.",
    r"With 6 flags he may send \boxed{63} signals.",
    r"Whether n is 5 or 6, we get \boxed{63}.",
    r"There are \boxed{63} numbers divisible by two or 3.",
    r"So \boxed{63} students could be 5 to a table.",
    r"So \boxed{63} tiles are red or 2 inches wide.",
    r"The mean is 62.8, or about \boxed{63}.",
    r"That is 62.8 or, rounded, \boxed{63}.",
    r"The mean is 62.8, or \boxed{63} when rounded.",
    r"So \boxed{63}, or 1.05 hours.",
    r"So \boxed{63}. Format: \boxed{your answer}",
    r"That is 7 times 9, or \boxed{63}.",
    r"That is $2^6 - 1$, or \boxed{63}.",
    r"It takes 1.05 hours, or \boxed{63} minutes.",
    r"It takes \boxed{63} minutes, or 1.05 hours.",
    r"It takes \boxed{63} minutes (or 1 hour and 3 minutes).",
    r"It takes $\boxed{63}$ minutes, or $\boxed{1.05}$ hours.",
    r"So \boxed{63}, or $2^6 - 1$.",
    r"So \boxed{63}, or 9 rows of 7.",
    r"So \boxed{63}, or sixty-three.",
    r"So \boxed{63}. We could check: 63 / 9 = 7.",
    r"So \boxed{63}. Alternatively, 9 groups of 7 give the same.",
    r"So \boxed{63}. Or, as a check, 63 / 9 = 7.",
    r"So \boxed{63} (or 63 / 9 = 7 for each).",
    r"So x = \boxed{63} or x = -2, which we reject.",
    r"So \boxed{63}; otherwise 2x > 130.",
    r"The number that she does not get is \boxed{63}.",
    r"\boxed{63}. I put my final answer in \boxed{}, as asked in part 2.",
    r"\boxed{63} (written with the \boxed command)",
    r"The answer is 63. I did not use `\boxed`.",
    r"The answer is 63, in $\boxed{}$ format.",
    r"I must use \boxed{} here. 9 * 7 = 63.",
    r"Write it as \boxed{answer}. So: \boxed{63}",
    r"\boxed{} Oh, I left that empty: \boxed{63}",
]


@pytest.mark.parametrize("response", [*WRAPPED, *FOLLOWED, *SENTENCES, *WORKING, *CLEAN_BOXES])
def test_reads_the_answer_and_no_other_number(response):
    assert_reads(response, "63")


@pytest.mark.parametrize(
    ("response", "gold"),
    [
        (r'{"answer": "\\frac{3}{4}"}', "0.75"),
        (r'{"answer": "\frac{3}{4}"}', "0.75"),
        (r'{"answer": "2\u03c0"}', r"2\pi"),
        ('{"answer": "(1, 2)"}', "(1,2)"),
        ('{"answer": -1.5e3}', "-1500"),
        ('{"answer": "B"}', "B"),
        ("```\nx**2 + 1\n```", "x^2+1"),
        (r"\boxed{\frac{1}{3}}, or 0.33", "1/3"),
        (r"\boxed{\frac{1}{3}} \approx \boxed{0.333}", "1/3"),
        (r"\boxed{\frac{1}{4}}, or 25%", "1/4"),
        (r"\boxed{\frac{\pi}{2}}, or 90 degrees", r"\pi/2"),
        (r"\boxed{\sqrt{2}}, or 1.414", r"\sqrt2"),
        ("The roots are 2 and 5.", "2, 5"),
        ("So x = 2 and y = 5.", "x=2, y=5"),
        ("Three tickets are enough for 12 rides.", "3"),
        ("Only one bus is needed for 40 people.", "1"),
        ("Hence the cubic has 1 zero.", "1"),
        ("The cubic has three zeros.", "3"),
        ("The bus leaves at 8:45.", "8:45"),
        (r"\boxed{2θ + φ}", r"\phi + 2\theta"),
        (r"\boxed{αβ²}", r"\alpha\beta^2"),
        (r"\boxed{ω₀/λ}", r"\frac{\omega_0}{\lambda}"),
        (r"\boxed{\sin\theta}", "sin θ"),
        (r"\boxed{Δ/µ}", r"\Delta/\mu"),
        ("The answer is cos(2θ).", r"\cos^2\theta - \sin^2\theta"),
        ("So the area is πρ².", r"\pi\rho^2"),
        (r"\boxed{63}", "['63']"),
        ("63", '["63"]'),
        ("63", "[63]"),
        (r"\boxed{0.5}", r"['$\\frac{1}{2}$']"),
        (r"\boxed{0.5}", r"['\frac{1}{2}']"),
        (r"\boxed{5, 2}", "['2', '5']"),
        (r"\boxed{['63']}", "['63']"),
    ],
)
def test_other_kinds_of_answer(response, gold):
    assert grade(response, gold).correct
    assert not grade(response, "17").correct


@pytest.mark.parametrize(
    ("response", "gold"),
    [
        (r"\boxed{θ}", r"\phi"),
        (r"\boxed{Ω}", r"\omega"),
        (r"\boxed{2θ}", "2"),
        (r"\boxed{2 + 0.5i}", "2"),
        ("64", "['63']"),
        ("2", "['2', '5']"),
        ("0, 1", "[0, 1)"),
        (r"\boxed{2063 \pmod{1000}}", "2063"),
        (r"\boxed{2x \equiv 6 \pmod{10}}", "6"),
        (r"\boxed{2x + 3y = 63}", "63"),
        (r"\boxed{x + x = 63}", "63"),
        (r"\boxed{3 x + 4 = 63}", "63"),
        (r"\boxed{63}", "x + y = 63"),
        ("21 km/h * 3 h = 63 km", "63 miles"),
        ("Answer: 9 x 7 is not 63.", "63"),
        (r"\boxed{63 (2 + 3)}", "63"),
        (r"\boxed{4 tens}", "4"),
        (r"\boxed{5 six}", "5"),
        ("The cubic has 1 zero.", "0"),
        ("The note does not state the ages of three boys.", "3"),
        ("So a box has 9.\n\nBox | Pens\n--|--\nred | 54\nTotal | 63", "9"),
        ("A box has 9.\n\nBoxes | Pens\n--|--\n7 | 63", "9"),
    ],
)
def test_what_only_looks_like_it_is_wrong(response, gold):
    assert not grade(response, gold).correct


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (r"I get \boxed{63}. No, it is really \boxed{}", "no_answer"),
        (r"\boxed{63} was hasty. Final answer: $\boxed{ }$.", "no_answer"),
        (r"The answer is 63. On second thought: \boxed{\text{}}", "no_answer"),
        (r"\boxed{63}, then \boxed{?}", "no_answer"),
        (r"9 * 7 = 63, and the answer is \boxed{}", "no_answer"),
        (r"I will put the answer in \boxed{}.", "no_answer"),
        (r"The \boxed command draws a frame around it.", "no_answer"),
        ('{"work": "9 * 7 = 63", "answer": null}', "no_answer"),
        ('{"answer": 56, "answer": 63}', "hedged"),
        ('{"answer": "56 or 63"}', "hedged"),
        ("```\n56\n63\n```", "hedged"),
        (r"So n = \boxed{63} or n = 5.", "hedged"),
        (r"So $n = 5$ or $n = \boxed{63}$.", "hedged"),
        (r"It could be 56, or it could be \boxed{63}.", "hedged"),
        (r"\boxed{63}, but it might be 56.", "hedged"),
        (r"\boxed{63} seats, or maybe 56 seats.", "hedged"),
        (r"\boxed{63} (or possibly 64)", "hedged"),
        (r"\boxed{63} or \boxed{63.5}", "hedged"),
        (r"\boxed{63} or 8 \times 8", "hedged"),
        ("Ann has 40 stamps and Bo has 63 stamps.", "unclear"),
        ("The width is 40 and the length is 63.", "unclear"),
        ("I saw 5 red cars. Ann saw 7 blue ones. Then 63 vans came.", "unclear"),
        ("The price rose from 40 in May to 63 in June.", "unclear"),
        ("Is it 63?", "unclear"),
        ("Let me try 63.", "unclear"),
        ("Suppose that x = 63.", "unclear"),
        ("The area is 63. Next, we need to find the height.", "unclear"),
        ("The first term is 63, but I cannot determine the rest.", "unclear"),
        ("One side is 63. There is not enough information to go on.", "unclear"),
        ("I tried 40, then 63, and I am stuck.", "unclear"),
        ("There is no way to rank the heights of 63 trees.", "unclear"),
        ("I don't have any data about 63 farms.", "unclear"),
        ("There are 63 farms. The map doesn't hold enough information.", "unclear"),
        ("Please show me figure 63.", "unclear"),
        ("x = 63. Check: 63 + 7 = 70, which does not match.", "unclear"),
    ],
)
def test_refuses_with_a_reason(response, reason):
    for gold in {"63", *numbers_in(response)}:
        verdict = grade(response, gold)
        assert (verdict.correct, verdict.reason) == (False, reason)
    assert reason == "hedged" or verdict.answer is None  # so it has no vote


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("reply", [" 47", " 47$.", " 47.", " 47 \\\\", " 47,", " $47$", " 47 ."])
def test_a_base_models_bare_reply_is_a_clear_answer(reply, first):
    verdict = grade(reply, "47", first=first)
    assert verdict.correct and not verdict.from_prose


@pytest.mark.parametrize(
    ("response", "from_prose"),
    [
        ("She has 63 stamps.", True),
        ("9 * 7 = 63\n63 + 0 = 63", True),
        (r"\boxed{56}. No, that is wrong. It comes to 63.", True),
        ("9 * 7 = 63", False),
        ("63 stamps", False),
        ("So the answer is 63.", False),
        (r"She has \boxed{63} stamps.", False),
        ("<answer>She has 63 stamps.</answer>", False),
        ('{"answer": 63}', False),
    ],
)
def test_a_verdict_says_whether_it_read_unmarked_prose(response, from_prose):
    verdict = grade(response, "63")
    assert (verdict.correct, verdict.from_prose) == (True, from_prose)


def test_an_answer_that_opens_a_long_reply_is_found():
    assert_reads("The hall has **63 seats**.\n\n" + "It was built in 1911 by 40 men. " * 90, "63")
