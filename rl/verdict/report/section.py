"""The parts that a report is written in: tables, charts and sections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rl.core.store.files import Json
from rl.verdict.readers.types import Side
from rl.verdict.statistics.band import Band
from rl.verdict.statistics.passk import Floats

# A token's start and end in its text, and its probability and rank under the base.
Mark = tuple[int, int, float, int | None]
Marks = Mapping[tuple[str, str], Sequence[Mark]]  # by a problem's id and a sample's text


@dataclass(frozen=True)
class Table:
    title: str  # empty where the title of its section says it all
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def numeric_columns(self) -> list[bool]:
        """Which columns are set flush right."""

        def is_numeric(cells: Sequence[str]) -> bool:
            are_names = any(cells) and all(cell[0].isalpha() for cell in cells if cell)
            return not are_names and all(sum(map(str.isalpha, cell)) <= 5 for cell in cells)

        columns = ([row[at] for row in self.rows] for at in range(len(self.header)))
        return [at > 0 and is_numeric(cells) for at, cells in enumerate(columns)]


@dataclass(frozen=True)
class Series:
    label: str  # may be the user's text
    x: Sequence[float]
    y: Sequence[float]
    role: Side | Literal["other"] = "other"  # a role keeps its colour in every chart
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None
    style: int | None = None  # with the role "other": the same number, the same colour and marker
    dashed: bool = False


@dataclass(frozen=True)
class Chart:
    name: str  # the stem of its files, unique in a report
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    kind: Literal["line", "bar"] = "line"
    log_x: bool = False
    x_ticks: Sequence[str] = ()  # labels for x = 0, 1, 2, ...
    x_marks: Sequence[float] = ()  # each gets a dotted vertical line
    margin: float | None = None  # shaded around zero


def chart_by_k(name: str, title: str, series: Sequence[Series], metric: str = "pass@k") -> Chart:
    return Chart(name, title, "k (tries)", metric, series, log_x=True)


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    data: Json = field(default_factory=dict)  # merged into report.json
    is_folded: bool = True  # on the page
    in_terminal: bool = False  # its first table and paragraph are, if there is room
    warnings: Sequence[str] = ()  # only what could change the verdict
    marks: Marks = field(default_factory=dict)  # in the trained model's samples on the page

    @property
    def has_content(self) -> bool:
        return bool(self.paragraphs or self.tables or self.charts)


def data_of(sections: Sequence[Section | None]) -> Json:
    return {key: value for each in sections if each for key, value in each.data.items()}


def intervals(band: Band) -> list[list[float]]:
    return [[float(low), float(high)] for low, high in zip(band.low, band.high, strict=True)]


def by_k(values: Sequence[Any]) -> Json:
    return {str(k): value for k, value in enumerate(values, 1)}


def curves_json(curves: Mapping[Side, Floats]) -> Json:
    return {side: by_k(curve.tolist()) for side, curve in curves.items()}
