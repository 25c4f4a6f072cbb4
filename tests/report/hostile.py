"""Evaluations whose every text tries to be markup."""

from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import EvalFolder

HOSTILE = (
    "</script><script>window.ran=1</script><!--<script><img src=x.png onerror='window.ran=1'>"
    "\"' $\\frac{$ [link](x.html) | *bold* {{ 7*7 }} \x1b[2J \ud83d 中文"
)


def hostile_evaluation(root, correct, n=8):
    folder = EvalFolder(root)
    ids = [f"p{i} {HOSTILE}" for i in range(len(correct))]
    samples = (
        {"problem_id": id_, "sample": s, "correct": s < c, "tokens": 9, "answer": HOSTILE}
        | {"finish": "stop", "text": f"{root.name} {s} {HOSTILE} {'x' * 300}"}
        for id_, c in zip(ids, correct, strict=True)
        for s in range(n)
    )
    problems = (
        {"problem_id": id_, "problem": HOSTILE, "gold": f"{i}{HOSTILE}"}
        | {"tags": {"difficulty": f"{i % 2}{HOSTILE}"}}
        for i, id_ in enumerate(ids)
    )
    write_rows(folder.samples, samples)
    write_rows(folder.problems, problems)
    write_json(folder.record, {"format": 1, "model": HOSTILE, "prompt": {"template": HOSTILE}})
    return root


def hostile_pair(root):
    """Of 60 problems, 6 are newly solved and 3 are lost."""
    return [
        hostile_evaluation(root / "before", [0] * 6 + [1] * 3 + [2] * 51),
        hostile_evaluation(root / "after", [8] * 6 + [0] * 3 + [5] * 51),
    ]
