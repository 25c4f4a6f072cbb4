"""The figure across benchmarks: a small panel for each, under one legend, as in Yue et al."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rl.verdict.report import figures
from rl.verdict.report.figures import (
    CHARACTER,
    LEGEND_ROW,
    legend_columns,
    legend_rows,
    legend_text,
)
from rl.verdict.report.section import Chart
from rl.verdict.report.wording import one_line

# In inches, for a panel with its ticks and its title.
WIDTH, HEIGHT = 1.65, 1.5
LEFT, RIGHT, BOTTOM, TOP = 0.33, 0.12, 0.2, 0.2
AXIS_LABEL = 0.17


def columns_for(panels: int, most: int) -> int:
    """Rows of about equal length."""
    return math.ceil(panels / math.ceil(panels / most))


def _panel(axes: Axes, chart: Chart, title: str) -> dict[str, Any]:
    keys = figures.plot_lines(axes, chart)
    k = max(len(series.y) for series in chart.series)
    apart = math.ceil(k.bit_length() / 5)
    ticks = [2**power for power in range(0, k.bit_length(), apart) if 2**power * k**0.2 <= k]
    axes.set_xscale("log", base=2)
    axes.minorticks_off()
    axes.set_xticks(ticks := sorted({*ticks, k}), list(map(str, ticks)))
    highest = max(max(series.y) for series in chart.series)
    axes.set_ylim(0, min(max(1.15 * highest, 0.05), 1.02))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.tick_params(pad=2, length=2)
    axes.grid()
    axes.set_title(title, fontsize=8, y=1, pad=3)
    return {legend_text(series.label): key for series, key in zip(chart.series, keys, strict=True)}


def _figure(panels: Sequence[Chart], columns: int) -> Figure:
    rows, width = math.ceil(len(panels) / columns), AXIS_LABEL + columns * WIDTH
    labels = list(dict.fromkeys(legend_text(s.label) for each in panels for s in each.series))
    width = max(width, min(0.6 + CHARACTER * max(map(len, labels)), figures.WIDTH))
    titles = [textwrap.fill(one_line(each.title), int(WIDTH / CHARACTER) - 5) for each in panels]
    tall = HEIGHT + LEGEND_ROW * max(title.count("\n") for title in titles)
    height = AXIS_LABEL + rows * tall + LEGEND_ROW * legend_rows(labels, width) + 0.08
    figure, wide = (
        Figure(figsize=(width, height), facecolor="white"),
        (width - AXIS_LABEL) / columns,
    )
    keys: dict[str, Any] = {}
    for at, chart in enumerate(panels):
        left = AXIS_LABEL + at % columns * wide + LEFT
        bottom = AXIS_LABEL + (rows - 1 - at // columns) * tall + BOTTOM
        size = (wide - LEFT - RIGHT) / width, (HEIGHT - BOTTOM - TOP) / height
        keys |= _panel(figure.add_axes((left / width, bottom / height, *size)), chart, titles[at])
    middle = (AXIS_LABEL + rows * tall / 2) / height
    figure.text(0.02 / width, middle, "pass@k", rotation=90, va="center")
    figure.text(0.5 + 0.2 / width, 0.04 / height, "k (tries)", ha="center")
    layout: Any = {"ncols": legend_columns(labels, width), "borderaxespad": 0.1, "borderpad": 0.2}
    figure.legend(
        keys.values(), keys, loc="upper center", frameon=False, labelspacing=0.3, **layout
    )
    return figure


def draw_panels(
    panels: Sequence[Chart], most_columns: int = 4, kinds: Sequence[str] = ("svg", "pdf")
) -> dict[str, bytes]:
    """Four columns span a paper's page."""
    return figures.files_of(lambda: _figure(panels, columns_for(len(panels), most_columns)), kinds)
