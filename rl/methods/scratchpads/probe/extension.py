"""What the probe adds to the core."""

from rl.core.schema import ADDED_KEYS
from rl.evaluation.evidence import EVIDENCE, Evidence
from rl.methods.scratchpads.probe.measure import measure_probe
from rl.methods.scratchpads.probe.rows import FILE
from rl.methods.scratchpads.probe.settings import ProbeKeys


def register() -> None:
    ADDED_KEYS.append(ProbeKeys)
    EVIDENCE["probe"] = Evidence(
        keys=("eval.probe",),
        is_asked=lambda settings: settings.eval.keys_of(ProbeKeys).probe,
        of_trained=lambda trained, _: measure_probe(trained),
        files=(FILE,),
    )
