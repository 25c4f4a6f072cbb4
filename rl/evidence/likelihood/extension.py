"""What this folder adds to the core."""

from rl.core.key_rules import NEEDS, Need
from rl.core.schema import ADDED_KEYS
from rl.evaluation.evidence import EVIDENCE, PAIR_NEEDS, Evidence, can_measure_pair
from rl.evidence.likelihood.divergence import measure_divergence
from rl.evidence.likelihood.divergence_section import divergence
from rl.evidence.likelihood.reach import measure_reach
from rl.evidence.likelihood.reach_section import reach
from rl.evidence.likelihood.rows import DIVERGENCE, REACH
from rl.evidence.likelihood.settings import LikelihoodKeys
from rl.verdict.readers.hooks import EVIDENCE_FILES
from rl.verdict.report.topic import TOPICS, Topic


def register() -> None:
    ADDED_KEYS.append(LikelihoodKeys)
    EVIDENCE["reach"] = Evidence(
        keys=("eval.reach",),
        is_asked=lambda settings: settings.eval.keys_of(LikelihoodKeys).reach,
        of_pair=lambda base, trained, _: measure_reach(base, trained),
        needs_one_tokenizer=True,
        files=(REACH.name,),
    )
    EVIDENCE["divergence"] = Evidence(
        keys=("eval.divergence",),
        is_asked=lambda settings: settings.eval.keys_of(LikelihoodKeys).divergence,
        of_pair=lambda base, trained, _: measure_divergence(base, trained),
        needs_one_tokenizer=True,
        files=(DIVERGENCE.name,),
        on_in_compare=("eval.divergence",),
    )
    NEEDS.append(Need("eval.divergence", PAIR_NEEDS, can_measure_pair))
    EVIDENCE_FILES.extend([REACH, DIVERGENCE])
    TOPICS.append(Topic(reach, bears_on_verdict=True))
    TOPICS.append(Topic(divergence, bears_on_verdict=True))
