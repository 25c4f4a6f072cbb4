"""What this folder adds to the core."""

from rl.core.key_rules import COUNT_LIMITS, NEEDS, Need
from rl.core.schema import ADDED_KEYS
from rl.evaluation.evidence import EVIDENCE, PAIR_NEEDS, Evidence, can_measure_pair
from rl.evidence.exact.measure import measure_exact
from rl.evidence.exact.rows import EXACT, EXACT_FAIR
from rl.evidence.exact.section import exact
from rl.evidence.exact.settings import SHORT, ExactKeys
from rl.verdict.readers.hooks import EVIDENCE_FILES
from rl.verdict.report.topic import TOPICS, Topic


def register() -> None:
    ADDED_KEYS.append(ExactKeys)
    # The walk takes the other model's responses as text, so their tokenizers may differ.
    EVIDENCE["exact"] = Evidence(
        keys=("eval.exact", "eval.exact_nodes"),
        is_asked=lambda settings: settings.eval.keys_of(ExactKeys).exact,
        of_pair=measure_exact,
        files=(EXACT.name, EXACT_FAIR.name),
        on_in_compare=("eval.exact",),
    )
    NEEDS.extend(
        [
            Need(
                "eval.exact",
                f"sampling.max_tokens up to {SHORT}",
                lambda run: run.sampling.max_tokens <= SHORT,
            ),
            Need("eval.exact", PAIR_NEEDS, can_measure_pair),
            Need("eval.exact_nodes", "eval.exact", lambda run: run.eval.exact),
        ]
    )
    COUNT_LIMITS["exact_nodes"] = 10**6
    EVIDENCE_FILES.extend([EXACT, EXACT_FAIR])
    TOPICS.append(Topic(exact, when_absent={"exact": None}, bears_on_verdict=True))
