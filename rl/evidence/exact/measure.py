"""For short responses: bounds on both models' chances of success, problem by problem."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rl.core.console import progress, warn
from rl.core.ranks import distributed_map, on_first_rank
from rl.core.store.files import read_rows, write_rows
from rl.core.store.samples import SampleIndex
from rl.core.types import Problem, stable_hash
from rl.evaluation import fair
from rl.evaluation.settings import EvaluationSettings
from rl.evaluation.spec import EvalSpec, shared_problems
from rl.evidence.exact.rows import EXACT, EXACT_FAIR, ChanceBounds, ExactRow
from rl.evidence.exact.settings import SHORT, ExactKeys


def _bounds(
    spec: EvalSpec, other: EvalSpec, problems: Sequence[Problem], nodes: int
) -> list[ChanceBounds]:
    """The model is loaded only for as long as this, as both may not fit."""
    from rl.evidence.exact.token_tree import Walk, batches_of, run_walks, spellings, start_walk

    harness = spec.harness(spec.backend.local(spec.model))
    decodings = {"cut": spec.decoding, "uncut": replace(spec.decoding, top_p=1.0, top_k=0)}
    own, others = SampleIndex(spec.folder.samples), SampleIndex(other.folder.samples)

    def start(problem: Problem) -> Walk:
        # The other model's go by their text, as its tokenizer may differ.
        texts = {row.text for row in others.rows(problem.id) if row.correct}
        drawn = {row.token_ids for row in own.rows(problem.id) if row.correct}
        texts |= spellings(harness, problem)
        return start_walk(harness, problem, texts, drawn, len(decodings))

    def walk(batch: list[Walk]) -> list[ChanceBounds]:
        run_walks(batch, harness, list(decodings.values()), nodes)
        found = [dict(zip(decodings, each.bounds.tolist(), strict=True)) for each in batch]
        batch.clear()  # a large budget leaves large frontiers
        return found

    bounds: list[ChanceBounds] = []
    with progress("Walking the token tree", "problems", 0, len(problems)) as show:
        for found in distributed_map(walk, list(batches_of(list(map(start, problems)), nodes))):
            bounds += found
            show(len(bounds), spec.purpose)
    return bounds


@on_first_rank
def _is_measured(path: Path, key: str) -> bool:
    return any(row.get("key") == key for row in read_rows(path))


def _measure(base: EvalSpec, trained: EvalSpec, nodes: int, path: Path) -> None:
    if not (base.can_score and trained.can_score):
        return warn("eval.exact is left out: it needs the weights of two language models.")
    folders = base.folder.root.name, trained.folder.root.name
    key = f"{stable_hash(folders, base.samples, nodes):016x}"
    if _is_measured(path, key):
        return None
    problems = shared_problems(base, trained)
    found = _bounds(base, trained, problems, nodes), _bounds(trained, base, problems, nodes)
    rows = [
        ExactRow(problem_id=problem.id, key=key, nodes=nodes, base=before, trained=after)
        for problem, before, after in zip(problems, *found, strict=True)
    ]
    return on_first_rank(write_rows)(path, rows)


def measure_exact(base: EvalSpec, trained: EvalSpec, settings: EvaluationSettings) -> None:
    """Measures both models at the recipe's settings, and at those that their searches chose."""
    if base.sampling.max_tokens > SHORT:
        return
    nodes = settings.eval.keys_of(ExactKeys).exact_nodes
    _measure(base, trained, nodes, EXACT.path(trained.folder))
    base_choices, trained_choices = fair.chosen(base), fair.chosen(trained)
    if base_choices and trained_choices:
        _measure(base_choices[0], trained_choices[0], nodes, EXACT_FAIR.path(trained.folder))
