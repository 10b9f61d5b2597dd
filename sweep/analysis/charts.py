"""What a figure shows, apart from how it is drawn: `plotly_view` draws it for pages, `print_view` for papers."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from segsweep.core.arrays import Pixels

# Okabe and Ito's palette, then Paul Tol's muted and bright ones: all safe for colour-blind readers.
METHOD_COLOURS = {
    "otsu": "#000000",
    "kmeans": "#E69F00",
    "pso": "#0072B2",
    "ga": "#009E73",
    "abc": "#D55E00",
    "dpso": "#56B4E9",
    "fpso": "#CC79A7",
    "random": "#999999",
    "kapur": "#332288",
    "fcm": "#999933",
    "rcga": "#882255",
    "otsu_banded": "#DDCC77",
    "constant": "#BBBBBB",
}
SPARE_COLOURS = ("#AA4499", "#44AA99", "#CC6677", "#117733", "#88CCEE", "#661100", "#EE7733", "#6699CC")
STYLES = 6  # the dashes, and the markers, that each view has
INK = "#333333"
_MARKED_POINTS = 12


@dataclass(frozen=True)
class Look:
    """`style` picks a dash pattern and a marker, which tell apart series of one colour."""

    colour: str = INK
    style: int = 0


@dataclass(frozen=True)
class Series:
    """`low` and `high` are a line's band. A box's `y` is (lowest, q1, median, q3, highest) for each `x`."""

    kind: Literal["line", "points", "bars", "box", "rule"]
    name: str  # empty to stay out of the legend
    x: Sequence[Any]
    y: Sequence[Any]
    look: Look = Look()
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    labels: Sequence[str] = ()  # beside points

    @property
    def marked(self) -> bool:
        """Whether it is a line with few enough points to mark each."""
        return self.kind == "line" and len(self.x) <= _MARKED_POINTS


@dataclass(frozen=True)
class Axis:
    title: str = ""
    log: bool = False
    ticks: Sequence[str] | None = None  # names for the positions 0, 1, ...; empty for no ticks
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Panel:
    title: str
    series: Sequence[Series] = ()
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)
    picture: Pixels | None = None  # grey or RGB, in place of series


@dataclass(frozen=True)
class Chart:
    name: str  # of its file
    caption: str
    panels: Sequence[Panel]
    columns: int = 2
    panel_height: int = 300  # pixels

    @property
    def shape(self) -> tuple[int, int]:
        columns = max(1, min(self.columns, len(self.panels)))
        return -(-len(self.panels) // columns), columns


def png(picture: Pixels) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
