import json
import random

from rl.core.types import Problem
from rl.tasks.base import plain_identity, split_of
from rl.tasks.file import File
from rl.tasks.near_copies import Sketch, group_leaders, near_copies, sketches_of

WORDS = [a + b + c for a in "bcdfghklmn" for b in "aeiou" for c in "rst"]


def problems(texts, gold="1"):
    return [Problem(text, text, gold) for text in texts]


def found(tested, training):
    stored = [sketch.encode() for sketch in sketches_of(training)]
    return near_copies(tested, list(map(Sketch.decode, stored)))


def test_a_copy_with_a_few_changes_is_found_and_other_problems_are_not():
    rng = random.Random(0)
    training = [rng.choices(WORDS, k=rng.randint(30, 60)) for _ in range(300)]
    edited = problems(", ".join([*w[:9], "new", *w[10:]]).upper() for w in training[:40])
    others = problems(" ".join(rng.choices(WORDS, k=30)) for _ in range(40))
    wrapped = [f"Solve this. {' '.join(words)} Box the answer." for words in training]
    for gold in ("1", "1.0", ""):
        assert found([*edited, *others], problems(wrapped, gold)) == edited
    assert not found(edited, problems(wrapped, "2"))


def test_a_shared_template_makes_no_near_copies():
    story = "Ann has {} red pens and buys {} more at the corner shop. How many has she now?"
    assert not found(problems([story.format(2, 5)]), problems([story.format(3, 4)]))
    assert not found(problems(["2 * 2"]), problems(["2 + 2"]))
    question = "Answer with yes or no, and say nothing else. Is {} the name of a town in Wales?"
    asked = [Problem(w, question.format(w), ("yes", "no")[n % 2]) for n, w in enumerate(WORDS)]
    assert not found(asked[10:], asked[:10])
    assert not found(asked[120::2], asked[:120:2])


def test_near_copies_share_a_split_and_other_rows_go_by_their_own_text(tmp_path):
    forms = ["Which shelf holds the jar called {}?", "Tell me, which shelf holds the jar called {}"]
    rows = [{"problem": f.format(w), "answer": n} for n, w in enumerate(WORDS) for f in forms]
    rows += [{"problem": f"Who keeps the key of room {n}?", "answer": -n} for n in range(1, 50)]
    (path := tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task, splits = File(path=(str(path),)), {}
    for split in ("train", "validation", "test"):
        for problem in task.problems(split):
            assert splits.setdefault(problem.gold, split) == split
            assert "jar" in problem.text or split == split_of(plain_identity(problem.text))
    assert len(splits) == len(WORDS) + 49 and len(set(splits.values())) == 3


def test_few_of_gsm8ks_problems_are_near_copies(shared_data):
    lines = (shared_data / "benchmarks/gsm8k_test.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [Problem("", row["problem"], str(row["answer"])) for row in map(json.loads, lines)]
    assert len(set(group_leaders(rows, [row.text for row in rows]))) > 0.995 * len(rows)
