"""Run folders written directly, as the stages leave them."""

import numpy as np

from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.store.samples import SampleRow
from rl.verdict.report import Report
from rl.verdict.report.rows import rows_of

N = 16
RATES = np.random.default_rng(0).beta(0.4, 1.5, 60)


def evaluation(folder, correct, n=N, ids=None, **record):
    ids = ids or [f"p{i}" for i in range(len(correct))]
    samples = (
        SampleRow(id_, s, "7", bool(s < c), 1, "stop", None).to_json()
        for id_, c in zip(ids, correct, strict=True)
        for s in range(n)
    )
    problems = (
        {"problem_id": id_, "problem": f"{i} + 0", "gold": str(i)}
        | {"tags": {"difficulty": f"={i % 2}", "source": "sums"}}
        for i, id_ in enumerate(ids)
    )
    write_rows(folder.samples, samples)
    write_rows(folder.problems, problems)
    write_json(folder.record, {"format": 1, "model": "tiny", "samples": n} | record)


def report_on(results, k=None):
    """Of results that were made in memory."""
    return Report(rows_of(results, 0.03, k), 0.03, k)


def further_tries(base, counts):
    """`counts` has the tries and the successes, which come last, by the problem's id."""
    rows = (
        SampleRow(id_, s, "7", s >= n - c, 1, "stop", None).to_json()
        for id_, (n, c) in counts.items()
        for s in range(n)
    )
    write_rows(base.further_tries.samples, rows)
    write_json(base.further_tries.record, {"format": 1, "stops_at_success": 1})


def drawn(seed, gain=0.0):
    return np.random.default_rng(seed).binomial(N, RATES + gain * (1 - RATES))


def with_base(run, seed=0, **record):
    evaluation(run.eval("base"), drawn(seed), model=f"base-{seed}")
    evaluation(run.eval("again"), drawn(99)[:50], control={"label": "=the base/again"})
    write_json(run.record, {"format": 1, "controls": ["again"]} | record)


def leaf(root, seed=1, gain=0.3, base=0):
    run = RunFolder(root)
    with_base(run, base)
    evaluation(run.eval("step-20"), drawn(seed + 50, gain / 2))
    evaluation(run.eval("trained"), drawn(seed, gain))
    rows = (
        {"step": s, "reward": gain * s / 40, "entropy": seed / s, "sampled": 8 * s}
        | ({"validation": gain * s / 50} if s % 10 == 0 else {})
        | ({"reset": 1} if s in (15, 30) else {})
        for s in range(1, 41)
    )
    write_rows(run.metrics, rows)
    return root


def study(root, members_are, members, base=0, **record):
    """With `base` None, the members do not share one."""
    record |= {"members": list(members), "members_are": members_are}
    if base is None:
        write_json(RunFolder(root).record, {"format": 1} | record)
    else:
        with_base(RunFolder(root), base, **record)
    return root


def arms_with_seeds(root, seeds=(1, 2, 3), **record):
    for arm, gain in (("grpo", 0.0), ("dapo", 0.4)):
        names = [leaf(root / arm / f"seed-{seed}", seed, gain).name for seed in seeds]
        study(root / arm, "seeds", names)
    return study(root, "arms", ["grpo", "dapo"], **record)


def seeds_with_stages(root):
    for seed in (1, 2):
        leaf(root / f"seed-{seed}" / "warm-up", seed, 0.0)
        leaf(root / f"seed-{seed}" / "rl", seed, 0.4, base=10 + seed)
        study(root / f"seed-{seed}", "stages", ["warm-up", "rl"], base=None)
    return study(root, "seeds", ["seed-1", "seed-2"], base=None)


def choice(prompt, folder, temperature=1.0):
    template = f"{prompt}: {{problem}} ="
    settings = {"prompt": prompt, "template": template, "stop": ["\n"], "temperature": temperature}
    return settings | {"folder": folder}


def search(folder, best=None, at_1=None, prompts=5):
    """Adds a prompt search to an evaluation. With no counts, it chose the recipe's own settings."""
    first = second = choice("recipe", None)
    if best is not None:
        first = second = choice("prose", "best")
        evaluation(EvalFolder(folder.root / "best"), best)
    if at_1 is not None:
        second = choice("question", "best-at-1", 0.3)
        evaluation(EvalFolder(folder.root / "best-at-1"), at_1)
    trials = [
        {"prompt": name, "temperature": 1.0, "problems": 40, "pass_at_1": p / 4, "pass_at_k": p}
        for name, p in (("prose", 0.8), ("question", 0.6), ("recipe", 0.4))
    ]
    record = {"format": 1, "key": "0", "split": "validation", "method": "sampled", "problems": 40}
    record |= {"k": N, "prompts": prompts, "temperatures": [0.3, 1.0], "trials": trials}
    write_json(folder.fair, record | {"best": first, "best_at_1": second})


def search_all(root):
    """A better prompt gives each base a gain of 0.4, which is all that any training here gives."""
    for samples in sorted(root.rglob("eval/base/samples.jsonl")):
        search(EvalFolder(samples.parent), drawn(70, 0.4), drawn(71, 0.45))
    for samples in sorted(root.rglob("eval/trained/samples.jsonl")):
        search(EvalFolder(samples.parent))
    return root
