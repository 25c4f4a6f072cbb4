"""Topics write "base" and "trained". Here the user's labels take their place in tables and legends.

Sentences keep the two words, as they are about the models' roles.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rl.report.report import Chart, Section, Table

Labels = Mapping[Any, str]  # by role
_NAMES_A_MODEL = re.compile(r"(base|trained)( only| pass@\w+|, .*)?", re.IGNORECASE)


def _named(text: str, labels: Labels) -> str:
    found = _NAMES_A_MODEL.fullmatch(text)
    return labels.get(found[1].lower(), found[1]) + (found[2] or "") if found else text


def labelled_chart(chart: Chart, labels: Labels) -> Chart:
    series = [
        each if each.role == "other" else replace(each, label=_named(each.label, labels))
        for each in chart.series
    ]
    return replace(chart, series=series)


def _labelled_table(table: Table, labels: Labels) -> Table:
    rows = table.rows
    if table.header[0] == "model" and "verdict" not in table.header:  # a study's has labels already
        rows = [[_named(first, labels), *rest] for first, *rest in rows]
    header = [_named(each, labels) for each in table.header]
    return Table(_named(table.title, labels), header, rows, table.note)


def labelled_section(section: Section, labels: Labels) -> Section:
    tables = [_labelled_table(each, labels) for each in section.tables]
    return replace(
        section, tables=tables, charts=[labelled_chart(c, labels) for c in section.charts]
    )
