"""What this folder adds to the core."""

from rl.core.schema import ADDED_KEYS
from rl.evaluation.evidence import EVIDENCE, Evidence
from rl.evidence.controls.measure import check_controls, count_controls, measure_controls
from rl.evidence.controls.settings import ControlsKeys


def register() -> None:
    ADDED_KEYS.append(ControlsKeys)
    EVIDENCE["controls"] = Evidence(
        keys=("controls",),
        of_base=measure_controls,
        on_in_compare=("controls.sharpened",),
        check=check_controls,
        count_evaluations=count_controls,
    )
