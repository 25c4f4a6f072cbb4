"""The parts that evidence is made of. Every output draws these, and knows nothing else of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Side = Literal["base", "trained"]


@dataclass(frozen=True)
class Table:
    title: str  # empty where the title of its section says it all
    header: list[str]
    rows: list[list[str]]
    note: str = ""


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


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    data: dict[str, Any] = field(default_factory=dict)  # merged into report.json
    headline: bool = False  # shown beside the verdict, and in the terminal
    clause: str = ""  # what it adds to the verdict's sentence
