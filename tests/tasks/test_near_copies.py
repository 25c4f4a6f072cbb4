import json
import random

from rl.core import Problem
from rl.tasks.near_copies import near_copies

WORDS = [a + b for a in "bcdfghklmn" for b in "aeiou"]


def problems(texts):
    return [Problem(str(at), text, "1") for at, text in enumerate(texts)]


def test_a_copy_with_a_few_changes_is_found_and_other_problems_are_not():
    rng = random.Random(0)
    training = [rng.choices(WORDS, k=rng.randint(20, 60)) for _ in range(300)]
    edited = []
    for words in training[:40]:
        changed = rng.sample(range(len(words)), 3)
        edited.append(", ".join("7" if at in changed else w.upper() for at, w in enumerate(words)))
    others = [" ".join(rng.choices(WORDS, k=30)) for _ in range(40)]
    wrapped = [f"Solve this. {' '.join(words)} Box the answer." for words in training]
    found = near_copies(problems([*edited, *others]), problems(wrapped))
    assert found == dict(zip(edited, wrapped, strict=False))


def test_bare_sums_are_never_near_copies():
    assert not near_copies(problems(["1 + 2 + 3 + 4 + 5"]), problems(["1 + 2 + 3 + 4 + 5 + 6"]))


def test_few_of_gsm8ks_test_problems_resemble_its_training_set(shared_data):
    test, train = (
        problems(json.loads(line)["problem"] for line in path.open(encoding="utf-8"))
        for path in (shared_data / f"benchmarks/gsm8k_{split}.jsonl" for split in ("test", "train"))
    )
    assert len(near_copies(test, train)) < 0.01 * len(test)
