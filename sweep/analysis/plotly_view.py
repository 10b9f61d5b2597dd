"""A chart as a Plotly figure. Plain dictionaries, because Plotly's own classes take longer than the queries."""

import base64
import html
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from segsweep.sweep.analysis.charts import INK, STYLES, Axis, Chart, Series, png

CONFIG = {
    "displaylogo": False,
    "responsive": True,
    "modeBarButtonsToRemove": ["select2d", "lasso2d"],
    "showSendToCloud": False,
}
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
_MARKERS = ("circle", "triangle-up", "triangle-down", "square", "diamond", "x")


def _text(value: str) -> str:
    return html.escape(value, quote=False)  # Plotly would render tags


def _numbers(values: Sequence[Any]) -> list[float | None]:
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values]


def _traces(series: Series) -> Iterator[dict[str, Any]]:
    colour, style = series.look.colour, series.look.style % STYLES
    x, marker = _numbers(series.x), {"color": colour, "symbol": _MARKERS[style], "size": 6}
    if series.kind == "box":
        parts = zip(("lowerfence", "q1", "median", "q3", "upperfence"), zip(*series.y, strict=True), strict=True)
        yield {
            "type": "box",
            "x": x,
            "marker": marker,
            "width": 0.6,
            **{key: _numbers(part) for key, part in parts},
        }
        return
    trace: dict[str, Any] = {"type": "scatter", "x": x, "y": _numbers(series.y), "marker": marker}
    if series.kind == "bars":
        yield trace | {"type": "bar", "marker": {"color": colour}, "width": 0.7}
    elif series.kind == "points":
        mode, labels = "markers" + "+text" * bool(series.labels), [_text(label) for label in series.labels]
        yield trace | {
            "mode": mode,
            "text": labels,
            "textposition": "middle right",
            "marker": marker | {"size": 10},
        }
    else:
        banded = [point for point in zip(series.x, series.low, series.high, strict=False) if math.isfinite(point[1])]
        if banded:
            at, low, high = zip(*banded, strict=True)
            outline = {
                "x": _numbers([*at, *at[::-1]]),
                "y": _numbers([*low, *high[::-1]]),
                "hoverinfo": "skip",
            }
            shade = {
                "fill": "toself",
                "fillcolor": colour,
                "opacity": 0.15,
                "line": {"width": 0},
                "showlegend": False,
            }
            yield {"type": "scatter", "mode": "lines", **outline, **shade}
        line = {"color": colour, "dash": _DASHES[style], "width": 4 if series.kind == "rule" else 2}
        yield trace | {"mode": "lines" + "+markers" * series.marked, "line": line}


def _axis(axis: Axis) -> dict[str, Any]:
    layout: dict[str, Any] = {
        "title": {"text": _text(axis.title), "standoff": 6},
        "automargin": True,
        "zeroline": False,
    }
    layout |= {"type": "log" if axis.log else "linear", "gridcolor": "#E8E8E8", "exponentformat": "power"}
    if axis.ticks is not None:
        names = ["<br>".join(map(_text, textwrap.wrap(tick, 24))) for tick in axis.ticks]
        layout |= {"tickvals": list(range(len(names))), "ticktext": names, "showgrid": False}
    return layout | ({"range": list(axis.limits)} if axis.limits else {})


def figure(chart: Chart) -> dict[str, Any]:
    rows, columns = chart.shape
    pictures = all(panel.picture is not None for panel in chart.panels)
    slanted = any(panel.x.ticks for panel in chart.panels)
    gap, across = (
        (36, 0.01)
        if pictures
        else (150 if slanted else 95, (0.5 if any(panel.y.ticks for panel in chart.panels) else 0.24) / columns)
    )
    height = rows * (chart.panel_height + gap) - gap
    data: list[dict[str, Any]] = []
    titles, listed = [], set()
    layout: dict[str, Any] = {}
    for number, panel in enumerate(chart.panels):
        row, column = divmod(number, columns)
        left, top = column * (1 + across) / columns, 1 - row * (chart.panel_height + gap) / height
        right = min(1, left + (1 + across) / columns - across)
        bottom = max(0, top - chart.panel_height / height)
        suffix = str(number + 1) if number else ""
        on = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
        x, y = (_axis(panel.x), _axis(panel.y)) if panel.picture is None else ({"visible": False}, {"visible": False})
        layout[f"xaxis{suffix}"] = x | {"domain": [left, right], "anchor": on["yaxis"]}
        layout[f"yaxis{suffix}"] = y | {"domain": [bottom, top], "anchor": on["xaxis"]}
        place = {"x": (left + right) / 2, "y": top, "xref": "paper", "yref": "paper", "xanchor": "center"}
        titles.append({"text": _text(panel.title), "showarrow": False, "yanchor": "bottom", **place})
        if panel.picture is not None:
            source = "data:image/png;base64," + base64.b64encode(png(panel.picture)).decode()
            data.append({"type": "image", "source": source, "hoverinfo": "skip", **on})
        for series in panel.series:
            name, shown = _text(series.name), bool(series.name) and series.name not in listed
            data += [
                {"name": name, "legendgroup": name, "showlegend": shown, **trace, **on} for trace in _traces(series)
            ]
            listed.add(series.name)
    layout |= {
        "annotations": titles,
        "height": height + (40 if pictures else 170 if slanted else 100),
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "font": {"color": INK, "size": 13, "family": "sans-serif"},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "showlegend": any(listed),
        "barmode": "overlay",
        "hoverlabel": {"namelength": -1},
        "uirevision": chart.name,  # keeps the zoom and hidden lines while a live chart refreshes
    }
    return {"data": data, "layout": layout}
