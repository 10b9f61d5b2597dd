"""A chart as SVG or PDF, through Matplotlib, which needs no browser."""

import io
import multiprocessing
import os
import textwrap
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from segsweep.sweep.analysis.charts import STYLES, Axis, Chart, Series

_DASHES = ("-", "--", ":", "-.", (0, (8, 3)), (0, (8, 2, 1, 2)))
_MARKERS = "o^vsDX"
_WIDTH_INCHES = 7.2
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with $ stays text
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titley": 1,  # else each title measures every tick
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


def _draw(axes: Any, series: Series) -> Any:
    colour, style = series.look.colour, series.look.style % STYLES
    if series.kind == "box":
        boxes = [dict(zip(("whislo", "q1", "med", "q3", "whishi"), five, strict=True)) for five in series.y]
        pens = {f"{part}props": {"color": colour} for part in ("box", "whisker", "cap", "median")}
        return axes.bxp(boxes, series.x, widths=0.6, showfliers=False, manage_ticks=False, **pens)["medians"][0]
    if series.kind == "bars":
        return axes.bar(series.x, series.y, 0.7, color=colour)
    if series.kind == "points":
        for x, y, label in zip(series.x, series.y, series.labels, strict=False):
            axes.annotate(label, (x, y), (6, 0), textcoords="offset points", va="center")
        return axes.plot(series.x, series.y, _MARKERS[style], color=colour, markersize=5)[0]
    if len(series.low):
        axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.15, linewidth=0)
    marker = _MARKERS[style] if series.marked else ""
    pen = {"color": colour, "linestyle": _DASHES[style], "linewidth": 2.5 if series.kind == "rule" else 1.2}
    return axes.plot(series.x, series.y, marker=marker, markersize=3, **pen)[0]


def _set_axis(axes: Any, side: str, axis: Axis) -> None:
    axes.set(**{f"{side}label": axis.title}, **({f"{side}lim": axis.limits} if axis.limits else {}))
    ruler = getattr(axes, f"{side}axis")
    if axis.log and any(value > 0 for value in getattr(axes.dataLim, f"interval{side}")):
        axes.set(**{f"{side}scale": "log"})
        ruler.set_major_formatter("{x:g}")
        ruler.set_minor_formatter("")
    if axis.ticks is not None:
        slant = {"rotation": 35, "ha": "right"} if side == "x" else {}
        ruler.set_ticks(range(len(axis.ticks)), [textwrap.fill(tick, 24) for tick in axis.ticks], **slant)


def render(chart: Chart, kind: str) -> bytes:
    """The chart as a file of this kind: svg, pdf or png."""
    rows, columns = chart.shape
    with matplotlib.rc_context(_STYLE):
        pictures = all(panel.picture is not None for panel in chart.panels)
        height = _WIDTH_INCHES / columns + 0.15 if pictures else chart.panel_height / 130 + 0.4
        height += 0.6 * any(panel.x.ticks for panel in chart.panels)  # slanted names need room
        figure: Any = Figure((_WIDTH_INCHES, rows * height), layout="constrained")
        handles: dict[str, Any] = {}
        for number, panel in enumerate(chart.panels, 1):
            axes = figure.add_subplot(rows, columns, number, title=textwrap.fill(panel.title, 120 // columns))
            if panel.picture is not None:
                axes.imshow(panel.picture, cmap="gray", vmin=0, vmax=255, interpolation="none")
                axes.set_axis_off()
                continue
            handles |= {series.name: _draw(axes, series) for series in panel.series}
            _set_axis(axes, "x", panel.x)
            _set_axis(axes, "y", panel.y)
        if names := [name for name in handles if name]:
            across = max(1, min(7, 110 // (max(map(len, names)) + 8)))
            figure.legend(
                [handles[name] for name in names],
                names,
                loc="outside lower center",
                ncols=across,
                frameon=False,
            )
        # Laid out once by hand, because saving would draw the whole figure twice.
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, dpi=150)
    return buffer.getvalue()


def render_all(charts: Sequence[Chart], kind: str) -> list[bytes]:
    """On several cores, since each takes about a third of a second."""
    with ProcessPoolExecutor(min(8, os.cpu_count() or 1), multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(partial(render, kind=kind), charts))
