"""What the probe adds to the core."""

from rl.core.schema import ADDED_KEYS
from rl.evaluation.evidence import EVIDENCE, Evidence
from rl.methods.scratchpads.probe.measure import measure_probe
from rl.methods.scratchpads.probe.rows import PROBE
from rl.methods.scratchpads.probe.section import probe
from rl.methods.scratchpads.probe.settings import ProbeKeys
from rl.verdict.readers.hooks import EVIDENCE_FILES
from rl.verdict.report.topic import TOPICS, Topic


def register() -> None:
    ADDED_KEYS.append(ProbeKeys)
    EVIDENCE["probe"] = Evidence(
        keys=("eval.probe",),
        is_asked=lambda settings: settings.eval.keys_of(ProbeKeys).probe,
        of_trained=lambda trained, _: measure_probe(trained),
        files=(PROBE.name,),
    )
    EVIDENCE_FILES.append(PROBE)
    TOPICS.append(Topic(probe))
