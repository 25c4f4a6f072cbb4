"""Charts as SVG and PDF, at a paper's column widths. The same chart gives the same bytes.

Margins are worked out in inches, as matplotlib's layout engines would draw everything twice more.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rl.verdict.report.section import Chart, Series
from rl.verdict.report.wording import one_line, shorten

# Okabe and Ito's colours stay apart for colour-blind readers, and markers do in greyscale.
ROLES = {"base": ("#0072b2", "o"), "trained": ("#d55e00", "s")}
OTHER_COLOURS = (
    *("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#999933", "#332288", "#999999", "#ee3377"),  # Tol's, for a study with many arms
)
OTHER_MARKERS = "^DvP*X<"
INK, FAINT, MARGIN = "#24292f", "#e4e7eb", "#dfe1e4"

# In inches. One panel is a column of a two-column paper, and two span the page.
WIDTH, PLOT_HEIGHT = 3.375, 1.85
LEFT, RIGHT, BOTTOM, TOP = 0.64, 0.12, 0.42, 0.08
LEGEND_ROW, LEGEND_KEY, CHARACTER = 0.15, 0.38, 0.058
LABEL_WIDTH, LONGEST_LABEL = 42, 120  # characters
MOST_MARKERS = 24
SUFFIXES = ((1e12, "T", 1e12), (1e9, "B", 1e9), (1e6, "M", 1e6), (1e3, "k", 1e4))
SHARES = ("pass@k", "pass^k", "maj@k")  # drawn from 0 to 1, so that charts can be compared

STYLE = {
    "font.family": "DejaVu Sans",  # it comes with matplotlib
    "font.size": 8,
    "legend.fontsize": 7.5,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.2,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "text.parse_math": False,  # a `$` in a label is a dollar
    "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3
    "svg.hashsalt": "rlvr",
}
NO_METADATA = {
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": dict.fromkeys(("Creator", "Producer", "CreationDate")),
}


def draw(panels: Sequence[Chart]) -> dict[str, bytes]:
    return files_of(lambda: _figure(panels))


def files_of(make: Callable[[], Figure], kinds: Sequence[str] = ("svg", "pdf")) -> dict[str, bytes]:
    """One figure's files, by suffix."""
    # Start from matplotlib's defaults, whatever the user's matplotlibrc says.
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    style: Any = defaults | STYLE
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = make()
        return {kind: _save(figure, kind) for kind in kinds}


def _save(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata=NO_METADATA[kind])
    return file.getvalue()


def _figure(panels: Sequence[Chart]) -> Figure:
    rows = max(legend_rows(labels, WIDTH - LEFT) for labels in map(_labels, panels))
    bottom = BOTTOM + max(map(_slant, panels))
    width, height = WIDTH * len(panels), bottom + PLOT_HEIGHT + max(rows, 1) * LEGEND_ROW + TOP
    figure = Figure(figsize=(width, height), facecolor="white")
    for index, panel in enumerate(panels):
        left, across = (index * WIDTH + LEFT) / width, (WIDTH - LEFT - RIGHT) / width
        _panel(figure.add_axes((left, bottom / height, across, PLOT_HEIGHT / height)), panel)
    return figure


def _panel(axes: Axes, chart: Chart) -> None:
    keys = _bars(axes, chart) if chart.kind == "bar" else plot_lines(axes, chart)
    keys = [key for key, series in zip(keys, chart.series, strict=True) if series.label]
    if chart.margin is not None:
        axes.axhspan(-chart.margin, chart.margin, color=MARGIN, linewidth=0, zorder=0)
        axes.axhline(0, color=INK, linewidth=0.6, zorder=1.5)
        keys.append(Patch(color=MARGIN))
    for x in chart.x_marks:
        axes.axvline(x, color=INK, linewidth=0.6, linestyle=":", zorder=1.5)
    if chart.y_label in SHARES:
        axes.set_ylim(-0.02, 1.02)
    _x_axis(axes, chart)
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(_number))
    axes.grid(axis="y" if chart.kind == "bar" else "both")
    axes.set(xlabel=one_line(chart.x_label), ylabel=one_line(chart.y_label))
    # Fixed places spare matplotlib from measuring every tick label.
    axes.xaxis.set_label_coords(0.5, -(0.25 + _slant(chart)) / PLOT_HEIGHT)
    axes.yaxis.set_label_coords(-0.48 / (WIDTH - LEFT - RIGHT), 0.5)
    axes.set_title("", y=1)
    if labels := _labels(chart):
        axes.legend(
            keys,
            labels,
            loc="lower left",
            bbox_to_anchor=(0, 1.01),
            ncols=legend_columns(labels, WIDTH - LEFT),
            frameon=False,
            borderpad=0,
            borderaxespad=0.2,
            columnspacing=1,
            handlelength=1.8,
            handletextpad=0.5,
            labelspacing=0.3,
        )


def _styles(chart: Chart) -> Iterator[tuple[Series, str, str]]:
    others = count()
    for series in chart.series:
        if series.role in ROLES:
            yield series, *ROLES[series.role]
        else:
            index = next(others) if series.style is None else series.style
            colour = OTHER_COLOURS[index % len(OTHER_COLOURS)]
            yield series, colour, OTHER_MARKERS[index % len(OTHER_MARKERS)]


