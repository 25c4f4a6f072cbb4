"""What earlier versions of counts.csv lack. No other module knows of them.

Versions 1 and 2 have the columns of today's table, but kept only the label of a control and not
its kind. Every version is read, and only the latest is written.
"""

from dataclasses import replace

from rl.verdict.readers.types import RunResults

OLD_VERSIONS = ("1", "2")
KINDS_BY_LABEL = {
    "the sharpened base (greedy)": "greedy",
    "the sharpened base (power sampling)": "power",
}


def upgraded(results: RunResults) -> RunResults:
    """Returns the base and controls of an old table, as the latest version would give them."""
    controls = []
    for control in results.controls:
        kind = KINDS_BY_LABEL.get(control.label)
        controls.append(replace(control, record={"control": {"kind": kind}}) if kind else control)
    return replace(results, controls=controls)
