"""Mapping stored values to the 256 grey levels that the methods work on."""

from typing import Any, Literal, TypeAlias

import numpy as np

from segsweep.core.arrays import Array, Pixels
from segsweep.core.errors import InputError
from segsweep.core.settings import checked

Window: TypeAlias = Literal["auto", "minmax"] | tuple[float, float]


def checked_window(window: Any) -> Window:
    if isinstance(window, str):
        return checked("window", window, Literal["auto", "minmax"])  # type: ignore[no-any-return]
    if not isinstance(window, list | tuple) or len(window) != 2:
        raise InputError(f"window cannot be {window!r}: give auto, minmax or [low, high].", "window")
    low, high = (checked("window", end, float) for end in window)
    if low >= high:
        raise InputError(f"window cannot be {window!r}: low should be below high.", "window")
    return low, high


def apply_window(values: Array, window: Window = "auto") -> Pixels:
    """uint8 stays as it is. Otherwise the window maps to 0..255: `auto` is the 0.1st to 99.9th percentile.

    NaN marks padding. It is left out of the window and becomes 0.
    """
    if values.dtype == np.uint8:
        return values
    window = checked_window(window)
    levels = values.astype(np.float64)
    if isinstance(window, str):
        known = values[np.isfinite(values)] if values.dtype.kind == "f" else values.ravel()
        if known.size == 0:
            return np.zeros(values.shape, np.uint8)
        low, high = _percentiles(known) if window == "auto" else (0.0, 0.0)
        if low == high:  # also where the content is too sparse to reach a percentile
            low, high = float(known.min()), float(known.max())
    else:
        low, high = window
    levels -= low
    levels *= 255 / (high - low) if high > low else 0
    return np.rint(np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels), out=levels).astype(np.uint8)


def _percentiles(values: Array) -> tuple[float, float]:
    # numpy's vectorised sort is several times faster than the selection behind np.percentile.
    ordered = np.sort(values)
    ends = []
    for share in (0.001, 0.999):
        index, weight = divmod(share * (ordered.size - 1), 1)
        below, above = float(ordered[int(index)]), float(ordered[min(int(index) + 1, ordered.size - 1)])
        ends.append(below + (above - below) * weight)
    return ends[0], ends[1]