def plot_lines(axes: Axes, chart: Chart) -> list[Any]:
    keys: list[Any] = []
    opacity = 0.22 if len(chart.series) < 3 else 0.13
    for series, colour, marker in _styles(chart):
        x, is_reference = list(series.x), series.role == "base" or series.dashed
        (line,) = axes.plot(
            x,
            series.y,
            color=colour,
            marker=marker,
            markevery=_marked(x, chart.log_x),
            linestyle="--" if is_reference and len(chart.series) > 1 else "-",
        )
        if series.low is None or series.high is None:
            keys.append(line)
            continue
        band = axes.fill_between(x, series.low, series.high, color=colour, alpha=opacity, lw=0)
        if len(x) == 1:  # a band over one point has no area
            axes.vlines(x, series.low, series.high, color=colour, alpha=0.4, linewidth=4)
        keys.append((band, line))
    return keys


def _marked(x: Sequence[float], log: bool) -> list[int]:
    if log and list(x) == list(range(1, len(x) + 1)):
        return [k - 1 for k in x if isinstance(k, int) and (k.bit_count() == 1 or k == len(x))]
    return list(range(len(x))) if len(x) <= MOST_MARKERS else []


def _bars(axes: Axes, chart: Chart) -> list[Any]:
    """One polygon a series: an artist for each bar costs several times as much."""
    places = sorted({x for series in chart.series for x in series.x})
    width = 0.8 * min(np.diff(places), default=1) / max(len(chart.series), 1)
    keys = []
    for index, (series, colour, _) in enumerate(_styles(chart)):
        left = np.asarray(series.x, float) + (index - len(chart.series) / 2) * width
        x = np.add.outer(left, [0, 0, width, width]).ravel()
        y = np.outer(np.nan_to_num(series.y), [0, 1, 1, 0]).ravel()
        for polygon in axes.fill(x, y, color=colour, linewidth=0):
            polygon.sticky_edges.y.append(0)
        if series.low is not None and series.high is not None:
            axes.vlines(left + width / 2, series.low, series.high, color=INK, linewidth=0.8)
        keys.append(Patch(color=colour, linewidth=0))
    return keys


def _x_axis(axes: Axes, chart: Chart) -> None:
    places = [x for series in chart.series for x in series.x if math.isfinite(x)]
    positive = [x for x in places if x > 0]
    if chart.x_ticks:
        slanted: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        ticks = _tick_labels(chart)
        axes.set_xticks(range(len(ticks)), ticks, **(slanted if _slant(chart) else {}))
        return
    if chart.log_x and positive:
        axes.set_xscale("log", base=2)
        axes.minorticks_off()
        axes.set_xticks(_log_ticks(min(positive), max(positive)))
    else:
        whole = all(x == int(x) for x in places)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
    axes.xaxis.set_major_formatter(FuncFormatter(_number))


def _log_ticks(low: float, high: float) -> list[float]:
    base = 2 if low >= 1 and high <= 8192 else 10
    powers = range(
        math.ceil(math.log(low, base) - 1e-9), math.floor(math.log(high, base) + 1e-9) + 1
    )
    room = 8 if high < 1000 else 6
    ticks = [float(base) ** power for power in powers[:: math.ceil(len(powers) / room) or 1]]
    if len(ticks) < 2:
        return sorted({float(f"{low:.3g}"), float(f"{high:.3g}")})
    if base == 2 and low == 1 and high == int(high):
        # K is named, in place of a label that it would touch.
        return [tick for tick in ticks if tick * high**0.11 <= high] + [high]
    return ticks


def _number(value: float, _: object = None) -> str:
    for size, suffix, start in SUFFIXES:
        if start <= abs(value) < 1e15:
            return f"{value / size:.3g}{suffix}"
    return f"{round(value, 12) + 0:g}".replace("-", "\N{MINUS SIGN}")


def _tick_labels(chart: Chart) -> list[str]:
    return [shorten(one_line(tick), 16) for tick in chart.x_ticks]


def _slant(chart: Chart) -> float:
    """The height that tick labels take in addition, if they do not fit side by side."""
    longest = max(map(len, _tick_labels(chart)), default=0) * CHARACTER
    return 0.6 * longest if longest * len(chart.x_ticks) > 0.7 * (WIDTH - LEFT - RIGHT) else 0


def _labels(chart: Chart) -> list[str]:
    labels = [legend_text(s.label) for s in chart.series if s.label]
    return labels if chart.margin is None else [*labels, f"margin ±{chart.margin:g}"]


def legend_text(label: str) -> str:
    return textwrap.fill(shorten(one_line(label), LONGEST_LABEL), LABEL_WIDTH)


def legend_columns(labels: Sequence[str], room: float) -> int:
    """The most that fit in so many inches."""
    widths = [LEGEND_KEY + CHARACTER * min(len(label), LABEL_WIDTH) for label in labels]
    for columns in range(len(labels), 1, -1):
        if sum(max(part) for part in np.array_split(widths, columns)) <= room:
            return columns
    return 1


def legend_rows(labels: Sequence[str], room: float) -> int:
    lines = [1 + label.count("\n") for label in labels]
    return max(int(part.sum()) for part in np.array_split(lines, legend_columns(labels, room)))
