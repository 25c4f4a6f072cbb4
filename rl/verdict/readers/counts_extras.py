"""The columns of counts.csv beyond n and c: all else that a verdict or a long curve rests on.

Counts whose sampling stopped at a success are text, as in "7 of 23". No reader can then put them
into the usual formula for pass@k by mistake.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from rl.core.types import Problem
from rl.tasks.tables import Row
from rl.verdict.readers import cells
from rl.verdict.readers.types import Evaluation, NoVerdict, Tally


def _as_text(samples: int, correct: int) -> str:
    return f"{correct} of {samples}"


def columns_of(name: str, model: Evaluation, ids: Sequence[str]) -> dict[str, list[str]]:
    """Those with a cell for each problem. A column that would be empty is left out."""
    further = model.further_tries.tallies if model.further_tries else {}
    rates = dict(zip(ids, model.guess_rates(ids).tolist(), strict=True))
    values = {
        "further_tries": {id_: _as_text(t.samples, t.correct) for id_, t in further.items()},
        "stopped_count": {
            id_: _as_text(*t.stopped_count) for id_, t in model.tallies.items() if t.stopped_count
        },
        "guess_rate": {id_: repr(rate) for id_, rate in rates.items() if rate},
        "trained_on": dict.fromkeys(model.trained_on, "yes"),
    }
    return {f"{name}_{key}": [own.get(i, "") for i in ids] for key, own in values.items() if own}


def facts_of(name: str, model: Evaluation) -> dict[str, object]:
    """Those that go in the first row alone."""
    return {
        f"{name}_max_k": model.max_k,
        f"{name}_kind": model.settings("control").get("kind"),
        f"{name}_planned": model.record.get("samples") if model.unfinished else None,
    }


def _counts_in(row: Row, column: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9}) of (\d{1,9})", row.get(column) or "")
    if not found or int(found[1]) > int(found[2]) or not int(found[2]):
        raise cells.refusal(row, f'`{column}` should be like "7 of 23". Restore it from a copy.')
    return int(found[2]), int(found[1])


def _rate_in(row: Row, column: str) -> float:
    try:
        rate = float(row.get(column).replace(",", "."))
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise cells.refusal(row, f"`{column}` should be from 0 to 1. Restore it from a copy.")
    return rate


def read(
    name: str, model: Evaluation, rows: Mapping[str, Row], problems: dict[str, Problem]
) -> Evaluation:
    """Add to `model` what its further columns hold. `rows` and `problems` are by id."""
    header = next(iter(rows.values())).values

    def filled(key: str) -> dict[str, Row]:
        column = f"{name}_{key}"
        return (
            {id_: row for id_, row in rows.items() if row.get(column)} if column in header else {}
        )

    # A fact is taken from any row, so that the table can be sorted.
    facts: dict[str, Any] = {"trained_on": frozenset(filled("trained_on"))}
    for row in filled("max_k").values():
        facts["max_k"] = cells.count_in(row, f"{name}_max_k")
    for row in filled("kind").values():
        facts["record"] = {"control": {"kind": row.get(f"{name}_kind")}}
    for row in filled("planned").values():
        facts |= {
            "record": {"samples": cells.count_in(row, f"{name}_planned")},
            "problems": problems,
        }
    for row in filled("no_verdict").values():
        facts["no_verdict"] = row.get(f"{name}_no_verdict")
        if facts["no_verdict"] not in get_args(NoVerdict):
            raise cells.refusal(row, f"`{name}_no_verdict` is damaged. Restore it from a copy.")

    rates = filled("guess_rate")
    for id_, tally in model.tallies.items():
        if rates:
            tally.guess_rate = _rate_in(rates[id_], f"{name}_guess_rate") if id_ in rates else 0.0
        if facts.get("max_k"):
            tally.stopped_count = _counts_in(rows[id_], f"{name}_stopped_count")
    if tried := filled("further_tries"):
        column = f"{name}_further_tries"
        tallies = {id_: Tally(*_counts_in(row, column)) for id_, row in tried.items()}
        facts["further_tries"] = Evaluation(model.path, tallies)
    return replace(model, **facts)
