"""What this folder adds to the core."""

from rl.core.schema import ADDED_KEYS
from rl.evaluation.evidence import EVIDENCE, Evidence
from rl.evidence.likelihood.divergence import measure_divergence
from rl.evidence.likelihood.reach import measure_reach
from rl.evidence.likelihood.rows import DIVERGENCE_FILE, REACH_FILE
from rl.evidence.likelihood.settings import LikelihoodKeys


def register() -> None:
    ADDED_KEYS.append(LikelihoodKeys)
    EVIDENCE["reach"] = Evidence(
        keys=("eval.reach",),
        is_asked=lambda settings: settings.eval.keys_of(LikelihoodKeys).reach,
        of_pair=lambda base, trained, _: measure_reach(base, trained),
        needs_one_tokenizer=True,
        files=(REACH_FILE,),
    )
    EVIDENCE["divergence"] = Evidence(
        keys=("eval.divergence",),
        is_asked=lambda settings: settings.eval.keys_of(LikelihoodKeys).divergence,
        of_pair=lambda base, trained, _: measure_divergence(base, trained),
        needs_one_tokenizer=True,
        files=(DIVERGENCE_FILE,),
        on_in_compare=("eval.divergence",),
    )
