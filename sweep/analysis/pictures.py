"""Scans, label maps and masks as pictures for charts."""

from collections.abc import Mapping, Sequence

import numpy as np

from segsweep.core.arrays import LEVELS, Array, Pixels
from segsweep.core.cartilage import Shape
from segsweep.core.masks import boundary
from segsweep.sweep.analysis.charts import Axis, Chart, Look, Panel, Series

_VIRIDIS = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
_OUTLINE, _MASK_OUTLINE = (230, 50, 30), (240, 228, 66)
_FOUND = np.array([0, 114, 178])
_LONGEST_SIDE = 1024


def coloured(labels: Pixels, regions: int, mask: Pixels | None = None) -> Pixels:
    """Labels from dark to bright, under the outline of a mask."""
    stops = np.linspace(0, regions - 1, len(_VIRIDIS))
    palette = np.stack([np.interp(np.arange(regions), stops, channel) for channel in _VIRIDIS.T], 1).astype(np.uint8)
    picture: Pixels = palette[labels]
    if mask is not None:
        picture[boundary(mask)] = _OUTLINE
    return picture


def outlined(pixels: Pixels, mask: Pixels | None, found: Array | None = None) -> Pixels:
    """A grey picture as RGB, with what was `found` tinted blue and any mask's outline in yellow."""
    picture = np.repeat(pixels[..., None], 3, axis=2)
    if found is not None:
        picture[found] = (picture[found] + _FOUND) // 2
    if mask is not None:
        picture[boundary(mask)] = _MASK_OUTLINE
    return picture


def picture_panel(title: str, picture: Pixels) -> Panel:
    stride = -(-max(picture.shape[:2]) // _LONGEST_SIDE)
    return Panel(title, picture=picture[::stride, ::stride])


def cartilage_picture(pixels: Pixels, shape: Shape, truth: Pixels | None = None) -> Pixels:
    """The cartilage's contour in blue, the mask's in yellow, and the gaps between lobes in red."""
    picture = outlined(pixels, truth)
    picture[boundary(shape.mask)] = (0, 158, 255)
    for _, start, end in shape.gaps():
        picture[tuple(np.linspace(start, end, 2 * np.abs(end - start).max()).round().astype(int).T)] = _OUTLINE
    return picture


def histogram(pixels: Pixels, thresholds: Mapping[str, tuple[Sequence[int], Look]]) -> Chart:
    counts = np.bincount(pixels.ravel(), minlength=LEVELS).astype(float)
    counts[counts == 0] = np.nan
    series = [Series("bars", "", list(range(LEVELS)), counts.tolist(), Look("#CCCCCC"))]
    heights = np.geomspace(np.nanmax(counts), max(1, np.nanmax(counts) ** 0.4), len(thresholds))
    for (name, (cuts, look)), height in zip(thresholds.items(), heights, strict=True):
        x = [place for cut in cuts for place in (*[cut - 0.5] * 6, np.nan)]
        series.append(Series("line", name, x * 2, [*np.geomspace(1, height, 6), np.nan] * 2 * len(cuts), look))
    panel = Panel("", series, Axis("Grey level", limits=(-1, LEVELS)), Axis("Pixels", log=True))
    return Chart(
        "histogram", "The image's histogram before any filter, with each method's thresholds.", [panel], 1, 260
    )
