"""Feed the verifier random and damaged answers, and report crashes, stalls and false accepts.

Usage: python scripts/fuzz_verifier.py [--seconds 60] [--seed 0]
"""

import argparse
import random
import time
import traceback
from collections import Counter

from rl.rewards import grade, pool

PIECES = r"""
\boxed{ { } ( ) [ ] \{ \} $ | & \\ \ \frac \sqrt \text{ \overline{ \binom \times \approx \pm \mp
\cup \setminus \in \le \ne < > = ^ _ ! ' / - + * , ; . : \infty \pi \sin \log \sum \dot \lfloor
\rfloor \begin{pmatrix} \end{pmatrix} \mathbb{R} 0 1 12 000 e9 99999999 % ° ² ٣ İ √ x n e i A pm cm
per one hundred half and or not wait <answer> </answer> </think> #### answer: abs( f(x)
``` ** {"answer": " [THINK] [/THINK] assistantfinal θ mod \equiv is which Check: \boxed{} ['
"""
ATOMS = ["0", "1", "2", "17", "0.5", "999", "x", "n", "y_1", r"\pi", "i", "e", r"\infty"]
EXPRESSIONS = r"""@+@ @-@ (@)(@) \frac{@}{@} \sqrt{@} (@)^{@} \sin(@) \ln(@) (@)! |@| \binom{@}{@}
floor(@) -@"""
SHAPES = r"""@ @ @ (@,@) [@,@) \{@,@\} @,@ x=@ @=@ @<x<@ @\pm(@) (@,@)\cup(@,@) @:@ x\ne(@)
\begin{pmatrix}@&@\\@&@\end{pmatrix} (@,@)\setminus\{@\} a=@,b=@ \{x|x>@\}"""
FRAMES = [r"\boxed{@}", r"\boxed{@}", "@", "The answer is @.", "<answer>@</answer>", "#### @"]
FRAMES += ['{"answer": "@"}', "We count the rows. So it is @, which is even. Check: 1 + 1 = 2."]


def fill(rng: random.Random, templates: str, depth: int) -> str:
    head, *rest = rng.choice(templates.split()).split("@")
    return head + "".join(expression(rng, depth) + part for part in rest)


def expression(rng: random.Random, depth: int) -> str:
    return fill(rng, EXPRESSIONS, depth - 1) if depth and rng.random() < 0.6 else rng.choice(ATOMS)


def damage(rng: random.Random, text: str) -> str:
    for _ in range(rng.choice([0, 1, 1, 2, 8])):
        at = rng.randint(0, len(text))
        piece = rng.choice([*PIECES.split(), " ", "\n", "\0", "\ud800"]) + rng.choice(["", " "])
        repeats = rng.choice([30, 900, 20_000]) if rng.random() < 0.02 else 1
        text = text[:at] + piece * repeats + text[at + rng.randint(0, 2) :]
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, reasons, faults, slowest = random.Random(options.seed), Counter[str](), 0, 0.0
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        gold = fill(rng, SHAPES, 3)
        answer = damage(rng, gold if rng.random() < 0.6 else fill(rng, SHAPES, 3))
        if rng.random() < 0.2:
            answer, gold = gold, answer
        if shifted := rng.random() < 0.1:
            gold = expression(rng, 3).replace(r"\infty", "3")
            answer = f"({gold})+10^{{-{rng.choice([1, 20, 400])}}}"
        response = rng.choice(FRAMES).replace("@", answer)
        pool.warm_up()
        start, cpu = time.monotonic(), time.process_time()
        try:
            verdict = grade(
                response,
                gold,
                first=rng.random() < 0.2,
                allow_expressions=rng.random() < 0.5,
                same_form=rng.random() < 0.3,
            )
            reasons[verdict.reason] += 1
            fault = "false accept" if shifted and verdict.correct else ""
        except Exception:
            fault = traceback.format_exc()
        cpu = time.process_time() - cpu
        slowest = max(slowest, cpu)
        if cpu > 1 or time.monotonic() - start > pool.MAX_SECONDS + 2:
            fault = "stall"
        if fault:
            faults += 1
            print(f"{response[:300]!r} against {gold[:300]!r}: {fault}")
    print(f"{reasons.total()} cases, {faults} faults, at most {slowest:.2f} CPU-s in the caller")
    print(dict(reasons.most_common()))
    return int(faults > 0)


if __name__ == "__main__":
    raise SystemExit(main())
