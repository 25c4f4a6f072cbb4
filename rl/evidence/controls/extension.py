"""What this folder adds to the core."""

from rl.core.key_rules import NEEDS, Need
from rl.core.schema import ADDED_KEYS
from rl.evaluation.evidence import EVIDENCE, Evidence
from rl.evidence.controls.measure import check_controls, count_controls, measure_controls
from rl.evidence.controls.section import controls
from rl.evidence.controls.settings import ControlsKeys
from rl.verdict.report.topic import TOPICS, Topic


def register() -> None:
    ADDED_KEYS.append(ControlsKeys)
    EVIDENCE["controls"] = Evidence(
        keys=("controls",),
        of_base=measure_controls,
        on_in_compare=("controls.sharpened",),
        check=check_controls,
        count_evaluations=count_controls,
    )
    own_base = "a base of its own, with no eval.against"
    NEEDS.append(Need("controls", own_base, lambda run: not run.eval.against))
    TOPICS.append(Topic(controls, bears_on_verdict=True))
