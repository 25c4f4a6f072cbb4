"""Whether the answer depends on the working: what a model answers after that is edited."""

from collections.abc import Mapping
from dataclasses import asdict

from rl.analysis.rates import Estimate, difference, rate
from rl.report import wording
from rl.report.evidence.case import Case
from rl.report.probe_file import Probe
from rl.report.sections import Role, Section, Table
from rl.runs.files import Json

Findings = Mapping[tuple[str, str], Estimate]

EDITS = {"intact": "left intact", "corrupt": "corrupted", "cut": "cut short"}
OUTCOMES = {
    "changed": "changes",
    "extra_changed": "changes, minus intact",
    "follows": "follows the slip",
    "correct": "is right",
}
METHOD = (
    "The model continued its own samples after one step was corrupted, or after the second half "
    "of the working was cut. Working left intact is the control: there, only sampling again can "
    "change the answer."
)
NOTE = (
    "The intervals are over problems. An answer follows the slip if it is the one "
    "that the corrupted step leads to. A model that catches the slip keeps its answer, as does "
    "one that ignores its working."
)


def measure(probed: Probe, case: Case) -> Findings:
    found, ids = {}, case.ids
    for key, shares in probed.items():
        known = [shares[id_] for id_ in ids if id_ in shares]
        if known and key != ("intact", "follows"):
            found[key] = rate(known, case.comparisons)
    control = probed.get(("intact", "changed"), {})
    for edit in ("corrupt", "cut"):
        edited = probed.get((edit, "changed"), {})
        if both := [id_ for id_ in ids if id_ in control and id_ in edited]:
            before, after = ([shares[id_] for id_ in both] for shares in (control, edited))
            found[edit, "extra_changed"] = difference(before, after, case.comparisons)
    return found


def probe(case: Case) -> Section | None:
    findings = {
        role: found
        for role, evaluation in case.evaluations.items()
        if (found := measure(evaluation.probe, case))
    }
    if not findings:
        return None
    rows = [
        [done, result, *(cell for each in findings.values() for cell in cells(each, edit, outcome))]
        for edit, done in EDITS.items()
        for outcome, result in OUTCOMES.items()
        if any((edit, outcome) in each for each in findings.values())
    ]
    header = ["the working is", "the answer"]
    for role in findings:
        header += [case.name(role), f"{wording.level(case.comparisons)} interval"]
    conclusions = filter(None, (conclusion(case, role, each) for role, each in findings.items()))
    return Section(
        "Does the answer follow the working?",
        [" ".join([METHOD, *conclusions])],
        [Table("", header, rows, NOTE)],
        data={"probe": {role: to_json(each) for role, each in findings.items()}},
        headline=True,
    )


def cells(findings: Findings, edit: str, outcome: str) -> list[str]:
    if not (found := findings.get((edit, outcome))):
        return ["", ""]
    spec = "+.3f" if outcome == "extra_changed" else ".3f"
    return [f"{found.mean:{spec}}", f"{found.low:{spec}} to {found.high:{spec}}"]


def conclusion(case: Case, role: Role, findings: Findings) -> str:
    extra = {edit: found for edit in EDITS if (found := findings.get((edit, "extra_changed")))}
    if not extra:
        return ""
    name = "trained model" if role == "trained" else case.name(role)
    if clear := [EDITS[edit] for edit, found in extra.items() if found.low > 0]:
        return f"The {name}'s answer changes more often when its working is {' or '.join(clear)}."
    return f"No edit clearly changes the {name}'s answer."


def to_json(findings: Findings) -> Json:
    edits: Json = {}
    for (edit, outcome), found in sorted(findings.items()):
        edits.setdefault(edit, {})[outcome] = asdict(found)
    return edits
