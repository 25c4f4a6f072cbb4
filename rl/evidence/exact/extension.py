"""What this folder adds to the core."""

from rl.core.schema import ADDED_KEYS
from rl.evaluation.evidence import EVIDENCE, Evidence
from rl.evidence.exact.measure import measure_exact
from rl.evidence.exact.rows import FAIR_FILE, FILE
from rl.evidence.exact.settings import ExactKeys


def register() -> None:
    ADDED_KEYS.append(ExactKeys)
    # The walk takes the other model's responses as text, so their tokenizers may differ.
    EVIDENCE["exact"] = Evidence(
        keys=("eval.exact", "eval.exact_nodes"),
        is_asked=lambda settings: settings.eval.keys_of(ExactKeys).exact,
        of_pair=measure_exact,
        files=(FILE, FAIR_FILE),
        on_in_compare=("eval.exact",),
    )
