"""What exact pass@k stores in the trained model's evaluation."""

from typing import TypedDict

from rl.verdict.readers.hooks import EvidenceFile, rows_by_problem

# The low and the high bound on a chance of success, as sampled ("cut") and with no top-p or top-k
# cut ("uncut").
ChanceBounds = dict[str, list[float]]


class ExactRow(TypedDict):
    problem_id: str
    key: str  # a hash of what was measured, so that it is measured again when that changes
    nodes: int
    base: ChanceBounds
    trained: ChanceBounds


EXACT = EvidenceFile[dict[str, ExactRow]]("exact.jsonl", rows_by_problem)
# The same, with each model at the settings that its search chose.
EXACT_FAIR = EvidenceFile[dict[str, ExactRow]]("exact-fair.jsonl", rows_by_problem)
